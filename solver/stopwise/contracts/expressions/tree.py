"""The tree that expressions are parsed into."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from math import isfinite
from typing import Any, NamedTuple

import numpy as np

from stopwise.market.clock import SAME_TIME
from stopwise.market.curves import Accrual
from stopwise.market.swaps import Swap

COMPARE: dict[str, Callable[..., Any]] = {
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
}
COMPARISONS = frozenset(COMPARE)
REDUCTIONS = frozenset({"sum", "mean", "prod", "highest", "lowest", "dot", "geometric"})
_INFIX = COMPARISONS | {"+", "-", "*", "/", "**", "and", "or"}
_PARTIAL = frozenset({"/", "**", "log", "sqrt", "discount", "geometric"})
_SPELLING = {"highest": "max", "lowest": "min", "neg": "-"}


@dataclass(frozen=True, eq=False)
class Node:
    """An operation on its arguments, or a leaf: `constant`, `time`, `spot`, `factor`, `state`, `swap` or `lag`."""

    op: str
    args: tuple["Node", ...]
    value: Any
    """A constant's value, a leaf's row, or an operation's fixed parameter."""
    size: int
    """The length of a vector; 0 for a scalar."""
    text: str
    """Canonical spelling. Nodes with the same text have the same value, which is computed once."""
    random: bool
    """Whether the value can differ between paths."""
    partial: bool
    """Whether the value can be NaN."""
    timed: bool = False
    """Whether `t` is anywhere in it, or a bond, which ages."""

    def walk(self) -> Iterator["Node"]:
        yield self
        for arg in self.args:
            yield from arg.walk()


class SwapEntry(NamedTuple):
    """The value of a `swap` leaf, which stands for what is left of the swap to enter."""

    swap: Swap
    deadlines: list[float]
    """The last time at which each of the swap's `entries` is open."""
    delivered: bool = True
    """Whether exercise leaves the holder with the swap, and not with cash."""
    adjusted: Callable[[Any, float, int, Any, Any], Any] | None = None
    """What exercise is worth instead: from the market, the time, the first date, the state and the swap's value."""

    def worth(self, market: Any, time: float, state: Any) -> Any:
        """Only a model of rates is given a swap."""
        if (first := self.first_date(time)) is None:
            return 0.0
        value = market.swap(time, self.swap, first, state)
        return self.adjusted(market, time, first, state, value) if self.adjusted else value

    def first_date(self, time: float) -> int | None:
        """The index of the date that the swap is entered on; None once it is too late."""
        entry = bisect_left(self.deadlines, time - SAME_TIME)
        return self.swap.entries[entry] if entry < len(self.deadlines) else None


class Lag(NamedTuple):
    """The value of a `lag` leaf, which stands for what 1 is worth when it is fixed, if it is paid later."""

    fixings: list[float]
    payments: list[float]

    def paid_at(self, time: float) -> float:
        return self.payments[min(bisect_left(self.fixings, time - SAME_TIME), len(self.fixings) - 1)]


@dataclass(frozen=True)
class Formula:
    """A parsed expression, with the field and the words it came from."""

    root: Node
    pointer: str
    source: str


def constant(value: Any, name: str = "") -> Node:
    if not isinstance(value, float | int) and np.ndim(value):
        if len(value) > 1:
            return Node("constant", (), np.asarray(value, float), len(value), name or str(list(value)), False, False)
        (value,) = value
    number = float(value)
    return Node("constant", (), number, 0, repr(number), False, not isfinite(number))


def leaf(op: str, name: str, row: int = 0, size: int = 0) -> Node:
    return Node(op, (), row, size if size > 1 else 0, name, op != "time", False, op == "time")


def operation(op: str, *args: Node, value: Any = None, size: int | None = None, text: str = "") -> Node:
    if size is None:
        size = 0 if op in REDUCTIONS else max(arg.size for arg in args)
    spelt = [arg.text for arg in args]
    if op in _INFIX:
        text = "(" + f" {op} ".join(spelt) + ")"
    return Node(
        op,
        args,
        value,
        size,
        text or f"{_SPELLING.get(op, op)}({', '.join(spelt)})",
        op == "discount" or any(arg.random for arg in args),
        (op in _PARTIAL and not _divides_by_constant(op, args)) or any(arg.partial for arg in args),
        op == "discount" or any(arg.timed for arg in args),
    )


def substituted(node: Node, states: Mapping[int, Node]) -> Node:
    """The node with these expressions in place of the state variables of those rows."""
    if node.op == "state":
        return states.get(node.value, node)
    return _with_arguments(node, tuple(substituted(arg, states) for arg in node.args))


@lru_cache(maxsize=256)
def with_known_rates(node: Node, rate: Accrual | None) -> Node:
    """Where rates are not random, discount(T) depends on time alone. It becomes a `bond` on this curve."""
    if rate is None or not node.partial:
        return node
    args = tuple(with_known_rates(arg, rate) for arg in node.args)
    if node.op == "discount" and not args[0].random:
        return replace(node, op="bond", args=(*args, leaf("time", "t")), value=rate, random=False)
    return _with_arguments(node, args)


def _with_arguments(node: Node, args: tuple[Node, ...]) -> Node:
    if args == node.args:
        return node
    # An operation's fixed parameter is in its old text alone.
    text = "" if node.value is None else f"{node.text} of {', '.join(arg.text for arg in args)}"
    return operation(node.op, *args, value=node.value, size=node.size, text=text)


def observed(node: Node) -> set[str]:
    """The kinds of thing that it reads of the market."""
    return {part.op for part in node.walk()} & {"spot", "factor", "discount", "swap", "lag"} if node.random else set()


def is_truth(node: Node) -> bool:
    """Whether it is 0 or 1, so that it changes only when a condition inside it does."""
    return node.op in COMPARISONS or node.op == "not" or (node.op in ("and", "or") and all(map(is_truth, node.args)))


def _divides_by_constant(op: str, args: tuple[Node, ...]) -> bool:
    return op == "/" and args[1].op == "constant" and bool(np.all(args[1].value))
