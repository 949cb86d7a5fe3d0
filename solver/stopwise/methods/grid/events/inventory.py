"""The dates of a contract with an inventory. Each node has one value for each level of the stock."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from stopwise.arrays import Array, Value
from stopwise.contracts.expressions.evaluate import Scope
from stopwise.contracts.expressions.tree import Formula
from stopwise.kernels import kernel
from stopwise.market.clock import SAME_TIME
from stopwise.methods.grid.events.dates import Dates, Outcome, Table
from stopwise.methods.grid.events.folds import put_means
from stopwise.methods.grid.layout.lattice import Lattice
from stopwise.problem.levels import Moves, Prices, by_point, choose, levels_of

_TIE = 1e-10
"""As a share of the deal's scale: above the rounding of a value, and far below any tolerance."""


class Rule(NamedTuple):
    """The best level after one date, for each node and level: as runs of one change of index, which are few."""

    changes: Array
    lengths: Array

    @staticmethod
    def of(levels: Array) -> "Rule":
        return Rule(*_runs(levels))


class InventoryDates(Dates):
    """A stage's payoff is the date's `Prices`."""

    def __init__(self, lattice: Lattice) -> None:
        super().__init__(lattice)
        self.levels, self._date = levels_of(self.layout.deal), 0
        self.averages_kinks = self._random
        self.rules: dict[int, Rule] | None = None
        """By date, if they are to be kept."""

    def moves(self, date: int) -> Moves:
        return self.levels.moves(self.levels.date(self.layout.dates[date][0].time))

    def levels_after(self, date: int) -> int:
        return self.levels.counts[self.levels.date(self.layout.dates[date][0].time + 2 * SAME_TIME)]

    def before(self, date: int, values: Array) -> Array:
        self._date, (at_nodes, cut) = date, self.table(date)
        earlier = self._fold(at_nodes, values, average_kinks=self.averages_kinks)
        if cut:
            put_means(earlier, cut.nodes, cut.weights, self._fold(cut.outcome, values, average_kinks=False))
        return earlier

    def _fold(self, outcome: Outcome, values: Array, average_kinks: bool) -> Array:
        """Backward through the instants."""
        values = outcome.lookup(values) if outcome.lookup else values
        for flows, survival, payoff, running, _ in reversed(outcome.stages):
            values = values + running if _differs(running, 0) else values
            values = values if payoff is None else self._best(payoff, values, average_kinks)
            values = survival * values if _differs(survival, 1) else values
            values = flows + values if _differs(flows, 0) else values
        return values

    def table(self, date: int) -> Table:
        """Penalties make the last decision unlike the others."""
        last = self.layout.dates[date][0].time > self.deal.decisions[-1] - SAME_TIME
        return self._tabulate(date) if last else super().table(date)

    def payoffs(self, time: float, scope: Scope, alive: Value = 1.0) -> tuple[Prices, None]:
        payoff: Value = super().payoffs(time, scope, alive)[0]
        if self.deal.waiting_is_free:  # no right is used for nothing, however rounding falls
            payoff = payoff - _TIE * self.deal.scale * (payoff == 0)
        return self.levels.prices(scope, payoff, alive), None

    def today(
        self, prices: Prices, later: Prices, moment: float, continuation: Array, ageing: Value
    ) -> tuple[int, Array, Value]:
        """The best level at the first point; and with it, each point's value and its change per year."""
        moves, ageing = self.moves(0), np.broadcast_to(ageing, continuation.shape)
        continuation, ageing = (self.levels.after_moves(0, each) for each in (continuation, ageing))
        level = int(choose(moves, prices, self.levels.going_on(moves, prices, continuation)).levels[0, 0])
        now, soon = (self.levels.paid(each, moves.before, moves.after[[level]]) for each in (prices, later))
        lives = not (self.levels.ends(moves) and level == len(moves.after) - 1)
        ageing = ageing[:, [level]]
        return level, now + lives * continuation[:, [level]], (soon - now) / moment + lives * ageing

    def _decided(self, time: float) -> Iterable[Formula]:
        inventory, last = self.levels.inventory, time > self.deal.decisions[-1] - SAME_TIME
        penalties = (each.price for each in inventory.penalties if last)
        return filter(None, (self.layout.payoff, inventory.withdrawal_payoff, *penalties))

    def _best(self, payoff: Prices, continuation: Array, average_kinks: bool) -> Array:
        date, points = self.levels.date(self.layout.dates[self._date][0].time), len(continuation)
        moves = self.levels.moves(date)
        going_on = self.levels.going_on(moves, payoff, self.levels.after_moves(date, continuation))
        payoff = Prices(by_point(payoff.rise, points), by_point(payoff.fall, points))
        values, chosen = choose(moves, payoff, going_on)
        if self.rules is not None and self._date not in self.rules:  # the nodes come before the cut cells' samples
            self.rules[self._date] = Rule.of(chosen)
        if average_kinks:
            _add_kink_averages(values, chosen, *moves, payoff.rise, payoff.fall, going_on, self._shape)
        return values


def _differs(value: Value, number: float) -> bool:
    return bool(getattr(value, "ndim", 0) or value != number)


@kernel
def _add_kink_averages(
    values: Array,
    chosen: Array,
    before: Array,
    after: Array,
    windows: Array,
    rise: Array,
    fall: Array,
    going_on: Array,
    shape: Array,
) -> None:
    """As `add_kink_average` does for one kink. Here there is one wherever the best level moves on to the next.

    The gap between two such levels is taken to be linear between two nodes. If it is 0 at a share θ < ½ of the way from
    one of them, that node's cell has a mean that is higher by (the gap's change) x (½ - θ)² / 2.
    """
    points, count = values.shape
    stride = points
    for axis in range(len(shape)):
        stride //= shape[axis]
        for here in range(points):
            if not 0 < here // stride % shape[axis] < shape[axis] - 2:
                continue
            there = here + stride
            for j in range(count):
                if chosen[here, j] == chosen[there, j]:
                    continue
                for k in range(min(chosen[here, j], chosen[there, j]), max(chosen[here, j], chosen[there, j])):
                    up = max(after[k + 1], before[j]) - max(after[k], before[j])
                    down = after[k + 1] - after[k] - up
                    near = up * rise[here] + down * fall[here] + going_on[here, k + 1] - going_on[here, k]
                    far = up * rise[there] + down * fall[there] + going_on[there, k + 1] - going_on[there, k]
                    if near * far <= 0 and near != far:
                        share = near / (near - far)
                        values[here if share < 0.5 else there, j] += abs(far - near) * (0.5 - share) ** 2 / 2


@kernel
def _runs(levels: Array) -> tuple[Array, Array]:
    changes, lengths, run = np.empty(levels.size, np.int32), np.zeros(levels.size, np.int32), -1
    for point in range(len(levels)):
        for j in range(levels.shape[1]):
            if run < 0 or levels[point, j] - j != changes[run]:
                run += 1
                changes[run] = levels[point, j] - j
            lengths[run] += 1
    return changes[: run + 1].copy(), lengths[: run + 1].copy()
