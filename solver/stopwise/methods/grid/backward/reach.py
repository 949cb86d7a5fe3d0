"""Checks that a grid's axes hold the law, by carrying it forward on the coarsest grid, and widens them until they do.

The market's axes come from the model's envelope, which is only a guess where the law has no closed form. The check is
the chance of reaching an edge.

The state's axes come from a pilot simulation, which can miss a rare event that sets the state. Beyond an axis values
are extrapolated by a line, which errs as the square of the distance. So the check is the mean of that square.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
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
"""Of the mean square on one date, in lengths of the axis: the finest default tolerance, as a share."""
_MOST_AT_AN_EDGE = 1e-4
"""A tenth of the default tolerance. The coarsest grid's own diffusion takes about 1e-6 to six deviations."""
_FURTHEST = 20.0
"""In a spot's logarithm. Beyond, a martingale has no chance to rise, and a value no room left to change as it falls."""
_PERIODS, _STEPS = 3, 4
"""The law is carried through so many periods, each with its own coefficients and so many steps."""
_LEAST_CHANCE = 1e-12
"""A smaller one is rounding."""
_WIDENINGS = 8
"""Each widening at least doubles an axis that is too short."""


@lru_cache(maxsize=4)
def layout_of(deal: Deal) -> Layout:
    reached = defaultdict[int, list[float]](list)
    for _ in range(_WIDENINGS):
        layout = laid_out(deal, reached)
        escapes = [*_edges_reached(layout)] if deal.model.longest_step and not layout.frame.ratios else []
        if not (escapes := escapes or ([*_escapes(layout)] if _may_surprise(layout) else [])):
            return layout
        for row, values in escapes:
            known = [*reached[row], *values]
            reached[row] = [min(known), max(known)]
    raise invalid("/solver/method", "The market or the state takes a wider range of values than a grid's axis can hold")


def _edges_reached(layout: Layout) -> Iterator[tuple[int, list[float]]]:
    """The market's axes, each with a point twice as far out as an edge that the law reaches."""
    lattice = Lattice(layout, layout.deal, 0)
    mass = np.zeros(lattice.shape)
    mass[tuple(np.abs(nodes).argmin() for nodes in lattice.nodes)] = 1
    for start, end in pairwise(np.linspace(0, layout.frame.years, _PERIODS + 1).tolist()):
        generator = lattice.generator(start, end).of_chances(False)
        mass = diffuse(generator, mass.reshape(-1, 1), end - start, _STEPS).reshape(lattice.shape)
    for axis, nodes in enumerate(lattice.nodes):
        for end in (0, -1) if layout.frame.logs[axis] else ():
            if abs(nodes[end]) < _FURTHEST and mass.take(end, axis).sum() > _MOST_AT_AN_EDGE:
                yield axis, [2 * nodes[end]]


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
            yield lattice.model.factors + row, [far.min(), far.max()]
        chances[overshoots > 1] = 0
