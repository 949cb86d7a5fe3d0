"""Finds all the times in a request, by the types of its fields: to show what each came to, and to warn of them."""

from collections.abc import Iterator
from datetime import date
from functools import cache
from typing import Any, NamedTuple, get_args

from stopwise.market.calendars import untested_countries
from stopwise.market.clock import Clock
from stopwise.spec import CalibrationRequest, Dividend, Request, TenorSchedule
from stopwise.spec.base import Spec
from stopwise.spec.times import Role, Time

_MOST_SHOWN = 12
"""Times in one message."""


class TimeField(NamedTuple):
    pointer: str
    role: Role
    given: Any
    """A list of times, or a schedule."""

    def entries(self, clock: Clock) -> list[Time]:
        return clock.entries(self.given, self.pointer, with_start=self.role is Role.PERIODS)


class TimeReport(NamedTuple):
    year_fractions: dict[str, list[float]]
    """By the pointer of each field."""
    warnings: tuple[str, ...]


def clock_of(request: Request | CalibrationRequest) -> Clock:
    clock = Clock(request.valuation_date, request.day_count)
    if not clock.has_ties:
        return clock
    return clock.naming(time for field in time_fields(request) for time in field.entries(clock))


def time_report(request: Request | CalibrationRequest, clock: Clock) -> TimeReport:
    fractions, warnings = {}, list[str]()
    for field in time_fields(request):
        entries = field.entries(clock)
        years = fractions[field.pointer] = [clock.fraction(entry, field.pointer) for entry in entries]
        replayed = field.role is Role.EVENTS and getattr(request, "fixings", None)
        if field.role is not Role.TIMES and not replayed and min(years) <= 0:
            warnings += _not_ahead(field, entries, clock.times(entries, field.pointer))
        if isinstance(field.given, TenorSchedule) and field.given.calendar:
            warnings += [
                f"{field.pointer}/calendar: {name} has its public holidays alone, and its banks may close on other "
                "days too. Check the dates, or name a market."
                for name in untested_countries(field.given.calendar)
            ]
    return TimeReport(fractions, tuple(warnings))


def abridged(times: list[Any]) -> str:
    """For a message: all the times, or the first and last of many."""
    half = _MOST_SHOWN // 2
    return ", ".join(map(str, times if len(times) <= _MOST_SHOWN else [*times[:half], "...", *times[-half:]]))


def _not_ahead(field: TimeField, entries: list[Time], times: list[float]) -> Iterator[str]:
    """Warnings of the entries that have no effect, because they are today or past."""
    past = [entry for entry, time in zip(entries, times, strict=True) if time < 0]
    if field.role in (Role.UPCOMING, Role.EVENTS) and past:
        yield f"{field.pointer}: dropped as past: {abridged(past)}."
    gone = [entry for entry, time in zip(entries, times, strict=True) if time <= 0]
    if field.role is Role.DIVIDENDS and gone:
        yield f"{field.pointer}: the spot is taken as already ex those of {abridged(gone)}."
    if field.role is Role.PILLARS and times[0] == 0:
        curve = field.pointer.removesuffix("/times")
        yield f"{curve}: the pillar at time 0 has no effect, as nothing has accrued by then."


def time_fields(part: Any, pointer: str = "") -> Iterator[TimeField]:
    if isinstance(part, Spec):
        for name, role in _roles(type(part)):
            value = getattr(part, name)
            if role and value is not None:
                yield TimeField(f"{pointer}/{name}", role, value if isinstance(value, list | Spec) else [value])
            elif value and not isinstance(value, float):
                yield from time_fields(value, f"{pointer}/{name}")
    elif isinstance(part, dict):  # a script's constants
        for name, value in part.items():
            values = value if isinstance(value, list) else [value]
            if any(isinstance(each, date) for each in values):
                yield TimeField(f"{pointer}/{name}", Role.TIMES, values)
    elif isinstance(part, list) and isinstance(part[0], Dividend):
        yield TimeField(pointer, Role.DIVIDENDS, [dividend.time for dividend in part])
    elif isinstance(part, list):
        for index, item in enumerate(part):
            yield from time_fields(item, f"{pointer}/{index}")


@cache
def _roles(kind: type[Spec]) -> list[tuple[str, Role | None]]:
    """The fields that hold times, each with its role, and those that may have times further in, with none."""
    roles = list[tuple[str, Role | None]]()
    for name, field in kind.model_fields.items():
        parts = [*reversed(field.metadata), *_type_parts(field.annotation)]
        if role := next((part for part in parts if isinstance(part, Role)), None):
            roles.append((name, role))
        elif name == "constants" or any(_may_hold_times(part) for part in parts):
            roles.append((name, None))
    return roles


def _may_hold_times(part: Any) -> bool:
    return isinstance(part, type) and issubclass(part, Spec) and bool(_roles(part))


def _type_parts(annotation: Any) -> Iterator[Any]:
    """Everything that a type is made of, with the outermost annotation first."""
    yield annotation
    for argument in reversed(get_args(annotation)):
        yield from _type_parts(argument)
