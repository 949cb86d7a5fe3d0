"""The one form that every contract takes, and the writer that templates make it with."""

import keyword
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from stopwise.contracts.barriers import Barrier
from stopwise.contracts.expressions.analysis import can_jump
from stopwise.contracts.expressions.parser import FUNCTIONS, Vocabulary
from stopwise.contracts.expressions.tree import Formula, Node, constant, leaf, observed
from stopwise.contracts.inventory import Inventory
from stopwise.contracts.observables import Observables
from stopwise.contracts.provisions import Counting, Exit, Provision
from stopwise.contracts.quoting import Quoting
from stopwise.market.clock import Clock
from stopwise.market.lists import each
from stopwise.market.swaps import Swap
from stopwise.spec import InvalidRequest, invalid
from stopwise.spec.base import Spec


@dataclass(frozen=True)
class Event:
    """On each of its times, does one of: assign to rows of the state, pay, or end the contract."""

    times: list[float]
    assign: tuple[tuple[int, Formula], ...] = ()
    pay: Formula | None = None
    stop_if: Formula | None = None
    paid_at: Mapping[float, float] | None = None
    """For a payment that lags its fixing: when the amount fixed at each time is paid."""

    def formulas(self) -> list[Formula]:
        return [formula for formula in (self.pay, *dict(self.assign).values(), self.stop_if) if formula]


@dataclass(frozen=True)
class Delivery:
    """Of one share at this time, for this price."""

    time: float
    strike: float


@dataclass(frozen=True)
class Script:
    """A contract without its exercise dates."""

    payoff: Formula
    vocabulary: Vocabulary
    scale: float
    """The largest strike or notional, or 0."""
    sign: int = 1
    """1 if the holder decides, and -1 if the issuer does: the decider maximises sign x flows."""
    opening: tuple[float, ...] = ()
    events: tuple[Event, ...] = ()
    running: Formula | None = None
    warnings: tuple[str, ...] = ()
    """Of terms that are valid, but probably not what was meant."""
    inventory: Inventory | None = None
    provisions: tuple[Provision, ...] = ()
    """If there are any, they are all the rights to stop, and `payoff` only shows what the contract is about."""
    counting: Counting | None = None
    """What some of the events and provisions come to, for a method that can use it."""
    exit: Exit | None = None
    barriers: tuple[Barrier, ...] = ()
    """The barriers that are watched continuously. Their checks on dates are among the events."""
    quoting: Quoting | None = None
    """Of a bond."""
    unsettled: Mapping[float, float] | None = None
    """Under a payment lag: the amounts that were fixed before today, by the time of payment. Events pay them."""
    ended: bool = False
    """Whether it ended before today."""
    without_fixings: InvalidRequest | None = None
    """The refusal, if its terms leave the past open and no fixings settle it."""
    european: Spec | None = None
    """The contract that `european` stands for, if it is not this one with its last decision alone."""
    linear: Swap | Delivery | None = None
    """What the events pay, if that is a swap's flows or a forward's, for a method that has a formula for those."""

    @cached_property
    def observes(self) -> frozenset[str]:
        """What its formulas read of the market: any of `spot`, `factor`, `discount`, `swap` and `lag`."""
        return frozenset().union(*(observed(formula.root) for formula in self.formulas()))

    @cached_property
    def has_jumps(self) -> bool:
        """Whether any of its formulas can jump as the market moves."""
        return any(can_jump(formula.root) for formula in self.formulas())

    def state(self) -> dict[str, float | list[float]]:
        """The opening values by name; and `initial_spot` and `ended`, where they apply."""
        names, state = self.vocabulary.names, dict[str, float | list[float]]()
        if "S0" in self.vocabulary.used:
            state["initial_spot"] = np.asarray(names["S0"].value).tolist()
        state |= {name: self.opening[node.value] for name, node in names.items() if node.op == "state"}
        return state | {"ended": 1.0} if self.ended else state

    def flows(self) -> list[Formula]:
        """Everything that is paid other than on exercise."""
        on_exit = self.exit.pay if self.exit else None
        paid = (self.running, on_exit, *(event.pay for event in self.events), *(each.pay for each in self.barriers))
        return [formula for formula in paid if formula]

    def formulas(self) -> Iterator[Formula]:
        yield self.payoff
        yield from (formula for each in self.provisions for formula in each.formulas() if formula is not self.payoff)
        yield from self.inventory.formulas() if self.inventory else ()
        yield from self.flows()
        for event in self.events:
            yield from (formula for formula in event.formulas() if formula is not event.pay)


class Writer:
    """Writes a script on a market's observables, in the same language that users write."""

    def __init__(
        self,
        market: Observables,
        constants: Mapping[str, Any],
        state: Mapping[str, float] | None = None,
        initial_spot: float | list[float] | None = None,
        clock: Clock | None = None,
    ) -> None:
        self.state = dict(state or {})
        names = market_names(market)
        if market.assets:
            spots = market.start[: market.assets].tolist()
            if initial_spot is not None:
                spots = [spot for spot, _ in each(initial_spot, market.assets, "/contract/initial_spot")]
            names["S0"] = constant(spots, "S0")
        elif initial_spot is not None:
            raise invalid("/contract/initial_spot", "This model has rates alone, and no spot")
        own = {name: ("constants", constant(value, name)) for name, value in constants.items()}
        for row, name in enumerate(self.state):
            if name in own:
                raise invalid(f"/contract/state/{name}", f"{name} is already a constant")
            own[name] = ("state", leaf("state", name, row))
        for name, (where, node) in own.items():
            if name in names or name in FUNCTIONS or keyword.iskeyword(name):
                raise invalid(f"/contract/{where}/{name}", f"The language already has the name {name}")
            names[name] = node
        self.vocabulary = Vocabulary(names, market.positive, clock)

    def formula(self, source: str, pointer: str = "/contract") -> Formula:
        return self.vocabulary.parse(source, pointer)

    def assign(self, times: list[float], values: Mapping[str, str], pointer: str = "/contract") -> Event:
        rows = list(self.state)
        for name in values:
            if name not in rows:
                raise invalid(f"{pointer}/{name}", f"{name} has no opening value in `state`")
        return Event(
            times,
            tuple((rows.index(name), self.formula(source, f"{pointer}/{name}")) for name, source in values.items()),
        )

    def script(self, payoff: Formula, scale: float, **parts: Any) -> Script:
        return Script(payoff, self.vocabulary, abs(scale), opening=tuple(self.state.values()), **parts)


def market_names(market: Observables) -> dict[str, Node]:
    """What expressions may read of the market, and the time."""
    spots = {"S": leaf("spot", "S", size=market.assets)} if market.assets else {}
    factors = {name: leaf("factor", name, row) for name, row in market.observables.items()}
    return {**spots, **factors, "t": leaf("time", "t")}


def option_payoff(right: str, underlying: str) -> str:
    return f"max({underlying} - strike, 0)" if right == "call" else f"max(strike - {underlying}, 0)"


def require_assets(market: Observables, contract: str, only_one: bool = False) -> None:
    if not market.assets:
        raise invalid("/contract/type", f"A {contract} needs a model with a spot; this model has rates alone")
    if only_one and market.assets > 1:
        raise invalid(
            "/contract/type", f"A {contract} is on one asset, and the model has {market.assets}: use a basket"
        )
