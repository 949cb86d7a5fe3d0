"""The lower bound alone, which needs a path only while the policy holds on."""

import numpy as np

from stopwise.arrays import Array
from stopwise.methods.regression.bounds.following import holding_on
from stopwise.methods.regression.costs import root_points
from stopwise.methods.regression.discrete import Problem
from stopwise.methods.regression.fit.policy import Policy
from stopwise.methods.regression.sampling.children import Children
from stopwise.methods.regression.sampling.paths import Sampling, Walk

_TABLE_VALUES = 1 << 20
_MOST_REPLICATES = 512
_MANY_DATES = 24


def blocks_per_replicate(problem: Problem, paths: int) -> int:
    """Sharing a block of children among paths, and among dates, saves making them.

    A block errs alike on every date, though, so the more dates there are, the more blocks pay for themselves.
    """
    return max(paths // (4 if problem.resolution < _MANY_DATES else 2), 1)


def batches(problem: Problem, replicates: int, points: int, paths: int) -> list[int]:
    """Splits replicates so that the tables of children stay small."""
    model = problem.deal.model
    first, *later = (max(len(step.transitions), 1) * max(model.factors, model.drivers) for step in problem.steps)
    widest = max(first * root_points(points), max(later, default=first) * points * blocks_per_replicate(problem, paths))
    parts = -(-replicates // max(1, min(_TABLE_VALUES // widest, _MOST_REPLICATES)))
    return [len(part) for part in np.array_split(range(replicates), parts)]


def first_step(
    problem: Problem, sampling: Sampling, policy: Policy, replicates: int, points: int, rng: np.random.Generator
) -> Array:
    """Independent estimates of today's E V̂_1."""
    children = Children(problem, sampling, replicates, 1, root_points(points), rng)
    starts = problem.starts(replicates, sampling.dtype)
    return children.expect(problem.step(0), starts, np.arange(replicates), policy.valuation(problem, 1))


def lower_bound(
    problem: Problem,
    sampling: Sampling,
    policy: Policy,
    replicates: int,
    points: int,
    paths: int,
    rng: np.random.Generator,
) -> Array:
    """Each replicate's estimate of the policy's value if it does not exercise today, in two rows: E V̂_1, and the
    residuals after it. With no `paths`, those are left at 0.

    The random numbers do not depend on where the paths go, so runs on slightly different markets share them.
    """
    for_root, for_paths, for_children = rng.spawn(3)
    roots = [
        first_step(problem, sampling, policy, size, points, for_root)
        for size in batches(problem, replicates, points, 0)
    ]
    residuals = []
    for size in batches(problem, replicates, points, paths) if paths else ():
        walk = Walk(problem.starts(size * paths, sampling.dtype), sampling.valuation, for_paths.spawn(1)[0])
        children = Children(
            problem, sampling, size, blocks_per_replicate(problem, paths), points, for_children.spawn(1)[0]
        )
        earned = np.zeros(size * paths)
        for node, expected, value in holding_on(problem, policy, walk):
            if (step := problem.step(node)).transitions:
                blocks = children.blocks_for(walk.ids, paths, node)
                expected = children.expect(step, walk.state, blocks, policy.valuation(problem, node + 1))
            earned[walk.ids] += walk.deflator * (expected - value)
        residuals.append(earned.reshape(size, paths).mean(1))
    return np.stack([np.concatenate(roots), np.concatenate(residuals or [np.zeros(replicates)])])
