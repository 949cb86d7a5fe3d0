"""Interval arithmetic on expressions that depend on time alone: bounds on their values and slopes over ranges of `t`.

Every array is [range], or [row, range] for a vector. Rounding is not directed, so bounds hold to a few last digits.
"""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np

from stopwise.arrays import Array, Value
from stopwise.contracts.expressions.tree import COMPARE, COMPARISONS, Node
from stopwise.market.clock import SAME_TIME
from stopwise.market.curves import Accrual

_ROUNDING = 1e-14
"""The relative error that a few operations in float64 leave in a time."""
_EXTREMES = {"max": "max", "min": "min", "highest": "max", "lowest": "min"}


class Interval(NamedTuple):
    low: Value
    high: Value

    @property
    def may_cross_zero(self) -> Value:
        """Whether it holds 0, and something else too."""
        return (self.low <= 0) & (self.high >= 0) & (self.low < self.high)

    @property
    def largest(self) -> Value:
        """The largest absolute value."""
        return np.maximum(-self.low, self.high)

    @property
    def smallest(self) -> Value:
        return np.maximum(np.maximum(self.low, -self.high), 0.0)


class Enclosure(NamedTuple):
    """A function over each range of time."""

    centre: Value
    """The function's value in the middle of the range."""
    value: Interval
    slope: Interval
    """Unbounded where it may jump."""
    undefined: Value = np.False_
    """Whether it is NaN throughout."""


