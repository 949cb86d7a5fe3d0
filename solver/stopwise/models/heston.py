"""Heston's stochastic variance, by Andersen's quadratic-exponential scheme (2008) with its martingale correction."""

from dataclasses import dataclass, replace
from math import exp, expm1, sqrt

import numpy as np
from scipy.special import gammaincinv, log_ndtr

from stopwise import spec
from stopwise.arrays import Array, Value, column
from stopwise.clock import Clock
from stopwise.curves import rate_curve
from stopwise.expressions.tree import Node, leaf, operation
from stopwise.models.protocol import Measure, Model, Transition, lebesgue, require_flat
from stopwise.spec import invalid

_SWITCH = 1.5
"""Andersen's level of variance / mean² above which the next variance is drawn with a mass at zero."""
_TINY = 1e-12


@dataclass(frozen=True)
class QuadraticExponential(Transition):
    """Draws the next variance with its exact mean and variance, and then the spot given both variances."""

    given: spec.Heston
    years: float
    carry: float
    discount: float

    def shocks(self, normals: Array) -> Array:
        return np.stack([normals[0], normals[1], -log_ndtr(-normals[1])])

    def apply(self, factors: Array, shocks: Array) -> tuple[Array, Value]:
        spot, variance = factors[0], factors[1].astype(float)
        kappa, theta, vol, rho, years = *self._parameters(), self.years
        decay, reverting = exp(-kappa * years), -expm1(-kappa * years) / kappa if kappa else years
        mean = theta + (variance - theta) * decay + _TINY
        deviation = np.sqrt(reverting * (variance * decay + theta * kappa * reverting / 2))  # per unit of vol_of_vol
        # The integrated variance is its exact mean plus half a step of the surprise in the next variance.
        integrated = theta * years + (variance - theta) * reverting
        exposure = rho * (1 + kappa * years / 2)
        surprise, correction = _surprise(mean, deviation, vol, exposure - rho**2 * vol * years / 4, shocks)
        integrated, mean, correction = (part.astype(spot.dtype) for part in (integrated, mean, correction))
        moved = np.empty((2, *surprise.shape), spot.dtype)
        np.maximum(mean + vol * surprise, 0, out=moved[1])
        own = np.maximum((1 - rho**2) * (integrated + (vol * years / 2) * surprise), 0)
        log_return = (exposure - rho**2 * vol * years / 4) * surprise + np.sqrt(own) * shocks[0]
        log_return += (self.carry - correction) - own / 2
        np.multiply(spot, np.exp(log_return), out=moved[0])
        return moved, self.discount

    def _parameters(self) -> tuple[float, float, float, float]:
        return self.given.kappa, self.given.theta, self.given.vol_of_vol, self.given.rho


def _surprise(mean: Array, deviation: Array, vol: float, exposure: float, shocks: Array) -> tuple[Array, Array]:
    """X = (next variance - its mean) / vol_of_vol, and ln E[exp(exposure X)]. Both stay finite as vol_of_vol -> 0."""
    dtype, normal = shocks.dtype, shocks[1]
    dispersion = np.square(vol * deviation / mean)
    # The quadratic branch, a (b + Z)², centred: X = slope Z + curve (Z² - 1).
    root = np.sqrt(1 - np.minimum(dispersion, _SWITCH) / 2)
    slope = deviation * np.sqrt(2 * root / (1 + root))
    curve = vol * np.square(deviation) / (2 * mean * (1 + root))
    surprise = (slope.astype(dtype) + curve.astype(dtype) * normal) * normal - curve.astype(dtype)
    room = 1 - 2 * exposure * curve
    correction = np.square(exposure * slope) / (2 * room) - np.log(room) / 2 - exposure * curve
    if (sparse := dispersion > _SWITCH).any():
        alive = 2 / (dispersion + 1)  # the chance that the next variance is above zero
        size = mean / alive / vol
        tail = np.maximum(shocks[2] + np.log(alive).astype(dtype), 0) * size.astype(dtype) - (mean / vol).astype(dtype)
        surprise = np.where(sparse, tail, surprise)
        tail_correction = np.log(1 - alive + alive / (1 - exposure * size)) - exposure * mean / vol
        correction = np.where(sparse, tail_correction, correction)
    return surprise, np.nan_to_num(correction)


class Heston(Model):
    """Factors: the spot and the variance."""

    drivers = 2
    nanoseconds = 6.0

    def __init__(self, given: spec.Heston, clock: Clock) -> None:
        self.given, self.start = given, np.array([given.spot, given.v0])
        self.rate = rate_curve(given.rate, clock, "/model/rate")
        self.dividend_yield = rate_curve(given.dividend_yield, clock, "/model/dividend_yield")
        # Short enough that the variance neither reverts nor moves by much of itself within a step.
        level = max(given.v0, given.theta, 1e-3)
        self.longest_step = min(0.5 / max(given.kappa, 1), max(2 * level / max(given.vol_of_vol, 0.1) ** 2, 0.02))

    def transition(self, start: float, end: float, horizon: float) -> Transition:
        carry = self.rate.between(start, end) - self.dividend_yield.between(start, end)
        return QuadraticExponential(self.given, end - start, carry, self.discount(start, end))

    def scatter(self, normals: Array, years: float) -> Array:
        level = max(self.given.v0, self.given.theta, 1e-6)
        deviation = np.sqrt([level * years, min(self.given.vol_of_vol**2 * years / level, 0.25)])
        return column(self.start, normals) * np.exp(column(deviation, normals) * normals)

    def names(self) -> dict[str, Node]:
        return {**super().names(), "v": leaf("factor", "v", row=1)}

    def hidden_features(self) -> list[Node]:
        # Values bend with the volatility, not the variance, most of all near v = 0.
        return [replace(operation("sqrt", self.names()["v"]), partial=False)]

    def log_moments(self, years: float) -> tuple[Array, Array]:
        level = max(self.given.v0, self.given.theta)
        return np.array([(self.rate(years) - self.dividend_yield(years)) / years - level / 2]), np.array([[level]])

    def invariant(self, uniforms: Array, years: float) -> Measure:
        require_flat({"dividend_yield": [self.dividend_yield]})
        given = self.given
        if not given.kappa * given.theta * given.vol_of_vol:
            raise invalid("/model/kappa", "A perpetual contract needs kappa, theta and vol_of_vol above 0")
        drift, variance = self.log_moments(1)
        spots = lebesgue(uniforms[:1], self.start[:1], drift, variance[0], years)
        scale = given.vol_of_vol**2 / (2 * given.kappa)
        factors = np.concatenate([spots.factors, scale * gammaincinv(given.theta / scale, uniforms[1:])])
        return Measure(factors, spots.weights, spots.name + ", times the stationary gamma law of v", cut_off=True)

    def growth_rate(self, power: float) -> float:
        """From the stable root of the Riccati equation of E[S^power]; infinite where that moment explodes."""
        given = self.given
        pull = given.kappa - given.rho * given.vol_of_vol * power
        discriminant = pull**2 - given.vol_of_vol**2 * power * (power - 1)
        if power * (power - 1) == 0:
            return power * (self.rate(1) - self.dividend_yield(1))
        if discriminant < 0 or pull + sqrt(discriminant) <= 0:
            return np.inf
        weight = power * (power - 1) / (pull + sqrt(discriminant))
        return power * (self.rate(1) - self.dividend_yield(1)) + given.kappa * given.theta * weight
