"""The one interpreter of a contract's events: on simulated paths, a grid's nodes, or past fixings."""

from collections.abc import Callable, Iterable
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from stopwise.arrays import Value
from stopwise.contracts.expressions.evaluate import Scope
from stopwise.contracts.expressions.tree import Formula
from stopwise.contracts.script import Event

AnyScope = TypeVar("AnyScope", bound=Scope)


class Action(NamedTuple, Generic[AnyScope]):
    """A formula and the scope that it is read in: to be paid with a weight, assigned to a row, or a condition."""

    scope: AnyScope
    formula: Formula
    weight: Value = None
    paid_at: float | None = None
    row: int | None = None


def run_events(
    events: Iterable[tuple[Event, float | None]],
    scope_of: Callable[[list[Value], int], AnyScope],
    memory: list[Value],
    alive: Value,
) -> tuple[list[Action[AnyScope]], list[Value], Value]:
    """Runs one date's events, each with its time of payment if that lags: what was done, the memory, and `alive`.

    `scope_of` takes the memory, and the number of actions so far. A payment is left for the caller to evaluate and
    discount, and its weight is `alive` as it then stood.
    """
    actions, scope = list[Action[AnyScope]](), None
    for event, paid_at in events:
        scope = scope or scope_of(memory, len(actions))
        if event.pay:
            actions.append(Action(scope, event.pay, alive, paid_at))
        elif event.stop_if:
            actions.append(Action(scope, event.stop_if))
            alive = alive * np.asarray(scope.checked(event.stop_if, alive) == 0, scope.factors.dtype)
        else:
            memory = memory.copy()
            for row, formula in event.assign:
                actions.append(Action(scope, formula, row=row))
                memory[row] = scope.checked(formula, alive)
            scope = None
    return actions, memory, alive
