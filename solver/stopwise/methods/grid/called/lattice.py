"""Backward induction on a trinomial lattice in ln S.

Each history of closes has a line of values. Far from the trigger's level only one history can occur, and only its line
is stepped. Each call that has been announced and not yet paid has a line too: it starts on the day of redemption, lets
the holder convert, and on the day of notice is what calling costs the issuer.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from math import exp, expm1, inf, sqrt

import numpy as np

from stopwise.arrays import Array, Value, flat
from stopwise.contracts.expressions.evaluate import Scope
from stopwise.contracts.provisions import HOLDER, ISSUER, Provision
from stopwise.market.clock import SAME_TIME
from stopwise.methods.grid.called.histories import histories
from stopwise.methods.grid.called.layout import TrinomialLayout
from stopwise.models.diffusion import Diffusion
from stopwise.models.equity import Equity
from stopwise.problem.deal import Deal
from stopwise.problem.game import best_of
from stopwise.problem.step import Move, Step
from stopwise.problem.timeline import Instant, instants

_SPOT_BUMP = 1e-4
"""As a share of the spot: far inside one cell, where the interpolant is a polynomial."""


@dataclass
class TrinomialLattice:
    """One induction. With `upward`, histories are rounded in the issuer's favour, and otherwise in the holder's."""

    deal: Deal
    layout: TrinomialLayout
    upward: bool

    def __post_init__(self) -> None:
        assert isinstance(self.deal.model, Equity)
        assert isinstance(self.deal.model, Diffusion)
        self.model, self.script, self.counting = self.deal.model, self.deal.script, self.deal.script.counting
        self.spots = np.exp(self.layout.nodes)[None, :, None]
        self.values, self.spare = np.zeros((2, len(self.layout.nodes), 1))
        self.announced: list[tuple[Provision, float]] = []
        """The calls that have lines in `called`, each with its time of notice."""
        self.called = np.zeros((len(self.layout.nodes), 0))
        self.today = self._across(self._instants[0], self.model.start[:, None, None], self.script.opening)
        self.first_open = 0
        """The lines from this one on are those in which the trigger holds."""
        self.near = self.everywhere = 0, len(self.layout.nodes)
        """The nodes that have values on every line."""
        self.scopes = self._scopes(self.spots)

    def solve(self) -> Array:
        """The price, its delta, its gamma and its theta."""
        times, steps = self.layout.times, self.layout.steps
        self._advance(times[-1], times[-1])
        for date in range(len(steps), 0, -1):
            self._before(date)
            ends = np.linspace(times[date], times[date - 1], steps[date - 1] + 1).tolist()
            for later, earlier in pairwise(ends):
                self._advance(earlier, later, decides=earlier > 0)
        self._one_history(self.today.state[1:, 0, 0])
        spot, years = float(self.model.start[0]), times[1] / steps[0]
        low, price, high = self._price(0.0, spot * np.array([1 - _SPOT_BUMP, 1, 1 + _SPOT_BUMP]))
        self._advance(-years, 0.0, decides=False)
        theta = (price - self._price(-years, np.array([spot]))[0]) / years
        delta = (high - low) / (2 * _SPOT_BUMP * spot)
        gamma = (high - 2 * price + low) / (_SPOT_BUMP * spot) ** 2
        return np.array([price + np.asarray(self.today.flows).item(), delta, gamma, theta])

    @cached_property
    def _instants(self) -> list[Instant]:
        """By date. A choice in the moment before a date is made a step earlier, which finer steps make up for."""
        laid = {round(each.time / SAME_TIME): each for each in instants(self.deal) if not each.nudge}
        return [laid.get(round(time / SAME_TIME), Instant(time)) for time in self.layout.times]

    def _advance(self, start: float, end: float, decides: bool = True) -> None:
        """One step back, and the choices at its start."""
        from stopwise.methods.grid.called.steps import CAP, FLOOR, step_back  # loads Numba

        terms = np.full((CAP + 2, len(self.values)), inf)
        terms[:FLOOR], terms[FLOOR] = self._weights(start, end), -inf
        scope = self.scopes[0].at(start)
        if self.announced:
            terms[FLOOR] = flat(self._converted(scope)) if decides else -inf
            step_back(self.called.copy(), terms, 0, self.everywhere, self.called)
        self._announce(start, scope)
        if self.counting and self.counting.closes and self.counting.closes[0] <= start <= self.counting.until:
            self._every_history(start)
        if decides:
            terms[FLOOR], terms[CAP], terms[CAP + 1] = map(flat, self._limits(start, self.scopes, self.called.T))
        self._fill(1)
        step_back(self.values, terms, self.first_open, self.near, self.spare)
        self.values, self.spare = self.spare, self.values

    def _weights(self, start: float, end: float) -> Array:
        """Those of the nodes below, here and above, which keep the forward exact; and what a default pays."""
        nodes, years, leaving = self.layout.nodes, end - start, self.script.exit
        weights, spacing = np.zeros((4, len(nodes))), nodes[1] - nodes[0]
        (drift,), ((variance,),), _ = self.model.coefficients(max(start, 0.0), max(start, 0.0) + (years or 1), [nodes])
        moving = (variance * years + (drift * years) ** 2) / spacing**2
        rise, fall = expm1(spacing), expm1(-spacing)
        weights[2] = (np.expm1((drift + variance / 2) * years) - moving * fall) / (rise - fall)
        weights[0] = moving - weights[2]
        # At an edge, the line in S has only the forward's growth to follow.
        growth = weights[2] * rise + weights[0] * fall
        weights[:3, 0], weights[:3, -1] = (0, 0, growth[0] / rise), (growth[-1] / fall, 0, 0)
        weights[1] = 1 - weights[0] - weights[2]
        discount, stays = self.model.discount(start, end), exp(-leaving.hazard.between(start, end)) if leaving else 1.0
        weights *= discount * stays
        if leaving and leaving.pay:
            weights[3] = (1 - stays) * sqrt(discount) * flat(self.scopes[0].checked(leaving.pay))
        return weights

    def _scopes(self, spots: Array) -> list[Scope]:
        """Where the trigger fails, and where it holds. No formula depends on time, so each is evaluated once."""
        return [Scope(self.model, 0.0, spots, [at_level] * len(self.script.opening)) for at_level in (0.0, 1.0)]

    def _limits(self, time: float, scopes: list[Scope], called: Array) -> tuple[Value, Value, Value]:
        """What the holder can get; and what the issuer can end it for where the trigger fails, and where it holds."""
        caps, calls = list[Value](), self.deal.open_provisions(time, ISSUER)
        for scope in (each.at(time) for each in scopes):
            cap = -best_of((each for each in calls if not each.notices), self.model, scope)
            for (call, notice), line in zip(self.announced, called, strict=True):
                if abs(notice - max(time, 0.0)) <= SAME_TIME:
                    is_open = scope.checked(call.only_if) != 0 if call.only_if else True
                    cap = np.minimum(cap, np.where(is_open, line[:, None], inf))
            caps.append(cap)
        return best_of(self.deal.open_provisions(time, HOLDER), self.model, scope), caps[0], caps[1]

    def _converted(self, scope: Scope) -> Value:
        """Once notice is given, the holder may still convert, and may no longer put."""
        rights = self.deal.open_provisions(scope.time, HOLDER)
        return best_of((each for each in rights if each.payoff), self.model, scope)

    @cached_property
    def _redemptions(self) -> list[tuple[float, float, Provision, float]]:
        """By time: each one's time and amount, its call, and its time of notice."""
        dated = ((*due, each, notice) for each in self.script.provisions for notice, due in each.notices.items())
        return sorted(dated, key=lambda each: each[0])

    def _is_redeemed_at(self, time: float) -> bool:
        """Whether a call that has no line yet is paid at this time."""
        return bool(self._redemptions) and self._redemptions[-1][0] >= time - SAME_TIME

    def _announce(self, time: float, scope: Scope) -> None:
        """Adds the lines of the calls that are paid now, and drops those whose notice is later."""
        kept = [place for place, (_, notice) in enumerate(self.announced) if notice <= max(time, 0.0) + SAME_TIME]
        if len(kept) == len(self.announced) and not self._is_redeemed_at(time):
            return
        lines, self.announced = [self.called[:, kept]], [self.announced[place] for place in kept]
        while self._is_redeemed_at(time):
            _, amount, call, notice = self._redemptions.pop()
            lines.append(np.maximum(self._converted(scope), amount + 0 * self.spots[0]))
            self.announced.append((call, notice))
        self.called = np.ascontiguousarray(np.hstack(lines))

    def _before(self, date: int) -> None:
        """Back across a date's close, its coupon and its dividend."""
        instant, counting = self._instants[date], self.counting
        if counting and any(event.assign for event, _ in instant.events):
            following = histories(counting.days, counting.of, self.upward).following
            below, (low, high) = int(np.sum(self.scopes[0].checked(counting.at_level) == 0)), self.near
            self.spare[:low, 0], self.spare[high:, -1] = self.values[:low, 0], self.values[high:, -1]
            for nodes, moves in zip((slice(low, below), slice(below, high)), following, strict=True):
                self.values[nodes].take(moves, axis=1, out=self.spare[nodes], mode="clip")
            self.values, self.spare = self.spare, self.values
            if instant.time <= counting.closes[0] + SAME_TIME:
                self._one_history(np.array(self.script.opening))
        if pays := tuple(each for each in instant.events if each[0].pay):
            flows = self._across(Instant(instant.time, events=pays), self.spots, ()).flows
            self.values += flows
            self.called += flows
        if instant.dividend:
            self._fill(len(self.values))
            after = self.model.ex_dividend(instant.time, self.spots)[0, :, 0]
            self.values, self.called = (self._at(each, after, points=2) for each in (self.values, self.called))

    def _across(self, instant: Instant, spots: Array, memory: Sequence[float]) -> Move:
        state = np.concatenate([spots, np.reshape(memory, (-1, 1, 1))]) if len(memory) else spots
        return Step.at(self.model, HOLDER, instant).advance(state, ())

    def _every_history(self, time: float) -> None:
        """Until a whole count of closes lies after today, the opening ones count, wherever the spot is."""
        assert self.counting
        settled = self.counting.closes[self.counting.of - 1 :][:1]
        if not settled or time < settled[0] + SAME_TIME:
            self._fill(len(self.values))
            self.near = self.everywhere
        else:
            self.near = self.layout.near
        if self.values.shape[1] == 1:
            known = histories(self.counting.days, self.counting.of, self.upward)
            self.values, self.first_open = self.values.repeat(len(known.kept), axis=1), known.first_open
            self.spare = np.empty_like(self.values)

    def _fill(self, depth: int) -> None:
        """Gives every line the value of the one that is kept, on so many nodes to each side of those `near`."""
        low, high = self.near
        below, above = self.values[max(low - depth, 0) : low], self.values[high : high + depth]
        below[:], above[:] = below[:, :1], above[:, -1:]

    def _one_history(self, closes: Array) -> None:
        """Keeps the line of these closes, which are known today."""
        if not (counting := self.counting):
            return
        line = histories(counting.days, counting.of, self.upward).of_closes(closes) if self.values.shape[1] > 1 else 0
        self.values, self.first_open = self.values[:, [line]].copy(), int(closes.sum() < counting.days)
        self.spare = np.empty_like(self.values)

    def _price(self, time: float, spots: Array) -> Array:
        """Today's choice is made at the spot itself, between the nodes. Today's close has been counted already."""
        held, called = (self._at(each, spots, points=6) for each in (self.values, self.called))
        floor, *caps = self._limits(time, self._scopes(spots[None, :, None]), called.T)
        return np.ravel(np.maximum(floor, np.minimum(caps[1 - self.first_open], held)))

    def _at(self, values: Array, spots: Array, points: int) -> Array:
        """By Lagrange's polynomial in S through the nearest nodes."""
        nodes = self.spots.ravel()
        near = (nodes.searchsorted(spots) - points // 2).clip(0, len(nodes) - points) + np.arange(points)[:, None]
        found = np.zeros((len(spots), values.shape[1]))
        for place, own in enumerate(near):
            others = nodes[np.delete(near, place, axis=0)]
            found += np.prod((spots - others) / (nodes[own] - others), axis=0)[:, None] * values[own]
        return found
