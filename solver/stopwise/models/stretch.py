"""Many short transitions taken as one, for a contract that only watches the spots' extremes on the dates between."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from stopwise.arrays import Array, Value, times
from stopwise.models.protocol import Model, Moved, Transition


class Stretch(Transition):
    """The first normals give the Brownian increment over the stretch, and the `extra` ones the bridge between its ends.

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

    def by_part(self, normals: Array) -> Array:
        """Independent normals [driver, part, ...]. Without the extra normals, the path is straight."""
        shaped = normals.reshape(-1, self.drivers, normals[0].size).swapaxes(0, 1)
        parts = self._shapes[:, : shaped.shape[1]].astype(normals.dtype) @ shaped
        return parts.reshape(self.drivers, self.moves, *normals.shape[1:])

    @cached_property
    def bridge(self) -> Array:
        """The Brownian bridge, date by date, as the rows a, b and c.

        Let r be the slope of the straight line to the end, which starts as the first normal over √(all the years).
        With its own extra normal x, a part has the normal a r + b x, and takes c x off r.
        """
        before = self.years[::-1].cumsum()[::-1]  # the years that are left
        after = np.append(before[1:], 0)
        turns = np.sqrt(self.years[:-1] / (before * after)[:-1])
        return np.array([np.sqrt(self.years), np.sqrt(after / before), np.append(turns, 0)])

    @cached_property
    def _shapes(self) -> Array:
        """How the normals share out among the parts, as an orthogonal matrix [part, normal]."""
        along, own, turns = self.bridge
        slopes = np.tril(np.outer(along, np.append(self.years.sum() ** -0.5, -turns[:-1])))
        return slopes + np.diag(own[:-1], 1)
