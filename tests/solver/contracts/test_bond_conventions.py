"""Bonds' schedules, day counts, settlement and yields, against QuantLib."""

from datetime import date, timedelta
from math import exp

import numpy as np
import pytest
import QuantLib as ql
from dateutil.relativedelta import relativedelta

import stopwise
from tests.solver.deals import assert_holds, black_scholes, hull_white

TODAY = date(2027, 1, 4)
CALENDARS = {None: ql.WeekendsOnly(), "FED": ql.UnitedStates(ql.UnitedStates.FederalReserve), "TARGET": ql.TARGET()}
ROLLS = {"none": ql.Unadjusted, "following": ql.Following, "modified_following": ql.ModifiedFollowing}
DAY_COUNTS = {
    "30/360": ql.Thirty360(ql.Thirty360.USA),
    "30E/360": ql.Thirty360(ql.Thirty360.European),
    "ACT/ACT ICMA": ql.ActualActual(ql.ActualActual.ISMA),
    "ACT/365F": ql.Actual365Fixed(),
    "ACT/360": ql.Actual360(),
}
SCHEDULE = {"start": "2026-08-15", "end": "2031-02-15", "every": "6M"}


def priced(today=TODAY, model=None, more=(), **terms):
    contract = {"type": "callable_bond", "coupon_rate": 0.05, "schedule": SCHEDULE, "day_count": "30/360"} | terms
    request = {"model": model or hull_white(), "contract": contract, "valuation_date": today}
    return stopwise.price(request | {"solver": {"tolerance": 1e-5}} | dict(more))


def discount(day, today=TODAY):
    return exp(-0.04 * (date.fromisoformat(day) - today).days / 365)


def random_bond(seed):
    rng = np.random.default_rng(seed)

    def pick(choices):
        return list(choices)[rng.integers(len(choices))]

    months, calendar, day_count = pick([3, 6, 12]), pick(CALENDARS), pick(DAY_COUNTS)
    # QuantLib pays a 30-day count's own fraction, which at the end of February is not the rate over the frequency.
    end = date(2031, pick(range(1, 13)), 1) + relativedelta(day=pick([1, 15, 27] if "30" in day_count else [1, 15, 31]))
    start = end - relativedelta(months=60) - timedelta(pick([0, int(rng.integers(5, 80))]))
    coupon = end - relativedelta(months=48)
    today = pick([coupon + timedelta(int(rng.integers(-9, 9))), start + timedelta(int(rng.integers(1, 400)))])
    schedule = {"start": start, "end": end, "every": f"{months}M", "calendar": calendar, "end_of_month": end.day > 27}
    schedule |= pick([{"roll": pick(ROLLS)}, {"roll": "none", "stub": "long"}])  # QuantLib's yield fails on both
    days = {"settlement_days": pick([1, 2, 3]), "ex_coupon_days": pick([0, 0, 7])}
    return today, {"coupon_rate": rng.uniform(0.001, 0.1), "schedule": schedule, "day_count": day_count, **days}


def in_quantlib(today, terms):
    given, day_count = terms["schedule"], DAY_COUNTS[terms["day_count"]]
    ql.Settings.instance().evaluationDate = ql.Date.from_date(today)
    tenor, calendar = ql.Period(given["every"]), CALENDARS[given["calendar"]]
    ends = [ql.Date.from_date(given[name]) for name in ("start", "end")]
    rule = (tenor, ql.NullCalendar(), ql.Unadjusted, ql.Unadjusted, ql.DateGeneration.Backward, given["end_of_month"])
    schedule = ql.Schedule(*ends, *rule)
    if given.get("stub") == "long" and not schedule.isRegular(1):
        schedule = ql.Schedule(*ends, *rule, schedule[2])
    ex_coupon = ql.Period(terms["ex_coupon_days"], ql.Days)
    coupons = (100, schedule, [terms["coupon_rate"]], day_count, ROLLS[given["roll"]], 100, ql.Date(), calendar)
    bond = ql.FixedRateBond(terms["settlement_days"], *coupons, ex_coupon, ql.NullCalendar())
    curve = ql.FlatForward(ql.Date.from_date(today), 0.04, ql.Actual365Fixed())
    bond.setPricingEngine(ql.DiscountingBondEngine(ql.YieldTermStructureHandle(curve)))
    return bond, bond.bondYield(day_count, ql.Compounded, tenor.frequency(), 1e-12)


