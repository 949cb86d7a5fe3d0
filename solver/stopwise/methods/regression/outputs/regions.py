"""Where the fitted policy exercises, along one line through the state space."""

from dataclasses import dataclass

import numpy as np

from stopwise.arrays import Array, flat
from stopwise.methods.regression.discrete import Problem
from stopwise.methods.regression.fit.policy import Policy
from stopwise.methods.regression.sampling.children import Children
from stopwise.methods.regression.sampling.paths import Sampling, Walk
from stopwise.spec.result import Band

_POINTS = 801
_CHILDREN = 32
_SLIVER = 2e-3
"""Where exercise never beats holding on by this share of its best advantage, the two are a tie, and no region."""


@dataclass(frozen=True)
class Regions:
    variable: str
    bands: dict[int, list[Band]]
    """By node."""


def regions(problem: Problem, policy: Policy | None, walk: Walk, head_start: float) -> Regions:
    """Along whichever of the model's lines meets the most regions, as far out as the fit was trained.

    Training paths were as spread out today as after `head_start` years. The contract's own state is the median of
    `walk`'s paths on each date.
    """
    model, found = problem.deal.model, dict[str, dict[int, list[Band]]]()
    reach = np.linspace(-1, 1, _POINTS) * (3.5 if policy is None or len(policy.features) == 1 else 3.0)
    for node in range(1 if problem.perpetual else len(problem.nodes)):
        if node and len(walk.state) > model.factors:
            walk.advance(problem.step(node - 1))
        memory = np.median(walk.state[model.factors :], axis=1, keepdims=True)
        time = problem.nodes[node].time
        for name, (axis, factors) in model.lines(time, time + head_start, reach).items():
            state = np.concatenate([factors[..., None], memory + np.zeros((1, len(axis), 1))])
            found.setdefault(name, {})[node] = (
                _bands(problem, policy, node, axis, state) if problem.is_decision(node) else []
            )
    return Regions(*max(found.items(), key=lambda line: sum(map(bool, line[1].values()))))


def _bands(problem: Problem, policy: Policy | None, node: int, axis: Array, state: Array) -> list[Band]:
    if policy and (node or problem.perpetual):
        payoff, continuation = map(flat, policy.values(problem, node, state))
    else:
        payoff, continuation = (
            flat(problem.payoff(0, problem.scope(0, state))),
            _continuation_today(problem, policy, state),
        )
    advantage = payoff - continuation + np.zeros(len(axis))
    exercises = problem.decision.exercises(payoff, continuation) & np.ones(len(axis), bool)

    def edge(index: int) -> float | None:
        """Where the advantage crosses zero between this point and the one before."""
        if index in (0, len(axis)):
            return None
        before, after = advantage[index - 1], advantage[index]
        share = before / (before - after) if before * after < 0 else 0.5
        if not before * after:  # it stays at zero on one side, so the crossing is found from the other
            slope = np.gradient(advantage)[min(index + 1, len(axis) - 1) if after else max(index - 2, 0)]
            share = np.clip(1 - after / slope if after else -before / slope, 0, 1) if slope else 0.5
        return float(axis[index - 1] + share * (axis[index] - axis[index - 1]))

    runs = np.flatnonzero(np.diff(exercises, prepend=False, append=False)).reshape(-1, 2)
    least = max(_SLIVER * advantage[exercises].max(initial=0), 1e-6 * np.abs(payoff).max())
    return [Band(low=edge(start), high=edge(end)) for start, end in runs if advantage[start:end].max() >= least]


def _continuation_today(problem: Problem, policy: Policy | None, state: Array) -> Array:
    """Today has no fit of its own, so children give its continuation values. The caller's own paths have none."""
    if policy is None:
        return flat(problem.last_continuation(problem.scope(0, state)))
    if problem.deal.on_own_paths:
        return np.full(state.shape[1], np.inf)
    children = Children(problem, Sampling.plain(problem.deal.model.drivers), 1, 1, _CHILDREN, np.random.default_rng(0))
    return children.expect(problem.step(0), state, np.zeros(state.shape[1], int), policy.valuation(problem, 1))
