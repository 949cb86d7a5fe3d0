"""Correlated geometric Brownian motions, with curves and discrete dividends, simulated exactly."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from math import prod, sqrt
from typing import NamedTuple

import numpy as np

from stopwise import spec
from stopwise.arrays import Array, by_point, column, late_import
from stopwise.market.clock import Clock, distinct
from stopwise.market.curves import Accrual, variance_curve
from stopwise.market.shifts import RiskFactor, risk_factors
from stopwise.models.capabilities import (
    Exact,
    Measure,
    Stationary,
    lebesgue,
)
from stopwise.models.diffusion import LOG, Coefficients, Diffusion
from stopwise.models.equity import Equity
from stopwise.models.inputs import Correlator, correlation_matrix
from stopwise.models.log_diffusion import DiagonalTransition, LogDiffusion
from stopwise.models.protocol import Moved, Transition
from stopwise.models.stretch import Stretch

_kernels = late_import("stopwise.models.growth_kernel")


class _Blocks(NamedTuple):
    """Children's growth [row, block, child], and each parent's block. It is looked up as it is multiplied."""

    table: Array
    blocks: Array


class Growth(DiagonalTransition):
    """Multiplies each spot by exp(drift + deviation x correlated normal)."""

    def __init__(self, drift: Array, deviation: Array, correlator: Correlator, discount: float) -> None:
        self.drift, self.deviation, self.correlator, self.discount = drift, deviation, correlator, discount
        self.key = np.concatenate([drift, deviation]).round(14).tobytes()

    def shocks(self, normals: Array) -> Array:
        moves = self.correlator(normals) if len(normals) else np.zeros((1, *normals.shape[1:]), normals.dtype)
        growth = self.log_returns(moves, moves)
        return np.exp(growth, out=growth)

    def log_returns(self, spots: Array, correlated: Array) -> Array:
        log_returns = column(self.deviation, correlated) * correlated
        log_returns += column(self.drift, correlated)
        return log_returns

    def sloped_returns(self, spots: Array, correlated: Array) -> tuple[Array, float, Array]:
        return self.log_returns(spots, correlated), 0.0, column(self.deviation, correlated)

    def apply(self, factors: Array, shocks: Array) -> Moved:
        return Moved(_grown(factors, shocks), self.discount)

    def for_parents(self, shocks: Array, blocks: Array) -> _Blocks:
        return _Blocks(shocks, blocks)


class GrowthStretch(Stretch):
    """The shocks are each spot's growth over the stretch, and the least and the most on the way. Parents share them."""

    parts: Sequence[Growth]

    @cached_property
    def key(self) -> Hashable:  # type: ignore[override]
        return tuple(part.key for part in self.parts)

    def shocks(self, normals: Array) -> Array:
        return self.shocks_along(normals[: self.drivers], normals[self.drivers :])

    def shocks_along(self, normals: Array, extras: Array) -> Array:
        correlator, points = self.parts[0].correlator, normals[0].size
        slopes = by_point(correlator(normals) / sqrt(self.years.sum()))
        extras = extras.reshape(-1, self.drivers, points)
        if correlator.loadings is not None:  # the kernel applies any other correlation itself
            extras = correlator.loadings.astype(extras.dtype) @ extras
        extras = np.ascontiguousarray(extras).reshape(-1, points)
        logs = _kernels().log_extremes(slopes, extras, correlator.own, correlator.common, self.bridge, *self._law)
        return np.exp(logs, out=logs).reshape(-1, *normals.shape[1:])

    def apply(self, factors: Array, shocks: Array) -> Moved:
        grown = _grown(factors, shocks)
        ends, lows, highs = grown.reshape(3, -1, *grown.shape[1:])
        return Moved(ends, self.discount, extremes=(lows, highs))

    def for_parents(self, shocks: Array, blocks: Array) -> _Blocks:
        return _Blocks(shocks, blocks)

    @cached_property
    def discount(self) -> float:
        return prod(part.discount for part in self.parts)

    @cached_property
    def _law(self) -> tuple[Array, Array]:
        """The mean and the deviation of the log growth, each [part, asset]."""
        return np.array([part.drift for part in self.parts]), np.array([part.deviation for part in self.parts])


