"""Errors that the regression's samples do not show by their spread. The differential test found each."""

import numpy as np
import pytest
from scipy.stats import norm

import stopwise
from tests import references
from tests.solver.deals import (
    american,
    assert_holds,
    basket,
    black_scholes,
    certain,
    european,
    hull_white,
    merton,
    on,
    price,
    script,
    vanilla,
)


def test_a_fit_for_a_rare_payoff_is_checked_in_the_other_tail():
    """With no dividends, the option to exchange is Margrabe's. Unguarded, a quarter miss, by up to 19 half-widths."""
    model, contract = black_scholes([100, 100], 0.55, correlation=-1), basket("sum", "put", 0, on(1.75, 2.5))
    truth, contract = references.black_scholes("put", 100, 0.35, 1.1, 0, 2.5), contract | {"weights": [1, -0.0035]}
    intervals = [price(model, contract, relative_tolerance=0.02, seed=seed).interval for seed in range(60)]
    misses = np.array([abs(truth - (each.low + each.high) / 2) / each.half_width for each in intervals])
    assert np.sum(misses > 1) <= 10
    assert misses.max() < 2.5


@pytest.mark.parametrize("seed", range(4))
def test_a_hole_that_no_sample_falls_into_is_allowed_for(seed):
    contract = script("S * (S < 110 or S > 110.002)", european())
    result = certain(black_scholes(), contract, relative_tolerance=0.02, seed=seed)
    hole = -np.diff(norm.cdf((np.log(100 / np.array([110, 110.002])) + 0.07) / 0.2))[0]
    assert_holds(result, 100 * (1 - hole), converged=None)


def test_a_narrow_band_of_a_bond_has_a_bound():
    """The bond is lognormal under the forward measure, with the deviation σ B(4) √((1 - exp(-2a)) / 2a)."""
    contract = script("100 * discount(5) if 0.85 < discount(5) < 0.85001 else 0", european())
    deviation = 0.01 * -np.expm1(-0.2) / 0.05 * np.sqrt(-np.expm1(-0.1) / 0.1)
    chance = -np.diff(norm.cdf((-0.16 - np.log([0.85, 0.85001])) / deviation + deviation / 2))[0]
    assert_holds(certain(hull_white(), contract, tolerance=0.01), 100 * np.exp(-0.2) * chance, converged=None)


@pytest.mark.parametrize("seed", range(6))
def test_a_european_that_is_cut_off_at_the_price_has_the_prices_error(seed):
    found = price(black_scholes(), vanilla("call", 70, american()), relative_tolerance=0.02, seed=seed).european
    assert abs(found.value - references.black_scholes("call", 100, 70, 0.2, 0.05, 1)) <= 4 * found.std_error


@pytest.mark.parametrize("seed", range(3))
def test_the_european_value_of_a_corridor_that_children_meet_and_paths_do_not(seed):
    model = black_scholes([100] * 5, correlation=0.3)
    contract = script("12 * (100 < prod(S ** 0.2) < 100.005)", on(0.1, 0.2, 0.3))
    found = price(model, contract, seed=seed, tolerance=0.01).european
    deviation = 0.2 * (0.44 * 0.3) ** 0.5
    truth = 12 * np.exp(-0.015) * norm.pdf(0.009 / deviation) * 5e-5 / deviation
    assert abs(found.value - truth) <= 4 * found.std_error


def test_a_band_that_holds_nearly_a_whole_number_of_lattice_points_is_covered():
    """Most replicates then count the same points, and agree. A third of the intervals would miss."""
    model, contract = black_scholes(100, 0.292, 0), script("S if 88.04 < S < 89.84 else 0", european(0.1527))
    deviation = 0.292 * np.sqrt(0.1527)
    truth = -100 * np.diff(norm.cdf(np.log(100 / np.array([88.04, 89.84])) / deviation + deviation / 2))[0]
    intervals = [price(model, contract, relative_tolerance=0.02, seed=seed).interval for seed in range(60)]
    assert sum(not each.low <= truth <= each.high for each in intervals) <= 10


def test_a_corridor_that_no_sample_enters_leaves_delta_in_doubt():
    contract = script("S + 100 * (110 < S < 110.00001)", european())
    result = price(black_scholes(), contract, ["greeks"], tolerance=0.05)
    assert result.greeks.delta[0].std_error >= result.interval.half_width / 20


