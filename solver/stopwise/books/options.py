"""What a caller may say about a book besides its rows."""

import codecs
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from stopwise.books.spelling import DateOrder, DecimalMark, number_readings
from stopwise.spec.base import Number, Spec

MAX_RUNGS = 201
_NOT_FOR_FILES = ("idna", "punycode", "raw-unicode-escape", "unicode-escape", "utf-7")


def _shifts(value: Any) -> Any:
    """Also takes `-10%,0,10%`, as a query string or a command line gives it."""
    items = [value] if isinstance(value, str) else value
    if not isinstance(items, list):
        return value
    return [shift for item in items for shift in (map(_shift, item.split(",")) if isinstance(item, str) else [item])]


def _shift(text: str) -> float:
    shift = number_readings(text.strip()).get("point")
    if shift is None:
        raise ValueError(f"{text!r} is not a shift; write them as -10%,0,10% or -0.1,0,0.1")
    return float(shift)


def _encoding(name: str) -> str:
    with suppress(LookupError, ValueError):
        "text".encode(name)  # base64 and its like are codecs too
        if (known := codecs.lookup(name).name) not in _NOT_FOR_FILES:
            return known
    raise ValueError(f"{name[:40]!r} is not an encoding; some are utf-8, utf-16, cp1252 and shift_jis")


class Ladders(Spec):
    """Every trade is priced at each pair of a spot shift and a volatility shift."""

    spot_shifts: Annotated[list[Annotated[Number, Field(gt=-1, le=10)]], BeforeValidator(_shifts)] = Field(
        default=[], max_length=MAX_RUNGS, description="Relative moves of every spot: -0.1, or `-10%`, is a tenth lower."
    )
    volatility_shifts: Annotated[list[Annotated[Number, Field(ge=-10, le=10)]], BeforeValidator(_shifts)] = Field(
        default=[], max_length=MAX_RUNGS, description="Added to every volatility: 0.01, or `1%`, is one point higher."
    )

    @property
    def rungs(self) -> int:
        """The rows that each trade comes to."""
        return max(len(self.spot_shifts), 1) * max(len(self.volatility_shifts), 1)


class BookOptions(Ladders):
    """Ladders, and what a file leaves open about how to read it."""

    decimal: DecimalMark | None = Field(default=None, description="CSV's decimal mark. By default, as its cells show.")
    date_order: DateOrder | None = Field(default=None, description="How to read 03/04/2027. By default, likewise.")
    encoding: Annotated[str, AfterValidator(_encoding)] | None = Field(
        default=None, description="Of a CSV file, such as `cp1252`. By default its `charset`, or else UTF-8."
    )
    sheet: str | None = Field(default=None, description="Of a workbook. By default, the one that holds a book.")


NO_OPTIONS = BookOptions()

CheckCount = Callable[[int], None]
"""Is told how many rows a book comes to before any is read, and raises if those are too many."""
