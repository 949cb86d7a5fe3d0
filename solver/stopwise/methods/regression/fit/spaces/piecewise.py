"""Piecewise polynomials on a grid of cells: tensor-product B-splines, or a separate polynomial in each cell.

Prices are gridded in their logarithm. Beyond the sample's cube, a function is constant along each feature.
"""

from dataclasses import dataclass
from functools import cache, cached_property, partial
from math import asinh, comb, factorial, log, prod

import numpy as np
from numpy.polynomial.polynomial import polymul, polypow

from stopwise.arrays import Array
from stopwise.methods.regression.fit.spaces.design import Sparse
from stopwise.methods.regression.fit.spaces.protocol import Basis, Cube, Function, Sample, Space
from stopwise.spec import LocalPolynomialBasis, SplineBasis

_WIDE = 4.0
"""Where a price spans more than e^this, the functions are multiplied by an envelope that grows like it."""
_GROWTH_SEEN_OVER = 7.0
"""Targets grow if the one at the highest price is twice any at prices this many times lower."""
_CORE = 3.0
"""Graded cells stay about equal for this many mean deviations around the mean, and grow geometrically beyond."""
_SPARSE_SMOOTHING = 3e4
"""How many times more the roughness penalty weighs where there are no paths than where there are many."""


@cache
def _pieces(degree: int, smooth: bool) -> Array:
    """The functions that are not zero in a cell, as polynomials in the position there: [function, power]."""

    def bernstein(k: int) -> Array:
        return comb(degree, k) * polymul([0] * k + [1], polypow([1, -1], degree - k))

    def b_spline(k: int) -> Array:
        """The cardinal B-spline is Σ_j (-1)^j C(degree + 1, j) (x - j)₊^degree / degree!."""
        terms = [(-1) ** j * comb(degree + 1, j) * polypow([degree - k - j, 1], degree) for j in range(degree - k + 1)]
        return np.sum(terms, axis=0) / factorial(degree)

    return np.array([(b_spline if smooth else bernstein)(k) for k in range(degree + 1)])


@cache
def _differences(shape: tuple[int, ...], order: int) -> Sparse:
    """The differences of this order between neighbouring coefficients, along every axis."""
    numbers, runs = np.arange(prod(shape)).reshape(shape), [np.zeros((0, order + 1), int)]
    for axis in (axis for axis, length in enumerate(shape) if length > order):
        runs.append(np.lib.stride_tricks.sliding_window_view(numbers, order + 1, axis).reshape(-1, order + 1))
    indices = np.ascontiguousarray(np.concatenate(runs).T)
    return Sparse(indices, np.diff(np.eye(order + 1), order) + np.zeros(indices.shape), prod(shape))


