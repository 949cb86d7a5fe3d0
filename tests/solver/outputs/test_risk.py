"""Greeks on many assets, across jumps and by pillar, and that their standard errors tell the truth."""

from math import exp

import numpy as np
import pytest
import QuantLib as ql
from hypothesis import given, settings
from hypothesis import strategies as st

import stopwise
from stopwise.spec.display import named_greeks
from tests import exotics, references, surfaces
from tests.solver.deals import (
    american,
    basket,
    bermudan,
    black_scholes,
    european,
    hull_white,
    merton,
    script,
    times,
    vanilla,
)

SPOTS, VOLATILITIES = np.array([100.0, 90, 120]), np.array([0.2, 0.3, 0.25])
CURVE = {"times": [0.4, 0.8, 2], "values": [0.03, 0.04, 0.045]}


def priced(model, contract, asked=None, **solver):
    request = {"model": model, "contract": contract, "outputs": ["greeks"], "greeks": asked}
    return stopwise.price(request | {"solver": {"method": "regression", **solver}})


def assert_honest(estimate, truth, share, error=2e-4):
    """It is within four standard errors, give or take the reference's own, and those are at most this share of it."""
    assert abs(estimate.value - truth) <= 4 * estimate.std_error + error * abs(truth)
    assert estimate.std_error <= share * abs(truth)


def slope(function, step):
    return (function(step) - function(-step)) / (2 * step)


def assert_all_honest(greeks, value, share, gamma_share):
    """Against value(spots, volatilities, rate, correlation), around the market of `three`."""
    first, last, correlation = np.eye(3)[0], np.eye(3)[2], 0.3 + 0.7 * np.eye(3)
    pair = np.outer(first, last) + np.outer(last, first)

    def moved(spots=0, volatilities=0, rate=0, correlations=0):
        return value(SPOTS + spots, VOLATILITIES + volatilities, 0.05 + rate, correlation + correlations)

    assert_honest(greeks.delta[2], slope(lambda h: moved(h * last), 0.2), share)
    assert_honest(greeks.vega[0], slope(lambda h: moved(volatilities=h * first), 1e-3), 3 * share)
    assert_honest(greeks.rho, slope(lambda h: moved(rate=h), 1e-3), 3 * share)
    assert_honest(greeks.gamma[0], moved(first) - 2 * moved() + moved(-first), gamma_share, 2e-3)
    cross = slope(lambda h: slope(lambda k: moved(h * first + k * last), 1), 1)
    assert_honest(greeks.cross_gamma[0][2], cross, 30 * share, 2e-3)
    assert_honest(greeks.correlation[2][0], slope(lambda h: moved(correlations=h * pair), 0.02), 10 * share, 2e-3)


def geometric(one_asset):
    """A geometric mean is one lognormal asset."""

    def value(spots, volatilities, rate, correlation):
        variance = volatilities @ correlation @ volatilities / 9
        return one_asset(spots.prod() ** (1 / 3), variance**0.5, rate, (np.mean(volatilities**2) - variance) / 2)

    return value


def three(**more):
    return black_scholes(SPOTS, VOLATILITIES, correlation=0.3, **more)


def geometric_put(spot, volatility, rate, paid):
    return references.bermudan("put", spot, 100, volatility, rate, times(count=6), paid)


@pytest.mark.parametrize("events", [[], [{"at": [0.1], "pay": "0"}]], ids=["scores", "sweep"])
def test_a_bermudan_basket(events):
    contract = script("max(100 - prod(S ** (1 / 3)), 0)", bermudan(count=6), events=events)
    greeks = priced(three(), contract).greeks
    assert_all_honest(greeks, geometric(geometric_put), 0.005, 0.05)
    assert [row[asset] for asset, row in enumerate(greeks.cross_gamma)] == greeks.gamma


@pytest.mark.parametrize(
    "watching",
    [
        [{"stop_if": "G <= 88"}],
        [{"stop_if": "88 >= G"}, {"stop_if": "G / 88 <= 1"}, {"stop_if": "not G - 88 > 0"}],
        [{"set": {"x": "x + (G <= 88)"}}],
        [{"set": {"low": "min(low, G)"}}],
    ],
    ids=["knock-out", "coinciding", "count", "minimum"],
)
def test_a_barrier_on_a_basket_however_it_is_written(watching):
    def written(part):
        return (
            {name: written(each) for name, each in part.items()}
            if isinstance(part, dict)
            else part.replace("G", "prod(S ** (1 / 3))")
        )

    def value(spot, volatility, rate, paid):
        dates = iter(range(12))

        def on_date(spots, continuation):
            alive = np.clip(np.log(spots / 88) / np.log(spots[1] / spots[0]) + 0.5, 0, 1)  # each cell's share
            return alive * (continuation if next(dates) else np.clip(spots - 100, 0, 200))

        return exotics.log_induction(on_date, spot, volatility**2 * np.array(times()), rate, times(), paid)

    events = [{"at": times(), **written(event)} for event in watching]
    contract = script(
        written("max(G - 100, 0) * (x < 1) * (low > 88)"), european(), events=events, state={"x": 0, "low": 200}
    )
    result = priced(
        three(),
        contract,
        {"relative_tolerance": 0.5},
        tolerance=0.1,
    )
    assert_all_honest(result.greeks, geometric(value), 0.02, 3)  # this barrier takes away nearly all of the gamma


