"""Day counts, as ISDA's 2006 definitions give them in section 4.16."""

from calendar import isleap, monthrange
from datetime import date

from stopwise.spec.times import DayCount


def year_fraction(start: date, end: date, day_count: DayCount) -> float:
    """Years from `start` to `end`. 30/360 is the bond basis, and ACT/ACT is ISDA's."""
    if day_count == "ACT/365F":
        return (end - start).days / 365
    if day_count == "ACT/360":
        return (end - start).days / 360
    if day_count == "ACT/ACT":
        return end.year - start.year + (_share_of_year(end) - _share_of_year(start))
    first = min(start.day, 30)
    last = min(end.day, 30) if first == 30 or day_count == "30E/360" else end.day
    return (360 * (end.year - start.year) + 30 * (end.month - start.month) + last - first) / 360


def us_30_360(start: date, end: date) -> float:
    """The bond basis, with the US rule: from the last day of February, that day counts as the 30th at either end."""
    first, last = min(start.day, 30), end.day
    if _ends_february(start):
        first, last = 30, 30 if _ends_february(end) else last
    last = min(last, 30) if first == 30 else last
    return (360 * (end.year - start.year) + 30 * (end.month - start.month) + last - first) / 360


def days_per_year(day_count: DayCount) -> int:
    """For a number of days that has no dates to go with it."""
    return 360 if day_count.endswith("360") else 365


def _ends_february(day: date) -> bool:
    return (day.month, day.day) == (2, monthrange(day.year, 2)[1])


def _share_of_year(day: date) -> float:
    return (day - date(day.year, 1, 1)).days / (365 + isleap(day.year))
