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
from stopwise.methods.grid.events.endings import HAIR
from stopwise.methods.grid.layout.lattice import Lattice
from stopwise.methods.grid.schemes.stepping import Pins
from stopwise.methods.grid.space.breakpoints import is_timed
from stopwise.methods.grid.space.interpolation import Lookup
from stopwise.methods.grid.space.state import Memory
from stopwise.problem.step import Step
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

    def hits(self, date: int, time: float) -> Hits:
        """At a time after the date."""
        memory, watched = self.layout.memories[date + 1], self.layout.watched[date]
        if self._are_timed(watched):
            return self._tabulate(time, memory, watched)
        return self.lattice.kept(("hits", memory, *map(id, watched)), self._tabulate, time, memory, watched)

    def pins(self, date: int, stages: Array) -> Pins:
        """For steps after the date whose stages are at these times."""
        memory, watched = self.layout.memories[date + 1], self.layout.watched[date]
        if self._are_timed(watched):
            return self._pins(date, stages)
        return self.lattice.kept(("pins", memory, *map(id, watched)), self._pins, date, stages[:1])

    def _are_timed(self, barriers: tuple[Barrier, ...]) -> bool:
        """Whether what a hit pays at a node changes with time."""
        paid = (each.pay.root for each in barriers if each.pay)
        return any(is_timed(root) or (root.random and not self.layout.frame.still) for root in paid)

    def _pins(self, date: int, stages: Array) -> Pins:
        first, *later = (self.hits(date, time) for time in stages.tolist())
        pins = Pins(first.pinned + 0.0, np.array([each.paid for each in (first, *later)], float), first.foreseen + 0.0)
        if not first.lookup:
            return pins
        weights, layers = first.lookup.weights * first.survival.reshape(-1, 1), self.layout.watched[date]
        return pins._replace(nodes=first.lookup.nodes, weights=weights, layers=sum(not each.stops for each in layers))

    def _tabulate(self, time: float, memory: Memory, watched: tuple[Barrier, ...]) -> Hits:
        """The barriers' own checks, a hair to each side of the nodes: one on a barrier is hit on one side alone."""
        lattice, frame, factors = self.lattice, self.layout.frame, self.lattice.model.factors
        instant = Instant(time, events=tuple((event, None) for event in checks(watched, [time])))
        step = Step.at(lattice.model, lattice.deal.script.sign, instant)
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


def _on_the_barrier(pinned: Array) -> Array:
    """Along the one axis: 1 on a barrier, since no one sees a jump past it coming, and -1/2 at the next node.

    The jumps' integral joins the nodes by lines, so that node takes back what the barrier's own spreads beyond it.
    """

    def beside(nodes: Array) -> Array:
        edged = np.pad(nodes, ((1, 1), (0, 0)), "edge")
        return np.asarray(edged[:-2] | edged[2:])

    on = pinned & beside(~pinned)
    return np.asarray(on - (pinned & ~on & beside(on)) / 2)
