"""When a contract may be exercised, in years from now."""

from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from math import inf
from typing import NamedTuple

from stopwise import spec
from stopwise.market.clock import MOMENT, SAME_TIME, Clock, distinct
from stopwise.spec import invalid
from stopwise.spec.contracts import Exercise
from stopwise.spec.times import Time

Window = tuple[float, float]
"""A first and a last time, both included."""


class Rights(NamedTuple):
    decisions: list[float]
    """The exercise dates; under American exercise, the first and last times; if perpetual, 0 and the first date."""
    windows: tuple[Window, ...] = ()
    """Under American exercise, in order and apart."""


def exercise_rights(given: Exercise, clock: Clock, pointer: str = "/contract/exercise") -> Rights:
    match given:
        case spec.European(expiry=expiry):
            return Rights(clock.upcoming([expiry], pointer + "/expiry"))
        case spec.Perpetual(every=every):
            return Rights([0.0, every])
        case spec.Bermudan(dates=dates):
            windows = [(time, time) for time in clock.upcoming(dates, pointer + "/dates")]
            return Rights([time for time, _ in _outside_blackouts(windows, given.blackouts, clock, pointer)])
        case spec.American():
            windows = _outside_blackouts(_american_windows(given, clock, pointer), given.blackouts, clock, pointer)
            return Rights(distinct([windows[0][0], windows[-1][1]]) if windows else [], tuple(windows))


def last_date(given: Exercise, clock: Clock) -> float:
    """Of exercise: ∞ if there is none, and -1 if it is past."""
    return inf if isinstance(given, spec.Perpetual) else max(exercise_rights(given, clock).decisions, default=-1.0)


def _american_windows(given: spec.American, clock: Clock, pointer: str) -> list[Window]:
    opens, closes = max(clock.time(given.start, pointer + "/start"), 0.0), clock.time(given.expiry, pointer + "/expiry")
    if closes < 0:
        return []
    if opens > closes + SAME_TIME:
        raise invalid(pointer + "/start", "The window must open no later than the expiry")
    whole = [(opens if closes - opens > SAME_TIME else closes, closes)]
    if given.windows is None:
        return whole
    listed = [times_of(each, clock, f"{pointer}/windows/{index}") for index, each in enumerate(given.windows)]
    for index, (first, _) in enumerate(listed):
        if first > closes + SAME_TIME:
            raise invalid(f"{pointer}/windows/{index}", "This window opens after the expiry")
    windows = list(intersection(whole, union(listed)))
    if not windows and max(last for _, last in listed) >= 0:
        raise invalid(pointer + "/windows", "Every window closes before `start`")
    return windows


def _outside_blackouts(
    windows: list[Window], blackouts: list[spec.DateRange], clock: Clock, pointer: str
) -> list[Window]:
    if not blackouts:
        return windows
    gaps, reopens = [], -inf
    for closes, after in sorted(_around(each, clock, f"{pointer}/blackouts/{i}") for i, each in enumerate(blackouts)):
        if closes >= reopens - SAME_TIME:
            gaps.append((reopens, closes))
        reopens = max(reopens, after)
    left = list(intersection(windows, [*gaps, (reopens, inf)]))
    if windows and not left:
        raise invalid(pointer + "/blackouts", "These leave no time at which to exercise")
    return left


def times_of(given: spec.DateRange, clock: Clock, pointer: str) -> Window:
    first, last = clock.time(given.start, pointer + "/start"), clock.time(given.end, pointer + "/end")
    if last < first - SAME_TIME:
        raise invalid(pointer + "/end", "A range must not end before it starts")
    return first, last


def _around(blackout: spec.DateRange, clock: Clock, pointer: str) -> Window:
    """The last time before a blackout and the first after it: a day away from a date, and a moment from a number."""
    times_of(blackout, clock, pointer)

    def beside(time: Time, way: int) -> float:
        return clock.time(time + timedelta(way) if isinstance(time, date) else time + way * MOMENT, pointer)

    return beside(blackout.start, -1), beside(blackout.end, 1)


def union(windows: list[Window], hair: float = SAME_TIME) -> list[Window]:
    merged: list[Window] = []
    for first, last in sorted(windows):
        if merged and first <= merged[-1][1] + hair:
            earlier = merged.pop()
            first, last = earlier[0], max(last, earlier[1])
        merged.append((first, last))
    return merged


def intersection(some: Sequence[Window], others: Sequence[Window]) -> Iterator[Window]:
    """Of two lists that are each in order and apart."""
    here = there = 0
    while here < len(some) and there < len(others):
        (first, last), (other_first, other_last) = some[here], others[there]
        if other_first <= last + SAME_TIME and first <= other_last + SAME_TIME:
            yield min(max(first, other_first), last), max(min(last, other_last), first)
        here, there = (here + 1, there) if last < other_last else (here, there + 1)
