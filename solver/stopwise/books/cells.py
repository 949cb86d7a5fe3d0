"""The text of a cell as the value that its column's type calls for."""

import re
import unicodedata
from collections import Counter
from datetime import datetime
from decimal import Decimal
from typing import Any

import jiter

from stopwise.books.fields import FieldType, squash
from stopwise.spec.base import MAX_YEARS
from stopwise.spec.quotes.cells import is_blank
from stopwise.spec.spelling import DateOrder, DecimalMark, Spelling, date_readings, number_readings, refuse_slips, votes
from stopwise.spec.tenors import is_tenor

_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_EXPECTED = {"number": "a number", "integer": "a whole number", "date": "a date", "boolean": "true or false"}


def entries(text: str) -> list[str]:
    """The parts of `100|105` or `100; 105`, with no-break spaces and full-width characters as plain ones."""
    return [entry.strip() for entry in re.split(r"[|;]", unicodedata.normalize("NFKC", text))]


def respelt(
    texts: list[str], usual: DecimalMark, date_order: DateOrder | None, may_be_lists: bool = False
) -> list[dict[str, Any]]:
    """Cells that belong together, each as plain `text`, as `missing`, or with the `error` that it is ambiguous.

    Cells that may be lists do not settle the decimal mark: 100,95 may be two numbers.
    """
    counts = Counter(plain := [unicodedata.normalize("NFKC", text).strip() for text in texts])
    spelling = Spelling(None, date_order).or_as_shown(
        votes({} if may_be_lists else counts, number_readings), votes(counts, date_readings), usual
    )

    def read(text: str) -> dict[str, Any]:
        try:
            if may_be_lists:
                _refuse_list_lookalike(text, spelling)
            if day := spelling.date(text):
                return {"text": day.isoformat()}
            if (number := spelling.number(text)) is not None:
                return {"text": f"{number.scaleb(2):f}%" if text.endswith("%") else f"{number:f}"}
        except ValueError as error:
            return {"error": str(error).partition(";")[0]}
        return {"missing": is_blank(text) or text == "#N/A"}

    found = {text: read(text) for text in counts}
    return [found[text] for text in plain]


def with_percent_signs(text: str) -> str:
    """A cell of a column that is in percent, as if each of its numbers said so."""
    if text.startswith("{") or text.count("[") > 1:
        raise ValueError("In a column that is in percent, a cell holds a number or a list such as a|b|c")
    parts = entries(text.strip("[]").replace(",", "|") if text.startswith("[") else text)
    return "|".join(f"{part.removesuffix('%')}%" for part in parts)


def cell_value(text: str, field: FieldType, spelling: Spelling) -> Any:
    """Raises ValueError, in words for the user, if the text is not one value of the field's type."""
    if field.is_text:
        return text
    if text.startswith(("[", "{")):
        return _json_value(text)
    if "array" not in field.kinds:
        return _scalar(unicodedata.normalize("NFKC", text), field, spelling)
    if field.item.is_text:
        return [entry.strip() for entry in text.split("|")]
    parts = entries(text)
    if len(parts) == 1:
        _refuse_list_lookalike(parts[0], spelling)
        if field.kinds - {"array", "object"}:
            return _scalar(parts[0], field, spelling)
    return [_scalar(part, field.item, spelling) for part in parts]


def _json_value(text: str) -> Any:
    try:  # pandas saves a list or a dict as Python prints it
        return jiter.from_json((text if '"' in text else text.replace("'", '"')).encode())
    except ValueError as error:
        raise ValueError(f"A cell that opens with {text[0]} must be JSON ({error}); a list may also be a|b|c") from None


def _refuse_list_lookalike(text: str, spelling: Spelling) -> None:
    separators = " " if spelling.decimal == "comma" else ", "
    if not spelling.decimal_stated and re.fullmatch(rf"[1-9]\d{{0,2}}([{separators}][1-9]\d\d)+", text):
        groups = re.split("[, ]", text)
        raise ValueError(
            f"{text!r} may be one number or a list; write {''.join(groups)} or {'|'.join(groups)}, "
            "or set the option `decimal` if it is one number"
        )


def _scalar(text: str, field: FieldType, spelling: Spelling) -> Any:
    word = squash(text)
    if word in field.keywords:
        return field.keywords[word]
    if "boolean" in field.kinds and word in _FLAGS:
        return _FLAGS[word]
    if "tenor" in field.kinds and is_tenor(text):
        return text
    if "date" in field.kinds and (day := spelling.date(text)):
        if isinstance(day, datetime):
            raise ValueError(f"{text!r} has a time of day, which only a chain takes; give the date, or years from now")
        return day
    if field.kinds & {"number", "integer", "date"} and (number := spelling.number(text)) is not None:
        return _number(number, text, field)
    if "expression" in field.kinds and "(" in text:  # anything else is more likely a number that was mistyped
        return text
    raise ValueError(f"{text[:60]!r} is not {_expected(field)}")


def _number(number: Decimal, text: str, field: FieldType) -> float:
    refuse_slips(number, text, field.is_share, MAX_YEARS if "date" in field.kinds else None)
    return int(number) if "integer" in field.kinds and number == number.to_integral_value() else float(number)


def _expected(field: FieldType) -> str:
    choices = [words for kind, words in _EXPECTED.items() if kind in field.kinds]
    choices += [f"`{word}`" for word in dict.fromkeys(field.keywords.values())]
    choices += ["a list such as a|b|c"] if "array" in field.kinds else []
    return " or ".join(choices) or "JSON, which a whole object needs; or give each of its fields a column"
