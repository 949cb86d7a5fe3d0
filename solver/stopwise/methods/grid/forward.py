"""Kolmogorov's forward equation on a grid: the chance that the contract is alive at each node, under its policy.

It is the transpose of the backward induction. Mass moves by the transposed generator, is absorbed where there is
contact, and on a date is scattered by the weights that values were gathered with.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from math import ceil, exp
from typing import NamedTuple

import numpy as np

from stopwise.arrays import Array
from stopwise.market.curves import ZERO
from stopwise.methods.grid.dates import Outcome
from stopwise.methods.grid.generator import Generator
from stopwise.methods.grid.induction import PIECE
from stopwise.methods.grid.policy import SIDES, Policy
from stopwise.methods.grid.stepping import Obstacles, Solution, diffuse, diffuse_between
from stopwise.methods.grid.tridiagonal import FREE, ON_LOWER

_FIRST_SHARES = np.array([1, 1, 2, 4, 8]) / 16
"""Today's law is one point, so the first step is taken in parts that double."""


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


class Forward:
    """With `discounted`, mass decays at the random part of the short rate. The known part is left to the caller."""

    def __init__(self, policy: Policy, discounted: bool = False) -> None:
        self.policy, self.lattice, self.layout, self.record = policy, policy.lattice, policy.layout, policy.record
        self.discounted, self.hazard = discounted, leaving.hazard if (leaving := policy.deal.script.exit) else ZERO
        self._transposed: tuple[Generator, Generator] | None = None
        self._passages: dict[int, list[Passage]] = {}

    def today(self) -> tuple[Outcome, Array]:
        """Today's one point; and its weights [market node, line, 1] among the nodes, if it outlives today's events."""
        start = np.append(self.lattice.model.start, self.policy.deal.script.opening)[:, None, None]
        stages, state = self.policy.dates.stages(0, start)
        lookup, after = self.lattice.interpolation(0.0, state, self.layout.memories[1]), self.record.after[0]
        mass = lookup.scatter(np.ones((1, 1)) * stages[0].survival, after.size)
        return Outcome(stages, lookup, start), mass.reshape(*after.shape, 1)

    def spans(self, date: int, graded: bool) -> list[Span]:
        """To the next date. In a window, each step's contact holds for the times that are nearest to that step."""
        lattice, steps = self.lattice, self.lattice.steps(date)
        if self.layout.dates[date][-1].window:
            times = self.policy.times(date, range(steps, -1, -1))
            ends = [times[0], *(sum(step) / 2 for step in pairwise(times[:-1])), times[-1]]
            contacts = (self.record.contact[date, step] for step in range(steps, 0, -1))
            spans = [Span(*each, 1, contact) for each, contact in zip(pairwise(ends), contacts, strict=True)]
        else:
            most = max(PIECE // self.record.after[date].size, 1) if lattice.stepwise else 1
            taken = [*range(steps, 0, -most), 0]
            ends = self.policy.times(date, taken)
            spans = [Span(*each, a - b) for each, (a, b) in zip(pairwise(ends), pairwise(taken), strict=True)]
        return [*_graded(spans[0]), *spans[1:]] if graded else spans

    def generator(self, span: Span) -> Generator:
        given = self.lattice.generator(span.start, span.end)
        if not self._transposed or self._transposed[0] is not given:
            self._transposed = given, given.transposed(self.discounted)
        return self._transposed[1]

    def moved(self, span: Span, mass: Array) -> Array:
        """With nothing to end it. May overwrite the mass."""
        lines = mass.reshape(len(mass), -1)
        return diffuse(self.generator(span), lines, span.end - span.start, span.steps).reshape(mass.shape)

    def step(self, law: Law, span: Span) -> None:
        """Through the span. A random exit takes its share from every node."""
        if span.contact is None or not span.contact.any():
            law.mass, law.force = self.moved(span, law.mass), None
        else:
            shape, touching = law.mass.shape, (span.contact != FREE).repeat(law.mass.shape[2], axis=1)
            upper = np.where(touching, 0.0, np.inf)[None]
            force = None if law.force is None or law.force.shape != touching.shape else law.force * touching
            start = Solution(law.mass.reshape(touching.shape) * ~touching, touching * np.int8(ON_LOWER), force)
            years = np.array([span.end - span.start])
            found = diffuse_between(self.generator(span), start, years, np.zeros(1), Obstacles(-upper, upper))
            law.mass, law.force = found.values.reshape(shape), found.force
        if self.hazard is not ZERO:
            law.mass *= exp(-self.hazard.between(span.start, span.end))

    def sweep(self, law: Law) -> Array:
        """Takes away the mass that a date has left in contact, and returns each side's."""
        if not self.layout.dates[law.date][-1].window:
            return np.zeros(2)
        contact = self.record.contact[law.date, self.lattice.steps(law.date)]
        swept = by_side(contact, law.mass[..., 0])
        law.mass = law.mass * (contact == FREE)[..., None]
        return swept

    def passages(self, date: int, mass: Array) -> list[Passage]:
        """Of the nodes, and of the samples that stand in for the cells which a jump cuts."""
        (at_nodes, cut), mass = self.policy.dates.table(date), mass.reshape(-1, mass.shape[2])
        if date not in self._passages:  # a perpetual contract comes back to its one date
            outcomes = [(at_nodes, None), *([(cut.outcome, cut.nodes.repeat(cut.weights.shape[1]))] if cut else [])]
            self._passages = {date: [self._passage(date, *each) for each in outcomes]}
        whole, *sampled = self._passages[date]
        if not cut:
            return [whole._replace(mass=mass)]
        samples, mass = sampled[0]._replace(mass=mass[sampled[0].nodes] * cut.weights.reshape(-1, 1)), mass.copy()
        mass[cut.nodes] = 0
        return [whole._replace(mass=mass), samples]

    def _passage(self, date: int, outcome: Outcome, nodes: Array | None) -> Passage:
        values = self.record.after[date].reshape(-1, 1)
        values = outcome.lookup(values) if outcome.lookup else values
        shape = np.array(self.lattice.shape) if nodes is None and not self.layout.frame.certain.all() else None
        stopped = np.zeros((len(outcome.stages), 3, len(values)))
        reaching = np.ones((len(outcome.stages) + 1, len(values)))
        for place, choice in enumerate(self.policy.choices(date, outcome.stages, values)):
            alive = reaching[place] * np.ravel(outcome.stages[place].survival)
            stopped[place] = alive * choice.shares(shape) if choice else 0.0
            reaching[place + 1] = alive - stopped[place, -1]
        return Passage(outcome, nodes, values, stopped, reaching)

    def landed(self, date: int, passages: list[Passage]) -> Array:
        """The mass that outlives the date."""
        after, parts = self.record.after[date], []
        for each in passages:
            left, lookup = each.mass * each.reaching[-1][:, None], each.outcome.lookup
            parts.append(lookup.scatter(left, after.size) if lookup else left)
        return np.reshape(sum(parts), (*after.shape, -1))


def by_side(contact: Array, amounts: Array) -> Array:
    """Their sums where each side stops."""
    return np.array([amounts[contact & side > 0].sum() for side in SIDES])


def free_spans(start: float, end: float, steps: float) -> list[Span]:
    return [Span(*each) for each in pairwise(np.linspace(start, end, ceil(steps) + 1).tolist())]


def _graded(span: Span) -> Iterator[Span]:
    first = (span.end - span.start) / span.steps
    ends = (span.start + first * np.append(0, _FIRST_SHARES.cumsum())).tolist()
    yield from (Span(*each, 1, span.contact) for each in pairwise(ends))
    if span.steps > 1:
        yield span._replace(start=ends[-1], steps=span.steps - 1)
