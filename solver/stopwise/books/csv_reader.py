"""Books as CSV: finds the table in the file, and makes a request of each row."""

import csv
import io
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from stopwise.books.cells import cell_value, entries
from stopwise.books.columns import Column, find_column, nest, pointer, read_header
from stopwise.books.ladders import rungs
from stopwise.books.options import NO_OPTIONS, BookOptions, CheckCount
from stopwise.books.rows import Row
from stopwise.books.spelling import Spelling
from stopwise.spec import FieldError, InvalidRequest, invalid

MAX_TITLE_ROWS = 50
MAX_COLUMNS = 16_384  # as in Excel
MAX_LABELS = 200

csv.field_size_limit(2**31 - 1)  # one cell may hold a large correlation matrix, and the file is in memory anyway


def read_csv(data: bytes, options: BookOptions = NO_OPTIONS, check_count: CheckCount = lambda _: None) -> Iterator[Row]:
    """The rows, numbered as a spreadsheet shows them. A fault of the whole file raises at once."""
    table = _find_table(decode(data))
    # The first pass reads to the end, so it also finds a broken quote before any row is priced.
    if not (count := sum(1 for _ in table.rows())):
        raise invalid("", "The book has a header but no trades")
    check_count(count * options.rungs)
    spelling = table.spelling(options)
    trades = (_trade(number, cells, table.columns, spelling) for number, cells in table.rows())
    return (rung for trade in trades for rung in rungs(trade, options))


@dataclass(frozen=True)
class Table:
    text: str
    delimiter: str
    header_row: int
    columns: list[Column | str]

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        records = islice(_records(self.text, self.delimiter), self.header_row, None)
        return ((number, cells) for number, cells in records if any(cells))

    def spelling(self, options: BookOptions) -> Spelling:
        decimal = Spelling.shown_decimal(self.texts("number")) or ("point" if self.delimiter == "," else None)
        date_order = options.date_order or Spelling.shown_date_order(self.texts("date"))
        return Spelling(options.decimal or decimal, date_order, decimal_stated=options.decimal is not None)

    def texts(self, kind: str) -> Iterator[str]:
        """Every entry of the columns that can hold this kind of value."""
        wanted = [
            isinstance(each, Column) and kind in each.field.kinds | each.field.item.kinds for each in self.columns
        ]
        for _, cells in self.rows():
            for cell, is_wanted in zip(cells, wanted, strict=False):
                if cell and is_wanted:
                    yield from entries(cell)


def decode(data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise invalid("", f"Line {line} is not UTF-8 text; save the book as 'CSV UTF-8'") from None


def _records(text: str, delimiter: str, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=strict)
    number = 0
    try:
        for number, cells in enumerate(reader, 1):
            if len(cells) > MAX_COLUMNS:
                raise invalid("", f"Row {number} has more than {MAX_COLUMNS:,} cells")
            yield number, [cell.strip() for cell in cells]
    except csv.Error as error:
        raise invalid("", f"Row {number + 1} is not valid CSV ({error}); check its quotation marks") from None


def find_header(text: str, is_field: Callable[[str], object], wanted: str) -> tuple[int, str, list[str]]:
    """The row and the delimiter that give the most names of fields, and that row's cells."""
    candidates = [(0, 0, ",", [""])]
    for delimiter in ",;\t":
        with suppress(InvalidRequest):  # under the wrong delimiter, anything can happen
            for number, cells in islice(_records(text, delimiter, strict=False), MAX_TITLE_ROWS + 1):
                candidates.append((sum(bool(is_field(each)) for each in cells), number, delimiter, cells))
    fields, number, delimiter, names = max(candidates, key=lambda candidate: candidate[0])
    if not fields:
        found = "No header was found" if text.strip() else "The file is empty"
        raise invalid("", f"{found}: {wanted}")
    return number, delimiter, names


def _find_table(text: str) -> Table:
    wanted = "a book needs a row of dotted field names, such as id,model.type,model.spot"
    number, delimiter, names = find_header(text, lambda name: "." in name and find_column(name), wanted)
    if sum(bool(name) and not find_column(name) for name in names) > MAX_LABELS:
        raise invalid("", f"Row {number}: More than {MAX_LABELS} columns are not fields")
    return Table(text, delimiter, number, read_header(names, number))


def _trade(number: int, cells: list[str], columns: list[Column | str], spelling: Spelling) -> Row:
    labels: dict[str, str | float] = {column: "" for column in columns if column and isinstance(column, str)}
    values, filled, errors = {}, [], []
    for index, cell in enumerate(cells):
        column = columns[index] if index < len(columns) else ""
        if not cell:
            continue
        if isinstance(column, Column):
            filled.append(column.name)
            try:
                values[column.path] = cell_value(cell, column.field, spelling)
            except ValueError as error:
                errors.append(FieldError(pointer=pointer(column.path), detail=str(error)))
        elif column:
            labels[column] = cell
        else:
            detail = f"Cell {index + 1} has no column name above it; a value that holds the delimiter needs quotes"
            errors.insert(0, FieldError(pointer="", detail=detail))
            break
    row = Row(id=str(labels.pop("id", "") or number), origin={"row": number, "columns": filled}, labels=labels)
    try:
        return row.failing(errors) if errors else row.holding(nest(values))
    except InvalidRequest as error:
        return row.failing(error.errors)
