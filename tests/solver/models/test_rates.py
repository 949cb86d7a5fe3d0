"""Hull-White with steps and two curves, and swaptions with two legs."""

import tracemalloc
from datetime import date
from math import exp, log

import numpy as np
import pytest
import QuantLib as ql
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import quad
from scipy.stats import norm

from stopwise.contracts.expressions.evaluate import Scope
from stopwise.market.calendars import business_days_from
from stopwise.problem.deal import Deal
from stopwise.spec import Request, parse
from tests import quantlib_rates
from tests.quantlib_rates import FORWARD_RATE, RATE
from tests.references import TODAY
from tests.solver.deals import (
    american,
    assert_holds,
    black_scholes,
    certain,
    european,
    hull_white,
    on,
    price,
    refusal,
    script,
    swaption,
)

METHODS = pytest.mark.parametrize("method", ["grid", "regression"])


def deal(model, contract):
    return Deal.of(parse(Request, {"model": model, "contract": contract}))


@METHODS
@pytest.mark.parametrize("side", ["payer", "receiver"])
def test_an_amortising_swaption_on_two_curves_matches_quantlib(side, method):
    notionals, start = [100.0, 85.0, 70.0, 50.0], ql.Date(6, 1, 2028)
    contract, option = quantlib_rates.bermudan(side, notionals, 0.032, 0.0015, start, notice=5)
    steps = {"times": ["2027-09-01", "2029-03-01", "2031-01-01"], "values": [0.012, 0.007, 0.01]}
    model = hull_white(0.03, steps, rate=RATE, forward_rate=FORWARD_RATE)
    found = certain(model, contract, today=TODAY.ISO(), method=method, tolerance=3e-4)
    assert_holds(found, quantlib_rates.bermudan_value(option, steps, 0.03, 400), 5e-5)
    assert not found.warnings


@METHODS
@pytest.mark.parametrize("second", [0.0, 0.013])
def test_a_bond_option_on_two_stepped_factors_matches_its_closed_form(method, second):
    def variance(u):
        first, other = (0.02 if u < 0.3 else 0.004), (second if u < 1.7 else 0.006)
        one, two = (size * exp(-a * (2 - u)) * (1 - exp(-3 * a)) / a for size, a in ((first, 0.1), (other, 0.5)))
        return one**2 + two**2 - one * two

    deviation = quad(variance, 0, 2, points=[0.3, 1.7])[0] ** 0.5
    d = log(exp(-0.12) / 0.88) / deviation + deviation / 2
    truth = exp(-0.2) * norm.cdf(d) - 0.88 * exp(-0.08) * norm.cdf(d - deviation)
    steps = [{"times": [0.3, 1], "values": [0.02, 0.004]}, {"times": [1.7, 9], "values": [second, 0.006]}]
    model = hull_white([0.1, 0.5], steps, correlation=-0.5)
    assert_holds(certain(model, script("max(discount(5) - 0.88, 0)", european(2)), method=method), truth)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.floats(0, 5), st.sampled_from([0.25, 0.5, 1, 2]), st.floats(-0.01, 0.01))
def test_the_payoff_is_the_sum_of_its_periods(time, tenor, spread):
    floating, notionals = np.arange(1, 5.1, tenor), np.array([3.0, 3, 1, 1])
    leg = {"schedule": floating, "spread": spread}
    contract = swaption(schedule=[1, 2, 3, 4, 5], notional=notionals, floating=leg, exercise=on(1))
    built, state = deal(hull_white(forward_rate=0.045), contract), np.array([[[-0.01], [0.03]]])
    opens = min((start for start in np.arange(1, 5, max(tenor, 1)) if start >= time - 1e-9), default=5)

    def bond(maturity):
        return built.model.bond(time, maturity, state)

    value = -sum(0.04 * notionals[start - 1] * bond(start + 1) for start in range(int(opens), 5))
    for start in floating[:-1][floating[:-1] >= opens]:
        period = exp(0.005 * tenor) * bond(start) + (spread * tenor - 1) * bond(start + tenor)
        value = value + notionals[int(start) - 1] * period
    assert np.allclose(Scope(built.model, time, state)(built.script.payoff.root), np.maximum(value, 0), atol=1e-13)


