"""Solves on finer and finer grids until the price, the European value and the Greeks are accurate enough.

All of it runs in one task where it is short. Otherwise a task returns the readings so far, and the next one goes
through the same reasoning again, finds those readings, and carries on where that one stopped.
"""

from collections.abc import Iterator
from dataclasses import replace
from math import isfinite, log
from typing import NamedTuple

import numpy as np

from stopwise.arrays import Array
from stopwise.methods.grid.backward.reach import layout_of
from stopwise.methods.grid.backward.reading import Reading
from stopwise.methods.grid.backward.runs import TASK_SECONDS, Pause, Runs, Variant, layout_for
from stopwise.methods.grid.backward.schedule import grid_schedule
from stopwise.methods.grid.layout.axes import BEYOND_THE_SEARCH
from stopwise.methods.grid.layout.costs import MOST_NODES, fits, seconds
from stopwise.methods.grid.layout.layout import Layout
from stopwise.methods.grid.outputs.exercise import exercise_report
from stopwise.methods.grid.outputs.greeks import GridGreeks
from stopwise.methods.grid.progress import Progress
from stopwise.methods.regression.forecast import forecast_seconds
from stopwise.numerics.limits import ROUNDING, Limit, Regularity, limit, observed_order
from stopwise.outputs import greeks
from stopwise.outputs.inventory import as_greeks
from stopwise.outputs.report import Enclosure, Valuation
from stopwise.problem.deal import Deal
from stopwise.spec import Estimate, invalid
from stopwise.spec.theory import GridBound, Theory

_HANDOVER_SECONDS = 3.0
"""Under `auto`, an irregular grid that would nominally take longer to converge leaves the deal to regression."""
_MOST_SHIFTED_FORWARDS = 24
"""With more forwards, as on a daily curve, an inventory's Greeks take their deltas from its volumes."""
_ON_A_RIDGE = 0.01
"""As a share of the price, the regression gets no narrower than this where several assets are exercised on ridges."""
_MARGIN = 0.5
"""A price's error is raised by this share. Without it the worst of the coverage benchmark's prices lies on its
interval's end."""
_BORNE_OUT = 2 / 3
"""Where the error is smooth and exercise is on dates, each grid past the third lowers the floors by this factor. Over
1,100 random deals, no price then erred by more than half of its half-width on four or five grids."""
_LEAST_IN_CONTACT = 1e-4
"""As a share of the value. A boundary of continuous exercise errs erratically, by up to this on the third grid, and
three grids alone can all agree on that error."""


class _Price(NamedTuple):
    enclosure: Enclosure
    exercised: bool
    values: list[float]
    """Of holding on, on each grid, to the holder."""
    called: bool = False
    """Whether an opponent alone stops today."""


def advance(deal: Deal, progress: Progress) -> Progress:
    """One task's work."""
    runs, price = Runs(deal, progress.work), None
    try:
        for price in prices(runs, None):  # noqa: B007  # the last one stands
            pass
        if price:
            for valuation in _with_outputs(runs, price):
                progress = Progress(valuation, priced=True)
    except Pause:
        if price and not progress.priced:
            progress = Progress(_valuation(deal, price))
        return replace(progress, work=runs.save())
    runs.close()
    return Progress(progress.valuation, finished=True)


def prices(runs: Runs, variant: Variant, size: float = 0.0) -> Iterator[_Price]:
    """From the fewest grids that give an interval, and then one more at a time. `size` may loosen the tolerance."""
    deal, layout = runs.deal, layout_for(runs.deal, variant)
    level = layout.least_grids - 1
    if not fits(layout, level):
        needs = f"about {layout.most_nodes(level):.3g} nodes and {seconds(layout, level):.3g} seconds"
        raise invalid("/solver/method", f"An interval needs {needs}; the limits are {MOST_NODES:,} and max_seconds")
    while fits(layout, level) and (variant or not _regression_is_faster(layout, level)):
        readings = [runs(each, variant) for each in range(level + 1)]
        values = np.array([reading.holding[0] for reading in readings])
        holding = _limit(layout, values)
        certain = readings[-1].ended or len(layout.dates) == 1 or layout.frame.certain.all()
        if np.ptp(values) <= ROUNDING * abs(values[-1]) and not certain:  # grids that see nothing agree too
            if layout.may_hide(values[-1]) and not variant:
                return
            holding = holding._replace(error=holding.error + BEYOND_THE_SEARCH * deal.scale)
        enclosure, exercised = _decided(deal, holding, readings[-1])
        shortfall = enclosure.half_width / (deal.tolerance(max(abs(enclosure.centre), size)) or 1e-300)
        if isfinite(shortfall) and (holding.settling or shortfall <= 1):
            called = (
                not exercised
                and (ceiling := readings[-1].called) is not None
                and ceiling[0] <= holding.value + 1e-9 * abs(holding.value)
            )
            yield _Price(enclosure, exercised, (deal.script.sign * values).tolist(), bool(called))
        only_way = layout.regularity is Regularity.CLOSE and (layout.ridges or bool(layout.states))
        irregular = layout.regularity is Regularity.ROUGH or not (holding.settling or only_way)
        if shortfall <= 1 or (irregular and deal.solver.method == "auto" and _hopeless(layout, level, shortfall)):
            return
        level += 1


