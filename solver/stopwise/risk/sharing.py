"""A trade's values in many scenarios from solves in a few, with the error measured on scenarios solved for themselves.

The value is interpolated between the solved scenarios as a Gaussian process. The next scenario to solve is always the
one that the process knows least about, and its value is predicted before it is solved. So each miss is an
out-of-sample error, at the scenario that was then the hardest. Solving stops once several misses in a row are small.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf

import numpy as np

from stopwise.arrays import Array

CHECKS = 5
"""The sharing's error is the worst miss among this many of the last solves, or among the last quarter of them."""
_MOST_SOLVES, _MOST_WEIGHTS = 256, 1 << 24
"""Past so many solves, or solves x scenarios, nothing is shared: every scenario is solved."""
_SPANNED = 1e-3
"""A direction in which no scenario reaches further than this share of its largest move needs no solve of its own."""

Figure = tuple[float, float]
"""A value and its standard error."""


@dataclass(frozen=True)
class Shared:
    values: Array
    errors: Array
    """Standard errors: of the solves, and of the sharing where a scenario was not solved."""
    miss: float
    """The sharing's standard error; 0 if all were solved."""


class Design:
    """The order in which to solve scenarios, and what each solve tells of the others. Trades can share one."""

    def __init__(self, points: Array, states: list[int], gap: float, roughness: float) -> None:
        """`points` is [scenario, factor], with today first, in units over which a value bends.

        A value can have features as narrow as `gap` along the factors `states`, so solves leave no wider gap there.
        `roughness` is the variance of a solve's error, as a share of the variance of the value.
        """
        self._points, self._roughness = points, roughness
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


def shared(design: Design, count: int, solve: Callable[[int], Figure], aim: float) -> Shared:
    """Solves until the misses are within `aim`, beyond what the solves' own errors explain."""
    solved, misses, fit, noise = dict[int, Figure](), list[float](), np.zeros(count), 0.0
    for number in range(design.most if design.required + CHECKS < design.most else 0):
        index, weights = design.step(number)
        solved[index] = solve(index)
        if not number:
            fit += solved[index][0]
        misses.append(miss := solved[index][0] - fit[index])
        fit += miss * weights
        checks = max(CHECKS, len(misses) // 4)
        noise, worst = max(noise, solved[index][1]), max(map(abs, misses[-checks:]))
        if design.required + checks <= len(misses) < count and worst <= aim + 2 * noise:
            errors = np.full(count, worst + noise)
            fit[list(solved)], errors[list(solved)] = zip(*solved.values(), strict=True)
            return Shared(fit, errors, float(worst))
    return in_full(count, lambda index: solved.get(index) or solve(index))


def in_full(count: int, solve: Callable[[int], Figure]) -> Shared:
    values, errors = np.array([solve(index) for index in range(count)]).T
    return Shared(values, errors, 0.0)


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
    left, chosen = points / np.maximum(np.abs(points).max(0), np.finfo(float).tiny), list[int]()
    while len(chosen) < _MOST_SOLVES and (lengths := np.linalg.norm(left, axis=1)).max() > _SPANNED:
        chosen.append(index := int(lengths.argmax()))
        direction = left[index] / lengths[index]
        left = left - np.outer(left @ direction, direction)
    return chosen
