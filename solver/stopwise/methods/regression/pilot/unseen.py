"""How much could be paid on outcomes that no sample shows.

By the rule of three, an outcome that n samples all miss has a chance of under about 3 / n. The interval keeps that
share of what is at stake there.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from stopwise.arrays import PILOT, Array, Value, flat, stream
from stopwise.contracts.expressions.analysis import has_ridge
from stopwise.contracts.expressions.conditions import (
    conditions_on_state,
    effects_of_state,
    joint_conditions,
    joint_failures,
    may_be_a_band,
    products,
    regions,
)
from stopwise.contracts.expressions.evaluate import Scope
from stopwise.contracts.expressions.tree import Formula, Node, constant
from stopwise.market.clock import SAME_TIME
from stopwise.methods.regression.discrete import Problem
from stopwise.methods.regression.pilot.stakes import UTMOST, Reach, dated_formulas, most_at_stake
from stopwise.simulation.drifts import DriftMixture
from stopwise.simulation.paths import Walk

_PATHS = 256
_SEEN = 3
"""A condition that holds on this many of them will hold on about a hundred samples of the smallest run."""
_LEAST_STAY = 0.6
"""A path that is in a band stays there for a step this often if the band is two deviations of a step wide."""

_Regions = dict[str, tuple[Node, Array]]
"""Margins, each with its times, by their texts."""


@dataclass(frozen=True)
class Unseen:
    corridor: float = 0.0
    """At stake in a region that the pilot never entered, and that no drift can be trusted to lead to."""
    level: float | None = None
    """At stake if all samples come out equal; None for about the size of the price."""
    narrow: bool = False
    """Whether that region may be a band of the market, whose edges a lattice places only roughly."""

    @staticmethod
    def of(problem: Problem, mixture: DriftMixture | None, varies: bool) -> "Unseen":
        """`varies` is whether any of the pilot's paths, plain or drifted, paid differently from the others."""
        formulas = dated_formulas(problem)
        joint = _dated(formulas, lambda root: (*joint_conditions(root), *joint_failures(root)))
        missed = _never_entered(problem, mixture, _other_regions(problem, formulas) | joint)
        if varies and not missed:
            return Unseen()
        utmost = Reach.of(problem, UTMOST)
        possible = {text for text, (margin, at) in missed.items() if np.any(utmost.box(at)(margin).value.high >= 0)}
        # With no ridge, a formula is convex, and lines far out in every direction would have shown it change. But state
        # can wait for a path that turns back, as a knock-in's does.
        bent = [(each.root, at) for each, at in formulas if problem.deal.script.opening or has_ridge(each.root, 1)]
        if not (varies or possible) and all(utmost.is_fixed(*each) for each in bent):
            return Unseen(level=0.0)
        stake, bounded = most_at_stake(problem), [joint[text][0] for text in possible & joint.keys()]
        blind = not (varies or problem.deal.script.barriers)  # through a bridge, samples see more than the pilot
        # A stake with no bound refuses the contract. Only a joint condition warrants that before any sample is seen.
        hides = bounded or (stake < np.inf and (possible or blind))
        return Unseen(stake if hides else 0.0, stake, any(map(may_be_a_band, bounded)))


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
    box = Reach.of(problem, UTMOST).box(times) if doubtful else None
    return bool(box) and any(np.any(box(margin).value.high >= 0) for margin in doubtful if box)


class Sight(NamedTuple):
    """What formulas see at an instant, on the pilot's paths."""

    time: float
    before: Scope
    after: Scope
    """With the state as it is before the leg's events, and after them."""
    likelihood: Array
    alive: Value
    """The chance that the contract has lasted until the leg."""


def sights_along(problem: Problem, mixture: DriftMixture | None, repeats: int = 1) -> Iterator[Sight]:
    """A perpetual contract's one step can be repeated."""
    model, walk = problem.deal.model, Walk(problem.starts(_PATHS, float), mixture, stream(0, PILOT, 1))
    alive: Value = 1.0
    for step in problem.steps * repeats:
        for leg in step.legs:
            earlier = list(walk.state[model.factors :])
            stride = walk.advance(replace(step, legs=(leg,)))
            scope = partial(Scope, model, leg.instant.time, walk.state[: model.factors], strict=False)
            later = list(walk.state[model.factors :])
            yield Sight(leg.instant.time, scope(earlier), scope(later), walk.likelihood, alive)
            alive = alive * stride.alive
        alive = alive * problem.chance_to_go_on


def _other_regions(problem: Problem, formulas: list[tuple[Formula, Array]]) -> _Regions:
    """The regions that no drift may lead to, though they are no band of the market."""
    events, today = problem.deal.script.events, _changeable(problem)
    updates = {id(formula) for event in events for _, formula in event.assign}  # they matter only through the others
    found = _dated(formulas, lambda root: (*conditions_on_state(root), *products(root)))
    found |= _dated([each for each in formulas if id(each[0]) not in updates], partial(effects_of_state, today=today))
    if problem.perpetual:  # it has no drifts at all
        found |= _dated(formulas, regions)
    if any(event.stop_if for event in events):  # living to the end is a condition too
        found["alive"] = constant(0.0), np.array([problem.horizon])
    return found


def _changeable(problem: Problem) -> dict[int, float]:
    """Today's value of each state variable that may yet be set, by row.

    A bridge gives each sample its chance of a barrier's hit, so the only flag of a contract is seen even if it is rare.
    """
    script, today = problem.deal.script, problem.opening.state[problem.deal.model.factors :, 0, 0]
    rows = [row for event in script.events if max(event.times, default=0) > 0 for row, _ in event.assign]
    rows += [variable.value for barrier in script.barriers for variable, _ in barrier.assign if len(today) > 1]
    return {row: float(today[row]) for row in rows}


def _dated(formulas: list[tuple[Formula, Array]], margins: Callable[[Node], Iterable[Node]]) -> _Regions:
    return {margin.text: (margin, times) for formula, times in formulas for margin in margins(formula.root)}


def _never_entered(problem: Problem, mixture: DriftMixture | None, watched: _Regions) -> _Regions:
    """Those of the regions that next to no path met. The others are removed from `watched`.

    Among several normals, a drift can lead into a region far from its likeliest point, and show next to none of its
    value. There a path counts only by its likelihood.
    """
    entered = {text: np.zeros(_PATHS) for text in watched}
    for sight in sights_along(problem, mixture, problem.resolution if problem.perpetual else 1) if watched else ():
        counts = sight.alive * (sight.likelihood if problem.deal.model.drivers > 1 else 1.0)
        for text, (margin, times) in list(watched.items()):
            if np.abs(times - sight.time).min() < SAME_TIME:
                inside = flat(np.logical_not((sight.before(margin) < 0) & (sight.after(margin) < 0)))  # NaN counts
                entered[text] = np.where(entered[text], entered[text], inside * counts)
                if entered[text].sum() >= _SEEN:
                    del watched[text]
        if not watched:
            break
    return watched
