"""Exposure on successive grids, whose differences give its errors."""

from functools import partial
from math import exp, log2

import numpy as np
from scipy.optimize import brentq

from stopwise.arrays import Array
from stopwise.methods.grid.backward.reach import layout_of
from stopwise.methods.grid.backward.runs import Pause, Runs
from stopwise.methods.grid.layout.costs import fits, seconds
from stopwise.methods.grid.layout.lattice import Lattice
from stopwise.methods.grid.layout.layout import Layout
from stopwise.methods.grid.outputs.holdings import Follower, Parts
from stopwise.methods.grid.outputs.policy import PolicyInduction, Record
from stopwise.numerics.limits import Regularity, least_error
from stopwise.numerics.richardson import richardson
from stopwise.outputs.exposure import exposure_report
from stopwise.problem.deal import Deal
from stopwise.problem.observed import observed
from stopwise.spec import invalid
from stopwise.spec.result import Exposure

_AIM, _SMALL = 5e-3, 0.1
"""Grids get finer until each error is this share of its value, or of that share of the largest if that is more."""
_SECONDS = 0.003
"""Grids get finer than the price's only while a run nominally takes less than this."""
_MOST_BYTES = 100 << 20
"""Of the values and the contact that a forward pass reads."""
_LEAST_ERROR = 1e-7
"""As a share of the largest value: the mass beyond the grid's ends, and rounding."""


def advance_exposure(deal: Deal, priced: int, saved: bytes) -> Exposure | bytes:
    """One task's work: the exposure, or what the next task carries on from. `priced` is the price's finest level."""
    runs = Runs(deal, saved)
    try:
        return _refined(runs, priced)
    except Pause:
        return runs.save()


def _refined(runs: Runs, priced: int) -> Exposure:
    deal = observed(runs.deal)
    if not deal.times:
        return exposure_report(deal, np.zeros((0, 2)), np.zeros((0, 2)), np.zeros(0), np.zeros(0))
    layout, found = layout_of(deal), list[Array]()
    rough = layout.regularity is Regularity.ROUGH or any(date[-1].window for date in layout.dates)
    while fits(layout, level := len(found)) and _bytes(layout, level) < _MOST_BYTES:
        found.append(runs.kept(level, partial(_profile, runs, layout, level)))
        if level >= 2:
            means, errors = _limit(found, rough, layout.regularity)
            accurate = (errors <= _AIM * np.maximum(np.abs(means), _SMALL * np.abs(means).max())).all()
            if accurate or (level >= priced and seconds(layout, level + 1) > _SECONDS):
                break
    if len(found) < 2:
        raise invalid("/exposure", "On these dates the grids do not fit in memory: use fewer, or the regression")
    finest = range(len(found))[-3:]
    if deal.model.known_rates:
        quantiles = np.array([found[level][:, 3] for level in finest])
    else:
        plain = (runs.kept(("plain", level), partial(_profile, runs, layout, level, False)) for level in finest)
        quantiles = np.array([each[:, 3] for each in plain])
    # A quantile falls anywhere within a cell, so it errs as erratically as if mass were absorbed there.
    errors = _errors(quantiles, True, layout.regularity)
    return exposure_report(deal, *_limit(found, rough, layout.regularity), quantiles[-1], errors)


def _limit(found: list[Array], rough: bool, regularity: Regularity) -> tuple[Array, Array]:
    means = np.array(found)[..., :2]
    errors = _errors(means, rough, regularity) + found[-1][:, 2:3]
    # A part that is within its own error of 0 may be the grid's noise, which then hides as much of the other part.
    errors += np.where(np.abs(means[-1]) < errors, np.abs(means[-1]), 0.0)[:, ::-1]
    return means[-1] if rough else richardson(means[-2], means[-1], log2(regularity.gain)), errors


def _errors(values: Array, rough: bool, regularity: Regularity) -> Array:
    """Of the last of some grids' values [grid, ...]. They are `rough` where mass is absorbed at a node, and the
    boundary lies between two. Values that turn back from one grid to the next are rough too."""
    moves = np.diff(values, axis=0)
    erratic = rough | (np.ptp(np.sign(moves[-2:]), axis=0) > 1)
    errors = np.where(erratic, *(least_error(np.abs(moves), each) for each in (Regularity.ROUGH, Regularity.UNEVEN)))
    errors *= 2 if regularity is Regularity.CLOSE else 1  # such grids differ by half as much
    return errors + _LEAST_ERROR * np.abs(values[-1]).max()


