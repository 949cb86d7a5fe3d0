"""The lower bound alone, E V̂_1 + E Σ ε_s over s < τ in the notation of dual.py. A path is needed only until τ."""

from math import ceil

import numpy as np

from stopwise.arrays import Array
from stopwise.methods.regression.bounds.following import holding_on
from stopwise.methods.regression.costs import root_points
from stopwise.methods.regression.discrete import Problem
from stopwise.methods.regression.fit.policy import Policy
from stopwise.methods.regression.sampling.children import Children
from stopwise.simulation.paths import Sampling, Walk

_TABLE_VALUES = 1 << 20
_MOST_REPLICATES = 512
"""A batch has at most that many numbers in its table of children, and this many replicates."""
_FEW_NORMALS, _FEW_STEPS = 8, 16


def blocks_per_replicate(problem: Problem, paths: int) -> int:
    """Sharing a block of children among a few paths, and among dates, saves making them.

    But a shared block errs alike on every date. That counts most over few dates, so there cheap blocks are shared less.
    """
    steps = problem.steps
    cheap = len(steps) <= _FEW_STEPS and max(step.moves for step in steps) * problem.deal.model.drivers <= _FEW_NORMALS
    return max(paths // (2 if cheap and len(problem.opening.state) > 1 else 4), 1)


def batches(problem: Problem, replicates: int, points: int, paths: int) -> list[int]:
    """Splits replicates so that the tables of children stay small."""
    model = problem.deal.model
    per_transition = max(model.factors, model.drivers)
    first, *later = (max(step.moves, 1) * per_transition for step in problem.steps)
    at_root = first * root_points(points)
    on_paths = max(later, default=first) * points * blocks_per_replicate(problem, paths)
    per_batch = max(1, min(_TABLE_VALUES // max(at_root, on_paths), _MOST_REPLICATES))
    parts = ceil(replicates / per_batch)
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
        blocks = blocks_per_replicate(problem, paths)
        children = Children(problem, sampling, size, blocks, points, for_children.spawn(1)[0])
        sums = np.zeros(size * paths)
        for node, continuation, value in holding_on(problem, policy, walk):
            expected = continuation  # exact where no time passes
            if (step := problem.step(node)).transitions:
                chosen = children.blocks_for(walk.ids, paths, node)
                expected = children.expect(step, walk.state, chosen, policy.valuation(problem, node + 1))
            sums[walk.ids] += walk.deflator * (expected - value)
        residuals.append(sums.reshape(size, paths).mean(1))
    return np.stack([np.concatenate(roots), np.concatenate(residuals or [np.zeros(replicates)])])
