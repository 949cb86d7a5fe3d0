"""Faults that every grid would share, so that the differences between grids could not show them."""

from functools import partial
from math import exp, log, sqrt

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import quad
from scipy.stats import norm, poisson

import stopwise
from benchmarks.differential import laws
from benchmarks.differential.europeans import first_touch
from stopwise.market.local_surface import LocalSurface
from tests import references
from tests.solver import deals
from tests.solver.deals import (
    american,
    assert_holds,
    basket,
    black_scholes,
    european,
    hull_white,
    merton,
    refusal,
    script,
    vanilla,
)

price = partial(deals.price, method="grid")
seeded = settings(max_examples=15, deadline=None, derandomize=True)


def assert_near(estimate, truth, within=0.01):
    assert abs(estimate.value - truth) <= 3 * estimate.std_error
    assert estimate.std_error <= within * abs(truth)


def slope(function, at, step=1e-7):
    return (function(at + step) - function(at - step)) / (2 * step)


def over_the_spot(function, volatility, rate, years, kinks):
    """The mean of a function of a lognormal spot that starts at 100."""
    mean, deviation = log(100) + (rate - volatility**2 / 2) * years, volatility * sqrt(years)
    ends = mean - 9 * deviation, mean + 9 * deviation
    inside = [log(each) for each in kinks if ends[0] < log(each) < ends[1]]
    return quad(lambda y: norm.pdf(y, mean, deviation) * function(exp(y)), *ends, points=inside, limit=200)[0]


def bond_between(low, high, rate=0.04, volatility=0.01):
    """100 in a year if the five-year bond is then in a band. It is lognormal under that date's forward measure."""
    deviation = volatility * (1 - exp(-0.05 * 4)) / 0.05 * sqrt((1 - exp(-0.1)) / 0.1)
    below = norm.cdf(np.log([low, high]), -4 * rate - deviation**2 / 2, deviation)
    return 100 * exp(-rate) * (below[1] - below[0])


@pytest.mark.parametrize(
    ("formula", "value"),
    [
        ("S if 130 < S < 133 else 0", lambda spot: spot * (130 < spot < 133)),
        ("100 * max(1.5 - abs(S - 131.5), 0)", lambda spot: 100 * max(1.5 - abs(spot - 131.5), 0)),
        ("S + 500 * (130 < S < 133)", lambda spot: spot + 500 * (130 < spot < 133)),
    ],
)
def test_state_that_a_rare_event_sets_has_room_on_its_axis(formula, value):
    events = [{"at": [0.5], "set": {"x": formula}}]
    contract = script("max(x - S, 0)", european(), state={"x": 0}, events=events)

    def put(spot):
        return references.black_scholes("put", spot, value(spot), 0.2, 0.05, 0.5) if value(spot) else 0.0

    truth = exp(-0.025) * over_the_spot(put, 0.2, 0.05, 0.5, [130, 131.5, 133])
    assert_holds(price(black_scholes(), contract, relative_tolerance=0.02), truth)


def test_state_that_mostly_keeps_one_value_has_a_node_there():
    """Interpolating at that value would overshoot, beside a jump that the state never passes."""
    events = [{"at": [0.5], "set": {"x": "S if 60 < S < 62 else x"}}]
    contract = script("x <= 101.05", european(), state={"x": 101}, events=events)
    assert_holds(price(black_scholes(volatility=0.4), contract, relative_tolerance=0.01), exp(-0.05))


def test_a_jump_in_the_state_errs_roughly_even_on_a_node():
    events = [{"at": [0.25], "set": {"x": "S if S <= 100 else x"}}]
    contract = script("x < 92 or x > 98.3", european(0.5), state={"x": 101}, events=events)
    inside = np.diff(norm.cdf(np.log([0.92, 0.983]), -0.02, 0.2)).item()
    assert_holds(price(black_scholes(100, 0.4, 0), contract, method="auto", confidence=0.9999), 1 - inside)


