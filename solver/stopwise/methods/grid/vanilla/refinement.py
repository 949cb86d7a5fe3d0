"""The grid's path for plain calls and puts with dividends and curves: many options in one kernel, each refined alone.

The error falls as the square of the cell, with a constant that wavers as the exercise boundary crosses the nodes. So
the last three grids give two estimates of what remains on the finest, and their size and disagreement set the interval.
"""

from math import erfc, inf, isnan, nan, sqrt

import numpy as np

from stopwise.arrays import Array
from stopwise.kernels import kernel
from stopwise.market.clock import SAME_TIME
from stopwise.methods.grid.vanilla.explicit import EXERCISE, STEPS, cell_of, solve, stages_of, with_dates, work_of
from stopwise.methods.vanilla.deals import Vanilla, valuation_of
from stopwise.methods.vanilla.formulas import (
    ROUNDING,
    accrued,
    black_scholes,
    exp,
    greeks_are_accurate,
    life_of,
    log,
    theta,
)
from stopwise.methods.vanilla.options import (
    CASH,
    COLUMNS,
    DELTA,
    DETAILS,
    END,
    ERROR,
    EUROPEAN,
    EUROPEAN_ERROR,
    EXPIRY,
    GAMMA,
    GREEK_TOLERANCE,
    GREEKS,
    HIGH,
    KEPT,
    LOW,
    PRICE,
    RATE,
    RHO,
    SIGN,
    STRIKE,
    THETA,
    TOLERANCE,
    VARIANCE,
    VEGA,
    YIELD,
    Options,
)
from stopwise.numerics.limits import observed_order
from stopwise.outputs.report import Valuation
from stopwise.problem.deal import Deal
from stopwise.spec.theory import GridBound, Theory

GRID_STEPS, GRID_NODES, GRID_VALUES = range(DETAILS, COLUMNS, 3)
"""The result's own columns, each the first of three, for the last three grids."""
_REFINEMENTS = (2, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128)
"""Cells shrink by these factors, and steps by their squares."""
_SAFETY, _SAFETY_IF_IRREGULAR = 1.5, 2.0
"""The error is so many times the larger estimate, and so many times the difference of the two. On the coarsest grids
that holds the price more than 99 times in 100, and more often on finer ones: see benchmarks/vanillas.py."""
_MOST_FOR_LEVEL_BOUNDARY = 3.0
"""Where drift outweighs volatility the boundary levels off, and its place between two nodes no longer averages out.
The error is then taken to be up to this many times larger."""
_BETWEEN_NODES = 5e-3
"""Exercise at one moment leaves a kink between nodes, and an erratic error of fourth order, on which grids can agree by
accident. It is at most this times K σ √T over the refinement⁴: twice the most that random Bermudans show."""
_MOST_WORK, _MOST_NODES = 3e8, 50_000
"""Nodes times steps, and nodes, of one grid. Beyond that the general grid's implicit steps are the faster."""
_MOST_DEVIATION = 4.0
"""Of ln S at the expiry. The mean of so wide a distribution lies beyond the edges."""
_ZOOMS = 2
"""Beside the exercise boundary, today's cells are halved so many times more."""
_MOST_WORK_FOR_GREEKS = 3e7
"""About 10 ms. Unless the request sets a finer tolerance for them, Greeks get one more grid, and any this small."""
_BUMP = 1e-6
_SHIFTS = np.array([[0.0, 0.0], [_BUMP, 0.0], [0.0, _BUMP / 10]])
"""Of the volatility and the rate. They are solved on the same nodes, so they can be this small."""


def price_options(options: Options, with_european: bool = False) -> Array:
    """A result for each option."""
    results = np.full((len(options.terms), COLUMNS), nan)
    _price_all(*options, with_european, results)
    return results


def plain_valuation(deal: Deal, vanilla: Vanilla) -> Valuation | None:
    (result,) = price_options(vanilla.options, with_european=True)
    if isnan(result[PRICE]):
        return None
    steps, nodes = result[GRID_STEPS:GRID_VALUES].reshape(2, 3).astype(int).tolist()
    values = (vanilla.quantity * result[GRID_VALUES:]).tolist()
    bound = GridBound(values=values, nodes=nodes, order=observed_order(values, np.sqrt(steps).tolist()))
    return valuation_of(deal, vanilla, result, Theory(grid=bound), steps, limit="finer grids would take too long")


