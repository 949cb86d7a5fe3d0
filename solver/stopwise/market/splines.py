"""Cubic splines that level off at their end knots, and stay flat beyond."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stopwise.arrays import Array


@dataclass(frozen=True, eq=False)
class Spline:
    """Through `values` [knot, ...]. With the identity matrix for values, it gives the basis."""

    knots: Array
    values: Array

    def __call__(self, points: Array, derivative: bool = False) -> Array:
        points = np.clip(points, self.knots[0], self.knots[-1])
        piece = self.knots[1:-1].searchsorted(points)
        offset = (points - self.knots[piece]).reshape(points.shape + (1,) * (self.values.ndim - 1))
        a, b, c, d = self._pieces[:, piece]
        return b + offset * (2 * c + 3 * d * offset) if derivative else a + offset * (b + offset * (c + offset * d))

    @cached_property
    def curvatures(self) -> Array:
        """The second derivative at each knot."""
        widths = np.diff(self.knots)
        system = np.diag(widths, 1) + np.diag(widths, -1)
        system += np.diag(2 * system.sum(1))
        return np.linalg.solve(system, 6 * np.diff(self._chords, axis=0, prepend=0, append=0))

    @cached_property
    def _chords(self) -> Array:
        return (np.diff(self.values, axis=0).T / np.diff(self.knots)).T

    @cached_property
    def _pieces(self) -> Array:
        """Coefficients [power, piece, ...] in the distance from the piece's left knot."""
        widths, left, right = np.diff(self.knots), self.curvatures[:-1].T, self.curvatures[1:].T
        slopes = self._chords.T - widths * (2 * left + right) / 6
        return np.stack([self.values[:-1], slopes.T, left.T / 2, ((right - left) / (6 * widths)).T])
