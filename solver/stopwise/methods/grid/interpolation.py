"""Reads values between the nodes of a grid, and averages a kink over its cell."""

from typing import NamedTuple

import numpy as np

from stopwise.arrays import Array
from stopwise.kernels import kernel

_CUBIC = 4


class Lookup(NamedTuple):
    """Each point's value as a weighted sum over nodes: both arrays are [point, term]."""

    nodes: Array
    weights: Array

    def __call__(self, values: Array) -> Array:
        """From [node, line] to [point, line]."""
        return _gather(self.nodes, self.weights, values)

    def scatter(self, masses: Array, size: int) -> Array:
        """The transpose: from [point, line] to so many nodes."""
        return _scatter(self.nodes, self.weights, masses, size)

    def along(self, abscissae: Array, points: Array, stride: int, size: int = _CUBIC) -> "Lookup":
        """With interpolation on `size` nodes along one more axis, whose nodes are `stride` apart."""
        return Lookup(*_lagrange(self.nodes, self.weights, abscissae, points, stride, size))


@kernel
def _lagrange(
    nodes: Array, weights: Array, abscissae: Array, points: Array, stride: int, most: int
) -> tuple[Array, Array]:
    """Lagrange's weights on the nearest nodes. Near the ends of a longer axis, and beyond them, two give a line."""
    count, terms = len(abscissae), nodes.shape[1]
    more_nodes = np.zeros((len(points), most * terms), nodes.dtype)
    more_weights = np.zeros((len(points), most * terms))
    cells = np.searchsorted(abscissae, points)
    for p in range(len(points)):
        first, size = (0, count) if count <= most else (cells[p] - most // 2, most)
        if not 0 <= first <= count - size:
            first, size = min(max(cells[p] - 1, 0), count - 2), 2
        for a in range(size):
            numerator, denominator = 1.0, 1.0
            for b in range(size):
                if b != a:
                    numerator *= points[p] - abscissae[first + b]
                    denominator *= abscissae[first + a] - abscissae[first + b]
            weight = numerator / denominator
            for term in range(terms):
                more_nodes[p, a * terms + term] = nodes[p, term] + (first + a) * stride
                more_weights[p, a * terms + term] = weights[p, term] * weight
    return more_nodes, more_weights


@kernel
def _gather(nodes: Array, weights: Array, values: Array) -> Array:
    found = np.zeros((len(nodes), values.shape[1]))
    for p in range(len(nodes)):
        for line in range(values.shape[1]):
            total = 0.0
            for term in range(nodes.shape[1]):
                total += weights[p, term] * values[nodes[p, term], line]
            found[p, line] = total
    return found


@kernel
def _scatter(nodes: Array, weights: Array, masses: Array, size: int) -> Array:
    found = np.zeros((size, masses.shape[1]))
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
    values, gap = values.ravel(), gap.ravel()
    strides = len(gap) // np.cumprod(shape)
    crossed = np.zeros(len(gap), np.bool_)
    for stride in strides:
        before, after, marked = gap[: -2 * stride], gap[2 * stride :], crossed[stride:-stride]
        for k in range(len(marked)):
            marked[k] |= before[k] * after[k] < 0
    for node in np.flatnonzero(crossed):
        squares, inner = 0.0, True
        for axis, stride in enumerate(strides):
            inner &= 0 < node // stride % shape[axis] < shape[axis] - 1
            squares += ((gap[node + stride] - gap[node - stride]) / 2) ** 2 if inner else 0.0
        slope = np.sqrt(squares)
        if inner and 2 * abs(gap[node]) < slope < np.inf:
            values[node] += sign * (slope / 2 - abs(gap[node])) ** 2 / (2 * slope)
