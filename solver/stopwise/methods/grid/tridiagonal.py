"""Implicit steps along one axis of a grid, for many lines at once, with or without obstacles.

Arrays are [node, line]. A generator A is its three bands [below, on or above the diagonal, node, line], with one line
if all share it. Each loop is compiled twice: for one line, where it is scalar, and for many, where it is vectorised.
"""

from math import sqrt

import numpy as np

from stopwise.arrays import Array
from stopwise.kernels import inlined, kernel

GAMMA = 1 - sqrt(0.5)
"""The implicit share of a step for which two stages are both of second order and L-stable."""
FREE, ON_LOWER, ON_UPPER = 0, 1, 2
"""A node either follows the equation or is in contact with an obstacle."""
_TIE, _TINY = 1e-12, 1e-30
"""Relative and absolute differences below these are rounding, and do not change a node's contact."""
_MOST_ITERATIONS = 64
"""Each moves a boundary by a node or more, and a step moves it by a few. Only noise in a tie can go on for longer."""


@inlined
def _eliminate(bands: Array, weight: float, rate: float, contact: Array, lu: Array, lines: int) -> None:
    for i in range(bands.shape[1]):
        before = max(i - 1, 0)
        for j in range(lines):
            below, above = weight * bands[0, i, j], weight * bands[2, i, j]
            pivot = 1 / (1 + weight * (rate - bands[1, i, j]) - below * lu[2, before, j])
            free = contact[i, j] == FREE
            lu[0, i, j] = below * pivot if free else 0.0
            lu[1, i, j] = pivot if free else 1.0
            lu[2, i, j] = above * pivot if free else 0.0


@kernel
def factorise(bands: Array, weight: float, rate: float, contact: Array, lu: Array) -> None:
    """Thomas's elimination of I - weight (A - rate) into `lu`. A node in contact gets a row of the identity."""
    if bands.shape[2] == 1:
        _eliminate(bands, weight, rate, contact, lu, 1)
    else:
        _eliminate(bands, weight, rate, contact, lu, bands.shape[2])


@inlined
def _sweep(lu: Array, x: Array, lines: int, stride: int) -> None:
    nodes = len(x)
    for j in range(lines):
        x[0, j] *= lu[1, 0, j * stride]
    for i in range(nodes - 1):
        for j in range(lines):
            x[i + 1, j] = lu[1, i + 1, j * stride] * x[i + 1, j] + lu[0, i + 1, j * stride] * x[i, j]
    for back in range(nodes - 1):
        i = max(nodes - 2 - back, 0)  # the bound tells the compiler that no index wraps around
        for j in range(lines):
            x[i, j] += lu[2, i, j * stride] * x[i + 1, j]


@kernel
def substitute(lu: Array, x: Array) -> None:
    """Overwrites the right-hand side `x` with the solution."""
    if x.shape[1] == 1:
        _sweep(lu, x, 1, 0)
    elif lu.shape[2] == 1:
        _sweep(lu, x, x.shape[1], 0)
    else:
        _sweep(lu, x, x.shape[1], 1)


@inlined
def _improve(
    bands: Array,
    weight: float,
    rate: float,
    rhs: Array,
    x: Array,
    lower: Array,
    upper: Array,
    sizes: Array,
    contact: Array,
    force: Array,
    lines: int,
) -> int:
    changes, nodes = 0, len(x)
    for i in range(nodes):
        before, after = max(i - 1, 0), min(i + 1, nodes - 1)
        for j in range(lines):
            diagonal = 1 + weight * (rate - bands[1, i, j])
            neighbours = weight * (bands[0, i, j] * x[before, j] + bands[2, i, j] * x[after, j])
            residual = diagonal * x[i, j] - neighbours - rhs[i, j]
            tie, was = _TIE * abs(sizes[i, j]) + _TINY, contact[i, j]
            on_lower = (x[i, j] < lower[i, j] - tie) | ((was == ON_LOWER) & (residual >= -tie * diagonal))
            on_upper = (x[i, j] > upper[i, j] + tie) | ((was == ON_UPPER) & (residual <= tie * diagonal))
            now = ON_LOWER if on_lower | (lower[i, j] >= upper[i, j]) else ON_UPPER if on_upper else FREE
            contact[i, j], force[i, j] = now, residual if now != FREE else 0.0
            changes += now != was
    return changes


@kernel
def solve_between(
    bands: Array,
    weight: float,
    rate: float,
    rhs: Array,
    lower: Array,
    upper: Array,
    sizes: Array,
    contact: Array,
    lu: Array,
    force: Array,
    factorised: bool,
) -> Array:
    """The x between the obstacles for which (I - weight (A - rate)) x = rhs + force, with no force off them.

    Howard's policy iteration solves this exactly, however many bands the contact set has. It starts from `contact`,
    which it updates, and from `lu` if that is already `factorised` for it. Ties are judged against `sizes`.
    """
    x = np.empty_like(rhs)
    flat, low, high, touches, given = x.ravel(), lower.ravel(), upper.ravel(), contact.ravel(), rhs.ravel()
    for k in range(len(flat)):  # an obstacle that is gone holds nothing
        if (touches[k] == ON_UPPER and high[k] == np.inf) or (touches[k] == ON_LOWER and low[k] == -np.inf):
            touches[k], factorised = FREE, False
    for iteration in range(_MOST_ITERATIONS):
        if iteration or not factorised:
            factorise(bands, weight, rate, contact, lu)
        for k in range(len(flat)):
            flat[k] = given[k] if touches[k] == FREE else low[k] if touches[k] == ON_LOWER else high[k]
        substitute(lu, x)
        if x.shape[1] == 1:
            changes = _improve(bands, weight, rate, rhs, x, lower, upper, sizes, contact, force, 1)
        else:
            changes = _improve(bands, weight, rate, rhs, x, lower, upper, sizes, contact, force, x.shape[1])
        if not changes:
            break
    return x


@inlined
def second_stage(start: Array, first: Array) -> None:
    """Overwrites the step's `start` with the right-hand side of its second stage."""
    flat, stage = start.ravel(), first.ravel()
    for k in range(len(flat)):
        flat[k] += (1 - GAMMA) / GAMMA * (stage[k] - flat[k])


@kernel
def free_steps(bands: Array, x: Array, years: float, steps: int) -> None:
    """Takes `x` through equal steps of x' = A x, by Alexander's two-stage L-stable method (SDIRK2).

    Unlike Crank-Nicolson it damps the kinks that each date leaves, and unlike BDF2 it needs no start. The bands have
    a first axis of steps, on which one may serve for all.
    """
    lu, first, free = np.zeros(bands.shape[1:]), np.empty_like(x), np.zeros(bands.shape[2:], np.int8)
    flat, stage = x.ravel(), first.ravel()
    for step in range(steps):
        if step < len(bands):
            factorise(bands[step], GAMMA * years / steps, 0.0, free, lu)
        for k in range(len(flat)):
            stage[k] = flat[k]
        substitute(lu, first)
        second_stage(x, first)
        substitute(lu, x)
