"""The profit since an earlier market, split by what moved.

The earlier market becomes today's in five steps, and each trade is priced in full after each: time passes, then the
spots move, then the volatilities, then the rates, then the rest. The parts add up to the whole, and what two moves do
together goes to the later one. The cash that a trade paid meanwhile is held from the first step on.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import compress, pairwise
from math import inf
from typing import Any, NamedTuple

import numpy as np

from stopwise.arrays import Array
from stopwise.contracts.fixings import Closes
from stopwise.contracts.live import as_struck
from stopwise.executor import Executor, batched
from stopwise.market.clock import Clock
from stopwise.market.market import Market
from stopwise.market.rolling import retimed, rolled
from stopwise.problem.deal import Deal
from stopwise.risk.cash import UnknownCash, cash_paid
from stopwise.risk.positions import TradeOutcome, Unit
from stopwise.risk.trades import request_of
from stopwise.spec import Estimate, FieldError, InvalidRequest, Solver, markets
from stopwise.spec.portfolio_results import Attribution
from stopwise.spec.portfolios import PortfolioRequest, Trade
from stopwise.spec.problems import Problem

_SPOTS = {"spot", "forwards"}
"""The market's fields that the step `spots` takes from today."""
_VOLATILITIES = {"volatility", "swaptions", "mean_reversion", "correlation", "reversion"}
_VOLATILITIES |= {"v0", "kappa", "theta", "vol_of_vol", "rho", "jump_intensity", "jump_mean", "jump_volatility"}
"""The fields that the step `volatilities` takes: every parameter of a model's randomness."""
_RATES = {"rate", "forward_rate"}
_TRADES_IN_A_TASK = 256
"""The trades whose terms and cash one task finds. No trade is priced in such a task."""

_Revalue = Callable[[PortfolioRequest], Mapping[int, TradeOutcome]]
"""One unit of each trade of a request, by its place."""


class ProfitSplit(NamedTuple):
    figures: Array | None
    """[value or standard error, field of `Attribution`]. None if the trade has no value in some earlier market."""
    converged: bool
    warnings: list[str]


def attribution_of(figures: Array) -> Attribution:
    parts = (Estimate(value=value + 0.0, std_error=error) for value, error in figures.T.tolist())
    return Attribution(**dict(zip(Attribution.model_fields, parts, strict=True)))


class MarketSteps:
    """The markets from `previous` to the request's own. Raises `InvalidRequest` for a fault of `previous`."""

    def __init__(self, request: PortfolioRequest) -> None:
        assert request.previous
        earlier, today = request.previous, request.valuation_date
        now = rolled(request.market, today, request.day_count, "/market")
        carried = rolled(earlier, today, request.day_count, "/previous")
        bare = request.model_copy(
            update=dict.fromkeys(("previous", "greeks", "exposure")) | {"scenarios": [], "outputs": []}
        )
        self._requests = [
            bare.model_copy(update={"market": earlier, "valuation_date": earlier.valuation_date or today})
        ]
        for fields in (set(), _SPOTS, _SPOTS | _VOLATILITIES, _SPOTS | _VOLATILITIES | _RATES):
            self._requests.append(bare.model_copy(update={"market": _mixed(carried, now, fields)}))
        self._today = Market.of(request)
        try:
            self._markets = [*map(Market.of, self._requests), self._today]
        except InvalidRequest as error:
            raise InvalidRequest(map(_of_previous, error.errors)) from None
        self._years = self._markets[0].clock.fraction(today, "/previous/valuation_date") if today else 0.0

    def splits(
        self, trades: Sequence[Trade], units: Sequence[Unit], prices: _Revalue, executor: Executor
    ) -> list[ProfitSplit]:
        """For trades that have these prices today. A step that moves none of a trade's inputs does not price it."""
        tasks = [
            partial(_terms, part, self._markets[0], self._today, self._years)
            for part in batched(trades, _TRADES_IN_A_TASK)
        ]
        terms = [each for found in executor.map(tasks, inf) for each in found]
        paths: list[list[TradeOutcome]] = [[unit] for unit in units]
        for step in reversed(range(len(self._requests))):
            moves = self._moves(step)
            moved = [row for row, each in enumerate(terms) if isinstance(paths[row][0], Unit) and moves(each.today)]
            asked = [terms[row].today if step else terms[row].earlier for row in moved]
            found = prices(self._requests[step].model_copy(update={"trades": asked}))
            outcomes = {row: found[place] for place, row in enumerate(moved)}
            for row, path in enumerate(paths):
                path.insert(0, outcomes.get(row, path[0]))
        return [self._split(each, path) for each, path in zip(terms, paths, strict=True)]

    def _moves(self, step: int) -> Callable[[Trade], bool]:
        """Whether a trade's inputs differ between this market and the next."""
        before, after = self._markets[step : step + 2]
        known: dict[tuple[str | None, ...], bool] = {}

        def moves(trade: Trade) -> bool:
            if (key := (trade.currency, *trade.on)) not in known:
                known[key] = True
                with suppress(InvalidRequest):  # pricing it says why
                    inputs = [vars(each.inputs(trade.on, each.currency_of(trade))) for each in (before, after)]
                    known[key] = before.clock != after.clock or inputs[0] != inputs[1]
            return known[key]

        return moves

    def _split(self, terms: "_Terms", path: list[TradeOutcome]) -> ProfitSplit:
        if not isinstance(first := path[0], Unit):
            why = first.detail if isinstance(first, Problem) else " ".join(each.detail for each in first)
            return ProfitSplit(
                None, False, [f"It has no `attribution`, for want of a price in an earlier market: {why}"]
            )
        trade, units = terms.today, [each for each in path if isinstance(each, Unit)]
        weights = [trade.quantity * market.fx(trade.currency or "") for market in self._markets]

        def change(start: int, end: int) -> tuple[float, float]:
            """Errors add in full, but one solve has the same error at both ends."""
            (before, error), (after, later_error) = units[start].price, units[end].price
            errors = abs(weights[start]) * error, abs(weights[end]) * later_error
            total = abs(errors[0] - errors[1]) if units[start] is units[end] else sum(errors)
            return weights[end] * (after + terms.cash) - weights[start] * (before + terms.cash * (start > 0)), total

        figures = np.array([change(0, -1), *(change(*ends) for ends in pairwise(range(len(units))))]).T
        return ProfitSplit(figures, all(each.converged for each in units), terms.warnings)


