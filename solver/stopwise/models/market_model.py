"""The market model: simple forward rates that are lognormal once displaced (Brace, Gatarek and Musiela; Jamshidian).

Over the period from T_j to T_j+1, of length δ, the forward F grows money by G = 1 + δ F. The factors are Y = δ (F + d).
Under the measure of the account that rolls from each date to the next, a forward that has not fixed follows

    dY_j / Y_j = λ_j · Σ λ_i Y_i / G_i dt + λ_j · dW,        over the forwards i ≤ j that have not fixed.

A bond between two dates is a fixed multiple of the line between theirs. That leaves no arbitrage (Schlögl 2002), and
the multiple fits today's curve.
"""

from bisect import bisect_right
from copy import copy
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from math import exp, sqrt

import numpy as np
from scipy.fft import idct

from stopwise import spec
from stopwise.arrays import Array, Value, column, mix
from stopwise.market.clock import SAME_TIME, Clock, distinct
from stopwise.market.curves import Accrual, combined, rate_curve
from stopwise.market.lists import each
from stopwise.market.shifts import RiskFactor, risk_factors
from stopwise.market.swaps import Swap
from stopwise.models.capabilities import ForwardRates, Sampled, TimeStepped
from stopwise.models.protocol import Lines, Model, Moved, Transition
from stopwise.spec import invalid
from stopwise.spec.models import MAX_FORWARDS
from stopwise.spec.times import Time

_STEP_VARIANCE = 0.05
"""The most that a logarithm gains in one step. The bias of so long a step is measured, and is mostly under 0.01%."""


@dataclass(frozen=True)
class PredictorCorrector(Transition):
    """The drift is the mean of those before the step and after Euler's (Hunter, Jäckel, Joshi)."""

    model: "MarketModel"
    start: float
    end: float
    substeps: int

    @property
    def key(self) -> int:  # type: ignore[override]
        return self.substeps

    def shocks(self, normals: Array) -> Array:
        """The first normals give each driver's whole move, and the others the shape of its path."""
        drivers = self.model.loadings.shape[1]
        if self.substeps == 1:
            return normals[:drivers]
        by_shape = normals[: self.substeps * drivers].reshape(self.substeps, drivers, *normals.shape[1:])
        return np.asarray(idct(by_shape, axis=0, norm="ortho")).reshape(-1, *normals.shape[1:])

    def apply(self, factors: Array, shocks: Array) -> Moved:
        """A step is cut at the model's dates, and its parts share its shocks by their lengths."""
        model, ends = self.model, np.linspace(self.start, self.end, self.substeps + 1).tolist()
        discount: Value = 1.0
        for (start, end), normals in zip(pairwise(ends), np.split(shocks, self.substeps), strict=True):
            for earlier, later in pairwise(distinct([start, *(at for at in model.breaks if start < at < end), end])):
                discount = discount * model.deferred(earlier, later, factors)
                factors = self._within_a_period(
                    factors, earlier, later, normals * ((later - earlier) / sqrt(end - start))
                )
        return Moved(factors, discount)

    def _within_a_period(self, factors: Array, start: float, end: float, moves: Array) -> Array:
        """`moves` are those of the Brownian motions."""
        model, first = self.model, self.model.period(start) + 1
        moved = np.empty((model.factors, *np.broadcast_shapes(factors.shape[1:], moves.shape[1:])), factors.dtype)
        moved[:first], live = factors[:first], factors[first:]
        if count := len(live):
            covariance, rest = (end - start) * model.covariance[:count, :count], column(model.rest[first:], live)
            shares, euler = live / (live + rest), np.exp(mix(model.loadings[:count], moves))
            euler = euler * (live * np.exp(mix(covariance, shares) - column(covariance.diagonal() / 2, live)))
            correction = mix(covariance / 2, euler / (euler + rest) - shares)
            np.multiply(euler, np.exp(correction, out=correction), out=moved[first:])
        return moved


