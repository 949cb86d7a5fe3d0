"""The Gaussian core of the joint model: all that is linear in the Brownian motions, stepped exactly.

Each factor is dY = -a Y dt + σ dW from 0. With a = 0 and σ = 1 it is a Brownian motion, which drives an asset. A factor
of the short rate also has its integral over time, which discounts. The law is that of the portfolio's currency. So by
Girsanov's theorem, the W of a factor in another currency drifts by minus its covariance with that exchange rate.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stopwise.arrays import Array
from stopwise.market.durations import bond_duration

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(8)
"""Gauss and Legendre's rule, for a step's moments."""
MOST_DECAY = 2.0
"""Of a reversion times a step. Up to here eight Gauss nodes integrate a covariance to 1e-10."""
_SINGULAR = 1e-10
"""A row that keeps less than this share of its variance, given those before it, is taken to have none of its own."""


@dataclass(frozen=True, eq=False)
class Gaussian:
    """The core's rows are the factors, and then the integrals of those that are `integrated`."""

    times: Array
    """From 0. No volatility changes between two of them."""
    reversions: Array
    volatilities: Array
    """[step, factor]."""
    correlation: Array
    drifts: Array
    """[step, factor]: of each W, per year."""
    integrated: Array

    @property
    def rows(self) -> int:
        return len(self.reversions) + len(self.integrated)

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        """What each step adds: its mean [step, row] for a drift of 1 in W, and its covariance [step, row, row]."""
        years = np.diff(self.times)[:, None, None]
        left, weights = years * (1 + _NODES[:, None]) / 2, years * _WEIGHTS[:, None] / 2
        factors, durations = self._factors, bond_duration(self.reversions[self.integrated], left)
        responses = np.concatenate([np.exp(-self.reversions * left), durations], axis=2)
        responses *= self.volatilities[:, None, factors]
        covariance = (weights * responses).mT @ responses * self.correlation[np.ix_(factors, factors)]
        return (weights * responses).sum(1), covariance

    @property
    def _factors(self) -> Array:
        """The factor whose W drives each row."""
        return np.append(np.arange(len(self.reversions)), self.integrated).astype(int)

    @property
    def responses(self) -> Array:
        return self._moments[0]

    @property
    def covariances(self) -> Array:
        return self._moments[1]

    @cached_property
    def _roots(self) -> Array:
        """Cholesky's, so that a normal drives the same factor on every step. It may be singular."""
        left, roots = self.covariances.copy(), np.zeros(self.covariances.shape)
        for row in range(self.rows):
            own = left[:, row, row] > _SINGULAR * self.covariances[:, row, row]
            roots[own, row:, row] = left[own, row:, row] / np.sqrt(left[own, row, row, None])
            left -= roots[:, :, row, None] * roots[:, None, :, row]
        return roots.astype(np.float32)

    @cached_property
    def carries(self) -> Array:
        """[step, row, row]: the mean of the rows after a step, as a linear function of those before it."""
        years, factors = np.diff(self.times)[:, None], np.arange(len(self.reversions))
        carries = np.tile(np.eye(self.rows, dtype=np.float32), (len(years), 1, 1))
        carries[:, factors, factors] = np.exp(-self.reversions * years)
        durations = bond_duration(self.reversions[self.integrated], years)
        carries[:, np.arange(len(factors), self.rows), self.integrated] = durations
        return carries

    def walk(self, normals: Array) -> Array:
        """[time, row, path], from standard normals [step, row, path]. Float32 leaves each row six digits."""
        rows = np.zeros((len(self.times), *normals.shape[1:]), np.float32)
        np.matmul(self._roots, normals, out=rows[1:])
        rows[1:] += (self.responses * self.drifts[:, self._factors])[..., None].astype(np.float32)
        for carry, before, after in zip(self.carries, rows, rows[1:], strict=False):
            after += carry @ before
        return rows
