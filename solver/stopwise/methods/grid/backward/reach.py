"""Checks that the axes of a contract's state hold the values that it takes, and widens them until they do.

A pilot simulation lays those axes out, and can miss a rare event that sets the state. The coarsest grid sees the event,
so its law is carried forward through the dates. Beyond an axis values are extrapolated by a line, which errs as the
square of the distance. So the mean of that square, in lengths of the axis, measures the error against the axis's own.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from math import prod

import numpy as np

from stopwise.arrays import Array
from stopwise.methods.grid.backward.induction import Induction
from stopwise.methods.grid.events.dates import Outcome
from stopwise.methods.grid.layout.lattice import Lattice
from stopwise.methods.grid.layout.layout import Layout, laid_out
from stopwise.methods.grid.schemes.stepping import diffuse
from stopwise.methods.grid.space.breakpoints import gaps, is_curved
from stopwise.methods.grid.space.state import Memory
from stopwise.problem.deal import Deal
from stopwise.spec import invalid

_MOST_OVERSHOOT = 1e-6
"""Of that mean square, on one date: the finest default tolerance, as a share."""
_LEAST_CHANCE = 1e-12
"""A smaller one is rounding."""
_WIDENINGS = 8


@lru_cache(maxsize=4)
def layout_of(deal: Deal) -> Layout:
    reached = defaultdict[int, list[float]](list)
    for _ in range(_WIDENINGS):
        layout = laid_out(deal, reached)
        if not (escapes := [*_escapes(layout)] if _may_surprise(layout) else []):
            return layout
        for row, values in escapes:
            known = [*reached[row], *values]
            reached[row] = [min(known), max(known)]
    raise invalid("/contract/state", "The state takes values over a wider range than a grid's axis can hold")


def _may_surprise(layout: Layout) -> bool:
    """State that is linear in the market lies between its values on the pilot's extreme paths."""
    script, rows = layout.deal.script, [state.row for state in layout.states]
    roots = (formula.root for event in script.events for _, formula in event.assign)
    return bool(rows) and (bool(script.barriers) or any(is_curved(root) or any(gaps(root, rows)) for root in roots))


def _escapes(layout: Layout) -> Iterator[tuple[int, list[float]]]:
    """Rows of the state, each with values that lie too far beyond its axis. No one stops, so no value is left out."""
    deal, induction = layout.deal, Induction(lattice := Lattice(layout, layout.deal, 0))
    _, today = induction.dates.stages(0, np.append(deal.model.start, deal.script.opening)[:, None, None])
    points = [(Outcome([], lattice.interpolation(0.0, today, layout.memories[1]), today), np.ones((1, 1)))]
    for date, memory in enumerate(layout.memories[1:]):
        mass = np.zeros((lattice.size * prod(lattice.state_shape(memory)), 1))
        for outcome, chances in points:
            if outcome.lookup and any(memory.assigned):
                yield from _beyond(lattice, memory, outcome, chances[:, 0])
            mass += outcome.lookup.scatter(chances, len(mass)) if outcome.lookup else chances
        points = _arriving(induction, date, mass.reshape(lattice.size, -1)) if date + 1 < len(layout.dates) else []


def _arriving(induction: Induction, date: int, mass: Array) -> list[tuple[Outcome, Array]]:
    """From just after a date: what the next date does at its nodes and samples, and their chances [point, 1]."""
    lattice, layout = induction.lattice, induction.layout
    start, end = (layout.dates[each][0].time for each in (date, date + 1))
    mass = diffuse(lattice.generator(start, end).of_chances(False), mass, end - start, lattice.steps(date))
    mass = mass.reshape(-1, 1)
    if layout.watched[date] and (hits := induction.barriers.hits(date, end)).lookup:
        mass = hits.lookup.scatter(mass, len(mass))
    at_nodes, cut = induction.dates.table(date + 1)
    if not cut:
        return [(at_nodes, mass)]
    samples = mass[cut.nodes] * cut.weights[:, None]
    mass[cut.nodes] = 0
    return [(at_nodes, mass), (cut.outcome, samples)]


def _beyond(lattice: Lattice, memory: Memory, outcome: Outcome, chances: Array) -> Iterator[tuple[int, list[float]]]:
    """Where the points land too far out. Their chances are set to 0, since extrapolating would magnify them."""
    assert outcome.lookup
    rows = [state.row for state, assigned in zip(lattice.layout.states, memory.assigned, strict=True) if assigned]
    nodes = lattice.variables(memory)[rows]
    landings = outcome.lookup(np.tile(nodes.T, (lattice.size, 1)))  # lines and cubics both reproduce the state itself
    for row, along, values in zip(rows, nodes, landings.T, strict=True):
        overshoots = np.abs(values - values.clip(along.min(), along.max())) / np.ptp(along)
        squares = np.where(chances > _LEAST_CHANCE, chances * overshoots**2, 0.0)
        if squares.sum() > _MOST_OVERSHOOT:
            far = values[squares > _MOST_OVERSHOOT / len(squares)]
            yield row, [far.min(), far.max()]
        chances[overshoots > 1] = 0
