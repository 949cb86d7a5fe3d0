"""How much could be paid on outcomes that no sample shows.

By the rule of three, an outcome that n samples all miss has a chance of under about 3 / n. The interval keeps that
share of what is at stake there.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from stopwise.arrays import PILOT, Array, flat, stream
from stopwise.contracts.expressions.analysis import has_ridge
from stopwise.contracts.expressions.boxes import Box
from stopwise.contracts.expressions.conditions import conditions_on_state, joint_conditions, joint_failures, products
from stopwise.contracts.expressions.evaluate import Scope
from stopwise.contracts.expressions.tree import Formula, Node
from stopwise.contracts.script import Script
from stopwise.methods.regression.discrete import Problem
from stopwise.simulation.drifts import DriftMixture
from stopwise.simulation.paths import Walk

_PATHS = 256
_SEEN = 3
"""A condition that holds on this many of them will hold on about a hundred samples of the smallest run."""
_WIDE_PATHS, _ORDINARY, _UTMOST = 64, 1.8, 5.0
"""So many paths, with shocks this many times too large, reach about 4 standard deviations, and about 11."""
_LEAST_STAY = 0.6
"""A path that is in a band stays there for a step this often if the band is two deviations of a step wide."""

_Regions = dict[str, tuple[Node, Array]]
"""Margins, each with its times, by their texts."""


@dataclass(frozen=True)
class Unseen:
    corridor: float = 0.0
    """At stake in a region that the pilot never entered: one that several conditions bound together, or the whole of
    where the contract pays."""
    level: float | None = None
    """At stake if all samples come out equal; None for about the size of the price."""
    narrow: bool = False
    """Whether that region is one of the market alone, such as a band, whose edges a lattice places only roughly."""

    @staticmethod
    def of(problem: Problem, mixture: DriftMixture | None, varies: bool) -> "Unseen":
        """`varies` is whether any of the pilot's paths, plain or drifted, paid differently from the others."""
        formulas, unchanged = dated_formulas(problem), _changeable(problem)
        joint = _dated(formulas, lambda root: (*joint_conditions(root), *joint_failures(root)))
        others = _dated(formulas, lambda root: (*conditions_on_state(root, unchanged), *products(root)))
        missed = _never_entered(problem, mixture, others | joint)
        if varies and not missed:
            return Unseen()
        utmost = _Reach.of(problem, _UTMOST)
        possible = {text for text, (margin, at) in missed.items() if np.any(utmost.box(at)(margin).value.high >= 0)}
        # With no ridge, a formula is convex, and lines far out in every direction would have shown it change. But state
        # can wait for a path that turns back, as a knock-in's does.
        bent = [(each.root, at) for each, at in formulas if problem.deal.script.opening or has_ridge(each.root, 1)]
        if not (varies or possible) and all(utmost.is_fixed(*each) for each in bent):
            return Unseen(level=0.0)
        stake, narrow = most_at_stake(problem), not possible.isdisjoint(joint)
        # A bridge gives each sample its chance of a barrier, so samples see there what the pilot's paths do not.
        blind = not (varies or problem.deal.script.barriers)
        # A state's range alone can leave the stake with no bound, as in S / x where x is 0 until it is fixed.
        return Unseen(stake if narrow or (stake < np.inf and (possible or blind)) else 0.0, stake, narrow)


def most_at_stake(problem: Problem) -> float:
    """The most that the contract pays or costs in all, wherever paths ordinarily get. It may be infinite.

    If it pays nothing there, all its value lies further out, and so does the stake.
    """
    return _stake(problem, _ORDINARY) or _stake(problem, _UTMOST)


def _stake(problem: Problem, inflation: float) -> float:
    deal, reach = problem.deal, _Reach.of(problem, inflation)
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


def steps_over_bands(problem: Problem, mixture: DriftMixture | None) -> bool:
    """Whether the payoff has a region, such as a narrow band, that paths may pass through between two dates."""
    script = problem.deal.script
    payoffs = [each.payoff for each in script.provisions if each.payoff] or [script.payoff]
    margins = [margin for payoff in payoffs for margin in joint_conditions(payoff.root)]
    if not margins:
        return False
    inside = np.array(
        [
            [sight.before(margin) + np.zeros((_PATHS, 1)) >= 0 for margin in margins]
            for sight in sights_along(problem, mixture)
        ]
    )
    visits, stays = inside[:-1].sum((0, 2, 3)), (inside[:-1] & inside[1:]).sum((0, 2, 3))
    doubtful = [margin for margin, each in zip(margins, stays < _LEAST_STAY * visits + _SEEN, strict=True) if each]
    times = np.array([node.time for node in problem.nodes if node.decision])
    box = _Reach.of(problem, _UTMOST).box(times) if doubtful else None
    return bool(box) and any(np.any(box(margin).value.high >= 0) for margin in doubtful if box)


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


