"""A rule for averages of a function times a score, with a polynomial in one direction as its control."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial.hermite_e import hermegauss, hermevander

from stopwise.arrays import Array, upright
from stopwise.simulation.quadrature import Frame, rule, widths

KNOTS, KNOT_WEIGHTS = hermegauss(5)
KNOT_WEIGHTS /= KNOT_WEIGHTS.sum()
_INTERPOLATION = np.linalg.inv(hermevander(KNOTS, len(KNOTS) - 1))
_POINTS_PER_COORDINATE = 4
"""A lattice with fewer has coordinates that move together. Those beyond its room are shuffled, as a Latin hypercube."""


@dataclass(frozen=True)
class ControlledRule:
    """Blocks of children: antithetic lattice points, and then Gauss's knots on the line along which V̂ varies most.

    The polynomial through the values on the knots is a control whose every moment is known. What is left for the
    random points is small, and for a basket of many assets nearly nothing.
    """

    normals: Array
    """[driver, block, child]."""
    weights: Array
    """[block, random point]."""
    control: Array
    """[block, random point, knot]: takes values on the knots to the polynomial on the points, less its mean."""

    @staticmethod
    def of(frame: Frame, groups: int, size: int, pairs: int, rng: np.random.Generator, dtype: type) -> "ControlledRule":
        room, wide = int(pairs / _POINTS_PER_COORDINATE), widths(frame.shares, pairs)
        wide[room:] = 1
        points, weights = rule(wide, groups, size, pairs, rng, dtype)
        points, weights = points[..., :pairs], weights[:, :pairs]  # the knots take the place of its anchors
        points[room:] = rng.permuted(points[room:], axis=2)
        knots: Array = np.zeros((*points.shape[:2], len(KNOTS)), dtype)
        knots[0] = KNOTS
        along = np.concatenate([points[0], -points[0]], axis=1)
        control = hermevander(along, len(KNOTS) - 1)[..., 1:] @ _INTERPOLATION[1:]
        normals = frame.to_normals(np.concatenate([points, -points, knots], axis=2))
        return ControlledRule(normals, np.concatenate([weights, weights], axis=1) / 2, control)

    def residual(self, surprises: Array, blocks: Array) -> Array:
        """The mean of V̂ - q̂ over each parent's children, from its values [parent, child]."""
        return np.vecdot(surprises, self._mean_weights[blocks])

    def masses(self, surprises: Array) -> Array:
        """Weights [block, child] such that Σ weight x score estimates E[V̂ x score], from V̂ - q̂ on the children."""
        on_points, on_knots = np.split(surprises, [self.weights.shape[1]], axis=1)
        left = on_points - np.vecdot(self.control, on_knots[:, None])
        return np.concatenate([self.weights * left, KNOT_WEIGHTS * (on_knots - upright(on_knots @ KNOT_WEIGHTS))], 1)

    @cached_property
    def _mean_weights(self) -> Array:
        return np.concatenate([self.weights, -np.einsum("bp,bpk->bk", self.weights, self.control)], axis=1)
