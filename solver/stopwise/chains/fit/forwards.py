"""An expiry's forward, from its calls and puts.

European options have parity: C - P = discount x (F - K). American ones have it once each is rid of its premium for
early exercise. A premium depends on the forward and the volatility, so Newton's method finds all of them together.
"""

from dataclasses import dataclass, replace
from math import exp, inf, log

import numpy as np

from stopwise.arrays import Array
from stopwise.chains.fit.expiries import Expiry
from stopwise.chains.implied import european_guess
from stopwise.market.curves import Accrual
from stopwise.market.forward import AssetForward
from stopwise.methods.vanilla.options import YIELD, Options

MOST_YIELD = 5.0
"""Either way, as a request allows."""
PREMIUM_RISK = 0.15
"""Premiums for early exercise differ by about this share between models that agree on all European prices."""
_MOST_PAIRS, _MOST_ITERATIONS = 32, 12
"""At one expiry. Each of Newton's iterations prices every pair's American call and put twice."""
_YIELD_BUMP = 1e-3
"""For the premiums' slope in the forward."""
_LEAST_SLOPE = 0.05
"""Of C - P in the forward, against a European pair's. An option that is exercised at once says nothing of it."""
_VOLATILITIES = 0.005, 5.0
"""The least and the most at which a premium is priced."""


@dataclass(frozen=True)
class Parity:
    forward: float
    pairs: Array
    """The calls and the puts that set it, as two rows of places among the expiry's quotes."""
    misses: Array
    """What is left of each pair's C - P, in the mids."""

    def allows(self, forward: float, misses: Array, expiry: Expiry) -> bool:
        """Whether the pairs bear out a model that has this forward, and misses the expiry's mids by these.

        Either its forward is too near for them to tell apart, or its premiums bring them clearly nearer to parity.
        """
        widths = np.hypot(*expiry.half_spreads[self.pairs])
        theirs, ours = (np.hypot(1, each / widths).sum() for each in (np.subtract(*misses[self.pairs]), self.misses))
        return bool(np.all(abs(forward - self.forward) < widths / 2) or theirs < ours - 0.5)


def reaching(curve: AssetForward, pillar: int, forward: float) -> AssetForward:
    """The curve with its yield up to one pillar moved, so that this is the forward there. The first pillar is 1."""
    times, totals = curve.dividend_yield.times, list(curve.dividend_yield.totals)
    most = MOST_YIELD * times[pillar]
    for _ in range(100):
        # Newton's method, with the slope that the forward would have if all cash dividends came at the expiry.
        paid = curve.spot * exp(curve.carry(times[pillar])) - (reached := curve(times[pillar]))
        total = min(max(totals[pillar] + log((reached + paid) / (forward + paid)), -most), most)
        if abs(total - totals[pillar]) < 1e-14:
            break
        totals[pillar] = total
        curve = replace(curve, dividend_yield=Accrual(times, tuple(totals)))
    return curve


def at_yield(market: AssetForward, dividend_yield: float, years: float) -> AssetForward:
    """With a constant yield, which has its one pillar then."""
    return replace(market, dividend_yield=Accrual((0.0, years), (0.0, dividend_yield * years)))


def flat_yield(market: AssetForward, years: float, forward: float) -> float:
    """The constant yield that gives this forward."""
    total = reaching(at_yield(market, 0.0, years), 1, forward).dividend_yield.totals[1]
    return min(max(total / years, -MOST_YIELD), MOST_YIELD)


def curve_through(market: AssetForward, expiries: list[Expiry], parities: list[Parity]) -> AssetForward:
    """With a pillar of its yield at each expiry."""
    times = (0.0, *(expiry.years for expiry in expiries))
    curve = replace(market, dividend_yield=Accrual(times, (0.0,) * len(times)))
    for pillar, parity in enumerate(parities, 1):
        curve = reaching(curve, pillar, parity.forward)
    return curve


def filled(market: AssetForward, expiries: list[Expiry], parities: list[Parity | None]) -> list[Parity]:
    """An expiry with no pairs takes the market's own yield, plus what the expiries around it add to theirs."""
    known = [(expiry.years, each.forward) for expiry, each in zip(expiries, parities, strict=True) if each]
    times = [0.0, *(years for years, _ in known)]
    added = [0.0, *(flat_yield(market, years, each) * years - market.dividend_yield(years) for years, each in known)]
    spread = Accrual((*times, times[-1] + 1), (*added, added[-1] + added[-1] / (times[-1] or 1)))

    def guess(years: float) -> Parity:
        forward = at_yield(market, (market.dividend_yield(years) + spread(years)) / years, years)(years)
        return Parity(forward, np.empty((2, 0), int), np.empty(0))

    return [each or guess(expiry.years) for expiry, each in zip(expiries, parities, strict=True)]


