"""Takes a condition that is watched continuously apart, into the smooth faces of the region where it holds."""

from collections.abc import Iterator

from stopwise.contracts.expressions.analysis import moves_with_market
from stopwise.contracts.expressions.extremes import direction
from stopwise.contracts.expressions.tree import COMPARISONS, Formula, Node, operation
from stopwise.spec import invalid

_ROUGH = COMPARISONS | {"max", "min", "abs", "highest", "lowest", "if", "and", "or", "not"}


def margins_and_gates(when: Formula) -> tuple[list[Node], list[Node]]:
    """The condition holds where any row of any margin is 0 or less, if all the gates, on the state alone, hold."""
    parts = when.root.args if when.root.op == "and" else (when.root,)
    watched, gates = ([part for part in parts if moves_with_market(part) == moving] for moving in (True, False))
    if not watched:
        raise invalid(when.pointer, "A barrier's condition must read the market")
    if switches_with_time(when.root):
        raise invalid(when.pointer, "A barrier may only move smoothly with `t`: give each period its own `during`")
    margins = [*_margins(watched[0], True)]
    if len(watched) > 1 or any(map(_is_rough, margins)):
        raise invalid(
            when.pointer,
            "A barrier is hit when any one of some inequalities holds, as in `S <= 80 or S >= 120` or "
            "`min(S / S0) <= 0.6`. A condition that needs several at once can be watched on dates, by an event",
        )
    return margins, gates


def switches_with_time(node: Node) -> bool:
    """Whether it can jump or kink because of `t` alone."""
    return any(part.op in _ROUGH and part.timed and not moves_with_market(part) for part in node.walk())


def _is_rough(node: Node) -> bool:
    return any(part.op in _ROUGH and moves_with_market(part) for part in node.walk())


def _margins(truth: Node, holds: bool) -> Iterator[Node]:
    """What cannot be taken apart is left with a comparison in it."""
    if truth.op == "not":
        yield from _margins(truth.args[0], not holds)
    elif truth.op in (("or", "highest") if holds else ("and", "lowest")) and all(map(moves_with_market, truth.args)):
        yield from (margin for arg in truth.args for margin in _margins(arg, holds))
    elif truth.op in ("<", "<=", ">", ">="):
        below = (truth.op in ("<", "<=")) == holds
        yield from pieces(operation("-", *truth.args[:: 1 if below else -1]), -1)
    else:
        yield operation("not", truth)


def pieces(node: Node, way: int) -> list[Node]:
    """Expressions of whose rows the node is the greatest, if `way` is 1, or the least."""
    rough = [place for place, arg in enumerate(node.args) if _is_rough(arg)]
    if node.op in (("max", "highest") if way > 0 else ("min", "lowest")):
        return [piece for arg in node.args for piece in pieces(arg, way)]
    if node.op == "abs" and way > 0:
        return [*pieces(node.args[0], 1), *pieces(operation("neg", node.args[0]), 1)]
    if (
        len(rough) != 1
        or node.op in (*_ROUGH, "index")
        or not (sign := node.op == "log" or direction(node, rough[0], way))
    ):
        return [node]
    before, after = node.args[: rough[0]], node.args[rough[0] + 1 :]
    return [operation(node.op, *before, piece, *after) for piece in pieces(node.args[rough[0]], way * sign)]
