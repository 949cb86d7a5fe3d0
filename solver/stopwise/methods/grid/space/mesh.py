"""The nodes along one axis: dense where the value bends, and exactly on the levels at which it kinks or jumps."""

from dataclasses import dataclass, field
from math import asinh, ceil, prod, sqrt

import numpy as np

from stopwise.arrays import Array
from stopwise.kernels import kernel

_WIDENING = 1 / 12
"""Each level moves the edges out by this share, so that their error shows in the differences between grids."""


@dataclass(frozen=True)
class Axis:
    """Nodes are evenly spaced in ξ(x) = Σ weight asinh((x - centre) / width), from each anchor to the next."""

    low: float
    high: float
    foci: Array
    """[focus, centre or width or weight]."""
    anchors: Array
    """Rising. Each is a node of every grid."""
    cells: int
    """About how many the coarsest grid has."""
    floor: float = -np.inf
    """A natural boundary, which the lower edge does not pass."""
    _known: dict[tuple[int, float], Array] = field(default_factory=dict, init=False, repr=False)

    def nodes(self, level: int, refinement: float) -> Array:
        """With `refinement` times as many cells between the anchors as the coarsest grid has."""
        if (key := (level, refinement)) not in self._known:
            margin, span = level * _WIDENING, (self.low, self.high)
            low = max(self.low - margin * (self.anchors[0] - self.low), self.floor)
            high = self.high + margin * (self.high - self.anchors[-1])
            self._known[key] = _nodes(self.foci, self.anchors, span, (low, high), self.cells, refinement)
        return self._known[key]


def count_nodes(axes: list[Axis], refinement: float) -> float:
    """About how many they make together."""
    return prod((axis.cells + len(axis.anchors)) * refinement + 1 for axis in axes)


@kernel
def _stretched(foci: Array, x: float) -> tuple[float, float]:
    """ξ(x) and its slope."""
    value, slope = 0.0, 0.0
    for k in range(len(foci)):
        centre, width, weight = foci[k, 0], foci[k, 1], foci[k, 2]
        value += weight * asinh((x - centre) / width)
        slope += weight / sqrt(width**2 + (x - centre) ** 2)
    return value, slope


@kernel
def _march(foci: Array, x: float, step: float, count: int) -> Array:
    """The points after x that are `step` apart in ξ, by Newton's method with bisection as its guard."""
    points = np.empty(count)
    start, slope = _stretched(foci, x)
    value = start
    for k in range(count):
        target, behind, beyond = start + (k + 1) * step, x, np.inf * step
        while abs(target - value) > 1e-9 * abs(step):
            trial = x + (target - value) / slope
            trial = trial if (trial - behind) * (beyond - trial) > 0 else (behind + beyond) / 2
            if trial == x or not np.isfinite(trial):
                break
            x = trial
            value, slope = _stretched(foci, x)
            behind, beyond = (x, beyond) if (target - value) * step > 0 else (behind, x)
        points[k] = x
    return points


@kernel
def _nodes(
    foci: Array, anchors: Array, span: tuple[float, float], edges: tuple[float, float], cells: int, refinement: float
) -> Array:
    spacing = (_stretched(foci, span[1])[0] - _stretched(foci, span[0])[0]) / cells
    step, first, last = spacing / refinement, anchors[0], anchors[-1]
    below = ceil((_stretched(foci, first)[0] - _stretched(foci, edges[0])[0]) / step)
    nodes = np.append(_march(foci, first, -step, below)[::-1], first)
    for k in range(len(anchors) - 1):
        length = _stretched(foci, anchors[k + 1])[0] - _stretched(foci, anchors[k])[0]
        count = ceil(max(round(length / spacing), 1) * refinement)
        nodes = np.append(np.append(nodes, _march(foci, anchors[k], length / count, count - 1)), anchors[k + 1])
    above = ceil((_stretched(foci, edges[1])[0] - _stretched(foci, last)[0]) / step)
    return np.append(nodes, _march(foci, last, step, above))
