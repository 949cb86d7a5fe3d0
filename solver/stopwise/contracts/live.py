"""Brings a contract up to today: its initial spots, its state, and what is fixed and not yet paid."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from math import inf, isclose
from typing import Any

import numpy as np

from stopwise import spec
from stopwise.contracts.expressions.tree import Formula, constant
from stopwise.contracts.fixings import Closes, Past, as_given, replayed
from stopwise.contracts.observables import Observables
from stopwise.contracts.script import Event, Script
from stopwise.contracts.watching import watching
from stopwise.market.clock import Clock, distinct
from stopwise.market.request_times import abridged, time_fields
from stopwise.market.steps import step_at, step_times
from stopwise.spec import InvalidRequest, TenorSchedule, invalid
from stopwise.spec.base import Spec
from stopwise.spec.bonds import CountedTrigger
from stopwise.spec.times import Role

UNSETTLED, _STRIKE_DATE = "/contract/unsettled", "/contract/strike_date"


def on_its_strike_date(contract: Any, closes: Closes | None, clock: Clock) -> Any:
    """With the close of its `strike_date` as `initial_spot`, unless it has its own."""
    if (day := getattr(contract, "strike_date", None)) is None:
        return contract
    if (time := clock.time(day, _STRIKE_DATE)) > 0:
        raise invalid(_STRIKE_DATE, "This is after today. In a script, an event can set a strike that is still to come")
    if contract.initial_spot is not None:
        return contract
    if not closes or (spots := closes.on(time)) is None:
        raise invalid(_STRIKE_DATE, f"The contract needs the close of {day} in `fixings`, or else `initial_spot`")
    return contract.model_copy(update={"initial_spot": spots.tolist()})


def as_struck(request: spec.Request, clock: Clock) -> Any:
    """The contract with its terms pinned in the request's market, so that they stay when the spots move."""
    terms, model = dict(request.contract), request.model
    if terms.get("initial_spot", 0) is not None or terms["strike_date"] is not None:  # a fixing pins them too
        return request.contract
    if model.type == "forward_curve":
        spot: Any = model.forwards.values[step_at(step_times(model.forwards, clock, "/model/forwards"), 0.0)]
    else:
        spot = getattr(model, "spot", None)
    return request.contract.model_copy(update={"initial_spot": spot})


def require_initial_spot(given: spec.CallableNote | spec.Script, clock: Clock) -> None:
    """Without it, `S0` is today's spot, which is right only for a trade that is struck today."""
    if given.initial_spot is None and (sign := sign_of_age(given, clock)):
        raise invalid(
            "/contract/initial_spot",
            f"The trade was struck before today, as {sign}: give `initial_spot`, the spots that it was struck at, "
            "or a `strike_date` and `fixings`",
        )


def has_a_past(contract: Any, clock: Clock) -> bool:
    """Whether it counts closes, or began before today and is of a kind whose events read the spots."""
    if any(isinstance(getattr(call, "trigger", None), CountedTrigger) for call in getattr(contract, "calls", ())):
        return True
    reads = contract.type in ("callable_note", "script", "asian") or getattr(contract, "barrier", None)
    return bool(reads and sign_of_age(contract, clock))


def sign_of_age(contract: Spec, clock: Clock) -> str | None:
    """What shows that a trade began before today, if anything does."""
    for field in time_fields(contract, "/contract"):
        start = getattr(field.given, "start", None) or 0.0
        for time in [start, *field.entries(clock)] if field.role is not Role.PILLARS else ():
            if clock.time(time, field.pointer) < 0:
                return f"{field.pointer} has {time}"
    return "it has `missed_coupons`" if getattr(contract, "missed_coupons", 0) else None


