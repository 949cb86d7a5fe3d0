"""Contracts. Each is a template that yields a `Script`, and one evaluator runs them all."""

from collections.abc import Callable
from typing import Any

from stopwise.contracts.bonds import callable_bond, convertible_bond
from stopwise.contracts.callable_note import callable_note
from stopwise.contracts.linear import forward, swap
from stopwise.contracts.observables import Observables
from stopwise.contracts.options import asian, basket, vanilla
from stopwise.contracts.script import Script
from stopwise.contracts.swaption import swaption
from stopwise.contracts.user_script import user_script
from stopwise.contracts.volumes import storage, swing
from stopwise.market.clock import Clock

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
