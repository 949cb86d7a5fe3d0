"""Correlated geometric Brownian motions, with curves and discrete dividends, simulated exactly."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from stopwise import spec
from stopwise.arrays import Array, column
from stopwise.market.clock import SAME_TIME, Clock
from stopwise.market.curves import Accrual, rate_curve, variance_curve
from stopwise.market.shifts import RiskFactor, risk_factors
from stopwise.models.capabilities import (
    Dividends,
    Exact,
    Measure,
    Sampled,
    Stationary,
    lebesgue,
    require_flat,
)
from stopwise.models.inputs import Correlator, correlation_matrix, each
from stopwise.models.log_diffusion import DiagonalTransition, LogDiffusion
from stopwise.models.protocol import Moved, Transition
from stopwise.spec import invalid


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

    def slopes(self, spots: Array, correlated: Array, log_returns: Array) -> tuple[float, Array]:
        return 0.0, column(self.deviation, correlated)

    def apply(self, factors: Array, shocks: Array) -> Moved:
        return Moved(factors * shocks, self.discount)


class BlackScholes(Exact, Sampled, Dividends, LogDiffusion, Stationary):
    lognormal = True

    def __init__(self, given: spec.BlackScholes, clock: Clock) -> None:
        self.given, self.start = given, np.atleast_1d(np.array(given.spot, float))
        self.assets = len(self.start)
        self.rate = rate_curve(given.rate, clock, "/model/rate")
        self.yields = self._per_asset(rate_curve, given.dividend_yield, clock, "/model/dividend_yield")
        self.variances = self._per_asset(variance_curve, given.volatility, clock, "/model/volatility")
        self.correlation = correlation_matrix(given.correlation, self.assets)
        self.dividends = self._dividends(given.dividends, clock)
        self.dividend_times = tuple(time for time, _ in self.dividends)
        self.proportional_dividends = all(each.amount is None and each.asset is None for _, each in self.dividends)

    @cached_property
    def drivers(self) -> int:  # type: ignore[override]
        return self.correlator.drivers if any(curve.totals[-1] for curve in self.variances) else 0

    def transition(self, start: float, end: float, horizon: float) -> Transition:
        drift, variance = self._increments(start, end)
        return Growth(drift, np.sqrt(variance), self.correlator, self.discount(start, end))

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

    def ex_dividend(self, time: float, factors: Array) -> Array:
        factors = factors.copy()
        for dividend in (dividend for when, dividend in self.dividends if abs(when - time) <= SAME_TIME):
            spots = factors if dividend.asset is None else factors[dividend.asset]
            np.maximum(spots * (1 - (dividend.fraction or 0)) - (dividend.amount or 0), 0, out=spots)
        return factors

    def log_moments(self, years: float) -> tuple[Array, Array]:
        drift, variance = self._increments(0, years)
        return drift / years, self.correlation * np.sqrt(np.outer(variance, variance)) / years

    def invariant(self, uniforms: Array, years: float) -> Measure:
        require_flat({"dividend_yield": self.yields, "volatility": self.variances})
        if self.dividends:
            raise invalid("/model/dividends", "A perpetual contract cannot have dated dividends: use dividend_yield")
        return lebesgue(uniforms, self.start, *self._increments(0, 1), years)

    def growth_rate(self, power: float) -> float:
        drift, variance = self._increments(0, 1)
        return float(np.max(power * drift + power**2 * variance / 2))

    def _increments(self, start: float, end: float) -> tuple[Array, Array]:
        """Mean and variance of each log return."""
        variance = np.array([max(curve.between(start, end), 0) for curve in self.variances])
        paid_out = np.array([curve.between(start, end) for curve in self.yields])
        drift, by_asset = self.rate.between(start, end) - paid_out - variance / 2, np.zeros(self.assets)
        return drift + by_asset, variance + by_asset

    def _per_asset(self, kind: Callable[..., Accrual], given: Any, clock: Clock, pointer: str) -> list[Accrual]:
        """One curve that serves all assets, or one for each."""
        count = self.assets if isinstance(given, list) else 1
        return [kind(value, clock, where) for value, where in each(given, count, pointer)]

    def _dividends(self, dividends: list[spec.Dividend], clock: Clock) -> list[tuple[float, spec.Dividend]]:
        for index, dividend in enumerate(dividends):
            if (dividend.amount is None) == (dividend.fraction is None):
                raise invalid(f"/model/dividends/{index}", "A dividend needs either `amount` or `fraction`")
            if (dividend.asset or 0) >= self.assets:
                raise invalid(f"/model/dividends/{index}/asset", f"Assets are numbered from 0 to {self.assets - 1}")
        times = clock.times([dividend.time for dividend in dividends], "/model/dividends") if dividends else []
        return [(time, dividend) for time, dividend in zip(times, dividends, strict=True) if time > 0]
