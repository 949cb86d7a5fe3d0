"""Coupons that depend on swap rates, redemption above par and calls that accrete, against independent inductions."""

import numpy as np
import pytest
from scipy.special import ndtr

import stopwise
from stopwise.spec import InvalidRequest
from tests import games
from tests.short_rates import MODEL, RATE, X, induction, swap_rate, variance

BOND = {"type": "callable_bond", "schedule": [0, 1, 2, 3, 4]}
CALLS = {"calls": [{"dates": [1, 2, 3], "price": 1}]}
FLOATER = "min(max(0.1 - 1.5 * swap_rate(5), 0), 0.07)"


def floater(time):
    return np.clip(0.1 - 1.5 * swap_rate(time, 5), 0, 0.07)


def priced(contract, model=MODEL, **solver):
    return stopwise.price({"model": model, "contract": BOND | contract, "solver": {"tolerance": 0.003} | solver})


def assert_holds(result, value):
    assert result.interval.low - 2e-4 <= value <= result.interval.high + 2e-4


MONTHLY = {"while": "swap_rate(5) <= 0.042", "dates": {"end": 4, "count": 48}}
MONTHS = np.arange(1, 49) / 12


@pytest.mark.parametrize("solver", [{}, {"method": "regression", "tolerance": 0.05}], ids=["auto", "regression"])
@pytest.mark.parametrize(
    ("contract", "terms"),
    [
        ({"coupon_rate": FLOATER}, (floater,)),
        ({"coupon_rate": 0.06, "accrual": MONTHLY}, (lambda _: 0.06, MONTHS, 0.042)),
        ({"coupon_rate": FLOATER, "accrual": MONTHLY}, (floater, MONTHS, 0.042)),
    ],
    ids=["expression", "range", "both"],
)
def test_a_callable_structured_bond_has_the_value_of_an_induction(contract, terms, solver):
    result = priced(contract | CALLS, **{"tolerance": 0.02} | solver)
    assert_holds(result, induction(BOND["schedule"], *terms, calls=(1, 2, 3)))
    assert result.yield_to_maturity is None


def test_with_a_put_as_well():
    result = priced({"coupon_rate": FLOATER, "puts": [{"dates": [2], "price": 0.99}]} | CALLS)
    assert_holds(result, induction(BOND["schedule"], floater, calls=(1, 2, 3), puts=(2,)))


def test_a_bond_that_pays_the_one_year_rate_is_worth_par_on_any_model():
    two_factors = MODEL | {"mean_reversion": [0.05, 0.5], "volatility": [0.01, 0.01], "correlation": -0.5}
    for model in (MODEL, two_factors, {"type": "black_scholes", "spot": 1, "volatility": 0.2, "rate": RATE}):
        assert_holds(priced({"coupon_rate": "swap_rate(1)"}, model), 100)


def test_a_period_under_way_pays_its_fixing():
    result = priced({"coupon_rate": "swap_rate(1)", "schedule": [-0.25, 0.75, 1.75], "fixing": 0.05})
    assert_holds(result, 105 * np.exp(-0.75 * RATE))
    assert result.accrued == pytest.approx(1.25)


def test_a_range_under_way_pays_what_it_has_earned_and_what_it_may():
    accrual = {"while": "swap_rate(5) <= 0.04", "dates": [-0.4, -0.2, -0.1, 0.5], "met": 2}
    result = priced({"coupon_rate": 0.06, "schedule": [-0.5, 0.5], "accrual": accrual})
    chance = ndtr(np.interp(0.04, swap_rate(0.5, 5), X) / np.sqrt(variance(0.5)))
    assert_holds(result, (100 + 6 * (2 + chance) / 4) * np.exp(-0.5 * RATE))
    assert result.accrued == pytest.approx(3)


@pytest.mark.parametrize("terms", [{"coupon_rate": "0.05"}, {"accrual": {"while": "swap_rate(2) < 9", "dates": None}}])
def test_a_certain_structure_is_the_fixed_bond_whatever_the_calendar(terms):
    schedule = {"start": "2027-01-04", "end": "2030-07-04", "every": "6M", "calendar": "FED", "roll": "following"}
    calls = [{"dates": ["2027-07-04", "2028-07-04", "2029-07-04"], "price": 1}]
    bond = BOND | {"coupon_rate": 0.05, "schedule": schedule, "day_count": "30/360", "calls": calls}
    if "accrual" in terms:
        terms = {"accrual": terms["accrual"] | {"dates": {"end": "2030-07-04", "every": "1M"}}}
    request = {"model": MODEL, "valuation_date": "2027-01-04", "solver": {"tolerance": 0.001}}
    fixed, structured = (stopwise.price(request | {"contract": each}).price for each in (bond, bond | terms))
    assert structured == pytest.approx(fixed, abs=0.002)


@pytest.mark.parametrize(
    ("contract", "pointer"),
    [
        ({"calls": [{"dates": [1.5], "price": 1}]}, "/contract/calls/0"),
        ({"calls": [{"start": 1, "end": 2, "price": 1}]}, "/contract/calls/0"),
        (
            {"accrual": MONTHLY, "calls": [{"dates": [2], "price": 1, "notice_days": 9}]},
            "/contract/calls/0/notice_days",
        ),
        ({"schedule": [-0.5, 1]}, "/contract/fixing"),
        ({"coupon_rate": 0.05, "fixing": 0.05}, "/contract/fixing"),
        ({"coupon_rate": "swap_rate(2.5)"}, "/contract/coupon_rate"),
        ({"accrual": MONTHLY | {"dates": [1, 2, 4]}}, "/contract/accrual/dates"),
        ({"accrual": MONTHLY | {"dates": [1, 2, 3, 4, 5]}}, "/contract/accrual/dates"),
        ({"accrual": MONTHLY | {"dates": [-0.1, 1]}, "schedule": [-0.5, 1], "fixing": 0.1}, "/contract/accrual/met"),
    ],
)
def test_what_would_be_priced_wrongly_is_refused(contract, pointer):
    with pytest.raises(InvalidRequest) as refusal:
        priced({"coupon_rate": FLOATER} | contract)
    assert refusal.value.errors[0].pointer == pointer


def test_a_redemption_above_par_is_paid_at_the_maturity_alone():
    result = priced({"coupon_rate": 0, "notional": [100, 100, 50, 50], "redemption": 1.1})
    assert_holds(result, 50 * np.exp(-2 * RATE) + 55 * np.exp(-4 * RATE))


def test_a_convertible_gives_up_its_redemption():
    stock = {"type": "black_scholes", "spot": 50, "volatility": 0.3, "rate": RATE}
    bond = {"type": "convertible_bond", "coupon_rate": 0, "conversion_ratio": 2}
    above, larger = (priced(bond | terms, stock).price for terms in ({"redemption": 1.2}, {"notional": 120}))
    assert above == pytest.approx(larger, abs=1e-9)


def test_a_zeros_call_price_accretes():
    result = priced({"coupon_rate": 0, "calls": [{"dates": [1, 2.5, 3], "price": 1, "accretion_yield": 0.04}]})
    calls = [{"dates": [time], "price": 1.04 ** (time - 4)} for time in (1, 2.5, 3)]
    assert_holds(result, games.callable_bond(MODEL, BOND | {"coupon_rate": 0, "calls": calls}))
    assert result.yield_to_worst == pytest.approx(result.yield_to_maturity)  # it is below its accreted value
