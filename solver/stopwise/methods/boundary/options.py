"""Prices American calls and puts with flat inputs, adding nodes to each boundary until its bound meets the tolerance.

A call is priced as a put, by McDonald and Schroder's symmetry: C(S, K, r, q) = P(K, S, q, r).
"""

from math import inf, log, nan, sqrt

import numpy as np

from stopwise.arrays import Array
from stopwise.kernels import kernel
from stopwise.methods.boundary.collocation import (
    Put,
    ceiling,
    first_guess,
    measure,
    newton_step,
    perpetual_boundary,
    solve,
)
from stopwise.methods.boundary.premium import interpolate, panels, premium, stiffness
from stopwise.methods.boundary.rules import NODES, ROOT_WAIT, packed_rules
from stopwise.methods.vanilla.formulas import (
    ROUNDING,
    black_scholes,
    exp,
    greeks_are_accurate,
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
    VARIANCE,
    VEGA,
    YIELD,
    Options,
)

NODE_COUNT, VALUE, EXCESS, SHORTFALL, REACH, QUADRATURE = range(DETAILS, DETAILS + 6)
"""The result's own columns, as in `theory.boundary`."""
NO_PREMIUM = 1e-10
"""Where exercise can earn no more than this share of the strike, the bound is that much above the European."""
_BUMP = 1e-6
"""For vega and rho, as a share of the input's scale. The boundary is then solved again by one Newton step."""
_MORE_LEVELS_FOR_GREEKS = 3
_GREEKS_AIM = 0.2
"""As a share of their tolerance. Another level costs only microseconds, and is needed mostly beside the boundary."""


def price_options(options: Options) -> tuple[Array, Array]:
    """A result for each option, which must have flat inputs, and the depths of the last one's boundary."""
    results = np.full((len(options.terms), COLUMNS), nan)
    return results, _price_all(*options, *packed_rules(), results)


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
def as_put(spot: float, life: Array, terms: Array) -> tuple[Put, float, float]:
    """The put with strike 1, its spot, and how many of it the option is."""
    rate, payout, volatility, years = life[0, RATE], life[0, YIELD], sqrt(life[0, VARIANCE]), life[0, END]
    if terms[SIGN] < 0:
        return Put(rate, payout, volatility, years), spot / terms[STRIKE], terms[STRIKE]
    return Put(payout, rate, volatility, years), terms[STRIKE] / spot, spot


@kernel
def rule_of(rules: Array, starts: Array, level: int, part: int) -> Array:
    """The rule at the nodes (part 0), the rule at the probes (1), or the map to Chebyshev coefficients (2)."""
    flat = rules[starts[3 * level + part] : starts[3 * level + part + 1]]
    return flat.reshape(NODES[level] + (1 if part == 2 else 2), -1)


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
        depths = _boundary(put, rules, starts, level, best, best_level)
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
        result[:] = european
        value = european[PRICE] + unit * value
        _close(spot, terms, result, NODES[level], value, unit * excess, unit * shortfall, reach, quadrature)
        if moneyness <= ceiling(put) * exp(-depths[-1]):
            result[PRICE] = result[LOW]  # the payoff
        if moneyness <= perpetual_boundary(put):
            result[PRICE] = result[HIGH] = result[LOW] = terms[SIGN] * (spot - terms[STRIKE])
        if (result[HIGH] - result[LOW]) / 2 <= max(terms[TOLERANCE], relative_tolerance * result[PRICE]):
            break
    if len(best) and greek_tolerance:
        _refine_greeks(spot, life, terms, greek_tolerance, rules, starts, best, best_level, european, result)
    return best


@kernel
def _boundary(put: Put, rules: Array, starts: Array, level: int, known: Array, known_level: int) -> Array:
    """The depths at one level, starting from those of another if there are any."""
    rule, count = rule_of(rules, starts, level, 0), NODES[level]
    depths = np.empty(count)
    first_guess(put, rule, depths)
    if len(known):
        near = interpolate(rule_of(rules, starts, known_level, 2), known, rule[ROOT_WAIT][-count:])
        for node in range(count):
            if depths[node] / 2 < near[node] < 2 * depths[node]:
                depths[node] = near[node]
    solve(put, rule, depths)
    return depths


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
def _refine_greeks(
    spot: float,
    life: Array,
    terms: Array,
    tolerance: float,
    rules: Array,
    starts: Array,
    depths: Array,
    level: int,
    european: Array,
    result: Array,
) -> None:
    """Each error is the change from the level before, and at least what the residual could do to that Greek."""
    put, _, _ = as_put(spot, life, terms)
    coarse = _boundary(put, rules, starts, level - 1, depths, level)
    before = _greeks(spot, life, terms, rules, starts, level - 1, coarse, european, False)
    for finer in range(level, min(level + _MORE_LEVELS_FOR_GREEKS + 1, len(NODES))):
        if finer > level:
            depths = _boundary(put, rules, starts, finer, depths, finer - 1)
        found = _greeks(spot, life, terms, rules, starts, finer, depths, european, True)
        if finer > level and not np.isfinite(found[DELTA:DETAILS].sum()):
            return
        for greek in range(DELTA, THETA + 1):
            result[greek] = found[greek]
            result[greek + ERROR] = found[greek + ERROR] + abs(found[greek] - before[greek])
        if not np.isfinite(result[DELTA:DETAILS].sum()):
            result[PRICE] = result[HIGH] = nan
        if greeks_are_accurate(spot, life, result, _GREEKS_AIM * tolerance):
            return
        before = found