@seeded
@given(hump=st.floats(-0.6, 0.6), volatility=st.floats(0.005, 0.05), deviations=st.floats(-1, 1))
def test_the_grid_follows_a_forward_that_comes_back(hump, volatility, deviations):
    yields = {"times": [0.5, 1], "values": [0.05 - 2 * hump, 0.05]}
    level = 100 * exp(hump + deviations * volatility * sqrt(0.5) - volatility**2 / 4)
    contract = script("100", european(), events=[{"at": [0.5], "stop_if": f"S > {level}"}])
    result = price(black_scholes(volatility=volatility, dividend_yield=yields), contract)
    assert_holds(result, 100 * exp(-0.05) * norm.cdf(deviations))


@pytest.mark.parametrize("side", [1, -1])
def test_both_tails_of_rare_jumps_are_on_the_grid(side):
    years, counts, level = 1 / 52, np.arange(8), 100 * exp(0.34 * side)
    model = merton(volatility=0.1, rate=0.05, jump_intensity=0.01, jump_mean=-side, jump_volatility=0.5)
    drift = (0.05 - 0.005 - 0.01 * np.expm1(-side + 0.125)) * years
    beyond = norm.cdf(side * (drift - side * counts - 0.34 * side) / np.sqrt(0.01 * years + 0.25 * counts))
    result = price(model, script(f"1e6 * ({side} * (S - {level}) > 0)", european(years)))
    assert_holds(result, 1e6 * exp(-0.05 * years) * poisson.pmf(counts, 0.01 * years) @ beyond)


STEEP_WING = {
    "times": [4 / 365],
    "strikes": [92.357, 94.407, 95.658, 96.501, 97.001, 97.501, 98.001, 98.501, 99.113, 100.038],
    "values": [[0.31732, 0.24012, 0.19213, 0.15919, 0.13935, 0.11919, 0.09865, 0.0777, 0.05251, 0.02776]],
    "fit": True,
}


@pytest.mark.parametrize("envelope", ["its own", "far too narrow"])
def test_the_grid_reaches_a_steep_wing_whatever_the_envelope_guesses(envelope, monkeypatch):
    if envelope != "its own":
        monkeypatch.setattr(LocalSurface, "travelled", lambda self, time, deviations, drag: 0.003 * deviations)
    model = {"type": "local_volatility", "spot": 100, "rate": 0, "volatility": STEEP_WING}
    result = price(model, vanilla("put", 97.001, european(4 / 365)), tolerance=2e-4)
    # The fit meets the quote to 5 basis points, and the vega is 0.5.
    assert_holds(result, references.black_scholes("put", 100, 97.001, 0.13935, 0, 4 / 365), 2.5e-4)


def test_an_axis_that_hardly_diffuses_is_not_left_by_the_drift_of_the_logarithms():
    """The geometric mean is one lognormal asset."""
    model = black_scholes([100, 100], [0.3, 0.25], 0.06, dividend_yield=[0.1, 0.01], correlation=-0.99999)
    variance = (0.09 + 0.0625 - 2 * 0.99999 * 0.075) / 4
    payout = 0.055 + (0.09 + 0.0625) / 4 - variance / 2
    truth = references.american("put", 100, 110, sqrt(variance), 0.06, 18, payout)
    assert_holds(price(model, basket("geometric", "put", 110, american(18 / 365), weights=[0.5, 0.5])), truth, 1e-5)


def test_grids_that_all_see_nothing_prove_nothing():
    spike = script("exp(-((discount(5) - 0.8123) / 1e-7) ** 2)", european())
    assert "vouch" in refusal(hull_white(), spike, method="grid")
    far = price(black_scholes(volatility=0.01, rate=0), script("S > 200", european()))
    assert far.converged
    assert 0 < far.interval.high < 1e-30


@seeded
@given(
    low=st.floats(0.8, 0.9),
    digits=st.integers(2, 6),
    spelling=st.sampled_from(["{low} < x < {high}", "abs(x - {mid}) < {half}", "(x - {mid}) ** 2 < {half} ** 2"]),
)
def test_a_band_between_nodes_is_seen_however_narrow(low, digits, spelling):
    half = 10.0**-digits
    band = spelling.format(low=low, high=low + 2 * half, mid=low + half, half=half).replace("x", "discount(5)")
    result = price(hull_white(), script(f"100 * ({band})", european()))
    assert_holds(result, bond_between(low, low + 2 * half))


