"""Derives what to regress on from the contract's own expressions, so that a script is as fast as a template."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice

import numpy as np

from stopwise.arrays import Array, Value
from stopwise.deal import Deal
from stopwise.expressions.analysis import can_jump, is_affine, kink_arguments, kink_distances, moves_with_market
from stopwise.expressions.evaluate import Scope
from stopwise.expressions.tree import Formula, Node, constant, leaf, operation, substituted
from stopwise.stationarity import grows_with_spots

_FEW_ASSETS = 3
"""Up to this many assets enter a sum's regression one by one. More are summed up by its volatility and drift."""
_MOST_RAW_ASSETS = 12
_WIDE_VARIANCE = 0.5
_MOST_LEADS = 6
_MOST_ASSETS_FOR_PAYOFF = 4
"""With more, the extremes' own kinks limit the fit, and the payoff as a feature only costs time."""
_MOST_ROUNDED_KINKS = 2
_COMMON_FACTORS = 3
_PRICE_OPERATIONS = ("spot", "geometric", "prod", "sum", "mean", "highest", "lowest", "power_means")


@dataclass(frozen=True)
class Features:
    nodes: tuple[Node, ...]
    logarithmic: tuple[bool, ...] = ()
    """For each row, whether it is a price that moves in proportion to itself."""
    formulas: tuple[Formula, ...] = ()
    """The caller's own functions, if the nodes are theirs."""

    @property
    def names(self) -> list[str]:
        return [
            f"{node.text}[{row}]" if node.size else node.text for node in self.nodes for row in range(node.size or 1)
        ]

    def __len__(self) -> int:
        return sum(node.size or 1 for node in self.nodes)

    def __call__(self, scope: Scope, alive: Value = 1.0) -> Array:
        """[feature, point]."""
        values = [scope.checked(formula, alive) for formula in self.formulas] or [
            np.nan_to_num(scope(node), posinf=0, neginf=0) if node.partial and node.op != "geometric" else scope(node)
            for node in self.nodes
        ]
        shape = scope.factors.shape[1:]
        if len(values) == 1 and np.shape(values[0])[-2:] == shape:
            return values[0].astype(scope.factors.dtype, copy=False).reshape(len(self), -1)
        rows, row = np.empty((len(self), *shape), scope.factors.dtype), 0
        for node, value in zip(self.nodes, values, strict=True):
            rows[row : (row := row + (node.size or 1))] = value
        return rows.reshape(len(rows), -1)


def leads(deal: Deal) -> list[Node]:
    """The quantities whose levels decide what the contract pays."""
    found = {node.text: node for formula in deal.script.formulas() for node in kink_arguments(formula.root)}
    return list(found.values())


@lru_cache(maxsize=4)
def derive(deal: Deal, detail: int = 0) -> Features:
    """The features of a deal. With more `detail`, more of the state is let in."""
    model, script = deal.model, deal.script
    memory = [node for node in script.vocabulary.names.values() if node.op == "state"]
    memory = [node for node in memory if _is_random(node, deal)]
    nodes = [*_market_features(deal, detail), *model.hidden_features(), *memory]
    if model.states:
        nodes = nodes[1:] if deal.request.solver.basis.type == "auto" and not memory else nodes
    if len(nodes) > 1 or (nodes and nodes[0].size):
        nodes += [*_new_leads(deal, nodes), *islice(_rounded_kinks(deal), _MOST_ROUNDED_KINKS)]
        nodes += [*_kinked_payoff(deal), *_either_side(deal)] if _learns_directions(deal) else []
    nodes = list({node.text: node for node in nodes}.values()) or [constant(1.0)]
    if len(nodes) > 1 or nodes[0].size:
        nodes = _tamed(nodes, deal)
    proportional = [model.positive and _is_price(node) for node in nodes for _ in range(node.size or 1)]
    return Features(tuple(nodes), tuple(proportional))


