"""Gaussian short rates with one or more factors, fitted to today's curve and simulated exactly.

The short rate is f(0, t) + Σ x_i, with dx_i = (Σ_j y_ij(t) - a_i x_i) dt + σ_i dW_i and y(t) the covariance of x(t).
Then P(t, T) = P(0, T) / P(0, t) exp(-B·x - B·y B / 2), with B_i = (1 - exp(-a_i (T - t))) / a_i. The numeraire rolls
from date to date in the bond that matures on the next one, so a step's deflator is that bond's price.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from math import ceil, log

import numpy as np
from scipy.special import exprel

from stopwise import spec
from stopwise.arrays import Array, Value, column, mix
from stopwise.market.clock import Clock
from stopwise.market.curves import Accrual, rate_curve
from stopwise.market.shifts import RiskFactor, risk_factors
from stopwise.models.capabilities import (
    Exact,
    Sampled,
)
from stopwise.models.diffusion import LINEAR, Coefficients, Diffusion
from stopwise.models.inputs import correlation_matrix, each, square_root
from stopwise.models.protocol import Lines, Moved, Transition


@dataclass(frozen=True)
class ForwardStep(Transition):
    """Under the forward measure of the step's end, x -> decay (x + y B) + root Z."""

    decay: Array
    shift: Array
    root: Array
    duration: Array
    log_bond: float

    def shocks(self, normals: Array) -> Array:
        return mix(self.root, normals) + column(self.shift, normals)

    def apply(self, factors: Array, shocks: Array) -> Moved:
        return Moved(
            column(self.decay, factors) * factors + shocks, np.exp(self.log_bond - mix(self.duration, factors))
        )


class HullWhite(Exact, Sampled, Diffusion):
    assets = 0
    positive = False
    age = 0.0
    """The years from when the model was fitted to the curve, with x = y = 0, until time 0."""

    def __init__(self, given: spec.HullWhite, clock: Clock) -> None:
        count = max(len(value) if isinstance(value, list) else 1 for value in (given.mean_reversion, given.volatility))
        self.reversion, volatility = (
            np.array([value for value, _ in each(getattr(given, name), count, f"/model/{name}", "factors")])
            for name in ("mean_reversion", "volatility")
        )
        self.covariance = correlation_matrix(given.correlation, count) * np.outer(volatility, volatility)
        self.rate = rate_curve(given.rate, clock, "/model/rate")
        self.given, self.start, self.drivers = given, np.zeros(count), count
        self.scales = (LINEAR,) * count

    def transition(self, start: float, end: float, horizon: float) -> Transition:
        years, spread = end - start, self._variance(self.age + start)
        decay, duration = np.exp(-self.reversion * years), years * exprel(-self.reversion * years)
        log_bond = float(-self.discounting.between(start, end) - duration @ spread @ duration / 2)
        return ForwardStep(decay, decay * (spread @ duration), square_root(self._variance(years)), duration, log_bond)

    def started_earlier(self, years: float) -> "HullWhite":
        earlier = copy(self)
        earlier.age = years
        return earlier

    def curves(self) -> list[Accrual]:
        return [self.rate]

    def risk_factors(self) -> list[RiskFactor]:
        return [
            *risk_factors("vega", "volatility", self.given.volatility, self.factors),
            *risk_factors("rho", "rate", self.given.rate),
        ]

    def scatter(self, normals: Array, years: float) -> Array:
        return mix(square_root(self._variance(years)), normals)

    def bond(self, time: float, maturity: Value, state: Array) -> Value:
        years = np.asarray(maturity, float) - time
        durations = years[..., None] * exprel(-self.reversion * years[..., None])
        convexity = np.sum(durations @ self._variance(self.age + time) * durations, axis=-1) / 2
        exponent = -convexity.astype(state.dtype)
        for factor in range(self.factors):
            exponent = exponent - durations[..., factor].astype(state.dtype) * state[factor]
        return super().bond(time, maturity, state) * np.exp(exponent)

    @property
    def hidden_factors(self) -> dict[str, int]:
        return {f"rate factor {row}": row for row in range(self.factors)}

    def log_moments(self, years: float) -> tuple[Array, Array]:
        return np.zeros(0), np.eye(0)

    def lines(self, time: float, years: float, normals: Array) -> Lines:
        """The factors move as they most likely do for each move of their sum."""
        with_sum = self._variance(years).sum(1) + 1e-10
        factors = np.outer(with_sum / np.sqrt(with_sum.sum()), normals)
        return {"the short rate": (self.rate.between(time, time + 1e-6) / 1e-6 + factors.sum(0), factors)}

    def coefficients(self, start: float, end: float, coordinates: Sequence[Array]) -> Coefficients:
        """Less their means, the factors are plain Ornstein-Uhlenbeck processes."""
        drift = [-reversion * each for reversion, each in zip(self.reversion, coordinates, strict=True)]
        return Coefficients(drift, self.covariance.tolist(), coordinates)

    def envelope(self, time: float, deviations: float) -> tuple[Array, Array]:
        reach = deviations * np.sqrt(self._variance(time).diagonal())
        return -reach, reach

    def origin(self, time: float) -> Array:
        """E x, which starts from 0 at time 0."""
        mean = self._mean(self.age + time)
        return mean - np.exp(-self.reversion * time) * self._mean(self.age) if self.age else mean

    def accrued_rate(self, time: float) -> float:
        """The curve's, and ∫ Σ E x, which is what keeps the bonds' prices on the curve."""
        accrued = self.discounting(time) + self._accrued_mean(self.age + time)
        if self.age:
            accrued -= self._accrued_mean(self.age) + time * exprel(-self.reversion * time) @ self._mean(self.age)
        return accrued

    def _mean(self, years: float) -> Array:
        """E x_i = Σ_j covariance_ij ∫ exp(-a_i u) B_j(u) du, so many years after the fit."""
        times, weights = _gauss(years, self.reversion.max())
        decay = np.exp(-self.reversion[:, None] * times)
        durations = times * exprel(-self.reversion[:, None] * times)
        return (decay * (self.covariance @ durations)) @ weights

    def _accrued_mean(self, years: float) -> float:
        """∫ Σ E x = ½ ∫ B · covariance B."""
        times, weights = _gauss(years, self.reversion.max())
        durations = times * exprel(-self.reversion[:, None] * times)
        return float((durations * (self.covariance @ durations)).sum(0) @ weights) / 2

    def _variance(self, years: float) -> Array:
        return self.covariance * years * exprel(-np.add.outer(self.reversion, self.reversion) * years)


_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(16)


def _gauss(years: float, speed: float) -> tuple[Array, Array]:
    """A rule from 0 to `years`, exact to rounding for exponentials up to this speed. The closed forms cancel at 0."""
    ends = years / 4.0 ** np.arange(ceil(log(max(speed * years / 4, 1), 4)), -1, -1)
    lengths = np.diff(ends, prepend=0)[:, None]
    return (ends[:, None] - lengths * (1 - _NODES) / 2).ravel(), (lengths * _WEIGHTS / 2).ravel()
