"""Heston's stochastic variance, by Andersen's quadratic-exponential scheme (2008) with its martingale correction."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from math import exp, log, sqrt
from types import MappingProxyType

import numpy as np
from scipy.fft import idct
from scipy.special import exprel, gammaincinv, log_ndtr

from stopwise import spec
from stopwise.arrays import Array, Value, column
from stopwise.market.clock import Clock
from stopwise.market.curves import Accrual
from stopwise.market.shifts import RiskFactor, risk_factors
from stopwise.models.capabilities import (
    Measure,
    Stationary,
    StochasticVariance,
    TimeStepped,
    lebesgue,
)
from stopwise.models.diffusion import Coefficients, Diffusion
from stopwise.models.equity import Equity
from stopwise.models.protocol import Model, Moved, Transition
from stopwise.spec import invalid

_SWITCH = 1.5
"""Andersen's level of variance / mean² above which the next variance is drawn with a mass at zero."""
_BURST = 3.0
"""Deviations. Where the variance mostly stays near zero, a drift this long on its driver leads to its rare highs."""
_TINY = 1e-12


@dataclass(frozen=True)
class QuadraticExponential(Transition):
    """Draws the variance step by step with its exact mean and variance, and then the spot given that path.

    The first driver moves the spot. The others move the variance: its total, and then the shape of its path.
    """

    given: spec.Heston
    years: float
    substeps: int
    carry: float
    fx_drag: float
    discount: float

    @property
    def key(self) -> int:  # type: ignore[override]
        return self.substeps

    def shocks(self, normals: Array) -> Array:
        of_variance = idct(normals[1 : 1 + self.substeps], axis=0, norm="ortho") if self.substeps > 1 else normals[1:2]
        return np.concatenate([normals[:1], of_variance, -log_ndtr(-of_variance)])

    def apply(self, factors: Array, shocks: Array) -> Moved:
        variance = factors[1]
        log_return: Value = self.carry
        own: Value = 0.0
        for step in range(1, 1 + self.substeps):
            later, correlated, independent = self._substep(variance, shocks[step], shocks[step + self.substeps])
            if self.fx_drag:  # a quanto's drift, by the trapezium rule
                correlated = correlated - self.fx_drag * self.years / self.substeps * (variance**0.5 + later**0.5) / 2
            variance, log_return, own = later, log_return + correlated, own + independent
        log_return += np.sqrt(own) * shocks[0] - own / 2
        return Moved(np.stack([factors[0] * np.exp(log_return), variance]), self.discount)

    def _substep(self, variance: Array, normal: Array, exponential: Array) -> tuple[Array, Array, Array]:
        """The next variance, the log return that comes with it, and the variance of the rest of that return."""
        given, years, dtype = self.given, self.years / self.substeps, variance.dtype
        kappa, theta, vol, rho = given.kappa, given.theta, given.vol_of_vol, given.rho
        decay, reverting, variance = exp(-kappa * years), years * float(exprel(-kappa * years)), variance.astype(float)
        mean = theta + (variance - theta) * decay + _TINY
        deviation = np.sqrt(reverting * (variance * decay + theta * kappa * reverting / 2))  # per unit of vol_of_vol
        # The integrated variance is its exact mean plus half a step of the surprise in the next variance.
        integrated = (theta * years + (variance - theta) * reverting).astype(dtype)
        exposure = rho * (1 + kappa * years / 2) - rho**2 * vol * years / 4
        surprise, correction = _surprise(mean, deviation, vol, exposure, normal, exponential)
        own = (1 - rho**2) * np.abs(integrated + (vol * years / 2) * surprise)
        return np.abs(mean.astype(dtype) + vol * surprise), exposure * surprise - correction.astype(dtype), own


def _surprise(
    mean: Array, deviation: Array, vol: float, exposure: float, normal: Array, exponential: Array
) -> tuple[Array, Array]:
    """X = (next variance - its mean) / vol_of_vol, and ln E[exp(exposure X)]. Both stay finite as vol_of_vol -> 0."""
    dtype = normal.dtype
    dispersion = np.square(vol * deviation / mean)
    # The quadratic branch, a (b + Z)², centred: X = slope Z + curve (Z² - 1).
    root = np.sqrt(1 - np.minimum(dispersion, _SWITCH) / 2)
    slope = deviation * np.sqrt(2 * root / (1 + root))
    curve = vol * np.square(deviation) / (2 * mean * (1 + root))
    surprise = (slope.astype(dtype) + curve.astype(dtype) * normal) * normal - curve.astype(dtype)
    room = 1 - 2 * exposure * curve
    correction = np.square(exposure * slope) / (2 * room) - np.log(room) / 2 - exposure * curve
    if (sparse := dispersion > _SWITCH).any():
        alive = 2 / (np.maximum(dispersion, _SWITCH) + 1)  # the chance that the next variance is above zero
        size = mean / alive / vol
        above_zero = np.maximum(exponential + np.log(alive).astype(dtype), 0)
        tail = above_zero * size.astype(dtype) - (mean / vol).astype(dtype)
        surprise = np.where(sparse, tail, surprise)
        tail_correction = np.log(1 - alive + alive / (1 - exposure * size)) - exposure * mean / vol
        correction = np.where(sparse, tail_correction, correction)
    return surprise, np.nan_to_num(correction)


