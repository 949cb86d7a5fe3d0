"""Hundsdorfer and Verwer's scheme: implicit along each axis in turn, and explicit in correlations and jumps.

With P the product of the axes' I - θ Δ A_k, and F the whole generator,

    Y = V + P⁻¹ Δ F(V),        V_next = Y + P⁻¹ (V + Δ (F(V) + F(Y)) / 2 - Y).

An obstacle's force enters F as it stood a stage before (Ikonen and Toivanen), and is found again, exactly, in the
solve along the first axis. So a payoff's jump or ridge across that axis costs no order. Arrays are [node, line].
"""

from typing import NamedTuple

import numpy as np

from stopwise.arrays import Array
from stopwise.kernels import inlined, kernel
from stopwise.methods.grid.schemes.tridiagonal import factorise, solve_between, substitute

_BLOCK = 512
"""So many values stay in the fastest cache while each diagonal is added to them."""


class Scheme(NamedTuple):
    """A generator, laid out for the kernels and for values with a given number of lines."""

    shape: Array
    bands: tuple[Array, ...]
    """For three axes, of which the last may be unused: [step or 1, band, node of the axis, line or 1]."""
    lu: tuple[Array, ...]
    """Room for their factors."""
    theta: float
    """0 on one axis with no jumps, where nothing needs to be explicit."""
    offsets: Array
    diagonals: Array
    """[diagonal, node], or [diagonal, node and line]. They come in threes, which are added in one pass."""
    jumps: Array
    """[from, to], or empty."""


@kernel
def product(offsets: Array, diagonals: Array, jumps: Array, rate: float, values: Array) -> Array:
    """(A - rate) values."""
    lines = values.size // diagonals.shape[1]
    reach, result = np.abs(offsets).max() * lines, np.empty_like(values)
    padded, flat, given = np.zeros(values.size + 2 * reach), result.ravel(), values.ravel()
    middle = padded[reach:]
    for i in range(len(flat)):
        middle[i], flat[i] = given[i], -rate * given[i]
    block = _BLOCK if lines == 1 else 1
    for first in range(0, diagonals.shape[1], block):
        into, start = flat[first * lines : (first + block) * lines], reach + first * lines
        for k in range(0, len(offsets), 3):
            a, b, c = diagonals[k][first:], diagonals[k + 1][first:], diagonals[k + 2][first:]
            x = padded[start + offsets[k] * lines :]
            y = padded[start + offsets[k + 1] * lines :]
            z = padded[start + offsets[k + 2] * lines :]
            if lines == 1:
                for i in range(len(into)):
                    into[i] += a[i] * x[i] + b[i] * y[i] + c[i] * z[i]
            else:
                for i in range(len(into)):
                    into[i] += a[0] * x[i] + b[0] * y[i] + c[0] * z[i]
    if len(jumps):
        for line in range(values.shape[1]):  # BLAS is slow on a matrix of few columns
            landing = jumps @ values[:, line].copy()
            for i in range(len(landing)):
                result[i, line] += landing[i]
    return result


@kernel
def swapped(values: Array, outer: int, inner: int) -> Array:
    """From [outer, inner, rest] to [inner, outer and rest]."""
    rest = values.size // (outer * inner)
    given, result = values.reshape(outer, inner, rest), np.empty((inner, outer, rest))
    if rest == 1:
        rows, columns = values.reshape(outer, inner), result.reshape(inner, outer)
        for j in range(inner):
            for i in range(outer):
                columns[j, i] = rows[i, j]
    else:
        for j in range(inner):
            for i in range(outer):
                for k in range(rest):
                    result[j, i, k] = given[i, j, k]
    return result.reshape(inner, outer * rest)


@kernel
def factorise_axes(scheme: Scheme, length: float, first_axis: int, pinned: Array) -> None:
    """For steps of this length. `pinned` is 1 where the values are given, or is empty."""
    outer = 1
    for axis, nodes in enumerate(scheme.shape):
        if axis >= first_axis:
            bands = scheme.bands[axis][0]
            fixed = swapped(pinned, outer, nodes).astype(np.int8) if len(pinned) else np.zeros(bands.shape[1:], np.int8)
            factorise(bands, scheme.theta * length, 0.0, fixed, scheme.lu[axis])
        outer *= nodes


@kernel
def _solved(scheme: Scheme, change: Array, first_axis: int) -> Array:
    """P⁻¹ along the axes from this one on. May overwrite the change."""
    shape, outer = change.shape, len(change)
    for axis in range(len(scheme.shape) - 1, first_axis - 1, -1):
        nodes = scheme.shape[axis]
        outer //= nodes
        lines = swapped(change, outer, nodes) if axis else change.reshape(nodes, change.size // nodes)
        substitute(scheme.lu[axis], lines)
        change = swapped(lines, nodes, outer) if axis else lines
    return change.reshape(shape)


@inlined
def _add(target: Array, weight: float, values: Array) -> None:
    flat, given = target.ravel(), values.ravel()
    for k in range(len(flat)):
        flat[k] += weight * given[k]


@kernel
def _corrected(
    scheme: Scheme,
    base: Array,
    change: Array,
    length: float,
    rate: float,
    lower: Array,
    upper: Array,
    contact: Array,
    force: Array,
    pinned: Array,
    factorised: bool,
) -> Array:
    """The base, plus P⁻¹ of the change. Overwrites the change, the contact and the force."""
    if len(lower):
        _add(change, length, force)
        flat, held, given, floor, ceiling = change.ravel(), pinned.ravel(), base.ravel(), lower.ravel(), upper.ravel()
        for k in range(len(held)):
            flat[k] = floor[k] - given[k] if held[k] else flat[k]
        change = _solved(scheme, change, 1)
        _add(change, -length, force)
        low, high = np.empty(base.size), np.empty(base.size)
        for k in range(len(given)):
            low[k], high[k] = floor[k] - given[k], ceiling[k] - given[k]
        bands, pushes = scheme.bands[0][0], force.ravel()
        shape = bands.shape[1:]
        change = solve_between(
            bands,
            scheme.theta * length,
            rate,
            change.reshape(shape),
            low.reshape(shape),
            high.reshape(shape),
            base.reshape(shape),
            contact.reshape(shape),
            scheme.lu[0],
            force.reshape(shape),
            factorised,
        ).reshape(base.shape)
        for k in range(len(pushes)):
            pushes[k] *= 1 / length
    else:
        change = _solved(scheme, change, 0)
    _add(change, 1.0, base)
    return change


@kernel
def alternating_step(
    scheme: Scheme,
    values: Array,
    length: float,
    rate: float,
    source: Array,
    lower: Array,
    upper: Array,
    contact: Array,
    force: Array,
    pinned: Array,
) -> Array:
    """After `factorise_axes`. The source and the obstacles may be empty. Updates the contact and the force."""
    first, shortfall = values, values.copy()
    for stage in range(2):
        change = product(scheme.offsets, scheme.diagonals, scheme.jumps, rate, first)
        if len(source):
            _add(change, 1.0, source)
        flat, short, reached = change.ravel(), shortfall.ravel(), first.ravel()
        for k in range(len(flat)):
            short[k] += length / 2 * flat[k]
            flat[k] = short[k] - reached[k] if stage else length * flat[k]
        first = _corrected(scheme, first, change, length, rate, lower, upper, contact, force, pinned, stage > 0)
    return first
