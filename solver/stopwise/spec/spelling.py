"""Numbers and dates as people and spreadsheets write them. A text may have several readings; the table picks one."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time
from decimal import Decimal
from functools import lru_cache
from typing import Literal, Self, TypeVar, get_args

DecimalMark = Literal["point", "comma"]
DateOrder = Literal["dmy", "mdy", "ymd"]
Convention = TypeVar("Convention", bound=str)


def _number_pattern(mark: str, groups: str) -> re.Pattern[str]:
    lakhs = r"[1-9]\d?(?:,\d\d)+,\d{3}|" * (mark == ".")  # 1,23,456, as India groups digits
    whole = rf"{lakhs}[1-9]\d{{0,2}}(?:[{groups}]\d{{3}})+|\d+|(?=[{mark}]\d)"
    return re.compile(rf"([-+]?)({whole})(?:[{mark}](\d*))?(?:e([-+]?\d{{1,3}}))? ?(%?)", re.IGNORECASE)


_NUMBERS: dict[DecimalMark, re.Pattern[str]] = {
    "point": _number_pattern(".", ", '’"),
    "comma": _number_pattern(",", ". '’"),
}
_PLAIN = re.compile(r"[0-9]+\.([0-9]{1,2}|[0-9]{4,})")
"""Most cells, which are read faster this way."""
_PLAIN_DATES = ["%Y %m %d", "%Y %b %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%d%b%Y"]
_PLAIN_DATES += ["%d%b%y", "%b %d '%y"]
_ORDERED_DATES: dict[DateOrder, list[str]] = {
    "dmy": ["%d %m %Y", "%d %m %y"],
    "mdy": ["%m %d %Y", "%m %d %y"],
    "ymd": ["%y %m %d"],
}
_YEARS = re.compile(r"\d{1,4}([.,]\d*)?")
_WEEKDAY = re.compile(r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6}[.,]? ")
_TIME = re.compile(
    r"(?i)(?:T|,? (?:at )?)(\d\d?)(:\d\d(?::\d\d(?:\.\d+)?)?) ?([ap]m)? ?(z|utc|gmt)?([-+]\d\d(?::?\d\d)?)?$"
)
_LONGEST = 100
"""No date has more characters."""


@lru_cache(maxsize=4096)
def number_readings(text: str) -> Mapping[DecimalMark, Decimal]:
    """What the text means under each decimal mark that allows it. Decimals make 7% the very float that 0.07 is."""
    if _PLAIN.fullmatch(text):
        return {"point": Decimal(text)}
    readings = {}
    for mark, pattern in _NUMBERS.items():
        if match := pattern.fullmatch(text.replace("−", "-")):
            sign, whole, fraction, exponent, percent = match.groups("")
            digits = "".join(filter(str.isdecimal, whole))
            readings[mark] = Decimal(f"{sign}{digits}.{fraction}e{int(exponent or 0) - 2 * len(percent)}")
    return readings


@lru_cache(maxsize=4096)
def date_readings(text: str) -> Mapping[DateOrder, date]:
    """What the text means under each order of day, month and year that allows it: a `datetime`, unless at midnight."""
    if len(text) > _LONGEST or _YEARS.fullmatch(text):  # years are usual, and trying every format on them takes long
        return {}
    if not (match := _TIME.search(text)):
        return _day_readings(text)
    hour, rest, half, zone, offset = match.groups("")
    hours = int(hour) % 12 + 12 * (half.lower() == "pm") if half else int(hour)
    try:
        clock = time.fromisoformat(f"{hours:02}{rest}{offset or 'Z' * bool(zone)}")
    except ValueError:
        return {}
    days = _day_readings(text[: match.start()])
    return {order: moment_of(datetime.combine(day, clock)) for order, day in days.items()}


def refuse_slips(number: Decimal, text: str, is_share: bool, most_years: int | None) -> None:
    """Raises ValueError for a number that its column cannot mean. Only a column of times has `most_years`."""
    if text.endswith("%") and not is_share:
        raise ValueError(f"{text!r} is a percentage, but this column is not a rate or a share; write the value itself")
    if most_years and number > most_years:
        raise ValueError(f"{text!r} looks like a spreadsheet's day number; format the column as dates and save again")


def moment_of(when: datetime) -> date:
    """Spreadsheets and frames hold a date as its midnight."""
    return when.date() if when.time() == time() else when


@lru_cache(maxsize=4096)
def _day_readings(text: str) -> Mapping[DateOrder, date]:
    text = _WEEKDAY.sub("", text)
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", text)
    words = re.sub(r"[-/., ]+", " ", text)
    words = re.sub(r"(?i)(?<![a-z])sept(?![a-z])", "Sep", words)  # as British and Australian spreadsheets write it
    if day := _first_date(words, _PLAIN_DATES):
        return dict.fromkeys(get_args(DateOrder), day)
    # Every country that writes dates with dots puts the day before the month.
    orders = [order for order in _ORDERED_DATES if order != "mdy" or "." not in text]
    return {order: day for order in orders if (day := _first_date(words, _ORDERED_DATES[order]))}


def _first_date(words: str, formats: Iterable[str]) -> date | None:
    for pattern in formats:
        with suppress(ValueError):
            day = datetime.strptime(words, pattern).date()
            # strptime puts 69 to 99 in the last century, where no live contract has a date.
            return day.replace(year=2000 + day.year % 100) if "%y" in pattern else day
    return None


def votes(texts: Mapping[str, int], readings: Callable[[str], Mapping[Convention, object]]) -> Counter[Convention]:
    """From how often each text occurs: for each convention, how many cells allow no other."""
    found = Counter[Convention]()
    for text, count in texts.items():
        if len(allowed := readings(text)) == 1:
            found[next(iter(allowed))] += count
    return found


@dataclass(frozen=True)
class Spelling:
    """A table's conventions; None where neither the caller nor the cells settle one."""

    decimal: DecimalMark | None
    date_order: DateOrder | None
    decimal_stated: bool = False

    def or_as_shown(self, marks: Counter[DecimalMark], orders: Counter[DateOrder], usual: DecimalMark | None) -> Self:
        """What the caller left open, from the cells' votes.

        The mark is that of most cells, so that a slip in one fails its row alone. The order must be that of all: a
        table that mixes orders says nothing about 03/04/2027.
        """
        mark = usual if marks["point"] == marks["comma"] else marks.most_common(1)[0][0]
        order = next(iter(orders)) if len(orders) == 1 else None
        return type(self)(self.decimal or mark, self.date_order or order, decimal_stated=self.decimal is not None)

    def number(self, text: str) -> Decimal | None:
        readings = number_readings(text)
        if not readings:
            return None
        if self.decimal is None and len(set(readings.values())) > 1:
            raise ValueError(
                f"{text!r} may be {readings['point']:f} or {readings['comma']:f}; "
                "set the option `decimal` to `point` or `comma`"
            )
        if self.decimal is not None and self.decimal not in readings:
            raise ValueError(f"{text!r} is not a number with a decimal {self.decimal}, which this table uses")
        return readings[self.decimal or next(iter(readings))]

    def date(self, text: str) -> date | None:
        readings = date_readings(text)
        if not readings:
            return None
        if self.date_order is None and len(set(readings.values())) > 1:
            choices = " or ".join(f"{day} (`{order}`)" for order, day in readings.items())
            raise ValueError(f"{text!r} may be {choices}; write it that way, or set the option `date_order`")
        if self.date_order is not None and self.date_order not in readings:
            raise ValueError(f"{text!r} is not a date in the order `{self.date_order}`, which this table uses")
        return readings[self.date_order or next(iter(readings))]
