"""Where a contract's formulas kink or jump, and whether that is at a fixed level of one axis of the grid."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations, islice, product

import numpy as np

from stopwise.arrays import Array
from stopwise.contracts.expressions.evaluate import Scope
from stopwise.contracts.expressions.switching import switching_times
from stopwise.contracts.expressions.tree import COMPARISONS, Formula, Node, is_truth, leaf, operation
from stopwise.methods.grid.space.state import varies

_PROBES = np.sinh(np.linspace(-4, 4, 65)) / np.sinh(4)
"""From a box's centre to its ends."""
_MOST_PAIRS = 32
"""Of the rivals in one maximum: all the pairs among eight."""
_NUDGE = 1e-4
"""Of an axis's extent: how far a root is moved along the others, to see whether it stays one."""
_ROOT, _MOST_TRIALS = 1e-14, 60
"""A root is found to this share of itself. Across a jump that takes about as many trials as bisection does."""


@dataclass(frozen=True)
class Gap:
    """A function whose sign picks a branch of a formula."""

    node: Node
    jumps: bool
    """Whether the branches can differ where they meet."""


def gaps(root: Node, continuous: list[int]) -> Iterator[Gap]:
    """The gaps of a formula that the market, or continuous state, can move."""
    parts = [part for part in root.walk() if part.random]
    tests = (part.args[0] for part in parts if part.op in ("if", "not", "and", "or"))
    tested = any(not is_truth(test) and varies(test, continuous) for test in tests)
    for part in parts:
        rivals: list[Node] = []
        if part.op in COMPARISONS:
            rivals = list(part.args)
            yield from (Gap(factor, False) for factor in _factors(part) if varies(factor, continuous))
        elif part.op in ("max", "min"):
            rivals = [arg for arg in part.args if not is_truth(arg)]
        elif part.op in ("highest", "lowest") and not is_truth(vector := part.args[0]):
            rows = range(vector.size)
            rivals = [operation("index", vector, value=row, size=0, text=f"{vector.text}[{row}]") for row in rows]
        elif part.op == "abs" and varies(part, continuous):
            yield Gap(part.args[0], tested)
        for pair in islice(combinations(rivals, 2), _MOST_PAIRS):
            if varies(gap := operation("-", *pair), continuous):
                yield Gap(gap, tested or part.op in COMPARISONS)


def _factors(node: Node) -> Iterator[Node]:
    """The differences that it multiplies together. A band such as (x - a) (x - b) < 0 lies at their zeros."""
    products = (part for part in node.walk() if part.op in ("*", "**") and _bends(part))
    return (factor for product in products for factor in product.args if factor.op in ("+", "-"))


@lru_cache(maxsize=256)
def is_timed(node: Node) -> bool:
    return node.timed or any(part.op == "discount" for part in node.walk())


@dataclass(frozen=True)
class Search:
    """Looks for a gap's zeros along lines through a box, each parallel to an axis."""

    scope: Callable[[Array], Scope]
    """At points [axis, point]."""
    low: Array
    high: Array
    centre: Array
    logs: list[bool]
    """Whether each axis is the logarithm of what formulas read."""

    def zeros(self, gap: Node, known: Sequence[Collection[float]]) -> tuple[list[Array], bool]:
        """By axis, the levels at which the gap is 0 wherever the others stand; and whether it has no other zeros.

        The `known` levels are probed too, since a gap such as |S - 110| - 0.01 turns on the kink of an inner one.
        """
        found, aligned = [], True
        for axis in range(len(self.low)):
            roots, rows = self._roots(gap, axis, known[axis])
            fixed = np.ones(len(rows), bool)
            if len(self.low) > 1 and len(rows):
                steps = _NUDGE * (self.high - self.low)[:, None] * np.eye(len(self.low))[..., None]
                changes = np.abs([self._values(gap, roots + step)[rows, np.arange(len(rows))] for step in steps])
                fixed = np.delete(changes, axis, 0).max(0) <= 1e-7 * changes[axis]
            found.append(roots[axis, fixed])
            aligned &= bool(fixed.all())
        return found, aligned

    def _values(self, gap: Node, points: Array) -> Array:
        """[row, point]."""
        return (self.scope(points)(gap) + np.zeros((points.shape[1], 1))).reshape(-1, points.shape[1])

    def _roots(self, gap: Node, axis: int, known: Collection[float]) -> tuple[Array, Array]:
        """Points [axis, root] on the lines along this axis, and which row of the gap is 0 at each."""
        # The other axes stand at their centres and far from them, so that each asset in turn is the best or worst.
        others = [
            (c, (2 * a + c) / 3, (2 * b + c) / 3) for a, b, c in zip(self.low, self.high, self.centre, strict=True)
        ]
        lines = np.array([*product(*others[:axis], [0.0], *others[axis + 1 :])]).T
        low, high, centre = self.low[axis], self.high[axis], self.centre[axis]
        probes = centre + _PROBES * np.where(_PROBES < 0, centre - low, high - centre)
        probes = np.union1d(probes, list(known)) if known else probes
        points = lines[..., None].repeat(len(probes), axis=2)
        points[axis] = probes
        values = self._values(gap, points.reshape(len(points), -1)).reshape(-1, *points.shape[1:])
        changes = (values[..., 1:] > 0) != (values[..., :-1] > 0)
        rows, line, cell = np.nonzero(changes & np.isfinite(values[..., 1:] - values[..., :-1]))
        roots = lines[:, line]

        def at(places: Array) -> Array:
            roots[axis] = places
            return self._values(gap, roots)

        if len(rows):  # the last points tried stay in `roots`
            f_a, f_b = values[rows, line, cell], values[rows, line, cell + 1]
            false_position(at, rows, probes[cell], probes[cell + 1], f_a, f_b, _ROOT * abs(f_b - f_a), self.logs[axis])
        return roots, rows


