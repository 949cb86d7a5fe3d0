"""Reads a calibration's swaption quotes, or its matrix, in short tasks."""

from functools import partial

from stopwise.calibration.tasks import Tasks
from stopwise.market.clock import Clock
from stopwise.market.cubes import at_the_money
from stopwise.market.curves import rate_curve
from stopwise.market.swaption_calibration import Map, QuotedExpiry, by_expiry
from stopwise.spec.cubes import Swaptions
from stopwise.spec.models import YieldCurve

_DATES_IN_A_TASK, _DATES_A_QUOTE = 50_000, 500
"""A quote's work grows with its swap's dates, from a fixed part that is worth about the second of these."""


def in_tasks_of(tasks: Tasks, most_dates: int) -> Map:
    """Maps over quotes whose longest schedule has so many dates."""
    return partial(tasks.map, at_once=_DATES_IN_A_TASK // (_DATES_A_QUOTE + most_dates))


def read_swaptions(
    quotes: Swaptions, curve: YieldCurve, forward_curve: YieldCurve | None, clock: Clock, tasks: Tasks, in_tasks: Map
) -> tuple[list[QuotedExpiry], list[str]]:
    """By expiry; and their pointers, in the order given."""
    rate = rate_curve(curve, clock, "/model/rate")
    forward_rate = None if forward_curve is None else rate_curve(forward_curve, clock, "/model/forward_rate", rate)
    if isinstance(quotes, list):
        expiries = by_expiry(quotes, rate, forward_rate, clock, "/swaptions", in_tasks)
        return expiries, [f"/swaptions/{index}" for index in range(len(quotes))]
    expiries = tasks.run(partial(at_the_money, quotes, rate, forward_rate, clock, "/swaptions"))
    return expiries, [each.pointer for expiry in expiries for each in expiry.swaptions]
