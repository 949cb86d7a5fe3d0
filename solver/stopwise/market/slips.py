"""Warnings of market inputs that are valid, but far more often a slip than meant."""

from collections.abc import Iterator
from typing import Any

from stopwise.spec import Request
from stopwise.spec.rates import LARGEST_USUAL_VOLATILITY
from stopwise.spec.reading import LARGEST_USUAL

LARGEST_USUAL_RATE = 0.5
"""Markets have seen more, but 0.5 is much more often half a percent."""


def slips(request: Request) -> Iterator[str]:
    model: Any = request.model
    fields = vars(model)
    rates = {f"/model/{name}": fields.get(name) for name in ("rate", "forward_rate", "dividend_yield")}
    for pointer, given in (rates | {"/discount_spread": request.discount_spread}).items():
        if abs(rate := _largest(given)) >= LARGEST_USUAL_RATE:
            yield f"{pointer}: {rate:g} is {100 * rate:g}% a year. For {rate:g}%, write {rate / 100:g}."
    volatility = _largest(fields.get("volatility")) if model.type != "ornstein_uhlenbeck" else 0.0
    if model.type == "hull_white" and volatility > LARGEST_USUAL_VOLATILITY:
        yield f"/model/volatility: {volatility:g} is {1e4 * volatility:,.0f} basis points a year. Is it lognormal?"
    elif volatility > LARGEST_USUAL["volatility"]:
        yield f"/model/volatility: {volatility:g} is {volatility:.0%}. For {volatility:g}%, write {volatility / 100:g}."
    for index, dividend in enumerate(fields.get("dividends", ())):
        spots = model.spot if isinstance(model.spot, list) else [model.spot]
        spot = min(spots) if dividend.asset is None else spots[dividend.asset]
        if (dividend.amount or 0) >= spot:
            yield (
                f"/model/dividends/{index}/amount: {dividend.amount:g} is no less than the spot of {spot:g}. "
                "Is it in cents or pence? A dividend takes the spot no lower than 0."
            )
            break


def _largest(given: Any) -> float:
    """The furthest from 0, of a number, a curve, a surface, or a list of those."""
    if given is None or isinstance(given, float):
        return given or 0.0
    return max(map(_largest, given if isinstance(given, list) else given.values), key=abs)
