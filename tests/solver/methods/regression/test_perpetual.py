from math import exp, sqrt

import numpy as np
import pytest
from scipy.stats import norm

from tests import references
from tests.solver.deals import (
    assert_holds,
    basket,
    black_scholes,
    certain,
    heston,
    hull_white,
    mean_reverting,
    merton,
    perpetual,
    price,
    refusal,
    script,
    vanilla,
)

PUT = vanilla(exercise=perpetual())


def sale_value(rate, every, running):
    """Value iteration on a fine grid, for selling at S - 20 under `mean_reverting()`."""
    spots, decay = np.linspace(-20, 60, 1601), exp(-1.5 * every)
    chances = norm.pdf(spots, 22 + decay * (spots[:, None] - 22), 8 * sqrt((1 - decay**2) / 3))
    operator, values = exp(-rate * every) * chances / chances.sum(1, keepdims=True), spots - 20
    for _ in range(1000):
        values = np.maximum(spots - 20, running + operator @ values)
    return values[800]


@pytest.mark.parametrize(
    ("spot", "volatility", "rate", "every"), [(100, 0.3, 0.08, 0.25), (60, 0.2, 0.1, 1), (250, 0.4, 0.05, 0.5)]
)
def test_a_put_matches_induction(spot, volatility, rate, every):
    result = certain(black_scholes(spot, volatility, rate), vanilla(exercise=perpetual(every)))
    assert_holds(result, references.perpetual_put(spot, 100, volatility, rate, every), 2e-5)
    assert "Lebesgue" in result.theory.van_roy.measure


def test_a_call_with_an_unbounded_payoff_is_the_mirrored_put():
    result = certain(black_scholes(110, 0.3, 0.05, dividend_yield=0.08), vanilla("call", 100, perpetual(0.5)))
    assert_holds(result, references.perpetual_put(100, 110, 0.3, 0.08, 0.5, 0.05), 2e-5)


def test_a_put_under_jumps_matches_induction():
    years = 0.5 * np.arange(1, 300)
    truth = references.bermudan("put", 100, 100, 0.15, 0.1, years, jumps=(0.1, -0.9, 0.45), points=2**16)
    assert_holds(certain(merton(rate=0.1), vanilla(exercise=perpetual(0.5)), relative_tolerance=0.003), truth, 1e-4)


def test_a_geometric_basket_is_one_asset():
    spot, volatility, paid = references.geometric_mean([100, 90], [0.3, 0.4], np.zeros(2), 0.2)
    result = certain(
        black_scholes([100, 90], [0.3, 0.4], 0.1, correlation=0.2), basket("geometric", "put", 100, perpetual(0.5))
    )
    assert_holds(result, references.perpetual_put(spot, 100, volatility, 0.1, 0.5, paid), 2e-5)


def test_heston_with_a_steady_variance_is_black_scholes():
    result = certain(heston(rate=0.2, v0=0.09, theta=0.09, vol_of_vol=0.01, rho=0), PUT, relative_tolerance=0.01)
    assert_holds(result, references.perpetual_put(100, 100, 0.3, 0.2, 0.25), 2e-3)


@pytest.mark.parametrize("settings", [{}, {"iteration": "lspe", "hedge": False}])
def test_an_exchange_of_two_assets_is_a_put_in_units_of_one(settings):
    model = black_scholes([100, 100], [0.2, 0.25], 0.2, dividend_yield=[0.15, 0.2], correlation=0.2)
    result = certain(model, script("max(S[1] - S[0], 0)", perpetual(0.5)), relative_tolerance=0.02, **settings)
    truth = references.perpetual_put(100, 100, (0.2**2 + 0.25**2 - 2 * 0.2 * 0.2 * 0.25) ** 0.5, 0.2, 0.5, 0.15)
    assert_holds(result, truth, converged=None if settings else True)


def test_running_costs_under_the_stationary_law():
    result = certain(mean_reverting(), script("S - 20", perpetual(), running="-0.15"))
    assert_holds(result, sale_value(0.1, 0.25, -0.15), 1e-4)
    assert "stationary" in result.theory.van_roy.measure


def test_the_tail_beyond_any_horizon_counts():
    """Never exercising earns an annuity, most of it more than thirty years away."""
    result = certain(mean_reverting(rate=0.01), script("0", perpetual(1), running="1"))
    assert_holds(result, 1 / (1 - exp(-0.01)))


@pytest.mark.parametrize("hedge", [True, False])
def test_the_four_iterations_reach_the_same_fixed_point(hedge):
    settings = {
        "basis": {"type": "polynomial", "degree": 4},
        "paths": 20_000,
        "hedge": hedge,
        "relative_tolerance": 0.2,
    }
    edges = []
    for iteration in ("least_squares", "td", "kalman", "lspe"):
        result = certain(
            mean_reverting(rate=0.2),
            script("S - 20", perpetual()),
            outputs=["exercise"],
            iteration=iteration,
            **settings,
        )
        assert_holds(result, sale_value(0.2, 0.25, 0), 1e-4)
        edges.append(result.exercise.dates[0].region[0].low)
    assert np.ptp(edges) < 0.25


@pytest.mark.parametrize("iteration", ["td", "kalman", "lspe"])
def test_a_trajectory_also_serves_where_paths_never_return(iteration):
    result = certain(
        black_scholes(100, 0.3, 0.1), vanilla(exercise=perpetual(0.5)), iteration=iteration, relative_tolerance=0.03
    )
    assert_holds(result, references.perpetual_put(100, 100, 0.3, 0.1, 0.5))


def test_a_polynomial_on_a_window_does_not_diverge():
    result = certain(
        black_scholes(100, 0.3, 0.08),
        PUT,
        basis={"type": "polynomial", "degree": 5},
        max_seconds=5,
        relative_tolerance=1,
    )
    assert_holds(result, references.perpetual_put(100, 100, 0.3, 0.08, 0.25), converged=None)
    assert result.interval.high < 55  # it is about 40, and the strike, 100, is a bound for free


def test_the_bounds_follow_their_formulas():
    found, alpha = price(black_scholes(100, 0.3, 0.08), PUT).theory.van_roy, exp(-0.02)
    assert found.discount == pytest.approx(alpha)
    assert found.loss_factor == pytest.approx((sqrt(1 - alpha**2) + alpha + alpha**2) / (1 - alpha))
    assert found.loss_factor <= 2.17 / (1 - alpha)
    assert found.error_factor == pytest.approx(1 / sqrt(1 - alpha**2))
    assert found.policy_loss == pytest.approx(2 * found.residual / (1 - alpha))


@pytest.mark.parametrize(
    ("model", "contract", "words"),
    [
        (black_scholes(rate=0), PUT, "needs discounting"),
        (black_scholes(rate=1e-9), PUT, "rate x every is too small"),
        (black_scholes(), vanilla("call", exercise=perpetual()), "dividend_yield above 0"),
        (black_scholes(dividend_yield=0.05), script("S ** 3", perpetual()), "grows like S ** 3"),
        (black_scholes(rate={"times": [1, 2], "values": [0.03, 0.04]}), PUT, "does not change with time"),
        (black_scholes(dividends=[{"time": 1, "amount": 1}]), PUT, "/model/dividends"),
        (black_scholes(), script("max(100 - S - t, 0)", perpetual()), "depend on the time"),
        (black_scholes(), script("1", perpetual(), events=[{"at": [1], "pay": "1"}]), "dated events"),
        (hull_white(), script("1", perpetual()), "changes with time"),
    ],
)
def test_a_problem_with_no_stationary_finite_value_is_refused(model, contract, words):
    assert words in refusal(model, contract)
