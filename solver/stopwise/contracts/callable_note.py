"""A worst-of note with conditional coupons and a knock-in put, which the issuer may redeem."""

from stopwise import spec
from stopwise.contracts.script import Event, Script, Writer, require_assets
from stopwise.market.clock import SAME_TIME, Clock
from stopwise.models.protocol import Model
from stopwise.spec import invalid

_WORST = "min(S / S0)"


def callable_note(given: spec.CallableNote, model: Model, clock: Clock) -> Script:
    """On one date: the knock-in is watched, the coupon paid, and then the note matures or may be called."""
    require_assets(model, "callable_note")
    if given.missed_coupons and not given.memory:
        raise invalid("/contract/missed_coupons", "Only a note with `memory` keeps missed coupons")
    coupons = clock.upcoming(given.coupon_dates, "/contract/coupon_dates")
    maturity = coupons[-1:]
    watched = clock.upcoming(given.knock_in_dates, "/contract/knock_in_dates") if given.knock_in_dates else maturity
    if watched and (not maturity or watched[-1] > maturity[0] + SAME_TIME):
        raise invalid("/contract/knock_in_dates", "These run past the last coupon date, which is the maturity")
    terms = ("notional", "coupon", "coupon_barrier", "knock_in_barrier", "strike_level", "call_price")
    state = {"knocked_in": float(given.knocked_in)} | ({"missed": float(given.missed_coupons)} if given.memory else {})
    write = Writer(model, {name: getattr(given, name) for name in terms}, state, given.initial_spot)
    due = f"({_WORST} >= coupon_barrier)" if given.coupon_barrier else "1"
    events = [
        write.assign(watched, {"knocked_in": f"max(knocked_in, {_WORST} <= knock_in_barrier)"}),
        Event(coupons, pay=write.formula(f"notional * coupon * {due}" + (" * (1 + missed)" if given.memory else ""))),
        *([write.assign(coupons, {"missed": f"(1 + missed) * (1 - {due})"})] if given.memory else []),
        Event(maturity, pay=write.formula(f"notional * (1 - knocked_in * max(1 - {_WORST} / strike_level, 0))")),
        Event(maturity, stop_if=write.formula("1")),
    ]
    return write.script(write.formula("notional * call_price"), given.notional, sign=-1, events=tuple(events))
