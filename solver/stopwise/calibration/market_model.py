"""The market model from swaptions, in Rebonato's parametric forms and by his approximation.

A forward that fixes in τ years has the volatility (a + b τ) exp(-c τ) + d, and two have the correlation
exp(-β |τ - τ'|), cut down to its largest principal components. With its weights on the forwards frozen at today's, a
displaced swap rate is lognormal, so each swaption has Black's price.
"""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from math import inf, sqrt

import numpy as np
from scipy.optimize import least_squares

from stopwise import spec
from stopwise.arrays import Array
from stopwise.calibration.swaptions import in_tasks_of, read_swaptions
from stopwise.calibration.tasks import Tasks
from stopwise.executor import OutOfTime
from stopwise.market.black import normalised_black
from stopwise.market.clock import SAME_TIME, Clock
from stopwise.market.european_swaptions import EuropeanSwaption
from stopwise.market.roots import implied_volatility
from stopwise.models.market_model import MarketModel
from stopwise.spec import invalid
from stopwise.spec.calibration import MarketModelToFit, QuoteFit

TOLERANCE = 5e-4
"""Five parameters meet a market's matrix to a few basis points."""
_LEAST, _MOST = (1e-4, -2, 0.01, 1e-4, 1e-3), (2, 2, 5, 2, 2)
"""Of a + d, b, c, d and β."""


@dataclass(frozen=True)
class _Quotes:
    weights: Array
    """[quote, forward]: the slope of the displaced swap rate's logarithm by each displaced forward's."""
    years: Array
    """[quote, period]: how much of each period passes before the expiry."""
    fixings: Array
    """τ for each number of whole periods, as seen from the middle of the current one."""
    factors: int

    def loadings(self, parameters: Array) -> Array:
        """[whole periods until a forward fixes, factor]."""
        (opening, b, c, d, decay), years = parameters, self.fixings
        values, vectors = np.linalg.eigh(np.exp(-decay * np.abs(years[:, None] - years)))
        largest = (vectors * np.sqrt(np.maximum(values, 0)))[:, ::-1][:, : self.factors]
        largest *= np.where(largest[0] < 0, -1, 1) / np.linalg.norm(largest, axis=1, keepdims=True)
        return np.asarray(((opening - d + b * years) * np.exp(-c * years) + d)[:, None] * largest)

    def deviations(self, parameters: Array) -> Array:
        """Of each displaced swap rate's logarithm at its expiry."""
        loadings, variances = self.loadings(parameters), np.zeros(len(self.weights))
        for period in np.flatnonzero(self.years.any(0)).tolist():
            live = self.weights[:, period + 1 :]
            variances += self.years[:, period] * np.square(live @ loadings[: live.shape[1]]).sum(1)
        return np.sqrt(variances)


def fit_market_model(
    request: spec.CalibrationRequest, clock: Clock, most_dates: int, tolerance: float, tasks: Tasks
) -> tuple[spec.MarketModel, list[QuoteFit]]:
    """`most_dates` is the length of the longest schedule."""
    given = request.model
    assert isinstance(given, MarketModelToFit)
    assert request.swaptions
    expiries, order = read_swaptions(request.swaptions, given.rate, None, clock, tasks, in_tasks_of(tasks, most_dates))
    by_pointer = {each.pointer: each for expiry in expiries for each in expiry.swaptions}
    swaptions = [by_pointer[pointer] for pointer in order]
    known = {name: value for name, value in given if name != "factors"}
    quotes, quoted = tasks.run(
        partial(_read, spec.MarketModel(**known, volatility=[[0]]), given.factors, swaptions, clock)
    )
    to_normal = np.array([(each.forward + given.displacement) / sqrt(each.expiry) for each in swaptions])
    trials: list[tuple[float, Array, Array]] = []

    def errors(parameters: Array) -> Array:
        deviations = tasks.run(partial(quotes.deviations, parameters))
        found = to_normal * (deviations - quoted)
        trials.append((float(np.linalg.norm(found)), parameters.copy(), deviations))
        return found / TOLERANCE

    level = min(float(np.mean(quoted / np.sqrt(quotes.years.sum(1)))), 1.0)
    start = np.clip([level, level / 5, 0.5, level, 0.1], _LEAST, _MOST)
    errors(start)
    with suppress(OutOfTime):
        least_squares(errors, start, bounds=(_LEAST, _MOST), x_scale="jac", max_nfev=60)
    _, best, deviations = min(trials, key=lambda trial: trial[0])
    prices = map(partial(EuropeanSwaption.black, shift=given.displacement), swaptions, deviations.tolist())
    model = spec.MarketModel(**known, volatility=quotes.loadings(best).T.round(8).tolist())
    return model, [
        QuoteFit.of(each.pointer, each.expiry, each.strike, each.volatility, each.implied(price), tolerance)
        for each, price in zip(swaptions, prices, strict=True)
    ]


def _read(
    given: spec.MarketModel, factors: int, swaptions: list[EuropeanSwaption], clock: Clock
) -> tuple[_Quotes, Array]:
    """With the deviation that each quote comes to."""
    model, weights, quoted = MarketModel(given, clock), [], []
    starts, lengths = model.tenor[:-1], np.diff(model.tenor)
    for each in swaptions:
        dates, level = each.expiry + each.years, each.forward + given.displacement
        if dates[-1] > model.tenor[-1] + SAME_TIME:
            raise invalid(each.pointer, "This swap ends after the last date of the model's `schedule`")
        # A flow is discounted by each period up to its date, and the swap is struck at its own rate.
        exposures = each.struck(each.forward).values @ np.clip((dates[:, None] - starts) / lengths, 0, 1)
        weights.append(-exposures * model.start / (model.start + model.rest) / (each.annuity * level))
        quoted.append(_deviation(given.displacement, each))
    years = np.clip(np.array([[each.expiry] for each in swaptions]) - starts, 0, lengths)
    fixings = (np.arange(max(len(lengths) - 1, 1)) + 0.5) * lengths.mean()
    return _Quotes(np.array(weights), years, fixings, factors), np.array(quoted)


def _deviation(displacement: float, swaption: EuropeanSwaption) -> float:
    """The deviation at which Black's price is the quoted one."""
    price, level = swaption.bachelier(swaption.volatility), min(swaption.forward, swaption.strike) + displacement
    guess = swaption.volatility * sqrt(swaption.expiry) / level if level > 0 else 0.0
    forward, strike = swaption.forward + displacement, swaption.strike + displacement

    def price_and_vega(deviation: float) -> tuple[float, float]:
        value, slope = normalised_black(np.log(forward / strike), deviation)
        unit = swaption.annuity * sqrt(forward * strike)
        return unit * float(value), unit * float(slope)

    if not 0 < (found := guess and implied_volatility(price_and_vega, price, guess)) < inf:
        raise invalid(swaption.pointer, "No lognormal rate gives this quote: raise the model's `displacement`")
    return found
