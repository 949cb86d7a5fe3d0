"""Means over the cells that a jump cuts between nodes, by splitting each cell exactly where its gaps are 0.

Fixed samples would place a jump only to within their spacing: they would miss a narrow band, and a Greek's bump would
move the jump past none of them. The weight is the node's hat function, which keeps a narrow band's centre where it is.
On several axes, the cell is split along each in turn, on lines through the points of the axes before (Saye 2015).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from math import prod

import numpy as np
from scipy.special import roots_sh_legendre

from stopwise.arrays import Array
from stopwise.methods.grid.space.breakpoints import false_position
from stopwise.methods.grid.space.frame import Frame

Samples = tuple[Array, Array, Array]
"""The node of each sample, the points [axis, sample], and the weights."""

_gauss = cache(roots_sh_legendre)
_ZERO = 1e-11
"""As a share of a gap's size on a line. A bump moves a zero by a millionth of a cell or more."""
_NESTING = 3
"""A gap such as |x - c| - ε may change sign only on the zero of an inner one. So many such levels are followed."""


@dataclass(frozen=True)
class Splitter:
    frame: Frame
    axes: Sequence[Array]
    """The market's nodes."""
    at_nodes: Array
    """The gaps [gap, node]."""
    gaps: Callable[[Array, Array], Array]
    """The same [gap, point], given the nodes whose state the points have, and the points [axis, point]."""
    count: int = 2
    """Gauss's points on each piece."""

    @property
    def shape(self) -> tuple[int, ...]:
        return *map(len, self.axes), self.at_nodes.shape[1] // prod(map(len, self.axes))

    def samples(self, cut: Array) -> Samples:
        """Around the nodes that are `cut`."""
        if len(random := np.flatnonzero(~self.frame.certain).tolist()) == 1:
            return self._split(np.flatnonzero(cut), random)
        nodes = np.flatnonzero(with_neighbours(cut.reshape(self.shape), random))  # a hat covers diagonal cells too
        steepest = self._steepest(nodes, random)
        orders = {last: [*(axis for axis in random if axis != last), last] for last in np.unique(steepest).tolist()}
        parts = (self._split(nodes[steepest == last], order) for last, order in orders.items())
        nodes, points, weights = (np.concatenate(each, axis=-1) for each in zip(*parts, strict=True))
        return nodes, points, weights

    def _steepest(self, nodes: Array, random: list[int]) -> Array:
        """At each node, the axis along which the nearest gap changes most. Lines along it cross that gap's zeros."""
        gaps, strides = self.at_nodes, np.array([prod(self.shape[axis + 1 :]) for axis in random])[:, None]
        changes = np.abs(gaps.take(nodes + strides, 1, mode="clip") - gaps.take(nodes - strides, 1, mode="clip"))
        nearness = changes / (changes.sum(1, keepdims=True) + np.abs(gaps[:, None, nodes]))
        return np.take(random, np.nan_to_num(nearness).max(0).argmax(0))

    def _split(self, nodes: Array, order: list[int]) -> Samples:
        shape, weights = self.shape, np.ones(len(nodes))
        shares, masses = _gauss(self.count)
        indices = np.array(np.unravel_index(nodes, shape))
        points = np.array([along[index] for along, index in zip(self.axes, indices, strict=False)])
        for axis in order:
            index = indices[axis, :, None]
            around = np.minimum(np.maximum(index + np.arange(-1, 2), 0), shape[axis] - 1)
            ends, along = self.axes[axis][around], partial(self._along, nodes, points, axis)
            if axis == order[0]:  # the lines still run from node to node
                values = self.at_nodes[:, (nodes[:, None] + (around - index) * prod(shape[axis + 1 :])).ravel()]
            else:
                values = along(np.arange(len(nodes)).repeat(3), ends.ravel())
            lines, starts, lengths = _pieces(ends, values, along, self.frame.is_log(axis))
            lines, places = lines.repeat(self.count), (starts[:, None] + lengths[:, None] * shares).ravel()
            below, centre, above = ends[lines].T
            hats = 1 - (places - centre) / (np.where(places > centre, above, below) - centre)
            weights = weights[lines] * hats * 2 * np.outer(lengths, masses).ravel() / (above - below)
            nodes, indices, points = nodes[lines], indices[:, lines], points[:, lines]
            points[axis] = places
        return nodes, points, weights

    def _along(self, nodes: Array, points: Array, axis: int, lines: Array, places: Array) -> Array:
        """The gaps at these places on the lines through some of the points."""
        moved = points[:, lines]
        moved[axis] = places
        return self.gaps(nodes[lines], moved)


def with_neighbours(cut: Array, axes: list[int]) -> Array:
    """Widened by a node along each of these axes in turn."""
    for axis in axes:
        index = np.arange(cut.shape[axis])
        cut = cut | cut.take(index - 1, axis, mode="clip") | cut.take(index + 1, axis, mode="clip")
    return cut


def _pieces(
    ends: Array, values: Array, gaps: Callable[[Array, Array], Array], logarithmic: bool
) -> tuple[Array, Array, Array]:
    """Cuts each line at its ends [line, end], where the gaps have these values, and at the gaps' zeros.

    Returns each piece's line, start and length.
    """
    lines, places = np.arange(len(ends)).repeat(ends.shape[1]), ends.ravel()
    least = _ZERO * np.abs(values).reshape(len(values), *ends.shape).max(2)
    for _ in range(_NESTING):
        signs = np.sign(values) * (np.abs(values) > least[:, lines])
        rows, left = np.nonzero((signs[:, :-1] * signs[:, 1:] < 0) & (lines[:-1] == lines[1:]))
        if not len(rows):
            break
        brackets, cut = (places[left], places[left + 1], values[rows, left], values[rows, left + 1]), lines[left]
        zeros, there = false_position(partial(gaps, cut), rows, *brackets, least[rows, cut], logarithmic)
        there[rows, np.arange(len(rows))] = 0
        lines, places = np.concatenate([lines, cut]), np.concatenate([places, zeros])
        order = np.lexsort((places, lines))
        lines, places, values = lines[order], places[order], np.concatenate([values, there], axis=1)[:, order]
    lengths = places[1:] - places[:-1]
    kept = (lines[:-1] == lines[1:]) & (lengths > 0)
    return lines[:-1][kept], places[:-1][kept], lengths[kept]
