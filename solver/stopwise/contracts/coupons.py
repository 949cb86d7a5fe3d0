"""A bond's periods: what each pays and when, and the interest that accrues within one."""

from bisect import bisect_right
from calendar import monthrange
from collections.abc import Sequence
from datetime import date
from itertools import accumulate, count, pairwise
from math import inf, prod
from statistics import median_low
from typing import NamedTuple, cast

from stopwise.market.calendars import business_days_from
from stopwise.market.clock import SAME_TIME, Clock, distinct
from stopwise.market.day_counts import us_30_360
from stopwise.market.lists import each
from stopwise.market.schedules import adjusted, keeps_month_ends, tenor_years
from stopwise.market.swaps import SwapLeg, accrual
from stopwise.spec import TenorSchedule, invalid
from stopwise.spec.bonds import ICMA, Bond, RangeAccrual, Redemption
from stopwise.spec.times import Time


class Cycle(NamedTuple):
    """The dates that regular periods run between: so many months apart, on one day of the month or else its last."""

    months: int
    day: int

    def holds(self, day: date) -> bool:
        return day == self.later(day, 0)

    def later(self, day: date, periods: int) -> date:
        year, month = divmod(12 * day.year + day.month - 1 + periods * self.months, 12)
        if not date.min.year <= year <= date.max.year:
            raise invalid("/contract/schedule", "A period reaches beyond the years 1 to 9999")
        return date(year, month + 1, min(self.day, monthrange(year, month + 1)[1]))

    def periods(self, anchor: date, day: date) -> float:
        """How many regular periods `day` is after `anchor`. Within each, it goes by the actual days."""
        way = 1 if day >= anchor else -1
        ends = pairwise(self.later(anchor, way * number) if number else anchor for number in count())
        return way * next(
            whole + (day - near) / (far - near) for whole, (near, far) in enumerate(ends) if way * (far - day).days >= 0
        )


