"""The time steps of one grid, in the order of the induction: from the last date back to today."""

from itertools import accumulate
from math import ceil
from typing import NamedTuple

import numpy as np

from stopwise.arrays import Array
from stopwise.kernels import kernel
from stopwise.methods.grid.layout.layout import Layout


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
        times, firsts = _times(np.array(steps, int), layout.periods), [*accumulate(steps[::-1], initial=0)]
        return Timetable(steps, firsts[: len(steps)][::-1], times, times[:-1] - times[1:])

    def stages(self, first: int, last: int, share: float) -> Array:
        """The two times of each of these steps: this share of the way through it, and its end."""
        times = self.times[first + 1 : last + 1].repeat(2)
        times[::2] += (1 - share) * self.years[first:last]
        return times


@kernel
def _times(steps: Array, periods: Array) -> Array:
    times, place = np.zeros(steps.sum() + 1), 0
    for date in range(len(steps) - 1, -1, -1):
        start, end, graded = periods[0, date], periods[1, date], periods[2, date]
        for step in range(steps[date]):
            # A boundary moves as the root of the time left, so it moves evenly over steps that grow as a square.
            share = step / steps[date]
            times[place], place = end - (end - start) * (share**2 if graded else share), place + 1
    return times
