"""Day counts, business days and schedules by tenor."""

from datetime import date
from functools import lru_cache
from typing import Any

import numpy as np
from dateutil.relativedelta import relativedelta

from stopwise.spec.times import DayCount, Roll

_MARKET_ALIASES = {"TARGET": "ECB"}
_YEARS_PER_UNIT = {"D": 1 / 365, "W": 7 / 365, "M": 1 / 12, "Y": 1.0}
_STEPS = {
    "D": relativedelta(days=1),
    "W": relativedelta(weeks=1),
    "M": relativedelta(months=1),
    "Y": relativedelta(years=1),
}


def year_fraction(start: date, end: date, day_count: DayCount) -> float:
    """Years from `start` to `end`. 30/360 is the bond basis of ISDA 2006, section 4.16(f)."""
    if day_count != "30/360":
        return (end - start).days / (360 if day_count == "ACT/360" else 365)
    first = min(start.day, 30)
    last = min(end.day, 30) if first == 30 else end.day
    return (360 * (end.year - start.year) + 30 * (end.month - start.month) + last - first) / 360


def tenor_years(tenor: str) -> float:
    return int(tenor[:-1]) * _YEARS_PER_UNIT[tenor[-1].upper()]


def tenor_dates(start: date, end: date, tenor: str, calendar: str | None, roll: Roll) -> list[date]:
    """`start`, the dates whole tenors after it, and `end`, each rolled. Raises ValueError on an unknown calendar."""
    count, unit = int(tenor[:-1]), tenor[-1].upper()
    business = _business_days(calendar or "weekends", start.year, end.year)
    if unit == "D" and calendar:
        days = np.arange(np.datetime64(start) + 1, np.datetime64(end))
        inner = days[np.is_busday(days, busdaycal=business)][count - 1 :: count].tolist()
    else:
        step = _STEPS[unit]
        # Counting each date from the start keeps the 31st from drifting to the 28th.
        inner = []
        while (following := start + step * (count * (len(inner) + 1))) < end:
            inner.append(following)
    dates = [start, *inner, end]
    if roll == "none":
        return dates
    convention: Any = roll.replace("_", "")
    return np.busday_offset(np.array(dates, "datetime64[D]"), 0, convention, busdaycal=business).tolist()


@lru_cache(maxsize=32)
def _business_days(calendar: str, first_year: int, last_year: int) -> np.busdaycalendar:
    names = {name.strip().upper() for name in calendar.split("+")} - {"WEEKENDS"}
    weekend, closed = set[int]() if names else {5, 6}, set[date]()
    for name in sorted(names):
        found = _holidays(name, range(first_year - 1, last_year + 2))
        weekend |= found.weekend
        closed |= set(found)
    return np.busdaycalendar([day not in weekend for day in range(7)], sorted(closed))


def _holidays(name: str, years: range) -> Any:
    import holidays  # slow to load, and most requests name no calendar

    for lookup in (holidays.financial_holidays, holidays.country_holidays):
        try:
            found = lookup(_MARKET_ALIASES.get(name, name), years=years)
        except (NotImplementedError, TypeError):
            continue
        if years[1] < found.start_year or years[-2] > found.end_year:
            raise ValueError(f"The holidays of {name} are known only from {found.start_year} to {found.end_year}")
        return found
    raise ValueError(f"There is no calendar {name!r}: use weekends, a market such as NYSE or TARGET, or a country code")
