"""Kernels for the children of lognormal spots."""

import numpy as np

from stopwise.arrays import Array
from stopwise.kernels import kernel
from stopwise.lanes import WIDTH, load, maximum, minimum, store


@kernel
def times_blocks(spots: Array, table: Array, blocks: Array) -> Array:
    """[row, parent, child]: each parent's spots times its block of the table. The spots repeat if the rows are more.

    NumPy would copy the blocks first, and is slow to broadcast along so short an axis.
    """
    rows, count, children = table.shape
    grown = np.empty((rows, len(blocks), children), table.dtype)
    source, target = table.reshape(1, -1), grown.reshape(1, -1)
    for row in range(rows):
        for parent, block in enumerate(blocks):
            spot, read, written = spots[row % len(spots), parent], row * count + block, row * len(blocks) + parent
            for start in range(0, children, WIDTH):  # lanes that run past a parent's children are overwritten next
                store(target, 0, written * children + start, spot * load(source, 0, read * children + start))
    return grown


@kernel
def log_extremes(
    slopes: Array, extras: Array, own: float, common: float, bridge: Array, drifts: Array, deviations: Array
) -> Array:
    """Each asset's log growth over a stretch, then the least on its inner dates, then the most: [3 x asset, point].

    `slopes` and `bridge` are the r and the rows of `Stretch.bridge`. `extras` [date x asset, point] may be empty. Each
    becomes `own` times itself, plus `common` times the sum over the assets.
    """
    (assets, points), dates = slopes.shape, len(drifts)
    logs, shared = np.empty((3 * assets, points), slopes.dtype), np.empty((dates, WIDTH), slopes.dtype)
    for start in range(0, points, WIDTH):
        for date in range(len(extras) // assets):
            total = load(extras, date * assets, start)
            for asset in range(1, assets):
                total += load(extras, date * assets + asset, start)
            store(shared, date, 0, common * total)
        for asset in range(assets):
            slope = load(slopes, asset, start)
            level = 0 * slope
            low, high = level + np.inf, level - np.inf
            for date in range(dates):
                normal = bridge[0, date] * slope
                if date * assets < len(extras):
                    extra = own * load(extras, date * assets + asset, start) + load(shared, date, 0)
                    normal += bridge[1, date] * extra
                    slope -= bridge[2, date] * extra
                level += drifts[date, asset] + deviations[date, asset] * normal
                if date < dates - 1:
                    low, high = minimum(low, level), maximum(high, level)
            store(logs, asset, start, level)
            store(logs, assets + asset, start, low)
            store(logs, 2 * assets + asset, start, high)
    return logs
