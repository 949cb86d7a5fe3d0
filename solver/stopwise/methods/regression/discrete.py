"""The stopping problem: all that the algorithms see of a contract and its model.

Nodes are numbered from 0, which is today. Every later node is a decision, or a waypoint of a time-stepping scheme, or
the end of the flows. Payoffs and flows are to the decider, who maximises them, in the currency of their own date.
"""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import pairwise
from math import ceil

import numpy as np

from stopwise.arrays import TRAINING, Array, Value, stream
from stopwise.contracts.expressions.evaluate import Scope
from stopwise.contracts.script import Event
from stopwise.methods.regression.stretches import joined
from stopwise.methods.regression.time_grid import time_grid
from stopwise.models.capabilities import (
    Sampled,
    TimeStepped,
)
from stopwise.problem.bridge import Bridge
from stopwise.problem.deal import Deal
from stopwise.problem.decision import Decision
from stopwise.problem.finer_bridge import with_finer_bridges
from stopwise.problem.step import Leg, Move, Step
from stopwise.problem.timeline import Instant
from stopwise.spec import Solver

SUBSTEPS = 4
_ALREADY_HIT = 0.25
_BOND_TERMS = 10
"""A bond price takes an exponential and a few passes more."""


@dataclass(frozen=True)
class Problem:
    deal: Deal
    level: int
    nodes: tuple[Instant, ...]
    steps: tuple[Step, ...]
    opening: Move
    """Today's state after today's events, and what they paid."""

    @staticmethod
    def of(
        deal: Deal,
        level: int = 0,
        *,
        european: bool = False,
        natural: bool = False,
        early: float = 0.0,
        like: Deal | None = None,
    ) -> "Problem":
        """The problem on the grid of this level.

        With `european` only the last decision is kept. With `natural`, rare moves are not made more likely, so that
        paths can be counted. The market starts to move `early` years before today. A deal in a shifted market keeps
        the time steps of the one that it is `like`, and so its policy.
        """
        deal = replace(deal, model=deal.model.started_earlier(early)) if early else deal
        model, script, lifetime = deal.model, deal.script, np.inf if natural else deal.lifetime
        laid = time_grid(like or deal, level, european)
        state = np.concatenate([model.start, script.opening])[:, None, None]
        opening = Step.at(model, script.sign, laid[0]).advance(state, ())
        nodes, steps, legs, time = [laid[0]], [], list[Leg](), -early
        for earlier, instant in pairwise(laid):
            if not legs and script.running and nodes[-1].decision:
                legs.append(Leg(None, 0.0, Instant(nodes[-1].time, events=((Event([], pay=script.running), None),))))
            years = instant.time - time
            transition = model.transition(time, instant.time, lifetime) if years else None
            window = deal.may_exercise(earlier.time, instant.time) and not european
            bridge = Bridge.of(deal, time, instant.time, window, counted=natural)
            legs.append(
                Leg(bridge.tossed(transition) if bridge and transition else transition, years, instant, bridge=bridge)
            )
            time = instant.time
            if instant.decision or instant.waypoint or instant.observed or instant is laid[-1]:
                nodes.append(instant)
                taken = legs if natural or script.exit else joined(legs, model)  # those two need each leg's time
                steps.append(Step(model, script.sign, tuple(taken), script.exit))
                legs = []
        return Problem(deal, level, tuple(nodes), tuple(steps), opening)

    @cached_property
    def walked(self) -> "Problem":
        """The problem that certifying paths follow: with substeps, unless finer grids remove a scheme's bias."""
        return self.cut(SUBSTEPS) if self.deal.model.longest_step and not self.deal.grid_order else self

    @cached_property
    def uncut(self) -> "Problem":
        """With whole steps, from the same normals as `walked`."""
        return self.cut(1)

    def cut(self, substeps: int) -> "Problem":
        """The same nodes, with each time step taken in so many, from as many normals as `SUBSTEPS` need."""
        model = self.deal.model
        assert isinstance(model, TimeStepped)
        return Problem.of(replace(self.deal, model=model.cut_finer(substeps, SUBSTEPS)), self.level)

    def with_finer_bridges(self, rng: np.random.Generator) -> "Problem":
        return replace(self, steps=tuple(with_finer_bridges(step, rng) for step in self.steps))

    @property
    def sampled(self) -> Sampled:
        """The model, wherever fresh paths are drawn from it."""
        assert isinstance(self.deal.model, Sampled)
        return self.deal.model

    @cached_property
    def perpetual(self) -> bool:
        """Whether the one step repeats for ever."""
        return self.deal.style == "perpetual"

    @cached_property
    def horizon(self) -> float:
        return self.nodes[-1].time

    @property
    def settings(self) -> Solver:
        return self.deal.solver

    @property
    def decision(self) -> Decision:
        return self.deal.decision

    @cached_property
    def payoff_terms(self) -> int:
        """The payoff's arithmetic on each path, in additions."""
        parts = (part for part in self.deal.script.payoff.root.walk() if part.random)
        return sum(
            len(part.value.swap.dates) * 2  # on average half of its bonds are left, at four additions each
            if part.op == "swap"
            else max(part.size, 1) * (_BOND_TERMS if part.op == "discount" else 1)
            for part in parts
        )

    @property
    def time_steps(self) -> int:
        return sum(step.moves for step in self.steps)

    @property
    def resolution(self) -> int:
        """How many times shorter a step is than the span of time that the fits must cover."""
        return ceil(6 * self.deal.lifetime / self.horizon) if self.perpetual else len(self.steps)

    @cached_property
    def chance_to_go_on(self) -> float:
        """The chance that a simulated path outlives a step.

        A perpetual contract's paths end at random, at the rate of discount, and those that go on are spared that
        discount. The problem stays the same, and no horizon is cut off.
        """
        return self.deal.model.discount(0, self.horizon) if self.perpetual else 1.0

    def lifetimes(self, paths: int, rng: np.random.Generator) -> Array:
        """The node on reaching which each path ends by that chance."""
        return rng.geometric(1 - self.chance_to_go_on, paths) if self.perpetual else np.full(paths, len(self.nodes))

    @cached_property
    def dates(self) -> dict[int, int]:
        """For each node that is a decision, how many decisions come before it."""
        return {node: date for date, node in enumerate(node for node, at in enumerate(self.nodes) if at.decision)}

    @cached_property
    def defined_past_a_stop(self) -> bool:
        """Whether the contract would make sense on a path that went on where a `stop_if` held."""
        script = self.deal.script
        return not any(each.stops for each in script.barriers) and not any(f.root.partial for f in script.formulas())

    def is_last(self, node: int) -> bool:
        return node == len(self.steps) and not self.perpetual

    def like(self, node: int) -> int:
        """The node that stands for this one: itself, or 0 where the one step repeats for ever."""
        return 0 if self.perpetual else node

    def step(self, node: int) -> Step:
        return self.steps[self.like(node)]

    def is_decision(self, node: int) -> bool:
        return self.perpetual or self.nodes[node].decision

    def may_stop(self, node: int, side: int) -> bool:
        instant, script = self.nodes[self.like(node)], self.deal.script
        is_open = (
            self.deal.open_provisions(instant.time + instant.nudge, side) if script.provisions else side == script.sign
        )
        return self.is_decision(node) and bool(is_open)

    def starts(self, paths: int, dtype: type) -> Array:
        return np.repeat(self.opening.state.astype(dtype), paths, axis=1)

    def with_memory(self, factors: Array) -> Array:
        """A state of these factors and today's memory."""
        memory = self.opening.state[len(factors) :].astype(factors.dtype)
        return np.concatenate([factors, np.broadcast_to(memory, (len(memory), *factors.shape[1:]))])

    def training_starts(self, factors: Array) -> Array:
        """The same, but with some barriers hit already. Children land in those states long before many paths do."""
        state, rng = self.with_memory(factors), stream(0, TRAINING)
        for barrier in self.deal.script.barriers:
            hit = rng.random(factors.shape[1]) < _ALREADY_HIT
            for variable, value in barrier.assign:
                state[len(factors) + variable.value, hit] = value
        return state

    def scope(self, node: int, state: Array, strict: bool = True) -> Scope:
        instant, model = self.nodes[self.like(node)], self.deal.model
        return Scope(model, instant.time + instant.nudge, state[: model.factors], list(state[model.factors :]), strict)

    def payoff(self, node: int, scope: Scope, alive: Value = 1.0) -> Value:
        """What exercise pays; -∞ where there is no decision."""
        return self.deal.payoff(scope, alive) if self.is_decision(node) else -np.inf

    def ceiling(self, node: int, state: Array, alive: Value = 1.0, strict: bool = True) -> Value:
        """What the decider gets if the opponent stops; ∞ where none can."""
        if not self.deal.is_game or not self.is_decision(node):
            return np.inf
        return self.deal.ceiling(self.scope(node, state, strict), alive)

    def capped(self, node: int, state: Array, continuation: Value, alive: Value = 1.0) -> Value:
        """What not exercising is worth, once any opponent has chosen."""
        return np.minimum(continuation, self.ceiling(node, state, alive)) if self.deal.is_game else continuation

    def last_continuation(self, scope: Scope, alive: Value = 1.0) -> Value:
        """What not exercising pays on the last node."""
        script = self.deal.script
        return script.sign * scope.checked(script.running, alive) if script.running and self.nodes[-1].decision else 0.0


@lru_cache(maxsize=6)
def discretised(deal: Deal, level: int = 0, *, european: bool = False, natural: bool = False) -> Problem:
    """`Problem.of`, built once in a worker for all the tasks of a job."""
    return Problem.of(deal, level, european=european, natural=natural)
