"""How a scenario moves one asset or currency, and a ladder's rung a whole model, by the shifts of a Greek's bump."""

from collections.abc import Mapping
from dataclasses import replace
from math import sqrt
from typing import Any

import numpy as np

from stopwise.market.clock import SAME_TIME, Clock
from stopwise.market.curves import rate_curve, variance_curve, volatility_steps
from stopwise.market.forward import AssetForward, Drop
from stopwise.market.shifts import RiskFactor, Shift, quotes_factor, whole_fields
from stopwise.spec import Curve, ParCurve, Request, Surface, invalid, parse
from stopwise.spec.cubes import SwaptionCube
from stopwise.spec.markets import Currency, FactorMove, Scenario, ShiftCurve
from stopwise.spec.models import ModelSpec

MOVED_FIELDS = "spot", "volatility", "rate", "dividend_yield"
"""The fields of a scenario, each of which gives moves by the name of a factor."""
FactorMoves = Mapping[tuple[str, str], FactorMove]
"""By a scenario's field, and the name of the factor."""


def moves_of(scenario: Scenario) -> FactorMoves:
    return {(kind, name): move for kind in MOVED_FIELDS for name, move in getattr(scenario, kind).items()}


def moved_asset(asset: Any, kind: str, move: FactorMove, clock: Clock, sticky_at_rate: Any = None) -> Any:
    """Given its currency's rate, a surface keeps each strike's implied volatility as the spot moves."""
    if kind != "spot":
        return _moved(asset, "v0" if kind == "volatility" and asset.type == "heston" else kind, move, clock)
    moved = _scaled(asset, "forwards" if asset.type == "forward_curve" else "spot", move)
    if sticky_at_rate is None or asset.type != "local_volatility":
        return moved
    quoted_at = moved.volatility.spot
    strikes = _strikes(asset, quoted_at, sticky_at_rate, clock)
    requoted_at = moved.spot * (quoted_at / asset.spot)
    changes = {"strikes": strikes, "moneyness": None, "forward_moneyness": None, "spot": requoted_at}
    return moved.model_copy(update={"volatility": moved.volatility.model_copy(update=changes)})


def moved_currency(currency: Currency, of_pair: bool, kind: str, move: FactorMove, clock: Clock) -> Currency:
    if of_pair:
        fx = _scaled(currency.fx, kind, move) if kind == "spot" else _moved(currency.fx, kind, move, clock)
        return currency.model_copy(update={"fx": fx})
    moved: Currency = _moved(
        currency, "swaptions" if kind == "volatility" and currency.swaptions else kind, move, clock
    )
    if kind == "rate" and currency.forward_rate is not None:
        by_time = isinstance(move, list) and ShiftCurve(
            times=[x.pillar or 0.0 for x in pillars(currency, kind)], values=move
        )
        moved = _moved(moved, "forward_rate", by_time or move, clock)
    return moved


def on_its_rung(request: Request, factors: list[RiskFactor], has_spots: bool) -> ModelSpec:
    """The model's inputs on a ladder's rung, validated like any others. A trade on rates alone has no spot to move."""
    assert request.rung
    inputs, spot, volatility = request.model, request.rung.spot_shift, request.rung.volatility_shift
    for greek, name, size in (("delta", "spot", spot if has_spots else 0), ("vega", "volatility", volatility)):
        moved = whole_fields(factor for factor in factors if factor.greek.replace("forward_deltas", "delta") == greek)
        if size and not moved:
            raise invalid("/model/type", f"A `{request.model.type}` model has no {name} for a ladder to shift")
        if size and request.solve and any(list(each.path) == request.solve.keys[: len(each.path)] for each in moved):
            raise invalid("/solve/for", f"A ladder cannot shift the {name} that is being solved for")
        for factor in moved if size else ():
            inputs = Shift(factor, size, relative=greek == "delta").applied(inputs)
    return inputs if inputs is request.model else parse(Request, dict(request) | {"model": inputs.model_dump()}).model


