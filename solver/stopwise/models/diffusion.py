"""A model's generator, which is what a grid needs of it.

Each factor has a coordinate: the factor or its logarithm, less the model's `origin`. In those,

    A V = Σ drift_i ∂_i V + ½ Σ covariance_ij ∂_i ∂_j V - Σ rate_i V + intensity (E V(x + jump) - V).
"""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from stopwise.arrays import Array, Value
from stopwise.market.curves import ZERO
from stopwise.models.protocol import Model

Scale = Literal["linear", "log", "variance"]
"""A `variance` is linear too, but never below 0, and moves with its square root."""
LINEAR: Scale = "linear"
LOG: Scale = "log"


class Coefficients(NamedTuple):
    """Per year, by coordinate. Each is a number, or an array shaped like the coordinates that it depends on."""

    drift: Sequence[Value]
    covariance: Sequence[Sequence[Value]]
    rates: Sequence[Value] = ()
    """Each coordinate's part of the short rate, beyond what `accrued_rate` has."""


class Jumps(NamedTuple):
    """Normal jumps of the first coordinate, which is a logarithm."""

    intensity: float
    mean: float
    deviation: float


class Diffusion(Model):
    """A model whose factors follow a diffusion, perhaps with jumps, whose generator it can give."""

    scales: tuple[Scale, ...]
    jumps: Jumps | None = None
    uniform: bool = False
    """Whether the coefficients are the same at all coordinates, so that a grid may be rotated."""
    steady: bool = True
    """Whether the coefficients change with time only at `turns`."""
    steady_trend: bool = False
    """Whether the same holds as seen from a grid that follows the `trend`."""
    looks_ahead: bool = False
    """Whether it is calibrated, so that a curve's later pillars can move its earlier coefficients."""
    seasonal: bool = False
    """Whether the `origin` moves the spots, so that one node is another price on each date."""

    @abstractmethod
    def coefficients(self, start: float, end: float, coordinates: Sequence[Array]) -> Coefficients:
        """The generator's coefficients, averaged between two times."""

    def coefficients_by_step(self, times: Array, coordinates: Array) -> Array:
        """Of one factor, between each of some falling times and the next: [drift or variance or rate, node, step]."""
        table = np.zeros((3, len(coordinates), len(times) - 1))
        for step, (end, start) in enumerate(pairwise(times.tolist())):
            (drift,), ((variance,),), rates = self.coefficients(start, end, [coordinates])
            table[0, :, step], table[1, :, step], table[2, :, step] = drift, variance, sum(rates)
        return table

    @cached_property
    def turns(self) -> list[float]:
        """The times at which steady coefficients may change, in order."""
        return self.pillars

    @abstractmethod
    def envelope(self, time: float, deviations: float) -> tuple[Array, Array]:
        """The coordinates below and above which lie about the tails of a normal law beyond so many deviations.

        With 0 it is their mean. Discrete dividends are left out. It sets a grid's extent, which is then checked.
        """

    def trend(self, time: float) -> Array:
        """How far the coordinates have drifted by then, for a grid that moves with them."""
        return self.envelope(time, 0)[0] - self.envelope(0.0, 0)[0]

    @property
    def trend_turns(self) -> list[float]:
        """The times at which the trend may turn back, in order."""
        return []

    def origin(self, time: float) -> Value:
        """What is added to the coordinates to give the factors, or their logarithms."""
        return 0.0

    def origins(self, times: Array) -> Array:
        """`origin` at many times: [factor, time]."""
        return np.array([*map(self.origin, times.tolist())]).T + np.zeros((self.factors, 1))

    def deferrals(self, times: Array, paid_at: Array, coordinates: Array) -> Array:
        """`deferred` for many pairs of times, at coordinates [factor, point]: [pair, point or 1]."""
        curve = self.discounting
        return np.exp(curve.at(times) - curve.at(paid_at))[:, None]

    def accrued_rate(self, time: float) -> float:
        """The part of the discount rate that is the same at all coordinates, integrated from today."""
        return self.accrued_rates(np.array([time])).item()

    def accrued_rates(self, times: Array) -> Array:
        return self.rate.at(times) if self.spread is ZERO else self.rate.at(times) + self.spread.at(times)
