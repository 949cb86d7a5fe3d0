"""An interest-rate swap as a sum of zero-coupon bonds, from its two legs.

A floating period from s to e on the notional N is worth N (β P(s) - P(e)), and its spread is a fixed payment at e.
The basis β is the growth over the period on the forward curve over that on the discount curve: 1 with a single curve.
"""

from bisect import bisect_right
from dataclasses import dataclass
from datetime import date
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from stopwise.arrays import Array
from stopwise.market.clock import SAME_TIME, Clock
from stopwise.market.curves import Accrual
from stopwise.market.day_counts import year_fraction
from stopwise.market.schedules import LONGEST_ROLL
from stopwise.spec import invalid
from stopwise.spec.rates import FloatingLeg
from stopwise.spec.times import DayCount, Schedule, Time


class SwapLeg(NamedTuple):
    boundaries: list[Time]
    """Of the periods, as the request gave them."""
    times: list[float]
    accruals: list[float]

    @staticmethod
    def of(schedule: Schedule, day_count: DayCount | None, clock: Clock, pointer: str) -> "SwapLeg":
        """`pointer` is that of the object which holds the schedule and the day count."""
        where = pointer + "/schedule"
        boundaries = clock.entries(schedule, where, with_start=True)
        times = clock.times(boundaries, where)
        accruals = [end - start for start, end in pairwise(times)]
        if not accruals or min(accruals) <= SAME_TIME:
            raise invalid(where, "The period boundaries must be two or more, and rise")
        if clock.today or day_count:  # else all are years
            accruals = [accrual(start, end, day_count, clock, pointer) for start, end in pairwise(boundaries)]
        return SwapLeg(boundaries, times, accruals)


class Legs(NamedTuple):
    fixed: SwapLeg
    floating: SwapLeg
    spread: float
    shared: list[tuple[int, int]]
    """The boundaries common to both legs, as the index in each. The swap can be entered at all but the last."""

    @staticmethod
    def of(
        schedule: Schedule, day_count: DayCount | None, given: FloatingLeg | None, clock: Clock, pointer: str
    ) -> "Legs":
        fixed = SwapLeg.of(schedule, day_count, clock, pointer)
        if given is None:
            return Legs.alike(fixed)
        floating = SwapLeg.of(given.schedule or schedule, given.day_count, clock, pointer + "/floating")
        shared = _shared_boundaries(fixed.times, floating.times)
        if shared[:1] != [(0, 0)] or shared[-1] != (len(fixed.accruals), len(floating.accruals)):
            raise invalid(pointer + "/floating/schedule", "The two legs must start together and end together")
        return Legs(fixed, floating, given.spread, shared)

    @staticmethod
    def alike(leg: SwapLeg) -> "Legs":
        return Legs(leg, leg, 0.0, [(index, index) for index in range(len(leg.times))])


@dataclass(frozen=True, eq=False)
class Swap:
    """A swap's flows to the payer of the fixed rate, by date. Negative notionals make it a receiver's."""

    dates: Array
    paid: Array
    """For the periods that end on each date: the coupon, the spread, and -N for a floating one."""
    lent: Array
    """N, for the floating period that starts on each date."""
    until: Array
    """When that period ends."""
    entries: list[int]
    """Where the swap can be entered: it then has the dates from this index on, less what is `paid` on the first."""

    @staticmethod
    def of(legs: Legs, notionals: list[float], rates: list[float], pointer: str) -> "Swap":
        """From one notional and one rate for each fixed period."""
        fixed, floating = legs.fixed, legs.floating
        lent = notionals if floating is fixed else _floating_notionals(legs, notionals, pointer)
        rows: list[list[float]] = []  # date, paid, lent, until
        entries = []

        def row_of(time: float) -> list[float]:
            if not rows or abs(rows[-1][0] - time) > SAME_TIME:
                rows.append([time, 0.0, 0.0, time])
            return rows[-1]

        for (first, first_floating), (last, last_floating) in pairwise(legs.shared):
            row_of(floating.times[first_floating])
            entries.append(len(rows) - 1)
            period = first
            for index in range(first_floating, last_floating):
                end = floating.times[index + 1]
                rows[-1][2:] = lent[index], end
                while period < last and (fixed.times[period + 1] <= end + SAME_TIME or index + 1 == last_floating):
                    row_of(fixed.times[period + 1])[1] -= notionals[period] * rates[period] * fixed.accruals[period]
                    period += 1
                row_of(end)[1] += lent[index] * (legs.spread * floating.accruals[index] - 1)
        dates, paid, amounts_lent, until = np.array(rows).T.copy()
        return Swap(dates, paid, amounts_lent, until, entries)

    def present_values(self, rate: Accrual, forward_rate: Accrual | None) -> tuple[Array, Array]:
        """Today's value of each date's flows; and of those that count if the swap is entered on that date."""
        accrued = rate.at(self.dates)
        discount = np.exp(-accrued)
        opening = self.lent * discount
        if forward_rate is not None:
            growth = forward_rate.at(self.until) - forward_rate.at(self.dates)
            opening *= np.exp(growth - (rate.at(self.until) - accrued))
        return opening + self.paid * discount, opening


def accrual(start: Time, end: Time, day_count: DayCount | None, clock: Clock, pointer: str) -> float:
    if isinstance(start, date) and isinstance(end, date):
        return year_fraction(start, end, day_count or clock.day_count)
    if day_count not in (None, clock.day_count):
        raise invalid(pointer + "/day_count", "A day count needs a schedule in dates; in years, the accruals are given")
    return clock.fraction(end, pointer + "/schedule") - clock.fraction(start, pointer + "/schedule")


def _shared_boundaries(fixed: list[float], floating: list[float]) -> list[tuple[int, int]]:
    """The pairs that are each other's nearest, and no more than a roll apart."""
    pairs = ((index, _nearest(floating, time)) for index, time in enumerate(fixed))
    return [
        (index, other)
        for index, other in pairs
        if abs(fixed[index] - floating[other]) <= LONGEST_ROLL and _nearest(fixed, floating[other]) == index
    ]


def _nearest(times: list[float], time: float) -> int:
    after = bisect_right(times, time, 1, len(times) - 1)
    return after if times[after] - time < time - times[after - 1] else after - 1


def _floating_notionals(legs: Legs, notionals: list[float], pointer: str) -> list[float]:
    """The notionals of the fixed periods that the floating ones lie in."""
    lent: list[float] = []
    for (first, first_floating), (last, last_floating) in pairwise(legs.shared):
        if len(set(notionals[first:last])) > 1:
            raise invalid(
                pointer + "/notional",
                f"The notional changes within a floating period, between {legs.fixed.boundaries[first]} and "
                f"{legs.fixed.boundaries[last]}",
            )
        lent += [notionals[first]] * (last_floating - first_floating)
    return lent
