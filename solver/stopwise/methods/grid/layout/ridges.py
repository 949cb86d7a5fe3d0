"""Finds a basket payoff's ridges: the fixed ratios between two assets at which it kinks."""

import numpy as np
from scipy.optimize import brentq

from stopwise.arrays import Array
from stopwise.contracts.expressions.evaluate import Scope
from stopwise.contracts.expressions.tree import Formula, Node
from stopwise.problem.deal import Deal

_PROBES, _FURTHEST_RIDGE = 256, 20.0
"""Points at which a gap is tried, and the most logarithm by which its ridge may lie from today's ratio."""


def value_at(deal: Deal, node: Node, moves: Array) -> Array:
    """On the last date, with the log spots moved from today's by [asset, point]."""
    spots = deal.model.start[:, None] * np.exp(moves)
    return np.ravel(Scope(deal.model, deal.horizon, spots[..., None], strict=False)(node) + 0 * spots[0, :, None])


def leading_asset(deal: Deal, payoff: Formula) -> int:
    """The asset that moves the payoff most today. Around today's spots, only its own ridges can then kink the value."""
    values = value_at(deal, payoff.root, 1e-6 * np.eye(deal.model.assets, deal.model.assets + 1))
    return int(np.abs(np.nan_to_num(values[:-1] - values[-1])).argmax())


def ridge_levels(deal: Deal, found: list[Node], leader: int) -> Array | None:
    """By axis, the level through which its ridges pass. None if some gap is no ridge, or they do not all meet."""
    ridges = [_ridge(deal, gap) for gap in found]
    if any(each is None for each in ridges):
        return None
    table = np.reshape([each for each in ridges if each is not None], (-1, deal.model.assets + 1))
    normals, levels = np.delete(table[:, :-1], leader, 1), table[:, -1]
    anchors = np.linalg.lstsq(normals, levels)[0]
    return np.append(0.0, anchors.round(12)) if np.allclose(normals @ anchors, levels, 0, 1e-9) else None


def _ridge(deal: Deal, gap: Node) -> Array | None:
    """If the gap changes sign just where one log spot less another has moved to some level: that normal, and level."""
    if gap.size:
        return None
    unit, points = np.eye(deal.model.assets), np.random.default_rng(0).normal(0, 0.5, (deal.model.assets, _PROBES))
    values = value_at(deal, gap, points)
    if len(pair := [each for each in unit if (value_at(deal, gap, points + each[:, None]) != values).any()]) != 2:
        return None
    normal, along = pair[0] - pair[1], pair[0][:, None]
    if not np.prod(value_at(deal, gap, along * [-_FURTHEST_RIDGE, _FURTHEST_RIDGE])) < 0:
        return None
    level = brentq(lambda move: value_at(deal, gap, along * move)[0], -_FURTHEST_RIDGE, _FURTHEST_RIDGE, xtol=1e-14)
    beyond = normal @ points - level
    is_zero = np.abs(value_at(deal, gap, points - along * beyond)).max() < 1e-9 * np.abs(values).max()
    return np.append(normal, level) if is_zero and not np.ptp(np.sign(values * beyond)) else None
