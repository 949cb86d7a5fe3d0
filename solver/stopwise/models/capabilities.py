"""What only some models have. A model inherits the ones that it offers, and a method asks with `isinstance`."""

from abc import abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stopwise.arrays import Array
from stopwise.market.curves import Accrual
from stopwise.market.swaps import Swap
from stopwise.models.inputs import Correlator
from stopwise.models.protocol import Lines, Model, Transition
from stopwise.models.stretch import Stretch
from stopwise.spec import SurfaceFit, invalid


class Exact(Model):
    """A model whose transitions have its own law, however long they are."""

    @property
    def longest_step(self) -> None:
        return None


class TimeStepped(Model):
    """A model whose transitions are a scheme with time-step bias, which is measured against a finer scheme."""

    @property
    @abstractmethod
    def longest_step(self) -> float: ...

    def longest_step_from(self, time: float) -> float:
        return self.longest_step

    @abstractmethod
    def cut_finer(self, substeps: int, most: int) -> Model:
        """The model that takes each step in so many, from as many normals as the `most` substeps need.

        The added normals shape the path within a step. With the others the same, the two models move nearly alike.
        """


class Sampled(Model):
    """A model that can start paths from any state, so fresh paths and one-step expectations can be drawn."""

    nanoseconds: float = 0.0
    """Roughly what one move costs, beyond a multiplication for each factor. It steers plans, and never an interval."""

    @abstractmethod
    def scatter(self, normals: Array, years: float) -> Array:
        """Factors around today's, about as spread out as after so many years. Training paths start there."""

    def scatter_weights(self, normals: Array, years: float) -> Array:
        """How much each of those points matters, where some lie further out than paths often get."""
        return np.ones(normals.shape[1])

    def bursts(self, years: float) -> Array:
        """Drifts [drift, normal], in deviations over so many years, to where a hidden factor's heavy tail leads."""
        return np.zeros((0, self.drivers))


class ProportionalSpots(Model):
    """A model whose spots move in proportion to themselves, as share prices do."""

    positive = True

    def stretch(self, parts: Sequence[Transition], years: Sequence[float]) -> Stretch:
        """Joins transitions that follow one another into one."""
        return Stretch(self, parts, years)

    def lines(self, time: float, years: float, normals: Array) -> Lines:
        drift, covariance = self.log_moments(years)
        deviation = np.sqrt(max(np.diag(covariance).max(), 1e-4) * years)
        moves = np.exp(drift.mean() * time + deviation * normals)
        names = {"S[0], with all spots moved in proportion": self.assets, "S[0], with the other spots as today": 1}
        found: Lines = {}
        for name, moved in (names if self.assets > 1 else {"S": 1}).items():
            factors = np.repeat(self.start[:, None], len(normals), axis=1)
            factors[:moved] *= moves
            found[name] = factors[0], factors
        return found


class Correlated(Model):
    """A model whose assets are driven by normals with the correlation matrix that the request gives."""

    correlation: Array

    @cached_property
    def correlator(self) -> Correlator:
        return Correlator.of(self.correlation)


class Dividends(Model):
    """A model whose spots can fall by discrete dividends."""

    dividend_times: tuple[float, ...]
    """When the spots go ex-dividend."""
    proportional_dividends: bool
    """Whether every dividend takes the same share of every spot."""

    @abstractmethod
    def dividends_on(self, time: float) -> Hashable:
        """A key that is equal for two of the `dividend_times` on which the spots fall alike."""

    @abstractmethod
    def ex_dividend(self, time: float, factors: Array) -> Array:
        """The factors just after one of the `dividend_times`."""


class Forwards(Model):
    """A model whose spots have forward prices that are known today."""

    @abstractmethod
    def forward_factors(self, times: Sequence[float]) -> Array:
        """[factor, time]: the spots at their forwards for these rising times, and the other factors as today."""


class Calibrated(Model):
    """A model that is fitted to quoted surfaces."""

    @abstractmethod
    def surface_fits(self) -> list[SurfaceFit]:
        """By asset. The model is fitted on first use, so this is what raises `InvalidRequest` if it cannot be."""


class StochasticVariance(Model):
    """The variance of its one spot is the observable `v`."""

    variance_level: float
    """A typical value of `v`."""

    @abstractmethod
    def expected_variance(self, horizon: float) -> str:
        """E ∫ v ds from t to the horizon, as an expression in `v` and `t`."""


class ShortRate(Model):
    """A model whose factors move the whole curve of interest rates."""

    @abstractmethod
    def swap(self, time: float, swap: Swap, first: int, state: Array) -> Array:
        """The value at `time` of the swap that is entered on its date of this index."""


class ForwardRates(ShortRate):
    """Its factors are the forward rates between many dates, one for each period, and too many to regress on."""

    tenor: Array
    """Those dates, from today."""

    @abstractmethod
    def period(self, time: float) -> int:
        """The one under way at that time. Its forward and those before it have fixed."""

    @abstractmethod
    def growth(self, state: Array, first: int, last: int) -> Array:
        """[period, ...]: what 1 grows to at its forward, over each of the periods from the first up to the last."""


class DiscreteTime(Model):
    """A model that is defined on some dates alone, so it has no American exercise and no theta."""

    @abstractmethod
    def check_dates(self, times: list[float]) -> None:
        """Refuses dates on which the model is not defined."""


class FiniteStates(DiscreteTime):
    """A model with finitely many states, so expectations are sums. Its one hidden factor is the state's index."""

    states: int

    @abstractmethod
    def every_state(self) -> Array:
        """The factors [factor, state, 1]."""

    @abstractmethod
    def transition_matrix(self, years: float) -> Array:
        """The probabilities [from, to] over so many years."""

    @abstractmethod
    def matrix_bytes(self, spans: Iterable[float]) -> int:
        """The memory that transitions over these spans of years take."""


class GivenPaths(DiscreteTime):
    """A model that is a fixed sample of paths, of a law that is not known."""

    count: int
    values: Array
    """The spots [path, time, asset]."""

    @abstractmethod
    def starts(self, paths: Array) -> Array:
        """Today's factors on the paths with these indices."""


@dataclass(frozen=True)
class Measure:
    """Weighted states that stand for an invariant measure."""

    factors: Array
    weights: Array
    name: str
    cut_off: bool = False
    """Whether it is an infinite measure, cut off to the window that the states span."""


class Stationary(Model):
    """With flat inputs it is the same at all times, as a perpetual contract needs."""

    @abstractmethod
    def invariant(self, uniforms: Array, years: float) -> Measure:
        """A sample of an invariant measure, from one uniform per factor, that covers so many years of paths.

        Raises `InvalidRequest` if these inputs change with time.
        """

    @abstractmethod
    def growth_rate(self, power: float) -> float:
        """The long-run rate per year at which the fastest E[S^power] grows."""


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
