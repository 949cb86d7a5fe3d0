"""A worst-of note with conditional coupons and a knock-in put, which may autocall, or be called by the issuer."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import date
from math import inf
from typing import cast

from stopwise import spec
from stopwise.contracts.barriers import Barrier
from stopwise.contracts.exercise import exercise_rights
from stopwise.contracts.expressions.tree import Formula, Lag, Node, operation
from stopwise.contracts.live import UNSETTLED, require_initial_spot, unsettled_amounts
from stopwise.contracts.observables import Observables
from stopwise.contracts.script import Event, Script, Writer, require_assets
from stopwise.market.calendars import business_days_from
from stopwise.market.clock import SAME_TIME, Clock
from stopwise.spec import invalid
from stopwise.spec.times import Schedule

_WORST = "min(S / S0)"
_KNOCKED = f"{_WORST} <= knock_in_barrier"
_COUPONS, _AUTOCALLS = "/contract/coupon_dates", "/contract/autocall/dates"

Lags = Mapping[float, float] | None
"""Under a payment lag: when each amount is paid, by the time at which it is fixed."""


def callable_note(given: spec.CallableNote, market: Observables, clock: Clock) -> Script:
    """On one date: the knock-in is watched, the coupon paid, and then the note autocalls, matures or may be called."""
    if getattr(given.exercise, "rights", 1) > 1:
        raise invalid("/contract/exercise/rights", "A note can be redeemed only once")
    require_assets(market, "callable_note")
    if given.missed_coupons and not given.memory:
        raise invalid("/contract/missed_coupons", "Only a note with `memory` keeps missed coupons")
    if given.call_price != 1 and not given.exercise:
        raise invalid("/contract/call_price", "This is paid when the issuer calls, and the note has no `exercise`")
    if given.continuous_knock_in and given.knock_in_dates:
        raise invalid("/contract/knock_in_dates", "A knock-in is watched either on dates or continuously")
    coupons = clock.ordered(given.coupon_dates, _COUPONS)
    maturity = coupons[-1:]
    watched = clock.ordered(given.knock_in_dates, "/contract/knock_in_dates") if given.knock_in_dates else maturity
    triggers = _autocall_levels(given.autocall, clock) if given.autocall else {}
    for pointer, times in (("/contract/knock_in_dates", watched), (_AUTOCALLS, list(triggers))):
        if times and max(times) > maturity[0] + SAME_TIME:
            raise invalid(pointer, "These run past the last coupon date, which is the maturity")
    terms = ("notional", "coupon", "knock_in_barrier", "strike_level", "call_price")
    state = {"knocked_in": float(given.knocked_in)} | (
        {"missed_coupons": float(given.missed_coupons)} if given.memory else {}
    )
    write = Writer(market, {name: getattr(given, name) for name in terms}, state, given.initial_spot)
    coupon_lags = _payment_times(given, given.coupon_dates, _COUPONS, clock)
    autocall_lags = _payment_times(given, given.autocall.dates, _AUTOCALLS, clock) if given.autocall else None
    call_lags = _call_payment_times(given, clock)
    # A date with no coupon pays nothing, unless it is the maturity.
    paying = coupon_lags if given.coupon or not coupon_lags else dict([max(coupon_lags.items())])
    unsettled, refusal = unsettled_amounts(given.unsettled, [paying, autocall_lags, call_lags])
    redeemed = maturity[0] >= 0 and _was_redeemed(given, unsettled, autocall_lags, call_lags)
    if lives := maturity[0] >= 0 and not redeemed:
        require_initial_spot(given, clock)
    repaid = write.formula(f"notional * (1 - knocked_in * max(1 - {_WORST} / strike_level, 0))")
    knocks_in = write.assign(watched, {"knocked_in": f"max(knocked_in, {_KNOCKED})"})
    events = [
        *([] if given.continuous_knock_in else [knocks_in]),
        *_coupons(given, coupons, triggers, write, coupon_lags),
        *_autocalls(triggers, write, autocall_lags),
        Event(maturity, pay=repaid, paid_at=coupon_lags),
        Event(maturity, stop_if=write.formula("1")),
    ]
    warnings = [f"{UNSETTLED} includes the redemption, so the note has ended."] if redeemed else []
    if given.knocked_in and given.initial_spot is None and lives:  # a new note may have no barrier
        warnings.append("The note has knocked in, and is struck at today's spots. If it is live, give `initial_spot`.")
    barriers = []
    if given.continuous_knock_in:
        when, flag = write.formula(_KNOCKED, "/contract/continuous_knock_in"), write.vocabulary.names["knocked_in"]
        began = getattr(given.coupon_dates, "start", None) if given.strike_date is None else None
        start = -inf if began is None else min(clock.time(began, _COUPONS), 0.0)
        barriers.append(Barrier.of(when, start, maturity[0], market, [(flag, 1.0)]))
    parts = {"events": tuple(events), "barriers": tuple(barriers), "warnings": tuple(warnings)}
    live = {"ended": redeemed, "unsettled": unsettled if given.payment_lag else None, "without_fixings": refusal}
    return write.script(_call_amount(write, call_lags), given.notional, sign=-1, **parts, **live)


def _was_redeemed(given: spec.CallableNote, unsettled: Mapping[float, float], autocalls: Lags, calls: Lags) -> bool:
    """Whether the note ended early on a date that is still to be paid, as an amount of its redemption or more shows."""
    for time, amount in unsettled.items():
        ways = ((1.0, autocalls), (given.call_price, calls))
        prices = [
            price for price, lags in ways if lags and any(abs(paid - time) <= SAME_TIME for paid in lags.values())
        ]
        if any(amount >= price * given.notional > 0 for price in prices):
            return True
        if amount < 0 or amount >= given.notional > given.notional * given.coupon:
            raise invalid(UNSETTLED, f"{amount:g} is no coupon, and the note cannot have been redeemed on that date")
    return False


def _autocall_levels(given: spec.Autocall, clock: Clock) -> dict[float, float]:
    """By time."""
    times = clock.times(clock.entries(given.dates, _AUTOCALLS), _AUTOCALLS)
    levels = given.barrier if isinstance(given.barrier, list) else [given.barrier] * len(times)
    if len(levels) != len(times):
        raise invalid("/contract/autocall/barrier", f"There are {len(levels)} levels for {len(times)} dates")
    if len(set(times)) != len(times):
        raise invalid(_AUTOCALLS, "A date is listed twice")
    return dict(sorted(zip(times, levels, strict=True)))


def _by_level(levels: Mapping[float, float]) -> dict[float, list[float]]:
    times: dict[float, list[float]] = {}
    for time, level in levels.items():
        times.setdefault(level, []).append(time)
    return times


def _coupons(
    given: spec.CallableNote,
    dates: list[float],
    triggers: Mapping[float, float],
    write: Writer,
    paid_at: Lags,
) -> Iterator[Event]:
    """An autocall pays its date's coupon, even where it has stepped down below the coupon's own barrier."""
    lower = {round(time / SAME_TIME): level for time, level in triggers.items() if level < given.coupon_barrier}
    barriers = {time: lower.get(round(time / SAME_TIME), given.coupon_barrier) for time in dates}
    for level, times in _by_level(barriers).items():
        due = f"({_WORST} >= {level!r})" if level else "1"
        amount = f"notional * coupon * {due}" + (" * (1 + missed_coupons)" if given.memory else "")
        yield Event(times, pay=write.formula(amount), paid_at=paid_at)
        if given.memory:
            yield write.assign(times, {"missed_coupons": f"(1 + missed_coupons) * (1 - {due})"})


def _autocalls(triggers: Mapping[float, float], write: Writer, paid_at: Lags) -> Iterator[Event]:
    for level, times in _by_level(triggers).items():
        yield Event(times, pay=write.formula(f"notional * ({_WORST} >= {level!r})"), paid_at=paid_at)
        yield Event(times, stop_if=write.formula(f"{_WORST} >= {level!r}"))


def _call_payment_times(given: spec.CallableNote, clock: Clock) -> Lags:
    pointer = "/contract/exercise"
    match given.exercise:
        case spec.Bermudan(dates=dates):
            return _payment_times(given, dates, pointer + "/dates", clock)
        case spec.European(expiry=expiry):
            return _payment_times(given, [expiry], pointer + "/expiry", clock)
    if given.payment_lag and given.exercise and exercise_rights(given.exercise, clock).decisions:
        raise invalid(pointer + "/style", "Business days are counted from a date: list the call dates, as bermudan")
    return None


def _call_amount(write: Writer, paid_at: Lags) -> Formula:
    amount = write.formula("notional * call_price")
    if not paid_at or max(paid_at) < 0:
        return amount
    lag = Lag(sorted(paid_at), sorted(paid_at.values()))
    return replace(amount, root=operation("*", amount.root, Node("lag", (), lag, 0, "lag", False, False, True)))


def _payment_times(given: spec.CallableNote, fixed: Schedule, pointer: str, clock: Clock) -> Lags:
    if not (lag := given.payment_lag):
        return None
    days = clock.entries(fixed, pointer)
    if not all(isinstance(day, date) for day in days):
        raise invalid(pointer, "With a `payment_lag` in business days, these must be dates")
    try:
        payments = business_days_from(cast(list[date], days), lag.days, lag.calendar)
    except ValueError as error:
        raise invalid("/contract/payment_lag/calendar", str(error)) from None
    return dict(zip(clock.times(days, pointer), clock.times(payments, "/contract/payment_lag"), strict=True))
