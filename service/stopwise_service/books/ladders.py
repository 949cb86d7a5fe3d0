"""A trade at shifted spots and volatilities. Every rung keeps the seed, so all see the same random numbers."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from math import sqrt
from typing import Any

from stopwise.spec import CallableNote, Curve, Heston, InvalidRequest, Request, Script, invalid
from stopwise_service.books.options import Ladders
from stopwise_service.books.rows import Row


def rungs(trade: Row, ladders: Ladders) -> Iterator[Row]:
    """One row for each pair of shifts, or the trade alone if there is no ladder or it has failed already."""
    if trade.request is None or not (ladders.spot_shifts or ladders.volatility_shifts):
        yield trade
        return
    for spot, volatility in product(ladders.spot_shifts or [0.0], ladders.volatility_shifts or [0.0]):
        rung = replace(trade, labels=trade.labels | {"spot_shift": spot, "volatility_shift": volatility})
        try:
            yield rung.holding(_shifted(trade.request, spot, volatility))
        except InvalidRequest as error:
            yield rung.failing(error.errors)


def _shifted(request: Request, spot_shift: float, volatility_shift: float) -> dict[str, Any]:
    model, contract = dict(request.model), request.contract
    if spot_shift:
        # The trade was struck at the unshifted spots: its barriers must not move with the market.
        if isinstance(contract, Script | CallableNote) and contract.initial_spot is None:
            contract = contract.model_copy(update={"initial_spot": _field(model, "spot")})
        model["spot"] = _scaled(_field(model, "spot"), 1 + spot_shift)
    if volatility_shift and isinstance(request.model, Heston):
        model["v0"] = _raised(sqrt(request.model.v0), volatility_shift, "v0") ** 2
    elif volatility_shift:
        model["volatility"] = _raised(_field(model, "volatility"), volatility_shift, "volatility")
    return dict(request) | {"model": model, "contract": contract}


def _field(model: dict[str, Any], name: str) -> Any:
    if name not in model:
        raise invalid("/model/type", f"A `{model['type']}` model has no {name} for a ladder to shift")
    return model[name]


def _scaled(spot: float | list[float], factor: float) -> Any:
    if isinstance(spot, list):
        return [_scaled(each, factor) for each in spot]
    if spot <= 0:
        raise invalid("/model/spot", "A spot ladder moves the spot by a share of itself, so it needs a positive spot")
    return spot * factor


def _raised(volatility: Any, shift: float, name: str) -> Any:
    if isinstance(volatility, list):
        return [_raised(each, shift, name) for each in volatility]
    if isinstance(volatility, Curve):
        return {"times": volatility.times, "values": _raised(volatility.values, shift, name)}
    if volatility + shift < 0:
        raise invalid(f"/model/{name}", f"A shift of {shift:g} takes the volatility {volatility:g} below 0")
    return volatility + shift
