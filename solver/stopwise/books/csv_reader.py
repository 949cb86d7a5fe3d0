"""Books as tables, from CSV or a workbook: makes a request of each row."""

import json
from collections.abc import Callable, Iterator
from datetime import date
from functools import lru_cache, partial
from itertools import compress
from unicodedata import normalize

from stopwise.books.cells import cell_value, with_percent_signs
from stopwise.books.columns import Column, find_column, read_header, renamed, template
from stopwise.books.fields import FieldType, request_type, squash
from stopwise.books.ladders import rungs
from stopwise.books.options import NO_OPTIONS, BookOptions, CheckCount, Expand
from stopwise.books.rows import QUANTITY, Row, named
from stopwise.books.survey import survey
from stopwise.books.tables import File, FileTable, find_table
from stopwise.spec import FieldError, invalid
from stopwise.spec.base import MAX_AMOUNT
from stopwise.spec.errors import pointer_to
from stopwise.spec.reading import MAX_LABELS, pairs
from stopwise.spec.spelling import Spelling

_REMEMBERED = 256
"""Cells of each column, and patterns of filled columns. Neighbouring rows share most of their market."""
_json = json.JSONEncoder(separators=(",", ":"), default=date.isoformat).encode


def read_csv(
    data: File,
    options: BookOptions = NO_OPTIONS,
    check_count: CheckCount = lambda _: None,
    expand: Expand = rungs,
    root: FieldType | None = None,
) -> Iterator[Row]:
    """The rows, numbered as a spreadsheet shows them. A fault of the whole file raises at once.

    Each is a request, unless `root` is the type of something else.
    """
    table, columns = _find_table(data, options, root or request_type())
    # The first pass reads to the end, so it also finds a broken quote before any row is priced.
    count, spelling = survey(table, columns, options)
    if not count:
        raise invalid("", "The book has a header but no trades")
    check_count(count * options.rungs)
    reader = _RowReader(columns, spelling)
    trades = named(reader.trade(number, cells) for number, cells in table.rows())
    return (rung for trade in trades for rung in expand(trade, options))


def _find_table(data: File, options: BookOptions, root: FieldType) -> tuple[FileTable, list[Column | str]]:
    headings = set(pairs(options.columns).values())

    def is_field(name: str) -> bool:
        return name in headings or ("." in name and bool(find_column(name, root)))

    wanted = "a book needs a row of dotted field names, such as id,contract.type,contract.strike"
    table = find_table(data, options, is_field, wanted)
    names = renamed(table.headings, options, root)
    if sum(bool(name) and not find_column(name, root) for name in names) > MAX_LABELS:
        raise invalid("", f"Row {table.header_row}: More than {MAX_LABELS} columns are not fields")
    return table, read_header(names, table.header_row, options, root)


class _RowReader:
    """Writes a row's JSON by filling its cells into a template, and so builds no request."""

    def __init__(self, columns: list[Column | str], spelling: Spelling) -> None:
        self._spelling = spelling
        self._fields = {place: column for place, column in enumerate(columns) if isinstance(column, Column)}
        self._labels = {place: column for place, column in enumerate(columns) if column and isinstance(column, str)}
        self._quantity = next((name for name in self._labels.values() if squash(name) == "quantity"), None)
        self._readers = {
            place: lru_cache(_REMEMBERED)(partial(self._cell, column)) for place, column in self._fields.items()
        }
        self._shape = lru_cache(_REMEMBERED)(self._new_shape)

    def trade(self, number: int, cells: list[str]) -> Row:
        labels: dict[str, str | float] = {
            name: cells[place] if place < len(cells) else "" for place, name in self._labels.items()
        }
        id, filled = str(labels.pop("id", "")), tuple(compress(range(len(cells)), cells))
        try:
            names, text, readers = self._shape(filled)
            text %= tuple([read(cells[place]) for place, read in readers])
            return Row(id, {"row": number, "columns": names}, text, [], labels, self._quantity_in(labels))
        except ValueError as error:
            origin = {"row": number, "columns": self._names(filled)}
            return Row(id, origin, labels=labels).failing(self._faults(cells) or getattr(error, "errors", []))

    def _cell(self, column: Column, text: str) -> str:
        text = with_percent_signs(text) if column.unit == "percent" else text
        return _json(cell_value(text, column.field, self._spelling))

    def _names(self, filled: tuple[int, ...]) -> list[str]:
        return [self._fields[place].name for place in filled if place in self._fields]

    def _new_shape(self, filled: tuple[int, ...]) -> tuple[list[str], str, list[tuple[int, Callable[[str], str]]]]:
        """For rows with these cells filled: their columns, their template, and where to find its values."""
        if any(place not in self._fields and place not in self._labels for place in filled):
            raise ValueError("A cell has no column")
        places = [place for place in filled if place in self._fields]
        text, order = template([self._fields[place].path for place in places])
        return self._names(filled), text, [(places[each], self._readers[places[each]]) for each in order]

    def _quantity_in(self, labels: dict[str, str | float]) -> float | None:
        if not (text := self._quantity and str(labels[self._quantity])):
            return None
        try:
            number = None if text.endswith("%") else self._spelling.number(normalize("NFKC", text))
        except ValueError as error:
            raise invalid(f"/{self._quantity}", str(error)) from None
        if number is None or abs(number) > MAX_AMOUNT:
            raise invalid(f"/{self._quantity}", QUANTITY)
        return float(number)

    def _faults(self, cells: list[str]) -> list[FieldError]:
        """Of all the cells that cannot be read."""
        errors = []
        for place in compress(range(len(cells)), cells):
            if place in self._fields:
                try:
                    self._readers[place](cells[place])
                except ValueError as error:
                    errors.append(FieldError(pointer=pointer_to(*self._fields[place].path), detail=str(error)))
            elif place not in self._labels:
                detail = f"Cell {place + 1} has no column name above it; a value that holds the delimiter needs quotes"
                return [FieldError(pointer="", detail=detail), *errors]
        return errors
