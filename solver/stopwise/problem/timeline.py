"""Lays a deal's dividends, events and decisions out in time."""

from bisect import bisect_left
from dataclasses import dataclass, replace

from stopwise.contracts.script import Event
from stopwise.market.clock import HAIR, MOMENT, SAME_TIME, distinct
from stopwise.problem.deal import Deal


@dataclass(frozen=True)
class Instant:
    """What happens at one time, in this order. Several instants may share a time."""

    time: float
    dividend: bool = False
    events: tuple[tuple[Event, float | None], ...] = ()
    """Each event, with the time of its payment if that lags."""
    decision: bool = False
    nudge: float = 0.0
    """Added to `t` in the payoff, for a decision just before or just after the time."""
    window: bool = False
    """Whether one may exercise at any moment from here to the next instant."""
    waypoint: bool = False
    """Whether values are fitted here though nothing is decided, to keep a step's children in few dimensions."""
    observed: bool = False
    """Whether the exposure needs the contract's value once this instant is over."""


def instants(deal: Deal, european: bool = False) -> list[Instant]:
    """Every instant up to the last flow. With `european`, only the last decision is kept."""
    decisions = deal.decisions[-1:] if european else deal.decisions
    american = deal.style == "american" and len(decisions) > 1
    jumps = deal.switching_times if american else []
    times = [time for time in (*deal.event_times, *deal.dividend_times) if time <= deal.horizon + SAME_TIME]
    edges = [time for window in deal.windows for time in window] if american else []
    pillars = deal.pillar_times if american else []
    provided = deal.provision_times if american else []
    times += [*deal.observed_times, *deal.fixing_times]
    times = distinct(
        [0.0, *decisions, *times, *jumps, *edges, *pillars, *provided, *deal.exit_times, *deal.barrier_times]
    )
    if american:
        decisions = [time for time in times if deal.may_exercise(time, time)]

    def place(time: float) -> int:
        return bisect_left(times, time - SAME_TIME)

    events: list[list[tuple[Event, float | None]]] = [[] for _ in times]
    for event in deal.script.events:
        for time in event.times:
            if place(time) < len(times):
                events[place(time)].append((event, event.paid_at[time] if event.paid_at else None))
    dividends, decided, jumping = ({*map(place, group)} for group in (deal.dividend_times, decisions, jumps))
    laid, observed = [], {*map(place, deal.observed_times)}
    for index, time in enumerate(times):
        instant = Instant(time, index in dividends, tuple(events[index]), index in decided)
        # Times a moment apart are only in order: there is no room between them.
        roomy = index + 1 < len(times) and times[index + 1] - time > 2 * MOMENT
        if american and roomy and deal.may_exercise(time, times[index + 1]):
            instant = replace(instant, window=True)
        # Under American exercise one may also act in the moment before anything changes, or just after.
        changes = instant.dividend or instant.events or index in jumping or _can_be_forestalled(deal, time)
        if american and changes and deal.may_exercise(time - HAIR, time):
            laid.append(Instant(time, decision=True, nudge=-HAIR))
        laid.append(instant)
        if index in jumping and index and deal.may_exercise(time, time + HAIR):
            laid.append(replace(instant, dividend=False, events=(), nudge=HAIR))
        if index in observed:
            laid[-1] = replace(laid[-1], observed=True)
    return laid


def _can_be_forestalled(deal: Deal, time: float) -> bool:
    """Whether the provisions change at this time, so that someone may want to stop a moment sooner."""
    changed = [each for each in deal.script.provisions if each.is_open(time) != each.is_open(time - HAIR)]
    lapses = any(not each.is_open(time) for each in changed)
    # The decider's choice counts on a date, so only the opponent gains by acting just before it.
    gains = any(each.side == deal.script.sign for each in changed)
    return lapses or (gains and bool(deal.open_provisions(time - HAIR, -deal.script.sign)))
