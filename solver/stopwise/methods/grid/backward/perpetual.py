"""A perpetual contract's continuation value: the fixed point of Q = α P max(g, Q), by accelerated value iteration."""

from dataclasses import dataclass

import numpy as np

from stopwise.arrays import Array
from stopwise.problem.deal import Deal

_MOST_REMEMBERED, _MOST_VALUES = 30, 1 << 22
"""Anderson's method keeps this many iterates, or as many as hold this many numbers."""
_MOST_ITERATIONS = 3000
_SETTLED = 1e-3
"""The fixed point is found to this share of the tolerance."""


@dataclass(frozen=True)
class Anderson:
    """The latest images under the map, and how far it moved each iterate. Both are [iterate, node]."""

    images: Array
    moves: Array
    sizes: Array
    """Moves are measured in these: where values are large, only their relative errors reach today's."""
    today: int
    """The node nearest to today's market."""
    count: int = 0

    @staticmethod
    def of(image: Array, today: int, deal: Deal) -> "Anderson":
        sizes = np.maximum(np.abs(image) / max(deal.scale, abs(image[today])), 1)
        return Anderson(np.empty((0, len(image))), np.empty((0, len(image))), sizes, today)

    def after(self, iterate: Array, image: Array) -> "Anderson":
        kept = max(min(_MOST_REMEMBERED, _MOST_VALUES // len(image)), 3)
        images = np.concatenate([self.images, image[None]])
        moves = np.concatenate([self.moves, ((image - iterate) / self.sizes)[None]])
        return Anderson(images[-kept:], moves[-kept:], self.sizes, self.today, self.count + 1)

    def error(self, deal: Deal) -> float:
        """The map contracts by α, so an iterate that it moves by δ is within δ / (1 - α) of the fixed point."""
        return float(np.abs(self.moves[-1]).max()) / (1 - deal.model.discount(0, deal.horizon))

    def settled(self, deal: Deal) -> bool:
        wanted = _SETTLED * deal.tolerance(self.images[-1, self.today])
        return not self.error(deal) > wanted or self.count >= _MOST_ITERATIONS

    def next_iterate(self) -> Array:
        """The mix of the images whose moves cancel best."""
        changes = self.moves[1:] - self.moves[:-1]
        gram = changes @ changes.T
        diagonal = gram.ravel()[:: len(gram) + 1]
        diagonal += 1e-12 * diagonal + 1e-300  # moves that repeat would make it singular
        weights = np.linalg.solve(gram, changes @ self.moves[-1])
        return self.images[-1] - weights @ (self.images[1:] - self.images[:-1])
