"""A finite Markov chain. Children enumerate the next states, so their averages are exact."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from stopwise import spec
from stopwise.arrays import Array
from stopwise.market.clock import SAME_TIME, Clock
from stopwise.market.curves import Accrual, rate_curve
from stopwise.market.shifts import RiskFactor, risk_factors
from stopwise.models.capabilities import (
    Exact,
    FiniteStates,
    Measure,
    Sampled,
    Stationary,
)
from stopwise.models.protocol import Draw, Lines, Moved, Transition
from stopwise.spec import invalid


@dataclass(frozen=True)
class Law:
    """Paths are drawn with `share` of each row spread evenly over the states that it can reach, to visit rare ones."""

    chances: Array
    share: float

    def drawn(self, here: Array, there: Array) -> Array:
        chances = self.chances[here, there]
        return (1 - self.share) * chances + self.share * (chances > 0) / self._reachable[here]

    @cached_property
    def cumulative(self) -> Array:
        """Each row's cumulative chances as drawn, raised by the row's index: one sorted array serves all rows."""
        states = np.arange(len(self.chances))
        return (np.minimum(self.drawn(states[:, None], states).cumsum(1), 1) + states[:, None]).ravel()

    @cached_property
    def _reachable(self) -> Array:
        return np.count_nonzero(self.chances, axis=1)


@dataclass(frozen=True)
class ChainStep(Transition):
    """A shock is a uniform that picks the next state; or, for a child, 1 + the index of that state."""

    law: Law
    values: Array
    discount: float

    def shocks(self, normals: Array) -> Array:
        return np.minimum(ndtr(normals), 1 - np.finfo(normals.dtype).epsneg)

    def apply(self, factors: Array, shocks: Array) -> Moved:
        here, count = factors[1].astype(int), len(self.values)
        if shocks.flat[0] >= 1:
            there = shocks[0, 0].astype(int) - 1  # every parent has the same children
            weight = self.law.chances[here[:, 0]][:, there]
        else:
            places = np.searchsorted(self.law.cumulative, here + shocks[0].astype(float), "right")
            there = np.minimum(places - here * count, count - 1)
            weight = self.law.chances[here, there] / np.maximum(self.law.drawn(here, there), 1e-300)
        moved = np.empty((2, *weight.shape), factors.dtype)
        moved[0], moved[1] = self.values[there], there
        return Moved(moved, self.discount, weight.astype(factors.dtype))

    def children(self, draw: Draw, drivers: int) -> tuple[Array, Array]:
        _, weights = draw(0, 1.0)
        weights = np.repeat(weights, len(self.values), axis=1)
        return weights.cumsum(1)[None], weights


class MarkovChain(Exact, Sampled, FiniteStates, Stationary):
    """Factors: the value, and the index of the state."""

    drivers = 1
    positive = False

    def __init__(self, given: spec.MarkovChain, clock: Clock) -> None:
        count = len(given.transition)
        for row, chances in enumerate(given.transition):
            if len(chances) != count or abs(sum(chances) - 1) > 1e-9:
                raise invalid(f"/model/transition/{row}", f"Each row needs {count} probabilities that sum to 1")
        if len(given.values) != count:
            raise invalid("/model/values", f"There are {len(given.values)} values for {count} states")
        if given.initial >= count:
            raise invalid("/model/initial", f"States are numbered from 0 to {count - 1}")
        self.matrix, self.values, self.step = np.array(given.transition), np.array(given.values), given.step
        self.rate = rate_curve(given.rate, clock, "/model/rate")
        self.start = self.every_state()[:, given.initial, 0]
        self.given, self.states = given, count
        self._laws: dict[tuple[int, float], Law] = {}
        self._powers = {0: np.eye(count), 1: self.matrix}

    def transition(self, start: float, end: float, horizon: float) -> Transition:
        moves = round((end - start) / self.step)
        if (moves, horizon) not in self._laws:
            share = 0.5 * min(1, moves * self.step / horizon)
            self._laws[moves, horizon] = Law(self.transition_matrix(end - start), share)
        return ChainStep(self._laws[moves, horizon], self.values, self.discount(start, end))

    def transition_matrix(self, years: float) -> Array:
        return self._power(round(years / self.step))

    def _power(self, moves: int) -> Array:
        """Each power is one product of two others, the same ones whatever was asked before, so that results repeat."""
        if moves not in self._powers:
            lowest_bit = moves & -moves
            part = lowest_bit if lowest_bit < moves else moves // 2
            self._powers[moves] = self._power(moves - part) @ self._power(part)
        return self._powers[moves]

    def matrix_bytes(self, spans: Iterable[float]) -> int:
        moves = {round(years / self.step) for years in spans}
        bits = max(moves, default=0).bit_length()
        powers = {each >> bit << bit for each in moves for bit in range(bits)} | {1 << bit for bit in range(bits)}
        return self.matrix.nbytes * (len(powers) + len(moves))

    def every_state(self) -> Array:
        return np.stack([self.values, np.arange(len(self.values))])[..., None]

    def curves(self) -> list[Accrual]:
        return [self.rate]

    def risk_factors(self) -> list[RiskFactor]:
        return [*risk_factors("rho", "rate", self.given.rate)]

    def scatter(self, normals: Array, years: float) -> Array:
        return self.every_state()[:, np.arange(normals.shape[1]) % len(self.values)].astype(normals.dtype)

    @property
    def hidden_factors(self) -> dict[str, int]:
        return {"state index": 1}

    def log_moments(self, years: float) -> tuple[Array, Array]:
        """The values need not be prices, so they have no log returns: the scale is 1."""
        return np.zeros(1), np.eye(1)

    def growth_rate(self, power: float) -> float:
        return 0.0

    def check_dates(self, times: list[float]) -> None:
        for time in times:
            if abs(time - self.step * round(time / self.step)) > SAME_TIME:
                raise invalid(
                    "/model/step", f"The contract has a date at {time:g}, which is not a whole number of steps"
                )

    def lines(self, time: float, years: float, normals: Array) -> Lines:
        factors = self.every_state()[:, np.argsort(self.values), 0]
        return {"S": (factors[0], factors)}

    def invariant(self, uniforms: Array, years: float) -> Measure:
        # The lazy chain has the same invariant laws and no period, so its powers converge.
        limit = (self.matrix + np.eye(len(self.matrix))) / 2
        for _ in range(48):
            limit = limit @ limit
            limit /= limit.sum(1, keepdims=True)
        # Transient states keep a trace of weight, so that a basis rich enough still fits them.
        weights = np.maximum(limit[int(self.start[1])], 1e-12)
        return Measure(self.every_state(), weights, "the stationary law of the chain")
