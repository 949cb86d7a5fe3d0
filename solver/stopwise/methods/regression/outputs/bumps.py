"""The moved markets that Greeks are differences between."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import sqrt
from typing import Any

from stopwise.contracts.expressions.analysis import can_jump
from stopwise.problem.deal import Deal
from stopwise.spec import Curve, Request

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


@dataclass(frozen=True)
class Bump:
    """Moves one input: a field of the model, or `time`, where a negative size is an earlier day."""

    field: str
    index: int | None
    """The asset, factor or pillar; None moves the field as a whole."""
    size: float

    def __mul__(self, factor: float) -> "Bump":
        return replace(self, size=factor * self.size)

    @property
    def changes_moves(self) -> bool:
        """Whether later values, as functions of the state, change too."""
        return self.field in ("rate", "volatility")

    def applied(self, deal: Deal) -> Request:
        request, changes = deal.request, dict[str, Any]()
        if self.field != "time":
            changes["model"] = request.model.model_copy(update={self.field: self._moved(deal)})
        if self.field == "spot" and getattr(request.contract, "initial_spot", 0) is None:  # the terms stay as struck
            changes["contract"] = request.contract.model_copy(
                update={"initial_spot": deal.model.spots(deal.model.start).tolist()}
            )
        changes["solver"] = request.solver.model_copy(update={"lookahead": 0})  # a refit must not choose afresh
        return request.model_copy(update=changes)

    def _moved(self, deal: Deal) -> Any:
        value = getattr(deal.request.model, self.field)
        if self.field == "v0":
            return (sqrt(value) + self.size) ** 2
        if self.index is None:
            return _shifted(value, self.size)
        if self.field == "rate":
            return value.model_copy(update={"values": _one_shifted(value.values, self.index, self.size)})
        each = value if isinstance(value, list) else [value] * (deal.model.assets or deal.model.factors)
        return _one_shifted(each, self.index, self.size)


Weights = dict[Bump | None, float]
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
    given, model, life = deal.request.model, deal.model, deal.lifetime if deal.horizon > 0 else 1.0
    stretch = _ACROSS_JUMPS if flows_jump(deal) else 1.0
    soonest_event = min((time for time in deal.event_times if time > 0), default=life)
    # A barrier that is watched soon bends the price on the scale of that time.
    years = min(life, 1.0 if deal.style == "perpetual" else life, max(25 * soonest_event, life / 16))
    for index, deviation in enumerate(model.deviations(years).tolist() if hasattr(given, "spot") else ()):
        spot = abs(float(model.start[index]))
        size = max(_SPOT_BUMP * deviation, 1e-4 * spot) or 1e-4
        bump = _bump(deal, "spot", index, min(size, 0.06 * spot) if model.positive else size)
        yield Difference("delta", _slope(bump * (1 / 3 if model.assets == stretch == 1 else 1)), _slope(bump))
        curvature = {bump: bump.size**-2, None: -2 * bump.size**-2, bump * -1: bump.size**-2}
        yield Difference("gamma", curvature, curvature)
    yield from (Difference("vega", weights, weights) for weights in _vegas(deal, stretch * _VOLATILITY_BUMP))
    # However far it is stretched, the rate must not move the forwards by more than the spot's own bump.
    room = _SPOT_BUMP * sqrt(model.log_moments(life)[1].max(initial=0) / life) if model.positive else 0.0
    parallel = Bump("rate", None, min(stretch * (least := _RATE_BUMP / max(life, 1.0)), max(room, least)))
    yield Difference("rho", _slope(parallel), _slope(parallel))
    if not model.assets:
        for pillar in range(len(given.rate.values)) if isinstance(given.rate, Curve) else [None]:
            yield Difference("curve", *[_slope(replace(parallel, index=pillar))] * 2)
    if model.continuous and deal.style != "perpetual" and deal.horizon > 0:
        soonest = min(time for time in (*deal.event_times, *model.dividend_times, *deal.decisions) if time > 0)
        back = Bump("time", None, -min(stretch * _TIME_BUMP * life, soonest / 2))
        yield Difference("theta", _one_sided(back * 0.5), {back: 1 / back.size, None: -1 / back.size})


def _vegas(deal: Deal, share: float) -> Iterator[Weights]:
    given = deal.request.model
    if hasattr(given, "v0"):
        levels, field = [sqrt(given.v0)], "v0"
    else:
        volatility, field = getattr(given, "volatility", []), "volatility"
        each = volatility if isinstance(volatility, list) else [volatility] * (deal.model.assets or deal.model.factors)
        levels = [level.values[0] if isinstance(level, Curve) else level for level in each]
    for index, level in enumerate(levels):
        bump = _bump(deal, field, index, share * level or 1e-4)
        yield _slope(bump) if level else _one_sided(bump)


def _bump(deal: Deal, field: str, index: int, size: float) -> Bump:
    several = (deal.model.assets or deal.model.factors) > 1 or isinstance(getattr(deal.request.model, field), list)
    return Bump(field, index if several else None, size)


def _slope(bump: Bump) -> Weights:
    return {bump: 0.5 / bump.size, bump * -1: -0.5 / bump.size}


def _one_sided(bump: Bump) -> Weights:
    return {None: -1.5 / bump.size, bump: 2 / bump.size, bump * 2: -0.5 / bump.size}


def _shifted(value: Any, size: float) -> Any:
    if isinstance(value, Curve):
        return value.model_copy(update={"values": [each + size for each in value.values]})
    return value + size


def _one_shifted(values: list[Any], index: int, size: float) -> list[Any]:
    return [_shifted(value, size) if place == index else value for place, value in enumerate(values)]
