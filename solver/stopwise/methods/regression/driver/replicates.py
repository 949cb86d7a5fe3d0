"""From replicates of the two bounds to an interval, for a stopping problem and an inventory alike."""

from math import inf, log, sqrt

import numpy as np

from stopwise.arrays import Array
from stopwise.methods.regression.driver.intervals import Bound, Bracket
from stopwise.methods.regression.driver.setup import Setup
from stopwise.problem.deal import Deal
from stopwise.spec import invalid

_STEADY_SPREAD = 0.9
"""Stopping when the interval looks narrow favours runs that underestimate their spread. So a spread may fall only to
this share of what the round before showed."""


def certified(deal: Deal, setup: Setup, bounds: Array, earlier: int, rounding: float, exposed: float) -> Bracket:
    """`bounds` is [replicate, lower or upper], of which the first `earlier` come from earlier rounds.

    `exposed` is the share of an amount at stake that one sample adds to its replicate.
    """
    if not np.isfinite(bounds).all():
        pinned = ", ".join(pinned_settings(deal))
        advice = f"free these settings: {pinned}" if pinned else "the contract's amounts are too extreme"
        raise invalid("/solver" if pinned else "/contract", f"The fitted values left floating point: {advice}")
    stake, level, confidence = setup.unseen.corridor, setup.unseen.level, deal.solver.confidence
    if exposed and not np.ptp(bounds[:, 0]):
        stake = max(stake, setup.magnitude if level is None else level)
    if stake == inf:
        raise invalid("/contract", "No sample meets a condition of this contract, and what it pays has no bound")
    unseen = stake * exposed * -log((1 - confidence) / 2) / len(bounds)  # by the rule of three
    floors = _STEADY_SPREAD * bounds[:earlier].std(0, ddof=1) if earlier else np.zeros(2)
    # A lattice places a jump to within one point. The errors at a band's two ends can cancel in nearly every replicate,
    # so the spread is at least that of one end's, which is uniform.
    floors = np.maximum(floors, setup.jump * exposed / sqrt(12))
    lower, upper = (Bound.of(bounds[:, end], confidence, floors[end], float(rounding + unseen)) for end in (0, 1))
    return Bracket(lower, upper)


def pinned_settings(deal: Deal) -> list[str]:
    """The settings given that can hold a fit back."""
    solver = deal.solver
    pinned = [name for name in ("paths", "truncation") if getattr(solver, name) is not None]
    pinned += ["basis"] * (solver.basis.type != "auto" or solver.basis.bound is not None)
    pinned += ["hedge"] * (solver.hedge is False) + ["lookahead"] * (solver.lookahead != "auto")
    pinned += ["regress_on"] * (solver.regress_on == "in_the_money")
    return pinned + ["iteration"] * (solver.iteration not in (None, "least_squares"))
