"""How one unit of a trade changes in value in each scenario."""

from collections import defaultdict
from functools import partial
from math import log2, sqrt
from typing import NamedTuple

import numpy as np

from stopwise.arrays import TINY, Array
from stopwise.contracts.expressions.evaluate import Scope
from stopwise.executor import OutOfTime
from stopwise.problem.deal import Deal
from stopwise.risk.sharing import CHECKS, Figure, ScenarioDesign, in_full, shared
from stopwise.risk.trades import Revaluation
from stopwise.risk.underlyings import Distinct
from stopwise.spec import InvalidRequest, invalid

_FINER = 1 / 4
"""The share of the tolerance for solves on one axis. They cost little more, and leave less noise to amplify."""
_AIM = 1 / 16
"""The share of the tolerance that is left to the sharing, since a total's error adds those of all its trades."""
_BEND = 1.5
"""In deviations over the contract's life: the length over which the process that interpolates a value bends."""
_JITTER = {True: 1 / 4, False: 1 / 400}
"""How much a solve's error changes from one market to the next, as a share of the tolerance: if sampled, and if not."""
_RATE_VOLATILITY = 0.01
"""A usual volatility of a short rate, per √year. Only the interpolation's scales depend on it."""
_LEAST_DEVIATION = 1e-4
"""Of a log spot. This floor keeps the scales finite where nothing is random."""


class Changes(NamedTuple):
    """By scenario, in the trade's own currency."""

    values: Array
    errors: Array
    converged: bool


def changes(trade: Revaluation, share_work: bool) -> Changes:
    """Today's value is solved as the scenarios' are, so that what errors they have in common cancel."""
    distinct, budget = trade.underlying.distinct, trade.deal.solver.max_seconds
    if len(distinct.points) == 1:
        return Changes(np.zeros(len(distinct.rows)), np.zeros(len(distinct.rows)), True)
    figures, met = np.empty((3, len(distinct.points))), list[bool]()
    for markets in _regimes(trade):
        solve = partial(_solve, trade, distinct.scenarios[markets].tolist(), met)
        try:
            if share_work and len(markets) > CHECKS:
                figures[:, markets] = shared(_design(trade, markets), solve, _AIM * trade.tolerance)
            else:
                figures[:, markets] = in_full(len(markets), solve)
        except OutOfTime:
            detail = f"max_seconds, {budget:g}, passed before enough of its scenarios were solved"
            raise invalid("/solver/max_seconds", detail) from None
    values, solving, sharing = figures
    # Simulations on one seed err alike or independently. Any other errors may be biases that point opposite ways.
    sampled = trade.result.interval.kind == "confidence"
    errors = np.sqrt(solving**2 + solving[0] ** 2 + sharing**2) if sampled else solving + solving[0] + sharing
    errors[0] = 0.0
    converged = all(met) and sharing.max() <= _AIM * trade.tolerance + 2 * solving.max()
    return Changes((values - values[0])[distinct.rows], errors[distinct.rows], bool(converged))


def _solve(trade: Revaluation, scenarios: list[int], met: list[bool], index: int) -> Figure:
    """Notes in `met` whether the solve reached the tolerance."""
    if (scenario := scenarios[index]) < 0 and not trade.refines_cheaply:
        return trade.figure
    if scenario not in trade.work.solved and trade.work.seconds > trade.deal.solver.max_seconds:
        raise OutOfTime
    try:
        inputs = partial(trade.underlying.inputs_in, scenario)
        value, error = trade.value(scenario, inputs, _FINER)
    except InvalidRequest as fault:
        where = f"In scenario {trade.underlying.scenario_ids[scenario]!r}: "
        raise InvalidRequest(x.model_copy(update={"detail": where + x.detail}) for x in fault.errors) from None
    met.append(error <= trade.error_allowed(value))
    return value, error


