"""Convertible bonds: conversion, default, triggers that count closes, notice of a call, and dividend protection."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date, timedelta
from typing import NoReturn

import numpy as np

from stopwise import spec
from stopwise.contracts.bonds import bond_script, growth_to_settlement
from stopwise.contracts.coupons import Coupons
from stopwise.contracts.exercise import times_of
from stopwise.contracts.observables import Observables
from stopwise.contracts.provisions import HOLDER, Counting, Exit, Provision, hazard_curve
from stopwise.contracts.script import Event, Script, Writer, require_assets
from stopwise.market.clock import SAME_TIME, Clock
from stopwise.market.day_counts import days_per_year
from stopwise.spec import invalid
from stopwise.spec.base import MAX_DATES
from stopwise.spec.bonds import CountedTrigger, SoftCall
from stopwise.spec.times import Time

_TRADING_DAYS = 250
"""A year's, for a window that is given in years."""
_MOST_ADJUSTMENT = 2
"""Of the conversion ratio, by one dividend. Without a cap, one that takes the whole price would make it infinite."""


def convertible_bond(given: spec.ConvertibleBond, market: Observables, clock: Clock) -> Script:
    """At maturity the notional is paid first, so converting then brings what the shares are worth above it."""
    require_assets(market, "convertible_bond", only_one=True)
    coupons, (rule, pointer) = Coupons(given, clock), _counted_trigger(given)
    growth = growth_to_settlement(coupons, market)
    # The latest close comes first. Each is 1 if it was at the trigger's level.
    state = {f"close_{age}": 0.0 for age in range(rule.of if rule else 0)}
    closes, shares = list(state), "ratio * S"
    if given.dividend_protection and given.dividend_protection.by == "ratio":
        state["adjustment"], shares = 1.0, "ratio * adjustment * S"
    amounts = {"notional": growth * given.notional, "ratio": growth * given.conversion_ratio}
    write = Writer(market, amounts | {"recovery": given.recovery, "redemption": given.redemption}, state)

    def completed(call: Provision, terms: SoftCall) -> Provision:
        if isinstance(terms.trigger, CountedTrigger):
            counted.append(call)
            call = replace(call, only_if=write.formula(f"{' + '.join(closes)} >= {terms.trigger.days}"))
        elif terms.trigger:
            call = replace(call, only_if=write.formula(f"{shares} >= {terms.trigger!r} * notional"))
        return _noticed(call) if terms.notice_days else call

    counted, counting = list[Provision](), None
    calls = [_on_days(each, coupons, f"/contract/calls/{index}") for index, each in enumerate(given.calls)]
    bond = bond_script(coupons, growth, write, [], calls, completed)
    events = list(_protection(given, coupons, market, write))
    if rule and counted:
        at_level = f"{shares} >= {rule.level!r} * notional"
        first, last = min(each.windows[0][0] for each in counted), max(each.windows[-1][1] for each in counted)
        times = _closes(rule, first, last, clock, pointer)
        events.append(write.assign(times, dict(zip(closes, [at_level, *closes], strict=False))))
        counting = Counting(write.formula(at_level), rule.days, rule.of, [time for time in times if time >= 0], last)
    conversion, last_day = _conversion(given, coupons, write, shares)
    # `european` is the last decision alone, unless that is not a conversion, or the calls have a lattice of their own.
    ends, european = clock.time(last_day, "") - SAME_TIME, None
    outlast = last_day != coupons.paid_on[-1] and any(each.windows[-1][1] > ends for each in bond.provisions)
    if conversion and (outlast or counting or any(each.notices for each in bond.provisions)):
        only_then = spec.DateRange(start=last_day, end=last_day)
        european = given.model_copy(update={"conversion": only_then, "calls": [], "puts": []})
    recovered = write.formula("recovery * notional") if given.recovery else None
    default = Exit(hazard_curve(given.hazard_rate, clock, "/contract/hazard_rate"), recovered, is_default=True)
    idle = given.dividend_protection and not market.dividend_times
    return replace(
        bond,
        payoff=write.formula(shares),
        sign=HOLDER,
        events=(*bond.events, *events),
        provisions=(*conversion, *bond.provisions),
        exit=default if given.hazard_rate else None,
        european=european,
        counting=counting,
        warnings=(
            *bond.warnings,
            *["/contract/dividend_protection has no effect without the model's `dividends`."] * bool(idle),
        ),
    )


def _conversion(
    given: spec.ConvertibleBond, coupons: Coupons, write: Writer, shares: str
) -> tuple[list[Provision], Time]:
    """The holder's rights to convert, and their last day."""
    maturity, window, rights = coupons.maturity, given.conversion, []
    opens, closes = times_of(window, coupons.clock, "/contract/conversion") if window else (0.0, maturity)
    if closes > max(maturity, coupons.times[-1]) + SAME_TIME:
        raise invalid("/contract/conversion/end", "This is after the maturity")
    if closes >= min(maturity, coupons.times[-1]) - SAME_TIME:  # to the maturity, wherever its payment is moved
        opens, closes = min(opens, maturity), maturity
    if closes >= coupons.settles:
        rights.append(
            Provision(HOLDER, ((max(opens, coupons.settles), closes),), write.formula(shares), lapses=maturity)
        )
    if closes == maturity >= 0:
        rights.append(
            Provision(HOLDER, ((maturity, maturity),), write.formula(f"max({shares} - redemption * notional, 0)"))
        )
    return rights, window.end if window and closes < maturity else coupons.paid_on[-1]


