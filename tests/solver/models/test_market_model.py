"""The market model, against Black's formula, today's curve, and a simulation of its own with short steps."""

import json
from math import exp, log1p, sqrt
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm

import stopwise
from stopwise.problem.deal import Deal
from tests.solver.deals import assert_holds, certain, european, on, refusal, script

LOADINGS = [[0.25, 0.2, 0.15], [0.1, 0, -0.08]]


def model(forward=0.05, volatility=LOADINGS, years=4, **more):
    schedule = {"end": years, "count": years}
    return {"type": "market_model", "rate": log1p(forward), "schedule": schedule, "volatility": volatility, **more}


def payer(schedule, exercise, strike=0.05):
    terms = {"side": "payer", "notional": 100, "fixed_rate": strike, "schedule": schedule, "exercise": exercise}
    return {"type": "swaption", **terms}


def caplet(forward, strike, displacement, variance, paid):
    """Black's formula, on a flat curve."""
    level, deviation = forward + displacement, sqrt(variance)
    d1 = np.log(level / (strike + displacement)) / deviation + deviation / 2
    return 100 * (1 + forward) ** -paid * (level * norm.cdf(d1) - (strike + displacement) * norm.cdf(d1 - deviation))


@pytest.mark.parametrize(("forward", "displacement", "scale"), [(0.05, 0, 1), (-0.005, 0.03, 1), (0.15, 0, 2.5)])
def test_a_caplet_is_blacks_whatever_the_drift_of_the_other_forwards(forward, displacement, scale):
    loadings = scale * np.array(LOADINGS)
    market = model(forward, loadings.tolist(), displacement=displacement)
    result = certain(market, payer([3, 4], european(3), forward), relative_tolerance=0.003)
    assert_holds(result, caplet(forward, forward, displacement, np.square(loadings).sum(), 4))
    assert result.error_budget.discretisation > 0


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.floats(0, 4), st.floats(0, 1))
def test_any_bond_is_a_martingale_once_deflated(maturity, share):
    """Over a step within a period, by Gauss and Hermite's rule."""
    market, start = Deal.of(stopwise.Request(model=model(volatility=[[0.2]]), contract=script("1"))).model, 0.0
    end, (normals, weights) = share * min(maturity, 1), np.polynomial.hermite_e.hermegauss(12)
    state = market.start[:, None, None]
    step = market.transition(start, max(end, 1e-6), 4)
    moved = step.apply(state, step.shocks(normals[None, None]))
    value = moved.discount * market.bond(max(end, 1e-6), max(maturity, 1e-6), moved.factors) @ weights / weights.sum()
    assert value.item() == pytest.approx(1.05**-maturity, rel=2e-6)
    several = market.bond(0.5, np.array([0.5, max(maturity, 0.5)])[:, None, None], moved.factors)
    assert several[0] == pytest.approx(1)
    assert several[1] == pytest.approx(market.bond(0.5, max(maturity, 0.5), moved.factors))


def test_a_bond_between_the_model_s_dates_is_worth_today_s_curve():
    assert_holds(certain(model(), script("100 * discount(3.3)", european(1.6))), 100 * 1.05**-3.3)


