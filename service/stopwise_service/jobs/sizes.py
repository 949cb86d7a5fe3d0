"""How much a short request asks to have written, found before anything is built from it."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

from pydantic_core import to_json

from stopwise.market.clock import Clock
from stopwise.market.request_times import time_fields
from stopwise.market.schedules import tenor_years
from stopwise.spec import (
    CalibrationRequest,
    ChainRequest,
    EvenSchedule,
    InvalidRequest,
    PortfolioRequest,
    Request,
    TenorSchedule,
)
from stopwise.spec.base import MAX_DATES
from stopwise.spec.errors import pointer_to

# Bytes of JSON: for one number, for a result with no outputs, for one date of each report, and for a scenario's total.
NUMBER_BYTES, RESULT_BYTES, EXERCISE_DATE_BYTES, EXPOSURE_DATE_BYTES, SCENARIO_BYTES = 20, 1500, 120, 250, 80
_SCHEDULES = "Written out time by time, the schedules"


def schedules(request: Request | CalibrationRequest | PortfolioRequest, part: Any = None) -> Iterator[tuple[str, int]]:
    """The pointer of each field that holds times, and about how many: in the request, or in one part of it."""
    clock = Clock(request.valuation_date, request.day_count)
    for pointer, _, given in time_fields(part or request):
        if isinstance(given, TenorSchedule):
            years = clock.fraction(given.end, pointer) - clock.fraction(given.start or 0.0, pointer)
            yield pointer, min(max(round(years / tenor_years(given.every)), 1), MAX_DATES)
        else:
            yield pointer, given.count if isinstance(given, EvenSchedule) else len(given)


def repeats(request: Request | CalibrationRequest | ChainRequest | PortfolioRequest) -> Iterator[tuple[str, str, int]]:
    """What is given once and written many times: its pointer, its name, and the bytes that it comes to."""
    if isinstance(request, ChainRequest):
        options = request.options
        columns: list[Any] = [options.expiry, options.spot, options.valuation_date, *options.labels.values()]
        size = options.count * sum(len(to_json(each)) + 1 for each in columns if not isinstance(each, list))
        yield "/options", "Copied to every row, the columns and labels that have one value", size
    elif isinstance(request, PortfolioRequest):
        groups = len({each.labels.get(request.group_by) for each in request.trades}) if request.group_by else 0
        size = groups * sum(len(each.id) + SCENARIO_BYTES for each in request.scenarios)
        yield "/group_by", f"Copied to each of {groups:,} groups, the scenarios", size
        if request.exposure:
            dates = sum(count for pointer, count in schedules(request, request.exposure) if pointer == "/dates")
            size = len(request.netting_sets) * dates * EXPOSURE_DATE_BYTES
            yield "/exposure/dates", f"Copied to each of {len(request.netting_sets):,} netting sets, the dates", size
        markets = {"market": request.market} | ({"previous": request.previous} if request.previous else {})
        parts = {
            pointer_to(at, "currencies", name): each for at in markets for name, each in markets[at].currencies.items()
        }
        for pointer, part in chain(parts.items(), ((f"/trades/{n}", each) for n, each in enumerate(request.trades))):
            with suppress(InvalidRequest):  # a trade with a bad date fails alone
                yield pointer, _SCHEDULES, NUMBER_BYTES * sum(count for _, count in schedules(request, part))
    else:
        yield "", _SCHEDULES, NUMBER_BYTES * sum(count for _, count in schedules(request))


def profit_bytes(request: PortfolioRequest) -> int:
    """Of every trade's profit in every scenario, and its error."""
    return 2 * NUMBER_BYTES * len(request.trades) * len(request.scenarios)


def result_bytes(request: Request) -> int:
    """Of a price's result."""
    size = RESULT_BYTES
    for pointer, count in schedules(request):
        exercised = "exercise" in request.outputs and pointer.startswith("/contract/exercise")
        paying = "cash_flows" in request.outputs and pointer.startswith("/contract")  # as long as an exposure's date
        exposed = paying or pointer.startswith("/exposure")
        size += count * (NUMBER_BYTES + EXERCISE_DATE_BYTES * exercised + EXPOSURE_DATE_BYTES * exposed)
    return size
