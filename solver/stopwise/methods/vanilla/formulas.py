"""Closed forms for calls and puts, and the elementary functions in a form that compiles to vector instructions."""

from math import erfc, factorial, inf, pi, sqrt

import numpy as np

from stopwise.arrays import Array
from stopwise.kernels import inlined, kernel
from stopwise.market.clock import SAME_TIME
from stopwise.methods.vanilla.options import (
    CASH,
    DELTA,
    END,
    ERROR,
    EUROPEAN,
    EUROPEAN_ERROR,
    EXPIRY,
    GAMMA,
    HIGH,
    KEPT,
    LOW,
    PRICE,
    RATE,
    RHO,
    SIGN,
    STRIKE,
    THETA,
    VARIANCE,
    VARIANCE_SHIFT,
    VEGA,
    VOLATILITY,
    YIELD,
)

ROUNDING = 1e-13
"""Covers the rounding of a price, as a share of the amounts that enter it."""
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
"""ln 2 in two parts. The first ends in zero bits, so its product with a whole exponent is exact."""
_LN2 = _LN2_HIGH + _LN2_LOW
_ARTANH = tuple(2 / power for power in range(21, 0, -2))
_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD
"""√½ as a float64. Subtracting it from a number's bits leaves the exponent that puts the mantissa in [√½, √2)."""
_TAYLOR = tuple(1 / factorial(power) for power in range(12, -1, -1))
# Hart's rational function (Computer Approximations, 1968) for N(-x) exp(x²/2), good to 1e-15 in N.
_ABOVE = (0.0352624965998911, 0.700383064443688, 6.37396220353165, 33.912866078383, 112.079291497871, 221.213596169931,
          220.206867912376)  # fmt: skip
_BELOW = (0.0883883476483184, 1.75566716318264, 16.064177579207, 86.7807322029461, 296.564248779674, 637.333633378831,
          793.826512519948, 440.413735824752)  # fmt: skip


@kernel
def exp(x: float) -> float:
    """As 2^k times a Taylor polynomial. The C library's is a call, which keeps a loop from being vectorised."""
    x = min(max(x, -700.0), 700.0)
    k = np.floor(x * (1 / _LN2) + 0.5)
    rest, total = x - k * _LN2_HIGH - k * _LN2_LOW, 0.0
    for coefficient in _TAYLOR:
        total = total * rest + coefficient
    return total * np.int64((np.int64(np.int32(k)) + 1023) << 52).view(np.float64)


@kernel
def log(x: float) -> float:
    """Of a positive x = 2^k m with m near 1, by the series of 2 artanh((m - 1) / (m + 1))."""
    bits = np.float64(x).view(np.int64)
    k = (bits - _ROOT_HALF_BITS) >> 52
    m = np.int64(bits - (k << 52)).view(np.float64)
    ratio, total = (m - 1) / (m + 1), 0.0
    for coefficient in _ARTANH:
        total = total * (ratio * ratio) + coefficient
    return np.int32(k) * _LN2 + total * ratio


@inlined
def normal(x: float) -> tuple[float, float]:
    """The standard normal distribution function and density."""
    size, above, below = min(abs(x), 35.0), 0.0, 0.0
    for coefficient in _ABOVE:
        above = above * size + coefficient
    for coefficient in _BELOW:
        below = below * size + coefficient
    bell = exp(-size * size / 2)
    tail = bell * above / below
    return tail if x < 0 else 1 - tail, bell * (1 / sqrt(2 * pi))


@kernel
def life_of(periods: Array, terms: Array) -> Array:
    """The periods up to an option's expiry, with its own volatility. A dividend on that date is among them."""
    last = 0
    while periods[last, END] < terms[EXPIRY] - SAME_TIME:
        last += 1
    life = periods[: last + 1].copy()
    if life[last, END] > terms[EXPIRY] + SAME_TIME:
        life[last, KEPT], life[last, CASH] = 1.0, 0.0
    life[last, END] = terms[EXPIRY]
    if not np.isnan(terms[VOLATILITY]):
        for period in life:
            period[VARIANCE], period[VARIANCE_SHIFT] = terms[VOLATILITY] ** 2, 2 * sqrt(terms[VOLATILITY] ** 2)
    return life


