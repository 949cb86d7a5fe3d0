"""The chain rule, from derivatives by the law of each move to derivatives by the request's inputs.

A move of the log spots is a mean plus a deviation times a correlated normal. An estimator finds the price's derivative
by each of those, whatever the inputs are. How an input changes them takes no paths: only a shifted model, at a few
spots and times. So the cost of sampling does not grow with the number of inputs.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import log, sqrt
from typing import Any

import numpy as np

from stopwise.arrays import Array
from stopwise.market.clock import SAME_TIME
from stopwise.market.shifts import RiskFactor, Shift
from stopwise.models.log_diffusion import DiagonalTransition, LogDiffusion
from stopwise.outputs.greeks import MOST_CROSSED_ASSETS, Sensitivity
from stopwise.problem.deal import Deal

_NODES, _REACH = 256, 5.0
"""Under a local volatility, derivatives are gathered on so many log spots, out to so many standard deviations."""
_LEAST_SPANS = 12
"""A local volatility drifts with the forward, so one move stands for at most this fraction of the contract's life."""
_EXACT_SHIFT, _CALIBRATED_SHIFT = 1e-7, 5e-5
"""Shifts of a rate or a volatility. A calibration ends at a tolerance, which a shift must stand well clear of."""
_INSTANT = 1e-6

Period = tuple[float, float]
"""When it starts and ends."""
Payment = tuple[float, float | None]
"""When an amount is fixed, and when it is paid if that is later."""


def diffusion(deal: Deal) -> LogDiffusion:
    assert isinstance(deal.model, LogDiffusion)
    return deal.model


def law(model: LogDiffusion, move: Period, spots: Array) -> tuple[Array, Array]:
    """The mean and the deviation of the log returns from these spots [asset, point]."""
    transition, ones = model.transition(*move, np.inf), np.ones((*spots.shape, 1))
    assert isinstance(transition, DiagonalTransition)
    up, down = (transition.log_returns(spots[..., None], side * ones)[..., 0] for side in (1, -1))
    return (up + down) / 2, (up - down) / 2


@dataclass(frozen=True, eq=False)
class Span:
    """Successive moves between the same pillars. An input changes all of them alike, so one stands for the rest."""

    move: Period
    lowest: Array
    spacing: Array
    nodes: int
    """By asset, its log spots run from `lowest` in so many steps of `spacing`."""

    @property
    def spots(self) -> Array:
        return np.exp(self.lowest[:, None] + self.spacing[:, None] * np.arange(self.nodes))