@kernel
def _greeks(
    spot: float,
    life: Array,
    terms: Array,
    rules: Array,
    starts: Array,
    level: int,
    depths: Array,
    european: Array,
    with_errors: bool,
) -> Array:
    put, moneyness, unit = as_put(spot, life, terms)
    rate, payout, volatility, years = put
    rule, to_coefficients = rule_of(rules, starts, level, 0), rule_of(rules, starts, level, 2)
    edges, call = panels(put, depths, moneyness), terms[SIGN] > 0
    scale = min(1 / years, volatility / sqrt(years))
    vega_bump, rho_bump = _BUMP * volatility, _BUMP * min(scale, 1e3 * max(rate, rate - payout))
    bumped = (
        Put(rate, payout, volatility + vega_bump, years),
        Put(rate + (0.0 if call else rho_bump), payout + (rho_bump if call else 0.0), volatility, years),
        put,
    )
    values, boundaries = np.empty(3), np.empty(3)
    for index, each in enumerate(bumped):  # one step for all three, so that what is left of Newton's error cancels
        moved = depths.copy()
        newton_step(each, rule, moved)
        values[index], slope, curvature, _ = premium(each, to_coefficients, moved, moneyness, edges)
        boundaries[index] = ceiling(each) * exp(-moved[-1])
    found = european.copy()
    found[DELTA] += values[2] - slope if call else unit * slope / spot
    found[GAMMA] += unit * curvature / spot**2
    found[VEGA] += unit * (values[0] - values[2]) / vega_bump
    found[RHO] += unit * (values[1] - values[2]) / rho_bump
    found[THETA] = theta(spot, life[0], european[PRICE] + unit * values[2], found[DELTA], found[GAMMA])
    boundary, deviation = boundaries[2], volatility * sqrt(years)
    gain = rate - payout * boundary  # what exercise earns there, by the year
    distance = log(moneyness / boundary)
    if distance <= 0:
        found[DELTA], found[GAMMA : THETA + 1] = terms[SIGN], 0.0
    if not with_errors:
        return found
    excess, shortfall, quadrature, offset = measure(put, rule_of(rules, starts, level, 1), moved)
    residual, jump = max(excess, shortfall, quadrature), 2 * gain / volatility**2  # that of S² gamma, at the boundary
    beside = abs(distance) <= 2 * offset + min(sqrt(2 * residual / jump), deviation)  # it may lie on the other side
    # A residual that changes over the life, and over a standard deviation of the spot, moves the Greeks by so much.
    residual *= unit * exp(-(max(distance / deviation - 2, 0.0) ** 2) / 8)
    residual = residual + unit * ROUNDING if distance > 0 or beside else 0.0
    width = spot * min(deviation, 1.0) / max(stiffness(put), 1.0)
    found[DELTA + ERROR] = residual / width
    found[GAMMA + ERROR] = residual / width**2
    found[VEGA + ERROR] = residual / volatility + 1e-15 * unit / vega_bump + 10 * _BUMP * abs(found[VEGA])
    found[RHO + ERROR] = residual / min(scale, gain) + 1e-15 * unit / rho_bump
    found[RHO + ERROR] += unit * abs(values[1] - values[2]) * 10 / min(scale, gain)  # the bump is one-sided
    found[THETA + ERROR] = residual * max(stiffness(put), 1.0) ** 2 / years
    if beside:
        jump *= unit
        found[DELTA + ERROR] += jump * 2 * offset / spot
        found[GAMMA + ERROR] += jump / spot**2
        found[VEGA + ERROR] += jump * 2 * offset * abs(boundaries[0] / boundary - 1) / vega_bump
        found[RHO + ERROR] += jump * 2 * offset * abs(boundaries[1] / boundary - 1) / rho_bump
        found[THETA + ERROR] += jump * 2 * offset * moved[-1] / years
    return found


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
