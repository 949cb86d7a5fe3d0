"""A batch's results as CSV, one line for each row of the book."""

import csv
import io
import pickle
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from tempfile import SpooledTemporaryFile

from stopwise.spec.books import BookColumns, BookLine, Cell, Document
from stopwise.spec.jobs import BatchItem
from stopwise.spec.portfolio_tables import table
from stopwise.spec.spelling import DecimalMark

MARK = "\ufeff"
"""Without it, Excel does not read UTF-8."""
_FORMULA_SIGNS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")
"""A spreadsheet runs a cell that starts with one of these, so such text is written after an apostrophe."""
_SIGNED_NUMBER = re.compile(r"[-+][.,]?[0-9]+([., '][0-9]+)*([eE][-+]?[0-9]+)?%?")
_ROWS_IN_A_PIECE = 2000
"""A table is written a piece at a time, so that memory does not grow with its length."""
_IN_MEMORY_BYTES = 8 << 20
"""Results beyond this size wait on disk."""


class CsvResults:
    """Takes items a page at a time. They wait in a temporary file, since any of them may add a column to the header."""

    def __init__(self, decimal: DecimalMark = "point") -> None:
        self._decimal, self._layout, self._ascii = decimal, BookColumns(), True
        self._file = SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115  # it closes with this object
        self._pages: list[int] = []

    def add(self, items: Iterable[Document]) -> None:
        lines = [BookLine.of(item) for item in items]
        self._layout.add(lines)
        for id, labels, outcome in lines:
            self._ascii &= f"{id}{labels}{outcome.get('warnings')}{outcome.get('error')}".isascii()
        self._pages.append(self._file.seek(0, io.SEEK_END))
        pickle.dump(list(map(tuple, lines)), self._file)

    @property
    def width(self) -> int:
        return len(self._layout.header)

    def header(self) -> str:
        return ("" if self._ascii else MARK) + csv_text([self._layout.header], self._decimal)

    def page(self, number: int) -> str:
        """Under the header as it is now."""
        self._file.seek(self._pages[number])
        return csv_text(self._layout.rows(pickle.load(self._file)), self._decimal)

    def pieces(self) -> Iterator[str]:
        yield self.header()
        yield from map(self.page, range(len(self._pages)))


def write_csv(items: Iterable[BatchItem], decimal: DecimalMark = "point") -> str:
    results = CsvResults(decimal)
    results.add(item.model_dump() for item in items)
    return "".join(results.pieces())


def table_csv(name: str, result: Document, decimal: DecimalMark) -> Iterator[str]:
    """One of a portfolio's tables, a piece at a time."""
    header, rows = table(name, result)
    yield csv_text([header], decimal)
    while page := list(islice(rows, _ROWS_IN_A_PIECE)):
        yield csv_text(page, decimal)


def csv_text(lines: Iterable[Iterable[Cell]], decimal: DecimalMark) -> str:
    """With a decimal comma the delimiter is a semicolon, as spreadsheets that use one expect."""
    file, as_is = io.StringIO(), float if decimal == "point" else None
    # All text is quoted, so that a spreadsheet set to another delimiter cannot split a formula out of it.
    writer = csv.writer(file, delimiter=";" if decimal == "comma" else ",", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([cell if type(cell) is as_is else _written(cell, decimal) for cell in line] for line in lines)
    return file.getvalue()


def _written(cell: Cell, decimal: DecimalMark) -> Cell:
    if isinstance(cell, str):
        return f"'{cell}" if cell.lstrip().startswith(_FORMULA_SIGNS) and not _SIGNED_NUMBER.fullmatch(cell) else cell
    if cell is None:
        return ""
    if isinstance(cell, bool):
        return str(cell).lower()
    return repr(cell).replace(".", ",") if decimal == "comma" else cell
