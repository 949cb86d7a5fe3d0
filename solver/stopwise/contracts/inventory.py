"""An inventory: a stock that the holder changes on each date, by a volume within limits that may depend on it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from math import ceil, floor, inf, isfinite
from typing import NamedTuple

from stopwise.contracts.exercise import union
from stopwise.contracts.expressions.tree import Formula

SAME_VOLUME = 1e-11
"""As a share of the largest stock: volumes closer than this differ only by rounding."""

Span = tuple[float, float]
"""A least and a most, both included."""


class Band(NamedTuple):
    """From this stock up to the next band's, a date's volume is from `least` to `most`. On an edge, either holds."""

    stock: float
    least: float
    most: float


class Penalty(NamedTuple):
    """`price` is paid on the last date, for each unit that the stock ends above (`side` 1) or below (-1) `stock`."""

    side: int
    stock: float
    price: Formula


class Rounding(NamedTuple):
    """Moves the limits on volumes and stocks to whole steps: apart if `outward`, and otherwise together."""

    step: float
    outward: bool


@dataclass(frozen=True)
class Inventory:
    """The script's payoff is paid for each unit that is added."""

    dates: int
    initial: float
    bands: tuple[Band, ...]
    """Rising, from a stock of -∞. If there are several, each allows a volume of 0."""
    stock: Span = (-inf, inf)
    final: Span = (-inf, inf)
    withdrawal_payoff: Formula | None = None
    """For each unit that is taken out; by default minus the payoff."""
    penalties: tuple[Penalty, ...] = ()
    counts_rights: bool = False
    """Whether the stock is the number of exercises so far. The last right ends the contract, as a single one does."""
    rounding: Rounding | None = None
    """What has been done to the limits, if they are not the contract's own."""

    def formulas(self) -> Iterator[Formula]:
        yield from filter(None, (self.withdrawal_payoff, *(penalty.price for penalty in self.penalties)))

    @property
    def extent(self) -> Span:
        """Roughly the stocks that can be reached and can still meet the final limits. It holds all that can."""
        fall = self.dates * min(*(band.least for band in self.bands), 0)
        rise = self.dates * max(*(band.most for band in self.bands), 0)
        low = max(self.initial + fall, self.stock[0], self.final[0] - rise)
        high = min(self.initial + rise, self.stock[1], self.final[1] - fall)
        return low, high

    @property
    def resolution(self) -> float:
        """Stocks closer than this are one."""
        return SAME_VOLUME * max(*map(abs, self.extent), abs(self.initial), 1e-200)

    def final_stocks(self) -> list[Span]:
        """Those that can be reached, whatever the final limits: in order, and apart."""
        reached, hair = [(self.initial, self.initial)], self.resolution
        bands = self._with_tops()
        for _ in range(self.dates):
            moved = [
                (max(max(low, band.stock) + band.least, self.stock[0]), min(min(high, top) + band.most, self.stock[1]))
                for low, high in reached
                for band, top in bands
                if band.stock - hair <= high and low <= top + hair
            ]
            earlier, reached = reached, union([span for span in moved if span[0] <= span[1] + hair], hair)
            if reached == earlier:
                break
        return reached

    @property
    def feasible(self) -> bool:
        (least, most), hair = self.final, self.resolution
        spans = self.final_stocks() if all(band.least <= band.most for band in self.bands) else []
        return any(low <= most + hair and least <= high + hair for low, high in spans)

    def rounded(self, rounding: Rounding) -> "Inventory":
        """Rounded outward it allows all that this one does, so it is worth no less; and inward, no more."""
        step, hair = rounding.step, self.resolution

        def down(amount: float, origin: float = 0.0) -> float:
            return origin + step * floor((amount - origin + hair) / step) if isfinite(amount) else amount

        def up(amount: float, origin: float = 0.0) -> float:
            return origin + step * ceil((amount - origin - hair) / step) if isfinite(amount) else amount

        lower, upper, least, most = (down, up, min, max) if rounding.outward else (up, down, max, min)
        # The cell around an edge becomes a band of its own, with the wider limits of its two sides, or the narrower.
        edges = sorted({way(band.stock, self.initial) for band in self.bands for way in (down, up)})
        bands = []
        for start, end in pairwise([*edges, inf]):
            met = [band for band, top in self._with_tops() if band.stock < end - hair and top > start + hair]
            bands.append(Band(start, lower(least(each.least for each in met)), upper(most(each.most for each in met))))
        if len(bands) == 1:  # with so few stocks of its own, it costs less to give each of them levels
            return replace(self, bands=tuple(bands), rounding=rounding)
        # Inward, the stock's limits stop short of the final ones.
        bottom, cap = lower(self.stock[0], self.initial), upper(self.stock[1], self.initial)
        stock = min(bottom, max(self.final[1], self.stock[0])), max(cap, min(self.final[0], self.stock[1]))
        return replace(self, bands=tuple(bands), stock=stock, rounding=rounding)

    def _with_tops(self) -> list[tuple[Band, float]]:
        return list(zip(self.bands, [*(band.stock for band in self.bands[1:]), inf], strict=True))
