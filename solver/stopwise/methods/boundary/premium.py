"""The early-exercise premium of a put with strike 1 at today's spot, as an integral over a trial boundary."""

from math import ceil, log, sqrt

import numpy as np

from stopwise.arrays import Array
from stopwise.kernels import kernel
from stopwise.methods.boundary.collocation import Put, ceiling, integrand
from stopwise.methods.boundary.rules import FINE_PANEL, PANEL_POINTS, PANEL_WEIGHTS

_MOST_QUARTERINGS = 14
"""Of the first panel. The limit ends the loop for a spot that lies on the boundary itself."""
_NEGLIGIBLE_DEVIATIONS = 5.0
"""The first panel is short enough once the boundary lies this far from the spot, in deviations over that panel."""


@kernel
def stiffness(put: Put) -> float:
    """The life in √years, in units of the time in which drift or discounting overtakes diffusion."""
    drift = abs(put.rate - put.payout) / put.volatility + put.volatility / 2
    return (drift + sqrt(max(abs(put.rate), abs(put.payout)))) * sqrt(put.years)


@kernel
def interpolate(to_coefficients: Array, depths: Array, root_times: Array) -> Array:
    """The depth at each √(τ / expiry), by Clenshaw's recurrence."""
    sums = np.zeros((2, len(root_times)))
    for degree in range(len(depths), -1, -1):
        coefficient, twice = 0.0, 2.0 if degree else 1.0
        for node in range(len(depths)):
            coefficient += to_coefficients[degree, node] * depths[node] ** 2
        for point in range(len(root_times)):
            latest = sums[0, point]
            sums[0, point] = coefficient + twice * (2 * root_times[point] - 1) * latest - sums[1, point]
            sums[1, point] = latest
    for point in range(len(root_times)):
        sums[0, point] = sqrt(max(sums[0, point], 0.0))
    return sums[0]


@kernel
def panels(put: Put, depths: Array, spot: float) -> Array:
    """The panels' edges in w, where s = expiry w² (3 - 2w).

    From a spot beside the boundary the integrand rises within moments, so the first panel is quartered until it does.
    """
    equal = ceil(max(len(depths) / 8, stiffness(put) / 3))
    distance = abs(log(spot / ceiling(put)) + depths[-1]) / (put.volatility * sqrt(3 * put.years))
    quarterings = 0  # and so it stays for a boundary that is not a number, whose bound then fails
    while quarterings < _MOST_QUARTERINGS and distance * equal * 4.0**quarterings < _NEGLIGIBLE_DEVIATIONS:
        quarterings += 1
    edges = np.zeros(quarterings + equal + 1)
    for index in range(1, len(edges)):
        edges[index] = max(index - quarterings, 0.25 ** max(quarterings + 1 - index, 0)) / equal
    return edges


@kernel
def premium(put: Put, to_coefficients: Array, depths: Array, spot: float, edges: Array) -> tuple[float, ...]:
    """The premium P, S ∂P/∂S, S² ∂²P/∂S², and the quadrature's error in P."""
    size = len(PANEL_POINTS)
    work = np.empty((3, size * (len(edges) - 1)))
    root_wait, root_left, weight = work[0], work[1], work[2]
    for panel in range(len(edges) - 1):
        start, width = edges[panel], edges[panel + 1] - edges[panel]
        for index in range(size):
            w, point = start + width * PANEL_POINTS[index], panel * size + index
            root_wait[point] = w * sqrt(put.years * (3 - 2 * w))
            root_left[point] = (1 - w) * sqrt(1 + 2 * w)
            weight[point] = 6 * w * (1 - w) * put.years * width * PANEL_WEIGHTS[index]
    depth, moneyness = interpolate(to_coefficients, depths, root_left), log(spot / ceiling(put))
    terms, holding = np.empty_like(work), put.payout * spot
    for point in range(len(weight)):
        cash, asset, cash_density, asset_density, d1, precision = integrand(
            put, moneyness + depth[point], root_wait[point]
        )
        lift = (put.rate * cash_density - holding * asset_density) * precision
        terms[0, point] = weight[point] * (put.rate * cash - holding * asset)
        terms[1, point] = weight[point] * (-holding * asset - lift)
        terms[2, point] = weight[point] * (holding * asset_density + lift * d1) * precision
    value = slope = curvature = error = 0.0
    for first in range(0, len(weight), size):
        fine = coarse = 0.0
        for point in range(first, first + FINE_PANEL):
            fine += terms[0, point]
            slope += terms[1, point]
            curvature += terms[2, point]
        for point in range(first + FINE_PANEL, first + size):
            coarse += terms[0, point]
        value += fine
        error += abs(fine - coarse)
    return value, slope, curvature, error
