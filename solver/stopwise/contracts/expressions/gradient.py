"""Reverse-mode derivatives of expressions, by the spots and the state. Conditions count as constants."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable

import numpy as np

from stopwise.arrays import Array, Value
from stopwise.contracts.expressions.evaluate import Scope
from stopwise.contracts.expressions.tree import COMPARISONS, Node

Partial = Callable[[Node, list[Value], Value, int], Value]
"""From a node, its arguments' values, its own value and an argument's place: the derivative by that argument."""


def _chosen(node: Node, args: list[Value], value: Value, place: int) -> Value:
    """Of several arguments that tie for a maximum or a minimum, the first counts."""
    taken = args[place] == value
    for earlier in args[:place]:
        taken = taken & (earlier != value)
    return taken


def _extreme(node: Node, args: list[Value], value: Value, place: int) -> Value:
    ties = args[0] == value
    return ties / ties.sum(0, dtype=args[0].dtype)


def _product_of_others(node: Node, args: list[Value], value: Value, place: int) -> Value:
    ones = np.ones((1, *args[0].shape[1:]))
    before, after = (np.cumprod(np.concatenate([ones, rows[:-1]]), axis=0) for rows in (args[0], args[0][::-1]))
    return before * after[::-1]


def _power(node: Node, args: list[Value], value: Value, place: int) -> Value:
    return value * np.log(args[0]) if place else args[1] * np.power(args[0], args[1] - 1)


_PARTIALS: dict[str, Partial] = {
    "+": lambda node, args, value, place: 1.0,
    "-": lambda node, args, value, place: -1.0 if place else 1.0,
    "neg": lambda node, args, value, place: -1.0,
    "*": lambda node, args, value, place: args[1 - place],
    "/": lambda node, args, value, place: np.divide(-value if place else 1.0, args[1]),
    "**": _power,
    "max": _chosen,
    "min": _chosen,
    "exp": lambda node, args, value, place: value,
    "log": lambda node, args, value, place: 1 / args[0],
    "sqrt": lambda node, args, value, place: 0.5 / value,
    "abs": lambda node, args, value, place: np.sign(args[0]),
    "if": lambda node, args, value, place: args[0] != 0 if place == 1 else args[0] == 0,
    "index": lambda node, args, value, place: (np.arange(len(args[0])) == node.value)[:, None, None],
    "sum": lambda node, args, value, place: 1.0,
    "mean": lambda node, args, value, place: 1 / len(args[0]),
    "prod": _product_of_others,
    "highest": _extreme,
    "lowest": _extreme,
    "dot": lambda node, args, value, place: node.value[:, None, None],
    "geometric": lambda node, args, value, place: node.value[:, None, None] * value / args[0],
}
_LOGIC = frozenset({"not", "and", "or"})
_LEAVES = frozenset({"constant", "time", "lag", "spot", "state"})


def has_slope(node: Node, rows: Container[int]) -> bool:
    """Whether the node moves with the spots other than by jumps, if these rows of the state do."""
    if node.op in COMPARISONS or node.op in _LOGIC:
        return False
    own = node.op == "spot" or (node.op == "state" and node.value in rows)
    return own or any(has_slope(arg, rows) for arg in node.args[node.op == "if" :])


def sloped_rows(assignments: Iterable[tuple[int, Node]]) -> frozenset[int]:
    """The rows of the state that these assignments give a slope, as they do an average, and not a flag or a count."""
    listed, rows = list(assignments), frozenset[int]()
    while (wider := frozenset(row for row, node in listed if has_slope(node, rows))) != rows:
        rows = wider
    return rows


def is_differentiable(node: Node, rows: Container[int]) -> bool:
    """Whether every operation has a derivative here, and every jump is at an inequality."""
    for part in node.walk():
        if part.op not in _PARTIALS and part.op not in COMPARISONS | _LOGIC | _LEAVES:
            return False
        tested = part.args[:1] if part.op == "if" else part.args if part.op in _LOGIC | {"==", "!="} else ()
        if any(has_slope(arg, rows) for arg in tested):
            return False
    return True


class Gradient:
    """Adds up the derivatives of weighted expressions, path by path."""

    def __init__(self, spots: Array, rows: Container[int]) -> None:
        self.spots, self.rows = np.zeros_like(spots), rows
        self.state = defaultdict[int, Value](float)

    def add(self, scope: Scope, node: Node, weight: Value) -> None:
        """Adds the derivatives of weight x node, with the weight as a constant."""
        if not has_slope(node, self.rows):
            return
        if not node.size and np.ndim(weight) == self.spots.ndim:  # a scalar that was spread over a vector
            weight = weight.sum(0)
        if node.op == "spot":
            self.spots += weight
        elif node.op == "state":
            self.state[node.value] = self.state[node.value] + weight
        else:
            args, value = [scope(arg) for arg in node.args], scope(node)
            if node.size:
                weight = np.broadcast_to(weight, (node.size, *self.spots.shape[1:]))
            for place, arg in enumerate(node.args):
                if has_slope(arg, self.rows):
                    partial = _PARTIALS[node.op](node, args, value, place)
                    # A branch that is not taken may be NaN, and its weight is 0.
                    self.add(
                        scope, arg, np.where(weight != 0, weight * partial, 0) if node.partial else weight * partial
                    )
