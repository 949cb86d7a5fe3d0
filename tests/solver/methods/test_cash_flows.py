"""Expected cash flows and the chance of ending, against closed forms and against the price."""

from math import exp, log, sqrt

import numpy as np
import pytest
from scipy.special import ndtr

import stopwise
from stopwise.spec.books import book_columns
from tests.solver.deals import (
    american,
    bermudan,
    black_scholes,
    european,
    heston,
    hull_white,
    on,
    perpetual,
    script,
    swaption,
    vanilla,
)

NOTE = {"type": "callable_note", "coupon": 0.02, "coupon_dates": [0.5, 1], "coupon_barrier": 0.9, "knock_in_barrier": 0}
DATES = ["2027-07-05", "2028-01-04"]
BOND = {"type": "callable_bond", "coupon_rate": 0.045, "schedule": [0, 1, 2, 3]}
CONVERTIBLE = BOND | {"type": "convertible_bond", "conversion_ratio": 1, "hazard_rate": 0.03, "recovery": 0.4}
PAYING = black_scholes(dividends=[{"time": 0.4, "amount": 8}])
GAME = {"issuer": {"payoff": "max(100 - S, 0) + 5", "exercise": on(0.25, 0.5)}, "running": "0.1"}
CHAIN = {
    "type": "markov_chain",
    "transition": [[0.5, 0.5], [0.3, 0.7]],
    "values": [90, 110],
    "initial": 1,
    "rate": 0.05,
}


def priced(model, contract, method="auto"):
    asked = {"model": model, "contract": contract, "solver": {"method": method}, "valuation_date": "2027-01-04"}
    return stopwise.price(asked | {"outputs": ["cash_flows"]})


def above(level, years):
    return ndtr((log(100 / level) + 0.03 * years) / (0.2 * sqrt(years)))


def assert_near(estimate, truth, most):
    assert abs(estimate.value - truth) <= 4 * estimate.std_error + 1e-9
    assert estimate.std_error <= most


def test_an_autocalls_first_date_is_a_pair_of_digitals():
    first, last = priced(black_scholes(), NOTE | {"autocall": {"dates": [0.5], "barrier": 1.05}}).cash_flows
    assert_near(first.end_probability, above(105, 0.5), 0.002)
    assert_near(first.amount, 100 * above(105, 0.5) + 2 * above(90, 0.5), 0.2)
    assert (last.time, last.end_probability.value) == pytest.approx((1, 1 - first.end_probability.value))


def test_a_barriers_hits_follow_the_reflection_principle():
    contract = vanilla(exercise=european()) | {"barrier": {"kind": "up_and_out", "level": 115, "rebate": 3}}
    flows = priced(black_scholes(), contract).cash_flows[:8]
    hit = above(115, 0.5) + 1.15 ** (2 * 0.03 / 0.04) * (1 - above(100 / 1.15, 0.5))
    assert flows[-1].time == 0.5
    assert sum(each.end_probability.value for each in flows) == pytest.approx(hit, abs=0.007)
    assert sum(each.amount.value for each in flows) == pytest.approx(3 * hit, abs=0.021)


def test_lagged_and_unsettled_amounts_are_on_the_days_of_payment():
    terms = {"coupon_dates": ["2027-01-01", *DATES], "coupon_barrier": 0, "coupon": 0.2, "exercise": on(DATES[0])}
    live = {"payment_lag": {"days": 2}, "initial_spot": 100, "unsettled": 7}
    result = priced(black_scholes(), NOTE | terms | live)
    found = [(round(365 * each.time), each.amount.value, each.end_probability.value) for each in result.cash_flows]
    assert np.array(found) == pytest.approx(np.array([(1, 7, 0), (182, 0, 1), (184, 120, 0)]))
    assert "Chance of ending" in str(result)


def test_the_chance_of_exercise_is_that_of_the_exercise_report():
    asked = {"model": black_scholes(), "contract": vanilla(exercise=bermudan(1, 4))}
    result = stopwise.price(asked | {"outputs": ["cash_flows", "exercise"], "solver": {"tolerance": 1e-4}})
    for flow, date in zip(result.cash_flows[:-1], result.exercise.dates, strict=False):
        assert_near(flow.end_probability, date.probability, 0.003)


@pytest.mark.parametrize(
    ("model", "contract", "method"),
    [
        (black_scholes(), vanilla(exercise=american()), "auto"),
        (black_scholes(70), vanilla(exercise=american()), "auto"),
        (PAYING, vanilla("call", exercise=american()), "auto"),
        (black_scholes(), vanilla(exercise=bermudan(1, 4)), "regression"),
        (black_scholes(), script("max(100 - S, 0)", on(0.25, 0.75, 1), **GAME), "auto"),
        (black_scholes([100, 90]), NOTE | {"exercise": on(0.5), "coupon": 0.04}, "regression"),
        (heston(), vanilla(exercise=european()), "auto"),
        (CHAIN, vanilla(exercise=on(1, 2, 3)), "auto"),
        (hull_white(), swaption(), "auto"),
        (hull_white(), BOND | {"calls": [{"start": 1, "end": 3, "price": 1, "notice_days": 30}]}, "auto"),
        (black_scholes(), CONVERTIBLE | {"calls": [{"dates": [1.5, 2], "price": 1, "trigger": 1.2}]}, "auto"),
    ],
)
@pytest.mark.slow
def test_present_values_add_up_to_the_price_and_chances_to_one(model, contract, method):
    result = priced(model, contract, method)
    values = [each.present_value for each in result.cash_flows]
    assert sum(each.value for each in values) == pytest.approx(result.price, rel=0.03)
    assert abs(sum(each.value for each in values) - result.price) < 3 * sum(each.std_error for each in values) + 0.01
    assert sum(each.end_probability.value for each in result.cash_flows) == pytest.approx(1)
    assert len(values) < 25


def test_a_book_of_plain_options_has_them_too():
    put = {"model": black_scholes(), "contract": vanilla(exercise=european()), "outputs": ["cash_flows"]}
    (item,) = stopwise.price_book([put]).items
    assert book_columns([item.model_dump()])["cash_flows.0.amount"] == [
        pytest.approx(item.result.price * exp(0.05), rel=0.01)
    ]


def test_a_perpetual_contract_has_none():
    with pytest.raises(stopwise.InvalidRequest, match="a last date"):
        priced(black_scholes(), vanilla(exercise=perpetual()))


def test_a_payment_that_no_path_meets_is_in_the_error():
    (flow,) = priced(black_scholes(), script("1e4 * (S > 300)", european())).cash_flows
    assert abs(flow.amount.value - 1e4 * ndtr((0.03 - log(3)) / 0.2)) <= 2 * flow.amount.std_error
