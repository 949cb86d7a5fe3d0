"""Contracts with no choice in them, whose flows are linear in the market: swaps and forwards."""

from bisect import bisect_right

import numpy as np

from stopwise import spec
from stopwise.contracts.expressions.tree import Formula, Node, SwapEntry, constant, operation
from stopwise.contracts.observables import Observables
from stopwise.contracts.script import Delivery, Event, Script, Writer, require_assets
from stopwise.market.clock import SAME_TIME, Clock
from stopwise.market.lists import each
from stopwise.market.swaps import Legs, Swap
from stopwise.spec import invalid


def forward(given: spec.Forward, market: Observables, clock: Clock) -> Script:
    require_assets(market, "forward", only_one=True)
    write, times = Writer(market, {"strike": given.strike}), clock.upcoming([given.expiry], "/contract/expiry")
    delivery = Delivery(times[0], given.strike) if times else None
    events = (Event(times, pay=write.formula("S - strike")),)
    return write.script(write.formula("0"), given.strike, events=events, linear=delivery)


def swap(given: spec.Swap, market: Observables, clock: Clock) -> Script:
    """Each floating period is fixed at its start and paid at its end, with its notional. The rest is known today."""
    write, flows, events = Writer(market, {}), swap_of(given, clock), list[Event]()
    for time, paid, lent, until in np.array([flows.dates, flows.paid, flows.lent, flows.until]).T.tolist():
        if paid:
            events.append(Event([time], pay=Formula(constant(paid), "/contract", "A fixed payment")))
        if lent:
            period = Swap(np.array([time]), np.zeros(1), np.array([lent]), np.array([until]), [0])
            value = Node("swap", (), SwapEntry(period, [time]), 0, f"swap({time!r})", True, False, True)
            amount = operation("/", value, operation("discount", constant(until)))
            events.append(Event([time], pay=Formula(amount, "/contract", "A floating payment"), paid_at={time: until}))
    largest = np.max(given.notional).item()
    return write.script(write.formula("0"), largest, events=tuple(events), linear=flows)


def swap_terms(given: spec.Swap | spec.Swaption, clock: Clock) -> tuple[Legs, list[float], list[float]]:
    """The swap's legs, and each fixed period's notional and rate. A receiver's notionals are negative."""
    legs = Legs.of(given.schedule, given.day_count, given.floating, clock, "/contract")
    amounts, rates = (
        [number for number, _ in each(getattr(given, name), len(legs.fixed.accruals), f"/contract/{name}", "periods")]
        for name in ("notional", "fixed_rate")
    )
    if not any(amounts):
        raise invalid("/contract/notional", "At least one period needs a notional above 0")
    return legs, [amount if given.side == "payer" else -amount for amount in amounts], rates


def whole_swap(given: spec.Swap | spec.Swaption, clock: Clock) -> tuple[Legs, Swap]:
    """With all of its periods, past ones too, and its flows to the holder."""
    legs, notionals, rates = swap_terms(given, clock)
    return legs, Swap.of(legs, notionals, rates, "/contract")


def swap_of(given: spec.Swap, clock: Clock) -> Swap:
    """The flows after today. Those of a period whose rate is set already are among what is `paid`."""
    legs, whole = whole_swap(given, clock)
    floating, paid, lent = legs.floating, whole.paid.copy(), whole.lent.copy()
    fixing = given.floating.fixing if given.floating else None
    period = bisect_right(floating.times, SAME_TIME) - 1
    under_way, pointer = 0 <= period < len(floating.accruals), "/contract/floating/fixing"
    if fixing is not None and not under_way:
        raise invalid(pointer, "No floating period is under way today")
    if fixing is None and under_way and floating.times[period] < -SAME_TIME:
        raise invalid(pointer, f"The period from {floating.boundaries[period]} is under way: give its rate")
    if fixing is not None:
        start, end = (np.abs(whole.dates - time).argmin() for time in floating.times[period : period + 2])
        paid[end] += lent[start] * (1 + fixing * floating.accruals[period])
        lent[start] = 0.0
    paid[whole.dates <= SAME_TIME] = 0.0
    left = whole.dates >= -SAME_TIME
    return Swap(whole.dates[left].clip(0), paid[left], lent[left], whole.until[left], [0])
