"""What a date does to the values on a grid: its dividends, events and decisions, read from the script."""

from collections.abc import Iterable
from functools import cached_property, lru_cache
from itertools import accumulate
from math import prod
from typing import Any, NamedTuple

import numpy as np

from stopwise.arrays import Array, Value
from stopwise.contracts.expressions.evaluate import Scope
from stopwise.contracts.expressions.tree import Formula
from stopwise.methods.grid.events.cells import cut_samples
from stopwise.methods.grid.events.folds import ADD, CAP, FLOOR, MULTIPLY, Fold, Folds, across, put_means
from stopwise.methods.grid.events.payments import Payments
from stopwise.methods.grid.layout.lattice import Lattice
from stopwise.methods.grid.layout.layout import Date, Layout
from stopwise.methods.grid.space.interpolation import Lookup, LookupInParts
from stopwise.problem.deal import Deal
from stopwise.problem.game import best_of
from stopwise.problem.step import Step

_FIRST_GRIDS, _MOST_TOGETHER = 3, 100_000
"""Every price needs the first few grids. They share their evaluations if those cover fewer than so many nodes."""


class Stage(NamedTuple):
    """One instant at some points. Each is [point, 1] or one number, and to the decider."""

    flows: Value
    survival: Value
    payoff: Value | None
    """None if the decider cannot stop."""
    running: Value
    ceiling: Value | None = None
    """What the decider gets if an opponent stops; None if none can."""


class Evaluation(NamedTuple):
    """A date's formulas at some points: the state before and after, and the gaps that they pass."""

    start: Array
    stages: list[Stage]
    state: Array
    gaps: list[Array]

    def part(self, points: slice) -> "Evaluation":
        def cut(value: Any) -> Any:
            varies = isinstance(value, np.ndarray) and value.shape[-2:] == self.start.shape[1:]
            return value[..., points, :] if varies else value

        stages = [Stage(*map(cut, stage)) for stage in self.stages]
        return Evaluation(self.start[:, points], stages, self.state[:, points], [*map(cut, self.gaps)])


class Outcome(NamedTuple):
    """A date's instants at some points, and where among the later nodes those points end up."""

    stages: list[Stage]
    lookup: Lookup | LookupInParts | None
    """None if each point is a node, and stays it."""
    start: Array
    """The points' state before the date."""

    def only_pays(self) -> bool:
        return all(each.payoff is None and each.ceiling is None and np.all(each.survival == 1) for each in self.stages)

    def flows(self) -> Array:
        """[point, 1]."""
        return sum((each.flows for each in self.stages), np.zeros(self.start.shape[1:]))

    def fold(self) -> Fold:
        """Backward through the instants. A lookup in parts is left to the caller."""
        operations: list[tuple[int, Value | None]] = []
        for flows, survival, payoff, running, ceiling in reversed(self.stages):
            operations += (ADD, running), (CAP, ceiling), (FLOOR, payoff), (MULTIPLY, survival), (ADD, flows)
        return Fold.of(self.lookup if isinstance(self.lookup, Lookup) else None, operations, self.start.shape[1])


class Cells(NamedTuple):
    """The cells that a kink or a jump may cut, each sampled at several points."""

    nodes: Array
    weights: Array
    """For each sample, the node whose cell it lies in, and its weight there."""
    outcome: Outcome


class Table(NamedTuple):
    at_nodes: Outcome
    cut: Cells | None


