"""The backward induction for an inventory: on each node, one regression with a target for each level.

The target is E_t V̂_(t+1), from children. A full look-ahead adds the Bellman residuals that the policy meets later on
the path, which makes it the hedged value of the policy's own cash flows.
"""

from typing import NamedTuple

import numpy as np

from stopwise.arrays import FITTING, TRAINING, Array, finite, stream, upright
from stopwise.contracts.expressions.evaluate import Scope
from stopwise.market.clock import SAME_TIME
from stopwise.methods.regression.discrete import Problem, discretised
from stopwise.methods.regression.fit.estimator import choose
from stopwise.methods.regression.fit.features import Features
from stopwise.methods.regression.fit.spaces.least_squares import solve
from stopwise.methods.regression.fit.spaces.protocol import Basis, Sample
from stopwise.methods.regression.fit.training_paths import Checkpoints, simulate
from stopwise.methods.regression.inventory.basis import LevelBasis
from stopwise.methods.regression.inventory.plan import Effort
from stopwise.methods.regression.inventory.policy import LevelFit, LevelPolicy, Valuer
from stopwise.methods.regression.sampling.children import Children
from stopwise.models.capabilities import FiniteStates
from stopwise.models.diffusion import LOG, Diffusion
from stopwise.models.protocol import Model
from stopwise.problem.deal import Deal
from stopwise.problem.levels import levels_of
from stopwise.simulation.paths import Sampling, Walk

_BLOCKS = 32
"""Blocks of children, which the training paths share."""
_SHRINKAGE = 1e-9
"""The penalty on the functions' weights. Large ones that cancel within the sample would not cancel beyond it."""
_HEAD_START = 0.25
"""Training paths start as spread out as after this share of the horizon."""
_SPREAD = 1.2
"""Training shocks are so many times too large, so that few valuation paths go further, even if the market reverts."""


class Slice(NamedTuple):
    """A fit that has gone back as far as `node`, with the fits of its latest nodes."""

    node: int
    checkpoints: Checkpoints
    policy: LevelPolicy
    residuals: Array | None
    """[path, level]: their sum from this node on, under a full look-ahead."""


def fit_slice(deal: Deal, sampling: Sampling, effort: Effort, later: Slice | None) -> Slice:
    """The next nodes back, or the last ones."""
    problem, estimator = discretised(deal, effort.level), choose(deal, len(deal.decisions), effort.rank)
    later = later or _begin(problem, sampling, effort, estimator.features)
    first, rng = max(later.node - effort.span, 0), stream(deal.seed, FITTING, effort.level, effort.rank, later.node)
    steps, _, checkpoints = simulate(problem, later.checkpoints, first, later.node)
    policy = LevelPolicy(estimator.features, dict(later.policy.fits))
    valuer, residuals = Valuer(problem, levels_of(deal), policy), later.residuals
    children = Children(problem, sampling, 1, _BLOCKS, effort.training_points, rng)
    pinned = deal.solver.basis.type != "auto" or isinstance(deal.model, FiniteStates)
    logs = _prices(estimator.features, deal.model)
    for node, (here, stride) in reversed(list(enumerate(steps, first))):
        blocks = children.blocks_for(np.arange(effort.paths), effort.paths, node)
        target = valuer.expect(node, here.state, children, blocks)
        if residuals is not None:
            target += upright(stride.alive * stride.deflator / here.deflator) * residuals
        scope = problem.scope(node, here.state)
        features = estimator.features(scope)
        basis = (
            estimator.space.basis(Sample(features, target.mean(1)), None, rng)
            if pinned
            else LevelBasis.of(effort.shape, features, logs, _guides(deal, scope, target))
        )
        policy.fits[node] = _fitted(basis, features, target)
        if deal.solver.lookahead == "full":
            offer, continuation = valuer.at(node, here.state)
            residuals = offer.following(offer.best(continuation).levels, target - continuation)
    return Slice(first, checkpoints, policy, residuals)


def _begin(problem: Problem, sampling: Sampling, effort: Effort, features: Features) -> Slice:
    rng = stream(problem.deal.seed, TRAINING, effort.level, effort.rank)
    normals = rng.standard_normal((problem.deal.model.drivers, effort.paths, 1))
    starts = problem.with_memory(problem.sampled.scatter(normals, _HEAD_START * problem.horizon))
    walk = Walk(starts, sampling.training, rng)
    walk.spread = 1.0 if problem.settings.lookahead == "full" else _SPREAD  # a look-ahead follows the paths
    return Slice(len(problem.steps), ((0, walk),), LevelPolicy(features, {}), None)


def _guides(deal: Deal, scope: Scope, targets: Array) -> list[Array]:
    """What values bend along: above all the gain from one more unit of stock; then the payoff, and the value itself."""
    payoff = deal.script.sign * finite(scope(deal.script.payoff.root) + np.zeros((len(targets), 1)))
    levels = levels_of(deal)
    steps = np.diff(levels.stocks(levels.date(scope.time + 2 * SAME_TIME)))
    return [payoff + np.diff(targets) / steps if len(steps) else payoff, payoff, targets.mean(1, keepdims=True)]


def _prices(features: Features, model: Model) -> Array:
    """Which features move in proportion to themselves."""
    scales = model.scales if isinstance(model, Diffusion) else ()
    hidden = [node.op == "factor" and scales[node.value : node.value + 1] == (LOG,) for node in features.nodes]
    rows = np.repeat(hidden, [node.size or 1 for node in features.nodes])
    return np.asarray(rows | np.array(features.logarithmic or False))


def _fitted(basis: Basis | LevelBasis, features: Array, targets: Array) -> LevelFit:
    """`targets` are [point, level]."""
    design = basis.design(features)
    gram = design.gram(None)
    penalty = basis.penalty(gram) if isinstance(basis, Basis) else _SHRINKAGE * len(targets) * basis.shrunk
    return LevelFit(basis, solve(gram + penalty, design.project(targets.T)))
