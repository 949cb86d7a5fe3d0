"""Hull-White from swaptions: the steps of its volatility, and if it is left out, its mean reversion."""

from contextlib import suppress
from math import inf

from scipy.optimize import minimize_scalar

from stopwise.calibration.swaptions import in_tasks_of, read_swaptions
from stopwise.calibration.tasks import Tasks
from stopwise.calibration.two_factors import fit_two_factors
from stopwise.executor import OutOfTime
from stopwise.market.clock import Clock
from stopwise.market.swaption_calibration import Bootstrap, Map, QuotedExpiry, bootstrap
from stopwise.spec import CalibrationRequest, HullWhite, InvalidRequest, invalid
from stopwise.spec.calibration import HullWhiteToFit, QuoteFit

_FASTEST_REVERSION = 1.0
"""Per year. Markets imply a few hundredths."""
_DIFFERENT_LENGTH = 0.1
"""In years."""


def fit_hull_white(
    request: CalibrationRequest, clock: Clock, most_dates: int, tolerance: float, tasks: Tasks
) -> tuple[HullWhite, list[QuoteFit]]:
    """`most_dates` is the length of the longest schedule."""
    given, quotes = request.model, request.swaptions
    assert isinstance(given, HullWhiteToFit)
    assert quotes
    in_tasks = in_tasks_of(tasks, most_dates)
    expiries, order = read_swaptions(quotes, given.rate, given.forward_rate, clock, tasks, in_tasks)
    reversion, factors = given.mean_reversion, 1 + isinstance(given.mean_reversion, list)
    if reversion is not None and given.factors not in (None, factors):
        raise invalid("/model/mean_reversion", "Give one for each of the `factors`")
    if isinstance(reversion, list) or (reversion is None and given.factors == 2):
        both, fitted = fit_two_factors(expiries, reversion, tasks, in_tasks)
        fields = both.fields(expiries)
    else:
        if reversion is None:
            reversion, found = _best_reversion(expiries, in_tasks)
        else:
            found = bootstrap(expiries, reversion, in_tasks)
        if not request.fit and not tasks.out_of_time:  # a later trial might have met them
            found.refuse_too_low(tolerance)
        fields, fitted = {"mean_reversion": reversion, "volatility": found.volatility}, found.fitted
    fits = {
        each.pointer: QuoteFit.of(each.pointer, each.expiry, each.strike, each.volatility, volatility, tolerance)
        for each, volatility in fitted.items()
    }
    curves = {name: each for name, each in given if name in ("type", "rate", "forward_rate")}
    return HullWhite.model_validate(curves | fields), [fits[pointer] for pointer in order]


def _best_reversion(expiries: list[QuotedExpiry], map: Map) -> tuple[float, Bootstrap]:
    """Reversion makes a long swap's rate move less than a short one's, so it shows between quotes of one expiry."""
    lengths = ([float(each.years[-1]) for each in expiry.swaptions] for expiry in expiries)
    if all(max(each) - min(each) < _DIFFERENT_LENGTH for each in lengths):
        detail = "The steps meet these quotes at any mean reversion: give it, or quote two swap lengths at one expiry"
        raise invalid("/model/mean_reversion", detail)

    trials: dict[float, tuple[float, Bootstrap]] = {}  # the squared error and the steps, by mean reversion

    def squared_error(reversion: float) -> float:
        try:
            found = bootstrap(expiries, reversion, map)
        except InvalidRequest:  # a quote is out of reach at this trial
            return inf
        error = sum((volatility - each.volatility) ** 2 for each, volatility in found.fitted.items())
        trials[float(reversion)] = error, found
        return error

    with suppress(OutOfTime):
        minimize_scalar(squared_error, bounds=(0, _FASTEST_REVERSION), options={"xatol": 1e-7})
    if not trials:  # the slowest reversion reaches the most, so it names the quote at fault; or the time is up
        return 0.0, bootstrap(expiries, 0.0, map)
    best = min(trials, key=lambda reversion: trials[reversion][0])
    return best, trials[best][1]
