"""Bonds with calls and puts."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from stopwise import spec
from stopwise.contracts.coupons import Coupons
from stopwise.contracts.exercise import Window, times_of
from stopwise.contracts.observables import Observables
from stopwise.contracts.provisions import HOLDER, ISSUER, Provision
from stopwise.contracts.quoting import BondFlows, Quoting
from stopwise.contracts.script import Event, Script, Writer
from stopwise.contracts.structured_coupons import check_repayment, opening_state, structured_events
from stopwise.market.clock import SAME_TIME, Clock
from stopwise.spec import invalid
from stopwise.spec.bonds import Redemption
from stopwise.spec.times import Time

Payments = list[tuple[float, float]]
"""Times and amounts."""


def callable_bond(given: spec.CallableBond, market: Observables, clock: Clock) -> Script:
    coupons = Coupons(given, clock)
    growth = growth_to_settlement(coupons, market)
    write = Writer(market, {"notional": growth * coupons.notionals[-1]}, opening_state(given), clock=clock)
    return bond_script(coupons, growth, write, list(structured_events(given, coupons, growth, write)), given.calls)


def growth_to_settlement(coupons: Coupons, market: Observables) -> float:
    return 1 / market.discount(0.0, coupons.settles)


def bond_script(
    coupons: Coupons,
    growth: float,
    write: Writer,
    structured: list[Event],
    listed_calls: Sequence[Redemption],
    completed: Callable[[Provision, Any], Provision] = lambda call, terms: call,
) -> Script:
    """With calls alone it is the issuer's stopping problem, and with puts too a game.

    `completed` adds to each call what its terms say beyond its dates and its price.
    """
    given, first = coupons.given, coupons.first
    by_amount: dict[float, list[float]] = {}
    for time, amount in _scheduled(coupons, first, len(coupons.paid_at)):
        by_amount.setdefault(growth * amount, []).append(time)
    events = [Event(times, pay=write.formula(repr(amount))) for amount, times in by_amount.items() if amount]
    provisions, warnings, calls = list[Provision](), list[str](), list[_Repayment]()
    for side, name, listed in ((ISSUER, "calls", listed_calls), (HOLDER, "puts", given.puts)):
        for index, terms in enumerate(listed):
            pointer = f"/contract/{name}/{index}"
            if not (repayments := _repayments(terms, coupons, pointer, warnings)):
                continue
            for each in repayments:
                check_repayment(structured, coupons, each.choice, each.paid_at, pointer)
            provision = _provision(side, terms, repayments, coupons, growth)
            provisions.append(completed(provision, terms) if side == ISSUER else provision)
            if side == ISSUER and not provisions[-1].only_if:
                calls += repayments
    sign = HOLDER if any(each.side == HOLDER for each in provisions) else ISSUER
    # Today's coupon is in the price, as all of today's flows are, and so it is in the accrued interest.
    accrued = coupons.accrued(coupons.settles, coupons.settles_on, first)
    flows = None if coupons.structured else partial(_flows, coupons, calls)
    ex_coupon = (coupons.paid_at[first], coupons.coupon(first)) if coupons.sold > first else None
    quoting = Quoting(coupons.settles, growth, accrued, flows, ex_coupon)
    parts = {"events": (*events, *structured), "provisions": tuple(provisions), "warnings": tuple(warnings)}
    outstanding = coupons.notionals[min(first, len(coupons.notionals) - 1)]
    return write.script(write.formula("notional"), outstanding, sign=sign, quoting=quoting, **parts)


class _Repayment(NamedTuple):
    """A call or a put that is still open: on one date, or in a window."""

    terms: Redemption
    first: Time
    last: Time
    """The days on which it may fall due."""
    choice: Window
    """When the choice is made, which is when notice is given."""
    paid_at: float
    """For the last day."""


def _repayments(terms: Redemption, coupons: Coupons, pointer: str, warnings: list[str]) -> list[_Repayment]:
    """In order. One that is due by a later settlement day is the seller's, as a coupon is."""
    clock, days, found = coupons.clock, getattr(terms, "notice_days", 0), []
    matures, latest = sorted((coupons.maturity, coupons.times[-1]))
    for first, last in _ranges(terms, clock, pointer):
        if clock.time(last, pointer) > latest + SAME_TIME:
            raise invalid(pointer, f"{last} is after the maturity")
        paid_at = min(clock.time(coupons.rolled(last) if first == last else last, pointer), coupons.maturity)
        opens, closes = (min(clock.time(clock.days_before(day, days), pointer), paid_at) for day in (first, last))
        if clock.time(first, pointer) >= matures - SAME_TIME:
            warnings.append(f"{pointer}: {first} is the maturity, when the notional is repaid, so it has no effect.")
        elif closes >= 0 and (paid_at > coupons.settles or not coupons.settles):
            earliest = max(coupons.settles - (paid_at - closes), 0.0)
            found.append(_Repayment(terms, first, last, (max(opens, earliest), closes), paid_at))
        elif closes < 0 <= paid_at:
            warnings.append(f"{pointer}: dropped, as it is too late to give notice for {last}.")
    return sorted({each.choice: each for each in found}.values(), key=lambda each: each.choice)