@lru_cache(maxsize=4)
def spans_of(deal: Deal, moves: tuple[Period, ...]) -> dict[Period, Span]:
    model, pooled = diffusion(deal), defaultdict[tuple[int, int], list[Period]](list)
    breaks = {*deal.dividend_times, *(time for curve in model.curves() for time in curve.times)}
    ends = sorted(breaks if model.lognormal else {*breaks, *np.linspace(0, deal.horizon, _LEAST_SPANS + 1)})
    for start, end in moves:
        pooled[bisect_right(ends, start + SAME_TIME), bisect_right(ends, end - SAME_TIME)].append((start, end))
    spans, nodes = dict[Period, Span](), 1 if model.lognormal else _NODES
    for group in pooled.values():
        years = group[-1][1]
        drift, covariance = model.log_moments(years)
        reach = _REACH * np.sqrt(np.diag(covariance) * years) + np.abs(drift) * years
        span = Span(group[len(group) // 2], np.log(model.start) - reach, 2 * reach / nodes, nodes)
        spans |= dict.fromkeys(group, span)
    return spans


class Adjoints:
    """A price's derivatives, to the decider, as independent replicates."""

    def __init__(self, deal: Deal, moves: Sequence[Period], replicates: int) -> None:
        self.deal, self.model, self.spans = deal, diffusion(deal), spans_of(deal, tuple(moves))
        assets = self.model.assets
        self.gradient = np.zeros((replicates, assets))
        self.hessian = np.zeros((replicates, assets, assets))
        """By today's log spots."""
        self.correlation = np.zeros((replicates, assets, assets)) if 1 < assets <= MOST_CROSSED_ASSETS else None
        self.moves = {span: np.zeros((2, replicates, assets, span.nodes)) for span in {*self.spans.values()}}
        """By the mean, and by the deviation, of the move that stands for each span."""
        self.payments = defaultdict[Payment, Array](lambda: np.zeros(replicates))
        """By the logarithm of each discount factor, which is to say the present value of what it discounts."""

    def add_move(self, move: Period, by_mean: Array, by_deviation: Array) -> None:
        """Both are [replicate, asset, node]."""
        span = self.spans[move]
        length = (move[1] - move[0]) / (span.move[1] - span.move[0])
        self.moves[span][0] += length * by_mean
        self.moves[span][1] += sqrt(length) * by_deviation

    @property
    def prices(self) -> Array:
        return np.sum([*self.payments.values(), 0 * self.gradient[:, 0]], axis=0)

    def greeks(self, wanted: list[Sensitivity]) -> Array:
        """[Greek, replicate], to the holder."""
        inputs = [each.factor for each in wanted if each.name in ("vega", "rho", "curve", "vega_buckets")]
        by_input, spots, rows = dict(self._by_inputs(inputs)), self.model.start, []
        for name, factor, other in wanted:
            i, j = factor.index or 0, (other or factor).index or 0
            if name == "delta":
                rows.append(self.gradient[:, i] / spots[i])
            elif other:
                rows.append((self.hessian[:, i, j] - (i == j) * self.gradient[:, i]) / spots[i] / spots[j])
            elif factor.pair and self.correlation is not None:
                rows.append(self.correlation[:, *factor.pair])
            else:
                rows.append(self._theta() if name == "theta" else by_input[factor])
        return self.deal.script.sign * np.array(rows)

    def _theta(self) -> Array:
        """By the pricing equation: time takes away what the drift, the diffusion and the discount would add."""
        mean, deviation = (each[:, 0] for each in law(self.model, (0.0, _INSTANT), self.model.start[:, None]))
        covariance = self.model.correlation * np.outer(deviation, deviation)
        value = sum(amount for (fixed, _), amount in self.payments.items() if fixed > 0)
        diffused = np.tensordot(self.hessian, covariance) / 2
        return -(self.gradient @ mean + diffused + value * log(self.model.discount(0, _INSTANT))) / _INSTANT

    def _by_inputs(self, factors: list[RiskFactor]) -> Iterator[tuple[RiskFactor, Array]]:
        """A volatility moves its own asset alone, so one shifted model serves the same input of every asset."""
        alike = defaultdict[tuple[object, ...], list[RiskFactor]](list)
        for factor in factors:
            alike[factor.path, factor.node].append(factor)
        for group in alike.values():
            shifted, size = _shifted(self.deal, tuple(group))
            by_asset: Any = sum(
                np.einsum("mran,man->ar", adjoint, _law(shifted, span) - _law(self.model, span))
                for span, adjoint in self.moves.items()
            )
            discounting = sum(
                amount * (_log_discount(shifted, *when) - _log_discount(self.model, *when))
                for when, amount in self.payments.items()
            )
            for factor in group:
                own = factor.greek in ("vega", "vega_buckets")
                yield factor, (by_asset[factor.index or 0] if own else by_asset.sum(0) + discounting) / size


@lru_cache(maxsize=64)
def _shifted(deal: Deal, factors: tuple[RiskFactor, ...]) -> tuple[LogDiffusion, float]:
    size = _EXACT_SHIFT if diffusion(deal).lognormal else _CALIBRATED_SHIFT
    return diffusion(deal.shifted(*(Shift(factor, size) for factor in factors))), size


@lru_cache(maxsize=1024)
def _law(model: LogDiffusion, span: Span) -> Array:
    return np.array(law(model, span.move, span.spots))


def _log_discount(model: LogDiffusion, fixed: float, paid: float | None) -> float:
    return log(model.discount(0, fixed if paid is None else paid))
