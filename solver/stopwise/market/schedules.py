"""Schedules by tenor: the direction they are counted in, their stub, the end-of-month rule, and rolling."""

from calendar import monthrange
from collections.abc import Iterable
from datetime import date, timedelta
from functools import lru_cache
from itertools import count
from typing import Any, TypeVar

import numpy as np

from stopwise.market.calendars import business_days
from stopwise.spec import TenorSchedule
from stopwise.spec.tenors import months_later

Point = TypeVar("Point", date, float)
YEARS_PER_UNIT = {"D": 1 / 365, "W": 7 / 365, "M": 1 / 12, "Y": 1.0}
LONGEST_ROLL = 10 / 365
"""In years: the furthest that rolling to a business day is taken to move a date."""


class ScheduleError(ValueError):
    """A schedule cannot be built, because of one of its fields."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


def tenor_years(tenor: str) -> float:
    return int(tenor[:-1]) * YEARS_PER_UNIT[tenor[-1].upper()]


def tenor_times(schedule: TenorSchedule, start: float, end: float, tolerance: float) -> list[float]:
    """For a schedule in years: `start`, the times whole tenors from one end, and `end`."""
    if schedule.end_of_month:
        raise ScheduleError("end_of_month", "Month ends need a schedule in dates")
    step = tenor_years(schedule.every)
    anchor, other, way = (end, start, -1) if schedule.backward else (start, end, 1)
    steps = (anchor + way * step * number for number in count(1))
    snapped = (other if abs(time - other) <= tolerance else time for time in steps)
    return [start, *_between(start, end, snapped, schedule), end]


@lru_cache(maxsize=256)
def tenor_dates(schedule: TenorSchedule, start: date, end: date, with_start: bool = False) -> tuple[date, ...]:
    """The dates whole tenors from one end, and `end`, each rolled to a business day."""
    try:
        inner = _between(start, end, _whole_tenors(schedule, start, end), schedule)
        first, *later = adjusted([start, *inner, end] if with_start else [*inner, end], schedule)
    except ScheduleError:
        raise
    except (ValueError, OverflowError) as error:
        raise ScheduleError("calendar" if schedule.calendar else "end", str(error)) from None
    dates = list(dict.fromkeys([first, *later]))
    # A short first period can roll away to nothing.
    return tuple(dates if with_start else [day for day in dates[:-1] if day > start] + dates[-1:])


def _between(start: Point, end: Point, steps: Iterable[Point], schedule: TenorSchedule) -> list[Point]:
    """In order, the steps that lie strictly inside. A long stub takes in the whole period next to it."""
    inner: list[Point] = []
    for point in steps:
        if point in (start, end):
            return sorted(inner)
        if not start < point < end:
            break
        inner.append(point)
    return sorted(inner[:-1] if schedule.stub == "long" else inner)


def _whole_tenors(schedule: TenorSchedule, start: date, end: date) -> Iterable[date]:
    """The dates one, two, three and more tenors from the end that the schedule is counted from."""
    length, unit = int(schedule.every[:-1]), schedule.every[-1].upper()
    anchor, way = (end, -1) if schedule.backward else (start, 1)
    if unit in "MY":
        months, month_ends = way * length * (12 if unit == "Y" else 1), keeps_month_ends(schedule, start, end)
        # Counting each date from the anchor keeps the 31st from drifting to the 28th.
        return (months_later(anchor, months * number, month_ends) for number in count(1))
    if schedule.end_of_month:
        raise ScheduleError("end_of_month", "Month ends need a tenor in months or years")
    if unit == "D" and schedule.calendar:
        days = np.datetime64(anchor) + way * np.arange(1, (end - start).days + 1)
        business = business_days(schedule.calendar, start.year, end.year)
        return days[np.is_busday(days, busdaycal=business)][length - 1 :: length].tolist()
    return (anchor + timedelta(way * length * (7 if unit == "W" else 1) * number) for number in count(1))


def keeps_month_ends(schedule: TenorSchedule, start: date, end: date) -> bool:
    if schedule.end_of_month is None:
        return start == month_end(start) and end == month_end(end)
    anchor = end if schedule.backward else start
    if schedule.end_of_month and anchor != month_end(anchor):
        business = business_days(schedule.calendar or "weekends", anchor.year, anchor.year)
        if np.busday_count(anchor + timedelta(1), month_end(anchor) + timedelta(1), busdaycal=business):
            raise ScheduleError("end_of_month", f"The dates are counted from {anchor}, which does not end its month")
    return schedule.end_of_month


def month_end(day: date) -> date:
    return day.replace(day=monthrange(day.year, day.month)[1])


def adjusted(dates: list[date], schedule: TenorSchedule) -> list[date]:
    calendar, days = schedule.calendar or "weekends", np.array(dates, "datetime64[D]")
    years = dates[0].year, dates[-1].year
    business = business_days(calendar, *years)
    if schedule.convention == "none":
        return dates
    convention: Any = schedule.convention.replace("_", "")
    moved = np.busday_offset(days, 0, convention, busdaycal=business).tolist()
    if (reached := (min(moved[0].year, years[0]), max(moved[-1].year, years[1]))) != years:  # over the new year
        moved = np.busday_offset(days, 0, convention, busdaycal=business_days(calendar, *reached)).tolist()
    return moved
