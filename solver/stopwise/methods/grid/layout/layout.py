"""What all the grids of one deal share: its dates, its axes, and how regularly their errors will fall."""

from bisect import bisect_right
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import groupby, pairwise
from math import ceil, sqrt

import numpy as np

from stopwise.arrays import Array
from stopwise.contracts.barriers import Barrier
from stopwise.contracts.expressions.analysis import has_ridge, moves_with_market
from stopwise.contracts.expressions.conditions import joint_conditions
from stopwise.contracts.expressions.tree import Formula, Node
from stopwise.market.clock import SAME_TIME, distinct
from stopwise.market.curves import pillars_by_size
from stopwise.methods.grid.layout.axes import AxesBuilder, reads
from stopwise.methods.grid.layout.likeness import effects, paying_runs, reads_model
from stopwise.methods.grid.layout.ratios import least_error, ratio_axes
from stopwise.methods.grid.layout.roughness import (
    ROUGH_DIFFUSION,
    UNRESOLVED_DIFFUSION,
    boundary_levels_off,
    hides_a_band,
    least_diffusion,
    payoffs_cross,
)
from stopwise.methods.grid.layout.suitability import MOST_AXES, is_american_basket, suits_other_axes
from stopwise.methods.grid.schemes.stencil import Stencil
from stopwise.methods.grid.space.breakpoints import Gap, bends_along, gaps
from stopwise.methods.grid.space.frame import Frame
from stopwise.methods.grid.space.mesh import Axis, count_nodes
from stopwise.methods.grid.space.state import (
    Memory,
    Reached,
    StateAxis,
    continuous_rows,
    following,
    memories,
    state_axes,
)
from stopwise.models.diffusion import Diffusion
from stopwise.numerics.limits import Regularity
from stopwise.problem.deal import FINEST_DEFAULT, Deal
from stopwise.problem.game import stops_on_ridges
from stopwise.problem.spacing import count_levels
from stopwise.problem.timeline import Instant, instants
from stopwise.spec import invalid

_SPIKE = FINEST_DEFAULT ** (1 / 3)
"""One step of second order errs by about the cube of what the forward moves in it."""

Date = tuple[Instant, ...]
"""The instants that share a time."""

_NO_RATIOS = (
    "On so many assets a grid needs a payoff that kinks only where two are equal and that is not far out of the money, "
    "a correlation that is not nearly singular, and dividends that cannot take a spot to 0"
)
_STEPS, _WINDOW_STEPS = 3, 6
"""In the coarsest grid, from today to a first date: with no exercise between, and with it."""


