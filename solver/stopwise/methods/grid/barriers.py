"""Continuous barriers on a grid: a Dirichlet condition on the nodes that lie on one, or beyond it.

The value there is what the hit pays, plus that of the same node with the state as the hit sets it. It enters the steps
as two obstacles that are equal.
"""

from math import prod
from typing import NamedTuple

import numpy as np

from stopwise.arrays import Array
from stopwise.contracts.barriers import Barrier
from stopwise.contracts.watching import checks
from stopwise.methods.grid.breakpoints import is_timed
from stopwise.methods.grid.endings import HAIR
from stopwise.methods.grid.generator import Generator
from stopwise.methods.grid.interpolation import Lookup
from stopwise.methods.grid.lattice import Lattice
from stopwise.methods.grid.state import Memory
from stopwise.methods.grid.stepping import Obstacles, Solution, diffuse_between, stage_shares
from stopwise.methods.grid.tridiagonal import FREE, ON_LOWER
from stopwise.problem.step import Leg, Step
from stopwise.problem.timeline import Instant


class Hits(NamedTuple):
    """Arrays are [market node, line]."""

    pinned: Array
    foreseen: Array
    """The share of the gain from exercising in the instant before the hit that each node gets."""
    paid: Array
    survival: Array
    lookup: Lookup | None
    """Of the nodes that the hits lead to; None if they all end the contract."""

    def after(self, values: Array) -> Array:
        """What the contract is worth just after a hit."""
        if not self.lookup:
            return self.paid
        return self.paid + self.survival * self.lookup(values.reshape(-1, 1)).reshape(values.shape)


class Barriers:
    def __init__(self, lattice: Lattice) -> None:
        self.lattice, self.layout = lattice, lattice.layout
        self._kept: tuple[Memory, tuple[Barrier, ...], Hits] | None = None

    def hits(self, date: int, time: float) -> Hits:
        """At a time after the date."""
        memory, watched = self.layout.memories[date + 1], self.layout.watched[date]
        timed = any(each.pay and is_timed(each.pay.root) for each in watched)
        if timed or not self._kept or self._kept[0] is not memory or self._kept[1] != watched:
            self._kept = memory, watched, self._tabulate(time, memory, watched)
        return self._kept[2]

    def diffuse(
        self,
        date: int,
        generator: Generator,
        start: Solution,
        times: list[float],
        rates: Array,
        obstacles: Obstacles,
        sources: Array | None,
    ) -> Solution:
        """As `diffuse_between` does, through falling times after the date."""
        watched, shares, hits = self.layout.watched[date], stage_shares(generator), self.hits(date, times[0])
        values = np.where(hits.pinned, _pinned(hits, start.values, obstacles, 0), start.values)
        exercising = self.layout.dates[date][-1].window
        contact = np.where(
            hits.pinned, ON_LOWER, start.contact if exercising and start.contact is not None else FREE
        ).astype(np.int8)
        solution, years = Solution(values, contact, start.force if exercising else None), -np.diff(times)
        layers = sum(not each.stops for each in watched)
        if not layers and len(obstacles.lower) == 1 and hits is self.hits(date, times[-1]):  # nothing changes
            between = _between([hits], [values], obstacles, [0])
            return _released(diffuse_between(generator, solution, years, rates, between, sources, hits.pinned), hits)
        for step, length in enumerate(years):
            stages, here = [self.hits(date, times[step] - share * length) for share in shares], slice(step, step + 1)
            source, stepped = None if sources is None else sources[here], solution
            # A layer is bounded by the one that its hit leads to, so each pass settles one more of them.
            for _ in range(1 + layers):
                guesses = [solution.values + share * (stepped.values - solution.values) for share in shares]
                between = _between(stages, guesses, obstacles, [2 * step, 2 * step + 1])
                fresh = Solution(solution.values.copy(), stepped.contact, solution.force)
                stepped = diffuse_between(generator, fresh, years[here], rates[here], between, source, hits.pinned)
            solution = stepped
        return _released(solution, hits)

    def _tabulate(self, time: float, memory: Memory, watched: tuple[Barrier, ...]) -> Hits:
        """The barriers' own checks, a hair to each side of the nodes: one on a barrier is hit on one side alone."""
        lattice, frame, factors = self.lattice, self.layout.frame, self.lattice.model.factors
        instant = Instant(time, events=tuple((event, None) for event in checks(watched, [time])))
        step = Step(lattice.model, lattice.deal.script.sign, (Leg(None, 0.0, instant),))
        sides = [
            lattice.state(time, memory, lattice.points + way * HAIR * frame.deviations[:, None]) for way in (1, -1)
        ]
        first = step.advance(sides[0], ())
        second = step.advance(np.concatenate([sides[1][:factors], first.state[factors:]]), ())

        def table(values: Array) -> Array:
            return np.broadcast_to(values, sides[0].shape[1:]).reshape(lattice.size, -1)

        survival, changed = table(first.survival * second.survival), (second.state != sides[1])[factors:].any(0)
        pinned, lookup = (survival == 0) | table(changed), None
        if changed.any():
            lookup = lattice.lookup(second.state, memory, np.arange(lattice.size).repeat(prod(pinned.shape[1:])))
        # Without jumps no path gets past a barrier, and the nodes there only have to continue the value smoothly.
        foreseen = _on_the_barrier(pinned) if lattice.model.jumps else pinned
        return Hits(pinned, foreseen, table(first.flows + first.survival * second.flows), survival, lookup)


def _pinned(hits: Hits, values: Array, obstacles: Obstacles, stage: int) -> Array:
    after, (lower, upper) = hits.after(values), (each[stage % len(each)] for each in obstacles[:2])
    return np.asarray(after + hits.foreseen * (np.maximum(lower, np.minimum(upper, after)) - after))


def _on_the_barrier(pinned: Array) -> Array:
    """Along the one axis: 1 on a barrier, since no one sees a jump past it coming, and -1/2 at the next node.

    The jumps' integral joins the nodes by lines, so that node takes back what the barrier's own spreads beyond it.
    """

    def beside(nodes: Array) -> Array:
        edged = np.pad(nodes, ((1, 1), (0, 0)), "edge")
        return np.asarray(edged[:-2] | edged[2:])

    on = pinned & beside(~pinned)
    return np.asarray(on - (pinned & ~on & beside(on)) / 2)


def _between(stages: list[Hits], values: list[Array], obstacles: Obstacles, numbers: list[int]) -> Obstacles:
    """The obstacles at the stages with these numbers, with both at the boundary values on the pinned nodes."""
    boundary = np.array([*map(_pinned, stages, values, [obstacles] * len(stages), numbers)])
    lower, upper = (np.where(stages[0].pinned, boundary, each.take(numbers, 0, mode="wrap")) for each in obstacles[:2])
    return Obstacles(lower, upper)


def _released(solution: Solution, hits: Hits) -> Solution:
    """With no contact and no force at the pinned nodes, since earlier they may be free."""
    return Solution(solution.values, *(None if each is None else each * ~hits.pinned for each in solution[1:]))
