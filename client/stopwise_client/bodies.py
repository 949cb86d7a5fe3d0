"""Requests and books as HTTP bodies. The server is the one judge of what is valid, so nothing is checked here."""

import io
import json
import os
from collections.abc import Iterable, Mapping
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from stopwise.spec import CalibrationRequest, ChainRequest, Request
from stopwise.spec.chains import frame_columns
from stopwise.spec.frames import is_frame, json_column

RequestLike = Request | Mapping[str, Any]
Book = str | os.PathLike[str] | bytes | Mapping[str, RequestLike] | Iterable[RequestLike]
_TAGS = ("type", "style")


def request_body(request: RequestLike | None, parts: Mapping[str, Any]) -> dict[str, Any]:
    """Keywords for httpx. The caller's own paths travel as a `.npy` file, which is far quicker than JSON."""
    fields = _fields(request or {}) | dict(parts)
    model = fields.get("model")
    model = _fields(model) if isinstance(model, BaseModel | Mapping) else {}
    if model.get("type") != "paths" or not hasattr(model.get("values"), "__array__"):
        return json_body(fields)

    import numpy as np

    file = io.BytesIO()
    np.save(file, model.pop("values"), allow_pickle=False)
    files = {
        "request": (None, _json(fields | {"model": model}), "application/json"),
        "values": ("values.npy", file.getvalue(), "application/octet-stream"),
    }
    return {"files": files}


def chain_body(request: ChainRequest | Mapping[str, Any] | None, parts: Mapping[str, Any]) -> dict[str, Any]:
    def columns(named: Any) -> Any:
        if not isinstance(named, BaseModel | Mapping):
            return json_column(named)
        return {name: columns(column) for name, column in _fields(named).items()}

    fields = _fields(request or {}) | dict(parts)
    if (options := fields.get("options")) is not None:
        fields["options"] = columns(frame_columns(options) if is_frame(options) else options)
    return json_body(fields)


def calibration_body(
    request: CalibrationRequest | Mapping[str, Any] | None, parts: Mapping[str, Any]
) -> dict[str, Any]:
    return json_body(_fields(request or {}) | dict(parts))


def book_body(book: Book) -> dict[str, Any]:
    if isinstance(book, str | os.PathLike):
        path = Path(book)
        return _body(path.read_bytes(), "application/json" if path.suffix.lower() == ".json" else "text/csv")
    if isinstance(book, bytes):
        return _body(book, "text/csv")
    if isinstance(book, Mapping) and not isinstance(book.get("trades"), list):
        return json_body([_fields(trade) | {"id": name} for name, trade in book.items()])
    return json_body(book if isinstance(book, Mapping) else list(book))


def json_body(data: Any) -> dict[str, Any]:
    return _body(_json(data), "application/json")


def _body(content: bytes, media_type: str) -> dict[str, Any]:
    return {"content": content, "headers": {"Content-Type": media_type}}


def _json(data: Any) -> bytes:
    return json.dumps(data, default=_plain, separators=(",", ":")).encode()


def _fields(value: BaseModel | Mapping[str, Any]) -> dict[str, Any]:
    """Only what the caller set, so that the rest takes the server's defaults."""
    if isinstance(value, BaseModel):
        aliases = {name: field.serialization_alias for name, field in type(value).model_fields.items()}
        return {
            aliases[name] or name: field for name, field in value if name in value.model_fields_set or name in _TAGS
        }
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"A request is a Request or a dict, not {type(value).__name__}")


def _plain(value: Any) -> Any:
    if isinstance(value, BaseModel | Mapping):
        return _fields(value)
    if isinstance(value, datetime) and value.time() == time():  # as pandas holds dates
        return value.date()
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Decimal):
        return float(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"A request cannot hold a {type(value).__name__}")
