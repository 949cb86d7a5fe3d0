"""The zero of a rising function of a positive number."""

from collections.abc import Callable

_DOUBLINGS = 12
"""Of the bracket, which so reaches 2,000 times the guess."""


def rising_root(function: Callable[[float], float], guess: float) -> float | None:
    """To rounding. It must not be above 0 at 0. None if it is still below 0 at thousands of times the guess."""
    from scipy.optimize import brentq  # slow to load, and most requests calibrate nothing

    low, high = 0.0, 1.05 * guess
    for _ in range(_DOUBLINGS):
        if function(high) >= 0:
            return float(brentq(function, low, high, xtol=1e-15 * guess, rtol=1e-14))
        low, high = high, 2 * high
    return None
