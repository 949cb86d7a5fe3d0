"""Contracts that both sides may end, and that may end at random."""

from math import exp

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import quad
from scipy.stats import norm

from tests import games, references
from tests.solver.deals import (
    american,
    assert_holds,
    bermudan,
    black_scholes,
    certain,
    european,
    on,
    perpetual,
    price,
    refusal,
    script,
    times,
)

METHODS = pytest.mark.parametrize("method", ["grid", "regression"])
REPORTING = pytest.mark.parametrize("method", ["auto", "regression"])
MARKET, PUT = black_scholes(100, 0.3, 0.05), "max(100 - S, 0)"


def cancellable(penalty, holder, issuer=None, payoff=PUT):
    return script(payoff, holder, issuer={"payoff": f"{payoff} + {penalty}", "exercise": issuer or holder})


def intrinsic(spots):
    return np.maximum(100 - spots, 0)


@METHODS
@pytest.mark.parametrize("issuer", [times(), times()[:6] - 1 / 365, np.array([0.3])])
def test_a_game_on_each_sides_own_dates(method, issuer):
    result = certain(MARKET, cancellable(5, bermudan(), on(*issuer.tolist())), method=method)
    assert_holds(result, games.game_put(100, 0.3, 0.05, 0, 5, times(), issuer), 2e-6)
    european = references.black_scholes("put", 100, 100, 0.3, 0.05, 1)
    assert result.european.value == pytest.approx(european, abs=5 * result.european.std_error + 1e-5)


def test_each_sides_dual_holds_a_game_whose_fit_is_poor():
    """With a line as the fit, both rules are bad, and the value of the two together lies on either side."""
    poor = {"basis": {"type": "polynomial", "degree": 1}, "tolerance": 1}
    for penalty in (1, 5):
        result = certain(MARKET, cancellable(penalty, bermudan()), **poor)
        assert_holds(result, games.game_put(100, 0.3, 0.05, 0, penalty, times(), times()), converged=None)
        assert result.error_budget.duality_gap > 0.01


def test_a_game_on_five_assets():
    model = black_scholes([100] * 5, 0.3, 0.05, correlation=0.3)
    spot, volatility, paid = references.geometric_mean([100] * 5, [0.3] * 5, 0, 0.3)
    result = certain(model, cancellable(3, bermudan(), payoff="max(100 - exp(mean(log(S))), 0)"), method="auto")
    assert_holds(result, games.game_put(spot, volatility, 0.05, paid, 3, times(), times()), 2e-6)


@pytest.mark.parametrize(("method", "tolerance"), [("grid", 5e-4), ("regression", 0.25)])
@pytest.mark.parametrize("spot", [85, 110])
def test_both_sides_may_stop_at_any_moment(method, tolerance, spot):
    model = MARKET | {"spot": spot}
    truth = games.trinomial(model, 100, [(1, intrinsic, lambda spots: intrinsic(spots) + 5, None)])
    assert_holds(price(model, cancellable(5, american()), method=method, tolerance=tolerance), truth, 2e-4)


@METHODS
def test_the_holders_choice_counts_on_a_date_but_not_against_a_window(method):
    def value(issuer):
        contract = script("10", on(1), issuer={"payoff": "4", "exercise": issuer})
        return price(black_scholes(rate=0), contract, method=method).price

    assert value(on(1)) == pytest.approx(10, abs=1e-3)
    assert value(american(1, start=0.5)) == pytest.approx(4, abs=1e-3)


@REPORTING
def test_a_call_today_has_the_greeks_of_what_it_pays(method):
    result = price(MARKET | {"spot": 97}, cancellable(1, on(0, 0.5, 1)), ["greeks", "exercise"], method=method)
    assert (result.price, result.greeks.delta[0].value) == pytest.approx((4, -1), abs=1e-5)
    assert (result.exercise.exercise_now, result.exercise.issuer.exercise_now) == (False, True)


@REPORTING
def test_the_greeks_and_the_report_of_a_game(method):
    result = price(MARKET, cancellable(5, bermudan()), ["greeks", "exercise"], method=method)
    up, down = (games.game_put(spot, 0.3, 0.05, 0, 5, times(), times()) for spot in (100.1, 99.9))
    (delta,), report = result.greeks.delta, result.exercise
    assert delta.value == pytest.approx((up - down) / 0.2, abs=4 * delta.std_error + 1e-4)
    (exercised,), (called,) = report.dates[2].region, report.issuer.dates[2].region
    assert exercised.low is None
    assert exercised.high < called.low < 100 < called.high
    assert 0.5 < report.issuer.probability < report.issuer.probability + report.probability < 1
    assert "Issuer calls" in str(result)


def test_an_issuer_alone_is_a_script_by_the_issuer():
    events = [{"at": [1], "pay": "S"}]
    named = {"type": "script", "events": events, "issuer": {"payoff": "110", "exercise": on(0.25, 0.5)}}
    plain = price(MARKET, script("110", on(0.25, 0.5), events=events, by="issuer"), method="grid", tolerance=1e-5)
    assert_holds(price(MARKET, named, method="grid"), plain.price, 1e-5)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.floats(70, 130), st.floats(0, 12), st.floats(0, 5))
