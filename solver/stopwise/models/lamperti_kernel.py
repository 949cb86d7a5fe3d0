"""Heun's step in Lamperti's coordinate, compiled. See `lamperti`."""

import numpy as np

from stopwise.arrays import Array
from stopwise.kernels import inlined, kernel

_BLOCK = 256
"""Paths take each look-up together, so that the processor overlaps them."""


@inlined
def _look_up(origin: float, density: float, cells: Array, point: float) -> tuple[float, float, float]:
    """A `Table`'s map, its slope, and the drift."""
    place = (point - origin) * density
    cell = np.uint32(np.int32(min(place if place > 0 else 0.0, len(cells) - 1.0)))  # a NaN goes to the first cell
    share = place - cell
    inner = cells[cell, 2] + share * cells[cell, 3]
    outer = cells[cell, 1] + share * inner
    slope = (outer + share * (inner + share * cells[cell, 3])) * density
    return cells[cell, 0] + share * outer, slope, cells[cell, 4] + share * cells[cell, 5]


@kernel
def heun(
    k_origin: float,
    k_density: float,
    by_k: Array,
    y_origin: float,
    y_density: float,
    by_y: Array,
    logs: Array,
    offset: float,
    normals: Array,
    years: float,
    drag: float,
    moved: Array,
) -> None:
    """Adds one step's change of k to `moved`, from k = logs + offset + moved, with the drift of y less by `drag`."""
    predicted, drifts, root = np.empty(_BLOCK), np.empty(_BLOCK), np.sqrt(years)
    for first in range(0, len(logs), _BLOCK):
        start, noise, change = logs[first : first + _BLOCK], normals[first:], moved[first:]
        for path in range(len(start)):
            y, _, drifts[path] = _look_up(k_origin, k_density, by_k, offset + start[path] + change[path])
            predicted[path] = y + (drifts[path] - drag) * years + root * noise[path]
        for path in range(len(start)):
            k, volatility, drift = _look_up(y_origin, y_density, by_y, predicted[path])
            # The corrector is small, so the slope of k(y) takes it to the scheme's order without a third look-up.
            change[path] = k + volatility * (drift - drifts[path]) * years / 2 - offset - start[path]
