"""The simulated step of a local volatility model."""

from dataclasses import dataclass
from functools import cache
from math import sqrt

import numpy as np
from scipy.fft import idct

from stopwise.arrays import Array, column, mix
from stopwise.models.inputs import Correlator
from stopwise.models.lamperti import Tables
from stopwise.models.log_diffusion import DiagonalTransition
from stopwise.models.protocol import Moved


@dataclass(frozen=True)
class HeunStep(DiagonalTransition):
    """The first `correlator.drivers` normals give the Brownian increments. Any more shape the path between."""

    tables: Tables
    cash: Array
    """D at the start, by asset. See `Forward` for D and A."""
    offsets: Array
    """-ln A at the start."""
    carry: Array
    fx_drags: Array
    correlator: Correlator
    years: float
    substeps: int
    discount: float

    @property
    def key(self) -> int:  # type: ignore[override]
        return self.substeps

    def shocks(self, normals: Array) -> Array:
        """Correlated standard normals, by substep and then by asset."""
        normals = normals[: self.substeps * self.correlator.drivers]
        if self.substeps == 1:
            return self.correlator(normals)
        by_substep = mix(_cosines(self.substeps), normals.reshape(self.substeps, -1, *normals.shape[1:]))
        return self.correlator(by_substep.swapaxes(0, 1)).swapaxes(0, 1).reshape(-1, *normals.shape[1:])

    def apply(self, factors: Array, shocks: Array) -> Moved:
        risky = self._risky(factors)
        moved = self._martingale_returns(risky, shocks)
        moved += column(self.carry, moved)
        np.exp(moved, out=moved)
        moved *= risky
        if risky is not factors:
            moved += column(np.exp(self.carry), moved) * (factors - risky)
        return Moved(moved, self.discount)

    def log_returns(self, spots: Array, correlated: Array) -> Array:
        # With no normals for its shape, the path within the step is straight.
        risky, shocks = self._risky(spots), np.tile(correlated / sqrt(self.substeps), (self.substeps, 1, 1))
        returns = self._martingale_returns(risky, shocks)
        if risky is not spots:
            returns = np.log1p(risky / np.maximum(spots, np.finfo(spots.dtype).tiny) * np.expm1(returns))
        return returns + column(self.carry, returns)

    def _risky(self, spots: Array) -> Array:
        """S - D."""
        return np.maximum(spots - column(self.cash, spots), 0) if self.cash.any() else spots

    def _martingale_returns(self, risky: Array, shocks: Array) -> Array:
        """The change of ln X."""
        from stopwise.models.lamperti_kernel import heun

        assets, shape = len(risky), np.broadcast_shapes(risky.shape[1:], shocks.shape[1:])
        logs = np.add(risky, np.finfo(risky.dtype).tiny, out=np.empty((assets, *shape), risky.dtype))
        np.log(logs, out=logs)
        shocks = shocks if shocks.shape[1:] == shape else np.broadcast_to(shocks, (len(shocks), *shape))
        # In one layout, the kernel is compiled once for each precision.
        normals = np.require(shocks, logs.dtype, ["C", "W"]).reshape(self.substeps, assets, -1)
        heun(*self.tables, self.offsets, self.fx_drags, self.years / self.substeps, logs.reshape(assets, -1), normals)
        return logs


@cache
def _cosines(count: int) -> Array:
    """An orthogonal matrix whose first column is even."""
    return np.asarray(idct(np.eye(count), axis=0, norm="ortho"))
