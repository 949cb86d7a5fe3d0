"""From the values of a netting set along paths to its exposure, and to each trade's part in the CVA."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from stopwise.arrays import Array
from stopwise.market.clock import distinct
from stopwise.risk.netting.normals import REPLICATES
from stopwise.risk.netting.paths import indices_on
from stopwise.spec.netting import Collateral


class BatchMeans(NamedTuple):
    """Means over one batch, or over several. Those with a last axis of replicates are discounted."""

    today: Array
    exposure: Array
    """[positive or negative, date, replicate]."""
    chances: Array
    """[positive or negative, date]: of each sign."""
    sizes: Array
    """[date]: the root mean square of the discounted exposure."""
    missed: Array
    """[today, and then date]: by the trades' value functions, of their prices."""
    drifts: Array
    """[date, replicate]: the change since today in the value of the trades that cannot yet have paid. Its mean is 0."""
    quantiles: Array
    """[date, at the level less the `window`, at it, or at it plus the `window`]."""
    shares: Array
    """[trade, replicate]: of the CVA."""
    increments: Array
    """[new trade, replicate]."""


def window(level: float, paths: int) -> tuple[float, float]:
    """Levels two standard errors to each side of a quantile's. The quantiles there show the density."""
    reach = 2 * np.sqrt(level * (1 - level) / paths) + 1 / paths
    return max(level - reach, 0.0), min(level + reach, 1.0)


@dataclass(frozen=True, eq=False)
class SetTerms:
    """What a netting set's figures depend on, besides its trades. Times are in years."""

    dates: Array
    losses: Array
    """By date: (1 - recovery) times the chance of default since the date before."""
    collateral: Collateral | None
    level: float
    """Of the exposure's quantile."""

    @cached_property
    def times(self) -> Array:
        """When the trades are valued: today, on the dates, and when their collateral was called."""
        return np.array(distinct([0.0, *self.dates.tolist(), *self._calls.tolist()]))

    @cached_property
    def _calls(self) -> Array:
        return np.maximum(self.dates - (self.collateral.margin_period if self.collateral else 0), 0)

    def held(self, values: Array) -> tuple[Array, Array]:
        """[date, path]: the collateral, and the place among the `times` of the call that last changed it."""
        terms, calls = self.collateral, indices_on(self.times, self._calls)
        assert terms
        targets = values - values.clip(-terms.threshold, terms.threshold)
        sources = np.repeat(calls[:, None], values.shape[1], axis=1)
        held, source, paths = targets[0], 0 * sources[0], np.arange(values.shape[1])
        for date, call in enumerate(calls if terms.minimum_transfer else ()):
            sources[date] = source = np.where(np.abs(targets[call] - held) >= terms.minimum_transfer, call, source)
            held = targets[source, paths]
        return np.take_along_axis(targets, sources, 0), sources

    def exposure(self, values: Array) -> Array:
        """[date, path], from the values [time, path]."""
        on_dates = values[indices_on(self.times, self.dates)]
        return np.asarray(on_dates - self.held(values)[0] if self.collateral else on_dates)

    def weights(self, values: Array, exposure: Array, discounts: Array) -> Array:
        """[time, path], such that a path's CVA is the sum of weights times values.

        The same sum over one trade's values is its share: Euler's, without collateral. Collateral is divided among the
        trades as their values stood when it was called (Pykhtin and Rosen, 2010).
        """
        weights, lost = np.zeros(values.shape), self.losses[:, None] * discounts * (exposure > 0)
        weights[indices_on(self.times, self.dates)] = lost
        if self.collateral:
            held, sources = self.held(values)
            called = np.take_along_axis(values, sources, 0)
            np.subtract.at(weights, (sources, np.arange(values.shape[1])), lost * held / np.where(held, called, 1))
        return weights


def by_replicate(values: Array) -> Array:
    """The mean over each one's points, from [..., path]."""
    return np.asarray(values.reshape(*values.shape[:-1], REPLICATES, values.shape[-1] // REPLICATES).mean(-1))
