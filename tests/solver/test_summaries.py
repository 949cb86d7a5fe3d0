"""The features that sum up many spots, against their formulas."""

import numpy as np
import pytest

from stopwise.methods.regression.fit.summary_kernels import basket_volatility, expected_extremes, power_means, ranked
from tests.solver.deals import basket, bermudan, black_scholes, price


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


def test_a_call_on_the_minimum_of_unlike_assets_agrees_with_the_grid():
    model = black_scholes([100, 108, 96], [0.3, 0.2, 0.15], dividend_yield=[0.08, 0, 0.03], correlation=0.4)
    contract = basket("min", "call", 100, bermudan(2, 12))
    ours, grid = price(model, contract), price(model, contract, method="grid", relative_tolerance=0.01)
    assert ours.converged
    assert any(name.startswith("expected min(S)") for name in ours.diagnostics.features)
    assert abs(ours.price - grid.price) < 1.5 * ours.interval.half_width + grid.interval.half_width
