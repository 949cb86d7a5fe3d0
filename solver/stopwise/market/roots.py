"""The volatility at which an option has a given price."""

from collections.abc import Callable
from math import exp, inf, log, sqrt

_MOST_TRIALS = 100
"""Enough for bisection alone to reach rounding."""
_REACH = 2000
"""No volatility is sought above so many times the guess."""
_CONVERGED = 1e-8
"""After a relative step of Newton's method this small, the error is about its square."""


def implied_volatility(price_and_vega: Callable[[float], tuple[float, float]], price: float, guess: float) -> float:
    """To rounding. 0 for a price of 0, and infinite if no volatility is high enough. The price must rise from 0.

    Newton's method works on the logarithms of both, which are on one line at the money, with bisection as its guard.
    """
    low, high, volatility = 0.0, inf, guess
    for _ in range(_MOST_TRIALS if price > 0 else 0):
        found, vega = price_and_vega(volatility)
        step = log(price / found) * found / (vega * volatility) if found > 0 and vega > 0 else inf
        if abs(step) < _CONVERGED:
            return volatility * exp(step)
        low, high = (volatility, high) if found < price else (low, volatility)
        if low > _REACH * guess:
            return inf
        if abs(step) < 1 and low < volatility * exp(step) < high:
            volatility *= exp(step)
        else:
            volatility = 2 * low if high == inf else sqrt(low * high) or high / 2
    return volatility if price > 0 else 0.0
