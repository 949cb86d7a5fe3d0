"""Finds the table in a CSV file or a workbook. The file is read in passes, and never held whole."""

import csv
import io
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import IO, Any

from stopwise.books.workbooks import MAX_TITLE_ROWS, is_workbook, sheet_as_csv
from stopwise.spec import InvalidRequest, invalid
from stopwise.spec.reading import FileOptions
from stopwise.spec.spelling import DecimalMark

MAX_COLUMNS = 16_384  # as in Excel
UNNAMED = "Unnamed: {}"
"""pandas saves its index as first columns with no heading, and reads them back under this one."""
_LONGEST_HEADING = 1000

csv.field_size_limit(2**31 - 1)  # one cell may hold a large correlation matrix

File = bytes | IO[bytes]


@dataclass(frozen=True)
class FileTable:
    text: IO[str]
    delimiter: str
    header_row: int
    headings: list[str]
    above: list[str]
    """The row above those."""

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Numbered as a spreadsheet shows them. Only one pass can be under way at a time."""
        records = islice(_records(self.text, self.delimiter), self.header_row - 1, None)
        _, header = next(records)  # files that were joined end to end repeat it
        return ((number, cells) for number, cells in records if any(cells) and cells != header)

    @property
    def usual_decimal(self) -> DecimalMark | None:
        return "point" if self.delimiter == "," else None


def find_table(data: File, options: FileOptions, is_field: Callable[[str], object], wanted: str) -> FileTable:
    """A table's header is the row, under the delimiter, that gives the most names of fields."""

    def counts(cell: str) -> bool:
        return 0 < len(cell) <= _LONGEST_HEADING and bool(is_field(cell))

    text = _opened(data, options, counts)
    most, table, widest = 0, None, list[str]()
    for delimiter in ",;\t":
        above = list[str]()
        with suppress(_NotCsv):  # under the wrong delimiter, anything can happen
            for number, cells in islice(_records(text, delimiter, strict=False), MAX_TITLE_ROWS + 1):
                if (fields := sum(map(counts, cells))) > most:
                    most, table = fields, FileTable(text, delimiter, number, list(cells), above)
                above, widest = cells, max(widest, list(filter(None, cells)), key=len)
    if table is None:
        seen = f"No header was found, though a row has {', '.join(widest)[:300]!r}" if widest else "The file is empty"
        raise invalid("", f"{seen}: {wanted}")
    while not table.headings[-1]:
        table.headings.pop()
    unnamed = next(place for place, heading in enumerate(table.headings) if heading)
    if unnamed and (first := next(table.rows(), None)) and all(first[1][:unnamed]):
        table.headings[:unnamed] = map(UNNAMED.format, range(unnamed))
    return table


def _opened(data: File, options: FileOptions, is_field: Callable[[str], object]) -> IO[str]:
    """The file as the text of CSV."""
    file: Any = io.BytesIO(data) if isinstance(data, bytes) else data
    if is_workbook(file):
        if options.encoding:
            raise invalid("", "The option `encoding` is for CSV, and this is a workbook")
        return sheet_as_csv(file, options, is_field)
    if options.sheet:
        raise invalid("", "The option `sheet` is for a workbook, and this is not one")
    return io.TextIOWrapper(file, "utf-8-sig" if options.encoding in (None, "utf-8") else options.encoding, newline="")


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
