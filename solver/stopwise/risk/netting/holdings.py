"""Chooses how each trade is valued along the joint model's paths, and solves what that needs."""

from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stopwise import spec
from stopwise.contracts.linear import swap_of
from stopwise.market.clock import SAME_TIME
from stopwise.market.curves import ZERO, Accrual, rate_curve
from stopwise.market.market import Market
from stopwise.methods.grid.method import Grid
from stopwise.methods.values import ValueFunction
from stopwise.models.black_scholes import BlackScholes
from stopwise.models.equity import Equity
from stopwise.problem.deal import Deal
from stopwise.risk.netting.europeans import EuropeanTrade
from stopwise.risk.netting.flows import Flows
from stopwise.risk.netting.hybrid import Hybrid
from stopwise.risk.netting.joint import Joint
from stopwise.risk.netting.walking import JointDeal, Place, Walker
from stopwise.risk.sharing import Figure
from stopwise.risk.trades import request_of
from stopwise.spec import InvalidRequest, Solver, invalid
from stopwise.spec.portfolios import Trade

_LEAST_EFFORT = 2
"""Of a regression. A quantile shows a fit's own errors, which a price's hedge takes out."""

_MOST_VALUES, _FEW_DATES = 10_000_000, 50
"""Nodes x dates of one grid, all of which are kept: 80 MB. With fewer dates than that, time is the limit."""


class Linear(NamedTuple):
    flows: dict[str, Flows]
    """By currency."""
    spread: Accrual


class Holding(NamedTuple):
    """One trade, with a coarser valuation whose distance from the finer shows that one's bias."""

    id: str
    quantity: float
    on: list[str]
    currency: str
    fine: Linear | EuropeanTrade | Walker
    coarse: Linear | EuropeanTrade | Walker
    missed: float
    """How far the finer one's value today lies beyond the error of the trade's own price: a bias that both share."""


@dataclass(frozen=True, eq=False)
class Builder:
    struck: Market
    """Today's, which fixes the terms that depend on a spot."""
    market: Market
    solver: Solver
    times: tuple[float, ...]
    level: int
    """Of the coarser valuations."""

    def holdings(self, trades: list[Trade], prices: list[Figure | None]) -> list[Holding | str]:
        """Each, or why the joint model cannot take it. A price is that of one unit, alone in this market."""
        joints, found = dict[tuple[str, ...], Joint](), list[Holding | str]()
        for trade, price in zip(trades, prices, strict=True):
            try:
                currency = self.market.currency_of(trade)
                if (key := (currency, *trade.on)) not in joints:
                    joints[key] = Joint(self.market, trade.on, [currency])
                closed = self._closed_form(trade, currency, joints[key])
                fine, coarse = (closed, closed) if closed else self._walkers(trade, currency, joints[key])
                missed = _missed(fine, price) * abs(trade.quantity) * self.market.fx(currency)
                found.append(Holding(trade.id, trade.quantity, trade.on, currency, fine, coarse, missed))
            except InvalidRequest as error:
                found.append("; ".join(each.detail for each in error.errors))
        return found

    def _closed_form(self, trade: Trade, currency: str, joint: Joint) -> Linear | EuropeanTrade | None:
        contract, clock = trade.contract, self.market.clock
        spread = rate_curve(trade.discount_spread, clock, "/discount_spread") if trade.discount_spread else ZERO
        if isinstance(contract, spec.Swap):
            return Linear({currency: Flows.of(swap_of(contract, clock), joint.rates[currency])}, spread)
        if isinstance(contract, spec.Forward):
            side, expiry = 0, contract.expiry
        elif (
            isinstance(contract, spec.Vanilla) and isinstance(contract.exercise, spec.European) and not contract.barrier
        ):
            side, expiry = 1 if contract.right == "call" else -1, contract.exercise.expiry
        else:
            return None
        (asset,), years = trade.on, clock.time(expiry, "/contract")
        model, is_at_home = joint.assets[asset], joint.homes[asset] == currency
        if not side and is_at_home and (foreign := joint.foreign.get(asset)):
            legs = (foreign, 1.0), (currency, -contract.strike)
            flows = {name: Flows.known(units * np.exp(-joint.rates[name].rate(years)), years) for name, units in legs}
            return Linear(flows, spread)
        is_proportional = isinstance(model, Equity) and all(each.amount is None for _, each in model.dividends)
        if is_proportional and (isinstance(model, BlackScholes) or (is_at_home and not side)):
            return EuropeanTrade(asset, currency, side, contract.strike, years, spread)
        return None

    def _walkers(self, trade: Trade, currency: str, joint: Joint) -> tuple[Walker, Walker]:
        deal = Deal.of(request_of(trade, self.struck, self.solver), self.market.inputs(trade.on, currency))
        if deal.script.inventory or deal.style == "perpetual":
            raise invalid("/contract", "The joint model takes no inventory, several rights or perpetual exercise")
        if getattr(trade.contract, "hazard_rate", 0):
            raise invalid("/contract", "Its share can default, and the market's asset cannot")
        if deal.model.longest_step and joint.touching(trade.on, currency):
            deal = deal.with_solver(method="grid")  # a hybrid's paths have no finer steps to measure a scheme's bias by
        place = Place(self.market, tuple(trade.on), currency)
        apart = deal.with_solver(seed=deal.solver.seed ^ 1)  # so that the difference shows a fit's noise too
        deals = [
            JointDeal.at(deal, self.times, self.level + 1, place),
            JointDeal.at(apart, self.times, self.level, place),
        ]
        fine, coarse = map(Walker, deals, _solved(deals) if deal.horizon > SAME_TIME else [None, None])
        return fine, coarse


def _missed(valuer: Linear | EuropeanTrade | Walker, price: Figure | None) -> float:
    """Under random rates, a trade on assets has no price in its own model to compare with."""
    if not (price and isinstance(valuer, Walker)) or isinstance(valuer.deal.model, Hybrid):
        return 0.0
    today = valuer.today()
    return 0.0 if today is None else max(abs(today - price[0]) - price[1], 0.0)


def _solved(deals: list[JointDeal]) -> list[ValueFunction]:
    """All by one method, since their difference is to show its error."""
    from stopwise.methods.grid.backward.reach import layout_of  # these load Numba
    from stopwise.methods.grid.outputs.values import GridValues
    from stopwise.methods.regression.values import RegressionValues

    (finest, *_), grid = deals, Grid()
    method = "regression" if finest.model.factors > 1 and getattr(finest.model, "jumps", None) else finest.solver.method
    if not grid.refusal(finest) and (method == "grid" or (method != "regression" and grid.suits(finest))):
        with suppress(InvalidRequest):
            layout = layout_of(finest)
            for level in range(finest.level, 0, -1):
                if layout.most_nodes(level) * max(len(layout.dates), _FEW_DATES) <= _MOST_VALUES:
                    return [GridValues(deal, level - coarser) for coarser, deal in enumerate(deals)]
    if isinstance(finest.model, Hybrid) and finest.model.longest_step:
        raise invalid("/contract", "Under random rates, a skew or a random variance needs a contract that a grid takes")
    steps = int(finest.errs_between_dates or bool(finest.model.longest_step))
    return [RegressionValues.fitted(deal, _LEAST_EFFORT + deal.level, level=steps * deal.level) for deal in deals]
