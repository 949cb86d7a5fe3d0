"""A book in the form that is stored, within the limits. Each trade is sized before its ladder is made."""

import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from pydantic_core import to_json

from stopwise.books import Row
from stopwise.books.ladders import rungs
from stopwise.books.options import CheckCount, Ladders
from stopwise.books.portfolios import with_files
from stopwise.spec import InvalidRequest, invalid
from stopwise.spec.problems import input_problem
from stopwise_service.jobs.limits import allowance, check_repeats
from stopwise_service.jobs.sizes import result_bytes
from stopwise_service.problems import Refusal
from stopwise_service.settings import Limits
from stopwise_service.store.records import NewRow, StoredRequest

ROW_TEXT_BYTES = 2000
"""How much of a row's id, labels and errors is not counted as repeated. The row's request and result take as much."""
ROW_SECONDS = 0.002
"""The time to read a book grows by this for each row: several times what an ordinary rung takes."""

Read = Callable[[CheckCount, Callable[[Row, Ladders], Iterator[Row]]], Iterator[Row]]
"""Opens a book, given what to tell of its count of rows, and how to make a trade's rungs."""


class IncomingBook:
    """A book on its way into the store. Its methods block, and all run in one thread."""

    def __init__(self, read: Read, sent_bytes: int, limits: Limits) -> None:
        """Raises `InvalidRequest` for a fault of the whole book."""
        self.count, self._limits, self._began = 0, limits, time.thread_time()
        self._stored, self._repeated, self._results = 0, -sent_bytes, 0
        self._rows = read(self._check_count, self._rungs)

    def __iter__(self) -> Iterator[NewRow]:
        for number, row in enumerate(self._rows):
            new = _new_row(row)
            stored, repeated = _sizes(new)
            self._check_bytes(stored, repeated)
            self._stored, self._repeated = self._stored + stored, self._repeated + repeated
            if time.thread_time() - self._began > self._limits.max_upload_seconds + number * ROW_SECONDS:
                raise Refusal(413, f"The book takes too long to read; {allowance(self._limits, 'max_upload_seconds')}")
            yield new

    def _check_count(self, count: int) -> None:
        self.count = count
        _check_rows(count, self._limits)

    def _rungs(self, trade: Row, ladders: Ladders) -> Iterator[Row]:
        if (ladders.spot_shifts or ladders.volatility_shifts) and trade.request:
            try:
                check_repeats(trade.request, self._limits)
            except InvalidRequest as error:
                return iter([trade.failing(error.errors)])
            self._results += ladders.rungs * result_bytes(trade.request)
            self._check_bytes(*(ladders.rungs * size for size in _sizes(_new_row(trade))))
        return rungs(trade, ladders)

    def _check_bytes(self, stored: int, repeated: int) -> None:
        """Whether so many more would fit."""
        demands = [
            (
                self._repeated + repeated,
                "max_repeated",
                "The book repeats too much text on its rows or rungs",
            ),
            (self._stored + stored, "max_stored_book", "The book is too large once written as JSON"),
            (self._results, "max_stored_book", "The results of the book's ladders would be too large"),
        ]
        for size, setting, fault in demands:
            if size > getattr(self._limits, setting):
                raise Refusal(413, f"{fault}; {allowance(self._limits, setting)}")


def portfolio_with_tables(request: Any, files: Mapping[str, bytes], limits: Limits) -> dict[str, Any]:
    """Within a book's limits on rows and on repeated text, since each trade is stored with its labels' headings."""
    portfolio = with_files(request, files, partial(_check_rows, limits=limits))
    if "trades" in files:
        texts = (
            sum(len(name) + len(str(label)) for name, label in each.labels.items()) for each in portfolio["trades"]
        )
        if sum(max(size - ROW_TEXT_BYTES, 0) for size in texts) - len(files["trades"]) > limits.max_repeated:
            raise Refusal(413, f"The trades repeat too much text in their labels; {allowance(limits, 'max_repeated')}")
    return portfolio


def _check_rows(count: int, limits: Limits) -> None:
    if count > limits.max_batch_rows:
        raise invalid("", f"The book has {count:,} rows, ladders included; {allowance(limits, 'max_batch_rows')}")


def _new_row(row: Row) -> NewRow:
    facts = {"id": row.id, "labels": row.labels, "quantity": row.quantity, "warnings": row.warnings}
    origin = to_json(facts | {"place": row.origin}).decode()
    if row.text is None:
        return NewRow(origin, None, input_problem(row.faults).model_dump_json())
    return NewRow(origin, StoredRequest(row.text), None)


def _sizes(row: NewRow) -> tuple[int, int]:
    """All that it stores, and how much of that counts as repeated."""
    return row.size, max(len(row.origin) + len(row.error or "") - ROW_TEXT_BYTES, 0)
