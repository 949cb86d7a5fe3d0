"""The times at which an expression jumps, kinks or turns because of `t`.

A grid of dates steps over whatever happens between them, so these times must be among its dates. They are the zeros of
functions of time alone. Ranges of time are cut up until interval arithmetic shows that they hold no zero, or until they
are as short as float64 allows. Unlike sampling, that cannot miss a narrow window.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache

import numpy as np

from stopwise.arrays import Array, Value
from stopwise.contracts.expressions.enclosure import Ranges
from stopwise.contracts.expressions.tree import COMPARISONS, Formula, Node, constant, is_truth, leaf, operation
from stopwise.market.clock import SAME_TIME
from stopwise.spec import invalid

_PARTS = 64
"""A range is cut in up to so many at once: NumPy's time goes on calls, so few wide rounds beat many narrow ones."""
_MOST_RANGES = 1 << 15
_MOST_VALUES = 1 << 21
"""Ranges x values in the tree, in one round. Each takes about 50 bytes."""

Question = Callable[[Ranges, Node], Value]
"""Whether something may happen to a node, for each range."""


def switching_times(formula: Formula, start: float, end: float) -> list[float]:
    """In order, from `start` to `end`."""
    if not formula.root.timed:
        return []
    found: list[float] = []
    with np.errstate(all="ignore"):
        for node, question in {(node.text, asked): (node, asked) for node, asked in _breaks(formula.root)}.values():
            if (times := _search(node, question, start, end)) is None:
                raise invalid(
                    formula.pointer,
                    f"The times at which {node.text[:200]} switches are too many, or cannot be told apart",
                )
            found += times
        # A smooth peak can be as narrow as a window. A slope that is 0 throughout, up to rounding, has none.
        for curve in {curve.text: curve for curve in _curves(formula.root)}.values():
            found += _search(curve, Ranges.may_turn, start, end) or []
    inside = [time for time in found if start - SAME_TIME <= time <= end + SAME_TIME]
    return [min(max(time, start), end) for time in _middles(np.sort(inside), 1.5 * SAME_TIME)]


@lru_cache(maxsize=4096)
def holds_at(condition: Node, time: float) -> Value:
    """A comparison of time alone. Its sides count as equal on the date on which they meet, as 12 t and 1 do at 1/12."""
    holds = holds_at_each(condition, np.array([[time]]))
    return holds if condition.size else holds.item()


def holds_at_each(condition: Node, times: Array) -> Array:
    with np.errstate(all="ignore"):
        holds = Ranges(times.ravel(), SAME_TIME, instants=True)(condition).centre
    return np.reshape(holds, (-1, *times.shape) if condition.size else times.shape)


def _breaks(node: Node) -> Iterator[tuple[Node, Question]]:
    """Functions of time alone, each with what must happen to it for the node to jump or kink."""
    if not node.timed:
        return
    if node.op == "swap":
        yield operation("-", leaf("time", "t"), constant(node.value.deadlines, "deadlines")), Ranges.may_vanish
    certain = list({arg.text: arg for arg in node.args if not arg.random}.values())
    varying = [arg for arg in certain if arg.timed and not is_truth(arg)]
    if varying and len(certain) == 2 and (node.op in COMPARISONS or node.op in ("max", "min")):
        yield operation("-", *certain), Ranges.may_vanish
    elif varying and len(certain) > 2 and node.op in ("max", "min"):
        yield operation(node.op, *certain), Ranges.may_change_winner
    elif varying and node.op in ("highest", "lowest"):
        yield node, Ranges.may_change_winner
    elif node.op in ("abs", "not", "if", "and", "or"):
        tested = node.args[:-1] if node.op in ("and", "or") else node.args[:1]
        yield from ((arg, Ranges.may_vanish) for arg in tested if arg.timed and not arg.random and not is_truth(arg))
    for arg in node.args:
        yield from _breaks(arg)


def _curves(node: Node) -> Iterator[Node]:
    """The largest parts that depend on time alone, where they may have a turning point."""
    if node.random:
        for arg in node.args:
            yield from _curves(arg) if arg.timed else ()
    elif not is_truth(node) and any(_bends(part) for part in node.walk()):
        yield node


def _bends(node: Node) -> bool:
    if node.op == "*":
        return all(arg.timed and not is_truth(arg) for arg in node.args)
    curved = ("**", "exp", "log", "sqrt", "prod", "bond")
    return node.args[1].timed if node.op == "/" else node.timed and node.op in curved


def _search(node: Node, question: Question, start: float, end: float) -> list[float] | None:
    """The times at which the answer stays yes, however short the range. None if they are too many to separate."""
    if question is Ranges.may_vanish and node.op == "-" and {arg.op for arg in node.args} == {"time", "constant"}:
        return [float(time) for arg in node.args if arg.op == "constant" for time in np.ravel(arg.value)]
    most = min(_MOST_RANGES, _MOST_VALUES // sum({part.text: part.size or 1 for part in node.walk()}.values()))
    centres, radius = np.array([(start + end) / 2]), (end - start) / 2 + SAME_TIME
    resolution = 4 * np.spacing(max(end, 1.0))
    while len(centres) and radius > resolution:
        if (parts := min(_PARTS, most // len(centres), int(radius / resolution) + 1)) < 2:
            break
        radius /= parts
        centres = (centres[:, None] + radius * np.arange(1 - parts, parts, 2)).ravel()
        ranges = Ranges(centres, radius + resolution)  # they overlap, so that rounding leaves no gap between them
        centres = centres[np.atleast_2d(question(ranges, node) | np.zeros(len(centres), bool)).any(0)]
    if len(centres) and radius > SAME_TIME:
        return None
    return [_tidy(time) for time in _middles(centres, SAME_TIME)]


def _middles(times: Array, gap: float) -> list[float]:
    """One time for each run of rising times that lie no more than `gap` apart."""
    runs = np.split(times, np.flatnonzero(np.diff(times) > gap) + 1)
    return [float(run[0] + run[-1]) / 2 for run in runs if len(run)]


def _tidy(time: float) -> float:
    """3.5, where the search ended a last digit away."""
    return short if abs((short := round(time, 10)) - time) <= 16 * np.spacing(max(time, 1.0)) else time