@seeded
@given(cash=st.floats(60, 99.5), years=st.floats(0.01, 0.3), moneyness=st.floats(0.5, 2))
def test_a_dividend_near_the_spot(cash, years, moneyness):
    strike = moneyness * (102 - cash)

    def put(spot):
        return references.black_scholes("put", max(spot - cash, 1e-12), strike, 0.2, 0.05, years)

    truth = exp(-0.05 * years) * over_the_spot(put, 0.2, 0.05, years, [cash, cash + strike])
    model = black_scholes(dividends=[{"time": years, "amount": cash}])
    assert_holds(price(model, vanilla("put", strike, european(2 * years))), truth, 1e-8)


def test_a_bump_moves_a_jump_on_a_date():
    greeks = price(hull_white(), script("100 * (discount(5) > 0.88)", european()), ["greeks"]).greeks
    assert_near(greeks.rho, slope(lambda rate: bond_between(0.88, 9, rate), 0.04))
    assert_near(greeks.vega[0], slope(lambda volatility: bond_between(0.88, 9, volatility=volatility), 0.01))


@pytest.mark.slow
def test_a_bump_moves_a_jump_between_dates():
    """With no reversion the spot is a lognormal martingale, whose nodes the volatility moves: a one-touch."""

    def one_touch(volatility):
        level, root = log(1.1) / volatility, sqrt(volatility**2 / 4 + 2 * 0.05)
        return 100 * sum(exp(level * (way * root - volatility / 2)) * norm.cdf(-level - way * root) for way in (1, -1))

    forwards = {"times": [0], "values": [100]}
    model = {"type": "forward_curve", "forwards": forwards, "reversion": 0, "volatility": 0.2, "rate": 0.05}
    request = {"model": model, "contract": script("100 * (S > 110)", american()), "outputs": ["greeks"]}
    result = stopwise.price(request | {"greeks": {"only": ["vega"]}, "solver": {"relative_tolerance": 0.03}})
    assert_near(result.greeks.vega[0], slope(one_touch, 0.2), within=1)


def test_a_one_sided_bump_counts_its_bias():
    def margrabe(correlation):
        return 100 * (2 * norm.cdf(0.1 * sqrt(2 - 2 * correlation)) - 1)

    model = black_scholes([100, 100], correlation=0.99999)
    greeks = price(model, script("max(S[0] - S[1], 0)", european()), ["greeks"]).greeks
    assert_near(greeks.correlation[0][1], slope(margrabe, 0.99999, 1e-9))


def test_gamma_beside_a_barrier_counts_rounding():
    """By the method of images, which needs no drift: the call less the spot's share of its reflection."""
    level, option = 99.999726, vanilla("call", 100.04, european(0.003))
    model, barrier = black_scholes(volatility=0.05, rate=0), {"kind": "down_and_out", "level": level}

    def gamma(spot):
        deviation = 0.05 * sqrt(0.003)
        return norm.pdf(log(spot / 100.04) / deviation + deviation / 2) / (spot * deviation)

    truth = gamma(100) - (level / 100) ** 3 * gamma(level**2 / 100)
    assert_near(price(model, option | {"barrier": barrier}, ["greeks"]).greeks.gamma[0], truth, within=np.inf)


def test_a_put_beside_its_exercise_boundary_has_its_vega_to_a_percent():
    dividends = [{"time": 0.1 + quarter / 4, "amount": 1.09} for quarter in range(4)]

    def put(volatility, **more):
        model = black_scholes(273.25, volatility, 0.0345, dividends=dividends)
        return price(model, vanilla("put", 314, american(0.95)), **more)

    truth = slope(lambda volatility: put(volatility, tolerance=1e-4).price, 0.208, 0.002)
    assert_near(put(0.208, outputs=["greeks"]).greeks.vega[0], truth)


def test_a_store_has_its_vega_to_a_percent():
    forwards = {"times": [0, 0.25, 0.5], "values": [26.5, 27.5, 34]}
    store = {"type": "storage", "dates": {"end": 1, "count": 120}, "capacity": 40, "final": 0}
    store |= {"injection": 2, "withdrawal": 3, "injection_cost": 0.3}

    def value(volatility, **more):
        model = {"type": "forward_curve", "forwards": forwards, "reversion": 6, "volatility": volatility, "rate": 0.04}
        return price(model, store, **more)

    assert_near(value(0.8, outputs=["greeks"]).greeks.vega[0], slope(lambda each: value(each).price, 0.8, 0.02))


