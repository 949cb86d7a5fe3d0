"""A fitted value of going on from each level, and the one-step expectations that fits and bounds are made of."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import issparse

from stopwise.arrays import Array, Value, times
from stopwise.contracts.expressions.evaluate import Scope
from stopwise.methods.regression.discrete import Problem
from stopwise.methods.regression.fit.features import Features
from stopwise.methods.regression.fit.spaces.protocol import Basis
from stopwise.methods.regression.inventory.basis import LevelBasis
from stopwise.methods.regression.sampling.children import Children
from stopwise.problem.levels import Choice, Levels, Moves, Prices, choose

_PARENTS = 128
"""So many parents have their children valued at a time, which keeps their functions in cache."""
_NARROW = 24
"""Windows of up to so many levels are searched one level at a time. Wider ones are cheaper to slide."""
_CHUNK_VALUES = 1 << 18
"""Where the children's values are written out, so many at a time."""


class LevelFit(NamedTuple):
    """One design matrix serves all levels."""

    basis: Basis | LevelBasis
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

    def mean(self, design: Array, coefficients: Array, weights: Array) -> Array:
        """[parent, level before]: the best values, summed with `weights` [child, parent], whose order the points have.

        The value of going on is `design` [function, point] times `coefficients` [function, level after].
        """
        if self.moves and not issparse(design) and np.ptp(self.moves.windows, axis=0).max() <= _NARROW:
            return self.levels.mean_of_best(self.moves, self.prices, design, coefficients, weights)
        (count, parents), total = weights.shape, np.zeros(())
        step = max(_CHUNK_VALUES // (parents * coefficients.shape[1]), 1)
        for first in range(0, count, step):
            points, some = slice(first * parents, (first + step) * parents), weights[first : first + step]
            continuation = np.ascontiguousarray(design[:, points].T @ coefficients)
            values = self._replace(prices=self.prices.at(points)).best(continuation).values
            total = total + np.einsum("cp,cpl->pl", some, values.reshape(*some.shape, -1))
        return total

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
        scope = self.problem.scope(node, state)
        design, coefficients = self._linear(node, scope, alive)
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
        children.serve(step)
        for chunk in np.array_split(np.arange(len(blocks)), range(_PARENTS, len(blocks), _PARENTS)):
            for move, weights in children.moves(step, parents[:, chunk], blocks[chunk]):
                # From here on the parents are the last axis, so that a kernel's lanes sum over the children.
                state, alive = np.ascontiguousarray(move.state.swapaxes(1, 2)), np.transpose(move.survival)
                scope = self.problem.scope(node + 1, state)
                deflated = times(weights, times(move.deflator, move.survival)).T
                mean = self.offer(node + 1, scope, alive).mean(*self._linear(node + 1, scope, alive), deflated)
                means.append(mean + (weights * move.flows).sum(1, keepdims=True))
        return np.concatenate(means)

    def _linear(self, node: int, scope: Scope, alive: Value) -> tuple[Array, Array]:
        """The fitted value of going on, as functions [function, point] and their weights [function, level]."""
        if self.problem.is_last(node):
            return np.zeros((0, scope.factors[0].size)), np.zeros((0, self.levels.counts[-1]))
        basis, coefficients = self.policy.fits[node]
        return basis.design(self.policy.features(scope, alive)).matrix(), coefficients


def _by_point(shape: tuple[int, ...], *values: Value) -> Iterator[Value]:
    return (np.broadcast_to(each, shape).reshape(-1, 1) if np.ndim(each) else each for each in values)
