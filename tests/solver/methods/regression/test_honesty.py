"""Inputs on which sampling, a fit or a coarse grid can hide most of the value. The regression's interval must hold."""

from itertools import product
from math import exp, log, sqrt

import numpy as np
import pytest
from scipy.special import ndtr

from stopwise.methods.regression.driver.extrapolation import Resolution, extrapolate
from stopwise.methods.regression.driver.intervals import Bound, Bracket
from tests import exotics, references
from tests.solver.deals import (
    MAX_CALL,
    MAX_CALL_VALUE,
    american,
    assert_holds,
    basket,
    bermudan,
    black_scholes,
    european,
    heston,
    hull_white,
    mean_reverting,
    price,
    script,
    swaption,
    times,
    vanilla,
)


def assets(count, volatility=0.2, **more):
    return black_scholes([100] * count, volatility, **more)


def assert_right(model, contract, truth, within=0.05, **solver):
    """Converged, to this share of the true value."""
    assert_holds(price(model, contract, confidence=0.999, tolerance=within * truth, **solver), truth)


def noisy(value, error):
    return Bracket(*[Bound(value, error / 2, error, error)] * 2)


def test_an_estimate_below_what_is_possible_keeps_its_error():
    clipped = noisy(-5, 1).known_to_be_at_least(0)
    assert (clipped.low, clipped.centre) == (0, 0)
    assert clipped.high >= 5


def test_todays_payoff_is_exact_only_if_holding_on_is_well_below_it():
    assert noisy(8.9, 1).or_else(10).half_width > 0.4
    assert (noisy(5, 1).or_else(10).low, noisy(5, 1).or_else(10).high) == (10, 10)


@pytest.mark.parametrize("order", [0.5, 1.0])
@pytest.mark.parametrize(
    ("speed", "next_term"), [(0.4, 0), (0.5, 0), (0.75, 0), (0.75, -0.5), *product([1, 1.5, 2], [-0.5, 0, 0.5])]
)
def test_extrapolation_holds_the_limit_though_the_order_is_not_the_one_assumed(order, speed, next_term):
    true_order = speed * order
    grids = tuple(noisy(-(step**true_order) * (1 + next_term * sqrt(step)), 1e-9) for step in (1 / 16, 1 / 32, 1 / 64))
    found = extrapolate(grids, (Resolution(), Resolution()), order)
    assert found.low <= 0 <= found.high


def test_a_band_that_paths_step_over():
    truth = 100 * exotics.one_touch(100, 110, 0.2, 0.05, 1)
    assert_holds(price(black_scholes(), script("100 * (110 <= S <= 111)", american()), tolerance=30), truth)


def test_a_put_with_no_volatility_over_forty_years():
    truth = exotics.american_with_no_volatility("put", 100, 120, 0.01, 40, 0.5)
    assert_right(black_scholes(100, 0, 0.01, dividend_yield=0.5), vanilla("put", 120, american(40)), truth, 1e-3)


def test_an_earnings_day_in_the_volatility_curve():
    """The true value is from a Crank-Nicolson grid."""
    curve = {"times": [110 / 365, 111 / 365, 1], "values": [0.2, 0.26930006038343623, 0.2233616147839733]}
    assert_right(black_scholes(85, curve), vanilla(exercise=american()), 15.8446, 3e-4)


def test_an_exercise_window_written_with_abs():
    """The true value is by induction on a fine grid."""
    payoff = "max(S - 80, 0) if abs(t - 3.5) < 0.003 else max(S - 100, 0)"
    assert_right(black_scholes(rate=0.03), script(payoff, american(5)), 31.53146, 1e-3)


def test_a_strip_of_rare_caps_under_mean_reversion():
    model = mean_reverting(spot=50, mean=50, reversion=5, volatility=25, rate=0.03)
    caps = script("0", european(2), events=[{"at": {"end": 2, "count": 24}, "pay": "1e5 * max(S - 90, 0)"}])
    assert_right(model, caps, 1e5 * exotics.mean_reverting_caps(50, 90, 50, 5, 25, 0.03, times(2, 24)))


CRASH = ndtr((log(0.74) - 0.03 / 12) / (0.2 / sqrt(12)))
"""The chance that an asset is below 74 in a month."""
LOSSES = {
    "one asset": (1, [{"at": [1 / 12], "pay": "-1e8 * (S < 74)"}], 1e8 * exp(-0.05 / 12)),
    "any of ten": (10, [{"at": [1 / 12], "pay": "-1e7 * (min(S) < 74)"}], 1e8 * exp(-0.05 / 12)),
    "paid later": (
        5,
        [{"at": [1 / 12], "set": {"hit": "S[2] < 74"}}, {"at": [5], "pay": "-1e8 * hit"}],
        1e8 * exp(-0.25),
    ),
}


@pytest.mark.parametrize(("count", "events", "loss"), LOSSES.values(), ids=LOSSES)
def test_a_large_early_loss(count, events, loss):
    bond = script("100", european(5), events=events, state={"hit": 0})
    assert_right(assets(count), bond, 100 * exp(-0.25) - loss * CRASH, 0.02)


def test_a_far_max_call_on_fifty_assets():
    truth = exotics.max_call([100] * 50, 280, [0.2] * 50, 0.05, 1, 0)
    assert_right(assets(50), basket("max", "call", 280, european()), truth, 0.1)


