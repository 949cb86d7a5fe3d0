"""Evaluates trees on whole arrays of paths."""

from collections.abc import Callable, Sequence
from functools import reduce
from math import isfinite

import numpy as np

from stopwise.arrays import Array, Value, mix, times
from stopwise.contracts.expressions.switching import holds_at, holds_at_each
from stopwise.contracts.expressions.tree import COMPARE, COMPARISONS, Formula, Node, is_truth, with_known_rates
from stopwise.contracts.observables import Observables
from stopwise.market.clock import SAME_TIME
from stopwise.spec import invalid


class Scope:
    """The values of expressions on one date, each computed once. Vectors have the asset as their first axis.

    On a grid the time may be an array too, which broadcasts against the factors.
    """

    def __init__(
        self, market: Observables, time: Value, factors: Array, memory: Sequence[Value] = (), strict: bool = True
    ) -> None:
        self.market, self.time, self.factors, self.memory, self.strict = market, time, factors, memory, strict
        self._known: dict[str, Value] = {}

    def given(self, node: Node, value: Value) -> "Scope":
        """This scope, with the node taken to have that value."""
        self._known[node.text] = value
        return self

    def at(self, time: float) -> "Scope":
        """At another time, for formulas that do not depend on it. The two scopes share their values."""
        other = Scope(self.market, time, self.factors, self.memory, self.strict)
        other._known = self._known
        return other

    def checked(self, formula: Formula, alive: Value = 1.0) -> Value:
        """The formula's value, which must be finite wherever the contract is alive."""
        value = self(formula.root)
        if isfinite(value if isinstance(value, float) else np.vdot(value, value)) or np.isfinite(value).all():
            return value
        if self.strict and np.any(faulty := ~np.isfinite(value) & (alive != 0)):
            time = np.where(faulty, self.time, np.inf).min()
            shown = formula.source if len(formula.source) < 200 else formula.source[:200] + "..."
            raise invalid(formula.pointer, f"{shown} is NaN or infinite on a path at time {time:g}")
        return np.nan_to_num(value, posinf=0, neginf=0)

    def __call__(self, node: Node) -> Value:
        if node.op == "constant":
            return node.value.reshape(-1, 1, 1) if node.size else node.value
        value = self._known.get(node.text)
        if value is None:
            value = self._compute(node)
            value = self._known[node.text] = value if getattr(value, "ndim", 0) else float(value)
        return value

    def _compute(self, node: Node) -> Value:
        op, args = node.op, [self(arg) for arg in node.args]
        if node.size and node.random and op != "discount":  # vectors of constants and of times are in float64
            args = [arg.astype(self.factors.dtype, copy=False) if getattr(arg, "ndim", 0) else arg for arg in args]
        if op in _ELEMENTWISE:
            return reduce(_ELEMENTWISE[op], args) if len(args) > 1 else _ELEMENTWISE[op](args[0])
        if op in _ON_VECTOR:
            value = _ON_VECTOR[op](args[0], node.value)
            return value if node.random or np.ndim(self.time) else value.item()
        if callable(node.value):  # no script can spell it: it is one of a regression's features
            return node.value(*args)
        match op:
            case "spot":
                return self.market.spots(self.factors) if node.size else self.market.spots(self.factors)[0]
            case "factor":
                return self.factors[node.value]
            case "state":
                return self.memory[node.value]
            case "time":
                return self.time
            case "swap":
                return node.value.worth(self.market, self.time, self.factors)
            case "lag":
                return self.market.deferred(self.time, node.value.paid_at(self.time), self.factors)
            case "discount":
                matured = self._nan_where(args[0] < self.time - SAME_TIME)
                return times(self.market.bond(self.time, args[0], self.factors), matured)
            case "if":
                return self._choose(node.args[0], args[0], args[1], args[2])
            case "not":
                return self._choose(node.args[0], args[0], 0.0, 1.0)
            case "and" | "or" if len(args) == 2 and is_truth(node.args[1]) and np.ndim(args[0]) and not node.partial:
                # On truth values, arithmetic gives `and` and `or` without branches that a processor cannot foresee.
                first, second = args
                return np.asarray(
                    (first != 0) * second if op == "and" else first + (first == 0) * second, self.factors.dtype
                )
            case "and":
                return reduce(lambda first, second: self._choose(node, first, second, first), args)
            case "or":
                return reduce(lambda first, second: self._choose(node, first, first, second), args)
        assert op in COMPARISONS
        return self._compare(node, *args)

    def _compare(self, node: Node, left: Value, right: Value) -> Value:
        certain = with_known_rates(node, self.market.known_rates) if node.timed and node.partial else node
        if node.timed and not certain.random and {arg.op for arg in node.args} != {"time", "constant"}:
            return (holds_at_each if np.ndim(self.time) else holds_at)(certain, self.time)
        if any(arg.op == "time" for arg in node.args):
            left, right = np.where(abs(left - right) <= SAME_TIME, 0.0, left - right), 0.0
        holds = np.asarray(COMPARE[node.op](left, right), self.factors.dtype)
        return holds * self._nan_where(np.isnan(left) | np.isnan(right)) if node.partial else holds

    def _choose(self, node: Node, condition: Value, if_true: Value, if_false: Value) -> Value:
        """A NaN in the branch not taken is dropped, and one in the condition is kept."""
        if isinstance(condition, float):
            return condition if np.isnan(condition) else if_true if condition else if_false
        chosen = np.asarray(np.where(condition != 0, if_true, if_false), self.factors.dtype)
        return chosen * self._nan_where(np.isnan(condition)) if node.partial else chosen

    def _nan_where(self, undefined: Value) -> Value:
        return np.where(undefined, np.nan, 1).astype(self.factors.dtype) if np.any(undefined) else 1.0


_ELEMENTWISE: dict[str, Callable[..., Value]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "**": np.power,
    "neg": np.negative,
    "max": np.maximum,
    "min": np.minimum,
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "abs": np.abs,
}
_ON_VECTOR: dict[str, Callable[[Array, Value], Value]] = {
    "index": lambda vector, row: vector[row],
    "sum": lambda vector, _: vector.sum(0),
    "mean": lambda vector, _: vector.sum(0) / len(vector),
    "prod": lambda vector, _: vector.prod(0, dtype=float),  # twenty prices would overflow float32
    "highest": lambda vector, _: vector.max(0),
    "lowest": lambda vector, _: vector.min(0),
    "dot": lambda vector, weights: mix(weights, vector),
    "geometric": lambda vector, powers: np.exp(mix(powers, np.log(vector))),
}
