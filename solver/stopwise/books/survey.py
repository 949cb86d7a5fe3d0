"""A first pass over a book: how many trades it has, how it spells numbers and dates, and whether it is in points."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, compress, islice, zip_longest

from stopwise.books.cells import entries
from stopwise.books.columns import Column
from stopwise.books.fields import squash
from stopwise.books.tables import FileTable
from stopwise.spec import invalid
from stopwise.spec.reading import LARGEST_USUAL, FileOptions, in_points
from stopwise.spec.spelling import DateOrder, DecimalMark, Spelling, date_readings, number_readings, votes

_CELLS_AT_ONCE = 50_000
"""A book is surveyed a page at a time, so that memory does not grow with its length."""


def survey(table: FileTable, columns: list[Column | str], options: FileOptions) -> tuple[int, Spelling]:
    count, marks, orders = 0, Counter[DecimalMark](), Counter[DateOrder]()
    fields = {place: column for place, column in enumerate(columns) if isinstance(column, Column)}
    sizes = {column.name: _Sizes(column) for column in fields.values() if column.share and not column.unit}
    width = max(fields, default=0) + 1
    rows = (cells[:width] for _, cells in table.rows())
    while page := list(islice(rows, _CELLS_AT_ONCE // width)):
        count += len(page)
        found = {
            fields[place]: cells for place, cells in enumerate(zip_longest(*page, fillvalue="")) if place in fields
        }
        marks += votes(_entries(_holding(found, "number")), number_readings)
        orders += votes(_entries(_holding(found, "date")), date_readings)
        models = next((cells for column, cells in found.items() if column.name == "model.type"), [""] * len(page))
        relative = [squash(model) != "ornsteinuhlenbeck" for model in models]  # whose volatility is in currency units
        for column, cells in found.items():
            if column.name in sizes:
                sizes[column.name].add(compress(cells, relative) if column.share == "volatility" else cells)
    for name, each in sizes.items():
        if each.large > max(each.usual, each.allowed):
            raise invalid("", in_points(name, name, each.example))
    return count, Spelling(options.decimal, options.date_order).or_as_shown(marks, orders, table.usual_decimal)


class _Sizes:
    """How many of a column's numbers are larger than is usual for a rate or a volatility, and how many are not."""

    def __init__(self, column: Column) -> None:
        self._limit, self.large, self.usual, self.example = LARGEST_USUAL[column.share], 0, 0, 0.0
        self.allowed = 0 if column.share == "volatility" else 1  # one high rate is a slip, which its row warns of

    def add(self, cells: Iterable[str]) -> None:
        for text, count in _entries(cell.strip("[]").replace(", ", "|") for cell in cells).items():
            size = min(map(abs, number_readings(text).values()), default=0)
            if size > self._limit and not text.endswith("%"):
                self.large, self.example = self.large + count, self.example or float(size)
            elif size:
                self.usual += count


def _holding(columns: Mapping[Column, tuple[str, ...]], kind: str) -> Iterator[str]:
    """The cells of the columns that can hold this kind of value."""
    wanted = (cells for column, cells in columns.items() if kind in column.field.kinds | column.field.item.kinds)
    return chain.from_iterable(wanted)


def _entries(cells: Iterable[str]) -> Counter[str]:
    found = Counter[str]()
    for cell, count in Counter(cells).items():
        for entry in entries(cell):
            found[entry] += count
    return found
