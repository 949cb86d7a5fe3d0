"""Where a grid's policy stops, along the model's lines."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from stopwise.arrays import Array
from stopwise.contracts.expressions.analysis import can_jump
from stopwise.methods.grid.layout.layout import Date
from stopwise.methods.grid.outputs.policy import SIDES, Choice, PolicyInduction
from stopwise.methods.grid.space.state import Memory
from stopwise.outputs.exercise import bands, between, crossing, knock_outs, last_true
from stopwise.spec.result import Band

_NORMALS = 1.5 * np.sinh(np.linspace(-2.8, 2.8, 401))
"""A line's points, in deviations over the contract's life. They reach well beyond the grid, where barriers may lie."""
_MARGIN = 2
"""So many nodes at each end of an axis follow its boundary condition, and show nothing of the policy."""

Region = tuple[list[Band], list[Band]]
"""The decider's and the opponent's."""


class Line:
    """One of the model's lines at one time, with the contract's state held at `variables`."""

    def __init__(self, policy: PolicyInduction, time: float, axis: Array, factors: Array, variables: Array) -> None:
        self.policy, self.lattice, self.time, self.variables = policy, policy.lattice, time, variables
        self.axis, self.factors = axis, factors
        self.points = policy.layout.frame.locate(self.lattice.model, time, factors)

    @staticmethod
    def all_of(policy: PolicyInduction, time: float, variables: Array) -> dict[str, "Line"]:
        lines = policy.deal.model.lines(time, policy.deal.lifetime, _NORMALS)
        return {name: Line(policy, time, *line, variables) for name, line in lines.items()}

    def state(self, factors: Array) -> Array:
        return np.concatenate([factors, self.variables[:, None].repeat(factors.shape[1], axis=1)])[..., None]

    @cached_property
    def inside(self) -> Array:
        """The indices of the points that the grid covers."""
        covered = np.ones(len(self.axis), bool)
        for along, nodes, scale in zip(self.points, self.lattice.nodes, self.lattice.model.scales, strict=True):
            covered &= ((along >= nodes[_MARGIN]) | (scale == "variance")) & (along <= nodes[-1 - _MARGIN])
        return np.flatnonzero(covered)

    def on_instant(self, date: int, place: int) -> Region:
        """By the decision of that instant of the date. The line's state is that after its dividend and events."""
        first, *rest = self.policy.layout.dates[date][place:]
        events = (*(each for each in first.events if not each[0].assign), *knock_outs(self.policy.deal, self.time))
        instants, state = (replace(first, dividend=False, events=events), *rest), self.state(self.factors)
        if not len(self.inside):
            return [], []
        choice, alive = self._choice(date, instants, state)
        if not choice:
            return [], []
        nearest = np.arange(len(self.axis)).clip(self.inside[0], self.inside[-1])
        stops = (choice.shares()[:, nearest] > 0) & alive
        deal, gains = self.policy.deal, choice.gains
        smooth = not deal.script.provisions and not rest and not can_jump(self.policy.layout.payoff.root)

        def holds(side: int | None, state: Array) -> Array:
            """Where that side stops; with none, where the contract is alive."""
            if side is None:
                return np.ravel(self.policy.dates.stages(date, state, instants=instants[:1])[0][0].survival) > 0
            found, alive = self._choice(date, instants, state)
            assert found
            return alive & (found.shares()[side] > 0)

        def edge(side: int, index: int) -> float:
            barrier = alive[index - 1] != alive[index]
            if smooth and not barrier:
                return between(self.axis, index, crossing(gains[side], index))
            share = last_true(partial(holds, None if barrier else side), state[:, index - 1 : index + 1])
            return between(self.axis, index, share)

        return bands(stops[0], partial(edge, 0)), bands(stops[1], partial(edge, 1))

    def _choice(self, date: int, instants: Date, state: Array) -> tuple[Choice | None, Array]:
        """On the first of the instants; and where its events leave the contract alive."""
        policy = self.policy
        stages, after = policy.dates.stages(date, state, instants=instants)
        lookup = self.lattice.interpolation(self.time, after, policy.layout.memories[date + 1])
        choice = policy.choices(date, stages, lookup(policy.record.after[date].reshape(-1, 1)))[0]
        return choice, np.ravel(stages[0].survival) + np.zeros(state.shape[1]) > 0

    def in_window(self, date: int, step: int) -> Region:
        """By the contact on that step, read where the line crosses the nodes of the axis that it runs along."""
        policy, lattice = self.policy, self.lattice
        contact, values = policy.record.contact[date, step], policy.record.values[date, step]
        if len(self.inside) < 2 or not contact.any():
            return [], []
        ends = self.points[:, self.inside[[0, -1]]]
        crossed = [
            nodes[(nodes >= end.min()) & (nodes <= end.max())] for nodes, end in zip(lattice.nodes, ends, strict=True)
        ]
        main = int(np.argmax([*map(len, crossed)]))
        if not len(crossed[main]):
            return [], []
        way = 1.0 if ends[main, 1] > ends[main, 0] else -1.0
        nodes, along = np.sort(way * crossed[main]), way * self.points[main]
        read = self._reader(np.array([np.interp(nodes, along, each) for each in self.points]), date)
        ridges = np.isin(way * nodes, policy.layout.axes[main].anchors) & policy.layout.ridges
        beyond = np.zeros(len(nodes), bool)
        if policy.layout.watched[date]:
            pinned = np.pad(read(policy.barriers.hits(date, self.time).pinned + 0.0) > 0.5, 1, "edge")
            ridges, beyond = ridges | pinned[1:-1], pinned[:-2] & pinned[1:-1] & pinned[2:]
        logarithmic = lattice.model.positive
        axis = np.log(self.axis) if logarithmic else self.axis

        def region(side: int, obstacle: Array) -> list[Band]:
            if not (touching := contact & side > 0).any():
                return []
            stops = (read(touching + 0.0) > 0.5) & ~beyond
            roots = np.sqrt(np.abs(read(np.where(np.isfinite(obstacle), values - obstacle, 0.0))))

            def edge(index: int) -> float:
                level = np.interp(_boundary(nodes, stops, roots, ridges, index), along, axis)
                return float(np.exp(level) if logarithmic else level)

            return bands(stops, edge)

        lower, upper = policy.endings.obstacles(date, np.array([self.time]))[:2]
        return region(SIDES[0], lower[0]), region(SIDES[1], upper[0])

    def _reader(self, points: Array, date: int) -> Callable[[Array], Array]:
        """Of any array [market node, line], at these points."""
        state = self.state(self.lattice.frame.factors(self.lattice.model, self.time, points))
        lookup = self.lattice.interpolation(self.time, state, self.policy.layout.memories[date + 1])
        return lambda values: lookup(values.reshape(-1, 1))[:, 0]


