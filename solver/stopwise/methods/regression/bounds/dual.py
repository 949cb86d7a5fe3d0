"""Primal and dual bounds on fresh paths.

The martingale M sums V̂_(t+1) - E_t V̂_(t+1), each expectation estimated from children. For any stopping time τ,

    E[f_τ - M_τ]  ≤  price  ≤  E[max_t (f_t - M_t)]        (Rogers 2002; Haugh and Kogan 2004).

With the Bellman residuals ε_s = E_s V̂_(s+1) - V̂_s, and all amounts deflated to today,

    f_t - M_t  =  E V̂_1  +  Σ ε_s over 0 < s < t  -  (V̂_t - f_t).

The first term is nearly all of the price and needs no path. The last, the regret, is 0 where the policy exercises.

In a game, each side's rule leaves the other a stopping problem, whose value bounds the game's (Kühn, Kyprianou and van
Schaik 2007). So the upper bound is the decider's dual against the opponent's rule, and the lower bound the reverse.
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
from stopwise.methods.regression.sampling.children import PROBED, Children
from stopwise.simulation.paths import Sampling, Walk

_FAR_BEHIND = 4.0
"""A stopped path whose running maximum leads by this many typical residuals is unlikely to raise it again."""
_ROULETTE = 1 / 8
"""Only this share of such paths go on, with their weight raised to match, which keeps the upper bound unbiased."""


@dataclass(frozen=True)
class Tally:
    """What replicates have shown. Residuals are sums of squares over all paths, in today's currency."""

    bounds: Array
    """[replicate, lower or upper]: of the value of not exercising today."""
    roots: Array
    """Each replicate's E V̂_1."""
    european: Array
    """Each replicate's value of exercising on no date but the last."""
    residuals: Array
    """By node: of q̂ against the children's mean."""
    probed: Array
    """Over the probed paths, while the policy holds on: the squared residuals, and the children's noise in them."""

    def __add__(self, other: "Tally") -> "Tally":
        bounds, roots = np.concatenate([self.bounds, other.bounds]), np.concatenate([self.roots, other.roots])
        european = np.concatenate([self.european, other.european])
        return Tally(bounds, roots, european, self.residuals + other.residuals, self.probed + other.probed)


