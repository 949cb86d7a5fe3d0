"""Follows the pilot's paths: those of a drift with no noise, and plain ones."""

from dataclasses import dataclass
from functools import cached_property
from math import ceil

import numpy as np

from stopwise.arrays import PILOT, Array, flat, stream
from stopwise.methods.regression.discrete import Problem
from stopwise.problem.step import Leg
from stopwise.simulation.drifts import Drifts

_PAYOFF_VALUES = 1 << 25
"""The most terms x paths x dates of the payoff to evaluate. Past it, dates are skipped, which keeps the task short."""


@dataclass(frozen=True)
class Trials:
    """By path, deflated to today and to the decider."""

    on_exercise: Array
    """[node, path]: all that exercise on the node would bring; -∞ where it cannot happen, or was not looked at."""
    never: Array
    """All that never exercising would bring."""
    state: Array
    """On the last node."""
    on_call: Array
    """As `on_exercise`, if an opponent stops; ∞ where none can."""

    @cached_property
    def with_foresight(self) -> Array:
        """The best of all choices after today, against an opponent who has foresight too."""
        choices = np.vstack([self.on_exercise[1:], self.never])
        choices[1:] = np.minimum(choices[1:], np.minimum.accumulate(self.on_call[1:]))
        return np.nan_to_num(choices.max(0), neginf=0)

    @cached_property
    def values(self) -> Array:
        """[2, path]: with foresight, and never exercising, since foresight would exercise just before a rare loss."""
        return np.stack([self.with_foresight, self.never])


def follow(problem: Problem, drifts: Drifts, plain: int = 0) -> Trials:
    """A path for each drift, with no noise, and then so many plain ones."""
    count, rng, last = len(drifts) + plain, stream(0, PILOT), len(problem.steps)
    state, paid, deflator = problem.starts(count, float), np.zeros(count), np.ones(count)
    on_exercise = np.full((last + 1, count), -np.inf)
    on_call = np.full((last + 1, count if problem.deal.is_game else 1), np.inf)
    stride = ceil(problem.payoff_terms * count * last / _PAYOFF_VALUES) or 1

    def normals(leg: Leg) -> Array:
        noise = rng.standard_normal((problem.deal.model.drivers, plain))
        return np.concatenate([drifts.shifts(leg).T, noise], axis=1)[..., None]

    for node in range(last + 1):
        if node:
            step = problem.step(node - 1)
            shocks = (leg.transition.shocks(normals(leg)) for leg in step.legs if leg.transition)
            move = step.advance(state, shocks, strict=False)
            state, paid = move.state, paid + deflator * flat(move.flows)
            deflator = deflator * flat(move.deflator * move.survival)
        if node % stride == 0 or node in (1, last):
            on_exercise[node] = paid + deflator * flat(problem.payoff(node, problem.scope(node, state, strict=False)))
            if problem.deal.is_game:
                on_call[node] = paid + deflator * flat(problem.ceiling(node, state, strict=False))
    on_exercise, on_call = (
        np.where(np.isfinite(on_exercise), on_exercise, -np.inf),
        np.where(np.isfinite(on_call), on_call, np.inf),
    )
    return Trials(on_exercise, np.nan_to_num(paid, posinf=0, neginf=0), state, on_call)
