"""A task's share of a chain under `black_scholes`, by the methods' kernels."""

from functools import partial

import numpy as np

from stopwise.arrays import Array
from stopwise.chains.chain import SPOT, groups
from stopwise.chains.rows import ASSET, CASH, CEILING, FLOOR, INTRINSIC, METHOD, METHODS, Rows, blank, implied_rows
from stopwise.kernels import kernel
from stopwise.methods import choice
from stopwise.methods.vanilla.formulas import accrued, exp, life_of, without_volatility
from stopwise.methods.vanilla.options import (
    DELTA,
    DETAILS,
    END,
    EXPIRY,
    HIGH,
    LOW,
    PRICE,
    RATE,
    SIGN,
    STRIKE,
    TOLERANCE,
    YIELD,
    Options,
    converged,
)


def price_rows(options: Options, method: str, quotes: Array | None) -> Rows:
    greeks = bool(options.greek_tolerance)
    if quotes is None:
        return Rows(_price(options, method, options.terms, greeks))
    limits = np.empty((len(quotes), CASH + 1))
    _limits(options.periods, options.terms, options.american, limits)
    pricer = partial(_price, options._replace(relative_tolerance=0.0), method)
    return implied_rows(pricer, options.terms, quotes, limits, options.relative_tolerance, greeks)


def estimates(options: Options, terms: Array) -> Array:
    """Prices without their intervals."""
    return _at_one_spot(options, "auto", terms, False)[:, PRICE]


def _price(options: Options, method: str, terms: Array, greeks: bool) -> Array:
    figures = blank(len(terms))
    for rows in groups(terms[:, SPOT]):
        figures[rows] = _at_one_spot(
            options._replace(spot=float(terms[rows[0], SPOT])), method, terms[rows, :SPOT], greeks
        )
    return figures


def _at_one_spot(options: Options, method: str, terms: Array, greeks: bool) -> Array:
    """In the order in which one request tries the methods, so that an option has the same bits here as alone."""
    options = options._replace(terms=np.ascontiguousarray(terms), greek_tolerance=options.greek_tolerance * greeks)
    figures, left, narrowest = blank(len(terms)), terms[:, EXPIRY] > 0, np.full(len(terms), np.inf)
    for name, each in choice.METHODS.items():
        if method in ("auto", name) and len(rows := np.flatnonzero(left & each.takes(options))):
            found = each.price_options(options.select(rows))
            done = converged(found, terms[rows, TOLERANCE], options.relative_tolerance)
            done |= (terms[rows, TOLERANCE] == np.inf) & (found[:, PRICE] >= 0)
            kept = done | (found[:, HIGH] - found[:, LOW] < narrowest[rows])
            figures[rows[kept], :DETAILS], figures[rows[kept], METHOD] = found[kept, :DETAILS], METHODS.index(name)
            left[rows[done]], narrowest[rows[kept]] = False, found[kept, HIGH] - found[kept, LOW]
    if len(today := np.flatnonzero(terms[:, EXPIRY] == 0)):
        payoff = np.maximum(terms[today, SIGN] * (options.spot - terms[today, STRIKE]), 0)
        figures[today, :DETAILS], figures[today, METHOD] = 0.0, METHODS.index("grid")
        figures[today, PRICE : HIGH + 1], figures[today, DELTA] = payoff[:, None], terms[today, SIGN] * (payoff > 0)
    return figures


@kernel
def _limits(periods: Array, options: Array, american: bool, limits: Array) -> None:
    for row in range(len(options)):
        terms, limit = options[row], limits[row]
        spot, life = terms[SPOT], life_of(periods, terms)
        limit[INTRINSIC] = terms[SIGN] * (spot - terms[STRIKE]) if american else 0.0
        limit[FLOOR] = without_volatility(spot, life, terms, american)[0]
        # A call is worth at most the asset, and a put the strike, at the best time to get it.
        paid_out, start, least = 0.0, 0.0, 0.0
        for period in life:
            paid_out += period[YIELD if terms[SIGN] > 0 else RATE] * (period[END] - start)
            start, least = period[END], min(least, paid_out)
        limit[CEILING] = (spot if terms[SIGN] > 0 else terms[STRIKE]) * exp(-(least if american else paid_out))
        free_call = terms.copy()
        free_call[SIGN], free_call[STRIKE] = 1.0, 0.0
        limit[ASSET] = max(without_volatility(spot, life, free_call, False)[0], 1e-6 * spot)
        limit[CASH] = terms[STRIKE] * exp(-accrued(life, RATE))
