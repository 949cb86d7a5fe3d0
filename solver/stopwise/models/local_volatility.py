"""Dupire's local volatility, calibrated to an implied surface for each asset."""

from copy import copy
from dataclasses import dataclass, replace
from math import exp, log, sqrt
from typing import NamedTuple

import numpy as np
from scipy.fft import idct

from stopwise import spec
from stopwise.arrays import Array, column
from stopwise.market.clock import SAME_TIME, Clock, distinct
from stopwise.market.curves import Accrual
from stopwise.market.forward import Drop, Forward
from stopwise.market.local_surface import LocalSurface
from stopwise.market.shifts import RiskFactor, risk_factors
from stopwise.market.surface import expiries
from stopwise.market.surface_calibration import TOLERANCE
from stopwise.models.capabilities import Calibrated, TimeStepped
from stopwise.models.equity import Equity
from stopwise.models.inputs import Correlator, correlation_matrix, each
from stopwise.models.lamperti import Table, lamperti
from stopwise.models.log_diffusion import DiagonalTransition, LogDiffusion
from stopwise.models.protocol import Model, Moved, Transition
from stopwise.spec import invalid

_LONGEST_STEP, _STEPS_PER_EXPIRY = 0.25, 3
"""A smile's features are about a deviation wide, so a step may take this share of the time to the next expiry."""
_LARGEST_CARRY = 100


class AssetStep(NamedTuple):
    """One asset's part of a step. See `Forward` for D and A."""

    tables: tuple[Table, Table]
    cash: float
    """D at the start."""
    log_scale: float
    """ln A at the start."""
    carry: float
    fx_drag: float


@dataclass(frozen=True)
class HeunStep(DiagonalTransition):
    """The first `correlator.drivers` normals give the Brownian increments. Any more shape the path between."""

    assets: tuple[AssetStep, ...]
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
        by_substep = idct(normals.reshape(self.substeps, -1, *normals.shape[1:]), axis=0, norm="ortho")
        return np.concatenate([self.correlator(each) for each in by_substep])

    def apply(self, factors: Array, shocks: Array) -> Moved:
        moved = self._risky_log_returns(factors, shocks)
        np.exp(moved, out=moved)
        for spots, growth, asset in zip(factors, moved, self.assets, strict=True):
            growth *= np.maximum(spots - asset.cash, 0) if asset.cash else spots
            if asset.cash:
                growth += exp(asset.carry) * np.minimum(spots, asset.cash)
        return Moved(moved, self.discount)

    def log_returns(self, spots: Array, correlated: Array) -> Array:
        # With no normals for its shape, the path within the step is straight.
        shocks = np.tile(correlated / sqrt(self.substeps), (self.substeps, 1, 1))
        log_returns = self._risky_log_returns(spots, shocks)
        for spot, risky, asset in zip(spots, log_returns, self.assets, strict=True):
            if asset.cash:
                share = 1 - asset.cash / np.maximum(spot, asset.cash)
                risky[...] = asset.carry + np.log1p(share * np.expm1(risky - asset.carry))
        return log_returns

    def _risky_log_returns(self, spots: Array, shocks: Array) -> Array:
        """Of S - D."""
        from stopwise.models.lamperti_kernel import heun

        shape, years = np.broadcast_shapes(spots.shape[1:], shocks.shape[1:]), self.years / self.substeps
        returns, tiny = np.zeros((len(spots), *shape), spots.dtype), np.finfo(spots.dtype).tiny
        for row, asset in enumerate(self.assets):
            (there, back), moved = asset.tables, returns[row].reshape(-1)
            logs = _filled(np.log(np.maximum(spots[row] - asset.cash, tiny)), shape, spots.dtype)
            for normals in shocks[row :: len(spots)]:
                normals = _filled(normals, shape, spots.dtype)
                heun(*there, *back, logs, -asset.log_scale, normals, years, asset.fx_drag, moved)
            moved += asset.carry
        return returns


def _filled(values: Array, shape: tuple[int, ...], dtype: np.dtype) -> Array:
    """Flat and contiguous, so that the kernel is compiled once for each precision."""
    return np.require(values if values.shape == shape else np.broadcast_to(values, shape), dtype, ["C", "W"]).reshape(
        -1
    )


