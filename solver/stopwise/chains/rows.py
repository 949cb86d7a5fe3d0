"""What pricing some of a chain's options gives, and how quotes become volatilities whichever methods price them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import nan

import numpy as np

from stopwise.arrays import Array
from stopwise.chains.cells import MOST_VOLATILITY, note
from stopwise.chains.implied import LEAST_VOLATILITY, Outcome, Quotes, european_guess, imply
from stopwise.methods import choice
from stopwise.methods.vanilla.options import DETAILS, EXPIRY, HIGH, PRICE, SIGN, TOLERANCE, VOLATILITY

METHODS = tuple(choice.METHODS)
METHOD, IMPLIED, IMPLIED_LOW, IMPLIED_HIGH = range(DETAILS, DETAILS + 4)
"""A row's columns after those that kernels write. The method is its place in `METHODS`."""
INTRINSIC, FLOOR, CEILING, ASSET, CASH = range(5)
"""The columns of an option's limits: its payoff today if it is American, its values at no volatility and at an
infinite one, and the present values of the asset and the strike at its expiry."""
MOST_VARIANCE = 299.0

Pricer = Callable[[Array, bool], Array]
"""Rows for these terms, with Greeks or without. The price is NaN where it found none."""

_ON_FORWARD = "it is below the intrinsic value on the forward, {:.6g}"
_NO_VEGA = "vega vanishes: the quote cannot be told from the option's value at"
_REASONS = {
    Outcome.TOO_LOW: f"price: {_NO_VEGA} a volatility of {LEAST_VOLATILITY:.1%}, or is below it",
    Outcome.TOO_HIGH: "price: it is at or above the option's value at the highest volatility that can be priced",
    Outcome.UNSETTLED: "price: vega vanishes here, so the quote does not settle the volatility",
}


@dataclass(frozen=True)
class Rows:
    figures: Array
    """A row with no price and no error is left for a more general method."""
    errors: dict[int, str] = field(default_factory=dict)

    def merge(self, places: Array, part: "Rows") -> None:
        self.figures[places] = part.figures
        self.errors.update({int(places[row]): error for row, error in part.errors.items()})


def blank(count: int) -> Array:
    return np.full((count, IMPLIED_HIGH + 1), nan)


def implied_rows(pricer: Pricer, terms: Array, quotes: Array, limits: Array, relative: float, greeks: bool) -> Rows:
    rows = Rows(blank(len(terms)))
    rounding, floor = 1e-12 * np.maximum(limits[:, ASSET], limits[:, CASH]), limits[:, FLOOR]
    checks = [
        (quotes < limits[:, INTRINSIC] - rounding, INTRINSIC, "it is below the intrinsic value, {:.6g}"),
        (
            quotes < floor - terms[:, TOLERANCE] - rounding,
            FLOOR,
            _ON_FORWARD,
        ),
        (quotes <= floor + terms[:, TOLERANCE] + rounding, FLOOR, _NO_VEGA + " no volatility, {:.6g}"),
        (
            quotes >= limits[:, CEILING],
            CEILING,
            "it is at or above the upper limit, {:.6g}, which no volatility reaches",
        ),
    ]
    for faulty, column, message in checks:
        for row in np.flatnonzero(faulty).tolist():
            rows.errors.setdefault(row, "price: " + message.format(limits[row, column]))
    good = np.delete(np.arange(len(terms)), list(rows.errors))
    terms, quotes, (_, floor, _, asset, cash) = terms[good], quotes[good], limits[good].T
    methods = np.zeros(len(good))

    def prices(which: Array, volatilities: Array, tolerances: Array) -> Array:
        trial = terms[which]
        trial[:, VOLATILITY], trial[:, TOLERANCE] = volatilities, tolerances
        found = pricer(trial, False)
        methods[which] = found[:, METHOD]
        return found

    years, tolerance = terms[:, EXPIRY], np.maximum(terms[:, TOLERANCE], relative * quotes)
    guess, vega = european_guess(quotes - np.maximum(terms[:, SIGN] * (asset - cash), 0), asset, cash, years)
    most = np.minimum(MOST_VOLATILITY * (1 - 1e-12), np.sqrt(MOST_VARIANCE / years))
    implied = imply(prices, Quotes(quotes, floor, tolerance, guess, vega, most))
    for outcome, reason in _REASONS.items():
        note(rows.errors, np.isin(np.arange(len(limits)), good[implied.outcome == outcome]), reason)
    solved = np.flatnonzero(implied.outcome == Outcome.FOUND)
    figures = blank(len(solved))
    if greeks:
        terms[:, VOLATILITY], terms[:, TOLERANCE] = implied.volatility[0], tolerance
        figures = pricer(terms[solved], True)
    priced = ~np.isnan(figures[:, PRICE]) | (not greeks)
    figures[:, PRICE : HIGH + 1], figures[:, METHOD] = implied.price.T[solved], methods[solved]
    figures[:, IMPLIED:] = implied.volatility.T[solved]
    rows.figures[good[solved[priced]]] = figures[priced]
    return rows
