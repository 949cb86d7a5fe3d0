"""A quantile of the contract's value and its error, from the fitted values on independent groups of paths.

The groups' order statistics are pooled. The quantile's sampling error is that of the share of the paths below it, taken
through the pooled quantile function. Where the fit errs by e, the quantile errs by E[e | V̂ = q] to first order, which
probes measure.
"""

from dataclasses import dataclass
from math import ceil, floor, sqrt

import numpy as np

from stopwise.arrays import Array

_WINDOW = 6.0
"""In standard deviations of one group's count: how many order statistics it keeps on each side of the quantile."""
_REACH = 3.0
"""In standard errors: the quantile function is read this far out, to see a step such as the edge of an atom."""
_PROBED_SHARE = 0.25
"""Probes lie within this share of the nearer tail's chance from the quantile."""


@dataclass(frozen=True)
class Ranks:
    """Which of a group's order statistics matter for the quantile at this level."""

    level: float
    points: int

    @property
    def tail(self) -> float:
        return min(self.level, 1 - self.level)

    @property
    def window(self) -> slice:
        middle, reach = self.level * self.points, _WINDOW * sqrt(self.points * self.level * (1 - self.level)) + 2
        return slice(max(floor(middle - reach), 0), min(ceil(middle + reach), self.points))

    def nearest(self, count: int) -> Array:
        """So many ranks around the quantile's, repeated if the tail has too few."""
        reach = min(_PROBED_SHARE * self.tail * self.points, count / 2)
        middles = (np.arange(count) + 0.5) / count
        return np.ceil(self.level * self.points + reach * (2 * middles - 1)).astype(int).clip(1, self.points) - 1


class Quantiles:
    """By date, from the windows [date, group, rank] of the groups' sorted values."""

    def __init__(self, ranks: Ranks, windows: Array) -> None:
        self.ranks, self.groups = ranks, windows.shape[1]
        self.pooled = np.sort(windows.reshape(len(windows), -1))
        self.values = self._at(np.zeros(len(windows)))
        if self.groups == 1:  # of independent paths
            self.share_error = np.full(len(windows), sqrt(ranks.level * (1 - ranks.level) / ranks.points))
        else:
            counts = [side(windows, self.values[:, None, None]).sum(2) for side in (np.less, np.less_equal)]
            deviation = np.std(counts, axis=2, ddof=1).max(0)
            self.share_error = np.hypot(deviation / sqrt(self.groups), 1 / self.groups) / ranks.points

    def errors(self, share_error: Array) -> Array:
        """If the share of the paths below each quantile has this standard error."""
        moves = [np.abs(self._at(side * _REACH * share_error) - self.values) for side in (-1, 1)]
        return np.asarray(np.max(moves, axis=0) / _REACH)

    def _at(self, offsets: Array) -> Array:
        """The quantiles at the level plus each date's offset."""
        ranks = np.ceil(((self.ranks.level + offsets) * self.ranks.points - self.ranks.window.start) * self.groups)
        places = ranks.astype(int).clip(1, self.pooled.shape[1]) - 1
        return np.take_along_axis(self.pooled, places[:, None], axis=1)[:, 0]
