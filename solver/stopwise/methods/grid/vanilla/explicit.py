"""One explicit finite-difference solve for a call or put, backwards through stages that each have an even grid in ln S.

With a cell of σ √(3 dt) the three-point scheme is monotone, and of fourth order where the option is held. It takes more
steps than an implicit scheme, but no step waits on the node before, so each costs a few vector instructions.
"""

from math import ceil, expm1, floor, inf, sqrt

import numpy as np

from stopwise.arrays import Array
from stopwise.kernels import inlined, kernel
from stopwise.market.clock import SAME_TIME
from stopwise.methods.vanilla.formulas import accrued, exp, log
from stopwise.methods.vanilla.options import CASH, END, KEPT, RATE, SIGN, STRIKE, VARIANCE, VARIANCE_SHIFT, YIELD

EXERCISE, YEARS, STEPS, LOWEST, HIGHEST = range(CASH + 1, CASH + 6)
"""A stage is a period with these columns more: 1 if a Bermudan may be exercised at its end, after any dividend; its
length; its steps at a refinement of 1; and its edges in ln S."""
_STEPS_FROM_TODAY = 4
"""At a refinement of 1, a stage's steps are so short that this many would reach its end from today."""
_STEP_AFTER_KINK = 2.0
"""A step is at most this many times the variance that has smoothed the last kink, or cells would sample it unevenly."""
_MARGIN = 3
"""Nodes beyond the edges, for the interpolation."""


@kernel
def with_dates(life: Array, dates: Array) -> Array:
    """The periods, cut at a Bermudan's dates, with the column `EXERCISE`."""
    cut, period, date, count = np.zeros((len(life) + len(dates), YEARS)), 0, 0, 0
    while period < len(life):
        row, time = cut[count], dates[date] if date < len(dates) else inf
        for column in range(EXERCISE):
            row[column] = life[period, column]
        row[EXERCISE] = time <= row[END] + SAME_TIME
        if time < row[END] - SAME_TIME:
            row[END], row[KEPT], row[CASH] = time, 1.0, 0.0
        else:
            period += 1
        date, count = date + int(row[EXERCISE]), count + 1
    return cut[:count]


@kernel
def stages_of(spot: float, life: Array, terms: Array, american: bool, reach: float, zooms: int) -> Array:
    """From the expiry back to today. Cells halve whenever the variance since today has fallen to a quarter, which
    in the first period is done `zooms` times. The edges lie `reach` standard deviations out."""
    stages, variance, smoothed = [], accrued(life, VARIANCE), inf
    for index in range(len(life) - 1, -1, -1):
        period = life[index]
        left = period[END] - (life[index - 1, END] if index else 0.0)
        stage = np.zeros(HIGHEST + 1)
        stage[:YEARS] = period
        before_dividend = american and terms[SIGN] > 0 and (period[CASH] > 0 or period[KEPT] < 1)
        kinked = index == len(life) - 1 or before_dividend or period[EXERCISE] > 0
        # A cash dividend narrows the strike's kink, as seen in the logarithm of the spot before it.
        smoothed *= (terms[STRIKE] / (terms[STRIKE] + period[CASH])) ** 2
        while left > 0:
            step = min(variance / _STEPS_FROM_TODAY, _STEP_AFTER_KINK * smoothed)
            longest = 0.75 * variance if index or zooms > 0 else inf
            if step < variance / _STEPS_FROM_TODAY:
                longest = step
            elif not index:
                zooms -= 1
            stage[YEARS] = left if period[VARIANCE] * left < 1.2 * longest else longest / period[VARIANCE]
            taken = period[VARIANCE] * stage[YEARS]
            stage[STEPS] = ceil(taken / step - 0.25) or 1
            stages.append(stage.copy())
            left, variance = left - stage[YEARS], variance - taken
            smoothed = taken if kinked else smoothed + taken
            stage[KEPT], stage[CASH], stage[EXERCISE], kinked = 1.0, 0.0, 0.0, False
    table = np.empty((len(stages), HIGHEST + 1))
    for index, stage in enumerate(stages):
        table[index] = stage
    _set_edges(table, spot, min(spot, terms[STRIKE]), reach)
    return table


