"""A trade at shifted spots and volatilities. Every rung keeps the seed, so all see the same random numbers."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product

from stopwise.books.options import Ladders
from stopwise.books.rows import Row
from stopwise.market.shifts import RiskFactor, Shift, struck, whole_fields
from stopwise.spec import InvalidRequest, Request, invalid, parse


def rungs(trade: Row, ladders: Ladders) -> Iterator[Row]:
    """One row for each pair of shifts, or the trade alone if there is no ladder or it has failed already."""
    if not (ladders.spot_shifts or ladders.volatility_shifts) or trade.request is None:
        yield trade
        return
    try:
        shifted, faults = _shifter(trade.request), []
    except InvalidRequest as error:
        faults = error.errors
    trade = replace(trade, origin=trade.origin | {"rungs": ladders.rungs})
    for spot, volatility in product(ladders.spot_shifts or [0.0], ladders.volatility_shifts or [0.0]):
        rung = replace(trade, labels=trade.labels | {"spot_shift": spot, "volatility_shift": volatility})
        try:
            yield rung.failing(faults) if faults else replace(rung, text=shifted(spot, volatility))
        except InvalidRequest as error:
            yield rung.failing(error.errors)


def _shifter(request: Request) -> Callable[[float, float], str]:
    # Imported late: a command that only sends a book to a server does without NumPy and SciPy.
    from stopwise.market.request_times import clock_of
    from stopwise.models import model_of
    from stopwise.problem.deal import Deal
    from stopwise.solving.solve import first_deal

    if dict(request.contract).get("initial_spot", 0) is None:
        # A shift strikes the trade at today's spots, so one that was struck earlier must be refused before it.
        model = (first_deal(request) if request.solve else Deal.of(request)).model
    else:
        model = model_of(request, request.model, clock_of(request))
    return partial(_shifted, request, model.risk_factors(), bool(model.assets))


def _shifted(request: Request, factors: list[RiskFactor], has_spots: bool, spot: float, volatility: float) -> str:
    """As JSON, validated like any other request. A trade on rates alone keeps its value when the spots move."""
    inputs, contract = request.model, struck(request) if spot else request.contract
    for greek, name, size in (("delta", "spot", spot if has_spots else 0), ("vega", "volatility", volatility)):
        moved = whole_fields(factor for factor in factors if factor.greek.replace("forward_deltas", "delta") == greek)
        if size and not moved:
            raise invalid("/model/type", f"A `{request.model.type}` model has no {name} for a ladder to shift")
        if size and request.solve and any(list(each.path) == request.solve.keys[: len(each.path)] for each in moved):
            raise invalid("/solve/for", f"A ladder cannot shift the {name} that is being solved for")
        for factor in moved if size else ():
            inputs = Shift(factor, size, relative=greek == "delta").applied(inputs)
    model = inputs.model_dump() if spot or volatility else dict(inputs)
    return parse(Request, dict(request) | {"model": model, "contract": contract}).model_dump_json(exclude_unset=True)
