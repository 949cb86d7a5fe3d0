"""Quoted European swaptions: Bachelier's price, and that under one-factor Hull-White by Jamshidian's argument (1989).

Under the forward measure of the expiry, the factor is x = s Z with Z standard normal, and the swap is worth
Σ w_j exp(-b_j Z - b_j² / 2), where w_j is a flow's value today and b_j = B_j s. If that is 0 at Z = z, the payer
swaption is worth Σ w_j Φ(-z - b_j). So the price depends on the volatilities through the deviation s alone.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from math import exp, inf, log, pi, sqrt
from typing import NamedTuple

import numpy as np
from scipy.special import exprel, ndtr

from stopwise.arrays import LARGEST_EXPONENT, TINY, Array
from stopwise.market.black import bachelier, black
from stopwise.market.clock import SAME_TIME, Clock
from stopwise.market.curves import Accrual
from stopwise.market.durations import bond_duration
from stopwise.market.roots import implied_volatility
from stopwise.market.swaps import Legs, Swap
from stopwise.spec import SwaptionQuote, invalid
from stopwise.spec.rates import LARGEST_USUAL_VOLATILITY

_FURTHEST = 8.0
"""In deviations of the swap rate. An option further from the money has no time value that floating point can see."""
_FAR = 40.0
"""Beyond so many deviations the normal law is 0 in floating point."""
_LEAST_SPREAD = 1e-12
"""Of the swap rate at the expiry. The price is a difference of flows near 1, so below this it is mostly rounding."""


class ForwardSwap(NamedTuple):
    """What a European swaption enters: a payer's swap, from one of its dates on."""

    expiry: float
    floating: Swap
    """With no fixed leg."""
    accruals: Array
    """What the fixed leg pays on each date at a rate of 1."""
    coupons: Array | None
    """What the fixed leg pays on each date at its own rates. None if it is at the money."""
    first: int
    length: float
    """In years: of the swap whose largest notional is lent for as long in all."""

    @staticmethod
    def of_entries(
        legs: Legs, notionals: list[float], rates: list[float] | None, entries: list[tuple[float, int]]
    ) -> "list[ForwardSwap]":
        """Each entry is an expiry, and a place among the legs' shared boundaries. One into no notional is dropped."""
        count, lent = len(notionals), np.abs(notionals)
        free, unit, own = (
            Swap.of(legs, lent.tolist(), each, "/contract")
            for each in ([0.0] * count, [1.0] * count, rates or [0.0] * count)
        )
        flows = free, free.paid - unit.paid, free.paid - own.paid if rates else None
        years = lent * np.diff(legs.fixed.times)
        return [
            ForwardSwap(expiry, *flows, free.entries[place], float(years[period:].sum() / lent[period:].max()))
            for expiry, place in entries
            if lent[(period := legs.shared[place][0]) :].any()
        ]