class Ranges:
    """Encloses expressions over the times within `radius` of each of `centres`.

    With `instants`, each range stands for the one date in its middle, and every condition is decided there.
    """

    def __init__(self, centres: Array, radius: float, instants: bool = False) -> None:
        self.centres, self.radius, self.instants = centres, radius, instants
        self._known: dict[str, Enclosure] = {}

    def __call__(self, node: Node) -> Enclosure:
        if node.text not in self._known:
            self._known[node.text] = self._enclose(node, [self(arg) for arg in node.args])
        return self._known[node.text]

    def tightened(self, f: Enclosure) -> Enclosure:
        """By the mean value theorem, which sees that t - t is 0 where plain interval arithmetic does not."""
        reach = f.slope.largest * (self.radius + SAME_TIME)  # with room for the rounding in the centre's value
        if self.instants:
            crosses = abs(f.centre) <= f.slope.smallest * self.radius
            touches = abs(f.centre) <= f.slope.largest * _ROUNDING * np.maximum(self.centres, 1)
            value = np.where((crosses | touches) & np.isfinite(reach), 0.0, f.centre)
            return Enclosure(value, Interval(value, value), f.slope, np.isnan(value))
        low, high = np.fmax(f.value.low, f.centre - reach), np.fmin(f.value.high, f.centre + reach)
        return f._replace(value=Interval(np.minimum(low, high), np.maximum(low, high)))

    def may_vanish(self, node: Node) -> Value:
        """For each range, whether the node may reach or leave 0 in it."""
        f = self.tightened(self(node))
        return f.value.may_cross_zero & ~f.undefined

    def may_turn(self, node: Node) -> Value:
        """Whether its slope may."""
        return self(node).slope.may_cross_zero & ~self(node).undefined

    def may_change_winner(self, node: Node) -> Value:
        """For a maximum or a minimum, whether another of its candidates may take over."""
        op, (best, *rivals) = _EXTREMES[node.op], self._rows(node) if len(node.args) == 1 else map(self, node.args)
        in_doubt: Value = np.False_
        for rival in rivals:
            lead = self._lead(op, best, rival)
            in_doubt = lead.may_cross_zero | (in_doubt & (lead.low >= 0))
            best = self._extreme(op, best, rival)
        return in_doubt & ~best.undefined

    def _enclose(self, node: Node, args: list[Enclosure]) -> Enclosure:
        match node.op:
            case "constant":
                return _constant(node.value[:, None] if node.size else np.float64(node.value))
            case "time":
                times = Interval(self.centres - self.radius, self.centres + self.radius)
                return Enclosure(self.centres, times, Interval(1.0, 1.0))
            case "+" | "-" | "*" | "/" | "**":
                return reduce(_ARITHMETIC[node.op], args)
            case "max" | "min":
                return reduce(lambda f, g: self._extreme(node.op, f, g), args)
            case "abs":
                return self._extreme("max", args[0], _negative(args[0]))
            case "neg" | "exp" | "log" | "sqrt":
                return _FUNCTIONS[node.op](args[0])
            case "bond":
                return _bond(node.value, *args)
            case "if":
                return self._choose(*args)
            case "not":
                return self._choose(args[0], _constant(0.0), _constant(1.0))
            case "and":
                return reduce(lambda f, g: self._choose(f, g, _constant(0.0)), args)
            case "or":
                return reduce(lambda f, g: self._choose(f, f, g), args)
        return self._compare(node.op, *args) if node.op in COMPARISONS else self._over_rows(node)

    def _rows(self, node: Node) -> list[Enclosure]:
        """The rows that the node takes of its one argument, a vector."""
        vector, size = self(node.args[0]), node.args[0].size
        return [_row(vector, row, size) for row in ([node.value] if node.op == "index" else range(size))]

    def _over_rows(self, node: Node) -> Enclosure:
        rows = self._rows(node)
        if node.op in _EXTREMES:
            return reduce(lambda f, g: self._extreme(_EXTREMES[node.op], f, g), rows)
        if node.op in ("dot", "mean"):
            weights = node.value if node.op == "dot" else [1 / len(rows)] * len(rows)
            rows = [_product(_constant(weight), row) for weight, row in zip(weights, rows, strict=True)]
        return reduce(_product if node.op == "prod" else _sum, rows)

    def _compare(self, op: str, left: Enclosure, right: Enclosure) -> Enclosure:
        gap, test = self.tightened(_difference(left, right)), COMPARE[op]
        decided = ~gap.value.may_cross_zero
        holds = test(np.where(gap.value.low > 0, 1.0, np.where(gap.value.high < 0, -1.0, 0.0)), 0.0)
        value = Interval(np.where(decided, holds, 0.0), np.where(decided, holds, 1.0))
        centre = np.where(np.isnan(gap.centre), np.nan, test(gap.centre, 0.0))
        return Enclosure(centre, value, _where(decided, _FLAT, _UNBOUNDED), gap.undefined)

    def _choose(self, condition: Enclosure, if_true: Enclosure, if_false: Enclosure) -> Enclosure:
        condition = self.tightened(condition)
        true = (condition.value.low > 0) | (condition.value.high < 0)
        false = ~true & ~condition.value.may_cross_zero
        centre = np.where(condition.centre != 0, if_true.centre, if_false.centre)
        return Enclosure(
            np.where(np.isnan(condition.centre), np.nan, centre),
            _where(true, if_true.value, _where(false, if_false.value, _hull(if_true.value, if_false.value))),
            _where(true, if_true.slope, _where(false, if_false.slope, _UNBOUNDED)),
            condition.undefined | ((false | if_true.undefined) & (true | if_false.undefined)),
        )

    def _lead(self, op: str, f: Enclosure, g: Enclosure) -> Interval:
        """By how much f beats g."""
        lead = _difference(f, g) if op == "max" else _difference(g, f)
        return (lead if self.instants else self.tightened(lead)).value

    def _extreme(self, op: str, f: Enclosure, g: Enclosure) -> Enclosure:
        pick = np.maximum if op == "max" else np.minimum
        low, high = self._lead(op, f, g)
        return Enclosure(
            pick(f.centre, g.centre),
            Interval(pick(f.value.low, g.value.low), pick(f.value.high, g.value.high)),
            _where(low > 0, f.slope, _where(high < 0, g.slope, _hull(f.slope, g.slope))),
            f.undefined | g.undefined,
        )


_FLAT, _UNBOUNDED = Interval(0.0, 0.0), Interval(-np.inf, np.inf)


def _where(condition: Value, a: Interval, b: Interval) -> Interval:
    return Interval(np.where(condition, a.low, b.low), np.where(condition, a.high, b.high))


def _hull(a: Interval, b: Interval) -> Interval:
    return Interval(np.minimum(a.low, b.low), np.maximum(a.high, b.high))


def _plus(a: Interval, b: Interval) -> Interval:
    """∞ - ∞ could be anything."""
    return Interval(np.fmax(a.low + b.low, -np.inf), np.fmin(a.high + b.high, np.inf))


def _minus(a: Interval) -> Interval:
    return Interval(-a.high, -a.low)


def _times(a: Interval, b: Interval) -> Interval:
    """An infinite end stands for large numbers, so its product with 0 is 0."""
    corners = [np.where((x == 0) | (y == 0), 0.0, x * y) for x in a for y in b]
    return Interval(reduce(np.minimum, corners), reduce(np.maximum, corners))


