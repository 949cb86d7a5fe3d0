"""Primal and dual bounds on fresh paths.

The martingale M sums V̂_(t+1) - E_t V̂_(t+1), each expectation estimated from children. For any policy, the mean of
payoff - M at its stopping time is at most the price, and the mean of the pathwise maximum of payoff - M is at least
the price (Rogers 2002; Haugh and Kogan 2004). Both are computed as today's E V̂_1 plus sums of Bellman residuals.
"""

from dataclasses import dataclass
from functools import reduce
from itertools import count

import numpy as np

from stopwise.arrays import Array, flat
from stopwise.children import Children
from stopwise.costs import PATHS_PER_REPLICATE, ROOT_CHILDREN
from stopwise.policy import Policy
from stopwise.problem import Problem
from stopwise.sampling import Sampling, Walk

MOST_POINTS = 1 << 13
_TABLE_VALUES = 1 << 21
"""Replicates run in batches whose tables of children, and whose paths, hold no more numbers than this."""
_FAR_BEHIND = 4.0
"""A stopped path whose best date leads by this many typical residuals is unlikely to find a better one."""
_SURVIVAL = 1 / 8
"""Only this share of such paths go on, with their weight raised to match, which keeps the upper bound unbiased."""
_PROBES = 64


@dataclass(frozen=True)
class Tally:
    """What replicates have shown. Residuals are sums of squares over all paths, in today's currency."""

    bounds: Array
    """[replicate, lower or upper]: of the value of not exercising today."""
    roots: Array
    """Each replicate's E V̂_1."""
    residuals: Array
    """By node: of q̂ against the children's mean, over all paths."""
    held_residual: float
    """The same, summed over the nodes, but only while the policy holds on."""
    held_noise: float
    """The part of that which is the children's own noise."""

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            np.concatenate([self.bounds, other.bounds]),
            np.concatenate([self.roots, other.roots]),
            self.residuals + other.residuals,
            self.held_residual + other.held_residual,
            self.held_noise + other.held_noise,
        )