@dataclass(frozen=True, eq=False)
class EuropeanSwaption:
    """Of the payer and the receiver, the one that is out of the money."""

    pointer: str
    expiry: float
    strike: float
    forward: float
    annuity: float
    years: Array
    """From the expiry to each of the swap's dates."""
    values: Array
    """Today's, of the payer's flows on those dates."""
    fixed: Array
    """Today's value of the fixed leg's flows, at a rate of 1."""
    volatility: float = 0.0
    """The normal one that its quote comes to."""
    field: str = ""
    """The pointer to the number that quotes it."""

    @staticmethod
    def of(
        given: SwaptionQuote, rate: Accrual, forward_rate: Accrual | None, clock: Clock, pointer: str
    ) -> "EuropeanSwaption":
        expiry = clock.time(given.expiry, pointer + "/expiry")
        legs = Legs.of(given.schedule, given.day_count, given.floating, clock, pointer)
        if not SAME_TIME < expiry <= min(legs.fixed.times[0], legs.floating.times[0]) + SAME_TIME:
            raise invalid(pointer + "/expiry", "The expiry must lie after today, and no later than the swap's start")
        (swap,) = ForwardSwap.of_entries(legs, [1.0] * len(legs.fixed.accruals), None, [(expiry, 0)])
        swaption = EuropeanSwaption.on(swap, rate, forward_rate, pointer)
        swaption = swaption if given.strike is None else swaption.struck(given.strike)
        swaption = swaption.quoted(given.kind, given.value, given.shift, given.side == "receiver")
        if given.price and swaption.volatility > LARGEST_USUAL_VOLATILITY and not given.high_volatility:
            detail = f"This is a normal volatility of {swaption.volatility:g}. A price is a share of the notional"
            raise invalid(pointer + "/price", detail + '. If it is meant, add "high_volatility": true to the quote')
        if abs(swaption.strike - swaption.forward) > _FURTHEST * swaption.volatility * sqrt(expiry):
            detail = f"This is too far from the swap rate, {swaption.forward:.6g}, for the option to have a volatility"
            raise invalid(pointer + "/strike", detail + ": 0.05 is 5%")
        return swaption

    @staticmethod
    def on(swap: ForwardSwap, rate: Accrual, forward_rate: Accrual | None, pointer: str) -> "EuropeanSwaption":
        """Not yet quoted. Rates that step count as the one rate that is worth as much."""
        first, dates = swap.first, swap.floating.dates[swap.first :]
        for name, curve in (("rate", rate), ("forward_rate", forward_rate)):
            if curve and np.abs(curve.at(dates)).max() > LARGEST_EXPONENT:
                raise invalid(
                    f"/model/{name}", "By the swap's end the discount factor leaves floating point: 0.05 is 5%"
                )
        floating, openings = swap.floating.present_values(rate, forward_rate)
        floating, discounts = floating[first:], np.exp(-rate.at(dates))
        floating[0], discounts[0] = openings[first], 0.0  # what is paid on the first date is for the period before
        annuity = float((fixed := swap.accruals[first:] * discounts).sum())
        forward = float(floating.sum()) / annuity
        strike = forward if swap.coupons is None else float(swap.coupons[first:] @ discounts) / annuity
        years, values = dates - swap.expiry, floating - strike * fixed
        return EuropeanSwaption(pointer, swap.expiry, strike, forward, annuity, years, values, fixed)

    def struck(self, strike: float) -> "EuropeanSwaption":
        return replace(self, strike=strike, values=self.values + (self.strike - strike) * self.fixed)

    def quoted(self, kind: str, value: float, shift: float, receiver: bool = False) -> "EuropeanSwaption":
        """`receiver` is the side that a price is for."""
        pointer, forward, strike = f"{self.pointer}/{kind}", self.forward + shift, self.strike + shift
        if kind == "black_volatility":
            if min(forward, strike) <= 0:
                detail = (
                    f"The swap rate is {self.forward:.6g} and the strike {self.strike:.6g}: both must be above -shift"
                )
                raise invalid(pointer, detail)
            value = self.implied(self.black(value * sqrt(self.expiry), shift))
        elif kind == "price":
            intrinsic = self.annuity * max(strike - forward if receiver else forward - strike, 0)
            if value <= intrinsic:
                raise invalid(pointer, f"This is no more than the option's value with no volatility, {intrinsic:.6g}")
            value = self.implied(value - intrinsic)
        if value * sqrt(self.expiry) < _LEAST_SPREAD:
            raise invalid(pointer, "This is too small to show in the option's price: 0.01 is 1%")
        return replace(self, volatility=value, field=pointer)

    def price(self, reversion: float, deviation: float) -> float:
        """Under Hull-White, where the factor has this standard deviation at the expiry."""
        if deviation <= 0:
            return 0.0
        return self.jamshidian(deviation * self.years * exprel(-reversion * self.years))

    def jamshidian(self, loadings: Array) -> float:
        """The price, from each flow's b."""
        return self._price_at(self._break_even(loadings), loadings)

    def bachelier(self, volatility: float) -> float:
        deviation = volatility * sqrt(self.expiry)
        return self.annuity * bachelier(self.strike - self.forward, deviation) if deviation else 0.0

    def black(self, deviation: float, shift: float) -> float:
        """The price, where the log of the swap rate plus the shift has this deviation at the expiry."""
        lower, higher = sorted((self.forward + shift, self.strike + shift))
        return self.annuity * float(black(lower, higher, deviation)) if deviation else 0.0

    def implied(self, price: float) -> float:
        """The normal volatility that gives this price."""
        if self.strike == self.forward:
            return price / self.bachelier(1.0)

        def price_and_vega(volatility: float) -> tuple[float, float]:
            distance = (self.strike - self.forward) / (volatility * sqrt(self.expiry))
            vega = self.annuity * sqrt(self.expiry / (2 * pi)) * exp(-distance * distance / 2)
            return self.bachelier(volatility), vega

        found = implied_volatility(price_and_vega, price, self.volatility or LARGEST_USUAL_VOLATILITY)
        return found if found < inf else 0.0

    def deviation(self, reversion: float) -> float | None:
        """The factor's deviation at which the model gives the quoted price. None if no deviation is large enough."""
        durations, z = bond_duration(reversion, self.years), 0.0

        def price_and_vega(deviation: float) -> tuple[float, float]:
            nonlocal z
            z = self._break_even(loadings := deviation * durations, z)
            densities = np.exp(-((z + loadings) ** 2) / 2) / sqrt(2 * pi)
            return self._price_at(z, loadings), -float(self.values @ (durations * densities))  # it is stationary in z

        slope = abs(float(self.values @ durations)) / self.annuity
        guess = self.volatility * sqrt(self.expiry) / max(slope, 1e-6)
        found = implied_volatility(price_and_vega, self.bachelier(self.volatility), guess)
        return found if found < inf else None

    def _price_at(self, z: float, loadings: Array) -> float:
        side = 1.0 if self.strike >= self.forward else -1.0
        return max(side * float(self.values @ ndtr(-side * (z + loadings))), 0.0)

    @cached_property
    def _sides(self) -> Array:
        """What the payer receives and pays, as two rows."""
        return np.maximum([self.values, -self.values], 0)

    def _break_even(self, loadings: Array, z: float = 0.0) -> float:
        """From a first z, by Newton's method on the log of what is received over what is paid: nearly a line."""
        receives, pays = (sides := self._sides).sum(1).tolist()
        if not (receives and pays):
            return -_FAR if receives else _FAR
        for _ in range(50):
            exponents = -loadings * (z + loadings / 2)
            terms = sides * np.exp(np.maximum(exponents - exponents.max(), -600))
            (received, paid), (received_slope, paid_slope) = terms.sum(1).tolist(), (terms @ loadings).tolist()
            slope = max(paid_slope / paid - received_slope / received, TINY)
            step = min(max(z - log(received / paid) / slope, -_FAR - loadings[-1]), _FAR) - z
            z += step
            if abs(step) < 1e-5:  # the next step is about its square, and the price is stationary in z
                break
        return z
