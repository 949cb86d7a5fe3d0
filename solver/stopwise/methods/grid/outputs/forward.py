"""Kolmogorov's forward equation on a grid: the chance that the contract is alive at each node, under its policy.

It is the transpose of the backward induction. Mass moves by the transposed generator, is absorbed where there is
contact, and on a date is scattered by the weights that values were gathered with.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from math import prod
from typing import NamedTuple

import numpy as np

from stopwise.arrays import Array
from stopwise.market.curves import ZERO
from stopwise.methods.grid.backward.induction import PIECE
from stopwise.methods.grid.backward.reading import smooth_windows
from stopwise.methods.grid.backward.runs import Runs
from stopwise.methods.grid.events.dates import Outcome
from stopwise.methods.grid.outputs.policy import SIDES, PolicyInduction
from stopwise.methods.grid.schemes.generator import Generator
from stopwise.methods.grid.schemes.stepping import NO_PINS, Obstacles, Pins, Solution, diffuse, diffuse_between
from stopwise.methods.grid.schemes.tridiagonal import FREE, ON_LOWER

_FIRST_SHARES = np.array([1, 1, 2, 4, 8]) / 16
"""Today's law is one point, so the first step is taken in parts that double."""
_CALLS = 4
"""A span or a date costs about as much as this many of the backward induction's dates."""


class Span(NamedTuple):
    """Equal steps between two times."""

    start: float
    end: float
    steps: int = 1
    contact: Array | None = None


@dataclass
class Law:
    """Where a forward pass has got to: so many spans after a date."""

    mass: Array
    """[market node, line, column]. The first column is the chance, and the others are moved along with it."""
    date: int = 0
    span: int = 0
    force: Array | None = None
    repeats: int = 0
    """How many dates of a perpetual contract have passed."""
    finished: bool = False


class Passage(NamedTuple):
    """Some points on their way through a date."""

    outcome: Outcome
    nodes: Array | None
    """The node that each point samples the cell of; None if the points are the nodes."""
    mass: Array
    """[point, column], before the date."""
    stopped: Array
    """[stage, side, point]: the share of that mass which each side stops, and then which either does."""
    reaching: Array
    """[stage, point]: the share which reaches each stage; and last, that which outlives them all."""


