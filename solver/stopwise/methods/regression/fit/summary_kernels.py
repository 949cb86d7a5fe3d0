"""Kernels for the features that sum up a vector [row, point]. Each reads it once from memory."""

import numpy as np

from stopwise.arrays import Array, Value
from stopwise.kernels import inlined, kernel
from stopwise.lanes import WIDTH, filled, load, maximum, minimum, sqrt, store

_NEGLIGIBLE = 1e-12
"""Powers stop falling at the square of this, since arithmetic on subnormal numbers is slow."""
_LEAST_LOG = -60.0
"""A dividend can take a spot to zero."""
_LEAST_VARIANCE = 1e-12


@kernel
def ranked(vector: Array, count: int) -> Array:
    """The `count` largest rows at each point, largest first; or for a negative count the smallest, smallest first."""
    side, ranks = np.sign(count), np.empty((abs(count), vector.shape[1]), vector.dtype)
    others = np.empty((len(ranks) - 2, WIDTH), vector.dtype)  # the first two stay in registers
    for start in range(0, vector.shape[1], WIDTH):
        first = side * load(vector, 0, start)
        second = first - np.inf
        others[:] = -np.inf
        for row in range(1, len(vector)):
            entrant = side * load(vector, row, start)
            first, entrant = maximum(first, entrant), minimum(first, entrant)
            second, entrant = maximum(second, entrant), minimum(second, entrant)
            for rank in range(len(others)):
                other = load(others, rank, 0)
                store(others, rank, 0, maximum(other, entrant))
                entrant = minimum(other, entrant)
        store(ranks, 0, start, side * first)
        store(ranks, 1, start, side * second)
        for rank in range(len(others)):
            store(ranks, 2 + rank, start, side * load(others, rank, 0))
    return ranks


@kernel
def power_means(vector: Array, extremes: Array, side: int, doublings: Array, weights: Array) -> Array:
    """(Σ w x^p)^(1/p) with p = side x 2^doublings, for each row of weights. The doublings do not fall.

    `extremes` is the largest row at each point, or for the side -1 the smallest. As shares of it, no power overflows.
    """
    tiny = np.finfo(vector.dtype).tiny  # a dividend can take a spot to zero
    means = np.empty((len(weights), vector.shape[1]), vector.dtype)
    totals = np.empty((len(weights), WIDTH), vector.dtype)
    for start in range(0, vector.shape[1], WIDTH):
        extreme = load(extremes, 0, start) + tiny
        inverse = 1 / extreme
        totals[:] = tiny
        for row in range(len(vector)):
            value, done = load(vector, row, start), 0
            power = value * inverse if side > 0 else extreme / (value + tiny)
            for mean in range(len(weights)):
                while done < doublings[mean]:
                    power = maximum(power, _NEGLIGIBLE)
                    power, done = power * power, done + 1
                store(totals, mean, 0, load(totals, mean, 0) + weights[mean, row] * power)
        for mean in range(len(weights)):
            total = load(totals, mean, 0)
            for _ in range(doublings[mean]):
                total = sqrt(total)
            store(means, mean, start, extreme * total if side > 0 else extreme / total)
    return means


@inlined
def _exceedance(mean: Value, deviation: Value) -> tuple[Value, Value]:
    """Φ(z) and deviation x φ(z), at z = mean / deviation. Then E X₊ is the mean times the first, plus the second.

    The triweight law stands in for the normal, since it is a polynomial within three deviations and 0 beyond.
    """
    t = minimum(maximum(mean / (3 * deviation), -1.0), 1.0)
    u = t * t
    chance = 0.5 + t * (35 / 32 + u * (-35 / 32 + u * (21 / 32 - 5 / 32 * u)))
    square = (1 - u) * (1 - u)
    return chance, deviation * (105 / 256) * square * square


@kernel
def expected_extremes(
    logs: Array, side: int, order: Array, drift: Array, covariance: Array, horizons: Array, levels: Array
) -> Array:
    """For each horizon, E M and then E max(M, level) for each level, where M is the extreme of the logs by then.

    Clark's recursion (1961) takes in one row at a time, in this order, and treats each running maximum as normal.
    The drift and the covariance are per year, and in that order too.
    """
    found = np.empty((len(horizons) * (1 + len(levels)), logs.shape[1]), logs.dtype)
    links = np.empty((len(order), WIDTH), logs.dtype)  # the running maximum's covariance with each row, per year
    for start in range(0, logs.shape[1], WIDTH):
        for place, years in enumerate(horizons):
            mean = side * (maximum(load(logs, order[0], start), _LEAST_LOG) + drift[0] * years)
            variance = filled(covariance[0, 0] * years)
            for later in range(1, len(order)):
                store(links, later, 0, filled(covariance[0, later]))
            for row in range(1, len(order)):
                entrant = side * (maximum(load(logs, order[row], start), _LEAST_LOG) + drift[row] * years)
                own, lead = covariance[row, row] * years, mean - entrant
                apart = sqrt(maximum(variance + own - 2 * years * load(links, row, 0), _LEAST_VARIANCE))
                chance, density = _exceedance(lead, apart)
                excess = lead * chance + density
                mean = entrant + excess
                variance = own + (variance - own) * chance + (lead - excess) * excess
                for later in range(row + 1, len(order)):
                    link = covariance[row, later]
                    store(links, later, 0, link + chance * (load(links, later, 0) - link))
            mean, deviation, first = side * mean, sqrt(maximum(variance, _LEAST_VARIANCE)), place * (1 + len(levels))
            store(found, first, start, mean)
            for number, level in enumerate(levels):
                chance, density = _exceedance(mean - level, deviation)
                store(found, first + 1 + number, start, level + (mean - level) * chance + density)
    return found


@kernel
def basket_volatility(vector: Array, loadings: Array, own: Array) -> Array:
    """√(xᵀ C x), for a covariance given as common loadings and a diagonal remainder."""
    volatility = np.empty((1, vector.shape[1]), vector.dtype)
    for start in range(0, vector.shape[1], WIDTH):
        variance = 0 * load(vector, 0, start)
        for row in range(len(vector)):
            value = load(vector, row, start)
            variance += own[row] * value * value
        for factor in loadings:
            exposure = 0 * variance
            for row in range(len(vector)):
                exposure += factor[row] * load(vector, row, start)
            variance += exposure * exposure
        store(volatility, 0, start, sqrt(variance))
    return volatility


@kernel
def normal_calls(means: Array, volatilities: Array, horizons: Array, levels: Array) -> Array:
    """Bachelier's E (X - level)₊ for each horizon, and within it each level. The volatilities are per root year."""
    calls = np.empty((len(horizons) * len(levels), means.shape[1]), means.dtype)
    for start in range(0, means.shape[1], WIDTH):
        for place, years in enumerate(horizons):
            deviation = load(volatilities, 0, start) * np.sqrt(years) + np.finfo(means.dtype).tiny
            for number, level in enumerate(levels):
                moneyness = load(means, 0, start) - level
                chance, density = _exceedance(moneyness, deviation)
                store(calls, place * len(levels) + number, start, moneyness * chance + density)
    return calls
