"""Quanto terms, discount spreads, and discrete dividends under every equity model."""

import numpy as np
import pytest
import QuantLib as ql

import stopwise
from tests import references, surfaces
from tests.solver.deals import (
    american,
    assert_holds,
    bermudan,
    black_scholes,
    certain,
    european,
    heston,
    hull_white,
    mean_reverting,
    merton,
    perpetual,
    refusal,
    script,
    times,
    vanilla,
)

METHODS = ["grid", "regression"]
QUANTO = [{"asset": 0, "rate": 0.01, "fx_volatility": 0.12, "correlation": -0.4}]
SPREAD = {"times": [0.5, 1], "values": [0.01, 0.03]}


def spread(model, contract, over=SPREAD, **solver):
    solver = {"confidence": 0.9999, **solver}
    return stopwise.price({"model": model, "contract": contract, "discount_spread": over, "solver": solver})


@pytest.mark.parametrize("method", METHODS)
class TestByEachMethod:
    def test_a_quanto_bermudan(self, method):
        result = certain(black_scholes(dividend_yield=0.02, quanto=QUANTO), vanilla("call"), method=method)
        paid = 0.05 - (0.01 - 0.02 + 0.4 * 0.2 * 0.12)
        assert_holds(result, references.bermudan("call", 100, 100, 0.2, 0.05, times(), paid))

    def test_a_quanto_drifts_by_the_volatility_of_the_moment_and_alone(self, method):
        curve = {"times": [0.5, 1], "values": [0.1, np.sqrt(0.13)]}  # 10%, and then 50%
        model = black_scholes([100, 100], curve, quanto=[QUANTO[0] | {"asset": 1}])
        result = certain(model, script("S[0] + S[1]", european()), method=method, tolerance=0.03)
        assert_holds(result, 100 + 100 * np.exp(0.01 - 0.05 + 0.4 * 0.12 * 0.3))

    def test_a_quanto_under_merton_feels_the_diffusion_alone(self, method):
        result = certain(merton(quanto=QUANTO), vanilla(), method=method)
        paid = 0.05 - (0.01 + 0.4 * 0.15 * 0.12)
        assert_holds(result, references.bermudan("put", 100, 100, 0.15, 0.05, times(), paid, jumps=(0.1, -0.9, 0.45)))

    def test_a_quanto_under_heston(self, method):
        model, handle = heston(vol_of_vol=0.3), references.flat
        fx = ql.BlackConstantVol(references.TODAY, ql.NullCalendar(), 0.12, ql.Actual365Fixed())
        helper = ql.FdmQuantoHelper(handle(0.05).currentLink(), handle(0.01).currentLink(), fx, -0.4, 1.0)
        engine = ql.FdHestonVanillaEngine(references.heston_model(model), helper, 100, 200, 60)
        truth = references.value("put", 100, ql.EuropeanExercise(references.TODAY + 365), engine)
        assert_holds(certain(model | {"quanto": QUANTO}, vanilla(exercise=european()), method=method), truth, 3e-3)

    def test_cash_dividends_under_heston(self, method):
        model, paid = heston(vol_of_vol=0.3), [references.TODAY + 73, references.TODAY + 219]
        dividends = [ql.FixedDividend(3.0, day) for day in paid]
        engine = ql.FdHestonVanillaEngine(references.heston_model(model), dividends, 100, 300, 60)
        exercise = ql.BermudanExercise([references.TODAY + 146, references.TODAY + 365])
        model |= {"dividends": [{"time": 0.6, "amount": 3}, {"time": 0.2, "amount": 3}]}
        result = certain(model, vanilla(exercise={"style": "bermudan", "dates": [0.4, 1]}), method=method)
        assert_holds(result, references.value("put", 100, exercise, engine), 4e-3)

    def test_a_proportional_dividend_under_merton_lowers_the_spot(self, method):
        result = certain(merton(dividends=[{"time": 0.04, "fraction": 0.1}]), vanilla(), method=method)
        assert_holds(result, references.bermudan("put", 90, 100, 0.15, 0.05, times(), jumps=(0.1, -0.9, 0.45)))

    def test_a_spread_discounts_and_leaves_the_drift(self, method):
        result = spread(black_scholes(), vanilla(), 0.03, method=method)
        assert_holds(result, references.bermudan("put", 100, 100, 0.2, 0.08, times(), 0.03))

    def test_an_american_with_a_spread(self, method):
        result = spread(black_scholes(), vanilla(exercise=american()), 0.03, method=method)
        assert_holds(result, references.american("put", 100, 100, 0.2, 0.08, 365, 0.03))

    @pytest.mark.parametrize(
        "model", [black_scholes(), heston(), merton(), mean_reverting(), hull_white(), surfaces.Displaced().model()]
    )
    def test_lagged_flows_take_the_spread_and_a_scripts_discount_does_not(self, method, model):
        events = [{"at": [0.5], "pay": "100", "paid_at": [1]}]
        result = spread(model, script("100 * discount(2)", european(0.5), events=events), method=method)
        assert_holds(result, 100 * np.exp(-model["rate"] - 0.03) + 100 * np.exp(-2 * model["rate"] - 0.005))


def test_an_american_quanto_by_the_default_method():
    result = certain(black_scholes(quanto=QUANTO), vanilla(exercise=american()), method="auto")
    assert_holds(result, references.american("put", 100, 100, 0.2, 0.05, 365, 0.04 - 0.4 * 0.2 * 0.12))


def test_an_american_with_a_spread_by_the_default_method():
    result = spread(black_scholes(), vanilla(exercise=american()), 0.03)
    assert_holds(result, references.american("put", 100, 100, 0.2, 0.08, 365, 0.03))


def test_a_spread_is_all_the_discounting_that_a_perpetual_needs():
    result = spread(black_scholes(rate=0.0), vanilla(exercise=perpetual(0.5)), 0.1, relative_tolerance=3e-3)
    assert_holds(result, references.perpetual_put(100, 100, 0.2, 0.1, 0.5, 0.1), 1e-3)
    with pytest.raises(stopwise.InvalidRequest, match="/discount_spread"):
        spread(black_scholes(), vanilla(exercise=perpetual()))


def test_bad_terms_are_refused():
    assert "/model/quanto/0/asset" in refusal(black_scholes(quanto=[QUANTO[0] | {"asset": 1}]), vanilla())
    assert "/model/quanto/1/asset" in refusal(black_scholes(quanto=QUANTO * 2), vanilla())
    assert "/model/quanto" in refusal(heston(quanto=QUANTO), vanilla(exercise=perpetual()))
    assert "/model/dividends" in refusal(merton(dividends=[{"time": 1, "amount": 1}]), vanilla(exercise=perpetual()))
    with pytest.raises(stopwise.InvalidRequest, match="/discount_spread"):
        spread(black_scholes(), vanilla(exercise=bermudan(100, 2)), 4.0)
