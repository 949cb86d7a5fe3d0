"""What a contract is still worth once amounts are fixed or it has ended: lagged payments, and an entered swap.

Amounts are to the holder. One that is fixed is carried as a number of zero-coupon bonds, which then stays the same.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from stopwise.arrays import Array, Value, flat
from stopwise.contracts.expressions.evaluate import Scope
from stopwise.contracts.expressions.tree import Lag, SwapEntry
from stopwise.market.clock import SAME_TIME
from stopwise.models.capabilities import ShortRate
from stopwise.problem.deal import Deal
from stopwise.problem.game import by_formula, by_payments
from stopwise.problem.step import Step
from stopwise.problem.timeline import Instant


class Debts:
    """All that is owed at an exposure's `time` is counted in one bond, which matures with the last lagged payment."""

    def __init__(self, deal: Deal) -> None:
        self.deal, self.model, script = deal, deal.model, deal.script
        lagged = [(time, event.paid_at[time]) for event in script.events if event.paid_at for time in event.times]
        self._fixed, self._paid = np.reshape(lagged, (-1, 2)).T
        self._lag: Lag | None = next((each.value for each in script.payoff.root.walk() if each.op == "lag"), None)
        self._with_notice = [each for each in script.provisions if each.notice and each.payments]
        stops = [*deal.decisions[-1:], *(each.windows[-1][1] for each in self._with_notice if each.windows)]
        self.last_payment = max([0.0, *self._paid, *map(self.paid_by, stops)])
        self.span = cache(self._span)

    def _span(self, time: float) -> tuple[float, float]:
        """When the first of the events' payments that are owed then was fixed, or ∞; and when the bond matures."""
        owed = (self._fixed <= time + SAME_TIME) & (self._paid > time + SAME_TIME)
        return float(self._fixed[owed].min(initial=np.inf)), float(self._paid[owed].max(initial=time))

    def bond(self, now: float, time: float, state: Array) -> Value:
        return self.model.deferred(now, self.span(time)[1], state[: self.model.factors])

    def fixed(self, instant: Instant, time: float, state: Array) -> Value:
        """The bonds that the instant's events add, from the state before it."""
        events = [(each, paid) for each, paid in instant.events if not each.pay or (paid or 0) > time + SAME_TIME]
        if not any(each.pay for each, _ in events):
            return 0.0
        step = Step.at(self.model, 1, replace(instant, events=tuple(events)))
        return step.advance(state, (), strict=False).flows / self.bond(instant.time, time, state)

    def paid_by(self, now: float) -> float:
        """When all is paid that stopping now would fix."""
        if self._lag:
            return self._lag.paid_at(now)
        dues = (each.payments(now) for each in self._with_notice if each.payments and each.is_open(now))
        return max((paid for due in dues for paid, _ in due), default=now)

    def due_on_stopping(self, scope: Scope, side: int) -> Iterator[tuple[float, Value]]:
        """When each amount is paid, and its value now, if that side stops now by the right that is best for it."""
        now, script = scope.time, self.deal.script
        if not script.provisions:
            yield self.paid_by(now), scope.checked(script.payoff)
        elif rights := self.deal.open_provisions(now, side):
            worths = (by_formula(each, scope) + by_payments(each, self.model, now, scope.factors) for each in rights)
            best = np.argmax(np.broadcast_arrays(*worths), axis=0)
            for number, each in enumerate(rights):
                yield now, (best == number) * (scope.checked(each.payoff) if each.payoff else 0.0)
                for paid_at, amount in each.payments(now) if each.payments else ():
                    lag = self.model.deferred(now, paid_at, scope.factors) if each.notice else 1.0
                    yield paid_at, (best == number) * amount * lag

    def on_stopping(self, now: float, side: int, time: float, state: Array) -> Value:
        """The bonds that are added if that side stops now."""
        if self.paid_by(now) <= time + SAME_TIME:
            return 0.0
        due = self.due_on_stopping(self.deal.scope(now, state), side)
        return sum(value for paid_at, value in due if paid_at > time + SAME_TIME) / self.bond(now, time, state)


class Ledger:
    """What is owed along each path at each time of an exposure, in the bonds of `Debts`. Paths are flat arrays."""

    def __init__(self, debts: Debts, times: Iterable[float]) -> None:
        self._debts = debts
        self._bonds: dict[float, Value] = dict.fromkeys(times, 0.0)

    def fix(self, instant: Instant, state: Array, alive: Array) -> None:
        """Books the lagged payments that the instant's events fix, from the state before it."""
        for time in self._bonds if any(paid_at for _, paid_at in instant.events) else ():
            self._bonds[time] += np.where(alive, flat(self._debts.fixed(instant, time, state)), 0.0)

    def stop(self, now: float, side: int, state: Array, stops: Array) -> None:
        """Books what is paid later on the paths where that side stops now."""
        for time in self._bonds if self._debts.paid_by(now) > now else ():
            self._bonds[time] += np.where(stops, flat(self._debts.on_stopping(now, side, time, state)), 0.0)

    def close(self, time: float, state: Array) -> Value:
        """The value of what is owed at this time. Nothing more is booked for that time."""
        bonds = self._bonds.pop(time, 0.0)
        return bonds * flat(self._debts.bond(time, time, state)) if np.any(bonds) else 0.0


@dataclass(frozen=True)
class EnteredSwap:
    """The swap that an exercised swaption lives on as. An index is that of one of its dates."""

    model: ShortRate
    entry: SwapEntry

    @staticmethod
    def of(deal: Deal) -> "EnteredSwap | None":
        entry = next((each.value for each in deal.script.payoff.root.walk() if each.op == "swap"), None)
        return (
            EnteredSwap(deal.model, entry) if entry and entry.delivered and isinstance(deal.model, ShortRate) else None
        )

    @property
    def end(self) -> float:
        return float(self.entry.swap.dates[-1])

    def running(self, time: float) -> int | None:
        """The index on which the floating period that is under way then started."""
        swap = self.entry.swap
        under_way = (swap.dates <= time + SAME_TIME) & (time + SAME_TIME < swap.until) & (swap.dates >= 0)
        return int(under_way.argmax()) if under_way.any() else None

    def fixings(self, times: list[float]) -> dict[float, int]:
        """The indices of the periods that are under way at these times, by when each starts."""
        indices = sorted({index for index in map(self.running, times) if index is not None})
        return {float(self.entry.swap.dates[index]): index for index in indices}

    def fixed(self, index: int, factors: Array) -> Value:
        """The notional with its floating interest, which is paid at the end of the period that starts on this date."""
        swap, now = self.entry.swap, float(self.entry.swap.dates[index])
        opening = self.model.swap(now, swap, index, factors) - self._from(now, index + 1, factors)
        return opening / self.model.bond(now, swap.until[index], factors)

    def value(self, time: float, first: int, factors: Array) -> tuple[Value, Value]:
        """Of the swap that was entered on that index, without the `fixed` amount; and of each unit of that amount."""
        swap = self.entry.swap
        upcoming, running = bisect_right(swap.dates, time + SAME_TIME), self.running(time)
        if first >= upcoming:
            return self.model.swap(time, swap, first, factors), 0.0
        bond = 0.0 if running is None else self.model.bond(time, swap.until[running], factors)
        return self._from(time, upcoming, factors), bond

    def _from(self, time: float, index: int, factors: Array) -> Value:
        """All the flows from that date on."""
        swap = self.entry.swap
        paid = swap.paid[index] * self.model.bond(time, swap.dates[index], factors)
        return paid + self.model.swap(time, swap, index, factors)
