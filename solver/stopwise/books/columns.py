"""A header's names as request fields, and a row's values as a nested request."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property
from typing import Any

from stopwise.books.fields import FieldType, request_type, squash
from stopwise.books.tables import UNNAMED
from stopwise.market.fields import Path
from stopwise.spec import FieldError, InvalidRequest, invalid
from stopwise.spec.errors import MAX_ERRORS, pointer_to
from stopwise.spec.reading import LARGEST_USUAL, FileOptions, pairs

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
    unit: str = ""
    """`percent` or `fraction`, if the caller said."""

    @cached_property
    def name(self) -> str:
        return ".".join(map(str, self.path))

    @cached_property
    def share(self) -> str:
        """The column's name in `LARGEST_USUAL`, if it holds rates or volatilities, which often come in points."""
        name = next(key for key in reversed(self.path) if isinstance(key, str) and key != "values")
        return name if name in LARGEST_USUAL and (self.field.is_share or self.field.item.is_share) else ""


def find_column(name: str, root: FieldType) -> Column | None:
    path: Path = ()
    field = root
    for word in name.replace("[", ".").replace("]", "").split("."):
        if (child := field.child(word.strip())) is None:
            return None
        path, field = (*path, child[0]), child[1]
    return Column(path, field)


def renamed(headings: list[str], options: FileOptions, root: FieldType) -> list[str]:
    """As the caller's `columns` say. With no `id`, pandas's index gives it, as it does in a frame."""
    names = list(headings)
    for name, heading in pairs(options.columns).items():
        if not (find_column(name, root) or name in ("id", "quantity")):
            raise invalid("", f"The option `columns` names {name[:60]!r}, which is not a field, `id` or `quantity`")
        if not heading or heading not in headings:
            own = ", ".join(map(repr, filter(None, headings)))[:1000]
            raise invalid("", f"The book has no column {heading[:60]!r} for {name[:60]}. Its headings are {own}")
        names[headings.index(heading)] = name
    return ["id", *names[1:]] if names[0] == UNNAMED.format(0) and "id" not in map(squash, names) else names


def read_header(names: list[str], row: int, options: FileOptions, root: FieldType) -> list[Column | str]:
    """For each name its column, or the name itself for `id`, a blank and the book's own columns."""
    columns = [_column_of(name, root) or ("id" if squash(name) == "id" else name) for name in names]
    for name, unit in pairs(options.units).items():
        places = [place for place, each in enumerate(columns) if isinstance(each, Column) and each.name == name]
        column = columns[places[0]] if places else None
        if not isinstance(column, Column) or unit not in ("percent", "fraction"):
            entry = f"{name}={unit}"[:60]
            raise invalid("", f"The option `units` has {entry!r}; it takes a column's field, and percent or fraction")
        columns[places[0]] = replace(column, unit=unit)
    counts = Counter(column if isinstance(column, str) else column.name for column in columns)
    faults = [f"Column {name!r} appears {count} times" for name, count in counts.items() if name and count > 1]
    faults += ["Two columns are named quantity"] * (sum(squash(name) == "quantity" for name in set(names)) > 1)
    faults += [fault for column in columns if column and isinstance(column, str) and (fault := _slip(column, root))]
    if faults:
        raise InvalidRequest(FieldError(pointer="", detail=f"Row {row}: {fault}") for fault in faults[:MAX_ERRORS])
    return columns


def _column_of(heading: str, root: FieldType) -> Column | None:
    """A heading such as `model.volatility (%)` names its unit."""
    name = re.sub(r"\(%\)$|%$", "", heading)
    column = find_column(name, root) if name else None
    return replace(column, unit="percent") if column and name != heading else column


def _slip(name: str, root: FieldType) -> str | None:
    """Why the name cannot be one of the book's own: taking a misspelt field for a label would change the price."""
    if squash(name) in _USUAL_LABELS:
        return None
    if squash(name) in ("size", "contracts"):
        return f"Column {name!r} is not a field; name it quantity, or unlike any field if it is a label"
    # A book's own `price` column is no slip for `solve.price`, which does nothing without `solve.for`.
    # An `issuer` column names a company, and is no slip for a script's second side.
    fields = [each for each in root.dotted_names() if not each.startswith(("solve.", "contract.issuer"))]
    spellings = {squash(each.rpartition(".")[2]): each for each in reversed(fields)} | {squash(f): f for f in fields}
    close = get_close_matches(squash(name), spellings, n=1, cutoff=NEAR_MISS)
    if close:
        return f"Column {name!r} is not a field; name it {spellings[close[0]]}, or unlike any field if it is a label"
    head = name.partition(".")[0]
    if "." in name and find_column(head, root):
        return f"Column {name!r} is not a field"
    if find_column(head, request_type()) and ("." in name or squash(name) == "valuationdate"):
        return f"Column {name!r} is not a trade's field: a portfolio has one market and one date for all"
    return None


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
            raise invalid(pointer_to(*at), "This is given both whole and in parts; leave one of them empty")
        return values[()]
    branches: dict[str | int, dict[Path, Any]] = {}
    for path, value in values.items():
        branches.setdefault(path[0], {})[path[1:]] = value
    children = {key: _nest(branch, (*at, key)) for key, branch in branches.items()}
    if not any(isinstance(key, int) for key in children):
        return children
    if set(children) != set(range(len(children))):
        raise invalid(pointer_to(*at), "Numbered columns must be filled from 0 up, with no gaps and no named parts")
    return [children[index] for index in range(len(children))]
