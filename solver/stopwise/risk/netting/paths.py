"""The joint model's paths.

An asset is stepped by its own model, from the normals of the Gaussian core. Where rates are random, a share or an
exchange rate also grows by what the short rate has accrued beyond today's curve. A commodity does not.
"""

from copy import copy
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from stopwise.arrays import Array, Value
from stopwise.market.clock import SAME_TIME
from stopwise.models.equity import Equity
from stopwise.models.protocol import Transition
from stopwise.risk.netting.gaussian import Gaussian
from stopwise.risk.netting.joint import Joint
from stopwise.risk.netting.normals import PathBatch


def indices_on(timeline: Array, times: Value) -> Array:
    """The index of each time on a timeline that has it."""
    return np.asarray(timeline.searchsorted(np.subtract(times, SAME_TIME)))


class AssetPaths(NamedTuple):
    times: Array
    factors: Array
    """[factor, time, path], after each time's dividends."""
    jumps: Array
    """[time, path]: how many there have been."""


@dataclass(frozen=True, eq=False)
class Simulation:
    """The joint model, laid out on one timeline."""

    joint: Joint
    gaussian: Gaussian
    steps: dict[str, list[float]]
    """Of each asset."""

    @cached_property
    def transitions(self) -> dict[str, list[Transition]]:
        return {
            name: [model.transition(*step, np.inf) for step in pairwise(self.steps[name])]
            for name, model in self.joint.assets.items()
        }

    @cached_property
    def means(self) -> dict[str, tuple[Array, Array]]:
        """Under each currency's own measure: of its factors [time, factor], and of their sum's integral."""
        return {name: model.moments.means(self.gaussian.times) for name, model in self.joint.random.items()}


class JointPaths:
    """One batch. What is read at some times comes as [..., time, path]."""

    def __init__(self, simulation: Simulation, batch: PathBatch) -> None:
        self.simulation, self.joint, self.batch, gaussian = simulation, simulation.joint, batch, simulation.gaussian
        self.timeline, self.count = gaussian.times, batch.paths
        self._rows = gaussian.walk(batch.normals(gaussian.times, gaussian.rows, self.joint.factors))
        self._spots: dict[str, AssetPaths] = {}

    def stepped_by(self, simulation: Simulation) -> "JointPaths":
        """The same Gaussian core, with the assets on other steps."""
        if simulation.steps == self.simulation.steps:
            return self
        other = copy(self)
        other.simulation, other._spots = simulation, {}
        return other

    def rates(self, currency: str, times: Value) -> Array:
        """The factors of the currency's Hull-White model."""
        if currency not in self.joint.random:
            return np.zeros((self.joint.rates[currency].factors, len(times), self.count))
        at = indices_on(self.timeline, times)
        return self._rows[at, self.joint.rows[currency][:, None]] + self.simulation.means[currency][0][at].T[..., None]

    def excess(self, currency: str, times: Value) -> Array:
        """What the short rate has accrued beyond today's curve."""
        if currency not in self.joint.random:
            return np.zeros((len(times), 1))
        at, integrals = indices_on(self.timeline, times), self.joint.factors + self.joint.rows[currency]
        return self._rows[at, integrals[:, None]].sum(0) + self.simulation.means[currency][1][at, None]

    def discounts(self, times: Array) -> Array:
        return np.exp(-self.joint.rates[self.joint.base].rate.at(times)[:, None] - self.excess(self.joint.base, times))

    def fx(self, currency: str, times: Value) -> Value:
        return self.factors(self.joint.pairs[currency], times)[0] if currency in self.joint.pairs else 1.0

    def factors(self, asset: str, times: Value) -> Array:
        """Of the asset's own model, its spot first."""
        spots = self._stepped(asset)
        return spots.factors[:, indices_on(spots.times, times)]

    def jumps(self, asset: str, times: Value) -> Array:
        spots = self._stepped(asset)
        return spots.jumps[indices_on(spots.times, times)]

    def _stepped(self, asset: str) -> AssetPaths:
        if asset in self._spots:
            return self._spots[asset]
        model, times = self.joint.assets[asset], np.array(self.simulation.steps[asset])
        brownian = self._rows[indices_on(self.timeline, times)[:, None], self.joint.rows[asset]]
        normals = np.diff(brownian, axis=0) / np.sqrt(np.diff(times))[:, None, None]
        excess = sum(sign * self.excess(currency, times) for currency, sign in self.joint.grows_with(asset).items())
        growth = np.exp(np.diff(excess + np.zeros((len(times), 1)), axis=0))
        dividends = set(indices_on(times, model.dividend_times).tolist()) if isinstance(model, Equity) else set()
        factors, jumps = np.empty((model.factors, len(times), self.count)), np.zeros((len(times), self.count), np.int32)
        factors[:, 0] = model.start[:, None]
        for place, transition in enumerate(self.simulation.transitions[asset], 1):
            moved = transition.apply(factors[:, place - 1, :, None], transition.shocks(normals[place - 1, ..., None]))
            factors[:, place] = moved.factors[..., 0]
            factors[0, place] *= growth[place - 1]
            if place in dividends and isinstance(model, Equity):
                factors[:, place] = model.ex_dividend(times[place], factors[:, place])
            if np.ndim(moved.jumped):
                jumps[place] = jumps[place - 1] + moved.jumped[:, 0]
        self._spots[asset] = AssetPaths(times, factors, jumps)
        return self._spots[asset]
