"""Books as JSON: a list of requests, or an object with `trades` and ladders."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pydantic import Field

from stopwise.books.csv_reader import read_csv
from stopwise.books.ladders import rungs
from stopwise.books.options import NO_OPTIONS, BookOptions, CheckCount, Expand, Ladders
from stopwise.books.rows import QUANTITY, Row, named
from stopwise.spec import FieldError, InvalidRequest, invalid, parse
from stopwise.spec.base import MAX_AMOUNT
from stopwise.spec.reading import MAX_LABELS


class _Book(Ladders):
    trades: list[Any] = Field(min_length=1)


def read_json(
    data: Any, options: BookOptions = NO_OPTIONS, check_count: CheckCount = lambda _: None, expand: Expand = rungs
) -> Iterator[Row]:
    """The rows of parsed JSON, numbered from 1. A fault of the whole book raises at once."""
    if not data or not isinstance(data, list | dict) or (isinstance(data, dict) and "trades" not in data):
        raise invalid("", "A book is a list of one or more requests, or an object with such a list as `trades`")
    for name in ("date_order", "encoding", "sheet", "columns", "units"):
        if getattr(options, name):
            raise invalid("", f"The option `{name}` is for CSV or workbooks; JSON is UTF-8, and has ISO dates")
    book = parse(_Book, data if isinstance(data, dict) else {"trades": data})
    shifts = {}
    for name in Ladders.model_fields:
        if getattr(book, name) and getattr(options, name):
            raise invalid(f"/{name}", "This is given both in the book and as an option")
        shifts[name] = getattr(book, name) or getattr(options, name)
    ladders = Ladders(**shifts)
    check_count(len(book.trades) * ladders.rungs)
    trades = named(_trade(number, trade) for number, trade in enumerate(book.trades, 1))
    return (rung for trade in trades for rung in expand(trade, ladders))


def as_json(table: bytes, options: BookOptions) -> list[dict[str, Any]]:
    """A table's trades as those of a JSON book, without its ladders. A cell that cannot be read raises."""
    trades = []
    for row in read_csv(table, options.model_copy(update={name: [] for name in Ladders.model_fields})):
        if row.text is None:
            raise InvalidRequest(row.faults)
        trades.append(json.loads(row.text) | {"id": row.id, "quantity": row.quantity, "labels": row.labels})
    return trades


def _trade(number: int, trade: Any) -> Row:
    row = Row(id="", origin={"row": number})
    if not isinstance(trade, dict):
        return row.failing([FieldError(pointer="", detail="A trade is an object with a `model` and a `contract`")])
    name, quantity, labels = trade.get("id", ""), trade.get("quantity"), trade.get("labels", {})
    if type(name) not in (str, int) or not _is_text(str(name)):
        return row.failing([FieldError(pointer="/id", detail="An id is text or a whole number")])
    row = replace(row, id=str(name))
    if not isinstance(labels, dict) or len(labels) > MAX_LABELS or not all(map(_is_label, labels.items())):
        detail = f"Labels are an object of up to {MAX_LABELS} texts or numbers"
        return row.failing([FieldError(pointer="/labels", detail=detail)])
    row = replace(row, labels={key: "" if value is None else str(value) for key, value in labels.items()})  # as in CSV
    if quantity is not None and not (type(quantity) in (int, float) and abs(quantity) <= MAX_AMOUNT):
        return row.failing([FieldError(pointer="/quantity", detail=QUANTITY)])
    text = json.dumps({key: value for key, value in trade.items() if key not in ("id", "quantity", "labels")})
    return replace(row, text=text, quantity=None if quantity is None else float(quantity))


def _is_label(entry: tuple[str, Any]) -> bool:
    name, value = entry
    return not isinstance(value, list | dict) and _is_text(f"{name}{value}")


def _is_text(text: str) -> bool:
    """JSON can carry lone surrogates, which no response could then encode."""
    return text.encode(errors="replace").decode() == text