class MarketModel(TimeStepped, Sampled, ForwardRates):
    assets = 0
    positive = False
    substeps = 1

    def __init__(self, given: spec.MarketModel, clock: Clock) -> None:
        self.given, self._entries = given, _entries(given, clock)
        self.tenor = np.array([0.0, *clock.times(self._entries[1:], "/model/schedule")])
        if (lengths := np.diff(self.tenor)).min() <= SAME_TIME:
            raise invalid("/model/schedule", "The dates must rise")
        self.rate = _shifted(rate_curve(given.rate, clock, "/model/rate"), self.tenor, given.forward_shifts)
        self._bonds = np.exp(-self.rate.at(self.tenor))
        self.rest = 1 - lengths * given.displacement
        """G - Y, by period."""
        self.start = self._bonds[:-1] / self._bonds[1:] - self.rest
        _check_displacement(self.start / lengths, self.rest, given.displacement)
        steps = range(len(lengths))
        self.loadings = np.array([[row[min(k, len(row) - 1)] for row in given.volatility] for k in steps])
        """[whole periods until a forward fixes, driver]."""
        self.covariance = np.tril(self.loadings @ self.loadings.T)
        """Per year, of each forward's logarithm with those that fix no later."""
        self.drivers, self.nanoseconds = len(given.volatility), 3.0 * len(lengths)
        self._times: list[float] = self.tenor.tolist()

    def period(self, time: float) -> int:
        return min(max(bisect_right(self._times, time + SAME_TIME) - 1, 0), self.factors - 1)

    def transition(self, start: float, end: float, horizon: float) -> Transition:
        self._check_reach(end)
        return PredictorCorrector(self, start, end, self.substeps)

    @property
    def longest_step(self) -> float:
        return min(float(np.diff(self.tenor).max()), _STEP_VARIANCE / (float(self.covariance.max()) or 1e-9))

    def cut_finer(self, substeps: int, most: int) -> Model:
        finer = copy(self)
        finer.substeps, finer.drivers = substeps, most * self.loadings.shape[1]
        return finer

    @property
    def breaks(self) -> list[float]:
        return self._times[1:]

    def curves(self) -> list[Accrual]:
        return [self.rate]

    def risk_factors(self) -> list[RiskFactor]:
        count, levels = len(self.given.volatility), self.start / np.diff(self.tenor)
        vegas = (
            RiskFactor("vega", f"volatility[{row}]", max(loadings), ("model", "volatility"), row, count, signed=True)
            for row, loadings in enumerate(self.given.volatility)
        )
        path = "model", "forward_shifts"
        forward = partial(RiskFactor, "forward_deltas", path=path, count=self.factors, is_state=True)
        forwards = (
            forward(f"forward from {entry}", level, index=row, pillar=entry)
            for row, (entry, level) in enumerate(zip(self._entries, levels.tolist(), strict=False))
        )
        return [*vegas, *risk_factors("rho", "rate", self.given.rate), *forwards]

    def scatter(self, normals: Array, years: float) -> Array:
        return column(self.start, normals) * np.exp(mix(sqrt(years) * self.loadings, normals))

    def log_moments(self, years: float) -> tuple[Array, Array]:
        return np.zeros(0), np.eye(0)

    def lines(self, time: float, years: float, normals: Array) -> Lines:
        """The forwards that have not fixed move together, in proportion to themselves once displaced."""
        now, deviation = self.period(time), sqrt(max(self.covariance.diagonal().mean(), 1e-4) * years)
        factors = self.start[:, None] * np.exp(np.outer(np.arange(self.factors) >= now, deviation * normals))
        forward = (factors[now] + self.rest[now] - 1) / (self.tenor[now + 1] - self.tenor[now])
        return {"the period's own forward, with the later ones moved in proportion": (forward, factors)}

    @property
    def known_rates(self) -> Accrual | None:
        return None if self.loadings.any() else self.rate

    def bond(self, time: float, maturity: Value, state: Array) -> Value:
        maturities = np.asarray(maturity, float)
        if maturities.size == 1:
            return self._worth(time, maturities.ravel(), np.exp(-self.rate.at(maturities.ravel())), state)
        periods, shares, today = self._between(np.fmax(maturities, time))
        now, shape = self.period(time), state.shape[1:]
        growth = self.growth(state, now, periods.max() + 1)
        bonds = np.concatenate([np.ones((1, *shape)), 1 / np.cumprod(growth, axis=0)])
        first, last = (bonds[(periods - now + end, *np.indices(shape, sparse=True))] for end in (0, 1))
        scale = np.exp(-self.rate.at(maturities)) / today
        return (scale * (shares * first + (1 - shares) * last) / self._cash(time, state)).astype(state.dtype)

    def swap(self, time: float, swap: Swap, first: int, state: Array) -> Array:
        values, openings = swap.present_values(self.rate, None)
        return self._worth(time, swap.dates[first:], np.append(openings[first], values[first + 1 :]), state)

    def _worth(self, time: float, dates: Array, values: Array, state: Array) -> Array:
        """Of flows on these dates, from their values today, by Horner's rule in 1 / G."""
        (periods, shares, today), now = self._between(np.maximum(dates, time)), self.period(time)
        weights = np.bincount(periods - now, values * shares / today, periods.max() - now + 2)
        weights[1:] += np.bincount(periods - now, values * (1 - shares) / today)
        last, *earlier = weights[::-1].tolist()
        growth = self.growth(state, now, periods.max() + 1)
        total = np.full(state.shape[1:], last, state.dtype)
        for weight, each_growth in zip(earlier, growth[::-1], strict=True):
            total /= each_growth
            total += weight
        return total / self._cash(time, state)

    def growth(self, state: Array, first: int, last: int) -> Array:
        return state[first:last] + self.rest[first:last].astype(state.dtype).reshape(-1, *[1] * (state.ndim - 1))

    def _cash(self, time: float, state: Array) -> Array:
        """The value of 1 at `time`, in bonds that matured when its period began."""
        (now,), (share,), (today,) = (each.tolist() for each in self._between(np.array([time])))
        return exp(-self.rate(time)) / today * (share + (1 - share) / (state[now] + float(self.rest[now])))

    def _between(self, dates: Array) -> tuple[Array, Array, Array]:
        """Each date's period; the weight of the period's start in the line between its bonds; and that line today."""
        self._check_reach(float(dates.max()))
        periods = np.minimum(np.maximum(self.tenor.searchsorted(dates + SAME_TIME, "right") - 1, 0), self.factors - 1)
        shares = (self.tenor[periods + 1] - dates) / (self.tenor[periods + 1] - self.tenor[periods])
        return periods, shares, shares * self._bonds[periods] + (1 - shares) * self._bonds[periods + 1]

    def _check_reach(self, time: float) -> None:
        if time > self._times[-1] + SAME_TIME:
            ends = f"It ends at {self._entries[-1]}, and the contract needs rates until {time:g} years from now"
            raise invalid("/model/schedule", ends)


