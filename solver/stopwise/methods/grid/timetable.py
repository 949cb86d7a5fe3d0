"""The time steps of one grid, in the order of the induction: from the last date back to today."""

from itertools import accumulate
from math import ceil
from typing import NamedTuple

import numpy as np

from stopwise.arrays import Array
from stopwise.methods.grid.layout import Layout


class Timetable(NamedTuple):
    steps: list[int]
    """From each date to the next."""
    firsts: list[int]
    """For each date, the first of those steps, which starts from the next date."""
    times: Array
    """Step k goes from times[k] back to times[k + 1]."""
    years: Array

    @staticmethod
    def of(layout: Layout, refinement: float) -> "Timetable":
        steps = [ceil(count * refinement) for count in layout.steps]
        counts, (starts, ends, graded) = np.array(steps[::-1], int), layout.periods[:, ::-1]
        firsts, period = [*accumulate(steps[::-1], initial=0)], np.arange(len(steps)).repeat(counts)
        shares = (np.arange(firsts[-1]) - np.array(firsts)[period]) / counts[period]
        # An exercise boundary moves as the root of the time left, so it moves evenly over steps that grow as a square.
        shares = np.where(graded[period], shares**2, shares)
        times = np.zeros(len(shares) + 1)
        times[:-1] = ends[period] - (ends - starts)[period] * shares
        return Timetable(steps, firsts[-2::-1] if steps else [], times, times[:-1] - times[1:])

    def stages(self, first: int, last: int, share: float) -> Array:
        """The two times of each of these steps: this share of the way through it, and its end."""
        times = self.times[first + 1 : last + 1].repeat(2)
        times[::2] += (1 - share) * self.years[first:last]
        return times
