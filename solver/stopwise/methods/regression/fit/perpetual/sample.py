"""The states that the projection Π is taken over, and where each leads in one step."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from stopwise.arrays import Array
from stopwise.methods.regression.discrete import Problem
from stopwise.methods.regression.fit.estimator import Estimator
from stopwise.methods.regression.fit.policy import Policy
from stopwise.methods.regression.sampling.children import Children
from stopwise.models.capabilities import (
    Measure,
    Stationary,
)
from stopwise.problem.decision import Decision
from stopwise.problem.step import Move
from stopwise.simulation.paths import Sampling

_WINDOW_LIFETIMES = 4
"""A window covers the paths of this many times 1 / rate years."""
HASTE = 1.5
"""Exercise ends most paths early, so those that are trained on end at this many times the rate of discount."""
OCCUPATION = "the discounted occupation measure of paths from around today's state"


@dataclass(frozen=True)
class Successors:
    """The Bellman operator on a sample: FQ = flows + operator @ max(payoffs, Q(features))."""

    features: Array
    payoffs: Array
    operator: csr_array
    """[state, successor]: weights times deflators."""
    flows: Array
    decision: Decision

    @staticmethod
    def of(problem: Problem, policy: Policy, chunks: list[tuple[Move, Array]]) -> "Successors":
        state = np.concatenate([move.state for move, _ in chunks], axis=1)
        weights = np.concatenate([weights * move.deflator * move.survival for move, weights in chunks], dtype=float)
        flows = np.concatenate([(weights * move.flows).sum(1) for move, weights in chunks], dtype=float)
        scope = problem.scope(1, state)
        payoffs = np.broadcast_to(policy.cut_off(problem.payoff(1, scope)), weights.shape).ravel()
        rows = np.arange(0, weights.size + 1, weights.shape[1])
        operator = csr_array((weights.ravel(), np.arange(weights.size), rows))
        return Successors(policy.features(scope), payoffs, operator, flows, problem.decision)

    def apply(self, continuations: Array) -> Array:
        return self.flows + self.operator @ self.decision.value(self.payoffs, continuations)

    def paid(self, holding: Array) -> Array:
        """The part of FQ that does not depend on Q, for a policy that holds on at these successors."""
        return self.flows + self.operator @ np.where(holding, 0, self.payoffs)


def children_of(
    problem: Problem, sampling: Sampling, states: Array, points: int, rng: np.random.Generator
) -> list[tuple[Move, Array]]:
    children = Children(problem, sampling, -(-states.shape[1] // 32), 8, points, rng)
    return list(children.moves(problem.step(0), states, np.arange(states.shape[1]) % children.blocks))


def one_move(problem: Problem, states: Array, shocks: list[Array]) -> list[tuple[Move, Array]]:
    return [(problem.step(0).advance(states, shocks), np.ones((states.shape[1], 1)))]


def draw_shocks(problem: Problem, paths: int, rng: np.random.Generator) -> list[Array]:
    drivers = problem.deal.model.drivers
    return [each.shocks(rng.standard_normal((drivers, paths, 1))) for each in problem.step(0).transitions]


def measure_of(problem: Problem, estimator: Estimator, rng: np.random.Generator) -> Measure:
    """The model's invariant measure.

    A window in several dimensions is mostly corners that no path visits, and learned directions would be spent there.
    They are fitted where paths go instead. That measure μ has α^h μP ≤ μ, with h the `HASTE`, so F still contracts in
    it, by α^(1 - h/2).
    """
    model, paths = problem.deal.model, estimator.paths
    assert isinstance(model, Stationary)
    strata = np.array([rng.permutation(paths) for _ in range(model.factors)])
    measure = model.invariant(
        ((strata + rng.random(strata.shape)) / paths)[..., None], _WINDOW_LIFETIMES * problem.deal.lifetime
    )
    return _occupation(problem, paths, rng) if measure.cut_off and not estimator.space.convex else measure


def _occupation(problem: Problem, paths: int, rng: np.random.Generator) -> Measure:
    """Each path's state at an exponential time, from scattered starts, in at most a few dozen strides."""
    model, lifetime = problem.sampled, problem.deal.lifetime / HASTE
    stride = max(problem.horizon, lifetime / 8)
    strides = rng.geometric(-np.expm1(-stride / lifetime), paths)
    factors = model.scatter(rng.standard_normal((model.drivers, paths, 1)), stride)
    transition = model.transition(0, stride, np.inf)
    for taken in range(1, strides.max()):
        shocks = transition.shocks(rng.standard_normal((model.drivers, paths, 1)))
        moved = transition.apply(factors, shocks).factors
        factors = np.where((strides > taken)[:, None], moved, factors)
    return Measure(factors, np.ones(paths), OCCUPATION)


def trajectory(problem: Problem, measure: Measure, length: int, rng: np.random.Generator) -> tuple[Array, list[Array]]:
    """One long path, and the shocks that moved it on.

    Where the invariant measure is infinite a path never returns, so it starts afresh from the measure when it leaves
    the window, and otherwise at the rate of discount.
    """
    shocks, transitions = draw_shocks(problem, length, rng), problem.step(0).transitions
    fresh = measure.factors[:, rng.choice(len(measure.weights), length, p=measure.weights / measure.weights.sum())]
    recurrent = not measure.cut_off and measure.name != OCCUPATION
    restarts = rng.random(length) > (1 if recurrent else problem.deal.model.discount(0, problem.horizon))
    low, high = measure.factors.min(1, keepdims=True), measure.factors.max(1, keepdims=True)
    path, factors = np.empty_like(fresh), fresh[:, :1]
    for index in range(length):
        here = slice(index, index + 1)
        if restarts[index] or (measure.cut_off and ((factors < low) | (factors > high)).any()):
            factors = fresh[:, here]
        path[:, here] = factors
        for transition, each in zip(transitions, shocks, strict=True):
            factors = transition.apply(factors, each[:, here]).factors
    return path, shocks
