"""Derives what to regress on from the contract's own expressions, so that a script is as fast as a template."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice

import numpy as np

from stopwise.arrays import Array, Value, finite
from stopwise.contracts.expressions.analysis import (
    can_jump,
    is_affine,
    is_price,
    kink_arguments,
    kink_distances,
    moves_with_market,
)
from stopwise.contracts.expressions.evaluate import Scope
from stopwise.contracts.expressions.parser import Vocabulary
from stopwise.contracts.expressions.tree import Formula, Node, constant, leaf, operation, substituted
from stopwise.contracts.script import market_names
from stopwise.contracts.switching import certain_rows
from stopwise.methods.regression.fit.curve_features import curve_summaries
from stopwise.methods.regression.fit.summaries import learns_directions, summaries
from stopwise.models.capabilities import (
    FiniteStates,
    ForwardRates,
    StochasticVariance,
)
from stopwise.models.protocol import Model
from stopwise.problem.deal import Deal
from stopwise.problem.stationarity import grows_with_spots

_WIDE_VARIANCE = 0.5
"""Beyond this variance of a log price over the contract's life, prices enter by their logarithms."""
_WIDE_PERPETUAL_VARIANCE = 4.0
"""Over 1 / rate years. It is higher since exercise ends the paths that rise far."""
_MOST_LEADS = 6
_MOST_ASSETS_FOR_PAYOFF = 4
"""With more, the extremes' own kinks limit the fit, and the payoff as a feature only costs time."""
_MOST_ROUNDED_KINKS = _MOST_AMOUNTS = 2
_LONGEST_SUBSTITUTED = 300
"""In characters: substituting multiplies the sizes of two expressions."""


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
            finite(scope(node)) if node.partial and node.op != "geometric" else scope(node) for node in self.nodes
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
    certain = certain_rows(script, model)  # such as a count of fixings
    memory = [node for node in memory if node.value not in certain]
    hidden = curve_summaries(deal, model, detail) if isinstance(model, ForwardRates) else _hidden_features(model)
    nodes = [*summaries(deal, detail), *hidden, *memory]
    if isinstance(model, FiniteStates) and deal.solver.basis.type == "auto" and not memory:
        nodes = _hidden_features(model)  # the state's index tells all
    if len(nodes) > 1 or (nodes and nodes[0].size):
        nodes += [*_new_leads(deal, nodes), *islice(_rounded_kinks(deal), _MOST_ROUNDED_KINKS)]
        nodes += (
            [*_kinked_payoff(deal), *_either_side(deal), *islice(_switched_amounts(deal), _MOST_AMOUNTS)]
            if learns_directions(deal)
            else []
        )
    nodes = list({node.text: node for node in nodes}.values()) or [constant(1.0)]
    if len(nodes) > 1 or nodes[0].size:
        nodes = _tamed(nodes, deal)
    proportional = [model.positive and is_price(node) for node in nodes for _ in range(node.size or 1)]
    return Features(tuple(nodes), tuple(proportional))


def _hidden_features(model: Model) -> list[Node]:
    """The factors besides the spots."""
    nodes = {row: leaf("factor", name, row) for name, row in model.hidden_factors.items()}
    if isinstance(model, StochasticVariance):
        # Values bend with the volatility more than with the variance, yet stay smooth at v = 0.
        cushioned = operation("+", market_names(model)["v"], constant(model.variance_level / 4))
        nodes[model.observables["v"]] = replace(operation("sqrt", cushioned), partial=False)
    return list(nodes.values())


def _rounded_kinks(deal: Deal) -> Iterator[Node]:
    """Under a random variance w: √(x² + 2w S² / π) for each x that kinks, which is about E|x| at the horizon.

    No sum of a few ridges bends this way, sharply where the variance is low and gently where it is high.
    """
    model = deal.model
    if not isinstance(model, StochasticVariance) or deal.style == "perpetual":
        return
    variance = Vocabulary(market_names(model), True).parse(model.expected_variance(deal.horizon), "/model").root
    spot, factors = leaf("spot", "S"), np.repeat(model.start[:, None, None], 2, axis=1)
    factors[0, 1] *= 1.01
    scope = Scope(model, deal.horizon, factors, deal.script.opening)
    for distance in kink_distances(deal.script.payoff.root):
        if is_affine(distance, {"S"}) and (slope := np.ptp(scope(distance)) / np.ptp(factors[0])):
            width = operation("*", operation("*", spot, spot), operation("*", variance, constant(2 / np.pi * slope**2)))
            squares = operation("+", operation("*", distance, distance), width)
            yield replace(operation("sqrt", squares, text=f"rounded |{distance.text}|"), partial=False)


