"""A trade's values in many scenarios from solves in a few, with the error measured on scenarios solved for themselves.

The value is interpolated between the solved scenarios as a Gaussian process. The next scenario to solve is always the
one that the process knows least about, and its value is predicted before it is solved. So each miss is an
out-of-sample error, at the scenario that was then the hardest. Solving stops once several misses in a row are small.
"""

from collections.abc import Callable
from math import inf

import numpy as np

from stopwise.arrays import TINY, Array
from stopwise.executor import OutOfTime

CHECKS = 7
"""The sharing's error is the worst miss among this many of the last solves, or among the last quarter of them."""
_MOST_SOLVES, _MOST_WEIGHTS = 256, 1 << 24
"""Past so many solves, or solves x scenarios, nothing is shared: every scenario is solved."""
_SPANNED = 1e-3
"""A direction in which no scenario reaches further than this share of its largest move needs no solve of its own."""

Figure = tuple[float, float]
"""A value and its standard error."""


class ScenarioDesign:
    """The order in which to solve scenarios, and what each solve tells of the others. Trades can share one."""

    def __init__(self, points: Array, states: list[int], gap: float, roughness: float) -> None:
        """`points` is [scenario, factor], with the first at 0, in units over which a value bends.

        A value can have features as narrow as `gap` along the factors `states`, so solves leave no wider gap there.
        `roughness` is the variance of a solve's error, as a share of the variance of the value.
        """
        self._points, self._roughness, self.count = points, roughness, len(points)
        self._radius = float(np.median(np.linalg.norm(points, axis=1))) or 1.0
        covering = (index for column in states for index in _covering(points[:, column], gap))
        self.order = list(dict.fromkeys([0, *covering, *_spanning(points)]))
        self.required = len(self.order)
        self.most = min(len(points), _MOST_SOLVES, _MOST_WEIGHTS // len(points))
        self._cholesky, self._weights = np.empty((self.most, len(points))), list[Array]()
        self._unknown = np.full(len(points), 1 + roughness)

    def step(self, number: int) -> tuple[int, Array]:
        """Which scenario to solve, and how far each prediction then moves for a miss of 1."""
        if number == len(self._weights):
            if number == len(self.order):
                self.order.append(int(self._unknown.argmax()))
            self._weights.append(self._condition(number, self.order[number]))
        return self.order[number], self._weights[number]

    def _condition(self, number: int, index: int) -> Array:
        """One step of a pivoted Cholesky factorisation. The rough part keeps solves apart, and errors from growing."""
        squares = np.square(self._points - self._points[index]).sum(1)
        covariance = np.exp(-squares / 2) + self._roughness * np.exp(-np.sqrt(squares) / self._radius)
        covariance -= self._cholesky[:number, index] @ self._cholesky[:number]
        if (variance := covariance[index]) > len(self._cholesky) * np.finfo(float).eps:
            self._cholesky[number], weights = covariance / np.sqrt(variance), covariance / variance
        else:  # to rounding, the scenario is one that is solved already
            self._cholesky[number] = weights = np.zeros(len(covariance))
        self._unknown -= np.square(self._cholesky[number])
        self._unknown[index] = -inf
        return weights


def shared(design: ScenarioDesign, solve: Callable[[int], Figure], aim: float) -> Array:
    """Three rows by scenario: the values, the standard errors of solving for them, and those of the sharing.

    Solves until the misses are within `aim`, beyond what the solves' own errors explain, or `solve` raises `OutOfTime`.
    A few misses cannot vouch for less than the aim, so the sharing's error is never given as less.
    """
    solved, misses, errors = dict[int, Figure](), list[float](), list[float]()
    fit, noise, worst = np.zeros(design.count), 0.0, inf
    try:
        for number in range(design.most if design.required + CHECKS < design.most else 0):
            index, weights = design.step(number)
            value, error = solved[index] = solve(index)
            misses.append(abs(miss := value - float(fit[index])))
            fit += miss * weights if number else value
            errors.append(error)
            if design.required + (checks := max(CHECKS, len(misses) // 4)) <= len(misses):
                worst, noise = max(misses[-checks:]), max(errors[-checks:])
            if worst <= aim + 2 * noise:
                break
        else:
            for index in (each for each in range(design.count) if each not in solved):
                solved[index] = solve(index)
    except OutOfTime:
        if worst == inf:
            raise
    figures = np.array([fit, np.full(design.count, noise), np.full(design.count, max(worst, aim))])
    figures[:, list(solved)] = np.array([(value, error, 0.0) for value, error in solved.values()]).T
    return figures


def in_full(count: int, solve: Callable[[int], Figure]) -> Array:
    """As `shared`, with every scenario solved."""
    return np.array([(*solve(index), 0.0) for index in range(count)]).T


def _covering(levels: Array, gap: float) -> list[int]:
    """Both extremes, and the fewest scenarios between that leave each other one in a gap no wider than this."""
    order = levels.argsort(kind="stable")
    rising, kept = levels[order], [0]
    while rising[kept[-1]] < rising[-1]:
        furthest, next_higher = rising.searchsorted([rising[kept[-1]] + gap, rising[kept[-1]]], "right")
        kept.append(max(furthest - 1, next_higher))
    return [int(order[place]) for place in kept]


def _spanning(points: Array) -> list[int]:
    """Scenarios whose moves span those of all the others, so that no factor goes untried: a pivoted Gram-Schmidt."""
    left, chosen = points / np.maximum(np.abs(points).max(0), TINY), list[int]()
    while len(chosen) < _MOST_SOLVES and (lengths := np.linalg.norm(left, axis=1)).max() > _SPANNED:
        chosen.append(index := int(lengths.argmax()))
        direction = left[index] / lengths[index]
        left = left - np.outer(left @ direction, direction)
    return chosen
