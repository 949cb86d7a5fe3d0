"""Day counts, calendars and schedules, against QuantLib and against sums of discounted flows."""

from dataclasses import FrozenInstanceError
from datetime import date, timedelta
from itertools import pairwise
from math import exp

import numpy as np
import pytest
import QuantLib as ql
from hypothesis import given, settings
from hypothesis import strategies as st

import stopwise
from stopwise.market.calendars import SETTLEMENT, business_days
from stopwise.market.clock import SAME_TIME, Clock
from stopwise.market.day_counts import year_fraction
from stopwise.problem.deal import Deal
from stopwise.spec import Request, TenorSchedule, parse
from tests import references
from tests.solver.deals import (
    american,
    assert_holds,
    black_scholes,
    european,
    hull_white,
    on,
    script,
    swaption,
    vanilla,
)

DAY_COUNTS = {
    "ACT/365F": ql.Actual365Fixed(),
    "ACT/360": ql.Actual360(),
    "ACT/ACT": ql.ActualActual(ql.ActualActual.ISDA),
    "30/360": ql.Thirty360(ql.Thirty360.BondBasis),
    "30E/360": ql.Thirty360(ql.Thirty360.European),
}
CALENDARS = {
    "weekends": ql.WeekendsOnly(),
    "TARGET": ql.TARGET(),
    "NYSE": ql.UnitedStates(ql.UnitedStates.NYSE),
    "LSE": ql.UnitedKingdom(ql.UnitedKingdom.Exchange),
    "FED": ql.UnitedStates(ql.UnitedStates.FederalReserve),
    "AU": ql.Australia(),
    "CA": ql.Canada(),
    "CH": ql.Switzerland(),
    "DE": ql.Germany(ql.Germany.Settlement),
    "GB": ql.UnitedKingdom(),
    "IT": ql.Italy(),
    "JP": ql.Japan(),
    "NO": ql.Norway(),
    "NZ": ql.NewZealand(),
    "SE": ql.Sweden(),
    "US": ql.UnitedStates(ql.UnitedStates.Settlement),
}
ROLLS = {
    "none": ql.Unadjusted,
    "following": ql.Following,
    "modified_following": ql.ModifiedFollowing,
    "preceding": ql.Preceding,
    "modified_preceding": ql.ModifiedPreceding,
}
DATES = st.dates(date(2027, 1, 1), date(2045, 1, 1))
MONTH_ENDS = DATES.map(lambda day: day.replace(day=1) - timedelta(1))
NEAR_MONTH_ENDS = st.builds(lambda day, days: day + timedelta(days), MONTH_ENDS, st.integers(-2, 2))
QUICK = settings(max_examples=150, deadline=None, derandomize=True)


def request(contract, today, day_count="ACT/365F", model=None):
    model = model or black_scholes(rate=0.03)
    return {"model": model, "contract": contract, "valuation_date": today, "day_count": day_count}


def deal(*args, **options):
    return Deal.of(parse(Request, request(*args, **options)))


def dates(today="2027-01-04", with_start=False, **fields):
    clock = Clock(date.fromisoformat(today), "ACT/365F")
    entries = clock.entries(TenorSchedule(**fields), "/at", with_start)
    return [str(entry) if isinstance(entry, date) else entry for entry in entries]


def closed_days(name, first, last):
    days = np.arange(np.datetime64(f"{first}-01-01"), np.datetime64(f"{last + 1}-01-01"))
    return set(days[~np.is_busday(days, busdaycal=business_days(name, first, last))].tolist())


def quantlib_closed_days(calendar, first, last):
    return {day.to_date() for day in calendar.holidayList(ql.Date(1, 1, first), ql.Date(31, 12, last), True)}


@QUICK
@given(DATES | NEAR_MONTH_ENDS, DATES | NEAR_MONTH_ENDS, st.sampled_from(list(DAY_COUNTS)))
def test_day_counts_match_quantlib(start, end, name):
    truth = DAY_COUNTS[name].yearFraction(ql.Date.from_date(start), ql.Date.from_date(end))
    assert year_fraction(start, end, name) == pytest.approx(truth, abs=1e-12)


@pytest.mark.parametrize("name", CALENDARS)
def test_calendars_match_quantlib_over_forty_years(name):
    assert closed_days(name, 2018, 2057) == quantlib_closed_days(CALENDARS[name], 2018, 2057)


