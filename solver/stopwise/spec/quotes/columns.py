"""What a table itself says of its options."""

from collections.abc import Mapping
from typing import Any

from stopwise.spec.quotes.cells import read_column, spelling_of
from stopwise.spec.quotes.choice import TEXTS, chosen_places, quoted_by
from stopwise.spec.quotes.headings import QUOTES, STANDS_FOR
from stopwise.spec.quotes.sheet import Sheet, stacked
from stopwise.spec.quotes.symbols import read_symbol
from stopwise.spec.quotes.units import PRICES, UNITS, check_names
from stopwise.spec.reading import ChainReading, pairs
from stopwise.spec.spelling import Spelling

TERMS = ("right", "strike", "expiry")
OF_THE_MODEL = ("rate", "dividend_yield")


class Columns:
    def __init__(self, sheet: Sheet, reading: ChainReading, request: Mapping[str, Any], needs_quotes: bool) -> None:
        self.named, self.units = pairs(reading.columns), pairs(reading.units)
        check_names(self.units)
        self.sheet = stacked(sheet, self.named)
        self.places = self._choose(needs_quotes, bool(request.get("imply")), reading.expiry is None)
        """Of each chain's column among the sheet's."""
        self.headings = {name: self.sheet.columns[place][0] for name, place in self.places.items()}
        self.values: dict[str, list[Any]] = {}
        self.errors: dict[int, str] = {}
        """By the option's place."""
        self.underlyings = self._cells("underlying") if "underlying" in self.places else []
        self._read(Spelling(reading.decimal, reading.date_order), request.get("day_count"))
        if "symbol" in self.places:
            self._read_symbols()

    def _choose(self, needs_quotes: bool, fitting: bool, needs_expiry: bool) -> dict[str, int]:
        found = chosen_places(self.sheet, self.named)
        wanted = quoted_by(self.sheet, found, self.named, needs_quotes or fitting, fitting)
        if needs_expiry and "days" in found and not found.keys() & {"expiry", "symbol"}:
            wanted.append("days")
            self.units.setdefault("expiry", "days")
        kept = [name for name in found if name in wanted or name not in (*QUOTES, "days")]
        return {STANDS_FOR.get(name, name): found[name] for name in kept}

    def _cells(self, name: str) -> list[Any]:
        return self.sheet.columns[self.places[name]][1]

    def _note(self, place: int, name: str, error: str) -> None:
        self.errors.setdefault(place, f"Row {self.sheet.rows[place]}, {name}: {error}")

    def _read(self, stated: Spelling, day_count: Any) -> None:
        cells = {name: self._cells(name) for name in self.places if name not in TEXTS}
        spelling = spelling_of(cells, stated, self.sheet.decimal)
        for name in cells:
            measured = "price" if name in PRICES else name
            if "%" in self.headings[name] and "percent" in UNITS.get(name, ()):
                self.units.setdefault(name, "percent")
            unit = self.units.get(measured)
            per = 360 if (unit, day_count) == ("days", "ACT/360") else UNITS[measured][unit] if unit else 1
            self.values[name], errors = read_column(name, cells[name], spelling, per)
            for place, error in errors.items():
                self._note(place, name, error)

    def _read_symbols(self) -> None:
        """The options' symbols give the terms that no column does."""
        cells = self._cells("symbol")
        symbols = [read_symbol(cell) for cell in cells]
        lacking = [name for name in TERMS if name not in self.values]
        for name in lacking:
            self.values[name] = [symbol and getattr(symbol, name) for symbol in symbols]
            self.headings[name] = self.headings["symbol"]
        for place, (symbol, right) in enumerate(zip(symbols, self.values["right"], strict=True)):
            if lacking and not symbol:
                self._note(place, lacking[0], f"no column gives it, and {str(cells[place])[:60]!r} is not a symbol")
            elif symbol and right not in (None, symbol.right):
                self._note(place, "right", f"it is a {right}, and {cells[place]!r} is the symbol of a {symbol.right}")
        self.underlyings = self.underlyings or [symbol and symbol.underlying for symbol in symbols]
