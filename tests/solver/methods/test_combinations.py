"""Features used together. The grid and the regression share no numerics, so each checks the other."""

import numpy as np
import pytest

import stopwise
from stopwise.methods.grid.backward.reach import layout_of
from stopwise.methods.grid.layout import axes
from stopwise.methods.grid.layout.costs import fits
from stopwise.methods.regression.driver.tasks import set_up
from stopwise.outputs.greeks import wanted
from stopwise.problem.deal import Deal
from stopwise.spec import Request, parse
from tests.solver.deals import assert_holds, bermudan, black_scholes, european, price, script, vanilla

PUT = "max(105 - S, 0)"
MARKET = {
    "dividends": {"dividends": [{"time": 0.5, "amount": 4}]},
    "quanto": {"quanto": [{"rate": 0, "fx_volatility": 0.2, "correlation": 0.5}]},
}
TERMS = {
    "barrier": {"barriers": [{"when": "S >= 118", "stop": True}]},
    "issuer": {"issuer": {"payoff": PUT + " + 4", "exercise": bermudan(0.9, 3)}},
    "exit": {"exit": {"intensity": 0.3}},
    "lag": {"events": [{"at": [0.3, 0.6], "pay": "0.02 * S", "paid_at": [1.3, 2.6]}]},
    "rights": {"exercise": bermudan(1, 4) | {"rights": 2}},
}
NOTE = {
    "type": "callable_note",
    "coupon": 0.02,
    "coupon_dates": {"end": 2, "count": 8},
    "knock_in_barrier": 0.65,
    "continuous_knock_in": True,
    "autocall": {"dates": {"end": 1.75, "count": 7}, "barrier": 1},
}


def combined(features, **solver):
    model, contract = black_scholes(100, 0.3, dividend_yield=0.03), script(PUT, bermudan(1, 4))
    for name in features:
        model, contract = model | MARKET.get(name, {}), contract | TERMS.get(name, {})
    spread = 0.08 * ("spread" in features)
    return stopwise.price({"model": model, "contract": contract, "discount_spread": spread, "solver": solver})


def apart(one, other):
    return one.interval.low > other.interval.high or other.interval.low > one.interval.high


@pytest.mark.parametrize(
    "features",
    ["barrier issuer quanto", "rights dividends lag", "exit issuer spread", "rights exit spread", "barrier lag exit"],
)
def test_each_feature_counts_beside_the_others_and_the_methods_agree(features):
    features = set(features.split())
    on_grid = combined(features, method="grid")
    assert not apart(on_grid, combined(features, method="regression", relative_tolerance=0.003, confidence=0.9999))
    assert all(apart(on_grid, combined(features - {name}, method="grid")) for name in features)


def test_a_continuous_barrier_on_two_assets_stays_on_the_grid():
    result = price(black_scholes([100, 100], 0.35, correlation=0.3), NOTE, method="auto", relative_tolerance=0.005)
    assert (result.solver.method, result.converged) == ("grid", True)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # as an executor does
def test_a_dear_extrapolation_starts_with_a_rough_attempt():
    def first_attempt(assets, contract):
        model = black_scholes([100] * assets, 0.35, correlation=0.95)
        setup = set_up(Deal.of(parse(Request, {"model": model, "contract": contract, "solver": {"tolerance": 0.01}})))
        return setup.points, setup.replicates

    assert first_attempt(5, NOTE) == (32, 32)
    assert first_attempt(5, NOTE | {"continuous_knock_in": False})[1] > 32


@pytest.mark.parametrize("method", ["grid", "regression"])
def test_forwards_after_the_last_date_cost_nothing_and_have_no_delta(method):
    forwards = {"times": [0, 0.5, 1, 1.5, 2], "values": [100, 104, 108, 103, 99]}
    model = {"type": "forward_curve", "forwards": forwards, "reversion": 2, "volatility": 0.4, "rate": 0.05}
    request = {"model": model, "contract": vanilla("call", 100, european(1)), "outputs": ["greeks"]}
    assert sum(each.name == "forward_deltas" for each in wanted(Deal.of(parse(Request, request)))) == 3
    deltas = stopwise.price(request | {"solver": {"method": method}}).greeks.forward_deltas
    assert [each.time for each in deltas] == forwards["times"]
    assert deltas[2].value > 0.5
    assert [(each.value, each.std_error) for each in deltas[3:]] == [(0, 0)] * 2


def two_factor_swing(dates):
    model = {"type": "forward_curve", "forwards": {"times": [0, 0.4], "values": [100, 110]}, "rate": 0.03}
    model |= {"reversion": [6, 0.1], "volatility": [0.7, 0.2], "correlation": 0.3}
    swing = {"type": "swing", "right": "call", "strike": 100, "dates": {"end": 1, "count": dates}, "daily": {"max": 1}}
    return model, swing | {"total": {"min": round(0.4 * dates), "max": round(0.8 * dates)}}


def test_a_daily_swing_for_a_year_on_two_factors_fits_the_grid():
    model, contract = two_factor_swing(365)
    with np.errstate(all="ignore"):
        layout = layout_of(Deal.of(parse(Request, {"model": model, "contract": contract})))
    assert fits(layout, layout.least_grids - 1)


def test_the_fewer_cells_that_many_levels_get_still_hold_the_price(monkeypatch):
    fine = price(*two_factor_swing(12), method="grid", relative_tolerance=5e-5)
    monkeypatch.setattr(axes, "_MANY_LEVELS", 0)
    coarse = price(*two_factor_swing(12), method="grid")
    assert coarse.theory.grid.nodes[0] < fine.theory.grid.nodes[0]
    assert_holds(coarse, fine.price)
