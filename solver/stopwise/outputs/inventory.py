"""What every method reports of an inventory: its intrinsic value, its volumes, and its delta to each forward.

A best policy stays best to first order when a price moves (the envelope theorem). So the delta to a forward is the
change in what the same volumes are paid, summed over the dates on which that forward holds.
"""

from typing import NamedTuple

import numpy as np

from stopwise.arrays import Array
from stopwise.market.clock import SAME_TIME
from stopwise.market.shifts import RiskFactor
from stopwise.models.capabilities import Forwards
from stopwise.outputs.greeks import Sensitivity, bucket, tolerance, wanted
from stopwise.problem.deal import Deal
from stopwise.problem.levels import Prices, choose, levels_of
from stopwise.spec import Estimate
from stopwise.spec.result import InventoryReport, Volume

_BUMP = 1e-6
"""Of the spot, as a share. The prices are formulas with no noise, so a small bump is safe."""


class Estimates(NamedTuple):
    values: Array
    errors: Array


def hedged_forwards(deal: Deal) -> list[RiskFactor]:
    """The model's forwards, if they reach the contract's value only through the prices of its volumes, and smoothly."""
    if deal.script.events or not deal.model.assets or deal.script.has_jumps:
        return []
    return [factor for factor in deal.model.risk_factors() if factor.greek == "forward_deltas"]


def as_greeks(deal: Deal, report: InventoryReport | None) -> dict[Sensitivity, Estimate]:
    """The report's deltas, where they can stand in for shifting each forward: if the Greeks have no tolerance."""
    by_factor = dict(zip(hedged_forwards(deal), report.forward_deltas, strict=True)) if report else {}
    return {each: by_factor[each.factor] for each in wanted(deal) if each.factor in by_factor and not tolerance(deal)}


def forward_of_each_date(deal: Deal) -> Array:
    """The index of the forward that holds on it."""
    starts = [deal.clock.time(factor.pillar or 0.0, "/model") for factor in hedged_forwards(deal)]
    return np.searchsorted(starts[1:], np.add(deal.decisions, SAME_TIME), "right")


def prices_at(deal: Deal, time: float, state: Array) -> Prices:
    scope = deal.scope(time, state)
    return levels_of(deal).prices(scope, deal.payoff(scope))


def price_slopes(deal: Deal, time: float, state: Array) -> Prices:
    """By the logarithm of the spot, at states [factor, point, 1]."""
    both = state * np.ones(2)
    both[0, :, 1] *= 1 + _BUMP
    rise, fall, penalties = prices_at(deal, time, both)
    slopes = [(each[:, 1:] - each[:, :1]) / _BUMP if np.ndim(each) else 0.0 for each in (rise, fall, *penalties)]
    return Prices(slopes[0], slopes[1], tuple(slopes[2:]))


def intrinsic(deal: Deal) -> float | None:
    """To the holder: the best volumes along today's forwards."""
    model, script, levels = deal.model, deal.script, levels_of(deal)
    if script.events or not isinstance(model, Forwards):
        return None
    path = model.forward_factors(deal.decisions)
    states = np.vstack([path, np.outer(script.opening, np.ones(path.shape[1]))]).T[..., None, None]
    values = np.zeros((1, len(levels.stocks(len(deal.decisions)))))
    for date, time in reversed(list(enumerate(deal.decisions))):
        moves, prices = levels.moves(date), prices_at(deal, time, states[date])
        earlier = deal.decisions[date - 1] if date else 0.0
        values = levels.after_moves(date, values)
        values = choose(moves, prices, levels.going_on(moves, prices, values)).values * model.discount(earlier, time)
        values *= np.exp(-script.exit.hazard.between(earlier, time)) if script.exit else 1.0
    return script.sign * float(values[0, 0]) + 0.0


def inventory_report(deal: Deal, level_today: int, volumes: Estimates, exposures: Estimates) -> InventoryReport:
    """`exposures` are by forward: the decider's deltas to its logarithm."""
    levels = levels_of(deal)
    today = float(levels.moves(0).after[level_today] - levels.stocks(0)[0]) if deal.decisions[0] == 0 else None
    deltas = [
        bucket(
            deal, factor, Estimate(value=deal.script.sign * value / factor.level + 0.0, std_error=error / factor.level)
        )
        for factor, value, error in zip(hedged_forwards(deal), *(each.tolist() for each in exposures), strict=True)
    ]
    by_date = zip(deal.decisions, volumes.values.tolist(), volumes.errors.tolist(), strict=True)
    return InventoryReport(
        intrinsic=intrinsic(deal),
        extrinsic=None,
        volume_today=None
        if today is None
        else float(f"{today:.12g}") * (abs(today) > levels.inventory.resolution) + 0.0,
        volumes=[Volume(time=time, value=value + 0.0, std_error=error) for time, value, error in by_date],
        forward_deltas=deltas,
        levels=max(levels.counts),
        exact_levels=True,
    )
