"""Normals for whole paths, whose broadest shapes come from a lattice and the rest from chance."""

from collections.abc import Sequence

import numpy as np

from stopwise.arrays import Array, mix
from stopwise.simulation.quadrature import pairwise_normals, rule

_DIMENSION = 18
"""The lattice's most dimensions. In more, a thousand points are no better than random ones."""


def path_normals(
    moves: Sequence[tuple[float, float]],
    drivers: int,
    groups: int,
    points: int,
    rng: np.random.Generator,
    dtype: type,
    dimension: int = _DIMENSION,
) -> Array:
    """[move, driver, group, point], for moves that start and end at these times. The groups are independent.

    The shapes are the leading principal components of Brownian motion.
    """
    normals = pairwise_normals(len(moves) * drivers, (groups, points), rng, dtype).reshape(-1, drivers, groups, points)
    count = min(max(dimension // drivers, 1), len(moves), max(points // 8, 1))
    starts, ends = np.array(moves).T
    cosines = np.cos(np.outer((starts + ends) / (2 * ends[-1]), np.pi * (np.arange(count) + 0.5)))
    shapes = np.linalg.qr(cosines * np.sqrt(ends - starts)[:, None])[0]
    lattice = rule(np.ones(count * drivers), groups, 1, points, rng, dtype)[0][..., :points]  # without its anchors
    normals += mix(shapes, lattice.reshape(count, *normals.shape[1:]) - mix(shapes.T, normals))
    return normals
