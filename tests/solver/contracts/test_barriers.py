"""Barriers that are watched continuously, against closed forms, QuantLib's grids, and one method against the other."""

from math import erf, exp, log

import numpy as np
import pytest
import QuantLib as ql
from hypothesis import given, settings
from hypothesis import strategies as st

from tests import barriers, references
from tests.solver.deals import (
    american,
    assert_holds,
    bermudan,
    black_scholes,
    certain,
    european,
    heston,
    merton,
    on,
    perpetual,
    price,
    refusal,
    script,
    times,
    vanilla,
)

MODEL = black_scholes(dividend_yield=0.02)
BOTH = pytest.mark.parametrize("method", ["grid", "regression"])
LEVELS = {"up_and_out": 125, "down_and_out": 85, "up_and_in": 115, "down_and_in": 90}


def barrier(right, strike, exercise, kind, level, **more):
    return vanilla(right, strike, exercise) | {"barrier": {"kind": kind, "level": level, **more}}


def holds(model, contract, truth, method, error=0.0):
    tolerance = 1e-4 if method == "grid" else 0.02
    assert_holds(certain(model, contract, method=method, relative_tolerance=tolerance), truth, error)


@BOTH
@pytest.mark.parametrize("rebate", [0, 3])
@pytest.mark.parametrize("kind", LEVELS)
def test_europeans(kind, rebate, method):
    right = "call" if kind.startswith("up") else "put"
    truth = barriers.european(MODEL, kind, LEVELS[kind], rebate, right, 100, 1)
    holds(MODEL, barrier(right, 100, european(), kind, LEVELS[kind], rebate=rebate), truth, method)


@BOTH
@pytest.mark.parametrize("kind", ["down_and_out", "down_and_in"])
def test_bermudans(kind, method):
    truth = barriers.bermudan(MODEL, kind, LEVELS[kind], "put", 100, times(1, 4))
    holds(MODEL, barrier("put", 100, bermudan(1, 4), kind, LEVELS[kind]), truth, method, 1e-4)


@BOTH
def test_an_american_holder_exercises_in_the_instant_before_the_hit(method):
    truth = barriers.european(black_scholes(), "up_and_out", 120, 20, "call", 100, 1)
    holds(black_scholes(), barrier("call", 100, american(), "up_and_out", 120, rebate=1), truth, method)


def test_those_exercises_are_counted():
    result = price(black_scholes(), barrier("call", 100, american(), "up_and_out", 105), ["exercise"], tolerance=0.05)
    assert result.exercise.probability > 1 - barriers.chance_to_stay_above(1 / 105, 1 / 100, 0.2, -0.01, 1) - 0.01


@BOTH
def test_an_american_put_that_knocks_in_almost_at_once(method):
    truth = references.american("put", 100, 100, 0.2, 0.05, 365)
    holds(black_scholes(), barrier("put", 100, american(), "down_and_in", 99.9999), truth, method, 2e-4)


@BOTH
def test_a_double_barrier_in_any_spelling(method):
    truth = barriers.double_knock_out(MODEL, 80, 120, "call", 95, 1)
    for when in ("S <= 80 or S >= 120", "not 80 < S < 120", "abs(S / S0 - 1) >= 0.2")[: 3 if method == "grid" else 1]:
        holds(MODEL, script("max(S - 95, 0)", european(), barriers=[{"when": when, "stop": True}]), truth, method)


@BOTH
def test_the_worst_of_two_independent_spots(method):
    stays = [barriers.chance_to_stay_above(80, 100, volatility, 0.05, 1) for volatility in (0.2, 0.3)]
    watch = {"when": "min(S / S0) <= 0.8", "set": {"hit": "1"}}
    contract = {"type": "script", "state": {"hit": 0}, "barriers": [watch], "events": [{"at": [1], "pay": "1 + hit"}]}
    result = certain(black_scholes([100, 100], [0.2, 0.3]), contract, method=method, tolerance=0.01)
    assert_holds(result, exp(-0.05) * (2 - stays[0] * stays[1]))


