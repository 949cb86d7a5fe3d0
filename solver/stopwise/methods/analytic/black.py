"""Black's formula for many options at once, with curves and proportional dividends."""

from math import nan

import numpy as np

from stopwise.arrays import Array
from stopwise.kernels import kernel
from stopwise.methods.vanilla.formulas import accrued, black_scholes, life_of
from stopwise.methods.vanilla.options import CASH, COLUMNS, KEPT, VARIANCE, Options


def price_options(options: Options) -> Array:
    """A result for each option. Its price is NaN where the spot is not lognormal at the expiry."""
    results = np.full((len(options.terms), COLUMNS), nan)
    _price_all(options.spot, options.periods, options.terms, results)
    return results


@kernel
def _price_all(spot: float, periods: Array, options: Array, results: Array) -> None:
    for row in range(len(options)):
        life = life_of(periods, options[row])
        if accrued(life, VARIANCE) > 0 and life[:, KEPT].min() > 0 and not life[:, CASH].any():
            black_scholes(spot, life, options[row], results[row])
