"""A fitted policy as a value function, to be read along any paths."""

from bisect import bisect_right
from dataclasses import dataclass, replace

import numpy as np

from stopwise.arrays import OUTPUTS, Array, stream, upright
from stopwise.market.clock import SAME_TIME
from stopwise.methods.regression.discrete import discretised
from stopwise.methods.regression.driver import tasks
from stopwise.methods.regression.fit.estimator import choose
from stopwise.methods.regression.fit.lookahead import Fitting
from stopwise.methods.regression.fit.policy import Policy
from stopwise.methods.regression.sampling.children import Children
from stopwise.methods.values import ValueFunction
from stopwise.problem.deal import Deal
from stopwise.simulation.paths import Sampling

_SPLINE_POINTS = 64
"""Children of a training path. A spline follows their noise, which a price averages out and a value does not."""
_TODAYS_POINTS = 1 << 13
"""Children of today's state, which has no fit of its own."""


@dataclass(frozen=True)
class RegressionValues(ValueFunction):
    """Fits at two efforts, or from two seeds, differ by about the error of the worse. Perpetuals must be unrolled."""

    deal: Deal
    level: int
    sampling: Sampling
    policy: Policy

    @staticmethod
    def fitted(deal: Deal, effort: int, seed: int = 0, level: int = 0) -> "RegressionValues":
        """In the calling process, on the time grid of this level. Raises `InvalidRequest`."""
        sampling, found = replace(tasks.set_up(deal).sampling, dtype=np.float64), None
        with np.errstate(all="ignore"):
            while not isinstance(found, Policy):
                found = fit_values(deal, level, sampling, effort, found, seed)
        return RegressionValues(deal, level, sampling, found)

    def continuation(self, time: float, state: Array) -> Array:
        problem, script = discretised(self.deal, self.level), self.deal.script
        node = bisect_right(problem.nodes, time + SAME_TIME, key=lambda instant: instant.time) - 1
        if node or not problem.steps:
            holding = self.policy.values(problem, node, state)[1]
        else:  # today has no fit
            children = Children(problem, self.sampling, 1, 1, _TODAYS_POINTS, stream(self.deal.seed, OUTPUTS, 8))
            blocks = np.zeros(state.shape[1], int)
            holding = upright(children.expect(problem.step(0), state, blocks, self.policy.valuation(problem, 1)))
        if script.running and problem.is_decision(node):  # that date's own flow is not part of going on
            holding = holding - script.sign * problem.scope(node, state).checked(script.running)
        values: Array = holding + np.zeros(state.shape[1:])
        return np.maximum(values, 0) if self.deal.waiting_is_free else values


def fit_values(
    deal: Deal, level: int, sampling: Sampling, effort: int, fitting: Fitting | None, seed: int
) -> Fitting | Policy:
    """The next slice of a fit whose values will be read, or the finished policy."""
    problem = discretised(deal, level)
    estimator = choose(deal, max(problem.resolution, 1), effort)
    if len(problem.steps) <= 1:
        return Policy(estimator.features, {})
    points = _SPLINE_POINTS * estimator.space.local
    found = tasks.fit(deal, level, sampling, effort, fitting, {}, least_points=points, seed=seed).fitting
    return found if found.node > 1 else Policy(estimator.features, found.continuations)
