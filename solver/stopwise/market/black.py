"""Black's and Bachelier's formulas, undiscounted. A deviation is σ√t, which for Black is that of the log forward."""

from math import erfc, exp, pi, sqrt

import numpy as np
from scipy.special import ndtr

from stopwise.arrays import Array, Value


def black(forward: Value, strike: Value, deviation: Value, side: int = 1) -> Array:
    """A call's price, or with a side of -1 a put's."""
    d1 = np.log(forward / strike) / deviation + deviation / 2
    return np.asarray(side * (forward * ndtr(side * d1) - strike * ndtr(side * (d1 - deviation))))


def normalised_black(log_moneyness: Value, deviation: Value) -> tuple[Array, Array]:
    """The out-of-the-money option's price over √(forward x strike), and its slope in the deviation."""
    root = np.exp(np.abs(log_moneyness) / 2)
    slope = np.exp(-((log_moneyness / deviation) ** 2) / 2 - deviation**2 / 8) / sqrt(2 * pi)
    return black(1 / root, root, deviation), slope


def bachelier(distance: float, deviation: float) -> float:
    """The price of the option that is out of the money, with its strike at this distance from the forward."""
    d = abs(distance) / deviation
    return deviation * (exp(-(d**2) / 2) / sqrt(2 * pi) - d * erfc(d / sqrt(2)) / 2)
