"""Follows a policy along paths."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np

from stopwise.arrays import Array, Value, flat, upright
from stopwise.methods.regression.discrete import Problem
from stopwise.methods.regression.fit.policy import Policy
from stopwise.simulation.paths import Walk


class Visit(NamedTuple):
    """What a policy makes of the paths on one node."""

    node: int
    payoff: Value
    continuation: Array
    """q̂."""
    value: Array
    """V̂, the Bellman operator on those two."""
    alive: Array
    exercises: Array
    ceiling: Value
    """What the decider gets if the opponent stops."""

    @property
    def called(self) -> Array:
        """Where the opponent's rule stops."""
        return np.asarray(self.ceiling < self.continuation)

    @staticmethod
    def of(problem: Problem, policy: Policy, walk: Walk, node: int, alive: Value = 1.0) -> "Visit":
        payoff, continuation = map(flat, policy.values(problem, node, walk.state, upright(alive)))
        everywhere = np.ones(len(walk.ids), bool)
        ceiling = flat(problem.ceiling(node, walk.state, upright(alive)))
        continuation = continuation + np.zeros(len(walk.ids))
        capped = np.minimum(continuation, ceiling)
        value, exercises = problem.decision.value(payoff, capped), problem.decision.exercises(payoff, capped)
        return Visit(node, payoff, continuation, value, everywhere & (alive != 0), exercises, ceiling)


def visits(problem: Problem, policy: Policy, walk: Walk, lifetimes: Array) -> Iterator[Visit]:
    """Moves the walk to each node before the last, until the caller has dropped all its paths.

    `lifetimes` are from `Problem.lifetimes`. The paths that outlive a step stand in for those that do not.
    """
    for node in count(1):
        if problem.is_last(node) or not len(walk.ids):
            return
        alive = walk.advance(problem.step(node - 1)).alive
        walk.deflator = walk.deflator / problem.chance_to_go_on
        visit = Visit.of(problem, policy, walk, node, alive)
        yield visit._replace(alive=visit.alive & (lifetimes[walk.ids] > node))


def holding_on(problem: Problem, policy: Policy, walk: Walk) -> Iterator[tuple[int, Array, Array]]:
    """Drops paths as they stop. Yields each node before the last, with q̂ and V̂ on the paths that are left."""
    for visit in visits(problem, policy, walk, problem.lifetimes(walk.drawn, walk.rng)):
        going = np.flatnonzero(visit.alive & ~visit.exercises & ~visit.called)
        walk.keep(going)
        if len(going):
            yield visit.node, visit.continuation[going], visit.value[going]


class Passage(NamedTuple):
    """What happens to the paths still going, over one leg of a step or on the node at its end."""

    node: int
    years: float
    ids: Array
    paid: Array
    """Deflated to today."""
    exercised: int = 0
    called: int = 0
    """On how many the opponent stops, whether or not the decider exercises in reply."""


def follow(
    problem: Problem, policy: Policy, walk: Walk, check: Callable[[Visit, Array], Array] | None = None
) -> Iterator[Passage]:
    """The cash flows themselves, with no hedge. It goes leg by leg, to see when within a step a path ends.

    `check` is given each visit and its state, and has the last word on which paths exercise.
    """
    for node in count(1):
        step = problem.step(node - 1)
        for leg in step.legs:
            stride = walk.advance(replace(step, legs=(leg,)))
            yield Passage(node, leg.years, walk.ids, stride.flows, int(np.sum(stride.forestalled)))
            if not np.all(stride.alive):
                walk.keep(np.flatnonzero(stride.alive * np.ones(len(walk.ids))))
            if not len(walk.ids):
                return
        visit = Visit.of(problem, policy, walk, node)
        if check:
            visit = visit._replace(exercises=check(visit, walk.state))
        settled = np.where(visit.exercises, visit.payoff, visit.continuation if problem.is_last(node) else 0.0)
        called = visit.called
        settled = np.where(called, visit.value, settled)
        yield Passage(node, 0.0, walk.ids, walk.deflator * settled, int(visit.exercises.sum()), int(called.sum()))
        walk.keep(np.flatnonzero(~visit.exercises & ~called))
        if problem.is_last(node) or not len(walk.ids):
            return
