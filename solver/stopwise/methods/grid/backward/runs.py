"""Runs backward inductions, keeps their readings, and pauses when one task has done enough."""

import pickle
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import lru_cache
from typing import Any, Literal, NamedTuple, TypeVar, cast

from stopwise.market.shifts import TIME, Shift
from stopwise.methods.grid.backward.induction import Cursor, Induction
from stopwise.methods.grid.backward.reach import layout_of
from stopwise.methods.grid.backward.reading import Reading, read
from stopwise.methods.grid.backward.schedule import follow, keep_rules
from stopwise.methods.grid.layout.costs import DATE_SECONDS, node_seconds
from stopwise.methods.grid.layout.lattice import Lattice
from stopwise.methods.grid.layout.layout import Layout, european_layout
from stopwise.problem.deal import Deal

_SMALL = 50_000
"""Up to so many nodes, grids of all levels may be kept at once."""
TASK_SECONDS = 0.2

Variant = Shift | Literal["european"] | None
"""The deal in a shifted market, with only its last decision, or as it is. A shift of `TIME` fits its model earlier."""
Kept = TypeVar("Kept")


class Run(NamedTuple):
    level: int
    variant: Variant = None


class Pause(Exception):
    """The task has run for long enough."""


class Runs:
    """One task's, which may nominally last so many `seconds`. `saved` is what the task before it left."""

    def __init__(self, deal: Deal, saved: bytes, seconds: float | None = None) -> None:
        self.deal, self._spent, self._seconds = deal, 0.0, seconds or TASK_SECONDS
        self._lattices: dict[int, Lattice] = {}
        self._readings: dict[Run, Reading]
        self._cursor: Cursor | None
        self._kept: dict[Hashable, Any]
        self._readings, self._cursor, self._kept = pickle.loads(saved) if saved else ({}, None, {})

    def save(self) -> bytes:
        return pickle.dumps((self._readings, self._cursor, self._kept))

    def close(self) -> None:
        """Frees the last grid's tables."""
        induction_of.cache_clear()

    def __call__(self, level: int, variant: Variant = None) -> Reading:
        if (run := Run(level, variant)) in self._readings:
            return self._readings[run]
        self._pause_if_spent()
        induction = self._induction(run)
        # A price mostly ends on the third grid, and takes its volumes from the two before, if one task solves each.
        if follows := bool(self.deal.script.inventory and not variant and level < 2 and not self._cursor):
            keep_rules(induction)
        cursor, each = self._cursor or induction.begin(), node_seconds(induction.layout, level)
        while not cursor.finished:
            self._cursor = cursor
            self._pause_if_spent()
            later, (cursor, work) = cursor.date, induction.advance(cursor)
            self._spent += work * each + max(later - cursor.date, 1) * DATE_SECONDS
        self._cursor = None
        reading = read(induction, cursor, "greeks" in self.deal.outputs and not variant)
        self._readings[run] = reading._replace(schedule=follow(induction, reading.level)) if follows else reading
        return self._readings[run]

    def lattice(self, level: int, variant: Variant = None) -> Lattice:
        """A small grid's tables are kept for the runs to come."""
        deal, layout = _varied(self.deal, variant), layout_for(self.deal, variant)
        lattice = Lattice(layout, deal, level, self._lattices.get(level))
        if not variant:
            self._lattices[level] = lattice
        return lattice

    def _induction(self, run: Run) -> Induction:
        if layout_of(self.deal).most_nodes(run.level) > _SMALL:
            return induction_of(self.deal, run)
        return Induction(self.lattice(*run))

    def kept(self, key: Hashable, make: Callable[[], Kept]) -> Kept:
        """Made once, and handed from task to task with whatever has been changed in it."""
        if key not in self._kept:
            self._kept[key] = make()
        return cast(Kept, self._kept[key])

    def forget(self, key: Hashable) -> None:
        del self._kept[key]

    def spend(self, lattice: Lattice, work: int, calls: int = 1) -> None:
        """Pauses, or allows for so many nodes times steps, and for so many calls that each cost as much as a date."""
        self._pause_if_spent()
        self._spent += work * node_seconds(lattice.layout, lattice.level) + calls * DATE_SECONDS

    def _pause_if_spent(self) -> None:
        if self._spent > self._seconds:
            raise Pause


def layout_for(deal: Deal, variant: Variant) -> Layout:
    """A shifted market keeps the same nodes and steps, so that their errors cancel in a difference."""
    layout = layout_of(deal)
    if variant == "european":
        return european_layout(layout)
    if isinstance(variant, Shift) and variant.factor != TIME and layout.frame.certain.any():  # it may now be random
        return layout_of(_varied(deal, variant))
    return layout


@lru_cache(maxsize=1)
def induction_of(deal: Deal, run: Run) -> Induction:
    """A large grid outlasts a task, so it is kept for the next."""
    return Induction(Lattice(layout_for(deal, run.variant), _varied(deal, run.variant), run.level))


@lru_cache(maxsize=2)
def _varied(deal: Deal, variant: Variant) -> Deal:
    if not isinstance(variant, Shift):
        return deal
    if variant.factor == TIME:
        return replace(deal, model=deal.model.started_earlier(variant.size))
    return deal.shifted(variant)
