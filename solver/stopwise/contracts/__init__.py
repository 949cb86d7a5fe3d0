"""Contracts. Each is a template that yields a `Script`, and one evaluator runs them all."""

from collections.abc import Callable
from typing import Any

from stopwise.contracts.bonds import callable_bond
from stopwise.contracts.callable_note import callable_note
from stopwise.contracts.convertibles import convertible_bond
from stopwise.contracts.fixings import Closes
from stopwise.contracts.linear import forward, swap
from stopwise.contracts.live import as_of_today, on_its_strike_date
from stopwise.contracts.observables import Observables
from stopwise.contracts.options import asian, basket, vanilla
from stopwise.contracts.script import Script
from stopwise.contracts.swaption import swaption
from stopwise.contracts.user_script import user_script
from stopwise.contracts.volumes import storage, swing
from stopwise.market.clock import Clock
from stopwise.spec.times import Fixings

TEMPLATES: dict[str, Callable[[Any, Observables, Clock], Script]] = {
    "vanilla": vanilla,
    "basket": basket,
    "asian": asian,
    "forward": forward,
    "swap": swap,
    "swaption": swaption,
    "callable_note": callable_note,
    "callable_bond": callable_bond,
    "convertible_bond": convertible_bond,
    "swing": swing,
    "storage": storage,
    "script": user_script,
}
"""Each writes its contract over its whole life, past dates included."""


def script_of(contract: Any, market: Observables, clock: Clock, fixings: Fixings | None = None) -> Script:
    """The contract from today on."""
    closes = Closes(fixings, market, clock) if fixings else None
    contract = on_its_strike_date(contract, closes, clock)
    return as_of_today(TEMPLATES[contract.type](contract, market, clock), contract, closes, market, clock)
