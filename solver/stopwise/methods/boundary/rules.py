"""The nodes and quadrature rules of each level of accuracy. They are the same for every option."""

from functools import cache

import numpy as np
from numpy.polynomial import chebyshev, legendre

from stopwise.arrays import Array

NODES = (4, 6, 8, 12, 16, 24, 32, 48)
"""At each level. The first only gives the Greeks of the second something to be compared with."""
ROOT_WAIT, WEIGHT, INTERPOLATION = range(3)
"""The rows of a rule, for an expiry of 1: √s at each point, its weight, and from there on each node's share in the
boundary at τ - s. The points come in blocks with one for each τ. The last block is s = τ with the boundary at τ itself,
for the European term."""
_COARSE_PANEL, FINE_PANEL = 8, 16
"""The points of the two Gauss rules on each panel."""
PANEL_POINTS, PANEL_WEIGHTS = np.concatenate(
    [np.array(legendre.leggauss(count)) / 2 + [[0.5], [0]] for count in (FINE_PANEL, _COARSE_PANEL)], axis=1
)
"""Two Gauss rules on (0, 1), side by side. Their difference is the coarser one's error, and is charged to the finer."""


@cache
def packed_rules() -> tuple[Array, Array]:
    """For each level: the rule at the nodes, a finer one at the probes, and the map to Chebyshev coefficients.

    They come as one array and the places where each starts, which costs a kernel's caller the least.
    """
    parts = []
    for count in NODES:
        # In √τ the boundary is nearly smooth. The probes are the nodes, and the points halfway between them in angle.
        probes = (1 - np.cos(np.pi * np.arange(2 * count + 1) / (2 * count))) / 2
        coefficients = np.linalg.inv(chebyshev.chebvander(2 * probes[::2] - 1, count))[:, 1:]  # it is 0 at τ = 0
        nodes_rule = _rule(probes[2::2], count + 1, coefficients)
        parts += [nodes_rule, _rule(probes[1:], 2 * count - 1, coefficients), coefficients]
    return np.concatenate([part.ravel() for part in parts]), np.cumsum([0, *(part.size for part in parts)])


def _rule(root_times: Array, points: int, coefficients: Array) -> Array:
    """Gauss's, after s = τ w² (3 - 2w), which makes both √s and √(τ - s) smooth in w."""
    abscissas, weights = legendre.leggauss(points)
    w = (abscissas + 1) / 2
    root_wait = np.outer([*w * np.sqrt(3 - 2 * w), 1], root_times).ravel()
    root_left = np.outer([*(1 - w) * np.sqrt(1 + 2 * w), 1], root_times).ravel()
    weight = np.outer([*3 * w * (1 - w) * weights, 0], root_times**2).ravel()
    interpolation = chebyshev.chebvander(2 * root_left - 1, len(coefficients) - 1) @ coefficients
    return np.vstack([root_wait, weight, interpolation.T])
