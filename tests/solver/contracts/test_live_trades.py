"""Trades that began before today: their initial spots, and what is fixed and not yet paid."""

from datetime import date, timedelta
from math import exp

import pytest

import stopwise
from tests.solver.deals import american, assert_holds, black_scholes, european, on, script

METHODS = pytest.mark.parametrize("method", ["grid", "regression"])
DATES = ["2026-10-07", "2027-01-07", "2027-04-07"]
NOTE = {"type": "callable_note", "coupon": 0.02, "coupon_dates": DATES, "knock_in_barrier": 0.6}
LIVE = NOTE | {"initial_spot": 100, "payment_lag": {"days": 5}}
DISCOUNT = exp(-0.05 * 6 / 365)
"""From 8 January to the 14th, five business days after the 7th."""


def priced(contract, today="2027-01-08", spot=100, **more):
    return stopwise.price({"model": black_scholes(spot), "contract": contract, "valuation_date": today, **more})


@pytest.mark.parametrize(
    "contract",
    [
        NOTE,
        NOTE | {"coupon_dates": {"start": "2027-01-07", "end": "2028-01-07", "every": "3M"}},
        NOTE | {"coupon_dates": {"start": -0.1, "end": 1, "count": 2}},
        NOTE | {"coupon_dates": [1], "knock_in_dates": [-0.01, 1]},
        NOTE | {"coupon_dates": [1], "exercise": on(-0.5, 0.5)},
        NOTE | {"coupon_dates": [1], "memory": True, "missed_coupons": 1},
        script("max(S / S0 - 1, 0)", on(-0.5, 1)),
        script("max(S0 - S, 0)", american(start=-1)),
        script("1", european(), barriers=[{"when": "S < 0.6 * S0", "stop": True, "during": {"start": -1, "end": 1}}]),
        {"type": "script", "events": [{"at": DATES, "pay": "S / S0"}]},
    ],
)
def test_a_trade_that_was_struck_earlier_needs_its_initial_spots(contract):
    with pytest.raises(stopwise.InvalidRequest, match="/contract/initial_spot"):
        priced(contract)
    request = {"model": black_scholes(), "contract": contract, "valuation_date": "2027-01-08"}
    assert all(item.error for item in stopwise.price_book([request], spot_shifts=[-0.1, 0, 0.1]).items)
    stopwise.check(request | {"contract": contract | {"initial_spot": 100}})


@pytest.mark.parametrize(
    "contract",
    [
        NOTE | {"coupon_dates": {"start": "2027-01-08", "end": "2028-01-07", "every": "3M"}},
        NOTE | {"coupon_dates": DATES[:2]},
        script("max(S - 100, 0)", on(-0.5, 1)),
    ],
)
def test_one_that_is_new_or_over_or_reads_none_does_not(contract):
    assert priced(contract).converged


@pytest.mark.parametrize("ending", [{"coupon_dates": DATES[:2]}, {"autocall": {"dates": DATES[:2], "barrier": 0.9}}])
def test_a_note_keeps_its_value_from_its_last_fixing_until_it_is_paid(ending):
    assert_holds(priced(LIVE | ending, "2027-01-07"), 102 * exp(-0.05 * 7 / 365))
    for left in range(7):
        result = priced(LIVE | ending | {"unsettled": 102}, date(2027, 1, 14) - timedelta(left))
        assert_holds(result, 102 * exp(-0.05 * left / 365))
        assert result.unsettled == pytest.approx(result.price)


@METHODS
def test_a_note_that_was_called_is_worth_what_it_owes(method):
    contract = LIVE | {"exercise": on(*DATES), "call_price": 0.99, "unsettled": 101, "initial_spot": None}
    result = priced(contract, solver={"method": method}, outputs=["greeks", "exercise"])
    assert_holds(result, 101 * DISCOUNT)
    assert result.greeks.delta[0].value == pytest.approx(0, abs=1e-9)
    assert result.greeks.rho.value == pytest.approx(-6 / 365 * result.price, rel=1e-4)
    assert any("has ended" in warning for warning in result.warnings)


@METHODS
@pytest.mark.parametrize("watch", [{}, {"continuous_knock_in": True}])
def test_an_unpaid_coupon_adds_its_value_and_nothing_else(method, watch):
    more = {"solver": {"method": method, "tolerance": 0.05}, "discount_spread": 0.1, "spot": 70}
    owed, clear = (priced(LIVE | watch | {"unsettled": amount}, **more) for amount in (2, 0))
    assert (clear.unsettled, owed.unsettled) == pytest.approx((0, 2 * DISCOUNT**3))
    assert owed.price - clear.price == pytest.approx(owed.unsettled, abs=1e-4)


@METHODS
def test_a_script_that_stops_today_still_pays_what_it_owes(method):
    events = [{"at": [-0.2, -0.1, 0.5], "pay": "S", "paid_at": [0.1, 0.2, 0.6]}]
    contract = {"type": "script", "events": events, "barriers": [{"when": "S <= 100", "stop": True}]}
    result = priced(contract | {"unsettled": [5, -3]}, solver={"method": method})
    assert_holds(result, 5 * exp(-0.005) - 3 * exp(-0.01))


@METHODS
def test_what_is_owed_is_in_the_exposure_until_it_is_paid(method):
    more = {"outputs": ["exposure"], "exposure": {"dates": ["2027-01-11", "2027-01-20"]}, "solver": {"method": method}}
    dates = priced(LIVE | {"coupon_dates": DATES[:2], "unsettled": 102}, **more).exposure.dates
    assert [each.discounted_positive.value for each in dates] == pytest.approx([102 * DISCOUNT, 0], abs=1e-3)


@pytest.mark.parametrize(
    ("contract", "cause"),
    [
        (LIVE, "give `unsettled`, the amount"),
        (LIVE | {"coupon_dates": ["2027-01-06", *DATES[1:]], "unsettled": 4}, "a list of the 2 amounts"),
        (LIVE | {"coupon": 0, "coupon_dates": DATES[:2]}, "give `unsettled`"),
        (LIVE | {"payment_lag": None, "unsettled": 2}, "No date"),
        (LIVE | {"unsettled": 102}, "cannot have been redeemed"),
        ({"type": "script", "events": [{"at": [-0.1], "pay": "S", "paid_at": [0.1]}]}, "give `unsettled`"),
    ],
)
def test_what_is_owed_must_be_given_and_must_fit(contract, cause):
    with pytest.raises(stopwise.InvalidRequest, match=f"/contract/unsettled: .*{cause}"):
        priced(contract)
