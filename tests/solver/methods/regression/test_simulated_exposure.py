"""The regression's exposure against closed forms: its errors are true, and its quantiles accurate and possible."""

from math import exp, log, sqrt

import numpy as np
import pytest
from scipy.stats import norm

import stopwise
from stopwise.methods.regression.outputs.exposure import measure
from tests.solver.deals import basket, black_scholes, european, hull_white, script


@pytest.fixture(autouse=True)
def _brief(monkeypatch):
    monkeypatch.setattr(measure, "_CHEAP_SECONDS", 0.1)


def exposure(model, contract, dates, level=0.95, seed=0):
    solver = {"method": "regression", "seed": seed, "relative_tolerance": 0.01}
    asked = {"outputs": ["exposure"], "exposure": {"dates": dates, "quantile": level}}
    return stopwise.price({"model": model, "contract": contract, "solver": solver, **asked}).exposure.dates


def geometric_call(assets, strike):
    """The request's two parts, and the value at a time when the geometric mean is so many deviations up."""
    model = black_scholes([100] * assets, correlation=0.4)
    contract = basket("geometric", "call", strike, european(), weights=[1 / assets] * assets)
    volatility = 0.2 * sqrt((1 + 0.4 * (assets - 1)) / assets)

    def value(time=0.0, normal=0.0):
        deviation = volatility * sqrt(1 - time)
        forward = 100 * exp(0.03 + volatility * sqrt(time) * normal + deviation**2 / 2)
        above = log(forward / strike) / deviation + deviation / 2
        return exp(-0.05 * (1 - time)) * (forward * norm.cdf(above) - strike * norm.cdf(above - deviation))

    return model, contract, value


def test_errors_are_the_spread_over_seeds():
    model, contract, value = geometric_call(3, 100)
    found = [exposure(model, contract, [0.02], seed=seed)[0] for seed in range(24)]
    means = [(each.discounted_positive.value - value()) / each.discounted_positive.std_error for each in found]
    quantiles = [(each.quantile - value(0.02, norm.ppf(0.95))) / each.quantile_std_error for each in found]
    assert 0.5 < np.sqrt(np.mean(np.square(means))) < 1.6
    assert 0.2 < np.sqrt(np.mean(np.square(quantiles))) < 1.6


@pytest.mark.parametrize("level", [0.001, 0.05, 0.5, 0.99])
def test_far_out_of_the_money_a_quantile_is_true_and_never_negative(level):
    model, contract, value = geometric_call(5, 150)
    for date in exposure(model, contract, [0, 0.5, 0.95], level):
        assert date.quantile >= 0
        assert abs(date.quantile - value(date.time, norm.ppf(level))) <= 4 * date.quantile_std_error
        assert date.discounted_negative.value == 0


def test_a_mean_that_lies_in_rare_paths_is_accurate():
    model, contract, value = geometric_call(2, 220)
    [date] = exposure(model, contract, [0.95])
    assert abs(date.discounted_positive.value - value()) <= 4 * date.discounted_positive.std_error < 0.1 * value()


@pytest.mark.parametrize(("sign", "level"), [(1, 0.05), (-1, 0.95)])
def test_flows_of_one_sign_have_values_of_that_sign(sign, level):
    flows = {"type": "script", "events": [{"at": [1], "pay": f"{sign} * S * (S > 150)"}]}
    for date in exposure(black_scholes(), flows, [0.6, 0.95], level):
        assert sign * date.quantile >= 0
        assert (date.discounted_negative if sign > 0 else date.discounted_positive).value == 0


def test_under_random_rates_a_quantile_is_in_the_pricing_measure():
    """Ho and Lee's short rate is f + σ² t² / 2 + σ W there, and a bond's price is exponential in it."""
    volatility, time, left = 0.02, 10, 5
    [date] = exposure(hull_white(0, volatility), script("100", european(time + left)), [time], 0.5)
    truth = 100 * exp(-0.04 * left - left * (volatility * time) ** 2 / 2 - time * (volatility * left) ** 2 / 2)
    assert abs(date.quantile - truth) <= 4 * date.quantile_std_error < 0.01 * truth


def test_a_value_that_lies_in_a_rare_jump_is_in_the_error():
    """A bought European's discounted exposure is its price. One path in 10,000 jumps before this date."""
    jumps = {"jump_intensity": 0.007, "jump_mean": -1.5, "jump_volatility": 0.3}
    model = {"type": "merton", "spot": 100, "rate": 0.05, "volatility": 0.16, **jumps}
    contract = script("max(3.6 - abs(S - 18), 0)", european(0.04))
    price = stopwise.price({"model": model, "contract": contract, "solver": {"method": "grid"}}).price
    for seed in range(3):
        found = exposure(model, contract, [0.013], seed=seed)[0].discounted_positive
        assert abs(found.value - price) <= 3 * found.std_error
