"""A curve's pillars from par swap rates, with the discount factor log-linear between them.

With P the curve that the index is projected on and D the one that discounts, a swap is at par if

    rate x Σ accrual x D(payment) = Σ (P(start) / P(end) - 1) x D(payment).

A compounded overnight rate has the same form as a term rate, since the daily growths multiply to that over the period.
"""

from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from stopwise.arrays import LARGEST_EXPONENT, Array
from stopwise.market.calendars import business_days_from
from stopwise.market.clock import SAME_TIME, Clock
from stopwise.market.day_counts import year_fraction
from stopwise.market.schedules import month_end, tenor_dates
from stopwise.spec import TenorSchedule, invalid
from stopwise.spec.par_curves import Index, ParCurve
from stopwise.spec.tenors import Tenor
from stopwise.spec.times import DayCount


class Conventions(NamedTuple):
    """Of an index's swaps. The fixed leg is annual, and dates are modified following. Lags are in business days."""

    calendar: str
    spot_lag: int
    payment_lag: int
    day_count: DayCount
    """Of the fixed leg."""
    term: str | None = None
    """Of a rate that is not overnight. A quote under a year is then a deposit's, by ACT/360."""


CONVENTIONS: dict[Index, Conventions] = {
    "SOFR": Conventions("USGS", 2, 2, "ACT/360"),
    "ESTR": Conventions("TARGET", 2, 1, "ACT/360"),
    "SONIA": Conventions("GB", 0, 0, "ACT/365F"),
    "EURIBOR3M": Conventions("TARGET", 2, 0, "30/360", "3M"),
    "EURIBOR6M": Conventions("TARGET", 2, 0, "30/360", "6M"),
}
_MOST_ITERATIONS, _CONVERGED = 30, 1e-8
"""After a step of Newton's method this small, the error is about its square."""

Pillars = tuple[tuple[float, ...], tuple[float, ...]]
"""Times from 0, and -ln(discount factor) at each."""


@dataclass(frozen=True, eq=False)
class _Swaps:
    """The periods of all the swaps. A fixed one has an accrual and no growth, and a floating one the reverse."""

    pillars: Array
    owners: Array
    """[swap, period]: 1 where the period is the swap's."""
    accruals: Array
    paid_at: Array
    payments: Array
    """[period, pillar]: -ln P at its payment is this times -ln P at the pillars."""
    growths: Array
    """[period, pillar]: the log of P(start) / P(end) is this times -ln P at the pillars."""


def bootstrapped(curve: ParCurve, clock: Clock, pointer: str, discounting: Pillars | None) -> Pillars:
    """Swaps against a term rate are discounted on `discounting`, if given. Overnight ones discount themselves."""
    if not clock.today:
        raise invalid("/valuation_date", f"{pointer} has par quotes, so the request needs a valuation_date")
    swaps = _swaps(curve.index, tuple(curve.swaps), clock, pointer)
    totals = _solved(swaps, tuple(curve.swaps.values()), discounting if CONVENTIONS[curve.index].term else None)
    if totals is None:
        raise invalid(f"{pointer}/swaps", "No discount factors above 0 give these par rates: 0.04 is 4%")
    return (0.0, *swaps.pillars.tolist()), (0.0, *totals)


@lru_cache(maxsize=256)
def _solved(swaps: _Swaps, rates: tuple[float, ...], discounting: Pillars | None) -> tuple[float, ...] | None:
    """By Newton's method on all the pillars at once."""
    coupons, totals = np.array(rates) @ swaps.owners * swaps.accruals, np.log1p(rates) * swaps.pillars
    own, given = swaps.payments, 0 * swaps.paid_at
    if discounting:
        own, given = 0 * own, _weights(swaps.paid_at, np.array(discounting[0][1:])) @ discounting[1][1:]
    for _ in range(_MOST_ITERATIONS):
        discounts, growths = np.exp(-(own @ totals + given).clip(-LARGEST_EXPONENT)), np.exp(swaps.growths @ totals)
        values = (growths - 1 - coupons) * discounts
        slopes = (growths * discounts)[:, None] * swaps.growths - values[:, None] * own
        try:
            step = np.linalg.solve(swaps.owners @ slopes, swaps.owners @ values)
        except np.linalg.LinAlgError:  # a discount factor has run off to 0
            break
        totals = totals - step.clip(-1, 1)
        if np.abs(step).max() < _CONVERGED:
            return tuple(totals.tolist())
    return None


@lru_cache(maxsize=64)
def _swaps(index: Index, tenors: tuple[str, ...], clock: Clock, pointer: str) -> _Swaps:
    assert clock.today
    try:
        periods = [_periods(CONVENTIONS[index], tenor, clock.today) for tenor in tenors]
    except ValueError as error:
        raise invalid(f"{pointer}/swaps", str(error)) from None
    starts, ends, paid, accruals = zip(*(period for swap in periods for period in swap), strict=True)
    pillars = np.array([clock.time(swap[-1][2], pointer) for swap in periods])
    for place in np.flatnonzero(np.diff(pillars) <= SAME_TIME):
        raise invalid(f"{pointer}/swaps/{tenors[place + 1]}", f"This swap ends no later than that of {tenors[place]}")
    owners = np.repeat(np.eye(len(tenors)), [*map(len, periods)], axis=1)
    start_times, end_times, paid_at = (np.array(clock.times(days, pointer)) for days in (starts, ends, paid))
    growths = _weights(end_times, pillars) - _weights(start_times, pillars)
    return _Swaps(pillars, owners, np.array(accruals), paid_at, _weights(paid_at, pillars), growths)


def _periods(terms: Conventions, tenor: str, today: date) -> list[tuple[date, date, date, float]]:
    """Of both legs of one swap: the start and the end of the index's growth, the payment, and the fixed accrual."""
    calendar, length = terms.calendar, Tenor.of(tenor)
    (start,) = business_days_from([today], terms.spot_lag, calendar)
    deposit = bool(terms.term) and length < 1
    # From a month's last business day, deposits and overnight swaps run to month ends.
    ends_its_month = business_days_from([start], 1, calendar)[0].month != start.month
    month_ends = ends_its_month and tenor[-1] in "MYmy" and (deposit or not terms.term)
    end = month_end(length.after(start)) if month_ends else length.after(start)

    def leg(every: str) -> list[tuple[date, date, date]]:
        schedule = TenorSchedule(end=end, every=every, calendar=calendar, end_of_month=month_ends)
        days = tenor_dates(schedule, start, end, with_start=True)
        payments = business_days_from([*days[1:]], terms.payment_lag, calendar)
        return [(*period, paid) for period, paid in zip(pairwise(days), payments, strict=True)]

    day_count: DayCount = "ACT/360" if deposit else terms.day_count
    fixed = [(start, start, paid, year_fraction(first, last, day_count)) for first, last, paid in leg("1Y")]
    return fixed + [(*period, 0.0) for period in leg(terms.term if terms.term and not deposit else "1Y")]


def _weights(times: Array, pillars: Array) -> Array:
    """[time, pillar]: of linear interpolation from 0 today, which goes on past the last pillar."""
    knots = np.append(0, pillars)
    left = (knots.searchsorted(times, "right") - 1).clip(0, len(pillars) - 1)
    share, nodes = ((times - knots[left]) / (knots[left + 1] - knots[left]))[:, None], np.eye(len(knots))
    return np.asarray((1 - share) * nodes[left] + share * nodes[left + 1])[:, 1:]
