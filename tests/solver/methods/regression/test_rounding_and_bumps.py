"""The regression measures what float32 and its bumps do to a result, against closed forms."""

from math import exp, log, sqrt

import pytest
from scipy.stats import norm

import stopwise
from tests.solver.deals import (
    assert_holds,
    basket,
    bermudan,
    black_scholes,
    certain,
    european,
    hull_white,
    merton,
    price,
    refusal,
    script,
    vanilla,
)


def greeks(model, contract, *only):
    solver = {"method": "regression", "relative_tolerance": 0.003}
    asked = {"outputs": ["greeks"], "greeks": {"only": only}}
    return stopwise.price({"model": model, "contract": contract, "solver": solver, **asked}).greeks


def assert_true(estimate, truth, accuracy=0.02):
    assert abs(estimate.value - truth) <= 4 * estimate.std_error
    assert estimate.std_error <= accuracy * abs(truth)


def down_and_out_call(spot, strike, level, volatility=0.02, rate=0.15, paid=0.03, years=10):
    """By reflection, for a strike above the level."""

    def call(spot):
        deviation = volatility * sqrt(years)
        above = (log(spot / strike) + (rate - paid) * years) / deviation + deviation / 2
        return spot * exp(-paid * years) * norm.cdf(above) - strike * exp(-rate * years) * norm.cdf(above - deviation)

    return call(spot) - (level / spot) ** (2 * (rate - paid) / volatility**2 - 1) * call(level**2 / spot)


def beside_a_barrier(level):
    model = black_scholes(100, 0.02, 0.15, dividend_yield=0.03)
    return model, vanilla("call", 100, european(10)) | {"barrier": {"kind": "down_and_out", "level": level}}


@pytest.mark.parametrize("level", [99.9, 99.99, 99.9993])
def test_a_price_beside_a_barrier(level):
    assert_holds(certain(*beside_a_barrier(level)), down_and_out_call(100, 100, level))


def test_greeks_beside_a_barrier():
    found = greeks(*beside_a_barrier(99.99), "delta", "gamma")
    down, middle, up = (down_and_out_call(100 + step, 100, 99.99) for step in (-1e-4, 0, 1e-4))
    assert_true(found.delta[0], (up - down) / 2e-4)
    assert_true(found.gamma[0], (up - 2 * middle + down) / 1e-8)


SPREAD = black_scholes([100] * 5, 0.001, 0, correlation=0.5), script("1e4 * max(S[0] - S[1], 0)", european(1 / 365))
MARGRABE = 1e6 * (2 * norm.cdf(0.001 * sqrt(1 / 365) / 2) - 1)


def test_a_narrow_spread_moves_to_float64():
    result = certain(*SPREAD, tolerance=0.005)
    assert_holds(result, MARGRABE)
    assert result.diagnostics.precision == "float64"


def test_roundings_that_cancel_by_chance_do_not_hide_their_bias():
    """Measured on one block of children, one interval in seven misses, by up to seven half-widths."""
    intervals = [price(*SPREAD, seed=seed).interval for seed in range(100)]
    misses = [abs(MARGRABE - (each.low + each.high) / 2) / each.half_width for each in intervals]
    assert sum(miss > 1 for miss in misses) <= 8
    assert max(misses) < 2


def test_a_condition_whose_level_float32_cannot_hold():
    volatility, years, level = 1e-4, 1 / 365, 100.000011
    result = certain(black_scholes(100, volatility, 0), script(f"100 * (S > {level})", european(years)))
    deviation = volatility * sqrt(years)
    assert_holds(result, 100 * norm.cdf(log(100 / level) / deviation - deviation / 2))


def test_an_ordinary_price_stays_in_float32():
    assert certain(black_scholes(), vanilla(), relative_tolerance=0.01).diagnostics.precision == "float32"


