"""A kernel for the children of lognormal spots. NumPy is slow to broadcast along so short an axis."""

import numpy as np

from stopwise.arrays import Array
from stopwise.kernels import kernel
from stopwise.lanes import WIDTH, load, store


@kernel
def times_rows(spots: Array, growth: Array) -> Array:
    """Each row of the growth times its spot. The spots repeat if the rows are more."""
    grown = np.empty_like(growth)
    for first in range(0, len(growth), len(spots)):
        for row in range(len(spots)):
            for start in range(0, growth.shape[1], WIDTH):
                store(grown, first + row, start, spots[row] * load(growth, first + row, start))
    return grown
