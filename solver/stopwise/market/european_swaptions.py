"""Quoted European swaptions: Bachelier's price, and that under one-factor Hull-White by Jamshidian's argument (1989).

Under the forward measure of the expiry, the factor is x = s Z with Z standard normal, and the swap is worth
Σ w_j exp(-b_j Z - b_j² / 2), where w_j is a flow's value today and b_j = B_j s. If that is 0 at Z = z, the payer
swaption is worth Σ w_j Φ(-z - b_j). So the price depends on the volatilities through the deviation s alone.
"""

from dataclasses import dataclass
from math import erfc, exp, pi, sqrt

import numpy as np
from scipy.special import exprel, ndtr

from stopwise.arrays import Array
from stopwise.market.clock import SAME_TIME, Clock
from stopwise.market.curves import Accrual
from stopwise.market.roots import rising_root
from stopwise.market.swaps import Legs, Swap
from stopwise.spec import SwaptionQuote, invalid

_FURTHEST = 8.0
"""In deviations of the swap rate. An option further from the money has no time value that floating point can see."""
_FAR = 40.0
"""Beyond so many deviations the normal law is 0 in floating point."""
_LARGEST_EXPONENT = 300
_LEAST_SPREAD = 1e-12
"""Of the swap rate at the expiry. The price is a difference of flows near 1, so below this it is mostly rounding."""


@dataclass(frozen=True, eq=False)
class EuropeanSwaption:
    """Of the payer and the receiver, the one that is out of the money."""

    pointer: str
    expiry: float
    volatility: float
    """As quoted."""
    strike: float
    forward: float
    annuity: float
    years: Array
    """From the expiry to each of the swap's dates."""
    values: Array
    """Today's, of the payer's flows on those dates."""

    @staticmethod
    def of(
        given: SwaptionQuote, rate: Accrual, forward_rate: Accrual | None, clock: Clock, pointer: str
    ) -> "EuropeanSwaption":
        expiry = clock.time(given.expiry, pointer + "/expiry")
        legs = Legs.of(given.schedule, given.day_count, given.floating, clock, pointer)
        if not SAME_TIME < expiry <= min(legs.fixed.times[0], legs.floating.times[0]) + SAME_TIME:
            raise invalid(pointer + "/expiry", "The expiry must lie after today, and no later than the swap's start")
        if given.normal_volatility * sqrt(expiry) < _LEAST_SPREAD:
            raise invalid(pointer + "/normal_volatility", "This is too small to show in the option's price: 0.01 is 1%")
        for name, curve in (("rate", rate), ("forward_rate", forward_rate)):
            if curve and np.abs(curve.at(np.array(legs.fixed.times))).max() > _LARGEST_EXPONENT:
                raise invalid(
                    f"/model/{name}", "By the swap's end the discount factor leaves floating point: 0.05 is 5%"
                )
        # The swap's flows are linear in its fixed rate.
        free, unit = (Swap.of(legs, [1.0] * len(legs.fixed.accruals), coupon, pointer) for coupon in (0.0, 1.0))
        floating = free.present_values(rate, forward_rate)[0]
        fixed = (free.paid - unit.paid) * np.exp(-rate.at(free.dates))
        annuity = float(fixed.sum())
        forward = float(floating.sum()) / annuity
        strike = forward if given.strike is None else given.strike
        if abs(strike - forward) > _FURTHEST * given.normal_volatility * sqrt(expiry):
            detail = f"This is too far from the swap rate, {forward:.6g}, for the option to have a volatility"
            raise invalid(pointer + "/strike", detail + ": 0.05 is 5%")
        years, values = free.dates - expiry, floating - strike * fixed
        return EuropeanSwaption(pointer, expiry, given.normal_volatility, strike, forward, annuity, years, values)

    def price(self, reversion: float, deviation: float) -> float:
        """Under Hull-White, where the factor has this standard deviation at the expiry."""
        if deviation <= 0:
            return 0.0
        loadings = deviation * self.years * exprel(-reversion * self.years)
        side = 1.0 if self.strike >= self.forward else -1.0
        return max(side * float(self.values @ ndtr(-side * (self._break_even(loadings) + loadings))), 0.0)

    def bachelier(self, volatility: float) -> float:
        if not (spread := volatility * sqrt(self.expiry)):
            return 0.0
        distance = abs(self.strike - self.forward) / spread
        return (
            self.annuity * spread * (exp(-(distance**2) / 2) / sqrt(2 * pi) - distance * erfc(distance / sqrt(2)) / 2)
        )

    def implied(self, price: float) -> float:
        """The normal volatility that gives this price."""
        if self.strike == self.forward:
            return price / self.bachelier(1.0)
        return rising_root(lambda volatility: self.bachelier(volatility) - price, self.volatility) or 0.0

    def deviation(self, reversion: float) -> float | None:
        """The factor's deviation at which the model gives the quoted price. None if no deviation is large enough."""
        price = self.bachelier(self.volatility)
        slope = abs(float(self.values @ (self.years * exprel(-reversion * self.years)))) / self.annuity
        guess = self.volatility * sqrt(self.expiry) / max(slope, 1e-6)
        return rising_root(lambda deviation: self.price(reversion, deviation) - price, guess)

    def _break_even(self, loadings: Array) -> float:
        """z, by Newton's method on the log of what is received over what is paid, which is nearly linear."""
        sides = np.maximum([self.values, -self.values], 0)
        if not sides[0].any() or not sides[1].any():
            return -_FAR if sides[0].any() else _FAR
        z = 0.0
        for _ in range(50):
            exponents = -loadings * (z + loadings / 2)
            terms = sides * np.exp(np.maximum(exponents - exponents.max(), -600))
            (received, paid), (received_slope, paid_slope) = terms.sum(1).tolist(), (terms @ loadings).tolist()
            slope = max(paid_slope / paid - received_slope / received, 1e-300)
            step = min(max(z - np.log(received / paid) / slope, -_FAR - loadings[-1]), _FAR) - z
            z += step
            if abs(step) < 1e-5:  # the next step is about its square, and the price is stationary in z
                break
        return z
