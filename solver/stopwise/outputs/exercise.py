"""What the exercise reports of all methods share: ties, the dates of a perpetual contract, and bands along a line."""

from collections.abc import Callable, Iterable
from itertools import pairwise

import numpy as np

from stopwise.arrays import Array, Value
from stopwise.contracts.script import Event
from stopwise.contracts.watching import checks
from stopwise.problem.deal import Deal
from stopwise.spec.result import Band

TIE = 3e-6
"""Amounts within this share of the payoff, or of the contract's scale, are equal: float32 keeps little more."""
UNENDED = 1e-3
"""A perpetual contract that outlives its report with a greater chance than this may never end."""
_PERPETUAL_LIFETIMES, _PERPETUAL_DATES = 10, 2000
"""A perpetual contract is followed for ten times 1 / rate years, or this many dates if that is sooner."""
_PASSES, _POINTS = 4, 65
"""Each pass narrows a region's edge to one of 64 gaps, so four leave 6e-8 of the first distance."""


def tie(deal: Deal, payoff: Value) -> Value:
    """The largest advantage that counts as none."""
    return TIE * np.maximum(np.abs(payoff), deal.scale * (payoff == 0))


def perpetual_dates(deal: Deal) -> int:
    """How many to report after today."""
    return min(int(_PERPETUAL_LIFETIMES * deal.lifetime / deal.horizon) + 1, _PERPETUAL_DATES)


def knock_outs(deal: Deal, time: float) -> tuple[tuple[Event, None], ...]:
    """The checks of the continuous barriers that are watched then, at which a region ends."""
    watched = [each for each in deal.script.barriers if each.stops and each.is_watched(time, time)]
    return tuple((event, None) for event in checks(watched, [time]) if event.stop_if)


def stretches(labels: Array) -> list[tuple[int, int]]:
    """The start and end of each run of equal labels."""
    return list(pairwise([0, *(np.flatnonzero(labels[1:] != labels[:-1]) + 1).tolist(), len(labels)]))


def bands(stops: Array, edge: Callable[[int], float]) -> list[Band]:
    """The runs of a line's points that stop. `edge` gives the level between a point and the one before."""
    return [
        Band(low=edge(start) if start else None, high=edge(end) if end < len(stops) else None)
        for start, end in stretches(stops)
        if stops[start]
    ]


def merged_bands(regions: Iterable[Band]) -> list[Band]:
    merged: list[Band] = []
    for band in sorted(regions, key=lambda each: -np.inf if each.low is None else each.low):
        if not merged or (merged[-1].high is not None and band.low is not None and band.low > merged[-1].high):
            merged.append(band)
        elif merged[-1].high is not None and (band.high is None or band.high > merged[-1].high):
            merged[-1] = Band(low=merged[-1].low, high=band.high)
    return merged


def between(axis: Array, index: int, share: float) -> float:
    """The level at a share of the way to a point from the one before."""
    return float(axis[index - 1] + share * (axis[index] - axis[index - 1]))


def crossing(advantage: Array, index: int) -> float:
    """The share of the way from the point before at which the advantage reaches zero."""
    before, after = advantage[index - 1], advantage[index]
    if before * after:
        return float(before / (before - after)) if before * after < 0 else 0.5
    # The advantage stays at zero on one side, so the crossing is found from the slope on the other.
    slope = np.gradient(advantage)[min(index + 1, len(advantage) - 1) if after else max(index - 2, 0)]
    return float(np.clip(1 - after / slope if after else -before / slope, 0, 1)) if slope else 0.5


def last_true(holds: Callable[[Array], Array], ends: Array) -> float:
    """The share of the way between two states, of which a condition holds at one, up to which it holds."""
    shares = np.array([0.0, 1.0])
    for _ in range(_PASSES):
        shares = np.linspace(shares[0], shares[1], _POINTS)
        held = holds(ends[:, :1] + (ends[:, 1:] - ends[:, :1]) * shares[:, None])
        change = int(np.diff(held).argmax())
        shares, at_first = shares[change : change + 2], held[change]
    return float(shares[0 if at_first else 1])


def agreeing(stops: Array, today: int, now: bool) -> Array:
    """Today's own decision is known better than the line's, so the nearest edge moves to agree with it."""
    agreed, others = stops.copy(), np.flatnonzero(stops == now)
    nearest = others[np.abs(others - today).argmin()] if len(others) else today
    agreed[min(nearest, today) : max(nearest, today) + 1] = now
    return agreed
