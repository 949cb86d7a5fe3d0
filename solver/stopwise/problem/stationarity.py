"""Whether a perpetual contract is the same problem at every date, and has a finite value."""

import numpy as np

from stopwise.contracts.expressions.evaluate import Scope
from stopwise.contracts.expressions.tree import Formula
from stopwise.contracts.script import Script
from stopwise.models.capabilities import (
    Stationary,
    require_flat,
)
from stopwise.models.protocol import Model
from stopwise.spec import invalid


def check_perpetual(model: Model, script: Script) -> None:
    require_flat({"rate": [model.rate]})
    if not model.spread.flat:
        raise invalid("/discount_spread", "A perpetual contract needs a spread that does not change with time")
    if model.discounting(1) <= 0:
        raise invalid("/model/rate", "A perpetual contract needs discounting: the rate must be above 0")
    if script.exit:
        raise invalid("/contract/exit", "A contract with a random exit needs a last date")
    if any(each.start > 0 or each.end < np.inf for each in script.barriers):
        raise invalid("/contract/barriers", "A perpetual contract's barriers are watched for ever: leave `during` out")
    if any(time > 0 for event in script.events for time in event.times):
        raise invalid("/contract/exercise/style", "A perpetual contract cannot have dated events or fixings")
    if not isinstance(model, Stationary):
        raise invalid("/contract/exercise/style", "This model changes with time, so it has no perpetual contracts")
    model.invariant(np.full((model.factors, 1, 1), 0.5), 1.0)
    for formula in script.formulas():
        if any(part.op in ("time", "discount") for part in formula.root.walk()):
            raise invalid(formula.pointer, "In a perpetual contract nothing may depend on the time")
        for power in _tail_powers(model, script, formula) if model.positive else ():
            if (growth := model.growth_rate(power)) >= model.discounting(1) * (1 - 1e-6):
                raise invalid(
                    formula.pointer,
                    f"{formula.source} grows like S ** {power:g}, whose mean grows at {growth:.4g} a year, no slower "
                    "than the rate discounts it: the value is infinite, or no time to exercise is ever best. "
                    "A call needs a dividend_yield above 0",
                )


def grows_with_spots(model: Model, script: Script) -> bool:
    return any(power > 0 for formula in script.formulas() for power in _tail_powers(model, script, formula))


def _tail_powers(model: Model, script: Script, formula: Formula) -> set[float]:
    """Each p such that the formula grows like S^p as one spot, or all, go to infinity or to zero."""
    directions = np.concatenate([np.eye(model.assets), np.ones((model.assets, 1))], axis=1)
    directions = np.concatenate([directions, -directions], axis=1)
    for barrier in (each for each in script.barriers if each.stops and not each.gate):
        for asset, _, side in barrier.levels:  # no path gets past a knock-out
            directions = directions[:, directions[asset] != -side]
    factors = np.tile(model.start[:, None, None], (1, directions.shape[1], 2))
    factors[: model.assets] *= np.exp(directions[..., None] * [25.0, 30.0])
    with np.errstate(all="ignore"):
        values = Scope(model, 0.0, factors, script.opening)(formula.root) + np.zeros(factors.shape[1:])
        if np.isinf(values).any():
            raise invalid(formula.pointer, f"{formula.source} grows faster than any power: the value is infinite")
        sizes = np.log(np.abs(values))
        powers = np.nan_to_num((sizes[:, 1] - sizes[:, 0]) / 5, posinf=0, neginf=0).round(6)
    return {float(power * np.sign(way)) for power, way in zip(powers, directions.sum(0), strict=True) if power > 0}
