"""One step of a stopping problem: everything from one decision to the next."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from math import exp, expm1, prod
from typing import NamedTuple

import numpy as np
from scipy.fft import idct

from stopwise.arrays import Array, Value, times
from stopwise.contracts.events import Action, run_events
from stopwise.contracts.expressions.evaluate import Scope
from stopwise.contracts.provisions import Exit
from stopwise.market.clock import SAME_TIME
from stopwise.models.capabilities import Dividends
from stopwise.models.protocol import Draw, Model, Moved, Transition
from stopwise.problem.bridge import Bridge
from stopwise.problem.timeline import Instant


class Move(NamedTuple):
    """Where a step leads."""

    state: Array
    flows: Value
    """To the decider, as of the step's start, each with the three weights as they stood when it was paid."""
    discount: Value
    likelihood: Value
    """The model's density over that of the shocks."""
    survival: Value
    """The chance, from 0 to 1, that the contract outlives the step along this path."""
    forestalled: Value = False
    """Where hits are drawn: whether the decider exercised in the instant before one, on the last leg."""

    @property
    def deflator(self) -> Value:
        """What turns a value at the step's end into one at its start, if the contract lives."""
        return times(self.discount, self.likelihood)


@dataclass(frozen=True)
class Leg:
    """A move of the market over so many years, if any, and then an instant."""

    transition: Transition | None
    years: float
    instant: Instant
    parts: tuple["Leg", ...] = ()
    """If the transition is a `Stretch`, the legs that it joins. All but the last have the same events."""
    sides: tuple[int, ...] = ()
    """Which of the stretch's extremes those events read."""
    bridge: Bridge | None = None
    """If barriers are watched on the way."""


