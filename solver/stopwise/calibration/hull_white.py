"""Hull-White from swaptions: the steps of its volatility, and if it is left out, its mean reversion."""

from math import inf

from scipy.optimize import minimize_scalar

from stopwise.market.clock import Clock
from stopwise.market.curves import rate_curve
from stopwise.market.swaption_calibration import Expiry, bootstrap, by_expiry
from stopwise.spec import HullWhite, InvalidRequest, SwaptionQuote, invalid
from stopwise.spec.calibration import HullWhiteToFit, QuoteFit

_FASTEST_REVERSION = 1.0
"""Per year. Markets imply a few hundredths."""
_DIFFERENT_LENGTH = 0.1
"""In years."""


def fit_hull_white(
    given: HullWhiteToFit, quotes: list[SwaptionQuote], clock: Clock, tolerance: float, nearest: bool
) -> tuple[HullWhite, list[QuoteFit]]:
    rate = rate_curve(given.rate, clock, "/model/rate")
    forward_rate = None if given.forward_rate is None else rate_curve(given.forward_rate, clock, "/model/forward_rate")
    expiries = by_expiry(quotes, rate, forward_rate, clock, "/swaptions")
    reversion = _reversion(expiries) if given.mean_reversion is None else given.mean_reversion
    found = bootstrap(expiries, reversion)
    if not nearest:
        found.refuse_too_low(tolerance)
    fits = {
        each.pointer: QuoteFit.of(each.pointer, each.expiry, each.strike, each.volatility, fitted, tolerance)
        for each, fitted in found.fitted.items()
    }
    model = HullWhite.model_validate(dict(given) | {"mean_reversion": reversion, "volatility": found.volatility})
    return model, [fits[f"/swaptions/{index}"] for index in range(len(quotes))]


def _reversion(expiries: list[Expiry]) -> float:
    """It sets how much less a long swap's rate moves than a short one's, so it shows between quotes of one expiry."""
    lengths = ([float(each.years[-1]) for each in expiry.swaptions] for expiry in expiries)
    if all(max(each) - min(each) < _DIFFERENT_LENGTH for each in lengths):
        detail = "The steps meet these quotes at any mean reversion: give it, or quote two swap lengths at one expiry"
        raise invalid("/model/mean_reversion", detail)

    def squared_error(reversion: float) -> float:
        try:
            fitted = bootstrap(expiries, reversion).fitted
        except InvalidRequest:  # a quote is out of reach at this trial
            return inf
        return sum((volatility - each.volatility) ** 2 for each, volatility in fitted.items())

    return float(minimize_scalar(squared_error, bounds=(0, _FASTEST_REVERSION), options={"xatol": 1e-7}).x)
