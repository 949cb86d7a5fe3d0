"""Measures what a scheme's time steps do to the price.

To first order, finer steps change the price by the sum, along the policy's paths, of what they change in each
E V̂. Both expectations are taken from the same parents and normals, so the fit's errors cancel and few paths are enough.
"""

from dataclasses import replace
from functools import partial
from itertools import chain
from math import ceil
from typing import Any

import numpy as np

from stopwise.arrays import BIAS, Array, stream
from stopwise.children import Children
from stopwise.costs import TASK_SECONDS
from stopwise.driver.intervals import Bound, Bracket
from stopwise.driver.ladder import Ladder
from stopwise.driver.tasks import Ticket
from stopwise.executor import Task
from stopwise.policy import Policy
from stopwise.primal import holding_on
from stopwise.problem import Problem
from stopwise.sampling import Sampling, Walk

_SUBSTEPS = 4
_POINTS = 512
_PATHS = 2
"""In one replicate."""
_FIRST_REPLICATES = 16


class StepBias:
    """Call `follow`, then `next_round` and `absorb` as on a ladder."""

    def __init__(self, ticket: Ticket, sampling: Sampling, confidence: float) -> None:
        self.ticket, self.sampling, self.confidence = ticket, sampling, confidence
        self.bracket: Bracket | None = None
        """What to add to the price."""
        self._samples, self._tasks_made = np.zeros(0), 0

    def follow(self, ladder: Ladder) -> None:
        """Takes up the ladder's latest policy. Any good one measures the same bias."""
        self._policy, self._seconds = ladder.policy, (1 + _SUBSTEPS) * ladder.costs.replicate(_POINTS, _PATHS)

    def certainly_above(self, limit: float) -> bool:
        return self.bracket is not None and self.bracket.discretisation - 0.5 * self.bracket.sampling > limit

    def next_round(self, target: float) -> list[Task]:
        done = len(self._samples)
        if self.bracket and self.bracket.sampling <= target:
            return []
        more = done * min(1.2 * (self.bracket.sampling / target) ** 2 - 1, 7) if self.bracket else _FIRST_REPLICATES
        size = ceil(min(more / 2, max(TASK_SECONDS / self._seconds, 2)))
        numbers = range(self._tasks_made, self._tasks_made + min(ceil(more / size), 16))
        self._tasks_made += len(numbers)
        return [partial(measure, self.ticket, self.sampling, self._policy, size, number) for number in numbers]

    def absorb(self, results: list[Any]) -> None:
        self._samples = np.concatenate([self._samples, *results])
        if len(self._samples) >= 4:
            # Steps a quarter as long remove nearly all of the bias if it is of second order, and half if of order 1/2.
            change = Bound.of(self._samples, self.confidence)
            self.bracket = (Bracket(change, change) * 1.35).widened(0.65 * abs(change.value))


def measure(ticket: Ticket, sampling: Sampling, policy: Policy, replicates: int, number: int) -> Array:
    """Each replicate's estimate of the change in value from shorter time steps."""
    problem, rng = ticket.problem(), stream(ticket.seed, BIAS, ticket.level, number)
    deal, drivers = problem.deal, problem.deal.model.drivers + _SUBSTEPS - 1
    # The two expectations nearly cancel, so they are taken in double precision.
    sampling, children = replace(sampling, dtype=np.float64), []
    walk = Walk(problem.starts(replicates * _PATHS, np.float64), sampling.valuation, rng)
    for substeps in (1, _SUBSTEPS):
        cut = Problem.of(replace(deal, model=deal.model.cut_finer(substeps, drivers)), ticket.level)
        same_normals = stream(ticket.seed, BIAS, ticket.level, number, 1)
        children.append((cut, Children(cut, sampling, replicates, _PATHS, _POINTS, same_normals)))
    changes = np.zeros(walk.drawn)
    for node in chain([0], (node for node, _, _ in holding_on(problem, policy, walk))):
        if problem.step(node).transitions:
            blocks, value = children[0][1].blocks_for(walk.ids, _PATHS, node), policy.valuation(problem, node + 1)
            coarse, fine = (table.expect(cut.step(node), walk.state, blocks, value) for cut, table in children)
            changes[walk.ids] += walk.deflator * (fine - coarse)
    return changes.reshape(replicates, _PATHS).mean(1)
