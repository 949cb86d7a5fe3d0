"""A commodity's spot around today's forward curve: ln S = ln F(t) + ΣX - ½ Var ΣX, simulated exactly.

The X are Ornstein-Uhlenbeck processes that start at 0, dX = -reversion X dt + volatility dW. Those with one reversion
add up to one such process, so they share a factor. The state is the spot, and exp(X) for every X but the fastest:
values are nearly linear in those, which suits a fit.
"""

from bisect import bisect_right
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from itertools import pairwise
from math import expm1, log

import numpy as np
from scipy.special import exprel

from stopwise import spec
from stopwise.arrays import Array, column, mix
from stopwise.market.clock import SAME_TIME, Clock
from stopwise.market.curves import Accrual, rate_curve
from stopwise.market.lists import each
from stopwise.market.shifts import RiskFactor, risk_factors
from stopwise.models.capabilities import Exact, Forwards, Sampled
from stopwise.models.diffusion import LOG, Coefficients, Diffusion
from stopwise.models.inputs import correlation_matrix
from stopwise.models.protocol import Lines, Moved, Transition
from stopwise.spec import invalid


@dataclass(frozen=True)
class Reversions(Transition):
    """In the coordinates ΣX and the slower X: y -> decay y + root Z. `logs` are ln S less ΣX, before and after."""

    decay: Array
    root: Array
    logs: tuple[float, float]
    discount: float
    key: bytes = b""

    def shocks(self, normals: Array) -> Array:
        return mix(self.root, normals) if len(normals) else np.zeros((1, *normals.shape[1:]), normals.dtype)

    def apply(self, factors: Array, shocks: Array) -> Moved:
        coordinates = np.log(factors)
        coordinates[0] -= self.logs[0]
        moved = mix(self.decay, coordinates) + shocks
        moved[0] += self.logs[1]
        return Moved(np.exp(moved), self.discount)


