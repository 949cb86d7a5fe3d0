"""Mean reversion of a price or of its logarithm, simulated exactly."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import exp, log, sqrt

import numpy as np
from scipy.special import exprel, ndtri

from stopwise import spec
from stopwise.arrays import Array
from stopwise.market.clock import Clock
from stopwise.market.curves import Accrual, rate_curve
from stopwise.market.shifts import RiskFactor, risk_factors
from stopwise.models.capabilities import (
    Exact,
    Forwards,
    Measure,
    Sampled,
    Stationary,
)
from stopwise.models.diffusion import Coefficients, Diffusion
from stopwise.models.protocol import Lines, Moved, Transition
from stopwise.spec import invalid


@dataclass(frozen=True)
class Reversion(Transition):
    """x -> decay x + shift + deviation Z, where x is the price or its logarithm."""

    decay: float
    shift: float
    deviation: float
    logarithmic: bool
    discount: float

    def apply(self, factors: Array, shocks: Array) -> Moved:
        noise = self.deviation * shocks.sum(0) + self.shift  # there is one driver, or none
        if self.logarithmic:
            return Moved(np.exp(self.decay * np.log(factors) + noise), self.discount)
        return Moved(self.decay * factors + noise, self.discount)


class OrnsteinUhlenbeck(Exact, Sampled, Stationary, Diffusion, Forwards):
    def __init__(self, given: spec.OrnsteinUhlenbeck, clock: Clock) -> None:
        self.given, self.start = given, np.array([given.spot])
        self.rate = rate_curve(given.rate, clock, "/model/rate")
        self.drivers, self.positive = int(given.volatility > 0), given.log
        self.scales = ("log" if given.log else "linear",)
        for name in ("spot", "mean") if given.log else ():
            if getattr(given, name) <= 0:
                raise invalid(f"/model/{name}", f"With `log`, the {name} must be above 0")
        if given.log and given.volatility > 10:
            raise invalid("/model/volatility", "With `log` the volatility is relative: 0.3 is 30%, and 10 the limit")
        self.opening, self.centre = (log(given.spot), log(given.mean)) if given.log else (given.spot, given.mean)

    def transition(self, start: float, end: float, horizon: float) -> Transition:
        decay = exp(-self.given.reversion * (end - start))
        shift = (1 - decay) * self.centre
        return Reversion(decay, shift, self._deviation(end - start), self.given.log, self.discount(start, end))

    def curves(self) -> list[Accrual]:
        return [self.rate]

    def risk_factors(self) -> list[RiskFactor]:
        return [
            *risk_factors("delta", "spot", self.given.spot),
            *risk_factors("vega", "volatility", self.given.volatility),
            *risk_factors("rho", "rate", self.given.rate),
        ]

    def scatter(self, normals: Array, years: float) -> Array:
        return self._price(self.opening + self._deviation(years) * normals.sum(0, keepdims=True))

    def log_moments(self, years: float) -> tuple[Array, Array]:
        return np.zeros(1), np.array([[self._deviation(years) ** 2 / years]])

    def deviations(self, years: float) -> Array:
        return super().deviations(years) if self.given.log else np.array([self._deviation(years)])

    def lines(self, time: float, years: float, normals: Array) -> Lines:
        reach = self._deviation(years) + abs(self.centre - self.opening) / 3 + 1e-3 * abs(self.opening)
        prices = self._price(self.opening + reach * normals)
        return {"S": (prices, prices[None])}

    def coefficients(self, start: float, end: float, coordinates: Sequence[Array]) -> Coefficients:
        return Coefficients([self.given.reversion * (self.centre - coordinates[0])], [[self.given.volatility**2]])

    def envelope(self, time: float, deviations: float) -> tuple[Array, Array]:
        mean = self.centre + (self.opening - self.centre) * exp(-self.given.reversion * time)
        reach = deviations * self._deviation(time)
        return np.array([mean - reach]), np.array([mean + reach])

    def forward_factors(self, times: Sequence[float]) -> Array:
        means = [self.envelope(time, 0)[0][0] + self.given.log * self._deviation(time) ** 2 / 2 for time in times]
        return self._price(np.array([means]))

    def invariant(self, uniforms: Array, years: float) -> Measure:
        """The stationary law, where paths from today's spot live inside it; otherwise a window around them."""
        given = self.given
        stationary = given.volatility / sqrt(2 * given.reversion) if given.reversion else np.inf
        if abs(self.opening - self.centre) < 3 * stationary < 9 * self._deviation(years):
            widened = 2 * ndtri(uniforms)  # drawn wide and weighted back, so that the tails have points too
            factors = self._price(self.centre + stationary * widened)
            return Measure(factors, np.exp(-3 / 8 * widened[0, :, 0] ** 2), "the stationary law of the model")
        ending = self.centre + (self.opening - self.centre) * exp(-given.reversion * years)
        reach = 5 * self._deviation(years) + 1e-3 * abs(self.opening) + 1e-9
        low, high = min(self.opening, ending) - reach, max(self.opening, ending) + reach
        least, most = self._price(np.array([low, high]))
        name = f"Lebesgue measure on [{least:.4g}, {most:.4g}]"
        name += ", which is not invariant: today's paths lie outside the stationary law" if given.reversion else ""
        factors = self._price(low + (high - low) * uniforms)
        return Measure(factors, np.ones(uniforms.shape[1]), name, cut_off=True)

    def growth_rate(self, power: float) -> float:
        return (power * self.given.volatility) ** 2 / 2 if self.given.log and not self.given.reversion else 0.0

    def _deviation(self, years: float) -> float:
        return self.given.volatility * sqrt(years * exprel(-2 * self.given.reversion * years))

    def _price(self, level: Array) -> Array:
        return np.exp(level) if self.given.log else level
