"""Greeks whose replicates agree on a wrong value, and how the work on them is shared."""

from collections import Counter

import numpy as np
import pytest
from scipy.stats import norm

import stopwise
from stopwise.methods.regression.outputs.greeks.differences import Differences
from tests.solver.deals import (
    assert_holds,
    basket,
    black_scholes,
    certain,
    european,
    heston,
    hull_white,
    on,
    price,
    script,
    vanilla,
)


def assert_near(estimate, truth):
    assert abs(estimate.value - truth) <= 4 * estimate.std_error


def test_a_digital_that_a_whole_number_of_lattice_points_pass():
    """Each replicate then counts the same points, though the strike lies a little to one side of their edge."""
    d, asked = -1.45558, {"only": ["delta"], "relative_tolerance": 2e-4}  # float32's allowance would hide it
    contract = script(f"1 * (S > {100 * np.exp(0.03 - 0.2 * d)})", european())
    request = {"model": black_scholes(), "contract": contract, "solver": {"method": "regression"}}
    (delta,) = stopwise.price(request | {"outputs": ["greeks"], "greeks": asked}).greeks.delta
    assert_near(delta, np.exp(-0.05) * norm.pdf(d) / 20)


def test_a_kink_well_inside_the_bump_is_found():
    """The mean of the two assets is certain, and just short of the strike. A bump either way gives it a chance."""
    contract = basket("geometric", "call", 100 * np.exp(0.045 * 0.01) + 1e-4, european(0.01))
    for vega in price(black_scholes([100, 100], 0.1, correlation=-1), contract, ["greeks"]).greeks.vega:
        assert_near(vega, 0)


@pytest.mark.slow
def test_a_band_far_narrower_than_the_kernel_leaves_a_small_delta_in_doubt():
    """With the second asset as numeraire, the ratio is lognormal, and delta is the mean of the payoff times a score."""
    model = black_scholes([140.6, 131.7], [0.5169, 0.3631], dividend_yield=[0.08, 0], correlation=-0.9999749)
    payoff = "S[1] * (0.01 * (max(S[0] / S[1] - 1.09276, 0) if S[0] / S[1] < 1.096 else 0))"
    delta = price(model, script(payoff, european(0.002645)), ["greeks"], tolerance=1e-4).greeks.delta[0]
    ratios, deviation = np.linspace(1.09276, 1.096, 100), 0.88 * np.sqrt(0.002645)
    z = (np.log(ratios * 131.7 / 140.6) + 0.08 * 0.002645) / deviation + deviation / 2
    truth = np.trapezoid(1.317 * (ratios - 1.09276) * z / (140.6 * deviation) * norm.pdf(z), z)
    assert abs(delta.value - truth) <= 2 * delta.std_error


def test_a_swing_that_no_plain_path_uses_has_a_forward_delta():
    curve = {"times": [0], "values": [27]}
    model = {"type": "forward_curve", "forwards": curve, "rate": 0, "reversion": [1.5], "volatility": [0.5]}
    limits = {"daily": {"min": 0, "max": 1}, "total": {"min": 0, "max": 2}}
    contract = {"type": "swing", "right": "put", "strike": 8, "dates": [0.5, 1], **limits}
    deviations = 0.5 * np.sqrt(-np.expm1(-3 * np.array([0.5, 1])) / 3)  # no limit binds, so these are two puts
    truth = -norm.cdf(-np.log(27 / 8) / deviations - deviations / 2).sum()
    assert_near(price(model, contract, ["greeks"], relative_tolerance=0.02).greeks.forward_deltas[0], truth)


def test_a_rebate_is_paid_at_the_mean_time_of_the_hit():
    """Under a strong drift, the straight line between a step's ends puts the hit late on every grid alike."""
    contract = vanilla("call", 400, european(11)) | {"barrier": {"kind": "up_and_out", "level": 370, "rebate": 20}}
    result = certain(black_scholes(100, 0.035, 0.15, dividend_yield=0.03), contract, tolerance=0.004)
    drift, distance, deviation = 0.12 - 0.035**2 / 2, np.log(3.7), 0.035 * np.sqrt(11)
    speeds = np.array([1, -1]) * np.sqrt(drift**2 + 2 * 0.15 * 0.035**2)
    terms = distance * (drift - speeds) / 0.035**2 + norm.logcdf((speeds * 11 - distance) / deviation)
    assert_holds(result, 20 * np.exp(terms).sum())  # the discounted law of the first passage


