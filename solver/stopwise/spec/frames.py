"""Columns from and to pandas and Polars, by the methods that the two share, so that neither has to be installed."""

import csv
import io
import json
import os
import re
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from importlib import import_module
from math import isfinite, isnan
from numbers import Real
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, PrivateAttr

from stopwise.spec.base import listed
from stopwise.spec.errors import invalid
from stopwise.spec.portfolios import Trade
from stopwise.spec.request import Request
from stopwise.spec.spelling import moment_of
from stopwise.spec.theory import Report

SCENARIO_IDS = ("id", "scenario", "date", "name")
"""Headings that name a scenario, the best first."""


def is_frame(value: Any) -> bool:
    return hasattr(type(value), "columns") and hasattr(type(value), "dtypes")


def frame_columns(frame: Any, is_field: Callable[[str], object]) -> list[tuple[str, Any]]:
    """Each heading with its series. Levels of pandas's index that hold fields count as columns."""
    if not hasattr(type(frame), "index"):
        return [(series.name, series) for series in frame.lazy().collect()]  # Polars, lazy or not
    # A heading of several levels, such as ("model", "spot"), is joined by dots.
    columns = [
        (".".join(filter(None, map(str, heading))) if isinstance(heading, tuple) else str(heading), series)
        for heading, series in frame.items()
    ]
    for place, name in enumerate(frame.index.names):
        if isinstance(name, str) and is_field(name):
            level, own = frame.index.get_level_values(place), dict(columns).get(name)
            if own is None:
                columns.append((name, level))
            elif json_column(own) != json_column(level):
                raise invalid("", f"The frame's index and its column {name!r} differ; drop one of them")
    return columns


def plain_column(column: Any) -> Any:
    """A series, an array, a list or one value, with cells as JSON holds them. Dates become ISO text."""
    if hasattr(column, "to_list"):
        column = column.to_list()
    elif hasattr(column, "tolist"):
        column = listed(column)
    if not isinstance(column, list | tuple | range):
        return _plain_cell(column)
    return list(column if set(map(type, column)) <= {float, int, str} else map(_plain_cell, column))


def json_column(column: Any) -> Any:
    """As `plain_column`, with null for NaN and the infinities, which JSON lacks."""
    if isinstance(column := plain_column(column), list):
        return [None if isinstance(cell, float) and not isfinite(cell) else cell for cell in column]
    return None if isinstance(column, float) and not isfinite(column) else column


def _plain_cell(cell: Any) -> Any:
    if cell is None or type(cell).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(cell, date):
        return (moment_of(cell) if isinstance(cell, datetime) else cell).isoformat()
    if hasattr(cell, "tolist") and not isinstance(cell, float):  # NumPy counts a duration as a number
        return plain_column(cell)
    if isinstance(cell, Real | Decimal) and not isinstance(cell, bool):
        return cell if isinstance(cell, int) else float(cell)
    if isinstance(cell, dict):
        return {name: _plain_cell(each) for name, each in cell.items() if each is not None}
    if isinstance(cell, list | tuple) or hasattr(cell, "to_list"):
        return plain_column(cell)
    return str(cell)


def cell_text(cell: Any, decimal: str | None) -> str:
    """A typed cell as a book's CSV holds it. 1.125 gets a last 0, so that no reader can take it for a thousand."""
    if isinstance(cell := _plain_cell(cell), float):
        text = "" if isnan(cell) else re.sub(r"\.\d{3}(?!\d)", r"\g<0>0", repr(cell).removesuffix(".0"))
        return text.replace(".", ",") if decimal == "comma" else text
    return json.dumps(cell) if isinstance(cell, list | dict) else "" if cell is None else str(cell)


@dataclass(frozen=True)
class RowIndex:
    """pandas's index for a result's rows, if they came from its frame. Results are equal whatever it is."""

    labels: Any = field(default=None, compare=False)

    @staticmethod
    def of(frame: Any) -> "RowIndex":
        return RowIndex(getattr(frame, "index", None) if is_frame(frame) else None)

    def at(self, places: Iterable[int]) -> "RowIndex":
        if self.labels is None:
            return self
        places = list(places)
        return self if places == list(range(len(self.labels))) else RowIndex(self.labels[places])


def book_csv(frame: Any, decimal: str | None, ids: Iterable[str] = ("id",)) -> tuple[bytes, RowIndex]:
    """A frame as a book, and the index of its trades. With no `id` column, ids are the index or else count from 0."""
    named, index = frame_columns(frame, _is_a_books_field), RowIndex.of(frame)
    headings, columns = [name for name, _ in named], [series.to_list() for _, series in named]
    if not any(name.strip().casefold() in ids for name in headings):
        usable = index.labels is not None and (index.labels.is_unique or index.labels.name is not None)
        headings.append("id")
        columns.append(index.labels.to_list() if usable else range(max(map(len, columns), default=0)))
    file = io.StringIO()
    writer, filled = csv.writer(file), []
    writer.writerow(headings)
    for place, row in enumerate(zip(*columns, strict=True)):
        writer.writerow(cells := [cell_text(cell, decimal) for cell in row])
        cells = [cell.strip() for cell in cells]
        if any(cells) and cells != headings:  # as the reader skips the others
            filled.append(place)
    return file.getvalue().encode(errors="replace"), index.at(filled)


def _is_a_books_field(name: str) -> bool:
    word = name.strip().casefold().replace(" ", "_")
    return "." in word or word in {*Request.model_fields, *Trade.model_fields} - {"rung"}


def split_tables(portfolio: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, bytes], RowIndex]:
    """A portfolio's other fields, the files of its trades and scenarios if they are tables, and the trades' index."""
    fields, files, index = dict(portfolio), {}, RowIndex()
    reading = fields.get("reading")
    decimal = dict(reading).get("decimal") if isinstance(reading, Mapping | BaseModel) else None
    for name in ("scenarios", "trades"):
        if is_frame(table := fields.get(name)):
            files[name], rows = book_csv(
                fields.pop(name), decimal, ids=SCENARIO_IDS if name == "scenarios" else ("id",)
            )
            index = rows if name == "trades" else index
        elif isinstance(table, str | os.PathLike | bytes):
            files[name] = table if isinstance(table, bytes) else Path(table).read_bytes()
            del fields[name]
    return fields, files, index


class Tabular(Report):
    """A result that converts to a frame."""

    _index: RowIndex = PrivateAttr(default=RowIndex())

    @abstractmethod
    def columns(self) -> dict[str, list[Any]]: ...

    def indexed(self, index: RowIndex) -> Self:
        self._index = index
        return self

    def to_pandas(self) -> Any:
        """With the index of the frame that was priced, if one was, so that its columns can be assigned back."""
        return import_module("pandas").DataFrame(self.columns(), index=self._index.labels)

    def to_polars(self) -> Any:
        return import_module("polars").DataFrame(self.columns(), strict=False)
