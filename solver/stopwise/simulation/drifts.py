"""Drifts of the model's normals that change with time, and mixtures of them for importance sampling."""

from bisect import bisect_right
from dataclasses import dataclass, replace
from math import sqrt

import numpy as np

from stopwise.arrays import Array
from stopwise.problem.step import Leg


@dataclass(frozen=True)
class Drifts:
    """Each drift is a vector times a time profile g(t) with ∫ g² dt = 1.

    The vector's length is then the number of standard deviations by which the drift moves a path.
    """

    vectors: Array
    """[drift, normal]."""
    profiles: Array
    """Each drift's row of `integrals`."""
    times: tuple[float, ...]
    integrals: Array
    """[profile, time]: ∫ g from 0. Between the times, g is constant."""

    @staticmethod
    def constant(vectors: Array, horizon: float) -> "Drifts":
        return Drifts(vectors, np.zeros(len(vectors), int), (0.0, horizon), np.array([[0.0, sqrt(horizon)]]))

    def __len__(self) -> int:
        return len(self.vectors)

    def __getitem__(self, chosen: Array) -> "Drifts":
        used, profiles = np.unique(self.profiles[chosen], return_inverse=True)
        return Drifts(self.vectors[chosen], profiles, self.times, self.integrals[used])

    def __add__(self, other: "Drifts") -> "Drifts":
        """Both sets, one after the other."""
        times = max(self.times, other.times, key=len)
        integrals = [np.interp(times, each.times, row) for each in (self, other) for row in each.integrals]
        profiles = np.concatenate([self.profiles, other.profiles + len(self.integrals)])
        return Drifts(np.vstack([self.vectors, other.vectors]), profiles, times, np.array(integrals))

    @property
    def radii(self) -> Array:
        return np.linalg.norm(self.vectors, axis=1)

    def shifts(self, leg: Leg) -> Array:
        """[drift, normal]: the means of the leg's normals."""
        end = leg.instant.time
        if len(self.times) == 2:  # the one profile that there can be is constant
            return self.vectors * sqrt(leg.years / self.times[1])
        moves = (self._integral(end) - self._integral(end - leg.years)) / sqrt(leg.years)
        return self.vectors * moves[self.profiles, None]

    def _integral(self, time: float) -> Array:
        right = min(max(bisect_right(self.times, time), 1), len(self.times) - 1)
        share = (time - self.times[right - 1]) / (self.times[right] - self.times[right - 1])
        return (1 - share) * self.integrals[:, right - 1] + share * self.integrals[:, right]


@dataclass(frozen=True)
class DriftMixture:
    """Each path follows one of the drifts, and is weighted by the model's density over that of the whole mixture.

    That ratio goes into the deflator, which leaves the stopping problem the same. The first drift is zero, which
    bounds the ratio (Hesterberg's defensive mixture, 1995).
    """

    drifts: Drifts
    shares: Array

    @staticmethod
    def of(drifts: Drifts, share: float, weights: Array | None = None) -> "DriftMixture | None":
        """These drifts take this share of the paths, equally or by their weights."""
        if not len(drifts):
            return None
        weights = np.ones(len(drifts)) if weights is None else weights
        vectors = np.vstack([0 * drifts.vectors[0], drifts.vectors])
        with_zero = replace(drifts, vectors=vectors, profiles=np.append(0, drifts.profiles))
        return DriftMixture(with_zero, np.append(1 - share, share * weights / weights.sum()))
