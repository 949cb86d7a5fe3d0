"""Prices a portfolio: hands its trades out by underlying, and adds up what comes back in the trades' order."""

import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from math import inf
from typing import Any, Literal

import numpy as np

from stopwise.arrays import Array
from stopwise.books.portfolios import portfolio_request
from stopwise.executor import Executor, InProcess, batched
from stopwise.market.market import Market
from stopwise.methods.protocol import Size
from stopwise.outputs.exposure import OVERTIME
from stopwise.outputs.provenance import provenance
from stopwise.risk.attribution import MarketSteps, ProfitSplit, attribution_of
from stopwise.risk.netting.driver import check_netting, netting_sets
from stopwise.risk.positions import PositionSettings, TradeOutcome, Unit, price_positions
from stopwise.risk.sensitivities import risk_of
from stopwise.risk.sharing import Figure
from stopwise.risk.totals import PortfolioSums
from stopwise.risk.trades import TradeSolves
from stopwise.risk.underlyings import Underlying, moves_by_factor
from stopwise.spec import FieldError, InvalidRequest, Progress
from stopwise.spec.book_totals import LARGEST_POSITION
from stopwise.spec.errors import under
from stopwise.spec.netting import NettingSetResult
from stopwise.spec.portfolio_results import PortfolioResult, TradeResult
from stopwise.spec.portfolios import PortfolioRequest, Trade, UnreadTrade
from stopwise.spec.problems import Problem, input_problem
from stopwise.version import __version__

_TRADES_AT_ONCE, _PROFITS_AT_ONCE = 4096, 1 << 20
"""No more trades than this, nor trades x scenarios, are under way together, which bounds the memory."""
_TRADES_IN_A_TASK = 64
"""At first. A task that runs long stops, and hands the rest back."""
_LONGEST_SOLVE = 2.0
"""In seconds. On an executor that others may share, a longer solve is handed out in tasks of its own."""


def check_portfolio(request: PortfolioRequest | Mapping[str, Any]) -> None:
    """Raises `InvalidRequest` for a fault of the whole, in the market or the scenarios. A bad trade is none."""
    request = portfolio_request(request)[0]
    market = Market.of(request)
    moves_by_factor(request.scenarios, market)
    check_netting(request, market)
    if request.previous:
        MarketSteps(request)