class ForwardCurve(Exact, Sampled, Diffusion, Forwards):
    positive = seasonal = True

    def __init__(self, given: spec.ForwardCurve, clock: Clock) -> None:
        self.given, self.rate, self.age = given, rate_curve(given.rate, clock, "/model/rate"), 0.0
        self.times, self.values = _forwards(given.forwards, clock), given.forwards.values
        self.count = max(len(value) if isinstance(value, list) else 1 for value in (given.reversion, given.volatility))
        reversions, volatilities = (
            np.array([value for value, _ in each(getattr(given, name), self.count, f"/model/{name}", "factors")])
            for name in ("reversion", "volatility")
        )
        self.reversion = np.unique(reversions)[::-1]
        loadings = (self.reversion[:, None] == reversions) * volatilities
        self.covariance = loadings @ correlation_matrix(given.correlation, self.count) @ loadings.T
        """Of the factors' shocks, per year."""
        factors = len(self.reversion)
        self.start, self.drivers = np.append(self.forward(0.0), np.ones(factors - 1)), factors * bool(loadings.any())
        self.scales = (LOG,) * factors
        self.jump_times = tuple(time for time in self.times if time > 0)
        self._to_sum = np.eye(factors)
        self._to_sum[0] = 1
        self._speeds = self.reversion[:, None] + self.reversion
        self._terms = list(zip(self.covariance.ravel().tolist(), self._speeds.ravel().tolist(), strict=True))

    def forward(self, time: float) -> float:
        return self.values[self.forward_index(time)]

    def forward_index(self, time: float) -> int:
        return max(bisect_right(self.times, time + SAME_TIME) - 1, 0)

    def forward_factors(self, times: Sequence[float]) -> Array:
        factors = np.ones((self.factors, len(times)))
        factors[0] = [*map(self.forward, times)]
        return factors

    def started_earlier(self, years: float) -> "ForwardCurve":
        earlier = copy(self)
        earlier.age = years
        return earlier

    def transition(self, start: float, end: float, horizon: float) -> Transition:
        years = end - start
        decay = self._to_sum * np.exp(-self.reversion * years) @ (2 * np.eye(self.factors) - self._to_sum)
        root, logs = self._root(years), (self._log(start), self._log(end))
        return Reversions(decay, root, logs, self.discount(start, end), root.round(14).tobytes())

    def curves(self) -> list[Accrual]:
        return [self.rate]

    def risk_factors(self) -> list[RiskFactor]:
        path, pillars = ("model", "forwards"), enumerate(zip(self.given.forwards.times, self.values, strict=True))
        return [
            *(
                RiskFactor("forward_deltas", f"forward at {time}", level, path, node=("values", place), pillar=time)
                for place, (time, level) in pillars
            ),
            *risk_factors("vega", "volatility", self.given.volatility, self.count),
            *risk_factors("rho", "rate", self.given.rate),
        ]

    def scatter(self, normals: Array, years: float) -> Array:
        moves = mix(self._root(years), normals) if len(normals) else np.zeros((self.factors, *normals.shape[1:]))
        return column(self.start, moves) * np.exp(moves)

    def log_moments(self, years: float) -> tuple[Array, Array]:
        variance = self._variance(years) / years
        return np.array([-variance / 2]), np.array([[variance]])

    def lines(self, time: float, years: float, normals: Array) -> Lines:
        factors = self.forward_factors([time]).repeat(len(normals), axis=1)
        factors[0] *= np.exp(max(self._variance(years), 1e-4 * years) ** 0.5 * normals)
        return {"S" if self.factors == 1 else "S, with the slower factors at 0": (factors[0], factors)}

    def origin(self, time: float) -> Array:
        origin = np.zeros(self.factors)
        origin[0] = self._log(time) - log(self.start[0])
        return origin

    def coefficients(self, start: float, end: float, coordinates: Sequence[Array]) -> Coefficients:
        (fastest, *speeds), (total, *slower) = self.reversion.tolist(), coordinates
        drifts = [-speed * factor for speed, factor in zip(speeds, slower, strict=True)]
        drift = -fastest * (total - log(self.start[0]) - sum(slower)) + sum(drifts)
        return Coefficients([drift, *drifts], (self._to_sum @ self.covariance @ self._to_sum.T).tolist())

    def envelope(self, time: float, deviations: float) -> tuple[Array, Array]:
        mean = np.log(self.start)
        reach = deviations * np.sqrt(np.maximum(self._covariance(time).diagonal(), 0))
        return mean - reach, mean + reach

    def _covariance(self, years: float) -> Array:
        """Of ΣX and the slower X, after so many years."""
        return self._to_sum @ (self.covariance * years * exprel(-self._speeds * years)) @ self._to_sum.T

    def _root(self, years: float) -> Array:
        """Lower triangular, so that the first normal alone moves the spot."""
        values, vectors = np.linalg.eigh(self._covariance(years))
        upper = np.linalg.qr((vectors * np.sqrt(np.maximum(values, 0))).T).R
        return upper.T * np.where(upper.diagonal() < 0, -1, 1)

    def _variance(self, years: float) -> float:
        """Var ΣX."""
        return max(sum(each * (-expm1(-speed * years) / speed if speed else years) for each, speed in self._terms), 0)

    def _log(self, time: float) -> float:
        """ln S - ΣX. Today's spot is known."""
        return log(self.forward(time)) - (self._variance(time + self.age) / 2 if time > 0 else 0.0)


def _forwards(given: spec.Forwards, clock: Clock) -> list[float]:
    pointer = "/model/forwards"
    if len(given.values) != len(given.times):
        raise invalid(pointer + "/values", f"There are {len(given.values)} values for {len(given.times)} times")
    times = clock.times(given.times, pointer + "/times")
    for index, (earlier, later) in enumerate(pairwise(times), 1):
        if later - earlier <= SAME_TIME:
            raise invalid(f"{pointer}/times/{index}", "The times must rise")
    return times
