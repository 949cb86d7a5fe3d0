"""Standard normals whose broad shapes in time are randomised Sobol points.

Plain normals are drawn for every step, in antithetic pairs, and their components along a Brownian motion's leading
Karhunen-Loève functions are replaced. That keeps their law, whatever the steps. A batch takes the next points of one
sequence under each of `REPLICATES` independent digital shifts, so more batches make each replicate a finer rule.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from stopwise.arrays import OUTPUTS, Array, stream

REPLICATES = 16
"""Independent shifts of the Sobol points. The spread of their means gives the sampling error."""
_COORDINATES = 96
"""Of the Sobol points. Later ones are hardly better spread than plain numbers, at a few hundred points."""
_BITS = 30
"""Of each Sobol coordinate, and so of a digital shift."""
_SHIFTS, _PLAIN, _TOSSES = range(3)
"""The purposes that have a random stream each."""


class PathBatch(NamedTuple):
    """Paths are by replicate, and then by point."""

    seed: int
    number: int
    points: int
    """In each replicate: a power of 2."""

    @property
    def paths(self) -> int:
        return REPLICATES * self.points

    def tosses(self, *purpose: int) -> np.random.Generator:
        """For what happens between the paths' times, such as a barrier's hit."""
        return stream(self.seed, OUTPUTS, _TOSSES, self.number, *purpose)

    def normals(self, times: Array, rows: int, leading: int) -> Array:
        """[step, row, path]. Only so many leading rows get Sobol points."""
        steps, rng = len(times) - 1, stream(self.seed, OUTPUTS, _PLAIN, self.number)
        normals = np.empty((steps, rows, self.paths), np.float32)
        normals[..., ::2] = half = rng.standard_normal((steps, rows, self.paths // 2), np.float32)
        np.negative(half, out=normals[..., 1::2])
        if steps and leading:
            shapes = _shapes(times, max(_COORDINATES // leading, 1))
            even = self._sobol(shapes.shape[1] * leading).reshape(-1, leading, self.paths)
            for row in range(leading):
                normals[:, row] += shapes @ (even[:, row] - shapes.T @ normals[:, row])
        return normals

    def _sobol(self, coordinates: int) -> Array:
        from scipy.stats import qmc  # slow to load

        rng = stream(self.seed, OUTPUTS, _SHIFTS)
        sequence = qmc.Sobol(coordinates, bits=_BITS, seed=rng)
        if self.number:
            sequence.fast_forward(self.number * self.points)
        digits = (sequence.random(self.points).T * 2**_BITS).astype(np.uint32)
        shifted = digits[:, None] ^ rng.integers(2**_BITS, size=(coordinates, REPLICATES, 1), dtype=np.uint32)
        return ndtri((shifted + 0.5) / 2**_BITS).astype(np.float32)


def _shapes(times: Array, most: int) -> Array:
    """[step, shape], orthonormal."""
    middles, years = (times[1:] + times[:-1]) / 2, np.diff(times)
    waves = np.pi * (np.arange(min(most, len(years))) + 0.5) / times[-1]
    return np.linalg.qr(np.sqrt(years)[:, None] * np.cos(np.outer(middles, waves)))[0].astype(np.float32)
