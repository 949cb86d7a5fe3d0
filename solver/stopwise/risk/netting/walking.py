"""Walks any contract along the joint model's paths, under the policy and the value function that a method found."""

import zlib
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from stopwise.arrays import Array, flat
from stopwise.market.clock import SAME_TIME, distinct
from stopwise.market.market import Market
from stopwise.methods.values import ValueFunction
from stopwise.models.hull_white import HullWhite
from stopwise.models.protocol import Moved
from stopwise.problem.bridge import Bridge
from stopwise.problem.deal import Deal
from stopwise.problem.debts import Ledger
from stopwise.problem.observed import Observed
from stopwise.problem.step import Step
from stopwise.problem.timeline import Instant, instants
from stopwise.risk.netting.flows import Flows
from stopwise.risk.netting.hybrid import Hybrid
from stopwise.risk.netting.joint import Joint
from stopwise.risk.netting.paths import JointPaths, indices_on

_DATES = 16
"""Over a life, in place of continuous exercise or a continuous watch. Each level has four times as many, so that the
change from one level to the next is no less than the finer one's error, even where that falls as the root of a step."""
_HOUR = 1e-4
"""In years. A date so long before a dividend or an event stands for the moment before it."""


class Place(NamedTuple):
    """Where a trade lives: its market, its assets, and the currency that it pays in."""

    market: Market
    on: tuple[str, ...]
    currency: str


@dataclass(frozen=True, eq=False, kw_only=True)
class JointDeal(Observed):
    """A deal as the joint model sees it: with any random rates in its model, and dates in place of American windows."""

    level: int
    place: Place

    @staticmethod
    def at(deal: Deal, times: tuple[float, ...], level: int, place: Place) -> "JointDeal":
        """The deal's values can be read at each of the `times` that comes before its last flow is fixed."""
        parts, (market, on, currency) = {field.name: getattr(deal, field.name) for field in fields(Deal)}, place
        if deal.windows:
            changes = [time - _HOUR for time in (*deal.dividend_times, *deal.event_times, *deal.provision_times)]
            edges = [time for window in deal.windows for time in window]
            wanted = [*_even(deal, level), *changes, *deal.dividend_times, *deal.event_times, *deal.switching_times]
            inside = [time for time in wanted if deal.may_exercise(time, time)]
            parts |= {"decisions": distinct([*edges, *deal.decisions, *inside]), "windows": ()}
        if on and (joint := Joint(market, on, [currency])).touching(on, currency):
            parts["model"] = Hybrid(deal.model, joint, on, currency)
            times = tuple(distinct([*times, *parts["model"].breaks]))
        dates = tuple(time for time in times if not time or time < deal.horizon - SAME_TIME)
        return JointDeal(**parts, original=deal, dates=dates, level=level, place=place)

    def __reduce__(self) -> tuple[Any, ...]:
        return JointDeal.at, (self.original, self.dates, self.level, self.place)

    @property
    def style(self) -> str:
        return "bermudan"

    @cached_property
    def fixing_times(self) -> list[float]:
        """An entered swap is valued apart."""
        return []


def _even(deal: Deal, level: int) -> list[float]:
    return np.linspace(0, deal.lifetime, _DATES * 4**level + 1).tolist()


