"""Backward induction on one grid, in pieces that can be run as separate tasks."""

from collections.abc import Iterable
from itertools import pairwise
from math import exp, prod
from typing import NamedTuple

import numpy as np

from stopwise.arrays import Array
from stopwise.contracts.expressions.analysis import can_jump
from stopwise.contracts.expressions.evaluate import Scope
from stopwise.market.clock import SAME_TIME
from stopwise.methods.grid.barriers import Barriers
from stopwise.methods.grid.breakpoints import is_timed
from stopwise.methods.grid.dates import Dates
from stopwise.methods.grid.endings import HAIR, Endings
from stopwise.methods.grid.inventory import InventoryDates
from stopwise.methods.grid.lattice import Lattice
from stopwise.methods.grid.perpetual import Anderson
from stopwise.methods.grid.state import Memory
from stopwise.methods.grid.stepping import Obstacles, Solution, diffuse, diffuse_between, stage_shares

PIECE = 1 << 21
"""The most nodes times steps in one piece."""


class Cursor(NamedTuple):
    """The solution after so many steps back from the date that follows `date`."""

    date: int
    step: int
    solution: Solution
    error: float = 0.0
    """What an iteration has left undone."""
    history: Anderson | None = None

    @property
    def finished(self) -> bool:
        """Whether the values are those just after today's events."""
        return self.date < 0


