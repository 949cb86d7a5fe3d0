"""Prices an inventory that has many exact levels, or none, on a few even cells of stock, and adds what those lose.

The loss hardly depends on the market's grid. So it is measured on coarse grids, where many more levels can be afforded:

    loss = [P(3 n) - P(n)] on grid 0  +  [P(all levels) - P(3 n)] on a grid half as fine.

The first term is found on both grids, and their difference is its error. The second term's error is a share of it.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import inf, isclose
from typing import Any, NamedTuple

import numpy as np

from stopwise.arrays import Array
from stopwise.contracts.inventory import Interpolation
from stopwise.methods.coarsening import spanning
from stopwise.methods.grid.layout.suitability import count_axes
from stopwise.methods.grid.progress import StockCosts, StockRun
from stopwise.methods.job import Job
from stopwise.outputs.inventory import hedged_forwards, intrinsic
from stopwise.outputs.report import Enclosure, Valuation
from stopwise.problem.deal import Deal
from stopwise.problem.spacing import FEW_LEVELS, MOST_LEVELS, exact_levels, only_the_total_binds
from stopwise.spec import Estimate, InvalidRequest
from stopwise.spec.result import ErrorBudget, InventoryReport

_FIRST_CELLS, _CELLS_FOR_GREEKS = 48, 256
"""A Greek is not corrected, so it needs more cells."""
_QUICK_SECONDS = 0.5
"""Exact levels that nominally take less are used as they are."""
_STOCK_SHARE = 0.4
"""Of the tolerance. The rest is the market's grids'."""
_OF_EXACT, _OF_INTERPOLATED = 0.25, 1.0
"""The second term's error as a share of it. Where the exact levels do not fit, and many cells stand in, it covers what
even those lose."""
_FINER, _STAND_IN = 3, 48
"""For each of the price's own cells: those of the first term, and those that stand in for exact levels."""


class _Loss(NamedTuple):
    cells: int
    value: float
    error: float
    few: StockRun
    more: StockRun