class _Pathwise:
    """The estimates on each path, less E V̂_1, and the running figures of the paths still going."""

    def __init__(self, paths: int) -> None:
        self.lower, self.upper, self.european = np.zeros((3, paths))
        self.residuals = np.zeros(paths)
        """Σ ε so far."""
        self.maximum = np.full(paths, -np.inf)
        """The largest f - M so far."""
        self.weight = np.ones(paths)
        """Raised on the paths that have won at roulette."""
        self.holding = np.ones(paths, bool)
        """Whether the policy has yet to stop."""

    def record(self, ids: Array, regret: Value, stops: Value) -> None:
        """Takes in f - M on one node."""
        stopping = np.flatnonzero(stops & self.holding)
        self.lower[ids[stopping]] = self.residuals[stopping]
        self.holding[stopping] = False
        # The maximum is gathered rise by rise, so that roulette can weigh the later rises alone.
        hedged_payoff = self.residuals - regret
        rising = np.flatnonzero(hedged_payoff > self.maximum)
        before = self.maximum[rising]
        rises = hedged_payoff[rising] - np.where(before > -np.inf, before, 0)
        self.upper[ids[rising]] += self.weight[rising] * rises
        self.maximum[rising] = hedged_payoff[rising]

    def roulette(self, far_behind: Array, uniforms: Array) -> Array:
        """Plays Russian roulette, once, with stopped paths that are far behind. Returns those that lost."""
        players = np.flatnonzero(far_behind & ~self.holding & (self.weight == 1))
        self.weight[players] = 1 / _ROULETTE
        return players[uniforms[players] > _ROULETTE]

    def keep(self, kept: Array) -> None:
        self.residuals, self.maximum = self.residuals[kept], self.maximum[kept]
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
        if problem.is_last(1):
            return Tally(np.column_stack([roots, roots]), roots, roots, np.zeros(len(problem.steps)), np.zeros(2))
        paths, squares, probed = self._walk(replicates, rng)
        lower = roots + paths.lower.reshape(replicates, -1).mean(1)
        if problem.deal.is_game:  # less the most that the opponent could gain by leaving its rule
            opposed, *_ = self._walk(replicates, rng, side=-1)
            lower -= (opposed.upper - opposed.lower).reshape(replicates, -1).mean(1)
        upper = roots + paths.upper.reshape(replicates, -1).mean(1)
        european = roots + paths.european.reshape(replicates, -1).mean(1)
        return Tally(np.column_stack([lower, upper]), roots, european, squares, probed)

    def _walk(self, replicates: int, rng: np.random.Generator, side: int = 1) -> tuple[_Pathwise, Array, Array]:
        """The paths' estimates, to the decider or with -1 to the opponent; and a tally's `residuals` and `probed`."""
        problem, policy, total = self.problem, self.policy, replicates * PATHS_PER_REPLICATE
        walk = Walk(problem.starts(total, self.sampling.dtype), self.sampling.valuation, rng)
        blocks = blocks_per_replicate(problem, PATHS_PER_REPLICATE)
        children = Children(problem, self.sampling, replicates, blocks, self.points, rng)
        paths, lifetimes, uniforms = _Pathwise(total), problem.lifetimes(total, rng), rng.random(total)
        squares, probed = np.zeros(len(problem.steps)), np.zeros(2)
        last_decision, unexercised = max(problem.dates, default=0), np.ones(total, bool)
        for visit in visits(problem.walked, policy, walk, lifetimes):
            node, continuation, value = visit.node, visit.continuation, visit.value
            # Where the other side stops, V̂ is the best that can be had, as it is where the contract ends.
            if side > 0:
                alive, exercises = visit.alive & ~visit.called, visit.exercises
                regret = problem.decision.regret(visit.payoff, value)
            else:
                alive, exercises, regret = visit.alive & ~visit.exercises, visit.called, visit.ceiling - value
            paths.record(walk.ids, np.where(alive, walk.deflator * regret, 0), exercises | ~alive)
            if node == last_decision:
                unexercised[walk.ids] = ~exercises

            lead = paths.maximum - paths.residuals - side * walk.deflator * (continuation - value)
            far_behind = lead > _FAR_BEHIND * policy.residual * walk.likelihood
            alive[paths.roulette(far_behind, uniforms[walk.ids])] = False
            if not alive.all():
                kept = np.flatnonzero(alive)
                walk.keep(kept)
                paths.keep(kept)
                continuation, value = continuation[kept], value[kept]

            expected = continuation  # exact where no time passes
            if len(walk.ids) and problem.step(node).transitions:
                probes = np.flatnonzero(paths.holding & (walk.ids % PROBED == node % PROBED))
                chosen, later = (
                    children.blocks_for(walk.ids, PATHS_PER_REPLICATE, node),
                    policy.valuation(problem, node + 1),
                )
                expected, again = children.expect_twice(problem.step(node), walk.state, chosen, later, probes)
                errors = walk.deflator * (expected - continuation)
                squares[problem.like(node)] += (paths.weight / walk.likelihood) @ np.square(errors)
                probed += _residual_and_noise(errors[probes], walk.deflator[probes] * (again - continuation[probes]))
            residuals = side * walk.deflator * (expected - value)
            paths.residuals += residuals
            paths.european[walk.ids] += paths.weight * residuals * (node < last_decision or unexercised[walk.ids])
        paths.record(walk.ids, 0.0, True)  # on the last node, V̂ is what is paid
        return paths, squares, probed


def _residual_and_noise(first: Array, second: Array) -> Array:
    """Sums of squares, scaled up to all paths. Two estimates of one residual differ only by their children's noise."""
    difference = first - second
    return np.array([first @ first + second @ second, difference @ difference]) * PROBED / 2
