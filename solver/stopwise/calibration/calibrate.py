"""The library's entry point for calibration."""

import time
from collections.abc import Mapping
from math import sqrt
from typing import Any

from stopwise.calibration import heston
from stopwise.calibration.hull_white import fit_hull_white
from stopwise.market import swaption_calibration
from stopwise.market.request_times import clock_of, time_report
from stopwise.spec import CalibrationRequest, CalibrationResult, Heston, HullWhite, invalid, parse
from stopwise.spec.calibration import HullWhiteToFit

_MOST_NAMED = 10


def calibrate(request: CalibrationRequest | Mapping[str, Any]) -> CalibrationResult:
    """Finds the fields that the request's model leaves out, from its quotes. Raises `InvalidRequest`."""
    began = time.monotonic()
    request = parse(CalibrationRequest, request)
    clock, given = clock_of(request), request.model
    model: HullWhite | Heston
    if isinstance(given, HullWhiteToFit) and request.swaptions and not request.surface:
        tolerance = request.tolerance or swaption_calibration.TOLERANCE
        model, quotes = fit_hull_white(given, request.swaptions, clock, tolerance, request.fit)
    elif not isinstance(given, HullWhiteToFit) and request.surface and not request.swaptions:
        model, quotes = heston.fit_heston(given, request.surface, clock, request.tolerance or heston.TOLERANCE)
    else:
        wanted, other = ("swaptions", "surface") if given.type == "hull_white" else ("surface", "swaptions")
        pointer = other if getattr(request, other) else wanted
        raise invalid(f"/{pointer}", f"A `{given.type}` model is calibrated to `{wanted}`, and takes no `{other}`")
    missed = sorted((each for each in quotes if not each.met), key=lambda each: -abs(each.error))
    warnings = [swaption_calibration.unmet(each.pointer, each.fitted, each.quoted) for each in missed[:_MOST_NAMED]]
    if len(missed) > _MOST_NAMED:
        warnings.append(f"{len(missed) - _MOST_NAMED} more quotes are missed by less: see `met` in `quotes`.")
    return CalibrationResult(
        model=model,
        quotes=quotes,
        worst_error=max(abs(each.error) for each in quotes),
        root_mean_square_error=sqrt(sum(each.error**2 for each in quotes) / len(quotes)),
        converged=not missed,
        warnings=[*time_report(request, clock).warnings, *warnings],
        seconds=time.monotonic() - began,
    )
