"""Expected cash flows, and the chance of ending, by date: plain paths that follow a method's value function.

A second run, with a coarser value function and coarser time steps, measures the bias.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise
from math import ceil, sqrt

import numpy as np

from stopwise.arrays import OUTPUTS, Array, Value, stream
from stopwise.contracts.expressions.evaluate import Scope
from stopwise.market.clock import SAME_TIME, distinct
from stopwise.methods.job import Job
from stopwise.methods.values import ValueFunction
from stopwise.models.capabilities import TimeStepped
from stopwise.outputs.exercise import tie
from stopwise.outputs.exposure import OVERTIME
from stopwise.outputs.report import PriceInterval, Valuation
from stopwise.problem.bridge import Bridge
from stopwise.problem.deal import Deal
from stopwise.problem.debts import Debts
from stopwise.problem.observed import Observed, observed
from stopwise.problem.step import Leg, Move, Step
from stopwise.problem.timeline import Instant, instants
from stopwise.spec import Estimate
from stopwise.spec.result import CashFlow

_GROUPS = 32
"""Of paths. Their means give the standard errors."""
_MOST_PATHS, _MOST_MOVES = 1 << 17, 1 << 22
"""A move is one factor of one path on one step. So many moves are about half a second's work."""
_SHOWN, _STEPS = 16, (32, 128)
"""Where things happen between dates: the dates to report on, and the steps of the two runs. The bias of stopping only
on steps goes as the root of their length, so with four times as many it equals the change between the runs."""

_FlowSums = dict[float, Array]
"""By time: the present value and the chance of ending, as [2, group]."""


def with_cash_flows(job: Job, method: str, valuation: Valuation) -> Valuation:
    deal = job.deal
    finest = len(valuation.theory.grid.values) - 1 if valuation.theory.grid else 3
    # A decision needs a value function only if something comes after it.
    needs_values = len(deal.decisions) + (deal.decisions[-1:] < [deal.horizon]) > 1
    if needs_values and job.out_of_time and valuation.diagnostics and not valuation.diagnostics.fits:
        return valuation  # the price had no time for one fit, and these tasks would make two
    exact = not (needs_values or _is_continuous(deal) or deal.model.longest_step)
    tasks = [partial(_run, deal, method == "regression", finest, fine) for fine in (True, False)[: 2 - exact]]
    if len(runs := job.run("outputs", tasks, OVERTIME)) < len(tasks):
        return valuation
    return replace(valuation, cash_flows=_report(deal, runs[0], runs[-1], valuation.price))


def _is_continuous(deal: Deal) -> bool:
    """Whether the contract can end between its dates."""
    return bool(deal.windows or deal.script.barriers or deal.script.exit)


def _even(deal: Deal, count: int) -> list[float]:
    return np.linspace(0, max(deal.horizon, 0.0), count + 1).tolist()


def _report(deal: Deal, fine: _FlowSums, coarse: _FlowSums, price: PriceInterval) -> list[CashFlow]:
    """What happens between the contract's own dates is counted on the next date that is shown."""
    script, times = deal.script, distinct([*fine, *coarse])
    if _is_continuous(deal):
        rights = [time for each in script.provisions if not each.continuous for time, _ in each.windows]
        lagged = [paid for event in script.events for paid in (event.paid_at or {}).values()]
        lagged += map(Debts(deal).paid_by, rights if script.provisions else deal.decisions)
        times = distinct([*_even(deal, _SHOWN), *deal.decisions, *deal.event_times, *rights, *lagged, *times[-1:]])
    growth = deal.script.quoting.growth if deal.script.quoting else 1.0
    tables = np.zeros((2, len(times), 3, _GROUPS))
    for table, sums in zip(tables, (fine, coarse), strict=True):
        for time, (values, ends) in sums.items():
            amounts = values / deal.model.discount(0.0, time)
            table[bisect_left(times, time - SAME_TIME)] += amounts / growth, values / growth, ends
    means, rough = tables.mean(3)
    errors = tables[0].std(2, ddof=1) / sqrt(_GROUPS) + np.abs(means - rough)
    # What the flows clearly lack of the price lies in outcomes that no path met, and may fall on any date.
    lacking = abs(means[:, 1].sum() - price.centre / growth) - 3 * errors[:, 1].sum() - price.half_width
    errors[:, :2] += max(lacking, 0.0) / np.array([[deal.model.discount(0.0, time), 1.0] for time in times])
    figures = (
        [Estimate(value=x + 0.0, std_error=e) for x, e in zip(*row, strict=True)]
        for row in zip(means, errors, strict=True)
    )
    return [
        CashFlow(time=time, amount=amount, present_value=value, end_probability=ends)
        for time, (amount, value, ends), seen in zip(times, figures, np.abs(tables).sum((0, 2, 3)), strict=True)
        if seen
    ]


def _run(deal: Deal, by_regression: bool, finest: int, fine: bool) -> _FlowSums:
    dates = distinct([*_even(deal, _STEPS[fine] * _is_continuous(deal)), *deal.model.breaks])
    stepped = observed(deal, dates=tuple(dates))
    return _Paths(stepped, cache(partial(_values, stepped, by_regression, finest, fine)), 1 + fine).followed()


def _values(deal: Deal, by_regression: bool, finest: int, fine: bool) -> ValueFunction:
    """Each method is loaded only if it is used."""
    if not by_regression:
        from stopwise.methods.grid.outputs.values import GridValues

        return GridValues(deal, finest - 1 + fine)
    from stopwise.methods.regression.values import RegressionValues

    return RegressionValues.fitted(deal, effort=(3 if deal.model.factors == 1 else 1) + fine, seed=int(fine))


