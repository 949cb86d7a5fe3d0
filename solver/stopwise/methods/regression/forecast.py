"""What a regression will nominally take, as far as the deal alone tells. It imports nothing else of the regression."""

from math import inf

from stopwise.models.diffusion import Diffusion
from stopwise.problem.deal import DEFAULT_RELATIVE_TOLERANCE, Deal

_SECONDS, _TYPICAL_PRICE = (0.15, 2.0), 0.1
"""On two or three axes at the default tolerance, for a price of this share of the spot: with exact steps, and with a
bias to measure. The second is set high, since a grid's Greeks are then far finer."""
_TYPICAL_DATES = 48
"""Beyond so many dates, an inventory's regression slows in proportion to them."""


def forecast_seconds(deal: Deal) -> float:
    """On dates alone and with exact steps, the time is short and grows as 1 / tolerance². Where it is long, it is ∞.

    On several assets it is still fairly short with time steps or a continuous barrier, though not with both. It is long
    under continuous exercise, on a random variance, and under jumps, which the martingale hedges poorly.
    """
    model, typical = deal.model, _TYPICAL_PRICE * deal.scale
    biases = bool(model.longest_step) + bool(deal.grid_order)
    if biases > (model.assets > 1) or deal.windows or (isinstance(model, Diffusion) and model.jumps):
        return inf
    tighter = DEFAULT_RELATIVE_TOLERANCE * typical / deal.tolerance(typical)
    dates = max(len(deal.decisions) / _TYPICAL_DATES, 1) if deal.script.inventory else 1
    return dates * _SECONDS[biases] * max(tighter, 1) ** 2