def _to_the(a: Interval, power: Value) -> Interval:
    """x^p is monotone on each side of 0, so its extremes are at the ends, or on either side of 0."""
    whole = power == np.round(power)
    low, high = _where(whole, a, Interval(np.maximum(a.low, 0.0), np.maximum(a.high, 0.0)))
    above = np.where((low <= 0) & (high >= 0), 0.0, low)
    below = np.where((low < 0) & (high >= 0), -0.0, low)
    candidates = [np.power(point, power) for point in (low, high, above, below)]
    return Interval(reduce(np.minimum, candidates), reduce(np.maximum, candidates))


def _constant(value: Value) -> Enclosure:
    return Enclosure(value, Interval(value, value), _FLAT)


def _row(f: Enclosure, row: int, size: int) -> Enclosure:
    def of(array: Value) -> Value:
        return array[row] if np.ndim(array) == 2 and len(array) == size else array

    return Enclosure(of(f.centre), Interval(*map(of, f.value)), Interval(*map(of, f.slope)), of(f.undefined))


def _negative(f: Enclosure) -> Enclosure:
    return Enclosure(-f.centre, _minus(f.value), _minus(f.slope), f.undefined)


def _sum(f: Enclosure, g: Enclosure) -> Enclosure:
    return Enclosure(f.centre + g.centre, _plus(f.value, g.value), _plus(f.slope, g.slope), f.undefined | g.undefined)


def _difference(f: Enclosure, g: Enclosure) -> Enclosure:
    return _sum(f, _negative(g))


def _product(f: Enclosure, g: Enclosure) -> Enclosure:
    slope = _plus(_times(f.slope, g.value), _times(f.value, g.slope))
    return Enclosure(f.centre * g.centre, _times(f.value, g.value), slope, f.undefined | g.undefined)


def _quotient(f: Enclosure, g: Enclosure) -> Enclosure:
    return _product(f, _fixed_power(g, -1.0))._replace(centre=np.divide(f.centre, g.centre))


def _fixed_power(f: Enclosure, power: Value) -> Enclosure:
    slope = _times(_times(Interval(power, power), _to_the(f.value, power - 1)), f.slope)
    outside = (f.value.high < 0) & (power != np.round(power))
    return Enclosure(np.power(f.centre, power), _to_the(f.value, power), slope, f.undefined | outside)


def _power(f: Enclosure, g: Enclosure) -> Enclosure:
    if np.all(g.value.low == g.value.high):
        return _fixed_power(f, g.value.low)
    return _exp(_product(g, _log(f)))._replace(centre=np.power(f.centre, g.centre))


def _exp(f: Enclosure) -> Enclosure:
    value = Interval(np.exp(f.value.low), np.exp(f.value.high))
    return Enclosure(np.exp(f.centre), value, _times(value, f.slope), f.undefined)


def _log(f: Enclosure) -> Enclosure:
    positive = Interval(np.maximum(f.value.low, 0.0), np.maximum(f.value.high, 0.0))
    value, slope = Interval(np.log(positive.low), np.log(positive.high)), _times(_to_the(positive, -1.0), f.slope)
    return Enclosure(np.log(f.centre), value, slope, f.undefined | (f.value.high < 0))


def _accrued(curve: Accrual, f: Enclosure) -> Enclosure:
    first, last = curve.piece(f.value.low), curve.piece(f.value.high)
    ends = _hull(*(Interval(curve.speeds[piece], curve.speeds[piece]) for piece in (first, last)))
    speed = _where(last - first <= 1, ends, Interval(curve.speeds.min(), curve.speeds.max()))
    start = curve.at(f.value.low)
    value = _plus(Interval(start, start), _times(speed, Interval(0.0, f.value.high - f.value.low)))
    return Enclosure(curve.at(f.centre), value, _times(speed, f.slope), f.undefined)


def _bond(rate: Accrual, maturity: Enclosure, time: Enclosure) -> Enclosure:
    """A zero-coupon bond's price, which is NaN once it has matured."""
    bond, left = _exp(_difference(_accrued(rate, time), _accrued(rate, maturity))), _difference(maturity, time)
    centre = np.where(left.centre < -SAME_TIME, np.nan, bond.centre)
    return bond._replace(centre=centre, undefined=bond.undefined | (left.value.high < -SAME_TIME))


_ARITHMETIC = {"+": _sum, "-": _difference, "*": _product, "/": _quotient, "**": _power}
_FUNCTIONS: dict[str, Callable[[Enclosure], Enclosure]] = {
    "neg": _negative,
    "exp": _exp,
    "log": _log,
    "sqrt": lambda f: _fixed_power(f, 0.5),
}
