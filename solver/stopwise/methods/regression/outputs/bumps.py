"""The moved markets that Greeks are differences between."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import sqrt

from stopwise.contracts.expressions.analysis import can_jump
from stopwise.market.shifts import TIME, Shift
from stopwise.models.capabilities import (
    DiscreteTime,
)
from stopwise.problem.deal import Deal

_SPOT_BUMP = 0.12
"""In standard deviations of the spot over the contract's life."""
_VOLATILITY_BUMP = 0.015
"""As a share of the volatility."""
_RATE_BUMP = 1e-3
"""For a life of a year; longer lives take less."""
_TIME_BUMP = 0.01
"""As a share of the life."""
_ACROSS_JUMPS = 6.0
"""Bumps are this many times larger where flows can jump: few samples would cross a jump under a small one."""


Weights = dict[Shift | None, float]
"""A finite difference, as the weight of each moved market. None is today's."""


@dataclass(frozen=True)
class Difference:
    """One Greek. A value is today's E V̂_1 plus the later residuals, and each part has its own finite difference.

    The first part is nearly all of it and cheap, so it can afford a more exact formula.
    """

    greek: str
    first_step: Weights
    residuals: Weights


def flows_jump(deal: Deal) -> bool:
    return any(can_jump(formula.root) for formula in deal.script.formulas())


def differences(deal: Deal) -> Iterator[Difference]:
    model, life = deal.model, deal.lifetime if deal.horizon > 0 else 1.0
    stretch = _ACROSS_JUMPS if flows_jump(deal) else 1.0
    soonest_event = min((time for time in deal.event_times if time > 0), default=life)
    # A barrier that is watched soon bends the price on the scale of that time.
    years = min(life, 1.0 if deal.style == "perpetual" else life, max(25 * soonest_event, life / 16))
    factors = model.risk_factors()
    spots = [factor for factor in factors if factor.greek == "delta"]
    for factor, deviation in zip(spots, model.deviations(years).tolist(), strict=False):
        spot = abs(factor.level)
        size = max(_SPOT_BUMP * deviation, 1e-4 * spot) or 1e-4
        bump = Shift(factor, min(size, 0.06 * spot) if model.positive else size)
        yield Difference("delta", _slope(bump * (1 / 3 if model.assets == stretch == 1 else 1)), _slope(bump))
        curvature = {bump: bump.size**-2, None: -2 * bump.size**-2, bump * -1: bump.size**-2}
        yield Difference("gamma", curvature, curvature)
    for factor in (factor for factor in factors if factor.greek == "vega"):
        bump = Shift(factor, stretch * _VOLATILITY_BUMP * factor.level or 1e-4)
        weights = _slope(bump) if factor.level else _one_sided(bump)
        yield Difference("vega", weights, weights)
    # However far it is stretched, the rate must not move the forwards by more than the spot's own bump.
    room = _SPOT_BUMP * sqrt(model.log_moments(life)[1].max(initial=0) / life) if model.positive else 0.0
    least = _RATE_BUMP / max(life, 1.0)
    rate = next(factor for factor in factors if factor.greek == "rho")
    for factor in [rate, *([] if model.assets else rate.buckets())]:
        weights = _slope(Shift(factor, min(stretch * least, max(room, least))))
        yield Difference(factor.greek, weights, weights)
    if not isinstance(model, DiscreteTime) and deal.style != "perpetual" and deal.horizon > 0:
        soonest = min(time for time in (*deal.event_times, *deal.dividend_times, *deal.decisions) if time > 0)
        back = Shift(TIME, -min(stretch * _TIME_BUMP * life, soonest / 2))
        yield Difference("theta", _one_sided(back * 0.5), {back: 1 / back.size, None: -1 / back.size})


def _slope(bump: Shift) -> Weights:
    return {bump: 0.5 / bump.size, bump * -1: -0.5 / bump.size}


def _one_sided(bump: Shift) -> Weights:
    return {None: -1.5 / bump.size, bump: 2 / bump.size, bump * 2: -0.5 / bump.size}