@kernel
def _set_edges(stages: Array, spot: float, scale: float, reach: float) -> None:
    """The upper edge allows for the drift of paths weighted by the spot, which are those that a call's value is in.

    Cash dividends take the lowest paths to 0. The lower edge then follows paths that are a little less rare.
    """
    variance, high, low, likelier, no_cash = 0.0, spot, spot, spot, spot
    for stage in stages[::-1]:
        gained, carry = stage[VARIANCE] * stage[YEARS], (stage[RATE] - stage[YIELD]) * stage[YEARS]
        spread, fall = sqrt(variance + gained) - sqrt(variance), carry - gained / 2
        lowest = max(low, likelier / 4, min(no_cash, 1e-5 * scale))
        stage[LOWEST] = log(lowest) + min(fall, 0.0) - reach * spread
        stage[HIGHEST] = log(high) + max(fall + gained, 0.0) + reach * spread
        high *= stage[KEPT] * exp(fall + gained + reach * spread)
        no_cash *= stage[KEPT] * exp(fall - reach * spread)
        low = low * stage[KEPT] * exp(fall - reach * spread) - stage[CASH]
        likelier = likelier * stage[KEPT] * exp(fall - (reach - 1.25) * spread) - stage[CASH]
        variance += gained


@kernel
def cell_of(stage: Array, refinement: int) -> float:
    return sqrt(3 * stage[VARIANCE] * stage[YEARS] / stage[STEPS]) / refinement


@kernel
def work_of(stages: Array, refinement: int) -> tuple[float, float]:
    """The nodes of the widest stage, and the nodes times the steps of all."""
    widest = work = 0.0
    for stage in stages:
        nodes = (stage[HIGHEST] - stage[LOWEST]) / cell_of(stage, refinement)
        widest, work = max(widest, nodes), work + nodes * stage[STEPS] * refinement**2
    return widest, work


@kernel
def solve(spot: float, stages: Array, terms: Array, american: bool, refinement: int, shifts: Array) -> Array:
    """Today's values at seven nodes around the spot, for each row of shifts of the volatility and the rate.

    The refinement must be even. The values are NaN if the drift is too strong for such cells.
    """
    sign, strike = terms[SIGN], terms[STRIKE]
    values, first, cell, spots = np.empty((0, 0)), 0.0, 0.0, np.empty(0)
    at_zero = np.full(len(shifts), max(-sign * strike, 0.0))  # where dividends can leave the spot for good
    for index in range(len(stages)):
        stage, later_first, later_cell, later_spots = stages[index], first, cell, spots
        kept, cash, cell = stage[KEPT], stage[CASH], cell_of(stage, refinement)
        if not index and american and sign > 0:  # one would exercise just before a dividend at the expiry
            kept, cash = 1.0, 0.0
        anchor = log(spot if index else (strike + cash) / kept)
        below = floor((stage[LOWEST] - anchor) / cell) - _MARGIN
        first, count = anchor + below * cell, ceil((stage[HIGHEST] - anchor) / cell) + _MARGIN - below + 1
        work = np.empty((4, count + (2 - count) % 8))  # whole vectors between the two edges
        spots, after, payoff, spare = work[0], work[1], work[2], work[3]
        for node in range(len(spots)):
            spots[node] = exp(first + node * cell)
            after[node] = max(kept * spots[node] - cash, 0.0)
            payoff[node] = sign * (spots[node] - strike) if american else -inf
        if index:
            values = _resampled(values, at_zero, later_spots, later_first, later_cell, after)
        else:
            values = np.empty((len(shifts), len(spots)))
            for lane in range(len(shifts)):
                for node in range(len(spots)):
                    values[lane, node] = max(sign * (after[node] - strike), 0.0)
                if 0 <= -below < len(spots):  # Euler and Maclaurin's term for a kink on a node
                    values[lane, -below] += (strike + cash) * cell / 12
        for lane in range(len(shifts)):
            if stage[EXERCISE]:
                for node in range(len(spots)):
                    spare[node] = sign * (after[node] - strike)
                _exercise(values[lane], spare)
                at_zero[lane] = max(at_zero[lane], -sign * strike)
            _add_kink_at_ruin(values[lane], at_zero[lane], spots, kept, cash)
            if index and american and sign > 0 and (cash > 0 or kept < 1):
                _exercise(values[lane], payoff)
            _march(values[lane], spare, payoff, stage, cell, int(stage[STEPS]) * refinement**2, shifts[lane])
            at_zero[lane] *= exp(-(stage[RATE] + shifts[lane, 1]) * stage[YEARS])
            at_zero[lane] = max(at_zero[lane], -sign * strike if american else 0.0)
    around = np.empty(7)
    for node in range(7):
        around[node] = spot * exp((node - 3) * cell)
    return _resampled(values, at_zero, spots, first, cell, around)