def pillars(owner: Any, field: str) -> list[RiskFactor]:
    """A factor for each pillar of a curve, expiry of a surface or cube, or quote of a swaption. None for one number."""
    value = getattr(owner, field)
    if isinstance(value, Surface):
        value = Curve.model_construct(times=value.times, values=[0.0] * len(value.times))
    whole = quotes_factor(value) if field == "swaptions" else _factor(field)
    if isinstance(value, SwaptionCube):
        whole = replace(whole, values_at=(value.kind,))
        value = Curve.model_construct(times=value.expiries, values=[0.0] * len(value.expiries))
    factors = (replace(whole, curve=value) if isinstance(value, Curve | ParCurve) else whole).buckets()
    return [each for each in factors if each.pillar is not None]


def _factor(field: str) -> RiskFactor:
    is_volatility = field in ("volatility", "v0", "swaptions")
    return RiskFactor("vega" if is_volatility else "rho", field, 0.0, ("model", field), squared=field == "v0")


def _scaled(owner: Any, field: str, move: FactorMove) -> Any:
    assert isinstance(move, float)
    return Shift(RiskFactor("delta", "spot", 0.0, ("model", field)), move, relative=True).applied(owner)


def _moved(owner: Any, field: str, move: FactorMove, clock: Clock) -> Any:
    if getattr(owner, field, None) is None:
        raise invalid("", f"This factor has no `{field}` to move")
    if isinstance(move, float):
        return Shift(_factor(field), move).applied(owner)
    if isinstance(move, ShiftCurve):
        times = _times(move, clock)
        owner = _with_pillars(owner, field, times, clock)
    if not (factors := pillars(owner, field)):
        raise invalid("", f"This `{field}` has no pillars: give one number")
    at = [clock.time(each.pillar or 0.0, "") for each in factors]
    sizes = move if isinstance(move, list) else np.interp(at, times, move.values).tolist()
    if len(sizes) != len(factors):
        raise invalid("", f"There are {len(sizes)} shifts for {len(factors)} pillars")
    for factor, size in zip(factors, sizes, strict=True):
        owner = Shift(factor, size).applied(owner) if size else owner
    return owner


def _times(move: ShiftCurve, clock: Clock) -> list[float]:
    times = clock.times(move.times, "")
    if len(times) != len(move.values) or np.diff([0.0, *times]).min() <= SAME_TIME:
        raise invalid("", "The times must rise and lie after today, with one value for each")
    return times


def _with_pillars(owner: Any, field: str, times: list[float], clock: Clock) -> Any:
    """The same curve with pillars at these times too, so that no shift falls between two of its own."""
    value, kind = getattr(owner, field), getattr(owner, "type", "")
    if not isinstance(value, float | Curve) or field == "v0" or kind in ("ornstein_uhlenbeck", "forward_curve"):
        return owner
    own = clock.times(value.times, "") if isinstance(value, Curve) else []
    every = sorted({*own, *(time for time in times if all(abs(time - each) > SAME_TIME for each in own))})
    if field != "volatility":
        accrued = rate_curve(value, clock, "")
        values = [accrued(time) / time for time in every]
    elif kind == "hull_white":
        steps = volatility_steps(value, clock, "")
        values = [steps[min((end for end in steps if end >= time), default=max(steps))] for time in every]
    else:
        variance = variance_curve(value, clock, "")
        values = [sqrt(variance(time) / time) for time in every]
    return owner.model_copy(update={field: Curve.model_construct(times=every, values=values)})


def _strikes(asset: Any, spot: float, rate: Any, clock: Clock) -> list[list[float]]:
    """Of each expiry of a surface that was quoted at this spot, in currency units."""
    surface, times = asset.volatility, clock.times(asset.volatility.times, "")
    drops = (Drop.of(clock.time(each.time, ""), each) for each in asset.dividends)
    curves = rate_curve(rate, clock, ""), rate_curve(asset.dividend_yield, clock, "")
    forward = AssetForward(
        spot, *curves, tuple(sorted((each for each in drops if each.time > 0), key=lambda x: x.time))
    )
    levels = surface.strikes or surface.moneyness or surface.forward_moneyness
    rows = levels if isinstance(levels[0], list) else [levels] * len(times)
    units = [1.0 if surface.strikes else spot if surface.moneyness else forward(time) for time in times]
    return [[unit * level for level in row] for unit, row in zip(units, rows, strict=False)]
