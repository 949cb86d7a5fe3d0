"""What can be proved of an expression from its tree alone. Each test errs on the safe side."""

from collections.abc import Container, Iterator
from functools import lru_cache

import numpy as np

from stopwise.contracts.expressions.tree import COMPARISONS, Node, operation

_KINKED = COMPARISONS | {"max", "min", "abs"}
_MARKET = frozenset({"spot", "factor", "discount", "swap"})
_PRICE_OPERATIONS = ("spot", "geometric", "prod", "sum", "mean", "highest", "lowest", "power_means")


def is_nonnegative(node: Node) -> bool:
    if node.op == "constant":
        return bool(np.all(node.value >= 0))
    if node.op in COMPARISONS | {"not", "abs", "exp", "sqrt", "discount", "time"}:
        return True
    if node.op == "max":
        return any(map(is_nonnegative, node.args))
    if node.op == "if":
        return all(map(is_nonnegative, node.args[1:]))
    keeps_sign = ("+", "*", "/", "min", "and", "or", "index", "sum", "mean", "prod", "highest", "lowest")
    return node.op in keeps_sign and all(map(is_nonnegative, node.args))


def is_price(node: Node) -> bool:
    """Whether the node is positive wherever the spots are, and moves in proportion to itself."""
    if node.op in ("ranked", "index", "expected_extremes"):
        return is_price(node.args[0])
    if node.op in ("*", "/"):  # by positive constants
        scalings = [arg for arg in node.args if arg.op == "constant" and np.all(arg.value > 0)]
        return len(scalings) == 1 and any(map(is_price, node.args))
    keeps_sign = node.op in _PRICE_OPERATIONS or (node.op == "dot" and bool(np.all(node.value > 0)))
    return keeps_sign and all(map(is_price, node.args))


def moves_with_market(node: Node) -> bool:
    return any(part.op in _MARKET for part in node.walk())


def has_kink(node: Node) -> bool:
    return any(part.op in _KINKED for part in node.walk())


@lru_cache(maxsize=256)
def can_jump(node: Node) -> bool:
    return any(part.op in COMPARISONS and moves_with_market(part) for part in node.walk())


def single_level(node: Node) -> Node | None:
    """A test that a smooth function of the market is exactly at a level, if the node has one."""
    for part in node.walk():
        if part.op in ("==", "!=") and moves_with_market(part):
            inner = (each for arg in part.args for each in arg.walk())
            if not any(each.op in _KINKED or each.op in ("highest", "lowest", "if") for each in inner):
                return part
    return None


def has_ridge(node: Node, direction: int) -> bool:
    """Whether direction x node can have a jump or a concave kink as the market moves. 0 is either direction.

    A decider stops exactly on such a ridge, which a grid of dates misses by √(step), not by a step.
    """
    if not moves_with_market(node):
        return False
    if (
        node.op in COMPARISONS
        or node.op in ("not", "and", "or")
        or (node.op == "if" and moves_with_market(node.args[0]))
    ):
        return True
    convexity = {"max": 1, "highest": 1, "abs": 1, "min": -1, "lowest": -1}.get(node.op)
    if convexity is not None and convexity != direction:
        return True
    return any(has_ridge(arg, direction * _monotony(node, place)) for place, arg in enumerate(node.args))


def _monotony(node: Node, place: int) -> int:
    """1 if the node rises with that argument, -1 if it falls, and 0 if that is unknown."""
    if node.op == "neg" or (node.op == "-" and place == 1):
        return -1
    if node.op == "*" or (node.op == "/" and place == 0):
        other = node.args[1 - place]
        return 1 if is_nonnegative(other) else -1 if other.op == "constant" and np.all(other.value <= 0) else 0
    if node.op == "dot":
        return int(np.all(node.value >= 0))
    return 0 if node.op in ("/", "**", "abs", "prod", "geometric", "discount") else 1


def kink_arguments(node: Node) -> Iterator[Node]:
    """The innermost random scalars at whose levels the expression kinks or jumps; itself, if it never does."""
    kinks = [part for part in node.walk() if part.op in _KINKED and part.random and not part.size]
    for argument in [arg for kink in kinks for arg in kink.args] or [node]:
        smooth = not any(part.op in _KINKED and part.random and not part.size for part in argument.walk())
        if argument.random and smooth:
            yield argument


def kink_distances(node: Node) -> Iterator[Node]:
    """Random scalars that cross zero where the expression kinks or jumps."""
    for kink in (part for part in node.walk() if part.op in _KINKED and part.random and not part.size):
        first, *others = kink.args
        is_zero = not others or (others[0].op == "constant" and not others[0].value)
        yield first if is_zero else operation("-", first, others[0])


def is_affine(node: Node, terms: Container[str]) -> bool:
    """Whether the node is a constant plus multiples of the nodes whose texts are in `terms`."""
    if not node.random or node.text in terms:
        return True
    scaled = node.op == "*" and sum(arg.random for arg in node.args) == 1
    divided = node.op == "/" and not node.args[1].random
    linear = node.op in ("+", "-", "neg", "index", "sum", "mean", "dot")
    return (scaled or divided or linear) and all(is_affine(arg, terms) for arg in node.args)
