"""The ways in which a contract can end early, other than its one exercise right."""

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from math import inf

from stopwise import spec
from stopwise.contracts.exercise import Rights, Window
from stopwise.contracts.expressions.tree import Formula
from stopwise.market.clock import SAME_TIME, Clock
from stopwise.market.curves import Accrual, rate_curve
from stopwise.spec import invalid

HOLDER, ISSUER = 1, -1
"""Each side's sign: a side maximises its sign times the flows to the holder."""


@dataclass(frozen=True, eq=False)
class Provision:
    """One side's right to end the contract, such as a call, a put or a conversion. Amounts are to the holder."""

    side: int
    windows: tuple[Window, ...]
    """In order and apart. A date is a window of no length."""
    payoff: Formula | None = None
    only_if: Formula | None = None
    """A condition on the market, without which the right is closed."""
    payments: Callable[[float], Sequence[tuple[float, float]]] | None = None
    """From the time of exercise to the known amounts that come on top of the payoff, each after its payment time."""
    notice: bool = False
    """Whether any of those is paid later than the exercise."""
    lapses: float = inf
    """At this time it is already closed, though a window may run up to it."""
    notices: Mapping[float, tuple[float, float]] = field(default_factory=dict)
    """Of a call after which the holder may still convert: when it is paid and how much, by the time of notice."""

    def is_open(self, time: float) -> bool:
        latest = bisect_right(self.windows, (time + SAME_TIME, inf)) - 1
        return latest >= 0 and time <= self.windows[latest][1] + SAME_TIME and time < self.lapses - SAME_TIME

    @property
    def continuous(self) -> bool:
        return any(last > first for first, last in self.windows)

    def formulas(self) -> list[Formula]:
        return [formula for formula in (self.payoff, self.only_if) if formula]


@dataclass(frozen=True)
class Counting:
    """A trigger that holds while `days` of the last `of` closes were at a level. The state's first rows hold those."""

    at_level: Formula
    days: int
    of: int
    closes: list[float]
    """From today on."""
    until: float
    """The last time of a call that it opens."""


@dataclass(frozen=True)
class Exit:
    """An end at a random time that is independent of the market, such as a default."""

    hazard: Accrual
    """The intensity, integrated from today: the chance of no exit by t is exp(-hazard(t))."""
    pay: Formula | None
    is_default: bool = False
    """Whether it is the default of the spots' issuer, at which they fall to 0."""


def windows_of(rights: Rights) -> tuple[Window, ...]:
    return rights.windows or tuple((time, time) for time in rights.decisions)


def hazard_curve(intensity: float | spec.Curve, clock: Clock, pointer: str) -> Accrual:
    """A curve gives the mean intensity up to each pillar, as a zero curve gives the mean rate."""
    hazard = rate_curve(intensity, clock, pointer)
    for time in hazard.times[:-1]:
        if hazard.speed(time) < -1e-12:
            raise invalid(pointer, f"An intensity cannot be negative, and from time {time:g} this one is")
    return hazard
