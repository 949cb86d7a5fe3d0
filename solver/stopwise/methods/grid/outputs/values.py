"""One grid's solution as a value function, to be read along any paths."""

from bisect import bisect_left
from math import inf

import numpy as np

from stopwise.arrays import Array
from stopwise.market.clock import SAME_TIME
from stopwise.methods.grid.backward.reach import layout_of
from stopwise.methods.grid.backward.runs import Runs
from stopwise.methods.grid.layout.lattice import Lattice
from stopwise.methods.grid.outputs.policy import Policy, Record
from stopwise.methods.values import ValueFunction
from stopwise.problem.deal import Deal


class GridValues(ValueFunction):
    """Each level has about twice the cells of the one before, so the difference between two shows the coarser's error.

    Raises `InvalidRequest` if no grid can take the deal.
    """

    def __init__(self, deal: Deal, level: int) -> None:
        self.deal, self._policy = deal, Policy(Lattice(layout_of(deal), deal, level), Record())
        self._policy.solve(Runs(deal, b"", inf))
        self._times = [date[0].time for date in self._policy.layout.dates]

    def continuation(self, time: float, state: Array) -> Array:
        date, policy = bisect_left(self._times, time - SAME_TIME), self._policy
        lookup = policy.lattice.cubics(time, state.astype(float, copy=False), policy.layout.memories[date + 1])
        values = lookup(policy.record.after[date].reshape(-1, 1))
        return np.maximum(values, 0) if self.deal.waiting_is_free else values
