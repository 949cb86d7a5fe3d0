"""The law of a contract's value on the dates of its exposure, from one forward pass.

What is owed depends on the path, and not on the node alone. So each node carries three moments of it: the mass, the
mass times the bonds owed, and the mass times their square. Those give its mean there exactly, and its variance.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import exp
from typing import Any, NamedTuple

import numpy as np

from stopwise.arrays import Array, Value
from stopwise.market.clock import SAME_TIME
from stopwise.methods.grid.outputs.forward import Forward, Law, Passage, Span
from stopwise.methods.grid.outputs.policy import SIDES, PolicyInduction
from stopwise.methods.grid.space.interpolation import Lookup, LookupInParts, cell_ranges
from stopwise.problem.observed import Observed

_LEAST_MASS = 1e-12
"""The moments of a smaller mass are rounding."""


class Parts(NamedTuple):
    """A law in parts, each with its chance and its mean value, and spread evenly about that."""

    chances: Array
    means: Array
    ranges: Array
    """Of the value across the node's cell."""
    variances: Array
    """Of what is owed, given the node."""


@dataclass
class Holdings:
    """The contract's own mass has two more columns for each time in `owing`. Other arrays are [market node, moment]."""

    law: Law
    owing: list[float] = field(default_factory=list)
    ended: dict[float, Array] = field(default_factory=dict)
    """By the exposure's time: the mass that has ended, and is still owed something then."""
    swaps: dict[int, Array] = field(default_factory=dict)
    """By the date on which each is entered."""
    seen: list[Array] = field(default_factory=list)
    """What the caller keeps of each exposure date so far."""


