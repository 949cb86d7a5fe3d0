"""Piecewise polynomials on a grid of equal cells: tensor-product B-splines, or a separate polynomial in each cell.

Prices are gridded in their logarithm. Beyond the sample's cube, a function is constant along each feature.
"""

from dataclasses import dataclass
from functools import cache, partial, reduce
from math import comb, factorial, prod

import numpy as np
from numpy.polynomial import polynomial

from stopwise.arrays import Array
from stopwise.spaces.design import Sparse
from stopwise.spaces.protocol import Basis, Cube, Function, Sample, Space
from stopwise.spec import LocalPolynomialBasis, SplineBasis

_WIDE = 4.0
"""Where a price spans more than e^this, the functions are multiplied by an envelope that grows like it."""
_DEEPEST = 60.0
"""A logarithmic axis spans at most e^this, and so leaves out the prices that a dividend took to zero."""


@cache
def _pieces(degree: int, smooth: bool) -> Array:
    """The functions that are not zero in a cell, as polynomials in the position there: [function, power]."""
    if not smooth:  # Bernstein polynomials
        rows = [
            comb(degree, k) * polynomial.polymul([0] * k + [1], polynomial.polypow([1, -1], degree - k))
            for k in range(degree + 1)
        ]
        return np.array(rows)
    # The cardinal B-spline is Σ_j (-1)^j C(degree + 1, j) (x - j)₊^degree / degree!.
    rows = [
        sum(
            (-1) ** j * comb(degree + 1, j) * polynomial.polypow([degree - k - j, 1], degree)
            for j in range(degree - k + 1)
        )
        for k in range(degree + 1)
    ]
    return np.array(rows) / factorial(degree)


@cache
def _roughness(shape: tuple[int, ...], order: int) -> Array:
    """The sum of the squared differences of the coefficients along every axis, as a matrix."""
    total = np.zeros((prod(shape), prod(shape)))
    for axis, length in enumerate(shape):
        differences = np.diff(np.eye(length), order, axis=0)
        total += reduce(
            np.kron, [differences.T @ differences if each == axis else np.eye(n) for each, n in enumerate(shape)]
        )
    return total


@dataclass(frozen=True)
class Axis:
    logarithmic: bool
    low: float
    cells_per_unit: float
    cells: int

    def locate(self, feature: Array) -> tuple[Array, Array]:
        """Each point's cell, and its position in it from 0 to 1."""
        position = (np.log(feature) if self.logarithmic else feature) - self.low
        position *= self.cells_per_unit
        position = np.fmin(np.fmax(position, 0, out=position), self.cells * (1 - 1e-7), out=position)
        cell = np.floor(position)
        position -= cell
        return cell.astype(np.intp), position


