"""The part of a generator that normal jumps of a log spot make."""

from math import exp

import numpy as np
from scipy.special import ndtr

from stopwise.arrays import Array
from stopwise.kernels import inlined, kernel

_REACH, _DENSITY = 12, 64
"""Of a table of the normal law: its ends in deviations, and its cells in each. Cubics then err by 1e-10."""
_POINTS = np.arange(-_REACH * _DENSITY, _REACH * _DENSITY + 2) / _DENSITY
_CHANCES = ndtr(_POINTS)
# The last bit of NumPy's exp depends on the processor, and the kernel's cache is keyed on this table.
_SLOPES = np.array([exp(-point * point / 2) for point in _POINTS.tolist()]) / np.sqrt(2 * np.pi) / _DENSITY


@inlined
def _normal(z: float) -> float:
    """Φ(z) by Hermite's interpolation, which is several times faster than the function itself."""
    place = (min(max(z, -_REACH), _REACH) + _REACH) * _DENSITY
    cell = np.uint32(place)
    share, left, right = place - cell, _SLOPES[cell], _SLOPES[cell + 1]
    rise = _CHANCES[cell + 1] - _CHANCES[cell]
    return _CHANCES[cell] + share * (left + share * (3 * rise - 2 * left - right + share * (left + right - 2 * rise)))


@kernel
def jump_matrix(nodes: Array, intensity: float, mean: float, deviation: float) -> Array:
    """[from, to]: intensity (E V(S e^Z) - V(S)), for a V that is linear in S between the nodes and beyond them."""
    count, deviation = len(nodes), max(deviation, 1e-12)
    matrix, spots = np.zeros((count, count)), np.exp(nodes)
    inverse_widths, precision = 1 / (spots[1:] - spots[:-1]), 1 / deviation
    for i in range(count):
        expected, below, weighted = spots[i] * exp(mean + deviation**2 / 2), 0.0, 0.0
        for j in range(count - 1):  # the chance of landing in each cell, and the spot's mean over that event
            z = (nodes[j + 1] - nodes[i] - mean) * precision if j < count - 2 else np.inf
            chance, below = _normal(z) - below, _normal(z)
            landing, weighted = expected * (_normal(z - deviation) - weighted), _normal(z - deviation)
            upper = (landing - chance * spots[j]) * inverse_widths[j]
            matrix[i, j] += intensity * (chance - upper)
            matrix[i, j + 1] = intensity * upper
        matrix[i, i] -= intensity
    return matrix
