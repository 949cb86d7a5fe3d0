"""How much a short request asks to have written, found before anything is built from it."""

from collections.abc import Iterator
from typing import Any

from pydantic_core import to_json

from stopwise.market.clock import Clock
from stopwise.market.request_times import time_fields
from stopwise.market.schedules import tenor_years
from stopwise.spec import CalibrationRequest, ChainRequest, EvenSchedule, Request, TenorSchedule
from stopwise.spec.base import MAX_DATES

# Bytes of JSON: for one number, for a result with no outputs, and for one date of each report.
NUMBER_BYTES, RESULT_BYTES, EXERCISE_DATE_BYTES, EXPOSURE_DATE_BYTES = 20, 1500, 120, 250


def schedules(request: Request | CalibrationRequest) -> Iterator[tuple[str, int]]:
    """The pointer of each field that holds times, and about how many."""
    clock = Clock(request.valuation_date, request.day_count)
    for pointer, _, given in time_fields(request):
        if isinstance(given, TenorSchedule):
            years = clock.fraction(given.end, pointer) - clock.fraction(given.start or 0.0, pointer)
            yield pointer, min(max(round(years / tenor_years(given.every)), 1), MAX_DATES)
        else:
            yield pointer, given.count if isinstance(given, EvenSchedule) else len(given)


def repeated_bytes(request: Request | CalibrationRequest | ChainRequest) -> int:
    """What is given once and written many times: a schedule as its times, and a chain's one value for all its rows."""
    if not isinstance(request, ChainRequest):
        return NUMBER_BYTES * sum(count for _, count in schedules(request))
    options = request.options
    columns: list[Any] = [options.expiry, options.spot, options.valuation_date, *options.labels.values()]
    return options.count * sum(len(to_json(each)) + 1 for each in columns if not isinstance(each, list))


def result_bytes(request: Request) -> int:
    """Of a price's result."""
    size = RESULT_BYTES
    for pointer, count in schedules(request):
        exercised = "exercise" in request.outputs and pointer.startswith("/contract/exercise")
        exposed = pointer.startswith("/exposure")
        size += count * (NUMBER_BYTES + EXERCISE_DATE_BYTES * exercised + EXPOSURE_DATE_BYTES * exposed)
    return size
