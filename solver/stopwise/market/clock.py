"""Turns the times and schedules of a request into years from now."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date
from math import ceil

from stopwise.market.calendars import tenor_dates, tenor_years, year_fraction
from stopwise.spec import EvenSchedule, TenorSchedule, invalid
from stopwise.spec.base import MAX_DATES, MAX_YEARS
from stopwise.spec.times import DayCount, Schedule, Time

SAME_TIME = 1e-9
"""Two times this many years apart, or less, are one date."""


def distinct(times: Iterable[float]) -> list[float]:
    """The times in order, with one for each date."""
    kept: list[float] = []
    for time in sorted(times):
        if not kept or time - kept[-1] > SAME_TIME:
            kept.append(time)
    return kept


@dataclass
class Clock:
    """Reads one request's times, and notes what the result must echo and warn of."""

    today: date | None
    day_count: DayCount
    year_fractions: dict[str, list[float]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def years(self, time: Time, pointer: str) -> float:
        if isinstance(time, date):
            time = year_fraction(self._today(pointer), time, self.day_count)
        if abs(time) > MAX_YEARS:
            raise invalid(pointer, f"Times must lie within {MAX_YEARS} years of today")
        return 0.0 if abs(time) <= SAME_TIME else time

    def time(self, time: Time, pointer: str) -> float:
        return self.times([time], pointer)[0]

    def times(self, times: list[Time], pointer: str) -> list[float]:
        """In the order given."""
        self.year_fractions[pointer] = [self.years(time, pointer) for time in times]
        return self.year_fractions[pointer]

    def upcoming(self, schedule: Schedule, pointer: str) -> list[float]:
        """The dates of a schedule from now on, in order. Past ones are named in a warning."""
        entries = self.entries(schedule, pointer)
        times = self.times(entries, pointer)
        if past := [str(entry) for entry, time in zip(entries, times, strict=True) if time < 0]:
            shown = past if len(past) <= 12 else [*past[:6], "...", *past[-6:]]
            self.warnings.append(f"{pointer}: dropped as past: {', '.join(shown)}.")
        return distinct(time for time in times if time >= 0)

    def entries(self, schedule: Schedule, pointer: str, with_start: bool = False) -> list[Time]:
        """A schedule as a list, of dates where it was given in dates."""
        if isinstance(schedule, list):
            return schedule
        start, end = self.years(schedule.start, pointer + "/start"), self.years(schedule.end, pointer + "/end")
        if end <= start:
            raise invalid(pointer + "/end", "A schedule must end after it starts")
        if isinstance(schedule, EvenSchedule):
            entries: list[Time] = [start + (end - start) * step / schedule.count for step in range(schedule.count)]
            entries.append(end)
        else:
            entries = self._by_tenor(schedule, start, end, pointer)
        return entries if with_start else entries[1:]

    def _by_tenor(self, schedule: TenorSchedule, start: float, end: float, pointer: str) -> list[Time]:
        step = tenor_years(schedule.every)
        if (end - start) / step > MAX_DATES:
            raise invalid(pointer + "/every", f"This makes more than the limit of {MAX_DATES} dates")
        roll = schedule.roll or ("modified_following" if schedule.calendar else "none")
        in_years = not isinstance(schedule.start, date) and not isinstance(schedule.end, date)
        if in_years and not schedule.calendar and roll == "none":
            return [*(start + step * count for count in range(ceil((end - start - SAME_TIME) / step))), end]
        first = self._today(pointer) if schedule.start == 0 else schedule.start
        if not isinstance(first, date) or not isinstance(schedule.end, date):
            raise invalid(pointer, "With a date, a calendar or a roll, both `start` and `end` must be dates")
        try:
            return list(dict.fromkeys(tenor_dates(first, schedule.end, schedule.every, schedule.calendar, roll)))
        except (ValueError, OverflowError) as error:
            raise invalid(pointer + ("/calendar" if schedule.calendar else "/end"), str(error)) from None

    def _today(self, pointer: str) -> date:
        if self.today is None:
            raise invalid("/valuation_date", f"{pointer} is given in dates, so the request needs a valuation_date")
        return self.today
