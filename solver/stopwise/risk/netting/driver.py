"""Checks the netting sets, and runs a few of them side by side, a round of tasks at a time.

A set has its own factors, timeline and paths, so its figures do not depend on what else is in the portfolio.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any

from stopwise.executor import Executor, OutOfTime, Task
from stopwise.market.market import Market
from stopwise.risk.netting.joint import check_correlations, needed_currencies
from stopwise.risk.netting.refinement import Rounds, SetRefinement, dates_of, losses_of
from stopwise.risk.netting.tasks import SETS_AT_ONCE
from stopwise.risk.sharing import Figure
from stopwise.spec import InvalidRequest, invalid
from stopwise.spec.netting import NettingSetResult
from stopwise.spec.portfolios import PortfolioRequest, Trade


def check_netting(request: PortfolioRequest, market: Market) -> None:
    """Raises `InvalidRequest` for the faults that are not one trade's."""
    if not request.exposure:
        return
    for name in request.netting_sets:
        SetRefinement(name, request, market, [], {}, {})  # which checks the dates and the set's credit
    assets, currencies = set[str](), set[str]()
    for trade in request.trades:
        with suppress(InvalidRequest):  # the trade fails alone
            if isinstance(trade, Trade) and trade.netting_set:
                currencies.add(market.currency_of(trade))
                assets.update(trade.on)
    for currency in (needed := needed_currencies(market, assets, currencies)):
        if (fx := market.currencies[currency].fx) and fx.volatility is None:
            raise invalid(market.pointer(currency) + "/fx/volatility", "The exposure needs this field")
    check_correlations(market, {*assets, *needed, *(name + market.currency for name in needed)})
    if request.exposure.own_credit:
        losses_of(request.exposure.own_credit, dates_of(request.exposure, market), market, "/exposure/own_credit")


def netting_sets(
    request: PortfolioRequest,
    market: Market,
    prices: Mapping[str, Figure],
    failed: Mapping[str, str],
    executor: Executor,
    deadline: float,
    on_progress: Callable[[int], None],
) -> dict[str, NettingSetResult]:
    """By id, each trade has its price alone or why it `failed`. A set that time leaves with no figures is missing."""
    trades, left_out = defaultdict[str | None, list[Trade]](list), defaultdict[str | None, dict[str, str]](dict)
    for trade in request.trades:
        if isinstance(trade, Trade) and trade.id not in failed:
            trades[trade.netting_set].append(trade)
        else:  # what could not be read may have been the name of its set
            for name in [trade.netting_set] if trade.netting_set or isinstance(trade, Trade) else request.netting_sets:
                left_out[name][trade.id] = failed[trade.id]
    names = request.netting_sets
    waiting = (
        (name, SetRefinement(name, request, market, trades[name], prices, left_out[name]).rounds()) for name in names
    )
    running: dict[str, tuple[Rounds[NettingSetResult], list[Task]]] = {}
    found: dict[str, NettingSetResult] = {}

    def advance(name: str, rounds: Rounds[NettingSetResult], results: Any) -> None:
        try:
            running[name] = rounds, rounds.send(results)
        except StopIteration as end:
            found[name] = end.value
        except OutOfTime:
            pass

    while True:
        for name, rounds in islice(waiting, SETS_AT_ONCE - len(running)):
            advance(name, rounds, None)
        if not running:
            return {name: found[name] for name in names if name in found}
        on_progress(len(found))
        results = iter(executor.map([task for _, tasks in running.values() for task in tasks], deadline))
        for name in list(running):
            rounds, tasks = running.pop(name)
            advance(name, rounds, list(islice(results, len(tasks))))
