"""Merton's lognormal jumps, simulated exactly. Rare jumps are drawn more often than they happen, and weighted down."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import exp, expm1, sqrt

import numpy as np
from scipy.special import gammaln, ndtr, xlogy

from stopwise import spec
from stopwise.arrays import Array, Value
from stopwise.market.clock import Clock
from stopwise.market.curves import Accrual, variance_curve
from stopwise.market.shifts import RiskFactor, risk_factors
from stopwise.models.capabilities import (
    Exact,
    Measure,
    Stationary,
    lebesgue,
)
from stopwise.models.diffusion import Coefficients, Diffusion, Jumps
from stopwise.models.equity import Equity
from stopwise.models.protocol import Draw, Moved, Transition

_JUMPS_PER_PATH = 0.7
"""Paths are drawn with at least this many jumps on average, so that about half of them have one."""
_FEW_JUMPS = 3.0
"""Up to this many expected jumps in a step, each number of jumps gets children of its own."""
_SCATTERED_JUMP = 0.4
"""A third of normals lie above this."""
_TILTS = np.outer([-1, 1], 1.25 ** np.arange(-60, 10))
"""The values of θ to try in Chernoff's bound, as multiples of the best one for a normal law."""


@dataclass(frozen=True)
class JumpDiffusion(Transition):
    """Given the number of jumps, which the second driver picks, the log return is normal."""

    drift: float
    variance: float
    jump_mean: float
    jump_variance: float
    expected_jumps: float
    drawn_jumps: float
    discount: float

    @property
    def key(self) -> tuple[float, ...]:  # type: ignore[override]
        return tuple(round(part, 14) for part in (self.drift, self.variance, self.expected_jumps))

    def shocks(self, normals: Array) -> Array:
        chances, drawn = self._poisson(self.expected_jumps), self._poisson(self.drawn_jumps)
        jumps = np.searchsorted(drawn.cumsum()[:-1], ndtr(normals[1].astype(float)))
        return self._shocks(jumps, normals[0], (chances / np.maximum(drawn, 1e-300))[jumps])

    def apply(self, factors: Array, shocks: Array) -> Moved:
        return Moved(factors * shocks[:1], self.discount, shocks[1], jumped=shocks[2])

    def children(self, draw: Draw, drivers: int) -> tuple[Array, Array]:
        if self.expected_jumps > _FEW_JUMPS:
            return super().children(draw, drivers)
        shocks, weights = [], []
        for jumps, chance in enumerate(self._poisson(self.expected_jumps).tolist()):
            matters = chance * max(1.0, exp(min(jumps * (self.jump_mean + self.jump_variance / 2), 100)))
            if matters > np.finfo(float).eps:
                normals, rule = draw(1, min(1.0, 2 * matters**0.25))
                shocks.append(self._shocks(jumps, normals[0], 1.0))
                weights.append(chance * rule)
        return np.concatenate(shocks, axis=2), np.concatenate(weights, axis=1)

    def _shocks(self, jumps: Value, normal: Array, likelihood: Value) -> Array:
        log_return = self.drift + jumps * self.jump_mean + np.sqrt(self.variance + jumps * self.jump_variance) * normal
        return np.stack(np.broadcast_arrays(np.exp(log_return), likelihood, jumps), dtype=normal.dtype)

    def _poisson(self, mean: float) -> Array:
        """The chance of each number of jumps, up to where it is lost in rounding."""
        jumps = np.arange(int(self.drawn_jumps + 10 * sqrt(self.drawn_jumps)) + 30)
        return np.exp(xlogy(jumps, mean) - mean - gammaln(jumps + 1))