@dataclass(frozen=True)
class Certifier:
    problem: Problem
    sampling: Sampling
    policy: Policy
    points: int
    paths: int = PATHS_PER_REPLICATE
    dual: bool = True
    """Without it only the lower bound is right, and the draws do not depend on the paths: bumped runs share them."""

    def run(self, replicates: int, rng: np.random.Generator) -> Tally:
        model, steps = self.problem.deal.model, self.problem.steps
        dimensions = [max(len(step.transitions), 1) * model.factors for step in steps]
        widest = max(
            dimensions[0] * self._root_points,
            max(dimensions[1:] or dimensions[: self.problem.perpetual] or [0]) * self.points * self._blocks,
        )
        batches = -(-replicates // max(1, min(_TABLE_VALUES // widest, 512)))
        return reduce(
            Tally.__add__, (self._batch(len(part), rng) for part in np.array_split(range(replicates), batches))
        )

    @property
    def _root_points(self) -> int:
        return min(ROOT_CHILDREN * self.points, MOST_POINTS)

    @property
    def _blocks(self) -> int:
        """Blocks of children in a replicate. Sharing them among paths and dates saves making them."""
        return max(1, self.paths // 4)

    def _batch(self, replicates: int, rng: np.random.Generator) -> Tally:
        problem, sampling = self.problem, self.sampling
        root = Children(problem, sampling, replicates, 1, self._root_points, rng)
        starts = problem.starts(replicates, sampling.dtype)
        roots = root.expect(problem.step(0), starts, np.arange(replicates), self.policy.valuation(problem, 1))
        if problem.is_last(1):
            return Tally(np.column_stack([roots, roots]), roots, np.zeros(1), 0.0, 0.0)
        excess, *residuals = self._excess(replicates, *rng.spawn(3))
        return Tally(roots[:, None] + excess.reshape(2, replicates, -1).mean(2).T, roots, *residuals)

    def _excess(
        self,
        replicates: int,
        for_paths: np.random.Generator,
        for_children: np.random.Generator,
        rng: np.random.Generator,
    ) -> tuple[Array, Array, float, float]:
        """By how much each path's lower and upper estimates exceed E V̂_1, and the residuals on the way."""
        problem, policy, total = self.problem, self.policy, replicates * self.paths
        walk = Walk(problem.starts(total, self.sampling.dtype), self.sampling.valuation, for_paths)
        children = Children(problem, self.sampling, replicates, self._blocks, self.points, for_children)
        first_block = np.arange(total) // self.paths * self._blocks
        lower, upper = np.zeros(total), np.zeros(total)
        residuals, held_residual, held_noise = np.zeros(len(problem.steps)), 0.0, 0.0
        # By path still going: its residuals so far, its best date so far, its weight, and whether it is unexercised.
        earned, best, weight, holding = np.zeros(total), np.full(total, -np.inf), np.ones(total), np.ones(total, bool)
        # A perpetual contract's paths end at random, at the rate of discount, which the survivors are spared.
        survival = problem.deal.model.discount(0, problem.horizon) if problem.perpetual else 1.0
        lifetimes = rng.geometric(1 - survival, total) if survival < 1 else None
        for node in count(1):
            alive = walk.advance(problem.step(node - 1)).alive
            if problem.is_last(node):
                alive = 0.0
            elif lifetimes is not None:
                alive, walk.deflator = lifetimes[walk.ids] > node, walk.deflator / survival
            ended = (alive == 0) | np.zeros(len(earned), bool)
            payoff, held = (
                (0.0, 0.0)
                if ended.all()
                else map(
                    flat,
                    policy.values(problem, node, walk.state, np.reshape(alive, (-1, 1)) if np.ndim(alive) else alive),
                )
            )
            value = np.maximum(payoff, held, dtype=float)
            on_exercise = np.where(ended, earned, earned + walk.deflator * (payoff - value))
            if problem.waiting_is_free:
                on_exercise = np.where(ended | (payoff > 0), on_exercise, -np.inf)
            stops = holding & (ended | problem.exercises(payoff, held))
            lower[walk.ids[stops]] = earned[stops]
            holding &= ~stops
            # The upper estimate gathers each rise of the running maximum, at the weight the path then has.
            higher = np.maximum(best, on_exercise)
            upper[walk.ids] += weight * (np.where(higher > -np.inf, higher, 0) - np.where(best > -np.inf, best, 0))
            best, going = higher, ~ended if self.dual else holding
            if self.dual and not holding.all():
                behind = (
                    best - earned - walk.deflator * (held - value) > _FAR_BEHIND * policy.residual * walk.likelihood
                )
                gambles = behind & ~holding & (weight == 1)
                going = going & ~(gambles & (rng.random(len(going)) > _SURVIVAL))
                weight[gambles] = 1 / _SURVIVAL
            if not going.any():
                break
            held, value = held + 0 * earned, value + 0 * earned
            if not going.all():
                walk.keep(kept := np.flatnonzero(going))
                earned, best, weight, holding, held, value = (
                    each[kept] for each in (earned, best, weight, holding, held, value)
                )
            blocks = first_block + (np.arange(total) + for_children.integers(self._blocks)) % self._blocks
            expected, noise = self._expect(node, walk, blocks[walk.ids], children, held)
            earned += walk.deflator * (expected - value)
            squares = np.square(walk.deflator * (expected - held))
            residuals[0 if problem.perpetual else node] += (weight / walk.likelihood) @ squares
            held_residual += squares @ holding
            held_noise += (noise @ holding[: len(noise)]) * len(holding) / max(len(noise), 1)
        return np.stack([lower, upper]), residuals, held_residual, held_noise

    def _expect(self, node: int, walk: Walk, blocks: Array, children: Children, held: Array) -> tuple[Array, Array]:
        """E V̂ at the next node; and for the first few paths, the squared noise that a second block reveals."""
        step, paths = self.problem.step(node), len(blocks)
        if not step.transitions:
            return held, np.zeros(0)
        probes = min(_PROBES, paths // 4) if self.dual else 0
        parents = np.concatenate([walk.state, walk.state[:, :probes]], axis=1)
        blocks = np.concatenate([blocks, (blocks[:probes] + self._blocks) % children.blocks])
        means = children.expect(step, parents, blocks, self.policy.valuation(self.problem, node + 1))
        return means[:paths], np.square(walk.deflator[:probes] * (means[:probes] - means[paths:])) / 2
