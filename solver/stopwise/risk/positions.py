"""The task of a portfolio: some positions on one underlying, each with its value, its risk and its scenarios."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from stopwise.methods.protocol import Size
from stopwise.risk.profits import Changes, changes
from stopwise.risk.sensitivities import Sensitivities, method_greeks, sensitivities
from stopwise.risk.sharing import Figure
from stopwise.risk.trades import Revaluation, TradeSolves, Unfinished, request_of
from stopwise.risk.underlyings import Underlying
from stopwise.spec import FieldError, InvalidRequest, Solver
from stopwise.spec.errors import numerical_failures
from stopwise.spec.portfolios import RiskSettings
from stopwise.spec.problems import Problem, own_fault

_TASK_SECONDS = 0.25
"""A task starts no solve after this long."""
_MISSED = "The Greeks' tolerance was not met"
"""The start of the warning that a method gives when its Greeks miss their tolerance."""
_FOR_OTHER_TRADES = "These Greeks do not apply", "/model/forward_rate has no effect"
"""Warnings of unread inputs, which a portfolio gives for all its trades at once."""


@dataclass(frozen=True)
class PositionSettings:
    solver: Solver
    risk: bool
    greeks: RiskSettings | None
    share_work: bool
    admit: Callable[[Size], None] | None
    longest_solve: float
    """In seconds. A longer one is handed out in tasks of its own."""


@dataclass(frozen=True)
class Unit:
    """One unit of a trade. Its risk is in the portfolio's currency, and the rest in the trade's own."""

    price: Figure
    low: float
    high: float
    method: str
    converged: bool
    warnings: list[str]
    changes: Changes | None = None
    risk: Sensitivities | None = None
    lacking: list[str] = field(default_factory=list)
    """The names of the sensitivities that apply to the trade and were not found."""


TradeOutcome = Unit | list[FieldError] | Problem
"""The errors' pointers are those of the trade's own request."""


def price_positions(
    underlying: Underlying, settings: PositionSettings, works: Sequence[TradeSolves]
) -> tuple[dict[int, TradeOutcome], list[TradeSolves]]:
    """The outcomes by the trades' places, and the work that is left. Nothing but speed depends on where a task ends."""
    underlying = replace(underlying)  # a copy, so that what its trades share is let go with the task
    until, outcomes = time.monotonic() + _TASK_SECONDS, dict[int, TradeOutcome]()
    for count, given in enumerate(works):
        if count and time.monotonic() > until:
            return outcomes, [*works[count:]]
        work = given.continued()
        try:
            with numerical_failures():
                outcomes[work.place] = _unit(work, underlying, settings, until)
        except Unfinished:
            return outcomes, [work, *works[count + 1 :]]
        except InvalidRequest as error:
            outcomes[work.place] = error.errors
        except Exception as error:  # even a fault of ours must not cost the other trades their values
            outcomes[work.place] = own_fault(error)
    return outcomes, []


def _unit(work: TradeSolves, underlying: Underlying, settings: PositionSettings, until: float) -> Unit:
    greeks = method_greeks(settings.greeks, underlying)
    asked: dict[str, Any] = {"outputs": ["greeks"], "greeks": greeks} if settings.risk else {}
    request = request_of(work.trade, underlying.market, settings.solver, **asked)
    trade = Revaluation(work, underlying, request, until, settings.longest_solve)
    result = trade.today(settings.admit)
    warnings = [each for each in result.warnings if not each.startswith(_FOR_OTHER_TRADES)]
    if not underlying.on and trade.deal.decisions and trade.deal.model.known_rates:
        warnings.append(f"The rates of {underlying.currency} are not random, so its options have no time value.")
    moved = changes(trade, settings.share_work) if underlying.scenario_ids else None
    risk, lacking, loose = sensitivities(trade, settings.greeks) if settings.risk else (None, [], [])
    if loose:
        warnings.append(f"{_MISSED} for {', '.join(loose)}. Their errors fall with the price's tolerance.")
    missed = lacking or any(each.startswith(_MISSED) for each in warnings)
    converged = result.converged and not missed and (not moved or moved.converged)
    interval = result.interval
    return Unit(
        trade.figure, interval.low, interval.high, result.solver.method, converged, warnings, moved, risk, lacking
    )