class Sight(NamedTuple):
    """What formulas see at an instant, on the pilot's paths."""

    time: float
    before: Scope
    after: Scope
    """With the state as it is before the leg's events, and after them."""
    likelihood: Array


def sights_along(problem: Problem, mixture: DriftMixture | None) -> Iterator[Sight]:
    model, walk = problem.deal.model, Walk(problem.starts(_PATHS, float), mixture, stream(0, PILOT, 1))
    for step in problem.steps:
        for leg in step.legs:
            earlier = list(walk.state[model.factors :])
            walk.advance(replace(step, legs=(leg,)))
            scope = partial(Scope, model, leg.instant.time, walk.state[: model.factors], strict=False)
            yield Sight(leg.instant.time, scope(earlier), scope(list(walk.state[model.factors :])), walk.likelihood)


def _changeable(problem: Problem) -> dict[int, float]:
    """Today's value of each state variable that an event may yet set, by row."""
    today = problem.opening.state[problem.deal.model.factors :, 0, 0]
    events = (event for event in problem.deal.script.events if max(event.times, default=0) > 0)
    return {row: float(today[row]) for event in events for row, _ in event.assign}


def _dated(formulas: list[tuple[Formula, Array]], margins: Callable[[Node], Iterable[Node]]) -> _Regions:
    return {margin.text: (margin, times) for formula, times in formulas for margin in margins(formula.root)}


def _never_entered(problem: Problem, mixture: DriftMixture | None, watched: _Regions) -> _Regions:
    """Those of the regions that next to no path met. The others are removed from `watched`.

    Among several normals, a drift can lead into a region far from its likeliest point, and show next to none of its
    value. There a path counts only by its likelihood.
    """
    entered = {text: np.zeros(_PATHS) for text in watched}
    for sight in sights_along(problem, mixture) if watched else ():
        counts = sight.likelihood if problem.deal.model.drivers > 1 else 1.0
        for text, (margin, times) in list(watched.items()):
            if np.isclose(times, sight.time).any():
                inside = flat((sight.before(margin) >= 0) | (sight.after(margin) >= 0))
                entered[text] = np.where(entered[text], entered[text], inside * counts)
                if entered[text].sum() >= _SEEN:
                    del watched[text]
        if not watched:
            break
    return watched


@dataclass(frozen=True)
class _Reach:
    """The least and the greatest value of each row of the state, at any time."""

    problem: Problem
    low: Array
    high: Array

    @staticmethod
    def of(problem: Problem, inflation: float) -> "_Reach":
        """On paths whose shocks are so many times too large."""
        model, rng, state = problem.deal.model, stream(0, PILOT, 2), problem.starts(_WIDE_PATHS, float)
        low, high = state.min((1, 2)), state.max((1, 2))
        for step in problem.steps * (problem.resolution if problem.perpetual else 1):
            for leg in step.legs:
                normals = inflation * rng.standard_normal((model.drivers, _WIDE_PATHS, 1))
                shocks = [leg.transition.shocks(normals)] if leg.transition else []
                state = replace(step, legs=(leg,)).advance(state, shocks, strict=False).state
                low, high = np.fmin(low, state.min((1, 2))), np.fmax(high, state.max((1, 2)))
        reach = _Reach(problem, low, high)
        # A state variable may also be set by a condition that no path met.
        for event in problem.deal.script.events:
            for row, formula in event.assign if event.times else ():
                least, most = reach.box(np.array(event.times))(formula.root).value
                row += model.factors
                low[row], high[row] = np.fmin(low[row], np.min(least)), np.fmax(high[row], np.max(most))
        return reach

    def box(self, times: Array) -> Box:
        model = self.problem.deal.model
        return Box(times, self.low, self.high, model.assets, model.factors, model.bond)

    def is_fixed(self, node: Node, times: Array) -> bool:
        low, high = self.box(times)(node).value
        return bool(np.all(low == high))