def _profile(runs: Runs, layout: Layout, level: int, discounted: bool = True) -> Array:
    """By date: the discounted positive and negative exposure, a doubt of both, and the quantile. May pause.

    Under random rates the first three need mass that is `discounted`, and the last needs mass that is not.
    """
    if runs.kept("level", lambda: level) != level:  # one grid's record is kept at a time
        runs.forget("level")
        runs.forget("policy")
        runs.kept("level", lambda: level)
    policy = PolicyInduction(Lattice(layout, layout.deal, level), runs.kept("policy", Record))
    policy.solve(runs)
    with_quantile = not discounted or layout.deal.model.known_rates is not None
    follower = Follower(policy, discounted, partial(_summary, policy, with_quantile))
    follower.held = held = runs.kept("holdings", follower.begin)
    follower.follow(runs, held.law)
    runs.forget("holdings")
    return np.array(held.seen)


def _summary(policy: PolicyInduction, with_quantile: bool, time: float, parts: Parts) -> Array:
    chances, means, ranges, variances = parts
    if not time:  # today's law is one point, and its weights only interpolate
        chances, means, ranges, variances = np.array([[1.0], [chances @ means], [0.0], [0.0]])
    widths, discount = np.sqrt(ranges**2 + 12 * variances), exp(-policy.lattice.model.accrued_rate(time))
    positive, certain = (chances @ _positive_part(means, each) for each in (widths, ranges))
    negative = -chances @ _positive_part(-means, widths)
    assert policy.deal.exposure
    quantile = _quantile(chances, means, widths, policy.deal.exposure.quantile) if with_quantile else 0.0
    # What is owed is not really spread evenly, so half of what its variance adds is in doubt.
    return np.array([discount * positive, discount * negative, discount * abs(positive - certain) / 2, quantile])


def _positive_part(means: Array, widths: Array) -> Array:
    """Of values that are spread evenly over these widths."""
    return np.maximum(means, 0) + np.maximum(widths / 2 - np.abs(means), 0) ** 2 / (2 * widths + 1e-300)


def _quantile(chances: Array, means: Array, widths: Array, level: float) -> float:
    """The chance that is missing is that of a contract which has ended, and is worth 0."""
    kept = np.abs(chances) > 1e-12
    chances, means, widths = chances[kept], means[kept], widths[kept]
    lowest, ended, size = means - widths / 2, 1 - chances.sum(), np.max(np.abs(means) + widths, initial=0.0)
    if not size:
        return 0.0
    lowest, means, widths = lowest / size, means / size, widths / size
    steepness = 1 / (widths + 1e-14 * np.abs(means) + 1e-200)

    def excess(value: float) -> float:
        return float(chances @ np.clip((value - lowest) * steepness, 0, 1) + ended * (value >= 0) - level)

    typical = float(np.abs(chances) @ np.abs(means)) or 1.0
    at_zero = excess(-1e-12 * typical), excess(1e-12 * typical)
    if at_zero[0] <= 0 <= at_zero[1]:
        return 0.0
    found = -2.0 if at_zero[0] > 0 else 2.0
    if excess(found) * excess(0.0) < 0:  # otherwise the scheme's noise in the chances has hidden the last of them
        found = brentq(excess, 0.0, found, xtol=1e-9 * typical, maxiter=500, disp=False)
    return size * float(
        np.clip(found, means.min(initial=0.0), means.max(initial=0.0))
    )  # spreading must not change its sign


def _bytes(layout: Layout, level: int) -> float:
    windows = (steps for steps, date in zip(layout.steps, layout.dates, strict=False) if date[-1].window)
    looked_at = sum(map(layout.is_looked_at, range(len(layout.dates))))
    return layout.most_nodes(level) * (8 * looked_at + sum(windows) * layout.regularity.ratio**level)
