"""Heston from an implied surface, by least squares in Black volatility."""

from functools import cached_property, partial

import numpy as np
from scipy.optimize import least_squares

from stopwise.arrays import Array
from stopwise.market.clock import Clock
from stopwise.market.curves import rate_curve
from stopwise.market.forward import Forward
from stopwise.market.surface import Smile, black, expiries, implied_deviations, smiles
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
_STARTS = ((2.0, 0.6, -0.5), (0.5, 0.3, 0.0), (6.0, 1.5, -0.7))
"""Of kappa, vol_of_vol and rho. The later ones are tried only if the first leaves a quote unmet."""
_MOST_TRIALS = 60
_LEAST_PRICE = 1e-11
"""Over the forward. Below it the integral's rounding shows, and a price says nothing of its volatility."""
_LARGEST_CARRY = 300


def fit_heston(given: HestonToFit, surface: Surface, clock: Clock, tolerance: float) -> tuple[Heston, list[QuoteFit]]:
    quotes = _Quotes(_smiles(given, surface, clock))
    free = [name for name in _BOUNDS if getattr(given, name) is None]
    if len(quotes.volatilities) < len(free):
        raise invalid("/surface/values", f"It takes at least {len(free)} quotes to find {', '.join(free)}")
    found = []
    for start in _STARTS:
        parameters = _least_squares(quotes, given, start)
        errors = quotes.implied(quotes.prices(parameters[None])[0])[0] - quotes.volatilities
        found.append((float(errors @ errors), parameters, errors))
        agrees = len(found) > 1 and abs(found[-1][0] - found[-2][0]) <= 1e-3 * found[-1][0]
        if np.abs(errors).max() <= tolerance or agrees:
            break
    _, parameters, errors = min(found, key=lambda each: each[0])
    misses = iter(errors.tolist())
    fits = [
        QuoteFit.of(
            f"/surface/values/{smile.row}/{column}", smile.time, strike, quoted, quoted + next(misses), tolerance
        )
        for smile in quotes.smiles
        for column, strike, quoted in zip(smile.columns, smile.strikes, smile.volatilities, strict=True)
    ]
    return Heston(**dict(given) | dict(zip(_BOUNDS, parameters.tolist(), strict=True))), fits


def _smiles(given: HestonToFit, surface: Surface, clock: Clock) -> tuple[Smile, ...]:
    if sum(map(len, surface.values)) > MOST_QUOTES:
        raise invalid("/surface/values", f"The limit is {MOST_QUOTES:,} quotes")
    curves = (rate_curve(getattr(given, name), clock, f"/model/{name}") for name in ("rate", "dividend_yield"))
    forward, times = (
        Forward(surface.spot or given.spot, next(curves), next(curves), ()),
        expiries(surface, clock, "/surface"),
    )
    if any(abs(forward.carry(time)) > _LARGEST_CARRY for time in times):
        raise invalid("/model/rate", "By the surface's last expiry the forward leaves floating point: 0.05 is 5%")
    return smiles(surface, times, forward, "/surface")


class _Quotes:
    """All of a surface's quotes in one row."""

    def __init__(self, smiles: tuple[Smile, ...]) -> None:
        self.smiles, self.times = smiles, np.array([smile.time for smile in smiles])
        self.volatilities = np.concatenate([smile.volatilities for smile in smiles])
        self.log_moneyness = np.concatenate([smile.log_moneyness for smile in smiles])
        self._root_times = np.repeat(np.sqrt(self.times), [len(smile.strikes) for smile in smiles])

    def prices(self, parameters: Array) -> Array:
        """[set, quote], for parameters [set, parameter]."""
        transforms = characteristic(parameters, self.times)
        integrals = [(transform @ weights).real for transform, weights in zip(transforms, self._weights, strict=True)]
        return np.exp(-np.abs(self.log_moneyness) / 2) - np.concatenate(integrals, axis=1)

    def implied(self, prices: Array) -> tuple[Array, Array]:
        """The volatilities that give these prices, and the prices' slopes in them."""
        quoted = self.volatilities * self._root_times
        floor = np.minimum(black(self.log_moneyness, quoted)[0], _LEAST_PRICE)
        deviations = implied_deviations(partial(black, self.log_moneyness), np.maximum(prices, floor), quoted)
        slopes = black(self.log_moneyness, deviations)[1] * self._root_times
        return deviations / self._root_times, np.where(prices > _LEAST_PRICE, slopes, np.inf)

    @cached_property
    def _weights(self) -> list[Array]:
        """[node, strike] by expiry."""
        weights = filon_weights(self.log_moneyness)
        return [each.T for each in np.split(weights, np.cumsum([len(smile.strikes) for smile in self.smiles])[:-1])]


def _least_squares(quotes: _Quotes, given: HestonToFit, start: tuple[float, float, float]) -> Array:
    """All five parameters, with those that were given held."""
    first, last = (smile.at_the_money**2 / smile.time for smile in (quotes.smiles[0], quotes.smiles[-1]))
    low, high = np.array(list(_BOUNDS.values())).T
    held = np.array([getattr(given, name) for name in _BOUNDS], float)
    free = np.isnan(held)
    parameters = np.where(free, np.clip([first, start[0], last, *start[1:]], low, high), held)
    slopes = np.zeros(0)

    def errors(trial: Array) -> Array:
        nonlocal slopes
        parameters[free] = trial
        volatilities, slopes = quotes.implied(quotes.prices(parameters[None])[0])
        return volatilities - quotes.volatilities

    def jacobian(trial: Array) -> Array:
        """It is asked for where the errors last were, so their slopes serve."""
        parameters[free] = trial
        steps = 1e-5 * np.maximum(np.abs(parameters), 0.01)
        prices = quotes.prices(np.vstack([parameters, (parameters + np.diag(steps))[free]]))
        return ((prices[1:] - prices[0]) / steps[free, None] / slopes).T

    if free.any():
        limits = low[free], high[free]
        options = {"x_scale": "jac", "ftol": 1e-7, "gtol": 1e-13, "max_nfev": _MOST_TRIALS}
        parameters[free] = least_squares(errors, parameters[free], jacobian, limits, **options).x
    return parameters
