"""A trade at shifted spots and volatilities. Every rung keeps the seed, so all see the same random numbers."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from stopwise.books.options import Ladders
from stopwise.books.rows import Row
from stopwise.spec import invalid
from stopwise.spec.request import Rung


def rungs(trade: Row, ladders: Ladders) -> Iterator[Row]:
    """One row for each pair of shifts, or the trade alone if there is no ladder or it has failed already."""
    if not (ladders.spot_shifts or ladders.volatility_shifts) or (request := trade.request) is None:
        yield trade
        return
    trade = replace(trade, origin=trade.origin | {"rungs": ladders.rungs})
    for spot, volatility in product(ladders.spot_shifts or [0.0], ladders.volatility_shifts or [0.0]):
        shifts = {"spot_shift": spot, "volatility_shift": volatility}
        row = replace(trade, labels=trade.labels | shifts)
        if request.rung:
            yield row.failing(invalid("/rung", "The book's ladder gives each trade its rungs: leave this out").errors)
        else:
            moved = request.model_copy(update={"rung": Rung(**shifts)} if spot or volatility else {})
            yield replace(row, text=moved.model_dump_json(exclude_unset=True))