def test_a_bermudan_against_a_plain_simulation():
    """By Euler's scheme in 16 steps a year. With two dates, the value of waiting is a caplet's, which Black gives."""
    rng, paths, loadings = np.random.default_rng(0), 100_000, np.array(LOADINGS).T[:2]
    forwards, covariance = np.full((2, paths), 0.05), np.tril(loadings @ loadings.T)
    for _ in range(16):
        drift = covariance @ (forwards / (1 + forwards)) - covariance.diagonal()[:, None] / 2
        normals = rng.standard_normal((2, paths // 2))
        forwards *= np.exp(drift / 16 + loadings @ np.hstack([normals, -normals]) / 4)
    bonds = 1 / np.cumprod(1 + forwards, axis=0)
    swap = 100 * ((forwards - 0.05) * bonds).sum(0)
    waiting = bonds[1] * caplet(forwards[1], 0.05, 0, np.square(loadings[0]).sum(), 0)
    values = np.maximum(swap, waiting) / 1.05
    result = certain(model(years=3), payer([1, 2, 3], on(1, 2)))
    assert_holds(result, values.mean(), 4 * values.std() / sqrt(paths))
    assert result.theory.egloff


def test_a_callable_bond_is_the_straight_one_less_a_receiver():
    bond = {"type": "callable_bond", "coupon_rate": 0.05, "schedule": [0, 1, 2, 3, 4], "notional": 100}
    callable_bond = certain(model(), bond | {"calls": [{"dates": [1, 2, 3], "price": 1}]}, tolerance=0.02)
    receiver = certain(model(), payer([1, 2, 3, 4], on(1, 2, 3)) | {"side": "receiver"}, tolerance=0.02)
    assert_holds(callable_bond, 100 - receiver.price, receiver.interval.half_width)


def test_a_caplet_s_greeks_by_forward_and_by_factor():
    request = {"model": model(years=3, volatility=[[0.2], [-0.1]]), "contract": payer([1, 2], european(1))}
    greeks = stopwise.price(request | {"outputs": ["greeks"], "greeks": {"only": ["forward_deltas", "vega"]}}).greeks

    def value(first=0.05, second=0.05, loading=-0.1):
        return caplet(second, 0.05, 0, 0.04 + loading**2, 1) / (1 + first)

    truths = [(value(**{name: at + 1e-7}) - value()) / 1e-7 for name, at in (("first", 0.05), ("second", 0.05))]
    truths += [0.0, (value(loading=-0.1 + 1e-7) - value()) / 1e-7]
    assert [each.time for each in greeks.forward_deltas] == [0, 1, 2]
    for found, truth in zip([*greeks.forward_deltas, greeks.vega[1]], truths, strict=True):
        assert abs(found.value - truth) <= 4 * found.std_error + 1e-4 <= 0.1 * max(abs(truth), 1)


def test_with_no_volatility_a_swaption_is_its_swap():
    result = certain(model(volatility=[[0]]), payer([1, 2, 3], on(1, 2), 0.04))
    assert_holds(result, exp(-2 * log1p(0.05)) + exp(-3 * log1p(0.05)))


@pytest.mark.parametrize(
    ("market", "contract", "said"),
    [
        (model(), script("discount(5)", european()), "ends at 4"),
        (model(), script("1", european(6)), "ends at 4"),
        (model(-0.01), script("1", european()), "displace"),
        (model(forward_shifts=[0, 0.01]), script("1", european()), "forward_shifts"),
    ],
)
def test_what_the_model_cannot_price_is_refused(market, contract, said):
    assert said in refusal(market, contract)


def calibration(**changes):
    request = json.loads((Path(__file__).parents[3] / "examples/calibrations/market-model.json").read_text())
    return request | {"model": request["model"] | changes}


def test_a_calibrated_model_prices_its_quotes():
    """By simulation, which owes nothing to the approximation that the calibration uses."""
    fitted = stopwise.calibrate(calibration())
    assert fitted.converged
    assert fitted.worst_error < 2e-4
    quote, annuity = fitted.quotes[5], np.exp(-0.038 * np.arange(3, 8)).sum()
    result = certain(fitted.model, payer([2, 3, 4, 5, 6, 7], european(2), quote.strike), relative_tolerance=0.002)
    for_a_basis_point = 100 * annuity * sqrt(2 / (2 * np.pi)) * 1e-4
    assert_holds(result, quote.fitted * 1e4 * for_a_basis_point, 0.3 * for_a_basis_point)


@pytest.mark.parametrize(
    ("changes", "said"),
    [({"schedule": {"end": 8, "count": 8}}, "last date"), ({"displacement": -0.0385}, "displacement")],
)
def test_quotes_that_the_model_cannot_reach_are_refused(changes, said):
    with pytest.raises(stopwise.InvalidRequest, match=said):
        stopwise.calibrate(calibration(**changes))