class Coupons:
    """Interest accrues between the schedule's dates as they fall. Its calendar moves only the payments."""

    def __init__(self, given: Bond, clock: Clock) -> None:
        self.given, self.clock = given, clock
        self._tenor = given.schedule if isinstance(given.schedule, TenorSchedule) else None
        unadjusted = self._tenor.model_copy(update={"roll": "none"}) if self._tenor else given.schedule
        self.boundaries, self.times, _ = SwapLeg.of(unadjusted, None, clock, "/contract")
        self._day_count = given.day_count or clock.day_count
        self._cycle = self._find_cycle()
        periods = range(len(self.times) - 1)
        self.notionals = [amount for amount, _ in each(given.notional, len(periods), "/contract/notional", "periods")]
        self.repaid = [now - then for now, then in pairwise(self.notionals)] + [given.redemption * self.notionals[-1]]
        if min(self.repaid) < 0:
            raise invalid("/contract/notional", "A bond's notional can fall, and cannot rise")
        self._lengths = [self._length(period) for period in periods]
        self._elapsed = [0.0, *accumulate(self._lengths)]
        self.paid_on = [self.rolled(day) for day in self.boundaries[1:]]
        self.paid_at = clock.times(self.paid_on, "/contract/schedule")
        self.maturity = self.paid_at[-1]
        self.settles_on = self._settlement()
        self.settles = clock.time(self.settles_on, "/contract/settlement_days")
        # Today's flows are in any price. Those of a later settlement day are the seller's.
        self.first = bisect_right(self.paid_at, self.settles + (SAME_TIME if self.settles else -SAME_TIME))
        """The first period that pays the buyer anything."""
        if self.settles and self.first == len(periods) and self.maturity >= 0:
            raise invalid("/contract/settlement_days", f"The bond is repaid by {self.settles_on}, when a trade settles")
        self.sold = self.first + self._trades_ex_coupon()
        """The first period whose coupon the buyer gets."""
        self._range: RangeAccrual | None = getattr(given, "accrual", None)
        self.structured = bool(self._range) or isinstance(given.coupon_rate, str)
        self.rates, self.accrual_times = self._known_rates(), self._accrual_times()
        shares = self._earned_shares() if self._range else [1.0] * len(periods)
        self._per_year = [prod(each) for each in zip(self.notionals, self.rates, shares, strict=True)]
        """Of the coupons, as far as they are known today."""

    @property
    def frequency(self) -> float:
        """Coupons a year."""
        if self._cycle:
            return 12 / self._cycle.months
        return 1 / tenor_years(self._tenor.every) if self._tenor else max(1 / _usual(self._lengths), 1)

    def amount(self, period: int) -> float:
        """The coupon that the buyer gets, and the fall in the notional."""
        return self.coupon(period) * (period >= self.sold) + self.repaid[period]

    def coupon(self, period: int) -> float:
        return self._per_year[period] * self._lengths[period]

    def unit(self, period: int) -> float:
        """The coupon at a rate of 1."""
        return self.notionals[period] * self._lengths[period]

    def rolled(self, day: Time) -> Time:
        """When an amount that falls due on this day is paid."""
        if not self._tenor or self._tenor.convention == "none" or not isinstance(day, date):
            return day
        try:
            return adjusted([day], self._tenor)[0]
        except ValueError as error:
            raise invalid("/contract/schedule/calendar", str(error)) from None

    def paid_by(self, time: float) -> int:
        """How many periods have been paid, that time's included, or are the seller's."""
        return max(bisect_right(self.paid_at, time + SAME_TIME), self.first)

    def accrued(self, time: float, day: Time | None, paid: int) -> float:
        """The interest earned less that received, once so many periods are paid. It is negative ex coupon."""
        period, paid = self._period(time), max(paid, self.sold)
        earned = self._per_year[period] * self._accrual(period, time, day) if time > self.times[0] else 0.0
        if time >= self.times[-1] - SAME_TIME or self._range:  # a range's is what it has earned so far
            earned = self.coupon(period)
        return earned + sum(map(self.coupon, range(paid, period))) - sum(map(self.coupon, range(period, paid)))

    def redemption(self, terms: Redemption, paid_at: float, day: Time | None) -> float:
        """What a call or a put pays, besides the scheduled payments up to then. Interest stops on the day it is due."""
        time, paid = paid_at if day is None else self.clock.time(day, "/contract"), self.paid_by(paid_at)
        if paid == len(self.notionals):
            return 0.0
        left, price = max(self._period(time), paid), terms.price
        if terms.accretion_yield is not None:
            periods = self.frequency * (self._elapsed[-1] - self.years(time, day))
            price *= self.given.redemption / (1 + terms.accretion_yield / self.frequency) ** periods
        return price * self.notionals[left] + sum(self.repaid[paid:left]) + self.accrued(time, day, paid)

    def years(self, time: float, day: Time | None = None) -> float:
        """From the first boundary, by the bond's day count."""
        period = self._period(time)
        if abs(time - self.times[period + 1]) <= SAME_TIME:
            return self._elapsed[period + 1]
        return self._elapsed[period] + self._accrual(period, time, day)

    def _known_rates(self) -> list[float]:
        """0 where an expression is still to be fixed."""
        rate, fixing, count = self.given.coupon_rate, getattr(self.given, "fixing", None), len(self.notionals)
        starts = [self.times[0], *self.paid_at][self.first] if self.first < count else inf
        if fixing is not None and not (isinstance(rate, str) and starts <= SAME_TIME):
            raise invalid("/contract/fixing", "This needs an expression as `coupon_rate`, and a period under way")
        if not isinstance(rate, str):
            return [number for number, _ in each(rate, count, "/contract/coupon_rate", "periods")]
        if fixing is None and starts < 0:
            raise invalid("/contract/fixing", "A period is under way: give the rate that it was fixed at")
        return [fixing or 0.0 if period == self.first else 0.0 for period in range(count)]

    def _accrual_times(self) -> list[list[float]]:
        """By period, between the days on which coupons are paid."""
        if not self._range:
            return []
        pointer = "/contract/accrual/dates"
        times = distinct(self.clock.times(self.clock.entries(self._range.dates, pointer), pointer))
        ends = [bisect_right(times, end + SAME_TIME) for end in (self.times[0], *self.paid_at)]
        if ends[-1] < len(times):
            raise invalid(pointer, "Some of these are after the maturity")
        for period in range(self.first, len(self.paid_at)):
            if ends[period] == ends[period + 1]:
                raise invalid(pointer, f"The period up to {self.paid_on[period]} has none of these")
        return [times[start:end] for start, end in pairwise(ends)]

    def _earned_shares(self) -> list[float]:
        """Of a range's coupons, by their dates before today."""
        assert self._range
        met, times = self._range.met, self.accrual_times[self.first] if self.first < len(self.paid_at) else []
        past = sum(time < 0 for time in times)
        if (past and met is None) or (met or 0) > past:
            raise invalid("/contract/accrual/met", f"The current period has {past} past dates: say on how many it held")
        return [met / len(times) if met and period == self.first else 0.0 for period in range(len(self.paid_at))]

    def _period(self, time: float) -> int:
        """The first and last go on beyond the schedule's ends."""
        return bisect_right(self.times, time + SAME_TIME, 1, len(self.times) - 1) - 1

    def _length(self, period: int) -> float:
        start, end = self.boundaries[period : period + 2]
        if self._cycle and (self._day_count == ICMA or self._day_count.startswith("30")):
            assert isinstance(start, date)
            if self._cycle.holds(start) and self._cycle.later(start, 1) == end:
                return self._cycle.months / 12
        return self._fraction(period, end)

    def _accrual(self, period: int, time: float, day: Time | None) -> float:
        """To a date it goes by the day count, and otherwise evenly over the period."""
        if isinstance(day, date) and isinstance(self.boundaries[period], date):
            return self._fraction(period, day)
        start, end = self.times[period : period + 2]
        return self._lengths[period] * (time - start) / (end - start)

    def _fraction(self, period: int, day: Time) -> float:
        start, end = self.boundaries[period : period + 2]
        if self._day_count == "30/360" and isinstance(start, date) and isinstance(day, date):
            return us_30_360(start, day)
        if self._day_count != ICMA:
            return accrual(start, day, self._day_count, self.clock, "/contract")
        if not (cycle := self._cycle):
            raise invalid("/contract/day_count", f"{ICMA} needs a schedule in dates, whole months apart")
        start, end, day = cast(tuple[date, date, date], (start, end, day))
        if 0 < period < len(self.times) - 2 and _months(start, end) == cycle.months:  # listed dates may be rolled
            return (day - start) / (end - start) * cycle.months / 12
        # A broken period is measured against the regular ones that continue the rest of the schedule.
        backward = not period and (len(self.times) > 2 or not self._tenor or self._tenor.backward)
        anchor = end if backward else start
        return (cycle.periods(anchor, day) - cycle.periods(anchor, start)) * cycle.months / 12

    def _find_cycle(self) -> Cycle | None:
        if not all(isinstance(day, date) for day in self.boundaries):
            return None
        days = cast(list[date], self.boundaries)
        if tenor := self._tenor:
            if tenor.every[-1] not in "MYmy":
                return None
            anchor = days[-1] if tenor.backward else days[0]
            day = 31 if keeps_month_ends(tenor, days[0], days[-1]) else anchor.day
            return Cycle(round(12 * tenor_years(tenor.every)), day)
        # Listed dates show their own cycle. A bond with no coupon for years goes by annual periods.
        if not (months := min(round(_usual([_months(*period) for period in pairwise(days)])), 12)):
            return None
        cycles = (Cycle(months, day) for day in sorted({31, *(each.day for each in days)}, reverse=True))
        return max(cycles, key=lambda cycle: (sum(map(cycle.holds, days[1:])), cycle.holds(days[0])))

    def _settlement(self) -> Time:
        days, today = self.given.settlement_days, self.clock.today
        if not days:
            return today or 0.0
        if not today:
            raise invalid("/valuation_date", "`settlement_days` are business days, so the request needs this")
        try:
            return business_days_from([today], days, (self._tenor and self._tenor.calendar) or "weekends")[0]
        except ValueError as error:
            raise invalid("/contract/settlement_days", str(error)) from None

    def _trades_ex_coupon(self) -> bool:
        days, first = self.given.ex_coupon_days, self.first
        if not days or first == len(self.paid_on):
            return False
        ex = [self.clock.time(self.clock.days_before(day, days), "/contract") for day in self.paid_on[first:][:2]]
        if ex[1:] and ex[1] <= self.settles + SAME_TIME:
            raise invalid("/contract/ex_coupon_days", "This is longer than a period")
        return ex[0] <= self.settles + SAME_TIME


def _usual(lengths: Sequence[float]) -> float:
    """Of the periods between the first and the last, which may be broken; of one or two, the last."""
    return median_low(lengths[1:-1] or lengths[-1:])


def _months(start: date, end: date) -> int:
    return round((end - start).days * 12 / 365.25)
