"""Markets as a desk has them: a pair with no volatility, a commodity's curve, and a swaption cube."""

from math import exp

import pytest

import stopwise
from tests.portfolios import option, request, trade

FORWARD = {"type": "forward", "strike": 0.9, "expiry": 2}
SWAP = {"side": "payer", "notional": 100, "fixed_rate": 0.03, "schedule": [1, 2, 3, 4]}
SWAPTION = SWAP | {"type": "swaption", "exercise": {"style": "bermudan", "dates": [1, 2]}}


def test_a_forward_on_a_pair_needs_no_volatility_and_an_option_does():
    market = {"currencies": {"EUR": {"rate": 0.02}, "USD": {"rate": 0.04, "fx": {"spot": 0.92}}}}
    trades = trade(FORWARD, "USDEUR"), trade(option(), "USDEUR"), trade(FORWARD, "USDEUR", currency="USD")
    scenarios = [{"id": "up", "spot": {"USDEUR": 0.1}}]
    found = stopwise.price_portfolio(request(*trades, market=market, scenarios=scenarios, outputs=["greeks"]))
    assert found.total.value == pytest.approx(0.92 * exp(-0.08) - 0.9 * exp(-0.04))
    assert found.risk.delta["USDEUR"].value == pytest.approx(exp(-0.08))
    assert found.risk.rho["USD"].value == pytest.approx(-2 * 0.92 * exp(-0.08), rel=1e-5)
    assert found.trades[0].pnl == pytest.approx([0.092 * exp(-0.08)])
    assert all("USD/fx/volatility" in each.error.detail for each in found.trades[1:])


@pytest.mark.parametrize("greeks", [None, {"only": ["delta"]}])
def test_a_forward_curve_has_a_delta(greeks):
    gas = {
        "type": "forward_curve",
        "forwards": {"times": [0, 1], "values": [30, 35]},
        "reversion": 2,
        "volatility": 0.5,
    }
    market = {"currencies": {"EUR": {"rate": 0.03}}, "assets": {"GAS": gas}}
    found = stopwise.price_portfolio(request(trade(FORWARD, "GAS"), market=market, outputs=["greeks"], greeks=greeks))
    assert found.risk.delta["GAS"].value == pytest.approx(exp(-0.06), rel=1e-3)


@pytest.mark.parametrize("move", [[0.001, 0.002, 0.004], {"times": [1, 5], "values": [0.001, 0.005]}])
def test_a_scenario_moves_a_cube_by_expiry(move):
    def priced(volatilities, **more):
        cube = {"expiries": [1, 2, 4], "tenors": [1, 5], "normal_volatility": [[x, x + 0.001] for x in volatilities]}
        market = {"currencies": {"EUR": {"rate": 0.03, "mean_reversion": 0.03, "swaptions": cube}}}
        return stopwise.price_portfolio(request(trade(SWAPTION), market=market, **more)).trades[0]

    today = priced([0.008] * 3, scenarios=[{"id": "steeper", "volatility": {"EUR": move}}])
    assert today.value + today.pnl[0] == pytest.approx(priced([0.009, 0.01, 0.012]).value, rel=1e-3)


def test_a_bond_is_not_warned_of_the_curve_that_swaps_read():
    market = {"currencies": {"EUR": {"rate": 0.03, "forward_rate": 0.035}}}
    bond = {"type": "callable_bond", "coupon_rate": 0.04, "schedule": [0, 1, 2]}
    assert stopwise.price_portfolio(request(trade(bond), market=market)).trades[0].warnings == []
