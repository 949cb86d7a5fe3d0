"""Axes for several assets on which every kink between two of them lies on nodes.

The first axis is the assets' common move. Each other is the logarithm of one asset over the leader. These share one
mesh, so a kink between an asset and the leader is a level of one axis, and a kink between two others is a diagonal.
"""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise, product
from math import asinh, ceil, floor, log

import numpy as np

from stopwise.arrays import Array
from stopwise.contracts.expressions.tree import Formula
from stopwise.methods.grid.layout.ridges import leading_asset, ridge_levels, value_at
from stopwise.methods.grid.space.breakpoints import Gap, curved_levels, is_timed
from stopwise.methods.grid.space.frame import Frame, turns_within
from stopwise.methods.grid.space.mesh import Axis, count_nodes
from stopwise.models.capabilities import Dividends
from stopwise.models.diffusion import Diffusion
from stopwise.numerics.limits import Regularity
from stopwise.problem.deal import Deal

_REACH = 3.75
"""In deviations, where the coarsest grid ends."""
_FURTHEST_GAIN = 3.0
"""In deviations. A payoff that gains nothing nearer than this is left to other axes, which reach past its levels."""
_WIDENING = 1 / 24
"""Each level moves the edges out by this share, so that their error shows in the differences between grids."""
_FOCUS, _COMMON_FOCUS = 0.22, 0.6
"""In deviations, the width in which nodes are about evenly spaced. Where ridges meet, the value bends sharply."""
_SPACINGS = {2: (0.4, 0.25), 3: (0.54, 0.38), 4: (0.75, 0.55)}
"""Of the coarsest grid in ξ, by the number of assets: along a ratio, and along the common move."""
_NEAR_MISS = 0.15
"""A grid that is too large for the memory by less than this share of a level is kept, and all are made coarser."""
_ERRATIC = 0.075
"""Times the squared spacing: about the largest relative error seen where grids agreed by chance beside a ridge."""
_MOST_SPOTS, _MOST_OWN_WEIGHTS = 4_200_000, 2_000_000
"""What fits in a worker of 400 MB: nodes x assets, with dividends counted as one more asset; or nodes x 2^assets,
where each node has weights of its own."""
_WIDEST, _MOST_CARRY, _LEAST_DIFFUSION = 1.5, 4.0, 0.01
"""The most deviation of a log spot, and the most drift of an axis in deviations. And the least variance in any
direction and period, as a share of the axes' own: central differences need some, and steps are set by the most."""
_LOW_PATH, _LEAST_LEFT = 3.0, 0.1
"""A path so many deviations down must keep this share of its spot from the dividends, since 0 has no logarithm."""


@dataclass(frozen=True)
class EvenAxis(Axis):
    """With one focus and one anchor, from which the nodes are `spacing` apart in ξ whatever the axis's ends."""

    spacing: float = 0.0

    def nodes(self, level: int, refinement: float) -> Array:
        (centre, width, _), anchor, step = self.foci[0], self.anchors[0], self.spacing / refinement
        ends = self.low * (1 + level * _WIDENING), self.high * (1 + level * _WIDENING), anchor
        low, high, start = (asinh((each - centre) / width) for each in ends)
        counts = np.arange(floor((low - start) / step), ceil((high - start) / step) + 1)
        return np.where(counts, centre + width * np.sinh(start + step * counts), anchor)


def ratio_axes(deal: Deal, model: Diffusion, payoff: Formula, found: list[Gap]) -> tuple[Frame, list[Axis]] | None:
    """None unless each of the gaps is a kink between two assets, at one fixed ratio for each pair."""
    if any(gap.jumps or is_timed(gap.node) for gap in found) or not _outlives_dividends(deal, model):
        return None
    if any(curved_levels(each, model.start.min() / 1e3, model.start.max() * 1e3) for each in deal.script.formulas()):
        return None
    leader = leading_asset(deal, payoff)
    if (anchors := ridge_levels(deal, [gap.node for gap in found], leader)) is None:
        return None
    if not (frame := _frame(deal, model, leader)) or not _gains_within_reach(deal, frame, payoff):
        return None
    lay = partial(_axes, frame.deviations, anchors, *_extent(deal, frame))
    # Four grids must fit in memory, and so must one that would only just miss it.
    axes, ratio, most, coarser = lay(1.0), Regularity.CLOSE.ratio, node_limit(frame), 1.0
    finest = 3 + max(floor(log(most / count_nodes(axes, ratio**3), ratio) / len(axes) + _NEAR_MISS), 0)
    while count_nodes(axes, ratio**finest) > most:
        axes = lay(coarser := 1.02 * coarser)
    return frame, axes


def least_error(axes: list[Axis], refinement: float) -> float:
    """As a share of the value, where exercise is on ridges.

    The stretch of a ridge on which one exercises ends between nodes. That errs erratically, even where grids agree.
    """
    assert isinstance(axes[1], EvenAxis)
    return _ERRATIC * (axes[1].spacing / refinement) ** 2


def node_limit(frame: Frame) -> int:
    model = frame.model
    pays = isinstance(model, Dividends) and bool(model.dividend_times)
    return _MOST_SPOTS // (model.assets + pays) if model.uniform else _MOST_OWN_WEIGHTS >> model.assets


