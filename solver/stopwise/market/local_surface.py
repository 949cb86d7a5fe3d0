"""One asset's local volatility, as a function of the time and the spot."""

from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise
from math import sqrt

import numpy as np

from stopwise.arrays import TINY, Array
from stopwise.market.curves import Accrual
from stopwise.market.forward import AssetForward
from stopwise.market.surface import Smile
from stopwise.market.surface_calibration import SurfacePeriod, calibrated_periods
from stopwise.spec import Curve, InvalidRequest, SurfaceFit, invalid
from stopwise.spec.surfaces import Surface

_LEAST_SHARE = 0.01
"""Keeps a shift well above the calibration's own noise, where two expiries have nearly the same variance."""


@dataclass(frozen=True)
class LocalSurface:
    """The spot is D(t) + A(t) X(t), as in `AssetForward`, and X has a volatility for each period. The last goes on."""

    given: Surface
    forward: AssetForward
    smiles: tuple[Smile, ...]
    pointer: str

    @cached_property
    def periods(self) -> tuple[SurfacePeriod, ...]:
        """Raises `InvalidRequest` on arbitrage. Calibrating loads Numba, so only a task or a check may ask."""
        periods = calibrated_periods(self.smiles, self.given.fit)
        if not periods[-1].met and not self.given.fit:
            raise _refusal(periods, self.given, self.pointer)
        return periods

    @cached_property
    def expiries(self) -> list[float]:
        return [smile.time for smile in self.smiles]

    @cached_property
    def variance(self) -> Accrual:
        """The total implied variance at the money."""
        totals = np.maximum.accumulate([smile.at_the_money**2 for smile in self.smiles])
        return Accrual((0.0, *self.expiries), (0.0, *totals.tolist()))

    @property
    def least_volatility(self) -> float:
        return min(min(smile.volatilities) for smile in self.smiles)

    @property
    def pillars(self) -> Curve:
        """For each expiry, the level that a shift of its quotes is sized by.

        Shifting them by a share of it moves the variance of the periods before and after by at most twice that share.
        """
        totals, levels = np.array(self.variance.totals), [self.least_volatility] * len(self.given.times)
        between = np.diff(totals, append=np.inf)
        shares = np.maximum(np.minimum(between[:-1], between[1:]) / totals[1:], _LEAST_SHARE)
        for smile, share in zip(self.smiles, shares.tolist(), strict=True):
            levels[smile.row] = share * min(smile.volatilities)
        return Curve(times=self.given.times, values=levels)

    def next_expiry(self, time: float) -> int:
        """The index of the first expiry after this time, or else of the last."""
        return min(bisect_right(self.expiries, time), len(self.smiles) - 1)

    def period(self, time: float) -> SurfacePeriod:
        return self.periods[self.next_expiry(time)]

    def volatility(self, time: float, spots: Array) -> Array:
        """Of the spot itself. The part of it that is dividends to come has none."""
        return self.volatilities([time], spots.ravel()).reshape(spots.shape)

    def volatilities(self, times: list[float], spots: Array) -> Array:
        """The local volatilities, as [time, spot]."""
        cash, scales = np.array([self.forward.parts(time) for time in times]).T[..., None]
        risky, first = np.maximum(spots - cash, TINY), 0
        logs = np.log(risky) - np.log(scales)
        for period, within in groupby(times, self.period):
            rows = slice(first, first := first + len([*within]))
            logs[rows] = period.log_volatility(logs[rows])
        return np.asarray(np.exp(logs) * risky / np.maximum(spots, risky))

    def travelled(self, time: float, deviations: float, drag: float) -> float:
        """ln X by then, on the likeliest path that far out, which shares its shock among the periods by their variance.

        `drag` lowers the drift of the Brownian motion.
        """
        from stopwise.market.surface_kernels import travelled  # loads Numba

        reached, total = 0.0, self.variance(time)
        for start, end in pairwise([0.0, *(expiry for expiry in self.expiries[:-1] if expiry < time), time]):
            years, spline = end - start, self.period(start).log_volatility
            move = deviations * sqrt(max(self.variance.between(start, end), 0) / total * years) - drag * years
            reached = travelled(spline.knots, spline.pieces, reached, move, years)
        return reached

    def report(self) -> SurfaceFit:
        period = max(self.periods, key=lambda period: np.abs(period.errors).max())
        worst, smile = np.abs(period.errors).argmax(), period.smile
        return SurfaceFit(
            worst_error=float(period.errors[worst]),
            time=smile.time,
            strike=smile.strikes[worst],
            worthless_quotes=sum(int((~period.priced).sum()) for period in self.periods),
        )


def _refusal(periods: tuple[SurfacePeriod, ...], surface: Surface, pointer: str) -> InvalidRequest:
    """Names the quote that the last period misses by most, and the trade that shows why."""
    smile, errors = periods[-1].smile, periods[-1].errors
    worst = int(np.abs(errors).argmax())
    strikes = np.exp(smile.log_strikes)
    calls = smile.prices(smile.deviations)[0] * np.sqrt(strikes) + np.maximum(1 - strikes, 0)
    # Call prices are convex in the strike, from 1 at 0, and fall with it.
    slopes = np.diff(calls, prepend=1) / np.diff(strikes, prepend=0)
    if np.diff(slopes, append=0)[max(worst - 1, 0) : worst + 2].min() < 0:
        cause = "A butterfly or a spread with its neighbours has a price below 0"
    elif len(periods) > 1 and errors[worst] > 0:
        earlier = surface.times[periods[-2].smile.row]
        cause = f"It leaves no variance to come after the expiry {earlier}, as in a calendar spread priced below 0"
    else:
        cause = "A butterfly or a calendar spread there is worth next to nothing, or less"
    return invalid(
        f"{pointer}/values/{smile.row}/{smile.columns[worst]}",
        f"The surface has arbitrage at expiry {surface.times[smile.row]} and strike {smile.strikes[worst]:g}, quoted "
        f"at {smile.volatilities[worst]:g}. {cause}. The best fit misses it by {abs(errors[worst]) * 1e4:.0f} basis "
        "points: correct the quote, make it null, or set `fit` to smooth over it",
    )
