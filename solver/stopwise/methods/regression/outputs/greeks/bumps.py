"""The shifted markets that Greeks are differences between."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import sqrt

import numpy as np

from stopwise.arrays import Array
from stopwise.contracts.barriers import room_to_barriers
from stopwise.contracts.expressions.analysis import can_jump
from stopwise.market.shifts import RiskFactor, Shift
from stopwise.models.capabilities import Calibrated
from stopwise.outputs.greeks import Sensitivity
from stopwise.problem.deal import Deal

_SPOT_BUMP = 0.1
"""In standard deviations of the spot over the contract's life."""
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

    @property
    def _probed(self) -> bool:
        """A pillar's bump moves the price less than the whole curve's, and too little for its curvature to show."""
        return self.greek.name not in ("curve", "forward_curve", "vega_buckets", "forward_deltas")

    def markets(self) -> Iterator[tuple[Market, bool]]:
        """Each with whether its residuals are needed."""
        yield from ((market, True) for market in [(), *self._weights(1, self._sides)])
        if self._probed:
            yield from ((market, not self.greek.factor.is_state) for market in self._weights(2, self._sides))

    def replicates(self, values: Values) -> tuple[Array, Array]:
        """Of the Greek, and of its bias. A side with no market, such as below a volatility of 0, is left out."""
        sides = [
            side for side in self._sides if self.greek.other or np.isfinite(values[(self.shifts[0] * side,)]).all()
        ]
        if not sides:
            return values[()][0] * np.nan, values[()][0] * 0
        narrow = self._difference(values, 1, sides)
        change = np.nan_to_num(self._difference(values, 2, sides) - narrow) if self._probed else 0 * narrow
        excess = change[0] if self.greek.factor.is_state else change.sum(0)
        if len(sides) == 1:  # of first order, until it is extrapolated
            return narrow.sum(0) - excess, excess / 4
        return narrow.sum(0), excess / 2  # a third if the price is smooth, and all of it at a kink

    @property
    def _sides(self) -> list[int]:
        """Time is moved back alone, so that no date is passed."""
        return [-1] if self.greek.name == "theta" else [1, -1]

    def _weights(self, multiple: int, sides: list[int]) -> dict[Market, float]:
        first, *second = (shift * multiple for shift in self.shifts)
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


def differences(deal: Deal, wanted: list[Sensitivity], scale: float) -> list[Difference]:
    """With `scale` times the usual bumps."""
    stretch = _ACROSS_JUMPS if flows_jump(deal) else 1.0
    spots = _spot_bumps(deal)

    def shift(factor: RiskFactor) -> Shift:
        return Shift(
            factor, scale * (spots[factor.index or 0] if factor.greek == "delta" else _bump(deal, factor, stretch))
        )

    return [Difference(each, tuple(map(shift, filter(None, (each.factor, each.other))))) for each in wanted]


def _life(deal: Deal) -> float:
    return deal.lifetime if deal.horizon > 0 else 1.0


def _spot_bumps(deal: Deal) -> list[float]:
    model, life = deal.model, _life(deal)
    soonest_event = min((time for time in deal.event_times if time > 0), default=life)
    # A barrier that is watched soon bends the price on the scale of that time.
    years = min(life, 1.0 if deal.style == "perpetual" else life, max(25 * soonest_event, life / 16))
    spots = np.abs(model.spots(model.start))
    sizes = np.maximum(_SPOT_BUMP * model.deviations(years), 1e-4 * spots)
    sizes = np.minimum(sizes, room_to_barriers(deal.script.barriers, model) / 2.5)  # each is also taken twice
    return [size or 1e-4 for size in (np.minimum(sizes, 0.05 * spots) if model.positive else sizes).tolist()]


def _bump(deal: Deal, factor: RiskFactor, stretch: float) -> float:
    model, life = deal.model, _life(deal)
    if factor.greek in ("vega", "vega_buckets"):
        return (stretch * _VOLATILITY_BUMP * factor.level or 1e-4) * _room_at_pillar(deal, factor)
    if factor.greek == "forward_deltas":
        return stretch * _FORWARD_BUMP * factor.level
    if factor.greek == "correlation":
        return stretch * _CORRELATION_BUMP
    if factor.greek == "theta":
        soonest = min(time for time in (*deal.event_times, *deal.dividend_times, *deal.decisions) if time > 0)
        return min(stretch * _TIME_BUMP * life, soonest / 4)
    # However far it is stretched, the rate must not move the forwards by more than the spot's own bump.
    room = _SPOT_BUMP * sqrt(model.log_moments(life)[1].max(initial=0) / life) if model.positive else 0.0
    least = _RATE_BUMP / max(life, 1.0)
    return min(stretch * least, max(room, least))


def _room_at_pillar(deal: Deal, factor: RiskFactor) -> float:
    """One implied volatility moves the forward variances beside it, by more the closer its neighbours are."""
    if factor.pillar is None or isinstance(deal.model, Calibrated):  # a surface sizes its own levels
        return 1.0
    time = deal.clock.time(factor.pillar, "/model")
    gaps = (abs(other - time) for curve in deal.model.curves() for other in curve.times)
    return min(min((gap for gap in gaps if gap), default=time) / time, 1.0) if time > 0 else 1.0