def _entries(given: spec.MarketModel, clock: Clock) -> list[Time]:
    """Today, and the schedule's later dates. The first period's rate is known, wherever that period began."""
    entries = clock.entries(given.schedule, "/model/schedule", with_start=True)
    later = [
        each for each, time in zip(entries, clock.times(entries, "/model/schedule"), strict=True) if time > SAME_TIME
    ]
    if not 0 < len(later) <= MAX_FORWARDS:
        raise invalid("/model/schedule", f"It needs 1 to {MAX_FORWARDS} dates after today, and has {len(later)}")
    return [0.0, *later]


def _shifted(curve: Accrual, tenor: Array, shifts: float | list[float]) -> Accrual:
    """The curve whose simple forwards between the dates are higher by the shifts."""
    sizes = np.array([size for size, _ in each(shifts, len(tenor) - 1, "/model/forward_shifts", "forwards")])
    if not sizes.any():
        return curve
    growth = np.exp([curve.between(*period) for period in pairwise(tenor.tolist())])
    added = np.log1p(np.maximum(np.diff(tenor) * sizes / growth, -0.999))
    return combined((1, curve), (1, Accrual(tuple(tenor.tolist()), (0.0, *added.cumsum().tolist()))))


def _check_displacement(displaced: Array, rest: Array, displacement: float) -> None:
    if not displaced.min() > 0:
        lowest = f"A forward of {displaced.min() - displacement:.4g} cannot be lognormal"
        raise invalid("/model/displacement", f"{lowest}: displace the forwards by more than that is below 0")
    if not rest.min() > 0:
        raise invalid("/model/displacement", "So large a displacement would let a bond be worth less than nothing")