@pytest.mark.parametrize(
    "inside", ["(min(S) > 105 and max(S) < 120)", "prod((S > 105) * (S < 120))", "(max(abs(S - 112.5)) < 7.5)"]
)
def test_a_corridor_that_no_path_enters(inside):
    [chance], _ = exotics.chance_all_between(105, 120, [100] * 10, [0.2] * 10, 0.05, 1, 0)
    result = price(assets(10), script(f"S[0] + 1e6 * {inside}", european()), tolerance=50)
    assert_holds(result, 100 + 1e6 * exp(-0.05) * chance)


def test_a_zero_coupon_bond_under_rates_that_do_not_revert():
    model = hull_white(0, 0.02, rate=0.03)
    assert_right(model, script("100 * discount(50)", bermudan(50, 10)), 100 * exp(-1.5), 1e-3)
    assert_right(model, script("100", european(40)), 100 * exp(-1.2), 1e-3)


def test_a_century_of_coupons_under_rates_that_do_not_revert():
    coupons = script("0", european(100), events=[{"at": {"end": 100, "count": 10}, "pay": "4"}])
    assert_right(hull_white(0, 0.02), coupons, 4 * np.exp(-0.04 * times(100, 10)).sum(), 0.02)


@pytest.mark.parametrize(
    ("right", "spot", "strike", "volatility", "rate", "days", "paid"),
    [("put", 110, 100, 10, 0.05, 365, 0.05), ("call", 77.95, 73.97, 4.025, 0.12, 2426, 0.1146)],
)
def test_an_american_of_very_high_variance(right, spot, strike, volatility, rate, days, paid):
    truth = references.american(right, spot, strike, volatility, rate, days, paid)
    model = black_scholes(spot, volatility, rate, dividend_yield=paid)
    assert_right(model, vanilla(right, strike, american(days / 365)), truth)


def test_a_max_call_of_very_high_variance():
    """With no dividends it is worth the European."""
    truth = exotics.max_call([100] * 5, 100, [2] * 5, 0.05, 4, 0.3)
    assert_right(assets(5, 2, correlation=0.3), basket("max", "call", 100, bermudan(4, 4)), truth, 0.2)


def test_a_far_call_under_heston():
    model = heston(rate=0.03, kappa=0.5, vol_of_vol=1, rho=-0.9)
    assert_right(model, vanilla("call", 140, european(5)), references.heston_european("call", 140, 1825, model), 1.5)


def test_a_put_on_volatility():
    """The true value is from the noncentral chi-square law of the variance."""
    assert_right(heston(rate=0.03), script("100 * max(0.1 - sqrt(v), 0)", european(0.1)), 0.475018, 0.03)


@pytest.mark.parametrize(
    ("model", "contract"),
    [
        (black_scholes(), vanilla("put", -5, american())),
        (black_scholes(), vanilla("call", 1e10)),
        (black_scholes(1009.67, 0.815, 0.19, dividend_yield=0.23), vanilla("put", 17.9, bermudan(0.08))),
        (assets(5), basket("max", "put", -5)),
        (heston(), vanilla("call", 1e10)),
        (hull_white(), swaption(fixed_rate=2)),
    ],
)
def test_an_option_that_cannot_pay_converges_at_once(model, contract):
    result = price(model, contract)
    assert_holds(result, 0)
    assert result.diagnostics.replicates <= 128


def test_amounts_whose_squares_underflow():
    truth = 1e-302 * references.black_scholes("put", 100, 100, 0.2, 0.05, 1)
    assert_holds(price(black_scholes(1e-300), vanilla("put", 1e-300, european()), confidence=0.999), truth)


def test_a_bounded_space_with_a_feature_that_does_not_vary():
    """The true value is by induction on a fine grid."""
    terms = {"coupon": 0.02, "coupon_dates": {"end": 1, "count": 4}, "knock_in_barrier": 0.7, "coupon_barrier": 0.7}
    note = {"type": "callable_note", **terms, "exercise": bermudan(1, 4)}
    assert_right(black_scholes(), note, 100.4108, 0.03, basis={"type": "auto", "bound": 100})


@pytest.mark.parametrize("seed", [4, 19, 36, 41])
def test_hedged_polynomials_of_free_degree_converge(seed):
    result = price(*MAX_CALL, lookahead=0, basis={"type": "polynomial"}, hedge=True, tolerance=0.042, seed=seed)
    assert_holds(result, MAX_CALL_VALUE, error=0.02)


def test_the_european_value_is_as_accurate_as_the_price():
    model, contract = assets(20, correlation=0.3), basket("max", "call", 100, bermudan(1, 6))
    result, truth = price(model, contract), exotics.max_call([100] * 20, 100, [0.2] * 20, 0.05, 1, 0.3)
    assert 1.96 * result.european.std_error < 1.2e-3 * truth
    assert result.european.value == pytest.approx(truth, abs=4 * result.european.std_error)
    assert result.european.value <= result.price


def test_first_fits_stay_tame_where_the_variance_comes_in_rare_bursts():
    """Feller's condition fails 25 times over. The truth is Lewis's integral."""
    model = heston(rate=0.03, kappa=0.5, vol_of_vol=1, rho=-0.9)
    for seed in (3, 5):
        result = price(model, vanilla("call", 140, european(5)), seed=seed, tolerance=0.15, confidence=0.999)
        assert_holds(result, 0.4871)
        assert result.diagnostics.fits == 1
