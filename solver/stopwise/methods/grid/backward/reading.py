"""Reads today's value off a grid, with its derivatives by the spots and by time."""

from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from stopwise.arrays import Array, Value
from stopwise.contracts.expressions.evaluate import Scope
from stopwise.methods.grid.backward.induction import Cursor, Induction
from stopwise.methods.grid.events.dates import Stage
from stopwise.methods.grid.events.inventory import InventoryDates
from stopwise.methods.grid.layout.lattice import Lattice
from stopwise.methods.grid.schemes.tridiagonal import ON_LOWER, ON_UPPER
from stopwise.outputs.bumps import room_to_faces

_NODES = 6
"""Along each axis. A quintic's second derivative is more accurate than the grid's own."""
_BUMP = 1e-3
"""In deviations. The differences are of one polynomial, so they err by about its square."""
_ROUNDING = 4 * np.finfo(float).eps
"""A few roundings of one value."""
_MOMENT = 1e-6
"""In years: the step of a payoff's derivative by time."""


class Reading(NamedTuple):
    """To the decider, with today's flows. Each array is the value and then, if asked for, its `derivatives`."""

    holding: Array
    exercising: Array | None
    """None if one cannot exercise today."""
    doubt: float
    """What the differences between grids cannot show: an iteration's error, or an exercise boundary close by."""
    cell: float
    """If a boundary is close by, the width of a cell there in deviations; otherwise 0."""
    called: Array | None = None
    """If an opponent can stop today."""
    rounding: Array = np.zeros(1)
    """Of each of those figures. Every grid is read at the same points, so their differences do not show it."""
    ended: bool = False
    """Whether today's events end the contract."""
    level: int = 0
    """Of an inventory, after today's best volume."""
    schedule: tuple[Array, Array] | None = None
    """An inventory's expected volumes and deltas, if this run has found them."""


def derivatives(assets: int) -> list[tuple[int, ...]]:
    """By which spots; the last, by none, is by time."""
    return [*((i,) for i in range(assets)), *((i, i) for i in range(assets)), *combinations(range(assets), 2), ()]


def read(induction: Induction, cursor: Cursor, with_derivatives: bool, multiple: float = 1.0) -> Reading:
    """At today's spots times the `multiple`."""
    lattice, layout, model = induction.lattice, induction.layout, induction.lattice.model
    opening = (
        "today",
        layout.kinds[0],
        with_derivatives,
        model.start.tobytes(),
        multiple,
    )  # a shift may move the start
    weights, (flows, survival, payoff, running, ceiling), state = lattice.kept(
        opening, _today, induction, with_derivatives, multiple
    )
    if layout.dates[0][-1].window:
        windows, doubt, cell = smooth_windows(induction, cursor, state[:, :1])
    else:  # then they do not depend on the values
        windows, doubt, cell = lattice.kept((opening, layout.ridges), smooth_windows, induction, cursor, state[:, :1])
    spans = [(window.start, window.stop) for window in windows]
    lookup = lattice.kept((opening, *spans), lattice.interpolation, 0.0, state, layout.memories[1], windows)

    def worth(value: Value, ageing: Value) -> Array:
        found = weights @ (flows + survival * value + zeros)[:, 0]
        return np.append(found, np.ravel(survival * ageing)[0]) if with_derivatives else found

    levels, zeros = induction.dates.levels_after(0), np.zeros(state.shape[1:])
    ageing: Value = 0.0
    later: Value = payoff
    later_ceiling: Value = ceiling
    if with_derivatives:
        # In a fixed frame, so that it is the spots that stay as they are.
        generator = lattice.generator_in(replace(layout.frame, moving=None), 0.0, _MOMENT)
        change = generator(cursor.solution.values, induction.accrued_rate(_MOMENT) / _MOMENT)
        sources = induction.sources(0, np.array([_MOMENT, 0.0])) if lattice.deal.pays_on_exit else None
        # On a barrier the equation does not hold, so it is read from the nodes before it.
        inner = [*map(_without, windows, _barrier_nodes(induction, state[:, :1]))]
        for axis in range(1, len(inner) if layout.frame.ratios and layout.ridges else 0):  # nor does it on a ridge
            inner[axis] = _without(inner[axis], np.isin(lattice.nodes[axis], layout.axes[axis].anchors))
        change = _with_obstacles(induction, cursor, change if sources is None else change + sources[0])
        ageing = -lattice.interpolation(0.0, state, layout.memories[1], inner)(change.reshape(-1, levels))
        if payoff is not None or ceiling is not None:
            scope = Scope(model, _MOMENT, state[: model.factors], list(state[model.factors :]), strict=False)
            later, later_ceiling = induction.dates.payoffs(0.0, scope)
    continuation, ended = running + lookup(cursor.solution.values.reshape(-1, levels)), not np.any(survival)
    if isinstance(induction.dates, InventoryDates) and payoff is not None:
        level, value, ageing = induction.dates.today(payoff, later, _MOMENT, continuation, ageing)
        holding = worth(value, ageing)
        return Reading(holding, None, doubt, cell, None, _rounding(lattice, weights, holding), ended, level)
    holding = worth(continuation, ageing)
    exercising = None if payoff is None else worth(payoff, (later - payoff) / _MOMENT)
    called = None
    if ceiling is not None and (here := np.ravel(ceiling)[0]) < np.inf:  # a soft call may close right beside today
        now, soon = (np.nan_to_num(each, posinf=here) for each in (ceiling, later_ceiling))
        called = worth(now, (soon - now) / _MOMENT)
    return Reading(holding, exercising, doubt + cursor.error, cell, called, _rounding(lattice, weights, holding), ended)


