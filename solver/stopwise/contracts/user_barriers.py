"""The continuous barriers of a user's script."""

from dataclasses import replace
from math import inf

import numpy as np

from stopwise import spec
from stopwise.contracts.barriers import Barrier
from stopwise.contracts.exercise import last_date
from stopwise.contracts.expressions.evaluate import Scope
from stopwise.contracts.expressions.faces import switches_with_time
from stopwise.contracts.expressions.tree import Node, leaf, operation
from stopwise.contracts.observables import Observables
from stopwise.contracts.script import Script, Writer
from stopwise.market.clock import SAME_TIME, Clock
from stopwise.spec import invalid


def with_barriers(script: Script, given: spec.Script, write: Writer, market: Observables, clock: Clock) -> Script:
    rights = [last_date(each.exercise, clock) for each in (given, given.issuer) if each and each.exercise]
    dates = [*rights, *(max(event.times, default=-1.0) for event in script.events)]
    windows = {index: _window(each.during, clock, index) for index, each in enumerate(given.barriers) if each.during}
    if not (dates := dates + [end for _, end in windows.values()]):
        raise invalid("/contract/barriers/0/during", "The script has no other date: say until when this is watched")
    barriers = []
    for index, terms in enumerate(given.barriers):
        pointer = f"/contract/barriers/{index}"
        if not (terms.pay or terms.set or terms.stop) or (terms.set and terms.stop):
            raise invalid(pointer, "A barrier needs `pay`, or one of `set` and `stop`, or both")
        when = write.formula(terms.when, pointer + "/when")
        pay = write.formula(terms.pay, pointer + "/pay") if terms.pay else None
        if pay and switches_with_time(pay.root):
            raise invalid(pay.pointer, "This may only move smoothly with `t`: give each period its own barrier")
        assign = _assignments(terms.set or {}, write, market, pointer + "/set")
        if pay and not terms.stop:  # it pays once, so it has to remember that it did
            paid = leaf("state", f"barrier {index} is hit", len(script.opening))
            parts = when.root.args if when.root.op == "and" else (when.root,)
            when = replace(when, root=operation("and", *parts, operation("not", paid)))
            vocabulary = replace(script.vocabulary, names={**script.vocabulary.names, paid.text: paid})
            script, assign = (
                replace(script, opening=(*script.opening, 0.0), vocabulary=vocabulary),
                [*assign, (paid, 1.0)],
            )
        barriers.append(Barrier.of(when, *windows.get(index, (-inf, max(dates))), market, assign, pay))
    return replace(script, barriers=tuple(barriers))


def _window(during: spec.DateRange, clock: Clock, index: int) -> tuple[float, float]:
    pointer = f"/contract/barriers/{index}/during"
    start, end = clock.time(during.start, pointer + "/start"), clock.time(during.end, pointer + "/end")
    if end < start - SAME_TIME:
        raise invalid(pointer + "/end", "A range must not end before it starts")
    return start, end


def _assignments(values: dict[str, str], write: Writer, market: Observables, pointer: str) -> list[tuple[Node, float]]:
    found, scope = [], Scope(market, 0.0, np.zeros((len(market.start), 1, 1)))
    for name, (_, formula) in zip(values, write.assign([], values, pointer).assign, strict=True):
        if formula.root.random or formula.root.timed:
            raise invalid(formula.pointer, "A barrier sets the state to a number or a constant")
        found.append((write.vocabulary.names[name], float(scope.checked(formula))))
    return found