@pytest.mark.parametrize("correlation", [0.9, 0.999])
def test_spots_that_move_almost_as_one(correlation):
    contract = script("100", european(), barriers=[{"when": "min(S) <= 85", "stop": True}])
    truth = 100 * exp(-0.02) * barriers.chance_that_both_stay_above(-log(0.85) / 0.2, correlation)
    assert_holds(
        certain(black_scholes([100, 100], rate=0.02, correlation=correlation), contract, tolerance=0.15), truth
    )


def test_one_level_written_twice_is_hit_once():
    twice = [{"when": "S <= 85", "stop": True}, {"when": "log(S) <= log(85)", "stop": True}]
    truth = 100 * exp(-0.05) * barriers.chance_to_stay_above(85, 100, 0.2, 0.05, 1)
    assert_holds(certain(black_scholes(), script("100", european(), barriers=twice), tolerance=0.15), truth)


def test_an_exercise_region_ends_at_the_barrier():
    report = price(MODEL, barrier("put", 100, bermudan(1, 4), "down_and_out", 70), ["exercise"]).exercise
    assert report.dates[1].region[0].low == pytest.approx(70, abs=0.01)


def test_a_barrier_on_another_asset():
    terms = ql.Barrier.UpOut, 120, references.vanilla_payoff("put", 100), ql.EuropeanExercise(references.TODAY + 365)
    priced = ql.TwoAssetBarrierOption(*terms)
    processes = (references.process(100, volatility, 0.05) for volatility in (0.2, 0.3))
    priced.setPricingEngine(ql.AnalyticTwoAssetBarrierEngine(*processes, ql.QuoteHandle(ql.SimpleQuote(0.5))))
    contract = script("max(100 - S[0], 0)", european(), barriers=[{"when": "S[1] >= 120", "stop": True}])
    for method in ("grid", "regression"):
        result = certain(black_scholes([100, 100], [0.2, 0.3], correlation=0.5), contract, method=method)
        assert_holds(result, priced.NPV(), 1e-4)


@BOTH
@pytest.mark.parametrize("level", [90, 99.9])
def test_a_level_that_grows_is_a_fixed_one_for_a_share_with_a_yield(level, method):
    watch = {"when": f"S <= {level} * exp(0.1 * t)", "stop": True}
    truth = exp(0.1) * barriers.european(black_scholes(dividend_yield=0.1), "down_and_out", level, 0, "call", 100, 1)
    holds(black_scholes(), script("max(S - 100 * exp(0.1), 0)", european(), barriers=[watch]), truth, method)


def test_a_curved_face_beside_the_spots():
    """The ratio of two spots is lognormal, and here has no drift in logarithms."""
    contract = script("100", european(), barriers=[{"when": "S[0] / S[1] >= 1.01", "stop": True}])
    truth = 100 * exp(-0.05) * erf(log(1.01) / (2 * 0.5))
    result = certain(black_scholes([100, 100], 0.5), contract, method="regression", relative_tolerance=0.005)
    assert_holds(result, truth)
    assert result.converged


def test_levels_that_move_apart_go_to_the_regression():
    contract = script("1", european(), barriers=[{"when": "S <= 90 - 10 * t or S >= 120", "stop": True}])
    assert price(black_scholes(), contract, tolerance=0.1).solver.method == "regression"
    assert "moving together" in refusal(black_scholes(), contract, method="grid")


def test_heston_against_quantlibs_grid():
    priced = barriers.option("up_and_out", 130, 0.0, "put", 100)
    priced.setPricingEngine(ql.FdHestonBarrierEngine(references.heston_model(heston()), 100, 200, 50))
    result = price(heston(), barrier("put", 100, european(), "up_and_out", 130), method="grid")
    assert_holds(result, priced.NPV(), 0.01)


def test_cash_dividends_against_quantlibs_grid():
    priced, dividends = (
        barriers.option("down_and_out", 85, 0.0, "call", 100),
        [ql.FixedDividend(4, references.TODAY + 146)],
    )
    priced.setPricingEngine(ql.FdBlackScholesBarrierEngine(references.process(100, 0.2, 0.05), dividends, 800, 800))
    model = black_scholes(dividends=[{"time": 0.4, "amount": 4}])
    for method in ("grid", "regression"):
        result = certain(model, barrier("call", 100, european(), "down_and_out", 85), method=method, tolerance=0.02)
        assert_holds(result, priced.NPV(), 0.01)