def on_even_cells(job: Job, price: Callable[[Job], Valuation | None]) -> Valuation | None:
    """None where the exact levels, or roundings of the limits, serve better."""
    deal, inventory = job.deal, job.deal.script.inventory
    assert inventory
    exact, with_greeks = exact_levels(inventory) or inf, "greeks" in deal.outputs
    if exact <= FEW_LEVELS or deal.script.events or inventory.counts_rights or only_the_total_binds(inventory):
        return None
    if with_greeks and count_axes(deal) > 1:  # each shift of the market would take seconds
        return None
    try:
        costs = job.run_one(partial(_costs, deal))
        cells = _CELLS_FOR_GREEKS if with_greeks else _FIRST_CELLS
        if exact * costs.seconds < _QUICK_SECONDS or not (loss := _loss(job, costs, cells, exact)):
            return None
        share = 1 - min(loss.error / (deal.tolerance(loss.more.value) or inf), _STOCK_SHARE)
        if not (found := _priced(job, price, loss.cells, share)):
            return None
    except InvalidRequest:  # the grid cannot take it, or time has run out: the other ways say which
        return None
    if found.greeks:
        rougher = _priced(job, price, loss.cells // 2, 1.0)
        found = replace(found, greeks=_widened(found.greeks, rougher.greeks) if rougher and rougher.greeks else None)
    finest = deal.rounded(None if exact < inf else Interpolation(MOST_LEVELS))
    report, intrinsics = found.inventory, job.run("outputs", [partial(intrinsic, finest)])
    report = report and _corrected(deal, report, loss).model_copy(update={"intrinsic": next(iter(intrinsics), None)})
    centre, error = found.price.centre + loss.value, found.price.half_width + loss.error
    return replace(
        found,
        price=Enclosure(centre - error, centre, centre + error),
        lower_bound=Estimate(value=centre - error, std_error=0.0),
        upper_bound=Estimate(value=centre + error, std_error=0.0),
        error_budget=ErrorBudget(sampling=0.0, duality_gap=0.0, discretisation=error),
        inventory=report,
        limit="the stock cannot have more levels" if loss.error > found.price.half_width else found.limit,
    )


def _loss(job: Job, costs: StockCosts, cells: int, exact: float) -> _Loss | None:
    """Doubles the cells until the loss is known well enough. None if the exact levels are then about as few."""
    most, loss, runs = min(costs.most_on_coarsest, MOST_LEVELS), None, dict[tuple[int | None, int], StockRun]()
    while cells <= costs.most_cells and (exact <= most or 16 * cells <= most):
        if _FINER * cells >= exact:
            return None
        finest, doubt = (None, _OF_EXACT) if exact <= most else (min(_STAND_IN * cells, most), _OF_INTERPOLATED)
        wanted = [(finest, -1), (_FINER * cells, 0), (cells, 0), (_FINER * cells, -1), (cells, -1)]
        new = [each for each in wanted if each not in runs]
        runs.update(zip(new, job.run("fitting", [partial(_run, job.deal, *each) for each in new]), strict=False))
        if job.out_of_time:
            break
        every, more, few, more_again, few_again = map(runs.__getitem__, wanted)
        first, first_again, second = (
            more.value - few.value,
            more_again.value - few_again.value,
            every.value - more_again.value,
        )
        loss = _Loss(cells, first + second, abs(first - first_again) + doubt * abs(second), few, more)
        if loss.error <= _STOCK_SHARE * job.deal.tolerance(more.value):
            break
        if 4 * job.seconds > job.deal.solver.max_seconds:  # the next runs take twice as long, and the price needs time
            break
        cells *= 2
    return loss


def _priced(job: Job, price: Callable[[Job], Valuation | None], cells: int, share: float) -> Valuation | None:
    """To this share of the tolerance."""
    absolute, relative = (share * each or None for each in job.deal.tolerances)
    deal = job.deal.with_solver(method="grid", tolerance=absolute, relative_tolerance=relative)
    found = price(part := Job(deal.rounded(Interpolation(cells)), job.executor, None, job.began))
    job.out_of_time |= part.out_of_time
    return found


def _corrected(deal: Deal, report: InventoryReport, loss: _Loss) -> InventoryReport:
    """Each figure moves as it does from the cells to three times as many, and that move is added to its error."""

    def moved(figures: list[Any], changes: Array) -> list[Any]:
        doubts = np.maximum(np.abs(changes), np.sqrt(np.square(changes).sum() / max(np.count_nonzero(changes), 1)))
        return [
            each.model_copy(update={"value": each.value + change, "std_error": each.std_error + doubt * bool(change)})
            for each, change, doubt in zip(figures, changes.tolist(), doubts.tolist(), strict=True)
        ]

    forwards = [deal.script.sign * factor.level for factor in hedged_forwards(deal)]
    volumes = moved(report.volumes, loss.more.volumes - loss.few.volumes)
    deltas = moved(report.forward_deltas, (loss.more.exposures - loss.few.exposures) / forwards)
    if (today := report.volume_today) is not None:
        today = float(loss.more.volumes[0]) if isclose(today, loss.few.volumes[0]) else today
        error = _today_error(deal, today, loss.cells)
        volumes[0] = volumes[0].model_copy(update={"value": today, "std_error": error})
    changes = {"volume_today": today, "volumes": volumes, "forward_deltas": deltas, "exact_levels": False}
    return report.model_copy(update=changes)


def _today_error(deal: Deal, volume: float, cells: int) -> float:
    """A volume that is neither 0 nor a limit leads to the end of a cell, and the best stock may be anywhere in one."""
    inventory = deal.script.inventory
    assert inventory
    (low, high), initial, hair = inventory.extent, inventory.initial, inventory.resolution
    pieces = inventory.limits[0].pieces([(initial, initial)], hair)
    limits = [0.0, *(limit for band, _, _ in pieces for limit in band.volumes(initial))]
    return 0.0 if any(abs(volume - limit) <= hair for limit in limits) else (high - low) / cells / 2


def _widened(fine: Any, rough: Any) -> Any:
    """The finer figures. An error of first order in the cells' width is their difference; twice that is added."""
    return spanning(fine, rough, lambda fine, rough: (fine.value, fine.std_error + 2 * abs(fine.value - rough.value)))


def _costs(deal: Deal) -> StockCosts:
    from stopwise.methods.grid.backward.stock_error import costs  # loads Numba

    return costs(deal)


def _run(deal: Deal, cells: int | None, grid: int) -> StockRun:
    from stopwise.methods.grid.backward.stock_error import run  # loads Numba

    return run(deal, cells, grid)