def _kinked_payoff(deal: Deal) -> list[Node]:
    """Values tend to the payoff as the last date nears, and ridges are slow to grow as sharp as its kinks."""
    payoff = deal.script.payoff.root
    helps = any(kink_distances(payoff)) and not can_jump(payoff) and deal.model.assets <= _MOST_ASSETS_FOR_PAYOFF
    return [payoff] if helps else []


def _switched_amounts(deal: Deal) -> Iterator[Node]:
    """What events pay, where that mixes the state with the market, as a put does that a flag switches on.

    A flag then changes how the value slopes in the spots, and ridges are slow to learn such a product. An amount that
    jumps helps only if it is paid once, and then comes with the plain product, which does not jump.
    """
    for root, times in ((event.pay.root, event.times) for event in deal.script.events if event.pay):
        state = next((part for part in root.walk() if part.op == "state"), None)
        lead = next(filter(moves_with_market, kink_arguments(root)), None)
        if state and lead and not can_jump(root):
            yield root
        elif state and lead and len(times) == 1 and _variance(deal) < _WIDE_VARIANCE:  # see `_tamed`
            yield from (root, operation("*", state, lead))


def _either_side(deal: Deal) -> list[Node]:
    """Under American exercise: the best of the payoff and what each event would turn it into.

    One may exercise just before an event or just after. The kinks of that choice meet in a corner, which ridges lack.
    """
    payoff = deal.script.payoff.root
    if not (deal.grid_order and deal.windows) or len(payoff.text) > _LONGEST_SUBSTITUTED:
        return []
    changes = ({row: formula.root for row, formula in event.assign} for event in deal.script.events)
    after = list(islice((node for each in changes if (node := substituted(payoff, each)) is not payoff), _MOST_LEADS))
    return [operation("max" if deal.script.sign > 0 else "min", payoff, *after)] if after else []


def _tamed(nodes: list[Node], deal: Deal) -> list[Node]:
    """Prices that range over orders of magnitude enter by their logarithms, and one also as it is, to carry growth."""
    if not deal.model.positive or not learns_directions(deal):
        return nodes
    # With no last date, a discounted price solves Q = FQ by itself, so only a payoff that grows settles its weight.
    grows = deal.style != "perpetual" or grows_with_spots(deal.model, deal.script)
    if grows and _variance(deal) < (_WIDE_PERPETUAL_VARIANCE if deal.style == "perpetual" else _WIDE_VARIANCE):
        return nodes
    # Where a flag switches the payoff on, only the payoff may carry growth. A bare price would lend it to the other
    # state too, and that error lies so far out that no path would meet it.
    payoff = deal.script.payoff.root
    if payoff in nodes and {"state", "spot"} <= {part.op for part in payoff.walk()}:
        grows = False
    # A sum is affine in the prices, but not in their logarithms.
    nodes = nodes + _new_leads(deal, [node for node in nodes if not (node.size and node.op != "ranked")])
    nodes = list({each.text: each for each in map(_price_in, nodes)}.values())
    prices = [node for node in nodes if is_price(node)]
    logarithms = [operation("log", node) if node in prices else node for node in nodes]
    return logarithms + sorted(prices, key=lambda node: node.size)[: int(grows)]


def _price_in(node: Node) -> Node:
    """The price in a node such as 100 - mean(S), which would grow as that price does; or else the node itself."""
    prices = (part for part in node.walk() if is_price(part) and part.size == node.size)
    return next((price for price in prices if is_affine(node, {price.text})), node)


def _variance(deal: Deal) -> float:
    """The largest of a log price, over the contract's life."""
    return float(np.diag(deal.model.log_moments(deal.lifetime)[1]).max(initial=0) * deal.lifetime)


def _new_leads(deal: Deal, nodes: list[Node]) -> list[Node]:
    """The leads that are not already affine in the features."""
    known = {node.text for node in nodes}
    for ranked in (node for node in nodes if node.op == "ranked"):
        known.add(operation("highest" if ranked.value.args[0] > 0 else "lowest", ranked.args[0]).text)
    known |= {node.text for node in deal.script.vocabulary.names.values() if node.op == "state"}
    return [lead for lead in leads(deal) if not is_affine(lead, known)][:_MOST_LEADS]