NOTE = {
    "type": "callable_note",
    "coupon": 0.02,
    "coupon_dates": {"end": 1, "count": 4},
    "coupon_barrier": 0.9,
    "memory": True,
    "knock_in_barrier": 0.8,
    "continuous_knock_in": True,
    "exercise": on(0.25, 0.5, 0.75),
}
SPIKE = {"times": [0.3, 0.31, 1], "values": [0.15, 0.22, 0.2]}
IN_THEN_OUT = [{"when": "S >= 105", "set": {"x": "1"}}, {"when": "x and S <= 85", "stop": True, "pay": "1"}]
EACH_QUARTER = [{"at": [0.25, 0.5, 0.75, 1], "pay": "1 - x"}, {"at": [0.25, 0.5, 0.75], "set": {"x": "0"}}]
LATE_TOUCH = {"when": "S >= 115", "pay": "S * exp(t) / 100", "during": {"start": 0.25, "end": 0.75}}


@pytest.mark.parametrize(
    ("model", "contract"),
    [
        (MODEL, NOTE),
        (
            merton(jump_intensity=1, jump_mean=-0.1, jump_volatility=0.15),
            barrier("put", 100, american(), "down_and_out", 88),
        ),
        (heston(), barrier("call", 100, european(0.5), "up_and_out", 120)),
        (black_scholes(volatility=SPIKE, rate=0.1), barrier("call", 100, european(), "up_and_out", 125)),
        (merton(jump_intensity=1, jump_mean=-0.2), barrier("put", 100, european(), "down_and_out", 80, rebate=3)),
        (MODEL, barrier("put", 100, perpetual(), "up_and_out", 120)),
        (MODEL, barrier("call", 100, american(), "up_and_out", 120, rebate=1, dates={"end": 1, "count": 4})),
        (MODEL, barrier("put", 100, bermudan(1, 4), "down_and_in", 90, rebate=1, dates={"end": 1, "count": 24})),
        (MODEL, script("x * max(100 - S, 0)", european(), state={"x": 0}, barriers=IN_THEN_OUT)),
        (MODEL, script("0", european(), state={"x": 0}, events=EACH_QUARTER, barriers=IN_THEN_OUT[:1])),
        (MODEL, script("1", european(), barriers=[LATE_TOUCH])),
    ],
)
def test_the_two_methods_agree(model, contract):
    exact = price(model, contract, method="grid")
    assert_holds(certain(model, contract, relative_tolerance=0.02), exact.price, exact.interval.half_width)


@BOTH
@pytest.mark.parametrize("level", [100, 95])
def test_a_spot_on_or_beyond_the_barrier_has_hit_it(level, method):
    out = price(MODEL, barrier("put", 110, american(), "up_and_out", level, rebate=2), ["greeks"], method=method)
    assert (out.price, out.greeks.delta[0].value, out.greeks.gamma[0].value) == pytest.approx((2, 0, 0), abs=1e-6)
    truth = references.black_scholes("put", 100, 110, 0.2, 0.05, 1, 0.02)
    holds(MODEL, barrier("put", 110, european(), "up_and_in", level, rebate=2), truth, method)


@BOTH
@pytest.mark.parametrize(("kind", "level"), [("down_and_in", 90), ("up_and_out", 100.001)])
def test_greeks(kind, level, method):
    def value(passed=0.0, **changes):
        return barriers.european(MODEL | changes, kind, level, 0, "put", 100, 1 - passed)

    step = 5e-4
    truths = {
        "delta": (value(spot=100 + step) - value(spot=100 - step)) / (2 * step),
        "vega": (value(volatility=0.2 + step) - value(volatility=0.2 - step)) / (2 * step),
        "rho": (value(rate=0.05 + step) - value(rate=0.05 - step)) / (2 * step),
        "theta": (value(step) - value(-step)) / (2 * step),
    }
    found = price(MODEL, barrier("put", 100, european(), kind, level), ["greeks"], method=method).greeks
    for name, truth in truths.items():
        estimate = getattr(found, name)[0] if name in ("delta", "vega") else getattr(found, name)
        assert abs(estimate.value - truth) <= 4 * estimate.std_error + 1e-4 * abs(truth)
        assert estimate.std_error < 0.1 * abs(truth)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.floats(70, 130), st.floats(0.1, 0.6), st.sampled_from(["up", "down"]), st.sampled_from(["call", "put"]))