class Follower(Forward):
    held: Holdings

    def __init__(self, policy: PolicyInduction, discounted: bool, summary: Callable[[float, Parts], Array]) -> None:
        super().__init__(policy, discounted)
        assert isinstance(policy.deal, Observed)
        self.deal, self.debts, self.swap, self.summary = policy.deal, policy.deal.debts, policy.deal.swap, summary
        self.fixings = self.swap.fixings(self.deal.times) if self.swap else {}
        self.outlived = bool(self.swap or self.debts.last_payment)
        """Whether a contract that has ended can be worth anything."""

    def begin(self) -> Holdings:
        self.held = Holdings(Law(np.ones((1, 1, 1))))
        self.across([self.passage(0, self.today()[0], None)._replace(mass=np.ones((1, 1)))])
        return self.held

    def through(self, span: Span) -> None:
        law, staying = self.held.law, exp(-self.hazard.between(span.start, span.end))
        absorbed = self.step(law, span)
        if self.outlived:  # on average, what stops in a span has half of it still to go
            middle, half = (span.start + span.end) / 2, None if absorbed is None else absorbed * (1 + staying) / 4
            self._stop_in_contact(middle, span.contact, half)
            if self.deal.model.known_rates is None:
                self.held.ended = {key: self.moved(span, each) for key, each in self.held.ended.items()}
                self.held.swaps = {key: self.moved(span, each) for key, each in self.held.swaps.items()}
            self._stop_in_contact(middle, span.contact, half)
            self._stop_in_contact(middle, None, law.mass * (1 - staying) if staying < 1 else None)
        law.mass *= staying

    def across(self, passages: list[Passage]) -> None:
        law, last = self.held.law, len(self.layout.dates) - 1
        instants = self.layout.dates[law.date]
        if self.outlived:
            passages = self._settled(passages)
        law.mass = self.landed(law.date, passages)
        if (swept := self.sweep(law)) and self.outlived:
            self._stop_in_contact(instants[0].time, *swept)
        self._fix_the_swaps(instants[0].time)
        time = instants[0].time + law.repeats * self.deal.horizon
        if law.date == last and self.deal.style == "perpetual":  # it is the first date again
            instants = self.layout.dates[0]
        times, seen = self.deal.times, self.held.seen
        while instants[-1].observed and len(seen) < len(times) and times[len(seen)] <= time + 3 * SAME_TIME:
            seen.append(self.summary(time, self._parts(times[len(seen)])))
        law.finished = len(seen) == len(times)

    def _settled(self, passages: list[Passage]) -> list[Passage]:
        """With the date's lagged payments in their moments. What ends on the date goes to `ended` or to `swaps`."""
        held, date, sign = self.held, self.held.law.date, self.deal.script.sign
        instants, upcoming, settled = self.layout.dates[date], self.deal.times[len(held.seen) :], []
        opened = [time for time in upcoming if self.debts.span(time)[0] <= instants[0].time + SAME_TIME]
        more, held.owing = len(opened) - len(held.owing), opened  # they open in order, as they close
        for passage in passages:
            mass, state = np.hstack([passage.mass, np.zeros((len(passage.mass), 2 * more))]), passage.outcome.start
            for place, instant in enumerate(instants):
                for column, time in enumerate(held.owing if instant.events else ()):
                    moments = _added(mass[:, _columns(column)], self.debts.fixed(instant, time, state))
                    mass[:, _columns(column)] = moments
                own, _, either = passage.stopped[place]
                knocked_out = passage.reaching[place] - either - passage.reaching[place + 1]
                for side, share in ((sign, own), (-sign, either - own), (0, knocked_out)):
                    if share.any():
                        ending = mass * share[:, None]
                        self._stop(instant.time + instant.nudge, side, ending, state, passage.outcome.lookup)
            settled.append(passage._replace(mass=mass))
        return settled

    def _stop_in_contact(self, now: float, contact: Array | None, mass: Array | None) -> None:
        """Mass that is in no contact ends with no decision."""
        if mass is None:
            return
        sign, state = self.deal.script.sign, self.lattice.state(now, self.layout.memories[self.held.law.date + 1])
        sides = (
            np.zeros(mass.shape[:2])
            if contact is None
            else np.select([contact & each > 0 for each in SIDES], [sign, -sign])
        )
        for side in np.unique(sides).astype(int).tolist():
            self._stop(now, side, (mass * (sides == side)[..., None]).reshape(sides.size, -1), state, None)

    def _stop(self, now: float, side: int, mass: Array, state: Array, lookup: Lookup | LookupInParts | None) -> None:
        """Of points [point, column] in this state, which `lookup` finds among the nodes. With side 0, no one chose."""
        held, (size, lines) = self.held, self.shape_after(self.held.law.date)

        def add(ledger: dict[Any, Array], key: float, moments: Array) -> None:
            at_nodes = lookup.scatter(np.ascontiguousarray(moments), size * lines) if lookup else moments
            ledger[key] = ledger.get(key, 0.0) + at_nodes.reshape(size, -1, 3).sum(1)

        fresh = mass[:, :1] * [1, 0, 0]
        if self.swap and side and (first := self.swap.entry.first_date(now)) is not None:
            add(held.swaps, first, fresh)
        paid_by = self.debts.paid_by(now) if side else now
        for time in self.deal.times[len(held.seen) :]:
            if time not in held.owing and time >= paid_by:
                break
            moments = mass[:, _columns(held.owing.index(time))] if time in held.owing else fresh
            moments = _added(moments, self.debts.on_stopping(now, side, time, state) if side else 0.0)
            add(held.ended, time, moments * (moments[:, 2:] != 0))

    def _fix_the_swaps(self, now: float) -> None:
        """The swaps that have started all have the same flows ahead, so they become one."""
        index, swaps = (
            next((each for time, each in self.fixings.items() if abs(time - now) <= SAME_TIME), -1),
            self.held.swaps,
        )
        if self.swap and (started := [swaps.pop(first) for first in list(swaps) if first <= index]):
            swaps[index] = _added(np.sum(started, axis=0) * [1, 0, 0], self.swap.fixed(index, self._factors(now)))

    def _parts(self, time: float) -> Parts:
        """Closes that time's accounts."""
        held, law = self.held, self.held.law
        now, (size, lines) = self.layout.dates[law.date][0].time, law.mass.shape[:2]
        values = self.deal.script.sign * self.record.after[law.date].ravel()
        if not self.outlived:
            return Parts(law.mass.ravel(), values, self._ranges(values), np.zeros(len(values)))
        factors, moments = self._factors(now), law.mass[..., :1] * [1, 0, 0]
        bond = np.ravel(self.debts.bond(now, time, factors)) + np.zeros(size)
        if time in held.owing:
            moments, law.mass = law.mass[..., :3], np.ascontiguousarray(np.delete(law.mass, [1, 2], axis=2))
            held.owing.remove(time)
        found = [self._part(moments.reshape(-1, 3), values, bond.repeat(lines))]
        if time in held.ended:
            found.append(self._part(held.ended.pop(time), np.zeros(size), bond))
        for first, entered in held.swaps.items():
            assert self.swap
            found.append(self._part(entered, *map(np.ravel, self.swap.value(now, first, factors))))
        return Parts(*map(np.concatenate, zip(*found, strict=True)))

    def _part(self, moments: Array, values: Array, bond: Array) -> Parts:
        chances = moments[:, 0]
        owed, square = (np.where(np.abs(chances) > _LEAST_MASS, each / chances, 0.0) for each in moments.T[1:])
        # A neighbour with next to no mass shows nothing of what would be owed there.
        ranges = (
            self._ranges(np.where(np.abs(chances) > _LEAST_MASS, values + owed * bond, np.nan))
            if self.swap
            else self._ranges(values)
        )
        return Parts(chances, values + owed * bond, ranges, np.maximum(square - owed**2, 0) * bond**2)

    def _ranges(self, values: Array) -> Array:
        return cell_ranges(values, np.array(self.lattice.shape)) * (not self.layout.frame.certain.all())

    def _factors(self, now: float) -> Array:
        return self.lattice.frame.factors(self.lattice.model, now, self.lattice.points)[..., None]


def _columns(account: int) -> list[int]:
    return [0, 2 * account + 1, 2 * account + 2]


def _added(moments: Array, bonds: Value) -> Array:
    """The moments [point, 3] once so many more bonds are owed at each point."""
    (mass, first, second), more = moments.T, np.nan_to_num(np.ravel(bonds), posinf=0, neginf=0)
    return np.stack([mass, first + more * mass, second + 2 * more * first + more**2 * mass], axis=1)
