"""Sums up many spots in the few features that a contract's maxima, minima, sums and products depend on."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from stopwise.arrays import Array, by_point, late_import
from stopwise.contracts.expressions.analysis import is_price
from stopwise.contracts.expressions.tree import Node, leaf, operation
from stopwise.methods.regression.fit.european_features import extreme_values, spread_calls
from stopwise.models.capabilities import (
    Dividends,
)
from stopwise.problem.deal import Deal

_FEW_ASSETS = 3
"""Up to this many assets enter a sum's regression one by one. More are summed up by its volatility and drift."""
_MOST_RAW_ASSETS = 12
_MOST_FOR_RUNNER_UP = 32
"""Among more assets, several are close behind the leader, so neither the second nor a sharper extreme adds much."""
_COMMON_FACTORS = 3
_MANY_DATES = 24
"""With more dates, the last ones' values are nearly as sharp as the payoff, and fixed powers cannot follow that."""

_kernels = late_import("stopwise.methods.regression.fit.summary_kernels")


def summaries(deal: Deal, detail: int) -> Iterator[Node]:
    """With more `detail`, more of the spots are let in one by one."""
    model = deal.model
    spots = leaf("spot", "S", size=model.assets)
    if model.assets == 1:
        yield spots
        return
    parts = {part.text: part for formula in deal.script.formulas() for part in formula.root.walk() if part.random}
    for part in parts.values():
        if part.args and part.args[0].size == model.assets and not part.size and model.assets:
            yield from _summary(part, deal, detail)
    picked = [part for part in parts.values() if part.op == "index" and part.args[0].op == "spot"]
    yield from picked[: _MOST_RAW_ASSETS << detail]
    # Cash dividends, and paths from an unknown model, can undo what a summary relies on.
    if model.assets and model.assets <= _MOST_RAW_ASSETS and detail and not (_keeps_ratios(deal) and model.drivers):
        yield spots


def learns_directions(deal: Deal) -> bool:
    return deal.solver.basis.type in ("auto", "ridge")


def _keeps_ratios(deal: Deal) -> bool:
    """Whether dividends leave the ratios of the spots as they are."""
    return not isinstance(deal.model, Dividends) or deal.model.proportional_dividends


def _summary(reduction: Node, deal: Deal, detail: int) -> Iterator[Node]:
    """What the future of a reduction over the assets depends on."""
    vector = reduction.args[0]
    if reduction.op in ("highest", "lowest"):
        yield from _extreme(reduction, deal, detail)
    elif reduction.op in ("sum", "mean", "dot"):
        yield from _total(reduction, deal, detail)
    elif reduction.op == "geometric":
        yield reduction
        # Under a skew, each spot sets its own volatility.
        if deal.model.longest_step and learns_directions(deal) and vector.size <= _MOST_RAW_ASSETS:
            yield vector
    elif reduction.op == "prod" and vector.op == "spot" and deal.model.positive:
        yield _geometric_mean(vector)
    elif reduction.op == "prod":
        yield vector if vector.size <= _MOST_RAW_ASSETS else reduction


