"""Reads values between the nodes of a grid, and averages a kink over its cell."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from stopwise.arrays import Array
from stopwise.kernels import kernel

_CUBIC = 4
MOST_TERMS = 1 << 18
"""Of a lookup that is held whole."""


class Lookup(NamedTuple):
    """Each point's value as a weighted sum over nodes: both arrays are [point, term]."""

    nodes: Array
    weights: Array

    def __call__(self, values: Array) -> Array:
        """From [node, line] to [point, line]."""
        return gather(self.nodes, self.weights, values)

    def scatter(self, masses: Array, size: int) -> Array:
        """The transpose: from [point, line] to so many nodes."""
        return _scatter(self.nodes, self.weights, masses, np.zeros((size, masses.shape[1])))

    def along(self, abscissae: Array, points: Array, stride: int, size: int = _CUBIC) -> "Lookup":
        """With interpolation on `size` nodes along one more axis, whose nodes are `stride` apart."""
        return Lookup(*_lagrange(self.nodes, self.weights, abscissae, points, stride, size))


class LookupInParts(NamedTuple):
    """A lookup of so many points that it is made a part at a time, whenever it is used."""

    make: Callable[[slice], Lookup]
    points: int
    terms: int
    """Of each point."""

    def __call__(self, values: Array) -> Array:
        return np.concatenate([self.make(part)(values) for part in self._parts()])

    def scatter(self, masses: Array, size: int) -> Array:
        found = np.zeros((size, masses.shape[1]))
        for part in self._parts():
            _scatter(*self.make(part), masses[part], found)
        return found

    def _parts(self) -> Iterator[slice]:
        length = MOST_TERMS // self.terms
        return (slice(first, first + length) for first in range(0, self.points, length))


@kernel
def _lagrange(
    nodes: Array, weights: Array, abscissae: Array, points: Array, stride: int, most: int
) -> tuple[Array, Array]:
    """Lagrange's weights on the nearest nodes. Near the ends of a longer axis, and beyond them, two give a line."""
    count, terms = len(abscissae), nodes.shape[1]
    more_nodes = np.empty((len(points), most * terms), nodes.dtype)
    more_weights = np.empty((len(points), most * terms))
    cell, scales, divisors = 0, np.zeros(most), np.ones((max(count - _CUBIC + 1, 0), _CUBIC))
    for first in range(len(divisors)):
        for i in range(_CUBIC):
            for j in range(_CUBIC):
                divisors[first, i] *= abscissae[first + i] - abscissae[first + j] if i != j else 1.0
            divisors[first, i] = 1 / divisors[first, i]
    for p, point in enumerate(points):
        # Points mostly come in order, so the last one's cell or the next is tried first.
        cell += abscissae[min(cell, count - 1)] < point and cell < count
        if (cell < count and abscissae[cell] < point) or (cell > 0 and abscissae[cell - 1] >= point):
            cell, span = 0, count
            while span > 1:  # bisection with no branch to mispredict
                cell += span // 2 * (abscissae[cell + span // 2 - 1] < point)
                span -= span // 2
            cell += abscissae[cell] < point
        first, size = (0, count) if count <= most else (cell - most // 2, most)
        if not 0 <= first <= count - size:
            first, size = min(max(cell - 1, 0), count - 2), 2
        if size == most == _CUBIC:
            a, b = point - abscissae[first], point - abscissae[first + 1]
            c, d = point - abscissae[first + 2], point - abscissae[first + 3]
            products = b * c * d, a * c * d, a * b * d, a * b * c
            for term in range(terms):
                node, weight = nodes[p, term] + first * stride, weights[p, term]
                for i in range(_CUBIC):
                    more_nodes[p, term * _CUBIC + i] = node + i * stride
                    more_weights[p, term * _CUBIC + i] = weight * products[i] * divisors[first, i]
            continue
        for i in range(size):
            scales[i] = 1.0
            for j in range(size):
                if i != j:
                    scales[i] *= (point - abscissae[first + j]) / (abscissae[first + i] - abscissae[first + j])
        for term in range(terms):
            node, weight = nodes[p, term] + first * stride, weights[p, term]
            for i in range(most):
                more_nodes[p, term * most + i] = node + i * stride * (i < size)
                more_weights[p, term * most + i] = weight * scales[i] if i < size else 0.0
    return more_nodes, more_weights


@kernel
def gather(nodes: Array, weights: Array, values: Array) -> Array:
    found = np.empty((len(nodes), values.shape[1]))
    for p in range(len(nodes)):
        for line in range(values.shape[1]):
            total = 0.0
            for term in range(nodes.shape[1]):
                total += weights[p, term] * values[nodes[p, term], line]
            found[p, line] = total
    return found


@kernel
def _scatter(nodes: Array, weights: Array, masses: Array, found: Array) -> Array:
    for p in range(len(nodes)):
        for term in range(nodes.shape[1]):
            for line in range(masses.shape[1]):
                found[nodes[p, term], line] += weights[p, term] * masses[p, line]
    return found


@kernel
def cell_ranges(values: Array, shape: Array) -> Array:
    """How much the values change across each node's cell. `shape` has the market's axes, which come first."""
    ranges, strides = np.zeros(len(values)), len(values) // np.cumprod(shape)
    for axis, stride in enumerate(strides):
        for node in range(stride, len(values) - stride):
            change = (values[node + stride] - values[node - stride]) / 2
            if 0 < node // stride % shape[axis] < shape[axis] - 1 and np.isfinite(change):
                ranges[node] += change**2
    return np.sqrt(ranges)


@kernel
def add_kink_average(values: Array, gap: Array, shape: Array, sign: float) -> None:
    """Turns max(gap, 0) at each node of `values` into its mean over the node's cell, times `sign`.

    Where an exercise boundary falls between two nodes changes from grid to grid, and with it the error of sampling a
    kink. The cell's mean errs alike wherever it falls. With the gap linear in the cell, and `slope` its change across
    it, that mean is higher by (slope / 2 - |gap|)₊² / (2 slope). `shape` has the market's axes, which come first.
    """
    crossed, stride = np.zeros(len(gap), np.bool_), len(gap)
    for nodes in shape:
        stride //= nodes
        before, after, marked = gap[: -2 * stride], gap[2 * stride :], crossed[stride:-stride]
        for k in range(len(marked)):
            marked[k] |= before[k] * after[k] < 0
    for node in range(len(gap)):
        if crossed[node]:
            squares, inner, stride = 0.0, True, len(gap)
            for nodes in shape:
                stride //= nodes
                inner &= 0 < node // stride % nodes < nodes - 1
                squares += ((gap[node + stride] - gap[node - stride]) / 2) ** 2 if inner else 0.0
            slope = np.sqrt(squares)
            if inner and 2 * abs(gap[node]) < slope < np.inf:
                values[node] += sign * (slope / 2 - abs(gap[node])) ** 2 / (2 * slope)
