"""Heun's steps in Lamperti's coordinate, compiled. See `lamperti`."""

import numpy as np

from stopwise.arrays import Array
from stopwise.kernels import inlined, kernel

_BLOCK = 256
"""Paths pass each stage together, so that all but the table reads run on vectors. That doubles the speed."""


@inlined
def _locate(axis: Array, points: Array, rows: Array) -> None:
    """Finds where each point's cell starts among the coefficients, and turns the point into its share of the cell."""
    origin, density, first, last = axis[0], axis[1], np.int32(axis[2]), axis[3]
    for path in range(len(points)):
        place = (points[path] - origin) * density
        inside = place if place > 0 else 0.0  # a NaN goes to the first cell
        cell = np.int32(inside if inside < last else last)
        points[path], rows[path] = place - cell, 6 * (first + cell)


@kernel
def heun(
    axes: Array, c: Array, offsets: Array, drags: Array, lengths: Array, carries: Array, logs: Array, normals: Array
) -> None:
    """Replaces `logs[0]` [asset, path], which are k less the offsets, by the change of k over steps of these lengths.

    `axes` and `c` are `Tables`, `normals` is [substep, asset, step, path], and `drags` lower the drifts of y.
    `carries` [step, asset] are given for the steps whose ends are watched. Over those, `logs[1]` and `logs[2]` get the
    least and the greatest change of k plus the carry.
    """
    all_k, all_points, drifts, rows = np.empty(_BLOCK), np.empty(_BLOCK), np.empty(_BLOCK), np.empty(_BLOCK, np.uint32)
    lows, highs, substeps = np.empty(_BLOCK), np.empty(_BLOCK), len(normals)
    for asset in range(logs.shape[1]):
        offset, drag = offsets[asset], drags[asset]
        for first in range(0, logs.shape[2], _BLOCK):
            start = logs[0, asset, first : first + _BLOCK]
            k, points = all_k[: len(start)], all_points[: len(start)]
            for path in range(len(k)):
                k[path] = offset + start[path]
            for move in range(len(lengths) * substeps):
                step, substep = divmod(move, substeps)
                years, noise = lengths[step] / substeps, normals[substep, asset, step, first:]
                root, half_step = np.sqrt(years), axes[asset, 1, 1] * years / 2
                _locate(axes[asset, 0], k, rows)
                for path in range(len(k)):
                    i, s = np.int64(rows[path]), k[path]
                    points[path] = c[i] + s * (c[i + 1] + s * (c[i + 2] + s * c[i + 3]))
                    drifts[path] = c[i + 4] + s * c[i + 5]
                for path in range(len(k)):
                    points[path] += (drifts[path] - drag) * years + root * noise[path]  # the predictor
                _locate(axes[asset, 1], points, rows)
                for path in range(len(k)):
                    i, s = np.int64(rows[path]), points[path]
                    bend = s * (c[i + 2] + s * c[i + 3])
                    # The corrector is small, so the slope of k(y) takes it to second order without a third read.
                    corrector = (c[i + 4] + s * c[i + 5] - drifts[path]) * half_step
                    k[path] = c[i] + s * (c[i + 1] + bend) + (c[i + 1] + 2 * bend) * corrector
                if step < len(carries) and substep == substeps - 1:
                    carry = carries[step, asset]
                    for path in range(len(k)):
                        level = k[path] + carry
                        lows[path] = lows[path] if step and lows[path] < level else level
                        highs[path] = highs[path] if step and highs[path] > level else level
            for path in range(len(k) if len(carries) else 0):
                logs[1, asset, first + path] = lows[path] - offset - start[path]
                logs[2, asset, first + path] = highs[path] - offset - start[path]
            for path in range(len(k)):
                start[path] = k[path] - offset - start[path]
