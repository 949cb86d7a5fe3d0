"""A contract's state as axes of the grid.

Flags and counters take finitely many values, and their combinations share one exact axis. A variable that follows the
market continuously, such as a running mean, has an axis of its own, along which values are interpolated.
"""

from bisect import bisect_right
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from stopwise.arrays import Array, Value
from stopwise.contracts.expressions.evaluate import Scope
from stopwise.contracts.expressions.tree import COMPARISONS, Node
from stopwise.contracts.script import Event, Script
from stopwise.market.clock import SAME_TIME
from stopwise.problem.deal import Deal
from stopwise.problem.step import Leg, Step
from stopwise.problem.timeline import Instant
from stopwise.spec import invalid

MOST_COMBINATIONS = 1024
_MOST_CONDITIONS = 10
_MARKET = frozenset({"spot", "factor", "discount", "swap"})
PLAIN_PATHS = 48
_TRAVELS = 3.0
"""An axis follows a variable whose median moves by more than this many of its deviations."""
_PILOT_DRIFTS = (-6, -3, 3, 6)
"""In deviations over the contract's life."""

Reached = Mapping[int, Sequence[float]]
"""By the row of a factor or a variable in the whole state, the points or the values that its axis must hold."""


def continuous_rows(script: Script) -> list[int]:
    """The state variables that the market reaches other than through conditions."""
    rows: set[int] = set()
    while True:
        assignments = (pair for event in script.events for pair in event.assign)
        wider = {row for row, formula in assignments if _is_continuous(formula.root, rows)}
        if wider == rows:
            return sorted(rows)
        rows = wider


def _is_continuous(node: Node, rows: Collection[int]) -> bool:
    if node.op in COMPARISONS or node.op == "not":
        return False
    args = node.args[1:] if node.op == "if" else node.args
    return _is_source(node, rows) or any(_is_continuous(arg, rows) for arg in args)


def _is_source(node: Node, rows: Collection[int]) -> bool:
    return node.op in _MARKET or (node.op == "state" and node.value in rows)


def varies(node: Node, rows: Collection[int]) -> bool:
    """Whether the node depends on the market, or on one of these state variables."""
    return node.random and any(_is_source(part, rows) for part in node.walk())


@dataclass(frozen=True, eq=False)
class Memory:
    """The values that the state can have between two dates."""

    combinations: Array
    """[variable, combination]. Continuous variables stand at their opening values."""
    assigned: tuple[bool, ...]
    """For each continuous variable, whether it has left its opening value, and so needs its axis."""
    exact: list[int]
    """The rows of the other variables."""
    offsets: tuple[float, ...] = ()
    """How far each continuous variable's axis stands from where it does at the end; none if all stand there."""

    @cached_property
    def _midpoints(self) -> Array:
        keys = _keys(self.combinations[self.exact])  # the combinations are sorted by them
        return (keys[1:] + keys[:-1]) / 2

    def index(self, variables: Array) -> Array:
        """Which combination each point of [variable, point] has."""
        if self.combinations.shape[1] == 1:
            return np.zeros(variables.shape[1], int)
        return np.searchsorted(self._midpoints, _keys(variables[self.exact]))


def _keys(values: Array) -> Array:
    """One number for each combination. Irrational weights keep different ones apart, whatever their sizes."""
    return np.sqrt(np.arange(len(values)) + np.pi) @ np.arcsinh(values)


def memories(deal: Deal, dates: Sequence[Sequence[Instant]], continuous: list[int]) -> list[Memory]:
    """Before each date, and after the last. Every condition on the market is taken to be able to go either way."""
    opening = np.array(deal.script.opening, float)[:, None]
    exact = [row for row in range(len(opening)) if row not in continuous]
    found = [Memory(opening, (False,) * len(continuous), exact)]
    known: dict[tuple[int, Memory, float], Memory] = {}
    for date in dates:
        memory = found[-1]
        for event in (event for instant in date for event, _ in instant.events if event.assign):
            time = date[0].time * any(formula.root.timed for _, formula in event.assign)
            if (key := (id(event), memory, time)) not in known:
                known[key] = _after(deal, event, date[0].time, memory, continuous)
            memory = known[key]
        found.append(memory)
    return found


class _Hypothetical(Scope):
    """A scope in which conditions have given outcomes."""

    outcomes: dict[str, Array]

    def __call__(self, node: Node) -> Value:
        return self.outcomes[node.text] if node.text in self.outcomes else super().__call__(node)


def _conditions(node: Node, continuous: list[int]) -> Iterator[Node]:
    """The outermost parts that turn the market into true or false."""
    if node.op in COMPARISONS or node.op == "not":
        yield from [node] if varies(node, continuous) else []
        return
    tested = node.op == "if" and _is_continuous(node.args[0], continuous)
    yield from node.args[:tested]
    yield from (part for arg in node.args[tested:] for part in _conditions(arg, continuous))


