"""Tells real exercise from ties and from the noise of a fit.

A policy loses nothing by exercising where the two choices are worth the same, so its fit has no reason to be right
there. A report must be. Exercise is therefore checked against a second estimate of the continuation value: the mean of
the next date's values over fresh children.
"""

from dataclasses import dataclass, replace

import numpy as np

from stopwise.arrays import OUTPUTS, Array, stream
from stopwise.methods.regression.bounds.following import Visit
from stopwise.methods.regression.discrete import Problem
from stopwise.methods.regression.fit.policy import Policy
from stopwise.methods.regression.sampling.children import Children
from stopwise.outputs.exercise import tie
from stopwise.simulation.paths import Sampling

_BLOCKS, _POINTS = 16, 32
_SIGNIFICANT = 3.0
"""A date counts only if its exercising paths gain this many standard errors, judged by how the two estimates differ."""


@dataclass(frozen=True)
class Check:
    problem: Problem
    policy: Policy
    children: Children

    @staticmethod
    def of(problem: Problem, policy: Policy, sampling: Sampling) -> "Check":
        points = _POINTS if problem.deal.model.drivers <= 100 else _POINTS // 4
        rng = stream(problem.deal.seed, OUTPUTS, 3)
        return Check(problem, policy, Children(problem, replace(sampling, dtype=np.float64), _BLOCKS, 1, points, rng))

    def applies(self, node: int) -> bool:
        """Whether the node's continuation value is a fit's, and there is a model to check it with."""
        problem = self.problem
        return not (problem.deal.on_own_paths or problem.is_last(node)) and bool(problem.step(node).transitions)

    def continuation(self, node: int, state: Array, blocks: Array) -> Array:
        valuation = self.policy.valuation(self.problem, node + 1)
        return self.children.expect(self.problem.step(node), state, blocks % _BLOCKS, valuation)

    def exercises(self, visit: Visit, state: Array) -> Array:
        """The paths on which the policy exercises, and gains by it."""
        payoff = visit.payoff + np.zeros(len(visit.value))
        exercises = visit.exercises & ~visit.called & (payoff - visit.continuation > tie(self.problem.deal, payoff))
        chosen = np.flatnonzero(exercises)
        if len(chosen) and self.applies(visit.node):
            continuation = self.continuation(visit.node, state[:, chosen], np.arange(len(chosen)))
            gains = payoff[chosen] - continuation - tie(self.problem.deal, payoff[chosen])
            disagreement = np.sqrt(np.mean(np.square(continuation - visit.continuation[chosen])))
            real = gains.mean() > _SIGNIFICANT * disagreement / np.sqrt(min(len(chosen), _BLOCKS))
            exercises[chosen] = real & (gains > 0)
        return exercises | (visit.exercises & visit.called)  # against a ceiling, no fit is involved
