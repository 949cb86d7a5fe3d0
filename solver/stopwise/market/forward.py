"""An asset's forward curve, with continuous, proportional and cash dividends."""

from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from math import exp
from operator import mul
from typing import NamedTuple

from stopwise.market.clock import SAME_TIME
from stopwise.market.curves import Accrual
from stopwise.spec import Dividend


class Drop(NamedTuple):
    """A dividend: at this time S becomes S (1 - fraction) - amount."""

    time: float
    amount: float
    fraction: float

    @staticmethod
    def of(time: float, dividend: Dividend) -> "Drop":
        return Drop(time, dividend.amount or 0.0, dividend.fraction or 0.0)


@dataclass(frozen=True)
class AssetForward:
    """Buehler's (2010) form of a price with dividends: S(t) = D(t) + A(t) X(t).

    D is the value of the cash dividends still to come, and X a positive martingale that starts at 1. The forward is
    then D + A. At a dividend's own time, both are ex-dividend.
    """

    spot: float
    rate: Accrual
    dividend_yield: Accrual
    drops: tuple[Drop, ...]
    """In order of time."""

    def __call__(self, time: float) -> float:
        return sum(self.parts(time))

    def parts(self, time: float) -> tuple[float, float]:
        """D(t) and A(t)."""
        paid, total = bisect_right(self._times, time + SAME_TIME), self._cash_so_far[-1]
        growth = exp(self.carry(time)) * self._kept[paid]
        return growth * (total - self._cash_so_far[paid]), growth * (self.spot - total)

    def cash(self, time: float) -> float:
        return self.parts(time)[0]

    def scale(self, time: float) -> float:
        return self.parts(time)[1]

    def carry(self, time: float) -> float:
        """The log growth of both since today, but for discrete dividends."""
        return self.rate(time) - self.dividend_yield(time)

    @cached_property
    def _times(self) -> list[float]:
        return [drop.time for drop in self.drops]

    @cached_property
    def _kept(self) -> list[float]:
        """The share that proportional dividends leave, after each number of drops."""
        return list(accumulate((1 - drop.fraction for drop in self.drops), mul, initial=1.0))

    @cached_property
    def _cash_so_far(self) -> list[float]:
        """What the cash of each number of drops takes from today's spot."""
        shares = zip(self.drops, self._kept[1:], strict=True)
        return list(
            accumulate((drop.amount * exp(-self.carry(drop.time)) / kept for drop, kept in shares), initial=0.0)
        )
