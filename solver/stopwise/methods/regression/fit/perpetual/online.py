"""Three ways to reach Q = ΠFQ from one long trajectory. Each takes the trajectory a short block at a time."""

from collections.abc import Callable
from math import ceil

import numpy as np

from stopwise.arrays import Array
from stopwise.methods.regression.fit.perpetual.fixed_point import Projection
from stopwise.methods.regression.fit.spaces.design import dense
from stopwise.methods.regression.fit.spaces.least_squares import solve

_BLOCK = 64
_PASSES = 12
_FORGETTING = 4.0
"""Steps of this over (1 - α) k forget the start as k to minus this power."""
_STEADYING = 1e-4
"""Added to a gain's Gram matrix, as a share of its diagonal, so that seldom visited functions take no wild steps."""


def temporal_difference(projection: Projection, discount: float) -> Array:
    """Tsitsiklis and Van Roy (1999): r += γ φ (FQ - Q), with the functions first made orthonormal."""
    gain = _inverse(projection.gram / len(projection.weights))
    return _approximate(projection, discount, lambda seen: gain)


def kalman(projection: Projection, discount: float) -> Array:
    """Choi and Van Roy's fixed-point Kalman filter (2006): the step's gain is the inverse of the Gram matrix so far."""
    gains: dict[int, Array] = {}

    def gain(seen: int) -> Array:
        count = min(1 << seen.bit_length(), len(projection.weights))  # refreshed each time the sample doubles
        if count not in gains:
            gains[count] = _inverse(projection.gram_of(count) / count)
        return gains[count]

    return _approximate(projection, discount, gain)


def lspe(projection: Projection, discount: float) -> Array:
    """Yu and Bertsekas (2007): as the trajectory grows, r is refitted to FQ on all of it so far."""
    following, length = projection.successors, len(projection.weights)
    coefficients = np.zeros(len(projection.gram))
    for count in np.linspace(0, length, 5, dtype=int)[1:]:
        seen = np.arange(length) < count
        inverse = solve(projection.gram_of(count), np.eye(len(coefficients)))
        for _ in range(min(ceil((12 if count == length else 1) / (1 - discount)), 5000)):
            coefficients = inverse @ (projection.here @ (seen * following.apply(coefficients @ projection.there)))
    return coefficients


def _approximate(projection: Projection, discount: float, gain: Callable[[int], Array]) -> Array:
    """Stochastic approximation with falling steps, replaying the trajectory, and averaged over the last pass."""
    following, length = projection.successors, len(projection.weights)
    children = len(following.payoffs) // length
    blocks = []
    for start in range(0, length, _BLOCK):
        rows, columns = slice(start, start + _BLOCK), slice(start * children, (start + _BLOCK) * children)
        here = dense(projection.here[:, rows])
        weights = following.operator.data[columns].reshape(-1, children)
        blocks.append(
            (here, projection.there[:, columns].T, weights, following.payoffs[columns], following.flows[rows])
        )
    coefficients, total = np.zeros(len(projection.gram)), 0.0
    directions: dict[int, tuple[Array, float]] = {}
    for number in range(_PASSES * len(blocks)):
        here, there, weights, payoffs, flows = blocks[place := number % len(blocks)]
        if number < 2 * len(blocks):  # the gain has settled by the second pass
            direction = gain((number + 1) * _BLOCK) @ here
            directions[place] = direction, 1 / max(np.linalg.eigvalsh(here.T @ direction)[-1], 1e-300)
        direction, stable = directions[place]
        values = following.decision.value(payoffs, there @ coefficients)
        targets = flows + np.vecdot(weights, values.reshape(weights.shape))
        step = min(_FORGETTING / ((1 - discount) * (number + 1) * _BLOCK), stable)
        coefficients = coefficients + step * (direction @ (targets - coefficients @ here))
        total = total + coefficients * (number >= (_PASSES - 1) * len(blocks))
    return np.asarray(total) / len(blocks)


def _inverse(gram: Array) -> Array:
    return solve(gram + _STEADYING * np.diag(gram.diagonal() + np.median(gram.diagonal())), np.eye(len(gram)))


ITERATIONS = {"td": temporal_difference, "kalman": kalman, "lspe": lspe}
