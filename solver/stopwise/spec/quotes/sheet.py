"""A table of options as it was found, and its two layouts: an option to a row, or a call and a put side by side."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import covariance
from typing import Any

from stopwise.spec.errors import invalid
from stopwise.spec.frames import frame_columns, is_frame, plain_column
from stopwise.spec.quotes.headings import BARE, QUOTES, RIGHTS, is_known, meaning, sided, unrepeated
from stopwise.spec.reading import MAX_LABELS
from stopwise.spec.spelling import DecimalMark, number_readings

MAX_OPTIONS = 200_000
MAX_CELLS = 50 * MAX_OPTIONS
_Side = dict[str, list[Any]]


@dataclass(frozen=True)
class Sheet:
    columns: list[tuple[str, list[Any]]]
    """Each heading with its cells, which are text or typed."""
    rows: Sequence[int]
    """As a spreadsheet numbers them."""
    decimal: DecimalMark | None = "point"
    """Where the cells show none."""
    above: Sequence[str] = ()
    """The row above the headings."""
    faults: Mapping[int, str] = field(default_factory=dict)
    """By the row's number."""

    @staticmethod
    def of(table: Any, chosen: Mapping[str, str]) -> "Sheet":
        """From a frame, or from columns by heading. `chosen` is the caller's `columns`."""
        if is_frame(table):
            named = frame_columns(table, lambda name: is_known(name) or name in chosen.values())
        elif isinstance(table, Mapping):
            labels = table["labels"] if isinstance(table.get("labels"), Mapping) else {}
            named = [
                *labels.items(),
                *(each for each in table.items() if each[1] is not None and each[1] is not labels),
            ]
        else:
            raise invalid("/options", "With `reading`, this is a table: columns by heading, a frame or a file")
        columns = [(str(heading).strip(), plain_column(cells)) for heading, cells in named]
        lengths = {len(cells) for _, cells in columns if isinstance(cells, list)} or {1}
        if len(lengths) > 1:
            raise invalid("/options", "The columns differ in length")
        check_size(count := lengths.pop(), len(columns))
        whole = [(heading, cells if isinstance(cells, list) else [cells] * count) for heading, cells in columns]
        return Sheet(whole, range(2, count + 2))


def check_size(rows: int, columns: int) -> None:
    if not rows:
        raise invalid("/options", "The table has a header but no options")
    if rows > MAX_OPTIONS or columns > MAX_LABELS or rows * columns > MAX_CELLS:
        limits = f"{MAX_OPTIONS:,} rows, {MAX_LABELS} columns and {MAX_CELLS:,} cells"
        raise invalid("/options", f"A table of options has at most {limits}")


def stacked(sheet: Sheet, chosen: Mapping[str, str]) -> Sheet:
    """With an option to a row: a side-by-side table gives each call, and then its put. `chosen` is `columns`."""

    def name_of(heading: str) -> str | None:
        names = [name for name, each in chosen.items() if each.casefold() == heading.casefold()]
        return names[0] if names else (meaning(heading) or [None])[0]

    for split in (_by_heading, _by_place):
        first, second, shared = split(sheet)
        if not any(name_of(heading) in QUOTES for heading in first.keys() & second.keys()):
            continue
        if any(name_of(heading) in ("bid", "ask") or _holds_rights(cells) for heading, cells in shared):
            break  # each row is one option, so the repeated headings mean something else
        count, columns = len(sheet.rows), [(heading, _woven(cells, cells)) for heading, cells in shared]
        if split is _by_place and _puts_come_first(sheet, first, second, name_of):
            first, second = second, first
        blank = [None] * count
        columns += [(name, _woven(first.get(name, blank), second.get(name, blank))) for name in first | second]
        if not any(_holds_rights(cells) for cells in first.values()):
            columns.append(("right", ["call", "put"] * count))
        return replace(sheet, columns=columns, rows=_woven(sheet.rows, sheet.rows))
    return sheet


def _woven(first: Sequence[Any], second: Sequence[Any]) -> list[Any]:
    return [cell for pair in zip(first, second, strict=True) for cell in pair]


def _holds_rights(cells: list[Any]) -> bool:
    return all(isinstance(cell, str) and cell.casefold() in RIGHTS for cell in cells)


def _by_heading(sheet: Sheet) -> tuple[_Side, _Side, list[tuple[str, list[Any]]]]:
    """The calls' columns, the puts' and the shared ones, where each heading says which it is."""
    sides: dict[str | None, _Side] = {"call": {}, "put": {}}
    shared = []
    for heading, cells in sheet.columns:
        right, rest = sided(heading)
        if rest == BARE and any(map(roughly, cells)):
            rest = "price"
        if right and rest not in sides[right]:
            sides[right][rest] = cells
        else:
            shared.append((heading, cells))
    return sides["call"], sides["put"], shared


def _by_place(sheet: Sheet) -> tuple[_Side, _Side, list[tuple[str, list[Any]]]]:
    """The left columns, the right ones and the shared ones, where each side has the same headings."""
    names = [sided(unrepeated(heading))[1] for heading, _ in sheet.columns]
    counts, left, right, shared = Counter(names), _Side(), _Side(), []
    for name, (heading, cells) in zip(names, sheet.columns, strict=True):
        if counts[name] == 2:
            (right if name in left else left)[name] = cells
        else:
            shared.append((heading, cells))
    return left, right, shared


def _puts_come_first(sheet: Sheet, left: _Side, right: _Side, name_of: Callable[[str], str | None]) -> bool:
    """As the table says, or else as its quotes show: a call less a put falls with the strike."""
    for word in [*(heading for heading, _ in sheet.columns), *sheet.above]:
        if (side := sided(word)[0]) and sided(word)[1] == BARE:
            return side == "put"
    strikes = next((cells for heading, cells in sheet.columns if name_of(unrepeated(heading)) == "strike"), [])
    prices = [heading for heading in left if name_of(heading) in ("bid", "ask", "price", "last")]
    rows = [[*map(roughly, row)] for name in prices for row in zip(strikes, left[name], right[name], strict=False)]
    pairs = [(strike, first - second) for strike, first, second in rows if strike and first and second]
    return len(pairs) > 1 and covariance(*zip(*pairs, strict=True)) > 0


def roughly(cell: Any) -> float | None:
    """Under any decimal mark that reads it."""
    number = next(iter(number_readings(cell).values()), None) if isinstance(cell, str) else cell
    return float(number) if isinstance(cell, str | float | int) and number and abs(number) < 1e15 else None
