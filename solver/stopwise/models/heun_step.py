"""The simulated step of a local volatility model."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from math import prod, sqrt

import numpy as np
from scipy.fft import idct

from stopwise.arrays import Array, Value, by_point, column, late_import, mix
from stopwise.market.local_surface import LocalSurface
from stopwise.models.inputs import Correlator
from stopwise.models.lamperti import Tables, lamperti
from stopwise.models.log_diffusion import DiagonalTransition
from stopwise.models.protocol import Moved
from stopwise.models.stretch import Stretch

_kernels = late_import("stopwise.models.lamperti_kernel")


@dataclass(frozen=True)
class HeunStep(DiagonalTransition):
    """The first `correlator.drivers` normals give the Brownian increments. Any more shape the path between."""

    surfaces: Sequence[LocalSurface]
    periods: Sequence[int]
    """The period of each surface that holds the step."""
    cash: Array
    """D at the start, by asset. See `AssetForward` for D and A."""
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

    @cached_property
    def tables(self) -> Tables:
        """Made on first use, since the process that hands out tasks lays out steps and never takes one."""
        by_asset = zip(self.surfaces, self.periods, strict=True)
        return lamperti(tuple(surface.periods[period].log_volatility for surface, period in by_asset))

    def shocks(self, normals: Array) -> Array:
        """Correlated standard normals, by substep and then by asset."""
        normals = normals[: self.substeps * self.correlator.drivers]
        if self.substeps == 1:
            return self.correlator(normals)
        by_substep = mix(_cosines(self.substeps), normals.reshape(self.substeps, -1, *normals.shape[1:]))
        return self.correlator(by_substep.swapaxes(0, 1)).swapaxes(0, 1).reshape(-1, *normals.shape[1:])

    def apply(self, factors: Array, shocks: Array) -> Moved:
        risky = self.risky(factors)
        moved = self._martingale_returns(risky, shocks)
        moved += column(self.carry, moved)
        np.exp(moved, out=moved)
        moved *= risky
        if risky is not factors:
            moved += column(np.exp(self.carry), moved) * (factors - risky)
        return Moved(moved, self.discount)

    def log_returns(self, spots: Array, correlated: Array) -> Array:
        # With no normals for its shape, the path within the step is straight.
        risky, shocks = self.risky(spots), np.tile(correlated / sqrt(self.substeps), (self.substeps, 1, 1))
        returns = self._martingale_returns(risky, shocks)
        return self._of_the_spots(spots, risky, returns)

    def sloped_returns(self, spots: Array, correlated: Array) -> tuple[Array, Array, Array]:
        risky = self.risky(spots)
        own, by_spot, by_normal = self.returns(risky, correlated, np.array([self.years]), self._unwatched, rows=3)
        if risky is spots:
            return own + column(self.carry, own), by_spot, by_normal
        returns = self._of_the_spots(spots, risky, own)
        excess = np.exp(own + column(self.carry, own) - returns)  # the risky part's growth over the spot's
        return returns, excess * (1 + by_spot) - 1, excess * by_normal * _share(risky, spots)

    def _of_the_spots(self, spots: Array, risky: Array, returns: Array) -> Array:
        """The spots' log returns, from the change of ln X."""
        if risky is not spots:
            returns = np.log1p(_share(risky, spots) * np.expm1(returns))
        return returns + column(self.carry, returns)

    @property
    def _unwatched(self) -> Array:
        return np.zeros((0, len(self.cash)))

    def risky(self, spots: Array) -> Array:
        """S - D."""
        return np.maximum(spots - column(self.cash, spots), 0) if self.cash.any() else spots

    def _martingale_returns(self, risky: Array, shocks: Array) -> Array:
        """The change of ln X."""
        return self.returns(risky, shocks, np.array([self.years]), self._unwatched)[0]

    def returns(
        self, risky: Array, shocks: Array, years: Array, carries: Array, cash: Value = 0.0, rows: int = 1
    ) -> Array:
        """Over steps of these lengths: the change of ln X, and in three `rows` what else the kernel can give."""
        assets, shape = len(risky), np.broadcast_shapes(risky.shape[1:], shocks.shape[1:])
        logs = np.empty((rows, assets, *shape), risky.dtype)
        np.log(np.add(risky, np.finfo(risky.dtype).tiny, out=logs[0]), out=logs[0])
        logs[1:2] = cash
        shocks = shocks if shocks.shape[1:] == shape else np.broadcast_to(shocks, (len(shocks), *shape))
        # In one layout, the kernel is compiled once for each precision.
        normals = np.require(shocks, logs.dtype, ["C", "W"]).reshape(self.substeps, assets, len(years), -1)
        by_asset = logs.reshape(len(logs), assets, -1)
        _kernels().heun(*self.tables, self.offsets, self.fx_drags, years, carries, by_asset, normals)
        return logs


class HeunStretch(Stretch):
    """Of steps on the same tables, so that one pass of the kernel takes them all."""

    parts: Sequence[HeunStep]

    def shocks(self, normals: Array) -> Array:
        return self.shocks_along(normals[: self.drivers], normals[self.drivers :])

    def shocks_along(self, normals: Array, extras: Array) -> Array:
        slopes = by_point(normals / sqrt(self.years.sum()))
        extras = np.ascontiguousarray(extras, slopes.dtype).reshape(-1, slopes.shape[1])
        return _kernels().bridged(slopes, extras, self._loadings, self.bridge).reshape(-1, *normals.shape[1:])

    def apply(self, factors: Array, shocks: Array) -> Moved:
        risky = self.parts[0].risky(factors)
        moved = self.parts[0].returns(risky, shocks, self.years, self._carries[:-1], cash := factors - risky, rows=3)
        ends = column(np.exp(self._carries[-1]), moved) * (risky * np.exp(moved[0]) + cash)
        return Moved(ends, self.discount, extremes=(moved[1], moved[2]))

    @cached_property
    def discount(self) -> float:
        return prod(part.discount for part in self.parts)

    @cached_property
    def _loadings(self) -> Array:
        """[shock, driver]. A step's shocks are linear in its normals."""
        return np.ascontiguousarray(self.parts[0].shocks(np.eye(self.drivers)))

    @cached_property
    def _carries(self) -> Array:
        """[date, asset], from the start."""
        return np.cumsum([part.carry for part in self.parts], axis=0) + np.zeros(self.assets)


def _share(risky: Array, spots: Array) -> Array:
    return np.asarray(risky / np.maximum(spots, np.finfo(spots.dtype).tiny))


@cache
def _cosines(count: int) -> Array:
    """An orthogonal matrix whose first column is even."""
    return np.asarray(idct(np.eye(count), axis=0, norm="ortho"))