@METHODS
def test_greeks_are_by_step_and_by_pillar_of_both_curves(method):
    curves = {"volatility": [0.011, 0.008], "rate": [0.04, 0.041], "forward_rate": [0.043, 0.042]}

    def result(outputs=(), moved="", move=0, **solver):
        model = {name: {"times": [2, 5], "values": np.add(v, move * (name == moved))} for name, v in curves.items()}
        return price(hull_white() | model, swaption(), outputs, **solver)

    found = result(["greeks"], method=method).greeks
    for name, buckets in zip(curves, (found.vega_buckets, found.curve, found.forward_curve), strict=True):
        for bucket, move in zip(buckets, 1e-4 * np.eye(2), strict=True):
            up, down = (result((), name, side * move, method="grid", tolerance=0.01).price for side in (1, -1))
            assert bucket.value == pytest.approx((up - down) / 2e-4, rel=3e-3, abs=4 * bucket.std_error)


def test_a_long_swap_is_summed_in_little_memory():
    schedule = {"start": 1, "end": 41, "count": 2000}
    built, state = deal(hull_white(), swaption(schedule=schedule)), np.zeros((1, 5000, 1))
    tracemalloc.start()
    Scope(built.model, 1.0, state)(built.script.payoff.root)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3e6


def test_an_american_swaption_stops_at_each_deadline():
    built = deal(hull_white(), swaption(exercise=american(3), notice_days=73))
    assert built.switching_times == pytest.approx([0.8, 1.8, 2.8])


@pytest.mark.parametrize("count", [0, 1, 2, 30, 600])
def test_notice_in_business_days_matches_quantlib(count):
    days = [date(2028, 1, 1), date(2028, 1, 4), date(2028, 4, 18), date(2028, 12, 31)]
    theirs = [ql.TARGET().advance(ql.Date.from_date(day), -count, ql.Days, ql.Preceding).to_date() for day in days]
    assert business_days_from(days, count, "TARGET", way=-1) == theirs


def test_a_list_of_volatilities_with_one_mean_reversion_warns():
    (warning,) = deal(hull_white(0.05, [0.01] * 9), swaption()).warnings
    assert "read as 9 factors" in warning
    assert '"times"' in warning
    assert not deal(hull_white([0.1, 0.5], [0.01, 0.01]), swaption()).warnings


def test_a_forward_curve_that_nothing_reads_warns():
    (warning,) = deal(hull_white(forward_rate=0.05), script("discount(2)")).warnings
    assert warning.startswith("/model/forward_rate has no effect")


def test_a_fixed_period_that_no_floating_one_starts_with_is_skipped_with_a_warning():
    (warning,) = deal(hull_white(), swaption(floating={"schedule": [1, 3, 5, 6]})).warnings
    assert "exercise at 2, 4 skips the next fixed period" in warning


@pytest.mark.parametrize(
    ("model", "terms", "words"),
    [
        (hull_white(0.05, [0.01] * 11), {}, '"times"'),
        (hull_white(0.05, {"times": [1, 2], "values": [0.01, -0.01]}), {}, "/model/volatility/values/1"),
        (hull_white(), {"notional": [1, 2]}, "2 values for 5 periods"),
        (hull_white(), {"notional": [0] * 5}, "above 0"),
        (hull_white(), {"floating": {"schedule": [1, 2, 3]}}, "end together"),
        (hull_white(), {"notional": [5, 4, 3, 2, 1], "floating": {"schedule": [1, 3, 6]}}, "within a floating period"),
        (hull_white(), {"notice_calendar": "TARGET"}, "need a schedule in dates"),
    ],
)
def test_refusals(model, terms, words):
    assert words in refusal(model, swaption(**terms))


@METHODS
@pytest.mark.parametrize(
    ("payoff", "time"),
    [
        ("abs(discount(1) - 0.965605) < 1e-5", 1 + log(0.965595) / 0.05),
        ("discount(1) == exp(-0.035)", 0.3),
        ("0.97 < discount(0.9) < 0.97001 if t < 0.9 else 0", 0.9 + log(0.97) / 0.05),
        ("abs(discount(2 * t) - 0.98) < 1e-6", -log(0.980001) / 0.05),
    ],
)
def test_a_condition_on_a_bond_is_one_on_time_where_rates_are_known(payoff, time, method):
    found = certain(black_scholes(), script(f"10 * ({payoff})", american()), method=method)
    assert_holds(found, 10 * exp(-0.05 * time))


def test_such_a_condition_follows_the_curve():
    model = black_scholes(rate={"times": [0.5, 0.51, 1], "values": [0, 0.01, 0]})
    found = deal(model, script("S * (discount(1) > 1.005)", american())).switching_times
    assert found == pytest.approx([0.5 + log(1.005) / 0.51, 1 - log(1.005) * 0.49 / 0.0051])
