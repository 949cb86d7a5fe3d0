"""The totals of a book's positions, for each rung of its ladders. Items come as plain JSON."""

from dataclasses import dataclass, field
from typing import Any

from stopwise.spec.books import Document, position_of

SHIFTS = ("spot_shift", "volatility_shift")
"""The labels that say which rung a row is on."""
BY_PILLAR = ("curve", "forward_curve", "vega_buckets", "forward_deltas")
"""The Greeks that have an entry for each pillar."""
LARGEST_POSITION = 1e300
"""A position beyond this could take a total out of floating point, which JSON cannot carry."""

_Rung = tuple[float, ...]
_Position = dict[str, float]


@dataclass
class _Sum:
    positions: int = 0
    figures: _Position = field(default_factory=lambda: {"value": 0.0, "low": 0.0, "high": 0.0})

    def plus(self, position: _Position) -> "_Sum":
        """A Greek that one position lacks has no total."""
        if self.positions:
            position = {name: sum + position[name] for name, sum in self.figures.items() if name in position}
        return _Sum(self.positions + 1, position)


class BookSums:
    """Adds up positions as they pass, in the book's order. Errors add in full, since rows share their seeds.

    Each rung of a ladder has a total, and all are over the same trades: those that have a position on every rung.
    """

    def __init__(self) -> None:
        self._sums: dict[_Rung, _Sum] = {}
        self._trade: dict[_Rung, _Position] = {}
        """The positions of the trade that is passing. Its rungs come together."""
        self._trades, self._wanted = 0, False

    def add(self, item: Document) -> None:
        labels, quantity, result = item["labels"], item["quantity"], item["result"]
        rung = tuple(labels[name] for name in SHIFTS if isinstance(labels.get(name), float))
        # A trade that could not be read has one row, on no rung.
        if not rung or rung in self._trade or () in self._trade:
            self._end_trade()
        position = position_of(result, quantity) if result and quantity is not None else {}
        self._trade[rung] = position if all(abs(each) < LARGEST_POSITION for each in position.values()) else {}
        self._wanted |= quantity is not None

    def documents(self) -> list[dict[str, Any]]:
        """As `BookTotal` takes them, once all rows have passed; none if no row has a quantity."""
        self._end_trade()
        sums = {rung: each for rung, each in self._sums.items() if rung} or self._sums
        return [_total(rung, each, self._trades) for rung, each in sums.items() if self._wanted]

    def _end_trade(self) -> None:
        whole = all(self._trade.values())
        for rung, position in self._trade.items():
            total = self._sums.get(rung) or _Sum()
            self._sums[rung] = total.plus(position) if whole else total
        self._trades += bool(self._trade)
        self._trade = {}


def _total(shifts: _Rung, total: _Sum, trades: int) -> dict[str, Any]:
    figures = total.figures
    greeks = [name for name in figures if f"{name}.std_error" in figures and not name.startswith(BY_PILLAR)]
    return {
        "labels": dict(zip(SHIFTS, shifts, strict=False)),
        "positions": total.positions,
        "left_out": trades - total.positions,
        **{name: figures[name] for name in ("value", "low", "high")},
        "greeks": {name: {"value": figures[name], "std_error": figures[f"{name}.std_error"]} for name in greeks},
    }
