"""Heston from an implied surface, by least squares in Black volatility."""

from contextlib import suppress
from functools import lru_cache, partial
from itertools import accumulate, groupby
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from stopwise.arrays import LARGEST_EXPONENT, Array
from stopwise.calibration.tasks import Tasks
from stopwise.executor import OutOfTime
from stopwise.market.black import normalised_black
from stopwise.market.clock import Clock
from stopwise.market.curves import rate_curve
from stopwise.market.forward import AssetForward
from stopwise.market.surface import Smile, expiries, implied_deviations, smiles
from stopwise.models.heston_transform import characteristic, filon_weights
from stopwise.spec import Heston, invalid
from stopwise.spec.calibration import HestonToFit, QuoteFit
from stopwise.spec.surfaces import Surface

TOLERANCE = 0.005
"""By default a quote is met within half a point of volatility, about a bid-offer spread."""
MOST_QUOTES = 10_000
_BOUNDS = {
    "v0": (1e-6, 25),
    "kappa": (1e-3, 100),
    "theta": (1e-6, 25),
    "vol_of_vol": (1e-3, 10),
    "rho": (-0.999, 0.999),
}
"""The box that the least-squares search stays in."""
_STARTS = ((2.0, 0.6, -0.5), (0.5, 0.3, 0.0), (6.0, 1.5, -0.7))
"""Of kappa, vol_of_vol and rho. The later ones are tried only if the first leaves a quote unmet."""
_MOST_TRIALS = 60
"""The evaluations of one least-squares search."""
_LEAST_PRICE = 1e-11
"""Over the forward. Below it the integral's rounding shows, and a price says nothing of its volatility."""
_LEAST_DEVIATION = 1e-5
"""Of a quote: σ√t. Implied deviations are found to about this."""
_QUOTES_IN_A_TASK = 1000
_TASKS_REMEMBERED = 32
"""A task's weights take longer to find than many trials, and 5 MB to keep. Three surfaces of the largest size fit."""


class _Trial(NamedTuple):
    squared_error: float
    parameters: Array
    errors: Array


def fit_heston(
    given: HestonToFit, surface: Surface, clock: Clock, tolerance: float, tasks: Tasks
) -> tuple[Heston, list[QuoteFit]]:
    search = _Search(given, tasks.run(partial(_smiles, given, surface, clock)), tasks)
    found = []
    with suppress(OutOfTime):
        for start in _STARTS:
            found.append(search.least_squares(start))
            agrees = len(found) > 1 and abs(found[-1][0] - found[-2][0]) <= 1e-3 * found[-1][0]
            if np.abs(found[-1].errors).max() <= tolerance or agrees:
                break
    if not search.best:
        raise OutOfTime
    _, parameters, errors = search.best
    misses = iter(errors.tolist())
    fits = [
        QuoteFit.of(
            f"/surface/values/{smile.row}/{column}", smile.time, strike, quoted, quoted + next(misses), tolerance
        )
        for smile in search.smiles
        for column, strike, quoted in zip(smile.columns, smile.strikes, smile.volatilities, strict=True)
    ]
    return Heston(**dict(given) | dict(zip(_BOUNDS, parameters.tolist(), strict=True))), fits


def _smiles(given: HestonToFit, surface: Surface, clock: Clock) -> tuple[Smile, ...]:
    if sum(map(len, surface.values)) > MOST_QUOTES:
        raise invalid("/surface/values", f"The limit is {MOST_QUOTES:,} quotes")
    curves = (rate_curve(getattr(given, name), clock, f"/model/{name}") for name in ("rate", "dividend_yield"))
    forward, times = (
        AssetForward(surface.spot or given.spot, next(curves), next(curves), ()),
        expiries(surface, clock, "/surface"),
    )
    if any(abs(forward.carry(time)) > LARGEST_EXPONENT for time in times):
        raise invalid("/model/rate", "By the surface's last expiry the forward leaves floating point: 0.05 is 5%")
    found = smiles(surface, times, forward, "/surface")
    for smile in found:
        if smile.deviations.min() < _LEAST_DEVIATION:
            pointer = f"/surface/values/{smile.row}/{smile.columns[smile.deviations.argmin()]}"
            raise invalid(pointer, "This volatility is too low for its time: 0.2 is 20%, and null is a hole")
    return found


