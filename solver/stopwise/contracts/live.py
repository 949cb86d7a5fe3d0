"""What a trade that began before today needs besides its terms: its initial spots, and what it still owes."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from stopwise import spec
from stopwise.contracts.expressions.tree import Formula, constant
from stopwise.contracts.script import Event, Script
from stopwise.market.clock import Clock, distinct
from stopwise.market.request_times import listed, time_fields
from stopwise.spec import invalid
from stopwise.spec.times import Role

UNSETTLED = "/contract/unsettled"


def require_initial_spot(given: spec.CallableNote | spec.Script, clock: Clock) -> None:
    """Without it, `S0` is today's spot, which is right only for a trade that is struck today."""
    if given.initial_spot is None and (sign := _sign_of_age(given, clock)):
        raise invalid(
            "/contract/initial_spot",
            f"The trade was struck before today, as {sign}: give `initial_spot`, the spots that it was struck at",
        )


def _sign_of_age(given: spec.CallableNote | spec.Script, clock: Clock) -> str | None:
    for field in time_fields(given, "/contract"):
        start = getattr(field.given, "start", None) or 0.0
        for time in [start, *field.entries(clock)] if field.role is not Role.PILLARS else ():
            if clock.time(time, field.pointer) < 0:
                return f"{field.pointer} has {time}"
    return "it has `missed_coupons`" if getattr(given, "missed_coupons", 0) else None


def unsettled_amounts(
    given: float | list[float] | None, lags: Iterable[Mapping[float, float] | None]
) -> dict[float, float]:
    """By the time of payment. Each of `lags` gives the times of some payments, by those of their fixings."""
    due = distinct(paid for lag in lags for fixed, paid in (lag or {}).items() if fixed < 0 <= paid)
    amounts = given if isinstance(given, list) else [given] if given else [0.0] * len(due)
    if not due:
        if any(amounts):
            raise invalid(UNSETTLED, "No date of this contract is past and still to be paid: is the past one listed?")
        return {}
    if given is None or len(amounts) != len(due):
        days = listed([round(365 * time) for time in due])
        ask = "the amount" if len(due) == 1 else f"a list of the {len(due)} amounts, in order of payment"
        raise invalid(
            UNSETTLED,
            f"What was fixed before today is paid in about {days} days, and is part of the price: "
            f"give `unsettled`, {ask}, or 0 if nothing is owed",
        )
    return dict(zip(due, amounts, strict=True))


def owing(script: Script, unsettled: Mapping[float, float]) -> Script:
    """The amounts are fixed before anything else happens today, so nothing cancels them."""
    owed = [
        Event([0.0], pay=Formula(constant(amount), UNSETTLED, repr(amount)), paid_at={0.0: time})
        for time, amount in unsettled.items()
        if amount
    ]
    return replace(script, events=(*owed, *script.events), unsettled=unsettled)
