"""What ends a contract between two dates of a grid: provisions, which are obstacles, and a random exit, a source."""

from collections.abc import Callable
from functools import lru_cache, reduce

import numpy as np

from stopwise.arrays import Array, Value
from stopwise.contracts.expressions.analysis import can_jump
from stopwise.contracts.expressions.evaluate import Scope
from stopwise.contracts.expressions.tree import Formula, Node, is_truth
from stopwise.contracts.provisions import Provision
from stopwise.market.clock import SAME_TIME
from stopwise.methods.grid.lattice import Lattice
from stopwise.methods.grid.stepping import Obstacles
from stopwise.problem.game import by_formula, by_payments

HAIR = 1e-10
"""Of an axis's extent: how far to either side of a node a formula is read, in case the node is on a jump."""


class Endings:
    """Arrays are [time, market node, line], with one time if all are alike."""

    def __init__(self, lattice: Lattice) -> None:
        self.lattice, self.layout, self.deal = lattice, lattice.layout, lattice.deal
        self._kept: dict[tuple[int, object], Array] = {}

    def obstacles(self, date: int, times: Array) -> Obstacles:
        """From the provisions that are open after the date."""
        inside, (start, end), sign = self.inside(date, times), self._span(date), self.deal.script.sign
        closed = np.full((1, *self._shape(date)), -np.inf)
        sides = (self.deal.open_provisions((start + end) / 2, side) for side in (sign, -sign))
        lower, upper = (
            reduce(np.maximum, (self._worth(each, date, inside) for each in side), closed) for side in sides
        )
        shape = max(lower.shape, upper.shape)
        return Obstacles(lower + np.zeros(shape), np.zeros(shape) - upper, self.layout.crossing)

    def source(self, date: int, times: Array) -> Array | None:
        """What an exit pays the decider."""
        if not (leaving := self.deal.script.exit) or not (pay := leaving.pay):
            return None
        # A node on a jump stands for a cell that lies half on each side.
        table = self._table(pay, [pay], date, self.inside(date, times), lambda scope: scope.checked(pay), np.mean)
        return self.deal.script.sign * table

    def _worth(self, provision: Provision, date: int, times: list[float]) -> Array:
        """To its own side. On a jump it is the better side's, since a path that reaches it is on both at once."""
        lattice, formulas = self.lattice, provision.formulas()
        worth = self._table(provision, formulas, date, times, lambda scope: by_formula(provision, scope), np.max)
        if not provision.payments:
            return worth
        frame, model = lattice.frame, lattice.model
        factors = (
            frame.factors(model, time, lattice.points)[..., None] if provision.notice else None for time in times
        )
        paid = [by_payments(provision, model, time, at) for time, at in zip(times, factors, strict=True)]
        return worth + np.reshape(paid, (len(times), -1, 1))

    def _table(
        self,
        owner: object,
        formulas: list[Formula],
        date: int,
        times: list[float],
        value: Callable[[Scope], Value],
        across_jumps: Callable[..., Array],
    ) -> Array:
        lattice, model, frame, memory = (
            self.lattice,
            self.lattice.model,
            self.layout.frame,
            self.layout.memories[date + 1],
        )
        roots, key = [formula.root for formula in formulas], (id(owner), memory)
        if key in self._kept:
            return self._kept[key]
        hair = HAIR * frame.deviations[:, None] * ~frame.certain[:, None]
        sides = (-hair, hair) if any(map(can_jump, roots)) else (0,)

        def at(time: float) -> Array:
            states = (lattice.state(time, memory, lattice.points + side) for side in sides)
            scopes = (Scope(model, time, state[: model.factors], list(state[model.factors :])) for state in states)
            values = [value(scope) + np.zeros(scope.factors.shape[1:]) for scope in scopes]
            return across_jumps(values, axis=0).reshape(self._shape(date))

        nodes_move = any(root.random for root in roots) and (not frame.still or not model.assets)
        if nodes_move or any(map(_drifts, roots)):
            return np.array([*map(at, times)])
        table = at(times[0])[None]
        return table if any(root.timed for root in roots) else self._kept.setdefault(key, table)

    def _shape(self, date: int) -> tuple[int, int]:
        return self.lattice.size, int(np.prod(self.lattice.state_shape(self.layout.memories[date + 1])))

    def _span(self, date: int) -> tuple[float, float]:
        return self.layout.dates[date][0].time, self.layout.dates[date + 1][0].time

    def inside(self, date: int, times: Array) -> list[float]:
        start, end = self._span(date)
        return [min(max(time, start + 3 * SAME_TIME), end - 3 * SAME_TIME) for time in times.tolist()]


@lru_cache(maxsize=256)
def _drifts(node: Node) -> bool:
    """Whether it changes with time between dates. A condition on time alone changes only on them."""
    if is_truth(node) and not node.random:
        return False
    return node.op in ("time", "discount", "swap") or any(map(_drifts, node.args))
