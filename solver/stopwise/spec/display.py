"""Results for people to read: as plain text in a terminal, and as HTML in a notebook."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from html import escape
from math import floor, log10
from typing import TYPE_CHECKING, TypeVar

from stopwise.spec.books import FIXINGS, flat_greeks, flat_state
from stopwise.spec.problems import cause

if TYPE_CHECKING:
    from stopwise.spec.jobs import BatchItem, BookResult, BookTotal
    from stopwise.spec.result import Band, Estimate, ExerciseReport, Exposure, Greeks, Interval, InventoryReport, Result
    from stopwise.spec.solve import Solution

Entry = TypeVar("Entry")

MOST_DATES, NOTEBOOK_ROWS, MOST_DECIMALS = 12, 60, 12
"""What a table for people shows at most. Frames and files have it all."""
EXACT_DECIMALS = 6
"""For a number with no error, whose digits nothing else limits."""


@dataclass(frozen=True)
class Table:
    """Text in rows. A short row's last cell spans the remaining columns."""

    rows: Sequence[Sequence[str]]
    header: Sequence[str] = ()
    numeric: range = range(0)
    """The columns to align on the right."""

    def text(self) -> str:
        rows = [[printable(cell) for cell in row] for row in [self.header, *self.rows] if row]
        count = max(map(len, rows))
        sized = [row if len(row) == count else row[:-1] for row in rows]
        widths = [max(_width(row[column]) for row in sized if column < len(row)) for column in range(count)]
        lines = []
        for row, cells in zip(rows, sized, strict=True):
            padded = [self._pad(cell, column, widths[column]) for column, cell in enumerate(cells)]
            lines.append("  ".join([*padded, *row[len(cells) :]]).rstrip())
        return "\n".join(lines)

    def html(self) -> str:
        count = max(map(len, [self.header, *self.rows]))
        lines = []
        for tag, row in [("th", self.header), *(("td", row) for row in self.rows)]:
            for column, cell in enumerate(row):
                span = count - column if column == len(row) - 1 else 1
                side = "right" if column in self.numeric and span == 1 else "left"
                opening = f'{"" if column else "<tr>"}<{tag} colspan="{span}" style="text-align: {side}">'
                lines.append(f"{opening}{escape(printable(cell))}</{tag}>")
        return f"<table>{''.join(lines)}</table>"

    def _pad(self, cell: str, column: int, width: int) -> str:
        space = " " * (width - _width(cell))
        return space + cell if column in self.numeric else cell + space


def printable(text: str) -> str:
    """Control characters as escapes, so that a user's text cannot drive the terminal."""
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)


def _width(text: str) -> int:
    return sum(0 if unicodedata.combining(each) else 1 + (unicodedata.east_asian_width(each) in "WF") for each in text)


def figure(value: float, error: float) -> str:
    """The value, down to the second digit of its error."""
    return f"{value:z.{_decimals(error)}f}"


def _decimals(error: float) -> int:
    return min(max(1 - floor(log10(error)), 0), MOST_DECIMALS) if 0 < error < float("inf") else EXACT_DECIMALS


def ends(interval: "Interval | Solution | BookTotal") -> tuple[str, str]:
    """Rounded outwards, so that what is printed still holds the price."""
    step = Decimal(1).scaleb(-_decimals((interval.high - interval.low) / 2))
    low, high = (
        format(Decimal(repr(end)).quantize(step, rounding, Context(prec=400)), "zf")
        for end, rounding in [(interval.low, ROUND_FLOOR), (interval.high, ROUND_CEILING)]
    )
    return low, high


def solved(solution: "Solution") -> str:
    return "{} in [{}, {}]".format(figure(solution.value, (solution.high - solution.low) / 2), *ends(solution))


def headline(result: "Result") -> str:
    low, high = ends(result.interval)
    price = figure(result.price, result.interval.half_width)
    solution = f", solution {solved(result.solution)}" if result.solution else ""
    sense = {"bound": "(bound)", "estimate": "(estimate)"}.get(result.interval.kind)
    return f"{price} in [{low}, {high}] {sense or f'at {result.interval.confidence * 100:g}%'}{solution}"


def _claim(interval: "Interval") -> str:
    held = "true price" if interval.covers == "price" else "fitted policy's value"
    claims = {
        "confidence": f"holds the {held} with {interval.confidence * 100:g}% confidence",
        "bound": f"is a bound on the {held}",
        "estimate": f"should hold the {held}: its width is an estimate of the numerical error",
    }
    return claims.get(interval.kind, f"is for the {held}")


def named_greeks(greeks: "Greeks | None") -> Iterator[tuple[str, "Estimate"]]:
    return flat_greeks(dict(greeks or ()))


