"""Joins the legs of a barrier that is watched on many dates, so that a path passes all of them in one move."""

from bisect import bisect
from collections.abc import Iterator
from dataclasses import replace

from stopwise.contracts.expressions.extremes import LOWS, deciding_extremes, recorded_extremes
from stopwise.contracts.expressions.tree import is_truth
from stopwise.contracts.script import Event
from stopwise.market.clock import SAME_TIME
from stopwise.models.capabilities import ProportionalSpots
from stopwise.models.protocol import Model
from stopwise.problem.step import Leg
from stopwise.problem.timeline import Instant

_FEWEST, _MOST = 3, 96
"""Legs in a stretch. Its bridge costs the square of their number."""
_WORTH_A_FIT = 16
"""Watched dates since the last fit. With fewer, paths are cheaper than a fit."""


def joined(legs: list[Leg], model: Model) -> Iterator[Leg]:
    if not (isinstance(model, ProportionalSpots) and model.drivers):
        yield from legs
        return
    run, breaks = list[Leg](), model.breaks
    for leg in legs:
        unbroken = run and bisect(breaks, run[0].instant.time - SAME_TIME) == bisect(
            breaks, leg.instant.time - SAME_TIME
        )
        if run and not (
            leg.transition and not leg.bridge and len(run) < _MOST and unbroken and _can_pass(run[-1], run[0])
        ):
            yield from _as_one(run, model)
            run = []
        run.append(leg)
    yield from _as_one(run, model)


def with_waypoints(laid: list[Instant]) -> list[Instant]:
    """Values are fitted where a long stretch ends in a payment, though nothing is decided there.

    They serve as control variates: each stretch then has a rule of its own, whose shocks many paths share.
    """
    marked, watched = [], 0
    for instant in laid:
        pays = any(event.pay for event, _ in instant.events)
        marked.append(replace(instant, waypoint=True) if pays and watched >= _WORTH_A_FIT else instant)
        keeps_records = instant.events and all(_sides(event) is not None for event, _ in instant.events)
        watched = 0 if marked[-1].waypoint or instant.decision else watched + bool(keeps_records)
    return marked


def _can_pass(leg: Leg, first: Leg) -> bool:
    """Whether the leg's instant does what the first one's does, and that is only to keep records."""
    events = leg.instant.events
    if not (leg.transition and events) or leg.bridge or leg.instant.dividend or events != first.instant.events:
        return False
    if leg is not first:
        return True
    rows = [row for event, _ in events for row, _ in event.assign]
    return len(set(rows)) == len(rows) and all(_sides(event) is not None for event, _ in events)


def _sides(event: Event) -> frozenset[int] | None:
    """The extremes that the event needs; None if it needs more than those."""
    sides = [recorded_extremes(row, formula.root) for row, formula in event.assign]
    if event.stop_if:
        sides.append(deciding_extremes(event.stop_if.root, 1) if is_truth(event.stop_if.root) else None)
    return None if event.pay or None in sides else frozenset(side for each in sides for side in each or ())


def _as_one(run: list[Leg], model: ProportionalSpots) -> list[Leg]:
    if len(run) < _FEWEST:
        return run
    years = [leg.years for leg in run]
    stretch = model.stretch([leg.transition for leg in run if leg.transition], years)
    sides = {side for event, _ in run[0].instant.events for side in _sides(event) or ()}
    return [Leg(stretch, sum(years), run[-1].instant, tuple(run), tuple(sorted(sides)) or (LOWS,))]