def parities(market: AssetForward, options: Options, expiries: list[Expiry]) -> list[Parity | None]:
    """None where no strike has both a call and a put. `options` is the market as the kernels read it."""
    return [_parity(market, options, expiry) for expiry in expiries]


def _parity(market: AssetForward, options: Options, expiry: Expiry) -> Parity | None:
    pairs, years, discount = _pairs(expiry), expiry.years, exp(-market.rate(expiry.years))
    if not pairs.size:
        return None
    strikes, mids, widths = expiry.strikes[pairs[0]], expiry.mids[pairs], np.hypot(*expiry.half_spreads[pairs])
    forwards, slopes = strikes + (mids[0] - mids[1]) / discount, np.full(len(strikes), discount)
    found, premiums, scales = _consensus(forwards, widths / discount), np.zeros(mids.shape), 1.0
    for iteration in range(_MOST_ITERATIONS if options.american and found > 0 else 0):
        yields = flat_yield(market, years, found) + np.array([0, _YIELD_BUMP])
        forward, bumped = (at_yield(market, each, years)(years) for each in yields.tolist())
        # Each pair takes the volatility of its option that is out of the money.
        outside = (strikes < forward).astype(int), np.arange(len(strikes))
        legs = np.broadcast_arrays(forward * discount, strikes * discount, years)
        volatilities = (scales * european_guess((mids - premiums)[outside], *legs)[0]).clip(*_VOLATILITIES)
        (premiums, europeans), (moved, _) = (_premiums(options, each, strikes, years, volatilities) for each in yields)
        # With cash dividends, the spot's own volatility is less than Black's on the forward.
        scales = np.nan_to_num(volatilities / european_guess(europeans[outside], *legs)[0], nan=1).clip(0.5, 1)
        slopes = (discount + np.subtract(*(moved - premiums)) / (bumped - forward)).clip(_LEAST_SLOPE * discount, 1)
        forwards = forward + (np.subtract(*(mids - premiums)) - discount * (forward - strikes)) / slopes
        doubts = np.hypot(widths, PREMIUM_RISK * premiums.sum(axis=0)) / slopes
        found, last = _consensus(forwards, doubts), found
        if found <= 0 or (iteration and abs(found - last) < doubts.min() / 50):
            break
    return Parity(found, pairs, (forwards - found) * slopes) if found > 0 else None


def _pairs(expiry: Expiry) -> Array:
    """The tightest call and put at each strike that has both: of many, a sample that favours the tight ones."""
    order = np.lexsort((expiry.half_spreads, expiry.strikes))
    sides = [order[expiry.signs[order] == sign] for sign in (1, -1)]
    _, *firsts = np.intersect1d(*(expiry.strikes[side] for side in sides), return_indices=True)
    pairs = np.array([side[first] for side, first in zip(sides, firsts, strict=True)])
    if (bid := expiry.bids[pairs].all(axis=0)).any():  # half of an ask is no estimate of a price
        pairs = pairs[:, bid]
    if pairs.shape[1] <= _MOST_PAIRS:
        return pairs
    shares = np.cumsum(1 / expiry.half_spreads[pairs].sum(axis=0))
    return pairs[:, np.unique(shares.searchsorted(shares[-1] * (np.arange(_MOST_PAIRS) + 0.5) / _MOST_PAIRS))]


def _premiums(options: Options, dividend_yield: float, strikes: Array, years: float, volatilities: Array) -> Array:
    """American less European prices under Black and Scholes, and the European ones: each as [call or put, strike]."""
    from stopwise.chains.batched import estimates  # loads Numba

    periods = options.periods.copy()
    periods[:, YIELD] = dividend_yield
    columns = np.broadcast_arrays([[1.0], [-1.0]], strikes, years, volatilities, inf)
    terms = np.stack(columns, axis=-1).reshape(-1, len(columns))
    american, european = (estimates(options._replace(periods=periods, american=each), terms) for each in (True, False))
    return np.array([np.nan_to_num(american - european).clip(0), european]).reshape(2, 2, -1)


def _consensus(forwards: Array, doubts: Array) -> float:
    """The weighted mean of those that agree with the weighted median. Each is good to within about its doubt."""
    order = np.argsort(forwards)
    shares = np.cumsum(1 / doubts[order])
    misses = np.abs(forwards - forwards[order][shares.searchsorted(shares[-1] / 2)]) / doubts
    return float(np.average(forwards, weights=(misses <= max(2, 4 * float(np.median(misses)))) / doubts**2))
