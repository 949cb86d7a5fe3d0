"""What the workers do for a netting set: they solve its trades, and value them along batches of paths."""

import pickle
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any
from uuid import UUID, uuid4

from stopwise.market.market import Market
from stopwise.risk.netting.holdings import Builder, Holding
from stopwise.risk.netting.normals import PathBatch
from stopwise.risk.netting.tally import BatchMeans, SetTerms
from stopwise.risk.netting.valuation import SetValuation
from stopwise.risk.sharing import Figure
from stopwise.spec.portfolios import Trade

SETS_AT_ONCE = 4
"""Sets whose tasks share a round. A worker keeps so many valuations."""
_TASK_SOLVES, _SWAPS_PER_SOLVE = 4, 100
"""The solves in one task, and how many swaps or forwards count as one solve."""
_CHECKED = 4
"""One batch in so many is also valued more coarsely."""


class Sealed:
    """Solved trades. Between processes they stay pickled, so that the one that hands out tasks loads no kernel."""

    def __init__(self, holdings: list[Holding] | bytes) -> None:
        self._holdings = holdings

    def __reduce__(self) -> tuple[Any, ...]:
        return Sealed, (self._holdings if isinstance(self._holdings, bytes) else pickle.dumps(self._holdings),)

    def opened(self) -> list[Holding]:
        return pickle.loads(self._holdings) if isinstance(self._holdings, bytes) else self._holdings


@dataclass(frozen=True)
class Packed:
    """What a worker makes a `SetValuation` of. By the `key`, a worker knows a valuation that it has made already."""

    market: Market = field(compare=False)
    terms: SetTerms = field(compare=False)
    parts: list[Sealed] = field(compare=False)
    new: list[str] = field(compare=False)
    level: int = field(compare=False)
    key: UUID = field(default_factory=uuid4)


def in_tasks(trades: list[Trade]) -> Iterator[list[Trade]]:
    """The trades in order, as many to a list as one task solves."""
    part, solves = list[Trade](), 0.0
    for trade in trades:
        part.append(trade)
        solves += 1 / _SWAPS_PER_SOLVE if trade.contract.type in ("swap", "forward") else 1
        if solves >= _TASK_SOLVES:
            yield part
            part, solves = [], 0.0
    yield part


def solve_trades(builder: Builder, trades: list[Trade], prices: list[Figure | None]) -> tuple[Sealed, dict[str, str]]:
    """The trades that the joint model takes; and by id, why it does not take each of the others."""
    found = builder.holdings(trades, prices)
    faults = {trade.id: each for trade, each in zip(trades, found, strict=True) if isinstance(each, str)}
    return Sealed([each for each in found if isinstance(each, Holding)]), faults


@lru_cache(maxsize=SETS_AT_ONCE)
def _valuation(packed: Packed) -> SetValuation:
    holdings = [holding for part in packed.parts for holding in part.opened()]
    return SetValuation(packed.market, packed.terms, holdings, packed.new, packed.level)


def batch_tallies(packed: Packed, seed: int, number: int) -> tuple[int, list[BatchMeans]]:
    """The batch's count of paths, and `SetValuation.tallies` along them."""
    valuation = _valuation(packed)
    batch = PathBatch(seed, number, valuation.points)
    return batch.paths, valuation.tallies(batch, both=not number % _CHECKED)
