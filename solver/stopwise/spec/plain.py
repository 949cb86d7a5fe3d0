"""Requests and books, as callers hold them in Python, as JSON."""

import json
from collections.abc import Mapping
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from pydantic import BaseModel

from stopwise.spec.base import listed
from stopwise.spec.spelling import moment_of

_TAGS = ("type", "style")


def json_bytes(data: Any) -> bytes:
    return json.dumps(data, default=_plain, separators=(",", ":")).encode()


def trades_of(book: Any) -> Any:
    """A JSON book, from one such, from any requests, or from a dict of them by id."""
    if isinstance(book, Mapping) and not isinstance(book.get("trades"), list):
        return [fields_of(trade) | {"id": name} for name, trade in book.items()]
    return book if isinstance(book, Mapping) else list(book)


def fields_of(value: BaseModel | Mapping[str, Any]) -> dict[str, Any]:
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
        return fields_of(value)
    if isinstance(value, date):
        return (moment_of(value) if isinstance(value, datetime) else value).isoformat()
    if isinstance(value, Decimal):
        return float(value)
    if hasattr(value, "tolist"):
        return listed(value)
    raise TypeError(f"A request cannot hold a {type(value).__name__}")