def false_position(
    function: Callable[[Array], Array],
    rows: Array,
    a: Array,
    b: Array,
    f_a: Array,
    f_b: Array,
    tolerance: Array,
    logarithmic: bool,
) -> tuple[Array, Array]:
    """In each bracket, a zero of its row of the function [row, bracket], and all rows there (Anderson and Björck).

    On a `logarithmic` axis the secants are drawn in the spot, in which most gaps are linear.
    """
    each, (a, b) = np.arange(len(rows)), np.exp((a, b)) if logarithmic else (a, b)
    for _ in range(_MOST_TRIALS):
        x = b - f_b * (b - a) / (f_b - f_a)
        values = function(places := np.log(x) if logarithmic else x)
        f = values[rows, each]
        if not ((np.abs(f) > tolerance) & (np.abs(x - b) > _ROOT * np.abs(x))).any():
            break
        crossed, shrink = (f > 0) != (f_b > 0), 1 - f / f_b
        a, f_a = np.where(crossed, b, a), np.where(crossed, f_b, f_a * np.where(shrink > 0, shrink, 0.5))
        b, f_b = x, f
    return places, values


def curved_levels(formula: Formula, low: float, high: float) -> list[tuple[int, float]]:
    """Each asset and level at which a part of the formula that is not linear in one spot kinks, jumps or peaks.

    Probes can step over a narrow band such as (S - 110)² < 0.01. The interval arithmetic that is used for `t` cannot.
    """
    found = []
    for part, asset in _curved_parts(formula.root):
        of_time = Formula(_in_time(part), formula.pointer, formula.source)
        found += [(asset, level) for level in switching_times(of_time, low, high)]
    return found


def _curved_parts(node: Node) -> Iterator[tuple[Node, int]]:
    if not is_curved(node):
        return
    only, *others = {each.text: each for each in _sources(node)}.values()
    if not others and _is_spot(only) and not only.size:
        yield node, only.value
    else:
        yield from (pair for arg in node.args for pair in _curved_parts(arg))


def is_curved(node: Node) -> bool:
    return node.random and any(map(_bends, node.walk()))


def bends_along(root: Node, continuous: list[int]) -> bool:
    """Whether it is curved in the market or in continuous state. A product with a flag or a lag's discount is not."""
    products = (part for part in root.walk() if _bends(part))
    return any(all(varies(arg, continuous) for arg in part.args if arg.random) for part in products)


def _bends(node: Node) -> bool:
    moving = [arg.random and not is_truth(arg) for arg in node.args]
    return all(moving) if node.op == "*" else moving[1] if node.op == "/" else node.op in ("**", "exp") and any(moving)


def _is_spot(node: Node) -> bool:
    return node.op == "spot" or (node.op == "index" and node.args[0].op == "spot")


def _sources(node: Node) -> Iterator[Node]:
    if _is_spot(node) or node.op in ("factor", "state", "time", "discount", "swap"):
        yield node
    else:
        yield from (source for arg in node.args for source in _sources(arg))


def _in_time(node: Node) -> Node:
    """With `t` in place of the spot."""
    if _is_spot(node):
        return leaf("time", "t")
    if not node.random:
        return node
    return operation(node.op, *map(_in_time, node.args), value=node.value, size=node.size)
