"""Quotes that are in the wrong unit, or too sparse for the contract."""

import numpy as np
import pytest

import stopwise
from stopwise.problem.deal import Deal
from tests.solver.deals import black_scholes, european, hull_white, script, swaption, vanilla
from tests.surfaces import ssvi_surface

QUOTE = {"expiry": 1, "schedule": [1, 2, 3, 4, 5, 6], "normal_volatility": 0.18}
DENSE, GAPPED, NARROW = range(50, 150, 10), [40, 55, 90, 100, 110, 130], [90, 100, 110]
KNOCK_OUT = vanilla(exercise=european()) | {"barrier": {"kind": "down_and_out", "level": 70}}
NOTE = {"type": "callable_note", "coupon": 0.02, "coupon_dates": [0.5, 1], "knock_in_barrier": 0.7}


def warnings(model, contract):
    return " ".join(Deal.of(stopwise.Request(model=model, contract=contract)).warnings)


def skewed(strikes):
    return black_scholes(type="local_volatility", volatility=ssvi_surface([0.5, 1], list(strikes), [102.5, 105]))


def test_a_lognormal_quote_is_refused_as_a_normal_one_unless_it_is_meant():
    request = {"model": hull_white(volatility=None, swaptions=[QUOTE]), "contract": swaption()}
    with pytest.raises(stopwise.InvalidRequest, match=r"/model/swaptions/0: .*1,800 basis points.*high_volatility"):
        stopwise.price(request)
    with pytest.raises(stopwise.InvalidRequest, match=r"/swaptions/0: .*lognormal"):
        stopwise.calibrate({"model": {"type": "hull_white", "rate": 0.04, "mean_reversion": 0}, "swaptions": [QUOTE]})
    meant = hull_white(volatility=None, swaptions=[QUOTE | {"normal_volatility": 0.06, "high_volatility": True}])
    assert stopwise.price(request | {"model": meant}).converged


def test_a_volatility_in_points_is_warned_of():
    assert "For 9.4%, write 0.094" in warnings(black_scholes(volatility=9.4), vanilla())
    assert "2,000 basis points" in warnings(hull_white(volatility=0.2), swaption())
    assert not warnings(black_scholes(volatility=2), vanilla())


@pytest.mark.parametrize(
    "contract",
    [
        KNOCK_OUT,
        KNOCK_OUT | {"barrier": KNOCK_OUT["barrier"] | {"dates": [0.5, 1]}},
        NOTE,
        NOTE | {"continuous_knock_in": True},
        NOTE | {"knock_in_barrier": 0, "coupon_barrier": 0.7},
        script("0.7 * S0 > S", european()),
    ],
)
def test_a_barrier_where_no_strike_is_quoted_is_warned_of(contract):
    assert "the barrier at 70 lies in a wide gap between the strikes 55 and 90" in warnings(skewed(GAPPED), contract)
    assert "the barrier at 70 lies beyond the outermost strike, 90" in warnings(skewed(NARROW), contract)
    assert not warnings(skewed(DENSE), contract)


def test_the_asset_with_the_gap_is_named():
    surfaces = [skewed(strikes)["volatility"] for strikes in (DENSE, GAPPED)]
    said = warnings(skewed(DENSE) | {"spot": [100, 100], "volatility": surfaces}, NOTE)
    assert ("/model/volatility/0" in said, "/model/volatility/1" in said) == (False, True)


@pytest.mark.parametrize(("deviations", "warned"), [(0.5, False), (2, True)])
def test_the_gaps_that_are_warned_of_are_those_that_move_the_price_by_a_percent(deviations, warned):
    def priced(width):
        low, high = 80 * np.exp(0.24 * width * np.array([-0.15, 0.85]))
        strikes = [low, high, *(strike for strike in range(30, 160, 5) if not 0.97 * low < strike < 1.03 * high)]
        contract = KNOCK_OUT | {"barrier": {"kind": "down_and_out", "level": 80}}
        return stopwise.price({"model": skewed(sorted(strikes)), "contract": contract})

    sparse = priced(deviations)
    assert (abs(sparse.price / priced(0.1).price - 1) > 0.01) == any("wide gap" in x for x in sparse.warnings) == warned
