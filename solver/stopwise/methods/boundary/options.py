"""Prices American calls and puts with flat inputs, adding nodes until each bound meets its tolerance."""

from math import inf, log, nan, sqrt

import numpy as np

from stopwise.arrays import Array
from stopwise.kernels import kernel
from stopwise.methods.boundary.collocation import (
    ceiling,
    measure,
    perpetual_boundary,
)
from stopwise.methods.boundary.greeks import refine_greeks
from stopwise.methods.boundary.levels import as_put, boundary_at, rule_of
from stopwise.methods.boundary.premium import panels, premium, stiffness
from stopwise.methods.boundary.rules import NODES, packed_rules
from stopwise.methods.vanilla.formulas import (
    ROUNDING,
    black_scholes,
    exp,
    life_of,
    normal,
    theta,
    without_volatility,
)
from stopwise.methods.vanilla.options import (
    COLUMNS,
    DELTA,
    DETAILS,
    END,
    ERROR,
    EUROPEAN,
    EUROPEAN_ERROR,
    GAMMA,
    HIGH,
    LOW,
    PRICE,
    RATE,
    RHO,
    SIGN,
    STRIKE,
    THETA,
    TOLERANCE,
    VEGA,
    YIELD,
    Options,
)

NODE_COUNT, VALUE, EXCESS, SHORTFALL, REACH, QUADRATURE = range(DETAILS, DETAILS + 6)
"""The result's own columns, as in `theory.boundary`."""
NO_PREMIUM = 1e-10
"""Where exercise can earn no more than this share of the strike, the bound is that much above the European."""


def price_options(options: Options) -> tuple[Array, Array]:
    """A result for each option, which must have flat inputs, and the depths of the last one's boundary."""
    results = np.full((len(options.terms), COLUMNS), nan)
    return results, _price_all(*options[:-1], *packed_rules(), results)


@kernel
def _price_all(
    spot: float,
    periods: Array,
    options: Array,
    relative_tolerance: float,
    american: bool,
    greek_tolerance: float,
    rules: Array,
    starts: Array,
    results: Array,
) -> Array:
    depths = np.empty(0)
    for row in range(len(options)):
        terms, result = options[row], results[row]
        life = life_of(periods, terms)
        put, _, unit = as_put(spot, life, terms)
        earns = max(put.rate, put.rate - put.payout, 0.0) * put.years * max(exp(-put.rate * put.years), 1.0)
        if put.volatility == 0:
            _certain(spot, life, terms, result)
        elif earns <= NO_PREMIUM:
            black_scholes(spot, life, terms, result)
            _close(spot, terms, result, 0, result[PRICE], 0.0, unit * earns, 1.0, result[EUROPEAN_ERROR])
        elif put.rate >= 0:  # otherwise there are two boundaries
            depths = _refine(spot, life, terms, relative_tolerance, greek_tolerance, rules, starts, result)
    return depths


