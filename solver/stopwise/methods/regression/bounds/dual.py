"""Primal and dual bounds on fresh paths.

The martingale M sums V̂_(t+1) - E_t V̂_(t+1), each expectation estimated from children. For any policy, the mean of
payoff - M at its stopping time is at most the price, and the mean of the pathwise maximum of payoff - M is at least
the price (Rogers 2002; Haugh and Kogan 2004). Both are computed as today's E V̂_1 plus sums of Bellman residuals.
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from stopwise.arrays import Array, Value
from stopwise.methods.regression.bounds.following import visits
from stopwise.methods.regression.bounds.primal import batches, blocks_per_replicate, first_step
from stopwise.methods.regression.costs import PATHS_PER_REPLICATE
from stopwise.methods.regression.discrete import Problem
from stopwise.methods.regression.fit.policy import Policy
from stopwise.methods.regression.sampling.children import Children
from stopwise.methods.regression.sampling.paths import Sampling, Walk

_FAR_BEHIND = 4.0
"""A stopped path whose best date leads by this many typical residuals is unlikely to find a better one."""
_SURVIVAL = 1 / 8
"""Only this share of such paths go on, with their weight raised to match, which keeps the upper bound unbiased."""
_PROBED = 8
"""One path in this many gets a second block of children, which shows how much of its residual is their noise."""


@dataclass(frozen=True)
class Tally:
    """What replicates have shown. Residuals are sums of squares over all paths, in today's currency."""

    bounds: Array
    """[replicate, lower or upper]: of the value of not exercising today."""
    roots: Array
    """Each replicate's E V̂_1."""
    residuals: Array
    """By node: of q̂ against the children's mean."""
    probed: Array
    """Over the probed paths, while the policy holds on: the squared residuals, and the children's noise in them."""

    def __add__(self, other: "Tally") -> "Tally":
        bounds, roots = np.concatenate([self.bounds, other.bounds]), np.concatenate([self.roots, other.roots])
        return Tally(bounds, roots, self.residuals + other.residuals, self.probed + other.probed)


class _Accounts:
    """Each path's lower and upper estimate, less E V̂_1, and the running figures of the paths still going."""

    def __init__(self, paths: int) -> None:
        self.estimates = np.zeros((2, paths))
        self.earned = np.zeros(paths)
        """The sum of the residuals so far."""
        self.best = np.full(paths, -np.inf)
        """The most that exercise on any date so far gave."""
        self.weight = np.ones(paths)
        self.holding = np.ones(paths, bool)

    def offer(self, ids: Array, on_exercise: Array, stops: Value) -> None:
        """The lower estimate is settled where the policy stops. The upper gathers each rise of the running maximum."""
        stopping = np.flatnonzero(stops & self.holding)
        self.estimates[0, ids[stopping]], self.holding[stopping] = self.earned[stopping], False
        rising = np.flatnonzero(on_exercise > self.best)
        before, self.best[rising] = self.best[rising], on_exercise[rising]
        rises = self.best[rising] - np.where(before > -np.inf, before, 0)
        self.estimates[1, ids[rising]] += self.weight[rising] * rises

    def thinned(self, far_behind: Array, luck: Array) -> Array:
        """Plays Russian roulette, once, with stopped paths that are far behind. Returns those that lost."""
        players = np.flatnonzero(far_behind & ~self.holding & (self.weight == 1))
        self.weight[players] = 1 / _SURVIVAL
        return players[luck[players] > _SURVIVAL]

    def keep(self, kept: Array) -> None:
        self.earned, self.best = self.earned[kept], self.best[kept]
        self.weight, self.holding = self.weight[kept], self.holding[kept]


@dataclass(frozen=True)
class Certifier:
    problem: Problem
    sampling: Sampling
    policy: Policy
    points: int

    def run(self, replicates: int, rng: np.random.Generator) -> Tally:
        sizes = batches(self.problem, replicates, self.points, PATHS_PER_REPLICATE)
        return reduce(Tally.__add__, (self._batch(size, rng) for size in sizes))

    def _batch(self, replicates: int, rng: np.random.Generator) -> Tally:
        problem = self.problem
        roots = first_step(problem, self.sampling, self.policy, replicates, self.points, rng)
        tally = Tally(np.column_stack([roots, roots]), roots, np.zeros(len(problem.steps)), np.zeros(2))
        if not problem.is_last(1):
            estimates = self._walk(replicates, tally, rng)
            tally.bounds[...] += estimates.reshape(2, replicates, -1).mean(2).T
        return tally

    def _walk(self, replicates: int, tally: Tally, rng: np.random.Generator) -> Array:
        """The paths' estimates [lower or upper, path]. Their residuals are added to the tally."""
        problem, policy, total = self.problem, self.policy, replicates * PATHS_PER_REPLICATE
        walk = Walk(problem.starts(total, self.sampling.dtype), self.sampling.valuation, rng)
        blocks = blocks_per_replicate(problem, PATHS_PER_REPLICATE)
        children = Children(problem, self.sampling, replicates, blocks, self.points, rng)
        accounts, lifetimes, luck = _Accounts(total), problem.lifetimes(total, rng), rng.random(total)
        for node, payoff, continuation, value, alive, exercises in visits(problem.walked, policy, walk, lifetimes):
            regret = np.where(alive, walk.deflator * problem.decision.regret(payoff, value), 0)
            accounts.offer(walk.ids, accounts.earned - regret, exercises | ~alive)
            behind = accounts.best - accounts.earned - walk.deflator * (continuation - value)
            far_behind = behind > _FAR_BEHIND * policy.residual * walk.likelihood
            alive[accounts.thinned(far_behind, luck[walk.ids])] = False
            if not alive.all():
                kept = np.flatnonzero(alive)
                walk.keep(kept)
                accounts.keep(kept)
                continuation, value = continuation[kept], value[kept]
            expected = continuation
            if len(walk.ids) and problem.step(node).transitions:
                expected = self._expect(node, walk, children, continuation, accounts, tally)
            accounts.earned += walk.deflator * (expected - value)
        # On the last node V̂ is what is paid, so stopping there has no regret.
        accounts.offer(walk.ids, accounts.earned, True)
        return accounts.estimates

    def _expect(
        self, node: int, walk: Walk, children: Children, continuation: Array, accounts: _Accounts, tally: Tally
    ) -> Array:
        """E V̂ at the next node."""
        paths, blocks = len(walk.ids), children.blocks_for(walk.ids, PATHS_PER_REPLICATE, node)
        probes = np.flatnonzero(accounts.holding & (walk.ids % _PROBED == node % _PROBED))
        means = children.expect(
            self.problem.step(node),
            np.concatenate([walk.state, walk.state.take(probes, axis=1)], axis=1),
            np.concatenate([blocks, (blocks[probes] + children.size + 1) % children.blocks]),
            self.policy.valuation(self.problem, node + 1),
        )
        residuals = walk.deflator * (means[:paths] - continuation)
        squares = (accounts.weight / walk.likelihood) @ np.square(residuals)
        tally.residuals[0 if self.problem.perpetual else node] += squares
        first, again = residuals[probes], walk.deflator[probes] * (means[paths:] - continuation[probes])
        tally.probed[...] += np.array([first @ first + again @ again, (first - again) @ (first - again)]) * _PROBED / 2
        return means[:paths]
