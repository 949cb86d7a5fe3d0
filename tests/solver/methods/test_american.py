from math import exp, log, sqrt

import numpy as np
import pytest
import QuantLib as ql
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm

from tests import references
from tests.references import TODAY
from tests.solver.deals import american, assert_holds, black_scholes, certain, price, refusal, script, vanilla


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    right=st.sampled_from(["put", "call"]),
    volatility=st.sampled_from([0.01, 0.05, 0.2, 0.6, 1.5]),
    days=st.sampled_from([1, 10, 180, 1000, 30 * 365]),
    rate=st.sampled_from([-0.02, 0.0, 0.03, 0.1]),
    paid=st.sampled_from([0.0, 0.02, 0.07]),
    depth=st.floats(-1, 2),
)
def test_a_vanilla_matches_quantlib(right, volatility, days, rate, paid, depth):
    spot = 100 * exp((depth if right == "call" else -depth) * min(volatility * sqrt(days / 365), 0.5))
    model, contract = (
        black_scholes(spot, volatility, rate, dividend_yield=paid),
        vanilla(right, 100, american(days / 365)),
    )
    truth = references.american(right, spot, 100, volatility, rate, days, paid)
    assert_holds(certain(model, contract, relative_tolerance=0.004, tolerance=1e-3), truth, 1e-5)


@pytest.mark.parametrize("spot", [32.5, 32.9, 33.2, 34])
def test_spots_on_both_sides_of_the_boundary(spot):
    result = certain(black_scholes(spot, rate=0.06), vanilla("put", 40, american()))
    assert_holds(result, references.american("put", spot, 40, 0.2, 0.06, 365))


def test_the_interval_holds_continuous_exercise_and_not_a_grid():
    result = certain(black_scholes(36, rate=0.06), vanilla("put", 40, american()), tolerance=1e-3)
    assert_holds(result, references.american("put", 36, 40, 0.2, 0.06, 365))
    steps = result.diagnostics.grids[-1]
    assert result.interval.low > references.bermudan("put", 36, 40, 0.2, 0.06, np.arange(1, steps + 1) / steps)
    assert result.error_budget.discretisation > 0


def test_two_boundaries_under_negative_rates():
    result = certain(black_scholes(80, rate=-0.005, dividend_yield=-0.05), vanilla("put", 100, american()))
    assert_holds(result, references.american("put", 80, 100, 0.2, -0.005, 365, -0.05), 1e-4)


def test_a_window_that_opens_later_can_be_worth_less_than_exercise_now():
    result = certain(black_scholes(42, 0.25, 0.07), vanilla("put", 50, american(1, start=0.75)))
    coarse, fine = (references.bermudan("put", 42, 50, 0.25, 0.07, np.linspace(0.75, 1, n + 1)) for n in (200, 400))
    assert_holds(result, 2 * fine - coarse, 1e-5)
    assert result.interval.high < 8


@pytest.mark.parametrize("hours", [0, 1, 6])
def test_expiry_today_or_within_hours(hours):
    years = hours / 24 / 365
    truth = references.black_scholes("call", 100.1, 100, 0.3, 0.05, years) if hours else 100.1 - 100
    assert_holds(certain(black_scholes(100.1, 0.3), vanilla("call", 100, american(years))), truth)


def test_with_no_volatility_the_best_instant_is_found():
    best = log(0.1 / 0.04) / 0.06
    result = certain(black_scholes(100, 0, 0.04, dividend_yield=0.1), vanilla("put", 100, american(30)))
    assert_holds(result, 100 * (exp(-0.04 * best) - exp(-0.1 * best)))


@pytest.mark.parametrize(
    ("right", "dividends"), [("call", {59: 4.0}), ("call", {10: 1.0, 40: 2.0}), ("put", {30: 3.0})], ids=str
)
def test_cash_dividends_match_quantlib(right, dividends):
    schedule = ql.DividendVector([TODAY + day for day in dividends], list(dividends.values()))
    engine = ql.FdBlackScholesVanillaEngine(references.process(105, 0.25, 0.03), schedule, 2000, 2000, 2)
    truth = references.value(right, 100, ql.AmericanExercise(TODAY, TODAY + 60), engine)
    model = black_scholes(
        105, 0.25, 0.03, dividends=[{"time": day / 365, "amount": cash} for day, cash in dividends.items()]
    )
    assert_holds(certain(model, vanilla(right, 100, american(60 / 365))), truth, 5e-4)


def test_a_call_is_exercised_the_instant_before_the_spot_drops_to_nothing():
    model = black_scholes(dividends=[{"time": 0.5, "amount": 1000}])
    assert_holds(
        certain(model, vanilla("call", 100, american())), references.black_scholes("call", 100, 100, 0.2, 0.05, 0.5)
    )


def one_touch(spot, barrier, volatility, rate, years):
    """The value of 1 paid when the spot first reaches the barrier (Reiner and Rubinstein, 1991)."""
    drift, deviation, side = rate / volatility**2 - 0.5, volatility * sqrt(years), np.sign(spot - barrier)
    root, ratio = sqrt(drift**2 + 2 * rate / volatility**2), barrier / spot
    return sum(
        ratio ** (drift + each) * norm.cdf(side * (log(ratio) / deviation + each * deviation)) for each in (root, -root)
    )


def test_a_digital_converges_slowly_and_is_still_held():
    result = certain(black_scholes(100, 0.3), script("10 if S < 85 else 0", american()), tolerance=0.1)
    assert_holds(result, 10 * one_touch(100, 85, 0.3, 0.05, 1))


def test_a_capped_call_is_exercised_at_its_cap():
    """With no dividends it is an up-and-out call that pays the cap at the barrier (Broadie and Detemple, 1995)."""
    option = ql.BarrierOption(
        ql.Barrier.UpOut, 120, 20, references.vanilla_payoff("call", 100), ql.EuropeanExercise(TODAY + 365)
    )
    option.setPricingEngine(ql.AnalyticBarrierEngine(references.process(100, 0.2, 0.05)))
    assert_holds(certain(black_scholes(), script("min(max(S - 100, 0), 20)", american()), tolerance=0.05), option.NPV())


def test_a_blackout_leaves_the_instants_on_either_side():
    blackout = script("0 if 0.2 < t < 0.9 else max(110 - S, 0)", american())

    def on_grid(n):
        times = np.concatenate([np.linspace(0, 0.2, 2 * n + 1)[1:], np.linspace(0.9, 1, n + 1)])
        return references.bermudan("put", 100, 110, 0.3, 0.08, times)

    assert_holds(certain(black_scholes(100, 0.3, 0.08), blackout), 2 * on_grid(200) - on_grid(100), 1e-4)


def test_what_has_no_meaning_in_continuous_time_is_refused():
    assert "/contract/running" in refusal(black_scholes(), script("S", american(), running="1"))
    assert "/contract/exercise/start" in refusal(black_scholes(), vanilla(exercise=american(1, start=2)))
    assert price(black_scholes(), vanilla(exercise=american(-1))).price == 0
