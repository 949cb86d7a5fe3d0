"""Business days: those of a market, or those on which a country's banks settle."""

import warnings
from calendar import SATURDAY, SUNDAY
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date, timedelta
from functools import lru_cache
from typing import Any

import numpy as np
from dateutil.easter import easter
from dateutil.relativedelta import MO, relativedelta

_MARKET_ALIASES = {"TARGET": "ECB"}


@dataclass(frozen=True)
class Settlement:
    """How a country's banking holidays follow from the lists of the `holidays` package."""

    region: str | None = None
    """The region of the country's financial centre."""
    categories: tuple[str, ...] = ("public",)
    also_closed: Callable[[int], Iterable[date]] = lambda year: ()
    still_open: Callable[[int], Iterable[date]] = lambda year: ()


def _monday(year: int, month: int, nth: int) -> date:
    return date(year, month, 1) + relativedelta(weekday=MO(nth))


def _canadian_bank_holidays(year: int) -> list[date]:
    """The August civic holiday, and Family Day since 2008."""
    return [_monday(year, 8, 1), *([_monday(year, 2, 3)] if year >= 2008 else [])]


def _monday_after_anzac_day(year: int) -> set[date]:
    """Sydney sometimes takes it off, but payments settle while Melbourne is open."""
    monday = date(year, 4, 25) + relativedelta(weekday=MO)
    return {monday} - {date(year, 4, 25), easter(year) + timedelta(1)}


def _christmas_eve(year: int) -> list[date]:
    return [date(year, 12, 24)]


SETTLEMENT = {
    "AU": Settlement("NSW", ("public", "bank"), still_open=_monday_after_anzac_day),
    "CA": Settlement(None, ("government",), _canadian_bank_holidays),
    "CH": Settlement("ZH", ("public", "optional"), lambda year: [date(year, 1, 2)]),
    "DE": Settlement("HE", also_closed=_christmas_eve),
    "GB": Settlement("ENG"),
    "HK": Settlement(None, ("public", "optional")),
    "IT": Settlement(),
    "JP": Settlement(None, ("public", "bank")),
    "NO": Settlement(also_closed=_christmas_eve),
    "NZ": Settlement("WGN"),
    "SE": Settlement(None, ("public", "de_facto")),
    # Federal holidays. One on a Saturday closes the Friday before, when Fedwire, which is `FED`, stays open.
    "US": Settlement(still_open=lambda year: [date(2021, 6, 18)]),  # Juneteenth became law the day before
}
"""The countries whose banking calendars are tested."""


@lru_cache(maxsize=64)
def business_days(calendar: str, first_year: int, last_year: int) -> np.busdaycalendar:
    """The days open in every calendar of a name such as `TARGET+GB`. Raises ValueError on an unknown name or year."""
    names = _names(calendar)
    if not names:
        return np.busdaycalendar()
    closed = [_closed_days(name, year) for name in names for year in range(first_year, last_year + 1)]
    # Weekends are among the closed days, because they differ by country and have changed over the years.
    return np.busdaycalendar("1111111", np.concatenate(closed))


def business_days_from(days: list[date], count: int, calendar: str, way: int = 1) -> list[date]:
    """For each date, the day so many business days later; or with a `way` of -1, earlier. Raises ValueError."""
    # From a holiday, the nearest business day in that direction is the first that is counted.
    roll: Any = "forward" if (way > 0) != (count > 0) else "backward"
    years = min(days).year, max(days).year
    while True:
        moved = np.busday_offset(days, way * count, roll, busdaycal=business_days(calendar, *years)).tolist()
        if not all(isinstance(day, date) for day in moved):
            raise ValueError("So many business days away lies beyond the years 1 to 9999")
        if (reached := (min(min(moved).year, years[0]), max(max(moved).year, years[1]))) == years:
            return moved
        years = reached


def untested_countries(calendar: str) -> list[str]:
    """The countries in a calendar's name for which only the public lists of holidays are known."""
    return [name for name in _names(calendar) if _country(name) not in (None, *SETTLEMENT)]


def _names(calendar: str) -> list[str]:
    return sorted({name.strip().upper() for name in calendar.split("+")} - {"WEEKENDS"})


def _country(name: str) -> str | None:
    return getattr(_source(name), "country", None)


@lru_cache(maxsize=64)
def _source(name: str) -> Any:
    import holidays  # slow to load, and most requests name no calendar

    for lookup in (holidays.financial_holidays, holidays.country_holidays):
        try:
            return lookup(_MARKET_ALIASES.get(name, name))
        except (NotImplementedError, TypeError):
            continue
    raise ValueError(f"There is no calendar {name!r}: use weekends, a market such as NYSE or TARGET, or a country code")


@lru_cache(maxsize=2048)
def _closed_days(name: str, year: int) -> np.ndarray:
    """One year's holidays and weekends."""
    source, country = _source(name), _country(name)
    if not source.start_year <= year <= source.end_year:
        raise ValueError(f"The holidays of {name} are known only from {source.start_year} to {source.end_year}")
    has_bank_list = country and "bank" in source.supported_categories
    rules = SETTLEMENT.get(country or "") or Settlement(None, ("public", "bank") if has_bank_list else ("public",))
    # The package only warns where its tables of lunar holidays run out.
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as gaps:
        listed = type(source)(years=year, subdiv=rules.region, categories=rules.categories)
    if any(gap.category is UserWarning for gap in gaps) or not listed:
        raise ValueError(f"The holidays of {name} are not known for {year}")
    holidays = {*listed, *rules.also_closed(year)} - {*rules.still_open(year)}
    # Where the law makes Sunday the only day of rest, banks still do not settle on Saturday.
    weekend = {SATURDAY, SUNDAY} if listed.weekend == {SUNDAY} else listed.weekend
    days = np.arange(np.datetime64(f"{year:04}-01-01"), np.datetime64(f"{year + 1:04}-01-01"))
    return days[~np.is_busday(days, [weekday not in weekend for weekday in range(7)], sorted(holidays))]
