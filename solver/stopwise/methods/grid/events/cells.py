"""Finds the cells of a grid that a jump or a kink may cut, and samples each."""

from collections.abc import Callable
from math import inf

import numpy as np

from stopwise.arrays import Array
from stopwise.kernels import kernel
from stopwise.methods.grid.events.splitting import Samples, Splitter, with_neighbours
from stopwise.methods.grid.layout.lattice import Lattice

_RULES = np.array([[64, 1, 0, 0], [34, 1, 13, 0], [34, 1, 13, 9]])
"""By the number of axes, a lattice rule for the mean over a cell: its points, and its generating vector."""
_MOST_GAUSS = 256
"""So many points miss only the last 2e-5 of a piece, and under 1e-9 of a ramp's area."""
_RAMP_CELLS = 3
"""So many more on each side of a ramp's ends are split. A boundary between a split cell and a plain one errs
erratically, until the ramp is several cells wide: with one, a hundred random spreads had a miss."""
_ON_A_NODE = 0.01
"""A zero within this share of a cell of a node counts on both sides of it. Nodes are put on zeros, and a Greek's bump
must not change which cells are averaged."""


def cut_samples(lattice: Lattice, at_nodes: Array, gaps: Callable[[Array, Array], Array]) -> Samples | None:
    """Of the cells that any of the gaps cuts, which are given as a `Splitter` takes them.

    A jump that is sampled at the nodes alone errs by a cell's width. Its mean over each cell does not.
    """
    shape, random = np.array(lattice.shape), ~lattice.frame.certain
    if not (cut := cut_nodes(at_nodes, shape, random)).any():
        return None
    if lattice.layout.ramps and len(lattice.layout.axes) == 1 and len(lattice.deal.decisions) > 1:
        # The exercise boundary lies on the ramp, which finer grids do not divide. So the samples must grow with them.
        cut = with_neighbours(cut.reshape(*shape, -1), [0] * _RAMP_CELLS).ravel()
        return Splitter(lattice.frame, lattice.nodes, at_nodes, gaps, min(4 << lattice.level, _MOST_GAUSS)).samples(cut)
    if lattice.layout.splits:
        return Splitter(lattice.frame, lattice.nodes, at_nodes, gaps).samples(cut)
    return sampled(cut.nonzero()[0], len(cut), np.concatenate(lattice.nodes), shape, random)


@kernel
def cut_nodes(gaps: Array, shape: Array, random: Array) -> Array:
    """Whether any of the gaps [gap, node] is 0 on or beside each node, along a `random` axis.

    `shape` has the market's axes, which come first.
    """
    size = gaps.shape[1]
    cut, stride = np.zeros(size, np.bool_), size
    for axis, length in enumerate(shape):
        stride //= length
        for gap in gaps[: len(gaps) * random[axis]]:
            for node in range(size - stride):
                here, there = gap[node], gap[node + stride]
                crosses = (here > 0) != (there > 0) or min(abs(here), abs(there)) < _ON_A_NODE * abs(here - there) < inf
                if crosses and node // stride % length < length - 1:
                    cut[node] = cut[node + stride] = True
    return cut


@kernel
def sampled(nodes: Array, size: int, coordinates: Array, shape: Array, random: Array) -> tuple[Array, Array, Array]:
    """Samples of the cells of some of so many nodes: the node of each, the points [axis, sample], and the weights.

    `coordinates` are the nodes of the market's axes, end to end.
    """
    count = _RULES[len(shape) - 1, 0]
    owners = np.empty(len(nodes) * count, np.int64)
    points, weights = np.empty((len(shape), len(owners))), np.ones(len(owners))
    for cell, node in enumerate(nodes):
        first, stride, samples = 0, size, range(cell * count, (cell + 1) * count)
        for axis, length in enumerate(shape):
            stride //= length
            along, index = coordinates[first : first + length], node // stride % length
            below, above = along[index] - along[max(index - 1, 0)], along[min(index + 1, length - 1)] - along[index]
            first, place = first + length, 0
            for sample in samples:
                share = (place + 0.5) / count - 0.5
                width = above if share > 0 else below
                points[axis, sample] = along[index] + share * width * random[axis]
                weights[sample] *= width
                place += _RULES[len(shape) - 1, axis + 1]
                place -= count * (place >= count)
        scale = 1 / weights[cell * count : (cell + 1) * count].sum()
        for sample in samples:
            owners[sample], weights[sample] = node, weights[sample] * scale
    return owners, points, weights
