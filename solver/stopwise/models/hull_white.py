"""Gaussian short rates with one or more factors, fitted to today's curve and simulated exactly.

The short rate is f(0, t) + Σ x_i, with dx_i = (Σ_j y_ij(t) - a_i x_i) dt + σ_i(t) dW_i and y(t) = Cov x(t).
Then P(t, T) = P(0, T) / P(0, t) exp(-B·x - B·y B / 2), with B_i = (1 - exp(-a_i (T - t))) / a_i. The numeraire rolls
from date to date in the bond that matures on the next one, so a step's deflator is that bond's price.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import exprel

from stopwise import spec
from stopwise.arrays import Array, Value, column, mix
from stopwise.market.clock import Clock
from stopwise.market.cubes import CubeQuotes, TradeCube
from stopwise.market.curves import Accrual, rate_curve, volatility_steps
from stopwise.market.durations import bond_duration
from stopwise.market.lists import each
from stopwise.market.request_times import abridged
from stopwise.market.shifts import RiskFactor, quotes_factor, risk_factors
from stopwise.market.swaps import Swap
from stopwise.market.swaption_calibration import TOLERANCE, QuotedExpiry, bootstrap, by_expiry, misses
from stopwise.models.capabilities import Exact, Sampled, ShortRate
from stopwise.models.diffusion import LINEAR, Coefficients, Diffusion
from stopwise.models.hull_white_moments import Moments
from stopwise.models.inputs import correlation_matrix, square_root
from stopwise.models.protocol import Lines, Moved, Transition
from stopwise.spec import invalid
from stopwise.spec.models import STEPS_HINT

_BLOCK_VALUES = 1 << 16
"""Bonds x paths that are held at once."""
_MOST_SWAPS = 256
"""Each grid and each batch of paths asks for the same dates, so their terms are kept."""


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


class HullWhite(Exact, Sampled, Diffusion, ShortRate):
    assets = 0
    positive = False

    def __init__(self, given: spec.HullWhite, clock: Clock) -> None:
        self.given, self.rate = given, rate_curve(given.rate, clock, "/model/rate")
        self.forward_rate = (
            None
            if given.forward_rate is None
            else rate_curve(given.forward_rate, clock, "/model/forward_rate", self.rate)
        )
        self.looks_ahead = bool(given.swaptions)
        self._misses: list[str] = []
        self.reading: CubeQuotes | None = None
        """Of a cube."""
        volatility = self._volatility(clock)
        count = max(len(value) if isinstance(value, list) else 1 for value in (given.mean_reversion, volatility))
        self.start, self.drivers, self.scales = np.zeros(count), count, (LINEAR,) * count
        reversions = [value for value, _ in each(given.mean_reversion, count, "/model/mean_reversion", "factors")]
        volatilities: list[tuple[float | spec.Curve, str]] = each(volatility, count, "/model/volatility", "factors")
        steps = [volatility_steps(value, clock, pointer) for value, pointer in volatilities]
        self.reversion = np.array(reversions, float)
        self.moments = Moments(self.reversion, steps, correlation_matrix(given.correlation, count))
        self._present_values: dict[Swap, tuple[Array, Array]] = {}
        self._swap_terms: dict[tuple[float, Swap, int], tuple[Array, Array]] = {}

    def _volatility(self, clock: Clock) -> float | spec.Curve | list[float | spec.Curve]:
        """As given, or as found from the quotes."""
        given = self.given
        if given.swaptions is None and given.volatility is not None:
            return given.volatility
        if given.swaptions is None or given.volatility is not None:
            raise invalid("/model/volatility", "Give either this field, or `swaptions` to find it from")
        if isinstance(given.mean_reversion, list):
            raise invalid("/model/mean_reversion", "Swaptions give the volatility of one factor: give one number")
        if isinstance(given.swaptions, TradeCube):
            return self._read_off(given.swaptions, given.mean_reversion, clock)
        if not isinstance(given.swaptions, list):
            raise invalid("/model/swaptions", "A cube is read for one trade at a time: here give a list of quotes")
        expiries = by_expiry(given.swaptions, self.rate, self.forward_rate, clock, "/model/swaptions")
        found = bootstrap(expiries, given.mean_reversion)
        found.refuse_too_low(TOLERANCE)
        self._misses = list(misses(found, TOLERANCE))
        return found.volatility

    def _read_off(self, cube: TradeCube, reversion: float, clock: Clock) -> spec.Curve:
        """A cube serves many trades, so what the steps cannot meet of it is a warning."""
        self.reading = cube.read(self.rate, self.forward_rate, clock)
        found = bootstrap(
            [QuotedExpiry(each.expiry, each.expiry, [each]) for each in self.reading.swaptions], reversion
        )
        if missed := [f"{x.expiry:.4g}" for x in found.too_low if found.fitted[x] - x.volatility > TOLERANCE]:
            self._misses = [
                f"/model/swaptions: the volatility falls faster than this mean reversion allows, so the model is above "
                f"the trade's co-terminals that expire at {abridged(missed)}."
            ]
        return found.volatility

    def warnings(self) -> list[str]:
        if self.factors == 1 or isinstance(self.given.mean_reversion, list):
            return self._misses
        read = f"this list is read as {self.factors} factors with one mean reversion, all moving rates at once"
        return [f"/model/volatility: {read}. {STEPS_HINT}."]

    def started_earlier(self, years: float) -> "HullWhite":
        earlier = copy(self)
        earlier.moments, earlier._swap_terms = replace(self.moments, age=years), {}
        return earlier

    def transition(self, start: float, end: float, horizon: float) -> Transition:
        years, variance = end - start, self.moments.covariance(start)
        decay, duration = np.exp(-self.reversion * years), bond_duration(self.reversion, years)
        log_bond = float(-self.discounting.between(start, end) - duration @ variance @ duration / 2)
        root = square_root(self.moments.step_covariance(start, end))
        return ForwardStep(decay, decay * (variance @ duration), root, duration, log_bond)

    @property
    def breaks(self) -> list[float]:
        """With mean reversion it matters when variance arrives, so a mean volatility across a step will not do."""
        return self.moments.starts[1:]

    @cached_property
    def turns(self) -> list[float]:
        return self.breaks

    def curves(self) -> list[Accrual]:
        return [self.rate, *self.moments.total_variances()]

    def risk_factors(self) -> list[RiskFactor]:
        given = self.given
        vegas = (
            [quotes_factor(self.reading or given.swaptions)]
            if given.swaptions
            else risk_factors("vega", "volatility", given.volatility, self.factors)
        )
        forwards = (
            [] if given.forward_rate is None else risk_factors("forward_curve", "forward_rate", given.forward_rate)
        )
        buckets = (bucket for factor in forwards for bucket in factor.buckets())
        return [*vegas, *risk_factors("rho", "rate", given.rate), *buckets]

    def scatter(self, normals: Array, years: float) -> Array:
        return mix(square_root(self.moments.covariance(years)), normals)

    def bond(self, time: Value, maturity: Value, state: Array) -> Value:
        durations, convexity = self._bond_terms(time, np.asarray(maturity, float) - time)
        slopes = (-durations).astype(state.dtype)
        exponent = slopes[0] * state[0]
        for slope, factor in zip(slopes[1:], state[1:], strict=False):
            exponent += slope * factor
        exponent += np.asarray(self.rate.at(time) - self.rate.at(maturity) - convexity, state.dtype)
        return np.exp(exponent, out=exponent if exponent.ndim else None)

    def swap(self, time: float, swap: Swap, first: int, state: Array) -> Array:
        """One weighted sum of bonds, Σ w exp(-B·x), with each date's bond taken once."""
        if (key := (time, swap, first)) not in self._swap_terms:
            if len(self._swap_terms) >= _MOST_SWAPS:
                self._swap_terms.clear()
            self._swap_terms[key] = self._terms_of_swap(*key)
        weights, slopes = self._swap_terms[key]
        factors = state[: self.factors].reshape(self.factors, -1)
        return _sum_of_exponentials(weights, slopes, factors).reshape(state.shape[1:])

    def _terms_of_swap(self, time: float, swap: Swap, first: int) -> tuple[Array, Array]:
        """w [bond] and -B [bond, factor]."""
        if swap not in self._present_values:
            self._present_values[swap] = swap.present_values(self.rate, self.forward_rate)
        values, openings = self._present_values[swap]
        durations, convexity = self._bond_terms(time, swap.dates[first:] - time)
        growth = np.exp(self.rate(time) - convexity)
        weights = values[first:] * growth
        weights[0] = openings[first] * growth[0]
        return weights, -durations.T

    @property
    def known_rates(self) -> Accrual | None:
        return self.rate if self.moments.vanishes else None

    @property
    def hidden_factors(self) -> dict[str, int]:
        return {f"rate factor {row}": row for row in range(self.factors)}

    def log_moments(self, years: float) -> tuple[Array, Array]:
        return np.zeros(0), np.eye(0)

    def lines(self, time: float, years: float, normals: Array) -> Lines:
        """The factors move as they most likely do for each move of their sum."""
        with_sum = self.moments.covariance(years).sum(1) + 1e-10
        factors = np.outer(with_sum / np.sqrt(with_sum.sum()), normals)
        return {"the short rate": (self.rate.between(time, time + 1e-6) / 1e-6 + factors.sum(0), factors)}

    def coefficients(self, start: float, end: float, coordinates: Sequence[Array]) -> Coefficients:
        """Less their means, the factors are plain Ornstein-Uhlenbeck processes."""
        drift = [-reversion * each for reversion, each in zip(self.reversion, coordinates, strict=True)]
        return Coefficients(drift, self.moments.mean_speed(start, end).tolist(), coordinates)

    def envelope(self, time: float, deviations: float) -> tuple[Array, Array]:
        reach = deviations * np.sqrt(self.moments.widest_variances(time))
        return -reach, reach

    def origin(self, time: float) -> Array:
        """E x, which starts from 0 at time 0."""
        return self._since_today(self.moments.mean(time)[0], time)

    def origins(self, times: Array) -> Array:
        return self._since_today(self.moments.means(times)[0], times[:, None]).T

    def _since_today(self, means: Array, times: Value) -> Array:
        return means - np.exp(-self.reversion * times) * self.moments.mean(0.0)[0] if self.moments.age else means

    def deferrals(self, times: Array, paid_at: Array, coordinates: Array) -> Array:
        durations = bond_duration(self.reversion, (paid_at - times)[:, None])
        shift = self.origins(times).T + np.vecdot(self.moments.covariances(times), durations[:, None]) / 2
        exponents = -durations @ coordinates - np.vecdot(durations, shift)[:, None]
        return super().deferrals(times, paid_at, coordinates) * np.exp(exponents)

    def accrued_rates(self, times: Array) -> Array:
        """The curve's, and ∫ Σ E x, which is what keeps the bonds' prices on the curve."""
        accrued = super().accrued_rates(times) + self.moments.means(times)[1]
        if self.moments.age:
            mean, accrued_mean = self.moments.mean(0.0)
            accrued -= accrued_mean + times * (exprel(-self.reversion * times[:, None]) @ mean)
        return accrued

    def _bond_terms(self, time: Value, years: Array) -> tuple[Array, Array]:
        """B [factor, ...] and B·y B / 2 [...], for bonds with so many years to run."""
        durations = bond_duration(self.reversion.reshape(-1, *[1] * years.ndim), years)
        covariance = self.moments.covariances(time) if np.ndim(time) else self.moments.covariance(time)
        return durations, np.einsum("i...,...ij,j...->...", durations, covariance, durations) / 2


def _sum_of_exponentials(weights: Array, slopes: Array, points: Array) -> Array:
    """weights · exp(slopes @ points), in the points' precision, and in blocks that stay in the cache."""
    weights, slopes = weights.astype(points.dtype, copy=False), slopes.astype(points.dtype, copy=False)
    width = max(_BLOCK_VALUES // len(weights), 1)

    def block(part: Array) -> Array:
        exponents = slopes * part if len(part) == 1 else slopes @ part
        return np.dot(weights, np.exp(exponents, out=exponents))

    if points.shape[1] <= width:
        return block(points)
    return np.concatenate([block(points[:, first : first + width]) for first in range(0, points.shape[1], width)])
