"""An inventory's expected volumes and its deltas to the forwards: the grid's probabilities, carried forward in time."""

from math import exp, prod

import numpy as np

from stopwise.arrays import Array
from stopwise.kernels import kernel
from stopwise.methods.grid.backward.induction import Induction
from stopwise.methods.grid.backward.reach import layout_of
from stopwise.methods.grid.backward.reading import Reading
from stopwise.methods.grid.events.inventory import InventoryDates, Rule
from stopwise.methods.grid.layout.lattice import Lattice
from stopwise.methods.grid.schemes.stepping import diffuse
from stopwise.methods.grid.space.interpolation import Lookup, LookupInParts
from stopwise.outputs.inventory import Estimates, forward_of_each_date, hedged_forwards, inventory_report, price_slopes
from stopwise.problem.deal import Deal
from stopwise.spec.result import InventoryReport

_SAFETY = 1.5
"""Volumes jump between nodes, so their errors are of first order, and erratic."""


def grid_schedule(deal: Deal, readings: list[Reading]) -> InventoryReport:
    """From the two grids before the price's finest, with that one's choice today."""
    level, schedules = readings[-1].level, []
    for grid, reading in list(enumerate(readings))[-3:-1]:
        known = reading.schedule if reading.level == level else None
        schedules.append(known or follow(_solved(deal, grid), level))
    return inventory_report(deal, level, *map(_estimates, *schedules))


def _solved(deal: Deal, grid: int) -> Induction:
    induction = Induction(Lattice(layout_of(deal), deal, grid))
    keep_rules(induction)
    cursor = induction.begin()
    while not cursor.finished:
        cursor, _ = induction.advance(cursor)
    return induction


def keep_rules(induction: Induction) -> None:
    assert isinstance(induction.dates, InventoryDates)
    induction.dates.rules = {}


def _estimates(coarse: Array, fine: Array) -> Estimates:
    """Two grids can agree on one figure by accident, so no error is below their typical difference."""
    changes = np.abs(fine - coarse)
    typical = np.sqrt(np.square(changes).sum() / max(np.count_nonzero(changes), 1))
    return Estimates(fine, _SAFETY * np.maximum(changes, typical * (changes > 0)))


def follow(induction: Induction, level_today: int) -> tuple[Array, Array]:
    """The expected volume of each date, and the delta to the logarithm of each forward, by the rules that it kept."""
    lattice, layout, dates, deal = induction.lattice, induction.layout, induction.dates, induction.lattice.deal
    assert isinstance(dates, InventoryDates)
    assert dates.rules is not None
    levels, forwards = dates.levels, len(hedged_forwards(deal))
    volumes, exposures = np.zeros((2, len(deal.decisions)))
    (opening,), state = dates.stages(0, np.append(deal.model.start, deal.script.opening)[:, None, None])
    mass = np.ones((1, 1)) * opening.survival
    for date, (instant,) in enumerate(layout.dates):
        lookup: Lookup | LookupInParts | None = None if date else lattice.interpolation(0.0, state, layout.memories[1])
        if date:
            mass = _diffused(induction, date - 1, mass)
            if instant.events or instant.dividend:
                (stage,), lookup, _ = dates.table(date).at_nodes
                mass *= stage.survival
        if instant.decision:
            moves, number = dates.moves(date), levels.date(instant.time)
            rule = dates.rules.pop(date) if date else Rule(np.array([level_today], np.int32), np.ones(1, np.int32))
            mass, rises, falls = _moved(mass, *rule, moves.before, moves.after)
            volumes[number] = rises.sum() + falls.sum()
            if forwards:
                points = lattice.state(instant.time, layout.memories[date]) if date else state
                slopes = price_slopes(deal, instant.time, points)
                penalties = np.sum(mass * levels.penalty(slopes, moves.after)) if slopes.penalties else 0.0
                paid = (rises * slopes.rise + falls * slopes.fall).sum() + penalties
                exposures[number] = paid * deal.model.discount(0, instant.time)
            mass = levels.onto_levels(number, mass)
        if lookup:
            nodes = lattice.size * prod(lattice.state_shape(layout.memories[date + 1]))
            mass = lookup.scatter(mass, nodes)
    return volumes, np.bincount(forward_of_each_date(deal), exposures, forwards)[:forwards]


def _diffused(induction: Induction, date: int, mass: Array) -> Array:
    """From a date to the next. Random rates only reweigh the paths, so the probabilities are the forward measure's."""
    lattice, leaving = induction.lattice, induction.lattice.deal.script.exit
    start, end = (lattice.layout.dates[each][0].time for each in (date, date + 1))
    total = mass.sum() * (exp(-leaving.hazard.between(start, end)) if leaving else 1.0)
    moved = diffuse(
        lattice.generator(start, end).adjoint, mass.reshape(lattice.size, -1), end - start, lattice.steps(date)
    )
    moved *= total / (moved.sum() or 1.0)
    return moved.reshape(mass.shape)


@kernel
def _moved(mass: Array, changes: Array, lengths: Array, before: Array, after: Array) -> tuple[Array, Array, Array]:
    """The probabilities [point, level] after a date's rule, and each point's expected rise and fall [point, 1]."""
    moved, rises, falls = np.zeros((len(mass), len(after))), np.zeros((len(mass), 1)), np.zeros((len(mass), 1))
    run, left = -1, 0
    for point in range(len(mass)):
        for j in range(len(before)):
            run, left = (run, left - 1) if left else (run + 1, lengths[run + 1] - 1)
            volume = after[j + changes[run]] - before[j]
            moved[point, j + changes[run]] += mass[point, j]
            rises[point, 0] += mass[point, j] * max(volume, 0.0)
            falls[point, 0] += mass[point, j] * min(volume, 0.0)
    return moved, rises, falls
