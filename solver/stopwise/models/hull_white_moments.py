"""The means and covariances of Hull-White's factors, whose volatilities are step functions of time.

Each is carried across one stretch of constant volatilities at a time. There Σ_ij = ρ_ij σ_i σ_j is constant, and
B_i(h) = (1 - exp(-a_i h)) / a_i.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from math import inf

import numpy as np
from scipy.special import exprel

from stopwise.arrays import Array, Value
from stopwise.market.clock import distinct
from stopwise.market.curves import Accrual

Mean = tuple[Array, float]
"""E x under the risk-neutral measure, and its sum integrated over time."""


@dataclass(eq=False)
class Moments:
    reversion: Array
    steps: list[dict[float, float]]
    """Each factor's volatilities, by the time up to which each holds."""
    correlation: Array
    age: float = 0.0
    """The years from when the model was fitted to the curve, with x = y = 0, until time 0."""

    def __post_init__(self) -> None:
        self.starts = distinct([-self.age, *(time for each in self.steps for time in list(each)[:-1])])
        self._covariances: dict[float, Array] = {}
        self._means: dict[float, Mean] = {}

    @cached_property
    def vanishes(self) -> bool:
        return not any(value for each in self.steps for value in each.values())

    def covariance(self, time: float) -> Array:
        """y(t)."""
        if time not in self._covariances:
            stretch = self._stretch(time)
            years = time - self.starts[stretch]
            self._covariances[time] = self._covariance_after(self._opening_covariances[stretch], stretch, years)
        return self._covariances[time]

    def covariances(self, times: Array) -> Array:
        """y(t) at many times."""
        starts, _, openings = self._by_stretch
        stretches = starts[1:].searchsorted(times, "right")
        return self._covariance_after(openings[stretches], stretches, (times - starts[stretches])[..., None, None])

    def step_covariance(self, start: float, end: float) -> Array:
        """Of the factors at `end`, given them at `start`."""
        covariance = self._opening_covariances[0]
        for stretch, years in self._pieces(start, end):
            covariance = self._covariance_after(covariance, stretch, years)
        return covariance

    def widest_variances(self, time: float) -> Array:
        """The largest that each factor has had so far. After a step down in volatility, they shrink."""
        return np.maximum(self.covariance(time).diagonal(), self._widest[self._stretch(time)])

    def mean(self, time: float) -> Mean:
        if time not in self._means:
            means, accrued = self.means(np.array([time], float))
            self._means[time] = means[0], accrued.item()
        return self._means[time]

    def means(self, times: Array) -> tuple[Array, Array]:
        """`mean` at many times: [time, factor] and [time]."""
        from stopwise.models.hull_white_kernel import means  # loads Numba

        found = means(self.reversion, *self._by_stretch, times)
        return found[:, :-1], found[:, -1]

    def mean_speed(self, start: float, end: float) -> Array:
        """The average of Σ between two times."""
        pieces = list(self._pieces(start, end))
        if len(pieces) == 1:
            return self._speeds[pieces[0][0]]
        return np.sum([self._speeds[stretch] * years for stretch, years in pieces], axis=0) / (end - start)

    def total_variances(self) -> Iterator[Accrual]:
        """∫ σ² dt, for each factor whose volatility has steps."""
        for each in (each for each in self.steps if len(each) > 1):
            times = (0.0, *each)
            parts = (each[end] ** 2 * (end - start) for start, end in pairwise(times))
            yield Accrual(times, (0.0, *accumulate(parts)))

    def _stretch(self, time: float) -> int:
        """The index of the one that runs on from this time."""
        return bisect_right(self.starts, time, 1) - 1

    def _pieces(self, start: float, end: float) -> Iterator[tuple[int, float]]:
        """The stretches between two times, each with the years spent in it."""
        first = self._stretch(start)
        times = [start, *self.starts[first + 1 : bisect_left(self.starts, end)], end]
        return enumerate((later - earlier for earlier, later in pairwise(times)), first)

    @cached_property
    def _speeds(self) -> Array:
        """Σ, as [stretch, factor, factor]."""
        middles = [(start + end) / 2 for start, end in pairwise([*self.starts, inf])]
        tables = [(list(each)[:-1], list(each.values())) for each in self.steps]
        volatilities = np.array([[values[bisect_left(ends, time)] for ends, values in tables] for time in middles])
        return volatilities[:, :, None] * self.correlation * volatilities[:, None, :]

    @cached_property
    def _opening_covariances(self) -> list[Array]:
        covariances = [np.zeros(self.correlation.shape)]
        for stretch, (start, end) in enumerate(pairwise(self.starts)):
            covariances.append(self._covariance_after(covariances[-1], stretch, end - start))
        return covariances

    @cached_property
    def _widest(self) -> list[Array]:
        return list(accumulate((each.diagonal() for each in self._opening_covariances), np.maximum))

    @cached_property
    def _by_stretch(self) -> tuple[Array, Array, Array]:
        return np.array(self.starts, float), self._speeds, np.array(self._opening_covariances)

    def _covariance_after(self, covariance: Array, stretch: int | Array, years: Value) -> Array:
        """y_ij becomes y_ij exp(-k h) + Σ_ij (1 - exp(-k h)) / k, with k = a_i + a_j."""
        exponent = (self.reversion[:, None] + self.reversion) * -years
        return covariance * np.exp(exponent) + self._speeds[stretch] * years * exprel(exponent)
