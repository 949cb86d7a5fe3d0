"""Features of a deal that make a grid's error fall irregularly, or that a grid could miss altogether."""

import numpy as np

from stopwise.arrays import Array
from stopwise.contracts.expressions.evaluate import Scope
from stopwise.contracts.expressions.tree import with_known_rates
from stopwise.methods.grid.space.breakpoints import Gap, is_curved
from stopwise.methods.grid.space.frame import Frame
from stopwise.methods.grid.space.mesh import Axis
from stopwise.models.diffusion import Diffusion
from stopwise.problem.deal import Deal
from stopwise.problem.game import contested_windows

ROUGH_DIFFUSION, UNRESOLVED_DIFFUSION = 0.03, 1e-3
"""With a `least_diffusion` under the first, differences smear a kink erratically. Under the second, the law across
it is narrower than a fine grid's cells, a thirtieth of a deviation, and all grids smear it alike."""


def payoffs_cross(deal: Deal, frame: Frame, axes: list[Axis]) -> bool:
    """Whether the two obstacles of a game meet, which kinks the value at a level that no node lies on."""
    if not (windows := contested_windows(deal.script)):
        return False
    if deal.script.opening:
        return True
    points = np.reshape(np.meshgrid(*(axis.nodes(0, 2.0) for axis in axes)), (len(axes), -1))
    for time in (first + share * (last - first) for first, last in windows for share in (0.001, 0.3, 0.7, 0.999)):
        scope = Scope(deal.model, time, frame.factors(frame.model, time, points)[..., None], strict=False)
        room = deal.ceiling(scope) - deal.payoff(scope) + np.zeros((points.shape[1], 1))
        if room.min() < 0 < room[room < np.inf].max(initial=0):
            return True
    return False


def hides_a_band(found: list[Gap], astray: set[str], model: Diffusion) -> bool:
    """A band in time alone is no danger, since its ends are dates."""
    moving = [gap for gap in found if gap.node.text in astray and with_known_rates(gap.node, model.known_rates).random]
    return any(gap.jumps for gap in moving) and (len(moving) > 1 or is_curved(moving[0].node))


def least_diffusion(frame: Frame, kinks: list[float]) -> float:
    """The variance that the first kinks get by today in the direction that has least, as a share of the axes' own.

    It is small with jumps but no volatility, a volatility that starts late, and fixed axes that are nearly one.
    """
    if frame.certain.any() or "variance" in frame.model.scales or len(kinks) < 2:
        return 1.0
    covariance: Array = np.array(
        frame.coefficients(frame.model, 0.0, kinks[1], [np.zeros(())] * len(frame.start)).covariance
    )
    shares = covariance * frame.years / np.outer(frame.deviations, frame.deviations)
    return float(np.linalg.eigvalsh(shares)[0] if len(shares) > 1 else shares[0, 0])


def boundary_levels_off(frame: Frame) -> bool:
    """Whether drift outweighs diffusion, so that an exercise boundary comes to rest between two nodes.

    Its place there then no longer averages out over time. The drift is the spot's under either of its own measures.
    """
    drift = np.abs(frame.model.trend(frame.years)) + frame.logs * frame.deviations**2 / 2
    return frame.moving is not None or bool(np.any(drift * frame.logs > frame.deviations))
