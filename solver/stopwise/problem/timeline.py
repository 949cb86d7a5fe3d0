"""Lays a deal's dividends, events and decisions out in time."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from itertools import pairwise
from math import ceil

from stopwise.contracts.script import Event
from stopwise.market.clock import SAME_TIME, distinct
from stopwise.problem.deal import Deal

COARSEST_STEPS = 8
"""Steps in the coarsest grid for American exercise. Each level doubles them."""
_GRADING = 1.5
"""Step k ends at (k / steps)^this of the window. Short first steps keep the bias regular near the boundary."""
_HAIR = 3 * SAME_TIME


@dataclass(frozen=True)
class Instant:
    """What happens at one time, in this order. Several instants may share a time."""

    time: float
    drop: bool = False
    events: tuple[tuple[Event, float | None], ...] = ()
    """Each event, with the time of its payment if that lags."""
    decision: bool = False
    nudge: float = 0.0
    """Added to `t` in the payoff, for a decision just before or just after the time."""
    waypoint: bool = False
    """Whether values are fitted here though nothing is decided, to keep a step's children in few dimensions."""


def instants(deal: Deal, level: int = 0, european: bool = False) -> list[Instant]:
    """Every instant up to the last flow. With `european`, only the last decision is kept."""
    decisions = deal.decisions[-1:] if european else deal.decisions
    american = deal.style == "american" and len(decisions) > 1
    jumps = deal.switching_times if american else []
    times = [time for time in (*deal.event_times, *deal.model.drop_times) if time <= deal.horizon + SAME_TIME]
    edges = [time for window in deal.windows for time in window] if american else []
    times = distinct([0.0, *decisions, *times, *jumps, *edges])
    if american:
        window = [time for time in times if decisions[0] - SAME_TIME <= time <= decisions[-1] + SAME_TIME]
        decisions = [time for time in _refined(window, level) if deal.may_exercise(time, time)]
        times = distinct([*times, *decisions])

    def place(time: float) -> int:
        return bisect_left(times, time - SAME_TIME)

    events: list[list[tuple[Event, float | None]]] = [[] for _ in times]
    for event in deal.script.events:
        for time in event.times:
            if place(time) < len(times):
                events[place(time)].append((event, event.paid_at[time] if event.paid_at else None))
    drops, decided, jumping = ({*map(place, group)} for group in (deal.model.drop_times, decisions, jumps))
    laid = []
    for index, time in enumerate(times):
        instant = Instant(time, index in drops, tuple(events[index]), index in decided)
        # Under American exercise one may also act in the moment before anything changes, or just after.
        changes = instant.drop or instant.events or index in jumping
        if american and changes and deal.may_exercise(time - _HAIR, time):
            laid.append(Instant(time, decision=True, nudge=-_HAIR))
        laid.append(instant)
        if index in jumping and index and deal.may_exercise(time, time + _HAIR):
            laid.append(replace(instant, drop=False, events=(), nudge=_HAIR))
    if not deal.model.longest_step:
        return laid
    return _with_time_steps(laid, deal, level, waypoints=not european and deal.style != "perpetual")


def _with_time_steps(laid: list[Instant], deal: Deal, level: int, waypoints: bool) -> list[Instant]:
    """Adds the time steps that the model's scheme needs: twice as many at each level."""
    longest, stepped, fitted = deal.model.longest_step or 1.0, laid[:1], 0.0
    for earlier, later in pairwise(laid):
        years = later.time - earlier.time
        # Inside an American window, the dates themselves halve at each level.
        halvings = 0 if deal.grid_order and deal.may_exercise(earlier.time, later.time) and waypoints else level
        count = max(ceil(years / longest - 1e-9), 1) << halvings if years else 1
        for instant in [*(Instant(earlier.time + years * step / count) for step in range(1, count)), later]:
            far = instant.time - fitted > 0.49 * longest / 2**level or count > 1
            fitted = instant.time if far or instant.decision else fitted
            stepped.append(replace(instant, waypoint=far and waypoints))
    return stepped


def _refined(breaks: list[float], level: int) -> list[float]:
    """The breaks, with dates between them. Each level halves every step of the one before."""
    opens, length = breaks[0], breaks[-1] - breaks[0]
    times = list(breaks)
    for start, end in pairwise(((time - opens) / length) ** (1 / _GRADING) for time in breaks):
        steps = ceil(COARSEST_STEPS * (end - start) - 1e-6 * (end - start)) << level
        times += [opens + length * (start + (end - start) * step / steps) ** _GRADING for step in range(1, steps)]
    return times
