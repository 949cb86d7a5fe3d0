"""From replicates to Greeks whose errors count the noise and every bias."""

from dataclasses import dataclass, replace
from math import sqrt

import numpy as np

from stopwise.arrays import Array
from stopwise.methods.regression.driver.intervals import Bracket
from stopwise.methods.regression.outputs.greeks.estimator import Sample
from stopwise.methods.richardson import leverage, richardson
from stopwise.outputs.greeks import Sensitivity
from stopwise.problem.deal import Deal
from stopwise.spec import Estimate, invalid

_UNFORESEEN = 0.1
"""This share of the extrapolated distance always counts as bias: three grids can agree by accident."""
_CLEAR, _SLOWEST = 4.0, 0.75
"""The grids' own rate is taken from a difference of so many standard errors, and as no slower than this."""
_FIRST_ORDER, _SECOND_ORDER = 0.12, 2.0
"""See `rule_shares`. `python -m benchmarks.greeks` checks them against exact values."""
_ROUNDING = 1e-6


@dataclass(frozen=True)
class Measured:
    """Each array has one entry for each Greek, which is NaN if it was not found."""

    greeks: list[Sensitivity]
    value: Array
    noise: Array
    smoothing: Array
    """The bias of a bump or a kernel, which a narrower one would lessen."""
    bias: Array
    """Of the exercise rule and of the time grid, which only a finer price would."""

    @staticmethod
    def of(greeks: list[Sensitivity], samples: list[Sample]) -> "Measured":
        places = {each: place for place, each in enumerate(greeks)}
        blocks, doubts = [], np.full(len(greeks), _ROUNDING)
        for sample in samples:
            rows = [places[each] for each in sample.of]
            blocks.append(np.full((2, len(greeks), sample.values.shape[1]), np.nan))
            blocks[-1][:, rows] = sample.values, sample.biases
            doubts[rows] = np.maximum(doubts[rows], sample.doubts)
        (value, bias), (noise, noise_of_bias) = _means(np.concatenate(blocks, axis=2))
        return Measured(greeks, value, noise, _beyond_noise(bias, noise_of_bias), doubts * np.abs(value))

    @property
    def error(self) -> Array:
        return np.hypot(np.hypot(self.noise, self.smoothing), self.bias)

    def doubting(self, bias: Array) -> "Measured":
        return replace(self, bias=np.hypot(self.bias, np.nan_to_num(bias)))

    def estimates(self, errors: Array | None = None) -> dict[Sensitivity, Estimate]:
        """With the whole of their errors, unless given others."""
        errors = self.error if errors is None else errors
        if np.isinf(self.value).any():
            raise invalid("/outputs", "At these magnitudes the Greeks leave floating point: rescale the amounts")
        found = zip(self.greeks, self.value.tolist(), errors.tolist(), strict=True)
        return {each: Estimate(value=value + 0.0, std_error=error) for each, value, error in found if value == value}


def _means(replicates: Array) -> tuple[Array, Array]:
    """The means along the last axis and their standard errors, leaving out NaN. No square leaves floating point."""
    count, known = np.sum(~np.isnan(replicates), axis=-1), np.where(np.isnan(replicates), 0, replicates)
    means = np.where(np.isinf(known).any(-1), np.inf, np.sum(known / count[..., None], axis=-1))
    spread = np.hypot.reduce(np.nan_to_num(replicates - means[..., None]), axis=-1, initial=0)
    return means, spread / np.sqrt(count * np.maximum(count - 1, 1))


def _beyond_noise(measured: Array, noise: Array) -> Array:
    """The size of a bias whose measurement is noisy: √(measured² - noise²), or 0."""
    size = np.abs(measured)
    return np.nan_to_num(np.sqrt(np.maximum(size - noise, 0)) * np.sqrt(size + noise))


def extrapolated(coarse: Measured, middle: Measured, fine: Measured, order: float) -> Measured:
    """To continuous exercise. Near the boundary the grids are far from their limit, and the two pairs then disagree."""
    lever, value = leverage(order), richardson(middle.value, fine.value, order)
    disagreement = value - richardson(coarse.value, middle.value, order)
    its_noise = np.hypot(np.hypot((1 + lever) * fine.noise, (1 + 2 * lever) * middle.noise), lever * coarse.noise)
    noise = np.hypot((1 + lever) * fine.noise, lever * middle.noise)
    limit = Measured(fine.greeks, value, noise, (1 + lever) * fine.smoothing, fine.bias)
    # If each difference is r times the one before, the extrapolation is off by r / (1 - r) times the disagreement.
    earlier = middle.value - coarse.value
    clear = np.abs(earlier) > _CLEAR * np.hypot(middle.noise, coarse.noise)
    ratio = np.clip(np.where(clear, (fine.value - middle.value) / earlier, 0), 0.5 ** (order + 0.5), _SLOWEST)
    next_term = ratio / (1 - ratio) * _beyond_noise(disagreement, its_noise)
    return limit.doubting(next_term + _UNFORESEEN * np.abs(value - fine.value))


def rule_shares(deal: Deal, greeks: list[Sensitivity], bracket: Bracket, payoff: float, exact_in_spots: bool) -> Array:
    """The share of each Greek that the exercise rule's errors leave in doubt.

    A boundary that is off by e loses about e², which the duality gap bounds. An input that moves the best boundary
    changes that loss by about e. The spots do not move it, so they have only e², if paths are decided on afresh.
    """
    gap = max(bracket.upper.value - bracket.lower.value, 0.0)
    time_value = abs(bracket.centre - (payoff if payoff > 0 else 0.0))
    spots = np.abs(deal.model.spots(deal.model.start))
    # A note's price is mostly its notional, on which no decision bears.
    at_stake = float(np.max(deal.model.deviations(deal.lifetime) / spots)) / 2 if deal.model.positive else 1.0
    loss = min(gap / (min(time_value, at_stake * deal.scale) or np.inf), 1.0)
    second = [exact_in_spots and each.factor.is_state for each in greeks]
    return np.where(second, min(_SECOND_ORDER * loss, _FIRST_ORDER * sqrt(loss)), _FIRST_ORDER * sqrt(loss))


def unseen(deal: Deal, measured: Measured, half_width: float) -> Array:
    """If no sample differed from 0, a payoff may yet hide. The price's interval says how much it could be worth."""
    deviations = deal.model.deviations(deal.lifetime) if deal.model.assets else np.zeros(0)
    bounds = np.full(len(measured.greeks), half_width if deal.model.drivers else 0.0)
    for place, each in enumerate(measured.greeks):
        for factor in filter(None, (each.factor, each.other)):
            if factor.greek == "delta":
                bounds[place] /= deviations[factor.index or 0] or np.inf
            elif factor.greek in ("vega", "vega_buckets"):
                bounds[place] /= factor.level or np.inf
    return bounds * (not np.nan_to_num(measured.value).any())