@kernel
def _refine(
    spot: float,
    life: Array,
    terms: Array,
    relative_tolerance: float,
    greek_tolerance: float,
    rules: Array,
    starts: Array,
    result: Array,
) -> Array:
    put, moneyness, unit = as_put(spot, life, terms)
    european = np.empty(COLUMNS)
    black_scholes(spot, life, terms, european)
    # The first Gauss point must come before drift overtakes diffusion, or both rules would miss that stretch alike.
    first = 1
    while first < len(NODES) and NODES[first] ** 2 < 5 * stiffness(put):
        first += 1
    drift = min(put.rate - put.payout - put.volatility**2 / 2, 0.0) * put.years
    reach = min(2 * normal(-(log(moneyness) + drift) / (put.volatility * sqrt(put.years)))[0], 1.0)
    best, best_level, narrowest = np.empty(0), 0, inf
    for level in range(first, len(NODES)):
        depths = boundary_at(put, rules, starts, level, best, best_level)
        value, _, _, error = premium(
            put, rule_of(rules, starts, level, 2), depths, moneyness, panels(put, depths, moneyness)
        )
        excess = shortfall = quadrature = 0.0
        if terms[TOLERANCE] < inf:
            excess, shortfall, quadrature, _ = measure(put, rule_of(rules, starts, level, 1), depths)
        quadrature = unit * (error + reach * quadrature + ROUNDING) + european[EUROPEAN_ERROR]
        width = unit * reach * (excess + shortfall) + 2 * quadrature
        if not width < narrowest:
            continue
        best, best_level, narrowest = depths, level, width
        for column in range(COLUMNS):  # assigning to a slice would take a second longer to compile
            result[column] = european[column]
        value = european[PRICE] + unit * value
        _close(spot, terms, result, NODES[level], value, unit * excess, unit * shortfall, reach, quadrature)
        if moneyness <= ceiling(put) * exp(-depths[-1]):
            result[PRICE] = result[LOW]  # the payoff
        if moneyness <= perpetual_boundary(put):
            result[PRICE] = result[HIGH] = result[LOW] = terms[SIGN] * (spot - terms[STRIKE])
        if (result[HIGH] - result[LOW]) / 2 <= max(terms[TOLERANCE], relative_tolerance * result[PRICE]):
            break
    if len(best) and greek_tolerance:
        refine_greeks(spot, life, terms, greek_tolerance, rules, starts, best, best_level, european, result)
    return best


@kernel
def _close(
    spot: float,
    terms: Array,
    result: Array,
    nodes: int,
    value: float,
    excess: float,
    shortfall: float,
    reach: float,
    quadrature: float,
) -> None:
    """Writes the bound and its interval. The holder can always exercise now, or wait for the expiry."""
    result[NODE_COUNT], result[VALUE], result[REACH] = nodes, value, reach
    result[EXCESS], result[SHORTFALL], result[QUADRATURE] = excess, shortfall, quadrature
    least = max(terms[SIGN] * (spot - terms[STRIKE]), result[EUROPEAN] - result[EUROPEAN_ERROR], 0.0)
    result[LOW] = max(value - reach * excess - quadrature, least)
    result[HIGH] = value + reach * shortfall + quadrature
    result[PRICE] = max(value, least)
    if not result[PRICE] <= result[HIGH]:  # the bound has failed
        result[PRICE] = result[HIGH] = nan


@kernel
def _certain(spot: float, life: Array, terms: Array, result: Array) -> None:
    """With no volatility the spot follows its forward. The Greeks are those of the best time to exercise."""
    sign, rate, payout, years = terms[SIGN], life[0, RATE], life[0, YIELD], life[0, END]
    value, when = without_volatility(spot, life, terms, True)
    rounding = ROUNDING * (spot * max(exp(-payout * years), 1.0) + terms[STRIKE] * max(exp(-rate * years), 1.0))
    result[:] = 0.0
    result[EUROPEAN], result[EUROPEAN_ERROR] = without_volatility(spot, life, terms, False)[0], rounding
    _close(spot, terms, result, 0, value, 0.0, 0.0, 1.0, rounding)
    if when < inf:
        result[DELTA] = sign * exp(-payout * when)
        result[RHO] = sign * when * terms[STRIKE] * exp(-rate * when)
        result[THETA] = theta(spot, life[0], value, result[DELTA], 0.0) if when == years else 0.0
    if 0 < when < years:  # a move of the spot moves that time too
        result[GAMMA] = result[DELTA] * payout / ((rate - payout) * spot)
    for time in (0.0, years):
        if value <= rounding and abs(spot * exp(-payout * time) - terms[STRIKE] * exp(-rate * time)) <= rounding:
            # At the money the value has a kink: the errors span the derivatives on its two sides.
            result[DELTA + ERROR], result[VEGA + ERROR] = exp(-payout * time), spot * exp(-payout * time) * sqrt(years)
            result[RHO + ERROR] = time * terms[STRIKE] * exp(-rate * time)
