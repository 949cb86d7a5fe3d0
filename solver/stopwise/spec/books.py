"""A book's results as lines of a table.

Items come as plain JSON, since a large book's are read far faster that way than as types.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from stopwise.spec.problems import cause
from stopwise.spec.solver import interval_kind

Cell = str | float | bool | None
Document = Mapping[str, Any]


FIXINGS = "/fixings/dates"
"""In a result's `year_fractions`, it shows that the state was worked out, and so is worth showing."""
_FIRST = ("status", "price", "low", "high", "confidence", "covers", "converged", "european", "interval_kind")
"""The columns that every book's results start with."""
_LAST = ("seconds", "warnings", "error")
_OF_SOME_CONTRACTS = ("clean_price", "accrued", "yield_to_maturity", "yield_to_worst", "unsettled")
_JSON_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?(e[-+][0-9]{2})?")
"""Text that loses nothing as a number, unlike `007` or an account of twenty digits."""


class BookLine(NamedTuple):
    id: str
    labels: dict[str, str | float]
    outcome: dict[str, Cell]

    @staticmethod
    def of(item: Document) -> "BookLine":
        outcome: dict[str, Cell] = {"status": item["status"]}
        if problem := item["error"]:
            outcome["error"] = cause(problem)
        elif (result := item["result"]) and None in (result["price"], *result["interval"].values()):
            outcome["error"] = "This result holds a number that is not finite"  # version 0.1.0 stored those as null
        elif result:
            _add_figures(outcome, result)
            if item["quantity"] is not None:
                position = position_of(result, item["quantity"])
                outcome |= {f"position.{name}": value for name, value in position.items() if "std_error" not in name}
        return BookLine(item["id"], item["labels"], outcome)


def flat_greeks(greeks: Document | None) -> Iterator[tuple[str, Any]]:
    """Each by a flat name: `delta` on one asset, `delta.0` on several, and `cross_gamma.0.1` once for each pair."""
    for name, value in greeks.items() if greeks else ():
        estimates = value if isinstance(value, list) else [value] if value else []
        for index, each in enumerate(estimates):
            if isinstance(each, list):
                yield from ((f"{name}.{index}.{other}", each[other]) for other in range(index + 1, len(each)))
            else:
                yield f"{name}.{index}" if len(estimates) > 1 else name, each


def flat_state(state: Document) -> Iterator[tuple[str, float]]:
    """`initial_spot` on one asset, and `initial_spot.0` on several."""
    for name, value in state.items():
        yield from (
            ((f"{name}.{n}", each) for n, each in enumerate(value)) if isinstance(value, list) else [(name, value)]
        )


def _add_figures(cells: dict[str, Cell], result: Document) -> None:
    """Results of earlier versions lack the fields that came later."""
    cells.update((name, result["interval"][name]) for name in ("low", "high", "confidence", "covers"))
    cells.update(price=result["price"], converged=result["converged"], interval_kind=interval_kind(result))
    if solution := result.get("solution"):
        cells.update((f"solution.{name}", solution[name]) for name in ("value", "low", "high"))
    cells.update((name, result[name]) for name in _OF_SOME_CONTRACTS if result.get(name) is not None)
    if result.get("state") and FIXINGS in result["year_fractions"]:
        cells.update((f"state.{name}", value) for name, value in flat_state(result["state"]))
    if inventory := result.get("inventory"):
        cells.update((name, inventory[name]) for name in ("intrinsic", "extrinsic", "volume_today"))
    if result["european"]:
        cells["european"] = result["european"]["value"]
    for name, estimate in flat_greeks(result["greeks"]):
        for part, value in estimate.items():  # a bucket also says which pillar it is for
            if value is not None:
                cells[name if part == "value" else f"{name}.{part}"] = value
    if exercise := result["exercise"]:
        cells.update(exercise_now=exercise["exercise_now"], exercise_probability=exercise["probability"])
        if issuer := exercise.get("issuer"):
            cells.update(call_now=issuer["exercise_now"], call_probability=issuer["probability"])
        cells["expected_life"] = exercise["expected_life"]
    by_date = {"exposure": (result.get("exposure") or {}).get("dates"), "cash_flows": result.get("cash_flows")}
    for output, index, date in ((name, *each) for name, dates in by_date.items() for each in enumerate(dates or ())):
        for name, value in date.items():
            column = f"{output}.{index}.{name}"
            is_estimate = isinstance(value, dict)
            cells.update(
                {column: value["value"], f"{column}.std_error": value["std_error"]} if is_estimate else {column: value}
            )
    cells.update(seconds=result["seconds"], warnings=" ".join(result["warnings"]))


def position_of(result: Document, quantity: float) -> dict[str, float]:
    """The `value`, `low`, `high` and Greeks of so many contracts. A short position's ends change places."""
    low, high = sorted(quantity * result["interval"][end] + 0.0 for end in ("low", "high"))
    position = {"value": quantity * result["price"] + 0.0, "low": low, "high": high}
    for name, estimate in flat_greeks(result["greeks"]):
        position[name] = quantity * estimate["value"] + 0.0
        position[f"{name}.std_error"] = abs(quantity) * estimate["std_error"]
    return position


class BookColumns:
    """The columns that the lines so far need."""

    def __init__(self) -> None:
        self._labels: dict[str, Any] = {}
        self._outcomes: dict[str, Any] = dict.fromkeys(_FIRST + _LAST)

    def add(self, lines: Iterable[BookLine]) -> None:
        for line in lines:
            self._labels.update(line.labels)
            self._outcomes.update(line.outcome)

    @property
    def header(self) -> list[str]:
        return ["id", *(f"book.{name}" if name in self._outcomes else name for name in self._labels), *self._columns()]

    def rows(self, lines: Iterable[BookLine]) -> Iterator[list[Cell]]:
        columns = self._columns()
        return ([id, *map(labels.get, self._labels), *map(outcome.get, columns)] for id, labels, outcome in lines)

    def _columns(self) -> list[str]:
        outputs = [name for name in self._outcomes if name not in _LAST]
        return [*sorted(outputs, key=lambda name: name.startswith("position.")), *_LAST]


def book_columns(items: Iterable[Document]) -> dict[str, list[Any]]:
    """The columns of the CSV results, for a frame. One of ids or labels that are all plain numbers is numeric."""
    lines, layout = [BookLine.of(item) for item in items], BookColumns()
    layout.add(lines)
    header, rows = layout.header, list(layout.rows(lines))
    columns = {name: [row[place] for row in rows] for place, name in enumerate(header)}
    return columns | {name: _numeric(columns[name]) for name in header[: header.index("status")]}


def _numeric(cells: list[Any]) -> list[Any]:
    texts = [cell for cell in cells if cell not in (None, "")]
    if not texts or not all(isinstance(text, str) and _JSON_NUMBER.fullmatch(text) for text in texts):
        return cells
    kind = int if all(text.lstrip("-").isdecimal() for text in texts) else float
    return [kind(cell) if cell else None for cell in cells]
