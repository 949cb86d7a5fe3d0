"""When a script's payoff changes with time alone, counting the state that the market never touches as constants."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from math import inf

import numpy as np

from stopwise.contracts.expressions.analysis import moves_with_market
from stopwise.contracts.expressions.evaluate import Scope
from stopwise.contracts.expressions.switching import switching_times
from stopwise.contracts.expressions.tree import Formula, Node, constant, substituted, with_known_rates
from stopwise.contracts.observables import Observables
from stopwise.contracts.script import Script
from stopwise.market.clock import distinct


def payoff_switching_times(
    script: Script, payoff: Formula, market: Observables, start: float, end: float
) -> list[float]:
    """In order. With `last` set to `t` by an event, `t - last < 0.01` is a window after each of its dates."""
    certain, rate = certain_rows(script, market), market.known_rates
    read = certain & _rows_read(payoff.root)
    if not read:
        return switching_times(replace(payoff, root=with_known_rates(payoff.root, rate)), start, end)
    found = []
    for (since, state), (until, _) in pairwise([*_certain_history(script, market, certain), (inf, {})]):
        if (first := max(since, start)) <= (last := min(until, end)):
            root = with_known_rates(substituted(payoff.root, state), rate)
            found += switching_times(replace(payoff, root=root), first, last)
    return distinct(found)


def _rows_read(node: Node) -> set[int]:
    return {part.value for part in node.walk() if part.op == "state"}


def certain_rows(script: Script, market: Observables) -> set[int]:
    """The state variables that are the same on every path."""
    assignments = [(row, formula.root) for event in script.events for row, formula in event.assign]
    random = {row for row, root in assignments if moves_with_market(with_known_rates(root, market.known_rates))}
    certain = set(range(len(script.opening))) - random
    reads = [(row, _rows_read(root)) for row, root in assignments]
    while tainted := {row for row, rows in reads if row in certain and not rows <= certain}:
        certain -= tainted
    return certain


def _certain_history(script: Script, market: Observables, rows: set[int]) -> Iterator[tuple[float, dict[int, Node]]]:
    """The values of those variables from the start, and from each time at which one is assigned."""
    by_time = defaultdict[float, list[list[tuple[int, Formula]]]](list)
    for event in script.events:
        if assignments := [(row, formula) for row, formula in event.assign if row in rows]:
            for time in event.times:
                by_time[time].append(assignments)
    values = list(script.opening)
    yield -inf, {row: constant(values[row]) for row in rows}
    for time in sorted(by_time):
        for assignments in by_time[time]:
            scope = Scope(market, time, np.zeros((1, 1, 1)), tuple(values))
            for row, formula in assignments:
                with np.errstate(all="ignore"):
                    values[row] = np.asarray(scope(formula.root)).item()
        yield time, {row: constant(values[row]) for row in rows}
