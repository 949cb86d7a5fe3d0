"""Swaps and forwards, whose values can be read off today's curves."""

import numpy as np

from stopwise.arrays import Array
from stopwise.contracts.script import Delivery
from stopwise.market.clock import SAME_TIME
from stopwise.market.shifts import Shift
from stopwise.models.equity import Equity
from stopwise.models.hull_white import HullWhite
from stopwise.outputs.bumps import bump
from stopwise.outputs.greeks import ZERO, Sensitivity, assemble, wanted
from stopwise.outputs.report import Enclosure, Valuation
from stopwise.problem.deal import Deal
from stopwise.spec import Estimate
from stopwise.spec.theory import Theory

_ROUNDING = 1e-13
"""As a share of the sum of the terms' sizes: a few hundred units in the last place."""
_BUMP_SHARE = 0.01
"""Of the usual bump. A formula has no noise for a small one to amplify."""


def is_linear(deal: Deal) -> bool:
    """A cash dividend stops at a spot of 0, and a quanto's drift may be random: then the forward has no formula."""
    terms, model = deal.script.linear, deal.model
    if terms is None or "exercise" in deal.outputs:
        return False
    if not isinstance(terms, Delivery):
        return isinstance(model, HullWhite)
    if not isinstance(model, Equity) or model.fx_drags.any():
        return False
    return not any(each.amount for time, each in model.dividends if time <= terms.time + SAME_TIME)


def by_curves(deal: Deal) -> Valuation:
    terms = _present_values(deal)
    price, error = float(terms.sum()), _ROUNDING * float(np.abs(terms).sum())
    greeks = assemble(deal, {each: _greek(deal, each, price, error) for each in wanted(deal)})
    return Valuation.deterministic(
        Enclosure(price - error, price, price + error),
        Estimate(value=price, std_error=error),
        Theory(),
        [],
        greeks=greeks if "greeks" in deal.outputs else None,
        limit="rounding keeps the formula from more digits",
    )


def _present_values(deal: Deal) -> Array:
    terms, model = deal.script.linear, deal.model
    if isinstance(terms, Delivery):
        assert isinstance(model, Equity)
        return model.discount(0.0, terms.time) * np.array([model.forward_factors([terms.time])[0, 0], -terms.strike])
    assert terms
    assert isinstance(model, HullWhite)
    values, floating = terms.present_values(model.rate, model.forward_rate)
    known = (values - floating) * np.exp(-model.spread.at(terms.dates))
    return np.concatenate([known, floating * np.exp(-model.spread.at(terms.until))])


def _greek(deal: Deal, greek: Sensitivity, price: float, error: float) -> Estimate:
    """With time the value earns its discount rate, and a spot that stands still falls behind its forward."""
    model, factor = deal.model, greek.factor
    shares = float(_present_values(deal)[0]) if isinstance(model, Equity) else 0.0
    if greek.name == "delta":
        return Estimate(value=shares / model.start[0], std_error=error / model.start[0])
    if greek.name == "theta":
        rate = model.discounting.speed(0.0)
        carry = model.rate.speed(0.0) - model.yields[0].speed(0.0) if isinstance(model, Equity) else 0.0
        return Estimate(value=rate * price - carry * shares, std_error=error * (abs(rate) + abs(carry)))
    if greek.name == "gamma" or (greek.name.startswith("vega") and not getattr(deal.inputs, "quanto", None)):
        return ZERO
    size = _BUMP_SHARE * bump(deal, factor)
    up, further = (float(_present_values(deal.shifted(Shift(factor, x * size))).sum()) - price for x in (1, 2))
    slope, bend = (4 * up - further) / (2 * size), abs(further - 2 * up) / (2 * size)
    return Estimate(value=slope, std_error=bend + 4 * error / size)
