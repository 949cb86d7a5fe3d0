"""What ends a contract between two dates of a grid: exercise, which is an obstacle, and a random exit, a source."""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial, reduce
from math import prod

import numpy as np
from scipy.sparse import csr_array

from stopwise.arrays import Array, Value
from stopwise.contracts.expressions.analysis import can_jump
from stopwise.contracts.expressions.evaluate import Scope
from stopwise.contracts.expressions.tree import Formula, Node, is_truth
from stopwise.contracts.provisions import Provision
from stopwise.market.clock import SAME_TIME
from stopwise.methods.grid.layout.lattice import Lattice
from stopwise.methods.grid.schemes.stepping import Obstacles
from stopwise.problem.game import by_formula, by_payments

HAIR = 1e-10
"""Of an axis's extent: how far to either side of a node a formula is read, in case the node is on a jump."""


class Endings:
    """Arrays are [time, market node, line], with one time if all are alike."""

    def __init__(self, lattice: Lattice) -> None:
        self.lattice, self.layout, self.deal = lattice, lattice.layout, lattice.deal

    def obstacles(self, date: int, times: Array) -> Obstacles:
        """At these times in the window after the date, from the payoff or from the provisions that are open."""
        script, payoff = self.deal.script, self.layout.payoff
        if not script.provisions:
            lower = self._table(payoff, [payoff], date, times, lambda scope: script.sign * scope.checked(payoff), _best)
            return Obstacles(lower, self.unbounded(lower.shape).upper)
        sides = (self.deal.open_provisions(sum(self._span(date)) / 2, side * script.sign) for side in (1, -1))
        own, opposing = ([self._worth(each, date, times) for each in side] for side in sides)
        lower, upper = np.empty((2, max(map(len, own + opposing), default=1), *self._shape(date)))
        lower[:] = _best(own) if own else -np.inf
        upper[:] = -_best(opposing) if opposing else np.inf
        return Obstacles(lower, upper, self.layout.crossing)

    def unbounded(self, shape: tuple[int, ...]) -> Obstacles:
        return Obstacles.none(shape) if shape[0] > 1 else self.lattice.kept(shape, Obstacles.none, shape)

    def source(self, date: int, times: Array) -> Array | None:
        """What an exit pays the decider."""
        if not (leaving := self.deal.script.exit) or not (pay := leaving.pay):
            return None
        return self._table(leaving, [pay], date, times, lambda scope: self.deal.script.sign * scope.checked(pay), _mean)

    def _worth(self, provision: Provision, date: int, times: Array) -> Array:
        """To its own side."""
        parts = []
        if formulas := provision.formulas():
            parts.append(self._table(provision, formulas, date, times, partial(by_formula, provision), _best))
        if provision.notice:
            parts.append(self._after_notice(provision, self._inside(date, times)))
        elif provision.payments:
            parts.append(
                self.lattice.kept((provision, self._span(date), times.tobytes()), self._paid, provision, date, times)
            )
        return reduce(np.add, parts)

    def _paid(self, provision: Provision, date: int, times: Array) -> Array:
        paid = [by_payments(provision, self.lattice.model, time, None) for time in self._inside(date, times)]
        return np.array(paid)[:, None, None]

    def _after_notice(self, provision: Provision, times: list[float]) -> Array:
        assert provision.payments
        lattice, (distinct, places) = self.lattice, np.unique(times, return_inverse=True)
        due = [provision.payments(time) for time in distinct.tolist()]
        counts, (paid_at, amounts) = np.array([*map(len, due)]), np.array([pair for each in due for pair in each]).T
        coordinates = lattice.points + lattice.frame.start[:, None]
        deferrals = lattice.model.deferrals(distinct.repeat(counts), paid_at, coordinates)
        by_time = csr_array((provision.side * amounts, np.arange(len(amounts)), np.append(0, counts.cumsum())))
        return np.asarray(by_time @ deferrals)[places, :, None]

    def _table(
        self,
        owner: object,
        formulas: list[Formula],
        date: int,
        times: Array,
        value: Callable[[Scope], Value],
        across_jumps: Callable[[list[Array]], Array],
    ) -> Array:
        roots, given = tuple(formula.root for formula in formulas), (date, value, across_jumps)
        random, timed, drifting = _traits(roots)
        if drifting or (random and not (self.layout.frame.still and self.lattice.model.assets)):
            return self._tabulate(roots, times, *given)
        key = id(owner), self.layout.memories[date + 1], self._span(date)[0] if timed else None
        return self.lattice.kept(key, self._tabulate, roots, times[:1], *given)

    def _tabulate(
        self,
        roots: tuple[Node, ...],
        times: Array,
        date: int,
        value: Callable[[Scope], Value],
        across_jumps: Callable[[list[Array]], Array],
    ) -> Array:
        lattice, model, memory = self.lattice, self.lattice.model, self.layout.memories[date + 1]
        inside, sides, tables = self._inside(date, times), [*self._sides(roots)], {}
        for time in dict.fromkeys(inside):
            states = (lattice.state(time, memory, points) for points in sides)
            scopes = (Scope(model, time, state[: model.factors], list(state[model.factors :])) for state in states)
            tables[time] = across_jumps([value(scope) + np.zeros(scope.factors.shape[1:]) for scope in scopes])
        return np.array([tables[time] for time in inside]).reshape(-1, *self._shape(date))

    def _sides(self, roots: tuple[Node, ...]) -> Iterator[Array]:
        """The points at which to read formulas: the nodes, and if one can jump, a hair to each side of them."""
        points, frame = self.lattice.points, self.layout.frame
        yield points
        if any(map(can_jump, roots)):
            hair = HAIR * frame.deviations[:, None] * ~frame.certain[:, None]
            yield from (points - hair, points + hair)

    def _shape(self, date: int) -> tuple[int, int]:
        return self.lattice.size, prod(self.lattice.state_shape(self.layout.memories[date + 1]))

    def _span(self, date: int) -> tuple[float, float]:
        return self.layout.dates[date][0].time, self.layout.dates[date + 1][0].time

    def _inside(self, date: int, times: Array) -> list[float]:
        start, end = self._span(date)
        return list(np.minimum(np.maximum(times, start + 3 * SAME_TIME), end - 3 * SAME_TIME).tolist())


def _best(values: list[Array]) -> Array:
    """On a jump a right is worth the better side's, since a path that reaches the jump is on both sides at once."""
    return reduce(np.maximum, values)


def _mean(sides: list[Array]) -> Array:
    """A node on a jump stands for a cell that lies half on each side."""
    return (sides[1] + sides[2]) / 2 if sides[1:] else sides[0]


@lru_cache(maxsize=256)
def _traits(roots: tuple[Node, ...]) -> tuple[bool, bool, bool]:
    """Whether any is random, depends on time, and does so between dates."""
    return any(root.random for root in roots), any(root.timed for root in roots), any(map(_drifts, roots))


def _drifts(node: Node) -> bool:
    """A condition on time alone changes only on dates."""
    if is_truth(node) and not node.random:
        return False
    return node.op in ("time", "discount", "swap", "lag") or any(map(_drifts, node.args))
