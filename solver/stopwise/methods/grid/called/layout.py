"""The nodes and the times of an even lattice in ln S, with the trigger's level midway between two nodes."""

from dataclasses import dataclass
from itertools import pairwise
from math import ceil, log, sqrt

import numpy as np

from stopwise.arrays import Array
from stopwise.contracts.barriers import compared_levels
from stopwise.market.clock import SAME_TIME, distinct
from stopwise.methods.grid.called.histories import count
from stopwise.models.diffusion import Diffusion
from stopwise.problem.deal import Deal
from stopwise.problem.timeline import instants

_DAY = 1 / 250
"""A trading day, in years: the longest step on the first level."""
_REACH = 4.5
"""In deviations. The value is close to a line in S at both edges, and is continued as one."""


@dataclass(frozen=True)
class TrinomialLayout:
    """The nodes and the steps, which a shifted market keeps. Each level halves the steps and the squared spacing."""

    nodes: Array
    times: list[float]
    steps: list[int]
    """From each time to the next."""

    @staticmethod
    def of(deal: Deal, level: int) -> "TrinomialLayout":
        model, counting, horizon = deal.model, deal.script.counting, deal.horizon
        assert isinstance(model, Diffusion)
        redeemed = [time for each in deal.script.provisions for time, _ in each.notices.values()]
        times = distinct([*(each.time for each in instants(deal)), *redeemed, *model.breaks])
        times = [time for time in times if time <= horizon + SAME_TIME]
        step = min(
            [_DAY, horizon / 16, *([np.median(np.diff(counting.closes))] if counting and counting.closes[1:] else [])]
        )
        step /= 2**level
        # With a third of the squared spacing as its variance, a step has the normal law's fourth moment too.
        spacing = sqrt(3 * step * model.log_moments(horizon)[1].item())
        ends = np.array([model.envelope(time, _REACH) for time in np.linspace(0, horizon, 9)[1:].tolist()])
        spot = log(model.start[0])
        origin = min(map(log, trigger_levels(deal)), default=spot) + spacing / 2
        first, last = (round((end - origin) / spacing) for end in (ends.min(initial=spot), ends.max(initial=spot)))
        nodes = origin + spacing * np.arange(first - 3, last + 4)
        steps = []
        for start, end in pairwise(times):
            busiest = np.max(model.coefficients(start, end, [nodes]).covariance[0][0])
            # A margin keeps the middle weight above 0 in a shifted market too.
            steps.append(ceil((end - start) * max(1 / step, 1.25 * busiest / spacing**2) - 1e-6) or 1)
        return TrinomialLayout(nodes, times, steps)

    def work(self, deal: Deal) -> float:
        """In values computed."""
        counting = deal.script.counting
        first, last = (counting.closes[0], counting.until) if counting and counting.closes else (0.0, 0.0)
        counted = sum(steps for time, steps in zip(self.times, self.steps, strict=False) if first <= time < last)
        return len(self.nodes) * (sum(self.steps) + counted * (count(counting.days, counting.of) if counting else 0))


def trigger_levels(deal: Deal) -> set[float]:
    counting = deal.script.counting
    tests = [counting and counting.at_level, *(each.only_if for each in deal.script.provisions)]
    return {level for test in tests if test for _, level in compared_levels(test.root, deal.model)}
