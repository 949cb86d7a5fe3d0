"""What a date does to the values on a grid: its dividends, events and decisions, read from the script."""

from collections.abc import Iterable
from math import prod
from typing import NamedTuple

import numpy as np

from stopwise.arrays import Array, Value
from stopwise.contracts.expressions.evaluate import Scope
from stopwise.contracts.expressions.tree import Formula
from stopwise.methods.grid.interpolation import Lookup, add_kink_average
from stopwise.methods.grid.lattice import Lattice
from stopwise.methods.grid.layout import Date
from stopwise.problem.game import best_of
from stopwise.problem.step import Leg, Step

_SAMPLES = {1: (64, [1]), 2: (34, [1, 13]), 3: (34, [1, 13, 9])}
"""By the number of axes, a lattice rule for the mean over a cell: its points, and its generating vector."""
_MOST_KEPT = 4


class Stage(NamedTuple):
    """One instant at some points. Each is [point, 1] or one number, and to the decider."""

    flows: Value
    survival: Value
    payoff: Value | None
    """None if the decider cannot stop."""
    running: Value
    ceiling: Value | None = None
    """What the decider gets if an opponent stops; None if none can."""


class Outcome(NamedTuple):
    """A date's instants at some points, and where among the later nodes those points end up."""

    stages: list[Stage]
    lookup: Lookup | None
    """None if each point is a node, and stays it."""
    start: Array
    """The points' state before the date."""


class Cells(NamedTuple):
    """The cells that a kink or a jump may cut, each sampled at several points."""

    nodes: Array
    weights: Array
    """[cell, sample]."""
    outcome: Outcome


class Table(NamedTuple):
    at_nodes: Outcome
    cut: Cells | None


