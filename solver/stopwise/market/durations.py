"""How far a bond's log price falls as a mean-reverting factor of the short rate rises."""

import numpy as np
from scipy.special import exprel

from stopwise.arrays import Array, Value


def bond_duration(reversion: Value, years: Value) -> Array:
    """Hull and White's B = (1 - exp(-a τ)) / a, which is τ where a = 0. The arguments broadcast."""
    return np.asarray(years * exprel(-reversion * years))