class _Quotes:
    """The quotes of some expiries, in one row."""

    def __init__(self, smiles: tuple[Smile, ...]) -> None:
        self.times, self._counts = np.array([smile.time for smile in smiles]), [len(smile.strikes) for smile in smiles]
        self.volatilities = np.concatenate([smile.volatilities for smile in smiles])
        self.log_moneyness = np.concatenate([smile.log_moneyness for smile in smiles])
        self._root_times = np.repeat(np.sqrt(self.times), self._counts)

    def prices(self, parameters: Array) -> Array:
        """[set, quote], for parameters [set, parameter]."""
        transforms = characteristic(parameters, self.times)
        weights = np.split(_weights(self.log_moneyness.tobytes()), np.cumsum(self._counts)[:-1])
        integrals = [(transform @ each.T).real for transform, each in zip(transforms, weights, strict=True)]
        return np.exp(-np.abs(self.log_moneyness) / 2) - np.concatenate(integrals, axis=1)

    def errors(self, parameters: Array) -> tuple[Array, Array]:
        """The model's volatilities less the quotes, and its prices' slopes in volatility."""
        prices, quoted = self.prices(parameters[None])[0], self.volatilities * self._root_times
        black = partial(normalised_black, self.log_moneyness)
        floor = np.minimum(black(quoted)[0], _LEAST_PRICE)
        deviations = implied_deviations(black, np.maximum(prices, floor), quoted)
        slopes = black(deviations)[1] * self._root_times
        return deviations / self._root_times - self.volatilities, np.where(prices > _LEAST_PRICE, slopes, np.inf)


@lru_cache(_TASKS_REMEMBERED)
def _weights(log_moneyness: bytes) -> Array:
    """[quote, node]."""
    return filon_weights(np.frombuffer(log_moneyness))


class _Search:
    """For the parameters that are not given. Each trial prices the quotes in tasks."""

    def __init__(self, given: HestonToFit, smiles: tuple[Smile, ...], tasks: Tasks) -> None:
        self.smiles, self._tasks = smiles, tasks
        self.best: _Trial | None = None
        self._held = np.array([getattr(given, name) for name in _BOUNDS], float)
        counts = list(accumulate(len(smile.strikes) for smile in smiles))
        if counts[-1] < len(free := [name for name in _BOUNDS if getattr(given, name) is None]):
            raise invalid("/surface/values", f"It takes at least {len(free)} quotes to find {', '.join(free)}")
        parts = groupby(zip(counts, smiles, strict=True), lambda each: (each[0] - 1) // _QUOTES_IN_A_TASK)
        self._parts = [_Quotes(tuple(smile for _, smile in part)) for _, part in parts]
        self._slopes = np.zeros(0)

    def least_squares(self, start: tuple[float, float, float]) -> _Trial:
        first, last = (smile.at_the_money**2 / smile.time for smile in (self.smiles[0], self.smiles[-1]))
        low, high = np.array(list(_BOUNDS.values())).T
        free = np.isnan(self._held)
        parameters = np.where(free, np.clip([first, start[0], last, *start[1:]], low, high), self._held)

        def errors(trial: Array) -> Array:
            parameters[free] = trial
            return self._try(parameters).errors

        def jacobian(trial: Array) -> Array:
            """The optimiser asks for the Jacobian where it last took the errors, so the slopes found there serve."""
            parameters[free] = trial
            steps = 1e-5 * np.maximum(np.abs(parameters), 0.01)
            sets = np.vstack([parameters, (parameters + np.diag(steps))[free]])
            prices = np.hstack(self._tasks.map(partial(_Quotes.prices, parameters=sets), self._parts))
            return ((prices[1:] - prices[0]) / steps[free, None] / self._slopes).T

        if free.any():
            limits = low[free], high[free]
            options = {"x_scale": "jac", "ftol": 1e-7, "gtol": 1e-13, "max_nfev": _MOST_TRIALS}
            parameters[free] = least_squares(errors, parameters[free], jacobian, limits, **options).x
        return self._try(parameters)

    def _try(self, parameters: Array) -> _Trial:
        parameters = parameters.copy()
        errors, self._slopes = np.hstack(self._tasks.map(partial(_Quotes.errors, parameters=parameters), self._parts))
        trial = _Trial(float(errors @ errors), parameters, errors)
        if not self.best or trial.squared_error < self.best.squared_error:
            self.best = trial
        return trial
