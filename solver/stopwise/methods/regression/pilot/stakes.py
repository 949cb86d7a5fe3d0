"""The most that a contract can pay or cost, by interval arithmetic over the states that wide paths reach."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from stopwise.arrays import PILOT, Array, stream
from stopwise.contracts.expressions.boxes import Box
from stopwise.contracts.expressions.tree import Formula, Node
from stopwise.contracts.script import Script
from stopwise.market.clock import SAME_TIME
from stopwise.methods.regression.discrete import Problem

_WIDE_PATHS, _ORDINARY, UTMOST = 64, 1.8, 5.0
"""So many paths, with shocks this many times too large, reach about 4 standard deviations, and about 11."""


def most_at_stake(problem: Problem) -> float:
    """The most that the contract pays or costs in all, wherever paths ordinarily get. It may be infinite.

    If it pays nothing there, all its value lies further out, and so does the stake.
    """
    return _stake(problem, _ORDINARY) or _stake(problem, UTMOST)


def _stake(problem: Problem, inflation: float) -> float:
    deal, reach = problem.deal, Reach.of(problem, inflation)
    stake, paying, final, redeeming = 0.0, deal.script.flows(), 0.0, _redemptions(deal.script)
    once = [
        deal.script.payoff,
        *(each.payoff for each in deal.script.provisions),
        getattr(deal.script.exit, "pay", None),
    ]
    for formula, times in dated_formulas(problem):
        discounts = np.array([deal.model.discount(0, time) for time in times])
        sizes = discounts * np.nan_to_num(reach.box(times)(formula.root).value.largest, nan=np.inf, posinf=np.inf)
        if any(formula is each for each in redeeming):
            final = max(final, sizes.max())
        else:
            stake += sizes.max() if formula in once else sizes.sum() if formula in paying else 0.0
    return float(stake + final)


def _redemptions(script: Script) -> list[Formula]:
    """The payments of which a path gets one at most, since the next event ends the contract wherever one is made."""
    return [
        event.pay
        for event, after in pairwise(script.events)
        if event.pay and after.stop_if and event.times == after.times and _implies(event.pay.root, after.stop_if.root)
    ]


def _implies(amount: Node, condition: Node) -> bool:
    """Whether the condition holds wherever the amount is not 0."""
    is_a_factor = amount.op == "*" and any(_implies(each, condition) for each in amount.args)
    return is_a_factor or condition.text in (amount.text, "1.0")


def dated_formulas(problem: Problem) -> list[tuple[Formula, Array]]:
    """Each formula, with the times after today at which it is evaluated."""
    script, decisions = problem.deal.script, [node.time for node in problem.nodes if node.decision]
    dated = [(formula, decisions) for formula in (script.payoff, script.running) if formula]
    others = [formula for each in script.provisions for formula in each.formulas() if formula is not script.payoff]
    dated += [(formula, decisions) for formula in others]
    if script.exit and script.exit.pay:
        dated.append((script.exit.pay, [leg.instant.time for step in problem.steps for leg in step.legs]))
    dated += [(formula, event.times) for event in script.events for formula in event.formulas()]
    dated += [(each.pay, [min(each.end, problem.horizon)]) for each in script.barriers if each.pay]
    return [(formula, np.array(later)) for formula, times in dated if (later := [time for time in times if time > 0])]


@dataclass(frozen=True)
class Reach:
    """The least and the greatest value of each row of the state, as [row, instant], today and after each leg."""

    problem: Problem
    times: Array
    low: Array
    high: Array

    @staticmethod
    def of(problem: Problem, inflation: float) -> "Reach":
        """On paths whose shocks are so many times too large."""
        model, rng, state = problem.deal.model, stream(0, PILOT, 2), problem.starts(_WIDE_PATHS, float)
        seen = [(0.0, state.min((1, 2)), state.max((1, 2)))]
        for step in problem.steps * (problem.resolution if problem.perpetual else 1):
            for leg in step.legs:
                normals = inflation * rng.standard_normal((model.drivers, _WIDE_PATHS, 1))
                shocks = [leg.transition.shocks(normals)] if leg.transition else []
                state = replace(step, legs=(leg,)).advance(state, shocks, strict=False).state
                seen.append((leg.instant.time, state.min((1, 2)), state.max((1, 2))))
        times, low, high = (np.array(each).T for each in zip(*seen, strict=True))
        reach = Reach(problem, times, low, high)
        # A state variable may also be set by a condition that no path met.
        for event in problem.deal.script.events:
            for row, formula in event.assign if event.times else ():
                least, most = reach.box(np.array(event.times))(formula.root).value
                row += model.factors
                low[row], high[row] = np.fmin(low[row], np.min(least)), np.fmax(high[row], np.max(most))
        return reach

    def box(self, times: Array) -> Box:
        """The market at any time. The state leaves out what it was before it was last set, as x is 0 in S / x."""
        model, first = self.problem.deal.model, max(np.argmax(self.times > times.min() - SAME_TIME) - 1, 0)
        low, high = (
            np.append(extreme(each[: model.factors], axis=1), extreme(each[model.factors :, first:], axis=1))
            for extreme, each in ((np.fmin.reduce, self.low), (np.fmax.reduce, self.high))
        )
        return Box(times, low, high, model.assets, model.factors, model.bond)

    def is_fixed(self, node: Node, times: Array) -> bool:
        low, high = self.box(times)(node).value
        return bool(np.all(low == high))