@dataclass(frozen=True, eq=False)
class Layout:
    deal: Deal
    frame: Frame
    dates: list[Date]
    memories: list[Memory]
    """Before each date, and after the last."""
    states: list[StateAxis]
    payoff: Formula
    axes: list[Axis]
    """The market's, and then one for each continuous state variable."""
    cuts: dict[Node, list[Node]]
    """For a formula's root, the gaps across which cells must be averaged, since they jump or no node lies on them."""
    regularity: Regularity
    least_grids: int
    """A jump between nodes errs too erratically for three grids to show it."""
    ridges: bool
    """Whether continuous exercise can leave a kink in the value today."""
    crossing: bool
    """Whether the two obstacles of a game meet."""
    astray: bool = False
    """Whether some kink or jump lies between nodes."""
    jumps: bool = False
    """Whether one of those is a jump."""
    ramps: bool = False
    """Whether two of those kinks may bound a narrow ramp, as a call spread's do."""
    known_kinds: dict[Hashable, int] = field(default_factory=dict)
    """The numbers that `kinds` has given out. The European layout shares them, and so can share tables."""

    @cached_property
    def steps(self) -> list[float]:
        """Of the coarsest grid, after each date but the last. A step's error is forgotten as the law spreads out."""
        model, counts = self.frame.model, []
        # Jumps are explicit, so a step may hold about one; and over a step no value may grow or shrink by much.
        growth = abs(model.accrued_rate(self.frame.years)) + max(abs(model.trend(self.frame.years) * self.frame.logs))
        growth += self.deal.script.exit.hazard(self.frame.years) if self.deal.script.exit else 0.0
        speed = max(model.jumps.intensity if model.jumps else 0, growth / self.frame.years)
        # A payoff that only dates change, as an Asian's, gives next to nothing for stopping between them.
        at_rest = bool(self.states) and not (moves_with_market(self.payoff.root) or self.deal.script.provisions)
        # Half a step is one on the first two grids and two on the third, so their differences still count its error.
        dear = bool(self.deal.script.inventory) and len(self.axes) > 1
        for (date, (later, *_)), watched in zip(pairwise(self.dates), self.watched, strict=True):
            years, window = later.time - date[0].time, date[-1].window or bool(watched)
            seen_from = self.deal.lifetime / 4 if self.deal.style == "perpetual" else later.time
            wanted = (_WINDOW_STEPS if window and (watched or not at_rest) else _STEPS) * sqrt(
                min(years / seen_from, 1)
            )
            wanted = max(wanted * (1 + ("variance" in model.scales and not window)), (1 + window) * speed * years)
            counts.append(0.5 if dear and wanted < 0.5 else ceil(wanted - 1e-9))
        return counts

    @cached_property
    def watched(self) -> list[tuple[Barrier, ...]]:
        """After each date but the last, the barriers that are watched continuously."""
        spans = ((date[0].time, later[0].time) for date, later in pairwise(self.dates))
        return [tuple(each for each in self.deal.script.barriers if each.is_watched(*span)) for span in spans]

    @cached_property
    def periods(self) -> Array:
        """Three rows, over the periods between dates: their starts, their ends, and whether their steps are graded.

        A kink that is oblique to correlated axes is rough along both. Alternating directions do not damp that in long
        steps, so it needs short ones first.
        """
        times, frame = [date[0].time for date in self.dates], self.frame
        oblique = len(frame.start) > 1 and frame.rotation is None and "variance" not in frame.model.scales
        graded = [
            date[-1].window or bool(watched) or (oblique and steps > 1)
            for date, watched, steps in zip(self.dates, self.watched, self.steps, strict=False)
        ]
        return np.array([times[:-1], times[1:], graded], float)

    @cached_property
    def kinds(self) -> list[int]:
        """For each date, a number that it shares with those that do the same, here or in the European layout."""
        does = effects(self.deal, self.payoff, self.frame)
        return [
            self.known_kinds.setdefault((before, after, *map(does, date)), len(self.known_kinds))
            for date, (before, after) in zip(self.dates, pairwise(self.memories), strict=True)
        ]

    @cached_property
    def repeats(self) -> list[int]:
        """For each date, how many in a row up to it do the same, with nothing but one factor's diffusion after each."""
        counts, deal = [0] * len(self.dates), self.deal
        if len(self.frame.start) == 1 and not (self.frame.model.jumps or deal.pays_on_exit or deal.script.inventory):
            for date in range(1, len(self.dates) - 1):
                if not self.dates[date][-1].window and not self.watched[date]:
                    alike = self.kinds[date] == self.kinds[date - 1] or date - 1 in self.paying.get(date, ())
                    counts[date] = 1 + counts[date - 1] * alike
        return counts

    @cached_property
    def paying(self) -> dict[int, range]:
        """The run of dates that a date is in, if they all just pay by the same formulas, and yet share no table."""
        runs = paying_runs(self.deal, self.dates, self.cuts)
        return {date: run for run in runs if self.kinds[run[0]] != self.kinds[run[-1]] for date in run}

    @cached_property
    def reads_model(self) -> bool:
        return reads_model(self.deal.script, self.frame.model)

    def may_hide(self, value: float) -> bool:
        """Whether grids that all give this value may all have missed something.

        Curved formulas can spike between nodes, and so can a corner of several axes. On one axis every level between
        nodes is found, but a price of 0 may lie wholly beyond the edge.
        """
        curved = any(
            bends_along(each.root, [state.row for state in self.states]) for each in self.deal.script.formulas()
        )
        return curved or (self.astray and (len(self.axes) > 1 or not value))

    @property
    def splits(self) -> bool:
        """Whether fixed samples could miss what lies between nodes, so that the cells which it cuts must be split.

        On three factors a ramp crosses so many cells that fixed samples find it, and splitting would take gigabytes.
        """
        return self.jumps or (self.ramps and len(self.frame.start) < MOST_AXES)

    @property
    def moves_jumps(self) -> bool:
        """Whether the model's inputs may move a jump that no cell's mean follows: between dates, or along state."""
        return self.splits and self.regularity is Regularity.ROUGH and self.reads_model

    @cached_property
    def stages(self) -> float:
        """About how many explicit ones the coarsest grid takes, on axes of ratios."""
        model, nodes = self.frame.model, self.nodes(0)
        times = [0.0, self.frame.years] if model.uniform else [date[0].time for date in self.dates]
        return sum(Stencil.between(self.frame, model, nodes, a, b).stages(b - a) for a, b in pairwise(times))

    def least_error(self, level: int) -> float:
        """As a share of the value, however well the grids agree."""
        return least_error(self.axes, self.regularity.ratio**level) if self.frame.ratios and self.ridges else 0.0

    def is_looked_at(self, date: int) -> bool:
        """Whether a forward pass needs the values just after the date."""
        return not date or any(instant.decision or instant.observed for instant in self.dates[date])

    def nodes(self, level: int) -> list[Array]:
        nodes = [axis.nodes(level, self.regularity.ratio**level) for axis in self.axes]
        for axis, scale in enumerate(self.frame.model.scales):
            if scale == "variance":
                nodes[axis] = nodes[axis] ** 2 - self.frame.start[axis]
        return nodes

    def most_nodes(self, level: int) -> float:
        """About how many the grid has on its fullest date."""
        return count_nodes(self.axes, self.regularity.ratio**level) * self._most_combinations

    @cached_property
    def _most_combinations(self) -> int:
        levels = count_levels(self.deal.script.inventory) if self.deal.script.inventory else 1
        return levels * max(memory.combinations.shape[1] for memory in self.memories)


