"""A surface's quotes, as options on the martingale part of the spot."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import sqrt

import numpy as np

from stopwise.arrays import Array
from stopwise.market.black import normalised_black
from stopwise.market.clock import Clock
from stopwise.market.forward import AssetForward
from stopwise.spec import invalid
from stopwise.spec.surfaces import Surface

AXES = ("strikes", "moneyness", "forward_moneyness")
"""The fields in which a surface may give its strikes."""
MOST_DEVIATION = 6.0
"""Of the log spot at an expiry. Beyond this, every option is worth nearly its upper bound."""
_MOST_MONEYNESS = 20.0
"""A surface whose every strike is this many times the forward, or as far below it, is in the wrong units."""


@dataclass(frozen=True)
class Smile:
    """One expiry's quotes, by rising strike. The forward is `cash` + `scale`: see `AssetForward`."""

    time: float
    strikes: tuple[float, ...]
    volatilities: tuple[float, ...]
    cash: float
    scale: float
    row: int
    columns: tuple[int, ...]
    """With `row`, where each quote is in the surface's `values`."""
    rounding: float = 0.0
    """Of the volatilities."""

    @cached_property
    def log_strikes(self) -> Array:
        """Of the same options, as options on X."""
        return np.log((np.array(self.strikes) - self.cash) / self.scale)

    @cached_property
    def deviations(self) -> Array:
        """σ√t."""
        return np.array(self.volatilities) * sqrt(self.time)

    @cached_property
    def log_moneyness(self) -> Array:
        return np.log(np.array(self.strikes) / (self.cash + self.scale))

    @cached_property
    def at_the_money(self) -> float:
        """The deviation there."""
        return float(np.interp(0, self.log_moneyness, self.deviations))

    def prices(self, deviations: Array) -> tuple[Array, Array]:
        """At these deviations: the out-of-the-money prices on X over √strike, and their slopes in the deviation."""
        price, slope = normalised_black(self.log_moneyness, deviations)
        units = np.exp((self.log_moneyness - self.log_strikes) / 2) * (self.cash + self.scale) / self.scale
        return price * units, slope * units

    def implied(self, prices: Array) -> Array:
        """The volatilities that give these prices."""
        return implied_deviations(self.prices, prices, self.deviations) / sqrt(self.time)


def implied_deviations(priced: Callable[[Array], tuple[Array, Array]], prices: Array, deviations: Array) -> Array:
    """The deviations that give these prices, by Newton's method on the concave logs. `priced` also gives slopes."""
    floor = np.finfo(float).tiny
    for _ in range(30):
        price, slope = (np.maximum(each, floor) for each in priced(deviations))
        step = np.log(np.maximum(prices, floor) / price) * price / slope
        deviations = np.clip(deviations + step, deviations / 2, np.minimum(deviations * 2, 2 * MOST_DEVIATION))
        if np.abs(step[prices > 1e-9]).max(initial=0) < 1e-5:
            break
    return deviations


def expiries(surface: Surface, clock: Clock, pointer: str) -> list[float]:
    return clock.rising(surface.times, pointer + "/times", "Expiries must rise, and lie after today")


def smiles(surface: Surface, times: list[float], forward: AssetForward, pointer: str) -> tuple[Smile, ...]:
    """The expiries that have a quote."""
    axes = [name for name in AXES if getattr(surface, name)]
    if len(axes) != 1:
        raise invalid(pointer, "A surface needs exactly one of `strikes`, `moneyness` and `forward_moneyness`")
    axis, found = axes[0], []
    levels = getattr(surface, axis)
    levels = levels if isinstance(levels[0], list) else [levels] * len(times)
    for name, rows in (("values", surface.values), (axis, levels)):
        if len(rows) != len(times):
            raise invalid(
                f"{pointer}/{name}", f"There are {len(rows)} rows for {len(times)} times: give [time][strike]"
            )
    for row, (time, strikes, values) in enumerate(zip(times, levels, surface.values, strict=True)):
        if len(values) != len(strikes):
            detail = f"There are {len(values)} values for {len(strikes)} strikes: write null for a hole"
            raise invalid(f"{pointer}/values/{row}", detail)
        if len(set(strikes)) < len(strikes):
            raise invalid(f"{pointer}/{axis}", "A strike is there twice")
        unit = {"strikes": 1.0, "moneyness": forward.spot, "forward_moneyness": forward(time)}[axis]
        quotes = sorted(
            (unit * strikes[column], value, column) for column, value in enumerate(values) if value is not None
        )
        if quotes:
            strikes, values, columns = zip(*quotes, strict=True)
            found.append(Smile(time, strikes, values, *forward.parts(time), row, columns, surface.rounding))
            _check(found[-1], pointer, axis)
    if not found:
        raise invalid(pointer + "/values", "The surface has only holes")
    return tuple(found)


def _check(smile: Smile, pointer: str, axis: str) -> None:
    if np.abs(smile.log_moneyness).min() > np.log(_MOST_MONEYNESS):
        detail = f"No strike is near the forward, {smile.cash + smile.scale:g}: strikes are in currency units"
        raise invalid(f"{pointer}/{axis}", detail + ", and a moneyness of 0.9 is 90%")
    if smile.deviations.max() > MOST_DEVIATION:
        column = smile.columns[smile.deviations.argmax()]
        raise invalid(f"{pointer}/values/{smile.row}/{column}", "This volatility is too high for its time: 0.2 is 20%")
    if smile.strikes[0] <= smile.cash:
        detail = f"This strike is below the value of the cash dividends still to come, {smile.cash:g}: leave a hole"
        raise invalid(f"{pointer}/values/{smile.row}/{smile.columns[0]}", detail)
