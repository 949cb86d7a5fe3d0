"""From replicates to Greeks whose errors count the noise and every bias."""

from dataclasses import dataclass, replace
from math import sqrt

import numpy as np

from stopwise.arrays import Array
from stopwise.methods.regression.driver.intervals import Bracket
from stopwise.methods.regression.outputs.greeks.estimator import Replicates
from stopwise.numerics.richardson import leverage, richardson
from stopwise.outputs.greeks import Sensitivity, shortfalls
from stopwise.problem.deal import Deal
from stopwise.spec import Estimate, invalid

_UNFORESEEN = 0.1
"""This share of the extrapolated distance always counts as bias: three grids can agree by accident."""
_CLEAR, _SLOWEST = 4.0, 0.75
"""The grids' own rate is taken from a difference of so many standard errors, and as no slower than this."""
_FIRST_ORDER, _SECOND_ORDER = 0.15, 4.0
"""See `of_the_rule`. They are set so that the errors cover exact values in the coverage benchmark."""
_HIDDEN_GAP = 0.1
"""A gap comes from the few paths that are decided wrongly. A sample may miss this share of its own error."""
_UNSETTLED, LEAP = 0.1, 4.0
"""A bump whose bias is over this share of its Greek is made so many times smaller, whatever that costs. At a kink or
a jump that the bump straddles, the share is 1/4."""
_ROUNDING = 1e-6
_CLEAR_BIAS = 1.5
"""A bump's bias is clear once it is this many standard errors of the Greek."""


@dataclass(frozen=True)
class Measured:
    """Each array has one entry for each Greek, which is NaN if it was not found."""

    greeks: list[Sensitivity]
    value: Array
    noise: Array
    smoothing: Array
    """The bias of a bump or a kernel, which a narrower one would lessen."""
    bias: Array
    """The bias of the exercise rule, of the time grid and of rounding, which no narrower bump would lessen."""

    @staticmethod
    def of(greeks: list[Sensitivity], samples: list[Replicates]) -> "Measured":
        places = {each: place for place, each in enumerate(greeks)}
        blocks, doubts = [], np.full(len(greeks), _ROUNDING)
        for sample in samples:
            rows = [places[each] for each in sample.of]
            blocks.append(np.full((4, len(greeks), sample.values.shape[1]), np.nan))
            floors = (np.reshape(each, (-1, 1)) + 0 * sample.values for each in (sample.roundings, sample.grains))
            blocks[-1][:, rows] = sample.values, sample.biases, *floors
            doubts[rows] = np.maximum(doubts[rows], sample.doubts)
        replicates = np.concatenate(blocks, axis=2)
        (value, bias, rounding, grain), (noise, noise_of_bias, *_) = _means(replicates)
        noise = np.hypot(noise, grain / np.sum(~np.isnan(replicates[0]), axis=1))
        noise = np.hypot(noise, np.nan_to_num(noise_of_bias))  # so much of a bump's bias can go unseen
        smoothing = _beyond_noise(_beyond_noise(bias, noise_of_bias), rounding)
        return Measured(greeks, value, noise, smoothing, np.hypot(doubts * np.abs(value), rounding))

    @property
    def error(self) -> Array:
        return np.hypot(np.hypot(self.noise, self.smoothing), self.bias)

    @property
    def clear_smoothing(self) -> Array:
        """Where it stands out from the noise; elsewhere 0."""
        return np.where(self.smoothing > _CLEAR_BIAS * self.noise, self.smoothing, 0.0)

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


def extrapolated(coarse: Measured, middle: Measured, fine: Measured, order: float, stopping: float) -> Measured:
    """To continuous exercise. `stopping` is the share of the paths that stop on the finest grid's first date.

    Where many do, the boundary is within one step of today. The grids are then far from their limit, and may still turn
    back towards it, so all that they have moved stays in doubt.
    """
    lever, value = leverage(order), richardson(middle.value, fine.value, order)
    disagreement = value - richardson(coarse.value, middle.value, order)
    its_noise = np.hypot(np.hypot((1 + lever) * fine.noise, (1 + 2 * lever) * middle.noise), lever * coarse.noise)
    noise = np.hypot((1 + lever) * fine.noise, lever * middle.noise)
    limit = Measured(fine.greeks, value, noise, (1 + lever) * fine.smoothing, fine.bias)
    # If each difference is r times the one before, the extrapolation is off by r / (1 - r) times the disagreement.
    earlier = middle.value - coarse.value
    clear = np.abs(earlier) > _CLEAR * np.hypot(middle.noise, coarse.noise)
    ratio = np.clip(np.where(clear, (fine.value - middle.value) / earlier, 0), 0.5 ** (order + 0.5), _SLOWEST)
    hidden = np.minimum(its_noise, np.abs(value - fine.value))  # a disagreement that noise would not let show
    next_term = ratio / (1 - ratio) * np.hypot(_beyond_noise(disagreement, its_noise), hidden)
    turning = min(2 * stopping, 1) * np.abs(fine.value - coarse.value)
    return limit.doubting(next_term + _UNFORESEEN * np.abs(value - fine.value)).doubting(turning)