def _rounded_kinks(deal: Deal) -> Iterator[Node]:
    """Under a random variance w: √(x² + 2w S² / π) for each x that kinks, which is about E|x| at the horizon.

    No sum of a few ridges bends this way, sharply where the variance is low and gently where it is high.
    """
    model, variance = deal.model, deal.model.coming_variance(deal.horizon)
    if variance is None or deal.style == "perpetual":
        return
    spot, factors = leaf("spot", "S"), np.repeat(model.start[:, None, None], 2, axis=1)
    factors[0, 1] *= 1.01
    scope = Scope(model, deal.horizon, factors, deal.script.opening)
    for distance in kink_distances(deal.script.payoff.root):
        if is_affine(distance, {"S"}) and (slope := np.ptp(scope(distance)) / np.ptp(factors[0])):
            width = operation("*", operation("*", spot, spot), operation("*", variance, constant(2 / np.pi * slope**2)))
            squares = operation("+", operation("*", distance, distance), width)
            yield replace(operation("sqrt", squares, text=f"rounded |{distance.text}|"), partial=False)


def _learns_directions(deal: Deal) -> bool:
    return deal.request.solver.basis.type in ("auto", "ridge")


def _kinked_payoff(deal: Deal) -> list[Node]:
    """Values tend to the payoff as the last date nears, and ridges are slow to grow as sharp as its kinks."""
    payoff = deal.script.payoff.root
    helps = any(kink_distances(payoff)) and not can_jump(payoff) and deal.model.assets <= _MOST_ASSETS_FOR_PAYOFF
    return [payoff] if helps else []


def _either_side(deal: Deal) -> list[Node]:
    """Under American exercise: the best of the payoff and what each event would turn it into.

    One may exercise just before an event or just after. The kinks of that choice meet in a corner, which ridges lack.
    """
    payoff = deal.script.payoff.root
    changes = ({row: formula.root for row, formula in event.assign} for event in deal.script.events)
    after = {node.text: node for change in changes if (node := substituted(payoff, change)) is not payoff}
    if not deal.grid_order or not after:
        return []
    return [operation("max" if deal.script.sign > 0 else "min", payoff, *islice(after.values(), _MOST_LEADS))]


def _tamed(nodes: list[Node], deal: Deal) -> list[Node]:
    """Prices that range over orders of magnitude enter by their logarithms, and one also as it is, to carry growth."""
    variance = np.diag(deal.model.log_moments(deal.lifetime)[1]).max(initial=0) * deal.lifetime
    wide = variance >= _WIDE_VARIANCE or deal.style == "perpetual"
    if not deal.model.positive or not wide or not _learns_directions(deal):
        return nodes
    # A sum is affine in the prices, but not in their logarithms.
    nodes = nodes + _new_leads(deal, [node for node in nodes if not (node.size and node.op != "ranked")])
    prices = [node for node in nodes if _is_price(node)]
    logarithms = [operation("log", node) if node in prices else node for node in nodes]
    # With no last date, a discounted price solves Q = FQ by itself, so nothing would settle its weight.
    grows = deal.style != "perpetual" or grows_with_spots(deal.model, deal.script)
    return logarithms + sorted(prices, key=lambda node: node.size)[: int(grows)]


def _is_random(state: Node, deal: Deal) -> bool:
    """Whether a state variable can differ between paths, as a count of fixings cannot."""
    sources = {state.value}
    assignments = [pair for event in deal.script.events for pair in event.assign]
    while True:
        feeding = [formula.root for row, formula in assignments if row in sources]
        wider = sources | {part.value for root in feeding for part in root.walk() if part.op == "state"}
        if wider == sources:
            return any(map(moves_with_market, feeding))
        sources = wider


def _is_price(node: Node) -> bool:
    if node.op in ("ranked", "index"):
        return _is_price(node.args[0])
    if node.op in ("*", "/"):  # by positive constants
        scalings = [arg for arg in node.args if arg.op == "constant" and np.all(arg.value > 0)]
        return len(scalings) == 1 and any(map(_is_price, node.args))
    keeps_sign = node.op in _PRICE_OPERATIONS or (node.op == "dot" and bool(np.all(node.value > 0)))
    return keeps_sign and all(map(_is_price, node.args))


def _market_features(deal: Deal, detail: int) -> Iterator[Node]:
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
    if model.assets and model.assets <= _MOST_RAW_ASSETS and detail and not (model.drops_keep_ratios and model.drivers):
        yield spots


