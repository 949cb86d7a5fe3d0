"""A European call or put under Heston's model, which one integral prices far sooner than a grid does."""

from math import exp, log, sqrt

import numpy as np

from stopwise.methods.vanilla.deals import is_plain, positive_part
from stopwise.models.heston import Heston
from stopwise.models.heston_transform import characteristic, filon_error, filon_weights
from stopwise.outputs.report import Enclosure, Valuation
from stopwise.problem.deal import Deal
from stopwise.spec import Estimate
from stopwise.spec.theory import Theory

_LEAST_VOL_OF_VOL = 1e-3
"""Below it the characteristic function loses digits."""
_ROUNDING = 1e-11
"""As a share of the larger of the forward and the strike."""


def has_integral(deal: Deal) -> bool:
    """Whether a European is a plain call or put under Heston, with no output that needs a grid's solution."""
    model = deal.model
    if not isinstance(model, Heston):
        return False
    constant, slope = positive_part(deal.script.payoff.root) or (0.0, 0.0)
    regular = deal.horizon > 0 and model.given.vol_of_vol >= _LEAST_VOL_OF_VOL and -np.inf < constant * slope < 0
    return regular and is_plain(deal) and set(deal.outputs) <= {"exposure"}


def by_integral(deal: Deal) -> Valuation | None:
    model, years, part = deal.model, deal.horizon, positive_part(deal.script.payoff.root)
    assert isinstance(model, Heston)
    assert part
    (constant, slope), given = part, model.given
    strike, forward = -constant / slope, given.spot * np.exp(model.carry(0, years)).item()
    if not 0 < forward < np.inf or not 0 < strike / forward < np.inf:
        return None
    k, parameters = log(strike / forward), [given.v0, given.kappa, given.theta, given.vol_of_vol, given.rho]
    transform = characteristic(np.array([parameters]), np.array([years]))[0, 0]
    extrinsic = exp(-abs(k) / 2) - (filon_weights(np.array([k])) @ transform).real.item()
    unit, discount = abs(slope) * sqrt(forward * strike), model.discount(0, years)
    price = discount * (max(constant + slope * forward, 0) + unit * max(extrinsic, 0))
    error = discount * (unit * filon_error(transform) + _ROUNDING * abs(slope) * max(forward, strike))
    if not np.isfinite(price + error):
        return None
    enclosure, european = Enclosure(max(price - error, 0), price, price + error), Estimate(value=price, std_error=error)
    return Valuation.deterministic(enclosure, european, Theory(), [], limit="the integral's rule is no finer")
