"""Fits a local volatility to one expiry after another, and writes it as a request's model."""

from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from math import exp, inf

import numpy as np

from stopwise import spec
from stopwise.arrays import Array
from stopwise.chains.fit.expiries import Expiry
from stopwise.chains.fit.forwards import MOST_YIELD, PREMIUM_RISK, Parity, reaching
from stopwise.chains.fit.period import HELD, USUAL_VOLATILITY, PeriodFit
from stopwise.chains.fit.smiles import Ceilings, european, rough_smile
from stopwise.market.clock import Clock
from stopwise.market.forward import AssetForward
from stopwise.market.local_surface import LocalSurface
from stopwise.market.surface_calibration import SurfacePeriod, calibrated_periods, equation_of
from stopwise.market.surface_dupire import ForwardEquation
from stopwise.models.local_volatility import LocalVolatility
from stopwise.spec.surfaces import MAX_EXPIRIES

_YIELD_ERROR = 0.02
"""The standard error of the request's own yield, in a chain that has no pairs."""
_FREE_FORWARD, _FREE_YIELD = 0.02, 0.2
"""A freed forward's standard error, as a share and as a share per year: enough for a stale spot, or a squeeze."""
_DIGITS = 10
"""Significant ones, of the strikes and volatilities in the fitted model."""


@dataclass(frozen=True)
class SurfaceFit:
    """The fit so far."""

    equation: ForwardEquation
    curve: AssetForward
    """The yield has a pillar at each expiry. At the expiries still to fit, the forward is the first estimate."""
    ceilings: Ceilings
    american: bool
    paired: bool
    """Whether any expiry has a call and a put at one strike."""
    periods: tuple[SurfacePeriod, ...] = ()

    @staticmethod
    def of(curve: AssetForward, expiries: list[Expiry], american: bool, paired: bool) -> "SurfaceFit":
        equation = equation_of([rough_smile(curve, each, USUAL_VOLATILITY) for each in (expiries[0], expiries[-1])])
        return SurfaceFit(equation, curve, Ceilings.of(curve, expiries), american, paired)

    def extended(self, expiries: list[Expiry], parities: list[Parity]) -> "SurfaceFit":
        """With these next expiries as well."""
        surface = self
        for expiry, parity in zip(expiries, parities, strict=True):
            fit = surface._period(expiry, parity)
            surface = replace(surface, curve=fit.curve, periods=surface.periods + fit.periods())
        return surface

    def _period(self, expiry: Expiry, parity: Parity) -> PeriodFit:
        """The simplest fit that meets the quotes: a tilt, and then a forward of its own, come only where they help."""
        pillars, later = self.curve.dividend_yield.times, self.ceilings.select(self.ceilings.years > expiry.years)
        curve = reaching(self.curve, pillars.index(expiry.years), parity.forward)
        best = PeriodFit(self.equation, curve, self.periods, expiry, later, self.american)
        best.centre_on_mids(held := HELD if self.paired else _YIELD_ERROR * expiry.years)
        best.move_inside()
        if (blocked := best.blocked()) > len(expiry.rows) / 2:  # the whole expiry may be stale
            other = best.deferring()
            best = other if other.misses_within(inf) + other.blocked() < best.misses_within(inf) + blocked else best
        start = best
        if self.american and 2 * len(pillars) <= MAX_EXPIRIES and (doubtful := best.misses_within(_doubts(best))):
            tilted = best.with_tilt()
            start = tilted if 2 * best.misses_within(np.abs(tilted.leverage).sum(axis=1)) >= doubtful else best
        for freedom in (_FREE_FORWARD + _FREE_YIELD * expiry.years, held)[: 1 + start.tilted]:
            unchecked = freedom != held and not parity.pairs.size  # any miss may be the forward's, but one shows little
            if doubtful := best.misses_within(inf if unchecked else _doubts(best) + best.widths):
                trial = _refitted(copy(start), freedom, None if freedom == held else parity)
                if trial and best.misses_within(inf) - trial.misses_within(inf) >= max(doubtful / 2, 2 * unchecked):
                    best = trial
        best.give_up()
        return best

    def model(self, rate: float | spec.Curve, dividends: list[spec.Dividend]) -> spec.LocalVolatility:
        smiles, yields = [period.smile for period in self.periods], self.curve.dividend_yield
        surface = spec.Surface(
            times=[smile.time for smile in smiles],
            strikes=[_rounded(smile.strikes) for smile in smiles],
            values=[[*_rounded(smile.volatilities)] for smile in smiles],
            rounding=0.0,
        )
        zeros = np.divide(yields.totals[1:], yields.times[1:]).clip(-MOST_YIELD, MOST_YIELD)
        curve = spec.Curve(times=list(yields.times[1:]), values=zeros.tolist())
        return spec.LocalVolatility(
            spot=self.curve.spot, volatility=surface, rate=rate, dividend_yield=curve, dividends=dividends
        )


def _doubts(fit: PeriodFit) -> Array:
    """The most by which another model's premiums may differ."""
    return 3 * PREMIUM_RISK * fit.premiums


def _refitted(fit: PeriodFit, freedom: float, parity: Parity | None) -> PeriodFit | None:
    """None as soon as the pairs speak against its forward."""
    for stage in (partial(fit.centre_on_mids, freedom), fit.move_inside):
        stage()
        if parity and not parity.allows(fit.forward, fit.prices - fit.expiry.mids, fit.expiry):
            return None
    return fit


def _rounded(numbers: tuple[float, ...]) -> list[float]:
    return [float(f"{number:.{_DIGITS}g}") for number in numbers]


def _local_surface(model: spec.LocalVolatility) -> LocalSurface:
    return LocalVolatility(model, Clock(None, "ACT/365F")).surfaces[0]


def calibrated(model: spec.LocalVolatility) -> tuple[spec.LocalVolatility, tuple[SurfacePeriod, ...]]:
    """The model as a request calibrates it. One that touches arbitrage may be hard to find again, and gets `fit`."""
    surface = _local_surface(model)
    if not calibrated_periods(surface.smiles, False)[-1].met:
        model = model.model_copy(update={"volatility": surface.given.model_copy(update={"fit": True})})
    return model, calibrated_periods(surface.smiles, True)


def model_prices(
    model: spec.LocalVolatility, periods: tuple[SurfacePeriod, ...], expiries: list[Expiry], american: bool
) -> list[Array]:
    """Of each expiry's quotes, under the model as a request calibrates it."""
    from stopwise.chains.fit.premiums import premiums  # loads Numba

    surface, found = _local_surface(model), []
    curve, equation = surface.forward, equation_of(surface.smiles)
    for expiry in expiries:
        *_, last = so_far = periods[: surface.expiries.index(expiry.years) + 1]
        prices = exp(-curve.rate(expiry.years)) * european(equation, last.prices, expiry, *curve.parts(expiry.years))
        if american:
            splines = [(period.smile.time, period.log_volatility) for period in so_far]
            prices += premiums(curve, splines, last.smile.at_the_money, expiry, 2)
        found.append(np.maximum(prices, expiry.payoffs))
    return found
