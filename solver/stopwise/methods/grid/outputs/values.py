"""One grid's solution as a value function, to be read along any paths."""

from bisect import bisect_left
from functools import cached_property
from math import inf
from typing import Any

import numpy as np

from stopwise.arrays import Array
from stopwise.market.clock import SAME_TIME
from stopwise.methods.grid.backward.reach import layout_of
from stopwise.methods.grid.backward.runs import Runs
from stopwise.methods.grid.layout.lattice import Lattice
from stopwise.methods.grid.outputs.policy import PolicyInduction, Record
from stopwise.methods.values import ValueFunction
from stopwise.problem.deal import Deal
from stopwise.spec import invalid


class GridValues(ValueFunction):
    """Each level has about twice the cells of the one before, so the difference between two shows the coarser's error.

    Raises `InvalidRequest` if no grid can take the deal.
    """

    def __init__(self, deal: Deal, level: int) -> None:
        self.deal, self.level, record = deal, level, Record()
        PolicyInduction(self._lattice, record).solve(Runs(deal, b"", inf))
        self._after = record.after
        if not all(np.isfinite(values).all() for values in record.after.values()):
            raise invalid("/solver/method", "The grid's values leave floating point")

    def __getstate__(self) -> dict[str, Any]:
        """Only the values travel. The nodes are laid out again from the deal."""
        return {"deal": self.deal, "level": self.level, "_after": self._after}

    @cached_property
    def _lattice(self) -> Lattice:
        return Lattice(layout_of(self.deal), self.deal, self.level)

    def continuation(self, time: float, state: Array) -> Array:
        layout = self._lattice.layout
        date = bisect_left(layout.dates, time - SAME_TIME, key=lambda each: each[0].time)
        lookup = self._lattice.cubics(time, state.astype(float, copy=False), layout.memories[date + 1])
        values = lookup(self._after[date].reshape(-1, 1))
        return np.maximum(values, 0) if self.deal.waiting_is_free else values
