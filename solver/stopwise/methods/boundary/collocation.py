"""The exercise boundary of a put with strike 1, from value matching at a few nodes, and its residual between them.

After Andersen, Lake and Offengenden, "High-performance American option pricing" (2016). With τ years left the boundary
is B = X exp(-depth), where X is its level at expiry, and depth² is a polynomial in √τ. For any such curve,

    U(τ, S) = European(τ, S) + ∫ [r exp(-rs) N(-d₂) - q S exp(-qs) N(-d₁)] ds,  with d₁, d₂ of S / B(τ - s) over s,

and the true boundary is the one on which U = 1 - B. The paper iterates to a fixed point; here Newton's method solves
the same equations, and its Jacobian also gives the boundary's response to the volatility and the rate.
"""

from math import log, pi, sqrt
from typing import NamedTuple

import numpy as np

from stopwise.arrays import Array
from stopwise.kernels import inlined, kernel
from stopwise.methods.boundary.rules import INTERPOLATION, ROOT_WAIT, WEIGHT
from stopwise.methods.vanilla.formulas import exp, normal

_MOST_STEPS = 12
"""Of Newton's method. Stopping short only widens the bound, which is measured on the boundary as it stands."""
_BETWEEN_PROBES = 1.5
"""The residual is measured at probes, and taken to be up to this many times larger between them."""


class Put(NamedTuple):
    rate: float
    payout: float
    volatility: float
    years: float


@kernel
def ceiling(put: Put) -> float:
    """X. Above it, the dividends that exercise gives up exceed the interest that it earns."""
    return put.rate / put.payout if put.payout > put.rate else 1.0


@kernel
def perpetual_boundary(put: Put) -> float:
    """The boundary never falls below this one."""
    drift, variance = put.rate - put.payout - put.volatility**2 / 2, put.volatility**2
    root = sqrt(drift**2 + 2 * put.rate * variance)
    power = (drift + root) / variance if drift >= 0 else 2 * put.rate / (root - drift)
    return power / (1 + power)


@kernel
def first_guess(put: Put, rule: Array, depths: Array) -> None:
    """The boundary's asymptote near expiry, levelling off at that of the perpetual put."""
    rate, payout, volatility, years = put
    top = ceiling(put)
    deepest = min(log(top / perpetual_boundary(put)), 100.0)
    for node in range(len(depths)):
        root_time = sqrt(years) * rule[ROOT_WAIT, node - len(depths)]
        deviation = volatility * root_time
        gain = (rate - payout * top * exp(-deviation)) * root_time**2
        deviations = sqrt(
            2 * log(1 + deviation / (sqrt(8 * pi) * max(gain, 1e-3 * abs(payout - rate) * years, 1e-300)))
        )
        depth = max(deviations * deviation + log(top), 0.64 * deviation) + deviation**2 / 2
        depths[node] = depth / sqrt(1 + (depth / deepest) ** 2)


@inlined
def integrand(put: Put, moneyness: float, root_wait: float) -> tuple[float, float, float, float, float, float]:
    """For ln(S / B) and √s: exp(-rs) N(-d₂), exp(-qs) N(-d₁), the same two with densities, d₁ and 1 / (σ √s)."""
    wait, deviation = root_wait * root_wait, put.volatility * root_wait
    precision = 1 / deviation
    d1 = (moneyness + (put.rate - put.payout) * wait) * precision + deviation / 2
    cash, cash_density = normal(deviation - d1)
    asset, asset_density = normal(-d1)
    discount, carry = exp(-put.rate * wait), exp(-put.payout * wait)
    return discount * cash, carry * asset, discount * cash_density, carry * asset_density, d1, precision


