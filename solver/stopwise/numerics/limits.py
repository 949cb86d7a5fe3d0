"""From the values on successive grids to their limit, and to how far the true limit may lie from that.

Let d be the last difference between grids and ρ the one before over d. If the error falls as h^p, then ρ = 2^p and
d / (ρ - 1) remains. Richardson's extrapolation for p = 2 adds d / 3, and so errs by d (4 - ρ) / (3 (ρ - 1)). For every
order from 1 up, that is at most d |4 - ρ| / 3, which is how much the extrapolation itself moved from the grids before.
"""

from collections.abc import Sequence
from enum import Enum
from functools import reduce
from math import log, log2
from operator import mul
from typing import NamedTuple

import numpy as np

from stopwise.arrays import TINY, Array
from stopwise.numerics.richardson import richardson

_SAFETY = 1.25
"""Roache's factor for an error estimated from an observed order."""
_SLOWEST = 1.03
"""Differences that fall more slowly than by this ratio, or grow, are taken to fall by it."""
ROUNDING = 1e-11
"""Of a value, after thousands of steps."""


class Regularity(Enum):
    """How smoothly the error falls, as the shares of the last three differences that always stay in the interval.

    Grids can agree by accident, and the less regular the error, the more often. benchmarks/coverage.py tests these.
    """

    SMOOTH = (0.1, 0.02, 0.0)
    """Of second order, with the same constant on every grid."""
    UNEVEN = (1.0, 0.25, 0.06)
    """Of second order, with a constant that depends on where the nodes happen to fall."""
    ROUGH = (2.0, 1.0, 0.5)
    """Of first order, and also dependent on that."""
    CLOSE = (0.3, 0.1, 0.0)
    """Of nearly one constant, on grids that lie closer: for where a doubling would cost 16 to 64 times."""

    @property
    def ratio(self) -> float:
        """Of one grid's cells to the next's. Nested grids can share the node that causes an irregular error."""
        return {"SMOOTH": 2.0, "UNEVEN": 2.13, "ROUGH": 1.87, "CLOSE": 1.5}[self.name]

    @property
    def gain(self) -> float:
        """By how much an error of second order falls from one grid to the next."""
        return self.ratio**2


class Limit(NamedTuple):
    value: Array
    error: Array
    settling: Array
    """Whether the differences are falling. If not, the error is only a guess at what so slow a drift could leave."""


def limit(values: Array, regularity: Regularity, margin: float = 0.0, floors: float = 1.0) -> Limit:
    """`values` is [grid, ...], from three or more grids, each coarser than the next by the regularity's ratio.

    The error has a `margin` of so many more times the extrapolation's move, and its `floors` are scaled by that factor.
    """
    differences = values[1:] - values[:-1]
    sizes, last, before = np.abs(differences), differences[-1], differences[-2]
    rounding = ROUNDING * np.abs(values[-1])
    ratio = np.abs(before) / np.maximum(sizes[-1], TINY)
    close = regularity is Regularity.CLOSE
    gain = regularity.gain
    moved = np.abs(gain * last - before) / (gain - 1)
    if len(values) > 3:
        # An error that has changed sign, or that one grid happened to miss, still falls over two levels.
        ratio = np.maximum(ratio, np.sqrt(sizes[-3] / np.maximum(sizes[-1], TINY)) * ((last * before < 0) | close))
        earlier = np.abs(gain * before - differences[-3]) / (gain - 1)
        moved = np.maximum(moved, earlier / 8)  # what is left after extrapolation is of third order
    slower = 1 / (np.minimum(np.maximum(ratio, _SLOWEST), 2) - 1)
    if len(values) > 3:
        least = least_error(sizes, regularity)
    else:  # three grids give one ratio, and nothing to check it by
        least = least_error(np.array([gain * sizes[0], *sizes]), regularity)  # as a coarser grid would have differed
        least = np.maximum(least, _SAFETY * slower * sizes[-1] / (gain - 1) / 2)
    error = np.maximum(_SAFETY * (slower + margin) * moved, floors * least) + rounding
    return Limit(richardson(values[-2], values[-1], log2(gain)), error, (ratio > _SLOWEST) | (sizes[-1] <= rounding))


def least_error(sizes: Array, regularity: Regularity) -> Array:
    """What always stays in doubt, from the sizes [pair, ...] of the differences between successive grids."""
    return reduce(np.maximum, map(mul, regularity.value, sizes[::-1]))


def observed_order(values: Sequence[float], refinements: Sequence[float]) -> float | None:
    """The p of an error h^p, from how the slope in h changes over the last three grids. None if two of them agree.

    It is exact for refinements in one ratio, and for p = 1 or 2 on any.
    """
    (coarse, middle, fine), (wide, medium, narrow) = values[-3:], (1 / each for each in refinements[-3:])
    if middle in (coarse, fine):
        return None
    slopes = abs((middle - coarse) / (wide - medium) * (medium - narrow) / (fine - middle))
    return 1 + log(slopes) / log((wide + medium) / (medium + narrow))
