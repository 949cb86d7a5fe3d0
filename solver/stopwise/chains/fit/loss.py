"""What it costs to miss quotes, and the cheapest step where the misses are linear in the unknowns.

A miss z is measured from the mid, in half-spreads, so a quote is met if |z| <= 1. Each quote has

- a pull towards its mid, √(1 + z²), which grows only in proportion to a large miss;
- a wall just inside its bid and its ask, which is steep at first and then grows only as a log. So it is cheaper to
  give up one stale quote than to move several good ones.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dposv

from stopwise.arrays import Array

CONVERGED = 0.02
"""A gain too small to pursue: that of one quote's pull, over a fifth of its half-spread."""
_MOST_ITERATIONS = 20
"""Of reweighted least squares, within one step."""
_SHARES = 2.0 ** np.arange(2, -9, -1)
"""Of a step, to choose among."""


@dataclass(frozen=True)
class Loss:
    pulls: Array
    walls: Array
    bid: Array
    """Whether each has a bid that a price could fall below."""
    margin: float
    """How far inside the bid and the ask the walls start."""

    def excess(self, misses: Array, margin: float) -> Array:
        """How far each is beyond a wall that starts so far inside."""
        return np.maximum(np.where(self.bid, np.abs(misses), misses) - (1 - margin), 0)

    def __call__(self, misses: Array) -> Array:
        beyond = self.excess(misses, self.margin) / self.margin
        return np.sqrt(1 + misses**2) @ self.pulls + np.log1p(beyond**2) @ self.walls / 2

    def step(self, misses: Array, jacobian: Array, prior: Array, offset: Array) -> tuple[Array, float]:
        """The change of the unknowns that minimises this plus ½ offset · prior · offset, and what it saves.

        By iteratively reweighted least squares, each with a line search.
        """
        start, loss, total = offset, float(self(misses)), 0.0
        for _ in range(_MOST_ITERATIONS):
            excess, pulls, drawn = self.excess(misses, self.margin), self.pulls / np.sqrt(1 + misses**2), prior @ offset
            walls = (excess > 0) * self.walls / (self.margin**2 + excess**2)
            gradient = (pulls * misses + walls * np.copysign(excess, misses)) @ jacobian + drawn
            step = -dposv((jacobian.T * (pulls + walls)) @ jacobian + prior, gradient)[1]
            trials = misses + _SHARES[:, None] * (jacobian @ step)
            losses = self(trials)
            gains = loss - losses - _SHARES * (step @ drawn + _SHARES * (step @ prior @ step) / 2)
            if not gains[best := gains.argmax()] > 0:
                break
            offset, misses, loss, total = offset + _SHARES[best] * step, trials[best], losses[best], total + gains[best]
            # A short step has met a wall, and the next will follow it.
            if gains[best] < max(CONVERGED / 4, total / 100) and _SHARES[best] >= 0.25:
                break
        return offset - start, total