class Merton(Exact, Equity, Stationary, Diffusion):
    scales = ("log",)
    drivers = 2
    nanoseconds = 15.0

    def __init__(self, given: spec.Merton, clock: Clock) -> None:
        super().__init__(given, clock)
        self.given, self.variance = given, variance_curve(given.volatility, clock, "/model/volatility")
        self._fold_fx_drags([self.variance])  # the exchange rate has no part in the jumps
        if given.jump_intensity:
            self.jumps = Jumps(given.jump_intensity, given.jump_mean, given.jump_volatility)

    def transition(self, start: float, end: float, horizon: float) -> Transition:
        given, years = self.given, end - start
        drawn = max(given.jump_intensity, _JUMPS_PER_PATH / horizon) if given.jump_intensity else 0.0
        return JumpDiffusion(
            *self._between_jumps(start, end),
            given.jump_mean,
            given.jump_volatility**2,
            given.jump_intensity * years,
            drawn * years,
            self.discount(start, end),
        )

    def curves(self) -> list[Accrual]:
        return [self.rate, *self.yields, self.variance]

    def risk_factors(self) -> list[RiskFactor]:
        return [
            *risk_factors("delta", "spot", self.given.spot),
            *risk_factors("vega", "volatility", self.given.volatility),
            *risk_factors("rho", "rate", self.given.rate),
        ]

    def scatter(self, normals: Array, years: float) -> Array:
        """However rare jumps are, a third of the points lie up to a few of them away: early dates need a fit there."""
        given = self.given
        jumps = 1.5 * np.maximum(normals[1:] - _SCATTERED_JUMP, 0) * bool(given.jump_intensity)
        variance = float(self.log_moments(years)[1][0, 0]) * years + 2 * jumps * given.jump_volatility**2
        return given.spot * np.exp(jumps * given.jump_mean + np.sqrt(variance) * normals[:1])

    def scatter_weights(self, normals: Array, years: float) -> Array:
        return np.where(normals[1, :, 0] > _SCATTERED_JUMP, np.clip(self.given.jump_intensity * years, 1e-3, 1), 1.0)

    def log_moments(self, years: float) -> tuple[Array, Array]:
        given, (drift, variance) = self.given, self._between_jumps(0, years)
        jumps = given.jump_intensity * (given.jump_mean**2 + given.jump_volatility**2)
        mean = drift / years + given.jump_intensity * given.jump_mean
        return np.array([mean]), np.array([[variance / years + jumps]])

    def coefficients(self, start: float, end: float, coordinates: Sequence[Array]) -> Coefficients:
        drift, variance = self._between_jumps(start, end)
        return Coefficients([drift / (end - start)], [[variance / (end - start)]])

    def envelope(self, time: float, deviations: float) -> tuple[Array, Array]:
        """Past one deviation, by Chernoff's bound, which holds however rare the jumps are and whichever way they go.

        With K the log return's cumulant function, the chance of passing (K(θ) + z² / 2) / θ is under exp(-z² / 2) for
        every θ. For a normal law the nearest such level is z deviations out.
        """
        given, (drift, covariance) = self.given, self.log_moments(time)
        mean, reach = np.log(self.start) + drift * time, deviations * np.sqrt(covariance[0] * time)
        if deviations <= 1 or not self.jumps or not reach.any():
            return mean - reach, mean + reach
        steady, variance = self._between_jumps(0, time)
        tilts = deviations**2 / reach * _TILTS
        growth = np.expm1(np.minimum(tilts * given.jump_mean + (tilts * given.jump_volatility) ** 2 / 2, 100))
        cumulants = tilts * steady + tilts**2 * variance / 2 + given.jump_intensity * time * growth
        below, above = np.log(self.start) + (cumulants + deviations**2 / 2) / tilts
        return below.max(keepdims=True), above.min(keepdims=True)

    def invariant(self, uniforms: Array, years: float) -> Measure:
        self._require_stationary(volatility=[self.variance])
        drift, variance = self.log_moments(1)
        return lebesgue(uniforms, self.start, drift, variance[0], years)

    def growth_rate(self, power: float) -> float:
        drift, variance = self._between_jumps(0, 1)
        return power * drift + power**2 * variance / 2 + self._jump_growth(power)

    def _between_jumps(self, start: float, end: float) -> tuple[float, float]:
        """Mean and variance of the log return without its jumps."""
        variance = max(self.variance.between(start, end), 0)
        carry = self.carry(start, end).item()
        return carry - variance / 2 - self._jump_growth(1) * (end - start), variance

    def _jump_growth(self, power: float) -> float:
        exponent = power * self.given.jump_mean + (power * self.given.jump_volatility) ** 2 / 2
        return self.given.jump_intensity * expm1(min(exponent, 100))