@dataclass(frozen=True, eq=False)
class Walker:
    deal: JointDeal
    values: ValueFunction | None
    """None if nothing of the contract is decided or fixed after today."""

    @property
    def on(self) -> tuple[str, ...]:
        return self.deal.place.on

    @property
    def first_flow(self) -> float:
        """The first time at which it may pay. A spread acts as a flow from today on."""
        deal, script = self.deal, self.deal.script
        if script.running or script.exit or deal.request.discount_spread or any(each.pay for each in script.barriers):
            return 0.0
        paid = (time for event in script.events if event.pay for time in event.times)
        return min((*paid, *deal.decisions, *deal.provision_times), default=0.0)

    def today(self) -> float | None:
        """The price by the value function. None if the contract ends today, and so puts that function to no test."""
        deal, script, first = self.deal, self.deal.script, instants(self.deal)[0]
        move = Step.at(deal.model, 1, first).advance(deal.start, (), strict=False)
        if not (self.values and np.all(move.survival)):
            return None
        if first.decision and (script.running or np.any(self.values.stops(0.0, move.state))):
            return None
        return float(np.sum(move.flows + script.sign * self.values.continuation(0.0, move.state)))

    def swap(self, rates: HullWhite) -> Flows | None:
        """The longest swap that a swaption can still enter."""
        entered = self.deal.swap
        first = entered.entry.first_date(min(self.deal.decisions, default=np.inf)) if entered else None
        return Flows.of(entered.entry.swap, rates, first) if entered and first is not None else None

    def instants(self, times: Array) -> list[Instant]:
        """The deal's own instants, the `times` at which something may still be owed, and those that check barriers."""
        deal, laid = self.deal, instants(self.deal)
        others = [time for time in times.tolist() if deal.horizon <= time < deal.debts.last_payment]
        if deal.script.barriers:
            others += [
                *_even(deal, deal.level),
                *(time - _HOUR for time in deal.dividend_times if _HOUR < time <= deal.horizon),
            ]
        own = np.array([instant.time for instant in laid])
        laid += [Instant(time) for time in distinct(others) if np.abs(own - time).min() > SAME_TIME]
        return sorted((replace(each, dividend=False) for each in laid), key=lambda each: each.time)

    def follow(self, paths: JointPaths, times: Array, laid: list[Instant], swap: Array | None) -> Array:
        """The holder's value [time, path], in its currency. For a swaption, `swap` is what its whole swap has left."""
        deal, script, count, moments = self.deal, self.deal.script, paths.count, [each.time for each in laid]
        factors = self._factors(paths, moments)[..., None]
        memory = np.repeat(np.reshape(script.opening, (-1, 1, 1)), count, axis=1)
        values, alive, exercised = np.zeros((len(times), count)), np.ones(count, bool), np.full(count, np.inf)
        owed = Ledger(deal.debts, times[times < deal.debts.last_payment - SAME_TIME].tolist())
        exits = paths.batch.tosses(self._key).exponential(size=count) if script.exit else None
        for place, (instant, date) in enumerate(zip(laid, indices_on(times, moments), strict=True)):
            now = instant.time
            if place and script.barriers:
                memory, alive = self._crossed(
                    paths, moments[place - 1], now, factors[:, place - 1 : place + 1], memory, alive
                )
            if script.exit and exits is not None:
                alive &= exits > script.exit.hazard(now)
            state = np.concatenate([factors[:, place], memory])
            if instant.events:
                owed.fix(instant, state, alive)
                move = Step.at(deal.model, 1, instant).advance(state, (), strict=False)
                state, memory, alive = move.state, move.state[len(factors) :], alive & (flat(move.survival) > 0)
            read = state if now else state[:, :1]  # today all paths are one
            if instant.decision and self.values:
                for side, stops in zip((script.sign, -script.sign), self.values.stops(now, read), strict=True):
                    stopping = alive & np.ravel(stops)
                    owed.stop(now, side, state, stopping)
                    exercised[stopping & (side == script.sign)], alive = now, alive & ~stopping
            if date < len(times) and abs(times[date] - now) <= SAME_TIME:
                if self.values and now < deal.horizon - SAME_TIME and alive.any():
                    living = state.compress(alive, axis=1) if now else read
                    values[date, alive] = script.sign * self.values.continuation(now, living)[:, 0]
                values[date] += owed.close(times.item(date), state)
        return values if swap is None else values + self._entered(paths, times, exercised, swap)

    def _entered(self, paths: JointPaths, times: Array, exercised: Array, whole: Array) -> Array:
        """Until the first period that was entered starts, the swap lacks those before it."""
        assert self.deal.swap
        entry, rates = self.deal.swap.entry, self.deal.swap.model
        values = np.where(exercised <= times[:, None] + SAME_TIME, whole, 0.0)
        for now in np.unique(exercised[exercised < np.inf]).tolist():
            first, chosen = entry.first_date(now) or 0, exercised == now
            for date in range(*indices_on(times, [now, entry.swap.dates[first]])):
                factors = paths.rates(self.deal.place.currency, times[date : date + 1])[:, 0, chosen]
                values[date, chosen] = rates.swap(times.item(date), entry.swap, first, factors)
        return values

    @cached_property
    def _key(self) -> int:
        """Opposite positions in one contract end together."""
        return zlib.crc32(f"{self.on}{self.deal.request.contract.model_dump_json()}".encode())

    def _factors(self, paths: JointPaths, times: list[float]) -> Array:
        """Of the deal's own model."""
        if not self.on:
            return paths.rates(self.deal.place.currency, times)
        model = self.deal.model
        rates = [paths.rates(currency, times) for currency in model.currencies] if isinstance(model, Hybrid) else []
        return np.concatenate([*(paths.factors(asset, times) for asset in self.on), *rates])

    def _crossed(
        self, paths: JointPaths, start: float, end: float, ends: Array, memory: Array, alive: Array
    ) -> tuple[Array, Array]:
        """After the barriers that are watched between two times. Trades on the same assets share their tosses."""
        if not (bridge := Bridge.of(self.deal, start, end, window=False, counted=True)):
            return memory, alive
        rng = paths.batch.tosses(zlib.crc32("\0".join(self.on).encode()), int(indices_on(paths.timeline, end)))
        jumped = np.diff(paths.jumps(self.on[0], [start, end]), axis=0).T if self.on else False
        tosses = rng.random((len(bridge.barriers), paths.count, 1))
        hit = bridge.across(ends[:, 0], Moved(ends[:, 1], 1.0, jumped=jumped), tosses, list(memory), 0.0)
        return np.reshape(hit.memory, memory.shape), alive & (flat(hit.survival) > 0)