def _extreme(reduction: Node, deal: Deal, detail: int) -> Iterator[Node]:
    """A maximum or minimum is followed by the assets that could take its place.

    Power means weigh them all at once, each power for a different time ahead, far more cheaply than a sort.
    """
    vector, count, side = reduction.args[0], reduction.args[0].size, 1 if reduction.op == "highest" else -1
    drift, covariance = deal.model.log_moments(deal.lifetime)
    variance = np.diag(covariance)
    unlike = np.ptp(drift) + np.ptp(variance) + np.ptp(covariance[np.triu_indices(count, 1)]) > 1e-9
    few = count <= (_MOST_RAW_ASSETS if detail else _MOST_RAW_ASSETS // 2)
    if raw := few and (unlike or not _keeps_ratios(deal)):
        yield vector
    if count == 2 or not is_price(vector) or not deal.model.positive or not variance.any():
        yield reduction if raw else _ranked(vector, side * min(count, 8 + 2 * detail))
        return
    rich = learns_directions(deal) and count <= _MOST_FOR_RUNNER_UP  # other spaces grow fast with their features
    yield _ranked(vector, 2 * side) if rich or (unlike and count <= _MOST_RAW_ASSETS) else reduction
    many_dates = (deal.windows or len(deal.decisions) > _MANY_DATES) and not deal.script.events
    if few and (raw or many_dates) and learns_directions(deal):
        # Like assets enter by rank, the leader last, so that the result is as symmetric in them as the value is.
        yield extreme_values(reduction, vector if raw else _ranked(vector, -side * count, "ranks"), deal)
        return
    # Assets overtake one another only by the part of their moves that they do not share.
    apart = np.sqrt(max(variance.mean() - covariance[np.triu_indices(count, 1)].mean(), 0) * deal.lifetime)
    softest = int(np.clip(np.round(np.log2((0.7 if count <= 8 else 1.4) / max(apart, 1e-3))), 0, 8))
    horizons = np.array([[0.1], [0.5]] if unlike else [[0.0]]) * deal.lifetime
    sharpness, weights = np.arange(softest + bool(raw), softest + (3 if unlike else 4) + rich + bool(detail)), []
    for doublings in sharpness:
        # Each asset counts as E[S^p] says, but no further out than it is likely to get.
        reach = np.minimum(2**doublings * variance * horizons / 2, 1.3 * np.sqrt(variance * horizons))
        exponents = 2**doublings * (side * drift * horizons + reach)
        weights.append(np.exp(np.maximum(exponents - exponents.max(1, keepdims=True), -30)))
    means = partial(_power_means, side, sharpness.repeat(len(horizons)), np.concatenate(weights))
    yield operation(
        "power_means", vector, reduction, value=means, size=len(means.args[1]), text=f"soft {reduction.text}"
    )


def _total(reduction: Node, deal: Deal, detail: int) -> Iterator[Node]:
    """A weighted sum moves with its own volatility and drift, which depend on how it is made up."""
    vector, count = reduction.args[0], reduction.args[0].size
    if count <= _FEW_ASSETS or (detail and count <= _MOST_RAW_ASSETS) or not deal.model.drivers:
        yield vector if count <= _MOST_RAW_ASSETS else reduction
    if count <= _FEW_ASSETS or not deal.model.drivers:
        return
    drift, covariance = deal.model.log_moments(deal.lifetime)
    weights = reduction.value if reduction.op == "dot" else np.ones(count)
    of_basket = partial(_basket_volatility, *_factorised(covariance * np.outer(weights, weights)))
    volatility = operation("basket_volatility", vector, value=of_basket, size=0, text=f"volatility of {reduction.text}")
    yield reduction
    yield volatility
    if weights.min() < 0 < weights.max() and learns_directions(deal):
        yield from spread_calls(reduction, volatility, deal)
        yield operation("dot", vector, value=np.abs(weights), text=f"gross of {reduction.text}")  # for its skew
    if np.ptp(carry := drift + np.diag(covariance) / 2) > 1e-9:
        yield operation("dot", vector, value=weights * (carry - carry.mean()), text=f"drift of {reduction.text}")


def _geometric_mean(spots: Node) -> Node:
    return operation("geometric", spots, value=np.full(spots.size, 1 / spots.size), text="geometric mean of S")


def _ranked(vector: Node, count: int, name: str = "") -> Node:
    name = name or ("highest" if count > 0 else "lowest")
    return operation("ranked", vector, value=partial(_ranks, count), size=abs(count), text=f"{name} of {vector.text}")


def _factorised(covariance: Array) -> tuple[Array, Array]:
    """A few common loadings and a diagonal that together come close to the covariance."""
    values, vectors = np.linalg.eigh(covariance)
    loadings = by_point((vectors * np.sqrt(np.maximum(values, 0))).T)
    if len(values) <= 2 * _COMMON_FACTORS:
        return loadings, np.zeros(len(values))
    loadings = loadings[-_COMMON_FACTORS:]
    return loadings, np.maximum(np.diag(covariance) - np.square(loadings).sum(0), 0)


def _ranks(count: int, vector: Array) -> Array:
    return _kernels().ranked(by_point(vector), count).reshape(-1, *vector.shape[1:])


def _power_means(side: int, doublings: Array, weights: Array, vector: Array, extreme: Array) -> Array:
    means = _kernels().power_means(by_point(vector), by_point(extreme[None]), side, doublings, weights)
    return means.reshape(-1, *vector.shape[1:])


def _basket_volatility(loadings: Array, own: Array, vector: Array) -> Array:
    return _kernels().basket_volatility(by_point(vector), loadings, own).reshape(vector.shape[1:])
