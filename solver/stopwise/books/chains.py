"""An option chain as a table: quotes in, found and spelt as a book's cells are, and results out."""

from typing import Any, NamedTuple

from stopwise.books.cells import cell_value
from stopwise.books.columns import Column
from stopwise.books.csv_writer import MARK, csv_text
from stopwise.books.fields import FieldType
from stopwise.books.options import BookOptions
from stopwise.books.spelling import DecimalMark
from stopwise.books.tables import Table, find_header, opened
from stopwise.spec import ChainResult, invalid
from stopwise.spec.chains import column_named, table_columns

_AMOUNT = FieldType([{"type": "number"}])
_TYPES = {
    "right": FieldType([{"type": "string"}]),
    "expiry": FieldType([{"type": "number"}, {"format": "date"}]),
    "volatility": FieldType([{"type": "number", "maximum": 10}]),
}


class Quotes(NamedTuple):
    options: dict[str, Any]
    """As a chain's request takes them. A cell that cannot be read is null."""
    errors: dict[int, str]
    """Why, by the option's place in the columns."""


def read_quotes(data: bytes, options: BookOptions) -> Quotes:
    text = opened(data, options, column_named)
    header_row, delimiter, headings = find_header(text, column_named, "a chain needs a row such as right,strike,expiry")
    try:
        places = table_columns((heading, place) for place, heading in enumerate(headings) if heading)
    except ValueError as error:
        raise invalid("", f"Row {header_row}: {error}") from None
    labels, columns = places.pop("labels", {}), list[Column | str](headings)
    for name, place in places.items():
        columns[place] = Column((name,), _TYPES.get(name, _AMOUNT))
    table = Table(text, delimiter, header_row, columns)
    if not (rows := list(table.rows())):
        raise invalid("", "The file has a header but no options")
    spelling, errors = table.survey(options)[1], dict[int, str]()
    values = [list[Any]() for _ in columns]
    for row, (number, cells) in enumerate(rows):
        if stray := any(cell and (place >= len(columns) or not columns[place]) for place, cell in enumerate(cells)):
            errors[row] = f"Row {number} has a cell with no column name; a value that holds the delimiter needs quotes"
        for column, cell, found in zip(columns, cells + [""] * len(columns), values, strict=False):
            found.append(None if isinstance(column, Column) else cell)
            if isinstance(column, Column) and cell and not stray:
                try:
                    found[-1] = cell if cell[0] in "[{" else cell_value(cell, column.field, spelling)
                except ValueError as error:
                    errors.setdefault(row, f"Row {number}, {column.name}: {error}")
    found_labels = {name: values[place] for name, place in labels.items()}
    return Quotes({name: values[place] for name, place in places.items()} | {"labels": found_labels}, errors)


def write_chain(result: ChainResult, decimal: DecimalMark) -> str:
    columns = result.columns()
    text = csv_text([list(columns), *zip(*columns.values(), strict=True)], decimal)
    return text if text.isascii() else MARK + text
