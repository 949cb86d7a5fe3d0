"""The loops of a local volatility, compiled: see `surface_dupire` and `splines`. Complex arrays are [node, point]."""

from math import exp

import numpy as np

from stopwise.arrays import Array
from stopwise.kernels import inlined, kernel

_PATH_STEPS = 16
"""The steps of the midpoint rule along the likeliest path of one period."""


@kernel
def factorised(mass: Array, stiffness: Array, inertia: Array, frequencies: Array) -> Array:
    """Thomas's elimination of frequency x mass x inertia - stiffness: [node, frequency, band].

    No frequency is real, so no pivot vanishes.
    """
    last, lu = len(inertia) - 1, np.zeros((len(inertia), len(frequencies), 3), np.complex128)
    for i in range(last + 1):
        before, after = max(i - 1, 0), min(i + 1, last)
        for k, frequency in enumerate(frequencies):
            below = frequency * (mass[0, i] * inertia[before]) - stiffness[0, i]
            above = frequency * (mass[2, i] * inertia[after]) - stiffness[2, i]
            pivot = frequency * (mass[1, i] * inertia[i]) - stiffness[1, i] - below * lu[before, k, 2]
            inverse = pivot.conjugate() * (1 / (pivot.real**2 + pivot.imag**2))
            lu[i, k, 0], lu[i, k, 1], lu[i, k, 2] = below * inverse, inverse, above * inverse
    return lu


@kernel
def solve(lu: Array, x: Array) -> None:
    """Overwrites the right-hand sides."""
    for i in range(len(x)):
        for k in range(x.shape[1]):
            x[i, k] = lu[i, k, 1] * x[i, k] - lu[i, k, 0] * x[max(i - 1, 0), k]
    for i in range(len(x) - 2, -1, -1):
        for k in range(x.shape[1]):
            x[i, k] -= lu[i, k, 2] * x[i + 1, k]


@kernel
def summed_solutions(lu: Array, bands: Array, values: Array, scales: Array, weights: Array) -> Array:
    """Re Σ weight x solution, for the right-hand sides `bands` x (values x scales).

    The scales and the result are [node, direction]. With real and imaginary parts apart, directions form vectors.
    """
    (nodes, directions), sums = scales.shape, np.zeros(scales.shape)
    real, imaginary = np.zeros((nodes + 2, directions)), np.zeros((nodes + 2, directions))  # node i is row i + 1
    for k, weight in enumerate(weights):
        for i in range(nodes):
            before, after, below, inverse = max(i - 1, 0), min(i + 1, nodes - 1), lu[i, k, 0], weight * lu[i, k, 1]
            a, b = inverse * values[before, k] * bands[0, i], inverse * values[i, k] * bands[1, i]
            c = inverse * values[after, k] * bands[2, i]
            for j in range(directions):
                left, here, right, x, y = scales[before, j], scales[i, j], scales[after, j], real[i, j], imaginary[i, j]
                real[i + 1, j] = a.real * left + b.real * here + c.real * right - below.real * x + below.imag * y
                imaginary[i + 1, j] = a.imag * left + b.imag * here + c.imag * right - below.real * y - below.imag * x
        for back in range(nodes):
            i = max(nodes - 1 - back, 0)
            above = lu[i, k, 2]
            for j in range(directions):
                x, y = real[i + 2, j], imaginary[i + 2, j]
                real[i + 1, j] -= above.real * x - above.imag * y
                imaginary[i + 1, j] -= above.real * y + above.imag * x
                sums[i, j] += real[i + 1, j]
    return sums


@inlined
def _piece(knots: Array, point: float, piece: int) -> tuple[int, float]:
    """The point's piece, sought from this one, and its distance from that piece's left knot."""
    point = min(max(point, knots[0]), knots[-1])
    while piece and point < knots[piece]:
        piece -= 1
    while piece < len(knots) - 2 and point > knots[piece + 1]:
        piece += 1
    return piece, point - knots[piece]


@kernel
def spline_values(knots: Array, pieces: Array, points: Array) -> Array:
    """[point, column], from coefficients [piece, power, column]. It is fastest on points that are in order."""
    values, piece = np.empty((len(points), pieces.shape[2])), 0
    for p, point in enumerate(points):
        piece, x = _piece(knots, point, piece)
        for j in range(pieces.shape[2]):
            values[p, j] = pieces[piece, 0, j] + x * (
                pieces[piece, 1, j] + x * (pieces[piece, 2, j] + x * pieces[piece, 3, j])
            )
    return values


@kernel
def travelled(knots: Array, pieces: Array, start: float, move: float, years: float) -> float:
    """Where k gets to from `start` under dk = σ dW, if W makes this move at an even pace, less σ²/2 dt on the way down.

    The drift that σ's slope adds is left out: it changes the chance of getting there only by a power of σ.
    """
    here, middle, piece = start, start, 0
    for half in range(2 * _PATH_STEPS):  # the midpoint rule
        piece, x = _piece(knots, middle if half % 2 else here, piece)
        a, b, c, d = pieces[piece, 0, 0], pieces[piece, 1, 0], pieces[piece, 2, 0], pieces[piece, 3, 0]
        sigma = exp(a + x * (b + x * (c + x * d)))
        change = sigma * (move - (move <= 0) * sigma / 2 * years) / _PATH_STEPS
        here, middle = here + change * (half % 2), here + change / 2
    return here
