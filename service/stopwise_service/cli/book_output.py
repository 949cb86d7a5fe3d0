"""Writes a book's rows as they end, so that a run which is cut short keeps what it priced."""

import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import IO, Self

from pydantic_core import to_json

from stopwise.books.csv_writer import CsvResults
from stopwise.books.fields import squash
from stopwise.spec.book_totals import BookSums
from stopwise.spec.display import book_table, totals_tables
from stopwise.spec.jobs import BatchItem, BookTotal
from stopwise.spec.problems import cause
from stopwise_service.cli.price_output import Output, complain

MOST_FAILURES_NAMED = 10
TABLE_ROWS = 1000
"""A table's columns are as wide as their cells, so a long book is shown as one table after another."""

OnItems = Callable[[list[BatchItem], int], None]
"""Takes the next items, and how many the book has in all."""


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Holds back Ctrl-C and SIGTERM until the block ends, so that no row is written by half, or twice."""
    caught: list[int] = []
    stops = (signal.SIGINT, signal.SIGTERM)
    handlers = [signal.signal(stop, lambda number, _: caught.append(number)) for stop in stops]
    try:
        yield
    finally:
        for stop, handler in zip(stops, handlers, strict=True):
            signal.signal(stop, handler)
    if caught:
        signal.raise_signal(caught[0])


class BookOutput:
    """A file is touched only once there is a row for it, and is whole and valid after each write."""

    def __init__(self, output: Output) -> None:
        self.rows, self.priced, self.converged = 0, 0, True
        self._output, self._started, self._total, self._warned = output, time.monotonic(), 0, 0
        self._csv, self._header, self._waiting = CsvResults(output.decimal), "", list[BatchItem]()
        self._totals, self._labels, self._failures = BookSums(), dict[str, None](), list[str]()
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._cleanup, uninterrupted():
            if self.rows:
                self._finish()
                self._summarise()

    def write(self, items: list[BatchItem], total: int) -> None:
        if not items:
            return
        with uninterrupted():
            documents = [item.model_dump() for item in items]
            if self._output.format == "csv":
                self._csv.add(documents)
                self._write_csv()
            elif self._output.format == "json":
                self._write_json(items)
            else:
                self._waiting += items
                self._write_table(TABLE_ROWS)
            self._total = total
            for item, document in zip(items, documents, strict=True):
                self._count(item)
                self._totals.add(document)

    @cached_property
    def _file(self) -> IO[bytes]:
        path = self._output.file
        return self._cleanup.enter_context(path.open("wb")) if path else sys.stdout.buffer

    @cached_property
    def _may_rewrite(self) -> bool:
        return bool(self._output.file) and self._file.seekable()

    def _put(self, text: str) -> None:
        encoding = sys.stdout.encoding if self._output.format == "table" else "utf-8"
        self._file.write(text.encode(encoding, "backslashreplace"))
        self._file.flush()

    def _write_csv(self) -> None:
        """A row that brings a new column has the file written again. A pipe cannot be, so it waits for the end."""
        if not self._may_rewrite:
            return
        if self._header == (header := self._csv.header()):
            return self._put(self._csv.page(-1))
        self._header = header
        self._file.seek(0)  # every line grows, so nothing old is left over
        for piece in self._csv.pieces():
            self._put(piece)

    def _write_json(self, items: list[BatchItem]) -> None:
        if self.rows and self._may_rewrite:
            self._file.seek(-len("\n]\n"), 1)
        listed = to_json(items, indent=2).decode()[1:-2]
        self._put(("," if self.rows else "[") + listed + "\n]\n" * self._may_rewrite)

    def _write_table(self, least: int) -> None:
        if len(self._waiting) >= least:
            self._put(f"{book_table(self._waiting).text()}\n")
            self._waiting.clear()

    def _finish(self) -> None:
        if self._output.format == "table":
            self._write_table(1)
        elif not self._may_rewrite:
            for piece in self._csv.pieces() if self._output.format == "csv" else ["\n]\n"]:
                self._put(piece)

    def _count(self, item: BatchItem) -> None:
        self.rows += 1
        self._labels.update((name, None) for name, value in item.labels.items() if isinstance(value, str))
        if item.result:
            self.priced, self.converged = self.priced + 1, self.converged and item.result.converged
            self._warned += bool(item.result.warnings)
        elif self._output.format != "table" and len(self._failures) < MOST_FAILURES_NAMED:
            self._failures.append(
                f"Error: {cause(item.error.model_dump()) if item.error else item.status} (id {item.id})"
            )

    def _summarise(self) -> None:
        seconds, whole = time.monotonic() - self._started, self.rows == self._total
        for table in totals_tables([BookTotal(**each) for each in self._totals.documents()] if whole else []):
            if self._output.format == "table":
                self._put(f"\n{table.text()}\n")
            else:
                print(table.text(), file=sys.stderr)
        for failure in self._failures:
            complain(failure)
        if labels := [name for name in self._labels if squash(name) != "quantity"]:
            complain(f"Copied to the results, not priced: {', '.join(labels)}")
        if self._warned:
            complain(f"Rows with warnings: {self._warned:,}")
        pace = f"{seconds:.1f} s ({self.priced / seconds:,.1f} rows a second)"
        complain(f"Priced {self.priced:,} of {self._total:,} rows in {pace}" + ("" if whole else "; stopped early"))
