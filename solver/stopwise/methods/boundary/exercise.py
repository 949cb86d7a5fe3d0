"""When the holder exercises: the boundary by date, and the distribution of the first time that the spot reaches it."""

from math import inf, log, sqrt

import numpy as np

from stopwise.arrays import Array
from stopwise.kernels import kernel
from stopwise.methods.boundary.collocation import ceiling
from stopwise.methods.boundary.levels import as_put, rule_of
from stopwise.methods.boundary.premium import interpolate
from stopwise.methods.boundary.rules import NODES, packed_rules
from stopwise.methods.vanilla.formulas import life_of, normal, without_volatility
from stopwise.methods.vanilla.options import RATE, SIGN, STRIKE, YIELD, Options
from stopwise.spec.result import Band, ExerciseDate, ExerciseReport

_DATES = 32
"""The dates that the exercise report shows."""
_STEPS_BETWEEN_DATES = 8
"""The steps of the first-passage equation from one of the report's dates to the next."""


def exercise_report(options: Options, depths: Array) -> ExerciseReport:
    """Each date has the chance of exercise since the one before. With no depths, the price had a closed form."""
    spot, terms = options.spot, options.terms[0]
    life = life_of(options.periods, terms)
    put, _, _ = as_put(spot, life, terms)
    sign, strike = terms[SIGN], terms[STRIKE]
    # Steps are short today, for a spot beside the boundary, and at the expiry, where the boundary is steep.
    even = np.linspace(0, 1, 2 * _DATES * _STEPS_BETWEEN_DATES + 1)
    shares = even**3 * (4 - 3 * even)
    times = put.years * shares
    # Multiplied by -sign, ln(S / strike) falls to the boundary, for a call as for a put.
    start, drift = -sign * log(spot / strike), -sign * (life[0, RATE] - life[0, YIELD] - put.volatility**2 / 2)
    levels = np.full(len(times), -inf)
    if len(depths):
        to_coefficients = rule_of(*packed_rules(), NODES.index(len(depths)), 2)
        levels = log(ceiling(put)) - interpolate(to_coefficients, depths, np.sqrt(np.maximum(1 - shares, 0)))
    elif not put.volatility and put.rate >= 0 and put.rate > min(put.payout, 0):
        levels[:] = log(ceiling(put))
    if put.volatility:
        chances = _first_passage(times, levels - start, -start, drift, put.volatility)
        when = np.concatenate([[0.0], times[1::2]])
    else:
        best = without_volatility(spot, life, terms, True)[1]
        chances = np.zeros(len(times) // 2 + 2)
        chances[np.searchsorted(times[::2], min(best, put.years))] = best < inf
        when = np.full(len(chances) - 1, min(best, put.years))
    early, at_expiry = chances[:-1], chances[-1]
    by_date = np.concatenate([early[:1], early[1:].reshape(_DATES, -1).sum(axis=1)])
    by_date[-1] += at_expiry
    dates = slice(None, None, 2 * _STEPS_BETWEEN_DATES)
    edges = [*(strike * np.exp(-sign * levels[dates][:-1])).tolist(), strike]
    return ExerciseReport(
        exercise_now=bool(chances[0]),
        probability=min(chances.sum(), 1.0),
        expected_life=early @ when + max(1 - early.sum(), 0.0) * put.years,
        variable="S",
        dates=[
            ExerciseDate(time=time, probability=chance, region=_region(sign, edge))
            for time, chance, edge in zip(times[dates].tolist(), by_date.tolist(), edges, strict=True)
        ],
    )


def _region(sign: float, edge: float) -> list[Band]:
    if not 0 < edge < inf:
        return []
    return [Band(low=edge, high=None) if sign > 0 else Band(low=None, high=edge)]


@kernel
def _first_passage(times: Array, levels: Array, strike: float, drift: float, volatility: float) -> Array:
    """The chances that a Brownian motion from 0 first falls to the levels today, and in each pair of steps; and
    last, that it never does but ends below the strike.

    Fortet's equation: to be below the level at t, it must first have reached it earlier, and be below it again.
    """
    steps = len(times) // 2
    chances, left = np.zeros(steps + 2), 1.0
    if levels[0] >= 0:
        chances[0] = 1.0
        return chances
    for step in range(1 if levels[0] > -inf else steps + 1, steps + 2):
        last = step > steps
        time, level = (times[-1], strike) if last else (times[2 * step], levels[2 * step])
        unexplained = normal((level - drift * time) / (volatility * sqrt(time)))[0]
        below_again = 1.0
        for earlier in range(1, min(step, steps) + 1):
            wait = time - times[2 * earlier - 1]
            below_again = normal((level - levels[2 * earlier - 1] - drift * wait) / (volatility * sqrt(wait)))[0]
            unexplained -= chances[earlier] * below_again if chances[earlier] else 0.0
        chances[step] = min(max(unexplained / (1.0 if last else max(below_again, 0.05)), 0.0), left)
        left -= chances[step]
    return chances