@dataclass(frozen=True)
class Axis:
    """Cells that are equal in x, or in asinh((x - centre) / core) if graded, where x is a feature or its logarithm."""

    logarithmic: bool
    cells: int
    low: float = 0.0
    cells_per_unit: float = 0.0
    centre: float = 0.0
    core: float = 0.0

    @staticmethod
    def over(feature: Array, logarithmic: bool, cells: int, grading: Array | None) -> "Axis":
        """Spans a feature that varies. `grading` weighs its points by how much they matter."""
        logarithmic = logarithmic and feature.min() > 0
        x = np.log(feature) if logarithmic else feature
        low, high, centre, core = float(x.min()), float(x.max()), 0.0, 0.0
        if grading is not None:
            centre = float(grading @ x / grading.sum())
            core = max(_CORE * float(grading @ np.abs(x - centre) / grading.sum()), (high - low) / 100)
            low, high = asinh((low - centre) / core), asinh((high - centre) / core)
        return Axis(logarithmic, cells, low, cells / (high - low) if high > low else 0.0, centre, core)

    def locate(self, feature: Array) -> tuple[Array, Array]:
        """Each point's cell, and its position in it from 0 to 1."""
        position = np.log(feature) if self.logarithmic else feature.copy()
        if self.core:
            position -= self.centre
            position *= 1 / self.core
            np.arcsinh(position, out=position)
        position -= self.low
        position *= self.cells_per_unit
        position.clip(0, self.cells * (1 - 2e-7), out=position)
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
    def stride(self) -> int:
        """How many functions begin in each cell, along one axis."""
        return 1 if self.smooth else self.degree + 1

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple((axis.cells - 1) * self.stride + self.degree + 1 for axis in self.axes)

    @property
    def size(self) -> int:  # type: ignore[override]
        return prod(self.shape)

    def design(self, features: Array) -> Sparse:
        offsets, (cells, positions) = np.arange(self.degree + 1)[:, None], self._locate(features)
        indices, values = np.zeros((1, 1), np.intp), self._growth(features) * np.ones((1, 1))
        for length, cell, position in zip(self.shape, cells, positions, strict=True):
            powers = np.ones((self.degree + 1, len(cell)))
            for power in range(self.degree):
                np.multiply(powers[power], position, out=powers[power + 1])
            indices = (indices[:, None] * length + (cell * self.stride + offsets)).reshape(-1, len(cell))
            values = (values[:, None] * (_pieces(self.degree, self.smooth) @ powers)).reshape(-1, len(cell))
        return Sparse(indices, values, self.size)

    def weights(self, sample: Sample) -> Array | None:
        """Each cell is fitted by its own points, however unlikely they are, and to a relative error if enveloped."""
        return None if self.envelope is None else 1 / np.square(self._growth(sample.features), dtype=float)

    def function(self, coefficients: Array) -> Function:
        """Tabulates each cell's polynomial: [power along each axis..., cell]."""
        table, count = coefficients.reshape(self.shape), len(self.axes)
        for axis in self.axes:
            windows = table[np.arange(axis.cells)[:, None] * self.stride + np.arange(self.degree + 1)]
            table = windows.transpose(*range(2, windows.ndim), 0, 1) @ _pieces(self.degree, self.smooth)
        by_power = table.transpose(*range(1, 2 * count, 2), *range(0, 2 * count, 2))
        return partial(self._evaluate, np.ascontiguousarray(by_power).reshape(*by_power.shape[:count], -1))

    def suprema(self, cube: Cube) -> None:
        return None

    def penalty(self, gram: Array) -> Array:
        """A roughness penalty, as in P-splines. Between sparse paths a fit oscillates, and induction compounds it."""
        bends = _differences(self.shape, 3 if self.smooth and self.degree > 1 else 1)
        sparsity = np.exp(-gram.sum(1).take(bends.indices).min(0))  # a row sums to the paths that its function sees
        penalty = bends.gram(self.smoothing * (1 + _SPARSE_SMOOTHING * sparsity))
        if len(self.axes) > 1 or not self.axes[0].cells_per_unit:  # whole regions can be empty: keep them level
            penalty += _differences(self.shape, 1).gram(np.array(self.smoothing))
        return penalty

    def _growth(self, features: Array) -> Array | float:
        return 1.0 if self.envelope is None else 1 + features[0] * (1 / self.envelope)

    def _locate(self, features: Array) -> tuple[list[Array], list[Array]]:
        located = [axis.locate(feature) for axis, feature in zip(self.axes, features, strict=True)]
        return [cell for cell, _ in located], [position for _, position in located]

    def _evaluate(self, table: Array, features: Array) -> Array:
        (cell, *inner_cells), positions = self._locate(features)
        for axis, inner in zip(self.axes[1:], inner_cells, strict=True):
            cell = cell * axis.cells + inner
        values = _horner(table.astype(features.dtype), cell, positions)
        return values if self.envelope is None else values * self._growth(features)


def _horner(table: Array, cell: Array, positions: list[Array]) -> Array:
    if not positions:
        return table.take(cell, mode="clip")  # a NaN has no cell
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
    adaptive: bool = False
    """Whether cells may be graded and functions enveloped. If not, the functions are nonnegative and sum to 1."""
    smoothing: float = 1e-5
    """The weight of the roughness penalty, against 1 for each path."""

    local = True
    paths_per_function = 8

    @property
    def size(self) -> int:  # type: ignore[override]
        return (self.cells + self.degree if self.smooth else self.cells * (self.degree + 1)) ** len(self.logarithmic)

    @property
    def nanoseconds(self) -> float:  # type: ignore[override]
        return 3 * len(self.logarithmic) + 1.2 * (self.degree + 1) ** len(self.logarithmic)

    def fitting_nanoseconds(self) -> float:
        return 100 + 5 * (self.degree + 1) ** (2 * len(self.logarithmic))

    def basis(self, sample: Sample, previous: Basis | None, rng: np.random.Generator) -> Basis:
        cube, grading = Cube.around(sample.features), sample.weights if self.adaptive else None
        axes = tuple(
            Axis.over(feature, logarithmic, self.cells, grading) if varies else Axis(False, self.cells)
            for feature, logarithmic, varies in zip(sample.features, self.logarithmic, cube.per_width(), strict=True)
        )
        wide = self.adaptive and axes[0].logarithmic and log(cube.high[0, 0]) - log(cube.low[0, 0]) > _WIDE
        return Patches(axes, self.degree, self.smooth, _turning_price(sample) if wide else None, self.smoothing)

    def spec(self, bound: float | None) -> SplineBasis | LocalPolynomialBasis:
        kind = SplineBasis if self.smooth else LocalPolynomialBasis
        return kind(degree=self.degree, cells=self.cells, bound=bound)


def _turning_price(sample: Sample) -> float | None:
    """The price above which the targets grow in proportion to it; None if they do not grow."""
    prices, sizes = sample.features[0].astype(float), np.abs(sample.target)
    top = prices.argmax()
    well_below = sizes[prices < prices[top] / _GROWTH_SEEN_OVER].max(initial=0)
    if not sizes[top] > max(0.5 * sizes.max(), 2 * well_below):
        return None
    in_prices = sizes * (prices[top] / sizes[top])
    # The envelope must also cover the targets at low prices, or their errors would be multiplied up.
    return float(max(prices[in_prices > 0.5 * prices].min(initial=prices[top]), (in_prices / 2 - prices).max()))
