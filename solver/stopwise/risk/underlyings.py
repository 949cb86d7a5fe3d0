"""What the trades on the same assets, paying in the same currency, have in common."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np

from stopwise.arrays import Array
from stopwise.market.market import Market
from stopwise.market.scenarios import FactorMoves, moves_of
from stopwise.spec import InvalidRequest, invalid
from stopwise.spec.errors import pointer_to
from stopwise.spec.markets import FactorMove, Scenario, ShiftCurve

Factor = tuple[str, str]
"""A scenario's field, and a name."""
_Made = TypeVar("_Made")


def moves_by_factor(scenarios: Sequence[Scenario], market: Market) -> dict[Factor, Sequence[FactorMove]]:
    """Each factor's move in each scenario. Raises `InvalidRequest` if one does not fit the market."""
    moves: dict[Factor, list[FactorMove]] = {}
    for row, scenario in enumerate(scenarios):
        for factor, move in moves_of(scenario).items():
            if factor not in moves:
                _check_name(factor, row, market)
                moves[factor] = [0.0] * len(scenarios)
            moves[factor][row] = move
    for factor, sizes in moves.items():
        name = factor[1]
        part = market.part([name], market.currency) if name in market.assets else market.part([], name)
        # Of parallel moves, only the lowest can take a volatility below 0.
        parallel = [row for row, size in enumerate(sizes) if isinstance(size, float) and size]
        others = [row for row, size in enumerate(sizes) if not isinstance(size, float)]
        for row in [*sorted(parallel, key=lambda each: cast(float, sizes[each]))[:1], *others]:
            try:
                part.moved({factor: sizes[row]})
            except InvalidRequest as error:
                raise invalid(pointer_to("scenarios", row, *factor), error.errors[0].detail) from None
    return dict(moves)


def _check_name(factor: Factor, row: int, market: Market) -> None:
    kind, name = factor
    takes = {"spot": "asset or pair", "volatility": "asset, pair or currency", "rate": "currency"}.get(kind, "asset")
    named = {"asset": market.listed, "pair": market.pairs, "currency": market.currencies}
    if not any(name in names for what, names in named.items() if what in takes):
        raise invalid(pointer_to("scenarios", row, *factor), f"The market has no {takes} named {name}")


@dataclass(frozen=True)
class Underlying:
    market: Market
    """Only the part that these trades read."""
    on: tuple[str, ...]
    currency: str
    moves: dict[Factor, Sequence[FactorMove]]
    """In each scenario, for the factors that these trades read and that any scenario moves."""
    scenario_ids: Sequence[str]
    _kept: dict[Hashable, Any] = field(default_factory=dict, init=False)

    @staticmethod
    def of(
        market: Market,
        on: tuple[str, ...],
        currency: str,
        moves: dict[Factor, Sequence[FactorMove]],
        ids: Sequence[str],
    ) -> "Underlying":
        read = [("rate", currency), *([] if on else [("volatility", currency)])]
        for name in on:
            read += [(kind, name) for kind in ("spot", "volatility", "dividend_yield")]
            read += [("rate", market.assets[name].currency), ("rate", market.pairs.get(name, currency))]
            read += [
                ("volatility", pair) for pair in market.quanto_pairs(name, currency) if market.correlation(name, pair)
            ]
        return Underlying(market.part(on, currency), on, currency, {x: moves[x] for x in read if x in moves}, ids)

    def kept(self, key: Hashable, make: Callable[[], _Made]) -> _Made:
        """Made once for all the trades of a task."""
        if key not in self._kept:
            self._kept[key] = make()
        found: _Made = self._kept[key]
        return found

    def inputs(self, moves: FactorMoves) -> Any:
        return self.market.moved(moves).inputs(self.on, self.currency)

    def inputs_in(self, scenario: int) -> Any:
        """-1 is today."""
        return self.inputs({x: moves[scenario] for x, moves in self.moves.items() if scenario >= 0 and moves[scenario]})

    @cached_property
    def distinct(self) -> "Distinct":
        columns: dict[tuple[Factor, Hashable], Array] = {}
        for factor, moves in self.moves.items():
            if all(type(move) is float for move in moves):
                columns[factor, None] = np.array(moves)
                continue
            for row, move in enumerate(moves):
                for pillar, size in _by_pillar(move):
                    if (factor, pillar) not in columns:
                        columns[factor, pillar] = np.zeros(len(moves))
                    columns[factor, pillar][row] = size
        table = np.zeros((len(self.scenario_ids) + 1, len(columns)))
        table[1:] += np.array(list(columns.values())).T
        places = dict[bytes, int]()
        rows = np.array([places.setdefault(row.tobytes(), len(places)) for row in table])
        first = np.unique(rows, return_index=True)[1]
        return Distinct(list(columns), table[first], first - 1, rows[1:])


@dataclass(frozen=True)
class Distinct:
    """The different markets that the scenarios come to for these trades, with today's first."""

    columns: list[tuple[Factor, Hashable]]
    """Each is a factor, and which of its pillars; None if all move together."""
    points: Array
    """The moves, as [market, column]."""
    scenarios: Array
    """One scenario for each market; -1 for today's."""
    rows: Array
    """The market of each scenario."""


def _by_pillar(move: FactorMove) -> list[tuple[Hashable, float]]:
    if isinstance(move, ShiftCurve):
        return [((tuple(move.times), place), size) for place, size in enumerate(move.values)]
    return list(enumerate(move)) if isinstance(move, list) else [(None, move)]