@kernel
def _march(values: Array, spare: Array, payoff: Array, stage: Array, cell: float, steps: int, shift: Array) -> None:
    """The weights match the forward and the second moment of ln S. The edges are only discounted, if that."""
    years, rate = stage[YEARS] / steps, stage[RATE] + shift[1]
    variance, carry = (stage[VARIANCE] + shift[0] * stage[VARIANCE_SHIFT]) * years, (rate - stage[YIELD]) * years
    moving = (variance + (carry - variance / 2) ** 2) / cell**2
    rising = (expm1(carry) - moving * expm1(-cell)) / (expm1(cell) - expm1(-cell))
    if not 0 <= rising <= moving <= 1:
        values[:] = np.nan
        return
    discount = exp(-rate * years)
    up, level, down = discount * rising, discount * (1 - moving), discount * (moving - rising)
    spare[0], spare[-1] = values[0], values[-1]
    for _ in range(steps // 2):
        spare[0] = values[0] = max(discount**2 * values[0], payoff[0])
        for node in range(len(values) - 2):
            held = down * values[node] + level * values[node + 1] + up * values[node + 2]
            spare[node + 1] = payoff[node + 1] if held < payoff[node + 1] else held
        for node in range(len(values) - 2):
            held = down * spare[node] + level * spare[node + 1] + up * spare[node + 2]
            values[node + 1] = payoff[node + 1] if held < payoff[node + 1] else held


@inlined
def _add_kink(values: Array, node: int, here: float, there: float, bend: float, size: float) -> None:
    """Euler and Maclaurin's terms for size x max(g, 0), up to the third order in the cell.

    g is `here` at the node and `there` at the next, and its second difference is `bend`.
    """
    share = here / (here - there)
    share = min(max(share + bend * share * (1 - share) / (2 * (there - here)), 0.0), 1.0)  # where g is 0
    slope = abs(there - here + bend * (share - 0.5))
    second, third = share**2 - share + 1 / 6, share * (share - 0.5) * (share - 1)  # Bernoulli's polynomials
    mass = slope * second / 2 - np.sign(there - here) * bend * third / 6
    values[node] += size * ((1 - share) * mass + slope * third / 3)
    values[node + 1] += size * (share * mass - slope * third / 3)


@kernel
def _add_kink_at_ruin(values: Array, at_zero: float, spots: Array, kept: float, cash: float) -> None:
    """Below the spot that the dividend takes to 0, a put gains no more."""
    for node in range(len(spots) - 1 if cash > 0 else 0):
        here, there = kept * spots[node] - cash, kept * spots[node + 1] - cash
        if here <= 0 < there:
            _add_kink(values, node, here, there, 0.0, (values[node + 1] - at_zero) / there)


@kernel
def _exercise(values: Array, payoff: Array) -> None:
    """At one moment. Takes the larger of the two, which kinks between the nodes where they cross."""
    gain = np.empty(len(values))
    for node in range(len(values)):
        gain[node] = payoff[node] - values[node]
        values[node] += gain[node] if gain[node] > 0 else 0.0
    for node in range(1, len(values) - 2):
        if (gain[node] > 0) != (gain[node + 1] > 0):
            bend = (gain[node - 1] - gain[node] - gain[node + 1] + gain[node + 2]) / 2
            _add_kink(values, node, gain[node], gain[node + 1], bend, 1.0)


@kernel
def _resampled(values: Array, at_zero: Array, spots: Array, first: float, cell: float, wanted: Array) -> Array:
    """By the quintic through six nodes in ln S, and beyond the grid by the straight line from S = 0 to its edge."""
    last, weights = len(spots) - 1, np.empty((7, len(wanted)))
    for point in range(len(wanted)):
        place = (log(max(wanted[point], spots[0])) - first) * (1 / cell)
        start = min(max(np.floor(place) - 2, 0.0), last - 5.0)
        x = place - start
        a, b, c = x * (x - 1), (x - 2) * (x - 3), (x - 4) * (x - 5)
        weights[0, point], weights[1, point] = (x - 1) * b * c * (-1 / 120), x * b * c * (1 / 24)
        weights[2, point], weights[3, point] = a * (x - 3) * c * (-1 / 12), a * (x - 2) * c * (1 / 12)
        weights[4, point], weights[5, point] = a * b * (x - 5) * (-1 / 24), a * b * (x - 4) * (1 / 120)
        weights[6, point] = start
    found = np.empty((len(values), len(wanted)))
    for lane in range(len(values)):
        for point in range(len(wanted)):
            if spots[0] < wanted[point] < spots[last]:
                node, total = np.uint64(weights[6, point]), 0.0
                for offset in range(6):
                    total += weights[offset, point] * values[lane, node + np.uint64(offset)]
            else:
                edge = 0 if wanted[point] <= spots[0] else last
                total = at_zero[lane] + (values[lane, edge] - at_zero[lane]) * wanted[point] / spots[edge]
            found[lane, point] = total
    return found
