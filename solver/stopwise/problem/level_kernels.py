"""The loops behind levels.py. Importing this loads Numba."""

import numpy as np

from stopwise.arrays import Array
from stopwise.kernels import kernel
from stopwise.lanes import WIDTH, filled, load, maximum, store

_BLOCK = 32
"""Points are taken so many at a time, as the lanes of vector instructions."""


@kernel
def open_levels(windows: Array, allowed: Array, regimes: Array, start: Array, end: Array) -> Array:
    """[date, level]: backward, those from which the end can be met; then forward, those of them that can be reached.

    `regimes` has each date's place in `windows`, and in `allowed`, which is for after that date's volume.
    """
    dates, count = len(regimes), len(start)
    found, sums = np.zeros((dates + 1, count), np.bool_), np.zeros(count + 1, np.int64)
    for j in range(count):
        found[dates, j] = end[j]
    for date in range(dates - 1, -1, -1):
        _count_below(found[date + 1], sums)
        own, before = windows[regimes[date]], allowed[regimes[date - 1]] if date else start
        for j in range(count):
            found[date, j] = before[j] and sums[own[2, j]] > sums[own[0, j]]
    for date in range(dates):
        sums.fill(0)
        for j in range(count):
            sums[windows[regimes[date], 0, j]] += found[date, j]
            sums[windows[regimes[date], 2, j]] -= found[date, j]
        for j in range(count):
            found[date + 1, j] &= sums[j] > 0
            sums[j + 1] += sums[j]
    return found


@kernel
def _count_below(is_open: Array, counts: Array) -> None:
    for j in range(len(is_open)):
        counts[j + 1] = counts[j] + is_open[j]


@kernel
def moves_on(stocks: Array, drift: float, windows: Array, is_open: Array, date: int) -> tuple[Array, Array, Array]:
    rows, ranks = np.zeros(len(stocks) + 1, np.int64), np.zeros(len(stocks) + 1, np.int64)
    _count_below(is_open[date], rows)
    _count_below(is_open[date + 1], ranks)
    before, after, ranked = np.empty(rows[-1]), np.empty(ranks[-1]), np.empty((3, rows[-1]), np.int64)
    for j in range(len(stocks)):
        if is_open[date + 1, j]:
            after[ranks[j]] = stocks[j] + (date + 1) * drift
        if is_open[date, j]:
            before[rows[j]] = stocks[j] + date * drift
            for end in range(3):
                ranked[end, rows[j]] = ranks[windows[end, j]]
    return before, after, ranked


@kernel
def best_levels(
    before: Array, after: Array, windows: Array, rise: Array, fall: Array, going_on: Array
) -> tuple[Array, Array]:
    points, count = len(going_on), len(before)
    values, chosen = np.empty((points, count)), np.empty((points, count), np.int32)
    later, prices = np.zeros((len(after), _BLOCK)), np.zeros((2, _BLOCK))
    best, tails = np.empty((2, count, _BLOCK)), np.empty((2, len(after) + 1, _BLOCK))
    for start in range(0, points, _BLOCK):
        size = min(points - start, _BLOCK)
        for p in range(size):
            prices[0, p], prices[1, p] = rise[start + p], fall[start + p]
            for k in range(len(after)):
                later[k, p] = going_on[start + p, k]
        best[0].fill(-np.inf)
        best[1].fill(0.0)
        _slide(before, after, windows[1], windows[2], prices[0], later, tails, best)
        _slide(before, after, windows[0], windows[1], prices[1], later, tails, best)
        for p in range(size):
            for j in range(count):
                values[start + p, j], chosen[start + p, j] = best[0, j, p], best[1, j, p]
    return values, chosen


@kernel
def interpolated(values: Array, below: Array, shares: Array) -> Array:
    """[point, k]: `shares[k]` of the way from the level `below[k]` to the next."""
    found, last = np.empty((len(values), len(below))), values.shape[1] - 1
    for point in range(len(values)):
        for k in range(len(below)):
            lower = values[point, below[k]]
            found[point, k] = lower + shares[k] * (values[point, min(below[k] + 1, last)] - lower)
    return found


