"""One-step conditional expectations, estimated without bias from each path's children.

A path's children are the states that one step takes it to, under the shocks of a randomised quadrature rule. One draw
of that rule is a block. Paths and dates share blocks, but only within a group, so groups stay independent.
"""

from collections.abc import Callable, Hashable, Iterator
from functools import partial
from math import ceil

import numpy as np

from stopwise.arrays import Array, Value, times
from stopwise.methods.regression.discrete import Problem
from stopwise.methods.regression.sampling.aim import Aim
from stopwise.problem.step import Move, Step
from stopwise.simulation.paths import Sampling
from stopwise.simulation.quadrature import pairwise_normals, rule, widths

_CHUNK_BYTES = 1 << 21
"""Children are valued in chunks whose state stays in cache, yet so large that Python's own time is small."""
_CHUNK_POINTS = 1 << 15
_RENEWAL = 8
"""Blocks serve this many steps. What a whole group errs by is much the same on each, and would add up over more.

In one dimension that error is slight, and the blocks are kept.
"""
_TERMS_PER_ROW = 8
"""So many terms of a long payoff, such as a swap's, count as one more row of that state."""
_BETWEEN_DATES = 0.15
"""The share of a step's variance put down to the shape of the path, rather than to where it ends."""
PROBED = 12
"""One path in this many gets a second block of children, which shows how much of its residual is their noise."""

ChildValues = Callable[[Array, Value], Value]
"""The value of each child, from its state and whether it is alive."""


class Children:
    """Blocks of children, in independent groups of `size`, which serve every step of a problem."""

    def __init__(
        self, problem: Problem, sampling: Sampling, groups: int, size: int, points: int, rng: np.random.Generator
    ) -> None:
        self.problem, self.sampling, self.points, self.rng = problem, sampling, points, rng
        self.groups, self.size, self.blocks = groups, size, groups * size
        self._renew()

    def _renew(self) -> None:
        """Forgets the blocks, so that fresh ones are drawn."""
        self._steps_served = 0
        self._rules: dict[Hashable, tuple[Array, Array]] = {}
        self._normals: Array = np.zeros(0, self.sampling.dtype)
        self._table: tuple[Hashable, list[Array], Array] | None = None

    def blocks_for(self, paths: Array, per_group: int, node: int) -> Array:
        """Each path's block on a node. `per_group` paths share a group.

        A block's quadrature error is much the same on every date, so a path moves to the next block at each node,
        and the errors cancel along it rather than add up.
        """
        group = paths // per_group
        return group * self.size + (paths + node) % self.size

    def serve(self, step: Step) -> None:
        """Counts one more step, and draws fresh blocks when it is time."""
        if self._steps_served >= _RENEWAL and step.model.drivers * step.moves > 1:
            self._renew()
        self._steps_served += 1

    def expect(self, step: Step, parents: Array, blocks: Array, value: ChildValues) -> Array:
        """E[flows + deflator x survival x value] over the step, for each parent, from its block of children."""
        self.serve(step)
        means = []
        for move, weights in self.moves(step, parents, blocks):
            worth, weight = value(move.state, move.survival), times(move.deflator, move.survival)
            mean = _average(worth, weights) * weight if isinstance(weight, float) else _average(worth * weight, weights)
            pays = not isinstance(move.flows, float) or move.flows
            means.append(mean + _average(move.flows, weights) if pays else mean)
        return np.concatenate(means)

    def expect_twice(self, step: Step, parents: Array, blocks: Array, value: ChildValues, probes: Array) -> list[Array]:
        """The same, and once more for the probed parents from an independent block. The two differ by noise alone."""
        in_next_group = (blocks[probes] + self.size + 1) % self.blocks
        parents = np.concatenate([parents, parents.take(probes, axis=1)], axis=1)
        means = self.expect(step, parents, np.concatenate([blocks, in_next_group]), value)
        return [means[: len(blocks)], means[len(blocks) :]]

    def moves(self, step: Step, parents: Array, blocks: Array) -> Iterator[tuple[Move, Array]]:
        """The children of successive chunks of parents, with their weights."""
        aim = Aim.of(step, self.sampling)
        if self._table is None or self._table[0] != (step.key, aim.key):
            self._table = (step.key, aim.key), *step.children(partial(self._draw, aim), self._noise)
        _, shocks, weights = self._table
        rows = max(len(parents), self.problem.payoff_terms // _TERMS_PER_ROW)
        points = min(_CHUNK_POINTS, max(_CHUNK_BYTES // (rows * parents.itemsize), 1024))
        chunks = ceil(len(blocks) * weights.shape[1] / points)
        size = ceil(len(blocks) / chunks)
        for start in range(0, len(blocks), size):
            chosen = blocks[start : start + size]
            own = (each.for_parents(table, chosen) for each, table in zip(step.transitions, shocks, strict=True))
            move = step.advance(parents[:, start : start + size], own)
            yield move, weights.take(chosen, axis=0)

    def _noise(self, count: int, shape: tuple[int, ...]) -> Array:
        """Plain normals [count, block, child]. Steps share them as they do a rule, and a block keeps its own."""
        held = len(self._normals) if self._normals.shape[1:] == shape else 0
        if count > held:
            more = pairwise_normals(count - held, shape, self.rng, self.sampling.dtype)
            self._normals = np.concatenate([self._normals, more]) if held else more
        return self._normals[:count]

    def _draw(self, aim: Aim, dimension: int, share: float) -> tuple[Array, Array]:
        """A rule with about this share of the usual points, rounded up to a power of 2."""
        points = max(2, 1 << int(self.points * share - 1).bit_length())
        if aim.centres:  # they are this step's own, so the rule is not worth keeping
            return self._rule(dimension, points, aim)
        key = dimension, points, aim.key
        if key not in self._rules:
            self._rules[key] = self._rule(dimension, points, aim)
        return self._rules[key]

    def _rule(self, dimension: int, points: int, aim: Aim) -> tuple[Array, Array]:
        """The leading coordinates decide where the step ends, and follow the frame. The rest shape its path."""
        frame, drivers = self.sampling.frame, len(self.sampling.frame.order)
        framed = 0 < drivers <= dimension
        shares = np.full(dimension, 1.0 / max(dimension, 1))
        if framed:
            shares[:drivers] = frame.shares * (1 if dimension == drivers else 1 - _BETWEEN_DATES)
            shares[drivers:] *= _BETWEEN_DATES
        deviations, centres = aim.applied(widths(shares, points))
        anchored = 1 if frame.one_factor and dimension == drivers else None
        dtype = self.sampling.dtype
        normals, weights = rule(deviations, self.groups, self.size, points, self.rng, dtype, centres, anchored)
        if framed and drivers > 1:
            normals[:drivers] = frame.to_normals(normals[:drivers])
        return normals, weights


def _average(values: Value, weights: Array) -> Array:
    if np.shape(values) != weights.shape:
        values = np.broadcast_to(values, weights.shape)
    return np.vecdot(values, weights).astype(float)