def test_hong_kong_closes_whenever_quantlib_does_and_on_the_lunar_holidays_that_it_lacks():
    ours, theirs = closed_days("HK", 2018, 2057), quantlib_closed_days(ql.HongKong(), 2018, 2057)
    assert theirs <= ours
    assert {day for day in ours - theirs if 2024 <= day.year <= 2026} == set()
    assert date(2028, 1, 26) in ours  # the lunar new year


def test_every_banking_calendar_is_tested():
    assert set(SETTLEMENT) <= {*CALENDARS, "HK"}


def test_other_codes_of_a_country_name_the_same_calendar():
    assert closed_days("uk", 2027, 2028) == closed_days("GBR", 2027, 2028) == closed_days("GB", 2027, 2028)


@pytest.mark.parametrize(("name", "end"), [("TARGET", "2101-06-01"), ("JP", "2100-06-01"), ("IN", "2040-06-01")])
def test_years_with_no_data_are_refused(name, end):
    with pytest.raises(stopwise.InvalidRequest, match=f"calendar.*holidays of {name} are"):
        dates(end=end, every="1Y", calendar=name)


def test_a_country_with_only_public_holidays_is_named():
    exercise = {"style": "bermudan", "dates": {"end": "2028-01-04", "every": "3M", "calendar": "GB+PL"}}
    (warning,) = deal(vanilla(exercise=exercise), "2027-01-04").warnings
    assert "PL has its public holidays alone" in warning


@QUICK
@given(
    DATES | MONTH_ENDS,
    st.integers(400, 1100),
    st.booleans(),
    st.sampled_from(["2W", "1M", "3M", "1Y"]),
    st.sampled_from(["weekends", "TARGET", "NYSE"]),
    st.sampled_from(list(ROLLS)),
    st.sampled_from(["forward", "backward"]),
)
def test_schedules_match_quantlib(start, days, ends_a_month, every, calendar, roll, direction):
    end = (start + timedelta(days)).replace(day=1) - timedelta(1) if ends_a_month else start + timedelta(days)
    month_ends = every != "2W" and all((day + timedelta(1)).day == 1 for day in (start, end))
    rule = ql.DateGeneration.Forward if direction == "forward" else ql.DateGeneration.Backward
    ends = map(ql.Date.from_date, (start, end))
    plain = ql.Schedule(*ends, ql.Period(every), ql.NullCalendar(), ql.Unadjusted, ql.Unadjusted, rule, month_ends)
    truth = sorted({CALENDARS[calendar].adjust(day, ROLLS[roll]).ISO() for day in plain})
    fields = {"every": every, "calendar": calendar, "roll": roll, "direction": direction}
    assert dates(with_start=True, start=start, end=end, **fields) == truth


@pytest.mark.parametrize(
    ("today", "fields", "expected"),
    [
        ("2027-04-30", {"end": "2028-10-31", "every": "6M"}, ["2027-10-31", "2028-04-30", "2028-10-31"]),
        ("2027-01-04", {"end": "2027-12-20", "every": "6M"}, ["2027-06-20", "2027-12-20"]),
        ("2027-01-04", {"end": "2027-12-20", "every": "6M", "direction": "forward"}, ["2027-07-04", "2027-12-20"]),
        ("2027-01-04", {"end": "2028-02-20", "every": "6M", "stub": "long"}, ["2027-08-20", "2028-02-20"]),
        ("2027-02-20", {"end": "2028-02-20", "every": "6M", "stub": "long"}, ["2027-08-20", "2028-02-20"]),
        ("2027-01-04", {"start": 0, "end": "2028-02-20", "every": "6M", "stub": "long"}, ["2027-07-04", "2028-02-20"]),
        ("2027-02-28", {"end": "2027-04-30", "every": "1M"}, ["2027-03-31", "2027-04-30"]),
        ("2027-02-28", {"end": "2027-04-30", "every": "1M", "end_of_month": False}, ["2027-03-30", "2027-04-30"]),
        ("2027-03-10", {"end": "2027-04-30", "every": "1M", "end_of_month": True}, ["2027-03-31", "2027-04-30"]),
        ("2027-09-10", {"end": "2027-10-29", "every": "1M", "end_of_month": True}, ["2027-09-30", "2027-10-29"]),
        (
            "2027-01-09",
            {"start": 0, "end": "2027-01-12", "every": "1D", "calendar": "US"},
            ["2027-01-11", "2027-01-12"],
        ),
        (
            "2027-01-04",
            {"end": "2027-01-11", "every": "2D", "calendar": "US"},
            ["2027-01-05", "2027-01-07", "2027-01-11"],
        ),
        ("2027-07-30", {"end": "2027-08-31", "every": "1M", "calendar": "US"}, ["2027-08-31"]),
        ("2027-12-01", {"end": "2028-12-31", "every": "2Y", "calendar": "GB", "roll": "following"}, ["2029-01-02"]),
        ("2027-01-04", {"end": 1.25, "every": "6M"}, [0.25, 0.75, 1.25]),
        ("2027-01-04", {"end": 1.25, "every": "6M", "stub": "long"}, [0.75, 1.25]),
        ("2027-01-04", {"start": 0, "end": 1.25, "every": "6M"}, [0.5, 1, 1.25]),
    ],
)
def test_direction_stub_and_month_ends(today, fields, expected):
    assert dates(today, **fields) == expected


