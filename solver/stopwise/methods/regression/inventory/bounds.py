"""Primal and dual bounds for an inventory, with one martingale for each level (Brown, Smith and Sun, 2010).

Let B be a date's Bellman operator, Ĉ the fitted value of going on, V̂ = B Ĉ, and Ê the children's mean of the
next V̂. Each level's martingale moves by the next V̂ less Ê. A holder who sees the whole path, and is charged the
martingale of the level that it holds, can do no worse than the best policy. Its value is V̂ + G, where backward along
the path, with D the step's deflator,

    G = B(Ê + D G_next) - B Ĉ.

The policy's own hedged cash flows are V̂ + H, with H = Ê - Ĉ + D H_next at the level that it chooses.
"""

import numpy as np

from stopwise.arrays import Array, upright
from stopwise.methods.regression.inventory.plan import PATHS_PER_REPLICATE
from stopwise.methods.regression.inventory.policy import Valuer
from stopwise.methods.regression.sampling.children import Children
from stopwise.simulation.paths import Sampling, Walk

_BLOCKS = 4
"""Blocks of children in each replicate."""


def bounds(valuer: Valuer, sampling: Sampling, replicates: int, points: int, rng: np.random.Generator) -> Array:
    """[replicate, lower or upper], to the decider, with today's flows.

    The random numbers do not depend on where the paths go, so runs on slightly different markets share them.
    """
    problem, paths, (for_paths, for_children) = valuer.problem, replicates * PATHS_PER_REPLICATE, rng.spawn(2)
    walk, visits = Walk(problem.starts(paths, np.float64), sampling.valuation, for_paths), []
    for step in problem.steps:
        state, deflator, stride = walk.state, walk.deflator, walk.advance(step)
        growth = np.divide(stride.deflator, deflator, out=np.zeros(paths), where=deflator > 0)
        visits.append((state, upright(stride.alive * growth)))

    children = Children(problem, sampling, replicates, _BLOCKS, points, for_children)
    lower = upper = np.zeros((1, 1))
    for node, (state, deflator) in reversed(list(enumerate(visits))):
        expected = valuer.expect(node, state, children, children.blocks_for(walk.ids, PATHS_PER_REPLICATE, node))
        offer, continuation = valuer.at(node, state)
        fitted, chosen = offer.best(continuation)
        lower = offer.following(chosen, expected - continuation + deflator * lower)
        upper = offer.best(expected + deflator * upper).values - fitted
    offer, continuation = valuer.at(0, problem.starts(paths, np.float64))
    values = offer.best(continuation).values + np.hstack([lower, upper])
    means: Array = values.reshape(replicates, -1, 2).mean(1)
    return means * np.ravel(problem.opening.survival) + np.ravel(problem.opening.flows)