@pytest.mark.parametrize("seed", range(150))
def test_random_bonds_agree_with_quantlib(seed):
    today, terms = random_bond(seed)
    ours, (theirs, their_yield) = priced(today, black_scholes(rate=0.04), **terms), in_quantlib(today, terms)
    assert ours.price == pytest.approx(theirs.dirtyPrice(), abs=1e-5)
    assert ours.accrued == pytest.approx(theirs.accruedAmount(), abs=1e-9)
    assert ours.yield_to_maturity == ours.yield_to_worst == pytest.approx(their_yield, abs=1e-6)


@pytest.mark.parametrize("day_count", ["30/360", "30E/360", "ACT/ACT ICMA"])
@pytest.mark.parametrize("day", [28, 29, 30, 31])
def test_a_regular_period_pays_the_rate_over_the_frequency(day_count, day):
    days = [date(2026, 8, 1) + relativedelta(months=6 * number, day=day) for number in range(5)]
    worth = sum(2.5 * discount(str(each)) for each in days[1:]) + 100 * discount(str(days[-1]))
    for schedule in (days, {"start": days[0], "end": days[-1], "every": "6M"}):
        assert_holds(priced(schedule=schedule, day_count=day_count), worth)


def test_listed_dates_show_their_own_broken_period():
    days = ["2026-09-01", "2026-11-15", "2027-05-15", "2027-11-15", "2028-05-15", "2028-07-01"]
    amounts = [2.5, 2.5, 2.5, 100 + 2.5 * 47 / 184]
    result = priced(date(2026, 10, 1), schedule=days, day_count="ACT/ACT ICMA")
    flows = zip(days[1:], [2.5 * 75 / 184, *amounts], strict=True)
    assert_holds(result, sum(amount * discount(day, date(2026, 10, 1)) for day, amount in flows))
    assert result.accrued == pytest.approx(2.5 * 30 / 184)


def test_30_360_accrues_from_the_end_of_february_as_from_the_30th():
    schedule = {"start": "2026-08-31", "end": "2031-08-31", "every": "6M"}
    assert priced(date(2027, 3, 31), schedule=schedule).accrued == pytest.approx(5 * 30 / 360)


@pytest.mark.parametrize("roll", ["following", "preceding"])
@pytest.mark.parametrize("days", [{}, {"settlement_days": 2}, {"ex_coupon_days": 5}])
def test_the_clean_price_does_not_jump_around_a_coupon_that_is_moved(roll, days):
    schedule = {"start": "2026-11-15", "end": "2028-05-15", "every": "6M", "calendar": "FED", "roll": roll}
    cleans = [priced(date(2027, 5, day), schedule=schedule, **days).clean_price for day in range(7, 21)]
    assert np.abs(np.diff(cleans)).max() < 0.015


def test_a_call_on_a_holiday_is_paid_on_the_next_business_day_with_no_more_interest():
    schedule = {"start": "2026-11-15", "end": "2031-05-15", "every": "6M", "calendar": "FED"}
    result = priced(schedule=schedule, coupon_rate=0.3, calls=[{"dates": ["2027-05-15"], "price": 1}])
    assert_holds(result, 115 * discount("2027-05-17"))


def test_rates_and_notionals_by_period():
    terms = {"schedule": [-0.5, 0.5, 1.5, 2.5], "coupon_rate": [0.2, 0.3, 0.4], "notional": [100, 60, 10]}
    straight = priced(day_count=None, **terms)
    assert_holds(straight, 60 * exp(-0.02) + 68 * exp(-0.06) + 14 * exp(-0.1))
    called = priced(day_count=None, calls=[{"dates": [1], "price": 1.02}], **terms)
    assert_holds(called, 60 * exp(-0.02) + (60 * 1.02 + 9) * exp(-0.04))
    assert called.yield_to_worst == pytest.approx(exp(0.04) - 1, abs=1e-6)


@pytest.mark.parametrize(
    "calls", [{"dates": ["2028-02-15", "2029-06-01"]}, {"start": "2028-03-01", "end": "2031-02-15"}]
)
@pytest.mark.parametrize("coupon_rate", [0.02, 0.07])
def test_the_yield_to_worst_is_the_least_of_quantlibs_to_each_call(calls, coupon_rate):
    result = priced(coupon_rate=coupon_rate, calls=[calls | {"price": 1.01}])
    ql.Settings.instance().evaluationDate = ql.Date.from_date(TODAY)
    coupons = [date(2026, 8, 15) + relativedelta(months=6 * number) for number in range(10)]
    listed = calls.get("dates") or [calls["start"], *map(str, coupons[4:-1])]
    yields = []
    for day, redemption in [(coupons[-1], 100), *((date.fromisoformat(each), 101) for each in listed)]:
        schedule = ql.Schedule([ql.Date.from_date(each) for each in [*(c for c in coupons if c < day), day]])
        bond = ql.FixedRateBond(0, 100, schedule, [coupon_rate], DAY_COUNTS["30/360"], ql.Unadjusted, redemption)
        dirty = ql.BondPrice(result.price, ql.BondPrice.Dirty)
        yields.append(bond.bondYield(dirty, DAY_COUNTS["30/360"], ql.Compounded, ql.Semiannual))
    assert (result.yield_to_maturity, result.yield_to_worst) == pytest.approx((yields[0], min(yields)), abs=1e-7)