@pytest.mark.parametrize("method", ["grid", "regression"])
@pytest.mark.parametrize("exercise", [on(0.25, 0.5, 0.75, 1), american()])
def test_rho_at_a_rate_of_0_is_the_europeans_though_exercising_ties_with_waiting(method, exercise):
    result = price(black_scholes(rate=0), vanilla("put", 100, exercise), ["greeks"], method=method, tolerance=0.02)
    assert abs(result.greeks.rho.value + 100 * norm.cdf(0.1)) <= 3 * result.greeks.rho.std_error


def test_an_exposure_allows_for_ties_that_a_hole_breaks():
    """A share is worth waiting for but for the hole, so every path stops on the first date."""
    contract = script("S if S < 110 or S > 110.0001 else 0", on(0.5, 1))
    request = {"model": black_scholes(), "contract": contract, "outputs": ["exposure"], "exposure": {"dates": [0.75]}}
    result = stopwise.price(request | {"solver": {"method": "regression", "relative_tolerance": 0.02}})
    found = result.exposure.dates[0].discounted_positive
    assert found.value <= 3 * found.std_error


def test_a_knock_in_that_no_path_pays_is_not_worth_exactly_0():
    """The call is at least that of the curve's lowest volatility, which is the reflected one."""
    model = black_scholes(100, {"times": [0.1, 0.25, 0.5], "values": [0.2, 0.201, 0.202]}, 0)
    contract = vanilla("call", 100, european(0.4)) | {"barrier": {"kind": "down_and_in", "level": 76}}
    least = references.black_scholes("call", 76**2 / 100, 100, 0.2, 0, 0.4) / 0.76
    assert price(model, contract, tolerance=0.1).interval.high >= least


def test_a_payoff_that_needs_jumps_and_a_large_shock_before_a_dividend():
    """With a strike of 0, it is a call that expires on the dividend's date."""
    model = merton(spot=100, volatility=0.25, jump_intensity=1.2, jump_mean=-0.07, jump_volatility=0.23, rate=0)
    truth = price(model, vanilla("call", 600, european(0.4)), method="auto", tolerance=1e-9).price
    paying = model | {"dividends": [{"time": 0.4, "amount": 600}]}
    assert_holds(certain(paying, script("S", european(0.6)), tolerance=truth / 5), truth, converged=None)


KNOCK_IN = {"kind": "down_and_in", "level": 75, "dates": {"end": 1, "count": 12}}


def test_a_knock_in_that_needs_a_path_to_turn_back():
    """On this seed one sample of the first round differed from 0, by next to nothing, and the price was 0 ± 2e-7."""
    model, contract = black_scholes(rate=0.04), vanilla("call", 100, european()) | {"barrier": KNOCK_IN}
    truth = price(model, contract, method="grid").price
    assert_holds(price(model, contract, tolerance=0.002, seed=0), truth)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("update", "flag"), [("max(x, S < 68)", "x"), ("x + (S < 82)", "(x >= 6)")])
def test_a_payoff_after_a_turn_is_allowed_for_beside_one_in_plain_sight(update, flag, seed):
    contract = script(f"max(100 - S, 0) + 1e3 * {flag} * max(S - 100, 0)", european()) | {"state": {"x": 0}}
    model, contract = black_scholes(rate=0.04), contract | {"events": [{"at": KNOCK_IN["dates"], "set": {"x": update}}]}
    truth = price(model, contract, method="grid").price
    assert_holds(price(model, contract, relative_tolerance=0.05, seed=seed), truth)


@pytest.mark.parametrize(
    ("shares", "product"),
    [(0, "max(S[0] - 190, 0) * max(55 - S[1], 0)"), (1, "(max(S[0], 190) - 190) * (55 - min(S[1], 55))")],
)
def test_a_product_of_options_is_0_along_every_asset_and_not_between_them(shares, product):
    """The assets are independent, so the legs' forward values multiply."""
    call, put = (references.black_scholes(*leg, 0.2, 0.05, 1) for leg in (("call", 100, 190), ("put", 100, 55)))
    result = price(black_scholes([100] * 4), script(f"{shares} * S[2] + 1e4 * {product}", european()), tolerance=500)
    assert_holds(result, 100 * shares + 1e4 * call * put * np.exp(0.05))


