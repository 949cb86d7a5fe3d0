"""A header's names as request fields, and a row's values as a nested request."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from typing import Any

from stopwise.books.fields import FieldType, request_type, squash
from stopwise.spec import FieldError, InvalidRequest, invalid
from stopwise.spec.errors import MAX_ERRORS

Path = tuple[str | int, ...]
NEAR_MISS = 0.75
"""A name this like a field's, by difflib's ratio, is taken for a slip and refused: `div yield`, but not `comment`."""
_USUAL_LABELS = {"id", "quantity", "account", "country", "date", "direction", "location", "strategy", "value"}
"""Books often have these, and they only happen to look like fields."""
_PLACE = re.compile(r'("(?:[^"\\]|\\.)*"|[0-9]+)')
"""A number in JSON, or a string, whose digits are then no number."""


@dataclass(frozen=True)
class Column:
    """A column that sets a field of the request."""

    path: Path
    field: FieldType

    @cached_property
    def name(self) -> str:
        return ".".join(map(str, self.path))


def pointer(path: Path) -> str:
    return "".join(f"/{key}" for key in path)


def find_column(name: str) -> Column | None:
    path: Path = ()
    field = request_type()
    for word in name.replace("[", ".").replace("]", "").split("."):
        if (child := field.child(word.strip())) is None:
            return None
        path, field = (*path, child[0]), child[1]
    return Column(path, field)


def read_header(names: list[str], row: int) -> list[Column | str]:
    """For each name its column, or the name itself for `id`, a blank and the book's own columns."""
    columns = [find_column(name) or ("id" if squash(name) == "id" else name) for name in names]
    counts = Counter(column if isinstance(column, str) else column.name for column in columns)
    faults = [f"Column {name!r} appears {count} times" for name, count in counts.items() if name and count > 1]
    faults += ["Two columns are named quantity"] * (sum(squash(name) == "quantity" for name in set(names)) > 1)
    faults += [fault for column in columns if isinstance(column, str) and (fault := _slip(column))]
    if faults:
        raise InvalidRequest(FieldError(pointer="", detail=f"Row {row}: {fault}") for fault in faults[:MAX_ERRORS])
    return columns


def _slip(name: str) -> str | None:
    """Why the name cannot be one of the book's own: taking a misspelt field for a label would change the price."""
    if squash(name) in _USUAL_LABELS:
        return None
    if squash(name) in ("size", "contracts"):
        return f"Column {name!r} is not a field; name it quantity, or unlike any field if it is a label"
    # A book's own `price` column is no slip for `solve.price`, which does nothing without `solve.for`.
    # Nor is an `issuer` column, which names a company, for a script's second side.
    fields = [each for each in request_type().dotted_names() if not each.startswith(("solve.", "contract.issuer"))]
    spellings = {squash(each.rpartition(".")[2]): each for each in reversed(fields)} | {squash(f): f for f in fields}
    close = get_close_matches(squash(name), spellings, n=1, cutoff=NEAR_MISS)
    if close:
        return f"Column {name!r} is not a field; name it {spellings[close[0]]}, or unlike any field if it is a label"
    return f"Column {name!r} is not a field" if "." in name and find_column(name.partition(".")[0]) else None


def template(paths: Sequence[Path]) -> tuple[str, list[int]]:
    """A request's JSON with `%s` for each value, and which of the paths those stand for. Rows share a few of these."""
    text = json.dumps(_nest({path: place for place, path in enumerate(paths)}), separators=(",", ":"))
    pieces = _PLACE.split(text.replace("%", "%%"))
    places = pieces[1::2]
    pieces[1::2] = ["%s" if each.isdecimal() else each for each in places]
    return "".join(pieces), [int(each) for each in places if each.isdecimal()]


def _nest(values: dict[Path, Any], at: Path = ()) -> Any:
    """Values by path as dicts and lists."""
    if () in values:
        if len(values) > 1:
            raise invalid(pointer(at), "This is given both whole and in parts; leave one of them empty")
        return values[()]
    branches: dict[str | int, dict[Path, Any]] = {}
    for path, value in values.items():
        branches.setdefault(path[0], {})[path[1:]] = value
    children = {key: _nest(branch, (*at, key)) for key, branch in branches.items()}
    if not any(isinstance(key, int) for key in children):
        return children
    if set(children) != set(range(len(children))):
        raise invalid(pointer(at), "Numbered columns must be filled from 0 up, with no gaps and no named parts")
    return [children[index] for index in range(len(children))]