def laid_out(deal: Deal, reached: Reached) -> Layout:
    """The axes hold the model's envelope, the state that a pilot simulation sees, and what is known to be `reached`."""
    dates = _dates(deal, False, _breaks(deal))
    model, script, continuous = deal.model, deal.script, continuous_rows(deal.script)
    assert isinstance(model, Diffusion)
    remembered, payoff = memories(deal, dates, continuous), _without_floor(deal)
    formulas = [payoff if formula is script.payoff else formula for formula in script.formulas()]
    by_root = {formula.root: list(gaps(formula.root, continuous)) for formula in formulas}
    every_gap = {(gap.node.text, gap.jumps): gap for each in by_root.values() for gap in each}
    if is_american_basket(deal) and (laid := ratio_axes(deal, model, payoff, [*every_gap.values()])):
        uncut, ridges = {root: list[Node]() for root in by_root}, stops_on_ridges(script)
        least_grids = 3 + (model.assets > MOST_AXES)  # the coarsest then has ten nodes an axis, and may agree by luck
        (frame, axes), regularity = laid, Regularity.CLOSE
        return Layout(deal, frame, dates, remembered, [], payoff, axes, uncut, regularity, least_grids, ridges, False)
    if model.factors > MOST_AXES or (deal.solver.method == "auto" and not suits_other_axes(deal)):
        raise invalid("/solver/method", _NO_RATIOS)
    frame = Frame.of(deal, model, has_jumps=any(gap.jumps for gap in every_gap.values()))
    states = state_axes(deal, dates, continuous, reached) if continuous else []

    builder = AxesBuilder(deal, frame, states, reached)
    astray = {text for (text, _), gap in reversed(every_gap.items()) if not builder.add(gap)}  # inner ones first
    for barrier in script.barriers:
        off_the_nodes = any(gap.node.text in astray for gap in gaps(barrier.when.root, continuous) if gap.jumps)
        if off_the_nodes or frame.certain.any():
            raise invalid(
                barrier.when.pointer,
                "A grid needs barriers on one factor, at fixed levels or moving together, and more noise than drift",
            )
    if frame.rotation is None:
        if payoff is not script.payoff:  # the floor's own level is where the value bends most
            builder.add(Gap(payoff.root, jumps=False))
        for formula in formulas if model.assets else ():
            builder.add_curved(formula)
    kinks = [0.0, *(date[0].time for date in dates[1:] if _has_kinks(date))]
    axes = builder.axes(kinks)

    crossing = payoffs_cross(deal, frame, axes)
    ridges = any(date[-1].window for date in dates) and (stops_on_ridges(script) or crossing)
    obstacles = [formula for each in script.provisions if each.continuous for formula in each.formulas()] or [payoff]
    jumps_astray = [gap.node for (text, jumps), gap in every_gap.items() if jumps and text in astray]
    ridges_astray = ridges and any(gap.node.text in astray for each in obstacles for gap in by_root[each.root])
    paid_on_exit = by_root[script.exit.pay.root] if script.exit and script.exit.pay else []
    on_one_axis = len(frame.start) == 1 and not (model.jumps or script.barriers)  # a step then finds the crossing
    ridges_astray |= (crossing and not on_one_axis) or any(
        gap.jumps and gap.node.text in astray for gap in paid_on_exit
    )
    # One may exercise just before a knock-out but not after a jump past it, and a dividend interpolates across that.
    ridges_astray |= bool(model.jumps and deal.windows and deal.dividend_times and script.barriers)
    # Across the other axes than the first, an obstacle's force lags by a step.
    coarse = bool(deal.windows) and (frame.rotation is not None or boundary_levels_off(frame))
    bands = (hides_a_band(by_root[each.root], astray, model) for each in obstacles)
    if ridges_astray and model.factors == 1 and any(bands):
        raise invalid(
            "/solver/method", "A grid could step over this payoff's band, whose levels move with time or state"
        )
    if ridges_astray and model.assets > 1 and frame.deviations.max() >= 1:  # grids then agree, and are all too low
        raise invalid("/solver/method", "Over so wide a law, a grid needs nodes on every ridge where one may exercise")
    diffusion = least_diffusion(frame, kinks)
    if astray and model.assets > 1 and diffusion < UNRESOLVED_DIFFUSION:
        raise invalid("/solver/method", "The assets move so nearly as one that a grid would smear this payoff")
    # No cell is averaged along the state, so a jump there errs by a cell's width even on a node.
    jumps_in_state = any(gap.jumps and reads(gap.node, continuous) for gap in every_gap.values())
    ridged = (root for root, each in by_root.items() if sum(gap.node.text in astray for gap in each) > 1)
    ramps = any(has_ridge(root, 1) and has_ridge(root, -1) for root in ridged)
    # A narrow ramp errs as a jump does. On several factors it meets the nodes everywhere, which evens that out.
    steps_astray = bool(jumps_astray) or (ramps and model.factors == 1)
    if ridges_astray or jumps_in_state or diffusion < ROUGH_DIFFUSION:
        regularity = Regularity.ROUGH
    elif steps_astray or frame.certain.any() or deal.is_game or (deal.dividend_times and script.barriers) or coarse:
        regularity = Regularity.UNEVEN
    else:
        regularity = Regularity.SMOOTH
    cuts = {root: [gap.node for gap in each if gap.jumps or gap.node.text in astray] for root, each in by_root.items()}
    # A band of exercise crowds the nodes, which adds an error of third order that three grids can mistake for second.
    in_a_band = ridges and any(any(joint_conditions(each.root)) for each in obstacles)
    least_grids = 4 if steps_astray or jumps_in_state or ridges_astray or crossing or in_a_band else 3
    if states and regularity is Regularity.SMOOTH and (model.jumps or len(axes) == MOST_AXES):
        # A doubling costs 16 times here, and three of them start where interpolation on a few nodes errs wildly.
        regularity, least_grids = Regularity.CLOSE, 4
        axes = [replace(axis, cells=round(regularity.ratio * axis.cells)) for axis in axes]
    remembered = following(remembered, dates, states)
    parts = frame, dates, remembered, states, payoff, axes, cuts
    return Layout(deal, *parts, regularity, least_grids, ridges, crossing, bool(astray), bool(jumps_astray), ramps)


