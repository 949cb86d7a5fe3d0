"""Which dates, and which markets, can share a grid's tables."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from itertools import groupby

from stopwise.contracts.expressions.tree import Formula, Node
from stopwise.contracts.script import Script
from stopwise.methods.grid.space.breakpoints import is_timed
from stopwise.methods.grid.space.frame import Frame
from stopwise.models.capabilities import Dividends
from stopwise.models.diffusion import Diffusion
from stopwise.problem.deal import Deal
from stopwise.problem.timeline import Instant

_DIGITS = 10
"""Amounts that agree to so many places differ only by rounding."""


def effects(deal: Deal, payoff: Formula, frame: Frame) -> Callable[[Instant], Hashable]:
    """A function that is equal on two instants only if they do the same at every node.

    It must see every formula that a date reads. An inventory's penalties are spared, as its last date shares no table.
    """
    script, model = deal.script, frame.model
    formulas = [
        payoff,
        script.running,
        script.inventory and script.inventory.withdrawal_payoff,
        *(formula for each in script.provisions for formula in each.formulas()),
    ]
    timed_decision = any(is_timed(formula.root) for formula in formulas if formula)
    timed_events = {id(event) for event in script.events if any(is_timed(each.root) for each in event.formulas())}

    def does(instant: Instant) -> Hashable:
        time = instant.time + instant.nudge
        timed = not frame.still or (instant.decision and timed_decision)
        parts: list[Hashable] = [instant.decision]
        for event, paid_at in instant.events:
            parts.append(id(event))
            timed = timed or id(event) in timed_events or paid_at is not None
        if instant.dividend and isinstance(model, Dividends):
            parts.append(model.dividends_on(instant.time))
        for each in script.provisions if instant.decision else ():
            if each.is_open(time):
                amount = each.payments and round(each.payments(time)[-1][1], _DIGITS)
                parts += each, amount
                timed = timed or each.notice
        return *parts, time if timed else None

    return does


def paying_runs(deal: Deal, dates: Sequence[Sequence[Instant]], cuts: Mapping[Node, list[Node]]) -> Iterator[range]:
    """Dates in a row, after today, on which nothing happens but the same payments, whose gaps read no state.

    Those on which anyone may decide end a run in the European layout too, which can then share its table.
    """
    amounts = {id(event): event.pay.root for event in deal.script.events if event.pay and not deal.script.inventory}
    free = {each for each, root in amounts.items() if not _has(cuts[root], "state") and not _has([root], "swap", "lag")}
    decided = set(deal.decisions)

    def payments(date: int) -> tuple[int, ...]:
        instant, *others = dates[date]
        events = tuple(id(event) for event, _ in instant.events)
        busy = others or instant.decision or instant.dividend or instant.time in decided
        return () if busy or not free.issuperset(events) else events

    for events, run in groupby(range(1, len(dates)) if free else (), payments):
        if events:
            first, *rest = run
            yield range(first, first + 1 + len(rest))


def _has(nodes: list[Node], *leaves: str) -> bool:
    return any(part.op in leaves for node in nodes for part in node.walk())


def reads_model(script: Script, model: Diffusion) -> bool:
    """Whether what the contract comes to at a node can change with the model's inputs."""
    lags = any(event.paid_at for event in script.events) or any(each.notice for each in script.provisions)
    parts = (part.op for formula in script.formulas() for part in formula.root.walk())
    return lags or model.seasonal or not {"discount", "swap", "lag", "factor"}.isdisjoint(parts)
