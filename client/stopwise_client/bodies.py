"""Requests and books as HTTP bodies. The server is the one judge of what is valid, so nothing is checked here."""

import io
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Protocol

from pydantic import BaseModel

from stopwise.spec import CalibrationRequest, ChainRequest, PortfolioRequest, Request
from stopwise.spec.frames import RowIndex, book_csv, is_frame, json_column, split_tables
from stopwise.spec.plain import fields_of, json_bytes, trades_of
from stopwise.spec.quotes.table import with_columns


class Frame(Protocol):
    """Of pandas or Polars."""

    @property
    def dtypes(self) -> Any: ...


RequestLike = Request | Mapping[str, Any]
Book = str | os.PathLike[str] | bytes | Frame | Mapping[str, RequestLike] | Iterable[RequestLike]
_XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
_MEDIA_TYPES = {".json": "application/json", ".xlsx": _XLSX}


def request_body(request: RequestLike | None, parts: Mapping[str, Any]) -> dict[str, Any]:
    """Keywords for httpx. The caller's own paths travel as a `.npy` file, which is far quicker than JSON."""
    fields = fields_of(request or {}) | dict(parts)
    model = fields.get("model")
    model = fields_of(model) if isinstance(model, BaseModel | Mapping) else {}
    if model.get("type") != "paths" or not hasattr(model.get("values"), "__array__"):
        return json_body(fields)

    import numpy as np

    file = io.BytesIO()
    np.save(file, model.pop("values"), allow_pickle=False)
    files = {
        "request": (None, json_bytes(fields | {"model": model}), "application/json"),
        "values": ("values.npy", file.getvalue(), "application/octet-stream"),
    }
    return {"files": files}


def chain_body(
    request: ChainRequest | Mapping[str, Any] | None, parts: Mapping[str, Any]
) -> tuple[dict[str, Any], RowIndex]:
    """Also returns the index of the result's rows. A file is read by the server, and a frame here."""

    def columns(named: Any) -> Any:
        if not isinstance(named, BaseModel | Mapping):
            return json_column(named)
        return {name: columns(column) for name, column in fields_of(named).items()}

    fields = fields_of(request or {}) | dict(parts)
    if isinstance(file := fields.get("options"), str | os.PathLike | bytes):
        del fields["options"]
        table = ("options", file if isinstance(file, bytes) else Path(file).read_bytes(), "application/octet-stream")
        return {"files": {"request": (None, json_bytes(fields), "application/json"), "options": table}}, RowIndex()
    fields, index = with_columns(fields)
    if fields.get("options") is not None:
        fields["options"] = columns(fields["options"])
    return json_body(fields), request.index if isinstance(request, ChainRequest) and "options" not in parts else index


def calibration_body(
    request: CalibrationRequest | Mapping[str, Any] | None, parts: Mapping[str, Any]
) -> dict[str, Any]:
    return json_body(fields_of(request or {}) | dict(parts))


def portfolio_body(
    request: PortfolioRequest | Mapping[str, Any] | None, parts: Mapping[str, Any]
) -> tuple[dict[str, Any], RowIndex]:
    """Also returns the index of the book's trades. Frames and files travel as tables, which the server reads."""
    fields, files, index = split_tables(fields_of(request or {}) | dict(parts))
    if not files:
        return json_body(fields), index
    tables = {name: (name, content, "application/octet-stream") for name, content in files.items()}
    return {"files": {"request": (None, json_bytes(fields), "application/json"), **tables}}, index


def book_body(book: Book, decimal: str | None) -> tuple[dict[str, Any], RowIndex]:
    """Also returns the index of the book's trades."""
    index = RowIndex()
    if isinstance(book, str | os.PathLike):
        path = Path(book)
        return _body(path.read_bytes(), _MEDIA_TYPES.get(path.suffix.lower(), "text/csv")), index
    if is_frame(book):
        book, index = book_csv(book, decimal)
    return _body(book, "text/csv") if isinstance(book, bytes) else json_body(trades_of(book)), index


def json_body(data: Any) -> dict[str, Any]:
    return _body(json_bytes(data), "application/json")


def _body(content: bytes, media_type: str) -> dict[str, Any]:
    return {"content": content, "headers": {"Content-Type": media_type}}
