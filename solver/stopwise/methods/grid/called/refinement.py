"""Solves finer and finer lattices, between the two roundings of the closes, until the tolerance is met."""

from functools import partial
from math import log, sqrt

import numpy as np

from stopwise.arrays import Array
from stopwise.contracts.expressions.tree import observed
from stopwise.market.shifts import Shift
from stopwise.methods.grid.called.lattice import TrinomialLattice
from stopwise.methods.grid.called.layout import TrinomialLayout, trigger_levels
from stopwise.methods.job import Job
from stopwise.models.diffusion import Diffusion
from stopwise.models.equity import Equity
from stopwise.outputs import greeks
from stopwise.outputs.report import Enclosure, Valuation
from stopwise.problem.deal import Deal
from stopwise.spec import Estimate
from stopwise.spec.result import Greeks
from stopwise.spec.theory import GridBound, Theory

_FIRST_LEVELS = 3
"""The error is read off the span of three levels, so none is known with fewer."""
_MOST_WORK = 3e10
"""Values computed on one lattice: about half a minute."""
_BUMP = 1e-4
"""Of a rate or a volatility. The nodes stay where they are, so the price is smooth in both."""
_OWN = {"delta": 1, "gamma": 2, "theta": 3}
"""The Greeks that a lattice gives with its price, by their places."""


def takes(deal: Deal) -> bool:
    """Whether the deal needs this lattice, and has nothing that it lacks."""
    script, model = deal.script, deal.model
    if not (script.counting or any(each.notices for each in script.provisions)) or deal.horizon <= 0:
        return False
    if not (isinstance(model, Equity) and isinstance(model, Diffusion)) or model.factors > 1 or model.jumps:
        return False
    # A trigger converges too slowly if it is watched at every moment, or is not midway between nodes.
    instant = any(each.continuous and each.only_if and observed(each.only_if.root) for each in script.provisions)
    rows = script.counting.of if script.counting else 0
    if instant or len(trigger_levels(deal)) > 1 or len(script.opening) > rows or not {*deal.outputs} <= {"greeks"}:
        return False
    if any(formula.root.timed for formula in script.formulas()):
        return False
    # Within a day the noise must outweigh the drift, or a step's weights would fall below 0.
    drift, variance = (each.item() for each in model.log_moments(deal.horizon))
    return variance > max(drift**2 / 50, 1e-6)


def price(job: Job) -> Valuation | None:
    """None if even the first lattices would take too long."""
    deal = job.deal
    nodes, steps, work = job.run_one(partial(_size, deal))
    most_levels = 1 + log(_MOST_WORK / work, 2 * sqrt(2))
    if most_levels < _FIRST_LEVELS or (found := _figures(job, (), _FIRST_LEVELS)) is None:
        return None
    limit = "max_seconds ran out"
    while True:
        (centre, *_), (error, *_), (gap, *_) = _limits(*found)
        job.bracket = enclosure = Enclosure(centre - error, centre, centre + error)
        if error <= deal.tolerance(centre):
            break
        if error < 1.5 * gap or len(found[0]) + 1 > most_levels:
            limit = "finer lattices, or more histories of closes, would take too long"
            break
        if not (finer := job.run("certifying", [partial(_solve, deal, (), len(found[0]), True)])):
            break
        found = np.vstack([found[0], finer]), found[1]
    scales = [2**level for level in range(len(found[0]))]
    bound = GridBound(values=found[0][:, 0].tolist(), nodes=[round(nodes * sqrt(each)) for each in scales], order=None)
    more = {"greeks": _greeks(job, found) if "greeks" in deal.outputs else None, "limit": limit, "final": True}
    return Valuation.deterministic(enclosure, None, Theory(grid=bound), [steps * each for each in scales], **more)


def _size(deal: Deal) -> tuple[int, int, float]:
    """The first lattice's nodes, steps and work. Finding them is a task, since a surface is calibrated on the way."""
    layout = TrinomialLayout.of(deal, 0)
    return len(layout.nodes), sum(layout.steps), layout.work(deal)


def _solve(deal: Deal, shifts: tuple[Shift, ...], level: int, upward: bool) -> Array:
    """The figures of `TrinomialLattice.solve`; or, given a shift each way, their central differences."""
    layout = TrinomialLayout.of(deal, level)
    if not shifts:
        return TrinomialLattice(deal, layout, upward).solve()
    high, low = (TrinomialLattice(deal.shifted(shift), layout, upward).solve() for shift in shifts)
    return (high - low) / (shifts[0].size - shifts[1].size)


def _figures(job: Job, shifts: tuple[Shift, ...], levels: int) -> tuple[Array, Array] | None:
    """[level, figure] with the histories rounded up; and on the first two levels, what rounding them down adds."""
    counting = job.deal.script.counting
    rounds = counting and counting.of - counting.days > 1
    runs = [(level, True) for level in range(levels)] + [(0, False), (1, False)] * bool(rounds)
    found = np.array(job.run("certifying", [partial(_solve, job.deal, shifts, *run) for run in runs]))
    if len(found) < len(runs):
        return None
    return found[:levels], found[levels:] - found[:2] if rounds else np.zeros_like(found[:2])


def _limits(values: Array, gaps: Array) -> tuple[Array, Array, Array]:
    """Of each figure: its limit, its error, and the part of that error which is the rounding of the histories.

    A call's price meets the shares' value anywhere between two nodes, which errs unevenly and as their spacing. So
    nothing is extrapolated. An error that falls by √2 on each level leaves as much as the last three levels span, and
    twice that allows for the unevenness.
    """
    rounding = np.abs(gaps[1]) / 2 + np.abs(gaps[1] - gaps[0])
    error = 2 * np.ptp(values[-3:], axis=0) + 1e-9 * np.abs(values[-1])
    return values[-1] + gaps[1] / 2, error + rounding, rounding


def _greeks(job: Job, priced: tuple[Array, Array]) -> Greeks:
    found = {}
    for each in greeks.wanted(job.deal):
        shifts = (Shift(each.factor, _BUMP), Shift(each.factor, -_BUMP))
        if figures := priced if each.name in _OWN else _figures(job, shifts, _FIRST_LEVELS):
            values, errors, _ = _limits(*figures)
            place = _OWN.get(each.name, 0)
            found[each] = Estimate(value=values[place], std_error=errors[place])
    return greeks.assemble(job.deal, found)
