"""Steps between two obstacles that cross, as a convertible's call price and its parity do.

Where they meet the value is known, and kinks. Holding it at the next node instead would misplace that boundary by a
share of a cell, an error of first order. So the node before it gets a ghost neighbour, on the line from its own value
to the known one (Gibou, Fedkiw, Cheng and Kang 2002). Arrays are as in tridiagonal.py.
"""

import numpy as np

from stopwise.arrays import Array
from stopwise.kernels import kernel

_NEAREST = 1e-6
"""Of a cell: a crossing is taken to be no closer to a node than this."""


@kernel
def with_ghosts(bands: Array, weight: float, rhs: Array, lower: Array, upper: Array) -> Array:
    """The bands for a solve of I - weight A. Adds to its right-hand side."""
    bands = bands.copy()
    for i in range(1, len(rhs) - 1):
        for j in range(rhs.shape[1]):
            room = upper[i, j] - lower[i, j]
            for side in (-1, 1):
                beyond = upper[i + side, j] - lower[i + side, j]
                if 0 < room < np.inf and beyond < 0:
                    share = max(room / (room - beyond), _NEAREST)
                    known = lower[i, j] + share * (lower[i + side, j] - lower[i, j])
                    pull, bands[1 + side, i, j] = bands[1 + side, i, j], 0.0
                    bands[1, i, j] += pull * (1 - 1 / share)
                    rhs[i, j] += weight * pull * known / share
    return bands