@kernel
def _price_all(
    spot: float,
    periods: Array,
    options: Array,
    relative_tolerance: float,
    american: bool,
    greek_tolerance: float,
    dates: Array,
    with_european: bool,
    results: Array,
) -> None:
    for row in range(len(options)):
        terms, result = options[row], results[row]
        before = dates[: np.count_nonzero(dates < terms[EXPIRY] - SAME_TIME)]
        life, early = with_dates(life_of(periods, terms), before), american or len(before) > 0
        if not 0 < accrued(life, VARIANCE) < _MOST_DEVIATION**2 or not life[:, KEPT].min() > 0:
            continue
        if life[:, VARIANCE].min() > 1e-12:
            _refine(spot, life, terms, relative_tolerance, american, greek_tolerance, result)
        if with_european and result[PRICE] >= 0:
            european = result.copy()
            if early and not life[:, CASH].any():
                black_scholes(spot, life, terms, european)
            elif early:
                european[:], life = nan, with_dates(life_of(periods, terms), dates[:0])
                _refine(spot, life, terms, relative_tolerance, False, 0.0, european)
            result[EUROPEAN] = european[PRICE]
            result[EUROPEAN_ERROR] = max(european[HIGH] - european[PRICE], european[PRICE] - european[LOW])
            if np.isnan(european[PRICE]):
                result[PRICE] = result[HIGH] = nan


@kernel
def _refine(
    spot: float,
    life: Array,
    terms: Array,
    relative_tolerance: float,
    american: bool,
    greek_tolerance: float,
    result: Array,
) -> None:
    """The price is that of the first grid to meet the tolerance, whether or not the Greeks then need finer ones."""
    growth = max(exp(-accrued(life, RATE)), exp(-accrued(life, YIELD)), 1.0)
    scale, payoff = (spot + terms[STRIKE]) * growth, terms[SIGN] * (spot - terms[STRIKE]) if american else 0.0
    # An edge can be wrong by about the scale, so it lies where paths are rare enough for the tolerance.
    reach = min(max(sqrt(max(2 * log(scale / max(terms[TOLERANCE], 1e-300)), 0.0)), 4.5), 6.5)
    edges = scale * (erfc(reach / sqrt(2)) / 2 + 100 * ROUNDING)
    stages, shifts = stages_of(spot, life, terms, american, reach, 0), _SHIFTS[: 3 if greek_tolerance else 1].copy()
    # The rate moves away from exercise: at a rate of 0 the premium has no slope, but bends within any bump towards it.
    shifts[-1, 1] *= terms[SIGN]
    drift = abs(accrued(life, RATE) - accrued(life, YIELD)) / sqrt(accrued(life, VARIANCE))  # in deviations
    bermudan = life[:, EXERCISE].any()
    caution = min(max(2 * drift, 1.0), _MOST_FOR_LEVEL_BOUNDARY) if american or bermudan else 1.0
    kinked = bermudan or (american and terms[SIGN] > 0)  # such a call is exercised just before a dividend
    erratic = kinked * _BETWEEN_NODES * terms[STRIKE] * growth * sqrt(accrued(life, VARIANCE))
    found, used = np.zeros((len(_REFINEMENTS), 2, 1 + len(GREEKS))), np.ones(len(_REFINEMENTS))
    grids, priced, zoomed = 0, 0, not american
    for refinement in _REFINEMENTS:
        nodes, work = work_of(stages, refinement)
        if not (nodes <= _MOST_NODES and work <= _MOST_WORK):
            return
        if 0 < priced < grids and work > _MOST_WORK_FOR_GREEKS and greek_tolerance >= GREEK_TOLERANCE:
            return
        values = solve(spot, stages, terms, american, refinement, shifts)
        if not np.isfinite(values.sum()):
            continue
        _read(spot, life, terms, american, values, cell_of(stages[-1], refinement), found[grids])
        if not zoomed and found[grids, 1, 0] > 0:
            stages = stages_of(spot, life, terms, american, reach, _ZOOMS)
            values = solve(spot, stages, terms, american, refinement, shifts)
            _read(spot, life, terms, american, values, cell_of(stages[-1], refinement), found[grids])
        used[grids], grids, zoomed = refinement, grids + 1, True
        if grids == 2 and terms[TOLERANCE] == inf:
            result[PRICE] = max(found[1, 0, 0] + _remainder(found, used**2, 0, 1, 1, 0), payoff, 0.0)
            return
        if grids < 3:
            continue
        unseen = edges + erratic / refinement**4
        if not priced:
            order = 3 if bermudan else 2  # with no boundary between dates it is the fourth, if not yet on coarse grids
            value, error = _limit(found, used**order, grids - 1, 0)
            least, error = max(payoff, 0.0), caution * error + unseen
            if value + error >= least:
                result[LOW], result[PRICE], result[HIGH] = max(value - error, least), max(value, least), value + error
                for column, grid in enumerate(range(grids - 3, grids)):
                    result[GRID_STEPS + column] = stages[:, STEPS].sum() * used[grid] ** 2
                    result[GRID_NODES + column] = nodes * used[grid] / refinement
                    result[GRID_VALUES + column] = found[grid, 0, 0]
                priced = grids if error <= max(terms[TOLERANCE], relative_tolerance * value) else 0
        if greek_tolerance:
            width, years = spot * min(sqrt(accrued(life, VARIANCE)), 1.0), life[-1, END]
            sizes = (1 / width, 1 / width**2, spot * sqrt(years) / width, spot * years / width, 1 / years)
            for index, size in enumerate(sizes):
                value, error = _limit(found, used**2, grids - 1, index + 1)
                result[DELTA + index], result[DELTA + index + ERROR] = value, caution * error + unseen * size
        if priced and (not greek_tolerance or greeks_are_accurate(spot, life, result, greek_tolerance)):
            return


