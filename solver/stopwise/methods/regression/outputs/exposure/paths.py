"""Follows a policy along paths of the model's own law, and values the contract on the dates of its exposure."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from stopwise.arrays import Array, Value, flat
from stopwise.market.clock import SAME_TIME
from stopwise.methods.regression.discrete import Problem
from stopwise.methods.regression.fit.policy import Policy
from stopwise.methods.regression.outputs.exposure.shocks import Shocks
from stopwise.methods.regression.outputs.exposure.sign import sign_of_value
from stopwise.methods.regression.sampling.children import Children
from stopwise.outputs.exercise import tie
from stopwise.problem.debts import Ledger
from stopwise.problem.observed import Observed
from stopwise.problem.step import Leg, Step
from stopwise.problem.timeline import Instant

LEAST = float(np.finfo(float).tiny)


class Seen(NamedTuple):
    """[date, path], and to the holder."""

    values: Array
    possible: Array
    """The values, with the least amount of the right sign in place of any fitted value of an impossible sign."""
    going: Array
    """1 where the contract has not ended."""
    weights: Array
    """The model's density over that of the drifts that the paths follow."""
    discounts: Array
    """With those weights."""
    residuals: Array
    """Discounted: the Bellman residuals from that date until the contract ends, whose mean is the fit's bias."""
    own_residuals: Array
    """The first of those."""
    today: Array
    """[path]: the decider's value of going on today, with all the residuals. Its mean is known from the price."""


class Probes(NamedTuple):
    """Some paths on one date, each as [..., group, probe]."""

    state: Array
    going: Array
    holding: Array
    """The decider's fitted value of going on, within what is possible."""


@dataclass(frozen=True)
class Holding:
    problem: Problem
    children: Children
    per_group: int
    """The paths that share a group of the children's blocks. Those of different groups share no random number."""
    policy: Policy | None
    """None if the contract ends today."""
    exercised: bool = False
    """If so, whether that is by exercise, and not by the opponent."""
    checked: bool = False
    """Whether children estimate each value again, for the residuals."""
    improved: bool = False
    """Whether those estimates replace the fit, in values and in decisions."""
    doubt: float = 0.0
    """Any decision to exercise that is closer than this goes the other way."""

    def holding(self, node: int, state: Array, paths: Array) -> tuple[Array, Array]:
        """The value of going on, and by how much children find it higher."""
        problem, policy, zeros = self.problem, self.policy, np.zeros(len(paths))
        assert policy
        fitted = flat(policy.values(problem, node, state)[1]) + zeros if self._is_fitted(node) else None
        if fitted is not None and (not self.checked or problem.is_last(node) or not problem.step(node).transitions):
            return fitted, zeros
        later = next(each for each in range(node + 1, len(problem.nodes)) if self._is_fitted(each))
        step = replace(problem.step(node), legs=tuple(leg for each in problem.steps[node:later] for leg in each.legs))
        blocks = self.children.blocks_for(paths, self.per_group, node)
        expected = self.children.expect(step, state, blocks, policy.valuation(problem, later))
        return (expected, zeros) if fitted is None or self.improved else (fitted, expected - fitted)

    def _is_fitted(self, node: int) -> bool:
        assert self.policy
        problem = self.problem
        return problem.is_last(node) or node in self.policy.continuations or not problem.step(node).transitions


