"""Draws the paths of a stopping problem, with importance sampling towards where its value lies."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil
from typing import NamedTuple

import numpy as np

from stopwise.arrays import Array, Value, flat, times
from stopwise.problem.step import Step
from stopwise.simulation.drifts import DriftMixture
from stopwise.simulation.quadrature import ROW, Frame, pairwise_normals, plain_normals


@dataclass(frozen=True)
class Sampling:
    """How to sample a problem well. No choice here can bias an estimate."""

    dtype: type
    frame: Frame
    rare_drifts: Array
    """Where the payoffs lie that plain paths would seldom reach: [drift, normal]. They are those of `valuation`."""
    training: DriftMixture | None = None
    valuation: DriftMixture | None = None

    @staticmethod
    def plain(drivers: int) -> "Sampling":
        return Sampling(np.float64, Frame.even(drivers), np.zeros((0, drivers)))


class Stride(NamedTuple):
    """One step of a walk, by path."""

    flows: Array
    """Deflated to today."""
    deflator: Array
    """From today to the step's end."""
    alive: Value
    """1, or 0 where the contract has ended."""
    forestalled: Value = False
    """Where it ended by exercise, in the instant before a knock-out."""


class Walk:
    """Paths on their way through a problem. Each keeps its own random numbers when others are dropped."""

    def __init__(self, state: Array, mixture: DriftMixture | None, rng: np.random.Generator) -> None:
        self.state, self.mixture, self.rng = state, mixture, rng
        self.drawn = state.shape[1]
        self.ids = np.arange(self.drawn)
        self.likelihood = np.ones(self.drawn)
        self.deflator = np.ones(self.drawn)
        """From today to the current node, with the likelihood ratio in it."""
        self.spread = 1.0
        """Multiplies the normals, with no weight to make up for it: for a fit that only needs to cover states."""
        if mixture:
            self.component = np.asarray(mixture.shares.cumsum()[:-1].searchsorted(rng.random(self.drawn)))
            self.log_densities = np.repeat(np.log(mixture.shares)[:, None], self.drawn, axis=1)
            """[component, path]: ln of each component's share times its density over the model's, so far."""

    def advance(self, step: Step) -> Stride:
        """Moves the paths on. A path that survives only in part goes on, with that part in its deflator."""
        move, weight = step.advance(self.state, self._shocks(step)), self.deflator
        if self.mixture:
            likelihood = 1 / np.exp(self.log_densities).sum(0)
            weight, self.likelihood = weight * likelihood / self.likelihood, likelihood
        survival = flat(move.survival)
        ended = survival == 0
        self.state = move.state
        self.deflator = times(weight * flat(move.deflator), survival + ended)
        return Stride(weight * flat(move.flows), self.deflator, 1.0 - ended, move.forestalled)

    def keep(self, chosen: Array) -> None:
        """Drops all but the paths at these positions."""
        self._copy_from(chosen)
        self.ids, self.deflator = self.ids[chosen], self.deflator[chosen]

    def revive(self, alive: Value, spared: float) -> None:
        """Restarts ended paths from living ones, so that later dates keep a full sample. That share just goes on."""
        if np.ndim(alive) and alive.any() and not alive.all():
            alive = np.maximum(alive, self.rng.random(self.drawn) < spared) if spared else alive
            self._copy_from(np.where(alive, self.ids, self.rng.choice(np.flatnonzero(alive), self.drawn)))

    def _copy_from(self, chosen: Array) -> None:
        self.state, self.likelihood = self.state.take(chosen, axis=1), self.likelihood[chosen]
        if self.mixture:
            self.component, self.log_densities = self.component[chosen], self.log_densities.take(chosen, axis=1)

    def _shocks(self, step: Step) -> Iterator[Array]:
        for leg in step.legs:
            if leg.transition:
                normals = self._normals(step.model.drivers + leg.transition.extra, leg.transition.moves > 1)
                if self.mixture:
                    shifts = self.mixture.drifts.shifts(leg)
                    shifted = normals[: shifts.shape[1]]  # any further normals only shape the path within the leg
                    shifted += shifts.T.take(self.component, axis=1)
                    self.log_densities += np.dot(shifts, shifted)  # Girsanov's theorem
                    self.log_densities -= np.vecdot(shifts, shifts)[:, None] / 2
                yield leg.transition.shocks(normals[..., None])

    def _normals(self, count: int, many: bool) -> Array:
        """[count, path]. A stretch needs so many that they are worth making the faster way."""
        if many and self.drawn > ROW:
            shape = ceil(self.drawn / ROW), ROW
            normals = pairwise_normals(count, shape, self.rng, self.state.dtype.type).reshape(count, -1)
        else:
            normals = plain_normals(count, self.drawn, self.rng, self.state.dtype.type)
        normals = times(normals, self.spread)
        return normals if len(self.ids) == normals.shape[1] else normals.take(self.ids, axis=1)
