"""Randomised rules that average a function of normals without bias, from few points.

A rule is a rank-1 lattice under a uniform random shift. Along the coordinates that matter, the points are drawn wider
than the normal law and weighted back: the weighted integrand then dies out at both ends, so it is periodic, which is
where lattices converge fast. Fixed anchor points follow, whose weights have mean zero and make the rule exact for
1, z and z² along those coordinates.
"""

from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from stopwise.arrays import Array, column, mix

_ANCHOR = 1.5
"""Standard deviations from the centre to an anchor."""
_POINTS_PER_ANCHOR_PAIR = 6
_CROSSED = 2
"""A rule is exact for the first coordinate's product with so many others, which saves time under Heston."""
_WIDENING = 0.85
"""A coordinate that carries all the variance is drawn 1 + this times as wide as it is."""
_WORTH_WIDENING = 1.08
"""A coordinate that would be widened by less gains more from the tent map."""
_CANDIDATE_VALUES = 1 << 18
_FEW_COORDINATES = 8
"""A lattice's first coordinates do not depend on its later ones, so all with fewer share one search."""
_WORTH_INVERTING = 2048
ROW = 64
"""Paths that share one shift of `pairwise_normals`: as many as a kernel takes at once."""


@dataclass(frozen=True)
class Frame:
    """Coordinates for the model's normals, the most important first."""

    shares: Array
    """Each coordinate's share of the variance."""
    order: Array
    """The normal that each coordinate stands for, before the mirror."""
    mirror: Array | None = None
    """A unit vector: reflecting in it turns the first coordinate to the direction that matters most."""
    one_factor: bool = False
    """Whether the value depends on the first coordinate alone, as that of a geometric mean does."""

    @staticmethod
    def even(drivers: int) -> "Frame":
        return Frame(np.full(drivers, 1 / max(drivers, 1)), np.arange(drivers))

    def to_normals(self, coordinates: Array) -> Array:
        in_order = np.all(self.order[1:] > self.order[:-1])
        return self._reflect(coordinates if in_order else coordinates[np.argsort(self.order)])

    def to_coordinates(self, normals: Array) -> Array:
        return self._reflect(normals)[self.order]

    def _reflect(self, points: Array) -> Array:
        return points if self.mirror is None else points - column(2 * self.mirror, points) * mix(self.mirror, points)


class Centres(NamedTuple):
    """Points far out [centre, coordinate], and the share of attention that each is due."""

    shifts: Array
    shares: Array


def widths(shares: Array, points: int) -> Array:
    """How much wider than the normal law to draw each coordinate. More points can afford more."""
    if points <= 16:
        shares = np.where(shares > 0.3, shares, 0)
    elif len(shares) <= 3:
        shares = np.maximum(shares, 1 / max(len(shares), 1))
    return 1 + _WIDENING * shares**0.9 * min((points / 64) ** 0.12, 1.3)


def largest_weight(shares: Array, points: int) -> float:
    """Of a point of the rule, against a plain one. Widening makes the centre that many times rarer."""
    wide = widths(shares, points)
    return float(wide[wide >= _WORTH_WIDENING].prod())