@pytest.mark.parametrize(("end", "every"), [("2028-01-20", "1M"), ("2028-01-31", "1W"), (1, "1M")])
def test_an_end_of_month_rule_that_cannot_apply_is_refused(end, every):
    with pytest.raises(stopwise.InvalidRequest, match="/at/end_of_month"):
        dates(end=end, every=every, end_of_month=True)


def test_daily_schedules_count_business_days():
    both = ql.JointCalendar(CALENDARS["NYSE"], CALENDARS["TARGET"])
    truth = [day.ISO() for day in both.businessDayList(ql.Date(2, 1, 2027), ql.Date(31, 12, 2027))]
    assert dates("2027-01-01", end="2027-12-31", every="1D", calendar="NYSE+TARGET") == truth


@pytest.mark.parametrize(
    ("today", "day_count", "at", "years"),
    [
        ("2027-04-30", "ACT/365F", {"end": "2028-10-31", "every": "6M"}, np.array([184, 366, 550]) / 365),
        ("2027-01-09", "ACT/365F", {"end": "2027-01-15", "every": "1D", "calendar": "NYSE"}, np.arange(2, 7) / 365),
        ("2027-03-24", "ACT/365F", {"end": "2027-03-31", "every": "1D", "calendar": "GB"}, np.array([1, 6, 7]) / 365),
        ("2027-03-25", "30/360", ["2027-03-31", "2027-04-01"], [6 / 360] * 2),
        ("2027-03-25", "30E/360", ["2027-03-30", "2027-03-31"], [5 / 360] * 2),
        ("2027-03-30", "30/360", {"end": "2027-04-01", "every": "1D"}, [0, 1 / 360]),
        ("2027-04-01", "30/360", ["2027-03-31", "2027-04-01", "2027-04-02"], [0, 1 / 360]),
    ],
)
def test_each_coupon_is_paid_once(today, day_count, at, years):
    contract = script("0", european(2), events=[{"at": at, "pay": "4"}])
    result = stopwise.price(request(contract, today, day_count))
    assert result.price == pytest.approx(sum(4 * exp(-0.03 * time) for time in years), rel=1e-6)


@QUICK
@given(NEAR_MONTH_ENDS, st.integers(-40, 400), st.sampled_from(["30/360", "30E/360"]), st.sets(st.integers(0, 39)))
def test_a_later_date_has_a_later_time(today, offset, day_count, named):
    days = [today + timedelta(offset + step) for step in range(40)]
    clock = Clock(today, day_count).naming(days[place] for place in named)
    times = clock.times(days, "")
    assert all(later - earlier > SAME_TIME for earlier, later in pairwise(times))
    assert list(np.sign(times)) == [np.sign((day - today).days) for day in days]
    assert times == pytest.approx([year_fraction(today, day, day_count) for day in days], abs=2e-8)


def test_a_31st_alone_keeps_its_year_fraction_exactly():
    assert deal(vanilla(exercise=on("2027-07-31", 0.5)), "2027-01-31", "30/360").decisions == [0.5]