class Dates:
    """Tabulates the dates of one lattice. Those that do the same share a table."""

    def __init__(self, lattice: Lattice) -> None:
        self.lattice, self.layout, self.deal = lattice, lattice.layout, lattice.deal
        self.payments = Payments(lattice)
        self._random = not self.layout.frame.certain.all()
        self._shape = np.array(lattice.shape) if self._random else np.empty(0, int)

    def before(self, date: int, values: Array) -> Array:
        """From the values [node, level] just after a date to those just before it."""
        if not any(each.dividend or each.events or each.decision for each in self.layout.dates[date]):
            return values
        if date in self.layout.paying:
            return values + self.payments.up_to(date)[0, :, None]
        parts, folds = self.folds(date)
        for_nodes, for_samples = (each(values) if each else values for each in parts)
        return across(folds, for_nodes, for_samples)

    def folds(self, date: int) -> tuple[list[LookupInParts | None], Folds]:
        """The nodes' lookup and the samples', where one is too large for a fold to hold; and the date's folds."""
        return self.lattice.kept(("folds", self.layout.kinds[date]), self._folds, date)

    def _folds(self, date: int) -> tuple[list[LookupInParts | None], Folds]:
        at_nodes, cut = self._tabulate(date)
        if cut and not at_nodes.lookup and at_nodes.only_pays() and cut.outcome.only_pays():
            # Averaging the whole value on each of many dates would smooth it as a higher volatility does.
            paid = at_nodes.flows()
            put_means(paid, cut.nodes, cut.weights, cut.outcome.flows())
            return [None, None], Folds(Fold.of(None, [(ADD, paid)], len(paid)), self._shape)
        sampled = (cut.outcome.fold(), cut.nodes, cut.weights) if cut else ()
        lookups = at_nodes.lookup, cut.outcome.lookup if cut else None
        parts = [each if isinstance(each, LookupInParts) else None for each in lookups]
        return parts, Folds(at_nodes.fold(), self._shape, *sampled)

    def levels_after(self, date: int) -> int:
        """How many values each node has after the date: one, but for an inventory."""
        return 1

    def table(self, date: int) -> Table:
        return self.lattice.kept(("table", self.layout.kinds[date]), self._tabulate, date)

    def stages(
        self, date: int, state: Array, gaps: list[Array] | None = None, instants: Date = ()
    ) -> tuple[list[Stage], Array]:
        """Takes a state through the date, or these instants. To `gaps` it adds those that it passes."""
        model, script, stages = self.lattice.model, self.deal.script, []
        alive: Value = 1.0
        for instant in instants or self.layout.dates[date]:
            flows, survival, payoff, running, ceiling = 0.0, 1.0, None, 0.0, None
            if instant.dividend or instant.events:
                move = Step.at(model, script.sign, instant).advance(state, ())
                flows, survival, alive = move.flows, move.survival, alive * move.survival
                if gaps is not None and instant.events:  # an event may read the state as it was, or as it is set
                    for memory in (state, move.state)[: 1 + (len(state) > model.factors)]:
                        scope = Scope(model, instant.time, move.state[: model.factors], list(memory[model.factors :]))
                        gaps += self._gaps(scope, (each for event, _ in instant.events for each in event.formulas()))
                state = move.state
            if instant.decision:
                scope = Scope(model, instant.time + instant.nudge, state[: model.factors], list(state[model.factors :]))
                payoff, ceiling = self.payoffs(scope.time, scope, alive)
                running = script.sign * scope.checked(script.running, alive) if script.running else 0.0
                if gaps is not None:
                    gaps += self._gaps(scope, self._decided(scope.time))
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

    def _gaps(self, scope: Scope, formulas: Iterable[Formula]) -> list[Array]:
        gaps = (gap for formula in formulas for gap in self.layout.cuts[formula.root])
        return [values for gap in gaps if np.ndim(values := scope(gap))]

    def _tabulate(self, date: int) -> Table:
        lattice, instants = self.lattice, self.layout.dates[date]
        before, after = self.layout.memories[date : date + 2]
        start, stages, state, gaps = self._at_nodes(date)
        lookup: Lookup | LookupInParts | None = None
        if any(instant.dividend for instant in instants):
            lookup = lattice.cubics(instants[0].time, state, after)
        elif any(event.assign for instant in instants for event, _ in instant.events):
            lookup = lattice.lookup(state, after, np.arange(lattice.size).repeat(prod(lattice.state_shape(before))))
        return Table(Outcome(stages, lookup, start), self._cut_cells(date, gaps) if gaps and self._random else None)

    def _at_nodes(self, date: int) -> Evaluation:
        """Formulas take no longer on three small grids than on one, so they are evaluated on all three at once."""
        if not self._together:
            return self._evaluate(date, self.lattice.points)
        points, ends, known = _first_grids(self.layout, self.deal)
        if (kind := self.layout.kinds[date]) not in known:
            known[kind] = self._evaluate(date, points)
        lines, level = self.layout.memories[date].combinations.shape[1], self.lattice.level
        return known[kind].part(slice(ends[level] * lines, ends[level + 1] * lines))

    def _evaluate(self, date: int, points: Array) -> Evaluation:
        start = self.lattice.state(self.layout.dates[date][0].time, self.layout.memories[date], points)
        gaps: list[Array] = []
        return Evaluation(start, *self.stages(date, start, gaps), gaps)

    @cached_property
    def _together(self) -> bool:
        """Whether this grid is one of those that are evaluated at once."""
        layout, first = self.layout, self.lattice.level < _FIRST_GRIDS
        few = (1 + max(layout.kinds)) * layout.most_nodes(_FIRST_GRIDS - 1) < _MOST_TOGETHER
        return first and few and len(layout.axes) == 1 and not self.deal.script.inventory

    def _cut_cells(self, date: int, gaps: list[Array]) -> Cells | None:
        lattice, frame, (before, after) = self.lattice, self.layout.frame, self.layout.memories[date : date + 2]
        time, variables = self.layout.dates[date][0].time, lattice.variables(before)

        def state_at(nodes: Array, points: Array) -> Array:
            factors = frame.factors(lattice.model, time, points)
            return np.concatenate([factors, variables[:, nodes % variables.shape[1]]])[..., None]

        def gaps_at(nodes: Array, points: Array) -> Array:
            found, state, (instant, *others) = list[Array](), state_at(nodes, points), self.layout.dates[date]
            if others or instant.dividend or len(variables):
                self.stages(date, state, found)
            else:  # the date leaves the state as it is, so its amounts need not be found
                formulas = [each for event, _ in instant.events for each in event.formulas()]
                formulas += self._decided(time) if instant.decision else ()
                found = self._gaps(Scope(lattice.model, time, state), formulas)
            return _stacked(found, len(nodes))

        if not (samples := cut_samples(lattice, _stacked(gaps, lattice.size * variables.shape[1]), gaps_at)):
            return None
        nodes, points, weights = samples
        stages, state = self.stages(date, start := state_at(nodes, points))
        lookup = lattice.cubics if len(lattice.nodes) > 2 else lattice.interpolation  # 64 weights to each of a million
        return Cells(nodes, weights, Outcome(stages, lookup(time, state, after), start))


def _stacked(gaps: list[Array], points: int) -> Array:
    """[gap, point]."""
    return np.concatenate([gap.reshape(-1, points) for gap in gaps if gap.shape[-2] == points], dtype=float)


@lru_cache(maxsize=1)
def _first_grids(layout: Layout, deal: Deal) -> tuple[Array, list[int], dict[int, Evaluation]]:
    """The first grids' nodes on the one axis, end to end; where each grid's end; and room for each kind of date."""
    nodes = [layout.nodes(level)[0] for level in range(_FIRST_GRIDS)]
    return np.concatenate(nodes)[None], [*accumulate(map(len, nodes), initial=0)], {}
