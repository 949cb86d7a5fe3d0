"""The library's entry point for calibration."""

import time
from collections.abc import Mapping
from functools import partial
from math import sqrt
from typing import Any

import numpy as np

from stopwise.calibration import heston, market_model
from stopwise.calibration.hull_white import fit_hull_white
from stopwise.calibration.tasks import Tasks
from stopwise.executor import Executor, InProcess, OutOfTime
from stopwise.market import swaption_calibration
from stopwise.market.clock import Clock
from stopwise.market.request_times import clock_of, time_report
from stopwise.outputs.provenance import provenance
from stopwise.spec import CalibrationRequest, CalibrationResult, Heston, HullWhite, MarketModel, invalid, parse
from stopwise.spec.calibration import HestonToFit, HullWhiteToFit, MarketModelToFit, QuoteFit
from stopwise.spec.errors import numerical_failures

_MOST_NAMED = 10
"""The missed quotes that get a warning each. One more warning counts the rest."""


def calibrate(request: CalibrationRequest | Mapping[str, Any], executor: Executor | None = None) -> CalibrationResult:
    """Finds the fields that the request's model leaves out, from its quotes. Raises `InvalidRequest`.

    The result is the same on any executor, unless `max_seconds` cuts it short.
    """
    began = time.monotonic()
    request = parse(CalibrationRequest, request)
    seconds = request.solver.max_seconds
    tasks = Tasks(executor or InProcess(), began + seconds)
    try:
        with numerical_failures(), np.errstate(all="ignore"):
            clock, most_dates, of_times = tasks.run(partial(_times, request))
            model, quotes = _fit(request, clock, most_dates, tasks)
    except OutOfTime:
        raise invalid("/solver/max_seconds", f"max_seconds, {seconds:g}, passed before there was any model") from None
    for each in quotes:
        if not np.isfinite(each.error):
            raise invalid(each.pointer, "The model's price of this quote left floating point: a number is too extreme")
    missed = sorted((each for each in quotes if not each.met), key=lambda each: -abs(each.error))
    warnings = [swaption_calibration.unmet(each.pointer, each.fitted, each.quoted) for each in missed[:_MOST_NAMED]]
    if len(missed) > _MOST_NAMED:
        warnings.append(f"{len(missed) - _MOST_NAMED} more quotes are missed by less: see `met` in `quotes`.")
    if tasks.out_of_time:
        warnings.insert(0, f"max_seconds, {seconds:g}, passed before the search had ended: this is its best model.")
    return CalibrationResult(
        model=model,
        quotes=quotes,
        worst_error=max(abs(each.error) for each in quotes),
        root_mean_square_error=sqrt(sum(each.error**2 for each in quotes) / len(quotes)),
        converged=not missed and not tasks.out_of_time,
        warnings=[*of_times, *warnings],
        seconds=time.monotonic() - began,
        provenance=provenance(request),
    )


def _times(request: CalibrationRequest) -> tuple[Clock, int, tuple[str, ...]]:
    """The clock, the length of the longest schedule, and the warnings."""
    clock = clock_of(request)
    report = time_report(request, clock)
    return clock, max(map(len, report.year_fractions.values()), default=0), report.warnings


def _fit(
    request: CalibrationRequest, clock: Clock, most_dates: int, tasks: Tasks
) -> tuple[HullWhite | MarketModel | Heston, list[QuoteFit]]:
    given = request.model
    if isinstance(given, HullWhiteToFit) and request.swaptions and not request.surface:
        return fit_hull_white(request, clock, most_dates, request.tolerance or swaption_calibration.TOLERANCE, tasks)
    if isinstance(given, MarketModelToFit) and request.swaptions and not request.surface:
        tolerance = request.tolerance or market_model.TOLERANCE
        return market_model.fit_market_model(request, clock, most_dates, tolerance, tasks)
    if isinstance(given, HestonToFit) and request.surface and not request.swaptions:
        return heston.fit_heston(given, request.surface, clock, request.tolerance or heston.TOLERANCE, tasks)
    wanted, other = ("swaptions", "surface") if given.type != "heston" else ("surface", "swaptions")
    pointer = other if getattr(request, other) else wanted
    raise invalid(f"/{pointer}", f"A `{given.type}` model is calibrated to `{wanted}`, and takes no `{other}`")