class LocalVolatility(TimeStepped, Equity, LogDiffusion, Calibrated):
    lognormal = False
    substeps = 1

    def __init__(self, given: spec.LocalVolatility, clock: Clock) -> None:
        super().__init__(given, clock)
        self.given, self.correlation = given, correlation_matrix(given.correlation, self.assets)
        self.drivers, self.nanoseconds = self.correlator.drivers, 4.0 * self.assets
        quoted = each(given.volatility, self.assets, "/model/volatility")
        self.surfaces = [self._calibrated(asset, *surface, clock) for asset, surface in enumerate(quoted)]

    @property
    def longest_step(self) -> float:
        return _LONGEST_STEP

    def longest_step_from(self, time: float) -> float:
        # The quotes have no say in it, so that a shifted market keeps the same steps.
        coming = min(max(surface.period(time + SAME_TIME).smile.time, time) for surface in self.surfaces)
        return min(coming / _STEPS_PER_EXPIRY, _LONGEST_STEP)

    @property
    def breaks(self) -> list[float]:
        return distinct([time for surface in self.surfaces for time in surface.expiries[:-1]])

    @property
    def pillars(self) -> list[float]:
        return distinct([*super().pillars, *self.breaks])

    def transition(self, start: float, end: float, horizon: float) -> Transition:
        assets = tuple(
            AssetStep(
                lamperti(surface.period((start + end) / 2).log_volatility),
                surface.forward.cash(start),
                log(surface.forward.scale(start)),
                surface.forward.carry(start, end),
                fx_drag,
            )
            for surface, fx_drag in zip(self.surfaces, self.fx_drags.tolist(), strict=True)
        )
        return HeunStep(assets, self.correlator, end - start, self.substeps, self.discount(start, end))

    def cut_finer(self, substeps: int, most: int) -> Model:
        finer = copy(self)
        finer.substeps, finer.drivers = substeps, most * self.correlator.drivers
        return finer

    def curves(self) -> list[Accrual]:
        return [self.rate, *self.yields, *(surface.variance for surface in self.surfaces)]

    def risk_factors(self) -> list[RiskFactor]:
        vegas = zip(risk_factors("vega", "volatility", self.given.volatility, self.assets), self.surfaces, strict=True)
        return [
            *risk_factors("delta", "spot", self.given.spot, self.assets),
            *(replace(factor, level=surface.least_volatility, curve=surface.pillars) for factor, surface in vegas),
            *risk_factors("rho", "rate", self.given.rate),
        ]

    def surface_fits(self) -> list[spec.SurfaceFit]:
        return [surface.report() for surface in self.surfaces]

    def warnings(self) -> list[str]:
        return [
            f"The surface of asset {asset} has arbitrage, and was smoothed. The quote at time {fit.time:g} and strike "
            f"{fit.strike:g} is missed by {abs(fit.worst_error) * 1e4:.0f} basis points."
            for asset, fit in enumerate(self.surface_fits())
            if abs(fit.worst_error) > TOLERANCE
        ]

    def scatter(self, normals: Array, years: float) -> Array:
        deviations = np.sqrt(self._variances(years))
        return column(self.start, normals) * np.exp(column(deviations, normals) * self.correlator(normals))

    def log_moments(self, years: float) -> tuple[Array, Array]:
        variances = self._variances(years)
        drift = self.carry(0, years) - variances / 2 - self.fx_drags * np.sqrt(variances * years)
        return drift / years, self.correlation * np.sqrt(np.outer(variances, variances)) / years

    def _variances(self, years: float) -> Array:
        return np.array([surface.variance(years) for surface in self.surfaces])

    def _calibrated(self, asset: int, surface: spec.Surface, pointer: str, clock: Clock) -> LocalSurface:
        """In the asset's own currency. Dividends after the last expiry play no part, and are plain drops."""
        times = expiries(surface, clock, pointer)
        drops = tuple(
            Drop(time, dividend.amount or 0.0, dividend.fraction or 0.0)
            for time, dividend in self.dividends
            if dividend.asset in (None, asset) and time <= times[-1] + SAME_TIME
        )
        shortfall = self.yields[asset if len(self.yields) > 1 else 0]
        forward = Forward(surface.spot or float(self.start[asset]), self.rate, shortfall, drops)
        if any(abs(forward.carry(0, time)) > _LARGEST_CARRY for time in times):
            raise invalid("/model/rate", "By the surface's last expiry the forward leaves floating point: 0.05 is 5%")
        if any(drop.fraction == 1 for drop in drops) or forward.scale(0) <= 0:
            raise invalid("/model/dividends", "These take the whole of the spot before the surface's last expiry")
        return LocalSurface.of(surface, times, forward, pointer)
