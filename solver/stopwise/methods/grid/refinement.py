"""Solves on finer and finer grids until the price, the European value and the Greeks are accurate enough.

All of it runs in one task where it is short. Otherwise a task returns the readings so far, and the next one goes
through the same reasoning again, finds those readings, and carries on where that one stopped.
"""

import pickle
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from math import log
from typing import Literal, NamedTuple

import numpy as np

from stopwise.market.shifts import RiskFactor, Shift
from stopwise.methods.grid.convergence import Limit, Regularity, limit
from stopwise.methods.grid.induction import Cursor, Induction
from stopwise.methods.grid.lattice import Lattice
from stopwise.methods.grid.layout import Layout, layout_of
from stopwise.methods.grid.progress import Progress
from stopwise.methods.grid.reading import Reading, derivatives, read
from stopwise.outputs import greeks
from stopwise.outputs.greeks import Sensitivity
from stopwise.outputs.report import Enclosure, Valuation
from stopwise.problem.deal import Deal
from stopwise.spec import Estimate, invalid
from stopwise.spec.theory import GridBound, Theory

MOST_NODES = 1_100_000
"""They keep a worker under 400 MB."""
_MOST_JUMP_NODES = 2200
"""Jumps take a full matrix."""
_NODE_SECONDS, _DATE_SECONDS = 1e-8, 5e-5
"""Nominal costs of one step at one node along one axis, and of a date. Plans use these, never the clock."""
_TASK_SECONDS = 0.2
_HANDOVER_SECONDS = 3.0
"""Under `auto`, an irregular grid that would take longer to converge leaves the deal to regression."""
_GREEK_SECONDS = 0.002
"""Greeks with no tolerance of their own get finer grids than the price while one takes less than this."""
_BUMP, _LEAST_BUMP = 1e-5, 1e-7
"""A grid's value is smooth in the inputs, so a one-sided difference this small has no bias to speak of."""
_ACCIDENT = 4.0
_AIMS = {**greeks.AIMS, "theta": 0.01}


class Run(NamedTuple):
    level: int
    variant: Shift | Literal["european", "earlier"] | None = None


class _Pause(Exception):
    """The task has run for long enough."""


def advance(deal: Deal, progress: Progress) -> Progress:
    """One task's work."""
    refinement = _Refinement(deal, progress)
    try:
        for stage in refinement.stages():
            progress = stage
    except _Pause:
        return replace(progress, work=pickle.dumps((refinement.readings, refinement.cursor)))
    _induction.cache_clear()
    return replace(progress, finished=True, work=b"")


@lru_cache(maxsize=1)
def _induction(deal: Deal, run: Run) -> Induction:
    layout = layout_of(deal, True) if run.variant == "european" else layout_of(deal)
    if isinstance(run.variant, Shift):
        deal = deal.shifted(run.variant)
        layout = layout_of(deal) if layout.frame.certain.any() else layout  # a volatility may have left 0
    elif run.variant == "earlier":
        deal = replace(deal, model=deal.model.started_earlier(_BUMP))
    return Induction(Lattice(layout, deal, run.level))


def seconds(layout: Layout, level: int) -> float:
    """The nominal cost of one run."""
    steps = sum(layout.steps) * layout.regularity.ratio**level + len(layout.dates)
    repeats = 30 if layout.deal.style == "perpetual" else 1
    return repeats * (
        layout.most_nodes(level) * steps * _node_seconds(layout, level) + len(layout.dates) * _DATE_SECONDS
    )


def _node_seconds(layout: Layout, level: int) -> float:
    jumps = layout.axes[0].cells * 2**level / 30 if layout.frame.model.jumps else 0
    return _NODE_SECONDS * (len(layout.frame.start) + jumps)


def _fits(layout: Layout, level: int) -> bool:
    too_many_jumps = layout.frame.model.jumps and layout.axes[0].cells * 2**level > _MOST_JUMP_NODES
    slow = seconds(layout, level) > layout.deal.request.solver.max_seconds and level > 2
    return layout.most_nodes(level) <= MOST_NODES and not too_many_jumps and not slow and level <= 10


class _Price(NamedTuple):
    enclosure: Enclosure
    exercised: bool
    levels: range
    values: list[float]
    """Of holding on, on each grid, to the holder."""


