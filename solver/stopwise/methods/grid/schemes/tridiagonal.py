"""Implicit steps along one axis of a grid, for many lines at once, with or without obstacles.

Arrays are [node, line]. A generator A is its three bands [below, on or above the diagonal, node, line], with one line
if all share it. Many lines go through each node together, as a vector. A few are taken one by one, since each node then
waits for the one before, and that wait is shortest in a register.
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
_FEW_LINES = 3
SAME_LENGTH = 1e-12
"""Steps that differ by less than this share can use the same factors."""


@kernel
def factorise(bands: Array, weight: float, rate: float, contact: Array, lu: Array) -> None:
    """Thomas's elimination of I - weight (A - rate) into `lu`. A node in contact gets a row of the identity."""
    _, nodes, lines = bands.shape
    if lines <= _FEW_LINES:
        for j in range(lines):
            carried = 0.0
            for i in range(nodes):
                if contact[i, j] == FREE:
                    below, above = weight * bands[0, i, j], weight * bands[2, i, j]
                    pivot = 1 + weight * (rate - bands[1, i, j]) - below * carried
                    carried = above / pivot
                    lu[0, i, j], lu[1, i, j] = below * (1 / pivot), 1 / pivot
                else:
                    lu[0, i, j], lu[1, i, j], carried = 0.0, 1.0, 0.0
                lu[2, i, j] = carried
        return
    for i in range(nodes):
        before = max(i - 1, 0)
        for j in range(lines):
            below, above = weight * bands[0, i, j], weight * bands[2, i, j]
            pivot = 1 / (1 + weight * (rate - bands[1, i, j]) - below * lu[2, before, j])
            free = contact[i, j] == FREE
            lu[0, i, j] = below * pivot if free else 0.0
            lu[1, i, j] = pivot if free else 1.0
            lu[2, i, j] = above * pivot if free else 0.0


@inlined
def _sweep_line(lu: Array, x: Array, j: int) -> None:
    """Down one line and back. Two nodes at a time halve the wait."""
    k, pairs, carried = j % lu.shape[2], len(x) // 2, 0.0
    for pair in range(pairs):
        i = 2 * pair
        near, far, first = lu[0, i, k], lu[0, i + 1, k], lu[1, i, k] * x[i, j]
        second = lu[1, i + 1, k] * x[i + 1, j] + far * first
        x[i, j] = first + near * carried
        x[i + 1, j] = carried = second + far * near * carried
    x[-1, j] = lu[1, -1, k] * x[-1, j] + lu[0, -1, k] * carried if len(x) % 2 else carried
    carried = x[-1, j] if len(x) % 2 else 0.0
    for back in range(pairs):
        i = max(2 * (pairs - 1 - back), 0)  # the bound tells the compiler that no index wraps around
        near, far, first = lu[2, i + 1, k], lu[2, i, k], x[i + 1, j]
        second = x[i, j] + far * first
        x[i + 1, j] = first + near * carried
        x[i, j] = carried = second + far * near * carried


@inlined
def _sweep(lu: Array, x: Array, stride: int) -> None:
    nodes, lines = x.shape
    for j in range(lines):
        x[0, j] *= lu[1, 0, j * stride]
    for i in range(nodes - 1):
        for j in range(lines):
            x[i + 1, j] = lu[1, i + 1, j * stride] * x[i + 1, j] + lu[0, i + 1, j * stride] * x[i, j]
    for back in range(nodes - 1):
        i = max(nodes - 2 - back, 0)
        for j in range(lines):
            x[i, j] += lu[2, i, j * stride] * x[i + 1, j]


@kernel
def substitute(lu: Array, x: Array) -> None:
    """Overwrites the right-hand side `x` with the solution."""
    if x.shape[1] <= _FEW_LINES:
        for j in range(x.shape[1]):
            _sweep_line(lu, x, j)
    elif lu.shape[2] == 1:
        _sweep(lu, x, 0)
    else:
        _sweep(lu, x, 1)


@inlined
def _improve(
    bands: Array,
    weight: float,
    rate: float,
    rhs: Array,
    padded: Array,
    lower: Array,
    upper: Array,
    sizes: Array,
    contact: Array,
    force: Array,
) -> int:
    """Chooses each node's contact afresh, and counts the changes. Arrays are flat, and x is padded by a node."""
    changes, lines, (below, on, above) = 0, bands.shape[2], (bands[0].ravel(), bands[1].ravel(), bands[2].ravel())
    x, after = padded[lines:], padded[2 * lines :]
    for k in range(len(rhs)):
        diagonal = 1 + weight * (rate - on[k])
        residual = diagonal * x[k] - weight * (below[k] * padded[k] + above[k] * after[k]) - rhs[k]
        tie, was = _TIE * abs(sizes[k]) + _TINY, contact[k]
        on_lower = (x[k] < lower[k] - tie) | ((was == ON_LOWER) & (residual >= -tie * diagonal))
        on_upper = (x[k] > upper[k] + tie) | ((was == ON_UPPER) & (residual <= tie * diagonal))
        now = ON_LOWER if on_lower | (lower[k] >= upper[k]) else ON_UPPER if on_upper else FREE
        contact[k], force[k] = now, residual if now != FREE else 0.0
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
    padded = np.zeros((len(rhs) + 2, rhs.shape[1]))
    x, gone = padded[1:-1], 0
    flat, low, high, touches, given = x.ravel(), lower.ravel(), upper.ravel(), contact.ravel(), rhs.ravel()
    for k in range(len(flat)):  # an obstacle that is gone holds nothing
        lost = ((touches[k] == ON_UPPER) & (high[k] == np.inf)) | ((touches[k] == ON_LOWER) & (low[k] == -np.inf))
        touches[k], gone = FREE if lost else touches[k], gone + lost
    for iteration in range(_MOST_ITERATIONS):
        if iteration or gone or not factorised:
            factorise(bands, weight, rate, contact, lu)
        for k in range(len(flat)):
            free, floor, ceiling = given[k], low[k], high[k]
            flat[k] = free if touches[k] == FREE else floor if touches[k] == ON_LOWER else ceiling
        substitute(lu, x)
        if not _improve(bands, weight, rate, given, padded.ravel(), low, high, sizes.ravel(), touches, force.ravel()):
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
    for step in range(steps):
        if step < len(bands):
            factorise(bands[step], GAMMA * years / steps, 0.0, free, lu)
        free_step(lu, x, first)


@inlined
def free_step(lu: Array, x: Array, first: Array) -> None:
    """One of those, from its factors. `first` is room for its first stage."""
    flat, stage = x.ravel(), first.ravel()
    for k in range(len(flat)):
        stage[k] = flat[k]
    substitute(lu, first)
    second_stage(x, first)
    substitute(lu, x)
