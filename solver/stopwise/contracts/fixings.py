"""Runs a contract's past events over the closes that were fixed, with the interpreter that prices it."""

from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from stopwise import spec
from stopwise.arrays import Array, Value
from stopwise.contracts.events import run_events
from stopwise.contracts.expressions.evaluate import Scope
from stopwise.contracts.expressions.tree import observed
from stopwise.contracts.observables import Observables
from stopwise.contracts.script import Event, Script
from stopwise.contracts.watching import checks
from stopwise.market.clock import SAME_TIME, Clock, distinct
from stopwise.market.request_times import time_fields
from stopwise.spec import invalid
from stopwise.spec.base import Spec

_DATES, _VALUES = "/fixings/dates", "/fixings/values"


class Closes:
    """The spots on dates up to today."""

    def __init__(self, given: spec.Fixings, market: Observables, clock: Clock) -> None:
        if not market.assets:
            raise invalid("/fixings", "Fixings are past spots, and this model has rates alone")
        if len(given.values) != len(given.dates):
            raise invalid(_VALUES, f"There are {len(given.values)} values for {len(given.dates)} dates")
        rows = [row if isinstance(row, list) else [row] for row in given.values]
        for index, row in enumerate(rows):
            if len(row) != market.assets:
                raise invalid(f"{_VALUES}/{index}", f"There are {len(row)} closes for {market.assets} assets")
            if market.positive and min(row) <= 0:
                raise invalid(f"{_VALUES}/{index}", "A close must be above 0: leave out a date that has none")
        times = clock.times(given.dates, _DATES)
        order = sorted(range(len(times)), key=times.__getitem__)
        if times[order[-1]] > 0:
            raise invalid(f"{_DATES}/{order[-1]}", f"{given.dates[order[-1]]} is after today")
        for earlier, later in pairwise(order):
            if times[later] - times[earlier] <= SAME_TIME:
                raise invalid(f"{_DATES}/{later}", f"{given.dates[later]} is listed twice")
        self.given = given
        self.times, self._spots = [times[index] for index in order], np.array(rows, float)[order]

    def on(self, time: float) -> Array | None:
        place = bisect_left(self.times, time - SAME_TIME)
        return self._spots[place] if place < len(self.times) and self.times[place] <= time + SAME_TIME else None


@dataclass
class Past:
    """What the past events have left."""

    memory: list[Value]
    owed: dict[float, float] = field(default_factory=lambda: defaultdict(float))
    """By the time of payment."""
    ended: float | None = None
    """When an event or a barrier ended the contract."""
    watched: list[float] = field(default_factory=list)
    """The closes that stood in for a continuous watch."""


def replayed(script: Script, closes: Closes, since: float, contract: Spec, market: Observables, clock: Clock) -> Past:
    """From the script's opening state. Continuous barriers are checked on each close from `since` on."""
    past = Past(list(script.opening))
    known = (time for time in closes.times if since - SAME_TIME <= time < 0)
    past.watched = [time for time in known if any(each.is_watched(time, time) for each in script.barriers)]
    checked = checks(script.barriers, past.watched)
    for time, events in _by_date([*checked, *script.events, *checked]):
        reads = {kind for event, _ in events for formula in event.formulas() for kind in observed(formula.root)}
        if reads - {"spot"}:
            day = as_given(time, contract, clock)
            raise invalid("/fixings", f"An event on {day} reads rates or the variance, and fixings hold only spots")
        if (spots := closes.on(time)) is None and reads:
            raise invalid(_DATES, f"The contract needs the close of {as_given(time, contract, clock)}")
        factors = (market.start if spots is None else spots)[:, None, None]

        def scope_of(memory: list[Value], _: int, time: float = time, factors: Array = factors) -> Scope:
            return Scope(market, time, factors, memory)

        with np.errstate(all="ignore"):
            actions, past.memory, alive = run_events(events, scope_of, past.memory, 1.0)
            for scope, formula, weight, paid_at, _ in actions:
                if paid_at is not None:
                    past.owed[paid_at] += np.asarray(weight * scope.checked(formula, weight)).item()
        if not np.any(alive):
            past.ended = time
            break
    return past


def _by_date(events: list[Event]) -> list[tuple[float, list[tuple[Event, float | None]]]]:
    """The past ones, in order. A payment that has been made changes nothing, so it needs no close."""
    times = distinct(time for event in events for time in event.times if time < 0)
    dated: list[list[tuple[Event, float | None]]] = [[] for _ in times]
    for event in events:
        for time in event.times[: bisect_left(event.times, 0.0)]:
            paid_at = event.paid_at[time] if event.paid_at else None
            if not event.pay or (paid_at is not None and paid_at >= 0):
                dated[bisect_left(times, time - SAME_TIME)].append((event, paid_at))
    return list(zip(times, dated, strict=True))


def as_given(time: float, part: Spec, clock: Clock) -> str:
    """For a message: a time of this part of the request, as it was given."""
    entries = (entry for field in time_fields(part) for entry in field.entries(clock))
    return str(next((each for each in entries if abs(clock.time(each, "") - time) <= SAME_TIME), f"time {time:g}"))
