"""Many short transitions taken as one, for a contract that only watches the spots' extremes on the dates between."""

from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np

from stopwise.arrays import Array, Value, times
from stopwise.models.protocol import Model, Moved, Transition


class Stretch(Transition):
    """Its first normals give the Brownian increment over the whole, and the `extra` ones the bridge between its ends.

    A model may have a faster one, which takes all the parts in one pass.
    """

    own_children = False

    def __init__(self, model: Model, parts: Sequence[Transition], years: Sequence[float]) -> None:
        self.parts, self.years, self.assets, self.drivers = parts, np.array(years), model.assets, model.drivers
        self.moves, self.extra = len(parts), (len(parts) - 1) * model.drivers

    def shocks(self, normals: Array) -> Array:
        by_part = self.by_part(normals).swapaxes(0, 1)
        return np.concatenate([part.shocks(each) for part, each in zip(self.parts, by_part, strict=True)])

    def apply(self, factors: Array, shocks: Array) -> Moved:
        discount: Value = 1.0
        likelihood: Value = 1.0
        lows: Value = np.inf
        highs: Value = -np.inf
        for number, (part, each) in enumerate(zip(self.parts, np.split(shocks, self.moves), strict=True)):
            if number:
                lows, highs = np.minimum(lows, factors[: self.assets]), np.maximum(highs, factors[: self.assets])
            factors, later, ratio, *_ = part.apply(factors, each)
            discount, likelihood = times(discount, later), times(likelihood, ratio)
        return Moved(factors, discount, likelihood, (lows, highs))

    def by_shape(self, normals: Array) -> Array:
        """[driver, shape, point]. Without the extra normals there is one shape, and the path is straight."""
        return normals.reshape(-1, self.drivers, normals[0].size).swapaxes(0, 1)

    def by_part(self, normals: Array) -> Array:
        """Independent normals [driver, part, ...]."""
        shaped = self.by_shape(normals)
        parts = self.shapes[:, : shaped.shape[1]].astype(normals.dtype) @ shaped
        return parts.reshape(self.drivers, self.moves, *normals.shape[1:])

    @cached_property
    def shapes(self) -> Array:
        return _shapes(tuple(self.years.round(14).tolist()))


@lru_cache(maxsize=256)
def _shapes(years: tuple[float, ...]) -> Array:
    """[part, shape], orthogonal: the straight line, and then about the Brownian bridge's principal components."""
    ends = np.cumsum(years)
    cosines = np.cos(np.outer((ends - np.divide(years, 2)) / ends[-1], np.pi * np.arange(len(years))))
    shapes, triangle = np.linalg.qr(cosines * np.sqrt(years)[:, None])
    return shapes * np.copysign(1, triangle.diagonal())