def _frame(deal: Deal, model: Diffusion, leader: int) -> Frame | None:
    """The assets' common move is uncorrelated with the ratios. None where fixed nodes could not follow the law."""
    years, assets, start = deal.lifetime, model.assets, np.log(model.start)
    ends = [0.0, *(time for time in model.pillars if 0 < time < years), years]
    by_period = np.array([model.coefficients(*period, list(start)).covariance for period in pairwise(ends)])
    covariance = np.tensordot(np.diff(ends), by_period, 1)
    if not (np.linalg.eigvalsh(covariance)[0] > 1e-6 * covariance.max() and 1e-12 < covariance.max() < _WIDEST**2):
        return None
    common = np.linalg.solve(covariance, np.ones(assets))
    rotation = np.array([common / common.sum(), *np.delete(np.eye(assets) - np.eye(assets)[leader], leader, 0)])
    deviations, nowhere = np.sqrt(np.vecdot(rotation @ covariance, rotation)), np.zeros(assets, bool)
    frame = Frame(model, years, ~nowhere, start, rotation, deviations, nowhere, None, ratios=True)
    shares = years * rotation @ by_period @ rotation.T / np.outer(deviations, deviations)
    diffuses = np.linalg.eigvalsh(shares).min() > _LEAST_DIFFUSION
    return frame if diffuses and (np.abs(_means(deal, frame)) < _MOST_CARRY * deviations).all() else None


def _carry(deal: Deal, frame: Frame) -> Array:
    """How far each axis drifts over the contract's life."""
    return np.array(frame.rotation @ frame.model.trend(frame.years) + frame.dividend_drop(deal, 0 * frame.start))


def _means(deal: Deal, frame: Frame) -> Array:
    """[time, axis]: today, wherever the trend turns, and at the end. An axis that hardly diffuses can drift by many
    deviations even where no forward moves, since each logarithm falls by half its variance."""
    model, drop = frame.model, frame.dividend_drop(deal, 0 * frame.start)
    times = (*turns_within(model, 0.0, frame.years), frame.years)
    means = [frame.rotation @ (model.envelope(time, 0)[0] - frame.start) for time in times]
    return np.array([0 * drop, *means, *(each + drop for each in means)])


def _extent(deal: Deal, frame: Frame) -> tuple[Array, Array]:
    """The ends of each axis.

    A skew's tails are longer than a normal law's, and a call's value lies a variance higher than the law.
    """
    model, years, carry = frame.model, frame.years, _carry(deal, frame)
    own = np.sqrt(years * np.diag(model.coefficients(0.0, years, list(frame.start)).covariance))
    tails = np.abs(np.array(model.envelope(years, _REACH)) - frame.start - model.trend(years)) / own
    down, up = np.maximum(tails.max(1), _REACH + own.max() * np.array([0, 1]))
    low, high = (
        np.append(side, [max(down, (down + up) / 2)] * (model.assets - 1)) * frame.deviations for side in (down, up)
    )
    means, spread = _means(deal, frame), _REACH * frame.deviations
    low, high = np.minimum(carry, 0) - low, np.maximum(carry, 0) + high
    return np.minimum(low, means.min(0) - spread), np.maximum(high, means.max(0) + spread)


def _outlives_dividends(deal: Deal, model: Diffusion) -> bool:
    left = np.ones(model.assets)
    for time in sorted({time for time in deal.dividend_times if time <= deal.horizon}):
        assert isinstance(model, Dividends)
        unpaid = np.exp(model.envelope(time, _LOW_PATH)[0])
        left = model.ex_dividend(time, (left * unpaid)[:, None, None])[:, 0, 0] / unpaid
    return bool(left.min() > _LEAST_LEFT)


def _gains_within_reach(deal: Deal, frame: Frame, payoff: Formula) -> bool:
    """Otherwise exercise gains only so far out that every grid might miss it alike."""
    assert frame.rotation is not None
    given = frame.coefficients(frame.model, 0.0, frame.years, list(0 * frame.start)).covariance
    sizes = np.sqrt(np.diag(given))
    root = frame.deviations[:, None] * np.linalg.cholesky(given / np.outer(sizes, sizes))
    directions = np.array([each for each in product((-1, 0, 1), repeat=len(root)) if any(each)]).T
    radii = np.arange(1, _FURTHEST_GAIN + 0.5, 0.5)
    points = np.kron(radii, root @ (directions / np.linalg.norm(directions, axis=0)))
    points += _carry(deal, frame)[:, None]
    return bool(np.any(deal.script.sign * value_at(deal, payoff.root, np.linalg.solve(frame.rotation, points)) > 0))


def _axes(deviations: Array, anchors: Array, low: Array, high: Array, coarser: float) -> list[Axis]:
    """The shared mesh is dense from the ridges to today's spots."""
    typical = np.exp(np.log(deviations[1:]).mean())
    spots = -anchors.clip(-typical, typical)
    width = np.hypot(_FOCUS * typical, np.ptp(spots) / 2)
    axes = list[Axis]()
    for axis, anchor in enumerate(anchors):
        focus = (anchor + (spots.max() + spots.min()) / 2, width) if axis else (0.0, _COMMON_FOCUS * deviations[0])
        step = coarser * _SPACINGS[len(anchors)][not axis]
        cells = np.ptp(np.arcsinh((np.array([low[axis], high[axis]]) - focus[0]) / focus[1])) / step
        laid = low[axis], high[axis], np.array([(*focus, 1.0)]), np.array([anchor]), round(cells)
        axes.append(EvenAxis(*laid, spacing=step))
    return axes
