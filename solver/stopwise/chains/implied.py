"""Implied volatilities of many options at once, each between two volatilities whose prices provably straddle the quote.

The time value is nearly a power of the volatility, so the secant method runs on their logarithms. Quick estimates
with no interval bring it close. Then one full price just below the solution, and one just above, certify it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from math import inf, nan, pi, sqrt
from typing import NamedTuple

import numpy as np

from stopwise.arrays import TINY, Array
from stopwise.market.black import normalised_black
from stopwise.methods.vanilla.options import HIGH, LOW, PRICE

LEAST_VOLATILITY = 1e-3
_MOST_ESTIMATES, _MOST_ROUNDS = 8, 20
_SHARE_OF_TIME_VALUE = 0.02
"""Prices are found at least this accurately, so that a loose tolerance does not swamp a small time value."""
_MARGIN = 1.5
"""The two last prices aim this many tolerances from the quote."""

Prices = Callable[[Array, Array, Array], Array]
"""Results for these rows, at these volatilities and tolerances."""


class Outcome(IntEnum):
    FOUND = 0
    TOO_LOW = 1
    TOO_HIGH = 2
    UNPRICED = 3
    """Some price on the way could not be found."""
    UNSETTLED = 4


class Quotes(NamedTuple):
    price: Array
    floor: Array
    """The value at no volatility, or anything below it."""
    tolerance: Array
    guess: Array
    vega: Array
    """Roughly, at the guess."""
    most: Array
    """The highest volatility to try."""


@dataclass(frozen=True)
class Implied:
    outcome: Array
    volatility: Array
    """As rows: the estimate, and its low and high."""
    price: Array
    """As rows: the price at the estimated volatility, and its low and high."""


def european_guess(time_value: Array, asset: Array, cash: Array, years: Array) -> tuple[Array, Array]:
    """Black's volatility and vega for the option that is out of the money, given the present values of its two legs."""
    small, distance = np.minimum(asset, cash), np.abs(np.log(asset / cash))
    share = np.clip(time_value / small, 1e-12, 0.99)
    deviation = np.maximum(sqrt(2 * pi) * share, distance / np.sqrt(-2 * np.log(share)))
    wanted = share * np.exp(-distance / 2)
    for _ in range(4):  # Newton's method on the logarithms
        value, slope = np.maximum(normalised_black(distance, deviation), TINY)
        deviation = deviation * np.exp(np.clip(np.log(wanted / value) * value / (slope * deviation), -1, 1))
    return deviation / np.sqrt(years), np.sqrt(asset * cash * years) * slope


def imply(prices: Prices, quotes: Quotes) -> Implied:
    count, time_value = len(quotes.price), quotes.price - quotes.floor
    tolerance = 0.8 * np.minimum(quotes.tolerance, _SHARE_OF_TIME_VALUE * time_value)  # the rest is for interpolation
    least, most = np.log(LEAST_VOLATILITY), np.log(quotes.most)
    # x is ln(volatility), and the miss is ln(time value / the quote's).
    x, slope = np.clip(np.log(quotes.guess), least, most), np.clip(quotes.vega * quotes.guess / time_value, 0.05, 100)
    last_x, last_miss = np.full((2, count), nan)
    under, over = np.full(count, -inf), np.full(count, inf)  # where estimates missed on either side
    ends = np.full((2, 4, count), nan)  # the certified low and high: each x, its miss, and its price's two errors
    ends[0, 0], ends[1, 0] = -inf, inf
    margin, rough = _MARGIN * tolerance / time_value, np.ones(count, bool)
    outcome, rows = np.full(count, Outcome.UNSETTLED), np.arange(count)
    for round in range(_MOST_ROUNDS):
        if not len(rows):
            break
        estimating, here, reach = rough[rows], x[rows], margin[rows] / slope[rows]
        side = np.where(ends[0, 0, rows] < here - 3 * reach, -1.0, 1.0)
        trial = np.clip(np.where(estimating, here, here + side * reach), least, most[rows])
        found = prices(rows, np.exp(trial), np.where(estimating, inf, tolerance[rows]))
        value, low, high, quote = found[:, PRICE], found[:, LOW], found[:, HIGH], quotes.price[rows]
        miss = np.log(np.maximum(value - quotes.floor[rows], 0) / time_value[rows])
        below, above = ~estimating & (high < quote), ~estimating & (low > quote)
        for end, closer in enumerate((below & (trial > ends[0, 0, rows]), above & (trial < ends[1, 0, rows]))):
            ends[end][:, rows[closer]] = [each[closer] for each in (trial, miss, value - low, high - value)]
        margin[rows] *= np.where(estimating | below | above, 1.0, 1.5)
        secant = (miss - last_miss[rows]) / (trial - last_x[rows])
        usable = (secant > 0) & (secant < inf) & (np.abs(miss - last_miss[rows]) > margin[rows])
        slope[rows] = np.where(usable, secant, slope[rows])
        under[rows] = np.where(estimating, np.where(miss < 0, trial, under[rows]), ends[0, 0, rows])
        over[rows] = np.where(estimating, np.where(miss > 0, trial, over[rows]), ends[1, 0, rows])
        aim = trial - np.clip(miss / slope[rows], -1.5, 1.5)
        inside = (under[rows] <= aim) & (aim <= over[rows]) & ((miss > -inf) | (over[rows] == inf))
        x[rows] = np.clip(np.where(inside, aim, (under[rows] + over[rows]) / 2), least, most[rows])
        step, reach = np.abs(x[rows] - trial), margin[rows] / slope[rows]
        # The secant's next error is about the product of its last two steps. The first slope is only a European's.
        left = step * np.where(usable, np.abs(x[rows] - last_x[rows]) * np.sqrt(np.maximum(slope[rows], 1)), 0.2)
        settled = estimating & ((left < reach / 3) | (round + 1 >= _MOST_ESTIMATES))
        rough[rows] = estimating & ~settled
        # An estimate's own error would spoil a secant through the first full price.
        last_x[rows], last_miss[rows] = trial, np.where(settled, nan, miss)
        under[rows[settled]], over[rows[settled]] = -inf, inf
        straddled = (ends[0, 0, rows] >= x[rows] - 3 * reach) & (ends[1, 0, rows] <= x[rows] + 3 * reach)
        too_low = ~estimating & (trial <= least) & ~below
        too_high = ~estimating & (trial >= most[rows]) & ~above
        endings = [np.isnan(value), straddled & np.isfinite(ends[0, 1, rows]), too_low, too_high]
        reasons = [Outcome.UNPRICED, Outcome.FOUND, Outcome.TOO_LOW, Outcome.TOO_HIGH]
        outcome[rows] = np.select(endings, reasons, Outcome.UNSETTLED)
        rows = rows[outcome[rows] == Outcome.UNSETTLED]
    share = ends[0, 1] / (ends[0, 1] - ends[1, 1])
    solution, _, down, up = ends[0] + share * (ends[1] - ends[0])
    # Interpolation misses the curvature, which is of the order of the slope, or of its square beside the payoff.
    bend = time_value * np.abs(ends[1, 1]) * (np.abs(ends[0, 1]) + 4 * (solution - ends[0, 0]))
    price = [quotes.price, np.maximum(quotes.price - down - bend, 0), quotes.price + up + bend]
    return Implied(outcome, np.exp([solution, ends[0, 0], ends[1, 0]]), np.array(price))
