"""A column of a table of options as numbers, rights or ISO dates."""

import re
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime
from decimal import Decimal
from itertools import islice
from typing import Any
from unicodedata import normalize

from stopwise.spec.base import MAX_YEARS
from stopwise.spec.quotes.headings import RIGHTS
from stopwise.spec.reading import LARGEST_USUAL
from stopwise.spec.spelling import DateOrder, Spelling, date_readings, moment_of, number_readings, refuse_slips, votes

TIMES = ("expiry", "valuation_date")
_NOTHING = {"", "-", "--", "–", "—", "n/a", "na", "nan", "nat", "none", "null"}
_CURRENCY = re.compile(r"^[$€£¥₹] ?| ?[$€£¥₹]$")
_UNIX_TIME = re.compile(r"([1-4][0-9]{9})([0-9]{3}|[0-9]{6}|[0-9]{9})?")
"""Seconds from 2001 to 2128, or thousandths of them, or less."""
_SAMPLE = 20
"""The first so many filled cells show what kind of value a column holds."""


def is_blank(cell: Any) -> bool:
    return cell is None or cell != cell or (isinstance(cell, str) and cell.strip().casefold() in _NOTHING)


def sample(cells: Iterable[Any]) -> list[Any]:
    """The first few that are filled: enough to tell what a column holds."""
    return list(islice((cell for cell in cells if not is_blank(cell)), _SAMPLE))


def _bare(text: str) -> str:
    return _CURRENCY.sub("", normalize("NFKC", text).strip())


def spelling_of(columns: dict[str, list[Any]], stated: Spelling, usual: Any) -> Spelling:
    marks, orders = Counter[Any](), Counter[DateOrder]()
    for name, cells in columns.items():
        texts = Counter(cell for cell in cells if type(cell) is str) if name != "right" else {}
        marks += votes(texts, lambda text: number_readings(_bare(text)))
        orders += votes(texts if name in TIMES else {}, date_readings)
    return stated.or_as_shown(marks, orders, usual)


def may_hold(name: str, cells: list[Any]) -> bool:
    """Whether any of the column's first cells reads as this name's, under some spelling."""

    def reads(cell: Any) -> bool:
        try:
            return value_of(name, cell, Spelling(None, None)) is not None
        except ValueError as error:
            return " may be " in str(error)

    return any(map(reads, sample(cells)))


def read_column(name: str, cells: list[Any], spelling: Spelling, per: int) -> tuple[list[Any], dict[int, str]]:
    """The values, and why some are null, by place. Numbers are divided by `per`, unless they have a % sign."""
    kinds = set(map(type, cells))
    amounts = name not in ("right", *TIMES) and kinds <= {float, type(None)}
    if per == 1 and (amounts or (name == "expiry" and kinds == {float} and all(cell < MAX_YEARS for cell in cells))):
        return cells, {}
    if not kinds <= {float, int, str, type(None)}:
        cells = [str(cell) if isinstance(cell, list | dict | bool) else cell for cell in cells]
    values, faults = dict.fromkeys(cells), {}
    for cell in values:
        try:
            values[cell] = value_of(name, cell, spelling, per)
        except ValueError as error:
            faults[cell] = str(error)
    errors = {place: faults[cell] for place, cell in enumerate(cells if faults else ()) if cell in faults}
    return [*map(values.__getitem__, cells)], errors


def value_of(name: str, cell: Any, spelling: Spelling, per: int = 1) -> Any:
    """Raises ValueError, in words for the user."""
    if is_blank(cell):
        return None
    text = _bare(cell) if isinstance(cell, str) else repr(cell).removesuffix(".0")
    if name == "right":
        if text.casefold() not in RIGHTS:
            raise ValueError(f"{text[:60]!r} is not `call`, `put`, `C` or `P`")
        return RIGHTS[text.casefold()]
    if name in TIMES and (match := _UNIX_TIME.fullmatch(text)):
        return moment_of(datetime.fromtimestamp(int(match[1]), UTC)).isoformat()
    if name in TIMES and (type(cell) is str or text.isdecimal()) and (when := spelling.date(text)):
        return when.isoformat()
    number = Decimal(text) if type(cell) in (int, float) else spelling.number(text)
    if number is None or name == "valuation_date":
        expected = {"expiry": "years from now or a date", "valuation_date": "a date"}.get(name, "a number")
        raise ValueError(f"{text[:60]!r} is not {expected}")
    refuse_slips(number, text, is_share=name in LARGEST_USUAL, most_years=MAX_YEARS * per if name == "expiry" else None)
    return float(number if text.endswith("%") else number / per)
