"""Dupire's local volatility, calibrated to an implied surface for each asset."""

from copy import copy
from dataclasses import dataclass, replace
from functools import cache
from math import sqrt

import numpy as np
from scipy.fft import idct

from stopwise import spec
from stopwise.arrays import Array, column, mix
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
from stopwise.models.lamperti import Tables, lamperti
from stopwise.models.log_diffusion import DiagonalTransition, LogDiffusion
from stopwise.models.protocol import Model, Moved, Transition
from stopwise.spec import invalid

_LONGEST_STEP, _STEPS_PER_EXPIRY = 0.25, 3
"""A smile's features are about a deviation wide, so a step may take this share of the time to the next expiry."""
_LARGEST_CARRY = 100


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
        return HeunStep(
            lamperti(tuple(surface.period((start + end) / 2).log_volatility for surface in self.surfaces)),
            np.array([surface.forward.cash(start) for surface in self.surfaces]),
            -np.log([surface.forward.scale(start) for surface in self.surfaces]),
            self.carry(start, end),
            self.fx_drags,
            self.correlator,
            end - start,
            self.substeps,
            self.discount(start, end),
        )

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
