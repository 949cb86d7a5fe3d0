"""The right to enter what is left of an interest-rate swap."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from typing import Any

import numpy as np

from stopwise import spec
from stopwise.arrays import Array, Value
from stopwise.contracts.exercise import exercise_rights
from stopwise.contracts.expressions.tree import Formula, Node, SwapEntry, constant, operation
from stopwise.contracts.linear import swap_terms, whole_swap
from stopwise.contracts.observables import Observables
from stopwise.contracts.script import Script, Writer
from stopwise.market.calendars import business_days_from
from stopwise.market.clock import SAME_TIME, Clock
from stopwise.market.lists import each
from stopwise.market.request_times import abridged
from stopwise.market.swaps import Legs, Swap
from stopwise.spec import invalid
from stopwise.spec.times import Time

_ZERO = constant(0.0)


def swaption(given: spec.Swaption, market: Observables, clock: Clock) -> Script:
    """Exercise enters both legs from the first date on which each starts a period, once the notice has run."""
    legs, swap = whole_swap(given, clock)
    starts, deadlines = entry_times(given, legs, clock)
    adjusted = _Settlement(given, swap, clock) if given.exercise_fee or given.settlement == "par_yield" else None
    entry = SwapEntry(swap, deadlines, given.settlement == "physical", adjusted)
    value = Node("swap", (), entry, 0, "swap", random=True, partial=False, timed=True)
    payoff = Formula(operation("max", value, _ZERO), "/contract", "The swap's value")
    warnings = tuple(_warnings(given, legs, starts, deadlines, clock))
    return Writer(market, {}).script(payoff, abs(swap.lent).max().item(), warnings=warnings)


class _Settlement:
    """What exercise is worth after its fee, and where cash is settled at the par yield.

    That convention pays the swap's value over its annuity, times the annuity that the swap rate itself would discount.
    """

    def __init__(self, given: spec.Swaption, swap: Swap, clock: Clock) -> None:
        legs, notionals, rates = swap_terms(given, clock)
        fees = each(given.exercise_fee, len(rates), "/contract/exercise_fee", "periods")
        self.periods = {first: period for first, (period, _) in zip(swap.entries, legs.shared, strict=False)}
        self.fees, self.fixed, self.par_yield = [fee for fee, _ in fees], legs.fixed, given.settlement == "par_yield"
        if self.par_yield and len(set(rates)) > 1:
            raise invalid("/contract/settlement", "A par yield needs one fixed rate for all the periods")
        self.rate, self.amounts = rates[0], np.multiply(notionals, legs.fixed.accruals).tolist()
        dearer = Swap.of(legs, notionals, [rate + 1 for rate in rates], "/contract")
        self.annuity = replace(swap, paid=swap.paid - dearer.paid, lent=0 * swap.lent)

    def __call__(self, market: Any, time: float, first: int, state: Array, value: Value) -> Value:
        period = self.periods[first]
        if self.par_yield and any(self.amounts[period:]):
            excess, annuity = value / market.swap(time, self.annuity, first, state), 0.0
            for amount, accrual in zip(self.amounts[period:][::-1], self.fixed.accruals[period:][::-1], strict=True):
                annuity = (annuity + amount) / (1 + accrual * (self.rate + excess))
            value = excess * annuity * market.bond(time, self.fixed.times[period], state)
        return value - self.fees[period]


def entry_times(given: spec.Swaption, legs: Legs, clock: Clock) -> tuple[list[float], list[float]]:
    """For each date on which the swap can be entered: its time, and the last time at which exercise enters it."""
    fixed, floating = legs.fixed, legs.floating
    earlier = [(fixed, i) if fixed.times[i] <= floating.times[j] else (floating, j) for i, j in legs.shared[:-1]]
    starts = [leg.times[index] for leg, index in earlier]
    if not given.notice_days and given.notice_calendar is None:
        return starts, starts
    deadlines = _less_notice([leg.boundaries[index] for leg, index in earlier], given, clock)
    return starts, clock.times(deadlines, "/contract/schedule")


def _less_notice(starts: list[Time], given: spec.Swaption, clock: Clock) -> list[Time]:
    days = given.notice_days
    if given.notice_calendar is None:
        return [clock.days_before(start, days) for start in starts]
    dates = [start for start in starts if isinstance(start, date)]
    if len(dates) < len(starts):
        raise invalid("/contract/notice_calendar", "Business days need a schedule in dates")
    try:
        return [*business_days_from(dates, days, given.notice_calendar, way=-1)]
    except ValueError as error:
        raise invalid("/contract/notice_calendar", str(error)) from None


def _warnings(
    given: spec.Swaption, legs: Legs, starts: list[float], deadlines: list[float], clock: Clock
) -> Iterator[str]:
    """Of exercise dates that enter no period, or not the next one. An American window is judged by its last time."""
    decisions = exercise_rights(given.exercise, clock).decisions
    decisions = decisions[-1:] if given.exercise.style == "american" else decisions
    if legs.floating is legs.fixed and deadlines is starts and (not decisions or decisions[-1] <= starts[-1]):
        return
    empty, skipping, unmatched = [], [], []
    for time in decisions:
        entered = bisect_left(deadlines, time - SAME_TIME)
        if entered == len(starts):
            empty.append(time)
        elif entered > bisect_left(starts, time - SAME_TIME):
            skipping.append(time)
        elif entered and legs.shared[entered][0] > max(
            bisect_left(legs.fixed.times, time - SAME_TIME), legs.shared[entered - 1][0] + 1
        ):
            unmatched.append(time)
    last_start = "the last one's start, less the notice" if given.notice_days else "the last one's start"
    notice = f"{given.notice_days} {'business ' if given.notice_calendar else ''}days of notice"
    for times, problem in (
        (empty, f"enters no period, being after {last_start}"),
        (skipping, f"skips the next period, which starts within the {notice}"),
        (unmatched, "skips the next fixed period, as no floating period starts with it"),
    ):
        if times:
            yield f"/contract/exercise: exercise at {_named(times, given, clock)} {problem}."


def _named(times: list[float], given: spec.Swaption, clock: Clock) -> str:
    """Exercise times, as the request gave them."""
    exercise, entries = given.exercise, list[Time]()
    if isinstance(exercise, spec.Bermudan):
        entries = clock.entries(exercise.dates, "")
    elif isinstance(exercise, spec.European | spec.American):
        entries = [exercise.expiry]
    dates = {clock.time(entry, ""): entry for entry in entries if isinstance(entry, date)}
    return abridged([dates.get(time, f"{time:g}") for time in times])
