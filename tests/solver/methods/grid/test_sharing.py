"""A grid's dates and shifted markets share tables. None may be shared where anything that it is made from differs."""

import pytest

from stopwise.methods.grid.events import dates
from stopwise.methods.grid.layout import lattice, layout
from stopwise.methods.grid.outputs import greeks
from tests.solver.deals import american, bermudan, black_scholes, price, script

RATES = {"times": [0.3, 0.7, 1.5, 3, 8], "values": [0.02, 0.03, 0.03, 0.04, 0.045]}
MARKET = black_scholes(rate=RATES, dividends=[{"time": 0.3, "amount": 2}, {"time": 0.7, "amount": 3}])
PUT, DATES = "max(100 - S, 0)", bermudan(1, 6)
STORE = {"volume": {"min": -1, "max": 1}, "stock": {"min": 0, "max": 3}}
CONTRACTS = {
    "a timed payoff": script("max(100 + 10 * t - S, 0)", DATES),
    "a payoff that steps in time": script("max(100 + 10 * (t > 0.5) - S, 0)", american()),
    "a bond that outlives the contract": script("max(120 * discount(5) - S, 0)", DATES),
    "a timed running reward": script(PUT, DATES, running="t"),
    "a timed event": script(PUT, DATES, events=[{"at": DATES["dates"], "pay": "t * (S > 100)"}]),
    "payment lags": script(PUT, DATES, events=[{"at": [0.5, 0.9], "pay": "S / 10", "paid_at": [2, 4]}]),
    "an exit that pays a bond": script(PUT, american(), exit={"intensity": 0.2, "pay": "20 * discount(4)"}),
    "a timed withdrawal": script("-S", DATES, inventory=STORE | {"withdrawal_payoff": "1.2 * S * discount(2)"}),
    "a timed penalty": script(
        "100 - S", DATES, inventory=STORE | {"final": {"min": 2, "shortfall_penalty": "S * discount(4) / 10"}}
    ),
}


def figures(contract):
    result = price(MARKET, contract, ["greeks"], method="grid")
    found = result.greeks
    return [result.price, *(each.value for each in (*found.delta, *found.vega, found.rho, found.theta, *found.curve))]


@pytest.mark.parametrize("name", CONTRACTS)
def test_sharing_nothing_gives_the_same_price_and_greeks(name, monkeypatch):
    shared, build = figures(CONTRACTS[name]), lattice.Lattice.__init__
    monkeypatch.setattr(lattice.Lattice, "__init__", lambda self, *given: build(self, *given[:3]))
    monkeypatch.setattr(layout, "effects", lambda *_: lambda instant: object())
    monkeypatch.setattr(dates.Dates, "_together", False)
    monkeypatch.setattr(greeks.GridGreeks, "_is_unread", lambda *_: False)
    assert figures(CONTRACTS[name]) == pytest.approx(shared, rel=1e-5, abs=1e-5)
