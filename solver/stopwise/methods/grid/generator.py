"""A model's generator on a grid, by central differences. Values are [market node, line]."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations, product
from math import prod

import numpy as np
from scipy.special import ndtr

from stopwise.arrays import Array, Value
from stopwise.kernels import kernel
from stopwise.methods.grid.frame import Frame
from stopwise.models.diffusion import Coefficients, Jumps

_UNCORRELATED = 1e-9
"""A correlation below this is what rounding leaves of a rotation."""
_FAINT = 1e-3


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
    _widened: dict[tuple[int, int], Array] = field(default_factory=dict)

    @staticmethod
    def of(frame: Frame, nodes: list[Array], given: Coefficients, jumps: Array | None) -> "Generator":
        shape, bands, mixed, correlation = tuple(map(len, nodes)), [], {}, 0.0
        for axis, along in enumerate(nodes):
            parts = given.drift[axis], given.covariance[axis][axis], given.rates[axis] if given.rates else 0.0
            bands.append(_bands(along, frame.is_log(axis), _by_line(parts, axis, shape)))
        for first, second in combinations(range(len(nodes)), 2):
            covariance = given.covariance[first][second]
            variances = given.covariance[first][first] * given.covariance[second][second]
            if (largest := np.max(np.abs(covariance) / np.sqrt(np.abs(variances) + 1e-300))) > _UNCORRELATED:
                correlation = max(correlation, min(float(largest), 1.0))
                slopes = [spread(_slope(nodes[axis], frame.is_log(axis)), axis, len(nodes)) for axis in (first, second)]
                for one, other in product((-1, 1), repeat=2):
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
        """Its transpose, which carries probabilities forward in time."""
        bands = [np.array([np.roll(above, 1, 0), on, np.roll(below, -1, 0)]) for below, on, above in self.bands]
        axes, mixed = tuple(range(len(self.shape))), {}
        for offset, weights in self.mixed.items():
            mixed[tuple(-step for step in offset)] = np.roll(np.broadcast_to(weights, self.shape), offset, axes)
        return Generator(self.shape, bands, mixed, self.correlation, None if self.jumps is None else self.jumps.T)

    def of_chances(self, discounted: bool) -> "Generator":
        """The adjoint, in which mass that drifts into an end stays there. Unless `discounted`, it keeps all mass."""
        bands = []
        for given in self.bands:
            rate, (below, _, above) = -given.sum(0) * discounted, given.copy()
            above[0], below[-1] = np.maximum(above[0], 0), np.maximum(below[-1], 0)
            bands.append(np.array([below, -below - above - rate, above]))
        return Generator(self.shape, bands, self.mixed, self.correlation, self.jumps).adjoint

    def bands_for(self, axis: int, values: Array, every_line: bool = False) -> Array:
        """With a line for each of those that the values have along the axis, unless all can share one."""
        bands, lines = self.bands[axis], values.size // self.shape[axis]
        if bands.shape[2] == lines or (bands.shape[2] == 1 and not every_line):
            return bands
        if (axis, lines) not in self._widened:
            self._widened[axis, lines] = np.repeat(bands, lines // bands.shape[2], axis=2)
        return self._widened[axis, lines]

    def to_lines(self, axis: int, values: Array) -> Array:
        """[node of that axis, line], as a copy unless the axis is the first."""
        if axis:
            values = np.ascontiguousarray(values.reshape(prod(self.shape[:axis]), self.shape[axis], -1).swapaxes(0, 1))
        return values.reshape(self.shape[axis], -1)

    def from_lines(self, axis: int, lines: Array) -> Array:
        if axis:
            lines = np.ascontiguousarray(lines.reshape(self.shape[axis], prod(self.shape[:axis]), -1).swapaxes(0, 1))
        return lines.reshape(prod(self.shape), -1)

    def __call__(self, values: Array, rate: float = 0.0) -> Array:
        """(A - rate) values."""
        change = _product(*self._diagonals, rate, values)
        return change if self.jumps is None else change + self.jumps @ values

    def mixed_part(self, values: Array) -> Array:
        offsets, diagonals = self._diagonals
        return _product(offsets[-len(self.mixed) :], diagonals[-len(self.mixed) :], 0.0, values)

    @cached_property
    def _diagonals(self) -> tuple[Array, Array]:
        """The matrix's diagonals: their offsets, and their entries by row."""
        size, strides = prod(self.shape), [prod(self.shape[axis + 1 :]) for axis in range(len(self.shape))]
        diagonals = {0: np.zeros(size)}
        for axis, stride in enumerate(strides):
            every_line = np.broadcast_to(self.bands[axis], (3, self.shape[axis], size // self.shape[axis]))
            below, on, above = (self.from_lines(axis, band).ravel() for band in every_line)
            diagonals |= {0: diagonals[0] + on, -stride: below, stride: above}
        for offset, weights in self.mixed.items():
            diagonals[int(np.dot(offset, strides))] = np.broadcast_to(weights, self.shape).ravel()
        return np.array(list(diagonals)), np.array(list(diagonals.values()))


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
def _bands(nodes: Array, logarithmic: bool, coefficients: Array) -> Array:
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


@kernel
def _product(offsets: Array, diagonals: Array, rate: float, values: Array) -> Array:
    size, lines = values.shape
    result = values * -rate
    for k, offset in enumerate(offsets):
        first, last = max(-offset, 0), size - max(offset, 0)
        weights, target, source = diagonals[k, first:last], result[first:last], values[first + offset : last + offset]
        if lines == 1:
            into, out_of = target.ravel(), source.ravel()
            for i in range(len(weights)):
                into[i] += weights[i] * out_of[i]
        else:
            for i in range(len(weights)):
                for j in range(lines):
                    target[i, j] += weights[i] * source[i, j]
    return result


def jump_matrix(nodes: Array, jumps: Jumps) -> Array:
    """intensity (E V(S e^Z) - V(S)), for a V that is linear in S between the nodes and beyond them."""
    spots, deviation = np.exp(nodes), max(jumps.deviation, 1e-12)
    ends = (nodes[1:-1] - nodes[:, None] - jumps.mean) / deviation
    chance = np.diff(ndtr(ends), prepend=0, append=1)  # of landing in each cell
    mean = np.diff(ndtr(ends - deviation), prepend=0, append=1) * spots[:, None] * np.exp(jumps.mean + deviation**2 / 2)
    upper = (mean - chance * spots[:-1]) / np.diff(spots)
    matrix = -np.eye(len(nodes))
    matrix[:, :-1] += chance - upper
    matrix[:, 1:] += upper
    return jumps.intensity * matrix
