"""A commodity's spot around today's forward curve: ln S = ln F(t) + ΣX - ½ Var ΣX, simulated exactly.

The X are Ornstein-Uhlenbeck processes that start at 0, dX = -reversion X dt + volatility dW. Those with one reversion
add up to one such process, so they share a factor. The state is the spot, and exp(X) for every X but the fastest:
values are nearly linear in those, which suits a fit.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from math import inf, log

import numpy as np
from scipy.special import exprel

from stopwise import spec
from stopwise.arrays import Array, column, mix
from stopwise.market.clock import SAME_TIME, Clock, distinct
from stopwise.market.curves import Accrual, rate_curve, volatility_steps
from stopwise.market.lists import each
from stopwise.market.shifts import RiskFactor, risk_factors
from stopwise.market.steps import step_at, step_times
from stopwise.models.capabilities import Exact, Forwards, Sampled
from stopwise.models.diffusion import LOG, Coefficients, Diffusion
from stopwise.models.inputs import correlation_matrix
from stopwise.models.protocol import Lines, Moved, Transition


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
        self.times, self.values = step_times(given.forwards, clock, "/model/forwards"), given.forwards.values
        self.count = max(len(value) if isinstance(value, list) else 1 for value in (given.reversion, given.volatility))
        reversions = np.array([value for value, _ in each(given.reversion, self.count, "/model/reversion", "factors")])
        volatilities: list[tuple[float | spec.Curve, str]]
        volatilities = each(given.volatility, self.count, "/model/volatility", "factors")
        steps = [volatility_steps(value, clock, pointer) for value, pointer in volatilities]
        self._changes = distinct([time for own in steps for time in [*own][:-1]])
        self._edges = [-inf, *self._changes, inf]
        seasons = [[_step_before(own, end) for own in steps] for end in self._edges[1:]]
        self.reversion = np.unique(reversions)[::-1]
        loadings = (self.reversion[:, None] == reversions) * np.array(seasons)[:, None]
        self._covariances = loadings @ correlation_matrix(given.correlation, self.count) @ loadings.swapaxes(1, 2)
        """Of the factors' shocks, per year, between each edge and the next."""
        factors = len(self.reversion)
        self.start, self.drivers = np.append(self.forward(0.0), np.ones(factors - 1)), factors * bool(loadings.any())
        self.scales = (LOG,) * factors
        self.jump_times = tuple(time for time in self.times if time > 0)
        self._to_sum = np.eye(factors)
        self._to_sum[0] = 1
        self._speeds = self.reversion[:, None] + self.reversion
        self._variances: dict[tuple[float, float], float] = {}

    def forward(self, time: float) -> float:
        return self.values[step_at(self.times, time)]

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
        root, logs = self._root(start, end), (self._log(start), self._log(end))
        return Reversions(decay, root, logs, self.discount(start, end), root.round(14).tobytes())

    @property
    def breaks(self) -> list[float]:
        """With mean reversion it matters when variance arrives, so a mean volatility across a step will not do."""
        return self._changes

    @cached_property
    def turns(self) -> list[float]:
        return distinct([*self.pillars, *self._changes])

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
        moves = mix(self._root(0.0, years), normals) if len(normals) else np.zeros((self.factors, *normals.shape[1:]))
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
        covariances, years, _ = zip(*self._seasons(start, max(end, start + SAME_TIME)), strict=True)
        covariance = np.average(covariances, 0, years) if len(years) > 1 else covariances[0]
        return Coefficients([drift, *drifts], (self._to_sum @ covariance @ self._to_sum.T).tolist())

    def envelope(self, time: float, deviations: float) -> tuple[Array, Array]:
        """The widest that the law has been by then, since it narrows again in a calm season."""
        mean, ends = np.log(self.start), [*(change for change in self._changes if change < time), time]
        variances = np.max([self._covariance(0.0, end).diagonal() for end in ends], 0)
        reach = deviations * np.sqrt(np.maximum(variances, 0))
        return mean - reach, mean + reach

    def _seasons(self, start: float, end: float) -> Iterator[tuple[Array, float, float]]:
        """Between two times: each covariance of the shocks, the years that it holds, and the years from its end on."""
        for season in range(bisect_right(self._changes, start), bisect_left(self._changes, end) + 1):
            opens, closes = max(self._edges[season], start), min(self._edges[season + 1], end)
            yield self._covariances[season], closes - opens, end - closes

    def _covariance(self, start: float, end: float) -> Array:
        """Of ΣX and the slower X at the end, given their values at the start."""
        total = np.zeros_like(self._speeds)
        for covariance, years, since in self._seasons(start, end):
            total += covariance * years * exprel(-self._speeds * years) * np.exp(-self._speeds * since)
        return self._to_sum @ total @ self._to_sum.T

    def _root(self, start: float, end: float) -> Array:
        """Lower triangular, so that the first normal alone moves the spot."""
        values, vectors = np.linalg.eigh(self._covariance(start, end))
        upper = np.linalg.qr((vectors * np.sqrt(np.maximum(values, 0))).T).R
        return upper.T * np.where(upper.diagonal() < 0, -1, 1)

    def _variance(self, time: float) -> float:
        """Var ΣX, since the model was fitted."""
        if (key := (self.age, time)) not in self._variances:
            self._variances[key] = max(self._covariance(-self.age, time)[0, 0].item(), 0.0)
        return self._variances[key]

    def _log(self, time: float) -> float:
        """ln S - ΣX. Today's spot is known."""
        return log(self.forward(time)) - (self._variance(time) / 2 if time > 0 else 0.0)


def _step_before(steps: dict[float, float], time: float) -> float:
    """The volatility just before this time."""
    return next((value for end, value in steps.items() if end > time - SAME_TIME), [*steps.values()][-1])