def pillar(estimate: "Estimate") -> dict[str, float]:
    """The fields that say which pillar a bucket is for. Other Greeks have none."""
    return estimate.model_dump(exclude={"value", "std_error"}, exclude_none=True)


def result_text(result: "Result") -> str:
    return "\n\n".join(table.text() for table in _result_tables(result))


def result_html(result: "Result") -> str:
    return "".join(table.html() for table in _result_tables(result))


def _result_tables(result: "Result") -> Iterator[Table]:
    yield Table(list(_summary(result)))
    if result.greeks:
        yield _greeks_table(result.greeks)
    if result.exercise and result.exercise.dates:
        yield _exercise_table(result.exercise, "Exercise")
    if result.exercise and result.exercise.issuer and result.exercise.issuer.dates:
        yield _exercise_table(result.exercise.issuer, "Issuer calls")
    if result.exposure:
        yield _exposure_table(result.exposure)
    if result.cash_flows:
        rows = [
            [f"{each.time:.3f}", *_with_error(each.amount), *_with_error(each.end_probability)]
            for each in result.cash_flows
        ]
        yield Table(rows, ["Years", "Expected amount", "Std error", "Chance of ending", "Std error"], numeric=range(5))
    if result.inventory:
        yield from _inventory_tables(result.inventory)


def _summary(result: "Result") -> Iterator[tuple[str, str]]:
    half_width = result.interval.half_width
    low, high = ends(result.interval)
    if result.solution:
        yield "Solution", solved(result.solution)
    yield "Price", figure(result.price, half_width)
    yield "Interval", f"[{low}, {high}] {_claim(result.interval)}"
    parts = (f"{name.replace('_', ' ')} {figure(part, half_width)}" for name, part in result.error_budget)
    yield "Half-width", f"{figure(half_width, half_width)} = {' + '.join(parts)}"
    if result.clean_price is not None and result.accrued is not None:
        yield (
            "Clean price",
            f"{figure(result.clean_price, half_width)}, and {figure(result.accrued, half_width)} accrued",
        )
    if result.yield_to_maturity is not None and result.yield_to_worst is not None:
        yield "Yield", f"{result.yield_to_maturity:z.3%} to maturity, and {result.yield_to_worst:z.3%} to worst"
    if result.state and FIXINGS in result.year_fractions:
        yield "State", ", ".join(f"{name} {value:zg}" for name, value in flat_state(result.state))
    if result.unsettled:
        yield "Unsettled", f"{figure(result.unsettled, half_width)} of the price is fixed and not yet paid"
    if result.european:
        yield "European", "{} (std error {})".format(*_with_error(result.european))
    if (inventory := result.inventory) and inventory.intrinsic is not None and inventory.extrinsic is not None:
        yield (
            "Intrinsic",
            f"{figure(inventory.intrinsic, half_width)}, and extrinsic {figure(inventory.extrinsic, half_width)}",
        )
    if inventory and inventory.volume_today is not None:
        yield "Volume today", f"{inventory.volume_today:zg}"
    if result.surfaces:
        fit = max(result.surfaces, key=lambda each: abs(each.worst_error))
        where = f"time {fit.time:.3g} and strike {fit.strike:g}"
        yield "Surface", f"repriced within {abs(fit.worst_error) * 1e4:.2f} basis points; the worst is at {where}"
    if exercise := result.exercise:
        now = "now" if exercise.exercise_now else "not now"
        life = "" if exercise.expected_life is None else f", expected life {exercise.expected_life:.3g} years"
        yield "Exercise", f"{now}; probability {exercise.probability:.1%}{life}"
        if issuer := exercise.issuer:
            yield "Issuer calls", f"{'now' if issuer.exercise_now else 'not now'}; probability {issuer.probability:.1%}"
    met = "met" if result.converged else "NOT met"
    yield "Time", f"{result.seconds:.3f} s by {result.solver.method}, tolerance {met}"
    yield from (("Warning", warning) for warning in result.warnings)


def _with_error(estimate: "Estimate") -> tuple[str, str]:
    return figure(estimate.value, estimate.std_error), figure(estimate.std_error, estimate.std_error)


def _greeks_table(greeks: "Greeks") -> Table:
    rows = []
    for name, estimate in named_greeks(greeks):
        where = ", ".join(f"{field} {value:.4g}" for field, value in pillar(estimate).items())
        rows.append([f"{name} ({where})" if where else name, *_with_error(estimate)])
    return Table(rows, ["Greek", "Value", "Std error"], numeric=range(1, 3))