def test_in_and_out_add_up_to_the_plain_option(level, volatility, way, right):
    parts = [
        price(black_scholes(volatility=volatility), barrier(right, 100, european(), kind, level), method="auto")
        for kind in (f"{way}_and_in", f"{way}_and_out")
    ]
    truth = references.black_scholes(right, 100, 100, volatility, 0.05, 1)
    assert abs(sum(part.price for part in parts) - truth) <= sum(part.interval.half_width for part in parts) + 1e-9


def watched(**terms):
    return script("1", european(), state={"x": 0}, barriers=[{"when": "S <= 90", "stop": True} | terms])


@pytest.mark.parametrize(
    ("contract", "words"),
    [
        (watched(when="S <= 90 and S >= 80"), "any one of"),
        (watched(when="S == 90"), "any one of"),
        (watched(when="t > 0.5"), "read the market"),
        (watched(when="S <= (90 if t < 0.5 else 80)"), "own `during`"),
        (watched(pay="max(t, 0.5)"), "own barrier"),
        (watched(stop=False), "needs `pay`"),
        (watched(stop=False, set={"x": "S"}), "a number or a constant"),
        (watched(during={"start": 1, "end": 0.5}), "before it starts"),
        (barrier("put", 100, european(), "up_and_out", 110, dates=[2]), "past the last date"),
        (barrier("put", 100, perpetual(), "up_and_in", 110, rebate=1), "perpetual option has none"),
        (barrier("put", 100, perpetual(), "up_and_out", 110, rebate=1), "use the grid"),
        (NOTE | {"knock_in_dates": [0.5]}, "either on dates or continuously"),
    ],
)
def test_refusals(contract, words):
    assert words in refusal(MODEL, contract)


def test_methods_and_models_that_cannot_watch_a_barrier_refuse_it():
    contract = barrier("put", 100, american(), "up_and_out", 110)
    assert "cannot price" in refusal(MODEL, contract, method="boundary")
    paths = {"type": "paths", "times": [0, 1], "values": [[100, 90], [100, 105]] * 4, "rate": 0.05}
    assert "watch the barrier on dates" in refusal(paths, contract | {"exercise": european()})


def test_a_volatile_knock_in_has_no_error_hidden_at_high_spots():
    """Its value falls as the spot rises until it has knocked in, and rises after, so one slope cannot serve both."""
    model = black_scholes(125, 0.62, -0.01, dividend_yield=0.07)
    contract = vanilla("call", 100, bermudan(1.55, 12)) | {"barrier": {"kind": "down_and_in", "level": 99}}
    truth = barriers.bermudan(model, "down_and_in", 99, "call", 100, times(1.55, 12))
    results = (price(model, contract, method="regression", seed=seed) for seed in range(30))
    assert max(abs(each.price - truth) / each.interval.half_width for each in results) < 3


def test_a_worst_of_barrier_is_priced_on_one_grid_with_its_bridges_error_measured():
    """Four steps alone fall short by about 0.35."""

    def value(spot):
        deviations = np.log(spot / 80) / 0.3
        return 100 * np.exp(-0.045) * barriers.chance_that_both_stay_above(deviations, 0.65)

    model = black_scholes([100, 100], 0.3, 0.045, correlation=0.65)
    contract = script("100", european(1), barriers=[{"when": "min(S) <= 80", "stop": True}])
    result = certain(model, contract, outputs=["greeks"], tolerance=0.3)
    assert_holds(result, value(100))
    assert len(result.diagnostics.grids) == 1
    deltas, both = result.greeks.delta, (value(100.1) - value(99.9)) / 0.2
    assert sum(each.value for each in deltas) == pytest.approx(both, abs=4 * sum(each.std_error for each in deltas))
