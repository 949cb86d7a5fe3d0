"""Richardson extrapolation from three grids, each with half the steps of the next, to continuous time."""

import numpy as np

from stopwise.methods.regression.discrete import Problem
from stopwise.methods.regression.driver.intervals import Bracket
from stopwise.methods.regression.driver.pilot import drifted_payoffs
from stopwise.methods.richardson import leverage, richardson

_UNFORESEEN = 0.07
"""This share of the extrapolated distance always stays in the interval: three grids can agree by accident."""
_NEXT_TERM = -0.55, 2.05
"""The interval keeps from and to these multiples of what the next term is seen to leave."""


def extrapolate(coarse: Bracket, middle: Bracket, fine: Bracket, order: float, between_dates: float) -> Bracket:
    """Removes a bias in step^order, and keeps in the interval what the next term may leave.

    That term is taken to go as step^(order + 1/2). If the bias in truth falls faster or slower than assumed, the
    extrapolations from the two pairs of grids disagree, and the interval widens with them.
    """
    lever = leverage(order)
    limit = richardson(middle, fine, order)
    earlier = richardson(coarse.centre, middle.centre, order)
    remainder = (limit.centre - earlier) * leverage(order + 0.5)
    (least, most), distance = _NEXT_TERM, lever * abs(fine.centre - middle.centre)
    margin = (most - least) / 2 * abs(remainder) + _UNFORESEEN * distance + between_dates
    return (limit + Bracket.exactly((most + least) / 2 * remainder)).widened(margin)


def between_dates(problem: Problem) -> float:
    """How much better than the grid's dates a time between them can be, on the path with no shocks.

    With little volatility all paths exercise at about one time. The bias then depends on how close a date happens to
    fall to it, and follows no power of the step.
    """
    payoffs, _ = drifted_payoffs(problem, np.zeros((1, problem.deal.model.drivers)))
    times, values = np.array([node.time for node in problem.nodes]), payoffs[:-1, 0]
    best_time = times[values.argmax()]
    same_window = [problem.deal.may_exercise(*sorted((time, best_time))) for time in times]
    if not any(same_window):
        return 0.0
    times, values = times[same_window], values[same_window]
    best = int(values.argmax())
    middle = min(max(best, 1), len(times) - 2)
    times, values = times[middle - 1 : middle + 2], values[middle - 1 : middle + 2]
    if len(times) < 3 or not np.isfinite(values).all() or not np.diff(times).all():
        return 0.0
    slopes = np.diff(values) / np.diff(times)
    if problem.deal.grid_order != 1:  # the best time may be that of a kink or a jump
        return float(np.abs(np.diff(values)).min()) if best == middle else 0.0
    bend = (slopes[0] - slopes[1]) / (times[2] - times[0])
    peak = (times[0] + times[1] + slopes[0] / bend) / 2 if bend > 0 else np.inf
    return float(bend * np.diff(times).max() ** 2 / 4) if times[0] < peak < times[2] else 0.0