class _Refinement:
    def __init__(self, deal: Deal, progress: Progress) -> None:
        self.deal = deal
        self.readings: dict[Run, Reading]
        self.cursor: Cursor | None
        self.readings, self.cursor = pickle.loads(progress.work) if progress.work else ({}, None)
        self.layout, self.wanted, self.spent = layout_of(deal), greeks.wanted(deal), 0.0

    def stages(self) -> Iterator[Progress]:
        """Each is more accurate or more complete than the one before."""
        deal, layout, price = self.deal, self.layout, None
        if not _fits(layout, 2):
            nodes = f"{layout.most_nodes(2):.3g} nodes, and the limit is {MOST_NODES:,}"
            raise invalid("/solver/method", f"The coarsest grids that would give an interval have about {nodes}")
        for price in self._prices(None, deal.request.solver.method == "auto"):
            yield Progress(valuation=self._valuation(price))
        if not price:
            return
        valuation = self._valuation(price)
        european: _Price | None = price
        yield Progress(valuation=valuation, priced=True)
        if len(deal.decisions) > 1 and deal.style != "perpetual":
            european = [None, *self._prices("european", False, max(price.levels[-1], 2) + 2, price.enclosure.centre)][
                -1
            ]
        if european and deal.style != "perpetual":
            estimate = Estimate(value=european.enclosure.centre + 0.0, std_error=european.enclosure.half_width)
            valuation = replace(valuation, european=estimate)
            yield Progress(valuation=valuation, priced=True)
        if "greeks" in deal.request.outputs:
            for found in self._greeks(price):
                yield Progress(valuation=replace(valuation, greeks=greeks.assemble(deal, found)), priced=True)

    def _prices(
        self, variant: Literal["european"] | None, may_hand_over: bool, finest: int = 99, size: float = 0.0
    ) -> Iterator[_Price]:
        """From three grids, and then from one more at a time. `size` is a price that also sets the tolerance."""
        deal, layout = self.deal, layout_of(self.deal, True) if variant else self.layout
        for level in range(2, finest + 1):
            readings = [self._read(Run(each, variant)) for each in range(level + 1)]
            holding = limit(np.array([reading.holding[0] for reading in readings[-4:]]), layout.regularity)
            enclosure, exercised = self._decided(holding, readings[-1])
            shortfall = enclosure.half_width / (deal.tolerance(max(abs(enclosure.centre), abs(size))) or 1e-300)
            if len(readings) >= layout.least_grids and np.isfinite(shortfall) and (holding.settling or shortfall <= 1):
                values = [deal.script.sign * float(reading.holding[0]) for reading in readings]
                yield _Price(enclosure, exercised, range(level + 1), values)
                if shortfall <= 1:
                    return
            if not _fits(layout, level + 1):
                return
            if may_hand_over and (layout.regularity is Regularity.ROUGH or not holding.settling):
                needed = level + min(max(log(shortfall, 3), 1), 9) if np.isfinite(shortfall) and shortfall else 12
                if seconds(layout, level + 1) > _TASK_SECONDS and seconds(layout, round(needed)) > _HANDOVER_SECONDS:
                    return

    def _decided(self, holding: Limit, reading: Reading) -> tuple[Enclosure, bool]:
        """Today's decision is taken after the extrapolation: on coarse grids it can hide how the value converges."""
        deal, centre, error = self.deal, float(holding.value), float(holding.error) + reading.doubt
        # Grids that agree far better than was asked may do so by accident, and the tolerance has room to allow for it.
        error = max(error, min(_ACCIDENT * error, 0.9 * deal.tolerance(centre)))
        payoff = -np.inf if reading.exercising is None else float(reading.exercising[0])
        floor = max(payoff, 0.0 if deal.waiting_is_free else -np.inf)
        if deal.waiting_is_free and centre < 0:  # that is impossible, so it is an error too
            centre, error = 0.0, error - centre
        low, middle, high = (max(each, floor) for each in (centre - error, centre, centre + error))
        exercised = payoff >= centre - 1e-9 * abs(centre) and payoff >= floor
        return Enclosure(low, middle, high) if deal.script.sign > 0 else Enclosure(-high, -middle, -low), exercised

    def _valuation(self, price: _Price) -> Valuation:
        layout, (before, last) = self.layout, np.abs(np.diff(price.values[-3:])).tolist()
        order = log(before / last, layout.regularity.ratio) if before and last else None
        nodes = [round(layout.most_nodes(level)) for level in price.levels]
        theory = Theory(grid=GridBound(values=price.values, nodes=nodes, order=order))
        steps = [round(sum(layout.steps) * layout.regularity.ratio**level) for level in price.levels]
        reason = "it is beyond the finest grid that fits in memory and in max_seconds"
        return Valuation.deterministic(price.enclosure, None, theory, steps, limit=reason)

    def _greeks(self, price: _Price) -> Iterator[dict[Sensitivity, Estimate]]:
        """On the price's grids, and then on finer ones while they miss their aims."""
        level, asked = price.levels[-1], greeks.tolerance(self.deal)
        while True:
            aims = greeks.aims(self.deal, _AIMS)
            found = {
                each: self._greek(each, price.exercised, level if each.name in aims else price.levels[-1])
                for each in self.wanted
            }
            yield found
            near = self.readings[Run(level)].cell
            missed = near or max(greeks.shortfalls(found, aims).values(), default=0) > 1
            level += 1
            if (
                not missed
                or not _fits(self.layout, level)
                or not (asked or seconds(self.layout, level) < _GREEK_SECONDS)
            ):
                return

    def _greek(self, wanted: Sensitivity, exercised: bool, level: int) -> Estimate:
        def value(run: Run, place: int = 0) -> float:
            reading = self._read(run)
            return float(
                (reading.exercising if exercised and reading.exercising is not None else reading.holding)[place]
            )

        def slope(level: int, variant: Shift | Literal["earlier"], size: float) -> float:
            return (value(Run(level, variant)) - value(Run(level))) / size

        model, levels = self.deal.model, range(max(level - 3, 0), level + 1)
        spots = tuple(
            factor.index or 0 for factor in (wanted.factor, wanted.other) if factor and factor.greek == "delta"
        )
        if spots or wanted.name == "theta":
            values = [value(Run(each), 1 + derivatives(model.assets).index(spots)) for each in levels]
            if not spots and model.started_earlier(_BUMP) is not model:  # it is fitted afresh as time passes
                values = [found - slope(each, "earlier", _BUMP) for found, each in zip(values, levels, strict=True)]
        else:
            shift = Shift(wanted.factor, _bump(wanted.factor))
            values = [slope(each, shift, shift.size) for each in levels]
        regularity = Regularity.UNEVEN if self.layout.regularity is Regularity.SMOOTH else self.layout.regularity
        found = limit(np.array(values), regularity)
        error = (
            float(found.error) + _BUMP * abs(float(found.value)) + self._doubt(wanted, spots, self._read(Run(level)))
        )
        return Estimate(value=self.deal.script.sign * float(found.value) + 0.0, std_error=error)

    def _doubt(self, wanted: Sensitivity, spots: tuple[int, ...], reading: Reading) -> float:
        """Beside a boundary, the value's excess over the payoff is ½ Γ d², and the distance d is known to a cell."""
        if not reading.cell:
            return 0.0
        gamma = 10 * reading.doubt / reading.cell**2  # per squared deviation
        if spots:
            cells = reading.cell * self.deal.model.deviations(self.layout.frame.years)[list(spots)]
            return float(gamma * reading.cell**2 / cells.prod())
        # A boundary moves by about a deviation over the contract's life, or when an input doubles.
        natural = self.deal.lifetime if wanted.name == "theta" else max(abs(wanted.factor.level), 1e-3)
        return gamma * reading.cell / natural

    def _read(self, run: Run) -> Reading:
        if run in self.readings:
            return self.readings[run]
        if self.spent > _TASK_SECONDS:
            raise _Pause
        induction = _induction(self.deal, run)
        cursor, each = self.cursor or induction.begin(), _node_seconds(induction.layout, run.level)
        self.spent += seconds(induction.layout, run.level) if cursor.finished else 0.0
        while not cursor.finished:
            cursor, work = induction.advance(cursor)
            self.spent += work * each + _DATE_SECONDS
            if self.spent > _TASK_SECONDS and not cursor.finished:
                self.cursor = cursor
                raise _Pause
        self.cursor, self.readings[run] = None, read(induction, cursor, bool(self.wanted) and not run.variant)
        return self.readings[run]


def _bump(factor: RiskFactor) -> float:
    size = max(_BUMP * abs(factor.level), _LEAST_BUMP)
    return -size if factor.greek == "correlation" and factor.level > 0 else size