def _after(deal: Deal, event: Event, time: float, before: Memory, continuous: list[int]) -> Memory:
    changed = {row for row, _ in event.assign}
    assigned = tuple(was or row in changed for was, row in zip(before.assigned, continuous, strict=True))
    exact = [(row, formula) for row, formula in event.assign if row not in continuous]
    conditions = {part.text: part for _, formula in exact for part in _conditions(formula.root, continuous)}
    count = sum(part.size or 1 for part in conditions.values())
    if count > _MOST_CONDITIONS:
        raise invalid("/contract/events", f"A grid takes at most {_MOST_CONDITIONS} conditions in one `set`")
    bits = iter((np.arange(1 << count) >> np.arange(count)[:, None] & 1).astype(float)[:, None])
    market, variables = deal.model.start[:, None, None], list(before.combinations[..., None])
    scope = _Hypothetical(deal.model, time, market, variables, strict=False)
    scope.outcomes = {
        text: np.array([next(bits) for _ in range(part.size)]) if part.size else next(bits)
        for text, part in conditions.items()
    }
    values = np.repeat(before.combinations[..., None], 1 << count, axis=2)
    for row, formula in exact:
        values[row] = scope.checked(formula)
    values = values.reshape(len(values), -1)
    values = values[:, np.unique(_keys(values[before.exact]).round(12), return_index=True)[1]]
    if values.shape[1] > MOST_COMBINATIONS:
        raise invalid("/contract/state", f"A grid takes at most {MOST_COMBINATIONS} combinations of flags and counters")
    same = assigned == before.assigned and np.array_equal(values, before.combinations)
    return before if same else Memory(values, assigned, before.exact)


@dataclass(frozen=True)
class StateAxis:
    """A continuous variable. Its axis is its logarithm if it is positive, and follows it if it grows as a sum does."""

    row: int
    logarithmic: bool
    sample: Array
    """[date, path] along the axis, less the offsets: on `PLAIN_PATHS`, on extreme ones, and then `Reached`."""
    times: list[float]
    offsets: list[float]
    """From each of those times on."""

    @staticmethod
    def of(row: int, seen: dict[float, Array]) -> "StateAxis":
        values = np.array(list(seen.values()) or [np.ones(1)])
        points = np.log(values) if (logarithmic := bool(values.min() > 0)) else values
        plain = points[:, :PLAIN_PATHS]
        offsets = np.median(plain, axis=1) - np.median(plain[-1])
        offsets *= np.ptp(offsets) > _TRAVELS * plain.std(1).max()
        return StateAxis(row, logarithmic, points - offsets[:, None], list(seen), offsets.tolist())

    def atoms(self) -> list[float]:
        """The points at which the variable rests with a chance of its own, as its opening value or a floor."""
        by_date = np.sort(self.sample[:, :PLAIN_PATHS])
        return sorted(set(by_date[:, 1:][by_date[:, 1:] == by_date[:, :-1]].tolist()))

    def values(self, points: Array) -> Array:
        return np.exp(points) if self.logarithmic else points

    def offset(self, time: float) -> float:
        return self.offsets[max(bisect_right(self.times, time + SAME_TIME) - 1, 0)]


def following(found: list[Memory], dates: Sequence[Sequence[Instant]], states: list[StateAxis]) -> list[Memory]:
    """The memories, with the offsets of the axes that travel."""
    if not any(any(state.offsets) for state in states):
        return found
    moved = [tuple(state.offset(date[0].time) for state in states) for date in dates]
    distinct = {pair: replace(pair[0], offsets=pair[1]) for pair in zip(found[1:], moved, strict=True)}
    return [found[0], *(distinct[pair] for pair in zip(found[1:], moved, strict=True))]


def state_axes(
    deal: Deal, dates: Sequence[Sequence[Instant]], continuous: list[int], reached: Reached
) -> list[StateAxis]:
    """From a pilot simulation, which notes each variable on the dates that assign to it."""
    model, rng, time = deal.model, np.random.default_rng(0), 0.0
    directions = np.concatenate([np.eye(model.drivers), np.ones((model.drivers, 1))], axis=1)
    drifts = np.kron(directions, _PILOT_DRIFTS) / np.sqrt(deal.lifetime)
    noise = np.repeat([1.0, 2.5], PLAIN_PATHS)
    state = np.tile(np.append(model.start, deal.script.opening)[:, None, None], (1, len(noise) + drifts.shape[1], 1))
    seen: dict[int, dict[float, Array]] = {row: {} for row in continuous}
    for date in dates:
        years, legs = date[0].time - time, [Leg(None, 0.0, instant) for instant in date]
        normals = np.hstack([noise * rng.standard_normal((model.drivers, len(noise))), drifts * np.sqrt(years)])
        move = model.transition(time, date[0].time, np.inf) if years else None
        step = Step(model, 1, (Leg(move, years, Instant(date[0].time)), *legs))
        state = step.advance(state, [move.shocks(normals[..., None])] if move else [], strict=False).state
        time = date[0].time
        for row in seen.keys() & {row for instant in date for event, _ in instant.events for row, _ in event.assign}:
            seen[row][time] = np.append(state[model.factors + row, :, 0], reached.get(model.factors + row, []))
    return [StateAxis.of(row, values) for row, values in seen.items()]