@kernel
def _remainder(found: Array, gains: Array, coarse: int, fine: int, last: int, column: int) -> float:
    """What the last grid still lacks, going by two grids and an error that falls as their `gains` rise."""
    constant = (found[fine, 0, column] - found[coarse, 0, column]) / (1 / gains[coarse] - 1 / gains[fine])
    return constant / gains[last]


@kernel
def _limit(found: Array, gains: Array, last: int, column: int) -> tuple[float, float]:
    latest = _remainder(found, gains, last - 1, last, last, column)
    earlier = _remainder(found, gains, last - 2, last - 1, last, column)
    wide = _remainder(found, gains, last - 2, last, last, column)
    error = _SAFETY * max(abs(latest), abs(earlier)) + _SAFETY_IF_IRREGULAR * abs(latest - earlier)
    return found[last, 0, column] + (latest + wide) / 2, error + found[last, 1, column]


@kernel
def _read(spot: float, life: Array, terms: Array, american: bool, values: Array, cell: float, found: Array) -> None:
    """From the values around the spot, a row of the price and the Greeks, and a row of errors that finer grids might
    not show: beside the exercise boundary they can all put the spot on the wrong side of it."""
    value, vega, rho = values[0], VEGA - DELTA + 1, RHO - DELTA + 1
    time_value, exercised = np.empty(7), 0
    for node in range(7):
        time_value[node] = value[node] - terms[SIGN] * (spot * exp((node - 3) * cell) - terms[STRIKE])
        exercised += american and 0 < node < 6 and time_value[node] <= ROUNDING * (spot + terms[STRIKE])
    slope = (8 * (value[4] - value[2]) - value[5] + value[1]) / (12 * cell)
    curvature = (16 * (value[4] + value[2]) - value[5] - value[1] - 30 * value[3]) / (12 * cell**2)
    found[:] = 0.0
    if exercised == 5:
        found[0, 0], found[0, 1] = terms[SIGN] * (spot - terms[STRIKE]), terms[SIGN]
        return
    found[0, 0], found[0, 1], found[0, GAMMA - DELTA + 1] = value[3], slope / spot, (curvature - slope) / spot**2
    found[0, THETA - DELTA + 1] = theta(spot, life[0], value[3], found[0, 1], found[0, 2])
    for lane, column, way in ((1, vega, 1.0), (2, rho, terms[SIGN])):
        if lane < len(values):
            moved = (values[lane, 2:5] - value[2:5]) / (way * _SHIFTS[lane].sum())
            found[0, column], found[1, column] = moved[1], abs(moved[2] - moved[0]) if exercised else 0.0
    if exercised:
        bend = np.abs(time_value[2:] - 2 * time_value[1:-1] + time_value[:-2]).max()
        found[1, 0], found[1, 1], found[1, 2] = bend / 8, bend / (2 * cell * spot), bend / (cell * spot) ** 2
        found[1, THETA - DELTA + 1] = abs(found[0, THETA - DELTA + 1])
