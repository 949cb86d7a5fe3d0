"""A trade's own model of its assets, joined with the random rates that discount it and that its assets grow at.

It is the joint model as that trade sees it: under the measure of the currency that it pays in, with no other factors.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from stopwise.arrays import Array, Value, column, mix
from stopwise.market.clock import distinct
from stopwise.market.curves import Accrual
from stopwise.market.durations import bond_duration
from stopwise.market.shifts import RiskFactor
from stopwise.models.capabilities import Correlated, Dividends, Sampled
from stopwise.models.diffusion import LINEAR, Coefficients, Diffusion
from stopwise.models.inputs import square_root
from stopwise.models.protocol import Lines, Model, Moved, Transition
from stopwise.risk.netting.joint import Joint
from stopwise.risk.netting.paths import indices_on


@dataclass(frozen=True)
class HybridStep(Transition):
    """The assets' own move, from the first normals. The rest complete the rates' factors and their integrals."""

    own: Transition
    factors: int
    drivers: int
    """The assets' model has so many of each."""
    carry: Array
    mean: Array
    root: Array
    """The rates' factors, and then each one's integral, are carry x + mean + root Z."""
    growth: Array
    """[asset, or last the discount, rate factor]: the sign with which each integral enters its logarithm."""

    def shocks(self, normals: Array) -> Array:
        noise = mix(self.root, normals) + column(self.mean, normals)
        return np.concatenate([noise, self.own.shocks(normals[: self.drivers])])

    def apply(self, factors: Array, shocks: Array) -> Moved:
        count = len(self.mean)
        moved = self.own.apply(factors[: self.factors], shocks[count:])
        rates = mix(self.carry, factors[self.factors :]) + shocks[:count]
        *growth, discount = np.exp(mix(self.growth, rates[count // 2 :]))
        assets = [*(moved.factors[: len(growth)] * growth), *moved.factors[len(growth) :]]
        state = np.array(np.broadcast_arrays(*assets, *rates[: count // 2]))
        return moved._replace(factors=state, discount=moved.discount * discount)


class Hybrid(Diffusion, Sampled, Dividends):
    """The joint factors are those of the assets' model, and then those of each of the `currencies`."""

    steady = False

    def __init__(self, own: Model, joint: Joint, on: tuple[str, ...], currency: str) -> None:
        assert isinstance(own, Diffusion)
        self.own, self.joint, self.on, self.currency = own, joint, on, currency
        self.currencies = currencies = joint.touching(on, currency)
        self._rows = np.concatenate([joint.rows[name] for name in currencies])
        self._names = [name for name in currencies for _ in joint.rows[name]]
        self._reversions = np.concatenate([joint.rates[name].reversion for name in currencies])
        signs = [*(joint.grows_with(asset) for asset in on), {currency: -1}]
        self._growth = np.array([[each.get(name, 0) for name in self._names] for each in signs], float)
        self.start = np.append(own.start, np.zeros(len(self._rows)))
        self.assets, self.positive, self.observables = own.assets, own.positive, own.observables
        self.rate, self.spread, self.jumps, self.jump_times = own.rate, own.spread, own.jumps, own.jump_times
        self.scales, self.drivers = own.scales + (LINEAR,) * len(self._rows), own.drivers + 2 * len(self._rows)
        self.seasonal, self.dividend_times = own.seasonal, own.dividend_times if isinstance(own, Dividends) else ()
        self.proportional_dividends = isinstance(own, Dividends) and own.proportional_dividends

    @property
    def longest_step(self) -> float | None:
        return self.own.longest_step

    @cached_property
    def breaks(self) -> list[float]:
        """Correlations need each volatility to be constant over a step."""
        models = [self.own, *(self.joint.assets[pair] for pair in self.joint.pairs.values())]
        curves = [curve for model in models for curve in getattr(model, "variances", [])]
        steps = (time for name in self.currencies for time in self.joint.rates[name].breaks)
        return distinct([*self.own.breaks, *steps, *(time for curve in curves for time in curve.times[1:-1])])

    def _quantos(self, start: float, end: float) -> Array:
        """The drift of each rate factor's W: minus its covariance with its currency's price in the one that is paid."""
        joint, span, drifts = self.joint, np.array([start, end]), np.zeros(len(self._rows))
        for currency, pair in joint.pairs.items():
            signs = np.array([(name == currency) - (self.currency == currency) for name in self._names])
            drifts -= signs * joint.volatility(pair, span) * joint.correlation[joint.rows[pair]][:, self._rows].sum(0)
        return drifts

    def _volatilities(self, start: float, end: float) -> Array:
        speeds = (self.joint.rates[name].moments.mean_speed(start, end) for name in self.currencies)
        return np.sqrt(np.concatenate([each.diagonal() for each in speeds]))

    def _means(self, times: Array) -> tuple[Array, Array]:
        """[time, rate factor]: each one's mean under its own currency's measure, and its share of their integral."""
        means = [self.joint.rates[name].moments.means(times) for name in self.currencies]
        shares = [np.outer(accrued / factors.shape[1], np.ones(factors.shape[1])) for factors, accrued in means]
        return np.hstack([factors for factors, _ in means]), np.hstack(shares)

    def transition(self, start: float, end: float, horizon: float) -> Transition:
        joint, count = self.joint, len(self._rows)
        gaussian = joint.gaussian([start, end])
        driven = np.concatenate([joint.rows[asset] for asset in self.on])
        rows = np.concatenate([self._rows, joint.factors + self._rows])
        covariance, drift = np.zeros((gaussian.rows, gaussian.rows)), np.zeros(2 * count)
        for step in range(int(indices_on(gaussian.times, start)), len(gaussian.times) - 1):
            carry, (early, late) = gaussian.carries[step].astype(float), gaussian.times[step : step + 2]
            covariance = carry @ covariance @ carry.T + gaussian.covariances[step]
            drift = carry[np.ix_(rows, rows)] @ drift + gaussian.responses[step, rows] * np.tile(
                self._quantos(early, late), 2
            )
        mixing = (
            self.own.correlator(np.eye(self.own.drivers)) if isinstance(self.own, Correlated) else np.eye(len(driven))
        )
        with_own = covariance[np.ix_(rows, driven)] @ np.linalg.pinv(mixing[: len(driven)]).T / np.sqrt(end - start)
        root = np.hstack([with_own, square_root(covariance[np.ix_(rows, rows)] - with_own @ with_own.T)])
        years = end - start
        carry = np.vstack([np.diag(np.exp(-self._reversions * years)), np.diag(bond_duration(self._reversions, years))])
        factors, integrals = self._means(np.array([start, end]))
        mean = drift + np.append(factors[1], integrals[1] - integrals[0]) - carry @ factors[0]
        own = self.own.transition(start, end, horizon)
        return HybridStep(own, self.own.factors, self.own.drivers, carry, mean, root, self._growth)

    def coefficients(self, start: float, end: float, coordinates: Sequence[Array]) -> Coefficients:
        """A rate's coordinate is its factor less its mean under its own currency's measure."""
        size, joint = self.own.factors, self.joint
        own, rates = self.own.coefficients(start, end, coordinates[:size]), coordinates[size:]
        volatilities = self._volatilities(start, end)
        means = np.diff(self._means(np.array([start, end]))[1], axis=0)[0] / (end - start)
        drift = list(own.drift)
        for asset, signs in enumerate(self._growth[:-1]):
            drift[asset] = drift[asset] + sum(
                sign * (rate + mean) for sign, rate, mean in zip(signs, rates, means, strict=True) if sign
            )
        quantos = volatilities * self._quantos(start, end)
        drift += [quanto - speed * rate for quanto, speed, rate in zip(quantos, self._reversions, rates, strict=True)]
        # A hidden factor of an asset moves with a rate as far as it moves with the spot.
        spots = range(size) if self.assets > 1 else [0] * size
        across = [
            [
                own.covariance[row][spot] / (np.sqrt(np.abs(own.covariance[spot][spot])) + 1e-150) * each
                for each in volatilities * joint.with_spot(self.on[spot])[self._rows]
            ]
            for row, spot in enumerate(spots)
        ]
        among = (joint.correlation[np.ix_(self._rows, self._rows)] * np.outer(volatilities, volatilities)).tolist()
        covariance: list[Any] = [[*mine, *theirs] for mine, theirs in zip(own.covariance, across, strict=True)]
        covariance += [[*theirs, *mine] for theirs, mine in zip(zip(*across, strict=True), among, strict=True)]
        discounts = [*np.zeros(size), *(-sign * rate for sign, rate in zip(self._growth[-1], rates, strict=True))]
        return Coefficients(drift, covariance, discounts)

    def origin(self, time: float) -> Array:
        return np.append(self.own.origin(time) + np.zeros(self.own.factors), self._means(np.array([time]))[0])

    def accrued_rates(self, times: Array) -> Array:
        return np.asarray(self.own.accrued_rates(times) - self._means(times)[1] @ self._growth[-1])

    def envelope(self, time: float, deviations: float) -> tuple[Array, Array]:
        """A rate's integral varies by under its own deviation times the years over √3, which widens a spot's."""
        low, high = self.own.envelope(time, deviations)
        reach = np.concatenate([self.joint.rates[name].envelope(time, deviations)[1] for name in self.currencies])
        added = np.pad(np.abs(self._growth[:-1]) @ reach * time / np.sqrt(3), (0, len(low) - self.assets))
        return np.append(low - added, -reach), np.append(high + added, reach)

    def trend(self, time: float) -> Array:
        return np.append(self.own.trend(time), np.zeros(len(self._rows)))

    @property
    def trend_turns(self) -> list[float]:
        return self.own.trend_turns

    def bond(self, time: Value, maturity: Value, state: Array) -> Value:
        if self.currency not in self.currencies:
            return self.own.bond(time, maturity, state)
        first = self.own.factors + self._names.index(self.currency)
        return self.joint.rates[self.currency].bond(time, maturity, state[first:])

    def deferrals(self, times: Array, paid_at: Array, coordinates: Array) -> Array:
        known = self.own.deferrals(times, paid_at, coordinates)
        if self.currency not in self.currencies:
            return known
        rates, first = self.joint.rates[self.currency], self.own.factors + self._names.index(self.currency)
        spread = np.exp(self.spread.at(times) - self.spread.at(paid_at))[:, None]
        return np.asarray(spread * rates.deferrals(times, paid_at, coordinates[first : first + rates.factors]))

    @property
    def known_rates(self) -> Accrual | None:
        return None if self.currency in self.currencies else self.rate

    def scatter(self, normals: Array, years: float) -> Array:
        assert isinstance(self.own, Sampled)
        reach = np.concatenate([self.joint.rates[name].envelope(years, 1)[1] for name in self.currencies])
        rates = column(reach, normals) * normals[self.own.drivers : self.own.drivers + len(reach)]
        return np.concatenate([self.own.scatter(normals[: self.own.drivers], years), rates])

    def curves(self) -> list[Accrual]:
        return self.own.curves()

    def risk_factors(self) -> list[RiskFactor]:
        return self.own.risk_factors()

    def log_moments(self, years: float) -> tuple[Array, Array]:
        return self.own.log_moments(years)

    def lines(self, time: float, years: float, normals: Array) -> Lines:
        lines = self.own.lines(time, years, normals).items()
        return {name: (along, np.pad(factors, ((0, len(self._rows)), (0, 0)))) for name, (along, factors) in lines}

    def dividends_on(self, time: float) -> Hashable:
        assert isinstance(self.own, Dividends)
        return self.own.dividends_on(time)

    def ex_dividend(self, time: float, factors: Array) -> Array:
        assert isinstance(self.own, Dividends)
        return self.own.ex_dividend(time, factors)