def rule(
    wide: Array,
    groups: int,
    size: int,
    points: int,
    rng: np.random.Generator,
    dtype: type,
    centres: Centres | None = None,
    anchored: int | None = None,
) -> tuple[Array, Array]:
    """Normals [coordinate, block, point] and weights [block, point], anchors included.

    The blocks come in independent groups of `size`. Those of a group make up one finer lattice, so their errors cancel.
    Given `centres`, every other point is moved to one of them. Only the first `anchored` coordinates need anchors.
    """
    dimension, blocks = len(wide), groups * size
    if not dimension:
        return np.zeros((0, blocks, 1), dtype), np.ones((blocks, 1), dtype)
    from stopwise.simulation.normals import shifted_normals  # loads Numba

    # Along the coordinates that are not widened, the tent map makes the integrand periodic.
    folded, lattice = wide < _WORTH_WIDENING, _lattice(points, size, dimension).reshape(dimension, -1)
    normals = shifted_normals(lattice, rng.random((dimension, groups)), folded, dtype).reshape(
        dimension, blocks, points
    )
    widened, scales = np.flatnonzero(~folded), np.where(folded, 1.0, wide)
    mixture = _move_half(normals, centres.shifts / scales, centres.shares, groups, rng) if centres else 1.0
    # Drawn as c z, a coordinate has the likelihood ratio c exp((1 - c²) z² / 2).
    leading = normals[: widened.max(initial=-1) + 1]
    exponents = mix((1 - scales[: len(leading)] ** 2) / 2, np.square(leading)) if len(leading) else 0 * normals[0]
    weights = np.exp(exponents) * np.asarray(scales.prod() / points / mixture, dtype)
    leading *= column(scales[: len(leading)], leading)

    anchors, anchor_weights = _anchors(normals, weights, anchored or max(points // _POINTS_PER_ANCHOR_PAIR, 6))
    anchors = np.broadcast_to(anchors[:, None], (dimension, blocks, anchors.shape[1]))
    return np.concatenate([normals, anchors], 2, dtype=dtype), np.concatenate([weights, anchor_weights], 1, dtype=dtype)


def lattice_normals(dimension: int, groups: int, points: int, rng: np.random.Generator) -> Array:
    """[coordinate, group x point], all of one weight. Each group is the same lattice, shifted at random and folded."""
    uniforms = (_lattice(points, 1, dimension) + rng.random((dimension, groups, 1))) % 1
    return np.asarray(ndtri(np.clip(2 * np.minimum(uniforms, 1 - uniforms), 1e-16, 1 - 1e-16))).reshape(dimension, -1)


def plain_normals(count: int, paths: int, rng: np.random.Generator, dtype: type) -> Array:
    """Independent normals [count, path]. Where they are many, inverting uniforms is twice as fast as the generator."""
    if count * paths < _WORTH_INVERTING:
        return rng.standard_normal((count, paths)).astype(dtype)  # the same numbers in either precision
    from stopwise.simulation.normals import shifted_normals  # loads Numba

    return shifted_normals(rng.random((count, paths)), np.zeros((count, 1)), np.zeros(count, bool), dtype)


def pairwise_normals(count: int, shape: tuple[int, ...], rng: np.random.Generator, dtype: type) -> Array:
    """Normals [count, row, column], several times faster than a generator's. Each row shifts the same uniforms anew.

    Any two points are independent, so a mean has the variance of plain sampling. Given those uniforms, whole rows are.
    They only shape a path between two dates, so the paths' own precision is enough to work them out in.
    """
    from stopwise.simulation.normals import shifted_normals  # loads Numba

    shifts, uniforms = (rng.random((count, each)) for each in shape)
    return shifted_normals(uniforms, shifts, np.zeros(count, bool), dtype, dtype).reshape(count, *shape)


def _move_half(normals: Array, shifts: Array, shares: Array, groups: int, rng: np.random.Generator) -> Array:
    """Shifts the odd points in place, and returns the density of the mixture over that of a standard normal."""
    odd = normals[..., 1::2]
    count = odd[0].size // groups
    # Stratified within a group. The order is random, so that each block by itself has the mixture's law.
    strata = rng.permuted(np.tile(np.arange(count), (groups, 1)), axis=1) + rng.random((groups, 1))
    odd += shifts.T[:, shares.cumsum()[:-1].searchsorted(strata.reshape(odd.shape[1:]) / count)]
    log_densities = np.tensordot(shifts, normals, 1) - np.vecdot(shifts, shifts)[:, None, None] / 2
    return (1 + np.tensordot(shares, np.exp(log_densities), 1)) / 2


def _anchors(normals: Array, weights: Array, anchored: int) -> tuple[Array, Array]:
    """Fixed points [coordinate, anchor], and the weights [block, anchor] that correct each block's low moments."""
    anchors, powers, inverse = _stencil(len(normals), min(len(normals), anchored))
    leading = normals[: powers.max(initial=0) + 1]
    weighted, crossed = leading * weights, powers[1, 1 + 2 * len(leading) :]
    moments = [weights.sum(1, float)[None], np.vecdot(leading, weights), np.vecdot(leading, weighted)]
    moments.append(np.vecdot(leading[crossed], weighted[0]))
    exact = (powers[0] == powers[1])[:, None]  # E[z_i z_j] is 1 if i = j, and 0 if not
    return anchors, (inverse @ (exact - np.concatenate(moments))).T


@lru_cache(maxsize=16)
def _stencil(dimension: int, leading: int) -> tuple[Array, Array, Array]:
    """Anchors, one for each monomial z_i z_j to be made exact, and the inverse of those monomials' values on them.

    The index -1 stands for the constant 1. Products of two coordinates are exact only for the first with the next few.
    """
    axes, crossed = _ANCHOR * np.eye(dimension, leading), range(1, min(leading, _CROSSED + 1))
    anchors = np.concatenate([np.zeros((dimension, 1)), axes, -axes, axes[:, :1] + axes[:, crossed]], axis=1)
    each = range(leading)
    powers = np.array([(-1, -1), *((i, -1) for i in each), *((i, i) for i in each), *((0, j) for j in crossed)]).T
    padded = np.concatenate([anchors, np.ones((1, anchors.shape[1]))])
    return anchors, powers, np.linalg.inv(padded[powers[0]] * padded[powers[1]])


def prepare_rules() -> None:
    """Searches for the lattices that most jobs use, which would take a small one a tenth of its time."""
    for points, size in product(2 ** np.arange(3, 11), (1, 8, 16)):
        _generator(int(points), size, _FEW_COORDINATES)


@lru_cache(maxsize=8)
def _lattice(points: int, size: int, dimension: int) -> Array:
    """[coordinate, block, point]: the cosets of a lattice of `points` within one of `points` x `size`."""
    whole = points * size
    numbers = np.arange(points) * size + np.arange(size)[:, None]
    generator = _generator(points, size, max(dimension, _FEW_COORDINATES))[:dimension]
    return generator[:, None, None] * numbers % whole / whole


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
        """2π² B₂(x), with B₂ the Bernoulli polynomial: the space's kernel less 1."""
        phase = candidates[:, None] * np.arange(whole) % whole / whole
        return 2 * np.pi**2 * (phase * (phase - 1) + 1 / 6)

    shared, products, chosen = kernels(choices[0]), np.ones(whole), []
    for coordinate, candidates in enumerate(choices):
        table = shared if size == 1 else kernels(candidates)
        best = np.argmin(table @ products)
        chosen.append(candidates[best])
        products *= 1 + 0.1 / max(1, coordinate / 4) * table[best]
        products /= products.mean()
    return np.array(chosen)
