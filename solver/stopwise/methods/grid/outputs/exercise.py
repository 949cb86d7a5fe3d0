"""When the contract is exercised: a backward run records the policy, and a forward pass counts what it stops."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import exp, nextafter

import numpy as np
from scipy.special import exprel

from stopwise.arrays import Array
from stopwise.methods.grid.backward.reach import layout_of
from stopwise.methods.grid.backward.runs import Runs
from stopwise.methods.grid.layout.costs import fits, seconds
from stopwise.methods.grid.layout.lattice import Lattice
from stopwise.methods.grid.layout.suitability import MOST_AXES
from stopwise.methods.grid.outputs.forward import Forward, Law, Passage, Span, by_side
from stopwise.methods.grid.outputs.policy import PolicyInduction, Record
from stopwise.methods.grid.outputs.regions import Line, Region, medians
from stopwise.outputs.exercise import UNENDED, merged_bands, perpetual_dates
from stopwise.problem.deal import Deal
from stopwise.problem.timeline import Instant
from stopwise.spec.result import Band, ExerciseDate, ExerciseReport

_LEVEL, _FINEST, _SECONDS = 2, 3, 0.003
"""The grid is the price's, but no finer than `_LEVEL` unless a run on it nominally takes less than these seconds.
On four assets it is one coarser, for the record to fit in memory."""
_WINDOW_DATES = 24
"""About how many of the steps within windows are reported."""
_GONE = 1e-9
"""A chance below this is the scheme's noise."""


@dataclass
class _Entry:
    """One time of the report."""

    time: float
    open_to: tuple[bool, bool]
    regions: dict[str, Region]
    """By the line's name."""
    chances: Array = field(default_factory=lambda: np.zeros(2))
    """The chance that each side stops at that very time."""


@dataclass
class _Tally:
    law: Law
    entries: list[_Entry] = field(default_factory=list)
    absorbed: list[tuple[float, Array]] = field(default_factory=lambda: [(0.0, np.zeros(2))])
    """By the end of each span of a window, what each side has stopped between dates."""
    life: float = 0.0
    now: tuple[bool, bool] = (False, False)


