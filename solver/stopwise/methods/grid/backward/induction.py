"""Backward induction on one grid, in pieces that can be run as separate tasks."""

from bisect import bisect_left
from collections.abc import Iterable
from math import exp, prod
from typing import NamedTuple

import numpy as np

from stopwise.arrays import Array
from stopwise.market.clock import SAME_TIME
from stopwise.methods.grid.backward.perpetual import Anderson
from stopwise.methods.grid.events.barriers import Barriers
from stopwise.methods.grid.events.dates import Dates
from stopwise.methods.grid.events.endings import Endings
from stopwise.methods.grid.events.folds import Fold, Folds, across_many
from stopwise.methods.grid.events.inventory import InventoryDates
from stopwise.methods.grid.layout.lattice import Lattice
from stopwise.methods.grid.schemes.stepping import NO_PINS, Solution, diffuse, diffuse_between, stage_shares

PIECE = 1 << 21
"""The most nodes times steps in one piece."""
_PIECE_DATES = 256
_NO_FOLDS = Folds(Fold.of(None, (), 0), np.empty(0, int))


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
        self.timetable, leaving = lattice.timetable, lattice.deal.script.exit
        accrued = lattice.model.accrued_rates(self.timetable.times)
        # A random exit takes value away as a rate does.
        self._accrued = accrued + leaving.hazard.at(self.timetable.times) if leaving else accrued
        self.rates = (self._accrued[:-1] - self._accrued[1:]) / self.timetable.years
        """Of each step in the timetable."""

    def begin(self) -> Cursor:
        last = len(self.layout.dates) - 1
        lines = prod(self.lattice.state_shape(self.layout.memories[-1])) * self.dates.levels_after(last)
        nothing = np.zeros((self.lattice.size, lines))
        if self.lattice.deal.style == "perpetual":
            return Cursor(0, 0, Solution(nothing))
        return self._across(last, Solution(nothing))

    def advance(self, cursor: Cursor) -> tuple[Cursor, int]:
        """One piece further back, and the nodes times steps that it took."""
        if self.lattice.deal.style == "perpetual":
            return self._iterated(cursor), cursor.solution.values.size * (self.lattice.steps(0) + 1)
        work, final = 0, max(cursor.date - _PIECE_DATES, -1)
        while cursor.date > final and work < PIECE // 2:
            date, first, solution, _, _ = cursor
            size, steps = solution.values.size, self.timetable.steps[date]
            if not first and (count := self._like_periods(date, final, PIECE // (size * steps))) > 1:
                cursor = Cursor(date - count, 0, Solution(self._across_many(date, count, solution.values)))
                work += size * (sum(self.timetable.steps[date - count + 1 : date + 1]) + count)
                continue
            last = min(first + max(PIECE // size, 1), steps)
            solution = self._stepped(date, first, last, solution)
            work += size * (last - first + 1)
            cursor = Cursor(date, last, solution) if last < steps else self._across(date, solution)
        return cursor, work

    def _like_periods(self, date: int, final: int, most: int) -> int:
        """How many, from the one after this date back, one kernel can take along with the dates that open them."""
        if (count := min(self.layout.repeats[date], date - final, most)) < 2 or not self.lattice.stepwise:
            return 0
        turns, starts = self.lattice.model.turns, self.layout.periods[0]
        if date in self.layout.paying:
            count = min(count, len(self.dates.payments.up_to(date)))
        elif any(self.dates.folds(date)[0]):
            return 0
        if piece := bisect_left(turns, self.layout.dates[date + 1][0].time - SAME_TIME):
            count = min(count, date + 1 - int(starts.searchsorted(turns[piece - 1] - SAME_TIME)))
        return count

    def _across_many(self, date: int, count: int, values: Array) -> Array:
        timetable, opening = self.timetable, date - count + 1
        ends = np.array(timetable.firsts[opening - 1 : date + 1][::-1])
        times, accrued = timetable.times[ends], self._accrued[ends]
        (bands,) = self.lattice.generator(times.item(-1), times.item(0)).bands
        years, steps, discounts = times[:-1] - times[1:], ends[1:] - ends[:-1], np.exp(accrued[1:] - accrued[:-1])
        if date in self.layout.paying:
            return across_many(_NO_FOLDS, self.dates.payments.up_to(date), bands, values, years, steps, discounts)
        return across_many(self.dates.folds(date)[1], np.empty((0, 0)), bands, values, years, steps, discounts)

    def _across(self, date: int, solution: Solution) -> Cursor:
        if date:
            later, contact, force = solution
            values = self.dates.before(date, later.reshape(-1, self.dates.levels_after(date)))
            values = values.reshape(len(later), -1)
            solution = Solution(values, contact, force) if values.shape == later.shape else Solution(values)
        return Cursor(date - 1, 0, solution)

    def _stepped(self, date: int, first: int, last: int, solution: Solution) -> Solution:
        window, watched, endings = self.layout.dates[date][-1].window, self.layout.watched[date], self.endings
        timetable, paying, opening = self.timetable, self.lattice.deal.pays_on_exit, self.timetable.firsts[date]
        for start, end, generator in self.lattice.generators(opening + first, opening + last):
            if window or paying or watched:
                stages = timetable.stages(start, end, stage_shares(generator)[0])
                obstacles = (
                    endings.obstacles(date, stages) if window else endings.unbounded((1, *solution.values.shape))
                )
                pins = self.barriers.pins(date, stages) if watched else NO_PINS
                solution = diffuse_between(
                    generator,
                    solution if window or not watched else Solution(solution.values),
                    timetable.years[start:end],
                    self.rates[start:end],
                    obstacles,
                    self.sources(date, timetable.times[start : end + 1]) if paying else None,
                    pins,
                )
            else:
                years = timetable.times.item(start) - timetable.times.item(end)
                values = diffuse(generator, solution.values, years, end - start, timetable.years[start:end])
                values *= exp(self._accrued.item(end) - self._accrued.item(start))
                solution = Solution(values)
        return solution

    def times(self, date: int, taken: Iterable[int]) -> list[float]:
        """After so many steps back from the date that follows this one."""
        return [self.timetable.times.item(self.timetable.firsts[date] + step) for step in taken]

    def accrued_rate(self, time: float) -> float:
        """The model's, and a random exit's."""
        leaving = self.lattice.deal.script.exit
        return self.lattice.model.accrued_rate(time) + (leaving.hazard(time) if leaving else 0.0)

    def sources(self, date: int, times: Array) -> Array | None:
        """What a random exit pays per year, in the middle of each step between these times after the date."""
        pay = self.endings.source(date, (times[:-1] + times[1:]) / 2)
        if not (leaving := self.lattice.deal.script.exit) or pay is None:
            return None
        hazards = leaving.hazard.at(times)
        return ((hazards[1:] - hazards[:-1]) / (times[1:] - times[:-1]))[:, None, None] * pay

    def _iterated(self, cursor: Cursor) -> Cursor:
        """One iteration towards a perpetual contract's fixed point."""
        lattice, deal, iterate = self.lattice, self.lattice.deal, cursor.solution.values
        image = self._stepped(0, 0, lattice.steps(0), self._across(1, Solution(iterate.copy())).solution).values
        history = cursor.history or Anderson.of(image.ravel(), int(np.square(lattice.points).sum(0).argmin()), deal)
        history = history.after(iterate.ravel(), image.ravel())
        if history.settled(deal):
            return Cursor(-1, 0, Solution(image), history.error(deal))
        return Cursor(0, 0, Solution(history.next_iterate().reshape(image.shape)), history=history)