class Dates:
    """Tabulates the dates of one lattice. Those that do the same share a table."""

    def __init__(self, lattice: Lattice) -> None:
        self.lattice, self.layout, self.deal = lattice, lattice.layout, lattice.deal
        self._tables: dict[int, Table] = {}
        self._shape = np.array(lattice.shape)
        self._random = not self.layout.frame.certain.all()

    def before(self, date: int, values: Array) -> Array:
        """From the values [node, level] just after a date to those just before it."""
        at_nodes, cut = self.table(date)
        earlier = self._fold(at_nodes, values, average_kinks=self._random)
        if cut:
            samples = self._fold(cut.outcome, values, average_kinks=False).reshape(*cut.weights.shape, -1)
            earlier[cut.nodes] = (cut.weights[:, None] @ samples)[:, 0]
        return earlier

    def _fold(self, outcome: Outcome, values: Array, average_kinks: bool) -> Array:
        """Backward through the instants."""
        values = outcome.lookup(values) if outcome.lookup else values
        for flows, survival, payoff, running, ceiling in reversed(outcome.stages):
            values = values + running if _differs(running, 0) else values
            if ceiling is not None:
                continuation, values = values, np.minimum(ceiling, values)
                if average_kinks:
                    add_kink_average(values, continuation - ceiling, self._shape, -1.0)
            if payoff is not None:
                values = self._best(payoff, values, average_kinks)
            values = survival * values if _differs(survival, 1) else values
            values = flows + values if _differs(flows, 0) else values
        return values

    def _best(self, payoff: Value, continuation: Array, average_kinks: bool) -> Array:
        values: Array = self.deal.decision.value(payoff, continuation)
        if average_kinks:
            add_kink_average(values, payoff - continuation, self._shape, 1.0)
        return values

    def levels_after(self, date: int) -> int:
        """How many values each node has after the date: one, but for an inventory."""
        return 1

    def table(self, date: int) -> Table:
        if (kind := self.layout.kinds[date]) is None:
            return self._tabulate(date)
        if kind not in self._tables:
            self._tables = {} if len(self._tables) >= _MOST_KEPT else self._tables
            self._tables[kind] = self._tabulate(date)
        return self._tables[kind]

    def stages(
        self, date: int, state: Array, signs: list[Array] | None = None, instants: Date = ()
    ) -> tuple[list[Stage], Array]:
        """Takes a state through the date, or these instants. To `signs` it adds those of the gaps that it passes."""
        model, script, stages = self.lattice.model, self.deal.script, []
        alive: Value = 1.0
        for instant in instants or self.layout.dates[date]:
            flows, survival, payoff, running, ceiling = 0.0, 1.0, None, 0.0, None
            if instant.dividend or instant.events:
                move = Step(model, script.sign, (Leg(None, 0.0, instant),)).advance(state, ())
                flows, survival, alive = move.flows, move.survival, alive * move.survival
                if signs is not None and instant.events:  # an event may read the state as it was, or as it is set
                    for memory in (state, move.state)[: 1 + (len(state) > model.factors)]:
                        scope = Scope(model, instant.time, move.state[: model.factors], list(memory[model.factors :]))
                        signs += self._signs(scope, (each for event, _ in instant.events for each in event.formulas()))
                state = move.state
            if instant.decision:
                scope = Scope(model, instant.time + instant.nudge, state[: model.factors], list(state[model.factors :]))
                payoff, ceiling = self.payoffs(scope.time, scope, alive)
                running = script.sign * scope.checked(script.running, alive) if script.running else 0.0
                if signs is not None:
                    signs += self._signs(scope, self._decided(scope.time))
            stages.append(Stage(flows, survival, payoff, running, ceiling))
        return stages, state

    def payoffs(self, time: float, scope: Scope, alive: Value = 1.0) -> tuple[Value | None, Value | None]:
        """A stage's payoff and ceiling, by the rights that are open at this time."""
        deal, sign = self.deal, self.deal.script.sign
        if not deal.script.provisions:
            return sign * scope.checked(self.layout.payoff, alive), None
        own, opposing = deal.open_provisions(time, sign), deal.open_provisions(time, -sign)
        payoff = best_of(own, deal.model, scope, alive) if own else None
        return payoff, -best_of(opposing, deal.model, scope, alive) if opposing else None

    def _decided(self, time: float) -> Iterable[Formula]:
        script = self.deal.script
        provided = (formula for each in script.provisions if each.is_open(time) for formula in each.formulas())
        return filter(None, (*(provided if script.provisions else [self.layout.payoff]), script.running))

    def _signs(self, scope: Scope, formulas: Iterable[Formula]) -> list[Array]:
        gaps = (gap for formula in formulas for gap in self.layout.cuts[formula.root])
        return [np.sign(values) for gap in gaps if np.ndim(values := scope(gap))]

    def _tabulate(self, date: int) -> Table:
        lattice, instants, (before, after) = (
            self.lattice,
            self.layout.dates[date],
            self.layout.memories[date : date + 2],
        )
        signs: list[Array] = []
        start = lattice.state(instants[0].time, before)
        stages, state = self.stages(date, start, signs)
        lookup = None
        if any(instant.dividend for instant in instants):
            lookup = lattice.interpolation(instants[0].time, state, after)
        elif any(event.assign for instant in instants for event, _ in instant.events):
            lookup = lattice.lookup(state, after, np.arange(lattice.size).repeat(prod(lattice.state_shape(before))))
        return Table(Outcome(stages, lookup, start), self._cut_cells(date, signs) if signs and self._random else None)

    def _cut_cells(self, date: int, signs: list[Array]) -> Cells | None:
        """A jump that is sampled at the nodes alone errs by a cell's width. Its mean over each cell does not."""
        lattice, frame, (before, after) = self.lattice, self.layout.frame, self.layout.memories[date : date + 2]
        lines, axes = prod(lattice.state_shape(before)), len(lattice.shape)
        cut = np.zeros((*lattice.shape, lines), bool)
        by_node = np.concatenate([sign.reshape(-1, *cut.shape) for sign in signs if sign.shape[-2] == cut.size])
        for axis in np.flatnonzero(~frame.certain).tolist():
            along, marked = by_node.swapaxes(1, axis + 1), cut.swapaxes(0, axis)
            changes = (along[:, 1:] != along[:, :-1]).any(0)
            marked[1:] |= changes
            marked[:-1] |= changes
        if not len(nodes := np.flatnonzero(cut)):
            return None
        count, vector = _SAMPLES[axes]
        shares = (np.outer(vector, np.arange(count)) % count + 0.5) / count - 0.5
        points, weights = np.empty((axes, len(nodes), count)), np.ones((len(nodes), count))
        for axis, index in enumerate(np.unravel_index(nodes // lines, lattice.shape)):
            along = lattice.nodes[axis]
            widths = np.concatenate([[0], along[1:] - along[:-1], [0]])[index[:, None] + (shares[axis] > 0)]
            points[axis] = along[index, None] + shares[axis] * widths * (not frame.certain[axis])
            weights *= widths
        time, variables = self.layout.dates[date][0].time, lattice.variables(before)[:, nodes % lines]
        factors = frame.factors(lattice.model, time, points.reshape(axes, -1))
        start = np.concatenate([factors, variables.repeat(count, axis=1)])[..., None]
        stages, state = self.stages(date, start)
        outcome = Outcome(stages, lattice.interpolation(time, state, after), start)
        return Cells(nodes, weights / weights.sum(1, keepdims=True), outcome)


def _differs(value: Value, number: float) -> bool:
    return bool(getattr(value, "ndim", 0) or value != number)