def exercise_report(runs: Runs, priced: int, exercised: bool, called: bool) -> ExerciseReport:
    """`priced` is the price's finest level. The price also says whether each side stops today, or is indifferent."""
    deal, layout = runs.deal, layout_of(runs.deal)
    cheap = (each for each in range(_FINEST + 1) if fits(layout, each) and seconds(layout, each) < _SECONDS)
    lattice = Lattice(layout, deal, max([min(priced, _LEVEL - (len(layout.axes) > MOST_AXES)), *cheap]))
    steps = sum(lattice.steps(date) for date, instants in enumerate(layout.dates[:-1]) if instants[-1].window)
    policy = PolicyInduction(lattice, runs.kept("policy", Record), every=max(steps // _WINDOW_DATES, 1))
    policy.solve(runs)
    counter = _Counter(policy)
    counter.tally = tally = runs.kept("tally", lambda: counter.begin(exercised, called))
    counter.follow(runs, tally.law)
    runs.forget("policy")
    runs.forget("tally")
    return _report(deal, tally)


class _Counter(Forward):
    tally: _Tally

    def begin(self, exercised: bool, called: bool) -> _Tally:
        (outcome, mass), policy = self.today(), self.policy
        assert outcome.lookup
        choice = policy.choices(0, outcome.stages, outcome.lookup(self.record.after[0].reshape(-1, 1)))[0]
        # The price is indifferent in a tie, and the report is not.
        gains = np.abs(choice.gains[:, 0]) > choice.ties[:, 0] if choice else np.zeros(2, bool)
        if self.layout.dates[0][-1].window:
            gains |= by_side(self.record.contact[0, self.lattice.steps(0)], np.abs(mass[..., 0])) > 0
        answered = exercised and choice is not None and choice.shares()[1, 0] > 0
        own, opposing = (np.array([exercised, called]) & gains | answered) & mass.any()
        now = bool(own), bool(opposing)
        tally = _Tally(Law(mass), now=now)
        self._enter_date(tally, (mass, mass), np.array(now, float))
        tally.law.mass = mass * (not any(now))
        return tally

    def through(self, span: Span) -> None:
        tally, law, years = self.tally, self.tally.law, span.end - span.start
        hazard, before = self.hazard.between(span.start, span.end), law.mass.sum()
        absorbed = self.step(law, span)
        tally.life += years * exprel(-hazard) * (before + law.mass.sum()) / 2
        law.mass *= exp(-hazard)
        if span.contact is not None and absorbed is not None:
            (last, total), stopped = tally.absorbed[-1], by_side(span.contact, absorbed) * exprel(-hazard)
            tally.absorbed += [*[(span.start, total)] * (last < span.start), (span.end, total + stopped)]

    def across(self, passages: list[Passage]) -> None:
        tally, law, deal = self.tally, self.tally.law, self.policy.deal
        self._enter_steps(tally)
        before, law.mass = law.mass, self.landed(law.date, passages)
        chances = sum(each.stopped[:, :2].sum(0) @ each.mass[:, 0] for each in passages) + np.zeros(2)
        if deal.style == "perpetual":
            first, count = tally.entries[0], law.repeats + 1
            tally.entries.append(_Entry(count * deal.horizon, first.open_to, first.regions, chances))
            law.finished = count >= perpetual_dates(deal) or abs(law.mass.sum()) < _GONE
        else:
            undecided = [each._replace(reaching=np.ones_like(each.reaching)) for each in passages]
            after = self.landed(law.date, undecided) if deal.script.opening else before
            self._enter_date(tally, (before, after), chances)

    def _enter_date(self, tally: _Tally, masses: tuple[Array, Array], chances: Array) -> None:
        """The instants of one date make one entry. `masses` are those before its events and after them."""
        law, policy, date = tally.law, self.policy, tally.law.date
        instants, memories = self.layout.dates[date], self.layout.memories
        decided = [place for place, instant in enumerate(instants) if instant.decision]
        if not decided and not instants[-1].window:
            return
        found: dict[str, list[Region]] = {}
        time, assigned = instants[0].time, not date
        for place, instant in enumerate(instants):
            assigned |= any(event.assign for event, _ in instant.events)
            if policy.decides(date, instant):
                variables = medians(policy, memories[date + assigned], masses[assigned])
                for name, line in Line.all_of(policy, time, variables).items():
                    found.setdefault(name, []).append(line.on_instant(date, place))
        if instants[-1].window:
            for name, line in Line.all_of(policy, time, medians(policy, memories[date + 1], law.mass)).items():
                found.setdefault(name, []).append(line.in_window(date, self.lattice.steps(date)))
        regions = {
            name: (
                merged_bands(band for own, _ in each for band in own),
                merged_bands(band for _, other in each for band in other),
            )
            for name, each in found.items()
        }
        if date and (swept := self.sweep(law)):
            chances = chances + by_side(*swept)
        tally.entries.append(
            _Entry(time, _open_to(policy.deal, [instants[each] for each in decided] or instants), regions, chances)
        )

    def _enter_steps(self, tally: _Tally) -> None:
        """The steps that are reported, of the window that ends at the law's date."""
        date, policy = tally.law.date - 1, self.policy
        steps = [step for step in range(self.lattice.steps(date) - 1, 0, -1) if (date, step) in self.record.values]
        variables = medians(policy, self.layout.memories[date + 1], tally.law.mass) if steps else np.zeros(0)
        for step, time in zip(steps, policy.times(date, steps), strict=True):
            regions = {name: line.in_window(date, step) for name, line in Line.all_of(policy, time, variables).items()}
            tally.entries.append(_Entry(time, _open_to(policy.deal, [Instant(time)]), regions))


def _open_to(deal: Deal, instants: Sequence[Instant]) -> tuple[bool, bool]:
    if not deal.script.provisions:
        return True, False
    own, opposing = (
        any(deal.open_provisions(each.time + each.nudge, side) for each in instants)
        for side in (deal.script.sign, -deal.script.sign)
    )
    return own, opposing


def _report(deal: Deal, tally: _Tally) -> ExerciseReport:
    entries, (ends, absorbed) = tally.entries, zip(*tally.absorbed, strict=True)
    names = list(deal.model.lines(0.0, deal.lifetime, np.zeros(1)))
    name = max(names, key=lambda name: sum(any(entry.regions[name]) for entry in entries))
    unended = deal.style == "perpetual" and tally.law.mass.sum() > UNENDED

    def of_side(side: int) -> ExerciseReport:
        own = [entry for entry in entries if entry.open_to[side]]
        times, regions = [entry.time for entry in own], [entry.regions[name][side] for entry in own]
        totals = np.interp(times, ends, np.array(absorbed)[:, side]) + np.cumsum([each.chances[side] for each in own])
        chances = np.diff(np.maximum.accumulate(totals.clip(0, 1)), prepend=0)
        chances[chances < _GONE] = 0
        if times and not times[0]:
            regions[0] = _agreeing(regions[0], _level_today(deal, name), tally.now[side])
        return ExerciseReport(
            exercise_now=tally.now[side],
            probability=min(float(chances.sum()), 1.0),
            expected_life=None if unended else max(tally.life, 0.0),
            variable=name,
            dates=[
                ExerciseDate(time=time, probability=chance, region=region)
                for time, chance, region in zip(times, chances.tolist(), regions, strict=True)
            ],
        )

    return of_side(0).model_copy(update={"issuer": of_side(1) if deal.is_game else None})


def _level_today(deal: Deal, name: str) -> float:
    axis, _ = deal.model.lines(0.0, deal.lifetime, np.zeros(1))[name]
    return float(deal.model.start[0] if deal.model.assets else axis[0])


def _agreeing(region: list[Band], level: float, now: bool) -> list[Band]:
    """Today's own decision is known better than the grid's boundary, so the nearest edge moves to agree with it."""
    ends = np.array(
        [(-np.inf if each.low is None else each.low, np.inf if each.high is None else each.high) for each in region]
    )
    if not region or any(low <= level <= high for low, high in ends) == now or np.isinf(ends).all():
        return region or [Band(low=level, high=level)] * now
    band, end = np.unravel_index(np.abs(ends - level).argmin(), ends.shape)
    moved = level if now else nextafter(level, -np.inf if end else np.inf)
    return [
        each.model_copy(update={("low", "high")[end]: moved}) if place == band else each
        for place, each in enumerate(region)
    ]
