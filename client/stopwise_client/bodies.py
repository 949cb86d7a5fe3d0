"""Requests and books as HTTP bodies. The server is the one judge of what is valid, so nothing is checked here."""

import io
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Protocol

from pydantic import BaseModel

from stopwise.spec import CalibrationRequest, ChainRequest, Request
from stopwise.spec.chains import frame_columns
from stopwise.spec.frames import book_csv, is_frame, json_column
from stopwise.spec.plain import fields_of, json_bytes, trades_of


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


def chain_body(request: ChainRequest | Mapping[str, Any] | None, parts: Mapping[str, Any]) -> dict[str, Any]:
    def columns(named: Any) -> Any:
        if not isinstance(named, BaseModel | Mapping):
            return json_column(named)
        return {name: columns(column) for name, column in fields_of(named).items()}

    fields = fields_of(request or {}) | dict(parts)
    if (options := fields.get("options")) is not None:
        fields["options"] = columns(frame_columns(options) if is_frame(options) else options)
    return json_body(fields)


def calibration_body(
    request: CalibrationRequest | Mapping[str, Any] | None, parts: Mapping[str, Any]
) -> dict[str, Any]:
    return json_body(fields_of(request or {}) | dict(parts))


def book_body(book: Book, decimal: str | None) -> dict[str, Any]:
    if isinstance(book, str | os.PathLike):
        path = Path(book)
        return _body(path.read_bytes(), _MEDIA_TYPES.get(path.suffix.lower(), "text/csv"))
    if isinstance(book, bytes):
        return _body(book, "text/csv")
    return _body(book_csv(book, decimal), "text/csv") if is_frame(book) else json_body(trades_of(book))


def json_body(data: Any) -> dict[str, Any]:
    return _body(json_bytes(data), "application/json")


def _body(content: bytes, media_type: str) -> dict[str, Any]:
    return {"content": content, "headers": {"Content-Type": media_type}}
