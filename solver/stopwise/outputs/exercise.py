"""When and where the fitted policy exercises."""

from itertools import takewhile

import numpy as np

from stopwise.arrays import Array, flat
from stopwise.following import follow
from stopwise.policy import Policy
from stopwise.problem import Problem
from stopwise.sampling import Walk
from stopwise.spec.result import Band, ExerciseDate, ExerciseReport

_REACH = np.linspace(-6, 6, 2401)
"""Where regions are looked for, in standard deviations from today's state."""
_PERPETUAL_LIFETIMES = 10
_PERPETUAL_DATES = 2000
_SLIVER = 2e-3
"""Where exercise never beats holding on by this share of its best advantage, the two are a tie, and no region."""


def exercise_report(problem: Problem, policy: Policy | None, walk: Walk, now: bool) -> ExerciseReport:
    """Counts the paths of `walk`, which must be drawn with no tilt."""
    model = problem.deal.model
    limit = (
        min(int(_PERPETUAL_LIFETIMES * problem.deal.lifetime / problem.horizon) + 1, _PERPETUAL_DATES)
        if problem.perpetual
        else len(problem.steps)
    )
    times = [problem.horizon * node if problem.perpetual else problem.nodes[node].time for node in range(limit + 1)]
    chances, life = np.zeros(limit + 1), 0.0
    chances[0] = now
    if policy and not now:
        for passage in takewhile(lambda each: each.node <= limit, follow(problem, policy, walk)):
            chances[passage.node] += passage.exercised / walk.drawn
            life += passage.years * len(passage.ids) / walk.drawn
    regions: dict[int, list[Band]] = {}
    dates = []
    for node in filter(problem.is_decision, range(limit + 1)):
        fitted = 0 if problem.perpetual else node
        if fitted not in regions:
            regions[fitted] = _region(problem, policy, fitted)
        dates.append(ExerciseDate(time=times[node], probability=chances[node], region=regions[fitted]))
    return ExerciseReport(
        exercise_now=now,
        probability=min(float(chances.sum()), 1.0),
        expected_life=None if problem.perpetual and not now and len(walk.ids) > walk.drawn / 1000 else life,
        variable=model.axis(0.0, model.start[:, None])[0],
        dates=dates,
    )


def _region(problem: Problem, policy: Policy | None, node: int) -> list[Band]:
    """Along the model's axis, with the contract's state as it is today."""
    model = problem.deal.model
    fitted = max(node, 1)  # today has no fit of its own: the rule of the first date stands in, if it is near
    if policy is None or (node == 0 and not problem.perpetual and problem.deal.style != "american"):
        return []
    time = problem.deal.lifetime if problem.perpetual else problem.nodes[fitted].time
    factors = model.sweep(time, _REACH)
    state = problem.with_memory(factors[..., None])
    payoff, held = (flat(value) + np.zeros(factors.shape[1]) for value in policy.values(problem, fitted, state))
    return _bands(model.axis(time, factors)[1], problem.exercises(payoff, held), payoff - held)


def _bands(axis: Array, exercises: Array, advantage: Array) -> list[Band]:
    def edge(index: int) -> float | None:
        """Where the advantage crosses zero between this point and the one before."""
        if index in (0, len(axis)):
            return None
        before, after = advantage[index - 1], advantage[index]
        share = before / (before - after) if before * after < 0 else 0.5
        return float(axis[index - 1] + share * (axis[index] - axis[index - 1]))

    changes = np.flatnonzero(np.diff(exercises, prepend=False, append=False)).reshape(-1, 2)
    best = advantage[exercises].max(initial=0)
    return [
        Band(low=edge(start), high=edge(end)) for start, end in changes if advantage[start:end].max() >= _SLIVER * best
    ]
