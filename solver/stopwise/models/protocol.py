"""What every model gives the methods, which never ask which model they have."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from functools import cached_property
from math import exp
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from stopwise.arrays import Array, Value
from stopwise.market.clock import distinct
from stopwise.market.curves import ZERO, Accrual, combined
from stopwise.market.shifts import RiskFactor

Draw = Callable[[int, float], tuple[Array, Array]]
"""Given a dimension and a share of the usual size, a rule's normals [dimension, block, child] and weights."""
Lines = dict[str, tuple[Array, Array]]
"""By the name of a quantity: its rising values, and the factors [factor, point] that go with them."""


class Moved(NamedTuple):
    """Where a transition leads."""

    factors: Array
    discount: Value
    likelihood: Value = 1.0
    """The model's density over that of the shocks, where rare moves are drawn more often than they happen."""
    extremes: tuple[Value, ...] = ()
    """Of a `Stretch`: the lowest spots on its inner dates, and the highest."""
    jumped: Value = False
    """Where the path was not continuous."""


class Transition(ABC):
    """The move of the model's factors from one time to a later one."""

    key: Hashable = None
    """Transitions with the same key make the same shocks, which are then computed once."""
    moves: int = 1
    """How many it stands for."""
    extra: int = 0
    """How many normals `shocks` can take after the model's own. They only shape the path between the two times."""
    own_children: bool = True
    """Whether `children` sees to those too."""

    def shocks(self, normals: Array) -> Array:
        """The part of the move that does not depend on the state, from the model's `drivers` standard normals."""
        return normals

    def shocks_along(self, normals: Array, extras: Array) -> Array:
        """As `shocks`, with the `extra` normals in an array of their own."""
        return self.shocks(np.concatenate([normals, extras]) if len(extras) else normals)

    @abstractmethod
    def apply(self, factors: Array, shocks: Array) -> Moved:
        """Moves the factors [factor, path, child] by shocks from `shocks` or `children`."""

    def children(self, draw: Draw, drivers: int) -> tuple[Array, Array]:
        """Shocks and weights that average any function of the move without bias."""
        normals, weights = draw(drivers, 1.0)
        return self.shocks(normals), weights

    def for_parents(self, shocks: Array, blocks: Array) -> Value:
        """From the children's shocks [..., block, child] and each parent's block, the shocks that `apply` takes."""
        return shocks.take(blocks, axis=1)


class Model(ABC):
    """A Markov process under the pricing measure. Its first `assets` factors are the spots.

    Every model is either `Exact` or `TimeStepped`. Those, and all that only some models have, are in capabilities.py.
    """

    start: Array
    """Today's factors."""
    rate: Accrual
    spread: Accrual = ZERO
    """Added to the rate in discounting the contract's flows. No drift and no `bond` has it."""
    assets: int = 1
    drivers: int
    """Standard normals per transition; 0 if nothing is random."""
    positive: bool
    """Whether the spots move in proportion to themselves, and so stay at or above 0."""
    observables: Mapping[str, int] = MappingProxyType({})
    """The factors besides the spots that expressions may read: the row of each, by its name."""
    dividend_times: tuple[float, ...] = ()
    """When the spots go ex-dividend."""
    jump_times: tuple[float, ...] = ()
    """When the spots jump by a ratio that is known today, in order. Transitions include these jumps."""

    @abstractmethod
    def transition(self, start: float, end: float, horizon: float) -> Transition:
        """The move between two times. Rare moves should show on paths that last `horizon` years."""

    @property
    @abstractmethod
    def longest_step(self) -> float | None:
        """The years that the coarsest time grid may step at once; None if steps of any length are exact."""

    @abstractmethod
    def curves(self) -> list[Accrual]:
        """Every term structure that the model reads. A surface is stood for by its variance at the money."""

    @abstractmethod
    def risk_factors(self) -> list[RiskFactor]:
        """The inputs that Greeks and ladders shift: the spots, the volatilities and the rate curve."""

    @abstractmethod
    def log_moments(self, years: float) -> tuple[Array, Array]:
        """Roughly the mean and covariance, per year, of the spots' log returns. They set scales, never values."""

    @abstractmethod
    def lines(self, time: float, years: float, normals: Array) -> Lines:
        """Lines through today's factors, to report exercise regions at `time` along.

        Their points lie the given numbers of standard deviations out, as those are after so many years.
        """

    @cached_property
    def factors(self) -> int:
        return len(self.start)

    @property
    def hidden_factors(self) -> dict[str, int]:
        """What the future depends on besides the spots: the row of each, by its name."""
        return {f"factor {row}": row for row in range(self.assets, self.factors)}

    @property
    def pillars(self) -> list[float]:
        """The times at which any of the curves changes speed, in order."""
        return distinct([time for curve in (*self.curves(), self.spread) for time in curve.pillars])

    @property
    def breaks(self) -> list[float]:
        """The times that no step may cross, since a mean of the coefficients would give another law, in order."""
        return []

    def started_earlier(self, years: float) -> "Model":
        """For theta: the model that would have been fitted that long ago, to the same forward rates date by date."""
        return self

    def warnings(self) -> list[str]:
        """Of inputs that are valid but probably not what was meant, and of quotes that it does not meet."""
        return []

    def dividends_on(self, time: float) -> Any:
        """What falls at one of the `dividend_times`."""
        return ()

    def spots(self, state: Array) -> Array:
        return state[: self.assets]

    def deviations(self, years: float) -> Array:
        """About how far each spot moves in so many years, in currency units."""
        return self.start[: self.assets] * np.sqrt(np.diag(self.log_moments(years)[1]) * years)

    def bond(self, time: Value, maturity: Value, state: Array) -> Value:
        """The value at `time` of 1 paid at `maturity`. A `Diffusion` also takes times that differ by point."""
        bonds = np.exp(self.rate.at(time) - self.rate.at(maturity))
        return bonds.astype(state.dtype) if bonds.ndim else float(bonds)

    @property
    def known_rates(self) -> Accrual | None:
        """The zero curve, where rates are not random."""
        return self.rate

    @property
    def discounting(self) -> Accrual:
        """Today's curve for the contract's flows."""
        return self.rate if self.spread is ZERO else combined((1, self.rate), (1, self.spread))

    def discount(self, start: float, end: float) -> float:
        """Of the contract's flows, on today's curve."""
        return exp(-self.rate.between(start, end) - self.spread.between(start, end))

    def deferred(self, time: Value, paid_at: Value, state: Array) -> Value:
        """The value at `time` of 1 that the contract pays at `paid_at`."""
        bond = self.bond(time, paid_at, state)
        if self.spread is ZERO:
            return bond
        spread = np.exp(self.spread.at(time) - self.spread.at(paid_at))
        return bond * (spread if spread.ndim else float(spread))