def test_a_higher_penalty_never_lowers_the_value(spot, penalty, more):
    contracts = cancellable(penalty, american()), cancellable(penalty + more, american()), script(PUT, american())
    low, high, plain = (price(MARKET | {"spot": spot}, each, method="grid").interval for each in contracts)
    assert max(100 - spot, 0) <= low.high
    assert low.low <= high.high
    assert high.low <= plain.high


@REPORTING
def test_an_exit_that_pays_nothing_is_a_spread(method):
    result = certain(MARKET, script(PUT, exit={"intensity": 0.3}), outputs=["exercise"], method=method)
    assert_holds(result, references.bermudan("put", 100, 100, 0.3, 0.35, times(), 0.3), 2e-6)
    assert result.exercise.expected_life < -np.expm1(-0.3) / 0.3


@METHODS
def test_an_exit_pays_by_its_curve_and_in_a_narrow_range_of_time(method):
    """The intensity is 0.1, but 3.1 in one week. The pay is a put, but for 20 more in three days."""
    curve = {"times": [0.5, 0.52, 1], "values": [0.1, (0.052 + 0.06) / 0.52, 0.16]}
    leaving = {"intensity": curve, "pay": f"{PUT} + 20 * (abs(t - 0.8) < 0.004)"}

    def paid(time):
        intensity, hazard = 0.1 + 3 * (0.5 < time < 0.52), 0.1 * time + 3 * min(max(time - 0.5, 0), 0.02)
        bonus = 20 * exp(-0.05 * time) * (abs(time - 0.8) < 0.004)
        return intensity * exp(-hazard) * (references.black_scholes("put", 100, 100, 0.3, 0.05, time) + bonus)

    truth = quad(paid, 0, 1, points=[0.5, 0.52, 0.796, 0.804])[0]
    truth += exp(-0.16) * references.black_scholes("put", 100, 100, 0.3, 0.05, 1)
    assert_holds(certain(MARKET, script(PUT, european(), exit=leaving), method=method), truth)


def test_an_exit_on_two_correlated_axes():
    model, mean = black_scholes([100, 100], 0.3, 0.05, correlation=0.4), "sqrt(prod(S))"
    spot, volatility, paid = references.geometric_mean([100] * 2, [0.3] * 2, 0, 0.4)
    contract = script(f"max(100 - {mean}, 0)", american(), exit={"intensity": 0.5, "pay": f"max(100 - {mean}, 0)"})
    reduced = black_scholes(spot, volatility, 0.05, dividend_yield=paid)
    truth = games.trinomial(reduced, 100, [(1, intrinsic, None, intrinsic)], 0.5)
    assert_holds(price(model, contract, method="grid"), truth, 1e-4)


@pytest.mark.parametrize(("method", "tolerance"), [("grid", 1e-4), ("regression", 0.02)])
def test_an_employee_grant(method, tolerance):
    model, gain = black_scholes(42, 0.35, 0.04, dividend_yield=0.03), lambda spots: np.maximum(spots - 40, 0)
    leaving = {"intensity": 0.08, "pay": "max(S - 40, 0) if t >= 2 else 0"}
    grant = script("max(S - 40, 0)", american(7, start=2), exit=leaving)
    truth = games.trinomial(model, 40, [(2, None, None, None), (5, gain, None, gain)], 0.08)
    assert_holds(certain(model, grant, method=method, tolerance=tolerance), truth, 1e-4)


def test_the_grids_theta_counts_the_exit():
    def value(years, outputs=()):
        contract = script(PUT, european(years), exit={"intensity": 0.4, "pay": "S / 10"})
        return price(MARKET, contract, outputs, method="grid", tolerance=1e-6)

    assert value(1, ["greeks"]).greeks.theta.value == pytest.approx(
        (value(0.99).price - value(1.01).price) / 0.02, 1e-3
    )


@pytest.mark.parametrize("term", [{"exit": {"intensity": 0.1}}, {"issuer": {"payoff": "5", "exercise": on(0.5)}}])
def test_no_method_for_plain_options_ignores_these_terms(term):
    assert "cannot price" in refusal(MARKET, script(PUT, american(), **term), method="boundary")
    plain, changed = (price(MARKET, script(PUT, american(), **each), method="auto") for each in ({}, term))
    assert changed.interval.high < plain.interval.low


@pytest.mark.parametrize(
    ("contract", "cause"),
    [
        (cancellable(5, on(1)) | {"by": "issuer"}, "/contract/by"),
        (cancellable(5, on(1), perpetual()), "/contract/issuer/exercise/style"),
        (script(PUT, perpetual(), exit={"intensity": 0.1}), "needs a last date"),
        (script(PUT, exit={"intensity": -0.1}), "cannot be negative"),
        (script(PUT, exit={"intensity": {"times": [1, 2], "values": [0.1, 0.01]}}), "from time 1 "),
        (script(PUT, exit={"intensity": 0.1, "pay": "S +"}), "/contract/exit/pay"),
    ],
)
def test_terms_that_make_no_sense_are_refused(contract, cause):
    assert cause in refusal(MARKET, contract)


def test_a_call_that_is_seldom_possible_is_not_missed():
    contract = script("100", european(), issuer={"payoff": "0 if S > 250 else 1000", "exercise": on(0.5)})
    chance = norm.sf((np.log(2.5) - 0.005 * 0.5) / (0.3 * 0.5**0.5))
    assert_holds(certain(MARKET, contract, tolerance=1e-4), 100 * exp(-0.05) * (1 - chance))