def _regimes(trade: Revaluation) -> list[Array]:
    """The markets in groups, each to be interpolated and checked by itself.

    A value has a kink at a barrier. And checks among all the markets would pass over a factor that few of them move.
    """
    deal, distinct = trade.deal, trade.underlying.distinct
    if not (watched := [each for each in deal.script.barriers if not each.start]):
        return trade.underlying.kept("regimes", lambda: _alike(distinct))
    factors = np.repeat(deal.model.start[:, None], len(distinct.points), axis=1)
    for ((kind, name), _), moves in zip(distinct.columns, distinct.points.T, strict=True):
        if kind == "spot":
            factors[trade.underlying.on.index(name)] *= 1 + moves
    scope = Scope(deal.model, 0.0, factors[..., None], deal.script.opening, strict=False)
    return _alike(distinct, *(np.broadcast_to(scope(each.when.root), factors[0, :, None].shape) for each in watched))


def _alike(distinct: Distinct, *hits: Array) -> list[Array]:
    """Groups the markets that hit the same barriers, and move the same of the factors that most leave alone."""
    moved = distinct.points != 0
    patterns = np.hstack([moved[:, moved.mean(0) < 1 / 2], *(each != 0 for each in hits)])
    groups = defaultdict[bytes, list[int]](list)
    for market, pattern in enumerate(patterns):
        groups[pattern.tobytes()].append(market)
    return [np.array(markets) for markets in groups.values()]


def _design(trade: Revaluation, markets: Array) -> ScenarioDesign:
    """Scales are rounded to powers of 2, so that trades with like lives share one design."""
    deal, distinct = trade.deal, trade.underlying.distinct
    life, on = deal.lifetime, trade.underlying.on
    spots = np.abs(deal.model.spots(deal.model.start)).clip(TINY)
    deviations = (deal.model.deviations(life) / spots).clip(_LEAST_DEVIATION, 1.0).tolist() if on else []
    deviation = min(deviations, default=min(_RATE_VOLATILITY * life**1.5, 1.0))
    volatility = deviation / sqrt(life) if on else _RATE_VOLATILITY
    by_kind = {"volatility": volatility, "rate": deviation / life, "dividend_yield": deviation / life}
    units = (deviations[on.index(name)] if kind == "spot" else by_kind[kind] for (kind, name), _ in distinct.columns)
    scales, gap = tuple(_rounded(_BEND * each) for each in units), _rounded(sqrt(_soonest(deal) / life) / _BEND)
    jitter = _JITTER[trade.result.interval.kind == "confidence"] * min(trade.tolerance / (deal.scale * deviation), 1.0)
    terms = scales, gap, _rounded(jitter**0.25) ** 8
    new = partial(_new_design, distinct, markets, "spot" if on else "rate", *terms)
    return trade.underlying.kept((terms, markets.tobytes()), new)


def _new_design(
    distinct: Distinct, markets: Array, state: str, scales: tuple[float, ...], gap: float, roughness: float
) -> ScenarioDesign:
    points = distinct.points[markets]
    spots = [column for column, ((kind, _), _) in enumerate(distinct.columns) if kind == "spot"]
    points[:, spots] = np.log1p(points[:, spots])
    states = [column for column, ((kind, _), pillar) in enumerate(distinct.columns) if (kind, pillar) == (state, None)]
    return ScenarioDesign((points - points[0]) / scales, states, gap, roughness)


def _soonest(deal: Deal) -> float:
    """When the contract first reads the market on a date. Diffusion until then is all that smooths what it does.

    A continuous barrier's own checks do not count, as each side of the barrier is interpolated by itself.
    """
    checks = {each.when.root.text for each in deal.script.barriers}
    times = [deal.lifetime, *([] if deal.windows else deal.decisions[:1])]
    for event in deal.script.events:
        roots = [each.root.args[0] if each.root.op == "if" else each.root for each in event.formulas()]
        if any(each.root.random for each in event.formulas()) and not all(root.text in checks for root in roots):
            times += event.times[:1]
    return max(min(times), 0.0)


def _rounded(scale: float) -> float:
    return 2.0 ** round(log2(scale)) if scale else 0.0