class _Paths:
    """Antithetic paths, as [factor or variable, path, 1]. Amounts are to the decider until they are counted."""

    def __init__(self, deal: Observed, values: Callable[[], ValueFunction], substeps: int) -> None:
        self.deal, self.model, self.values = deal, deal.model, values
        self.step = Step(deal.model, deal.script.sign, (), deal.script.exit)
        self.laid = [each for each in instants(deal) if each.time <= max(deal.horizon, 0.0) + SAME_TIME]
        self.legs = [[], *(list(self._legs(*pair, substeps)) for pair in pairwise(self.laid))]
        moves = (1 + sum(map(len, self.legs))) * (self.model.factors + len(deal.script.opening))
        self.paths = 2 * _GROUPS * max(min(_MOST_PATHS, _MOST_MOVES // moves) // (2 * _GROUPS), 8)
        self.state = deal.start.repeat(self.paths, axis=1)
        self.alive, self.deflator = np.ones((2, self.paths, 1))
        self.sums: _FlowSums = defaultdict(lambda: np.zeros((2, _GROUPS)))

    def followed(self) -> _FlowSums:
        rng = stream(self.deal.seed, OUTPUTS, 10)
        for place, (instant, legs) in enumerate(zip(self.laid, self.legs, strict=True)):
            for leg in legs:
                self._move(leg, instant.time, rng)
            self._events(instant)
            if instant.decision:
                self._decide(place)
        if self.deal.horizon >= 0:
            self._end(self.laid[-1].time, 0.0)
        return dict(self.sums)

    def _legs(self, earlier: Instant, later: Instant, substeps: int) -> Iterator[Leg]:
        start, end, model = earlier.time, later.time, self.model
        count = ceil((end - start) / model.longest_step_from(start)) * substeps if isinstance(model, TimeStepped) else 1
        for first, last in pairwise(np.linspace(start, end, count + 1).tolist() if end > start else []):
            move, bridge = (
                model.transition(first, last, np.inf),
                Bridge.of(self.deal, first, last, earlier.window, True),
            )
            yield Leg(bridge.tossed(move) if bridge else move, last - first, Instant(last), bridge=bridge)

    def _move(self, leg: Leg, time: float, rng: np.random.Generator) -> None:
        assert leg.transition
        normals = rng.standard_normal((self.model.drivers + leg.transition.extra, self.paths // 2, 1, 1)) * [[1], [-1]]
        shocks = leg.transition.shocks(normals.reshape(-1, self.paths, 1))
        move = replace(self.step, legs=(leg,)).advance(self.state, [shocks], strict=False)
        self._pay(time, self.alive * move.flows)
        self._end(time, self.alive * move.survival)
        self.state, self.deflator = move.state, self.deflator * move.deflator

    def _events(self, instant: Instant) -> None:
        if instant.dividend:
            self.state = self._across(replace(instant, events=()), self.state).state
        factors, sign = self.state[: self.model.factors], self.step.sign
        actions, memory, alive = self.step.events(instant, factors, list(self.state[len(factors) :]), self.alive)
        for scope, formula, weight, paid_at, _ in actions:
            if weight is not None:
                self._defer(instant.time, paid_at or instant.time, sign * weight * scope.checked(formula))
        self._end(instant.time, alive)
        if instant.events and memory:
            self.state = np.concatenate([factors, [np.broadcast_to(each, self.alive.shape) for each in memory]])

    def _decide(self, place: int) -> None:
        deal, time, scope = self.deal, self.laid[place].time, self._scope(place, self.state)
        holding = self._continuation(place, self.state) + deal.running(scope)
        # In a window the value meets the payoff, and only rounding would tell them apart.
        close = tie(deal, np.minimum(np.abs(holding), deal.scale)) if deal.windows else 0.0
        own, opposing = deal.stops(scope, holding, close)
        for side, stops in ((deal.script.sign, own), (-deal.script.sign, opposing)):
            for paid_at, value in deal.debts.due_on_stopping(scope, side) if np.any(stops) else ():
                self._pay(max(paid_at, time), np.where(stops, self.alive * deal.script.sign * value, 0.0))
        self._end(time, self.alive * ~(own | opposing))
        self._pay(time, self.alive * deal.running(scope))

    def _continuation(self, place: int, state: Array) -> Array:
        """What going on from this instant is worth. The value function is read only after a date's last instant."""
        deal, time, later = self.deal, self.laid[place].time, place + 1
        if later == len(self.laid):
            return np.zeros((self.paths, 1))
        if self.laid[later].time != time:
            return self.values().continuation(time, state)
        move = self._across(self.laid[later], state)
        value = self._continuation(later, move.state)
        if self.laid[later].decision:
            scope = self._scope(later, move.state)
            value = deal.decision.value(deal.payoff(scope), value + deal.running(scope), deal.ceiling(scope))
        return np.asarray(move.flows + move.survival * value)

    def _across(self, instant: Instant, state: Array) -> Move:
        return Step.at(self.model, self.step.sign, instant).advance(state, (), strict=False)

    def _scope(self, place: int, state: Array) -> Scope:
        return self.deal.scope(self.laid[place].time + self.laid[place].nudge, state)

    def _defer(self, time: float, paid_at: float, amounts: Value) -> None:
        lag = self.model.deferred(time, paid_at, self.state[: self.model.factors]) if paid_at > time else 1.0
        self._pay(paid_at, amounts * lag)

    def _pay(self, paid_at: float, values: Value) -> None:
        """`values` are as of the paths' own time."""
        if np.any(values):
            self.sums[paid_at][0] += (self.step.sign * self.deflator * values).reshape(_GROUPS, -1).mean(1)

    def _end(self, time: float, left: Value) -> None:
        if np.any(ended := self.alive - left):
            self.sums[time][1] += ended.reshape(_GROUPS, -1).mean(1)
            self.alive = self.alive - ended