@kernel
def _residuals(put: Put, rule: Array, depths: Array, count: int) -> tuple[Array, Array]:
    """At each of the rule's times, as rows: U - (1 - B), its derivative in ln S, and B.

    Also each point's derivative of U in depth² there.
    """
    points, top, root_years = rule.shape[1], ceiling(put), sqrt(put.years)
    european = points - count
    work, found = np.zeros((7, points)), np.zeros((3, count))
    for node in range(len(depths)):
        square = depths[node] ** 2
        for point in range(points):
            work[0, point] += rule[INTERPOLATION + node, point] * square
    depth, moneyness, spot, cash_weight, asset_weight = work[0], work[1], work[2], work[3], work[4]
    for point in range(points):
        depth[point] = sqrt(max(depth[point], 0.0))
        cash_weight[point] = put.rate * put.years * rule[WEIGHT, point]
        asset_weight[point] = put.payout * put.years * rule[WEIGHT, point]
    for time in range(count):
        found[2, time] = top * exp(-depth[european + time])
    log_top = log(top)
    for time in range(count):
        for point in range(time, european, count):
            moneyness[point], spot[point] = depth[point] - depth[european + time], found[2, time]
        point = european + time
        moneyness[point], spot[point] = log_top - depth[point], found[2, time]
        cash_weight[point] = asset_weight[point] = 1.0
    terms = np.empty((3, points))
    for point in range(points):
        cash, asset, cash_density, asset_density, _, precision = integrand(
            put, moneyness[point], root_years * rule[ROOT_WAIT, point]
        )
        holding = asset_weight[point] * spot[point]
        lift = (cash_weight[point] * cash_density - holding * asset_density) * precision  # the derivative in ln B
        terms[0, point] = cash_weight[point] * cash - holding * asset
        terms[1, point] = -holding * asset - lift
        terms[2, point] = -lift / (2 * depth[point]) if depth[point] > 0 else 0.0
    for time in range(count):
        residual, slope = found[2, time] - 1, found[2, time]
        for point in range(time, points, count):
            residual += terms[0, point]
            slope += terms[1, point]
        found[0, time], found[1, time] = residual, slope
    return found, terms[2]


@kernel
def newton_step(put: Put, rule: Array, depths: Array) -> float:
    """Moves the depths towards value matching at the nodes, and returns the largest move as a share of the last."""
    count = len(depths)
    found, response = _residuals(put, rule, depths, count)
    system = np.empty((count, count + 1))
    for time in range(count):
        for node in range(count):
            total = 0.0
            for point in range(time, len(response) - count, count):
                total += response[point] * rule[INTERPOLATION + node, point]
            system[time, node] = 2 * depths[node] * total
        # Far from the solution, a wrong slope of U could cancel the rest of the diagonal.
        system[time, time] = min(system[time, time] - found[1, time], system[time, time] / 4)
        system[time, count] = -found[0, time]
    _eliminate(system)
    largest = 0.0
    for node in range(count):
        move = min(max(system[node, count], -depths[node] / 2), depths[node])
        depths[node] += move
        largest = max(largest, abs(move))
    return largest / depths[-1]


@kernel
def _eliminate(system: Array) -> None:
    """Leaves the solution in the last column. The equation is Volterra's, nearly triangular, so it needs no pivots."""
    count = len(system)
    for pivot in range(count):
        scale = 1 / system[pivot, pivot]
        for row in range(pivot + 1, count):
            factor = system[row, pivot] * scale
            for column in range(pivot + 1, count + 1):
                system[row, column] -= factor * system[pivot, column]
    for row in range(count - 1, -1, -1):
        for column in range(row + 1, count):
            system[row, count] -= system[row, column] * system[column, count]
        system[row, count] /= system[row, row]


@kernel
def solve(put: Put, rule: Array, depths: Array) -> None:
    """Stops when what is left, about the square of the last move, is below the error of so many nodes."""
    for _ in range(_MOST_STEPS):
        if not newton_step(put, rule, depths) > 0.5 / len(depths) ** 2:
            return


@kernel
def measure(put: Put, probes: Array, depths: Array) -> tuple[float, float, float, float]:
    """The most that U exceeds the payoff on the boundary, and falls short of it anywhere; the error of those two
    figures; and how far from today's boundary, in ln S, the slopes of U and the payoff meet."""
    found, _ = _residuals(put, probes, depths, 2 * len(depths))
    excess = shortfall = quadrature = offset = 0.0
    for probe in range(found.shape[1]):
        residual, slope, boundary = found[0, probe], found[1, probe], found[2, probe]
        if not np.isfinite(residual + slope):
            return np.inf, np.inf, np.inf, np.inf
        # Beside the boundary U - payoff is a parabola, whose curvature follows from the pricing equation.
        curvature = 2 * (put.rate - put.payout * boundary) / put.volatility**2
        deviation = put.volatility * sqrt(put.years) * probes[ROOT_WAIT, probe - found.shape[1]]
        offset = min(abs(slope / curvature), 3 * deviation)
        excess = max(excess, residual)
        shortfall = max(shortfall, max(-slope, 0.0) * offset - residual)  # twice the parabola's dip
        if probe % 2:  # a node: the coarser rule gave 0 here, so this is that rule's error, and more than this one's
            quadrature = max(quadrature, abs(residual))
    return _BETWEEN_PROBES * excess, _BETWEEN_PROBES * shortfall, quadrature, offset
