"""Runs backward inductions, keeps their readings, and pauses when one task has done enough."""

import pickle
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import lru_cache
from typing import Any, Literal, NamedTuple, TypeVar, cast

from stopwise.market.shifts import Shift
from stopwise.methods.grid.induction import Cursor, Induction
from stopwise.methods.grid.lattice import Lattice
from stopwise.methods.grid.layout import Layout, european_layout, layout_of
from stopwise.methods.grid.ratios import node_limit
from stopwise.methods.grid.reading import Reading, read
from stopwise.methods.grid.schedule import follow, keep_rules
from stopwise.problem.deal import Deal

MOST_NODES = 1_100_000
"""They keep a worker under 400 MB."""
_MOST_JUMP_NODES = 2200
"""Jumps take a full matrix."""
_SMALL = 50_000
"""Up to so many nodes, grids of all levels may be kept at once."""
_FINEST = 10
_NODE_SECONDS, _DATE_SECONDS = 1e-8, 5e-5
"""Nominal costs of one step at one node along one axis, and of a date. Plans use these, never the clock."""
_NEIGHBOUR_SECONDS = 1.5e-10
"""Of an explicit stage, for each node and neighbour."""
_SETTING_OUT, _OWN_WEIGHTS, _MAKING_WEIGHTS = 5, 3, 150
"""In such stages: what a step adds; and where every node has weights of its own, a stage, and making them."""
_CUT_CELLS, _CUT_DATES = 6, 50
"""On several axes, averaging the cells that jumps cut costs about as much as stepping along this many more.
Beyond so many dates, most share their tables."""
_BY_LEVEL = 0.3
"""The levels of an inventory step together, as vectors, at this share of that cost."""
_PERPETUAL_STEPS = 30
"""About how many iterations a fixed point takes."""
TASK_SECONDS = 0.2
EARLIER = 1e-5
"""Years."""

Variant = Shift | Literal["european", "earlier"] | None
"""The deal in a shifted market, with only its last decision, with its model fitted `EARLIER`, or as it is."""
Kept = TypeVar("Kept")


class Run(NamedTuple):
    level: int
    variant: Variant = None


class Pause(Exception):
    """The task has run for long enough."""


class Runs:
    """One task's. `saved` is what the task before it left."""

    def __init__(self, deal: Deal, saved: bytes) -> None:
        self.deal, self._spent = deal, 0.0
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
        cursor, each = self._cursor or induction.begin(), _node_seconds(induction.layout, level)
        while not cursor.finished:
            self._cursor = cursor
            self._pause_if_spent()
            later, (cursor, work) = cursor.date, induction.advance(cursor)
            self._spent += work * each + max(later - cursor.date, 1) * _DATE_SECONDS
        self._cursor = None
        reading = read(induction, cursor, "greeks" in self.deal.request.outputs and not variant)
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
        self._spent += work * _node_seconds(lattice.layout, lattice.level) + calls * _DATE_SECONDS

    def _pause_if_spent(self) -> None:
        if self._spent > TASK_SECONDS:
            raise Pause


def layout_for(deal: Deal, variant: Variant) -> Layout:
    """A shifted market keeps the same nodes and steps, so that their errors cancel in a difference."""
    layout = layout_of(deal)
    if variant == "european":
        return european_layout(layout)
    if isinstance(variant, Shift) and layout.frame.certain.any():  # the shift may have made it random
        return layout_of(_varied(deal, variant))
    return layout


@lru_cache(maxsize=1)
def induction_of(deal: Deal, run: Run) -> Induction:
    """A large grid outlasts a task, so it is kept for the next."""
    return Induction(Lattice(layout_for(deal, run.variant), _varied(deal, run.variant), run.level))


@lru_cache(maxsize=1)
def _varied(deal: Deal, variant: Variant) -> Deal:
    if isinstance(variant, Shift):
        return deal.shifted(variant)
    return replace(deal, model=deal.model.started_earlier(EARLIER)) if variant == "earlier" else deal


def seconds(layout: Layout, level: int) -> float:
    """The nominal cost of one run."""
    steps = sum(layout.steps) * layout.regularity.ratio**level + len(layout.dates)
    once = layout.most_nodes(level) * steps * _node_seconds(layout, level) + len(layout.dates) * _DATE_SECONDS
    return once * (_PERPETUAL_STEPS if layout.deal.style == "perpetual" else 1)


def _node_seconds(layout: Layout, level: int) -> float:
    if layout.frame.ratios:  # a step is cut into stages that are as short as a squared cell
        stages = layout.stages / sum(layout.steps) * layout.regularity.ratio**level
        cost = stages + _SETTING_OUT if layout.frame.model.uniform else _OWN_WEIGHTS * stages + _MAKING_WEIGHTS
        return (2 ** len(layout.axes) + 2) * _NEIGHBOUR_SECONDS * cost
    jumps = layout.axes[0].cells * layout.regularity.ratio**level / 100 if layout.frame.model.jumps else 0
    cut = _CUT_CELLS if len(layout.frame.start) > 1 and any(layout.cuts.values()) else 0.0
    cut = cut and cut * min(_CUT_DATES / len(layout.dates), 1)
    by_level = _BY_LEVEL if layout.deal.script.inventory else 1
    return by_level * _NODE_SECONDS * (len(layout.frame.start) + jumps + cut)


def fits(layout: Layout, level: int) -> bool:
    """In memory, and past the first three grids in the time allowed."""
    too_many_jumps = (
        layout.frame.model.jumps and layout.axes[0].cells * layout.regularity.ratio**level > _MOST_JUMP_NODES
    )
    slow = level > 2 and seconds(layout, level) > 2 * layout.deal.request.solver.max_seconds
    most = node_limit(layout.frame) if layout.frame.ratios else MOST_NODES
    return layout.most_nodes(level) <= most and level <= _FINEST and not (too_many_jumps or slow)
