"""A backward induction that keeps what a forward pass needs: the values after each date, and where one stops."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod
from typing import NamedTuple

import numpy as np

from stopwise.arrays import Array, Value
from stopwise.methods.grid.backward.induction import PIECE, Cursor, Induction
from stopwise.methods.grid.backward.runs import Runs
from stopwise.methods.grid.events.dates import Stage
from stopwise.methods.grid.layout.lattice import Lattice
from stopwise.methods.grid.schemes.stepping import Solution
from stopwise.methods.grid.schemes.tridiagonal import ON_LOWER, ON_UPPER
from stopwise.methods.grid.space.interpolation import cell_ranges
from stopwise.outputs.exercise import TIE, tie
from stopwise.problem.timeline import Instant

SIDES = ON_LOWER, ON_UPPER
"""The decider's contact, and the opponent's. They are bits: where the obstacles cross, both sides stop."""


@dataclass
class Record:
    """Arrays are [market node, line]. A step is known by its date, and by how many steps before the next one it is."""

    cursor: Cursor | None = None
    begun: bool = False
    """Until then, the cursor is that of a perpetual contract's iteration."""
    after: dict[int, Array] = field(default_factory=dict)
    """The values just after today, and after each date on which someone decides or looks."""
    contact: dict[tuple[int, int], Array] = field(default_factory=dict)
    """Within windows, with no ties."""
    values: dict[tuple[int, int], Array] = field(default_factory=dict)
    """On the steps that are reported."""


class Choice(NamedTuple):
    """On one instant, for the decider and then the opponent: [side, point]."""

    gains: Array
    """From stopping; -∞ for a side that cannot."""
    ties: Array
    forced: Array
    """By how much the payoff exceeds the ceiling. Where it does, the decider answers a call by exercising."""

    def shares(self, shape: Array | None = None) -> Array:
        """Whether each side stops, and whether either does: 0 or 1 at points, and a share of each cell on nodes."""
        own, opposing = (_share(gain, least, shape) for gain, least in zip(self.gains, self.ties, strict=True))
        both: Value = 0.0
        if opposing.any():
            forced = np.maximum(_share(self.forced, self.ties[1], shape), np.abs(self.forced) <= self.ties[1])
            both = np.minimum(opposing, forced)
            own = np.maximum(own, both)
        return np.array([own, opposing, np.minimum(own + opposing - both, 1)])


def _share(gain: Array, least: Array, shape: Array | None) -> Array:
    if shape is None or not (gain > least).any():
        return (gain > least) + 0.0
    half = cell_ranges(gain, shape) / 2
    return np.where(gain + half > least, np.minimum((gain + half) / (2 * half + 1e-150), 1), 0.0)


