"""Finds the regions of the market in which an expression pays only if several things hold at once.

A corridor, a narrow band and a call on the worst of many assets are such regions. They can be rare without being far
from today's market, so no drift leads to them. A region is given by a margin, which is 0 or more inside it.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping

from stopwise.arrays import TINY
from stopwise.contracts.expressions.analysis import has_kink, has_ridge, is_nonnegative, moves_with_market
from stopwise.contracts.expressions.tree import Node, constant, is_truth, operation, substituted

_Counts = Callable[[Node], bool]
"""Whether a condition is one of those that bound a region."""


def regions(node: Node) -> Iterator[Node]:
    """The margins of all the regions of the market in which a part of it pays, whether one thing must hold or more."""
    return _margins(node, (), moves_with_market)


def joint_conditions(node: Node) -> Iterator[Node]:
    """The margins of the regions in which several things must hold at once."""
    return _joint(regions(node))


def joint_failures(node: Node) -> Iterator[Node]:
    """The regions in which a condition fails, such as the narrow hole that `S < 99 or S > 100` leaves."""
    conditions = (part for part in node.walk() if is_truth(part) and moves_with_market(part) and not part.size)
    return _joint(operation("neg", _margin(each, moves_with_market)) for each in conditions)


def may_be_a_band(margin: Node) -> bool:
    """Of a joint condition. One level for the worst of many assets has no second edge."""
    return has_kink(margin) or _has_random_square(margin)


def conditions_on_state(node: Node) -> Iterator[Node]:
    """The regions that the state bounds too, as in `(count >= 6) * (S > 100)`."""
    return (each for each in _margins(node, (), _is_random) if any(part.op == "state" for part in each.walk()))


def effects_of_state(node: Node, today: Mapping[int, float]) -> Iterator[Node]:
    """For each part, the region in which it differs from what it would be with today's state, which is by row.

    A put that knocks in far above its strike has one that only a path which turns back reaches.
    """
    unchanged = {row: constant(value) for row, value in today.items()}
    for part in node.walk():
        if not part.size and any(each.op == "state" and each.value in today for each in part.walk()):
            yield _nonzero(operation("-", part, substituted(part, unchanged)))


def products(node: Node) -> Iterator[Node]:
    """The regions in which a product of kinked terms is not 0, however each term is spelled. Their least is one too."""
    for part in node.walk():
        multiplies = part.op in ("*", "prod") or (part.op == "min" and all(map(is_nonnegative, part.args)))
        kinked = (arg.size or 1 for arg in part.args if moves_with_market(arg) and has_kink(arg))
        if multiplies and not part.size and sum(kinked) > 1:
            yield _nonzero(part)


def _nonzero(node: Node) -> Node:
    return operation("-", operation("abs", node), constant(TINY))


def _is_random(node: Node) -> bool:
    return node.random


def _joint(margins: Iterable[Node]) -> Iterator[Node]:
    # The least of several margins has a concave kink, and so has a band written with abs, or with a square.
    joint = (each for each in margins if has_ridge(each, 1) or _has_random_square(each))
    yield from {each.text: each for each in joint}.values()


def _margins(node: Node, given: tuple[Node, ...], counts: _Counts) -> Iterator[Node]:
    """For each part that is zero outside some region, that region's margin. `given` are those of enclosing parts."""
    if not node.random or node.size:
        return
    if node.op == "if":
        condition, *branches = node.args
        for branch, holds in zip(branches, (condition, operation("not", condition)), strict=True):
            if branch.op != "constant" or branch.value:
                within = (*given, *_gates(holds, counts))
                yield from _all_of(within)
                yield from _margins(branch, within, counts)
        return
    factors = list(_factors(node))
    within = (*given, *(gate for factor in factors for gate in _gates(factor, counts)))
    if len(within) > len(given):
        yield from _all_of(within)
    for factor in factors:
        if factor.op == "if":
            yield from _margins(factor, within, counts)
        elif factor.op == "-" and _gates(factor, counts):  # in 1 - a condition, that one is no part of its own failure
            yield from _margins(factor.args[1], given, counts)
        elif not is_truth(factor):
            for arg in factor.args:
                yield from _margins(arg, within, counts)


def _factors(node: Node) -> Iterator[Node]:
    if node.op == "*":
        for arg in node.args:
            yield from _factors(arg)
    else:
        yield node


def _gates(factor: Node, counts: _Counts) -> list[Node]:
    """The margin of where a factor is not zero, if it is a condition, 1 - a condition, or max(x, a constant)."""
    if not counts(factor):
        return []
    if factor.op in ("prod", "lowest"):  # of a vector, which is zero as soon as one asset's term is
        by_asset = _all_of(tuple(gate for each in _factors(factor.args[0]) for gate in _gates(each, counts)))
        return [operation("lowest", margin) if margin.size else margin for margin in by_asset]
    if is_truth(factor):
        return [_margin(factor, counts)]
    if factor.op == "-" and is_truth(factor.args[1]) and not factor.args[0].random:
        return [operation("neg", _margin(factor.args[1], counts))]
    if factor.op == "max" and len(factor.args) == 2 and sum(arg.random for arg in factor.args) == 1:
        return [operation("-", *sorted(factor.args, key=lambda arg: not arg.random))]
    return []


def _all_of(margins: tuple[Node, ...]) -> list[Node]:
    return [operation("min", *margins)] if len(margins) > 1 else list(margins)


def _margin(truth: Node, counts: _Counts) -> Node:
    """What does not count is left out, which can only enlarge the region."""
    match truth.op:
        case ">" | ">=":
            return operation("-", *truth.args)
        case "<" | "<=":
            return operation("-", *truth.args[::-1])
        case "==" | "!=":
            distance = operation("abs", operation("-", *truth.args))
            return distance if truth.op == "!=" else operation("neg", distance)
        case "not":
            return operation("neg", _margin(truth.args[0], counts))
        case "and" | "or":
            parts = [_margin(arg, counts) for arg in truth.args if counts(arg)] or [truth]
            return operation("min" if truth.op == "and" else "max", *parts) if len(parts) > 1 else parts[0]
    return operation("abs", truth)  # any other value is true unless it is 0


def _has_random_square(node: Node) -> bool:
    return any(part.op == "**" and part.args[0].op in ("-", "+", "log") and part.random for part in node.walk())