def _summary(reduction: Node, deal: Deal, detail: int) -> Iterator[Node]:
    """What the future of a reduction over the assets depends on."""
    vector = reduction.args[0]
    if reduction.op in ("highest", "lowest"):
        yield from _extreme(reduction, deal, detail)
    elif reduction.op in ("sum", "mean", "dot"):
        yield from _total(reduction, deal, detail)
    elif reduction.op == "geometric":
        yield reduction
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
    if raw := few and (unlike or not deal.model.drops_keep_ratios):
        yield vector
    if count == 2 or not _is_price(vector) or not deal.model.positive or not variance.any():
        yield reduction if raw else _ranked(vector, side * min(count, 8 + 2 * detail))
        return
    yield _ranked(vector, 2 * side) if (unlike or detail) and count <= _MOST_RAW_ASSETS else reduction
    # Assets overtake one another only by the part of their moves that they do not share.
    apart = np.sqrt(max(variance.mean() - covariance[np.triu_indices(count, 1)].mean(), 0) * deal.lifetime)
    softest = int(np.clip(np.round(np.log2((0.7 if count <= 8 else 1.4) / max(apart, 1e-3))), 0, 8))
    horizons = np.array([[0.1], [0.5]] if unlike else [[0.0]]) * deal.lifetime
    weights = [np.zeros((0, count))] * (softest + bool(raw))
    for doublings in range(len(weights), softest + (3 if unlike else 4) + bool(detail)):
        # Each asset counts as E[S^p] says, but no further out than it is likely to get.
        reach = np.minimum(2**doublings * variance * horizons / 2, 1.3 * np.sqrt(variance * horizons))
        exponents = 2**doublings * (side * drift * horizons + reach)
        weights.append(np.exp(np.maximum(exponents - exponents.max(1, keepdims=True), -30)))
    size = sum(map(len, weights))
    yield operation("power_means", vector, value=(side, weights), size=size, text=f"soft {reduction.text}")


def _total(reduction: Node, deal: Deal, detail: int) -> Iterator[Node]:
    """A weighted sum moves with its own volatility and drift, which depend on how it is made up."""
    vector, count = reduction.args[0], reduction.args[0].size
    if count <= _FEW_ASSETS or (detail and count <= _MOST_RAW_ASSETS) or not deal.model.drivers:
        yield vector if count <= _MOST_RAW_ASSETS else reduction
    if count <= _FEW_ASSETS or not deal.model.drivers:
        return
    drift, covariance = deal.model.log_moments(deal.lifetime)
    weights = reduction.value if reduction.op == "dot" else np.ones(count)
    loadings = _factorised(covariance * np.outer(weights, weights))
    yield reduction
    yield operation("local_volatility", vector, value=loadings, size=0, text=f"volatility of {reduction.text}")
    if np.ptp(carry := drift + np.diag(covariance) / 2) > 1e-9:
        yield operation("dot", vector, value=weights * (carry - carry.mean()), text=f"drift of {reduction.text}")


def _geometric_mean(spots: Node) -> Node:
    return operation("geometric", spots, value=np.full(spots.size, 1 / spots.size), text="geometric mean of S")


def _ranked(vector: Node, count: int) -> Node:
    name = "highest" if count > 0 else "lowest"
    return operation("ranked", vector, value=count, size=abs(count), text=f"{name} of {vector.text}")


def _factorised(covariance: Array) -> tuple[Array, Array]:
    """A few common loadings and a diagonal that together come close to the covariance."""
    values, vectors = np.linalg.eigh(covariance)
    loadings = (vectors * np.sqrt(np.maximum(values, 0)))[:, -_COMMON_FACTORS:].T
    if len(values) <= 2 * _COMMON_FACTORS:
        return (vectors * np.sqrt(np.maximum(values, 0))).T, np.zeros(len(values))
    return loadings, np.maximum(np.diag(covariance) - np.square(loadings).sum(0), 0)


def _new_leads(deal: Deal, nodes: list[Node]) -> list[Node]:
    """The leads that are not already affine in the features."""
    known = {node.text for node in nodes}
    for ranked in (node for node in nodes if node.op == "ranked"):
        known.add(operation("highest" if ranked.value > 0 else "lowest", ranked.args[0]).text)
    known |= {node.text for node in deal.script.vocabulary.names.values() if node.op == "state"}
    return [lead for lead in leads(deal) if not is_affine(lead, known)][:_MOST_LEADS]
