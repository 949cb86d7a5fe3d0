"""Chooses a grid's axes: how far each reaches, and the levels at which the contract needs nodes."""

from collections.abc import Collection
from itertools import pairwise
from math import exp, sqrt

import numpy as np

from stopwise.arrays import Array
from stopwise.contracts.expressions.evaluate import Scope
from stopwise.contracts.expressions.tree import Formula, Node
from stopwise.methods.grid.space.breakpoints import Gap, Search, curved_levels, is_timed
from stopwise.methods.grid.space.frame import Frame
from stopwise.methods.grid.space.mesh import Axis
from stopwise.methods.grid.space.state import PLAIN_PATHS, Reached, StateAxis
from stopwise.problem.deal import Deal
from stopwise.problem.spacing import count_levels

_REACH, _SEARCHED = 6.0, 14.0
"""In deviations: where the coarsest grid ends, and how far out a kink or a jump still moves that end beyond itself."""
BEYOND_THE_SEARCH = exp(-(_SEARCHED**2) / 2)
"""Bounds the chance of passing a level that was not searched for."""
_CELLS = {1: 40, 2: 26, 3: 10}
"""Along an axis of the coarsest grid, by the number of axes."""
_VARIANCE_AXIS, _STATE_AXIS = 0.4, 0.5
"""The value bends less along a variance or a state variable, which get these shares of the cells."""
_SEASONAL_INVENTORY = 0.65
"""The share of the cells for an inventory on several factors. Its levels' many small kinks average out."""
_MANY_LEVELS, _WITH_MANY_LEVELS = 200, 0.8
"""With over so many levels, as a year's daily swing has, three grids fit in memory only with this further share."""
_MANY_DATES = 60
"""A barrier on more dates gets more nodes: its error is not of second order until a cell is within a date's move."""
_MOST_FOR_DATES = 2.0
"""Such a barrier's cells grow in number as the fourth root of its dates, by up to this factor."""
_MOST_ANCHORS = 48
"""The most levels of one axis that get a node. With more, the cells that they cut are averaged."""
_NARROWEST = 0.02
"""A focus of the nodes is at least this share of the law's width."""


def reads(node: Node, rows: Collection[int]) -> bool:
    return any(part.op == "state" and part.value in rows for part in node.walk())