def test_a_drift_that_enters_a_region_far_from_its_likeliest_point_has_not_seen_it():
    """Only the drift of all thirty assets together reaches it, where four would do."""
    contract = script("10 * (S[3] < 70 and S[8] < 75 and S[15] < 80 and S[27] < 85)", european())
    chance = norm.cdf((np.log(np.array([70, 75, 80, 85]) / 100) - 0.03) / 0.2).prod()
    assert_holds(price(black_scholes([100] * 30), contract, tolerance=0.01), 10 * np.exp(-0.05) * chance)


BOTH_TOUCHED = script("max(100 - S, 0) + 1e4 * x * y", european(2)) | {
    "state": {"x": 0, "y": 0},
    "barriers": [{"when": "S >= 230", "set": {"x": "1"}}, {"when": "S <= 42", "set": {"y": "1"}}],
}
RATES_TURN = script("100 * swap_rate(3) + 1e4 * x * (swap_rate(2) > 0.039)", european(4)) | {
    "state": {"x": 0},
    "events": [{"at": {"end": 4, "count": 6}, "set": {"x": "max(x, swap_rate(2) < -0.004)"}}],
}
SELDOM_ALIVE = script("1e4", european(1.5)) | {
    "events": [{"at": [0.3], "pay": "S"}, {"at": [0.7], "stop_if": "S > 66"}, {"at": [1], "stop_if": "S < 98"}]
}


@pytest.mark.parametrize(
    ("model", "contract"),
    [
        (black_scholes(100, 0.386, 0.03), BOTH_TOUCHED),
        (hull_white(rate=0.03), RATES_TURN),
        (black_scholes(100, 0.245, 0.03), SELDOM_ALIVE),
        (
            black_scholes(100, 0.29, 0.3, dividend_yield=0.1),
            script("1e4 * (S < 9)", {"style": "perpetual", "every": 0.25}),
        ),
    ],
    ids=["two barriers", "swap rates", "seldom alive", "perpetual"],
)
def test_other_large_payoffs_that_no_drift_leads_to(model, contract):
    exact = price(model, contract, method="grid")
    for seed in range(3):
        assert_holds(price(model, contract, tolerance=100, seed=seed), exact.price, exact.interval.half_width)


def test_the_european_value_of_a_european_has_all_of_the_prices_error():
    contract = vanilla("call", 100, european()) | {"barrier": KNOCK_IN | {"level": 62}}
    found, exact = (
        price(black_scholes(), contract, tolerance=1).european,
        price(black_scholes(), contract, method="grid"),
    )
    assert abs(found.value - exact.price) <= 2 * found.std_error


def test_two_estimates_of_the_european_value_that_disagree():
    """No certifying path stops early, so the hedged one is the Bermudan's price, which is 6% more."""
    model, hit = black_scholes(100, 0.316, 0.03), {"when": "S >= 143", "set": {"x": "1"}}
    contract = script("1e4 * x * (S < 86)", on(0.2, 0.4, 0.6, 0.8)) | {"state": {"x": 0}, "barriers": [hit]}
    exact = price(model, contract, method="grid").european
    for found in (price(model, contract, tolerance=0.05, seed=seed).european for seed in range(4)):
        assert abs(found.value - exact.value) <= 4 * found.std_error + exact.std_error


def test_the_greeks_of_a_payoff_that_their_own_paths_miss():
    """Unless the stake counts in their errors, theta is off by fifty of them."""
    contract = script("1e4 * x * (S > 98)", european(0.68)) | {"state": {"x": 0}}
    contract["events"] = [{"at": {"end": 0.68, "count": 6}, "set": {"x": "max(x, S < 63)"}}]
    model = black_scholes(100, 0.3, 0.03)
    exact = price(model, contract, ["greeks"], method="grid").greeks.theta
    for found in (price(model, contract, ["greeks"], tolerance=0.05, seed=seed).greeks.theta for seed in range(3)):
        assert abs(found.value - exact.value) <= 4 * found.std_error
