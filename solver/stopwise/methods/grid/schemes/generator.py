"""A model's generator on a grid, by central differences. Values are [market node, line]."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from math import prod, sqrt
from operator import mul

import numpy as np

from stopwise.arrays import Array, Value
from stopwise.kernels import kernel
from stopwise.methods.grid.schemes.alternating import Scheme, product, swapped
from stopwise.methods.grid.schemes.tridiagonal import GAMMA
from stopwise.methods.grid.space.frame import Frame
from stopwise.models.diffusion import Coefficients

_UNCORRELATED = 1e-9
"""A correlation below this is what rounding leaves of a rotation."""
_FAINT = 1e-3
"""A correlation below this, as a Greek's bump leaves, is stepped explicitly beside the axes' own parts."""
_MANY_LINES = 8
"""Fewer do not fill the processor's vectors, so each gets its own copy of a node's weights."""
_NO_JUMPS = np.empty((0, 0))


@dataclass(frozen=True)
class Generator:
    shape: tuple[int, ...]
    bands: list[Array]
    """For each axis, [band, that axis, the others], with one line if all lines are alike."""
    mixed: dict[tuple[int, ...], Array]
    """By the offset to a diagonal neighbour, its weight at each node."""
    correlation: float
    """The largest, in absolute value."""
    jumps: Array | None
    """[from, to], per year."""
    by_step: Array | None = None
    """On one axis, if the bands differ between the steps that it serves: [step, band, node, 1]."""
    _schemes: dict[tuple[int, bool, bool], Scheme] = field(default_factory=dict)

    @staticmethod
    def of(frame: Frame, nodes: list[Array], given: Coefficients, jumps: Array | None) -> "Generator":
        shape, bands, mixed, correlation = tuple(map(len, nodes)), [], {}, 0.0
        for axis, along in enumerate(nodes):
            parts = given.drift[axis], given.covariance[axis][axis], given.rates[axis] if given.rates else 0.0
            bands.append(bands_of(along, frame.is_log(axis), _by_line(parts, axis, shape)))
        for first, second in combinations(range(len(nodes)), 2):
            covariance = given.covariance[first][second]
            variances = given.covariance[first][first] * given.covariance[second][second]
            if (largest := np.max(np.abs(covariance) / np.sqrt(np.abs(variances) + 1e-300))) > _UNCORRELATED:
                correlation = max(correlation, min(float(largest), 1.0))
                slopes = [spread(_slope(nodes[axis], frame.is_log(axis)), axis, len(nodes)) for axis in (first, second)]
                for one, other in ((-1, -1), (-1, 1), (1, -1), (1, 1)):
                    offset = tuple(one * (axis == first) + other * (axis == second) for axis in range(len(nodes)))
                    mixed[offset] = one * other * covariance * slopes[0] * slopes[1]
        return Generator(shape, bands, mixed, correlation, jumps)

    @cached_property
    def separable(self) -> bool:
        """Whether it is a sum of tridiagonal parts that commute, so that each axis can be stepped by itself.

        A faint correlation, as a Greek's shift leaves, must not change the scheme, whose error would then not cancel.
        """
        return self.correlation < _FAINT and self.jumps is None and all(bands.shape[2] == 1 for bands in self.bands)

    @cached_property
    def adjoint(self) -> "Generator":
        """The generator's transpose, which carries probabilities forward in time."""
        bands = [np.array([np.roll(above, 1, 0), on, np.roll(below, -1, 0)]) for below, on, above in self.bands]
        axes, mixed = tuple(range(len(self.shape))), {}
        for offset, weights in self.mixed.items():
            mixed[tuple(-step for step in offset)] = np.roll(np.broadcast_to(weights, self.shape), offset, axes)
        return Generator(
            self.shape, bands, mixed, self.correlation, None if self.jumps is None else self.jumps.T.copy()
        )

    def of_chances(self, discounted: bool) -> "Generator":
        """The adjoint, in which mass that drifts into an end stays there. Unless `discounted`, it keeps all mass."""
        bands = []
        for given in self.bands:
            rate, (below, _, above) = -given.sum(0) * discounted, given.copy()
            above[0], below[-1] = np.maximum(above[0], 0), np.maximum(below[-1], 0)
            bands.append(np.array([below, -below - above - rate, above]))
        return Generator(self.shape, bands, self.mixed, self.correlation, self.jumps).adjoint

    @cached_property
    def theta(self) -> float:
        """The implicit share in alternating directions; 0 on one axis with no jumps, which needs none.

        On three it is In 't Hout and Mishra's least for stability. On two, the one that is L-stable on one will do.
        """
        if len(self.shape) == 1 and self.jumps is None:
            return 0.0
        return max(GAMMA, (2 * self.correlation + 1) / (4 + 2 * sqrt(3)) * (len(self.shape) > 2))

    @cached_property
    def bands_by_step(self) -> list[Array]:
        return [bands[None] for bands in self.bands] if self.by_step is None else [self.by_step]

    def scheme(self, lines: int, bounded: bool = False, pinned: bool = False) -> Scheme:
        """Lines can share their factors, but not along the first axis if `bounded`, and along none if `pinned`."""
        if (key := (lines, bounded, pinned)) not in self._schemes:
            bands, size = [], lines * prod(self.shape)
            for axis, given in enumerate(self.bands_by_step):
                shared = given.shape[3] == 1 and not pinned and not (bounded and not axis)
                copies = 1 if shared else size // prod(given.shape[2:])
                bands.append(given.repeat(copies, axis=3) if copies > 1 else given)
            lu, unused = [np.zeros(each.shape[1:]) for each in bands], 3 - len(bands)
            explicit = self._explicit(lines) if self.theta else (np.empty(0, int), _NO_JUMPS, _NO_JUMPS)
            by_axis = (*bands, *bands[:1] * unused), (*lu, *lu[:1] * unused)
            self._schemes[key] = Scheme(np.array(self.shape), *by_axis, self.theta, *explicit)
        return self._schemes[key]

    def __call__(self, values: Array, rate: float = 0.0) -> Array:
        """(A - rate) values."""
        return product(*self._explicit(values.shape[1]), rate, np.ascontiguousarray(values))

    def mixed_part(self, values: Array) -> Array:
        return product(*self._mixed_diagonals, _NO_JUMPS, 0.0, values)

    def _explicit(self, lines: int) -> tuple[Array, Array, Array]:
        offsets, diagonals = self._diagonals
        if 1 < lines < _MANY_LINES:
            offsets, diagonals = lines * offsets, diagonals.repeat(lines, axis=1)
        return offsets, diagonals, _NO_JUMPS if self.jumps is None else self.jumps

    @cached_property
    def _diagonals(self) -> tuple[Array, Array]:
        """The matrix's diagonals: their offsets, and their entries by row."""
        centre, entries = (0,) * len(self.shape), dict(self.mixed)
        for axis, (nodes, bands) in enumerate(zip(self.shape, self.bands, strict=True)):
            for step, band in enumerate(bands, -1):
                offset = (*centre[:axis], step, *centre[axis + 1 :])
                if bands.shape[2] == 1:
                    weights = spread(band, axis, len(centre))
                else:
                    weights = swapped(band, nodes, prod(self.shape[:axis])).reshape(self.shape)
                entries[offset] = entries[offset] + weights if offset in entries else weights
        return self._in_threes(entries)

    @cached_property
    def _mixed_diagonals(self) -> tuple[Array, Array]:
        return self._in_threes(self.mixed)

    def _in_threes(self, entries: dict[tuple[int, ...], Array]) -> tuple[Array, Array]:
        count, strides = -3 * (-len(entries) // 3), [prod(self.shape[axis + 1 :]) for axis in range(len(self.shape))]
        offsets, diagonals = np.zeros(count, int), np.zeros((count, *self.shape))
        for row, (offset, weights) in enumerate(sorted(entries.items())):
            offsets[row], diagonals[row] = sum(map(mul, offset, strides)), weights
        return offsets, diagonals.reshape(count, -1)


def spread(along: Array, axis: int, axes: int) -> Array:
    """Shaped to broadcast along one of so many axes."""
    return along.reshape(-1, *[1] * (axes - 1 - axis))


def _by_line(parts: tuple[Value, ...], axis: int, shape: tuple[int, ...]) -> Array:
    """[part, node of the axis, line], with one line if no part depends on another axis."""
    own = (shape[axis], *[1] * (len(shape) - 1 - axis))
    shared = all(getattr(part, "shape", ()) in ((), own) for part in parts)
    table = np.empty((len(parts), *(own if shared else shape)))
    for row, part in enumerate(parts):
        table[row] = part
    table = table if shared else np.ascontiguousarray(np.moveaxis(table, axis + 1, 1))
    return table.reshape(len(parts), shape[axis], -1)


@kernel
def bands_of(nodes: Array, logarithmic: bool, coefficients: Array) -> Array:
    """Three-point weights that are exact for 1, x, and x² or, along a logarithm, exp(x).

    Far from its kinks a value is linear in the spot, so it is then exact however coarse the nodes are. Each end takes
    it to be so.
    """
    drift, variance, rate = coefficients[0], coefficients[1], coefficients[2]
    bands, last = np.zeros_like(coefficients), len(nodes) - 1
    for i in range(len(nodes)):
        down, up = nodes[i] - nodes[max(i - 1, 0)], nodes[min(i + 1, last)] - nodes[i]
        fall, rise = (-np.expm1(-down), np.expm1(up)) if logarithmic else (down, up)
        bend_down, bend_up = (down - fall, rise - up) if logarithmic else (down**2 / 2, up**2 / 2)
        for j in range(drift.shape[1]):
            growth = drift[i, j] + variance[i, j] / 2 * logarithmic
            if i == 0:
                bands[2, i, j] = growth / rise
            elif i == last:
                bands[0, i, j] = -growth / fall
            else:
                determinant = bend_up * down + bend_down * up
                bands[0, i, j] = (variance[i, j] / 2 * up - drift[i, j] * bend_up) / determinant
                bands[2, i, j] = (variance[i, j] / 2 * down + drift[i, j] * bend_down) / determinant
            bands[1, i, j] = -bands[0, i, j] - bands[2, i, j] - rate[i, j]
    return bands


def _slope(nodes: Array, logarithmic: bool) -> Array:
    """The weight of the difference between a node's two neighbours in its first derivative; 0 at the ends."""
    down, up, weights = nodes[:-2] - nodes[1:-1], nodes[2:] - nodes[1:-1], np.zeros(len(nodes))
    weights[1:-1] = 1 / (np.exp(up) - np.exp(down) if logarithmic else up - down)
    return weights
