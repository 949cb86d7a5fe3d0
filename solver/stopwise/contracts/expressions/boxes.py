"""Interval arithmetic on any expression, over a box of states."""

from collections.abc import Callable

import numpy as np

from stopwise.arrays import Array, Value
from stopwise.contracts.expressions.enclosure import Enclosure, Interval, Ranges
from stopwise.contracts.expressions.tree import Node

Bond = Callable[[float, Value, Array], Value]
"""A model's price of a bond, from the time, the maturity and the state."""


class Box(Ranges):
    """Encloses expressions at each of `times`, while each row of the state lies between `low` and `high`."""

    def __init__(self, times: Array, low: Array, high: Array, assets: int, factors: int, bond: Bond) -> None:
        super().__init__(times, 0.0)
        self.low, self.high, self.assets, self.factors, self.bond = low, high, assets, factors, bond

    def _enclose(self, node: Node, args: list[Enclosure]) -> Enclosure:
        match node.op:
            case "spot":
                rows = np.arange(self.assets)[:, None] if node.size else 0
                return _anywhere(self.low[rows], self.high[rows])
            case "factor" | "state":
                row = node.value + (self.factors if node.op == "state" else 0)
                return _anywhere(self.low[row], self.high[row])
            case "discount":
                if node.args[0].random:
                    return _anywhere(0.0, np.inf)
                return _anywhere(*(self._bonds(args[0].centre, rates) for rates in (self.high, self.low)))
            case "lag":  # a discount factor over days, which only a negative rate takes above 1
                return _anywhere(0.0, 2.0)
            case "geometric":
                ends = [np.power(end, node.value[:, None]) for end in args[0].value]
                return _anywhere(np.minimum(*ends).prod(0), np.maximum(*ends).prod(0))
        if node.random and not node.args:
            return _anywhere(-np.inf, np.inf)
        return super()._enclose(node, args)

    def _bonds(self, maturities: Value, state: Array) -> Array:
        """[time] or [maturity, time]. A bond falls as any factor of the rates rises, so the box's corners bound it."""
        by_time = (maturities + 0 * self.centres).T
        dated = zip(self.centres, by_time.reshape(len(by_time), -1, 1, 1), strict=True)
        bonds = [np.ravel(self.bond(time, due, state[:, None, None])) for time, due in dated]
        return np.reshape(bonds, by_time.shape).T


def _anywhere(low: Value, high: Value) -> Enclosure:
    """An unbounded slope keeps the mean value theorem, which is for functions of time, from narrowing it."""
    return Enclosure(low, Interval(low, high), Interval(-np.inf, np.inf))
