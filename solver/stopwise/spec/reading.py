"""What a caller may say about how to read a table."""

import codecs
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from stopwise.spec.base import Amount, Number, Spec
from stopwise.spec.spelling import DateOrder, DecimalMark

MAX_LABELS = 200
LARGEST_USUAL = {"volatility": 3.0} | dict.fromkeys(
    ("rate", "dividend_yield", "forward_rate", "discount_spread", "coupon_rate"), 1.0
)
"""A column that is mostly above this is far more often in points, with 20 for 20%, than meant."""
_NOT_FOR_FILES = ("idna", "punycode", "raw-unicode-escape", "unicode-escape", "utf-7")
"""Python's codecs that are no character set of a text file."""


def _encoding(name: str) -> str:
    with suppress(LookupError, ValueError):
        "text".encode(name)  # base64 and its like are codecs too
        if (known := codecs.lookup(name).name) not in _NOT_FOR_FILES:
            return known
    raise ValueError(f"{name[:40]!r} is not an encoding; some are utf-8, utf-16, cp1252 and shift_jis")


def listed_pairs(value: Any) -> Any:
    """A dict as a query string or a command line gives it."""
    return [f"{name}={each or ''}" for name, each in value.items()] if isinstance(value, Mapping) else value


def pairs(entries: Iterable[str]) -> dict[str, str]:
    return {name.strip(): value.strip() for name, _, value in (entry.partition("=") for entry in entries)}


def _checked(entries: list[str]) -> list[str]:
    if not all("=" in entry for entry in entries) or len(pairs(entries)) < len(entries):
        raise ValueError("Each entry is NAME=VALUE, with a name of its own")
    return entries


def saying(flag: str, name: str, value: str = "") -> str:
    """For a message: how to give an entry of `columns` or `units`."""
    entry = f"{name}={value[:60]}"
    return f"--{flag} {repr(entry) if ' ' in entry else entry}"


IN_THE_API = "(in the API, these flags are `columns` and `units`)"
Pairs = Annotated[list[str], Field(max_length=MAX_LABELS), BeforeValidator(listed_pairs), AfterValidator(_checked)]


def other_unit(heading: str, cause: str, name: str, likely: str, plain: str) -> str:
    fix = f"Say {saying('unit', name, likely)} if so, or {saying('unit', name, plain)} if not {IN_THE_API}"
    return f"Column {heading[:60]!r} {cause}. {fix}"


def in_points(heading: str, name: str, example: float) -> str:
    cause = f"seems to be in percentage points: as it stands, {example:g} is {100 * example:,g}%"
    return other_unit(heading, cause, name, "percent", "fraction")


class FileOptions(Spec):
    """What a table leaves open about how to read it."""

    decimal: DecimalMark | None = Field(default=None, description="CSV's decimal mark. By default, as its cells show.")
    date_order: DateOrder | None = Field(default=None, description="How to read 03/04/2027. By default, likewise.")
    encoding: Annotated[str, AfterValidator(_encoding)] | None = Field(
        default=None, description="Of a CSV file, such as `cp1252`. By default its `charset`, or else UTF-8."
    )
    sheet: str | None = Field(default=None, description="Of a workbook. By default, the one that holds a table.")
    columns: Pairs = Field(default=[], description="What headings mean, each as `NAME=HEADING`.")
    units: Pairs = Field(default=[], description="What columns are in, each as `NAME=UNIT`, such as `percent`.")


class ChainReading(FileOptions):
    """How to read a table of options, and what it lacks. A row that contradicts one of these is an error."""

    right: str | None = Field(default=None, description="`call` or `put`.")
    expiry: Number | str | None = Field(default=None, description="Years from now, or a date.")
    spot: Amount | None = Field(default=None, description="Of every row.")
    valuation_date: str | None = Field(default=None, description="Of every row.")

    @classmethod
    def _plain(cls, name: str, value: Any) -> Any:
        return value.isoformat() if hasattr(value, "isoformat") else super()._plain(name, value)
