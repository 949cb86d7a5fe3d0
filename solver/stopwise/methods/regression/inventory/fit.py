"""The backward induction for an inventory: on each node, one regression with a target for each level.

The target is E_t V̂_(t+1), from children. A full look-ahead adds the Bellman residuals that the policy meets later on
the path, which makes it the hedged value of the policy's own cash flows.
"""

from dataclasses import dataclass
from math import ceil, sqrt
from typing import NamedTuple

import numpy as np

from stopwise.arrays import FITTING, TRAINING, Array, stream, upright
from stopwise.methods.regression.discrete import Problem, discretised
from stopwise.methods.regression.fit.estimator import choose
from stopwise.methods.regression.fit.features import Features
from stopwise.methods.regression.fit.spaces.least_squares import solve
from stopwise.methods.regression.fit.spaces.protocol import Basis, Cube, Sample, Space
from stopwise.methods.regression.fit.spaces.ridge import Hyperbolas
from stopwise.methods.regression.fit.training_paths import Checkpoints, simulate
from stopwise.methods.regression.inventory.plan import Effort
from stopwise.methods.regression.inventory.policy import LevelFit, LevelPolicy, Valuer
from stopwise.methods.regression.sampling.children import Children
from stopwise.methods.regression.sampling.paths import Sampling, Walk
from stopwise.models.capabilities import FiniteStates
from stopwise.problem.deal import Deal
from stopwise.problem.levels import levels_of

_BLOCKS = 32
"""Of children, among the training paths."""
_ALONG_FIRST = 0.4
"""With several features, this share of the hyperbolas lie along the direction that moves the decisions most."""
_SHRINKAGE = 1e-7
"""Of the hyperbolas' weights. Large ones that cancel within the sample would not cancel beyond it."""
_WIDTH, _WIDEST = 0.6, 2.5
"""In deviations: of the bends along other directions, for each feature and at most. Few bends must fill more room."""
_HEAD_START = 0.5
"""Training paths start as spread out as after this share of the horizon."""
_SOFTNESS = 1.5
"""A hyperbola bends over this many times the distance between its neighbours."""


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
    pinned = deal.request.solver.basis.type != "auto" or isinstance(deal.model, FiniteStates)
    regression = _Regression(estimator.space if pinned else None, effort.units, rng)
    for node, (here, stride) in reversed(list(enumerate(steps, first))):
        blocks = children.blocks_for(np.arange(effort.paths), effort.paths, node)
        target = valuer.expect(node, here.state, children, blocks)
        if residuals is not None:
            target += upright(stride.alive * stride.deflator / here.deflator) * residuals
        policy.fits[node] = regression(estimator.features(problem.scope(node, here.state)), target)
        if deal.request.solver.lookahead == "full":
            offer, continuation = valuer.at(node, here.state)
            residuals = offer.following(offer.best(continuation).levels, target - continuation)
    return Slice(first, checkpoints, policy, residuals)


def _begin(problem: Problem, sampling: Sampling, effort: Effort, features: Features) -> Slice:
    rng = stream(problem.deal.seed, TRAINING, effort.level, effort.rank)
    normals = rng.standard_normal((problem.deal.model.drivers, effort.paths, 1))
    starts = problem.with_memory(problem.sampled.scatter(normals, _HEAD_START * problem.horizon))
    return Slice(len(problem.steps), ((0, Walk(starts, sampling.training, rng)),), LevelPolicy(features, {}), None)


@dataclass(frozen=True)
class _Regression:
    space: Space | None
    """If the request pins one."""
    units: int
    rng: np.random.Generator

    def __call__(self, features: Array, targets: Array) -> LevelFit:
        """`targets` are [point, level]."""
        if self.space:
            basis = self.space.basis(Sample(features, targets.mean(1)), None, self.rng)
        else:
            basis = self._hyperbolas(features, targets)
        design = basis.design(features)
        gram = design.gram(None)
        gram = gram + (
            basis.penalty(gram)
            if self.space
            else _SHRINKAGE * len(targets) * np.diag(np.arange(len(gram)) < self.units)
        )
        return LevelFit(basis, solve(gram, design.project(targets.T)))

    def _hyperbolas(self, features: Array, targets: Array) -> Basis:
        """Each level bends at a place of its own, so the bends are spread over the sample, and not searched for."""
        centre, varies = features.mean(1, keepdims=True), Cube.around(features).per_width() > 0
        scale = np.divide(1, features.std(1, keepdims=True), out=np.zeros_like(centre), where=varies)
        inputs, count = (features - centre) * scale, len(features)
        along = self.units if count == 1 else ceil(_ALONG_FIRST * self.units)
        directions = np.ones((self.units, 1))
        if count > 1:
            # The principal directions of the slopes of the marginal values, and of the values themselves.
            marginal = np.hstack([np.diff(targets), targets.mean(1, keepdims=True) / targets.shape[1]])
            slopes = solve(inputs @ inputs.T + 1e-6 * len(targets) * np.eye(count), inputs @ marginal)
            axes, sizes, _ = np.linalg.svd(slopes @ slopes.T)
            spread = np.maximum((sizes / (sizes[0] or 1)) ** 0.25, 0.3)
            directions = self.rng.standard_normal((self.units, count)) * spread @ axes.T
            directions[:along] = axes[:, 0]
        projected = directions @ inputs
        deviations = projected.std(1) + 1e-300
        # The knots are halfway between evenly spaced and equally likely, so that the tails get some too.
        shares = np.append((np.arange(along) + 0.5) / along, self.rng.uniform(0.15, 0.85, self.units - along))
        ordered = np.sort(projected[0]) / deviations[0]
        ranks = np.linspace(0, 1, len(ordered))
        spaced = (ranks + (ordered - ordered[0]) / (np.ptp(ordered) or 1)) / 2
        knots = np.append(np.interp(shares[:along], spaced, ordered), sqrt(12) * (shares[along:] - 0.5))
        widths = (
            np.append(_SOFTNESS * np.gradient(knots[:along]), np.full(self.units - along, min(_WIDTH * count, _WIDEST)))
            + 1e-3
        )
        return Hyperbolas(
            centre, scale, np.c_[directions / deviations[:, None], -knots] / widths[:, None] * varies.any()
        )
