"""Runs a contract along plain paths, and finds the jumps that lie close to each.

Move every barrier and trigger by one amount b, in standard deviations of what it watches. Along a given path, the cash
is then a step function of b. Each step is a jump that a small change of the market could bring about, and its size
times a kernel at b stands for the Dirac delta in the derivative. The run carries each path as a few segments of b, and
splits one only where a condition's crossing changes what happens. So a barrier that is watched daily costs little more
than one that is watched once, and conditions that coincide need no special care.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from stopwise.arrays import Array, Value, flat, upright
from stopwise.contracts.events import Action, run_events
from stopwise.contracts.expressions.evaluate import Scope
from stopwise.contracts.expressions.gradient import has_slope, sloped_rows
from stopwise.contracts.expressions.tree import COMPARE, Node
from stopwise.contracts.script import Script
from stopwise.methods.regression.outputs.greeks.estimator import Fitted
from stopwise.problem.timeline import Instant

_SCALE_SAMPLE = 512
_MOST_SEGMENTS = 6
"""For each path, on average."""
_GROWTH = 1.25
"""Segments are joined again whenever their number has grown by this factor."""


class OnTheBarrier(Exception):
    """A quantity sits exactly on its barrier with some probability, so the barrier cannot be moved."""


class TooManySegments(Exception):
    """A narrower band will do, since such a contract has jumps in plenty."""


def sloped_state(script: Script) -> frozenset[int]:
    return sloped_rows((row, formula.root) for event in script.events for row, formula in event.assign)


@dataclass(frozen=True)
class Date:
    """An instant of the run, with the spots [asset, path, 1] on it."""

    instant: Instant
    node: int | None
    """The problem's node that it is, if any."""
    spots: Array
    discount: float
    """From today."""


class Condition(NamedTuple):
    """One inequality on one date."""

    date: int
    action: int
    node: Node
    row: int
    scale: float
    """Its left side less its right, over this, is the b at which it changes."""


class ShiftedScope(Scope):
    """Evaluates with the barriers moved by `shifts`, and notes where each inequality would change."""

    def __init__(self, run: "Tape", date: int, action: int, spots: Array, memory: list[Value], shifts: Value) -> None:
        instant = run.dates[date].instant
        super().__init__(run.model, instant.time + instant.nudge * (action < 0), spots, memory, strict=False)
        self.run, self.date, self.action, self.shifts = run, date, action, shifts
        self.crossings: list[tuple[int, Array]] = []

    def _compare(self, node: Node, left: Value, right: Value) -> Value:
        if not any(has_slope(arg, self.run.rows) for arg in node.args):
            return super()._compare(node, left, right)
        holds = []
        for row, gaps in enumerate(left - right if node.size else [left - right]):
            number, scale = self.run.condition(self.date, self.action, node, row, gaps)
            crossing = (gaps / (scale or np.inf)).astype(self.factors.dtype, copy=False)  # as the segments' ends are
            self.crossings += [(number, crossing[:, 0])] if scale else []
            sides = (crossing, self.shifts) if scale > 0 else (self.shifts, crossing) if scale else (gaps, 0.0)
            holds.append(COMPARE[node.op](*sides))
        return np.asarray(holds if node.size else holds[0], self.factors.dtype)


