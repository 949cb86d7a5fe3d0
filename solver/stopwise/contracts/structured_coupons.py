"""A callable bond's coupons that depend on the market: a rate that is an expression, and range accrual.

Each amount is booked as soon as it is known, and paid at its period's end. So neither needs a state, and a date of
accrual costs what a date of a barrier does. Only the two together carry the period's rate along.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator

from stopwise import spec
from stopwise.contracts.coupons import Coupons
from stopwise.contracts.expressions.tree import Formula, Node, constant, is_truth, operation
from stopwise.contracts.script import Event, Writer
from stopwise.market.clock import MOMENT, SAME_TIME
from stopwise.spec import invalid

_RATE = "period_rate"


def opening_state(given: spec.CallableBond) -> dict[str, float]:
    return {_RATE: given.fixing or 0.0} if given.accrual and isinstance(given.coupon_rate, str) else {}


def structured_events(given: spec.CallableBond, coupons: Coupons, growth: float, write: Writer) -> Iterator[Event]:
    """For all that is not yet fixed. A period starts once the one before is paid, and after any choice on that date."""
    starts, periods = [coupons.times[0], *coupons.paid_at], range(coupons.sold, len(coupons.paid_at))
    open_periods = [each for each in periods if each > coupons.first or given.fixing is None]
    fixings = {each: max(starts[each], 0.0) + MOMENT * (each > 0) for each in open_periods}
    rate = write.formula(given.coupon_rate, "/contract/coupon_rate") if isinstance(given.coupon_rate, str) else None
    amounts = defaultdict[float, dict[float, float]](dict)  # by the amount and its time: when it is paid
    if given.accrual:
        condition = write.formula(given.accrual.while_, "/contract/accrual/while")
        holds = condition.root if is_truth(condition.root) else operation("!=", condition.root, constant(0.0))
        if rate:
            yield Event(list(fixings.values()), ((0, rate),))
            holds = operation("*", holds, write.vocabulary.names[_RATE])
        for period in periods:
            times = coupons.accrual_times[period]
            amount = growth * coupons.unit(period) * (1.0 if rate else coupons.rates[period]) / len(times)
            amounts[amount] |= {time: coupons.paid_at[period] for time in times if time >= 0}
        yield from _payments(amounts, holds, condition)
    elif rate:
        for period, time in fixings.items():
            amounts[growth * coupons.unit(period)][time] = coupons.paid_at[period]
        yield from _payments(amounts, rate.root, rate)


def _payments(amounts: dict[float, dict[float, float]], per_unit: Node, source: Formula) -> Iterator[Event]:
    for amount, paid_at in amounts.items():
        if amount and paid_at:
            pay = Formula(operation("*", constant(amount), per_unit), source.pointer, source.source)
            yield Event(list(paid_at), pay=pay, paid_at=paid_at)


def check_repayment(
    events: list[Event], coupons: Coupons, choice: tuple[float, float], paid_at: float, pointer: str
) -> None:
    """A call or a put must end a whole period, with all of its coupon known by the time of the choice."""
    if not coupons.structured:
        return
    period = min(bisect_left(coupons.paid_at, paid_at - SAME_TIME), len(coupons.paid_at) - 1)
    if choice[0] < choice[1] or abs(coupons.paid_at[period] - paid_at) > SAME_TIME:
        raise invalid(pointer, "With a coupon that depends on the market, calls and puts must fall on coupon dates")
    for times in (event.times for event in events):
        if bisect_left(times, choice[0] + SAME_TIME) < bisect_left(times, paid_at + SAME_TIME):
            raise invalid(f"{pointer}/notice_days", "Some of the last coupon would be fixed during this notice")
