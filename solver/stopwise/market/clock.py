"""Turns the times and schedules of a request into years from now."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from itertools import pairwise

from stopwise.market.day_counts import days_per_year, year_fraction
from stopwise.market.schedules import ScheduleError, tenor_dates, tenor_times, tenor_years
from stopwise.spec import EvenSchedule, TenorSchedule, invalid
from stopwise.spec.base import MAX_DATES, MAX_YEARS
from stopwise.spec.times import DayCount, Schedule, Time

SAME_TIME = 1e-9
"""Two times this many years apart, or less, are one date."""
MOMENT = 10 * SAME_TIME
"""A third of a second, in years: it puts two times in order, with room for a decision just after or before each."""
HAIR = 3 * SAME_TIME
"""How far before or after a date a decision lies that is not on it: another time, and well within a `MOMENT`."""
_DAY = timedelta(1)


def distinct(times: Iterable[float]) -> list[float]:
    """The times in order, with one for each date."""
    kept: list[float] = []
    for time in sorted(times):
        if not kept or time - kept[-1] > SAME_TIME:
            kept.append(time)
    return kept


@dataclass(frozen=True)
class Clock:
    """Reads times as years from today. A later date always gets a later time.

    Months of 30 days give a 31st the year fraction of a day next to it. One of the two keeps that fraction as its time,
    and the other lies a `MOMENT` away, on its own side.
    """

    today: date | None
    day_count: DayCount
    named: frozenset[date] = frozenset()
    """The request's dates, where some may share a fraction. A 31st keeps its fraction if it alone is among them."""

    @property
    def has_ties(self) -> bool:
        """Whether two dates can have one year fraction."""
        return self.day_count.startswith("30")

    def naming(self, times: Iterable[Time]) -> "Clock":
        return replace(self, named=frozenset(time for time in times if isinstance(time, date)))

    def fraction(self, time: Time, pointer: str) -> float:
        """The years to a time, by the day count alone."""
        if isinstance(time, date):
            time = year_fraction(self.today or self._today(pointer), time, self.day_count)
        if abs(time) > MAX_YEARS:
            raise invalid(pointer, f"Times must lie within {MAX_YEARS} years of today")
        return 0.0 if abs(time) <= SAME_TIME else time

    def time(self, time: Time, pointer: str) -> float:
        """Where a time lies on the timeline."""
        years = self.fraction(time, pointer)
        return years + self._tie_break(time, years) if isinstance(time, date) and self.has_ties else years

    def times(self, times: Sequence[Time], pointer: str) -> list[float]:
        """In the order given."""
        return [self.time(time, pointer) for time in times]

    def rising(self, times: Sequence[Time], pointer: str, fault: str, after: float = 0.0) -> list[float]:
        """In the order given. The first time that is no later than the one before, or than `after`, is refused."""
        years = self.times(times, pointer)
        for index, (earlier, later) in enumerate(pairwise([after, *years])):
            if later - earlier <= SAME_TIME:
                raise invalid(f"{pointer}/{index}", fault)
        return years

    def ordered(self, schedule: Schedule, pointer: str) -> list[float]:
        """All the times of a schedule, with one for each date."""
        return distinct(self.times(self.entries(schedule, pointer), pointer))

    def upcoming(self, schedule: Schedule, pointer: str) -> list[float]:
        """The times of a schedule from now on, in order."""
        return [time for time in self.ordered(schedule, pointer) if time >= 0]

    def entries(self, schedule: Schedule, pointer: str, with_start: bool = False) -> list[Time]:
        """A schedule as a list, of dates where it was given in dates."""
        if isinstance(schedule, list):
            return schedule
        opens, closes = schedule.start or 0.0, schedule.end
        if self.time(closes, pointer + "/end") <= self.time(opens, pointer + "/start"):
            raise invalid(pointer + "/end", "A schedule must end after it starts")
        start, end = self.fraction(opens, pointer), self.fraction(closes, pointer)
        if isinstance(schedule, EvenSchedule):
            inner = [start + (end - start) * step / schedule.count for step in range(1, schedule.count)]
            ends: tuple[Time, Time] = (opens, closes) if self.has_ties else (start, end)  # a date keeps its order
            return [*ends[:with_start], *inner, ends[1]]
        if (end - start) / tenor_years(schedule.every) > MAX_DATES:
            raise invalid(pointer + "/every", f"This makes more than the limit of {MAX_DATES} dates")
        try:
            return self._by_tenor(schedule, opens, pointer, with_start)
        except ScheduleError as error:
            raise invalid(f"{pointer}/{error.field}", str(error)) from None

    def days_before(self, time: Time, days: int) -> Time:
        """So many calendar days earlier."""
        if isinstance(time, date):
            return time - timedelta(min(days, time.toordinal() - 1))
        return time - days / days_per_year(self.day_count)

    def _by_tenor(self, schedule: TenorSchedule, start: Time, pointer: str, with_start: bool) -> list[Time]:
        end, needs_dates = schedule.end, schedule.calendar or schedule.convention != "none"
        if not isinstance(start, date) and not isinstance(end, date) and not needs_dates:
            return [*tenor_times(schedule, start, end, SAME_TIME)[0 if with_start else 1 :]]
        start = self._today(pointer) if start == 0 else start
        if not isinstance(start, date) or not isinstance(end, date):
            raise invalid(pointer, "With a date, a calendar or a roll, both `start` and `end` must be dates")
        return [*tenor_dates(schedule, start, end, with_start)]

    def _tie_break(self, day: date, years: float) -> float:
        if 1 < day.day < 30 or day == self.today or day in (date.min, date.max):
            return 0.0
        for twin in (day - _DAY, day + _DAY):
            if year_fraction(self._today(""), twin, self.day_count) == years:
                the_31st, other = (day, twin) if day.day == 31 else (twin, day)
                keeper = the_31st if the_31st in self.named and other not in self.named else other
                return MOMENT * (day - twin).days if twin in (keeper, self.today) else 0.0
        return 0.0

    def _today(self, pointer: str) -> date:
        if self.today is None:
            raise invalid("/valuation_date", f"{pointer} is given in dates, so the request needs a valuation_date")
        return self.today
