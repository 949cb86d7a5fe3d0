"""The shifted markets that Greeks are differences between."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import hypot, inf, sqrt

import numpy as np

from stopwise.arrays import Array
from stopwise.contracts.barriers import room_to_barriers
from stopwise.contracts.expressions.analysis import can_jump
from stopwise.market.shifts import RiskFactor, Shift
from stopwise.models.capabilities import Calibrated, Correlated, ShortRate
from stopwise.models.diffusion import Diffusion
from stopwise.outputs.greeks import Sensitivity
from stopwise.problem.deal import Deal

_SPOT_BUMP = 0.1
"""In standard deviations of the spot over the contract's life."""
_FINEST, _CERTAIN_BUMP = 1e-7, 1e-4
"""As shares of a spot: the least bump, which float64 still resolves, and the bump of a spot that does not move."""
_SINGULAR = 1e-9
_VOLATILITY_BUMP = 0.015
"""As a share of the volatility."""
_RATE_BUMP = 1e-3
"""For a life of a year; longer lives take less."""
_TIME_BUMP = 0.005
"""As a share of the life."""
_FORWARD_BUMP = 0.005
"""As a share of the forward."""
_CORRELATION_BUMP = 0.01
_ACROSS_JUMPS = 5.0
"""Bumps are this many times larger where flows can jump: few samples would cross a jump under a small one."""

Market = tuple[Shift, ...]
"""Today's, with these shifts."""
Values = Mapping[Market, Array]
"""Each market's replicates, in two rows: today's E V̂_1, and the later residuals. NaN if there is no such market."""


def flows_jump(deal: Deal) -> bool:
    return any(can_jump(formula.root) for formula in deal.script.formulas())


@dataclass(frozen=True)
class Difference:
    """A central difference by one shift, or by two for a second derivative.

    The same with shifts twice as large shows its bias. A shift of the state bends the first step, which is cheap, and
    hardly the residuals.
    """

    greek: Sensitivity
    shifts: Market
    on_edge: bool = False
    """Whether the input can move in the shift's direction alone, as a correlation of 1 or a volatility of 0 can. The
    shifted markets then take more normals than today's, and share no paths with it, so it is left out."""

    @property
    def gain(self) -> float:
        """By how much it multiplies independent errors of the values."""
        gain = hypot(*self._weights(1, self._sides).values())
        for shift in self.shifts:
            gain /= abs(shift.size)
        return gain

    def markets(self) -> Iterator[tuple[Market, bool]]:
        """Each with whether its residuals are needed."""
        yield from ((market, True) for market in [(), *self._weights(1, self._sides)])
        yield from ((market, not self.greek.factor.is_state) for market in self._weights(2, self._sides))

    def replicates(self, values: Values) -> tuple[Array, Array]:
        """Of the Greek, and of its bias. A side that lacks a market, such as below a volatility of 0, is left out."""
        sides = [
            side
            for side in self._sides
            if self.greek.other or all(np.isfinite(values[(self.shifts[0] * (side * by),)]).all() for by in (1, 2))
        ]
        if not sides:
            return values[()][0] * np.nan, values[()][0] * 0
        narrow = self._difference(values, 1, sides)
        change = self._difference(values, 2, sides) - narrow
        excess = change[0] if self.greek.factor.is_state else change.sum(0)
        if len(sides) == 1:  # extrapolating leaves none if the bias is of first order, and 1.4 times it at order 1/2
            return narrow.sum(0) - excess, excess
        return narrow.sum(0), excess / 2  # a third if the price is smooth, and all of it at a kink

    @property
    def _sides(self) -> list[int]:
        """Time is moved back alone, so that no date is passed."""
        return [-1] if self.greek.name == "theta" else [1] if self.on_edge else [1, -1]

    def _weights(self, multiple: int, sides: list[int]) -> dict[Market, float]:
        first, *second = (shift * multiple for shift in self.shifts)
        if self.on_edge:
            return {(first * 2,): 1, (first,): -1}
        if second == [first]:
            return {(first,): 1, (): -2, (first * -1,): 1}
        if second:
            return {(first * one, second[0] * other): one * other / 4 for one in sides for other in sides}
        return {(first * side,): side / len(sides) for side in sides} | {(): -sum(sides)}

    def _difference(self, values: Values, multiple: int, sides: list[int]) -> Array:
        total: Array = np.sum([weight * values[market] for market, weight in self._weights(multiple, sides).items()], 0)
        for shift in self.shifts:  # one at a time, since their product can leave floating point
            total /= multiple * shift.size
        return total