@lru_cache(maxsize=4)
def european_layout(layout: Layout) -> Layout:
    """The same axes, for the contract with only its last decision."""
    deal = layout.deal
    dates = _dates(deal, True, _breaks(deal))
    times = [date[0].time for date in layout.dates]  # the events are the same, and so the state is
    remembered = [
        layout.memories[0],
        *(layout.memories[bisect_right(times, date[0].time + SAME_TIME)] for date in dates),
    ]
    regularity = Regularity.UNEVEN if layout.regularity is Regularity.ROUGH and not layout.states else layout.regularity
    return replace(layout, dates=dates, memories=remembered, regularity=regularity, ridges=False)


def _breaks(deal: Deal) -> list[float]:
    """The model's, and the pillars of a spike that every grid would pass in one step, and so err alike.

    Steady coefficients are averaged over a whole period, which spreads a spike over all of its steps.
    """
    model = deal.model
    assert isinstance(model, Diffusion)
    pillars = () if model.steady else pillars_by_size(model.curves(), 0.0, deal.horizon)
    return distinct([*model.breaks, *(time for time, size in pillars if size > _SPIKE)])


def _dates(deal: Deal, european: bool, breaks: Sequence[float]) -> list[Date]:
    """The contract's, and the model's breaks between them."""
    laid = instants(deal, european)
    dates, extra = [tuple(date) for _, date in groupby(laid, lambda instant: instant.time)], list[Date]()
    for date, later in pairwise(dates if breaks else ()):
        inside = (time for time in breaks if date[0].time + SAME_TIME < time < later[0].time - SAME_TIME)
        extra += [(Instant(time, window=date[-1].window),) for time in inside]
    return sorted(dates + extra, key=lambda date: date[0].time)


def _has_kinks(date: Date) -> bool:
    return any(
        instant.events or instant.dividend or instant.observed or (instant.decision and not instant.window)
        for instant in date
    )


def _without_floor(deal: Deal) -> Formula:
    """The payoff x for max(x, 0), where never exercising is worth at least 0. That leaves one kink, not two."""
    payoff = deal.script.payoff
    if payoff.root.op != "max" or deal.script.sign < 0 or not deal.waiting_is_free or deal.script.provisions:
        return payoff
    rest = [arg for arg in payoff.root.args if arg.op != "constant" or arg.value != 0]
    return replace(payoff, root=rest[0]) if len(rest) == 1 else payoff
