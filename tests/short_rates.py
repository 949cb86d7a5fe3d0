"""Induction in the short rate under one Hull-White model on a flat curve. Nothing here uses the solver."""

from itertools import pairwise

import numpy as np

from tests import games

RATE, SPEED, VOLATILITY = 0.035, 0.05, 0.012
MODEL = {"type": "hull_white", "rate": RATE, "mean_reversion": SPEED, "volatility": VOLATILITY}
X = np.linspace(-0.25, 0.25, 2**14 + 1)[:-1]
"""The short rate less today's forward rate."""


def variance(years):
    return VOLATILITY**2 * -np.expm1(-2 * SPEED * years) / (2 * SPEED)


def zero(time, years, x=X):
    duration = -np.expm1(-SPEED * years) / SPEED
    return np.exp(-RATE * years - duration * x - duration**2 * variance(time) / 2)


def swap_rate(time, years, x=X):
    return (1 - zero(time, years, x)) / sum(zero(time, each, x) for each in range(1, years + 1))


def below(time, level):
    """The share of each node's cell in which the swap rate is below the level."""
    return np.clip((np.interp(level, swap_rate(time, 5), X) - X) / (X[1] - X[0]) + 0.5, 0, 1)


def back(values, start, end):
    duration = -np.expm1(-SPEED * (end - start)) / SPEED
    means = np.exp(-SPEED * (end - start)) * (X + duration * variance(start))
    return zero(start, end - start) * np.interp(means, X, games._blurred(values, X[1] - X[0], 0, variance(end - start)))


def induction(schedule, rate, dates=None, level=None, calls=(), puts=()):
    """A coupon is its rate at the period's start, times the value then of the share of its dates in the range."""
    values = np.full(len(X), 100.0)
    for start, end in reversed(list(pairwise(schedule))):
        share = zero(start, end - start)
        if dates is not None:
            inside = [time for time in dates if start + 1e-9 < time <= end + 1e-9]
            share = np.mean([back(below(time, level) * zero(time, end - time), start, time) for time in inside], axis=0)
        values = back(values, start, end) + 100 * (end - start) * rate(start) * share
        values = np.minimum(values, 100) if start in calls else values
        values = np.maximum(values, 99) if start in puts else values
    return values[len(X) // 2]
