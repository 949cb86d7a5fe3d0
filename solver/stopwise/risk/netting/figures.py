"""A netting set's figures and their errors, from its batches."""

from dataclasses import dataclass
from math import sqrt

import numpy as np
from scipy.special import ndtr, stdtrit

from stopwise.arrays import Array
from stopwise.risk.netting.normals import REPLICATES
from stopwise.risk.netting.tally import BatchMeans, SetTerms, window
from stopwise.spec import Estimate
from stopwise.spec.result import Exposure, ExposureDate

FIGURE_ROUNDING = 1e-6
"""Of a figure, as a share of the exposure's size: the core is in float32, and bonds are interpolated."""
_STUDENT = float(stdtrit(REPLICATES - 1, ndtr(3))) / 3
"""So few replicates have Student's law. With this factor, three errors cover as much as three of a normal law."""
_FEW = 10
"""With fewer paths of one sign than this, their spread says nothing of what lies beyond them."""


@dataclass
class SetFigures:
    """Sums over the batches, which are added in their order so that any executor gives the same bits."""

    terms: SetTerms
    batch_paths: int = 0
    batches: int = 0
    sums: BatchMeans | None = None
    pairs: int = 0
    changes: BatchMeans | None = None
    """From the coarser valuation to the finer, over the `pairs` of batches that have both."""

    def add(self, paths: int, tallies: list[BatchMeans]) -> None:
        fine, *coarse = tallies
        self.batch_paths, self.batches, self.sums = paths, self.batches + 1, _added(self.sums, fine)
        for each in coarse:
            self.pairs, self.changes = self.pairs + 1, _added(self.changes, BatchMeans(*map(np.subtract, fine, each)))

    @property
    def paths(self) -> int:
        return self.batches * self.batch_paths

    @property
    def mean(self) -> BatchMeans:
        assert self.sums
        return BatchMeans(*(each / self.batches for each in self.sums))

    @property
    def bias(self) -> BatchMeans:
        """The whole change from the coarser valuation to the finer, since each level at least halves the bias."""
        assert self.sums
        return BatchMeans(*(each / self.pairs if self.pairs else 0 * each for each in self.changes or self.sums))

    @property
    def today_error(self) -> float:
        mean = self.mean
        return float(np.hypot.reduce([self.bias.today, mean.missed[0], FIGURE_ROUNDING * mean.sizes.max()]))

    def unseen(self) -> Array:
        """[positive or negative, date]: for rounding, what is `missed`, a drift, and a sign that is seldom seen.

        That sign may have one more path, at the largest size of any date. Where no path shows any exposure
        at all, today's value may lie wholly in those that were not drawn.
        """
        mean = self.mean
        seldom = (mean.chances * self.paths < _FEW) * mean.sizes.max() / self.paths
        wholly = 0.0 if mean.chances.any() or self.terms.collateral else np.maximum([[mean.today], [-mean.today]], 0)
        drifts = self._drifts()
        drifted = np.abs(drifts) * (
            (mean.chances > 0) | (np.outer([-1, 1], drifts) > 0)
        )  # or a sign that would cancel it
        return np.asarray(FIGURE_ROUNDING * mean.sizes + seldom + wholly + drifted + mean.chances * mean.missed[1:])

    def _drifts(self) -> Array:
        """[date]: a martingale's drift, where noise cannot explain it. Its value then lies in paths not yet drawn."""
        drifts = self.mean.drifts
        mean, noise = drifts.mean(1), _STUDENT * drifts.std(1, ddof=1) / sqrt(REPLICATES)
        return np.asarray(mean * (np.abs(mean) > 3 * noise))

    def adjustment(self, side: int, losses: Array) -> Estimate:
        """Σ losses x the discounted exposure of one sign: 0 is the positive, and 1 the negative."""
        replicates, bias = (losses @ each.exposure[side] for each in (self.mean, self.bias))
        return estimate(replicates, bias, float(np.abs(losses) @ self.unseen()[side]))

    def exposure(self) -> Exposure:
        mean, bias, unseen, level = self.mean, self.bias, self.unseen(), self.terms.level
        low, high = window(level, self.batch_paths)
        slopes = (mean.quantiles[:, 2] - mean.quantiles[:, 0]) / (high - low)
        # Each batch has its own quantile, whose level may be off by one of its paths however many batches there are.
        noise = slopes * np.hypot(sqrt(level * (1 - level) / self.paths), 0.5 / self.batch_paths)
        spreads = np.hypot.reduce(
            [noise, bias.quantiles[:, 1], mean.missed[1:], FIGURE_ROUNDING * np.abs(mean.quantiles[:, 1])]
        )
        dates = [
            ExposureDate(
                time=time,
                discounted_positive=estimate(mean.exposure[0, date], bias.exposure[0, date], unseen[0, date]),
                discounted_negative=estimate(mean.exposure[1, date], bias.exposure[1, date], unseen[1, date]),
                quantile=mean.quantiles[date, 1] + 0.0,
                quantile_std_error=spreads[date],
            )
            for date, time in enumerate(self.terms.dates.tolist())
        ]
        return Exposure(level=level, dates=dates)


def sampling_error(replicates: Array) -> float:
    return _STUDENT * float(replicates.std(ddof=1)) / sqrt(REPLICATES)


def estimate(replicates: Array, *others: Array | float) -> Estimate:
    """The other errors may be replicates too, whose mean then counts."""
    errors = [sampling_error(replicates), *(float(np.mean(each)) for each in others)]
    return Estimate(value=float(replicates.mean()) + 0.0, std_error=float(np.hypot.reduce(errors)))


def _added(sums: BatchMeans | None, more: BatchMeans) -> BatchMeans:
    return BatchMeans(*map(np.add, sums, more)) if sums else more