def _limit(layout: Layout, values: Array) -> Limit:
    """Of the values on all the grids so far."""
    level, smooth = len(values) - 1, layout.regularity is Regularity.SMOOTH
    contact = any(date[-1].window for date in layout.dates)
    floors = _BORNE_OUT ** (level - 2) if smooth and not contact else 1 + _MARGIN
    found = limit(values[-4:], layout.regularity, _MARGIN, floors)
    least = max((1 + _MARGIN) * layout.least_error(level), _LEAST_IN_CONTACT * (smooth and contact and level == 2))
    return found._replace(error=max(found.error, least * abs(found.value)))


def _regression_is_faster(layout: Layout, level: int) -> bool:
    """Under `auto`. On one axis it never is."""
    deal = layout.deal
    return deal.solver.method == "auto" and len(layout.axes) > 1 and seconds(layout, level) > forecast_seconds(deal)


def _hopeless(layout: Layout, level: int, shortfall: float) -> bool:
    """Whether the next grid would outlast a task, and reaching the tolerance would take too long even if the error
    fell threefold from each grid to the next."""
    needed = level + (min(max(round(log(shortfall, 3)), 1), 9) if isfinite(shortfall) else 9)
    return seconds(layout, level + 1) > TASK_SECONDS and seconds(layout, needed) > _HANDOVER_SECONDS


def _decided(deal: Deal, holding: Limit, reading: Reading) -> tuple[Enclosure, bool]:
    """The price, and whether to exercise today. That is decided last: on coarse grids it hides how values converge."""
    centre, error = float(holding.value), float(holding.error) + reading.doubt
    payoff = -np.inf if reading.exercising is None else float(reading.exercising[0])
    floor = max(payoff, 0.0 if deal.waiting_is_free else -np.inf)
    if deal.waiting_is_free and centre < 0:  # that is impossible, so it is an error too
        centre, error = 0.0, error - centre
    ceiling = np.inf if reading.called is None else float(reading.called[0])
    low, middle, high = deal.decision.value(floor, np.array([centre - error, centre, centre + error]), ceiling).tolist()
    exercised = payoff >= min(centre - 1e-9 * abs(centre), ceiling) and payoff >= floor
    return Enclosure(low, middle, high) if deal.script.sign > 0 else Enclosure(-high, -middle, -low), exercised


def _valuation(deal: Deal, price: _Price) -> Valuation:
    layout, levels = layout_of(deal), range(len(price.values))
    refinements = [layout.regularity.ratio**level for level in levels]
    bound = GridBound(
        values=price.values,
        nodes=[round(layout.most_nodes(level)) for level in levels],
        order=observed_order(price.values, refinements),
    )
    steps = [round(sum(layout.steps) * each) for each in refinements]
    narrow = price.enclosure.half_width < _ON_A_RIDGE * abs(price.enclosure.centre)
    final = narrow and layout.frame.ratios and layout.ridges and not fits(layout, len(levels))
    reason = "it is beyond the finest grid that fits in memory and in max_seconds"
    return Valuation.deterministic(price.enclosure, None, Theory(grid=bound), steps, limit=reason, final=final)


def _with_outputs(runs: Runs, price: _Price) -> Iterator[Valuation]:
    """Each is more complete or more accurate than the one before."""
    deal = runs.deal
    yield (valuation := _valuation(deal, price))
    if deal.script.inventory:
        volumes = runs.kept("inventory", lambda: grid_schedule(deal, [*map(runs, range(len(price.values)))]))
        yield (valuation := replace(valuation, inventory=volumes))
    elif deal.style != "perpetual":
        early = len(deal.decisions) > 1
        for european in prices(runs, "european", abs(price.enclosure.centre)) if early else [price]:
            estimate = Estimate(value=european.enclosure.centre + 0.0, std_error=european.enclosure.half_width)
            yield (valuation := replace(valuation, european=estimate))
            # The European is not worth a finer grid than the price was, nor a second run of seconds.
            dear = seconds(layout_of(deal), len(european.values)) > _HANDOVER_SECONDS
            if len(european.values) >= len(price.values) or dear:
                break
    if "exercise" in deal.outputs:
        report = runs.kept(
            "exercise", lambda: exercise_report(runs, len(price.values) - 1, price.exercised, price.called)
        )
        yield (valuation := replace(valuation, exercise=report))
    if "greeks" in deal.outputs:
        many = valuation.inventory and len(valuation.inventory.forward_deltas) > _MOST_SHIFTED_FORWARDS
        known = as_greeks(deal, valuation.inventory) if many else {}
        finder = GridGreeks(runs, layout_of(deal), price.exercised, price.called)
        for found in finder.refined(len(price.values) - 1, known):
            yield replace(valuation, greeks=greeks.assemble(deal, found))
