"""The right to enter an interest-rate swap, on a single curve."""

from bisect import bisect_left
from collections.abc import Iterator
from datetime import date, timedelta
from itertools import pairwise

from stopwise import spec
from stopwise.contracts.exercise import exercise_rights
from stopwise.contracts.script import Script, Writer
from stopwise.market.clock import SAME_TIME, Clock
from stopwise.market.day_counts import days_per_year, year_fraction
from stopwise.market.request_times import listed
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
    deadlines = [_deadline(start, given.notice_days, clock) for start in boundaries[:-1]]
    constants = {
        "notional": given.notional if given.side == "payer" else -given.notional,
        "starts": times[:-1],
        "ends": times[1:],
        "repaid": [1 + given.fixed_rate * _accrual(start, end, given, clock) for start, end in pairwise(boundaries)],
        "deadlines": deadlines,
    }
    swap = "sum((t <= deadlines) * (discount(max(starts, t)) - repaid * discount(max(ends, t))))"
    write = Writer(model, constants)
    warnings = tuple(_warnings(given, times[:-1], deadlines, clock))
    return write.script(write.formula(f"max(notional * {swap}, 0)"), given.notional, warnings=warnings)


def _warnings(given: spec.Swaption, starts: list[float], deadlines: list[float], clock: Clock) -> Iterator[str]:
    """Of exercise dates that enter no period, or not the next one. An American window is judged by its last time."""
    decisions = exercise_rights(given.exercise, clock).decisions
    is_american = given.exercise.style == "american"
    empty, skipping = [], []
    for time in decisions[-1:] if is_american else decisions:
        upcoming, entered = bisect_left(starts, time - SAME_TIME), bisect_left(deadlines, time - SAME_TIME)
        if entered == len(starts):
            empty.append(time)
        elif entered > upcoming:
            skipping.append(time)
    if empty:
        cause = "the last one's start, less the notice" if given.notice_days else "the last one's start"
        yield f"/contract/exercise: exercise at {_named(empty, given, clock)} enters no period, being after {cause}."
    if skipping:
        yield (
            f"/contract/exercise: exercise at {_named(skipping, given, clock)} skips the next period, which starts "
            f"within the {given.notice_days} days of notice."
        )


def _named(times: list[float], given: spec.Swaption, clock: Clock) -> str:
    """Exercise times, as the request gave them."""
    exercise, entries = given.exercise, list[Time]()
    if isinstance(exercise, spec.Bermudan):
        entries = clock.entries(exercise.dates, "")
    elif isinstance(exercise, spec.European | spec.American):
        entries = [exercise.expiry]
    dates = {clock.time(entry, ""): entry for entry in entries if isinstance(entry, date)}
    return listed([dates.get(time, f"{time:g}") for time in times])


def _accrual(start: Time, end: Time, given: spec.Swaption, clock: Clock) -> float:
    if isinstance(start, date) and isinstance(end, date):
        return year_fraction(start, end, given.day_count or clock.day_count)
    if given.day_count not in (None, clock.day_count):
        raise invalid("/contract/day_count", "A day count needs a schedule in dates; in years, the accruals are given")
    return clock.fraction(end, _SCHEDULE) - clock.fraction(start, _SCHEDULE)


def _deadline(start: Time, notice_days: int, clock: Clock) -> float:
    """The last time at which exercise still enters the period."""
    if isinstance(start, date):
        return clock.time(start - timedelta(min(notice_days, start.toordinal() - 1)), _SCHEDULE)
    return start - notice_days / days_per_year(clock.day_count)
