"""A deal whose timeline also stops on the dates of its exposure."""

from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache
from math import ceil
from typing import Any

from stopwise.contracts.expressions.tree import constant, leaf, operation
from stopwise.market.clock import SAME_TIME, distinct
from stopwise.problem.deal import Deal
from stopwise.problem.debts import Debts, EnteredSwap

_LIFETIMES, _MOST_DATES = 3, 100
"""An unrolled perpetual contract runs on past its last exposure for so many times 1 / rate years, or dates."""


@dataclass(frozen=True, eq=False)
class Observed(Deal):
    """A deal with more dates and the same price. It is valued apart, so the price keeps its own timeline and bits."""

    original: Deal | None = None
    unrolled: bool = False
    """Whether a perpetual contract's dates are laid out one by one. Otherwise all fall within its one period."""
    dates: tuple[float, ...] = ()
    """In years, in order."""

    def __reduce__(self) -> tuple[Any, ...]:
        return observed, (self.original, self.unrolled, self.dates)

    @cached_property
    def exposure_times(self) -> list[float]:
        return list(self.dates)

    @property
    def style(self) -> str:
        return "bermudan" if self.unrolled else super().style

    @cached_property
    def debts(self) -> Debts:
        return Debts(self)

    @cached_property
    def swap(self) -> EnteredSwap | None:
        return EnteredSwap.of(self)

    @cached_property
    def times(self) -> list[float]:
        """Of the exposure, as long as the contract may still be worth something."""
        if super().style == "perpetual":
            return self.exposure_times
        last = self.swap.end if self.swap else max(self.horizon, self.debts.last_payment)
        return [time for time in self.exposure_times if time < last - SAME_TIME]

    @cached_property
    def observed_times(self) -> list[float]:
        if self.style != "perpetual":
            return self.times
        return distinct(max(time - self.horizon * self.periods_before(time), 0.0) for time in self.times)

    @cached_property
    def fixing_times(self) -> list[float]:
        return list(self.swap.fixings(self.times)) if self.swap else []

    def periods_before(self, time: float) -> int:
        """Of a perpetual contract that is not unrolled."""
        return int((time + SAME_TIME) / self.horizon) if self.style == "perpetual" else 0

    @cached_property
    def lifetime(self) -> float:
        assert self.original
        return max([self.original.lifetime, *(self.times if self.swap else [])])


@lru_cache(maxsize=4)
def observed(deal: Deal, unrolled: bool = False, dates: tuple[float, ...] = ()) -> Observed:
    dates = dates or tuple(deal.exposure_times)
    parts = {field.name: getattr(deal, field.name) for field in fields(Deal)}
    if unrolled := unrolled and deal.style == "perpetual":
        more = min(ceil(_LIFETIMES * deal.lifetime / deal.horizon), _MOST_DATES) + 2
        count = ceil(dates[-1] / deal.horizon) + more
        parts["decisions"] = [date * deal.horizon for date in range(count + 1)]
    if (leaving := deal.script.exit) and leaving.pay and dates[-1] > deal.horizon:
        covered = operation("<=", leaf("time", "t"), constant(deal.horizon))  # the timeline may now run past that
        pay = replace(leaving.pay, root=operation("*", leaving.pay.root, covered))
        parts["script"] = replace(deal.script, exit=replace(leaving, pay=pay))
    return Observed(**parts, original=deal, unrolled=unrolled, dates=dates)