def _grown(spots: Array, growth: Array | _Blocks) -> Array:
    """spots x growth. The spots repeat if the growth has more rows."""
    if isinstance(growth, _Blocks):
        table, blocks = growth
        if spots.shape[1:] == (len(blocks), 1) and spots.dtype == table.dtype:
            return _kernels().times_blocks(by_point(spots), np.ascontiguousarray(table), blocks)
        growth = table.take(blocks, axis=1)
    return (np.tile(spots, (len(growth) // len(spots), 1, 1)) if len(growth) > len(spots) else spots) * growth


class BlackScholes(Exact, Equity, LogDiffusion, Stationary, Diffusion):
    lognormal = uniform = True

    def __init__(self, given: spec.BlackScholes, clock: Clock) -> None:
        super().__init__(given, clock)
        self.given, self.correlation = given, correlation_matrix(given.correlation, self.assets)
        self.variances = self._per_asset(variance_curve, given.volatility, clock, "/model/volatility")
        self._fold_fx_drags(self.variances)
        self.scales = (LOG,) * self.assets

    @cached_property
    def drivers(self) -> int:  # type: ignore[override]
        return self.correlator.drivers if any(curve.totals[-1] for curve in self.variances) else 0

    def transition(self, start: float, end: float, horizon: float) -> Transition:
        drift, variance = self._increments(start, end)
        return Growth(drift, np.sqrt(variance), self.correlator, self.discount(start, end))

    @cached_property
    def breaks(self) -> list[float]:
        """Across a volatility's pillar, ρ √(∫σi² ∫σj²) is not the covariance ρ ∫σi σj."""
        return distinct(time for curve in self.variances for time in curve.times[1:-1]) if self.assets > 1 else []

    def stretch(self, parts: Sequence[Transition], years: Sequence[float]) -> Stretch:
        return GrowthStretch(self, parts, years)

    def curves(self) -> list[Accrual]:
        return [self.rate, *self.yields, *self.variances]

    def risk_factors(self) -> list[RiskFactor]:
        return [
            *risk_factors("delta", "spot", self.given.spot, self.assets),
            *risk_factors("vega", "volatility", self.given.volatility, self.assets),
            *risk_factors("rho", "rate", self.given.rate),
        ]

    def scatter(self, normals: Array, years: float) -> Array:
        deviation = np.sqrt(self._increments(0, years)[1])
        return column(self.start, normals) * Growth(0 * deviation, deviation, self.correlator, 1).shocks(normals)

    def log_moments(self, years: float) -> tuple[Array, Array]:
        drift, variance = self._increments(0, years)
        return drift / years, self.correlation * np.sqrt(np.outer(variance, variance)) / years

    def coefficients(self, start: float, end: float, coordinates: Sequence[Array]) -> Coefficients:
        years, rate = end - start, self.rate.between(start, end)
        variances = [max(curve.between(start, end), 0) / years for curve in self.variances]
        carries = [(rate - curve.between(start, end)) / years for curve in self.yields]
        variances, carries = (each * (self.assets // len(each)) for each in (variances, carries))
        drift = [carry - variance / 2 for carry, variance in zip(carries, variances, strict=True)]
        if self.assets == 1:
            return Coefficients(drift, [variances])
        times = np.array([start, *(time for time in self.breaks if start < time < end), end])
        deviations = np.sqrt(np.maximum([np.diff(curve.at(times)) for curve in self.variances], 0))
        return Coefficients(drift, (self.correlation * (deviations @ deviations.T) / years).tolist())

    def envelope(self, time: float, deviations: float) -> tuple[Array, Array]:
        drift, variance = self._increments(0, time)
        mean, reach = np.log(self.start) + drift, deviations * np.sqrt(variance)
        return mean - reach, mean + reach

    def invariant(self, uniforms: Array, years: float) -> Measure:
        self._require_stationary(volatility=self.variances)
        return lebesgue(uniforms, self.start, *self._increments(0, 1), years)

    def growth_rate(self, power: float) -> float:
        drift, variance = self._increments(0, 1)
        return float(np.max(power * drift + power**2 * variance / 2))

    def _increments(self, start: float, end: float) -> tuple[Array, Array]:
        """Mean and variance of each log return."""
        variance = np.array([max(curve.between(start, end), 0) for curve in self.variances])
        drift, by_asset = self.carry(start, end) - variance / 2, np.zeros(self.assets)
        return drift + by_asset, variance + by_asset
