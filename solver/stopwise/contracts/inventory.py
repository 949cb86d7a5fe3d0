"""An inventory: a stock that the holder changes on each date, by a volume within limits that may depend on it."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise, product
from math import ceil, floor, inf, isfinite
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from stopwise.contracts.exercise import union
from stopwise.contracts.expressions.tree import Formula

SAME_VOLUME = 1e-11
"""As a share of the largest stock: volumes closer than this differ only by rounding."""

VolumeRange = tuple[float, float]
"""A least and a most, both included."""


class StockBand(NamedTuple):
    """From this stock up to the next band's, a date's volume is from `least` to `most`. On an edge, either holds."""

    stock: float
    least: float
    most: float
    least_slope: float = 0.0
    most_slope: float = 0.0
    """Each limit grows by its slope for each unit of stock above the band's own."""

    def volumes(self, stock: float) -> VolumeRange:
        above = stock - self.stock if self.least_slope or self.most_slope else 0.0
        return self.least + self.least_slope * above, self.most + self.most_slope * above


class DateLimits(NamedTuple):
    """What one date allows."""

    bands: tuple[StockBand, ...]
    """Rising, from a stock of -∞. If there are several, each allows a volume of 0."""
    stock: VolumeRange = (-inf, inf)
    """After the date's volume."""

    def pieces(self, spans: Sequence[VolumeRange], hair: float) -> Iterator[tuple[StockBand, float, float]]:
        """The stocks in the spans, cut at the bands' edges: each piece's band, its least stock and its most."""
        for low, high in spans:
            place = bisect_left(self.bands, low - hair, key=attrgetter("stock")) - 1
            for band, above in pairwise([*self.bands[max(place, 0) :], StockBand(inf, 0, 0)]):
                if band.stock > high + hair:
                    break
                yield band, min(max(low, band.stock), high), max(min(high, above.stock), low)

    def reached_from(self, spans: Sequence[VolumeRange], hair: float) -> list[VolumeRange]:
        """The stocks after the date that some stock in the spans can reach."""
        reached = []
        for band, *ends in self.pieces(spans, hair):
            stocks = [stock + volume for stock in ends for volume in band.volumes(stock)]
            reached.append((max(min(stocks), self.stock[0]), min(max(stocks), self.stock[1])))
        return _joined(reached, hair)

    def reaching(self, targets: Sequence[VolumeRange], spans: Sequence[VolumeRange], hair: float) -> list[VolumeRange]:
        """The stocks in the spans from which the date can reach one of the targets."""
        found = []
        for (bottom, top), (band, low, high) in product(targets, self.pieces(spans, hair)):
            (least, most), (last_least, last_most) = band.volumes(low), band.volumes(high)
            falls = _not_above_zero(low, high, low + least - top, high + last_least - top, hair)
            rises = _not_above_zero(low, high, bottom - low - most, bottom - high - last_most, hair)
            found.append((max(falls[0], rises[0]), min(falls[1], rises[1])))
        return _joined(found, hair)


class Penalty(NamedTuple):
    """`price` is paid on the last date, for each unit that the stock ends above (`side` 1) or below (-1) `stock`."""

    side: int
    stock: float
    price: Formula


class Rounding(NamedTuple):
    """Moves the limits on volumes and stocks to whole steps: apart if `outward`, and otherwise together."""

    step: float
    outward: bool


class Interpolation(NamedTuple):
    """Keeps the limits as they are, and values only the ends of so many even cells of stock, and a few more levels."""

    cells: int


