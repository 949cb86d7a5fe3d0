"""Finds the plain call or put in a deal, however it was written, and turns a kernel's row into its valuation."""

from dataclasses import fields
from functools import cache
from math import isnan, nan
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from stopwise import spec
from stopwise.arrays import Array
from stopwise.contracts.expressions.tree import Node
from stopwise.contracts.script import Script
from stopwise.market.clock import SAME_TIME
from stopwise.market.curves import ZERO
from stopwise.methods.vanilla.options import (
    DELTA,
    DETAILS,
    ERROR,
    EUROPEAN,
    EUROPEAN_ERROR,
    GREEK_TOLERANCE,
    GREEKS,
    HIGH,
    LOW,
    PRICE,
    Options,
    periods_of,
)
from stopwise.models.black_scholes import BlackScholes
from stopwise.outputs.report import Enclosure, Valuation
from stopwise.problem.deal import Deal
from stopwise.spec import Estimate
from stopwise.spec.result import Greeks
from stopwise.spec.theory import Theory

# The kernels know these fields alone. Any other must have its default, so that a new term is never priced as if absent.
_KNOWN: dict[type, set[str]] = {
    spec.BlackScholes: {"type", "spot", "volatility", "rate", "dividend_yield", "correlation", "dividends"},
    spec.Heston: {"type", "spot", "rate", "dividend_yield", "v0", "kappa", "theta", "vol_of_vol", "rho"},
    Script: {"payoff", "vocabulary", "scale", "opening", "warnings"},
}
_BUCKETS = {"curve": "rate", "vega_buckets": "volatility"}
"""The field of the model that each Greek by pillar is for."""


class Vanilla(NamedTuple):
    options: Options
    """With one row."""
    quantity: float
    """How many of that option the deal is."""


_FOUND = WeakKeyDictionary[Deal, Vanilla | None]()


def vanilla_of(deal: Deal) -> Vanilla | None:
    """The deal as a call or put: European, Bermudan with no date today, or American from today until its expiry."""
    if deal not in _FOUND:  # each method asks, and more than once
        _FOUND[deal] = _recognise(deal)
    return _FOUND[deal]


def _recognise(deal: Deal) -> Vanilla | None:
    model = deal.model
    if not isinstance(model, BlackScholes) or model.assets != 1 or not is_plain(deal):
        return None
    american, expiry = deal.style == "american", deal.horizon
    dates = np.array(deal.decisions[:-1] if deal.style == "bermudan" else ())
    if expiry <= 0 or (deal.windows != ((0.0, expiry),) if american else deal.decisions[0] <= SAME_TIME):
        return None
    constant, slope = positive_part(deal.script.payoff.root) or (0.0, 0.0)
    if not -np.inf < constant * slope < 0 or _wants_buckets(deal):
        return None
    quantity = abs(slope)
    absolute, relative = deal.tolerances
    terms = np.array([[slope / quantity, -constant / slope, expiry, nan, absolute / quantity]])
    greek_tolerance = getattr(deal.greeks, "relative_tolerance", None) or GREEK_TOLERANCE
    greek_tolerance *= "greeks" in deal.outputs
    market = model.start.item(), periods_of(model)
    return Vanilla(Options(*market, terms, relative, american, greek_tolerance, dates), quantity)


def is_plain(deal: Deal) -> bool:
    """Whether a deal has no term but those that the kernels know."""
    usual = deal.style != "perpetual" and deal.model.spread is ZERO
    return usual and _is_plain(deal.inputs) and _is_plain(deal.script)


def _is_plain(part: Any) -> bool:
    kind: Any = type(part)
    return kind in _KNOWN and all(getattr(part, name) == default for name, default in _others(kind))


@cache
def _others(kind: Any) -> list[tuple[str, Any]]:
    named = ((field.name, field) for field in fields(kind)) if kind is Script else kind.model_fields.items()
    return [(name, field.default) for name, field in named if name not in _KNOWN[kind]]


def _wants_buckets(deal: Deal) -> bool:
    """Whether a deal asks for Greeks by pillar on a curve that has several, or for rho by par quotes."""
    if "greeks" not in deal.outputs:
        return False
    only = getattr(deal.greeks, "only", None) or _BUCKETS
    if "rho" in only and isinstance(deal.inputs.rate, spec.ParCurve):
        return True
    return any(name in only and not _is_number(getattr(deal.inputs, field)) for name, field in _BUCKETS.items())


def _is_number(value: Any) -> bool:
    return isinstance(value[0] if isinstance(value, list) else value, float)


def positive_part(node: Node) -> tuple[float, float] | None:
    """The a and b for which the expression is max(a + b S, 0)."""
    if len(node.args) != 2:
        return None
    for one, other in (node.args, node.args[::-1]):
        number, slope = _affine(one) or (0.0, 1.0)
        if node.op == "max" and not slope and not number:
            return _affine(other)
        if node.op == "*" and not slope and number > 0 and (part := positive_part(other)):
            return number * part[0], number * part[1]
    return None


def _affine(node: Node) -> tuple[float, float] | None:
    """The a and b for which the expression is a + b S."""
    if node.size:
        return None
    if node.op in ("constant", "spot"):
        return (node.value, 0.0) if node.op == "constant" else (0.0, 1.0)
    if node.op not in ("+", "-", "neg", "*", "/"):
        return None
    parts = [part for arg in node.args if (part := _affine(arg))]
    match node.op if len(parts) == len(node.args) else None, parts:
        case "+", _:
            return sum(a for a, _ in parts), sum(b for _, b in parts)
        case "-", [(a, b), (c, d)]:
            return a - c, b - d
        case "neg", [(a, b)]:
            return -a, -b
        case "*", [(a, b), (c, d)] if not b * d:
            return a * c, a * d + b * c
        case "/", [(a, b), (c, 0.0)] if c:
            return a / c, b / c
    return None


def valuation_of(
    deal: Deal, vanilla: Vanilla, result: Array, theory: Theory, grids: list[int], **more: Any
) -> Valuation | None:
    row = (vanilla.quantity * result[:DETAILS]).tolist()
    if isnan(row[PRICE]):
        return None
    price = Enclosure(row[LOW], row[PRICE], row[HIGH])
    european = Estimate(value=row[EUROPEAN], std_error=row[EUROPEAN_ERROR])
    greeks = _greeks(deal, row) if vanilla.options.greek_tolerance else None
    return Valuation.deterministic(price, european, theory, grids, greeks=greeks, **more)


def _greeks(deal: Deal, row: list[float]) -> Greeks:
    only, found = getattr(deal.greeks, "only", None) or GREEKS, dict[str, Any]()
    for column, name in enumerate(GREEKS, DELTA):
        if name in only:
            estimate = {"value": row[column] + 0.0, "std_error": row[column + ERROR]}
            found[name] = estimate if name in ("rho", "theta") else [estimate]
    return Greeks(**found)
