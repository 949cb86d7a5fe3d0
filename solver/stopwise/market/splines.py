"""Cubic splines that level off at their end knots, and stay flat beyond."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dptsv

from stopwise.arrays import Array


@dataclass(frozen=True, eq=False)
class Spline:
    knots: Array
    pieces: Array
    """Coefficients [piece, power, column] in the distance from the piece's left knot. Each column is one spline."""

    @staticmethod
    def basis(knots: Array) -> "Spline":
        """One for each knot, which is 1 there and 0 at the others."""
        count, widths = len(knots), (knots[1:] - knots[:-1])[:, None]
        values, chords, diagonal = np.eye(count), np.zeros((count + 1, count)), np.zeros((count, 1))
        chords[1:-1] = (values[1:] - values[:-1]) / widths
        diagonal[1:] += 2 * widths
        diagonal[:-1] += 2 * widths
        curvatures = dptsv(diagonal[:, 0], widths[:, 0], 6 * (chords[1:] - chords[:-1]))[2]
        left, right, pieces = curvatures[:-1], curvatures[1:], np.empty((count - 1, 4, count))
        pieces[:, 0], pieces[:, 1] = values[:-1], chords[1:-1] - widths * (2 * left + right) / 6
        pieces[:, 2], pieces[:, 3] = left / 2, (right - left) / (6 * widths)
        return Spline(knots, pieces)

    def through(self, values: Array) -> "Spline":
        """From a basis, the one spline with these values at the knots."""
        return Spline(self.knots, self.pieces @ values[:, None])

    @cached_property
    def derivative(self) -> "Spline":
        return Spline(self.knots, np.roll(self.pieces * np.arange(4)[:, None], -1, axis=1))

    def __call__(self, points: Array) -> Array:
        """Shaped like the points, with one more axis if there are several columns."""
        from stopwise.market.surface_kernels import spline_values  # loads Numba

        values = spline_values(self.knots, self.pieces, np.asarray(points, float).ravel())
        return values.reshape(np.shape(points) + values.shape[1:] * (values.shape[1] > 1))