def _rounding(lattice: Lattice, weights: Array, figures: Array) -> Array:
    """Each point's value is rounded, and so are its spots, which the deltas pass on."""
    deltas = figures[1 : 1 + lattice.model.assets]
    size = abs(figures[0]) + np.abs(deltas * lattice.model.start[: len(deltas)]).sum()
    return np.append(_ROUNDING * size * np.abs(weights).sum(1), 0.0)


def _with_obstacles(induction: Induction, cursor: Cursor, change: Array) -> Array:
    """-∂V/∂t at each node. Where someone stops, the equation does not give it: the value moves as the obstacle does."""
    if cursor.solution.contact is None or not induction.layout.dates[0][-1].window:
        return change
    lower, upper = induction.endings.obstacles(0, np.array([_MOMENT, 2 * _MOMENT]))[:2]
    for side, obstacle in ((ON_LOWER, lower), (ON_UPPER, upper)):
        fall = (obstacle[0] - obstacle[-1]) / _MOMENT
        change = np.where((cursor.solution.contact == side) & np.isfinite(fall), fall, change)
    return change


def _today(induction: Induction, with_derivatives: bool, multiple: float) -> tuple[Array, Stage, Array]:
    """Today's stage at the points of the differences, after their weights, and the state that it leaves."""
    lattice = induction.lattice
    moves, weights = _differences(lattice) if with_derivatives else (np.zeros((0, 1)), np.ones((1, 1)))
    state = np.append(lattice.model.start, lattice.deal.script.opening)[:, None].repeat(moves.shape[1], axis=1)
    state[: lattice.model.assets] *= multiple
    state[: len(moves)] += moves
    (stage,), state = induction.dates.stages(0, state[..., None])
    return weights, stage, state


def _differences(lattice: Lattice) -> tuple[Array, Array]:
    """Moves of the spots [asset, point], and the weights [derivative, point] of the value and its derivatives."""
    assets, frame = lattice.model.assets, lattice.frame
    sizes = np.where(frame.logs, lattice.model.start * min(frame.deviations.max(), 1), frame.deviations)[:assets]
    room = room_to_faces(lattice.deal)
    axes, bumps = np.eye(assets), np.minimum(_BUMP * sizes, room / 2)
    directions = [*axes, *(axes[i] + axes[j] for i, j in combinations(range(assets), 2))]
    count = len(directions)
    points = np.eye(1 + 2 * count)
    slopes = (points[1 : 1 + count] - points[1 + count :]) / 2
    bends = points[1 : 1 + count] + points[1 + count :] - 2 * points[0]
    weights = [points[0], *(slopes[:assets] / bumps[:, None]), *(bends[:assets] / bumps[:, None] ** 2)]
    for pair, (i, j) in enumerate(combinations(range(assets), 2), assets):
        weights.append((bends[pair] - bends[i] - bends[j]) / (2 * bumps[i] * bumps[j]))
    moves = np.array([np.zeros(assets), *directions, *(-each for each in directions)]).reshape(1 + 2 * count, assets)
    return (moves * bumps).T, np.array(weights)


