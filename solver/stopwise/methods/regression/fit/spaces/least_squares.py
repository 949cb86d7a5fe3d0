"""Least squares over a basis's span, or over a closed, convex and uniformly bounded part of it."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dgesv

from stopwise.arrays import Array
from stopwise.methods.regression.fit.spaces.protocol import Basis, Cube, Function


def solve(gram: Array, moments: Array, diagonal: Array | None = None) -> Array:
    """The normal equations, scaled to a unit diagonal. Directions that the sample cannot see get no weight."""
    scale = 1 / np.sqrt(np.maximum(gram.diagonal() if diagonal is None else diagonal, 1e-280))[:, None]
    scaled = gram * scale * scale.T
    scaled.flat[:: len(gram) + 1] += 1e-13
    return scale * dgesv(scaled, scale * moments)[2]


@dataclass(frozen=True)
class Clamped:
    """A function that is constant, along each feature, beyond a cube."""

    function: Function
    cube: Cube

    def __call__(self, features: Array) -> Array:
        return self.function(np.clip(features, self.cube.low, self.cube.high))


def minimiser(basis: Basis, gram: Array, free: Array, features: Array, bound: float | None) -> Function:
    """The function with the least squared error; given a bound, among a convex set that stays within it everywhere.

    `free` is the minimiser with no bound.

    Functions that are nonnegative and sum to 1 keep each coefficient within ±bound. Others are held constant beyond
    the sample's cube, and keep Σ |coefficient| x sup |function| ≤ bound.
    """
    if bound is None:
        return basis.function(free)
    cube = Cube.around(features)
    suprema = basis.suprema(cube)
    if suprema is None:
        return basis.function(free if np.abs(free).max() <= bound else _in_box(gram, free, bound))
    radii = np.divide(bound, suprema, out=np.zeros(len(free)), where=suprema > 0)  # a function may be 0 on the cube
    within = free if suprema @ np.abs(free) <= bound else _in_ball(gram, free, radii)
    return Clamped(basis.function(within), cube)


def _root(gram: Array) -> Array:
    """R such that the excess squared error of c over the free minimiser is ‖R (c - free)‖², up to a factor."""
    values, vectors = np.linalg.eigh(gram)
    return np.sqrt(np.maximum(values / values[-1], 1e-14))[:, None] * vectors.T


def _in_box(gram: Array, free: Array, bound: float) -> Array:
    from scipy.optimize import lsq_linear  # slow to load, and few requests have a bound

    root = _root(gram)
    return bound * lsq_linear(root, root @ free / bound, (-1, 1), method="bvls", tol=1e-13).x


def _in_ball(gram: Array, free: Array, radii: Array) -> Array:
    """The ball's point nearest the free minimiser, as a convex combination of its corners ±radius.

    The nearest point of a convex hull is a nonnegative least-squares solution, rescaled to sum to 1.
    """
    from scipy.optimize import nnls

    corners = np.concatenate([np.diag(radii), -np.diag(radii)], axis=1)
    offsets = _root(gram) @ (corners - free[:, None])
    system = np.vstack([offsets / np.abs(offsets).max(), np.ones(2 * len(free))])
    shares, _ = nnls(system, np.eye(len(system))[-1], maxiter=100 * len(free))
    return corners @ (shares / shares.sum())
