"""Fixed-coupon bonds with calls and puts, and convertible bonds."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import replace
from datetime import date, timedelta
from functools import partial

from stopwise import spec
from stopwise.contracts.exercise import Window, times_of
from stopwise.contracts.provisions import HOLDER, ISSUER, Exit, Provision, hazard_curve
from stopwise.contracts.script import Event, Script, Writer, require_assets
from stopwise.market.clock import SAME_TIME, Clock
from stopwise.market.day_counts import days_per_year
from stopwise.market.swaps import Leg, accrual
from stopwise.models.protocol import Model
from stopwise.spec import invalid
from stopwise.spec.bonds import Bond, Redemption
from stopwise.spec.times import Time


def callable_bond(given: spec.CallableBond, model: Model, clock: Clock) -> Script:
    return _bond(_Coupons(given, clock), Writer(model, {"notional": given.notional}))


def convertible_bond(given: spec.ConvertibleBond, model: Model, clock: Clock) -> Script:
    """At maturity the notional is paid first, so converting then brings what the shares are worth above it."""
    require_assets(model, "convertible_bond", only_one=True)
    write = Writer(model, {"notional": given.notional, "ratio": given.conversion_ratio, "recovery": given.recovery})
    coupons = _Coupons(given, clock)
    bond, shares, maturity = _bond(coupons, write), write.formula("ratio * S"), coupons.maturity
    opens, closes = times_of(given.conversion, clock, "/contract/conversion") if given.conversion else (0.0, maturity)
    if given.conversion and closes > maturity + SAME_TIME:
        raise invalid("/contract/conversion/end", "This is after the maturity")
    conversion = []
    if closes >= 0:
        conversion.append(Provision(HOLDER, ((max(opens, 0.0), closes),), shares, lapses=maturity))
    if closes >= max(maturity - SAME_TIME, 0):
        conversion.append(Provision(HOLDER, ((maturity, maturity),), write.formula("max(ratio * S - notional, 0)")))
    recovered = write.formula("recovery * notional") if given.recovery else None
    default = Exit(hazard_curve(given.hazard_rate, clock, "/contract/hazard_rate"), recovered)
    provisions = (*conversion, *bond.provisions)
    return replace(bond, payoff=shares, sign=HOLDER, provisions=provisions, exit=default if given.hazard_rate else None)


class _Coupons:
    """The periods of a bond, what each pays, and the interest that has accrued within one."""

    def __init__(self, given: Bond, clock: Clock) -> None:
        self.given, self.clock = given, clock
        self.boundaries, self.times, accruals = Leg.of(given.schedule, given.day_count, clock, "/contract")
        self.per_year = given.notional * given.coupon_rate
        self.amounts = [self.per_year * years for years in accruals]
        self.maturity = self.times[-1]

    def accrued(self, time: float, day: Time | None = None) -> float:
        """After any coupon of that time. To a date it goes by the day count, and otherwise evenly over the period."""
        period = self._period(time)
        if not 0 <= period < len(self.amounts):
            return 0.0
        if isinstance(day, date) and isinstance(self.boundaries[period], date):
            return self.per_year * accrual(self.boundaries[period], day, self.given.day_count, self.clock, "/contract")
        start, end = self.times[period : period + 2]
        return self.amounts[period] * (time - start) / (end - start)

    def between(self, start: float, end: float) -> list[tuple[float, float]]:
        """The time and amount of each coupon after `start`, up to and including `end`."""
        periods = range(max(self._period(start), 0), self._period(end))
        return [(self.times[period + 1], self.amounts[period]) for period in periods]

    def _period(self, time: float) -> int:
        return bisect_right(self.times, time + SAME_TIME) - 1


def _bond(coupons: _Coupons, write: Writer) -> Script:
    """With calls alone it is the issuer's stopping problem, and with puts too a game."""
    given, clock, notional = coupons.given, coupons.clock, write.formula("notional")
    by_amount: dict[float, list[float]] = {}
    due = coupons.between(-2 * SAME_TIME, coupons.maturity)
    for time, amount in due:
        by_amount.setdefault(round(amount, 14), []).append(time)
    events = [Event(times, pay=write.formula(repr(amount))) for amount, times in by_amount.items() if amount]
    events.append(Event([coupons.maturity] if due else [], pay=notional))
    provisions, warnings = list[Provision](), list[str]()
    for side, name, listed in ((ISSUER, "calls", given.calls), (HOLDER, "puts", given.puts)):
        for index, terms in enumerate(listed):
            pointer = f"/contract/{name}/{index}"
            provision = _provision(side, terms, coupons, pointer, warnings)
            if trigger := getattr(terms, "trigger", None):
                provision = replace(provision, only_if=write.formula(f"ratio * S >= {trigger!r} * notional", pointer))
            provisions += [provision] if provision.windows else []
    sign = HOLDER if any(each.side == HOLDER for each in provisions) else ISSUER
    # Today's coupon is in the price, as all of today's flows are, and so it is in the accrued interest.
    accrued = coupons.accrued(0.0, clock.today) + sum(amount for time, amount in due if not time)
    parts = {"events": tuple(events), "provisions": tuple(provisions), "warnings": tuple(warnings)}
    return write.script(notional, given.notional, sign=sign, accrued=accrued, **parts)


