"""The past closes that a trigger of `days` out of `of` depends on, rounded so that few are left.

Let s_i be the number of closes at the level since the i-th latest one below it, capped at `days`, for i up to
k = `of` - `days` + 1. The trigger holds if s_k = `days`. A close at the level adds 1 to each, and one below it shifts
them along and makes s_1 = 0. For 20 of 30 there are tens of millions of such histories, and about 2,000 in which s
takes at most two values.

Both moves keep the order of histories. So if each is rounded up to one of the few, the call is open whenever it truly
is, and the bond is worth no more than it truly is; rounded down, no less. With k up to 2, nothing is rounded.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from stopwise.arrays import Array


class Histories(NamedTuple):
    days: int
    upward: bool
    kept: Array
    """[history, i], in the order of `_keys`, so that those in which the trigger holds come last."""
    following: Array
    """[below or at the level, history]: the history after one more close."""

    @property
    def first_open(self) -> int:
        return int(np.sum(self.kept[:, -1] < self.days))

    def of_closes(self, at_level: Array) -> int:
        """The history that stands for the last closes, the latest first."""
        width = self.kept.shape[1]
        below = np.flatnonzero(np.append(at_level, np.zeros(width)) == 0)[:width]
        return int(_places(self.kept, np.minimum(below - np.arange(width), self.days)[None], self.upward)[0])


def count(days: int, of: int) -> int:
    return days + 1 + (of - days) * days * (days + 1) // 2


@lru_cache(maxsize=4)
def histories(days: int, of: int, upward: bool) -> Histories:
    width = of - days + 1
    cuts, lows, highs = np.mgrid[1 : width + 1, : days + 1, : days + 1].reshape(3, -1, 1)
    rows = np.where(np.arange(width) < cuts, np.minimum(lows, highs), highs)
    kept = rows[np.unique(_keys(rows), return_index=True)[1]]
    moves = np.pad(kept[:, :-1], ((0, 0), (1, 0))), np.minimum(kept + 1, days)
    return Histories(days, upward, kept, np.array([_places(kept, each, upward) for each in moves]))


def _places(kept: Array, rows: Array, upward: bool) -> Array:
    """Among those kept, each row's nearest on that side. It has one value before some cut, and one after."""
    width = rows.shape[1]
    cuts = np.arange(1, width + 1)
    lows, highs = (rows, rows[:, -1:]) if upward else (rows[:, :1], rows[:, np.minimum(cuts, width - 1)])
    lows, highs = np.broadcast_arrays(lows, highs)
    totals = cuts * lows + (width - cuts) * highs
    best = (totals.argmin(1) if upward else totals.argmax(1))[:, None]
    low, high = (np.take_along_axis(each, best, axis=1) for each in (lows, highs))
    return np.searchsorted(_keys(kept), _keys(np.where(np.arange(width) <= best, low, high)))


def _keys(rows: Array) -> Array:
    """A row with at most two values is known by its last, its first and its sum."""
    return np.asarray((rows[:, -1] << 32) + (rows[:, 0] << 16) + rows.sum(1))
