"""One trade of a book, and the naming of its place in an error."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from stopwise.spec import FieldError, InvalidRequest, Request, parse
from stopwise.spec.base import MAX_AMOUNT

QUANTITY = f"A quantity is a number, below 0 if short, and at most {MAX_AMOUNT:g} in size"


@dataclass(frozen=True)
class Row:
    """A request as JSON, or the faults that kept it from being read. It is validated by whoever prices it."""

    id: str
    origin: dict[str, Any] = field(default_factory=dict)
    """Plain JSON for `locate`: the `row` number from 1, and for CSV the `columns` that were filled in."""
    text: str | None = None
    faults: list[FieldError] = field(default_factory=list)
    labels: dict[str, str | float] = field(default_factory=dict)
    """What travels with the result unpriced: the book's own columns, and a rung's shifts."""
    quantity: float | None = None
    warnings: tuple[str, ...] = ()
    """Of its place in the book, to go with those of its result."""

    @property
    def request(self) -> Request | None:
        return self._validated if isinstance(self._validated, Request) else None

    @property
    def errors(self) -> list[FieldError]:
        return self._validated if isinstance(self._validated, list) else []

    @cached_property
    def _validated(self) -> Request | list[FieldError]:
        try:
            return self.faults if self.text is None else parse(Request, json.loads(self.text))
        except InvalidRequest as error:
            return locate(error.errors, self.origin)

    def failing(self, errors: Iterable[FieldError]) -> Self:
        return replace(self, text=None, faults=locate(errors, self.origin))


def named(trades: Iterable[Row]) -> Iterator[Row]:
    """A trade with no id gets its row's number, and one with the id of an earlier trade gets a warning."""
    first: dict[str, int] = {}
    for trade in trades:
        number = trade.origin["row"]
        if not trade.id:
            trade = replace(trade, id=str(number))
        elif (earlier := first.setdefault(trade.id, number)) != number:
            trade = replace(trade, warnings=(f"Row {number} has the same id as row {earlier}.",))
        yield trade


def locate(errors: Iterable[FieldError], origin: dict[str, Any]) -> list[FieldError]:
    """The errors, each opening with the row and column that the user has to mend."""
    return [FieldError(pointer=error.pointer, detail=f"{_place(error, origin)}: {error.detail}") for error in errors]


def _place(error: FieldError, origin: dict[str, Any]) -> str:
    if "columns" not in origin or not error.pointer:
        return f"Row {origin['row']}"
    name = error.pointer[1:].replace("/", ".")
    # The field lies inside one cell, spans several columns, or has no cell at all.
    columns = [each for each in origin["columns"] if _within(name, each) or _within(each, name)] or [name]
    return f"Row {origin['row']}, column {columns[0] if len(columns) == 1 else name + '.*'}"


def _within(inner: str, outer: str) -> bool:
    return f"{inner}.".startswith(f"{outer}.")
