"""The caller's own paths: samples of a process whose law is unknown."""

from dataclasses import dataclass

import numpy as np

from stopwise import spec
from stopwise.arrays import Array
from stopwise.market.clock import SAME_TIME, Clock
from stopwise.market.curves import Accrual, rate_curve
from stopwise.market.shifts import RiskFactor
from stopwise.models.capabilities import (
    Exact,
    GivenPaths,
)
from stopwise.models.protocol import Lines, Moved, Transition
from stopwise.spec import invalid
from stopwise.spec.base import MAX_ASSETS


@dataclass(frozen=True)
class Replay(Transition):
    """Looks up where each path went."""

    spots: Array
    discount: float

    def apply(self, factors: Array, shocks: Array) -> Moved:
        spots = self.spots[factors[-1, :, 0].astype(int)].T[..., None]
        return Moved(np.concatenate([spots, factors[-1:]]), self.discount)


class Paths(Exact, GivenPaths):
    """Factors: the spots, and the index of the path."""

    drivers = 0
    positive = False

    def __init__(self, given: spec.Paths, clock: Clock) -> None:
        self.values: Array = given.values if given.values.ndim == 3 else given.values[..., None]
        self.times = np.array(clock.times(given.times, "/model/times"))
        self.count, dates, self.assets = self.values.shape
        if self.times[0] != 0 or np.any(np.diff(self.times) <= SAME_TIME):
            raise invalid("/model/times", "The times must start at 0 and rise")
        if dates != len(self.times):
            raise invalid("/model/values", f"Each path has {dates} values, but there are {len(self.times)} times")
        if self.assets > MAX_ASSETS:
            raise invalid("/model/values", f"There are {self.assets} assets, and the limit is {MAX_ASSETS}")
        if (elsewhere := np.flatnonzero((self.values[:, 0] != self.values[0, 0]).any(1))).size:
            raise invalid("/model/values", f"All paths must start from today's spot, and path {elsewhere[0]} does not")
        self.rate = rate_curve(given.rate, clock, "/model/rate")
        self.start = np.append(self.values[0, 0], 0)

    def transition(self, start: float, end: float, horizon: float) -> Transition:
        return Replay(self.values[:, np.abs(self.times - end).argmin()], self.discount(start, end))

    def curves(self) -> list[Accrual]:
        return [self.rate]

    def risk_factors(self) -> list[RiskFactor]:
        return []

    @property
    def hidden_factors(self) -> dict[str, int]:
        """A path's index would tell its future."""
        return {}

    def log_moments(self, years: float) -> tuple[Array, Array]:
        """The law is not known, so the assets count alike."""
        return np.zeros(self.assets), np.eye(self.assets)

    def starts(self, paths: Array) -> Array:
        return np.concatenate([self.values[paths, 0].T, paths[None]])[..., None]

    def lines(self, time: float, years: float, normals: Array) -> Lines:
        first = self.values[:, np.abs(self.times - time).argmin(), 0]
        low, high = np.quantile(first, [0.002, 0.998])
        axis = np.linspace(low, high, len(normals))
        factors = self.start[:, None] + (axis - self.start[0])
        factors[-1] = 0
        return {"S" if self.assets == 1 else "S[0], with all spots moved by the same amount": (axis, factors)}

    def check_dates(self, times: list[float]) -> None:
        for time in times:
            if np.abs(self.times - time).min() > SAME_TIME:
                raise invalid("/model/times", f"The contract has a date at {time:.10g}, which is not among these times")