def _ranges(terms: Redemption, clock: Clock, pointer: str) -> Iterator[tuple[Time, Time]]:
    """The first and last times of repayment, as given: one pair for a window, and one for each date."""
    if terms.dates is not None and terms.start is None and terms.end is None:
        by_time = {clock.time(day, pointer): day for day in clock.entries(terms.dates, pointer + "/dates")}
        yield from ((day, day) for day in by_time.values())
    elif terms.dates is None and terms.start is not None and terms.end is not None:
        times_of(spec.DateRange(start=terms.start, end=terms.end), clock, pointer)
        yield terms.start, terms.end
    else:
        raise invalid(pointer, "Give either `dates`, or both `start` and `end`")


def _provision(
    side: int, terms: Redemption, repayments: list[_Repayment], coupons: Coupons, growth: float
) -> Provision:
    """Once notice is given, the bond is worth its coupons until it is repaid, and the price."""
    windows, late = tuple(each.choice for each in repayments), any(each.paid_at > each.choice[1] for each in repayments)

    def due(time: float, paid_at: float, day: Time | None) -> Payments:
        between = _scheduled(coupons, coupons.paid_by(time), coupons.paid_by(paid_at))
        redeemed = (paid_at, coupons.redemption(terms, paid_at, day))
        return [(when, growth * amount) for when, amount in (*between, redeemed)]

    if repayments[0].first == repayments[0].last:
        times, amounts = (
            [time for time, _ in windows],
            [due(each.choice[0], each.paid_at, each.last) for each in repayments],
        )
        return Provision(
            side, windows, payments=lambda at: amounts[bisect_right(times, at + SAME_TIME) - 1], notice=late
        )
    # A window's last notice reaches its last day, whatever the day count makes of the days between.
    notice = repayments[0].paid_at - windows[0][1]
    return Provision(
        side,
        windows,
        payments=lambda at: due(at, min(at + notice, coupons.maturity), None),
        notice=late,
        lapses=coupons.maturity - notice,
    )


def _scheduled(coupons: Coupons, first: int, end: int) -> Payments:
    return [(coupons.paid_at[period], coupons.amount(period)) for period in range(first, end)]


def _flows(coupons: Coupons, calls: list[_Repayment]) -> BondFlows:
    """A window is tried on its first and last days, and on each coupon's. A call that is due at once has no yield."""
    clock, first, origin = coupons.clock, coupons.first, coupons.years(coupons.settles, coupons.settles_on)
    paid = list(zip(coupons.paid_at, coupons.paid_on, strict=True))
    years = [coupons.years(time, day) - origin for time, day in paid[first:]]
    called = []
    for call in calls:
        soonest = call.choice[0] + call.paid_at - call.choice[1]
        opening = call.first if abs(clock.time(call.first, "") - soonest) < SAME_TIME else None
        inside = paid[coupons.paid_by(soonest) : coupons.paid_by(call.paid_at)]
        ends = [(call.paid_at, call.last)] + [(soonest, opening)] * (call.first != call.last)
        for time, day in (*ends, *inside):
            if coupons.settles + SAME_TIME < time < coupons.maturity - SAME_TIME:
                until = coupons.years(time, coupons.rolled(day) if day and call.first == call.last else day) - origin
                called.append((until, coupons.redemption(call.terms, time, day), coupons.paid_by(time) - first))
    return BondFlows(coupons.frequency, [(until, coupons.amount(first + n)) for n, until in enumerate(years)], called)