class _Terms(NamedTuple):
    today: Trade
    """Struck in today's market, and paid in today's currency, whichever market it is priced in."""
    earlier: Trade
    """The same trade, with its times counted from the earlier day."""
    cash: float
    """What one unit paid between the two days, in the trade's currency."""
    warnings: list[str]


def _terms(trades: Sequence[Trade], previous: Market, market: Market, years: float) -> list[_Terms]:
    return [_terms_of(trade, previous, market, years) for trade in trades]


def _terms_of(given: Trade, previous: Market, market: Market, years: float) -> _Terms:
    contract = as_struck(request_of(given, market, Solver()), market.clock)
    trade = given.model_copy(update={"contract": contract, "currency": market.currency_of(given)})
    if not (years and market.clock.today):
        return _Terms(trade, trade, 0.0, [])
    earlier, cash, warnings = _without_later_closes(retimed(trade, years, market.clock.today), previous.clock), 0.0, []
    try:
        deals = Deal.of(request_of(earlier, previous, Solver())), Deal.of(request_of(trade, market, Solver()))
        fixings = trade.fixings or market.closes(trade.on)
        cash = cash_paid(*deals, years, Closes(fixings, deals[1].model, market.clock) if fixings else None)
    except (UnknownCash, InvalidRequest) as why:
        warnings.append(f"/contract: `attribution` lacks what it paid between the two days, as {why}.")
    if trade.contract.type == "script" and re.search(r"\bt\b", trade.contract.model_dump_json()):
        warnings.append("/contract: `t` counts from each market's own day. For `attribution`, compare it with dates.")
    return _Terms(trade, earlier, cash, warnings)


def _without_later_closes(trade: Trade, clock: Clock) -> Trade:
    if not (given := trade.fixings):
        return trade
    past = [time <= 0 for time in clock.times(given.dates, "/fixings/dates")]
    kept = {name: list(compress(getattr(given, name), past)) for name in ("dates", "values")}
    return trade.model_copy(update={"fixings": given.model_copy(update=kept) if any(past) else None})


def _mixed(old: markets.Market, new: markets.Market, fields: set[str]) -> markets.Market:
    """The old market with these fields of the new. An asset that has changed its model takes only the spot.

    The closes are always the new market's, since a later day needs those up to it.
    """

    def mixed(before: Any, after: Any) -> Any:
        if before is None or after is None:
            return before
        names = fields & vars(before).keys() & vars(after).keys()
        changes = {name: getattr(after, name) for name in (names if type(before) is type(after) else names & _SPOTS)}
        return before.model_copy(update=changes | ({"fx": mixed(before.fx, after.fx)} if "fx" in vars(before) else {}))

    added = new.assets.keys() - old.assets.keys()
    return old.model_copy(
        update={
            part: {name: mixed(each, getattr(new, part).get(name)) for name, each in getattr(old, part).items()}
            for part in ("currencies", "assets")
        }
        | {"fixings": {name: each for name, each in new.fixings.items() if name not in added}}
    )


def _of_previous(error: FieldError) -> FieldError:
    inside = error.pointer.removeprefix("/market") if error.pointer.startswith("/market") else ""
    return error.model_copy(update={"pointer": f"/previous{inside}"})
