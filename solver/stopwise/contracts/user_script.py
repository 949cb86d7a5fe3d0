"""A contract written by the user in the contract language."""

from dataclasses import replace
from datetime import date
from typing import cast

from stopwise import spec
from stopwise.contracts.exercise import exercise_rights
from stopwise.contracts.expressions.tree import Formula
from stopwise.contracts.inventory import Inventory
from stopwise.contracts.live import require_initial_spot, unsettled_amounts
from stopwise.contracts.observables import Observables
from stopwise.contracts.provisions import HOLDER, ISSUER, Exit, Provision, hazard_curve, windows_of
from stopwise.contracts.script import Event, Script, Writer
from stopwise.contracts.user_barriers import with_barriers
from stopwise.contracts.volumes import script_inventory
from stopwise.market.clock import SAME_TIME, Clock
from stopwise.spec import invalid
from stopwise.spec.times import Time

MAX_EVENT_RUNS = 200_000
"""Events times their dates. Each run is laid out on the timeline, so this bounds a script's size there."""


def user_script(given: spec.Script, market: Observables, clock: Clock) -> Script:
    constants = {
        name: _constant(value, market, clock, f"/contract/constants/{name}") for name, value in given.constants.items()
    }
    write = Writer(market, constants, given.state, given.initial_spot, clock)
    _check_decision(given)
    payoff = write.formula(given.payoff or "0", "/contract/payoff")
    events, runs = [], 0
    for index, event in enumerate(given.events):
        events.append(_event(event, write, clock, f"/contract/events/{index}"))
        if (runs := runs + len(events[-1].times)) > MAX_EVENT_RUNS:
            raise invalid("/contract/events", f"Over all their dates, events may run at most {MAX_EVENT_RUNS} times")
    running = write.formula(given.running, "/contract/running") if given.running else None
    endings = {"provisions": _game(given, payoff, write, clock), "exit": _exit(given, write, clock)}
    inventory = _inventory(given, write, clock)
    sign = ISSUER if given.by == "issuer" or (given.issuer and not given.exercise) else HOLDER
    script = write.script(payoff, 0, sign=sign, events=tuple(events), running=running, inventory=inventory, **endings)
    script = with_barriers(script, given, write, market, clock) if given.barriers else script
    unsettled, refusal = unsettled_amounts(given.unsettled, (event.paid_at for event in events))
    if "S0" in write.vocabulary.used:
        require_initial_spot(given, clock)
    lags = any(event.paid_at for event in events)
    return replace(script, unsettled=unsettled, without_fixings=refusal) if lags else script


def _inventory(given: spec.Script, write: Writer, clock: Clock) -> Inventory | None:
    sides = {"": given.exercise, "/issuer": given.issuer and given.issuer.exercise}
    for side, exercise in sides.items() if given.issuer else ():
        if given.inventory or getattr(exercise, "rights", 1) > 1:
            pointer = "/contract/inventory" if given.inventory else f"/contract{side}/exercise/rights"
            raise invalid(pointer, "A contract that the issuer may end has one right for each side, and no inventory")
    if not given.inventory:
        return None
    if not isinstance(given.exercise, spec.Bermudan):
        raise invalid("/contract/exercise", "An inventory needs dates on which to pick volumes: use bermudan exercise")
    return script_inventory(given.inventory, exercise_rights(given.exercise, clock).decisions, clock, write)


def _game(given: spec.Script, payoff: Formula, write: Writer, clock: Clock) -> tuple[Provision, ...]:
    """The rights of both sides, if the issuer has one."""
    if not given.issuer:
        return ()
    if given.by == "issuer":
        raise invalid("/contract/by", "With `issuer`, the script's own `payoff` and `exercise` are the holder's")
    called = write.formula(given.issuer.payoff, "/contract/issuer/payoff")
    provisions = []
    for side, formula, exercise, pointer in (
        (HOLDER, payoff, given.exercise, "/contract/exercise"),
        (ISSUER, called, given.issuer.exercise, "/contract/issuer/exercise"),
    ):
        if not exercise:
            continue
        if exercise.style == "perpetual":
            raise invalid(pointer + "/style", "A contract that both sides may end needs a last date")
        provisions.append(Provision(side, windows_of(exercise_rights(exercise, clock, pointer)), formula))
    return tuple(provisions)


def _exit(given: spec.Script, write: Writer, clock: Clock) -> Exit | None:
    if not given.exit:
        return None
    pay = write.formula(given.exit.pay, "/contract/exit/pay") if given.exit.pay else None
    hazard = hazard_curve(given.exit.intensity, clock, "/contract/exit/intensity")
    return Exit(hazard, pay) if any(hazard.totals) else None


def _check_decision(given: spec.Script) -> None:
    if given.payoff and not given.exercise:
        raise invalid("/contract/exercise", "A `payoff` is paid on exercise: say when one may exercise")
    if given.exercise and not given.payoff:
        raise invalid("/contract/payoff", "Say what exercise pays, or leave `exercise` out")
    decides, pays_on_exit = given.exercise or given.issuer, given.exit and given.exit.pay
    pays_on_hit = any(barrier.pay for barrier in given.barriers)
    if not decides and given.running:
        raise invalid("/contract/running", "This is paid on decision dates, and there is no `exercise`: use an event")
    if not decides and not any(event.pay or pays_on_exit for event in given.events) and not pays_on_hit:
        raise invalid("/contract/payoff", "The script pays nothing: give a `payoff`, or an event that pays")


def _constant(value: Time | list[Time], market: Observables, clock: Clock, pointer: str) -> float | list[float]:
    """With dates in years, as `t` is."""
    if not isinstance(value, list):
        return clock.time(value, pointer) if isinstance(value, date) else value
    if any(isinstance(each, date) for each in value):
        return clock.times(value, pointer)
    if market.assets and len(value) != market.assets:
        raise invalid(pointer, f"There are {len(value)} values for {market.assets} assets")
    return cast(list[float], value)


def _event(given: spec.Event, write: Writer, clock: Clock, pointer: str) -> Event:
    if sum(part is not None for part in (given.set, given.pay, given.stop_if)) != 1:
        raise invalid(pointer, "An event needs exactly one of `set`, `pay` and `stop_if`")
    if given.paid_at and not given.pay:
        raise invalid(pointer + "/paid_at", "Only an event that pays has payment dates")
    times = clock.ordered(given.at, pointer + "/at")
    if given.set:
        return write.assign(times, given.set, pointer + "/set")
    if given.stop_if:
        return Event(times, stop_if=write.formula(given.stop_if, pointer + "/stop_if"))
    assert given.pay
    return Event(times, pay=write.formula(given.pay, pointer + "/pay"), paid_at=_payment_times(given, clock, pointer))


def _payment_times(given: spec.Event, clock: Clock, pointer: str) -> dict[float, float] | None:
    if given.paid_at is None:
        return None
    fixings = clock.times(clock.entries(given.at, pointer + "/at"), pointer + "/at")
    pointer += "/paid_at"
    payments = clock.times(clock.entries(given.paid_at, pointer), pointer)
    if len(payments) != len(fixings) or len(set(fixings)) != len(fixings):
        raise invalid(pointer, f"There must be one payment date for each of {len(fixings)} different fixings")
    for fixing, payment in zip(fixings, payments, strict=True):
        if payment < fixing - SAME_TIME:
            raise invalid(pointer, f"The payment at {payment:g} comes before its fixing at {fixing:g}")
    return dict(zip(fixings, payments, strict=True))
