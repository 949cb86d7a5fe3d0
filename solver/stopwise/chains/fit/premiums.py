"""What early exercise adds to calls and puts of one expiry, under local volatility.

In terms of the martingale X of `AssetForward`, a discounted value solves ∂V/∂t + σ² X² / 2 ∂²V/∂X² = 0, with no drift
and no jump at a dividend. All strikes share that equation, so they go through it together. The European option goes
through the same grid, and most of the grid's error cancels in the difference.
"""

from collections.abc import Sequence
from math import exp, sqrt

import numpy as np

from stopwise.arrays import Array
from stopwise.chains.fit.expiries import Expiry
from stopwise.kernels import kernel
from stopwise.market.clock import SAME_TIME, distinct
from stopwise.market.forward import AssetForward
from stopwise.market.splines import Spline

_HALF_NODES, _STEPS = 60, 16
"""Of the usual grid: the nodes on each side of the forward, and the steps before any for changes of the inputs."""
_GAMMA = 1 - sqrt(0.5)
"""Of Alexander's (1977) two-stage Runge-Kutta scheme, which is of second order, and damps a payoff's kink."""


def premiums(
    curve: AssetForward, periods: Sequence[tuple[float, Spline]], deviation: float, expiry: Expiry, fine: int
) -> Array:
    """For each quote, on a grid `fine` times the usual. Each period has its end, and ln σ as a spline in ln X."""
    ends, log_volatilities = zip(*periods, strict=True)
    reach = max(5 * deviation, *np.abs(log_volatilities[-1].knots[[0, -1]]))
    logs = deviation * np.sinh(np.arcsinh(reach / deviation) * np.linspace(-1, 1, 2 * fine * _HALF_NODES + 1))
    variances = np.exp(2 * np.array([spline(logs) for spline in log_volatilities]))
    levels, times = np.exp(logs), _times(curve, ends, fine * _STEPS)
    within = np.searchsorted(ends, (times[1:] + times[:-1]) / 2)
    legs = _legs(curve, times)
    strikes, places = np.unique(expiry.strikes, return_inverse=True)

    def values(sign: int, which: Array, american: bool) -> Array:
        ordered = levels[::sign].copy(), variances[:, ::sign].copy()
        return _backward(*ordered, times, within, sign * legs, which, american)

    european = values(-1, strikes, False)[places]
    european += (expiry.signs > 0) * (legs[-1, 1] + legs[-1, 2] - legs[-1, 0] * expiry.strikes)
    found = np.zeros(len(european))
    for sign in (1, -1):
        found[expiry.signs == sign] = values(sign, expiry.strikes[expiry.signs == sign], True)
    return np.maximum(found - european, 0)


def _times(curve: AssetForward, ends: Sequence[float], steps: int) -> Array:
    """The times crowd towards today, where the spot may be beside the boundary, and include each change of an input."""
    expiry = ends[-1]
    graded = expiry * np.sin(np.linspace(0, np.pi / 2, steps + 1)) ** 2
    changes = [*ends, *curve.rate.pillars, *(drop.time for drop in curve.drops)]
    return np.array(distinct(time for time in [*graded.tolist(), *changes] if time <= expiry + SAME_TIME))


def _legs(curve: AssetForward, times: Array) -> Array:
    """By time: the discount; the cash and the scale of the discounted spot; and those before any dividend then."""
    paid = [0.0, *(drop.time for drop in curve.drops)]
    steady = np.array([np.multiply(curve.parts(time), exp(-curve.carry(time))) for time in paid])  # between dividends
    after, before = (steady[np.searchsorted(paid[1:], times + lead)] for lead in (SAME_TIME, -SAME_TIME))
    kept = np.exp(-curve.dividend_yield.at(times))[:, None]
    return np.column_stack([np.exp(-curve.rate.at(times)), kept * after, kept * before])


@kernel
def _backward(
    levels: Array, variances: Array, times: Array, periods: Array, legs: Array, strikes: Array, american: bool
) -> Array:
    """Today's values at the middle node. Brennan and Schwartz's solve needs exercise to lie towards the last node.

    For puts the legs are negative.
    """
    nodes, count, last = len(levels), len(strikes), len(times) - 1
    values, stage = np.zeros((nodes, count)), np.zeros((nodes + 2, count))  # the stage's node i is its row i + 1
    below, above, inverse = np.zeros(nodes), np.zeros(nodes), np.ones(nodes)
    for step in range(last, -1, -1):
        if step < last:
            years = _GAMMA * (times[step + 1] - times[step])
            for i in range(1, nodes - 1):
                left, right = levels[i] - levels[i - 1], levels[i + 1] - levels[i]
                flow = years * variances[periods[step], i] * levels[i] ** 2 / (left + right)
                inverse[i] = 1 / (1 + flow / left * (1 - above[i - 1]) + flow / right)
                below[i], above[i] = flow / left * inverse[i], flow / right * inverse[i]
            for second in range(2):
                late, gain = 0.0 if second else 1 - _GAMMA, second * (1 - _GAMMA) / _GAMMA
                discount = (1 - late) * legs[step, 0] + late * legs[step + 1, 0]
                cash = (1 - late) * legs[step, 1] + late * legs[step + 1, 3] if american else -np.inf
                scale = (1 - late) * legs[step, 2] + late * legs[step + 1, 4]
                for i in range(nodes):
                    old, new, previous, a, b = values[i], stage[i + 1], stage[i], inverse[i], below[i]
                    for j in range(count):
                        new[j] = a * (old[j] + gain * (new[j] - old[j])) + b * previous[j]
                for i in range(nodes - 1, -1, -1):
                    new, following, a, spot = stage[i + 1], stage[i + 2], above[i], cash + scale * levels[i]
                    for j in range(count):
                        new[j] = max(new[j] + a * following[j], spot - discount * strikes[j])
        for i in range(nodes):
            old, new, discount = values[i], stage[i + 1], legs[step, 0]
            spot = legs[step, 1] + legs[step, 2] * levels[i] if step == last else -np.inf
            spot = max(spot, legs[step, 3] + legs[step, 4] * levels[i]) if american else spot
            for j in range(count):
                old[j] = max(new[j], spot - discount * strikes[j])
    return values[nodes // 2]
