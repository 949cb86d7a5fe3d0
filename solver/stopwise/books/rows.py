"""One trade of a book, and the naming of its place in an error."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Self

from stopwise.spec import FieldError, InvalidRequest, Request, parse


@dataclass(frozen=True)
class Row:
    """A request, or the errors that kept it from being one."""

    id: str
    request: Request | None = None
    errors: list[FieldError] = field(default_factory=list)
    origin: dict[str, Any] = field(default_factory=dict)
    """Plain JSON for `locate`: the `row` number from 1, and for CSV the `columns` that were filled in."""
    labels: dict[str, str | float] = field(default_factory=dict)
    """What travels with the result unpriced: the book's own columns, and a rung's shifts."""

    def holding(self, data: Any) -> Self:
        try:
            return replace(self, request=parse(Request, data))
        except InvalidRequest as error:
            return self.failing(error.errors)

    def failing(self, errors: Iterable[FieldError]) -> Self:
        return replace(self, request=None, errors=locate(errors, self.origin))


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
