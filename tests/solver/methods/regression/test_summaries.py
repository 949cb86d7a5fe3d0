"""The features that sum up many spots, against their formulas."""

import numpy as np
import pytest
from scipy.stats import norm

from stopwise.methods.regression.fit.summary_kernels import (
    basket_volatility,
    expected_extremes,
    normal_calls,
    power_means,
    ranked,
)
from tests.solver.deals import basket, bermudan, black_scholes, perpetual, price


@pytest.mark.parametrize(("rows", "count"), [(5, 3), (5, -5), (60, 8), (60, -2)])
def test_ranking_is_sorting(rows, count):
    vector = np.random.default_rng(0).random((rows, 150)) - 0.5
    ordered = np.sort(vector, axis=0)
    assert np.array_equal(ranked(vector, count), ordered[::-1][:count] if count > 0 else ordered[:-count])


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_power_means_follow_their_formula(side, dtype):
    rng = np.random.default_rng(0)
    vector, weights, doublings = rng.lognormal(4, 1, (7, 131)), rng.random((4, 7)), np.array([0, 2, 2, 5])
    powers = side * 2.0 ** doublings[:, None]
    expected = np.einsum("mr,mrp->mp", weights, vector ** powers[..., None]) ** (1 / powers)
    extremes = side * (side * vector).max(0, keepdims=True)
    found = power_means(vector.astype(dtype), extremes.astype(dtype), side, doublings, weights)
    assert found == pytest.approx(expected, rel=30 * float(np.finfo(dtype).eps))


def test_a_baskets_volatility_is_the_root_of_its_quadratic_form():
    rng = np.random.default_rng(0)
    vector, loadings, own = rng.random((7, 131)), rng.standard_normal((3, 7)), rng.random(7)
    variances = np.einsum("ip,ij,jp->p", vector, loadings.T @ loadings + np.diag(own), vector)
    assert basket_volatility(vector, loadings, own)[0] == pytest.approx(np.sqrt(variances))


@pytest.mark.parametrize("side", [1, -1])
def test_expected_extremes_are_close_to_simulated_ones(side):
    rng, volatilities, drift = (
        np.random.default_rng(0),
        np.array([0.4, 0.3, 0.2, 0.15]),
        np.array([0.05, 0, -0.03, 0.1]),
    )
    covariance, logs = np.outer(volatilities, volatilities) * (0.4 + 0.6 * np.eye(4)), rng.normal(0, 0.2, (4, 5))
    found = expected_extremes(logs, side, np.arange(4), drift, covariance, np.array([0.5]), np.array([0.1]))
    moves = rng.multivariate_normal(0.5 * drift, 0.5 * covariance, 100_000)
    extremes = side * (side * (logs + moves[..., None])).max(1)
    assert found == pytest.approx(np.array([extremes.mean(0), np.maximum(extremes, 0.1).mean(0)]), abs=0.01)


def test_a_call_on_the_minimum_of_two_unlike_assets_and_a_far_one_agrees_with_the_grid():
    """The third asset is too high ever to be the least, so the grid can leave it out."""
    contract = basket("min", "call", 100, bermudan(2, 12))
    two = black_scholes([100, 108], [0.3, 0.2], dividend_yield=[0.08, 0], correlation=0.4)
    three = black_scholes([100, 108, 1000], [0.3, 0.2, 0.15], dividend_yield=[0.08, 0, 0.03], correlation=0.4)
    ours, grid = price(three, contract), price(two, contract, method="grid")
    assert ours.converged
    assert any("expected min(S)" in name for name in ours.diagnostics.features)
    assert abs(ours.price - grid.price) < 1.5 * ours.interval.half_width + grid.interval.half_width


def test_a_perpetual_put_on_a_basket_has_no_feature_that_grows_with_the_spots():
    """Its fit would grow too, far out where few paths go, and the estimates would have heavy tails."""
    model = black_scholes([100] * 3, [0.32, 0.26, 0.36], 0.12, dividend_yield=0.05, correlation=0.6)
    features = price(model, basket("mean", "put", 100, perpetual(0.5)), relative_tolerance=0.01).diagnostics.features
    assert [name for name in features if not name.startswith("log(")] == ["max((100.0 - mean(S)), 0.0)"]


def test_normal_calls_are_close_to_bacheliers():
    means, deviation = np.linspace(-40, 40, 81)[None], 12 * 0.5**0.5
    z = (means - 2) / deviation
    found = normal_calls(means, np.full(means.shape, 12.0), np.array([0.5]), np.array([2.0]))
    assert found == pytest.approx(deviation * (z * norm.cdf(z) + norm.pdf(z)), abs=0.012 * deviation)


def test_a_spread_of_five_assets_of_which_four_move_as_one_agrees_with_the_grid():
    together = np.ones((5, 5))
    together[0, 1:] = together[1:, 0] = 0.3
    five = black_scholes([100] * 5, [0.3, *[0.2] * 4], dividend_yield=[0.07, *[0] * 4], correlation=together.tolist())
    two = black_scholes([100] * 2, [0.3, 0.2], dividend_yield=[0.07, 0], correlation=0.3)
    spread = basket("sum", "call", 2, bermudan(1, 8))
    ours = price(five, spread | {"weights": [1, *[-0.25] * 4]})
    grid = price(two, spread | {"weights": [1, -1]}, method="grid")
    assert any(name.startswith("call on") for name in ours.diagnostics.features)
    assert abs(ours.price - grid.price) < 1.5 * ours.interval.half_width + grid.interval.half_width
