"""Prices a book with no server."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import jiter

from stopwise.books.csv_reader import read_csv
from stopwise.books.json_reader import read_json
from stopwise.books.options import BookOptions
from stopwise.books.rows import Row, locate
from stopwise.executor import Executor, run
from stopwise.pricing import price, price_plain
from stopwise.spec import InvalidRequest, Result, invalid, parse
from stopwise.spec.book_totals import BookSums
from stopwise.spec.frames import RowIndex, book_csv, is_frame
from stopwise.spec.jobs import BatchItem, BookResult, BookTotal
from stopwise.spec.plain import json_bytes, trades_of
from stopwise.spec.problems import input_problem, own_fault

ROWS_TOGETHER = 32
"""Enough for each step of `price_plain` to stay in the processor's caches. More gain nothing."""


def price_book(book: Any, executor: Executor | None = None, **options: Any) -> BookResult:
    """Prices a pandas or Polars frame, a file, the bytes of CSV or a workbook, or a list or dict of requests.

    `options` are those of `BookOptions`. A bad row fails alone, and a fault of the whole book raises `InvalidRequest`.
    """
    reading, index = parse(BookOptions, options), RowIndex()
    if is_frame(book):
        book, index = book_csv(book, reading.decimal)
    rows, items, totals = _read(book, reading), list[BatchItem](), BookSums()
    while some := list(islice(rows, ROWS_TOGETHER)):
        items += priced(some, executor)
    for item in items if any(item.quantity is not None for item in items) else ():
        totals.add(item.model_dump())
    return BookResult(items=items, totals=[BookTotal(**each) for each in totals.documents()]).of_trades(index)


def priced(rows: Sequence[Row], executor: Executor | None = None) -> Iterator[BatchItem]:
    """The rows' items, in order. Plain options are priced together first, and the rest as they are asked for."""
    requests = {place: row.request for place, row in enumerate(rows) if row.request}
    found: Mapping[int, Result | None] = {}
    with suppress(Exception):  # one by one, the row at fault fails alone
        found = dict(zip(requests, run(partial(price_plain, list(requests.values()))), strict=True))
    return (_item(row, found.get(place), executor) for place, row in enumerate(rows))


def _read(book: Any, options: BookOptions) -> Iterator[Row]:
    if isinstance(book, bytes):
        return read_csv(book, options)
    if not isinstance(book, str | os.PathLike):
        return read_json(json.loads(json_bytes(trades_of(book))), options)
    if (path := Path(book)).suffix.lower() != ".json":
        return read_csv(path.read_bytes(), options)
    try:
        data = jiter.from_json(path.read_bytes().removeprefix(b"\xef\xbb\xbf"), catch_duplicate_keys=True)
    except ValueError as error:
        raise invalid("", f"{path} is not valid JSON in UTF-8: {error}") from None
    return read_json(data, options)


def _item(row: Row, result: Result | None, executor: Executor | None) -> BatchItem:
    item = partial(BatchItem, id=row.id, labels=row.labels, quantity=row.quantity)
    if row.request is None:
        return item(status="failed", error=input_problem(row.errors))
    try:
        result = result or price(row.request, executor)
    except InvalidRequest as error:
        return item(status="failed", error=input_problem(locate(error.errors, row.origin)))
    except Exception as error:  # even a fault of ours must not cost the other rows their prices
        return item(status="failed", error=own_fault(error))
    if row.warnings:
        result = result.model_copy(update={"warnings": [*row.warnings, *result.warnings]})
    return item(status="succeeded", result=result)