@pytest.mark.parametrize("level", [0.05, 0.5, 0.99])
def test_an_exposure_s_quantile_is_within_its_error(level):
    """A call's value rises with the spot, so its quantile is its value at the spot's."""
    request = {"model": black_scholes(), "contract": vanilla("call", 120, european()), "outputs": ["exposure"]}
    found = stopwise.price(request | {"exposure": {"dates": [0.1, 0.5, 0.95], "quantile": level}}).exposure
    for date in found.dates:
        spot = 100 * exp(0.03 * date.time + 0.2 * sqrt(date.time) * norm.ppf(level))
        truth = references.black_scholes("call", spot, 120, 0.2, 0.05, 1 - date.time)
        assert date.quantile >= 0
        assert abs(date.quantile - truth) <= 3 * date.quantile_std_error <= 0.1 * truth + 0.01


@pytest.mark.parametrize(
    ("volatility", "rate", "years", "strike"), [(1.8, 0.086, 24.0, 122.5), (0.075, 0.049, 17.0, 102.2)]
)
def test_an_exercise_boundary_that_comes_to_rest_between_nodes(volatility, rate, years, strike):
    model = black_scholes(100, volatility, rate)
    truth = price(model, vanilla("put", strike, american(years)), method="boundary", relative_tolerance=1e-6)
    spelt_out = script(f"max({strike} - S, 0) + 0 * abs(S - 1e99)", american(years))
    assert_holds(price(model, spelt_out, relative_tolerance=2e-4), truth.price, truth.interval.half_width)


def test_jumps_with_hardly_any_diffusion_err_roughly():
    """Against Merton's series."""
    model = merton(rate=0.03, volatility=0.0025, jump_intensity=0.82, jump_mean=0.0831, jump_volatility=0.0817)
    result = price(model, vanilla("call", 93.2, european(1.76)), relative_tolerance=0.0031)
    assert_holds(result, 12.0903413)


def test_assets_that_move_as_one_leave_a_steep_payoff_to_the_regression():
    """At a correlation of -1 their geometric mean is certain."""
    model, mean = black_scholes([100, 100], rate=0.02, correlation=-1), "sqrt(S[0] * S[1])"
    contract = script(f"min(max({mean} - 99.9, 0), 0.2) + 0 * (S[0] > 1)", european())
    assert "as one" in refusal(model, contract, method="grid")
    assert_holds(price(model, contract, method="auto"), 0.1 * exp(-0.02), 1e-6)


def test_an_exposure_is_not_hidden_by_the_grids_noise_of_the_other_sign():
    """Nothing is paid or decided before the exposure's date, so its mean there is the price."""
    events = [{"at": [0.816, 0.911], "pay": "max(S - 565, 0)"}, {"at": [0.17, 0.52], "stop_if": "102.1 <= S <= 102.5"}]
    contract = script("max(S - 153.4, 0)", deals.on(0.816), events=events, by="issuer")
    model = black_scholes(100, 0.39, 0.01, dividends=[{"time": 0.61, "amount": 0.43}])
    request = {"model": model, "contract": contract, "outputs": ["exposure"], "exposure": {"dates": [0.022]}}
    found = stopwise.price(request | {"solver": {"method": "grid"}}).exposure.dates[0].discounted_positive
    truth = deals.price(model, contract, method="grid", tolerance=1e-6).price
    assert abs(found.value - truth) <= 3 * found.std_error


def test_three_grids_are_too_few_for_a_narrow_band_of_exercise():
    """It is exercised on first touching the band, and `first_touch` is that closed form."""
    model = black_scholes(101, 0.1042, 0.02722, dividend_yield=0.06863)
    result = deals.price(model, script("100 * (120.3 <= S <= 120.6918)", american(0.8121)), method="grid")
    assert_holds(result, 100 * first_touch(laws.Shares(model), 120.3, 0.8121, 1))