@pytest.mark.parametrize("volatility", [0.02, 0.0005])
def test_a_forwards_delta_where_the_usual_bump_spans_the_law(volatility):
    forwards = {"times": [0, 0.25], "values": [30, 34]}
    model = {"type": "forward_curve", "forwards": forwards, "reversion": 0, "volatility": volatility, "rate": 0}
    deviation = volatility * sqrt(0.5)
    found = greeks(model, vanilla("call", 34 * exp(deviation), european(0.5)), "forward_deltas")
    assert_true(found.forward_deltas[1], norm.cdf(deviation / 2 - 1))


def test_a_pillars_delta_where_rates_hardly_move():
    volatility = 2e-4
    strike, deviation = exp(-0.16) * exp(4 * volatility), 4 * volatility

    def value(rate):
        above = log(exp(-4 * rate) / strike) / deviation + deviation / 2
        return 1e4 * (exp(-5 * rate) * norm.cdf(above) - strike * exp(-rate) * norm.cdf(above - deviation))

    found = greeks(hull_white(0, volatility), script(f"1e4 * max(discount(5) - {strike}, 0)", european()), "curve")
    assert_true(found.curve[0], (value(0.04 + 1e-8) - value(0.04 - 1e-8)) / 2e-8)


@pytest.mark.parametrize("correlation", [-1, -0.99999, 0.9999, 0.9999999])
def test_an_exchange_option_at_and_near_perfect_correlation(correlation):
    """Reading a discount factor leaves its Greeks to finite differences."""
    contract = script("max(S[0] - S[1], 0) * discount(1)", european())
    found = greeks(black_scholes([100, 100], correlation=correlation), contract, "correlation")
    deviation = 0.2 * sqrt(2 * (1 - correlation))
    assert_true(found.correlation[0][1], -100 * norm.pdf(deviation / 2) * 0.04 / deviation)


def test_an_infinite_greek_has_an_error_as_large_as_itself():
    found = greeks(black_scholes([100, 100], correlation=1), script("max(S[0] - S[1], 0)", european()), "correlation")
    assert found.correlation[0][1].std_error >= -found.correlation[0][1].value > 1e3


def test_gamma_of_a_spread_that_is_far_narrower_than_the_spots_bump():
    contract = script("max(S[0] - S[1], 0) * discount(1)", european())
    found = greeks(black_scholes([100, 100], correlation=0.99999), contract, "gamma")
    deviation = 0.2 * sqrt(2e-5)
    assert_true(found.gamma[0], norm.pdf(deviation / 2) / (100 * deviation), 0.05)


def test_delta_beside_a_moving_barrier():
    """In the frame that moves with it, the barrier is level and the spot pays a dividend of its speed."""
    contract = script("max(S * exp(-0.1 * t) - 100, 0)", european(0.1))
    contract["barriers"] = [{"when": "S <= 99.97 * exp(0.1 * t)", "stop": True}]
    down, up = (down_and_out_call(100 + step, 100, 99.97, 0.3, 0.05, 0.1, 0.1) for step in (-1e-4, 1e-4))
    assert_true(greeks(black_scholes(100, 0.3), contract, "delta").delta[0], (up - down) / 2e-4)


def test_a_feature_that_leaves_floating_point_is_refused():
    contract = basket("geometric", "put", 100, bermudan(1, 2), weights=[1e15, 0.5])
    assert "floating point" in refusal(black_scholes([100, 90]), contract)


def test_delta_where_jumps_make_nearly_all_of_the_variance():
    """No path that jumps pays, so this is Black's digital times the chance of no jump."""
    model = merton(volatility=0.002, jump_intensity=0.5, jump_mean=-1, jump_volatility=0, rate=0)
    forward = 100 * exp(0.5 * (1 - exp(-1)))
    found = greeks(model, script(f"100 * (S > {forward * exp(0.002)})", european()), "delta")
    assert_true(found.delta[0], exp(-0.5) * norm.pdf(1.001) / 0.002)