def test_the_greeks_of_a_later_settlement_are_the_derivatives_of_its_price():
    def at(shifts=(0, 0, 0), **more):
        curve = {"times": [0.05, 1, 5], "values": np.add([0.02, 0.04, 0.05], shifts)}
        return priced(TODAY, hull_white(rate=curve), more, settlement_days=30)

    greeks = at(outputs=["greeks"]).greeks
    for found, shift in [(greeks.rho, np.full(3, 1e-4)), *zip(greeks.curve, 1e-4 * np.eye(3), strict=True)]:
        slope = (at(shift).price - at(-shift).price) / 2e-4
        assert found.value == pytest.approx(slope, abs=4 * found.std_error + 1e-3)
        assert found.std_error < 0.02 * abs(greeks.rho.value)


def test_the_exposure_is_not_for_the_settlement_day():
    more = {"outputs": ["exposure"], "exposure": {"dates": [0.5]}}
    now, later = (priced(more=more, settlement_days=days).exposure.dates[0] for days in (0, 20))
    assert later.discounted_positive.value == pytest.approx(now.discounted_positive.value, rel=1e-5)
    assert later.quantile == pytest.approx(now.quantile, rel=1e-4)


CONVERTIBLE = {"type": "convertible_bond", "conversion_ratio": 1, "hazard_rate": 0.02, "recovery": 0.4}


def test_a_convertible_is_priced_for_its_settlement_day_too():
    terms = CONVERTIBLE | {"calls": [{"dates": ["2029-02-15"], "price": 1}], "more": {"solver": {"tolerance": 1e-3}}}
    now, later = (priced(model=black_scholes(rate=0.04), settlement_days=days, **terms) for days in (0, 5))
    assert later.price == pytest.approx(now.price / discount("2027-01-11"), abs=2e-3)
    assert later.yield_to_worst < later.yield_to_maturity


@pytest.mark.parametrize("method", ["grid", "regression"])
def test_a_convertibles_european_converts_on_the_windows_last_day(method):
    """With no dividends and no coupons, converting early gains nothing."""
    terms = {"type": "convertible_bond", "conversion_ratio": 1, "coupon_rate": 0, "day_count": None, "schedule": [0, 2]}
    terms |= {"conversion": {"start": 0, "end": 1.9}, "puts": [{"dates": [1.95], "price": 0.5}]}
    more = {"solver": {"method": method, "tolerance": 0.1}}
    result = priced(model=black_scholes(rate=0.04), more=more, **terms)
    strike = 100 * exp(-0.004)
    truth = 100 * exp(-0.08) + ql.blackFormula(ql.Option.Call, strike * exp(-0.076), 100, 0.2 * 1.9**0.5)
    assert result.european.value == pytest.approx(truth, abs=2 * result.european.std_error + 1e-6)


@pytest.mark.parametrize(
    ("terms", "cause"),
    [
        ({"schedule": [0, 1, 2], "day_count": "ACT/ACT ICMA"}, "whole months apart"),
        ({"schedule": SCHEDULE | {"every": "26W"}, "day_count": "ACT/ACT ICMA"}, "whole months apart"),
        ({"coupon_rate": [0.05, 0.04]}, "2 values for 9 periods"),
        ({"notional": [100] * 8 + [101]}, "cannot rise"),
        ({"ex_coupon_days": 300}, "longer than a period"),
        ({"schedule": SCHEDULE | {"end": "2027-01-05"}, "settlement_days": 2}, "when a trade settles"),
        ({"schedule": [0, 1], "day_count": None, "settlement_days": 2, "today": None}, "/valuation_date"),
    ],
)
def test_conventions_that_make_no_sense_are_refused(terms, cause):
    with pytest.raises(stopwise.InvalidRequest, match=cause):
        priced(**terms)
