"""Columns from and to pandas and Polars, by the methods that the two share, so that neither has to be installed."""

from abc import abstractmethod
from datetime import date, datetime, time
from decimal import Decimal
from importlib import import_module
from math import isfinite
from numbers import Real
from typing import Any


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
    return cell if isinstance(cell, list | dict) else str(cell)


class Tabular:
    """A result that converts to a frame."""

    @abstractmethod
    def columns(self) -> dict[str, list[Any]]: ...

    def to_pandas(self) -> Any:
        return import_module("pandas").DataFrame(self.columns())

    def to_polars(self) -> Any:
        return import_module("polars").DataFrame(self.columns(), strict=False)