class PolicyInduction(Induction):
    """`every` is how many steps of a window lie between those whose values are kept; 0 keeps none."""

    def __init__(self, lattice: Lattice, record: Record, every: int = 0) -> None:
        super().__init__(lattice)
        self.record, self.every, self.deal = record, every, lattice.deal
        self._gainful: tuple[int, tuple[Array, Array]] | None = None

    def solve(self, runs: Runs) -> None:
        """Fills the record. May pause."""
        record, last = self.record, len(self.layout.dates) - 1
        if not record.begun:
            record.cursor = self._across(last, Solution(self._last_values(runs)))
            record.begun = True
        while (cursor := record.cursor) and not cursor.finished:
            date, size, steps = cursor.date, cursor.solution.values.size, self.lattice.steps(cursor.date)
            window = self.layout.dates[date][-1].window
            end = cursor.step + 1 if window else min(cursor.step + max(PIECE // size, 1), steps)
            runs.spend(self.lattice, size * (end - cursor.step))
            solution = self._stepped(date, cursor.step, end, cursor.solution)
            if window:
                self._keep_step(date, end, solution)
            record.cursor = Cursor(date, end, solution) if end < steps else self._across(date, solution)

    def _last_values(self, runs: Runs) -> Array:
        """Nothing, unless the contract is perpetual: then they are its fixed point."""
        lattice, record = self.lattice, self.record
        if self.deal.style != "perpetual":
            return np.zeros((lattice.size, prod(lattice.state_shape(self.layout.memories[-1]))))
        ends = replace(
            self.layout, dates=[self.layout.dates[0], self.layout.dates[-1]], memories=self.layout.memories[:3]
        )
        plain = Induction(Lattice(ends, self.deal, lattice.level))
        record.cursor = record.cursor or plain.begin()
        while not record.cursor.finished:
            runs.spend(lattice, lattice.size * plain.lattice.steps(0))
            record.cursor = plain.advance(record.cursor)[0]
        return record.cursor.solution.values

    def _across(self, date: int, solution: Solution) -> Cursor:
        if self.layout.is_looked_at(date):
            self.record.after[date] = solution.values.copy()
        return super()._across(date, solution)

    def _keep_step(self, date: int, step: int, solution: Solution) -> None:
        assert solution.contact is not None
        gainful, crossed = self._may_gain(date, step, solution.values)
        contact = (solution.contact & gainful) | crossed
        if self.layout.watched[date]:  # one may stop in the instant before a hit
            hits = self.barriers.hits(date, self.times(date, [step])[0])
            gain = (solution.values - hits.after(solution.values)) * (hits.foreseen > 0)
            stops = np.where(gain > 0, *np.array(SIDES, np.int8)) * (np.abs(gain) > tie(self.deal, solution.values))
            contact = np.where(hits.pinned, stops * (hits.survival == 0), contact)
        self.record.contact[date, step] = contact
        if self.every and not (self.lattice.steps(date) - step) % self.every:
            self.record.values[date, step] = solution.values.copy()

    def _may_gain(self, date: int, step: int, values: Array) -> tuple[Array, Array]:
        """The bits of the sides whose obstacle, discounted, is expected to get worse; and of both, where they cross.

        Elsewhere a moment's wait costs nothing, so contact is a tie or the scheme's own noise.
        """
        if self._gainful and self._gainful[0] == date:
            return self._gainful[1]
        later, now = times = np.array(self.times(date, (step - 1, step)))
        obstacles, years = self.endings.obstacles(date, times), later - now
        generator, rate = self.lattice.generator(now, later), self.rates[self.timetable.firsts[date] + step - 1]
        source = self.sources(date, times) if self.deal.pays_on_exit else None
        crossed = (obstacles.lower[-1] >= obstacles.upper[-1]) * np.int8(sum(SIDES))
        gainful = np.zeros_like(crossed)
        for side, sign, ends in zip(SIDES, (1, -1), obstacles[:2], strict=True):
            if np.isfinite(ends).any():
                held = np.where(np.isfinite(ends), ends, values)
                drift = (held[0] - held[-1]) / years + generator((held[0] + held[-1]) / 2, rate)
                drift = drift if source is None else drift + source[0]
                size = np.maximum(np.abs(held[-1]), self.deal.script.scale)
                least = size * TIE + (self._errors(now, later) if self.layout.frame.ratios else size * self._blur)
                gainful |= (-sign * drift > least) * np.int8(side)
        if self.lattice.stepwise and source is None and len(obstacles.lower) == 1:
            self._gainful = date, (gainful, crossed)
        return gainful, crossed

    def _errors(self, start: float, end: float) -> Array:
        """The generator's errors per year on the spots themselves, summed at each node. Outer cells are very wide."""
        lattice, frame = self.lattice, self.layout.frame
        generator, given = lattice.generator(start, end), lattice.model.coefficients(start, end, list(frame.start))
        growth = np.add(given.drift, np.diag(given.covariance) / 2)
        spots = frame.factors(lattice.model, start, lattice.points)[..., None]
        return np.sum([np.abs(generator(*each)) for each in zip(spots, growth, strict=True)], axis=0)

    @cached_property
    def _blur(self) -> float:
        """The generator's largest relative error per year on a value linear in the spots. Only a rotation has any."""
        frame = self.layout.frame
        if frame.rotation is None or not frame.logs.any():
            return 0.0
        cells = np.array([np.diff(nodes).max() for nodes in self.lattice.nodes])
        return float(np.square(cells * frame.deviations).sum() / frame.years / 6)

    def decides(self, date: int, instant: Instant) -> bool:
        """As a window opens or goes on, the values already have the payoff in them, and the contact decides."""
        opens = instant.window and instant is self.layout.dates[date][-1]
        return instant.decision and (not opens or bool(self.deal.script.provisions))

    def choices(self, date: int, stages: list[Stage], values: Array) -> list[Choice | None]:
        """For each stage, from the values [point, 1] that the last one leads to."""
        dates, choices = self.layout.dates, list[Choice | None]()
        years = dates[min(date + 1, len(dates) - 1)][0].time - dates[date][0].time
        for stage, instant in zip(stages[::-1], dates[date][::-1], strict=False):
            values = values + stage.running
            payoff: Value = -np.inf if stage.payoff is None else stage.payoff
            ceiling: Value = np.inf if stage.ceiling is None else stage.ceiling
            choices.append(self._choice(payoff, ceiling, values, years) if self.decides(date, instant) else None)
            values = stage.flows + stage.survival * self.deal.decision.value(payoff, values, ceiling)
        return choices[::-1]

    def _choice(self, payoff: Value, ceiling: Value, holding: Array, years: float) -> Choice:
        holding = np.maximum(holding, 0) if self.deal.waiting_is_free else holding
        amounts = np.empty((2, *holding.shape))
        amounts[0], amounts[1] = payoff, ceiling
        amounts, holding = amounts[..., 0], holding[:, 0]
        sizes = np.where(np.isfinite(amounts), amounts, 0.0)
        ties = tie(self.deal, sizes) * (1 + self._blur * years / TIE)
        return Choice(np.array([amounts[0] - holding, holding - amounts[1]]), ties, amounts[0] - amounts[1])
