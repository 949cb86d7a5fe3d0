"""Measures what a scheme's time steps do to the price.

Under such a scheme, certifying paths take each step in several substeps, while their children take it whole, to stay
in few dimensions. The bounds for the finer scheme are those bounds plus the sum, along the paths, of how much the
substeps change each E V̂. That sum is measured here, from the same parents and normals, so few paths are enough.

The error of a continuous barrier's bridge is measured in the same way, against a bridge in many parts.
"""

from dataclasses import replace
from functools import partial
from itertools import chain
from math import ceil
from typing import Any

import numpy as np

from stopwise.arrays import BIAS, Array, stream
from stopwise.executor import Task
from stopwise.methods.regression.bounds.following import holding_on
from stopwise.methods.regression.costs import TASK_SECONDS
from stopwise.methods.regression.discrete import SUBSTEPS, Problem, discretised
from stopwise.methods.regression.driver.intervals import Bound, Bracket
from stopwise.methods.regression.driver.primal_dual import Certificate, PrimalDual
from stopwise.methods.regression.fit.policy import Policy
from stopwise.methods.regression.sampling.children import Children
from stopwise.problem.deal import Deal
from stopwise.problem.finer_bridge import PARTS
from stopwise.simulation.paths import Sampling, Walk

_POINTS, _LEAST_POINTS = 128, 16
"""Children for steps of one or two legs, and for those of many, where each leg is short and its bias small."""
_PATHS = 2
"""In one replicate."""
_FIRST_REPLICATES = 16
_REMAINDER = 0.25, 0.4
"""What the substeps leave of the bias, against what they remove, give or take: 1/15 at second order, 1/3 at first."""
_BRIDGE_REMAINDER = 0.1, 0.3
"""What a bridge's 16 parts leave, against what they remove: 1/15 at first order, and 1/3 at the root of the step."""
_BRIDGE_POINTS, _BRIDGE_PATHS = 16, 16
"""A bridge errs only on the few paths that come near two levels at once, so it takes more paths with fewer children."""
_ROUGH_REMAINDER = 0.25, 2.5
"""What substeps leave if the contract reads the variance, whose law near zero converges slowly and unevenly."""


class StepBias:
    """For one certificate's policy. Call `next_round` and `absorb` as on a `PrimalDual`."""

    def __init__(self, run: PrimalDual, certificate: Certificate, coarser: float = 0.0) -> None:
        """`coarser` is the discretisation error found on the grid before this one."""
        self.run, self.policy = run, certificate.policy
        self.bracket: Bracket | None = None
        """What to add to the certificate's bounds."""
        problem = discretised(run.deal, run.level)
        parts = SUBSTEPS if run.deal.model.longest_step else PARTS // 2  # twins share their parts
        self._seconds = (1 + 2 * parts) * certificate.fit.candidates[0].costs.replicate(*_sizes(problem))
        self._samples, self._tasks_made = np.zeros(0), 0
        rough = reads_a_variance(run.deal)
        self._remainder = (
            _ROUGH_REMAINDER if rough else _REMAINDER if run.deal.model.longest_step else _BRIDGE_REMAINDER
        )
        # A bias that is not monotone changes least where it is largest, so there its bound may only halve.
        self._floor = coarser / 2 if rough else 0.0

    @property
    def least(self) -> float:
        """What the bias will add to the half-width at the least, however long it is measured."""
        return (
            max(self.bracket.discretisation - self._remainder[1] * self.bracket.sampling, self._floor)
            if self.bracket
            else 0.0
        )

    def next_round(self, target: float) -> list[Task]:
        if self.bracket and self.bracket.sampling <= target:
            return []
        growth = min(1.2 * (self.bracket.sampling / target) ** 2 - 1, 7) if self.bracket else 0
        more = max(len(self._samples) * growth, _FIRST_REPLICATES)
        size = ceil(min(more / 2, max(TASK_SECONDS / self._seconds, 2)))
        numbers = range(self._tasks_made, self._tasks_made + min(ceil(more / size), 16))
        self._tasks_made += len(numbers)
        return [
            partial(measure, self.run.deal, self.run.level, self.run.setup.sampling, self.policy, size, each)
            for each in numbers
        ]

    def absorb(self, results: list[Any]) -> None:
        self._samples = np.concatenate([self._samples, *results])
        if len(self._samples) >= 4:
            change, (left, doubt) = Bound.of(self._samples, self.run.deal.solver.confidence), self._remainder
            self.bracket = (Bracket(change, change) * (1 + left)).widened(max(doubt * abs(change.value), self._floor))


def reads_a_variance(deal: Deal) -> bool:
    return any(part.op == "factor" for formula in deal.script.formulas() for part in formula.root.walk())


def _sizes(problem: Problem) -> tuple[int, int]:
    """The children of a path, and the paths of a replicate."""
    if not problem.deal.model.longest_step:
        return _BRIDGE_POINTS, _BRIDGE_PATHS
    return max(_POINTS >> (problem.time_steps // (3 * len(problem.steps))).bit_length(), _LEAST_POINTS), _PATHS


def measure(deal: Deal, level: int, sampling: Sampling, policy: Policy, replicates: int, number: int) -> Array:
    """Each replicate's estimate of that sum."""
    problem, seed = discretised(deal, level), (deal.seed, BIAS, level, number)
    (points, paths), stepped = _sizes(problem), bool(deal.model.longest_step)
    cuts = [problem.uncut, problem.walked] if stepped else [problem, problem.with_finer_bridges(stream(*seed, 2))]
    walked = cuts[1] if stepped else problem  # a bridge's change to the paths is of second order
    sampling = replace(sampling, dtype=np.float64)  # the two expectations nearly cancel
    tables = [Children(cut, sampling, replicates, paths, points, stream(*seed, 1)) for cut in cuts]
    walk = Walk(walked.starts(replicates * paths, np.float64), sampling.valuation, stream(*seed))
    changes = np.zeros(walk.drawn)
    for node in chain([0], (node for node, _, _ in holding_on(walked, policy, walk))):
        if walked.step(node).transitions:
            blocks, value = tables[0].blocks_for(walk.ids, paths, node), policy.valuation(walked, node + 1)
            whole, finer = (table.expect(table.problem.step(node), walk.state, blocks, value) for table in tables)
            changes[walk.ids] += walk.deflator * (finer - whole)
    return changes.reshape(replicates, paths).mean(1)