def _scale(gaps: Array, band: float) -> float:
    """About their standard deviation; but less if the band would reach a value that many paths share, or the end of
    their range. A wide lognormal law has its deviation from the upper tail, and most of its paths beside 0."""
    ordered = np.sort(gaps[np.isfinite(gaps)])
    if not len(ordered) or ordered[0] == ordered[-1]:
        return 0.0
    atom = np.abs(ordered[2:][ordered[2:] == ordered[:-2]]).min(initial=np.inf)
    if not atom:
        raise OnTheBarrier
    inner = len(ordered) // 100  # where fewer lie beyond the barrier, the last of them says little of the range
    room = min(-ordered[0], ordered[-1]) if ordered[inner] < 0 < ordered[-1 - inner] else np.inf
    return float(min(1.25 * np.abs(ordered - ordered[len(ordered) // 2]).mean(), 0.9 * atom / band, room))


@dataclass
class Segments:
    """Ranges of b, on each of which a path has gone the same way so far. The first of each path holds b = 0."""

    path: Array
    low: Array
    high: Array
    shift: Array
    """A b in the range."""
    cause: Array
    """The number of the condition that changes at `low`."""
    state: Array
    """The contract's memory, then whether it is alive, then the present value of what it has paid: [row, segment]."""

    def take(self, chosen: Array) -> "Segments":
        return Segments(*(each.take(chosen, axis=-1) for each in vars(self).values()))

    def holds(self, crossing: Array) -> Array:
        return (self.low < crossing) & (crossing < self.high) & (self.state[-2] != 0)

    def followed_by(self, others: list["Segments"]) -> "Segments":
        fields = zip(*(vars(each).values() for each in (self, *others)), strict=True)
        return Segments(*(np.concatenate(each, axis=-1) for each in fields)) if others else self

    def joined(self) -> "Segments":
        """In order of path and b, with neighbours that have come to the same state made one."""
        # Complex numbers sort by both parts in one pass, which is quick since most are in order already.
        keys = np.column_stack([self.path, self.low]).astype(float, copy=False).view(complex)[:, 0]
        ordered = self.take(keys.argsort(kind="stable"))
        new = (np.diff(ordered.path, prepend=-1) != 0) | (np.diff(ordered.state, prepend=0) != 0).any(0)
        return replace(ordered.take(np.flatnonzero(new)), high=ordered.high[np.roll(new, -1)])

    def centred(self) -> "Segments":
        central = (self.low <= 0) & (self.high > 0)
        return replace(self, shift=np.where(central, 0.0, self.shift)).take(np.argsort(~central, kind="stable"))


class Jumps(NamedTuple):
    """In the order of their conditions' numbers."""

    path: Array
    cause: Array
    at: Array
    size: Array
    """The present value just below that b, less that just above."""

    @staticmethod
    def between(ordered: Segments, band: float) -> "Jumps":
        sizes = -np.diff(ordered.state[-1].astype(float), prepend=0)
        real = np.flatnonzero((ordered.low > -band) & (sizes != 0))
        real = real[np.argsort(ordered.cause[real], kind="stable")]
        return Jumps(ordered.path[real], ordered.cause[real], ordered.low[real], sizes[real])


class Tape:
    """The contract on these dates, for all b from -band to band."""

    def __init__(self, fitted: Fitted, dates: list[Date], band: float) -> None:
        self.fitted, self.problem, self.model, self.dates, self.band = (
            fitted,
            fitted.problem,
            fitted.deal.model,
            dates,
            band,
        )
        self.rows, self.paths = sloped_state(fitted.deal.script), dates[0].spots.shape[1]
        self._numbers: dict[tuple[int, int, str, int], int] = {}
        self.conditions: list[Condition] = []
        self.states: list[Array] = []
        """With b = 0, the state before each date on which anything happens."""
        opening = [*self.problem.opening.state[self.model.factors :, 0, 0], 1.0, 0.0]
        state = np.repeat(np.array(opening, dates[0].spots.dtype)[:, None], self.paths, axis=1)
        zeros = np.zeros(self.paths, state.dtype)
        segments = Segments(np.arange(self.paths), zeros - band, zeros + band, zeros, zeros.astype(np.int32), state)
        joined = self.paths
        for date, on in enumerate(dates):
            if on.node is None and not on.instant.events:
                self.states.append(state[:0])
                continue
            self.states.append(segments.state[:-1, : self.paths].copy())
            segments = self._advance(date, segments)
            if len(segments.path) > _GROWTH * joined:
                segments = segments.joined().centred()
                joined = len(segments.path)
            if joined > _MOST_SEGMENTS * self.paths:
                raise TooManySegments
        self.jumps = Jumps.between(segments.joined(), band)

    def condition(self, date: int, action: int, node: Node, row: int, gaps: Array) -> tuple[int, float]:
        """Its number and its scale, which the first gaps that it sees settle."""
        number = self._numbers.setdefault((date, action, node.text, row), len(self.conditions))
        if number == len(self.conditions):  # every barrier moves the same way, whichever side it is written on
            scale = _scale(gaps[:_SCALE_SAMPLE, 0], self.band) * (1 if node.args[0].random else -1)
            self.conditions.append(Condition(date, action, node, row, scale))
        return number, self.conditions[number].scale

    def actions(
        self, date: int, spots: Array, state: Array, shifts: Value = 0.0
    ) -> tuple[list[Action[ShiftedScope]], list[Value]]:
        """What the date does from this state, in order, and then the memory and whether the contract is alive."""
        on, script = self.dates[date], self.fitted.deal.script
        *memory, alive = state[..., None]
        done, memory, alive = run_events(
            on.instant.events, lambda now, count: ShiftedScope(self, date, count, spots, now, shifts), memory, alive
        )
        for place, action in enumerate(done):
            if action.weight is not None:
                discount = on.discount if action.paid_at is None else self.model.discount(0, action.paid_at)
                done[place] = action._replace(weight=script.sign * discount * action.weight)
        if on.node is not None and self.problem.is_decision(on.node):
            scope, last = ShiftedScope(self, date, -1, spots, memory, shifts), self.problem.is_last(on.node)
            state = np.concatenate([spots, _stacked(memory, spots)[..., None]])
            held = self.problem.last_continuation(scope) if last else self._continuation(on.node, state, alive)
            exercised = alive * self.problem.decision.exercises(self.problem.payoff(on.node, scope), held)
            lags = (part.value.paid_at(on.instant.time) for part in script.payoff.root.walk() if part.op == "lag")
            done.append(Action(scope, script.payoff, script.sign * on.discount * exercised, next(lags, None)))
            alive = alive - exercised
            done += (
                [Action(scope, script.running, script.sign * on.discount * alive)] if last and script.running else []
            )
        return done, [*memory, alive]

    def _continuation(self, node: int, state: Array, alive: Array) -> Value:
        return self.fitted.policy.values(self.problem, node, state, alive)[1]

    def _advance(self, date: int, before: Segments) -> Segments:
        """The segments after the date, each in its own place, and then the pieces that conditions cut from them."""
        spots = self.dates[date].spots.take(before.path, axis=1)
        done, rows = self.actions(date, spots, before.state[:-1], upright(before.shift))
        paid = sum(each.weight * each.scope.checked(each.formula) for each in done if each.weight is not None)
        after = replace(before, state=_stacked([*rows, upright(before.state[-1]) + paid], spots))
        crossings = [found for scope in dict.fromkeys(each.scope for each in done) for found in scope.crossings]
        inside = [before.holds(crossing) for _, crossing in crossings]
        alone, pieces = np.sum(inside, axis=0, dtype=np.int16) == 1, list[Segments]()
        for (cause, crossing), cut in zip(crossings, map(np.flatnonzero, inside), strict=True):
            if len(pieces):  # an earlier cut may have taken this crossing with it
                cut = cut[(after.low[cut] < crossing[cut]) & (crossing[cut] < after.high[cut])]
            if len(cut):
                pieces.append(self._cut(date, before, after, cut, crossing[cut], cause, alone[cut]))
        return after.followed_by(pieces)

    def _cut(
        self, date: int, before: Segments, after: Segments, cut: Array, at: Array, cause: int, alone: Array
    ) -> Segments:
        """Takes off these segments what lies beyond `at`, unless the date leaves it the same as the rest."""
        above = at >= before.shift[cut]
        low, high = np.where(above, at, after.low[cut]), np.where(above, after.high[cut], at)
        causes = np.where(above, cause, after.cause[cut])
        beyond = Segments(before.path[cut], low.copy(), high.copy(), (low + high) / 2, causes, before.state[:, cut])
        beyond, count = self._advance(date, beyond), len(cut)
        kept = np.ones(len(beyond.path), bool)
        whole = alone & (beyond.low[:count] == low) & (beyond.high[:count] == high)
        kept[:count] = ~whole | (beyond.state[:, :count] != after.state[:, cut]).any(0)
        upper, lower = kept[:count] & above, kept[:count] & ~above
        after.high[cut[upper]] = at[upper]
        after.low[cut[lower]], after.cause[cut[lower]] = at[lower], cause
        return beyond.take(np.flatnonzero(kept))


def _stacked(values: list[Value], spots: Array) -> Array:
    rows = np.empty((len(values), spots.shape[1]), spots.dtype)
    for row, value in enumerate(values):
        rows[row] = flat(value)
    return rows
