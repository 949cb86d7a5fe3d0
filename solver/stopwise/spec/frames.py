"""Columns from and to pandas and Polars, by the methods that the two share, so that neither has to be installed."""

import csv
import io
import json
import re
from abc import abstractmethod
from datetime import date, datetime, time
from decimal import Decimal
from importlib import import_module
from math import isfinite, isnan
from numbers import Real
from typing import Any

from stopwise.spec.errors import invalid


def is_frame(value: Any) -> bool:
    return hasattr(value, "columns") and hasattr(value, "dtypes")


def plain_column(column: Any) -> Any:
    """A series, an array, a list or one value, with cells as JSON holds them. Dates become ISO text."""
    if hasattr(column, "to_list"):
        column = column.to_list()
    elif hasattr(column, "tolist"):  # NumPy lists dates in nanoseconds as integers
        column = (column.astype("datetime64[us]") if column.dtype.kind == "M" else column).tolist()
    if not isinstance(column, list | tuple | range):
        return _plain_cell(column)
    return list(column if set(map(type, column)) <= {float, int, str} else map(_plain_cell, column))


def json_column(column: Any) -> Any:
    """Likewise, with null for NaN and the infinities, which JSON lacks."""
    if isinstance(column := plain_column(column), list):
        return [None if isinstance(cell, float) and not isfinite(cell) else cell for cell in column]
    return None if isinstance(column, float) and not isfinite(column) else column


def _plain_cell(cell: Any) -> Any:
    if cell is None or type(cell).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(cell, date):
        return (cell.date() if isinstance(cell, datetime) and cell.time() == time() else cell).isoformat()
    if isinstance(cell, Real | Decimal) and not isinstance(cell, bool):
        return cell if isinstance(cell, int) else float(cell)
    if isinstance(cell, dict):
        return {name: _plain_cell(each) for name, each in cell.items() if each is not None}
    if isinstance(cell, list | tuple) or hasattr(cell, "tolist"):
        return plain_column(cell)
    return str(cell)


def cell_text(cell: Any, decimal: str | None) -> str:
    """A typed cell as a book's CSV holds it. 1.125 gets a last 0, so that no reader can take it for a thousand."""
    if isinstance(cell := _plain_cell(cell), float):
        text = "" if isnan(cell) else re.sub(r"\.\d{3}(?!\d)", r"\g<0>0", repr(cell).removesuffix(".0"))
        return text.replace(".", ",") if decimal == "comma" else text
    return json.dumps(cell) if isinstance(cell, list | dict) else "" if cell is None else str(cell)


def book_csv(frame: Any, decimal: str | None) -> bytes:
    """A frame as a book. With no `id` column, ids are the index if that is unique, and otherwise count from 0."""
    if len(set(frame.columns)) < len(frame.columns):
        raise invalid("", "The frame has two columns of one name")
    columns = {str(name): frame[name].to_list() for name in frame.columns}
    if not any(name.strip().casefold() == "id" for name in columns):
        index = getattr(frame, "index", None)
        usable = index is not None and (index.is_unique or index.name is not None)
        columns["id"] = index.to_list() if index is not None and usable else range(len(frame))
    file = io.StringIO()
    rows = ([cell_text(cell, decimal) for cell in row] for row in zip(*columns.values(), strict=True))
    csv.writer(file).writerows([columns, *rows])
    return file.getvalue().encode(errors="replace")


class Tabular:
    """A result that converts to a frame."""

    @abstractmethod
    def columns(self) -> dict[str, list[Any]]: ...

    def to_pandas(self) -> Any:
        return import_module("pandas").DataFrame(self.columns())

    def to_polars(self) -> Any:
        return import_module("polars").DataFrame(self.columns(), strict=False)
