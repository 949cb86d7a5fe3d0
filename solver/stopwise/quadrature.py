"""Randomised rules that average a function of normals without bias, from few points.

A rule is a rank-1 lattice under a uniform random shift. Along the coordinates that matter, the points are drawn wider
than the normal law and weighted back: the weighted integrand then dies out at both ends, so it is periodic, which is
where lattices converge fast. Fixed anchor points follow, whose weights have mean zero and make the rule exact for
1, z and z² along those coordinates.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import ndtri

from stopwise.arrays import Array, column, mix

_ANCHOR = 1.5
"""Standard deviations from the centre to an anchor."""
_POINTS_PER_ANCHOR_PAIR = 6
_WIDENING = 0.85
"""A coordinate that carries all the variance is drawn 1 + this times as wide as it is."""
_WORTH_WIDENING = 1.08
_CANDIDATE_VALUES = 1 << 18


@dataclass(frozen=True)
class Frame:
    """Coordinates for the model's normals, the most important first."""

    shares: Array
    """Each coordinate's share of the variance."""
    order: Array
    """The normal that each coordinate stands for, before the mirror."""
    mirror: Array | None = None
    """A unit vector: reflecting in it turns the first coordinate to the direction that matters most."""

    @staticmethod
    def even(drivers: int) -> "Frame":
        return Frame(np.full(drivers, 1 / max(drivers, 1)), np.arange(drivers))

    def to_normals(self, coordinates: Array) -> Array:
        return self._reflect(coordinates[np.argsort(self.order)])

    def to_coordinates(self, normals: Array) -> Array:
        return self._reflect(normals)[self.order]

    def _reflect(self, points: Array) -> Array:
        return points if self.mirror is None else points - column(2 * self.mirror, points) * mix(self.mirror, points)


def widths(shares: Array, points: int) -> Array:
    """How much wider than the normal law to draw each coordinate. More points can afford more."""
    return 1 + _WIDENING * shares**0.9 * min((points / 64) ** 0.12, 1.3)


def rule(wide: Array, groups: int, size: int, points: int, rng: np.random.Generator, dtype: type) -> tuple[Array, Array]:
    """Normals [coordinate, block, point] and weights [block, point], anchors included.

    The blocks come in independent groups of `size`. Those of a group make up one finer lattice, so their errors cancel.
    """
    dimension, blocks = len(wide), groups * size
    if not dimension:
        return np.zeros((0, blocks, 1), dtype), np.ones((blocks, 1), dtype)
    uniforms = _lattice(points, size, dimension)[:, None] + rng.random((dimension, groups, 1, 1))
    uniforms = uniforms.reshape(dimension, blocks, points)
    uniforms -= np.floor(uniforms)
    # Folding makes the integrand periodic along the other coordinates too.
    folded = wide < _WORTH_WIDENING
    uniforms[folded] = 1 - np.abs(2 * uniforms[folded] - 1)
    normals = ndtri(np.clip(uniforms, 1e-16, 1 - 1e-16, out=uniforms), out=uniforms)
    widened, by = np.flatnonzero(~folded), wide[~folded]
    weights = np.exp(np.tensordot((1 - by**2) / 2, np.square(normals[widened]), 1)) * (by.prod() / points)
    normals[widened] *= by[:, None, None]

    pairs = min(dimension, max(points // _POINTS_PER_ANCHOR_PAIR, 3))
    weighted = weights * normals[:pairs]
    slope, curvature = -weighted.sum(2) / _ANCHOR, (1 - (weighted * normals[:pairs]).sum(2)) / _ANCHOR**2
    centre = 1 - weights.sum(1) - curvature.sum(0)
    anchor_weights = np.concatenate([centre[None], (curvature + slope) / 2, (curvature - slope) / 2]).T
    axes = _ANCHOR * np.eye(dimension, pairs)
    anchors = np.concatenate([np.zeros((dimension, 1)), axes, -axes], axis=1)[:, None]
    return (
        np.concatenate([normals, np.broadcast_to(anchors, (dimension, blocks, 1 + 2 * pairs))], axis=2, dtype=dtype),
        np.concatenate([weights, anchor_weights], axis=1, dtype=dtype),
    )


@lru_cache(maxsize=8)
def _lattice(points: int, size: int, dimension: int) -> Array:
    """[coordinate, block, point]: the cosets of a lattice of `points` within one of `points` x `size`."""
    whole = points * size
    numbers = np.arange(points) * size + np.arange(size)[:, None]
    return _generator(points, size, dimension)[:, None, None] * numbers % whole / whole


@lru_cache(maxsize=256)
def _generator(points: int, size: int, dimension: int) -> Array:
    """Built component by component to minimise the worst-case error in a Korobov space (Sloan and Reztsov, 2002).

    The finer lattice's components are chosen among those that reduce to the coarser one's.
    """
    whole, odd = points * size, np.arange(1, max(points // 2, 2), 2)
    if size > 1:
        choices = _generator(points, 1, dimension)[:, None] + points * np.arange(size)
    else:
        few = np.random.default_rng(0).permutation(odd)[: max(_CANDIDATE_VALUES // points, 32)]
        choices = np.broadcast_to(np.sort(few), (dimension, len(few)))

    def kernels(candidates: Array) -> Array:
        phase = candidates[:, None] * np.arange(whole) % whole / whole
        return 2 * np.pi**2 * (phase * (phase - 1) + 1 / 6)

    shared, product, chosen = kernels(choices[0]), np.ones(whole), []
    for coordinate, candidates in enumerate(choices):
        table = shared if size == 1 else kernels(candidates)
        best = np.argmin(table @ product)
        chosen.append(candidates[best])
        product *= 1 + 0.1 / max(1, coordinate / 4) * table[best]
        product /= product.mean()
    return np.array(chosen)
