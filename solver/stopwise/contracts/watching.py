"""The events that check a script's continuous barriers on dates."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from stopwise.contracts.barriers import Barrier
from stopwise.contracts.expressions.evaluate import Scope
from stopwise.contracts.expressions.tree import Formula, Node, constant, operation
from stopwise.contracts.observables import Observables
from stopwise.contracts.script import Event, Script
from stopwise.market.clock import distinct


def watching(script: Script, market: Observables) -> Script:
    """With its barriers from today on. One whose assignments the state has already, and keeps, has done its work."""
    if not script.barriers:
        return script
    live = [replace(barrier, start=max(barrier.start, 0.0)) for barrier in script.barriers if barrier.end >= 0]
    done = [each for each in live if each.assign and all(script.opening[row.value] == x for row, x in each.assign)]
    live = [each for each in live if each not in done or _can_be_reset(each, script, live)]
    today = Scope(market, 0.0, market.start[:, None, None], script.opening)
    hit = [each for each in live if not each.start and np.any(today.checked(each.when))]
    # A hit today is a fact, which no shift of the market for a Greek undoes.
    facts = [event for each in hit for event in _checks(each.surely_hit(), [0.0])]
    live = [each for each in live if each not in hit or _can_be_reset(each, script, live)]
    assignments = [time for event in script.events if event.assign for time in event.times]
    before = checks(live, [*(each.start for each in live), *market.dividend_times])
    events = (*facts, *before, *script.events, *(event for event in checks(live, assignments) if event.times))
    return replace(script, events=events, barriers=tuple(live))


def checks(barriers: Sequence[Barrier], times: list[float]) -> list[Event]:
    """Events that hit each barrier whose condition holds, at those of the times at which it is watched."""
    ordered = distinct(times)
    once = [event for each in barriers for event in _checks(each, [t for t in ordered if each.is_watched(t, t)])]
    # One barrier's hit may open another's gate, or move its level.
    reads_state = sum(any(part.op == "state" for part in each.when.root.walk()) for each in barriers)
    return once * min(1 + reads_state, len(barriers))


def _checks(barrier: Barrier, times: list[float]) -> Iterator[Event]:
    def if_hit(value: Node, otherwise: Node, like: Formula = barrier.when) -> Formula:
        return replace(like, root=operation("if", barrier.when.root, value, otherwise))

    if barrier.pay:
        yield Event(times, pay=if_hit(barrier.pay.root, constant(0), barrier.pay))
    if barrier.stops:
        yield Event(times, stop_if=barrier.when)
    else:
        yield Event(times, tuple((state.value, if_hit(constant(value), state)) for state, value in barrier.assign))


def _can_be_reset(barrier: Barrier, script: Script, barriers: list[Barrier]) -> bool:
    rows = {row for event in script.events for row, _ in event.assign}
    rows |= {state.value for other in barriers if other is not barrier for state, _ in other.assign}
    return any(state.value in rows for state, _ in barrier.assign)
