"""Hull-White's steps of volatility, from European swaptions: one step for each expiry, found in order.

Each expiry's quotes fix the factor's variance y there. Between two expiries h years apart,
y becomes y exp(-2ah) + σ² (1 - exp(-2ah)) / 2a, which gives σ. No σ will do if the variance would have to fall faster.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from math import exp, sqrt
from typing import Any, NamedTuple

import numpy as np
from scipy.special import exprel

from stopwise.market.clock import SAME_TIME, Clock
from stopwise.market.curves import Accrual
from stopwise.market.european_swaptions import EuropeanSwaption
from stopwise.spec import Curve, FieldError, InvalidRequest, SwaptionQuote, invalid
from stopwise.spec.errors import MAX_ERRORS
from stopwise.spec.times import Time

TOLERANCE = 1e-5
"""By default a quote is met within this normal volatility, 0.1 basis points, which is how finely they are quoted."""
_LARGEST_VOLATILITY = 10.0
"""The most that a request may give."""

Map = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]
"""Like `map`. The work on each quote goes through it, so that a caller can share that work between processes."""


class QuotedExpiry(NamedTuple):
    given: Time
    time: float
    swaptions: list[EuropeanSwaption]


class Bootstrap(NamedTuple):
    volatility: Curve
    fitted: dict[EuropeanSwaption, float]
    """The normal volatility that the model gives each."""
    too_low: list[EuropeanSwaption]
    """The swaptions at the expiries that would have needed a negative variance. Their steps are 0."""

    def refuse_too_low(self, tolerance: float) -> None:
        errors = [
            FieldError(
                pointer=each.field,
                detail=f"This quote cannot be met: the earlier expiries already give it {self.fitted[each]:.6g}, with "
                "no volatility after them. Check it and the one before, or change the mean reversion",
            )
            for each in self.too_low
            if self.fitted[each] - each.volatility > tolerance
        ]
        if errors:
            raise InvalidRequest(errors[:MAX_ERRORS])


def by_expiry(
    quotes: list[SwaptionQuote], rate: Accrual, forward_rate: Accrual | None, clock: Clock, pointer: str, map: Map = map
) -> list[QuotedExpiry]:
    build = partial(_swaption, rate, forward_rate, clock)
    pointed = [(quote, f"{pointer}/{index}") for index, quote in enumerate(quotes)]
    swaptions = zip(map(build, pointed), quotes, strict=True)
    expiries: list[QuotedExpiry] = []
    for swaption, quote in sorted(swaptions, key=lambda each: each[0].expiry):
        if not expiries or swaption.expiry - expiries[-1].time > SAME_TIME:
            expiries.append(QuotedExpiry(quote.expiry, swaption.expiry, []))
        expiries[-1].swaptions.append(swaption)
    return expiries


def bootstrap(expiries: list[QuotedExpiry], reversion: float, map: Map = map) -> Bootstrap:
    swaptions = [each for expiry in expiries for each in expiry.swaptions]
    quoted = dict(zip(swaptions, map(partial(EuropeanSwaption.deviation, reversion=reversion), swaptions), strict=True))
    variance, time = 0.0, 0.0
    steps, reached, too_low = [], [], []
    for expiry in expiries:
        years, time = expiry.time - time, expiry.time
        left, unit = variance * exp(-2 * reversion * years), years * float(exprel(-2 * reversion * years))
        wanted = _deviation({each: quoted[each] for each in expiry.swaptions}) ** 2
        if wanted < left:
            too_low += expiry.swaptions
        variance = max(wanted, left)
        steps.append(sqrt((variance - left) / unit))
        if steps[-1] > _LARGEST_VOLATILITY:
            raise _too_high(expiry.swaptions[0])
        reached += [(each, sqrt(variance)) for each in expiry.swaptions]
    fitted = dict(zip(swaptions, map(partial(_volatility, reversion), reached), strict=True))
    return Bootstrap(Curve(times=[expiry.given for expiry in expiries], values=steps), fitted, too_low)


def misses(fitted: Bootstrap, tolerance: float) -> Iterator[str]:
    for swaption, volatility in fitted.fitted.items():
        if abs(volatility - swaption.volatility) > tolerance:
            yield unmet(swaption.pointer, volatility, swaption.volatility)


def unmet(pointer: str, fitted: float, quoted: float) -> str:
    return f"{pointer}: not met: the model gives a volatility of {fitted:.6g}, and the quote is {quoted:.6g}."


def _swaption(
    rate: Accrual, forward_rate: Accrual | None, clock: Clock, pointed: tuple[SwaptionQuote, str]
) -> EuropeanSwaption:
    quote, pointer = pointed
    return EuropeanSwaption.of(quote, rate, forward_rate, clock, pointer)


def _volatility(reversion: float, reached: tuple[EuropeanSwaption, float]) -> float:
    """The normal volatility that the model gives a swaption, from the factor's deviation at its expiry."""
    swaption, deviation = reached
    return swaption.implied(swaption.price(reversion, deviation))


def _deviation(quoted: dict[EuropeanSwaption, float | None]) -> float:
    """The factor's deviation that best fits one expiry's quotes, in least squares of their volatilities."""
    deviations = []
    for swaption, deviation in quoted.items():
        if not deviation:
            raise _too_high(swaption)
        deviations.append(deviation)
    # Each normal volatility is all but proportional to the deviation.
    slopes = np.array([swaption.volatility for swaption in quoted]) / deviations
    return float(np.average(deviations, weights=slopes**2))


def _too_high(swaption: EuropeanSwaption) -> InvalidRequest:
    detail = "This quote cannot be met: no volatility is high enough at this mean reversion (0.01 is 1%)"
    return invalid(swaption.field, detail)