class Induction:
    def __init__(self, lattice: Lattice) -> None:
        self.lattice, self.layout = lattice, lattice.layout
        self.dates = InventoryDates(lattice) if lattice.deal.script.inventory else Dates(lattice)
        self.endings, self.barriers = Endings(lattice), Barriers(lattice)
        self._moving_payoff = is_timed(self.layout.payoff.root) or not self.layout.frame.still
        self._obstacles: tuple[Memory, Obstacles] | None = None

    def begin(self) -> Cursor:
        last = len(self.layout.dates) - 1
        lines = prod(self.lattice.state_shape(self.layout.memories[-1])) * self.dates.levels_after(last)
        nothing = np.zeros((self.lattice.size, lines))
        if self.lattice.deal.style == "perpetual":
            return Cursor(0, 0, Solution(nothing))
        return self._across(last, Solution(nothing))

    def advance(self, cursor: Cursor) -> tuple[Cursor, int]:
        """One piece further back, and the nodes times steps that it took."""
        date, size, steps = cursor.date, cursor.solution.values.size, self.lattice.steps(cursor.date)
        if self.lattice.deal.style == "perpetual":
            return self._iterated(cursor), size * (steps + 1)
        last = min(cursor.step + max(PIECE // size, 1), steps)
        solution = self._stepped(date, cursor.step, last, cursor.solution)
        work = size * (last - cursor.step + 1)
        return Cursor(date, last, solution) if last < steps else self._across(date, solution), work

    def _across(self, date: int, solution: Solution) -> Cursor:
        if date:
            later = solution.values.reshape(-1, self.dates.levels_after(date))
            values = self.dates.before(date, later).reshape(self.lattice.size, -1)
            solution = solution._replace(values=values) if values.shape == solution.values.shape else Solution(values)
        return Cursor(date - 1, 0, solution)

    def _stepped(self, date: int, first: int, last: int, solution: Solution) -> Solution:
        lattice, window = self.lattice, self.layout.dates[date][-1].window
        start, end = self.layout.dates[date][0].time, self.layout.dates[date + 1][0].time
        paying, watched = lattice.deal.pays_on_exit, bool(self.layout.watched[date])
        taken = range(first, last + 1) if window or paying or watched or not lattice.stepwise else (first, last)
        times = self.times(date, taken)
        for span in [times] if lattice.stepwise else map(list, pairwise(times)):
            generator = lattice.generator(*((start, end) if lattice.stepwise else span[::-1]))
            accrued = [*map(self.accrued_rate, span)]
            if window or paying or watched:
                years, growth = (np.subtract(each[:-1], each[1:]) for each in (span, accrued))
                stages = (
                    time - share * (time - earlier)
                    for time, earlier in pairwise(span)
                    for share in stage_shares(generator)
                )
                obstacles = self.obstacles(date, stages) if window else Obstacles.none(solution.values)
                sources = self.sources(date, span) if paying else None
                if watched:
                    solution = self.barriers.diffuse(
                        date, generator, solution, span, growth / years, obstacles, sources
                    )
                else:
                    solution = diffuse_between(generator, solution, years, growth / years, obstacles, sources)
            else:
                values = diffuse(generator, solution.values, span[0] - span[1], last - first if lattice.stepwise else 1)
                values *= exp(accrued[1] - accrued[0])
                solution = Solution(values)
        return solution

    def times(self, date: int, taken: Iterable[int]) -> list[float]:
        """After so many steps back from the date that follows this one."""
        start, end = self.layout.dates[date][0].time, self.layout.dates[date + 1][0].time
        steps, graded = self.lattice.steps(date), self.layout.dates[date][-1].window or bool(self.layout.watched[date])
        # An exercise boundary moves as the root of the time left, so it moves evenly over steps that grow as a square.
        return [end - (end - start) * (step / steps) ** (1 + graded) for step in taken]

    def accrued_rate(self, time: float) -> float:
        """The model's. A random exit takes value away as a rate does."""
        leaving = self.lattice.deal.script.exit
        return self.lattice.model.accrued_rate(time) + (leaving.hazard(time) if leaving else 0.0)

    def sources(self, date: int, times: list[float]) -> Array | None:
        """What a random exit pays per year, in the middle of each step between these times after the date."""
        pay = self.endings.source(date, (sum(step) / 2 for step in pairwise(times)))
        if not (leaving := self.lattice.deal.script.exit) or pay is None:
            return None
        return (np.diff([*map(leaving.hazard, times)]) / np.diff(times))[:, None, None] * pay

    def obstacles(self, date: int, times: Iterable[float]) -> Obstacles:
        """At these times after the date."""
        if self.lattice.deal.script.provisions:
            return self.endings.obstacles(date, times)
        memory = self.layout.memories[date + 1]
        if self._moving_payoff or not self._obstacles or self._obstacles[0] is not memory:
            start, end = (self.layout.dates[each][0].time for each in (date, date + 1))
            inside = [min(max(time, start + 3 * SAME_TIME), end - 3 * SAME_TIME) for time in times]
            by_time = {time: self._payoff(time, memory) for time in set(inside if self._moving_payoff else inside[:1])}
            lower = np.array([by_time[time] for time in (inside if self._moving_payoff else inside[:1])])
            self._obstacles = memory, Obstacles(lower, np.full(lower.shape, np.inf))
        return self._obstacles[1]

    def _payoff(self, time: float, memory: Memory) -> Array:
        """On a jump it is the better side's, since a path that reaches the jump is on both sides at once."""
        lattice, model, payoffs = self.lattice, self.lattice.model, []
        hair = HAIR * self.layout.frame.deviations[:, None] * ~self.layout.frame.certain[:, None]
        for side in (-hair, 0, hair) if can_jump(self.layout.payoff.root) else (0,):
            state = lattice.state(time, memory, lattice.points + side)
            scope = Scope(model, time, state[: model.factors], list(state[model.factors :]))
            payoffs.append(lattice.deal.script.sign * scope.checked(self.layout.payoff) + np.zeros(state.shape[1:]))
        return np.max(payoffs, axis=0).reshape(lattice.size, -1)

    def _iterated(self, cursor: Cursor) -> Cursor:
        """One iteration towards a perpetual contract's fixed point."""
        lattice, deal, iterate = self.lattice, self.lattice.deal, cursor.solution.values
        image = self._stepped(0, 0, lattice.steps(0), self._across(1, Solution(iterate.copy())).solution).values
        history = cursor.history or Anderson.of(image.ravel(), int(np.square(lattice.points).sum(0).argmin()), deal)
        history = history.after(iterate.ravel(), image.ravel())
        if history.settled(deal):
            return Cursor(-1, 0, Solution(image), history.error(deal))
        return Cursor(0, 0, Solution(history.next_iterate().reshape(image.shape)), history=history)
