"""What each field of a request can hold, read from the request's own JSON schema."""

import re
from collections.abc import Iterable, Iterator
from functools import cache, cached_property, lru_cache
from math import inf
from typing import Any

from stopwise.spec import Request
from stopwise.spec.contracts import RIGHT_LETTERS
from stopwise.spec.portfolios import Trade

Schema = dict[str, Any]
_OF_EVERY_ROW = ("id", "labels", "quantity")
LARGEST_SHARE = 100
"""Rates, volatilities and levels are capped at this or less, and amounts far above: only the former take a % sign."""


@lru_cache(maxsize=4096)
def squash(word: str) -> str:
    """One spelling for `Black-Scholes` and `black_scholes`, or `Dividend Yield` and `dividend_yield`."""
    return re.sub(r"[\s_-]+", "", word).casefold()


class FieldType:
    """The union of what a field holds under every model and contract that has it."""

    def __init__(self, schemas: Iterable[Schema]) -> None:
        self._schemas = [member for schema in schemas for member in _members(schema)]
        self.kinds = {each.get("format", each.get("type")) for each in self._schemas} - {"null"}
        words = [
            word for each in self._schemas for word in each.get("enum", [each["const"]] if "const" in each else [])
        ]
        self.keywords: dict[str, str] = {squash(word): word for word in words}
        self.keywords |= {letter: word for letter, word in RIGHT_LETTERS.items() if word in words}
        self.is_text = "string" in self.kinds and not words
        caps: list[Any] = [each.get("maximum", each.get("exclusiveMaximum", inf)) for each in self._schemas]
        self.is_share = min(caps, default=inf) <= LARGEST_SHARE or any("x-share" in each for each in self._schemas)

    @cached_property
    def fields(self) -> dict[str, "FieldType"]:
        named = [each["properties"] for each in self._schemas if "properties" in each]
        return {name: FieldType(each[name] for each in named if name in each) for fields in named for name in fields}

    @cached_property
    def item(self) -> "FieldType":
        return FieldType(each["items"] for each in self._schemas if "items" in each)

    def child(self, word: str) -> "tuple[str | int, FieldType] | None":
        """The field, list index or name of the user's own (a constant, say) that `word` stands for."""
        for name, field in self.fields.items():
            if squash(name) == squash(word):
                return name, field
        if "array" in self.kinds and re.fullmatch(r"[0-9]{1,6}", word):
            return int(word), self.item
        free = [value for each in self._schemas for value in each.get("patternProperties", {}).values()]
        return (word, FieldType(free)) if free else None

    def dotted_names(self) -> Iterator[str]:
        for name, field in self.fields.items():
            yield name
            yield from (f"{name}.{inner}" for inner in field.dotted_names())


@cache
def request_type() -> FieldType:
    """Less the `rung`, which a book's ladder gives."""
    fields = _request_schema()["properties"]
    return FieldType([{"properties": {name: each for name, each in fields.items() if name != "rung"}}])


@cache
def trade_type() -> FieldType:
    """Of a portfolio's trade, less what every book's row has. Its parts are those of a request."""
    fields = Trade.model_json_schema()["properties"]
    return FieldType([{"properties": {name: each for name, each in fields.items() if name not in _OF_EVERY_ROW}}])


@cache
def _request_schema() -> Schema:
    return Request.model_json_schema()


def _members(schema: Schema) -> list[Schema]:
    if "$ref" in schema:
        return _members(_request_schema()["$defs"][schema["$ref"].rpartition("/")[2]])
    union = schema.get("anyOf") or schema.get("oneOf")
    return [member for each in union for member in _members(each)] if union else [schema]