def test_a_condition_that_holds_with_equality_is_not_moved():
    events = [{"at": [0.5], "pay": "0"}]
    contract = script("max(S[0] - 100, 0) > 0", european(), events=events)
    found = priced(black_scholes([100, 90]), contract, {"only": ["delta"]}, tolerance=0.01).greeks.delta[0]
    d2 = (0.05 - 0.02) / 0.2
    assert_honest(found, exp(-0.05 - d2**2 / 2) / np.sqrt(2 * np.pi) / 20, 0.03)


@pytest.mark.parametrize("events", [[], [{"at": [0.1], "pay": "0"}]], ids=["scores", "sweep"])
def test_each_pillar_of_a_european(events):
    """Only the zero rate and the implied volatility at expiry matter, and the pillars beside it share them."""
    volatility = {"times": [0.5, 1.5], "values": [0.2, 0.25]}
    model = black_scholes([100, 90], [volatility, 0.3], CURVE, correlation=0.3)
    greeks = priced(model, script("max(100 - S[0], 0)", european(), events=events)).greeks

    def value(rates=0, volatilities=0):
        rate = np.interp(1, CURVE["times"], (np.array(CURVE["values"]) + rates) * CURVE["times"])
        variance = np.mean((np.array(volatility["values"]) + volatilities) ** 2 * volatility["times"])
        return references.black_scholes("put", 100, 100, variance**0.5, rate, 1)

    assert [(each.asset, each.time) for each in greeks.vega_buckets] == [(0, 0.5), (0, 1.5)]
    assert [each.time for each in greeks.curve] == CURVE["times"]
    for bucket, axis in zip(greeks.vega_buckets, np.eye(2), strict=True):
        assert_honest(bucket, slope(lambda h, axis=axis: value(volatilities=h * axis), 1e-5), 0.05)
    for bucket, axis in zip(greeks.curve[1:], np.eye(3)[1:], strict=True):
        assert_honest(bucket, slope(lambda h, axis=axis: value(rates=h * axis), 1e-5), 0.01)
    assert sum(each.value for each in greeks.curve) == pytest.approx(greeks.rho.value, rel=1e-4)


def test_dividends_a_payment_lag_and_an_average():
    model = three(dividends=[{"time": 0.3, "amount": 3, "asset": 0}, {"time": 0.6, "fraction": 0.1}])
    events = [{"at": [0.5, 1], "set": {"x": "x + S[0] / 2"}}, {"at": [1], "pay": "x", "paid_at": [1.5]}]
    greeks = priced(model, script("0", european(), events=events, state={"x": 0})).greeks

    def value(spot=100, rate=0.05):
        return (spot - 3 * exp(-0.3 * rate)) * (exp(0.5 * rate) + 0.9 * exp(rate)) / 2 * exp(-1.5 * rate)

    assert_honest(greeks.delta[0], slope(lambda h: value(spot=100 + h), 1), 0.001)
    assert_honest(greeks.rho, slope(lambda h: value(rate=0.05 + h), 1e-4), 0.001)


def test_under_skew_a_european_has_the_vega_of_its_own_expiry_alone():
    expiries = [0.25, 1, 2]
    surface = surfaces.ssvi_surface(
        expiries, [60, 70, 80, 90, 100, 110, 120, 140], 100 * np.exp(0.03 * np.array(expiries))
    )
    model = {"type": "local_volatility", "spot": 100, "rate": 0.03, "volatility": surface}
    early, own, late = priced(model, vanilla("put", 90, european()), {"only": ["vega_buckets"]}).greeks.vega_buckets
    vega = slope(lambda h: references.black_scholes("put", 100, 90, surface["values"][1][3] + h, 0.03, 1), 1e-4)
    assert_honest(own, vega, 0.02)
    assert abs(early.value) < 4 * early.std_error < 0.04 * vega
    assert abs(late.value) < 1e-3 * vega


# From a Crank-Nicolson grid, confirmed by QuantLib's QdFp engine: delta, gamma, vega, rho and theta.
@pytest.mark.parametrize(
    ("spot", "truths"),
    [(82, [-0.95753, 0.037302, 4.9749, -6.1540, -0.18968]), (81.5, [-0.97628, 0.037700, 2.8191, -3.5274, -0.10523])],
)
def test_beside_the_exercise_boundary_the_errors_count_the_grids_bias(spot, truths):
    found = dict(named_greeks(priced(black_scholes(spot), vanilla(exercise=american())).greeks))
    for name, truth in zip(("delta", "gamma", "vega", "rho", "theta"), truths, strict=True):
        assert_honest(found[name], truth, 0.05 if name == "delta" else np.inf)


