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
_CANDIDATES = 256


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


def rule(wide: Array, blocks: int, points: int, rng: np.random.Generator, dtype: type) -> tuple[Array, Array]:
    """Independent rules: normals [coordinate, block, point] and weights [block, point], anchors included."""
    dimension = len(wide)
    if not dimension:
        return np.zeros((0, blocks, 1), dtype), np.ones((blocks, 1), dtype)
    uniforms = _lattice(points, dimension)[:, None] + rng.random((dimension, blocks, 1))
    uniforms -= np.floor(uniforms)
    # Folding makes the integrand periodic along the other coordinates too.
    folded = wide < _WORTH_WIDENING
    uniforms[folded] = 1 - np.abs(2 * uniforms[folded] - 1)
    normals = ndtri(np.clip(uniforms, 1e-16, 1 - 1e-16, out=uniforms), out=uniforms)
    widened, by = np.flatnonzero(~folded), wide[~folded]
    weights = np.exp(np.tensordot((1 - by**2) / 2, np.square(normals[widened]), 1)) * (by.prod() / points)
    normals[widened] *= by[:, None, None]

    pairs = min(dimension, max(points // _POINTS_PER_ANCHOR_PAIR, 1))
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


@lru_cache(maxsize=16)
def _lattice(points: int, dimension: int) -> Array:
    return _generator(points, dimension)[:, None] * np.arange(points) % points / points


@lru_cache(maxsize=256)
def _generator(points: int, dimension: int) -> Array:
    """Built component by component to minimise the worst-case error in a Korobov space (Sloan and Reztsov, 2002)."""
    odd = np.arange(1, max(points // 2, 2), 2)
    candidates = odd if len(odd) <= _CANDIDATES else np.random.default_rng(0).choice(odd, _CANDIDATES, replace=False)
    if dimension == 1:
        return np.ones(1, int)
    phase = candidates[:, None] * np.arange(points) % points / points
    kernels = 2 * np.pi**2 * (phase * (phase - 1) + 1 / 6)
    product, chosen = np.ones(points), []
    for coordinate in range(min(dimension, 4 * len(candidates))):
        chosen.append(int(np.argmin(kernels @ product)))
        product *= 1 + 0.1 / max(1, coordinate / 4) * kernels[chosen[-1]]
    return np.resize(candidates[chosen], dimension)