@dataclass(frozen=True)
class Step:
    model: Model
    sign: int
    legs: tuple[Leg, ...]
    exit: Exit | None = None

    @staticmethod
    def at(model: Model, sign: int, instant: Instant) -> "Step":
        """Across one instant's dividends and events, with no move of the market."""
        return Step(model, sign, (Leg(None, 0.0, instant),))

    @cached_property
    def transitions(self) -> list[Transition]:
        return [leg.transition for leg in self.legs if leg.transition]

    @cached_property
    def moves(self) -> int:
        """Of the market, counting each part of a stretch."""
        return sum(transition.moves for transition in self.transitions)

    @cached_property
    def plain_legs(self) -> list[Leg]:
        """With stretches taken apart."""
        return [part for leg in self.legs for part in leg.parts or (leg,)]

    @cached_property
    def years(self) -> float:
        return sum(leg.years for leg in self.legs)

    @cached_property
    def key(self) -> Hashable:
        """Steps with the same key can share their children's shocks."""
        return tuple(transition.key or id(transition) for transition in self.transitions)

    def children(self, draw: Draw, noise: Callable[[int, tuple[int, ...]], Array]) -> tuple[list[Array], Array]:
        """The shocks of each transition [..., block, child], and the weights [block, child].

        `noise` gives so many plain normals for each child, for the fine detail that a rule would not help with.
        """
        drivers, count = self.model.drivers, len(self.transitions)
        extras = [transition.extra for transition in self.transitions]
        if count == 1 and self.transitions[0].own_children:
            shocks, weights = self.transitions[0].children(draw, drivers)
            return [shocks], weights
        normals, weights = draw(count * drivers, 1.0)
        # A cosine transform gives a rule's first and best coordinates the broadest shapes of the path.
        by_leg = normals.reshape(count, drivers, *weights.shape)
        by_leg = idct(by_leg, axis=0, norm="ortho") if count > 1 else by_leg
        details = noise(sum(extras), weights.shape) if any(extras) else normals[:0]
        legs = zip(self.transitions, by_leg, np.split(details, np.cumsum(extras[:-1], dtype=int)), strict=True)
        return [transition.shocks_along(each, detail) for transition, each, detail in legs], weights

    def advance(self, state: Array, shocks: Iterable[Array], strict: bool = True) -> Move:
        """Takes a state through the step, given the shocks of each transition in turn."""
        factors, memory, upcoming = state[: self.model.factors], list(state[self.model.factors :]), iter(shocks)
        flows: Value = 0.0
        discount: Value = 1.0
        likelihood: Value = 1.0
        survival: Value = 1.0
        forestalled: Value = False
        for leg in self.legs:
            if leg.transition:
                drawn = next(upcoming)
                moved, weight = leg.transition.apply(factors, drawn), (discount, likelihood, survival)
                if self.exit:
                    paid, stays = self._exits(self.exit, leg, factors, moved, memory, survival, strict)
                    flows, survival = flows + prod(weight) * paid if self.exit.pay else flows, survival * stays
                if leg.bridge:
                    hit = leg.bridge.across(factors, moved, drawn, memory, survival if strict else 0.0)
                    if np.ndim(hit.paid):
                        flows = flows + prod(weight) * moved.likelihood * hit.paid
                    survival, likelihood = times(survival, hit.survival), times(likelihood, hit.likelihood)
                    memory, forestalled = hit.memory, hit.forestalled
                factors = moved.factors
                discount, likelihood = times(discount, moved.discount), times(likelihood, moved.likelihood)
                for side in leg.sides:  # the events on a stretch's inner dates need only its extreme spots
                    _, memory, survival = self.events(leg.parts[0].instant, moved.extremes[side], memory, survival)
            time = leg.instant.time
            if leg.instant.dividend and isinstance(self.model, Dividends):
                factors = self.model.ex_dividend(time, factors)
            actions, memory, survival = self.events(leg.instant, factors, memory, survival, strict)
            for scope, formula, alive, paid_at, _ in actions:
                if alive is not None:
                    lag = 1.0 if paid_at is None else self.model.deferred(time, paid_at, factors)
                    weight = self.sign * times(discount, likelihood) * alive
                    flows = flows + weight * lag * scope.checked(formula, alive)
        if not memory:
            return Move(factors, flows, discount, likelihood, survival, forestalled)
        after = np.empty((len(state), *factors.shape[1:]), state.dtype)
        after[: len(factors)] = factors
        for row, value in enumerate(memory, len(factors)):
            after[row] = value
        return Move(after, flows, discount, likelihood, survival, forestalled)

    def events(
        self, instant: Instant, factors: Array, memory: list[Value], alive: Value, strict: bool = False
    ) -> tuple[list[Action[Scope]], list[Value], Value]:
        def scope_of(state: list[Value], _: int) -> Scope:
            return Scope(self.model, instant.time, factors, state, strict)

        return run_events(instant.events, scope_of, memory, alive)

    def _exits(
        self, leaving: Exit, leg: Leg, factors: Array, moved: Moved, memory: list[Array], alive: Value, strict: bool
    ) -> tuple[Value, float]:
        """What a random exit within the leg pays the decider, as of its start; and the chance that there is none.

        The discounted pay is taken to be linear in time between the leg's ends, which errs by the square of its length.
        """
        start, end = leg.instant.time - leg.years, leg.instant.time
        hazard, hair = leaving.hazard.between(start, end), min(3 * SAME_TIME, leg.years / 2)
        if not leaving.pay or hazard <= 0:
            return 0.0, exp(-hazard)
        first = Scope(self.model, start + hair, factors, memory, strict).checked(leaving.pay, alive)
        last = Scope(self.model, end - hair, moved.factors, memory, strict).checked(leaving.pay, alive)
        share = 1 / hazard - 1 / expm1(hazard) if hazard > 1e-6 else 0.5  # of the leg, that an exit comes after
        paid = (1 - share) * first + share * last * times(moved.discount, moved.likelihood)
        return -self.sign * expm1(-hazard) * paid, exp(-hazard)
