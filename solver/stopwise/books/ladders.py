"""A trade at shifted spots and volatilities. Every rung keeps the seed, so all see the same random numbers."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

from stopwise.books.options import Ladders
from stopwise.books.rows import Row
from stopwise.market.shifts import Shift, whole_fields
from stopwise.spec import InvalidRequest, Request, invalid, parse


def rungs(trade: Row, ladders: Ladders) -> Iterator[Row]:
    """One row for each pair of shifts, or the trade alone if there is no ladder or it has failed already."""
    if not (ladders.spot_shifts or ladders.volatility_shifts) or trade.request is None:
        yield trade
        return
    for spot, volatility in product(ladders.spot_shifts or [0.0], ladders.volatility_shifts or [0.0]):
        rung = replace(trade, labels=trade.labels | {"spot_shift": spot, "volatility_shift": volatility})
        try:
            shifted = parse(Request, _shifted(trade.request, spot, volatility))
            yield replace(rung, text=shifted.model_dump_json(exclude_unset=True))
        except InvalidRequest as error:
            yield rung.failing(error.errors)


def _shifted(request: Request, spot_shift: float, volatility_shift: float) -> dict[str, Any]:
    """As fields, so that the shifted request is validated like any other."""
    # These load NumPy and SciPy, which a command that only sends a book to a server does without.
    from stopwise.market.request_times import clock_of
    from stopwise.models import model_of

    factors = model_of(request, clock_of(request)).risk_factors() if spot_shift or volatility_shift else []
    for greek, name, size in (("delta", "spot", spot_shift), ("vega", "volatility", volatility_shift)):
        moved = whole_fields(factor for factor in factors if factor.greek.replace("forward_deltas", "delta") == greek)
        if size and not moved:
            raise invalid("/model/type", f"A `{request.model.type}` model has no {name} for a ladder to shift")
        if size and request.solve and any(list(each.path) == request.solve.keys[: len(each.path)] for each in moved):
            raise invalid("/solve/for", f"A ladder cannot shift the {name} that is being solved for")
        for factor in moved if size else ():
            request = Shift(factor, size, relative=greek == "delta").applied(request)
    return dict(request) | {"model": request.model.model_dump() if factors else dict(request.model)}