class Heston(TimeStepped, Equity, StochasticVariance, Stationary, Diffusion):
    """Factors: the spot and the variance."""

    drivers = 2
    nanoseconds = 10.0
    substeps = 1
    scales = ("log", "variance")
    observables = MappingProxyType({"v": 1})

    def __init__(self, given: spec.Heston, clock: Clock) -> None:
        super().__init__(given, clock)
        self.given, self.start = given, np.array([given.spot, given.v0])
        self.variance_level = max(given.v0, given.theta)

    @property
    def longest_step(self) -> float:
        """Short enough that the variance neither reverts nor moves by much of itself within a step."""
        reverting = 0.3 / max(self.given.kappa, 1.5)
        diffusing = 2 * max(self.variance_level, 1e-3) / max(self.given.vol_of_vol, 0.1) ** 2
        return min(reverting, max(diffusing, 0.04))

    def transition(self, start: float, end: float, horizon: float) -> Transition:
        carry, discount = self.carry(start, end).item(), self.discount(start, end)
        return QuadraticExponential(self.given, end - start, self.substeps, carry, self.fx_drags.item(), discount)

    def cut_finer(self, substeps: int, most: int) -> Model:
        finer = copy(self)
        finer.substeps, finer.drivers = substeps, 1 + most
        return finer

    def curves(self) -> list[Accrual]:
        return [self.rate, *self.yields]

    def risk_factors(self) -> list[RiskFactor]:
        return [
            *risk_factors("delta", "spot", self.given.spot),
            *risk_factors("vega", "v0", self.given.v0, squared=True, is_state=True),
            *risk_factors("rho", "rate", self.given.rate),
        ]

    def scatter(self, normals: Array, years: float) -> Array:
        level = max(self.variance_level, 1e-6)
        deviation = np.sqrt([level * years, min(self.given.vol_of_vol**2 * years / level, 0.25)])
        return column(self.start, normals) * np.exp(column(deviation, normals) * normals)

    def bursts(self, years: float) -> Array:
        spread = self.given.vol_of_vol**2 * years * exprel(-2 * self.given.kappa * years)  # about Var v / E v
        return np.array([[0, _BURST]]) if spread > _SWITCH * self.variance_level else super().bursts(years)

    def expected_variance(self, horizon: float) -> str:
        kappa, theta, left = max(self.given.kappa, 1e-6), self.given.theta, f"max({horizon!r} - t, 0)"
        reverting = f"((1 - exp(-{kappa!r} * {left})) / {kappa!r})"
        return f"v * {reverting} + max({theta!r} * ({left} - {reverting}), 0)"

    def log_moments(self, years: float) -> tuple[Array, Array]:
        level = self.variance_level
        return np.array([self.carry(0, years).item() / years - level / 2]), np.array([[level]])

    def coefficients(self, start: float, end: float, coordinates: Sequence[Array]) -> Coefficients:
        given, variance = self.given, coordinates[1]
        carry = self.carry(start, end).item() / (end - start) - self.fx_drags.item() * np.sqrt(np.abs(variance))
        drift = [carry - variance / 2, given.kappa * (given.theta - variance)]
        together = given.rho * given.vol_of_vol * variance
        return Coefficients(drift, [[variance, together], [together, given.vol_of_vol**2 * variance]])

    def envelope(self, time: float, deviations: float) -> tuple[Array, Array]:
        """√v is nearly normal. The spot's far tails are reached with the variance high on the way."""
        given = self.given
        reverting = time * float(exprel(-given.kappa * time))
        integrated = given.theta * time + (given.v0 - given.theta) * reverting
        root = sqrt(given.theta + (given.v0 - given.theta) * exp(-given.kappa * time))
        root_deviation = given.vol_of_vol * sqrt(reverting) / 2
        raised = (root + max(deviations - 1, 0) / 2 * root_deviation) ** 2 - root**2
        mean = log(given.spot) + self.carry(0, time).item() - integrated / 2
        reach = deviations * sqrt(integrated + raised * time / 16)
        low, high = max(root - deviations * root_deviation, 0), root + deviations * root_deviation
        return np.array([mean - reach, low**2]), np.array([mean + reach, high**2])

    def invariant(self, uniforms: Array, years: float) -> Measure:
        self._require_stationary()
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
            return power * self.carry(0, 1).item()
        if discriminant < 0 or pull + sqrt(discriminant) <= 0:
            return np.inf
        weight = power * (power - 1) / (pull + sqrt(discriminant))
        return power * self.carry(0, 1).item() + given.kappa * given.theta * weight
