"""The finite set of stocks that an inventory needs, and coarser sets where that one is too large.

Fix on which side of 0 each volume lies and which band each stock is in. What is left is a linear programme with limits
on stocks and on differences of stocks alone. Its matrix is totally unimodular, so some best policy keeps every stock a
whole number of steps from one of the contract's own stocks, where the step divides all the limits on a volume. Prices
on those levels are therefore exact, though volumes are real numbers.
"""

from collections.abc import Iterator
from fractions import Fraction
from math import floor, isfinite, lcm
from typing import NamedTuple

import numpy as np

from stopwise.arrays import Array
from stopwise.contracts.inventory import Interpolation, Inventory, Rounding

MOST_LEVELS = 20_000
"""The most levels of stock that an inventory may have."""
MOST_LEVEL_DATES = 100_000_000
"""Of levels times dates, each of which takes a byte."""
_REGIME_BYTES = 25
"""For each level, where a date's limits are unlike those of any other date."""
_MOST_PARTS = 400
"""A coarser step is one of the contract's limits on a volume, over a whole number up to this."""
_WORTH_TRYING = 0.8
"""A finer rounding must leave no more than this share of the error."""
FEW_LEVELS = 400
"""So many exact levels are never rounded."""


class Spacing(NamedTuple):
    """After d dates the levels are origin + d x drift + offset + k x step, for each offset and k from 0 to `steps`."""

    origin: float
    drift: float
    step: float
    steps: int
    offsets: tuple[float, ...]

    @property
    def size(self) -> int:
        return (self.steps + 1) * len(self.offsets)

    def levels(self) -> Array:
        """Rising, before the first date."""
        return self.origin + np.add.outer(self.step * np.arange(self.steps + 1), self.offsets).ravel()


def spacing(inventory: Inventory) -> Spacing:
    (low, high), first, hair = inventory.extent, inventory.bands[0], inventory.resolution
    anchors = [*inventory.final, *(penalty.stock for penalty in inventory.penalties)]
    anchors += [stock for limits in inventory.regimes for stock in limits.stock]
    drift = 0.0
    if only_the_total_binds(inventory):
        # Count what is taken beyond the least.
        drift, step = first.least, first.most - first.least
        anchors = [anchor - inventory.dates * drift for anchor in anchors]
        low = inventory.initial
        high = min(low + inventory.dates * step, min(inventory.final[1], inventory.stock[1]) - inventory.dates * drift)
    elif isinstance(inventory.rounding, Rounding):
        step = inventory.rounding.step
    else:
        step = 2 * hair if _sloped(inventory) else _common_step(_volumes(inventory) or [high - low], hair)
    if step <= hair:
        return Spacing(inventory.initial, drift, 1.0, 0, (0.0,))
    anchors += [inventory.initial, *(band.stock for band in inventory.bands)]
    inside = (anchor for anchor in anchors if isfinite(anchor) and low - hair <= anchor <= high + hair)
    offsets = sorted((anchor - low + hair) % step - hair for anchor in inside)
    apart = [offset for place, offset in enumerate(offsets) if not place or offset - offsets[place - 1] > hair]
    return Spacing(low, drift, step, max(floor((high - low + hair) / step), 0), tuple(apart))


def fits(inventory: Inventory, levels: int) -> bool:
    return (
        levels <= MOST_LEVELS
        and levels * (inventory.dates + _REGIME_BYTES * len(inventory.regimes)) <= MOST_LEVEL_DATES
    )


def count_levels(inventory: Inventory) -> int:
    """About how many the fullest date has."""
    return inventory.rounding.cells if isinstance(inventory.rounding, Interpolation) else spacing(inventory).size


def exact_levels(inventory: Inventory) -> int | None:
    """How many there are; None if they do not fit."""
    levels = spacing(inventory).size
    return levels if fits(inventory, levels) else None


class Coarsening(NamedTuple):
    """`error` is about how far the rounding moves the limits, as a share of them."""

    rounding: Rounding
    levels: int
    error: float


def coarsenings(inventory: Inventory, outward: bool) -> Iterator[Coarsening]:
    """Roundings with ever smaller errors, while they fit and have fewer levels than the exact set.

    Each side has steps of its own, as a real number has its best fractions from below and from above.
    """
    exact, volumes, (low, high) = spacing(inventory), np.array(_volumes(inventory)), inventory.extent
    if only_the_total_binds(inventory) or not len(volumes) or high <= low:
        return
    steps = np.sort(np.outer(volumes, 1 / np.arange(1, _MOST_PARTS + 1)).ravel())[::-1]
    parts = volumes / steps[:, None]
    whole = np.ceil(parts - 1e-9) if outward else np.floor(parts + 1e-9)
    of_stocks = steps / (high - low) * (len(inventory.bands) * len(inventory.regimes) > 1)
    of_volumes = 1 / parts if _sloped(inventory) else np.abs(whole / parts - 1)
    errors, least = of_volumes.mean(1) + of_stocks, np.inf
    records = (errors <= np.minimum.accumulate(errors)) & (high - low <= MOST_LEVELS * steps)
    for step, error in zip(steps[records].tolist(), errors[records].tolist(), strict=True):
        if error < _WORTH_TRYING * least:
            rounded = inventory.rounded(rounding := Rounding(step, outward))
            if (levels := spacing(rounded).size) < exact.size and fits(inventory, levels) and rounded.feasible:
                yield Coarsening(rounding, levels, least := error)


def fewest_levels(inventory: Inventory) -> int | None:
    """The fewest levels that give an interval; None if no set of levels fits."""
    exact = exact_levels(inventory)
    if exact and exact <= FEW_LEVELS:
        return exact
    inner, outer = (next(coarsenings(inventory, outward), None) for outward in (False, True))
    return max(inner.levels, outer.levels) if inner and outer else exact


def minute_volume(inventory: Inventory) -> float | None:
    """A limit on a volume that is so small beside the stock that the finest step would be lost in rounding."""
    least = 10 * _MOST_PARTS * inventory.resolution
    return next((size for size in _volumes(inventory) if size < least and not only_the_total_binds(inventory)), None)


def only_the_total_binds(inventory: Inventory) -> bool:
    """Whether a volume of 0 is nothing special, and the stock's limits matter only at the end."""
    first, *others = inventory.bands
    free = not inventory.withdrawal_payoff and not any(map(isfinite, inventory.stock))
    within = inventory.stock[0] <= inventory.initial <= inventory.stock[1]
    return not others and len(inventory.regimes) == 1 and (first.least >= 0 or first.most <= 0 or free) and within


def _sloped(inventory: Inventory) -> bool:
    """Whether a limit on a volume is linear in the stock. Then no step divides all of its values."""
    return any(band.least_slope or band.most_slope for band in inventory.bands)


def _volumes(inventory: Inventory) -> list[float]:
    """The sizes of the limits on a volume, but for 0 and those that are too large ever to bind."""
    low, high = inventory.extent
    sizes = (abs(limit) for band in inventory.bands for limit in (band.least, band.most))
    return sorted({size for size in sizes if 0 < size < high - low})


def _common_step(volumes: list[float], hair: float) -> float:
    """The largest that divides them all, to within rounding. It is minute if they have no common measure."""
    if volumes[0] <= hair:
        return 0.0
    ratios = [Fraction(volume / volumes[0]).limit_denominator(MOST_LEVELS) for volume in volumes]
    if any(abs(ratio * volumes[0] - volume) > 1e-14 * volume for ratio, volume in zip(ratios, volumes, strict=True)):
        return 2 * hair
    return max(volumes[0] / lcm(*(ratio.denominator for ratio in ratios)), 2 * hair)
