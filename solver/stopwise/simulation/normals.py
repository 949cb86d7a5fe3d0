"""A kernel that shifts a lattice and maps it to normals.

With y = 4u (1 - u), the ratio Φ⁻¹(u) / (2u - 1) is a smooth function of ln y (Giles 2011), and so of a high root of y.
One Chebyshev series in that root serves the centre and both tails, with no branch.
"""

from functools import cache

import numpy as np
from numpy.polynomial import chebyshev
from scipy.special import ndtri

from stopwise.arrays import Array
from stopwise.kernels import kernel
from stopwise.lanes import WIDTH, floor, load, maximum, minimum, sqrt, store

_ROOTS = 4
_LEAST_Y = 4e-16
_LEAST_ROOT = _LEAST_Y ** (0.5**_ROOTS)
_DEGREES = {np.float32: 27, np.float64: 42}
"""The series then errs by under 2e-9 and 2e-13 in the far tails, and by a tenth of that in the centre."""


def shifted_normals(lattice: Array, shifts: Array, folded: Array, dtype: type, working: type = np.float64) -> Array:
    """Φ⁻¹ of the lattice [coordinate, point] under each of its shifts [coordinate, group]: [coordinate x group, point].

    Along the `folded` coordinates, the tent map u -> 2 min(u, 1 - u) comes first. The series is summed in the `working`
    precision: float32 is twice as fast, and errs by up to 1e-6.
    """
    normals: Array = np.empty((shifts.size, lattice.shape[1]), dtype)
    _fill(normals, lattice, shifts, folded, _series(_DEGREES[np.dtype(dtype).type]).astype(working))
    return normals


@cache
def _series(degree: int) -> Array:
    def ratio(x: Array) -> Array:
        y = (_LEAST_ROOT + (1 - _LEAST_ROOT) * (x + 1) / 2) ** 2**_ROOTS
        distance = np.sqrt(1 - y)
        return -ndtri(y / (2 + 2 * distance)) / distance

    return chebyshev.chebinterpolate(ratio, degree)


@kernel
def _fill(normals: Array, lattice: Array, shifts: Array, folded: Array, series: Array) -> None:
    rounded = np.empty((1, WIDTH), series.dtype)
    for row in range(len(normals)):
        coordinate, group = divmod(row, shifts.shape[1])
        for start in range(0, lattice.shape[1], WIDTH):
            u = load(lattice, coordinate, start) + shifts[coordinate, group]
            u -= floor(u)
            if folded[coordinate]:
                u = 2 * minimum(u, 1 - u)
            store(rounded, 0, 0, 4 * u * (1 - u))
            root = maximum(load(rounded, 0, 0), _LEAST_Y)
            for _ in range(_ROOTS):
                root = sqrt(root)
            x = (root - _LEAST_ROOT) * (2 / (1 - _LEAST_ROOT)) - 1
            last = before = 0 * x
            for order in range(len(series) - 1, 0, -1):  # Clenshaw's recurrence
                last, before = 2 * x * last + (series[order] - before), last
            store(normals, row, start, (2 * u - 1) * (x * last - before + series[0]))
