"""Tenors such as `2Y`, which stand wherever a time does."""

import re
from calendar import monthrange
from datetime import date, datetime, timedelta
from typing import Annotated, Any, Self

from pydantic import PlainSerializer, PlainValidator, WithJsonSchema, model_validator

from stopwise.spec.base import MAX_YEARS, Spec

TENOR = r"^-?[0-9]{1,5}[DWMYdwmy]$"
_DAYS, _MONTHS = {"D": 1, "W": 7}, {"M": 1, "Y": 12}
_PLAIN = {float, int, bool, str, date, type(None)}
"""The types that can hold no tenor, so a list of them alone is not walked."""


class Tenor(float):
    """A number of years that keeps its spelling, so that a request with a valuation date can make it a date."""

    text: str

    @staticmethod
    def of(text: str) -> "Tenor":
        count, unit = int(text[:-1]), text[-1].upper()
        tenor = Tenor(count * _DAYS[unit] / 365 if unit in _DAYS else count * _MONTHS[unit] / 12)
        if abs(tenor) > MAX_YEARS:
            raise ValueError(f"Times must lie within {MAX_YEARS} years of today")
        tenor.text = text
        return tenor

    def after(self, day: date) -> date:
        """Not rolled. A day that the month lacks becomes its last."""
        count, unit = int(self.text[:-1]), self.text[-1].upper()
        try:
            return day + timedelta(count * _DAYS[unit]) if unit in _DAYS else months_later(day, count * _MONTHS[unit])
        except (ValueError, OverflowError):
            raise ValueError(f"{self.text} from {day} lies beyond the years 1 to 9999") from None


def months_later(day: date, months: int, to_month_end: bool = False) -> date:
    year, month = divmod(12 * day.year + day.month - 1 + months, 12)
    last = monthrange(year, month + 1)[1]
    return date(year, month + 1, last if to_month_end else min(day.day, last))


def is_tenor(value: Any) -> bool:
    return isinstance(value, Tenor) or (isinstance(value, str) and bool(re.fullmatch(TENOR, value)))


TenorTime = Annotated[
    float,
    PlainValidator(lambda value: value if isinstance(value, Tenor) else Tenor.of(value)),
    PlainSerializer(lambda tenor: tenor.text),
    WithJsonSchema({"type": "string", "format": "tenor", "pattern": TENOR}),
]


class Dated(Spec):
    """A request. If it has a `valuation_date`, its tenors become dates as it is read, and otherwise they are years."""

    @model_validator(mode="after")
    def _date_the_tenors(self) -> Self:
        if today := vars(self)["valuation_date"]:
            vars(self).update(vars(dated(self, today.date() if isinstance(today, datetime) else today)))
        return self


def dated(part: Any, today: date) -> Any:
    """With each tenor in it as a date. What has none is returned itself."""
    if isinstance(part, Tenor):
        return part.after(today)
    if isinstance(part, Spec):
        changes = {name: new for name, new in dated(vars(part), today).items() if new is not vars(part)[name]}
        return part.model_copy(update=changes) if changes else part
    values = part.values() if isinstance(part, dict) else part if isinstance(part, list) else ()
    if set(map(type, values)) <= _PLAIN:
        return part
    changed = [each if type(each) in _PLAIN else dated(each, today) for each in values]
    if all(new is old for new, old in zip(changed, values, strict=True)):
        return part
    return dict(zip(part, changed, strict=True)) if isinstance(part, dict) else changed