def test_a_dividend_the_day_after_expiry_is_not_seen():
    model = black_scholes(80, 0.25, 0.04, dividends=[{"time": "2027-04-01", "amount": 3}])
    result = stopwise.price(request(vanilla("put", 80, american("2027-03-31")), "2027-01-15", "30/360", model))
    assert_holds(result, 3.374097, 1e-5)  # QuantLib's QdFp engine, with no dividend
    assert result.year_fractions["/model/dividends"] == result.year_fractions["/contract/exercise/expiry"] == [76 / 360]


@pytest.mark.parametrize(
    ("today", "ex_date", "spot"), [("2027-03-30", "2027-03-31", 97), ("2027-04-01", "2027-03-31", 100)]
)
def test_a_dividend_with_the_fraction_of_today_lands_on_its_own_side(today, ex_date, spot):
    model = black_scholes(dividends=[{"time": ex_date, "amount": 3}])
    result = stopwise.price(request(vanilla(exercise=european(1)), today, "30/360", model))
    assert_holds(result, references.black_scholes("put", spot, 100, 0.2, 0.05, 1), 1e-5)
    assert bool(result.warnings) == (spot == 100)


def test_fixings_and_payments_with_one_fraction_stay_apart():
    days = ["2027-03-31", "2027-04-01"]
    asian = vanilla(exercise=european(days[1])) | {"type": "asian", "fixings": days}
    assert len(deal(asian, "2027-03-25", "30/360").event_times) == 2
    lagged = script("0", european(), events=[{"at": days, "pay": "S", "paid_at": ["2027-04-05", "2027-04-06"]}])
    assert sorted(deal(lagged, "2027-03-25", "30/360").script.events[0].paid_at.values()) == [10 / 360, 11 / 360]


def test_an_american_put_under_act_act():
    contract, model = vanilla("put", 63, american("2028-03-17")), black_scholes(62, 0.35, 0.045)
    result = stopwise.price(request(contract, "2027-11-15", "ACT/ACT", model))
    assert_holds(result, 5.130934, 1e-6)  # QuantLib's QdFp engine


@pytest.mark.parametrize(
    ("exercise", "notice", "words"),
    [
        (on("2028-01-04", "2029-01-04"), 2, []),
        (on("2028-01-06", "2029-01-04"), 2, ["2028-01-06 skips the next period"]),
        (on("2028-01-06", "2029-01-06"), 2, ["2029-01-06 enters no period", "2028-01-06 skips the next period"]),
        (european("2029-01-07"), 0, ["2029-01-07 enters no period"]),
        (american("2029-01-04", start="2028-01-05"), 2, []),
    ],
)
def test_a_swaption_warns_of_exercise_dates_that_miss_a_period(exercise, notice, words):
    contract = swaption(exercise=exercise, schedule=["2028-01-06", "2029-01-06", "2030-01-06"], notice_days=notice)
    warnings = deal(contract, "2027-01-04", model=hull_white()).warnings
    assert len(warnings) == len(words)
    assert all(part in warning for part, warning in zip(words, warnings, strict=True))


def test_every_time_of_a_request_is_echoed_and_the_clock_keeps_nothing():
    curve = {"times": [0, "2028-01-04"], "values": [0.03, 0.03]}
    model = black_scholes([100, 100], [0.2, curve], dividends=[{"time": -1, "amount": 1}, {"time": 0.5, "amount": 1}])
    events = [{"at": {"end": 1, "count": 2}, "pay": "1", "paid_at": [0.75, 1.25]}]
    contract = script("S[0] * (t < last)", american(1), constants={"last": "2027-03-18", "k": 1}, events=events)
    built = deal(contract, "2027-01-04", model=model)
    assert built.year_fractions == {
        "/model/volatility/1/times": [0, 1],
        "/model/dividends": [-1, 0.5],
        "/contract/constants/last": [0.2],
        "/contract/events/0/at": [0.5, 1],
        "/contract/events/0/paid_at": [0.75, 1.25],
        "/contract/exercise/expiry": [1],
        "/contract/exercise/start": [0],
    }
    assert [warning.split(":")[0] for warning in built.warnings] == ["/model/volatility/1", "/model/dividends"]
    with pytest.raises(FrozenInstanceError):
        built.clock.today = None