def price_portfolio(
    request: PortfolioRequest | Mapping[str, Any],
    executor: Executor | None = None,
    on_progress: Callable[[Progress], None] | None = None,
    admit: Callable[[Size], None] | None = None,
    on_trades: Callable[[list[TradeResult]], None] | None = None,
) -> PortfolioResult:
    """Values trades on one market, with their risk and scenarios. Raises `InvalidRequest`; a bad trade fails alone.

    The result is the same, bit for bit, on any executor, unless `max_seconds` cuts a trade short.
    `admit` is given each trade's size in a worker, so it must pickle, and may raise `InvalidRequest` to fail the trade.
    If `on_trades` is given, it gets the trades' results in order, some at a time, and the result does not keep them.
    """
    began = time.monotonic()
    request, index = portfolio_request(request)
    run, trades = _Run(request, executor, on_progress, admit, began), list[TradeResult]()
    at_once = max(min(_TRADES_AT_ONCE, _PROFITS_AT_ONCE // max(len(request.scenarios), 1)), 1)
    for places in batched(range(len(request.trades)), at_once):
        outcomes = run.outcomes(places)
        splits = run.splits(outcomes)
        (on_trades or trades.extend)([run.added(place, outcomes.pop(place), splits.get(place)) for place in places])
    sets = run.netting_sets()
    groups = {name: sums.fields(request, run.ids) for name, sums in sorted(run.groups.items())}
    return PortfolioResult.model_validate(
        run.total.fields(request, run.ids)
        | {
            "currency": request.currency,
            "converged": not (run.total.left_out or run.missed or run.of_sets or run.unsplit),
            "trades": trades,
            "groups": groups,
            "netting_sets": sets,
            "warnings": list(run.warnings()),
            "seconds": time.monotonic() - began,
            "version": __version__,
            "provenance": provenance(request),
        }
    ).indexed(index)


class _Run:
    def __init__(
        self,
        request: PortfolioRequest,
        executor: Executor | None,
        on_progress: Callable[[Progress], None] | None,
        admit: Callable[[Size], None] | None,
        began: float,
    ) -> None:
        self.request, self.executor, self.on_progress, self.began = request, executor or InProcess(), on_progress, began
        self.market, self.ids = Market.of(request), [each.id for each in request.scenarios]
        self.moves = moves_by_factor(request.scenarios, self.market)
        check_netting(request, self.market)
        self.prices = dict[str, Figure]()
        """Of the trades in netting sets."""
        self.failed, self.of_sets = dict[str, str](), list[str]()
        """Why each trade has no price; and warnings of the netting sets that fell short."""
        self.settings = PositionSettings(
            request.solver,
            "greeks" in request.outputs,
            request.greeks,
            not request.full_revaluation,
            admit,
            inf if isinstance(self.executor, InProcess) else _LONGEST_SOLVE,
        )
        self.total, self.groups = (
            PortfolioSums(len(self.ids)),
            defaultdict[str, PortfolioSums](partial(PortfolioSums, len(self.ids))),
        )
        self.missed, self.lacking = list[str](), defaultdict[str, list[str]](list)
        self.steps = MarketSteps(request) if request.previous else None
        self.unsplit, self.caveats = list[str](), list[str]()
        """The trades that have no attribution, and those whose attribution has a warning."""
        self._fx_moves = {
            currency: np.array(self.moves.get(("spot", pair), ())) for pair, currency in self.market.pairs.items()
        }

    def outcomes(self, places: Sequence[int]) -> dict[int, TradeOutcome]:
        outcomes, by_underlying = (
            dict[int, TradeOutcome](),
            defaultdict[tuple[tuple[str, ...], str], list[TradeSolves]](list),
        )
        for place in places:
            trade = self.request.trades[place]
            try:
                if isinstance(trade, UnreadTrade):
                    raise InvalidRequest(trade.errors)
                by_underlying[tuple(trade.on), self.market.currency_of(trade)].append(TradeSolves(place, trade))
            except InvalidRequest as error:
                outcomes[place] = input_problem(under(f"/trades/{place}", error.errors))
        waiting = [
            (underlying, some)
            for (on, currency), works in by_underlying.items()
            for underlying in [Underlying.of(self.market, on, currency, self.moves, self.ids)]
            for some in batched(works, _TRADES_IN_A_TASK)
        ]
        while waiting:
            self._report("trades", places[0] + len(outcomes))
            tasks = [partial(price_positions, underlying, self.settings, works) for underlying, works in waiting]
            stopped, waiting = zip(waiting, self.executor.map(tasks, inf), strict=True), []
            for (underlying, _), (found, left) in stopped:
                outcomes |= found
                left = [work.handed_out(self.executor) for work in left]
                # As many as this task finished make a task of the right length, and more tasks spread better.
                waiting += [(underlying, some) for some in batched(left, max(len(found), 1))]
        self._report("trades", places[0] + len(outcomes))
        return outcomes

    def splits(self, outcomes: dict[int, TradeOutcome]) -> dict[int, ProfitSplit]:
        """The attribution of each trade that has a price, if the request asks."""

        def prices(request: PortfolioRequest) -> dict[int, TradeOutcome]:
            run = _Run(request, self.executor, None, self.settings.admit, self.began)
            return run.outcomes(range(len(request.trades))) if request.trades else {}

        if not self.steps:
            return {}
        units = {place: each for place, each in sorted(outcomes.items()) if isinstance(each, Unit)}
        trades: list[Any] = [self.request.trades[place] for place in units]
        return dict(zip(units, self.steps.splits(trades, list(units.values()), prices, self.executor), strict=True))

    def added(self, place: int, outcome: TradeOutcome, split: ProfitSplit | None) -> TradeResult:
        """The trade's result, which is also added to its totals."""
        trade, label = self.request.trades[place], self.request.group_by
        group = trade.labels.get(label or "", "")
        totals = [self.total, *([] if label is None else [self.groups[_name(group)]])]
        if isinstance(outcome, Unit):
            assert isinstance(trade, Trade)
            if trade.netting_set:
                self.prices[trade.id] = outcome.price
            if result := self._position(place, trade, outcome, totals):
                return self._with_split(place, trade, result, split, totals) if split else result
            outcome = [FieldError(pointer="/quantity", detail="This position's figures leave floating point")]
        if not isinstance(outcome, Problem):
            assert isinstance(trade, Trade)
            located = (
                each.model_copy(update={"pointer": self._located(each.pointer, place, trade)}) for each in outcome
            )
            outcome = input_problem(list(located))
        for sums in totals:
            sums.left_out.append(trade.id)
        self.failed[trade.id] = outcome.detail
        return TradeResult(id=trade.id, labels=trade.labels, error=outcome)

    def netting_sets(self) -> dict[str, NettingSetResult]:
        if not self.request.exposure:
            return {}
        deadline = time.monotonic() + OVERTIME * self.request.solver.max_seconds
        report = partial(self._report, "exposure")
        found = netting_sets(self.request, self.market, self.prices, self.failed, self.executor, deadline, report)
        for name in self.request.netting_sets:
            if name not in found:
                self.of_sets.append(f"Netting set {name} has no figures: max_seconds ran out.")
            elif left_out := found[name].left_out:
                self.of_sets.append(f"Netting set {name} lacks these trades, and says why: {_some([*left_out])}.")
            elif not found[name].converged:
                self.of_sets.append(f"Netting set {name} missed its tolerance, or ran out of time for its `cva_risk`.")
        return found

    def warnings(self) -> Iterator[str]:
        yield from self.of_sets
        if left_out := self.total.left_out:
            yield f"Every total lacks the trades that failed: {_some(left_out)}."
        if self.missed:
            yield f"These trades missed a tolerance, and their errors say by how much: {_some(self.missed)}."
        if self.unsplit:
            yield f"The totals of `attribution` lack these trades, which say why: {_some(self.unsplit)}."
        if self.caveats:
            yield f"These trades have a warning of their `attribution`: {_some(self.caveats)}."
        for name, ids in self.lacking.items():
            yield f"The totals of `{name}` lack these trades, whose method could not find it: {_some(ids)}."

    def _position(self, place: int, trade: Trade, unit: Unit, totals: list[PortfolioSums]) -> TradeResult | None:
        """In a scenario the profit is X' (V + ΔV) - X V, where X is the exchange rate."""
        currency = self.market.currency_of(trade)
        weight, (price, error) = trade.quantity * self.market.fx(currency), unit.price
        profits: tuple[Array, Array] | None = None
        if unit.changes:
            values, errors, _ = unit.changes
            if len(fx := self._fx_moves.get(currency, ())):
                values, errors = values + fx * (price + values), errors + fx * errors + np.abs(fx) * error
            profits = weight * values + 0.0, abs(weight) * errors
        quantity = trade.quantity
        risk = unit.risk and {key: (quantity * x + 0.0, abs(quantity) * e) for key, (x, e) in unit.risk.items()}
        sizes = [weight * unit.low, weight * unit.high, *(x for figure in (risk or {}).values() for x in figure)]
        if not sum(map(abs, sizes)) + (np.abs(profits).max() if profits else 0.0) < LARGEST_POSITION:
            return None
        for sums in totals:
            sums.add((weight * price, abs(weight) * error), profits, risk)
        if not unit.converged:
            self.missed.append(trade.id)
        for name in unit.lacking:
            self.lacking[name].append(trade.id)
        low, high = sorted(sizes[:2])
        return TradeResult(
            id=trade.id,
            labels=trade.labels,
            value=weight * price + 0.0,
            low=low + 0.0,
            high=high + 0.0,
            price=price,
            currency=currency,
            method=unit.method,
            converged=unit.converged,
            risk=None if risk is None else risk_of(risk),
            pnl=profits[0].tolist() if profits else [],
            pnl_std_error=profits[1].tolist() if profits else [],
            warnings=[self._located(each, place, trade) for each in unit.warnings],
        )

    def _with_split(
        self, place: int, trade: Trade, result: TradeResult, split: ProfitSplit, totals: list[PortfolioSums]
    ) -> TradeResult:
        warnings = [*result.warnings, *(self._located(each, place, trade) for each in split.warnings)]
        if split.figures is None:
            self.unsplit.append(trade.id)
            return result.model_copy(update={"warnings": warnings, "converged": False})
        for sums in totals:
            sums.attribution += split.figures
        if split.warnings:
            self.caveats.append(trade.id)
        if result.converged and not split.converged:
            self.missed.append(trade.id)
        changes = {"attribution": attribution_of(split.figures), "converged": result.converged and split.converged}
        return result.model_copy(update=changes | {"warnings": warnings})

    def _located(self, text: str, place: int, trade: Trade) -> str:
        """Text that starts with a pointer into the trade's own request, with one into the portfolio's instead."""
        if text.startswith("/model"):
            return self.market.located(text, trade.on, self.market.currency_of(trade))
        shared = re.match("/(valuation_date|day_count|greeks)", text) or (
            text.startswith("/solver") and not trade.solver
        )
        return f"/trades/{place}{text}" if text[:1] in ("/", "") and not shared else text

    def _report(self, stage: Literal["trades", "exposure"], done: int) -> None:
        if self.on_progress:
            total = len(self.request.trades if stage == "trades" else self.request.netting_sets)
            self.on_progress(Progress(stage=stage, done=done, total=total, seconds=time.monotonic() - self.began))


def _name(label: str | float) -> str:
    return label if isinstance(label, str) else repr(label).removesuffix(".0")


def _some(ids: list[str], most: int = 10) -> str:
    return ", ".join(ids[:most]) + (f" and {len(ids) - most:,} more" if len(ids) > most else "")
