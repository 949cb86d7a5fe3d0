"""From three Bermudan grids, each with half the step of the one before, to American exercise.

A grid of step h falls short by A h^p, and by further terms that shrink faster. Richardson extrapolation removes the
first term. The interval keeps what the others may leave. Where the grids are too coarse for that expansion to hold,
it rests instead on bounds that need no order.
"""

from dataclasses import dataclass, replace
from math import inf, sqrt

import numpy as np

from stopwise.arrays import Array
from stopwise.market.clock import MOMENT
from stopwise.methods.regression.discrete import Problem
from stopwise.methods.regression.driver.intervals import Bracket
from stopwise.methods.regression.pilot.stakes import most_at_stake
from stopwise.methods.regression.pilot.trials import follow
from stopwise.methods.regression.pilot.unseen import steps_over_bands
from stopwise.numerics.richardson import leverage, richardson
from stopwise.simulation.drifts import Drifts
from stopwise.simulation.paths import Sampling
from stopwise.spec import invalid

_LATER_TERMS = 1 / 3
"""In the asymptotic range, no later term moves the limit by more than this share of the last difference."""
_OPPOSED = 0.15
"""Two sides' biases have opposite signs, and can mimic one clean order. So this share of what the two differences would
extrapolate to is kept too. The family `american_games` in benchmarks/ needs about half of it."""
_SLOWEST = 0.9
"""Differences that shrink more slowly than this, or grow, are taken to have nine times the last still to come."""


@dataclass(frozen=True)
class Resolution:
    """What a grid's dates are too few to see."""

    between_dates: float = 0.0
    """How much better than its dates a time between them can be, on the path with no shocks."""
    ceiling: float | None = None
    """If paths can cross a band of the payoff between two dates: the most that the contract can be worth."""

    @staticmethod
    def of(problem: Problem, sampling: Sampling) -> "Resolution":
        coarse = problem.deal.grid_order != 1 and steps_over_bands(problem, sampling.valuation)
        ceiling = most_at_stake(problem) if coarse else None
        if ceiling == inf:
            raise invalid(
                "/contract/payoff", "This pays in too narrow a region for any grid of dates, and has no bound"
            )
        return Resolution(_between_dates(problem), ceiling)


def extrapolate(
    grids: tuple[Bracket, Bracket, Bracket], resolutions: tuple[Resolution, Resolution], order: float
) -> Bracket:
    """The American value. The grids come coarsest first, and the resolutions are those of the two finest.

    American exercise is worth at least the finest grid's, so that grid's low end holds whatever the order.
    """
    (coarse, middle, fine), (of_middle, of_fine) = grids, resolutions
    last = fine.centre - middle.centre
    limit = _limit(coarse, middle, fine, order).widened(of_fine.between_dates)
    if of_middle.ceiling is not None:
        ceiling = max(of_middle.ceiling, fine.high)
        return replace(fine.spanning(fine.low, ceiling), lean=limit.centre - (fine.lower.value + ceiling) / 2)
    # The order is off if the differences shrink more slowly than it says, by more than their errors allow.
    expected, seen = 2**-order, (fine.low - middle.high) / (abs(middle.high - coarse.low) or inf)
    if seen > expected:
        ratio = min(2 * seen - expected, _SLOWEST)  # it may go on drifting, as far again
        low = fine.low if seen > sqrt(expected) else limit.low
        limit = limit.spanning(low, fine.high + last * ratio / (1 - ratio))
    if of_middle.between_dates > last / 2:  # the luck of where the dates fall could explain the last difference
        return limit.spanning(fine.low, fine.high + of_fine.between_dates)
    return limit


def extrapolate_either_way(
    grids: tuple[Bracket, Bracket, Bracket], resolutions: tuple[Resolution, Resolution], order: float
) -> Bracket:
    """The limit where a grid may overstate the value too. Without a clear trend, both sides are kept in doubt."""
    coarse, middle, fine = grids
    rising = extrapolate(grids, resolutions, order)
    falling = extrapolate((coarse * -1, middle * -1, fine * -1), resolutions, order) * -1
    trending = resolutions[0].ceiling is None  # otherwise it may be a band that the dates seldom catch
    if trending and coarse.high < middle.low and middle.high < fine.low:
        found = rising
    elif trending and coarse.low > middle.high and middle.low > fine.high:
        found = falling
    else:
        found = rising.spanning(falling.low, falling.high)
    differences = abs(fine.centre - middle.centre) + abs(middle.centre - coarse.centre) + 2 * coarse.half_width
    return found.widened(_OPPOSED * leverage(order) * differences)


def _limit(coarse: Bracket, middle: Bracket, fine: Bracket, order: float) -> Bracket:
    """The extrapolated value, with room for what the later terms leave.

    If each halving multiplies the limit's error by x, and the last halving changed the limit by c, then the changes
    still to come add up to c x / (1 - x). A later term has |x| ≤ 2^-p, so the sum lies between -c / (2^p + 1) and
    c / (2^p - 1). The best estimate takes the next term to be of order p + 1/2.

    Terms of orders p + 1/2 and p + 1 can also cancel in c. If each adds T to it, with opposite signs, they leave
    T (leverage(p + 1/2) - leverage(p + 1)).
    """
    limit = richardson(middle, fine, order)
    change = limit.centre - richardson(coarse.centre, middle.centre, order)
    least, best, most = -1 / (2**order + 1), leverage(order + 0.5), leverage(order)
    cancelling = _LATER_TERMS * abs(fine.centre - middle.centre) * (leverage(order + 0.5) - leverage(order + 1))
    midpoint, radius = (most + least) / 2 * change, (most - least) / 2 * abs(change)
    moved = (limit + Bracket.exactly(midpoint)).widened(radius + cancelling)
    return replace(moved, lean=moved.lean + best * change - midpoint)


def _between_dates(problem: Problem) -> float:
    """With little volatility all paths exercise at about one time.

    The bias then depends on how close a date happens to fall to it, and follows no power of the step.
    """
    no_drift = Drifts.constant(np.zeros((1, problem.deal.model.drivers)), problem.horizon)
    trials = follow(problem, no_drift)
    sides = [trials.on_exercise[:, 0], *[-trials.on_call[:, 0]] * problem.deal.is_game]
    return max(_gain_between_dates(problem, values) for values in sides)


def _gain_between_dates(problem: Problem, values: Array) -> float:
    """For one side, from what it gets by stopping on each node."""
    times = np.array([node.time for node in problem.nodes])
    best_time = times[values.argmax()]
    same_window = [problem.deal.may_exercise(*sorted((time, best_time))) for time in times]
    if not any(same_window):
        return 0.0
    times, values = times[same_window], values[same_window]
    best = int(values.argmax())
    middle = min(max(best, 1), len(times) - 2)
    times, values = times[middle - 1 : middle + 2], values[middle - 1 : middle + 2]
    if len(times) < 3 or not np.isfinite(values).all() or np.diff(times).min() < 2 * MOMENT:
        return 0.0
    slopes = np.diff(values) / np.diff(times)
    if problem.deal.grid_order != 1:  # the best time may be that of a kink or a jump
        return float(np.abs(np.diff(values)).min()) if best == middle else 0.0
    # A parabola through the three best dates rises above the nearer of two dates h apart by at most bend h² / 4.
    bend = (slopes[0] - slopes[1]) / (times[2] - times[0])
    peak = (times[0] + times[1] + slopes[0] / bend) / 2 if bend > 0 else np.inf
    return float(bend * np.diff(times).max() ** 2 / 4) if times[0] < peak < times[2] else 0.0
