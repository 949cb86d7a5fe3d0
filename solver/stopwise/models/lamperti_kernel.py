"""Heun's steps in Lamperti's coordinate, compiled. See `lamperti`."""

import numpy as np

from stopwise.arrays import Array
from stopwise.kernels import inlined, kernel
from stopwise.lanes import WIDTH, load, store

_BLOCK = 256
"""Paths pass each stage together, so that all but the table reads run on vectors. That doubles the speed."""


@inlined
def _locate(axis: Array, points: Array, rows: Array) -> None:
    """Finds each point's row among the coefficients, and turns the point into its share of the cell."""
    origin, density, first, last = axis[0], axis[1], np.int32(axis[2]), axis[3]
    for path in range(len(points)):
        place = (points[path] - origin) * density
        inside = place if place > 0 else 0.0  # a NaN goes to the first cell
        cell = np.int32(inside if inside < last else last)
        points[path], rows[path] = place - cell, first + cell


@inlined
def _exp(x: float) -> float:
    """Taylor's series of a sixteenth, squared four times, which runs on vectors. Within ±2 it errs by 2e-9."""
    x /= 16
    total = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x * (1 / 720))))))
    for _ in range(4):
        total *= total
    return total


@kernel
def heun(
    axes: Array, c: Array, offsets: Array, drags: Array, lengths: Array, carries: Array, logs: Array, normals: Array
) -> None:
    """Replaces `logs[0]` [asset, path], which are k less the offsets, by the change of k over steps of these lengths.

    `axes` and `c` are `Tables`, `normals` is [substep, asset, step, path], and `drags` lower the drifts of y.
    `carries` [step, asset] are given for the steps whose ends are watched. `logs[1]` then holds the part of each spot
    that is cash, and it and `logs[2]` get the lowest and the highest spot on those ends. Without `carries`, any such
    rows get the derivatives of one step's change: by k, and by the normal.
    """
    all_k, all_y, all_points, drifts = np.empty(_BLOCK), np.empty(_BLOCK), np.empty(_BLOCK), np.empty(_BLOCK)
    lows, highs, rows, substeps = np.empty(_BLOCK), np.empty(_BLOCK), np.empty(_BLOCK, np.uint32), len(normals)
    risky, cash, pushes, pulls = np.empty(_BLOCK), np.empty(_BLOCK), np.empty(_BLOCK), np.empty(_BLOCK)
    sloped, half = len(logs) > 1 and not len(carries), lengths[0] / 2
    for asset in range(logs.shape[1]):
        offset, drag, there, density = offsets[asset], drags[asset], axes[asset, 0, 1], axes[asset, 1, 1]
        for first in range(0, logs.shape[2], _BLOCK):
            start = logs[0, asset, first : first + _BLOCK]
            k, y, points = all_k[: len(start)], all_y[: len(start)], all_points[: len(start)]
            for path in range(len(k)):
                points[path], lows[path], highs[path] = offset + start[path], np.inf, -np.inf
            for path in range(len(k) if len(carries) else 0):
                risky[path], cash[path] = np.exp(np.float64(start[path])), logs[1, asset, first + path]
            _locate(axes[asset, 0], points, rows)
            for path in range(len(k)):  # from here on the paths stay in y, and each move reads one table
                i, s = rows[path], points[path]
                y[path] = c[i, 0] + s * (c[i, 1] + s * (c[i, 2] + s * c[i, 3]))
                drifts[path] = c[i, 4] + s * c[i, 5]
            for path in range(len(k) if sloped else 0):  # the derivatives by k, of the predictor and of half its drift
                i, s = rows[path], points[path]
                pulls[path] = pull = c[i, 5] * there * half
                pushes[path] = (c[i, 1] + s * (2 * c[i, 2] + 3 * s * c[i, 3])) * there + 2 * pull
            for move in range(len(lengths) * substeps):
                step, substep = divmod(move, substeps)
                years, noise = lengths[step] / substeps, normals[substep, asset, step, first:]
                root = np.sqrt(years)
                for path in range(len(k)):
                    y[path] += (drifts[path] - drag) * years + root * noise[path]  # the predictor
                    points[path] = y[path]
                _locate(axes[asset, 1], points, rows)
                for path in range(len(k)):
                    i, s = rows[path], points[path]
                    c0, c1, c2, c3, b0, b1 = c[i, 0], c[i, 1], c[i, 2], c[i, 3], c[i, 4], c[i, 5]
                    drift, bend = b0 + s * b1, s * (c2 + s * c3)
                    # The corrector is small, so the slope of k(y) takes it, and the drift stands, to second order.
                    corrector = (drift - drifts[path]) * (years / 2)
                    y[path], drifts[path] = y[path] + corrector, drift
                    k[path] = c0 + s * (c1 + bend) + (c1 + 2 * bend) * density * corrector
                if step < len(carries) and substep == substeps - 1:
                    growth = np.exp(carries[step, asset])
                    for path in range(len(k)):
                        level = growth * (risky[path] * _exp(k[path] - offset - start[path]) + cash[path])
                        lows[path], highs[path] = min(lows[path], level), max(highs[path], level)
            for path in range(len(k) if len(carries) else 0):
                logs[1, asset, first + path] = lows[path]
                logs[2, asset, first + path] = highs[path]
            if sloped:
                by_k, by_normal, deviation = logs[1, asset, first:], logs[2, asset, first:], np.sqrt(lengths[0])
                for path in range(len(k)):
                    i, s = rows[path], points[path]
                    volatility = (c[i, 1] + s * (2 * c[i, 2] + 3 * s * c[i, 3])) * density
                    slope = volatility * (1 + c[i, 5] * density * half)  # of k by the predictor
                    by_k[path], by_normal[path] = slope * pushes[path] - volatility * pulls[path] - 1, slope * deviation
            for path in range(len(k)):
                start[path] = k[path] - offset - start[path]


@kernel
def bridged(slopes: Array, extras: Array, loadings: Array, bridge: Array) -> Array:
    """A stretch's shocks [shock x date, point]: each date's normals along the Brownian bridge, times the `loadings`.

    `slopes` [driver, point], which it uses up, and `bridge` are the r and the rows of `Stretch.bridge`. `extras`
    [date x driver, point] may be empty.
    """
    (drivers, points), dates = slopes.shape, bridge.shape[1]
    shocks = np.empty((len(loadings) * dates, points), slopes.dtype)
    normals = np.empty((drivers, WIDTH), slopes.dtype)
    for date in range(dates):
        for start in range(0, points, WIDTH):
            for driver in range(drivers):
                slope = load(slopes, driver, start)
                normal = bridge[0, date] * slope
                if date * drivers < len(extras):
                    extra = load(extras, date * drivers + driver, start)
                    normal += bridge[1, date] * extra
                    store(slopes, driver, start, slope - bridge[2, date] * extra)
                store(normals, driver, 0, normal)
            for row in range(len(loadings)):
                shock = loadings[row, 0] * load(normals, 0, 0)
                for driver in range(1, drivers):
                    shock += loadings[row, driver] * load(normals, driver, 0)
                store(shocks, row * dates + date, start, shock)
    return shocks