class AxesBuilder:
    """The axes are the market's, and then one for each continuous state variable."""

    def __init__(self, deal: Deal, frame: Frame, states: list[StateAxis], reached: Reached) -> None:
        self.deal, self.frame, self.states = deal, frame, states
        widths = np.where(frame.logs, np.minimum(frame.deviations, 1), frame.deviations)
        extent, searched = frame.extent(deal, _REACH), frame.extent(deal, _SEARCHED)
        rows = np.array([0 * widths, widths, *extent, *searched]).T.tolist()
        for axis, scale in enumerate(frame.model.scales):
            if points := reached.get(axis):
                low, high = min(rows[axis][2], *points), max(rows[axis][3], *points)
                rows[axis][2:] = low, high, min(rows[axis][4], 2 * low), max(rows[axis][5], 2 * high)
            if scale == "variance":
                rows[axis][2] = rows[axis][4] = -frame.start[axis]
        for sample in (state.sample for state in states):
            centre = float(np.median(sample[:, :PLAIN_PATHS]))
            width = max(sample[:, :PLAIN_PATHS].std(1).max(), np.ptp(sample) / 100, 1e-3 * abs(centre), 1e-9)
            low, high = sample.min() - width / 2, sample.max() + width / 2
            rows.append([centre, width, low, high, 2 * low - centre, 2 * high - centre])
        self.centre, self.width, self.low, self.high, *ends = np.array(rows).T
        self.search = Search(
            self._scope,
            ends[0],
            ends[1],
            self.centre,
            [*map(frame.is_log, range(len(widths))), *(state.logarithmic for state in states)],
        )
        self.levels: list[dict[float, bool]] = [{} for _ in rows]
        """By axis and level, whether there is a jump."""

    def add(self, gap: Gap) -> bool:
        """Puts nodes on the gap's zeros. Returns whether that meets all of them, on every date."""
        timed = is_timed(gap.node)
        if timed and not self.deal.model.assets:  # such as a swap's par rate, which moves too much to follow
            return False
        zeros, aligned = self.search.zeros(gap.node, self.levels)
        for levels, found in zip(self.levels, zeros, strict=True):
            levels |= {level: gap.jumps or levels.get(level, False) for level in found.round(15).tolist()}
        exact = set(range(len(self.deal.script.opening))) - {state.row for state in self.states}
        crowded = any(len(self._anchors(axis)) > _MOST_ANCHORS for axis in range(len(self.levels)))
        followed = self.frame.followed and any(gap.node.text == each.text for each in self.frame.followed.gaps)
        at_rest = bool(followed) or (self.frame.still and not timed)
        return aligned and at_rest and not (crowded or reads(gap.node, exact))

    def add_curved(self, formula: Formula) -> None:
        frame, (low, high) = self.frame, (self.search.low, self.search.high)
        ends = self._scope(np.array([low, high]).T).factors[: self.deal.model.assets]
        for asset, level in curved_levels(formula, max(ends.min(), -1e15), min(ends.max(), 1e15)):
            point = float(frame.locate(frame.model, self.deal.horizon, np.full((len(frame.start), 1), level))[asset, 0])
            if low[asset] < point < high[asset]:
                self.levels[asset].setdefault(point, False)

    def axes(self, times: list[float]) -> list[Axis]:
        """`times` are today and the dates on which kinks arise."""
        frame, axes = self.frame, []
        # The value today bends on the scale of the moves until the first of them, and a jump on that of the next step.
        gaps = [later - earlier for earlier, later in pairwise(times)] or [frame.years]
        today, jump = (min(max(sqrt(years / frame.years), _NARROWEST), 1) for years in (16 * gaps[0], 4 * min(gaps)))
        drop, cells = frame.dividend_drop(self.deal, 0 * frame.start), _CELLS[len(self.levels)]
        for state, jumps in zip(self.states, self.levels[len(frame.start) :], strict=True):
            # Interpolation errs by a share of a jump however fine the cells, and an atom would feel all of that.
            jumps |= {atom: False for atom in state.atoms() if any(jumps.values()) and atom not in jumps}
        for axis, jumps in enumerate(self.levels):
            centre, width, in_market = self.centre[axis], self.width[axis], axis < len(frame.start)
            levels = [] if in_market and frame.certain[axis] else self._anchors(axis)[:_MOST_ANCHORS]
            low = min([self.low[axis], *(level - 2 * width for level in levels)])
            high = max([self.high[axis], *(level + 2 * width for level in levels)])
            if in_market and frame.model.scales[axis] == "variance":
                axes.append(_variance_axis(frame.start[axis], high, levels, round(_VARIANCE_AXIS * cells)))
                continue
            watched = not axis and frame.model.assets == 1 and any(jumps.values()) and len(times) > _MANY_DATES
            foci = [(centre, width * (today if in_market else 1), 1.0)]
            foci += [(at, width * (jump if jumps[at] else 1) / 2, (1 + watched) / len(levels)) for at in levels]
            foci += [(drop[axis], width, 1.0)] if in_market and drop[axis] < -2 * width else []
            share = 1 if in_market else _STATE_AXIS
            share *= min((len(times) / _MANY_DATES) ** 0.25, _MOST_FOR_DATES) if watched else 1
            if self.deal.script.inventory and frame.model.seasonal and len(self.levels) > 1:
                many = count_levels(self.deal.script.inventory) > _MANY_LEVELS
                share *= _SEASONAL_INVENTORY * (_WITH_MANY_LEVELS if many else 1)
            axes.append(Axis(low, high, np.array(foci), np.array(levels or [centre]), round(share * cells)))
        return axes

    def _anchors(self, axis: int) -> list[float]:
        """The axis's levels, in order, with one for those that differ only by rounding."""
        levels, apart = sorted(self.levels[axis]), 1e-9 * self.width[axis]
        return [level for place, level in enumerate(levels) if not place or level - levels[place - 1] > apart]

    def _scope(self, points: Array) -> Scope:
        frame, market, time = self.frame, len(self.frame.start), max(self.deal.horizon, 0.0)
        memory = list(self.deal.script.opening)
        for state, along in zip(self.states, points[market:], strict=True):
            memory[state.row] = state.values(along)[:, None]  # type: ignore[call-overload]
        return Scope(frame.model, time, frame.factors(frame.model, time, points[:market])[..., None], memory)


def _variance_axis(today: float, rise: float, levels: list[float], cells: int) -> Axis:
    """In √v from 0. There the equation needs no boundary condition, but has only a one-sided difference."""
    roots, top = [sqrt(today + level) for level in levels if today + level > 1e-12], sqrt(today + rise)
    foci = np.array([(sqrt(today) / 2, max(sqrt(today), top / 16), 1.0)])
    return Axis(0.0, top, foci, np.array([0.0, *roots]), cells, floor=0.0)