class Paths:
    """No path is dropped, since one that has ended may still be owed something. `walked` must be a natural problem."""

    def __init__(self, walked: Problem, valuer: Holding, state: Array, shocks: Shocks) -> None:
        assert isinstance(walked.deal, Observed)
        self.walked, self.deal, self.valuer, self.state, count = walked, walked.deal, valuer, state, state.shape[1]
        self.discount, self.alive = np.ones(count), np.ones(count, bool)
        self.exits = shocks.rng.exponential(size=(count,)) if self.deal.script.exit else None
        """The hazard that each path outlives."""
        self.owed = Ledger(self.deal.debts, self.deal.times)
        self.entered, self.fixings = (
            np.full(count, -1),
            self.deal.swap.fixings(self.deal.times) if self.deal.swap else {},
        )
        self.floating: Value = 0.0
        self.shocks, self.probes = shocks, list[Probes]()
        self.sign = sign_of_value(self.deal) * self.deal.script.sign
        """The sign of the decider's value of going on, or 0 if either is possible."""

    def follow(self, probed: Callable[[Array], Array] | None = None) -> Seen:
        """`probed` picks from each date's values the paths [group, probe] to keep in `probes`."""
        walked, valuer, deal = self.walked, self.valuer, self.deal
        seen, date = Seen._make([*np.zeros((7, len(deal.times), len(self.alive))), np.zeros(len(self.alive))]), 0
        self.owed.fix(walked.nodes[0], deal.start, self.alive)
        self.alive &= bool(flat(walked.opening.survival))
        for node, instant in self._nodes():
            holding, residual = self._decide(node)
            seen.today[:] += residual * self.discount + (0.0 if node else holding + self._running(0, self.state))
            residual *= deal.script.sign * self.discount
            if instant.observed:
                possible = np.where(
                    self.alive & (self.sign * holding <= 0) & bool(self.sign), self.sign * LEAST, holding
                )
                outstanding, seen.going[date] = self._outstanding(deal.times[date]), self.alive
                seen.values[date], seen.possible[date] = deal.script.sign * np.array([holding, possible]) + outstanding
                seen.weights[date] = self.shocks.likelihood
                if probed:
                    chosen = probed(seen.possible[date])
                    self.probes.append(Probes(self.state[:, chosen, 0], self.alive[chosen], possible[chosen]))
                seen.discounts[date], seen.own_residuals[date], date = self.discount, residual, date + 1
            if valuer.checked:
                seen.residuals[:date] += residual
            if date == len(deal.times) and not (valuer.checked and self.alive.any()):
                break
        return seen

    def revalue(self, probes: list[Probes]) -> Array:
        """By how much the holder's value on each date's probes exceeds the fitted one: [date, group, probe].

        Each of these paths waits for its probe's date, and goes on from its state. Its residuals correct the fit.
        """
        script, (groups, count) = self.deal.script, probes[0].going.shape
        places = np.arange(len(self.alive)).reshape(groups, len(probes), count).swapaxes(0, 1)
        totals, waiting = np.zeros(len(self.alive)), zip(places, probes, strict=True)
        self.alive[:], self.owed = False, Ledger(self.deal.debts, ())
        for node, instant in self._nodes():
            if instant.observed:
                paths, joining = next(waiting)
                self.state[:, paths, 0], self.alive[paths], self.discount[paths] = joining.state, joining.going, 1.0
                self.shocks.restart(paths)
                if self.exits is not None and script.exit:  # an exit's time has no memory
                    self.exits[paths] += script.exit.hazard(instant.time)
            holding, residual = self._decide(node)
            totals += np.where(self.alive, residual * self.discount, 0.0)
            if instant.observed:
                totals[paths] += np.where(self.alive[paths], holding[paths] - joining.holding, 0.0)
        return np.asarray(script.sign * totals[places])

    def _nodes(self) -> Iterator[tuple[int, Instant]]:
        """Moves the paths to each in turn."""
        for node, instant in enumerate(self.walked.nodes[: -2 if self.deal.unrolled else None]):
            for leg in self.walked.step(node - 1).legs if node else ():
                self._move(leg)
                self._fix_the_swap(leg.instant.time)
            yield node, instant

    def _move(self, leg: Leg) -> None:
        """Events are kept apart from the move, to see what they fix."""
        model, time = self.deal.model, leg.instant.time
        if leg.transition:
            moving = replace(leg, instant=replace(leg.instant, dividend=False, events=()))
            shocks, weight = self.shocks.of(leg)
            move = Step(model, 1, (moving,)).advance(self.state, [shocks], strict=False)
            self.state, self.discount = move.state, self.discount * flat(move.deflator) * weight
            self._stop(time, self.deal.script.sign, self.alive & (flat(move.forestalled) > 0))
            self.alive &= flat(move.survival) > 0
        if self.exits is not None and self.deal.script.exit:
            self.alive &= self.exits > self.deal.script.exit.hazard(time)
        if leg.instant.dividend or leg.instant.events:
            self.owed.fix(leg.instant, self.state, self.alive)
            move = Step.at(model, 1, leg.instant).advance(self.state, (), strict=False)
            self.state, self.alive = move.state, self.alive & (flat(move.survival) > 0)

    def _fix_the_swap(self, now: float) -> None:
        for time, index in self.fixings.items():
            if self.deal.swap and abs(time - now) <= SAME_TIME:
                self.floating = flat(self.deal.swap.fixed(index, self.state))

    def _decide(self, node: int) -> tuple[Array, Array]:
        """Ends the paths that stop. Returns the others' values after the date's flows, and their residuals."""
        problem, instant, script = self.walked, self.walked.nodes[node], self.deal.script
        values, residuals = np.zeros((2, len(self.alive)))
        if not node:
            self._fix_the_swap(0.0)
        wanted = instant.observed or self.valuer.checked or (node and instant.decision) or not self.valuer.policy
        if not wanted or not len(paths := np.flatnonzero(self.alive)):
            return values, residuals
        state, now = self.state[:, paths], instant.time + instant.nudge
        scope = problem.scope(node, state)
        payoff, ceiling = flat(problem.payoff(node, scope)), flat(problem.ceiling(node, state))
        own, opposing = np.zeros((2, len(self.alive)), bool)
        if self.valuer.policy:
            holding, residuals[paths] = self.valuer.holding(node, state, paths)
            values[paths] = holding - self._running(node, state)
            if node:  # today's decision is the price's
                opposing[paths] = holding - ceiling > tie(self.deal, holding)
                if doubt := self.valuer.doubt:
                    holding = holding + np.where(payoff - holding > tie(self.deal, payoff), doubt, -doubt)
                gains = self.deal.decision.exercises(payoff, holding) & (payoff - holding > tie(self.deal, payoff))
                own[paths] = gains | (opposing[paths] & (payoff >= ceiling))
        else:
            (own if self.valuer.exercised else opposing)[paths] = True
        self._stop(now, script.sign, own)
        self._stop(now, -script.sign, opposing & ~own)
        return values * self.alive, residuals * self.alive

    def _running(self, node: int, state: Array) -> Value:
        """What going on pays the decider on the node's own date."""
        decides = self.deal.script.running and self.walked.nodes[node].decision
        return flat(self.deal.running(self.walked.scope(node, state))) if decides else 0.0

    def _stop(self, now: float, side: int, stops: Array) -> None:
        if not stops.any():
            return
        self.alive &= ~stops
        if self.deal.swap and (first := self.deal.swap.entry.first_date(now)) is not None:
            self.entered[stops] = first
        self.owed.stop(now, side, self.state, stops)

    def _outstanding(self, time: float) -> Array:
        """What is owed at that time, and any swap."""
        worth = np.zeros(len(self.alive)) + self.owed.close(time, self.state)
        for first in np.unique(self.entered[self.entered >= 0]).tolist():
            assert self.deal.swap
            paths = np.flatnonzero(self.entered == first)
            rest, bond = map(flat, self.deal.swap.value(time, first, self.state[:, paths]))
            worth[paths] += rest + bond * np.broadcast_to(self.floating, worth.shape)[paths]
        return worth
