"""What ends a contract between two dates of a grid: provisions, which are obstacles, and a random exit, a source."""

from collections.abc import Callable
from functools import lru_cache, reduce
from math import prod

import numpy as np
from scipy.sparse import csr_array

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

    def obstacles(self, date: int, times: Array) -> Obstacles:
        """From the provisions that are open after the date."""
        inside, (start, end), sign = self.inside(date, times), self._span(date), self.deal.script.sign
        sides = (self.deal.open_provisions((start + end) / 2, side) for side in (sign, -sign))
        own, opposing = ([self._worth(each, date, inside) for each in side] for side in sides)
        lower, upper = np.empty((2, max(map(len, own + opposing), default=1), *self._shape(date)))
        lower[:] = reduce(np.maximum, own) if own else -np.inf
        upper[:] = -reduce(np.maximum, opposing) if opposing else np.inf
        return Obstacles(lower, upper, self.layout.crossing)

    def source(self, date: int, times: Array) -> Array | None:
        """What an exit pays the decider."""
        if not (leaving := self.deal.script.exit) or not (pay := leaving.pay):
            return None
        # A node on a jump stands for a cell that lies half on each side.
        table = self._table(pay, [pay], date, self.inside(date, times), lambda scope: scope.checked(pay), _mean)
        return self.deal.script.sign * table

    def _worth(self, provision: Provision, date: int, times: list[float]) -> Array:
        """To its own side. On a jump it is the better side's, since a path that reaches it is on both at once."""
        formulas, worth = provision.formulas(), np.zeros((1, 1, 1))
        if formulas:
            worth = self._table(
                provision, formulas, date, times, lambda scope: by_formula(provision, scope), np.maximum
            )
        if not provision.payments:
            return worth
        if provision.notice:
            return worth + self._paid(provision, times)
        return worth + self.lattice.kept(("paid", provision, *times), self._paid, provision, times)

    def _paid(self, provision: Provision, times: list[float]) -> Array:
        lattice = self.lattice
        if not provision.notice or not provision.payments:
            return np.array([by_payments(provision, lattice.model, time, None) for time in times]).reshape(-1, 1, 1)
        distinct, places = np.unique(times, return_inverse=True)
        due = [provision.payments(time) for time in distinct.tolist()]
        counts, (paid_at, amounts) = np.array([*map(len, due)]), np.concatenate(due).T
        coordinates = lattice.points + lattice.frame.start[:, None]
        deferrals = lattice.model.deferrals(distinct.repeat(counts), paid_at, coordinates)
        by_time = csr_array((provision.side * amounts, np.arange(len(amounts)), np.append(0, counts.cumsum())))
        return np.asarray(by_time[places] @ deferrals)[..., None]

    def _table(
        self,
        owner: object,
        formulas: list[Formula],
        date: int,
        times: list[float],
        value: Callable[[Scope], Value],
        across_jumps: Callable[[Array, Array], Array],
    ) -> Array:
        layout, roots = self.layout, [formula.root for formula in formulas]
        memory, nodes_move = layout.memories[date + 1], not layout.frame.still or not self.lattice.model.assets

        def at(*times: float) -> Array:
            lattice, model, sides, tables = self.lattice, self.lattice.model, self.sides(roots), {}
            for time in dict.fromkeys(times):
                states = (lattice.state(time, memory, points) for points in sides)
                scopes = (Scope(model, time, state[: model.factors], list(state[model.factors :])) for state in states)
                values = [value(scope) + np.zeros(scope.factors.shape[1:]) for scope in scopes]
                tables[time] = across_jumps(values[0], values[-1]).reshape(self._shape(date))
            return np.array([tables[time] for time in times])

        if (nodes_move and any(root.random for root in roots)) or any(map(drifts, roots)):
            return at(*times)
        start = self._span(date)[0] if any(root.timed for root in roots) else None
        return self.lattice.kept((id(owner), memory, start), at, times[0])

    def sides(self, roots: list[Node], with_nodes: bool = False) -> list[Array]:
        """The points at which to read formulas: the nodes, or if one can jump, a hair to each side of them."""
        points, frame = self.lattice.points, self.layout.frame
        if not any(map(can_jump, roots)):
            return [points]
        hair = HAIR * frame.deviations[:, None] * ~frame.certain[:, None]
        return [points - hair, *[points] * with_nodes, points + hair]

    def _shape(self, date: int) -> tuple[int, int]:
        return self.lattice.size, prod(self.lattice.state_shape(self.layout.memories[date + 1]))

    def _span(self, date: int) -> tuple[float, float]:
        return self.layout.dates[date][0].time, self.layout.dates[date + 1][0].time

    def inside(self, date: int, times: Array) -> list[float]:
        start, end = self._span(date)
        return [min(max(time, start + 3 * SAME_TIME), end - 3 * SAME_TIME) for time in times.tolist()]


def _mean(one: Array, other: Array) -> Array:
    return (one + other) / 2


@lru_cache(maxsize=256)
def drifts(node: Node) -> bool:
    """Whether it changes with time between dates. A condition on time alone changes only on them."""
    if is_truth(node) and not node.random:
        return False
    return node.op in ("time", "discount", "swap", "lag") or any(map(drifts, node.args))
