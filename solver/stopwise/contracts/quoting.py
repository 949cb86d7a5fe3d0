"""How a bond is quoted: for its settlement day, clean of accrued interest, and as a yield."""

from collections.abc import Callable
from dataclasses import dataclass
from math import expm1
from typing import NamedTuple

import numpy as np

_LARGEST_RATE = 64.0
"""Continuously compounded. A price that needs more, either way, has no yield to speak of."""
_BISECTIONS = 56
"""So many halvings narrow a range of ±64 to 2e-15."""


class BondFlows(NamedTuple):
    """What the buyer gets. Years are from settlement, by the bond's day count."""

    frequency: float
    """Coupons a year."""
    scheduled: list[tuple[float, float]]
    """The years and the amount of each payment up to the maturity."""
    calls: list[tuple[float, float, int]]
    """The years and the amount of each call, and how many of the scheduled payments come with it."""


@dataclass(frozen=True)
class Quoting:
    settles: float
    """The time that the price is for."""
    growth: float
    """1 / its discount factor. The script's amounts are multiplied by this, so that their value is the price."""
    accrued: float
    flows: Callable[[], BondFlows] | None
    """None if the coupons are not known, and so there are no yields."""
    ex_coupon: tuple[float, float] | None
    """If the bond trades ex coupon: when the coupon that the seller keeps is paid, and its amount."""

    def yields(self, price: float) -> dict[str, float | None]:
        """The y at which price = Σ amount / (1 + y / frequency)^(frequency x years).

        Each way of being repaid is worth less as y rises, so the least of their yields is the y at which the least of
        their values is the price.
        """
        if not self.flows:
            return {}
        frequency, scheduled, calls = self.flows()
        years, amounts = np.array([(0.0, 0.0), *scheduled]).T
        called, prices, counts = np.array(calls).reshape(-1, 3).T
        paid = counts.astype(int)

        def to_maturity(rate: float) -> float:
            return float(amounts @ np.exp(-rate * years))

        def to_worst(rate: float) -> float:
            values = np.cumsum(amounts * np.exp(-rate * years))
            return float(np.min(values[paid] + prices * np.exp(-rate * called), initial=values[-1]))

        # No discount factor may leave floating point.
        reach = min(_LARGEST_RATE, 500 / max(years[-1], 1 / frequency))
        held = _rate(to_maturity, price, reach)
        worst = _rate(to_worst, price, reach) if calls and held is not None else held
        rates = {"yield_to_maturity": held, "yield_to_worst": worst}
        return {name: None if rate is None else frequency * expm1(rate / frequency) for name, rate in rates.items()}


def _rate(value: Callable[[float], float], price: float, reach: float) -> float | None:
    """The continuously compounded rate, within ±reach, at which a value that falls with it is the price."""
    low, high = -reach, reach
    if not value(low) > price > value(high):
        return None
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        low, high = (middle, high) if value(middle) > price else (low, middle)
    return low
