"""A chain's columns as numbers and times, with the error of each bad cell."""

from collections.abc import Callable
from datetime import date, datetime, timedelta
from math import isnan, nan
from typing import Any

import numpy as np

from stopwise.arrays import Array
from stopwise.market.clock import Clock
from stopwise.market.day_counts import days_per_year
from stopwise.spec import InvalidRequest
from stopwise.spec.chains import moment
from stopwise.spec.times import DayCount

MOST_VOLATILITY = 10.0
_SIGNS = {"call": 1.0, "calls": 1.0, "c": 1.0, "put": -1.0, "puts": -1.0, "p": -1.0}


def note(errors: dict[int, str], faulty: Array, message: str) -> None:
    """A row keeps its first error."""
    for row in np.flatnonzero(faulty).tolist():
        errors.setdefault(row, message)


def numbers(
    name: str, cells: list[Any], low: float, high: float, text: Callable[[str], float] | None = None
) -> tuple[Array, dict[int, str]]:
    """The cells as floats, with NaN and an error for each bad one. Each distinct cell that is text is read once."""
    if set(map(type, cells)) == {float}:
        floats = np.array(cells)
        if np.all((low <= floats) & (floats <= high)):
            return floats, {}
    values, faults = dict.fromkeys(cells, nan), {}
    for cell in values:
        try:
            values[cell] = _number(cell, low, high, text)
        except InvalidRequest as error:
            if error.errors[0].pointer == "/valuation_date":
                raise
            faults[cell] = f"{name}: {error.errors[0].detail}"
        except ValueError as error:
            faults[cell] = f"{name}: {error}"
    errors = {row: faults[cell] for row, cell in enumerate(cells if faults else ()) if cell in faults}
    return np.array([*map(values.__getitem__, cells)], float), errors


def _number(cell: Any, low: float, high: float, text: Callable[[str], float] | None) -> float:
    if cell is None or cell == "" or (isinstance(cell, float) and not np.isfinite(cell)):
        raise ValueError("it is missing")
    if text and (isinstance(cell, str) or isnan(low)):
        return text(str(cell))
    if isinstance(cell, str):
        raise ValueError(f"{cell[:60]!r} is not a number")
    if not low <= cell <= high:
        hint = ": 0.2 is 20%" * (high == MOST_VOLATILITY)
        raise ValueError(f"{str(cell)[:60]} is not between {low:g} and {high:g}{hint}")
    return cell


def sign(text: str) -> float:
    if found := _SIGNS.get(text.strip().casefold()):
        return found
    raise ValueError(f"{text[:60]!r} is not `call`, `put`, `C` or `P`")


def read_moment(text: str, expected: str) -> date:
    try:
        return moment(text)
    except ValueError:
        raise ValueError(f"{text[:60]!r} is not {expected}, such as 2027-06-18 or 2027-06-18T16:00") from None


def day_of(when: date | None) -> date | None:
    return when.date() if isinstance(when, datetime) else when


def time_of_day(when: date | None, day_count: DayCount) -> float:
    """The years since midnight."""
    if not isinstance(when, datetime):
        return 0.0
    since = timedelta(hours=when.hour, minutes=when.minute, seconds=when.second, microseconds=when.microsecond)
    return since / timedelta(days_per_year(day_count))


def years_between(now: date | None, expiry: date, day_count: DayCount) -> float:
    """Whole days, unless the expiry has a time of day. Then `now` without one is the start of its day."""
    clock = Clock(day_of(now), day_count)
    if not isinstance(expiry, datetime):
        return clock.time(expiry, "/options/expiry")
    if isinstance(now, datetime) and (now.tzinfo or expiry.tzinfo):
        if not (now.tzinfo and expiry.tzinfo):
            raise ValueError("give a time zone with both the expiry and the valuation date, or with neither")
        expiry = now + (expiry - now)  # in the zone of `now`
    days = clock.fraction(expiry.date(), "/options/expiry")
    return days + time_of_day(expiry, day_count) - time_of_day(now, day_count)