class Forward(ABC):
    """With `discounted`, mass decays at the random part of the short rate. The known part is left to the caller."""

    def __init__(self, policy: PolicyInduction, discounted: bool = False) -> None:
        self.policy, self.lattice, self.layout, self.record = policy, policy.lattice, policy.layout, policy.record
        self.discounted, self.hazard = discounted, leaving.hazard if (leaving := policy.deal.script.exit) else ZERO
        self._transposed: tuple[Generator, Generator] | None = None
        self._passages: dict[int, list[Passage]] = {}

    def today(self) -> tuple[Outcome, Array]:
        """Today's one point; and its weights [market node, line, 1] among the nodes, if it outlives today's events."""
        start = np.append(self.lattice.model.start, self.policy.deal.script.opening)[:, None, None]
        stages, state = self.policy.dates.stages(0, start)
        assert self.record.cursor
        windows = smooth_windows(self.policy, self.record.cursor, state)[0]
        lookup, after = self.lattice.interpolation(0.0, state, self.layout.memories[1], windows), self.record.after[0]
        mass = lookup.scatter(np.ones((1, 1)) * stages[0].survival, after.size)
        return Outcome(stages, lookup, start), mass.reshape(*after.shape, 1)

    def follow(self, runs: Runs, law: Law) -> None:
        """Until `across` finishes the law. May pause."""
        while not law.finished and len(self.layout.dates) > 1:
            for span in self._spans(law.date, graded=not law.date and not law.repeats)[law.span :]:
                runs.spend(self.lattice, law.mass.size * span.steps, _CALLS)
                self.through(span)
                law.span += 1
            runs.spend(self.lattice, law.mass.size, _CALLS)
            law.date, law.span = law.date + 1, 0
            law.finished = law.date == len(self.layout.dates) - 1 and self.policy.deal.style != "perpetual"
            self.across(self._passages_of(law.date, law.mass))
            if law.date == len(self.layout.dates) - 1:
                law.date, law.repeats = 0, law.repeats + 1

    @abstractmethod
    def through(self, span: Span) -> None:
        """Takes the law through a span, by `step`."""

    @abstractmethod
    def across(self, passages: list[Passage]) -> None:
        """Takes the law across its date, by `landed`."""

    def _spans(self, date: int, graded: bool) -> list[Span]:
        """To the next date. In a window, each step's contact holds for the times that are nearest to that step."""
        lattice, steps, watched = self.lattice, self.lattice.steps(date), self.layout.watched[date]
        if self.layout.dates[date][-1].window:
            times = self.policy.times(date, range(steps, -1, -1))
            ends = [times[0], *(sum(step) / 2 for step in pairwise(times[:-1])), times[-1]]
            contacts = (self.record.contact[date, step] for step in range(steps, 0, -1))
            spans = [Span(*each, 1, contact) for each, contact in zip(pairwise(ends), contacts, strict=True)]
        else:
            most = max(PIECE // prod(self.shape_after(date)), 1) if lattice.stepwise and not watched else 1
            taken = [*range(steps, 0, -most), 0]
            ends = self.policy.times(date, taken)
            spans = [Span(*each, a - b) for each, (a, b) in zip(pairwise(ends), pairwise(taken), strict=True)]
        return [*_graded(spans[0]), *spans[1:]] if graded else spans

    def shape_after(self, date: int) -> tuple[int, int]:
        return self.lattice.size, prod(self.lattice.state_shape(self.layout.memories[date + 1]))

    def generator(self, span: Span) -> Generator:
        given = self.lattice.generator(span.start, span.end)
        if not self._transposed or self._transposed[0] is not given:
            self._transposed = given, given.of_chances(self.discounted)
        return self._transposed[1]

    def moved(self, span: Span, mass: Array) -> Array:
        """With nothing to end it. May overwrite the mass."""
        lines = np.ascontiguousarray(mass.reshape(len(mass), -1))  # the kernels write through flat views
        return diffuse(self.generator(span), lines, span.end - span.start, span.steps).reshape(mass.shape)

    def step(self, law: Law, span: Span) -> Array | None:
        """Returns what each node absorbs, if any does. A random exit is left to the caller."""
        watched, held = self.layout.watched[law.date], None if span.contact is None else span.contact != FREE
        if hits := self.policy.barriers.hits(law.date, span.end) if watched else None:
            held = hits.pinned if held is None else held | hits.pinned
        if held is None or not held.any():
            law.mass, law.force = self.moved(span, law.mass), None
            return None
        start, arriving, pinned = law.mass, np.zeros(law.mass.shape), hits.pinned if hits else None
        # A hit that only changes the state feeds another line, so each pass settles one more of them.
        for remaining in range(sum(not each.stops for each in watched), -1, -1):
            found, absorbed = self._absorbing(span, Solution(start, None, law.force), arriving, held, pinned)
            if hits and hits.lookup:
                going_on = absorbed * (hits.pinned * hits.survival)[..., None]
                absorbed = absorbed - going_on
                if remaining:
                    arriving = hits.lookup.scatter(going_on.reshape(held.size, -1), held.size).reshape(start.shape)
        law.mass, law.force = found.values, found.force
        return absorbed

    def _absorbing(
        self, span: Span, start: Solution, arriving: Array, held: Array, pinned: Array | None
    ) -> tuple[Solution, Array]:
        """One step with no mass at the nodes that are held, and what each of them takes."""
        generator, years, shape = self.generator(span), span.end - span.start, start.values.shape
        touching, fixed = (None if each is None else each.repeat(shape[2], axis=1) for each in (held, pinned))
        assert touching is not None
        given, added = (each.reshape(touching.shape) for each in (start.values, arriving))
        before, upper = given * ~touching, np.where(touching, 0.0, np.inf)[None]
        force = None if start.force is None or start.force.shape != touching.shape else start.force * touching
        sources = (added * ~touching / years)[None] if added.any() else None
        begun, bounds = Solution(before.copy(), touching * np.int8(ON_LOWER), force), Obstacles(-upper, upper)
        pins = NO_PINS if fixed is None else Pins(fixed + 0.0, np.zeros(upper.shape), np.zeros(fixed.shape))
        found = diffuse_between(generator, begun, np.array([years]), np.zeros(1), bounds, sources, pins)
        # What a line has lost, other than by discounting, is shared among its nodes as it flows into them.
        change = generator(before + found.values) * (years / 2)
        lost, flows = (before + added * ~touching - found.values + change).sum(0), np.abs(change) * touching
        absorbed = (given + added) * touching + flows * (lost / (flows.sum(0) + 1e-300))
        return found._replace(values=found.values.reshape(shape)), absorbed.reshape(shape)

    def sweep(self, law: Law) -> tuple[Array, Array] | None:
        """Takes away the mass that a date has left in contact. Returns the contact and that mass."""
        if not self.layout.dates[law.date][-1].window:
            return None
        contact = self.record.contact[law.date, self.lattice.steps(law.date)]
        swept = law.mass * (contact != FREE)[..., None]
        law.mass = law.mass - swept
        return contact, swept

    def _passages_of(self, date: int, mass: Array) -> list[Passage]:
        """Of the nodes, and of the samples that stand in for the cells which a jump cuts."""
        (at_nodes, cut), mass = self.policy.dates.table(date), mass.reshape(-1, mass.shape[2])
        if date not in self._passages:  # a perpetual contract comes back to its one date
            outcomes = [(at_nodes, None), *([(cut.outcome, cut.nodes)] if cut else [])]
            self._passages = {date: [self.passage(date, *each) for each in outcomes]}
        whole, *sampled = self._passages[date]
        if not cut:
            return [whole._replace(mass=mass)]
        samples, mass = sampled[0]._replace(mass=mass[sampled[0].nodes] * cut.weights.reshape(-1, 1)), mass.copy()
        mass[cut.nodes] = 0
        return [whole._replace(mass=mass), samples]

    def passage(self, date: int, outcome: Outcome, nodes: Array | None) -> Passage:
        """With the values after the date in place of a mass. They are 0 where no one needs them."""
        values = np.zeros(outcome.start.shape[1:])
        if (after := self.record.after.get(date)) is not None:
            values = outcome.lookup(after.reshape(-1, 1)) if outcome.lookup else after.reshape(-1, 1)
        shape = np.array(self.lattice.shape) if date and nodes is None and not self.layout.frame.certain.all() else None
        stopped = np.zeros((len(outcome.stages), 3, len(values)))
        reaching = np.ones((len(outcome.stages) + 1, len(values)))
        for place, choice in enumerate(self.policy.choices(date, outcome.stages, values)):
            alive = reaching[place] * np.ravel(outcome.stages[place].survival)
            stopped[place] = alive * choice.shares(shape) if choice else 0.0
            reaching[place + 1] = alive - stopped[place, -1]
        return Passage(outcome, nodes, values, stopped, reaching)

    def landed(self, date: int, passages: list[Passage]) -> Array:
        """The mass that outlives the date."""
        shape, parts = self.shape_after(date), []
        for each in passages:
            left, lookup = each.mass * each.reaching[-1][:, None], each.outcome.lookup
            parts.append(lookup.scatter(left, prod(shape)) if lookup else left)
        return np.reshape(sum(parts), (*shape, -1))


def by_side(contact: Array, amounts: Array) -> Array:
    """The amounts' sums where each side stops."""
    return np.array([amounts[contact & side > 0].sum() for side in SIDES])


def _graded(span: Span) -> Iterator[Span]:
    first = (span.end - span.start) / span.steps
    ends = (span.start + first * np.append(0, _FIRST_SHARES.cumsum())).tolist()
    yield from (Span(*each, 1, span.contact) for each in pairwise(ends))
    if span.steps > 1:
        yield span._replace(start=ends[-1], steps=span.steps - 1)
