"""Lamperti's transform of a local volatility, which lets a simulation take long steps.

Let k = ln X, with dk = σ(k) dW - σ²/2 dt. Then y = ∫ dk / σ has dy = b dt + dW, with b = -(σ + σ') / 2. The noise no
longer depends on the state, so Heun's scheme has weak order 2, for any number of correlated assets. Where b is
constant, as for a lognormal or a shifted lognormal price, the scheme is exact.
"""

from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from stopwise.arrays import Array
from stopwise.market.splines import Spline

_FEWEST_CELLS, _MOST_CELLS = 512, 1 << 16
_ROUND_TRIP = 2e-8
"""Cells halve until k -> y -> k errs by less than this. Each step repeats the error, and no substep would show it."""


class Table(NamedTuple):
    """A map and the drift b on even cells, with a straight cell at each end that goes on for ever."""

    origin: float
    density: float
    """Cells to a unit."""
    cells: Array
    """By cell: the map's cubic, and then b's line, in the share of the cell that lies before the point."""

    @staticmethod
    def of(points: Array, values: Array, slopes: Array, drifts: Array) -> "Table":
        width = (points[-1] - points[0]) / (len(points) - 1)
        slopes = slopes * width
        values = np.concatenate([values[:1] - slopes[0], values, values[-1:] + slopes[-1]])
        slopes, drifts, rise = np.pad(slopes, 1, "edge"), np.pad(drifts, 1, "edge"), np.diff(values)
        square, cube = 3 * rise - 2 * slopes[:-1] - slopes[1:], slopes[:-1] + slopes[1:] - 2 * rise
        cells = np.stack([values[:-1], slopes[:-1], square, cube, drifts[:-1], np.diff(drifts)], axis=1)
        cells[[0, -1], 2:4] = 0
        return Table(float(points[0] - width), float(1 / width), cells)

    def __call__(self, points: Array) -> Array:
        place = (points - self.origin) * self.density
        cell = np.clip(place.astype(int), 0, len(self.cells) - 1)
        return np.asarray(np.polynomial.polynomial.polyval(place - cell, self.cells[cell, :4].T, tensor=False))


class Tables(NamedTuple):
    """Both tables of each asset, laid end to end for the kernel."""

    axes: Array
    """By asset and table: its origin, its density, where its cells start, and how many follow the first."""
    coefficients: Array


@lru_cache(maxsize=16)
def lamperti(log_volatilities: tuple[Spline, ...]) -> Tables:
    tables = [table for spline in log_volatilities for table in _transform(spline)]
    firsts = accumulate((len(table.cells) for table in tables), initial=0)
    axes = [(*table[:2], first, len(table.cells) - 1) for table, first in zip(tables, firsts, strict=False)]
    return Tables(np.reshape(axes, (-1, 2, 4)), np.concatenate([table.cells for table in tables]))


@lru_cache(maxsize=1024)
def _transform(log_volatility: Spline) -> tuple[Table, Table]:
    """The tables of y by k, and of k by y."""

    def coefficients(k: Array) -> tuple[Array, Array]:
        volatility = np.exp(log_volatility(k))
        return volatility, -volatility * (1 + log_volatility.derivative(k)) / 2

    cells = _FEWEST_CELLS
    while True:
        k, half = np.linspace(log_volatility.knots[0], log_volatility.knots[-1], 2 * cells + 1, retstep=True)
        volatility, drift = coefficients(k)
        simpson = (1 / volatility[:-1:2] + 4 / volatility[1::2] + 1 / volatility[2::2]) * half / 3
        y = np.cumulative_sum(simpson, include_initial=True)
        there = Table.of(k[::2], y, 1 / volatility[::2], drift[::2])
        even = np.linspace(0, y[-1], cells + 1)
        inverse = np.interp(even, y, k[::2])
        for _ in range(2):  # Newton's method
            inverse -= (there(inverse) - even) * np.exp(log_volatility(inverse))
        back = Table.of(even, inverse, *coefficients(inverse))
        if cells >= _MOST_CELLS or np.abs(back(there(k)) - k).mean() < _ROUND_TRIP:
            return there, back
        cells *= 2