def _boundary(nodes: Array, stops: Array, roots: Array, ridges: Array, index: int) -> float:
    """Between this node and the one before, or up to half a cell inside the contact.

    Unless it is on a ridge of the payoff, the value leaves the payoff as a square, so the root of the excess is linear.
    """
    last, away = (index, -1) if stops[index] else (index - 1, 1)
    cell, near, far = nodes[last + away] - nodes[last], last + 2 * away, last + 3 * away
    if ridges[last]:
        return float(nodes[last])
    if not 0 <= far < len(nodes) or stops[far] or not roots[far] > roots[near]:
        return float(nodes[last] + cell / 2)
    zero = nodes[near] - roots[near] * (nodes[far] - nodes[near]) / (roots[far] - roots[near])
    inward = 0.5 if 0 <= last - away < len(nodes) and stops[last - away] else 0.0
    return float(nodes[last] + cell * min(max((zero - nodes[last]) / cell, -inward), 1.0))


def medians(policy: PolicyInduction, memory: Memory, mass: Array) -> Array:
    """Of each of the contract's variables, while it is alive."""
    variables = policy.lattice.variables(memory)
    if variables.shape[1] == 1:
        return variables[:, 0]
    weights = np.maximum(mass[..., 0].sum(0), 0) + 1e-300
    found = []
    for row, each in enumerate(variables):
        levels, places = np.unique(each, return_inverse=True)
        chances = np.bincount(places, weights) / weights.sum()
        below = chances.cumsum()
        found.append(
            levels[below.searchsorted(0.5)] if row in memory.exact else np.interp(0.5, below - chances / 2, levels)
        )
    return np.array(found)