def _grouped(dates: list[Entry]) -> tuple[str, list[list[Entry]]]:
    """The heading of a column of times, and the dates in groups that are few enough to show."""
    size = -(-len(dates) // MOST_DATES)
    return "Years" if size == 1 else "Up to years", [
        dates[start : start + size] for start in range(0, len(dates), size)
    ]


def _exercise_table(exercise: "ExerciseReport", action: str) -> Table:
    """Many dates are shown in groups, each with its total probability and its last date's region."""
    heading, groups = _grouped(exercise.dates)
    rows = [
        [f"{dates[-1].time:.3f}", f"{sum(each.probability for each in dates):.1%}", _region(dates[-1].region)]
        for dates in groups
    ]
    header = [heading, "Probability", f"{action} where {exercise.variable} is"]
    return Table(rows, header, numeric=range(2))


def _inventory_tables(inventory: "InventoryReport") -> Iterator[Table]:
    """Many dates are shown in groups, each with its total volume."""
    heading, groups = _grouped(inventory.volumes)
    error = max(sum(each.std_error for each in dates) for dates in groups)
    rows = [[f"{dates[-1].time:.3f}", figure(sum(each.value for each in dates), error)] for dates in groups]
    yield Table(rows, [heading, "Expected volume"], numeric=range(2))
    if rows := [[f"{each.time:.3f}", *_with_error(each)] for each in inventory.forward_deltas]:
        yield Table(rows, ["Forward from", "Delta", "Std error"], numeric=range(3))


def _exposure_table(exposure: "Exposure") -> Table:
    rows = [
        [f"{date.time:.3f}", *_with_error(date.discounted_positive), *_with_error(date.discounted_negative), quantile]
        for date in exposure.dates
        for quantile in [figure(date.quantile, abs(date.quantile) / 100)]
    ]
    parts = ["Discounted positive", "Std error", "Discounted negative", "Std error"]
    return Table(rows, ["Years", *parts, f"Exposure at {exposure.level * 100:g}%"], numeric=range(6))


def _region(bands: "Iterable[Band]") -> str:
    wording = {(0, 0): "anywhere", (0, 1): "below {1:.6g}", (1, 0): "above {0:.6g}", (1, 1): "{0:.6g} to {1:.6g}"}
    parts = (wording[band.low is not None, band.high is not None].format(band.low, band.high) for band in bands)
    return ", or ".join(parts) or "never"


def book_text(book: "BookResult") -> str:
    return "\n\n".join(table.text() for table in [book_table(book.items), *totals_tables(book.totals)])


def book_html(book: "BookResult") -> str:
    shown = book.items[:NOTEBOOK_ROWS]
    totals = "".join(table.html() for table in totals_tables(book.totals))
    return f"{book_table(shown).html()}<p>{len(shown):,} of {len(book.items):,} rows</p>{totals}"


def totals_tables(totals: "Sequence[BookTotal]") -> Iterator[Table]:
    """One table, or none if there are no totals."""
    greeks = list(dict.fromkeys(name for total in totals for name in total.greeks if "." not in name))
    rows = [
        [
            *("Total", *map(_label, total.labels.values()), f"{total.positions:,}", f"{total.left_out:,}"),
            *(figure(total.value, (total.high - total.low) / 2), *ends(total)),
            *(_with_error(total.greeks[name])[0] if name in total.greeks else "" for name in greeks),
        ]
        for total in totals
    ]
    if totals:
        header = ["", *totals[0].labels, "positions", "left out", "value", "low", "high", *greeks]
        yield Table(rows, header, numeric=range(1, len(header)))


def book_table(items: "Sequence[BatchItem]") -> Table:
    labels = list(dict.fromkeys(name for item in items for name in item.labels))
    all_greeks = (name for item in items if item.result for name, _ in named_greeks(item.result.greeks))
    greeks = list(dict.fromkeys(name for name in all_greeks if "." not in name))  # by asset would be too wide
    solving = any(item.result and item.result.solution for item in items)
    rows = [
        [item.id, *(_label(item.labels.get(name, "")) for name in labels), *_outcome(item, greeks, solving)]
        for item in items
    ]
    header = ["id", *labels, *["solution"] * solving, "price", "low", "high", "interval", *greeks, "notes"]
    return Table(rows, header, numeric=range(1 + len(labels), len(header) - 1))


def _label(value: str | float) -> str:
    return value if isinstance(value, str) else f"{value:+g}"


def _outcome(item: "BatchItem", greeks: list[str], solving: bool) -> list[str]:
    if (result := item.result) is None:
        return [f"{item.status}: {cause(item.error.model_dump())}" if item.error else item.status]
    values = {name: figure(each.value, each.std_error) for name, each in named_greeks(result.greeks)}
    notes = " ".join(result.warnings) or ("" if result.converged else "The tolerance was not met.")
    price = figure(result.price, result.interval.half_width)
    solution = [solved(result.solution) if result.solution else ""] * solving
    interval = result.interval
    kind = f"{interval.confidence * 100:g}%" if interval.kind == "confidence" else interval.kind
    return [*solution, price, *ends(interval), kind, *(values.get(name, "") for name in greeks), notes]