def _counted_trigger(given: spec.ConvertibleBond) -> tuple[CountedTrigger | None, str]:
    rules = [(each.trigger, f"/contract/calls/{index}/trigger") for index, each in enumerate(given.calls)]
    counted = [(rule, pointer) for rule, pointer in rules if isinstance(rule, CountedTrigger)]
    for rule, pointer in counted:
        if rule.days > rule.of:
            raise invalid(pointer + "/days", f"There are only {rule.of} closes to count")
        if rule != counted[0][0]:
            raise invalid(pointer, "All calls that count closes must have the same trigger")
    return counted[0] if counted else (None, "")


def _closes(rule: CountedTrigger, first: float, last: float, clock: Clock, pointer: str) -> list[float]:
    """The closes that count towards a call between these times."""
    dates = rule.dates
    if dates is None:
        if not clock.today:
            raise invalid(pointer + "/dates", "By default the closes are weekdays, which need a `valuation_date`")
        # A year has 360 to 366 days by any day count, and a week has five closes.
        before = int(360 * first) - 2 * rule.of - 7
        start = date.fromordinal(min(max(clock.today.toordinal() + before, 1), date.max.toordinal()))
        dates = [*_weekdays(start, int(366 * last) + 7 - before, pointer)]
    times = clock.ordered(dates, pointer + "/dates")
    times = times[max(bisect_right(times, first + SAME_TIME) - rule.of, 0) : bisect_right(times, last + SAME_TIME)]
    if not times:
        raise invalid(pointer + "/dates", "None of these comes before the last call")
    return times


def _weekdays(start: date, days: int, pointer: str) -> Iterator[date]:
    if days > MAX_DATES or start.toordinal() + days > date.max.toordinal():
        raise invalid(pointer, f"This spans more than the limit of {MAX_DATES:,} days")
    return (day for day in (start + timedelta(number) for number in range(days + 1)) if day.weekday() < 5)


def _on_days(call: SoftCall, coupons: Coupons, pointer: str) -> SoftCall:
    """Notice is given on a weekday, so a window with notice is the days of repayment that follow from those."""
    start, end, clock = call.start, call.end, coupons.clock
    if not call.notice_days or start is None or end is None or call.dates is not None:
        return call
    first, last = times_of(spec.DateRange(start=start, end=end), clock, pointer)
    if last > max(coupons.maturity, coupons.times[-1]) + SAME_TIME:
        raise invalid(pointer, f"{end} is after the maturity")
    days: Sequence[Time]
    if isinstance(start, date) and isinstance(end, date) and clock.today:
        notice = timedelta(call.notice_days)
        start = max(start, clock.today + notice)
        days = [day + notice for day in _weekdays(start - notice, (end - start).days, pointer)]
    else:
        first = max(first, call.notice_days / days_per_year(clock.day_count))
        days = np.arange(first, min(last, first + MAX_DATES / _TRADING_DAYS) + SAME_TIME, 1 / _TRADING_DAYS).tolist()
    matures = min(coupons.maturity, coupons.times[-1]) - SAME_TIME
    days = days[: bisect_left(days, matures, key=lambda day: clock.time(day, pointer))]
    return call.model_copy(update={"dates": days, "start": None, "end": None})


def _noticed(call: Provision) -> Provision:
    """Until it is repaid, the holder may still convert. So calling costs an option, which no formula gives."""

    def refused(time: float) -> NoReturn:
        raise invalid(
            "/contract/calls",
            "A convertible's `notice_days` need the grid, under black_scholes or local_volatility, with no output but "
            "the Greeks, no protection by `ratio`, one level for all triggers, and none watched at every moment",
        )

    assert call.payments
    return replace(call, notices={time: call.payments(time)[-1] for time, _ in call.windows}, payments=refused)


def _protection(given: spec.ConvertibleBond, coupons: Coupons, market: Observables, write: Writer) -> Iterator[Event]:
    """On each ex-date. A dividend takes the spot to S = kept x before - cash, which gives its size from S."""
    if not (terms := given.dividend_protection):
        return
    for time in dict.fromkeys(each for each in market.dividend_times if coupons.settles < each <= coupons.maturity):
        kept, cash = 1.0, 0.0
        for _, fraction, amount in market.dividends_on(time):
            kept, cash = kept * (1 - fraction), cash * (1 - fraction) + amount
        if not kept:
            raise invalid("/contract/dividend_protection", "A dividend takes the whole of the share's price")
        dividend = f"((S + {cash!r}) / {kept!r} - S)"
        if terms.by == "cash":
            yield Event([time], pay=write.formula(f"ratio * max({dividend} - {terms.threshold!r}, 0)"))
            continue
        left = f"max(S + min({dividend}, {terms.threshold!r}), (S + {dividend}) / {_MOST_ADJUSTMENT})"
        factor = f"(S + {dividend}) / {left}" if cash or terms.threshold else repr(min(1 / kept, _MOST_ADJUSTMENT))
        yield write.assign([time], {"adjustment": f"adjustment * {factor}"})
