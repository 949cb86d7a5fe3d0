"""The stopping problem: all that the algorithms see of a contract and its model.

Nodes are numbered from 0, which is today. Every node after it is a decision, except a last one that only ends the
flows. Payoffs and flows are to the decider, who maximises them, in the currency of their own date.
"""

from dataclasses import dataclass
from functools import cached_property
from math import ceil

import numpy as np

from stopwise.arrays import Array, Value
from stopwise.contracts.script import Event
from stopwise.deal import Deal
from stopwise.expressions.evaluate import Scope
from stopwise.grid import Instant, instants
from stopwise.step import Leg, Move, Step


@dataclass(frozen=True)
class Problem:
    deal: Deal
    nodes: tuple[Instant, ...]
    steps: tuple[Step, ...]
    opening: Move
    """Today's state after today's events, and what they paid."""

    @staticmethod
    def of(deal: Deal, level: int = 0, european: bool = False, early: float = 0.0, natural: bool = False) -> "Problem":
        """The problem on the grid of this level.

        The market starts to move `early` years before today. With `natural`, rare moves are not made more
        likely, so that paths can be counted.
        """
        model, script = deal.model, deal.script
        laid = instants(deal, level, european)
        nodes, steps, legs = [laid.pop(0)], [], list[Leg]()
        state = np.concatenate([model.start, script.opening])[:, None, None]
        opening = Step(model, script.sign, (Leg(None, 0.0, nodes[0]),)).advance(state, ())
        time = -early
        for instant in laid:
            if not legs and script.running and nodes[-1].decision:
                legs.append(Leg(None, 0.0, Instant(max(time, 0.0), events=((Event([], pay=script.running), None),))))
            # Inside an American window, the finer dates have already shortened the time steps.
            refined = deal.style == "american" and instant.decision and nodes[-1].decision
            legs += _legs(deal, 0 if refined else level, time, instant, np.inf if natural else deal.lifetime)
            time = instant.time
            if instant.decision or instant is laid[-1]:
                nodes.append(instant)
                steps.append(Step(model, script.sign, tuple(legs)))
                legs = []
        return Problem(deal, tuple(nodes), tuple(steps), opening)

    @cached_property
    def perpetual(self) -> bool:
        """Whether the one step repeats for ever."""
        return self.deal.style == "perpetual"

    @cached_property
    def horizon(self) -> float:
        return self.nodes[-1].time

    @cached_property
    def waiting_is_free(self) -> bool:
        return self.deal.waiting_is_free

    @property
    def time_steps(self) -> int:
        return sum(len(step.transitions) for step in self.steps)

    @property
    def resolution(self) -> int:
        """How many times shorter a step is than the span of time that the fits must cover."""
        return ceil(6 * self.deal.lifetime / self.horizon) if self.perpetual else len(self.steps)

    def is_last(self, node: int) -> bool:
        return node == len(self.steps) and not self.perpetual

    def step(self, node: int) -> Step:
        return self.steps[0 if self.perpetual else node]

    def is_decision(self, node: int) -> bool:
        return self.perpetual or self.nodes[node].decision

    def starts(self, paths: int, dtype: type) -> Array:
        return np.repeat(self.opening.state.astype(dtype), paths, axis=1)

    def with_memory(self, factors: Array) -> Array:
        """A state of these factors and today's memory."""
        memory = self.opening.state[len(factors) :].astype(factors.dtype)
        return np.concatenate([factors, np.broadcast_to(memory, (len(memory), *factors.shape[1:]))])

    def scope(self, node: int, state: Array, strict: bool = True) -> Scope:
        instant, model = self.nodes[0 if self.perpetual else node], self.deal.model
        return Scope(model, instant.time + instant.nudge, state[: model.factors], list(state[model.factors :]), strict)

    def payoff(self, node: int, scope: Scope, alive: Value = 1.0) -> Value:
        """What exercise pays; -∞ where there is no decision."""
        if not self.is_decision(node):
            return -np.inf
        payoff = scope.checked(self.deal.script.payoff, alive)
        return payoff if self.deal.script.sign > 0 else -payoff

    def last_continuation(self, scope: Scope, alive: Value = 1.0) -> Value:
        """What not exercising pays on the last node."""
        script = self.deal.script
        return script.sign * scope.checked(script.running, alive) if script.running and self.nodes[-1].decision else 0.0

    def exercises(self, payoff: Value, continuation: Value) -> Value:
        """The greedy rule. It leaves a payoff of 0 alone where waiting is provably worth as much."""
        return (payoff >= continuation) & (payoff > 0) if self.waiting_is_free else payoff >= continuation


def _legs(deal: Deal, level: int, start: float, instant: Instant, lifetime: float) -> list[Leg]:
    """The way to an instant, in as many time steps as the model's scheme needs: twice as many at each level."""
    model, years, count = deal.model, instant.time - start, 1
    if not years:
        return [Leg(None, 0.0, instant)]
    if model.longest_step:
        count = max(ceil((instant.time - max(start, 0)) / model.longest_step - 1e-9), 1) << level
    ends = [start + years * step / count for step in range(1, count)]
    return [
        Leg(model.transition(begin, stop.time, lifetime), years / count, stop)
        for begin, stop in zip([start, *ends], [*map(Instant, ends), instant], strict=True)
    ]
