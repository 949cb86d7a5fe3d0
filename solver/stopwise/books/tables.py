"""Finds the table in a CSV file or a workbook. The file is read in passes, and never held whole."""

import csv
import io
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from typing import IO, Any

from stopwise.books.cells import entries
from stopwise.books.columns import Column
from stopwise.books.options import BookOptions
from stopwise.books.spelling import DateOrder, DecimalMark, Spelling, date_readings, number_readings, votes
from stopwise.books.workbooks import MAX_TITLE_ROWS, is_workbook, sheet_as_csv
from stopwise.spec import InvalidRequest, invalid

MAX_COLUMNS = 16_384  # as in Excel
_CELLS_AT_ONCE = 50_000

csv.field_size_limit(2**31 - 1)  # one cell may hold a large correlation matrix

File = bytes | IO[bytes]


@dataclass(frozen=True)
class Table:
    text: IO[str]
    delimiter: str
    header_row: int
    columns: list[Column | str]

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Numbered as a spreadsheet shows them. Only one pass can be under way at a time."""
        records = islice(_records(self.text, self.delimiter), self.header_row, None)
        return ((number, cells) for number, cells in records if any(cells))

    def survey(self, options: BookOptions) -> tuple[int, Spelling]:
        """How many rows there are, and how they spell numbers and dates."""
        count, marks, orders = 0, Counter[DecimalMark](), Counter[DateOrder]()
        rows = (cells[: len(self.columns)] for _, cells in self.rows())
        while page := list(islice(rows, _CELLS_AT_ONCE // len(self.columns))):
            count += len(page)
            columns = list(zip_longest(*page, fillvalue=""))
            marks += votes(self._entries(columns, "number"), number_readings)
            orders += votes(self._entries(columns, "date"), date_readings)
        decimal = options.decimal or Spelling.shown_decimal(marks) or ("point" if self.delimiter == "," else None)
        date_order = options.date_order or Spelling.shown_date_order(orders)
        return count, Spelling(decimal, date_order, decimal_stated=options.decimal is not None)

    def _entries(self, columns: list[tuple[str, ...]], kind: str) -> Counter[str]:
        """Every entry of the columns that can hold this kind of value."""
        wanted = (
            cells
            for column, cells in zip(self.columns, columns, strict=False)
            if isinstance(column, Column) and kind in column.field.kinds | column.field.item.kinds
        )
        found = Counter[str]()
        for cell, count in Counter(chain.from_iterable(wanted)).items():
            for entry in entries(cell):
                found[entry] += count
        return found


def opened(data: File, options: BookOptions, is_field: Callable[[str], object]) -> IO[str]:
    """The file as the text of CSV."""
    file: Any = io.BytesIO(data) if isinstance(data, bytes) else data
    if is_workbook(file):
        if options.encoding:
            raise invalid("", "The option `encoding` is for CSV, and this is a workbook")
        return sheet_as_csv(file, options, is_field)
    if options.sheet:
        raise invalid("", "The option `sheet` is for a workbook, and this is not one")
    return io.TextIOWrapper(file, "utf-8-sig" if options.encoding in (None, "utf-8") else options.encoding, newline="")


def find_header(text: IO[str], is_field: Callable[[str], object], wanted: str) -> tuple[int, str, list[str]]:
    """The row and the delimiter that give the most names of fields, and that row's cells."""
    candidates = [(0, 0, ",", [""])]
    for delimiter in ",;\t":
        with suppress(_NotCsv):  # under the wrong delimiter, anything can happen
            for number, cells in islice(_records(text, delimiter, strict=False), MAX_TITLE_ROWS + 1):
                candidates.append((sum(bool(is_field(each)) for each in cells), number, delimiter, cells))
    fields, number, delimiter, names = max(candidates, key=lambda candidate: candidate[0])
    if not fields:
        found = "No header was found" if any(any(each[3]) for each in candidates) else "The file is empty"
        raise invalid("", f"{found}: {wanted}")
    return number, delimiter, names


class _NotCsv(InvalidRequest):
    """Under this delimiter, at least."""


def _records(text: IO[str], delimiter: str, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
    text.seek(0)
    reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True, strict=strict)
    number = 0
    try:
        for number, cells in enumerate(reader, 1):
            if len(cells) > MAX_COLUMNS:
                raise _NotCsv(invalid("", f"Row {number} has more than {MAX_COLUMNS:,} cells").errors)
            yield number, list(map(str.strip, cells))
    except csv.Error as error:
        detail = f"Row {number + 1} is not valid CSV ({error}); check its quotation marks"
        raise _NotCsv(invalid("", detail).errors) from None
    except UnicodeError as error:
        read = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
        line, encoding = reader.line_num + read.count(b"\n") + 1, getattr(text, "encoding", "").removesuffix("-sig")
        fix = "name its encoding with the option `encoding`, such as cp1252 or utf-16, or save it as 'CSV UTF-8'"
        raise invalid("", f"Line {line} is not {encoding.upper()} text; {fix}") from None