def of_the_rule(deal: Deal, measured: Measured, bracket: Bracket, payoff: float, exact_in_spots: bool) -> Array:
    """What the exercise rule's errors leave in doubt.

    A boundary that is off by e loses about e², which the duality gap bounds. An input that moves the best boundary
    changes that loss by about e. The spots do not move it, so they have only e², if paths are decided on afresh.
    """
    if _last_alone(deal):
        return np.zeros(len(measured.greeks))
    gap = max(bracket.upper.value - bracket.lower.value, 0.0) + _HIDDEN_GAP * bracket.sampling
    time_value = abs(bracket.centre - (payoff if payoff > 0 else 0.0))
    # A note's price is mostly its notional, on which no decision bears.
    at_stake = min(time_value, deal.scale * _relative_deviation(deal) / 2)
    loss = min(gap / (at_stake or np.inf), 1.0)
    first = _FIRST_ORDER * sqrt(loss)
    in_spots = [exact_in_spots and each.factor.is_state for each in measured.greeks]
    shares = np.where(in_spots, min(_SECOND_ORDER * loss, first), first)
    if (interest := _interest(deal)) < at_stake:
        by_rates = [each.name in ("rho", "curve") for each in measured.greeks]
        shares[by_rates] = _FIRST_ORDER * sqrt(gap / max(interest, gap, 1e-300))
    # A Greek whose terms cancel is in as much doubt as one whose terms add up. Those of one name share that doubt.
    sizes, names = np.abs(np.nan_to_num(measured.value)), np.array([each.name for each in measured.greeks])
    parts = np.empty(len(sizes))
    for name in set(names):
        own = sizes[names == name]
        parts[names == name] = own / np.hypot.reduce(own) if own.any() else 0.0
    return shares * np.maximum(sizes, parts * per_unit(deal, measured.greeks, at_stake))


def _interest(deal: Deal) -> float:
    """On the contract's amounts, at the rate or a spot's yield: about what stopping early can gain.

    With none, as for a put at a rate of 0, a rule can stop on many paths and lose nothing. But rho depends on where.
    """
    model, years = deal.model, deal.lifetime
    if not model.positive or model.known_rates is None:
        return np.inf
    drifts, covariance = model.log_moments(years)
    yields = model.rate(years) - years * (drifts + np.diag(covariance) / 2)
    return deal.scale * max(abs(model.rate(years)), np.abs(yields).max())


def _last_alone(deal: Deal) -> bool:
    """Whether the only decision after today is on the last date, where no fit is needed to take it."""
    return (
        deal.style != "perpetual" and not deal.grid_order and all(time in (0, deal.horizon) for time in deal.decisions)
    )


def unseen(deal: Deal, measured: Measured, half_width: float, corridor: bool) -> Array:
    """A payoff may hide if no sample differed from 0, or in a corridor that few samples enter.

    The price's interval says how much it could be worth.
    """
    hidden = corridor or (deal.model.drivers and not np.nan_to_num(measured.value).any())
    return per_unit(deal, measured.greeks, half_width if hidden else 0.0)


def of_rounding(deal: Deal, measured: Measured, allowance: float, steps: int) -> Array:
    """A score divides the price's allowance for rounding by a deviation, which for the spots is the first step's."""
    first_date = min((time for time in (*deal.decisions, *deal.event_times) if time > 0), default=deal.lifetime)
    return per_unit(deal, measured.greeks, allowance, min(first_date, deal.lifetime / steps))


def unsettled(deal: Deal, measured: Measured) -> list[str]:
    """The names of Greeks that change so much with the bump that the change says little of the limit."""
    aims: dict[str, float] = {each.name: _UNSETTLED for each in measured.greeks}
    shares = shortfalls(measured.estimates(measured.clear_smoothing), aims, deal)
    return [name for name, share in shares.items() if share > 1]


def doubting_the_unsettled(deal: Deal, measured: Measured, one_bandwidth: bool = False) -> Measured:
    """If no bump settles a Greek, as where it is infinite, nothing is known of even its size.

    The same goes for one that was too small beside the deal to be worth settling. If all have `one_bandwidth`,
    and it is too wide for delta, then it is too wide for the rest.
    """
    names, sizes = np.array([each.name for each in measured.greeks]), np.abs(np.nan_to_num(measured.value))
    largest = np.array([sizes[names == name].max() for name in names])
    changing = unsettled(deal, measured)
    in_doubt = measured.clear_smoothing > np.where(np.isin(names, changing), 0, _UNSETTLED * largest)
    return measured.doubting(np.where(in_doubt | (one_bandwidth and "delta" in changing), measured.value, 0.0))


def _relative_deviation(deal: Deal) -> float:
    model = deal.model
    return float(np.max(model.deviations(deal.lifetime) / model.spots(model.start))) if model.positive else 2.0


def per_unit(deal: Deal, greeks: list[Sensitivity], amount: float, years: float = 0.0) -> Array:
    """Each Greek, if the value changed by this amount as its inputs moved the market by a standard deviation.

    That of the spots is over so many years, or else over the contract's life.
    """
    deviations = deal.model.deviations(years or deal.lifetime) if deal.model.assets else np.zeros(0)
    rate = _relative_deviation(deal) / deal.lifetime
    units = {"rho": rate, "curve": rate, "theta": deal.lifetime, "correlation": 2.0}
    found = np.full(len(greeks), amount)
    for place, each in enumerate(greeks):
        for factor in filter(None, (each.factor, each.other)):
            unit = deviations[factor.index or 0] if factor.greek == "delta" else units.get(factor.greek, factor.level)
            found[place] /= unit or np.inf
    return found