def differences(
    deal: Deal, wanted: list[Sensitivity], scales: Mapping[str, float], today_alone: bool = False
) -> list[Difference]:
    """With the usual bumps, times the `scales` of those names that have one.

    With `today_alone` they are for amounts that are paid today, which the market's deviations have no bearing on.
    """
    stretch, spots = _ACROSS_JUMPS if flows_jump(deal) else 1.0, _spot_bumps(deal, today_alone)

    def difference(greek: Sensitivity) -> Difference:
        scale, way = scales.get(greek.name, 1.0), _way_off_the_edge(deal, greek.factor)
        factors = [greek.factor, greek.other] if greek.other else [greek.factor]
        sizes = (spots[each.index or 0] if each.greek == "delta" else _bump(deal, each, stretch) for each in factors)
        shifts = (Shift(each, scale * size * (way or 1)) for each, size in zip(factors, sizes, strict=True))
        return Difference(greek, tuple(shifts), on_edge=bool(way))

    return [difference(each) for each in wanted]


def _way_off_the_edge(deal: Deal, factor: RiskFactor) -> int:
    """1 or -1 if the input can only rise, or only fall; otherwise 0."""
    if not factor.pair:
        return int(factor.greek in ("vega", "vega_buckets") and not factor.level)
    # To first order, a shift changes an eigenvalue of 0 by twice the product of its eigenvector's two entries.
    values, vectors = np.linalg.eigh(_correlation(deal))
    first, second = vectors[factor.pair, 0]
    return int(np.sign(first * second)) if values[0] < _SINGULAR < abs(first * second) else 0


def _correlation(deal: Deal) -> Array:
    assert isinstance(deal.model, Correlated)
    return deal.model.correlation


def _life(deal: Deal) -> float:
    return deal.lifetime if deal.horizon > 0 else 1.0


def _spot_bumps(deal: Deal, today_alone: bool) -> list[float]:
    model, life = deal.model, _life(deal)
    soonest_event = min((time for time in deal.event_times if time > 0), default=life)
    # A barrier that is watched soon bends the price on the scale of that time.
    years = min(life, 1.0 if deal.style == "perpetual" else life, max(25 * soonest_event, life / 16))
    spots, deviations = np.abs(model.spots(model.start)), model.deviations(years) * (not today_alone)
    sizes = np.where(deviations > 0, np.maximum(_SPOT_BUMP * deviations, _FINEST * spots), _CERTAIN_BUMP * spots)
    sizes = np.minimum(sizes, room_to_barriers(deal.script.barriers, model) / 2.5)  # each is also taken twice
    return [size or 1e-4 for size in (np.minimum(sizes, 0.05 * spots) if model.positive else sizes).tolist()]


def _bump(deal: Deal, factor: RiskFactor, stretch: float) -> float:
    """However far it is stretched, a bump moves the market by no more deviations than the spot's own does."""
    life = _life(deal)
    if factor.greek in ("vega", "vega_buckets"):
        return (stretch * _VOLATILITY_BUMP * factor.level or 1e-4) * _room_at_pillar(deal, factor)
    if factor.pair:
        return min(stretch * _CORRELATION_BUMP, _room_to_singular(deal, factor.pair) / 8)
    if factor.greek == "theta":
        soonest = min(time for time in (*deal.event_times, *deal.dividend_times, *deal.decisions) if time > 0)
        return min(stretch * _TIME_BUMP * life, soonest / 4)
    room = max(_SPOT_BUMP * _deviation(deal), _FINEST) if _deviation(deal) else inf
    if factor.greek == "forward_deltas":
        return min(stretch * _FORWARD_BUMP, room) * factor.level
    return min(stretch * _RATE_BUMP / max(life, 1.0), room / life)


def _deviation(deal: Deal) -> float:
    """Over the contract's life: of the log spots, or of the short rate times that life. 0 if there is none."""
    model, life = deal.model, _life(deal)
    if isinstance(model, ShortRate) and isinstance(model, Diffusion):
        return float(model.envelope(life, 1.0)[1].max()) * life
    return sqrt(model.log_moments(life)[1].max(initial=0) * life) if model.positive else 0.0


def _room_to_singular(deal: Deal, pair: tuple[int, int]) -> float:
    """How far a correlation can move either way. A spread's deviation goes as the root of that room.

    With P the matrix's inverse, it is 1 / (√(P_ii P_jj) + |P_ij|). Where there is none already, it sets no limit.
    """
    (first, second), precision = pair, np.linalg.pinv(_correlation(deal), _SINGULAR, hermitian=True)
    return float(1 / (sqrt(precision[first, first] * precision[second, second]) + abs(precision[first, second])))


def _room_at_pillar(deal: Deal, factor: RiskFactor) -> float:
    """One implied volatility moves the forward variances beside it, by more the closer its neighbours are."""
    if factor.pillar is None or isinstance(deal.model, Calibrated):  # a surface sizes its own levels
        return 1.0
    time = deal.clock.time(factor.pillar, "/model")
    gaps = (abs(other - time) for curve in deal.model.curves() for other in curve.times)
    return min(min((gap for gap in gaps if gap), default=time) / time, 1.0) if time > 0 else 1.0
