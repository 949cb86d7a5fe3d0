"""Backward induction by quadrature over a law's exact moves. Nothing here uses the solver.

Panels end wherever the value jumps or kinks, so the error is small enough for the value to be differenced.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from benchmarks.differential.laws import ROOT_2_PI, UnknownError, panels

REACH = 8.0
"""In standard deviations; a normal has 1e-15 beyond them."""
MAX_WORK = 1.5e6
"""Terms of one move's kernel, which take about 10 ms."""


@dataclass(frozen=True)
class Stage:
    """The values on one date, at the nodes of a quadrature rule."""

    time: float
    nodes: np.ndarray
    weighted: np.ndarray
    """As [row][node], times the rule's weights."""


def expectation(law, time, x, later):
    """The discounted mean of the later values, as [row][x]."""
    weights, means, deviations = np.broadcast_arrays(*map(np.atleast_2d, law.move(time, later.time, x)))
    if means.size * len(later.nodes) > MAX_WORK:
        raise UnknownError("The quadrature needs too many nodes")
    found = 0.0
    for weight, mean, deviation in zip(weights, means, deviations[:, 0], strict=True):
        exponents = np.minimum((np.subtract.outer(later.nodes, mean) / deviation) ** 2 / 2, 300)
        found = found + later.weighted @ np.exp(-exponents) * weight / (ROOT_2_PI * deviation)
    return found


def cash(law, time):
    return sum(paid.get("amount", 0) for paid in law.model.get("dividends", []) if paid["time"] == time)


def _ex_dividend(law, time, x):
    if not (amount := cash(law, time)):
        return x
    if np.exp(np.min(x)) < 1.2 * amount:
        raise UnknownError("A dividend takes most of the spot")
    return np.log(np.exp(x) - amount)


def _ranges(law, times):
    """For each date: the range of x, and the width of a panel that resolves the moves on both sides of it."""
    widths, ends, lost = [], [], np.zeros(2)
    for start, end in pairwise([law.start, *times]):
        _, means, deviations = law.move(start, end, law.today + np.array([0.0, 1.0]))
        if np.min(deviations) < 1e-9:
            raise UnknownError("A move has no variance")
        widths.append((np.min(deviations), abs(np.diff(np.atleast_2d(means)[0])[0])))
        weights, means, deviations = law.marginal(end)
        reach = np.sqrt(np.maximum(REACH**2 + 2 * np.log(weights / weights.sum()), 0)) * deviations
        # A payoff that grows as U has its weight one variance further out.
        span = np.array([np.min(means - reach), np.max(means + reach + law.is_log * deviations**2)]) + lost
        ends.append(span)
        lost = lost + _ex_dividend(law, end, span) - span
    for place, span in enumerate(ends):
        onward = [deviation / max(slope, 1e-9) for deviation, slope in widths[place + 1 : place + 2]]
        yield *span, 2.5 * min(widths[place][0], *onward, 1.0)


def _changes(choices, x):
    """The points at which the choices change, to 1 / 17³ of the space between neighbours in `x`."""
    chosen = choices(x)
    rows, places = np.nonzero(chosen[:, 1:] != chosen[:, :-1])  # row by row, since several may change in one space
    low, high = x[places], x[places + 1]
    for _ in range(3 if places.size else 0):
        points = np.linspace(low, high, 18, axis=1)
        chosen = choices(points.ravel()).reshape(-1, *points.shape)[rows, np.arange(len(rows))]
        first = (chosen[:, 1:] != chosen[:, :-1]).argmax(axis=1)
        low, high = (points[np.arange(len(points)), first + step] for step in (0, 1))
    return (low + high) / 2


def induction(law, times, rows, levels, on_date):
    """Today's value of each of `rows` functions, which are 0 after the last of the times.

    `on_date(time, x, held)` gives their values and the choices behind them, both as [row][x]. The contract's own
    jumps and kinks lie at `levels` of U. On the date of a cash dividend, x is the spot just before it.
    """
    if not law.is_markov and len(times) > 1:
        raise UnknownError("The law has several factors")
    times = sorted({*times, *(each["time"] for each in law.model.get("dividends", []) if "amount" in each)})
    later = None
    for time, (low, high, width) in zip(times[::-1], list(_ranges(law, times))[::-1], strict=True):

        def solved(x, time=time, later=later):
            held = expectation(law, time, _ex_dividend(law, time, x), later) if later else np.zeros((rows, len(x)))
            return on_date(time, x, held)

        if high - low > 400 * width:
            raise UnknownError("The quadrature needs too many nodes")
        cuts = [place for place in map(law.place, levels) if low < place < high]
        edges = np.union1d(np.linspace(low, high, int((high - low) / width) + 2), cuts)
        beside = np.add.outer(cuts, [-1e-7 * width, 1e-7 * width]).ravel()
        changes = _changes(lambda x: solved(x)[1], np.union1d(panels(edges)[0], beside))
        nodes, weights = panels(np.union1d(edges, changes))
        later = Stage(time, nodes, solved(nodes)[0] * weights)
    return law.unit * expectation(law, law.start, law.today, later)[:, 0]
