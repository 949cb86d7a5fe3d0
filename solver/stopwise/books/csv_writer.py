"""A batch's results as CSV, one line for each row of the book."""

import csv
import io
from collections.abc import Iterable, Iterator

from stopwise.books.spelling import DecimalMark
from stopwise.spec import Result
from stopwise.spec.display import cause, named_greeks, pillar
from stopwise.spec.jobs import BatchItem

Cell = str | float | bool
_FIRST = ["status", "price", "low", "high", "confidence", "covers", "converged", "european"]
_LAST = ["seconds", "warnings", "error"]
_FORMULA_SIGNS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


def write_csv(items: Iterable[BatchItem], decimal: DecimalMark = "point") -> str:
    """With a decimal comma the delimiter is a semicolon, as spreadsheets that use one expect."""
    rows = [(item.id, item.labels, dict(_outcome(item))) for item in items]
    labels = list(dict.fromkeys(name for _, own, _ in rows for name in own))
    outputs = dict.fromkeys(name for _, _, outcome in rows for name in outcome if name not in _FIRST + _LAST)
    columns = [*_FIRST, *outputs, *_LAST]
    lines: list[list[Cell]] = [["id", *(f"book.{name}" if name in columns else name for name in labels), *columns]]
    for name, own, outcome in rows:
        lines.append([name, *(own.get(label, "") for label in labels), *(outcome.get(each, "") for each in columns)])
    return csv_text(lines, decimal)


def csv_text(lines: Iterable[Iterable[Cell]], decimal: DecimalMark) -> str:
    file = io.StringIO()
    # All text is quoted, so that a spreadsheet set to another delimiter cannot split a formula out of it.
    writer = csv.writer(file, delimiter=";" if decimal == "comma" else ",", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([_written(cell, decimal) for cell in line] for line in lines)
    text = file.getvalue()
    return text if text.isascii() else "\ufeff" + text  # without the mark, Excel does not read UTF-8


def _outcome(item: BatchItem) -> Iterator[tuple[str, Cell]]:
    yield "status", item.status
    if item.error:
        yield "error", cause(item.error)
    if item.result:
        yield from _figures(item.result)


def _figures(result: Result) -> Iterator[tuple[str, Cell]]:
    yield from [("price", result.price), *result.interval, ("converged", result.converged)]
    if solution := result.solution:
        yield from ((f"solution.{name}", getattr(solution, name)) for name in ("value", "low", "high"))
    if result.clean_price is not None and result.accrued is not None:
        yield from [("clean_price", result.clean_price), ("accrued", result.accrued)]
    if result.european:
        yield "european", result.european.value
    for name, estimate in named_greeks(result.greeks):
        yield from [(name, estimate.value), (f"{name}.std_error", estimate.std_error)]
        yield from ((f"{name}.{field}", value) for field, value in pillar(estimate).items())
    if exercise := result.exercise:
        yield "exercise_now", exercise.exercise_now
        yield "exercise_probability", exercise.probability
        if exercise.issuer:
            yield from [("call_now", exercise.issuer.exercise_now), ("call_probability", exercise.issuer.probability)]
        yield "expected_life", "" if exercise.expected_life is None else exercise.expected_life
    yield "seconds", result.seconds
    yield "warnings", " ".join(result.warnings)


def _written(cell: Cell, decimal: DecimalMark) -> Cell:
    if isinstance(cell, str):
        return f"'{cell}" if cell.lstrip().startswith(_FORMULA_SIGNS) else cell
    if isinstance(cell, bool):
        return str(cell).lower()
    return repr(cell).replace(".", ",") if decimal == "comma" else cell
