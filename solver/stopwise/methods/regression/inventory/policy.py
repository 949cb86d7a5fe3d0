"""A fitted value of going on from each level, and the one-step expectations that fits and bounds are made of."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stopwise.arrays import Array, Value, times
from stopwise.contracts.expressions.evaluate import Scope
from stopwise.methods.regression.discrete import Problem
from stopwise.methods.regression.fit.features import Features
from stopwise.methods.regression.fit.spaces.protocol import Basis
from stopwise.methods.regression.sampling.children import Children
from stopwise.problem.levels import Choice, Levels, Moves, Prices, choose

_CHUNK_VALUES = 1 << 18
"""Children are valued so few at a time that this many values of their levels stay in cache."""


class LevelFit(NamedTuple):
    """One design matrix serves all levels."""

    basis: Basis
    coefficients: Array
    """[function, level after the node]."""


class Offer(NamedTuple):
    """The choice on one node, at some points. With no `moves` it is no decision, and each level stays."""

    levels: Levels
    moves: Moves | None
    prices: Prices

    def best(self, continuation: Array) -> Choice:
        """From [point, level after] to [point, level before]."""
        if not self.moves:
            return Choice(continuation, np.broadcast_to(np.arange(continuation.shape[1]), continuation.shape))
        return choose(self.moves, self.prices, self.levels.going_on(self.moves, self.prices, continuation))

    def following(self, chosen: Array, later: Array) -> Array:
        """What stands at each chosen level; nothing where that ends the contract."""
        picked = np.take_along_axis(later, chosen, axis=1)
        return picked * (chosen < later.shape[1] - 1) if self.moves and self.levels.ends(self.moves) else picked


@dataclass(frozen=True)
class LevelPolicy:
    features: Features
    fits: dict[int, LevelFit]
    """By node, but for the last."""


@dataclass(frozen=True)
class Valuer:
    """A policy on a problem, which may be in a shifted market."""

    problem: Problem
    levels: Levels
    policy: LevelPolicy

    def at(self, node: int, state: Array, alive: Value = 1.0) -> tuple[Offer, Array]:
        """The offer, and the fitted value [point, level] of going on."""
        scope, points = self.problem.scope(node, state), state[0].size
        if self.problem.is_last(node):
            return self.offer(node, scope, alive), np.zeros((points, self.levels.counts[-1]))
        basis, coefficients = self.policy.fits[node]
        design = basis.design(self.policy.features(scope, alive)).matrix()
        return self.offer(node, scope, alive), np.ascontiguousarray(design.T @ coefficients)

    def offer(self, node: int, scope: Scope, alive: Value = 1.0) -> Offer:
        problem, deal = self.problem, self.problem.deal
        if not problem.is_decision(node):
            return Offer(self.levels, None, Prices(0.0, 0.0))
        payoff = deal.payoff(scope, alive)
        if deal.waiting_is_free:  # no right is used for nothing, whatever the fit says
            payoff = np.where(payoff > 0, payoff, -deal.scale)
        rise, fall, penalties = self.levels.prices(scope, payoff, alive)
        rise, fall, *each = _by_point(scope.factors.shape[1:], rise, fall, *penalties)
        return Offer(self.levels, self.levels.moves(problem.dates[node]), Prices(rise, fall, tuple(each)))

    def expect(self, node: int, parents: Array, children: Children, blocks: Array) -> Array:
        """E[flows + deflator x survival x V̂(next node, level)], as [parent, level], without bias."""
        step, means = self.problem.step(node), []
        levels = self.levels.counts[self.levels.date(self.problem.nodes[node + 1].time)]
        size = max(_CHUNK_VALUES // (children.points * (levels + 16)), 1)
        for start in range(0, len(blocks), size):
            for move, weights in children.moves(step, parents[:, start : start + size], blocks[start : start + size]):
                offer, continuation = self.at(node + 1, move.state, move.survival)
                values = offer.best(continuation).values.reshape(*weights.shape, -1)
                deflated = times(weights, times(move.deflator, move.survival))
                means.append((deflated[:, None] @ values)[:, 0] + (weights * move.flows).sum(1, keepdims=True))
        return np.concatenate(means)


def _by_point(shape: tuple[int, ...], *values: Value) -> Iterator[Value]:
    return (np.broadcast_to(each, shape).reshape(-1, 1) if np.ndim(each) else each for each in values)
