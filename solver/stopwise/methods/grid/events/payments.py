"""Dates in a row that only pay, by formulas that change with time, as the days of a range accrual do.

No two of them can share a table, and a formula takes hardly longer on a hundred dates than on one. So they are
evaluated together, with the date as one more axis.
"""

from math import prod

import numpy as np

from stopwise.arrays import Array
from stopwise.contracts.expressions.evaluate import Scope
from stopwise.methods.grid.events.cells import cut_samples
from stopwise.methods.grid.events.folds import put_means
from stopwise.methods.grid.layout.lattice import Lattice

_MOST_POINTS = 1 << 15
"""Nodes times dates in one evaluation. More would leave the cache."""


class Payments:
    def __init__(self, lattice: Lattice) -> None:
        self.lattice, self.layout = lattice, lattice.layout

    def up_to(self, date: int) -> Array:
        """What the date pays the decider, and some of its run before it: [date, node], with the latest first."""
        run, lines = self.layout.paying[date], prod(self.lattice.state_shape(self.layout.memories[date]))
        count = max(_MOST_POINTS // (self.lattice.size * lines), 1)
        first = date - (date - run.start) % count
        dates = range(first, min(first + count, run.stop))
        key = "paid", self.layout.kinds[dates[0]], self.layout.kinds[dates[-1]]
        return self.lattice.kept(key, self._tabulate, dates)[dates[-1] - date :]

    def _tabulate(self, dates: range) -> Array:
        lattice, batch = self.lattice, _Batch(self.lattice, dates[::-1])
        nodes, each = lattice.size * len(dates), np.arange(len(dates))
        if batch.lines == 1:  # what depends on time alone is then found once for all nodes
            days, points = each[None], lattice.points[..., None]
        else:
            days, points = np.tile(each, lattice.size)[:, None], lattice.points.repeat(len(dates), 1)[..., None]
        scope = batch.scope(days, points)
        paid = batch.paid(days, scope).reshape(nodes, batch.lines)
        if batch.cuts and (samples := cut_samples(lattice, batch.gaps(scope), batch.gaps_at)):
            owners, points, weights = samples
            days = owners[:, None] % len(dates)
            put_means(paid, owners, weights, batch.paid(days, batch.scope(days, points[..., None])))
        return np.ascontiguousarray(paid.reshape(lattice.size, len(dates), -1).swapaxes(0, 1)).reshape(len(dates), -1)


class _Batch:
    """`days` number its dates, and broadcast against points [axis, ...]. The lines of state lie along the last axis."""

    def __init__(self, lattice: Lattice, dates: range) -> None:
        layout, self.lattice = lattice.layout, lattice
        instants = [layout.dates[date][0] for date in dates]
        self.times = np.array([instant.time for instant in instants])
        self.paid_at = np.array([[paid_at or each.time for _, paid_at in each.events] for each in instants]).T
        self.events = [event for event, _ in instants[0].events]
        self.cuts = [gap for event in self.events for each in event.formulas() for gap in layout.cuts[each.root]]
        self.variables = lattice.variables(layout.memories[dates[0]])
        self.lines = self.variables.shape[1]
        self.travel = lattice.frame.travel(lattice.model, self.times)

    def scope(self, days: Array, points: Array) -> Scope:
        model, moved = self.lattice.model, points + self.travel[:, days]
        factors = self.lattice.frame.factors(model, 0.0, moved.reshape(len(moved), -1)).reshape(moved.shape)
        return Scope(model, self.times[days], factors, list(self.variables[:, None]))

    def paid(self, days: Array, scope: Scope) -> Array:
        paid = np.zeros(np.broadcast_shapes(scope.factors.shape[1:], (self.lines,)))
        for event, paid_at in zip(self.events, self.paid_at, strict=True):
            assert event.pay
            lag = self.lattice.model.deferred(scope.time, paid_at[days], scope.factors) if event.paid_at else 1.0
            paid += self.lattice.deal.script.sign * lag * scope.checked(event.pay)
        return paid

    def gaps(self, scope: Scope) -> Array:
        """[gap, point]."""
        zeros = np.zeros(scope.factors.shape[1:])
        return np.concatenate([(scope(gap) + zeros).reshape(-1, zeros.size) for gap in self.cuts])

    def gaps_at(self, nodes: Array, points: Array) -> Array:
        return self.gaps(self.scope(nodes[:, None] % len(self.times), points[..., None]))
