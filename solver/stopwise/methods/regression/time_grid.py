"""The times that paths step through: the contract's own, dates within an American window, and a scheme's steps."""

from bisect import bisect_left, bisect_right
from dataclasses import replace
from itertools import pairwise
from math import ceil

from stopwise.market.clock import MOMENT, SAME_TIME
from stopwise.methods.regression.stretches import with_waypoints
from stopwise.models.capabilities import ProportionalSpots, TimeStepped
from stopwise.problem.deal import Deal
from stopwise.problem.finer_bridge import errs_by_its_levels_alone
from stopwise.problem.timeline import Instant, instants

COARSEST_STEPS = 8
"""Steps in the coarsest grid for American exercise. Each level doubles them."""
_FEWER_STEPS = 4
"""Steps in the coarsest grid for a random exit's pay or a barrier, whose errors are far smaller."""
_GRADING = 1.5
"""Step k ends at (k / steps)^this of the window. Short first steps keep the bias regular near the boundary."""
FIRST_STEP_RATIO = 2**_GRADING
"""The ratio of one level's first step to the next level's."""
_SPIKE = 2.0
"""Where a curve accrues this many times faster than the steps pass, as on an earnings day, it sets their number."""


def time_grid(deal: Deal, level: int = 0, european: bool = False) -> list[Instant]:
    """Each level halves every step of the one before. With `european`, only the last decision is kept."""
    laid = _with_exercise_dates(instants(deal, european), deal, level)
    if deal.model.longest_step or deal.model.assets > 1:
        laid = _with_breaks(laid, deal.model.breaks)
    if not isinstance(deal.model, TimeStepped):
        laid = with_waypoints(laid) if isinstance(deal.model, ProportionalSpots) and not european else laid
        return _with_short_steps(laid, deal.horizon, level, waypoints=not european) if deal.errs_between_dates else laid
    return _with_time_steps(laid, deal.model, level, waypoints=not european and deal.style != "perpetual")


def extrapolated_levels(deal: Deal) -> range:
    """An extrapolation's first three grids, or none if the price needs no extrapolation.

    They start coarser if only a barrier's bridge or an exit's pay errs.
    """
    if not deal.grid_order or errs_by_its_levels_alone(deal):
        return range(0)
    return range(1, 4) if deal.windows or deal.model.longest_step else range(3)


def _with_exercise_dates(laid: list[Instant], deal: Deal, level: int) -> list[Instant]:
    """Stands Bermudan dates in for continuous exercise."""
    spans = [(earlier.time, later.time) for earlier, later in pairwise(laid) if earlier.window]
    if not spans:
        return laid
    opens, length = spans[0][0], spans[-1][1] - spans[0][0]
    curves = [
        (curve, sum(abs(curve.between(*span)) for span in spans)) for curve in deal.model.curves() if not curve.flat
    ]
    curves = [(curve, total) for curve, total in curves if total]
    refined = laid[:1]
    for earlier, later in pairwise(laid):
        if earlier.window and later.time > earlier.time:
            start, end = (((instant.time - opens) / length) ** (1 / _GRADING) for instant in (earlier, later))
            busiest = max((abs(curve.between(earlier.time, later.time)) / total for curve, total in curves), default=0)
            share = busiest if busiest > _SPIKE * (end - start) else end - start
            steps = ceil(COARSEST_STEPS * share * (1 - 1e-6)) << level
            times = (opens + length * (start + (end - start) * step / steps) ** _GRADING for step in range(1, steps))
            refined += [Instant(time, decision=True, window=True) for time in times]
        refined.append(later)
    return refined


def _with_short_steps(laid: list[Instant], horizon: float, level: int, waypoints: bool) -> list[Instant]:
    """An exit's pay and a barrier's bridge err with the step, so they need short steps outside windows too."""
    stepped = laid[:1]
    for earlier, later in pairwise(laid):
        years = later.time - earlier.time
        if years > 2 * MOMENT and not earlier.window:
            count = max(round(_FEWER_STEPS * years / horizon), 1) << level
            stepped += [Instant(earlier.time + years * step / count, waypoint=waypoints) for step in range(1, count)]
            stepped.append(replace(later, waypoint=waypoints))
        else:
            stepped.append(later)
    return stepped


def _with_breaks(laid: list[Instant], breaks: list[float]) -> list[Instant]:
    """Adds the times at which the model's coefficients change."""
    broken = laid[:1]
    for earlier, later in pairwise(laid):
        inside = breaks[bisect_right(breaks, earlier.time + SAME_TIME) : bisect_left(breaks, later.time - SAME_TIME)]
        broken += [*(Instant(time, window=earlier.window) for time in inside), later]
    return broken


def _with_time_steps(laid: list[Instant], model: TimeStepped, level: int, waypoints: bool) -> list[Instant]:
    """Adds the time steps that the model's scheme needs: twice as many at each level."""
    stepped, fitted = laid[:1], 0.0
    for earlier, later in pairwise(laid):
        years, longest = later.time - earlier.time, model.longest_step_from(earlier.time)
        # Inside an American window, the dates themselves halve at each level.
        halvings = 0 if earlier.window and waypoints else level
        count = max(ceil(years / longest - 1e-9), 1) << halvings if years else 1
        for instant in [*(Instant(earlier.time + years * step / count) for step in range(1, count)), later]:
            far = instant.time - fitted > 0.49 * longest / 2**level or count > 1
            fitted = instant.time if far or instant.decision else fitted
            stepped.append(replace(instant, waypoint=far and waypoints))
    return stepped
