"""Hands a backward induction its paths, a slice of nodes at a time, without keeping all of them in memory."""

from copy import deepcopy
from typing import NamedTuple

import numpy as np

from stopwise.arrays import Array, Value
from stopwise.methods.regression.discrete import Problem
from stopwise.simulation.paths import Stride, Walk

Checkpoints = tuple[tuple[int, Walk], ...]
"""The paths at some nodes, the earliest first. A slice simulates on from the nearest."""
_SPARED = 0.25
"""Of the training paths that end, as at an autocall, this share goes on. Otherwise hardly any would lie beyond its
level on the next nodes. The fit would go wild there, and the few paths that get there would carry its correction."""


class Snapshot(NamedTuple):
    """The training paths on one node."""

    state: Array
    deflator: Array
    likelihood: Array

    @staticmethod
    def of(walk: Walk) -> "Snapshot":
        return Snapshot(walk.state, walk.deflator, walk.likelihood)

    def mean_square(self, amounts: Value) -> float:
        """E[(amounts in today's currency)²], under the model's own law."""
        return float(np.mean(np.square(amounts * self.deflator) / self.likelihood))


def simulate(
    problem: Problem, checkpoints: Checkpoints, first: int, end: int
) -> tuple[list[tuple[Snapshot, Stride]], Snapshot, Checkpoints]:
    """The paths on each node from `first` to before `end` with their next step, and then the paths on `end`.

    The checkpoints come back too, with new ones at halving distances to `first`.
    That keeps both the memory and the repeated work logarithmic in the number of slices.
    """
    kept = [(node, walk) for node, walk in checkpoints if node <= first]
    start, walk = kept[-1][0], deepcopy(kept[-1][1])
    steps = []
    for node in range(start, end):
        halfway = start < node == (kept[-1][0] + first) // 2
        serves_a_later_slice = first - node >= end - first
        if halfway and serves_a_later_slice:
            kept.append((node, deepcopy(walk)))
        before, stride = Snapshot.of(walk), walk.advance(problem.step(node))
        walk.revive(stride.alive, _SPARED * problem.defined_past_a_stop)
        if node >= first:
            steps.append((before, stride))
    return steps, Snapshot.of(walk), tuple(kept)
