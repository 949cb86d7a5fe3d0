"""Approximate European values, as features. They need only be close and smooth, since the fit makes up the rest."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from stopwise.arrays import Array, by_point, late_import
from stopwise.contracts.expressions.analysis import is_affine, kink_distances
from stopwise.contracts.expressions.evaluate import Scope
from stopwise.contracts.expressions.tree import Node, leaf, operation
from stopwise.problem.deal import Deal

_HORIZONS, _SPREAD_HORIZONS = (1, 0.3, 0.08), (1, 0.2)
"""The shares of the time left over which an extreme is forecast, and a spread."""
_MOST_LEVELS, _WITHIN_REACH = 2, 100
"""So many kinks get a call each, of those within this factor of today's value."""

_kernels = late_import("stopwise.methods.regression.fit.summary_kernels")


@dataclass(frozen=True)
class _Horizons:
    """Shares of the time left. A perpetual contract has no end, so a typical holding time stands in for it."""

    shares: tuple[float, ...]
    years: float
    shrinks: bool

    @staticmethod
    def of(deal: Deal, shares: tuple[float, ...]) -> "_Horizons":
        ends = deal.style != "perpetual"
        return _Horizons(shares, deal.horizon if ends else deal.lifetime / 3, ends)

    def at(self, time: float) -> Array:
        return np.multiply(self.shares, max(self.years - time * self.shrinks, 0.0))


def extreme_values(reduction: Node, vector: Node, deal: Deal) -> Node:
    """About what the extreme is worth at a few times ahead, and a call on it at each level where the contract kinks.

    Unlike power means, these know how far apart each pair of assets can move, and they flatten out of the money.
    """
    side = 1 if reduction.op == "highest" else -1
    drift, covariance = deal.model.log_moments(deal.lifetime)
    order = np.argsort(-np.diag(covariance), kind="stable")  # the recursion errs least if the widest laws come first
    today = _scope(deal)(reduction).item()
    levels = np.log(_kink_levels(reduction, deal, today / _WITHIN_REACH, today * _WITHIN_REACH))
    law = side, order, drift[order], covariance[np.ix_(order, order)]
    value = partial(_expected_extremes, *law, levels, _Horizons.of(deal, _HORIZONS))
    size, text = len(_HORIZONS) * (1 + len(levels)), f"expected {reduction.text}"
    return operation("expected_extremes", vector, leaf("time", "t"), value=value, size=size, text=text)


def spread_calls(spread: Node, volatility: Node, deal: Deal) -> Iterator[Node]:
    """Bachelier's, at the levels where the contract kinks.

    A spread's volatility varies far more than a basket's, and ridges are slow to learn a kink whose width varies.
    """
    reach = _WITHIN_REACH * float(np.abs(spread.value) @ deal.model.spots(deal.model.start))
    if levels := _kink_levels(spread, deal, -reach, reach):
        calls = partial(_normal_calls, np.array(levels), _Horizons.of(deal, _SPREAD_HORIZONS))
        size, text = len(_SPREAD_HORIZONS) * len(levels), f"call on {spread.text}"
        yield operation("normal_calls", spread, volatility, leaf("time", "t"), value=calls, size=size, text=text)


def _kink_levels(reduction: Node, deal: Deal, least: float, most: float) -> list[float]:
    """The first few levels of the reduction in this range at which a formula kinks or jumps, the payoff's first."""
    scope, levels = _scope(deal).given(reduction, np.array([0.0, 1.0])), []
    for distance in (each for formula in deal.script.formulas() for each in kink_distances(formula.root)):
        if distance.random and is_affine(distance, {reduction.text}):
            at_zero, at_one = scope(distance).tolist()
            levels += [at_zero / (at_zero - at_one)] if at_zero != at_one else []
    return list(dict.fromkeys(float(f"{level:.6g}") for level in levels if least < level < most))[:_MOST_LEVELS]


def _scope(deal: Deal) -> Scope:
    """Today's spots, on the last date."""
    return Scope(deal.model, deal.horizon, deal.model.start[:, None, None], deal.script.opening, strict=False)


def _expected_extremes(
    side: int,
    order: Array,
    drift: Array,
    covariance: Array,
    levels: Array,
    horizons: _Horizons,
    vector: Array,
    time: float,
) -> Array:
    terms = (each.astype(vector.dtype) for each in (drift, covariance, horizons.at(time), levels))
    logs = _kernels().expected_extremes(by_point(np.log(vector)), side, order, *terms)
    return np.exp(logs, out=logs).reshape(-1, *vector.shape[1:])


def _normal_calls(levels: Array, horizons: _Horizons, mean: Array, volatility: Array, time: float) -> Array:
    calls = _kernels().normal_calls(by_point(mean[None]), by_point(volatility[None]), horizons.at(time), levels)
    return calls.reshape(-1, *mean.shape)
