"""When a drift should be spent, to take a path as far as it can by a given date."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stopwise.arrays import TINY, Array
from stopwise.methods.regression.discrete import Problem
from stopwise.models.capabilities import ProportionalSpots
from stopwise.problem.step import Leg
from stopwise.simulation.drifts import Drifts

_NUDGE = 1e-3
_NEARLY_CONSTANT = 0.95
"""A constant drift that is this well correlated with the best one loses little."""
_PERIODS = 12
"""Gradients are taken in the shifts of this many periods."""


@dataclass(frozen=True)
class Profiles:
    """The cheapest way to move a Gaussian state by a date is to shift each leg's normal in proportion to its effect.

    For a Markov state, that effect is a number for the leg times a number for the date. So one series of numbers
    serves every date: it is cut off there, and scaled. It follows the volatility, and grows under mean reversion.
    """

    legs: list[Leg]
    log_effects: Array
    constant: bool
    """Whether a constant drift is as good."""

    @staticmethod
    def of(problem: Problem, line: Array) -> "Profiles":
        """For moves along this unit vector of normals."""
        model, legs = problem.deal.model, [leg for step in problem.steps for leg in step.legs if leg.transition]
        even = np.log([leg.years for leg in legs]) / 2
        if len(legs) < 2 or (isinstance(model, ProportionalSpots) and not model.pillars):
            return Profiles(legs, even, True)
        measured = _log_effects(model.start, legs, line)
        correlation = _unit(measured) @ _unit(even)
        return Profiles(legs, measured, False) if correlation < _NEARLY_CONSTANT else Profiles(legs, even, True)

    @cached_property
    def times(self) -> tuple[float, ...]:
        return (0.0, *(leg.instant.time for leg in self.legs))

    @cached_property
    def periods(self) -> Array:
        """[period, leg]: the shapes of drifts that are constant over one stretch of legs, and zero elsewhere."""
        legs, count = len(self.legs), min(len(self.legs), _PERIODS)
        shapes = np.equal.outer(np.arange(count), np.arange(legs) * count // legs) * np.sqrt(np.diff(self.times))
        return shapes / np.linalg.norm(shapes, axis=1, keepdims=True)

    def to_horizon(self, vectors: Array) -> Drifts:
        if self.constant:
            return Drifts.constant(vectors, self.times[-1])
        return self.aimed(vectors, np.array([len(self.legs)]))

    def aimed(self, vectors: Array, aims: Array) -> Drifts:
        """Each vector, spent over the first so many legs, for each of `aims` in turn."""
        before = np.arange(len(self.legs)) < aims[:, None]
        return self.drifts(vectors, _unit(np.where(before, self.log_effects, -np.inf)))

    def drifts(self, vectors: Array, shapes: Array) -> Drifts:
        """Each vector with each shape in turn. A shape is a unit vector of shifts, one for each leg."""
        integrals = np.pad(np.cumsum(shapes * np.sqrt(np.diff(self.times)), axis=1), ((0, 0), (1, 0)))
        profiles = np.repeat(np.arange(len(shapes)), len(vectors))
        return Drifts(np.tile(vectors, (len(shapes), 1)), profiles, self.times, integrals)


def _log_effects(start: Array, legs: list[Leg], line: Array) -> Array:
    """ln of how far each leg's normal moves the last state, up to a constant.

    Three paths show it: one undisturbed, one nudged on this leg, and one displaced as the earlier legs left it.
    """
    normals = np.outer(line, [0, _NUDGE, 0])[..., None]
    state, displacement, log_decay, log_effects = start, 0 * start, 0.0, []
    for leg in legs:
        assert leg.transition
        starts = np.column_stack([state, state, state + displacement])[..., None]
        state, nudged, displaced = leg.transition.apply(starts, leg.transition.shocks(normals)).factors[..., 0].T
        gain, before, after = (
            float(np.linalg.norm(each)) for each in (nudged - state, displacement, displaced - state)
        )
        log_decay += np.log(max(after / before, TINY)) if before else 0.0
        log_effects.append(np.log(max(gain, TINY)) - log_decay)
        displacement = nudged - state if gain else displaced - state
    return np.nan_to_num(log_effects)


def _unit(logarithms: Array) -> Array:
    values = np.exp(logarithms - logarithms.max(-1, keepdims=True))
    return values / np.linalg.norm(values, axis=-1, keepdims=True)
