"""The runs on coarse grids that show what is lost by interpolating between levels of the stock."""

from dataclasses import replace

import numpy as np

from stopwise.contracts.inventory import Interpolation
from stopwise.methods.grid.backward.induction import Induction
from stopwise.methods.grid.backward.reach import layout_of
from stopwise.methods.grid.backward.reading import read
from stopwise.methods.grid.backward.schedule import follow, keep_rules
from stopwise.methods.grid.events.inventory import InventoryDates
from stopwise.methods.grid.layout.costs import MOST_NODES, seconds
from stopwise.methods.grid.layout.lattice import Lattice
from stopwise.methods.grid.layout.layout import Layout
from stopwise.methods.grid.progress import StockCosts, StockRun
from stopwise.problem.deal import Deal

_MOST_WORK = 2e8
"""Nodes times levels times dates in one of these runs, which nominally takes a second or two."""


def costs(deal: Deal) -> StockCosts:
    layout = _layout(deal)
    by_grid = [layout.most_nodes(grid) for grid in (-1, 0, layout.least_grids - 1)]
    coarser, coarse = (round(_MOST_WORK / nodes / len(layout.dates)) for nodes in by_grid[:2])
    return StockCosts(
        seconds(layout, layout.least_grids - 1), min(coarse // 3, round(MOST_NODES / by_grid[2])), coarser
    )


def run(deal: Deal, cells: int | None, grid: int) -> StockRun:
    """With so many cells of stock, or else the exact levels. Grid -1, half as fine as grid 0, gives no volumes."""
    layout, deal = _layout(deal), deal.rounded(Interpolation(cells) if cells else None)
    induction = Induction(Lattice(replace(layout, deal=deal), deal, grid))
    assert isinstance(induction.dates, InventoryDates)
    induction.dates.averages_kinks = False  # on a coarse grid, that correction itself depends on the levels
    if grid == 0:
        keep_rules(induction)
    cursor = induction.begin()
    while not cursor.finished:
        cursor, _ = induction.advance(cursor)
    reading = read(induction, cursor, False)
    volumes, exposures = follow(induction, reading.level) if grid == 0 else np.zeros((2, 0))
    return StockRun(deal.script.sign * float(reading.holding[0]), volumes, exposures)


def _layout(deal: Deal) -> Layout:
    """The market's axes, which must be the same whatever the levels. Its counts of nodes are those of one level."""
    return layout_of(deal.rounded(Interpolation(1)))