@kernel
def shared_out(mass: Array, below: Array, shares: Array, levels: int) -> Array:
    """The transpose of `interpolated`."""
    found = np.zeros((len(mass), levels))
    for point in range(len(mass)):
        for k in range(len(below)):
            found[point, below[k]] += (1 - shares[k]) * mass[point, k]
            found[point, min(below[k] + 1, levels - 1)] += shares[k] * mass[point, k]
    return found


@kernel
def mean_of_best(
    before: Array, after: Array, windows: Array, rows: Array, design: Array, coefficients: Array, parents: int
) -> Array:
    """[level, parent]: the weighted sum over its children of what `best_levels` gives, with no table of them all.

    `rows` are the price of a rise, that of a fall, and the weight. Their points, and those of `design`, run through the
    parents for each child in turn. The value of going on is `coefficients` [level, function] times the design.
    It tries each level of a window in turn, so it suits narrow ones.
    """
    count, last = len(before), len(after) - 1
    sums, later = np.zeros((count, parents)), np.empty((len(after), WIDTH))
    functions = np.empty((len(design), WIDTH))
    for start in range(0, parents, WIDTH):
        for point in range(start, rows.shape[1], parents):
            for row in range(len(design)):
                store(functions, row, 0, load(design, row, point))
            for k in range(0, len(after), 2):  # two levels share each load
                one = other = filled(0.0)
                for row in range(len(design)):
                    function = load(functions, row, 0)
                    one += coefficients[k, row] * function
                    other += coefficients[min(k + 1, last), row] * function
                store(later, k, 0, one)
                store(later, min(k + 1, last), 0, other)
            rise, fall = load(rows, 0, point), load(rows, 1, point)
            for j in range(count):
                best = filled(-np.inf)
                for k in range(windows[0, j], windows[2, j]):
                    price = fall if k < windows[1, j] else rise
                    best = maximum(best, load(later, k, 0) + (after[k] - before[j]) * price)
                store(sums, j, start, load(sums, j, start) + best * load(rows, 2, point))
    return sums


@kernel
def _slide(
    before: Array, after: Array, firsts: Array, ends: Array, price: Array, later: Array, tails: Array, best: Array
) -> None:
    """Raises `best` [value or level, j, point] to the maximum over each window, as a queue made of two stacks would.

    `tails` has the maxima from each level up to `middle`, and in its last row the one from `middle` up to `reached`.
    """
    head = len(after)
    lowest = middle = reached = 0
    for j in range(len(before)):
        first, end = firsts[j], ends[j]
        if first >= end:
            continue
        if not lowest <= first < middle or end < reached:
            lowest, middle, reached = first, end, end
            for p in range(_BLOCK):
                tails[0, head, p], tails[1, head, p] = -np.inf, 0.0
            for k in range(end - 1, first - 1, -1):
                beyond, stock = head if k == end - 1 else k + 1, after[k]
                for p in range(_BLOCK):
                    own, other, where = stock * price[p] + later[k, p], tails[0, beyond, p], tails[1, beyond, p]
                    tails[0, k, p], tails[1, k, p] = max(own, other), k if own >= other else where
        for k in range(reached, end):
            stock = after[k]
            for p in range(_BLOCK):
                own, other, where = stock * price[p] + later[k, p], tails[0, head, p], tails[1, head, p]
                tails[0, head, p], tails[1, head, p] = max(own, other), k if own > other else where
        reached, stock = end, before[j]
        for row in (first, head):
            for p in range(_BLOCK):
                own, here = tails[0, row, p] - stock * price[p], tails[1, row, p]
                other, where = best[0, j, p], best[1, j, p]
                best[0, j, p], best[1, j, p] = max(own, other), here if own > other else where
