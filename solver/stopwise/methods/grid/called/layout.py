"""The nodes and the times of an even lattice in ln S, with the trigger's level midway between two nodes."""

from dataclasses import dataclass
from itertools import pairwise
from math import ceil, inf, log, sqrt

import numpy as np

from stopwise.arrays import Array
from stopwise.contracts.barriers import compared_levels
from stopwise.market.clock import SAME_TIME, distinct
from stopwise.methods.grid.called.histories import count
from stopwise.models.diffusion import Diffusion
from stopwise.models.equity import Equity
from stopwise.problem.deal import Deal
from stopwise.problem.timeline import instants

_DAY = 1 / 250
"""A trading day, in years: the longest step on the first level."""
_REACH = 4.5
"""In deviations. The value is close to a line in S at both edges, and is continued as one."""
_COUNT_REACH = 6.0
"""In deviations. Two paths in a billion go so far."""


@dataclass(frozen=True)
class TrinomialLayout:
    """The nodes and the steps, which a shifted market keeps. Each level halves the steps and the squared spacing."""

    nodes: Array
    times: list[float]
    steps: list[int]
    """From each time to the next."""
    near: tuple[int, int]
    """The range of nodes from which the trigger's level can lie within as many closes as it counts."""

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
        steps, variances, drifts = [], [0.0], [0.0]
        for start, end in pairwise(times):
            (drift,), ((variance,),), _ = model.coefficients(start, end, [nodes])
            busiest = np.max(variance)
            variances.append(busiest * (end - start))
            drifts.append(np.max(np.abs(drift)) * (end - start))
            # A margin keeps the middle weight above 0 in a shifted market too.
            steps.append(ceil((end - start) * max(1 / step, 1.25 * busiest / spacing**2) - 1e-6) or 1)
        reach = _reach_of_a_count(deal, times, np.cumsum(variances), np.cumsum(drifts))
        low, high = nodes.searchsorted([origin - reach - spacing, origin + reach]).tolist()
        return TrinomialLayout(nodes, times, steps, (low, high))

    def work(self, deal: Deal) -> float:
        """In values computed."""
        counting = deal.script.counting
        first, last = (counting.closes[0], counting.until) if counting and counting.closes else (0.0, 0.0)
        counted = sum(steps for time, steps in zip(self.times, self.steps, strict=False) if first <= time < last)
        lines = count(counting.days, counting.of) if counting else 0
        return len(self.nodes) * sum(self.steps) + len(range(*self.near)) * counted * lines


def _reach_of_a_count(deal: Deal, times: list[float], variances: Array, drifts: Array) -> float:
    """The furthest that ln S can come from the trigger's level while a close is counted. Both arrays are totals."""
    if not (counting := deal.script.counting) or len(counting.closes) <= counting.of:
        return inf
    assert isinstance(deal.model, Equity)
    closes = np.array([*counting.closes, counting.until])
    starts, ends = closes[: -counting.of], closes[counting.of :]
    variance, drift = (np.interp(ends, times, each) - np.interp(starts, times, each) for each in (variances, drifts))
    reach = _COUNT_REACH * np.sqrt(variance) + drift
    level = min(trigger_levels(deal))
    for time in sorted(set(deal.dividend_times)):  # cash takes the largest share of the lowest spot
        lowest = level * np.exp(-reach)[None, :, None]
        with np.errstate(divide="ignore"):
            drop = np.log(lowest / deal.model.ex_dividend(time, lowest)).ravel()
        reach += np.where((starts < time + SAME_TIME) & (time < ends + SAME_TIME), drop, 0.0)
    return float(np.nan_to_num(reach, nan=inf).max())


def trigger_levels(deal: Deal) -> set[float]:
    counting = deal.script.counting
    tests = [counting and counting.at_level, *(each.only_if for each in deal.script.provisions)]
    return {level for test in tests if test for _, level in compared_levels(test.root, deal.model)}
