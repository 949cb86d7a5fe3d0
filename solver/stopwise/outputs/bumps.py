"""The moved markets that Greeks are differences between."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import sqrt
from typing import Any

from stopwise.deal import Deal
from stopwise.spec import Curve, Request

_SPOT_BUMP = 0.06
"""In standard deviations of the spot over the contract's life."""
_VOLATILITY_BUMP = 0.03
"""As a share of the volatility."""
_RATE_BUMP = 1e-3
"""For a life of a year; longer lives take less."""
_TIME_BUMP = 0.02
"""As a share of the life."""


@dataclass(frozen=True)
class Bump:
    """Moves one input: a field of the model, or the passing of `time`."""

    field: str
    index: int | None = None
    """The asset, factor or pillar; None moves all."""
    size: float = 0.0

    def applied(self, deal: Deal) -> Request:
        request = deal.request
        if self.field == "time":
            return request
        value = getattr(request.model, self.field)
        if self.field == "v0":
            value = (sqrt(value) + self.size) ** 2
        elif self.index is None:
            value = _shifted(value, self.size)
        elif self.field == "rate":
            value = value.model_copy(update={"values": _one_shifted(value.values, self.index, self.size)})
        else:
            count = deal.model.assets or deal.model.factors
            value = _one_shifted(value if isinstance(value, list) else [value] * count, self.index, self.size)
        contract = request.contract
        if self.field == "spot" and getattr(contract, "initial_spot", 0) is None:  # the terms stay as they were struck
            contract = contract.model_copy(update={"initial_spot": getattr(request.model, "spot")})  # noqa: B009
        return request.model_copy(
            update={"model": request.model.model_copy(update={self.field: value}), "contract": contract}
        )


@dataclass(frozen=True)
class Stencil:
    """Values at three points, in steps of `bump` from `first`, one of which is today's market."""

    greek: str
    bump: Bump
    first: int = -1

    @property
    def bumps(self) -> list[Bump | None]:
        steps = range(self.first, self.first + 3)
        return [Bump(self.bump.field, self.bump.index, step * self.bump.size) if step else None for step in steps]

    def derivatives(self, values: Any) -> tuple[Any, Any]:
        """The slope and curvature today of the parabola through the three values."""
        curvature = (values[0] - 2 * values[1] + values[2]) / self.bump.size**2
        return (values[2] - values[0]) / (2 * self.bump.size) - (self.first + 1) * self.bump.size * curvature, curvature


def stencils(deal: Deal) -> Iterator[Stencil]:
    given, model, life = deal.request.model, deal.model, max(deal.lifetime if deal.horizon > 0 else 1.0, 1e-6)
    count = model.assets or model.factors

    def place(field: str, index: int) -> int | None:
        return index if count > 1 or isinstance(getattr(given, field), list) else None

    if hasattr(given, "spot"):
        # A barrier that is watched soon bends the price on the scale of that time.
        soonest = min((time for time in deal.event_times if time > 0), default=life)
        years = min(life, 1.0 if deal.style == "perpetual" else life, max(50 * soonest, life / 16))
        for index, (spot, deviation) in enumerate(zip(model.start, model.deviations(years), strict=False)):
            size = max(_SPOT_BUMP * deviation, 1e-4 * abs(spot)) or 1e-4
            yield Stencil(
                "delta", Bump("spot", place("spot", index), float(min(size, 0.05 * spot) if model.positive else size))
            )
    if hasattr(given, "v0"):
        yield _vega(Bump("v0"), sqrt(given.v0))
    elif hasattr(given, "volatility"):
        for index in range(count):
            level = given.volatility[index] if isinstance(given.volatility, list) else given.volatility
            yield _vega(
                Bump("volatility", place("volatility", index)), level.values[0] if isinstance(level, Curve) else level
            )
    size = _RATE_BUMP / max(life, 1.0)
    yield Stencil("rho", Bump("rate", None, size))
    if not model.assets:
        pillars = range(len(given.rate.values)) if isinstance(given.rate, Curve) else ()
        yield from (Stencil("curve", Bump("rate", index, size)) for index in pillars)
    if model.continuous and deal.style != "perpetual" and deal.horizon > 0:
        soonest = min(time for time in (*deal.event_times, *model.drop_times, *deal.decisions) if time > 0)
        yield Stencil("theta", Bump("time", None, min(_TIME_BUMP * life, soonest / 2)), first=-2)


def _vega(bump: Bump, level: float) -> Stencil:
    return Stencil("vega", Bump(bump.field, bump.index, _VOLATILITY_BUMP * level or 1e-4), first=-1 if level else 0)


def _shifted(value: Any, size: float) -> Any:
    return (
        value.model_copy(update={"values": [each + size for each in value.values]})
        if isinstance(value, Curve)
        else value + size
    )


def _one_shifted(values: list[Any], index: int, size: float) -> list[Any]:
    return [_shifted(value, size) if place == index else value for place, value in enumerate(values)]
