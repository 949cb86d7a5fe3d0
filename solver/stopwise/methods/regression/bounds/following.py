"""Follows a policy along plain paths, with no hedge, until each one ends."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np

from stopwise.arrays import Array, flat
from stopwise.methods.regression.discrete import Problem
from stopwise.methods.regression.fit.policy import Policy
from stopwise.methods.regression.sampling.paths import Walk


class Passage(NamedTuple):
    """What happens to the paths still going, over one leg of a step or on the node at its end."""

    node: int
    years: float
    ids: Array
    paid: Array
    """Deflated to today."""
    exercised: int = 0


def follow(problem: Problem, policy: Policy, walk: Walk) -> Iterator[Passage]:
    for node in count(1):
        step = problem.step(node - 1)
        for leg in step.legs:
            move = walk.advance(replace(step, legs=(leg,)))
            yield Passage(node, leg.years, walk.ids, move.flows)
            if not np.all(move.alive):
                walk.keep(np.flatnonzero(move.alive * np.ones(len(walk.ids))))
            if not len(walk.ids):
                return
        payoff, continuation = map(flat, policy.values(problem, node, walk.state))
        exercised = problem.exercises(payoff, continuation) & np.ones(len(walk.ids), bool)
        settled = np.where(exercised, payoff, continuation if problem.is_last(node) else 0.0)
        yield Passage(node, 0.0, walk.ids, walk.deflator * settled, int(exercised.sum()))
        walk.keep(np.flatnonzero(~exercised))
        if problem.is_last(node) or not len(walk.ids):
            return
