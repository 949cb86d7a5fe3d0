"""Greeks from the exercise boundary, at successive levels until their errors are small enough."""

from math import log, nan, sqrt

import numpy as np

from stopwise.arrays import Array
from stopwise.kernels import kernel
from stopwise.methods.boundary.collocation import (
    Put,
    ceiling,
    measure,
    newton_step,
)
from stopwise.methods.boundary.levels import as_put, boundary_at, rule_of
from stopwise.methods.boundary.premium import panels, premium, stiffness
from stopwise.methods.boundary.rules import NODES
from stopwise.methods.vanilla.formulas import (
    ROUNDING,
    exp,
    greeks_are_accurate,
    theta,
)
from stopwise.methods.vanilla.options import (
    DELTA,
    DETAILS,
    ERROR,
    GAMMA,
    HIGH,
    PRICE,
    RHO,
    SIGN,
    THETA,
    VEGA,
)

_BUMP = 1e-6
"""For vega and rho, as a share of the input's scale. The boundary is then solved again by one Newton step."""
_MORE_LEVELS_FOR_GREEKS = 3
"""The Greeks may try so many node counts beyond the price's."""
_GREEKS_AIM = 0.2
"""As a share of their tolerance. Another level costs only microseconds, and is needed mostly beside the boundary."""


@kernel
def refine_greeks(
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
    coarse = boundary_at(put, rules, starts, level - 1, depths, level)
    before = _greeks(spot, life, terms, rules, starts, level - 1, coarse, european, False)
    for finer in range(level, min(level + _MORE_LEVELS_FOR_GREEKS + 1, len(NODES))):
        if finer > level:
            depths = boundary_at(put, rules, starts, finer, depths, finer - 1)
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
    gain = abs(rate - payout * boundary)  # what exercise earns there, by the year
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
