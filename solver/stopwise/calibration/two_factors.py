"""Two Gaussian factors from swaptions: their correlation, the ratio of their volatilities, and steps that scale both.

To first order a swap rate is linear in the factors, so its normal volatility is √(g · y g / T), with g its slopes and y
the factors' covariance at the expiry. Least squares runs on that, which is cheap. Each quote's ratio of the exact
volatility to that one hardly depends on the parameters, so a few rounds with those ratios held reach the exact fit.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.optimize import least_squares
from scipy.special import exprel

from stopwise.arrays import Array
from stopwise.calibration.tasks import Tasks
from stopwise.executor import OutOfTime
from stopwise.market.durations import bond_duration
from stopwise.market.european_swaptions import EuropeanSwaption
from stopwise.market.swaption_calibration import Map, QuotedExpiry
from stopwise.spec import Curve, invalid
from stopwise.spec.cubes import MAX_AXIS

_STARTS = (0.03, 0.5, 1.0, -0.7), (0.01, 0.15, 0.7, -0.9), (0.1, 1.5, 1.5, -0.3)
"""Of the two mean reversions, the ratio and the correlation. The squared error has more than one dip."""
_LOWEST, _HIGHEST = (0.0, 0.0, 0.0, -0.999), (3.0, 3.0, 20.0, 0.999)
"""The bounds of the two mean reversions, the ratio and the correlation."""
_LARGEST_STEP = 0.5
"""The bound of each of the first factor's volatilities."""
_ROUNDS, _MOST_EVALUATIONS = 5, 60
"""The rounds that find the exact volatilities, and the evaluations of one least-squares search."""
_POINTS, _WEIGHTS = hermegauss(7)
"""Gauss and Hermite's rule, across the direction that moves a swap."""
_MOST_FLOWS = 200_000
"""Quotes times the dates of the longest swap, which keeps a task short."""


@dataclass(frozen=True)
class TwoFactors:
    """`shape` is as in `_STARTS`, and `steps` are the first factor's volatilities up to each of `times`."""

    times: Array
    shape: Array
    steps: Array

    def covariances(self) -> Array:
        """[expiry, factor, factor]."""
        (*reversions, ratio, correlation), years = self.shape, np.diff(self.times, prepend=0)
        speeds, ages = np.add.outer(reversions, reversions), np.subtract.outer(self.times, self.times)
        added = (self.steps**2 * years)[:, None, None] * exprel(-speeds * years[:, None, None])
        decays = (ages >= 0)[..., None, None] * np.exp(-speeds * ages.clip(0)[..., None, None])
        return (decays * added).sum(axis=1) * [[1, correlation * ratio], [correlation * ratio, ratio**2]]

    def fields(self, expiries: list[QuotedExpiry]) -> dict[str, object]:
        """Of a `hull_white` model."""
        *reversions, ratio, correlation = self.shape.tolist()
        times = [expiry.given for expiry in expiries]
        steps = [Curve(times=times, values=(scale * self.steps).tolist()) for scale in (1, ratio)]
        return {"mean_reversion": reversions, "volatility": steps, "correlation": correlation}


