"""How one unit of a trade changes in value in each scenario."""

from functools import partial
from math import log2, sqrt
from typing import NamedTuple

import numpy as np

from stopwise.arrays import Array
from stopwise.problem.deal import Deal
from stopwise.risk.sharing import Design, Figure, in_full, shared
from stopwise.risk.trades import Revaluation
from stopwise.risk.underlyings import Distinct
from stopwise.spec import InvalidRequest, invalid

_KERNEL_SHARE = 0.25
"""Of the tolerance. A kernel's solve costs little more for it, and the sharing then has little noise to amplify."""
_AIM = 1 / 8
"""The share of the tolerance that is left to the sharing. A total's error adds those of all its trades."""
_RATE_VOLATILITY = 0.01
"""A usual one, per √year. It sets scales alone."""
_LEAST_DEVIATION = 1e-4
"""Of a log spot. It keeps the scales finite where nothing is random."""


class Changes(NamedTuple):
    """By scenario, in the trade's own currency."""

    values: Array
    errors: Array
    converged: bool


def changes(trade: Revaluation, share_work: bool) -> Changes:
    """Today's value is solved as the scenarios' are, so that what errors they have in common cancel."""
    underlying, distinct, result = trade.underlying, trade.underlying.distinct, trade.result
    if (count := len(distinct.points)) == 1:
        return Changes(np.zeros(len(distinct.rows)), np.zeros(len(distinct.rows)), True)
    budget, share, met = trade.deal.solver.max_seconds, _KERNEL_SHARE if trade.has_kernel else 1.0, True

    def solve(index: int) -> Figure:
        nonlocal met
        if not index and not trade.has_kernel:
            return trade.figure
        scenario = distinct.scenarios[index]
        inputs = partial(underlying.inputs_in, scenario)
        if trade.is_new(scenario) and trade.work.seconds > budget + result.seconds:
            raise invalid("/solver/max_seconds", f"max_seconds, {budget:g}, passed before its scenarios were solved")
        try:
            value, error = trade.value(scenario, inputs, share)
        except InvalidRequest as fault:
            where = f"In scenario {underlying.scenario_ids[scenario]!r}: "
            raise InvalidRequest(x.model_copy(update={"detail": where + x.detail}) for x in fault.errors) from None
        met &= error <= trade.error_allowed(value)
        return value, error

    found = shared(_design(trade), count, solve, _AIM * trade.tolerance) if share_work else in_full(count, solve)
    errors = found.errors + found.errors[0]
    errors[0] = 0.0
    return Changes((found.values - found.values[0])[distinct.rows], errors[distinct.rows], met)


def _design(trade: Revaluation) -> Design:
    """Scales are rounded to powers of 2, so that trades with like lives share one design."""
    deal, distinct = trade.deal, trade.underlying.distinct
    life, on = deal.lifetime, trade.underlying.on
    spots = np.abs(deal.model.spots(deal.model.start)).clip(np.finfo(float).tiny)
    deviations = (deal.model.deviations(life) / spots).clip(_LEAST_DEVIATION, 1.0).tolist() if on else []
    deviation = min(deviations, default=min(_RATE_VOLATILITY * life**1.5, 1.0))
    volatility = deviation / sqrt(life) if on else _RATE_VOLATILITY
    by_kind = {"volatility": volatility, "rate": deviation / life, "dividend_yield": deviation / life}
    scales = tuple(
        _rounded(deviations[on.index(name)] if kind == "spot" else by_kind[kind])
        for (kind, name), _ in distinct.columns
    )
    gap = _rounded(sqrt(_soonest(deal) / life))
    roughness = _rounded(min(trade.tolerance / (deal.scale * deviation), 1.0) ** 0.5) ** 4 / 16
    key = scales, gap, roughness
    return trade.underlying.kept(key, lambda: _new_design(distinct, "spot" if on else "rate", *key))


def _new_design(distinct: Distinct, state: str, scales: tuple[float, ...], gap: float, roughness: float) -> Design:
    kinds = [kind for (kind, _), _ in distinct.columns]
    points = distinct.points.copy()
    spots = [column for column, kind in enumerate(kinds) if kind == "spot"]
    points[:, spots] = np.log1p(points[:, spots])
    states = [column for column, ((kind, _), pillar) in enumerate(distinct.columns) if (kind, pillar) == (state, None)]
    return Design(points / scales, states, gap, roughness)


def _soonest(deal: Deal) -> float:
    """When the contract first reads the market on a date. Diffusion until then is all that smooths what it does."""
    events = (
        event.times[0] for event in deal.script.events if event.times and any(x.root.random for x in event.formulas())
    )
    return max(min(*events, *([] if deal.windows else deal.decisions[:1]), deal.lifetime, deal.lifetime), 0.0)


def _rounded(scale: float) -> float:
    return 2.0 ** round(log2(scale)) if scale else 0.0
