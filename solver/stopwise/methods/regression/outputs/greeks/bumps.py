"""The shifted markets that Greeks are differences between."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from math import hypot

import numpy as np

from stopwise.arrays import Array
from stopwise.market.shifts import Shift
from stopwise.outputs.bumps import bump, spot_bumps, way_off_the_edge
from stopwise.outputs.greeks import Sensitivity
from stopwise.problem.deal import Deal

_ACROSS_JUMPS = 5.0
"""Bumps are this many times larger where flows can jump: few samples would cross a jump under a small one."""
_PLAIN = 6.0
"""In standard errors. Noise must not pass for a kink, since a smaller bump would only add to it."""

Market = tuple[Shift, ...]
"""Today's, with these shifts."""
Values = Mapping[Market, Array]
"""Each market's replicates, in two rows: today's E V̂_1, and the later residuals. NaN if there is no such market."""


def flows_jump(deal: Deal) -> bool:
    return deal.script.has_jumps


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
    probed: bool = True
    """Whether its bias is measured."""
    one_rule: bool = False
    """Whether today's market has the same exercise rule as the shifted ones, so that a kink between them can show."""

    def amplified(self, error: float) -> float:
        """What independent errors of this size in the values become."""
        error *= hypot(*self._weights(1, self._sides).values())
        for shift in self.shifts:  # one at a time, since the square of a tiny bump underflows
            error /= abs(shift.size)
        return error

    def markets(self) -> Iterator[tuple[Market, bool]]:
        """Each with whether its residuals are needed."""
        yield from ((market, True) for market in [(), *self._weights(1, self._sides)])
        if self.probed:
            yield from ((market, not self.greek.factor.is_state) for market in self._weights(2, self._sides))

    def replicates(self, values: Values) -> tuple[Array, Array]:
        """Of the Greek, and of its bias. A side that lacks a market, such as below a volatility of 0, is left out."""
        widths = (1, 2) if self.probed else (1,)
        sides = [
            side
            for side in self._sides
            if self.greek.other or all(np.isfinite(values[(self.shifts[0] * (side * by),)]).all() for by in widths)
        ]
        if not sides:
            return values[()][0] * np.nan, values[()][0] * 0
        narrow = self._difference(values, 1, sides)
        if not self.probed:
            return narrow.sum(0), narrow[0] * np.nan
        change = self._difference(values, 2, sides) - narrow
        excess = change[0] if self.greek.factor.is_state else change.sum(0)
        if len(sides) == 1:  # extrapolating leaves none if the bias is of first order, and 1.4 times it at order 1/2
            return narrow.sum(0) - excess, excess
        if self.one_rule and not self.greek.other and (kink := self._kink(values, narrow.sum(0).mean())) is not None:
            return narrow.sum(0), kink
        return narrow.sum(0), excess / 2  # a third if the price is smooth, and all of it at a kink

    def _kink(self, values: Values, slope: float) -> Array | None:
        """Half the gap between the slopes on the two sides, if it is plainly a kink's and larger than their mean.

        Central differences agree at every bump that is wide beside the distance to a kink. But the gap then stays as
        the bump doubles, where a smooth price's doubles too.
        """
        rows = slice(1 if self.greek.factor.is_state else 2)
        narrow, wide = (
            (self._difference(values, by, [1]) - self._difference(values, by, [-1]))[rows].sum(0) / 2 for by in (1, 2)
        )
        kink: Array = 2 * narrow - wide
        least = max(abs(slope), abs(narrow.mean()) / 2, _PLAIN * kink.std() / len(kink) ** 0.5)
        return kink if abs(kink.mean()) > least else None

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
    stretch, spots = _ACROSS_JUMPS if flows_jump(deal) else 1.0, spot_bumps(deal, today_alone)

    def difference(greek: Sensitivity) -> Difference:
        scale, way = scales.get(greek.name, 1.0), way_off_the_edge(deal, greek.factor)
        factors = [greek.factor, greek.other] if greek.other else [greek.factor]
        if greek.name == "curve" and greek.factor.pillar is None:  # a flat curve's one bucket shares rho's markets
            factors = [replace(greek.factor, greek="rho")]
        sizes = (spots[each.index or 0] if each.greek == "delta" else bump(deal, each, stretch) for each in factors)
        shifts = (Shift(each, scale * size * (way or 1)) for each, size in zip(factors, sizes, strict=True))
        return Difference(greek, tuple(shifts), on_edge=bool(way))

    return [difference(each) for each in wanted]
