"""A fitted exercise rule, and the value function that goes with it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from stopwise.arrays import Array, Value
from stopwise.methods.regression.discrete import Problem
from stopwise.methods.regression.fit.features import Features
from stopwise.methods.regression.fit.spaces.protocol import Function
from stopwise.methods.regression.sampling.children import ChildValues


@dataclass(frozen=True)
class Split:
    """One function where exercise pays something, and another where it does not."""

    in_the_money: Function
    elsewhere: Function


@dataclass(frozen=True)
class Relative:
    """A function times floor + |payoff|, for values that range over orders of magnitude as the payoff does."""

    function: Function
    floor: float
    limits: tuple[float, float]
    """The function is held within them, since any excess would be multiplied up."""


Continuation = Function | Split | Relative


@dataclass(frozen=True)
class Policy:
    features: Features
    continuations: Mapping[int, Continuation]
    """q̂ by node. A perpetual problem has one, at 0."""
    residual: float = 0.0
    """The typical size of a path's summed Bellman residuals in training, in today's currency."""
    truncation: float | None = None
    """While fitting, payoffs are cut off at ± this."""

    def values(self, problem: Problem, node: int, state: Array, alive: Value = 1.0) -> tuple[Value, Value]:
        """The payoff f and the continuation value q̂."""
        scope = problem.scope(node, state)
        payoff = self.cut_off(problem.payoff(node, scope, alive))
        if problem.is_last(node):
            return payoff, problem.last_continuation(scope, alive)
        if not (step := problem.step(node)).transitions:  # no time passes, so there is nothing to estimate
            move = step.advance(state, ())
            return payoff, move.flows + move.survival * self.value(problem, node + 1, move.state, alive * move.survival)
        function = self.continuations[problem.like(node)]
        return payoff, continuation_values(function, self.features(scope, alive), payoff, state.shape[1:])

    def value(self, problem: Problem, node: int, state: Array, alive: Value = 1.0) -> Value:
        """V̂ = max(f, q̂), with q̂ under the ceiling in a game."""
        payoff, continuation = self.values(problem, node, state, alive)
        return problem.decision.value(payoff, problem.capped(node, state, continuation, alive))

    def valuation(self, problem: Problem, node: int) -> ChildValues:
        return partial(self.value, problem, node)

    def on_last_date(self, problem: Problem, european: Problem) -> "Policy":
        """This policy for the same contract with only its last decision. It needs a fit if flows follow that."""
        last = max(problem.dates, default=0)
        needed = len(european.steps) > 1 and last in self.continuations
        return Policy(self.features, {1: self.continuations[last]} if needed else {})

    def cut_off(self, payoff: Value) -> Value:
        if self.truncation is None or np.all(payoff == -np.inf):
            return payoff
        return np.clip(payoff, -self.truncation, self.truncation)


UNFITTED = Policy(Features(()), {})
"""All that a problem of one step needs."""


def continuation_values(function: Continuation, features: Array, payoff: Value, shape: tuple[int, ...]) -> Array:
    if isinstance(function, Split):
        inside, outside = (part(features).reshape(shape) for part in (function.in_the_money, function.elsewhere))
        return np.where(payoff > 0, inside, outside)
    if isinstance(function, Relative):
        return function.function(features).reshape(shape).clip(*function.limits) * (function.floor + np.abs(payoff))
    return function(features).reshape(shape)