def test_buckets_whose_pillars_lie_inside_a_step():
    model = hull_white(rate={"times": [0.05, 1, 5], "values": [0.02, 0.04, 0.05]})
    bond = {"type": "callable_bond", "coupon_rate": 0.05, "schedule": {"start": -0.4, "end": 4.1, "count": 9}}
    found, exact = (price(model, bond, ["greeks"], method=each).greeks.curve for each in ("regression", "grid"))
    for one, other in zip(found, exact, strict=True):
        assert abs(one.value - other.value) <= 4 * np.hypot(one.std_error, other.std_error)


@pytest.fixture
def valued(monkeypatch):
    """The replicates that each market gets, by the number of substeps."""
    counts, value = Counter(), Differences._value

    def counted(self, replicates, number, market, whole):
        counts[self.substeps, market] += replicates
        return value(self, replicates, number, market, whole)

    monkeypatch.setattr(Differences, "_value", counted)
    return counts


def test_substeps_are_compared_at_one_bump_and_a_flat_curve_shares_rhos(valued):
    request = {"model": heston(), "contract": vanilla(exercise=european()), "solver": {"method": "regression"}}
    stopwise.price(request | {"outputs": ["greeks"], "greeks": {"only": ["rho", "curve"]}})
    assert sum(substeps == 1 for substeps, _ in valued) == 3  # today's market, and one on each side


@pytest.mark.slow
def test_only_the_noisy_buckets_get_more_samples(valued):
    model = {
        "type": "market_model",
        "rate": 0.03,
        "schedule": [0, 1, 2, 3, 4],
        "volatility": [[0.2] * 4, [0.1, 0, -0.1, 0.1]],
    }
    exercise = {"style": "bermudan", "dates": [1, 2, 3]}
    contract = {
        "type": "swaption",
        "side": "payer",
        "notional": 100,
        "fixed_rate": 0.03,
        "schedule": [1, 2, 3, 4],
        "exercise": exercise,
    }
    asked = {"only": ["forward_deltas"], "relative_tolerance": 0.005}
    stopwise.price({"model": model, "contract": contract, "outputs": ["greeks"], "greeks": asked})
    counts = [count for (_, market), count in valued.items() if market]
    assert max(counts) > min(counts)


@pytest.mark.parametrize("seed", range(3))
def test_a_fit_that_is_negative_out_of_the_money_gives_an_unread_asset_no_vega(seed):
    contract = basket("sum", "call", 0, on(0.14, 0.28)) | {"weights": [1, -1.38, 0]}
    model = black_scholes([100] * 3, [0.3, 0.4, 0.2], dividend_yield=[-0.003, 0, 0])
    assert_near(price(model, contract, ["greeks"], relative_tolerance=0.02, seed=seed).greeks.vega[2], 0)


def test_a_ramp_that_ends_in_a_jump_far_inside_the_sweeps_kernel():
    """The ramp is worth next to nothing, which leaves the vega of a call on the geometric mean."""
    mean = "prod(S ** 0.5)"
    call = {"at": [2.2], "pay": f"max({mean} - 133, 0)"}
    ramp = {"at": [3.5], "pay": f"max({mean} - 100, 0) if {mean} < 100.05 else 0"}
    model = black_scholes([100, 100], 0.15, 0.04, dividend_yield=-0.05, correlation=-0.3)
    found, exact = (
        price(model, {"type": "script", "events": events}, ["greeks"], method=method, tolerance=0.01).greeks.vega[0]
        for events, method in (([call, ramp], "regression"), ([call], "grid"))
    )
    assert_near(found, exact.value)