@dataclass(frozen=True)
class _Quotes:
    swaptions: list[EuropeanSwaption]
    places: Array
    """The index of each swaption's expiry."""
    held: list[float]
    """The mean reversions, if they are given."""

    @cached_property
    def _flows(self) -> Array:
        """The years to each flow, and its value over the annuity at the money: each as [quote, date]."""
        flows = np.zeros((2, len(self.swaptions), max(len(each.years) for each in self.swaptions)))
        for row, each in enumerate(self.swaptions):
            flows[:, row, : len(each.years)] = each.years, each.struck(each.forward).values / each.annuity
        return flows

    def volatilities(self, model: TwoFactors, slopes: dict[float, Array]) -> Array:
        """To first order. `slopes` keeps those of each mean reversion."""
        years, values = self._flows
        for reversion in set(model.shape[:2]) - set(slopes):
            slopes[reversion] = np.vecdot(values, bond_duration(reversion, years))
        both = np.transpose([slopes[each] for each in model.shape[:2]])
        variances = np.einsum("qi,qij,qj->q", both, model.covariances()[self.places], both)
        return np.sqrt(variances.clip(0) / model.times[self.places])

    def searched(self, ratios: Array, start: TwoFactors) -> tuple[float, TwoFactors, Array]:
        """From there: the squared error, the model, and its volatilities to first order."""
        first, quoted, slopes = len(self.held), [each.volatility for each in self.swaptions], dict[float, Array]()

        def model_of(free: Array) -> TwoFactors:
            whole = np.append(self.held, free)
            return replace(start, shape=whole[:4], steps=whole[4:])

        def errors(free: Array) -> Array:
            return 1e4 * (ratios * self.volatilities(model_of(free), slopes) - quoted)

        low, high = (
            np.append(x, np.full(len(start.steps), y))[first:] for x, y in ((_LOWEST, 0), (_HIGHEST, _LARGEST_STEP))
        )
        guess = np.append(start.shape, start.steps)[first:].clip(low, high)
        found = least_squares(errors, guess, bounds=(low, high), x_scale="jac", max_nfev=_MOST_EVALUATIONS)
        return found.cost, model_of(found.x), self.volatilities(model_of(found.x), slopes)


def fit_two_factors(
    expiries: list[QuotedExpiry], reversions: list[float] | None, tasks: Tasks, map: Map
) -> tuple[TwoFactors, dict[EuropeanSwaption, float]]:
    """With the normal volatility that the model gives each quote."""
    swaptions = [each for expiry in expiries for each in expiry.swaptions]
    _check(expiries, swaptions, reversions)
    places = np.repeat(np.arange(len(expiries)), [len(expiry.swaptions) for expiry in expiries])
    quotes, times = _Quotes(swaptions, places, reversions or []), np.array([expiry.time for expiry in expiries])
    steps = np.array([expiry.swaptions[0].volatility for expiry in expiries])
    starts, ratios = [TwoFactors(times, np.array(each), steps) for each in _STARTS], np.ones(len(swaptions))
    best = None
    with suppress(OutOfTime):
        for _ in range(_ROUNDS):
            _, model, rough = min(tasks.map(partial(quotes.searched, ratios), starts), key=lambda found: found[0])
            exact = [
                *map(partial(_volatility, model.shape[:2]), [*zip(swaptions, model.covariances()[places], strict=True)])
            ]
            best, starts = (model, dict(zip(swaptions, exact, strict=True))), [model]
            ratios = np.divide(exact, rough, out=np.ones(len(rough)), where=rough > 0)
    if not best:
        raise OutOfTime
    return best


def _check(expiries: list[QuotedExpiry], swaptions: list[EuropeanSwaption], reversions: list[float] | None) -> None:
    if len(swaptions) < (needed := len(expiries) + (2 if reversions else 4)):
        raise invalid(
            "/swaptions", f"Two factors need {needed} quotes or more here: quote several swaps at each expiry"
        )
    if len(expiries) > MAX_AXIS or len(swaptions) * max(len(each.years) for each in swaptions) > _MOST_FLOWS:
        limits = f"{MAX_AXIS} expiries, and {_MOST_FLOWS:,} for the quotes times the longest swap's dates"
        raise invalid("/swaptions", f"With two factors the limits are {limits}")


def _volatility(reversions: Array, quote: tuple[EuropeanSwaption, Array]) -> float:
    """Exactly: by Jamshidian's formula along the direction that moves the swap, and by quadrature across it."""
    swaption, covariance = quote
    variances, axes = np.linalg.eigh(covariance)
    loadings = bond_duration(reversions[:, None], swaption.years).T @ axes * np.sqrt(variances.clip(0))
    if not (slopes := -swaption.struck(swaption.forward).values @ loadings).any():
        return 0.0
    cosine, sine = slopes / np.hypot(*slopes)
    along, across = loadings @ [cosine, sine], loadings @ [-sine, cosine]
    given_across = (replace(swaption, values=swaption.values * np.exp(-across * (z + across / 2))) for z in _POINTS)
    return swaption.implied(float(np.average([each.jamshidian(along) for each in given_across], weights=_WEIGHTS)))