@kernel
def accrued(life: Array, column: int) -> float:
    total, start = 0.0, 0.0
    for period in life:
        total += period[column] * (period[END] - start)
        start = period[END]
    return total


@kernel
def theta(spot: float, today: Array, value: float, delta: float, gamma: float) -> float:
    """From the pricing equation, where the option is held."""
    return today[RATE] * value - (today[RATE] - today[YIELD]) * spot * delta - today[VARIANCE] * spot**2 * gamma / 2


@kernel
def black_scholes(spot: float, life: Array, terms: Array, result: Array) -> None:
    """Writes the European value and its Greeks, for some variance and no cash dividend."""
    sign, years = terms[SIGN], life[-1, END]
    deviation = sqrt(accrued(life, VARIANCE))
    asset, cash = spot * exp(-accrued(life, YIELD)), terms[STRIKE] * exp(-accrued(life, RATE))
    for period in life:
        asset *= period[KEPT]
    d1 = np.log(asset / cash) / deviation + deviation / 2
    density = asset * exp(-d1 * d1 / 2) / sqrt(2 * pi)
    asset *= erfc(-sign * d1 / sqrt(2)) / 2
    cash *= erfc(-sign * (d1 - deviation) / sqrt(2)) / 2
    result[PRICE] = result[EUROPEAN] = value = max(sign * (asset - cash), 0.0)
    result[EUROPEAN_ERROR] = error = ROUNDING * (asset + cash + density)
    result[LOW], result[HIGH] = max(value - error, 0.0), value + error
    result[DELTA] = sign * asset / spot
    result[GAMMA] = density / (spot**2 * deviation)
    result[VEGA] = density * accrued(life, VARIANCE_SHIFT) / (2 * deviation)
    result[RHO] = sign * years * cash
    result[THETA] = theta(spot, life[0], value, result[DELTA], result[GAMMA])
    for greek in range(DELTA, THETA + 1):
        result[greek + ERROR] = ROUNDING * abs(result[greek])


@kernel
def without_volatility(spot: float, life: Array, terms: Array, american: bool) -> tuple[float, float]:
    """The value if the spot follows its forward, and the best time to exercise: infinite for never."""
    sign, best, when = terms[SIGN], 0.0, inf
    start, asset, discount = 0.0, spot, 1.0  # the asset is discounted to today
    for period in life:
        rate, payout, years, cash = period[RATE], period[YIELD], period[END] - start, terms[STRIKE] * discount
        # The discounted payoff is stationary at most once in a period: where interest and dividends balance.
        balance = np.log(rate * cash / (payout * asset)) / (rate - payout) if rate * payout > 0 else 0.0
        for wait in (0.0, balance if 0 < balance < years else 0.0, years):
            value = sign * (asset * exp(-payout * wait) - cash * exp(-rate * wait))
            if american and value > best:
                best, when = value, start + wait
        start, discount = period[END], discount * exp(-rate * years)
        asset = max(asset * exp(-payout * years) * period[KEPT] - period[CASH] * discount, 0.0)
    value = sign * (asset - terms[STRIKE] * discount)
    return (value, start) if value > best else (best, when)


@kernel
def greeks_are_accurate(spot: float, life: Array, result: Array, share: float) -> bool:
    """Whether each Greek's error is within a share of it, or of a tenth of its size at the money if that is more."""
    years, deviation = life[-1, END], sqrt(accrued(life, VARIANCE))
    sizes = (
        0.5,
        0.4 / (spot * deviation),
        0.4 * spot * sqrt(years),
        0.5 * spot * years,
        0.2 * spot * deviation / years,
    )
    for index, size in enumerate(sizes):
        if not result[DELTA + index + ERROR] <= share * max(abs(result[DELTA + index]), size / 10):
            return False
    return True
