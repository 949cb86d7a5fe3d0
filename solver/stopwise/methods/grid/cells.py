"""Finds the cells of a grid that a jump or a kink may cut, and samples each."""

import numpy as np

from stopwise.arrays import Array
from stopwise.kernels import kernel

_RULES = np.array([[64, 1, 0, 0], [34, 1, 13, 0], [34, 1, 13, 9]])
"""By the number of axes, a lattice rule for the mean over a cell: its points, and its generating vector."""


@kernel
def cut_cells(signs: Array, coordinates: Array, shape: Array, random: Array) -> tuple[Array, Array, Array]:
    """The nodes beside which any of the signs [gap, node] changes along a `random` axis.

    With them, their samples' points [axis, cell and sample] and weights [cell, sample]. `shape` has the market's axes,
    which come first, and `coordinates` their nodes, end to end.
    """
    size, count = signs.shape[1], _RULES[len(shape) - 1, 0]
    cut, stride = np.zeros(size, np.bool_), size
    for axis, length in enumerate(shape):
        stride //= length
        for sign in signs[: len(signs) * random[axis]]:
            for node in range(size - stride):
                if sign[node] != sign[node + stride] and node // stride % length < length - 1:
                    cut[node] = cut[node + stride] = True
    nodes = np.flatnonzero(cut)
    points, weights = np.empty((len(shape), len(nodes) * count)), np.ones((len(nodes), count))
    for cell in range(len(nodes)):
        node, first, stride = nodes[cell], 0, size
        for axis, length in enumerate(shape):
            stride //= length
            along, index = coordinates[first : first + length], node // stride % length
            below, above = along[index] - along[max(index - 1, 0)], along[min(index + 1, length - 1)] - along[index]
            first, place = first + length, 0
            for sample in range(count):
                share = (place + 0.5) / count - 0.5
                width = above if share > 0 else below
                points[axis, cell * count + sample] = along[index] + share * width * random[axis]
                weights[cell, sample] *= width
                place += _RULES[len(shape) - 1, axis + 1]
                place -= count * (place >= count)
        scale = 1 / weights[cell].sum()
        for sample in range(count):
            weights[cell, sample] *= scale
    return nodes, points, weights
