"""What a model gives the algorithms, which never ask which model they have."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from math import exp

import numpy as np

from stopwise.arrays import Array, Value
from stopwise.contracts.expressions.tree import Node, leaf
from stopwise.market.curves import Accrual
from stopwise.spec import invalid

Draw = Callable[[int, float], tuple[Array, Array]]
"""Given a dimension and a share of the usual size, a rule's normals [dimension, block, child] and weights."""
Lines = dict[str, tuple[Array, Array]]
"""By the name of a quantity: its rising values, and the factors [factor, point] that go with them."""


class Transition(ABC):
    """The move of the model's factors from one time to a later one."""

    key: Hashable = None
    """Transitions with the same key make the same shocks, which are then computed once."""

    def shocks(self, normals: Array) -> Array:
        """The part of the move that does not depend on the state, from the model's `drivers` standard normals."""
        return normals

    @abstractmethod
    def apply(self, factors: Array, shocks: Array) -> tuple[Array, Value]:
        """The new factors, and the deflator: the discount factor, times a likelihood ratio if the move is tilted."""

    def children(self, draw: Draw, drivers: int) -> tuple[Array, Array]:
        """Shocks and weights that average any function of the move without bias."""
        normals, weights = draw(drivers, 1.0)
        return self.shocks(normals), weights


@dataclass(frozen=True)
class Measure:
    """Weighted states that stand for an invariant measure."""

    factors: Array
    weights: Array
    name: str
    cut_off: bool = False
    """Whether it is an infinite measure, cut off to the window that the states span."""


class Model(ABC):
    """A Markov process under the pricing measure. Its first `assets` factors are the spots."""

    start: Array
    """Today's factors."""
    rate: Accrual
    assets: int = 1
    drivers: int
    """Standard normals per transition; 0 if nothing is random."""
    positive: bool = True
    """Whether the spots move in proportion to themselves, and so stay at or above 0."""
    longest_step: float | None = None
    """For a scheme with time-step bias: the years that the coarsest grid may step at once."""
    continuous: bool = True
    """Whether the model is defined between dates, as American exercise needs."""
    nanoseconds: float = 0.0
    """Roughly what one child's move costs, beyond a multiplication for each factor."""
    states: int = 0
    """For a model with finitely many states, how many. Its one hidden feature is then their index."""
    dividend_times: tuple[float, ...] = ()
    """When the spots go ex-dividend."""
    proportional_dividends: bool = True
    """Whether every dividend takes the same share of every spot."""

    @property
    def factors(self) -> int:
        return len(self.start)

    @abstractmethod
    def transition(self, start: float, end: float, horizon: float) -> Transition:
        """The move between two times. Rare moves should show on paths that last `horizon` years."""

    @abstractmethod
    def scatter(self, normals: Array, years: float) -> Array:
        """Factors around today's, about as spread out as after so many years. Training paths start there."""

    def scatter_weights(self, normals: Array, years: float) -> Array:
        """How much each of those points matters, where some lie further out than paths often get."""
        return np.ones(normals.shape[1])

    def cut_finer(self, substeps: int, drivers: int) -> "Model":
        """For a scheme with time-step bias: the model that takes each step in so many, from this many normals.

        The added normals shape the path within a step. With the others the same, the two models move nearly alike.
        """
        return self

    def ex_dividend(self, time: float, factors: Array) -> Array:
        """The factors just after one of the `dividend_times`."""
        return factors

    def spots(self, state: Array) -> Array:
        return state[: self.assets]

    def bond(self, time: float, maturity: Value, state: Array) -> Value:
        """The value at `time` of 1 paid at `maturity`."""
        accrued = np.vectorize(self.rate, otypes=[float])(np.nan_to_num(maturity))
        return np.exp(self.rate(time) - accrued + 0 * maturity).astype(state.dtype)

    def discount(self, start: float, end: float) -> float:
        return exp(-self.rate.between(start, end))

    def names(self) -> dict[str, Node]:
        """What expressions may read of the market."""
        return {"S": leaf("spot", "S", size=self.assets)}

    def hidden_features(self) -> list[Node]:
        """What the future depends on besides the spots."""
        return []

    def coming_variance(self, horizon: float) -> Node | None:
        """Where it is random: the expected variance of the one log spot, from now until the horizon."""
        return None

    def log_moments(self, years: float) -> tuple[Array, Array]:
        """Mean and covariance, per year, of the log returns of several assets. Features are ranked by them."""
        return np.zeros(self.assets), np.eye(self.assets)

    def deviations(self, years: float) -> Array:
        """About how far each spot moves in so many years, in currency units."""
        return self.start[: self.assets] * np.sqrt(np.diag(self.log_moments(years)[1]) * years)

    def check_dates(self, times: list[float]) -> None:  # noqa: B027  # most models take any date
        """Refuses dates on which the model is not defined."""

    def lines(self, time: float, years: float, normals: Array) -> Lines:
        """Lines through today's factors, to report exercise regions at `time` along.

        Their points lie the given numbers of standard deviations out, as those are after so many years.
        """
        drift, covariance = self.log_moments(years)
        moves = np.exp(drift.mean() * time + np.sqrt(max(np.diag(covariance).max(), 1e-4) * years) * normals)
        names = {"S[0], with all spots moved in proportion": self.assets, "S[0], with the other spots as today": 1}
        found: Lines = {}
        for name, moved in (names if self.assets > 1 else {"S": 1}).items():
            factors = np.repeat(self.start[:, None], len(normals), axis=1)
            factors[:moved] *= moves
            found[name] = factors[0], factors
        return found

    def invariant(self, uniforms: Array, years: float) -> Measure:
        """A sample of an invariant measure, from one uniform per factor, that covers so many years of paths."""
        raise invalid("/contract/exercise/style", "This model changes with time, so it has no perpetual contracts")

    def growth_rate(self, power: float) -> float:
        """The long-run rate per year at which the fastest E[S^power] grows."""
        return 0.0


def require_flat(curves: dict[str, list[Accrual]]) -> None:
    for name, group in curves.items():
        if not all(curve.flat for curve in group):
            raise invalid(f"/model/{name}", f"A perpetual contract needs a {name} that does not change with time")


def lebesgue(uniforms: Array, spots: Array, drift: Array, variance: Array, years: float) -> Measure:
    """Lebesgue measure in the log spots, which independent increments leave invariant, cut off to a window."""
    reach = np.maximum(3 * np.sqrt(variance * years), 0.1)
    low = (spots * np.exp(np.maximum(np.minimum(drift * years, 0) - reach, -30)))[:, None, None]
    high = (spots * np.exp(np.minimum(np.maximum(drift * years, 0) + reach, 30)))[:, None, None]
    return Measure(
        low * (high / low) ** uniforms,
        np.ones(uniforms.shape[1]),
        f"Lebesgue measure in ln S, cut off to [{low.min():.4g}, {high.max():.4g}]",
        cut_off=True,
    )
