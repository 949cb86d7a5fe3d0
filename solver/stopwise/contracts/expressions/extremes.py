"""Finds the expressions whose extreme over many dates follows from each spot's own lowest and highest value."""

from functools import lru_cache

import numpy as np

from stopwise.contracts.expressions.tree import Node, is_truth, operation

LOWS, HIGHS = 0, 1
"""The sides of a path's extremes."""


def deciding_extremes(node: Node, way: int) -> set[int] | None:
    """The sides, `LOWS` or `HIGHS`, at which way x node takes its greatest value over any dates; None if unknown.

    That holds for the greatest of several terms, each of which is monotone in one spot.
    """
    if not node.random:
        return None if node.timed else set()
    if node.op == "spot":
        return {HIGHS if way > 0 else LOWS}
    if node.op in (("max", "or") if way > 0 else ("min", "and")) and (node.op in ("max", "min") or is_truth(node)):
        ways = [way] * len(node.args)
    elif sum(arg.random for arg in node.args) == 1:
        ways = [way * direction(node, place, way) if arg.random else way for place, arg in enumerate(node.args)]
    else:
        return None
    sides = [deciding_extremes(arg, each) if each else None for arg, each in zip(node.args, ways, strict=True)]
    return None if None in sides else {side for each in sides for side in each or ()}


def direction(node: Node, place: int, way: int) -> int:
    """1 if the node rises with that argument, -1 if it falls, and 0 if neither is known."""
    match node.op:
        case "index" | "+" | "exp":
            return 1
        case "highest" | "lowest":
            return int(way == (1 if node.op == "highest" else -1))
        case "-" | ">" | ">=":
            return -1 if place else 1
        case "<" | "<=":
            return 1 if place else -1
        case "neg":
            return -1
        case "not":
            return -is_truth(node.args[0])
        case "*" | "/" if node.args[1 - place].op == "constant" and (node.op == "*" or not place):
            factor = node.args[1 - place].value
            return int(np.all(factor > 0)) - int(np.all(factor < 0))
    return 0


@lru_cache(maxsize=256)
def recorded_extremes(row: int, node: Node) -> set[int] | None:
    """The extremes that decide an assignment to this row which keeps a record, as `hit or S < 70` does."""
    others = [arg for arg in node.args if arg.op != "state" or arg.value != row]
    if len(others) != len(node.args) - 1:
        return None
    if node.op == "if":  # `1 if S < 70 else hit`
        keeps = others == list(node.args[:2]) and is_truth(others[0]) and others[1].op == "constant"
        return deciding_extremes(others[0], 1) if keeps else None
    if not others or not (node.op in ("max", "min") or (node.op in ("or", "and") and all(map(is_truth, others)))):
        return None
    return deciding_extremes(operation(node.op, *others), 1 if node.op in ("max", "or") else -1)
