"""Kernels for the ranks and the soft extremes of a vector [row, point]. Each reads it once from memory."""

import numpy as np

from stopwise.arrays import Array
from stopwise.kernels import kernel
from stopwise.lanes import WIDTH, filled, load, maximum, minimum, sqrt, store

_NEGLIGIBLE = 1e-12
"""Powers stop falling at the square of this, since arithmetic on subnormal numbers is slow."""


@kernel
def ranked(vector: Array, count: int) -> Array:
    """The `count` largest rows at each point, largest first; or for a negative count the smallest, smallest first."""
    side, ranks = np.sign(count), np.empty((abs(count), vector.shape[1]), vector.dtype)
    leaders = np.empty((len(ranks), WIDTH), vector.dtype)
    for start in range(0, vector.shape[1], WIDTH):
        leaders[:] = -np.inf
        for row in range(len(vector)):
            entrant = side * load(vector, row, start)
            for rank in range(min(row + 1, len(ranks))):
                leader = load(leaders, rank, 0)
                store(leaders, rank, 0, maximum(leader, entrant))
                entrant = minimum(leader, entrant)
        for rank in range(len(ranks)):
            store(ranks, rank, start, side * load(leaders, rank, 0))
    return ranks


@kernel
def power_means(vector: Array, side: int, doublings: Array, weights: Array) -> Array:
    """(Σ w x^p)^(1/p) with p = side x 2^doublings, for each row of weights. The doublings do not fall."""
    tiny = np.finfo(vector.dtype).tiny  # a dividend can take a spot to zero
    means, powers = (
        np.empty((len(weights), vector.shape[1]), vector.dtype),
        np.empty((len(vector), WIDTH), vector.dtype),
    )
    for start in range(0, vector.shape[1], WIDTH):
        extreme = load(vector, 0, start)
        for row in range(1, len(vector)):
            value = load(vector, row, start)
            extreme = maximum(extreme, value) if side > 0 else minimum(extreme, value)
        extreme += tiny
        inverse = 1 / extreme
        for row in range(len(vector)):  # as shares of the extreme, no power overflows
            value = load(vector, row, start)
            store(powers, row, 0, value * inverse if side > 0 else extreme / (value + tiny))
        done = 0
        for mean in range(len(weights)):
            total = filled(tiny)
            for row in range(len(vector)):
                power = load(powers, row, 0)
                for _ in range(done, doublings[mean]):
                    power = maximum(power, _NEGLIGIBLE)
                    power *= power
                    store(powers, row, 0, power)
                total += weights[mean, row] * power
            done = doublings[mean]
            for _ in range(done):
                total = sqrt(total)
            store(means, mean, start, extreme * total if side > 0 else extreme / total)
    return means