def _provision(side: int, terms: Redemption, coupons: _Coupons, pointer: str, warnings: list[str]) -> Provision:
    """The choice is made when notice is given. The bond is then worth its coupons until it is repaid, and the price."""
    clock, days = coupons.clock, getattr(terms, "notice_days", 0)
    price, notice = terms.price * coupons.given.notional, days / days_per_year(clock.day_count)
    windows: dict[Window, tuple[float, float]] = {}
    for first, last in _ranges(terms, coupons, pointer):
        repaid, opens, closes = (
            clock.time(last, pointer),
            *(clock.time(_earlier(day, days, notice), pointer) for day in (first, last)),
        )
        if repaid > coupons.maturity + SAME_TIME:
            raise invalid(pointer, f"{last} is after the maturity")
        if clock.time(first, pointer) >= coupons.maturity - SAME_TIME:
            warnings.append(f"{pointer}: {first} is the maturity, when the notional is repaid, so it has no effect.")
        elif closes >= 0:
            windows[max(opens, 0.0), closes] = repaid, price + coupons.accrued(repaid, last)
        elif repaid >= 0:
            warnings.append(f"{pointer}: dropped, as it is too late to give notice for {last}.")
    if terms.dates is not None:
        by_date = {time: [*coupons.between(time, due[0]), due] for (time, _), due in sorted(windows.items())}
        payments = partial(_on_dates, list(by_date), list(by_date.values()))
        return Provision(side, tuple(sorted(windows)), payments=payments, notice=bool(days))
    # A window's last notice reaches its last day, whatever the day count makes of the days between.
    notice = next((repaid - closes for (_, closes), (repaid, _) in windows.items()), notice)
    payments = partial(_in_window, coupons, price, notice)
    return Provision(side, tuple(windows), payments=payments, notice=bool(days), lapses=coupons.maturity - notice)


def _earlier(day: Time, days: int, years: float) -> Time:
    return day - timedelta(min(days, day.toordinal() - 1)) if isinstance(day, date) else day - years


def _ranges(terms: Redemption, coupons: _Coupons, pointer: str) -> Iterator[tuple[Time, Time]]:
    """The first and last times of repayment, as given: one pair for a window, and one for each date."""
    clock = coupons.clock
    if terms.dates is not None and terms.start is None and terms.end is None:
        by_time = {clock.time(day, pointer): day for day in clock.entries(terms.dates, pointer + "/dates")}
        yield from ((day, day) for day in by_time.values())
    elif terms.dates is None and terms.start is not None and terms.end is not None:
        times_of(spec.DateRange(start=terms.start, end=terms.end), clock, pointer)
        yield terms.start, terms.end
    else:
        raise invalid(pointer, "Give either `dates`, or both `start` and `end`")


def _on_dates(times: list[float], payments: list[list[tuple[float, float]]], time: float) -> list[tuple[float, float]]:
    return payments[bisect_right(times, time + SAME_TIME) - 1]


def _in_window(coupons: _Coupons, price: float, notice: float, time: float) -> list[tuple[float, float]]:
    repaid = min(time + notice, coupons.maturity)
    return [*(coupons.between(time, repaid) if notice else ()), (repaid, price + coupons.accrued(repaid))]