def test_a_digital_coupon_in_two_days():
    contract = script("min(S, 100)", european(5), events=[{"at": [2 / 365], "pay": "5 * (S > 100)"}])
    greeks = priced(black_scholes(100.5), contract).greeks
    assert_honest(greeks.delta[0], 1.47520, 0.01)  # by Black's formulas
    assert_honest(greeks.gamma[0], -0.31409, 0.15)


@pytest.mark.parametrize("model", [black_scholes, merton], ids=["scores", "differences"])
def test_greeks_scale_down_to_the_smallest_amounts(model):
    usual, tiny = (
        priced(model(spot=spot), vanilla("put", spot, european()), relative_tolerance=0.01).greeks
        for spot in (1, 1e-300)
    )
    for name, unit in (("delta", 1), ("gamma", 1e300), ("vega", 1e-300)):
        assert getattr(tiny, name)[0].value == pytest.approx(unit * getattr(usual, name)[0].value, rel=0.1)


def test_under_hull_white_theta_fits_the_model_to_the_curve_afresh():
    def value(years):
        curve = references.flat(0.04)
        return ql.HullWhite(curve, 0.05, 0.02).discountBondOption(ql.Option.Call, 0.8, years, years + 6)

    contract = script("max(discount(8) - 0.8, 0)", european(2))
    theta = priced(hull_white(volatility=0.02, rate=0.04), contract, {"only": ["theta"]}).greeks.theta
    assert_honest(theta, -slope(lambda h: value(2 + h), 1e-3), 0.01)


def test_perfect_correlation_moves_one_way_alone():
    model, contract = black_scholes([100, 100], [0.2, 0.3], correlation=1), script("max(S[0] - S[1], 0)", european())

    def margrabe(correlation):
        return references.black_scholes("call", 100, 100, (0.13 - 0.12 * correlation) ** 0.5, 0, 1)

    found = priced(model, contract, {"only": ["correlation"]}).greeks.correlation
    assert_honest(found[0][1], slope(lambda h: margrabe(1 + h), 1e-4), 0.2)


def test_only_the_greeks_asked_for_come_back_and_to_the_tolerance_asked():
    asked = {"only": ["vega", "curve"], "relative_tolerance": 0.001}
    result = priced(three(), basket("max", "call", exercise=european()), asked)
    assert [name for name, value in result.greeks if value] == ["vega"]
    assert all(each.std_error <= 0.001 * each.value for each in result.greeks.vega)
    assert result.warnings == ["These Greeks do not apply to this model and its inputs: curve."]


def test_a_tolerance_that_the_bias_forbids_is_reported():
    asked = {"only": ["vega"], "relative_tolerance": 1e-4}
    result = priced(black_scholes(82), vanilla(exercise=american()), asked, tolerance=0.1)
    assert "tolerance was not met for vega" in result.warnings[-1]


def test_settings_for_greeks_that_are_not_asked_for_are_refused():
    with pytest.raises(stopwise.InvalidRequest, match="/greeks"):
        stopwise.price({"model": three(), "contract": basket("max", "call"), "greeks": {"only": ["delta"]}})


@pytest.mark.parametrize("seed", range(3))
def test_a_greek_that_cancels_to_zero_still_counts_the_rules_bias(seed):
    """An option to exchange two assets has no rho, but a rough rule gives it some."""
    model = black_scholes([92, 114], [0.11, 0.28], 0.02, dividend_yield=[0.08, 0.025], correlation=0.74)
    contract = basket("sum", "call", 0, bermudan(3, 9), weights=[1, -1])
    rho = priced(model, contract, {"only": ["rho"]}, relative_tolerance=0.01, seed=seed).greeks.rho
    assert abs(rho.value) < 4 * rho.std_error < 1


@settings(max_examples=8, derandomize=True, deadline=None, database=None)
@given(st.floats(70, 130), st.floats(0.1, 0.5), st.floats(-0.8, 0.9), st.booleans())
def test_with_no_strike_a_price_is_the_sum_of_its_spots_times_their_deltas(spot, volatility, correlation, fixing):
    """Euler's theorem, for a payoff that scales with the spots. A fixing sends it through the sweep."""
    model, events = black_scholes([spot, 100], [volatility, 0.2], correlation=correlation), [{"at": [0.5], "pay": "0"}]
    contract = script("S[0] * (S[0] > S[1]) + min(S)", european(), events=events * fixing)
    result = priced(model, contract, {"only": ["delta"], "relative_tolerance": 0.5})
    first, second = result.greeks.delta
    room = 4 * (spot * first.std_error + 100 * second.std_error) + 2 * result.interval.half_width
    assert spot * first.value + 100 * second.value == pytest.approx(result.price, abs=room)