def unsettled_amounts(
    given: float | list[float] | None, lags: Iterable[Mapping[float, float] | None]
) -> tuple[dict[float, float], InvalidRequest | None]:
    """By the time of payment; or, if they are needed and not given, the refusal unless fixings give them.

    Each of `lags` gives the times of some payments, by those of their fixings.
    """
    due = distinct(paid for lag in lags for fixed, paid in (lag or {}).items() if fixed < 0 <= paid)
    amounts = given if isinstance(given, list) else [given] if given else [0.0] * len(due)
    if not due:
        if any(amounts):
            raise invalid(UNSETTLED, "No date of this contract is past and still to be paid: is the past one listed?")
        return {}, None
    if given is not None and len(amounts) == len(due):
        return dict(zip(due, amounts, strict=True)), None
    days = abridged([round(365 * time) for time in due])
    ask = "the amount" if len(due) == 1 else f"a list of the {len(due)} amounts, in order of payment"
    refusal = invalid(
        UNSETTLED,
        f"What was fixed before today is paid in about {days} days, and is part of the price: "
        f"give `unsettled`, {ask}, or 0 if nothing is owed; or give `fixings`",
    )
    if given is not None:
        raise refusal
    return {}, refusal


def as_of_today(script: Script, contract: Any, closes: Closes | None, market: Observables, clock: Clock) -> Script:
    """From a script over its whole life. Without fixings, its opening state is today's."""
    if closes:
        script = _after(closes, script, contract, market, clock)
    elif script.without_fixings:
        raise script.without_fixings
    if not (script.events or script.barriers or script.ended):
        return script
    if script.ended:
        script = replace(script, events=(Event([0.0], stop_if=_number(1.0)),), barriers=())
    else:
        script = watching(replace(script, events=tuple(_upcoming(script.events))), market)
    # What is owed is fixed before anything else happens today, so nothing cancels it.
    amounts = (script.unsettled or {}).items()
    owed = [Event([0.0], pay=_number(amount), paid_at={0.0: time}) for time, amount in amounts if amount]
    return replace(script, events=(*owed, *script.events))


def _upcoming(events: Iterable[Event]) -> Iterator[Event]:
    for event in events:
        if times := event.times[bisect_left(event.times, 0.0) :]:
            yield replace(event, times=times)


def _number(value: float) -> Formula:
    return Formula(constant(value), UNSETTLED, repr(value))


def _after(closes: Closes, script: Script, contract: Any, market: Observables, clock: Clock) -> Script:
    """The script with the state, and the debts, that its past events leave."""
    for field in time_fields(contract, "/contract"):
        if field.role is Role.EVENTS and isinstance(field.given, TenorSchedule) and field.given.start is None:
            raise invalid(field.pointer + "/start", "With `fixings` this is needed, or the past dates are left out")
    if "S0" in script.vocabulary.used:
        require_initial_spot(contract, clock)
    struck = getattr(contract, "strike_date", None)
    since, fixings = -inf if struck is None else clock.time(struck, _STRIKE_DATE), closes.given
    past = replayed(script, closes, since, contract, market, clock)
    warnings = [*script.warnings, *_remarks(past, script, fixings, clock)]
    if past.ended is not None:
        day = as_given(past.ended, fixings if closes.on(past.ended) is not None else contract, clock)
        warnings.append(f"The contract ended on {day}, and is worth what it still owes.")
    if struck is None and not past.watched and all(time >= 0 for event in script.events for time in event.times[:1]):
        warnings.append("/fixings has no effect: no event of the contract is past.")
    if (today := closes.on(0.0)) is not None and since != 0 and not np.allclose(today, market.spots(market.start)):
        warnings.append("/fixings: today's events read the model's spots, and not today's close, which differs.")
    return replace(
        script,
        opening=tuple(np.asarray(value).item() for value in past.memory),
        unsettled=dict(past.owed) if script.without_fixings and script.unsettled is not None else script.unsettled,
        ended=script.ended or past.ended is not None,
        warnings=tuple(warnings),
        without_fixings=None,
    )


def _remarks(past: Past, script: Script, fixings: spec.Fixings, clock: Clock) -> Iterator[str]:
    if past.watched and past.ended is None:
        yield (
            f"/fixings: a continuous barrier was checked on {len(past.watched):,} closes from "
            f"{as_given(past.watched[0], fixings, clock)}. A hit between closes is not seen, and is yours to state."
        )
    given, fixed = sum((script.unsettled or {}).values()), sum(past.owed.values())
    if script.unsettled and not script.ended and not isclose(given, fixed):
        yield f"{UNSETTLED}: the {given:g} that is given is used, though the fixings give {fixed:g}."