def smooth_windows(induction: Induction, cursor: Cursor, state: Array) -> tuple[list[slice], float, float]:
    """The nodes to interpolate on along each axis, which cross no kink in the value; and a reading's doubt and cell."""
    lattice, layout, contact = induction.lattice, induction.layout, cursor.solution.contact
    point = layout.frame.locate(lattice.model, 0.0, state[: lattice.model.factors, :, 0])[:, 0]
    axes = [_Neighbours(nodes, x) for nodes, x in zip(lattice.nodes, point.tolist(), strict=True)]
    if layout.ridges or any(layout.watched[:1]):
        for neighbours, laid, barriers in zip(axes, layout.axes, _barrier_nodes(induction, state), strict=False):
            if len(kinks := np.append(laid.anchors if layout.ridges else [], neighbours.nodes[barriers])):
                neighbours.stay_between(kinks)
    doubt = cell = 0.0
    if contact is not None and layout.dates[0][-1].window:
        lookup = lattice.lookup(state, layout.memories[1])
        line = lookup.nodes[0, lookup.weights[0].argmax()]
        touching, near = contact[:, line].reshape(lattice.shape) != 0, tuple(each.nearest() for each in axes)
        if 0 < np.count_nonzero(touching[near]) < touching[near].size:
            # A boundary is placed only to within a cell, where the value exceeds the payoff by up to a tenth of this.
            for side, obstacle in zip(
                (ON_LOWER, ON_UPPER), induction.endings.obstacles(0, np.zeros(1))[:2], strict=True
            ):
                if (contact[:, line].reshape(lattice.shape)[near] == side).any():
                    excess = (cursor.solution.values[:, line] - obstacle[0, :, line]).reshape(lattice.shape)[near]
                    doubt = max(doubt, 0.1 * float(np.abs(excess[np.isfinite(excess)]).max(initial=0)))
            cell = float(np.max([each.width for each in axes] / layout.frame.deviations))
        below = [each.below for each in axes]
        for axis, neighbours in enumerate(axes):
            neighbours.stay_on_one_side(touching[(*below[:axis], slice(None), *below[axis + 1 :])])
    return [each.window() for each in axes], doubt, cell


def _barrier_nodes(induction: Induction, state: Array) -> list[Array]:
    """Along each axis, whether each node is on or beyond a barrier that is watched in this state today."""
    lattice, layout = induction.lattice, induction.layout
    if not layout.watched or not layout.watched[0]:
        return [np.zeros(nodes, bool) for nodes in lattice.shape]
    lookup = lattice.lookup(state, layout.memories[1])
    pinned = induction.barriers.hits(0, 0.0).pinned[:, lookup.nodes[0, lookup.weights[0].argmax()]]
    by_axis = (np.moveaxis(pinned.reshape(lattice.shape), axis, 0) for axis in range(len(lattice.shape)))
    return [np.asarray(along.reshape(len(along), -1).all(1)) for along in by_axis]


def _without(window: slice, barriers: Array) -> slice:
    start, stop = window.start + barriers[window.start], window.stop - barriers[window.stop - 1]
    return slice(start, stop) if stop > start else window


class _Neighbours:
    """The nodes from `low` up to `high` along one axis, on which the value is smooth around a point."""

    def __init__(self, nodes: Array, point: float) -> None:
        self.nodes, self.low, self.high, self._on_ridges = nodes, 0, len(nodes), False
        self.below = min(max(int(nodes.searchsorted(point)) - 1, 0), len(nodes) - 2)
        self.width = nodes[self.below + 1] - nodes[self.below]

    def stay_between(self, levels: Array) -> None:
        ridges, self._on_ridges = self.nodes.searchsorted(levels).tolist(), True
        self.low = max((node for node in ridges if node <= self.below), default=0)
        self.high = min((node + 1 for node in ridges if node > self.below), default=self.high)

    def nearest(self) -> slice:
        """Two on each side. A ridge is in contact at a known place, so it leaves no doubt."""
        return slice(max(self.below - 1, self.low + self._on_ridges), min(self.below + 3, self.high - self._on_ridges))

    def stay_on_one_side(self, touching: Array) -> None:
        """Of an exercise boundary, across which the second derivative jumps."""
        exercised, first = touching[self.below] and touching[self.below + 1], self.low + self._on_ridges
        beyond = (first + np.flatnonzero(touching[first : self.high - self._on_ridges] != exercised)).tolist()
        low = max((node + 1 for node in beyond if node <= self.below), default=self.low)
        high = min((node for node in beyond if node > self.below), default=self.high)
        if high - low >= 3:
            self.low, self.high = low, high

    def window(self) -> slice:
        first = max(min(self.below + 1 - _NODES // 2, self.high - _NODES), self.low)
        return slice(first, min(first + _NODES, self.high))
