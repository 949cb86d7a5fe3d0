"""Calls and puts on one underlying as the arrays that kernels read, and the rows that kernels write."""

from bisect import bisect_left
from itertools import pairwise
from math import sqrt
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from stopwise.arrays import Array
from stopwise.market.clock import SAME_TIME, distinct
from stopwise.market.curves import Accrual
from stopwise.spec.base import MAX_YEARS

if TYPE_CHECKING:
    from stopwise.models.black_scholes import BlackScholes

END, RATE, YIELD, VARIANCE, VARIANCE_SHIFT, KEPT, CASH = range(7)
"""The columns of a period. Until `END` the forward rate, yield and variance are constant, and the variance moves by
`VARIANCE_SHIFT` for a unit shift of the implied volatilities. Then the spot drops to max(KEPT x spot - CASH, 0)."""

SIGN, STRIKE, EXPIRY, VOLATILITY, TOLERANCE = range(5)
"""The columns of an option. The sign is 1 for a call and -1 for a put, and a volatility of NaN is the model's.
An infinite tolerance asks for a quick estimate, with no interval."""

PRICE, LOW, HIGH, EUROPEAN, EUROPEAN_ERROR, DELTA, GAMMA, VEGA, RHO, THETA = range(10)
"""The columns of a result. The price is NaN where the kernel found none."""
GREEKS = ("delta", "gamma", "vega", "rho", "theta")
ERROR = len(GREEKS)
"""A Greek's error lies this many columns after it."""
DETAILS = THETA + ERROR + 1
"""From here on, the columns are the method's own."""
COLUMNS = DETAILS + 9

GREEK_TOLERANCE = 1e-2
"""By default, Greeks are refined until their errors are this share of their usual size."""


class Options(NamedTuple):
    """In the order of a kernel's arguments."""

    spot: float
    periods: Array
    terms: Array
    """A row for each option."""
    relative_tolerance: float
    american: bool
    greek_tolerance: float
    """0 if no Greeks are wanted."""
    dates: Array = np.empty(0)
    """Rising, and after today: when a Bermudan may be exercised, if that is before its expiry."""

    def select(self, rows: Array | slice) -> "Options":
        return self._replace(terms=self.terms[rows])

    def flat(self) -> Array:
        """Whether each option expires before any input changes or any dividend is paid."""
        end, *_, kept, cash = self.periods[0]
        return self.terms[:, EXPIRY] < end + (SAME_TIME if kept == 1 and not cash else -SAME_TIME)


def converged(results: Array, tolerance: Array, relative_tolerance: float) -> Array:
    wanted = np.maximum(tolerance, relative_tolerance * np.abs(results[:, PRICE]))
    return (results[:, HIGH] - results[:, LOW]) / 2 <= wanted


def periods_of(model: "BlackScholes") -> Array:
    """A row for each stretch of time between the pillars and dividends of a model of one asset."""
    curves = model.rate, model.yields[0], model.variances[0]
    pillars = [time for curve in curves if len(curve.times) > 2 and not curve.flat for time in curve.times[1:-1]]
    ends = distinct([*pillars, *model.dividend_times, 2.0 * MAX_YEARS])
    times, totals = curves[2].times, curves[2].totals
    shift = Accrual(times, tuple(2 * sqrt(total * time) for time, total in zip(times, totals, strict=True)))
    if pillars:
        rows = [[end, *_speeds((*curves, shift), (start + end) / 2), 1.0, 0.0] for start, end in pairwise([0, *ends])]
    else:
        speeds = _speeds((*curves, shift), 0.0)
        rows = [[end, *speeds, 1.0, 0.0] for end in ends]
    for time, dividend in model.dividends:
        row, kept = rows[bisect_left(ends, time - SAME_TIME)], 1 - (dividend.fraction or 0)
        row[KEPT], row[CASH] = kept * row[KEPT], kept * row[CASH] + (dividend.amount or 0)
    return np.array(rows)


def _speeds(curves: tuple[Accrual, ...], time: float) -> list[float]:
    return [curve.speed(time) for curve in curves]
