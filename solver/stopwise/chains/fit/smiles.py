"""Between an expiry's quotes, Black's volatilities, and the prices u of the forward equation."""

from dataclasses import replace
from math import exp
from typing import NamedTuple

import numpy as np

from stopwise.arrays import Array
from stopwise.chains.fit.expiries import Expiry
from stopwise.chains.implied import european_guess
from stopwise.market.forward import AssetForward
from stopwise.market.surface import MOST_DEVIATION, Smile
from stopwise.market.surface_dupire import ForwardEquation

_MOST_STRIKES = 20
"""With the knots in its wings, a smile then has fewer than a request's calibration gives a knot each."""
_VOLATILITIES = 0.005, 9.0
"""The least and the most that a smile is given, so that a request's surface takes it."""
_LEAST_VEGA = 2e-5
"""Per unit of deviation and of the forward. Further out, a price is too small to give its volatility."""


class Ceilings(NamedTuple):
    """The asks of options that are out of the money, as values of u, which can only rise with time."""

    years: Array
    log_strikes: Array
    asks: Array
    half_spreads: Array

    @staticmethod
    def of(curve: AssetForward, expiries: list[Expiry]) -> "Ceilings":
        columns = []
        for expiry in expiries:
            cash, scale = curve.parts(expiry.years)
            some = expiry.select((expiry.signs * (expiry.strikes - cash - scale) > 0) & (expiry.strikes > cash))
            levels = levels_of(some, cash, scale)
            units = exp(-curve.rate(some.years)) * scale * np.sqrt(levels)
            columns.append([0 * levels + some.years, np.log(levels), some.asks / units, some.half_spreads / units])
        return Ceilings(*np.concatenate(columns, axis=1))

    def select(self, which: Array) -> "Ceilings":
        return Ceilings(*(column[which] for column in self))


def levels_of(expiry: Expiry, cash: float, scale: float) -> Array:
    """The strikes, as those of options on X. The spot never falls below the dividends still to come."""
    return np.maximum((expiry.strikes - cash) / scale, np.finfo(float).tiny)


def european(equation: ForwardEquation, u: Array, expiry: Expiry, cash: float, scale: float) -> Array:
    """The prices without early exercise, and undiscounted."""
    levels = levels_of(expiry, cash, scale)
    time_values = scale * np.sqrt(levels) * equation.read(u, np.log(levels))
    return np.asarray(time_values + expiry.intrinsic(cash + scale))


def rough_smile(curve: AssetForward, expiry: Expiry, otherwise: float) -> Smile:
    """Black's volatilities of the mids, at strikes that suit knots. With no telling quote, flat at `otherwise`."""
    (cash, scale), discount = curve.parts(expiry.years), exp(-curve.rate(expiry.years))
    floors = discount * expiry.intrinsic(cash + scale)
    telling = (expiry.bids > np.maximum(floors, expiry.payoffs)) & (expiry.strikes > cash)
    if len(np.unique(expiry.signs[floors == 0])) == 2:  # both wings are quoted without premiums for early exercise
        telling &= floors == 0
    strikes, places = np.unique(expiry.strikes[telling], return_index=True)
    if not len(strikes):
        return Smile(expiry.years, (cash + scale,), (otherwise,), cash, scale, 0, ())
    legs = np.broadcast_arrays(discount * (cash + scale), discount * strikes, expiry.years)
    found = np.pad(european_guess((expiry.mids - floors)[telling][places], *legs)[0], 1, "reflect")
    volatilities = np.median([found[:-2], found[1:-1], found[2:]], axis=0)  # two neighbours outvote a stale quote
    smile = Smile(expiry.years, tuple(strikes), tuple(_allowed(volatilities, expiry.years)), cash, scale, 0, ())
    if len(strikes) <= _MOST_STRIKES:
        return smile
    low, high = np.arcsinh(smile.log_strikes[[0, -1]] / smile.at_the_money)
    spaced = cash + scale * np.exp(smile.at_the_money * np.sinh(np.linspace(low, high, _MOST_STRIKES)))
    return replace(smile, strikes=tuple(spaced), volatilities=tuple(np.interp(spaced, strikes, smile.volatilities)))


def smile_of(
    equation: ForwardEquation, u: Array, curve: AssetForward, years: float, knots: Array, near: Smile
) -> Smile:
    """Black's volatilities of u at the knots, and at the money if no knot is near it. They are roughly `near`'s."""
    cash, scale = curve.parts(years)
    logs = knots if np.abs(knots).min() < near.at_the_money / 2 else np.union1d(knots, 0)
    strikes, guesses = cash + scale * np.exp(logs), np.interp(logs, near.log_strikes, near.volatilities)
    smile = Smile(years, tuple(strikes), tuple(guesses), cash, scale, 0, ())
    volatilities = _allowed(smile.implied(equation.read(u, logs)), years)
    vegas = smile.prices(volatilities * np.sqrt(years))[1]
    kept = vegas >= min(_LEAST_VEGA, vegas.max())
    return replace(smile, strikes=tuple(strikes[kept].tolist()), volatilities=tuple(volatilities[kept].tolist()))


def _allowed(volatilities: Array, years: float) -> Array:
    """Within what a surface takes."""
    return np.nan_to_num(volatilities).clip(_VOLATILITIES[0], min(_VOLATILITIES[1], 0.9 * MOST_DEVIATION / years**0.5))