@dataclass(frozen=True)
class Patches(Basis):
    axes: tuple[Axis, ...]
    degree: int
    smooth: bool
    envelope: float | None
    """If set, every function is multiplied by 1 + first feature / this."""
    smoothing: float

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple((axis.cells - 1) * self.stride + self.degree + 1 for axis in self.axes)

    @property
    def stride(self) -> int:
        """How many functions begin in each cell, along one axis."""
        return 1 if self.smooth else self.degree + 1

    @property
    def size(self) -> int:  # type: ignore[override]
        return prod(self.shape)

    def design(self, features: Array) -> Sparse:
        indices, values = np.zeros((1, 1), np.intp), self.growth(features.astype(float)) * np.ones((1, 1))
        offsets = np.arange(self.degree + 1)[:, None]
        for axis, length, feature in zip(self.axes, self.shape, features, strict=True):
            cell, position = axis.locate(feature)
            powers = np.ones((self.degree + 1, len(cell)))
            for power in range(self.degree):
                powers[power + 1] = powers[power] * position
            indices = (indices[:, None] * length + (cell * self.stride + offsets)).reshape(-1, len(cell))
            values = (values[:, None] * (_pieces(self.degree, self.smooth) @ powers)).reshape(-1, len(cell))
        return Sparse(indices, values, self.size)

    def function(self, coefficients: Array) -> Function:
        """Tabulates each cell's polynomial: [power along each axis..., cell]."""
        table, count = coefficients.reshape(self.shape), len(self.axes)
        for axis in self.axes:
            windows = np.arange(axis.cells)[:, None] * self.stride + np.arange(self.degree + 1)
            table = np.moveaxis(table[windows], (0, 1), (-2, -1)) @ _pieces(self.degree, self.smooth)
        by_power = table.transpose(*range(1, 2 * count, 2), *range(0, 2 * count, 2))
        return partial(self._evaluate, np.ascontiguousarray(by_power).reshape(*by_power.shape[:count], -1))

    def suprema(self, cube: Cube) -> None:
        return None

    def penalty(self, weight: float) -> Array:
        # Third differences barely bend a good fit; a trace of first differences levels the empty regions.
        bending = _roughness(self.shape, 3 if self.smooth and self.degree > 1 else 1)
        return self.smoothing * bending + 1e-4 * self.smoothing * _roughness(self.shape, 1)

    def growth(self, features: Array) -> Array | float:
        return 1.0 if self.envelope is None else 1 + features[0] / self.envelope

    def _evaluate(self, table: Array, features: Array) -> Array:
        cells, positions = zip(
            *(axis.locate(feature) for axis, feature in zip(self.axes, features, strict=True)), strict=True
        )
        cell = cells[0]
        for axis, inner in zip(self.axes[1:], cells[1:], strict=True):
            cell = cell * axis.cells + inner
        values = _horner(table.astype(features.dtype), cell, positions)
        return values if self.envelope is None else values * self.growth(features)


def _horner(table: Array, cell: Array, positions: tuple[Array, ...]) -> Array:
    if not positions:
        return table.take(cell, mode="wrap")
    values = _horner(table[-1], cell, positions[1:])
    for lower in table[-2::-1]:
        values *= positions[0]
        values += _horner(lower, cell, positions[1:])
    return values


@dataclass(frozen=True)
class Piecewise(Space):
    logarithmic: tuple[bool, ...]
    degree: int
    cells: int
    smooth: bool
    bounded: bool = False
    smoothing: float = 1e-5
    """The weight of the roughness penalty, against 1 for each path."""

    local = True
    paths_per_function = 12

    @property
    def size(self) -> int:  # type: ignore[override]
        return (self.cells + self.degree if self.smooth else self.cells * (self.degree + 1)) ** len(self.logarithmic)

    @property
    def nanoseconds(self) -> float:  # type: ignore[override]
        return 2 * len(self.logarithmic) + 1.2 * (self.degree + 1) ** len(self.logarithmic)

    def fitting_nanoseconds(self) -> float:
        return 60 + 5 * (self.degree + 1) ** (2 * len(self.logarithmic))

    def basis(self, sample: Sample, previous: Basis | None, rng: np.random.Generator) -> Basis:
        cube = Cube.around(sample.features)
        axes = []
        for row, (logarithmic, varies) in enumerate(zip(self.logarithmic, cube.per_width()[:, 0], strict=True)):
            low, high = float(cube.low[row, 0]), float(cube.high[row, 0])
            if logarithmic := logarithmic and low > 0:
                low, high = np.log(low).item(), np.log(high).item()
            axes.append(Axis(logarithmic, low, self.cells / (high - low) if varies else 0.0, self.cells))
        first, envelope = axes[0], None
        if first.logarithmic and 0 < _WIDE * first.cells_per_unit < self.cells and not self.bounded:
            envelope = _turning_price(sample)
        return Patches(tuple(axes), self.degree, self.smooth, envelope, self.smoothing)

    def spec(self, bound: float | None) -> SplineBasis | LocalPolynomialBasis:
        kind = SplineBasis if self.smooth else LocalPolynomialBasis
        return kind(degree=self.degree, cells=self.cells, bound=bound)


def _turning_price(sample: Sample) -> float | None:
    """Where a line through the origin and the highest point passes the targets' typical size, if they grow at all."""
    prices, sizes = sample.features[0], np.abs(sample.target)
    top = prices.argmax()
    return float(prices[top] * np.median(sizes[sizes > 0]) / sizes[top]) if sizes[top] else None