@dataclass(frozen=True)
class Inventory:
    """The script's payoff is paid for each unit that is added."""

    initial: float
    limits: tuple[DateLimits, ...]
    """One for each date."""
    final: VolumeRange = (-inf, inf)
    withdrawal_payoff: Formula | None = None
    """For each unit that is taken out; by default minus the payoff."""
    penalties: tuple[Penalty, ...] = ()
    counts_rights: bool = False
    """Whether the stock is the number of exercises so far. The last right ends the contract, as a single one does."""
    rounding: Rounding | Interpolation | None = None
    """What has been done to give it fewer levels, if anything."""

    def formulas(self) -> Iterator[Formula]:
        yield from filter(None, (self.withdrawal_payoff, *(penalty.price for penalty in self.penalties)))

    @property
    def dates(self) -> int:
        return len(self.limits)

    @cached_property
    def regimes(self) -> Counter[DateLimits]:
        """The limits that differ, and on how many dates each holds."""
        return Counter(self.limits)

    @cached_property
    def bands(self) -> tuple[StockBand, ...]:
        """Of all dates."""
        return tuple(dict.fromkeys(band for limits in self.regimes for band in limits.bands))

    @cached_property
    def stock(self) -> VolumeRange:
        """The least and the most that any date allows."""
        return min(each.stock[0] for each in self.regimes), max(each.stock[1] for each in self.regimes)

    @cached_property
    def extent(self) -> VolumeRange:
        """Roughly the stocks that can be reached and can still meet the final limits. It holds all that can."""
        fall = sum(dates * min(*(band.least for band in each.bands), 0) for each, dates in self.regimes.items())
        rise = sum(dates * max(*(band.most for band in each.bands), 0) for each, dates in self.regimes.items())
        low = max(self.initial + fall, self.stock[0], self.final[0] - rise)
        high = min(self.initial + rise, self.stock[1], self.final[1] - fall)
        return min(low, self.initial), max(high, self.initial)

    @property
    def resolution(self) -> float:
        """Stocks closer than this are one."""
        return SAME_VOLUME * max(*map(abs, self.extent), 1e-200)

    @cached_property
    def reachable(self) -> list[list[VolumeRange]]:
        """The stocks before each date and after the last, whatever the later limits: in order, and apart."""
        reached, hair = [[(self.initial, self.initial)]], self.resolution
        for earlier, limits in pairwise((None, *self.limits)):
            assert limits
            settled = limits is earlier and reached[-1] == reached[-2]
            reached.append(reached[-1] if settled else limits.reached_from(reached[-1], hair))
        return reached

    @cached_property
    def viable(self) -> list[list[VolumeRange]]:
        """The reachable stocks from which every later limit can be met."""
        found, hair = [self._final_stocks()], self.resolution
        for limits, spans in zip(self.limits[::-1], self.reachable[-2::-1], strict=True):
            found.append(limits.reaching(found[-1], spans, hair))
        return found[::-1]

    @property
    def feasible(self) -> bool:
        return all(band.least <= band.most for band in self.bands) and bool(self._final_stocks())

    def rounded(self, rounding: Rounding | Interpolation) -> "Inventory":
        """Rounded outward it allows all that this one does, so it is worth no less; and inward, no more."""
        if isinstance(rounding, Interpolation):
            return replace(self, rounding=rounding)
        rounded = {limits: self._rounded(limits, rounding) for limits in self.regimes}
        return replace(self, limits=tuple(map(rounded.__getitem__, self.limits)), rounding=rounding)

    def _rounded(self, limits: DateLimits, rounding: Rounding) -> DateLimits:
        step, hair = rounding.step, self.resolution

        def down(amount: float, origin: float = 0.0) -> float:
            return origin + step * floor((amount - origin + hair) / step) if isfinite(amount) else amount

        def up(amount: float, origin: float = 0.0) -> float:
            return origin + step * ceil((amount - origin - hair) / step) if isfinite(amount) else amount

        lower, upper, least, most = (down, up, min, max) if rounding.outward else (up, down, max, min)
        stairs = [band.stock for band in limits.bands]
        for band, above in pairwise(limits.bands):  # a slope becomes stairs that rise by half a step
            if slope := max(abs(band.least_slope), abs(band.most_slope)):
                stairs += np.arange(band.stock, above.stock, max(step / 2 / slope, step)).tolist()
        # The cell around an edge becomes a band of its own, with the wider limits of its two sides, or the narrower.
        bands = []
        for start, end in pairwise(
            [*sorted({way(stock, self.initial) for stock in stairs for way in (down, up)}), inf]
        ):
            pieces = limits.pieces([(start, end)], -hair)
            leasts, mosts = zip(*(band.volumes(stock) for band, *ends in pieces for stock in ends), strict=True)
            bands.append(StockBand(start, lower(least(leasts)), upper(most(mosts))))
        bottom, cap = lower(limits.stock[0], self.initial), upper(limits.stock[1], self.initial)
        if len(self.bands) == len(self.regimes) == 1 or bottom > cap:
            return DateLimits(tuple(bands), limits.stock)  # these few stocks of its own cost less with levels for each
        # Inward, the stock's limits stop short of the final ones.
        stock = min(bottom, max(self.final[1], limits.stock[0])), max(cap, min(self.final[0], limits.stock[1]))
        return DateLimits(tuple(bands), stock)

    def _final_stocks(self) -> list[VolumeRange]:
        spans = [(max(low, self.final[0]), min(high, self.final[1])) for low, high in self.reachable[-1]]
        return _joined(spans, self.resolution)


def _joined(spans: Sequence[VolumeRange], hair: float) -> list[VolumeRange]:
    """In order and apart, without those that are empty by more than rounding."""
    return union([(low, max(low, high)) for low, high in spans if low <= high + hair], hair)


def _not_above_zero(low: float, high: float, at_low: float, at_high: float, hair: float) -> VolumeRange:
    """Where a linear function is at most 0, between two stocks at which its values are given."""
    if (at_low > hair) == (at_high > hair):
        return (inf, -inf) if at_low > hair else (low, high)
    root = low + (high - low) * min(max(at_low / (at_low - at_high), 0), 1)
    return (root, high) if at_low > hair else (low, root)
