"""Term structures of rates, yields and volatilities."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from heapq import heappop, heappush
from itertools import pairwise

import numpy as np

from stopwise.arrays import Array, Value
from stopwise.market.clock import SAME_TIME, Clock, distinct
from stopwise.market.par_curves import bootstrapped
from stopwise.spec import Curve, ParCurve, invalid

_ROUNDING = 1e-12
"""Totals closer than this differ only by rounding."""


@dataclass(frozen=True)
class Accrual:
    """A quantity that accrues at a constant speed between pillars: -ln(discount factor), or total variance.

    The first and last speeds go on beyond the ends.
    """

    times: tuple[float, ...]
    totals: tuple[float, ...]

    def __call__(self, time: float) -> float:
        if len(self.times) == 2:
            return self.totals[1] / self.times[1] * time
        left, speed = self._piece(time)
        return self.totals[left] + speed * (time - self.times[left])

    def speed(self, time: float) -> float:
        """The forward rate or variance from this time on."""
        return self._piece(time)[1]

    def _piece(self, time: float) -> tuple[int, float]:
        left = min(max(bisect_right(self.times, time), 1), len(self.times) - 1) - 1
        return left, (self.totals[left + 1] - self.totals[left]) / (self.times[left + 1] - self.times[left])

    def at(self, times: Value) -> Array:
        """The totals at an array of times."""
        if len(self.times) == 2:
            return self.totals[1] / self.times[1] * times
        knots, totals, speeds = self._arrays
        piece = self.piece(times)
        return totals[piece] + speeds[piece] * (times - knots[piece])

    def piece(self, times: Value) -> Value:
        """For each time, the index of its speed."""
        return self._arrays[0][1:-1].searchsorted(times, "right")

    @property
    def speeds(self) -> Array:
        return self._arrays[2]

    @cached_property
    def _arrays(self) -> tuple[Array, Array, Array]:
        knots, totals = np.array(self.times), np.array(self.totals)
        return knots, totals, (totals[1:] - totals[:-1]) / (knots[1:] - knots[:-1])

    def between(self, start: float, end: float) -> float:
        return self(end) - self(start)

    @property
    def pillars(self) -> list[float]:
        """The times at which the speed changes."""
        if len(self.times) == 2:
            return []
        speeds = self.speeds.tolist()
        least = 1e-9 * max(map(abs, speeds))
        return [time for time, (a, b) in zip(self.times[1:-1], pairwise(speeds), strict=True) if abs(b - a) > least]

    @property
    def flat(self) -> bool:
        speed = self.totals[-1] / self.times[-1]
        return all(abs(total - speed * time) < _ROUNDING for time, total in zip(self.times, self.totals, strict=True))


ZERO = Accrual((0.0, 1.0), (0.0, 0.0))


def combined(*terms: tuple[float, Accrual]) -> Accrual:
    """The sum of curves, each times its weight."""
    times = distinct(time for _, curve in terms for time in curve.times)
    return Accrual(tuple(times), tuple(sum(weight * curve(time) for weight, curve in terms) for time in times))


def rate_curve(
    rate: float | Curve | ParCurve, clock: Clock, pointer: str, discounting: Accrual | None = None
) -> Accrual:
    """Log-linear in the discount factor. A curve that only projects rates is given the one that discounts."""
    if isinstance(rate, ParCurve):
        return Accrual(
            *bootstrapped(rate, clock, pointer, (discounting.times, discounting.totals) if discounting else None)
        )
    pillars = _pillars(rate, clock, pointer)
    return Accrual((0.0, *pillars), (0.0, *(value * time for time, value in pillars.items())))


def variance_curve(volatility: float | Curve, clock: Clock, pointer: str) -> Accrual:
    """Implied volatilities, interpolated linearly in total variance."""
    pillars = _pillars(volatility, clock, pointer)
    totals = [0.0]
    for index, (time, value) in enumerate(pillars.items()):
        if value < 0:
            raise invalid(f"{pointer}/values/{index}", "A volatility cannot be negative")
        if value**2 * time < totals[-1] * (1 - 1e-12):
            raise invalid(
                f"{pointer}/values/{index}",
                f"Total variance falls at pillar {index} (time {time:g}), from {totals[-1]:g} to {value**2 * time:g}",
            )
        totals.append(max(value**2 * time, totals[-1]))
    return Accrual((0.0, *pillars), tuple(totals))


def volatility_steps(volatility: float | Curve, clock: Clock, pointer: str) -> dict[float, float]:
    """Instantaneous volatilities, by the time up to which each holds. The last goes on."""
    steps = _pillars(volatility, clock, pointer)
    for index, value in enumerate(volatility.values if isinstance(volatility, Curve) else ()):
        if value < 0:
            raise invalid(f"{pointer}/values/{index}", "A volatility cannot be negative")
    return steps


def pillars_by_size(curves: list[Accrual], start: float, end: float) -> Iterator[tuple[float, float]]:
    """The pillars between two times, each with how far its curve would be off without it, given those before it.

    This is Douglas and Peucker's simplification of a line: the next pillar is the one furthest from its chord.
    """
    furthest: list[tuple[float, float, int, float, float]] = []

    def search(number: int, left: float, right: float) -> None:
        curve = curves[number]
        # The speed goes on unchanged past the last pillar.
        last = min(bisect_left(curve.times, right - SAME_TIME), len(curve.times) - 1)
        inside = slice(bisect_right(curve.times, left + SAME_TIME), last)
        if times := curve.times[inside]:
            errors = np.abs(np.interp(times, (left, right), (curve(left), curve(right))) - curve.totals[inside])
            heappush(furthest, (-float(errors.max()), times[errors.argmax()], number, left, right))

    for number in range(len(curves)):
        search(number, start, end)
    while furthest:
        error, time, number, left, right = heappop(furthest)
        if -error > _ROUNDING:
            yield time, -error
            search(number, left, time)
            search(number, time, right)


def _pillars(curve: float | Curve, clock: Clock, pointer: str) -> dict[float, float]:
    if not isinstance(curve, Curve):
        return {1.0: curve}
    if len(curve.values) != len(curve.times):
        raise invalid(pointer + "/values", f"There are {len(curve.values)} values for {len(curve.times)} times")
    after = -2 * SAME_TIME if len(curve.times) > 1 else 0.0  # a pillar today is allowed beside others, and is dropped
    times = clock.rising(curve.times, pointer + "/times", "Pillars must rise, and lie after today", after)
    return {time: value for time, value in zip(times, curve.values, strict=True) if time > 0}
