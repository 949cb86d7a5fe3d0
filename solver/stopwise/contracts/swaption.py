"""The right to enter an interest-rate swap, on a single curve."""

from datetime import date, timedelta
from itertools import pairwise

from stopwise import spec
from stopwise.contracts.script import Script, Writer
from stopwise.market.calendars import year_fraction
from stopwise.market.clock import SAME_TIME, Clock
from stopwise.models.protocol import Model
from stopwise.spec import invalid
from stopwise.spec.times import Time

_SCHEDULE = "/contract/schedule"


def swaption(given: spec.Swaption, model: Model, clock: Clock) -> Script:
    """To the payer, a period from s to e with accrual τ is worth notional x (P(s) - (1 + fixed_rate τ) P(e))."""
    if model.assets:
        raise invalid("/contract/type", "A swaption needs a model of interest rates: use hull_white")
    boundaries = clock.entries(given.schedule, _SCHEDULE, with_start=True)
    times = clock.times(boundaries, _SCHEDULE)
    if len(times) < 2 or any(later - earlier <= SAME_TIME for earlier, later in pairwise(times)):
        raise invalid(_SCHEDULE, "The period boundaries must be two or more, and rise")
    constants = {
        "notional": given.notional if given.side == "payer" else -given.notional,
        "starts": times[:-1],
        "ends": times[1:],
        "repaid": [1 + given.fixed_rate * _accrual(start, end, given, clock) for start, end in pairwise(boundaries)],
        "deadlines": [_deadline(start, given.notice_days, clock) for start in boundaries[:-1]],
    }
    swap = "sum((t <= deadlines) * (discount(max(starts, t)) - repaid * discount(max(ends, t))))"
    write = Writer(model, constants)
    return write.script(write.formula(f"max(notional * {swap}, 0)"), given.notional)


def _accrual(start: Time, end: Time, given: spec.Swaption, clock: Clock) -> float:
    if isinstance(start, date) and isinstance(end, date):
        return year_fraction(start, end, given.day_count or clock.day_count)
    if given.day_count not in (None, clock.day_count):
        raise invalid("/contract/day_count", "A day count needs a schedule in dates; in years, the accruals are given")
    return clock.years(end, _SCHEDULE) - clock.years(start, _SCHEDULE)


def _deadline(start: Time, notice_days: int, clock: Clock) -> float:
    """The last time at which exercise still enters the period."""
    if isinstance(start, date):
        return clock.years(start - timedelta(min(notice_days, start.toordinal() - 1)), _SCHEDULE)
    return start - notice_days / (365 if clock.day_count == "ACT/365F" else 360)
