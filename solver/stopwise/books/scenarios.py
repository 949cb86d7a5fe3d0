"""Scenarios as a table: a row for each, and a column for each factor."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from itertools import islice
from typing import Any, NamedTuple
from unicodedata import normalize

from pydantic import BaseModel

from stopwise.books.fields import squash
from stopwise.books.tables import UNNAMED, File, find_table
from stopwise.market.scenarios import MOVED_FIELDS
from stopwise.market.schedules import YEARS_PER_UNIT
from stopwise.spec import invalid
from stopwise.spec.frames import SCENARIO_IDS
from stopwise.spec.portfolios import MAX_SCENARIOS
from stopwise.spec.quotes.units import mostly
from stopwise.spec.reading import FileOptions, other_unit
from stopwise.spec.spelling import Spelling, number_readings, votes

_LARGEST_USUAL = {"spot": 1.0, "volatility": 0.5, "rate": 0.2, "dividend_yield": 0.2}
"""A column whose moves are mostly larger holds levels, points or basis points."""
_PER = {"fraction": 1, "percent": 100, "%": 100, "bp": 10_000}
_IDS = (*SCENARIO_IDS, squash(UNNAMED.format(0)))
"""The headings of a column that names the scenarios, the best first."""
_HEADING = re.compile(r"(.*?) ?(?:\((%|bp)\)|(%))?")
_PILLAR = re.compile(r"(?i)\.([0-9]{1,4}(?:\.[0-9]{1,9})?)([dwmy]?)")


class _Move(NamedTuple):
    """What a column moves."""

    kind: str
    factor: str
    years: float | None
    unit: str | None


class _Factors:
    def __init__(self, request: Mapping[str, Any]) -> None:
        def names(part: str) -> list[str]:
            market = request.get("market")
            named = dict(market).get(part) if isinstance(market, Mapping | BaseModel) else None
            return list(named) if isinstance(named, Mapping) else []

        pairs = [f"{each}{request.get('currency')}" for each in names("currencies") if each != request.get("currency")]
        self.kinds = dict.fromkeys(names("currencies"), "rate") | dict.fromkeys([*pairs, *names("assets")], "spot")
        """What a factor's bare name moves."""

    def move(self, heading: str) -> _Move | None:
        """Of a heading such as `ACME`, `volatility.ACME` or `rate.USD.5Y (bp)`. A factor's name may hold dots."""
        text, unit, sign = _HEADING.fullmatch(heading.replace("\n", " ")).groups()  # type: ignore[union-attr]
        word, _, rest = text.partition(".")
        kind = next((kind for kind in MOVED_FIELDS if squash(kind) == squash(word) and text not in self.kinds), None)
        text = rest if kind else text
        for end in [len(text), *(place for place, letter in enumerate(text) if letter == ".")]:
            pillar = _PILLAR.fullmatch(text, end)
            if text[:end] in self.kinds and (pillar or end == len(text)):
                years = pillar and float(pillar[1]) * YEARS_PER_UNIT[pillar[2].upper() or "Y"]
                return _Move(kind or self.kinds[text[:end]], text[:end], years, unit or sign)
        return None


def read_scenarios(data: File, request: Mapping[str, Any], options: FileOptions, units: dict[str, str]) -> list[Any]:
    """As a request takes them. A total needs every scenario, so one bad cell stops them all."""
    if unknown := set(units.values()) - _PER.keys():
        raise invalid("", f"{min(unknown)[:60]!r} is not a unit of a move; those are fraction, percent and bp")
    factors = _Factors(request)
    known = f"the market's factors are {', '.join(map(str, islice(factors.kinds, 20)))}"
    wanted = f"scenarios need a row such as id,spot.ACME,volatility.ACME,rate.USD; {known}"
    table = find_table(data, options, lambda heading: squash(heading) in _IDS or factors.move(heading), wanted)
    moves = {place: move for place, heading in enumerate(table.headings) if (move := factors.move(heading))}
    others = [place for place, heading in enumerate(table.headings) if heading and place not in moves]
    if stray := [place for place in others if squash(table.headings[place]) not in _IDS]:
        raise invalid("", f"Column {table.headings[stray[0]][:60]!r} is neither an id nor a factor's move; {known}")
    _refuse_overlaps(list(moves.values()))
    rows = list(islice(table.rows(), MAX_SCENARIOS + 1))
    if not 0 < len(rows) <= MAX_SCENARIOS:
        raise invalid("", f"A table has from 1 to {MAX_SCENARIOS:,} scenarios")
    texts = Counter(cell for _, cells in rows for place, cell in enumerate(cells) if place in moves)
    spelling = Spelling(options.decimal, None).or_as_shown(
        votes(texts, number_readings), Counter(), table.usual_decimal
    )
    named = min(others, key=lambda place: _IDS.index(squash(table.headings[place])), default=None)
    sizes: dict[int, list[float]] = defaultdict(list)
    scenarios, pillars = [], defaultdict[tuple[str, str], list[_Move]](list)
    for move in sorted((move for move in moves.values() if move.years is not None), key=lambda move: move.years or 0):
        pillars[move.kind, move.factor].append(move)
    for number, cells in rows:
        moved = {}
        for place, cell in ((place, cell) for place, cell in enumerate(cells) if cell and place not in others):
            if place not in moves:
                raise invalid("", f"Row {number} has a cell with no column name")
            unit = moves[place].unit or units.get(moves[place].kind)
            moved[moves[place]] = size = _size(cell, spelling, unit, f"Row {number}, column {table.headings[place]}")
            sizes[place] += [size] * bool(size and not unit and not cell.endswith("%"))
        if not moved:
            raise invalid("", f"Row {number} moves nothing; drop it, or write 0 if that is meant")
        id = cells[named] if named is not None and named < len(cells) else ""
        scenarios.append({"id": id or str(number)} | _nested(moved, pillars))
    for place, column in sizes.items():
        if mostly(abs(size) > _LARGEST_USUAL[moves[place].kind] for size in column):
            cause = (
                f"seems to hold points (or basis points, or levels): a move of {column[0]:g} is {100 * column[0]:,g}%"
            )
            raise invalid("", other_unit(table.headings[place], cause, moves[place].kind, "percent", "fraction"))
    return scenarios


def _refuse_overlaps(moves: list[_Move]) -> None:
    counts = Counter(move[:3] for move in moves)
    for kind, factor, years in counts:
        if counts[kind, factor, years] > 1 or (years is not None and (kind, factor, None) in counts):
            raise invalid("", f"Two columns move the {kind} of {factor}")
        if years is not None and kind == "spot":
            raise invalid("", f"The spot of {factor} has no pillars; for its volatility, write volatility.{factor}")


def _size(cell: str, spelling: Spelling, unit: str | None, place: str) -> float:
    try:
        number = spelling.number(normalize("NFKC", cell))
    except ValueError as error:
        raise invalid("", f"{place}: {error}") from None
    if number is None:
        raise invalid("", f"{place}: {cell[:60]!r} is not a number")
    return float(number if cell.endswith("%") else number / _PER[unit or "fraction"])


def _nested(moved: dict[_Move, float], pillars: Mapping[tuple[str, str], list[_Move]]) -> dict[str, Any]:
    """A pillar whose cell is empty stays where it is."""
    scenario: dict[str, dict[str, Any]] = defaultdict(dict)
    for move, size in moved.items():
        if move.factor not in scenario[move.kind]:
            curve = pillars.get((move.kind, move.factor), [])
            shifts = {"times": [each.years for each in curve], "values": [moved.get(each, 0.0) for each in curve]}
            scenario[move.kind][move.factor] = shifts if curve else size
    return scenario
