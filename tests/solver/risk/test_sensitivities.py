"""Risk by name, against derivatives of closed forms."""

from math import exp, log, sqrt

import numpy as np
import pytest
from scipy.special import ndtr

import stopwise
from tests.portfolios import MARKET, option, request, trade
from tests.references import black_scholes

EXCHANGE = {"type": "basket", "aggregate": "sum", "weights": [1, -1], "right": "put", "strike": 0}
TODAY = {
    ("delta", "ACME"): 80,
    ("delta", "BOLT"): 100,
    ("delta", "USDEUR"): 0.92,
    ("vega", "ACME"): 0.3,
    ("vega", "BOLT"): 0.25,
    ("vega", "USDEUR"): 0.1,
    ("rho", "EUR"): 0.025,
    ("rho", "USD"): 0.04,
    ("dividend", "ACME"): 0.01,
    ("dividend", "BOLT"): 0.02,
    ("correlation", "ACME", "BOLT"): 0.5,
    ("correlation", "ACME", "USDEUR"): -0.4,
    ("theta",): 0.0,
}
BOOK = [
    trade(option(), "ACME", quantity=-300),
    trade(option(right="call"), "ACME", currency="EUR", quantity=200),
    trade(option(strike=0.95), "USDEUR", quantity=1e4),
    trade(option(strike=0.95), "USDEUR", currency="USD", quantity=-3e3),
    trade(EXCHANGE | {"exercise": {"style": "european", "expiry": 1}}, "ACME", "BOLT", currency="EUR", quantity=50),
]


def book_value(inputs):
    """Black's formula, with Margrabe's for the exchange."""
    acme, bolt, fx, v_acme, v_bolt, v_fx, eur, usd, q_acme, q_bolt, rho, rho_fx, passed = inputs
    years, quanto_yield = 1 - passed, q_acme + eur - usd + rho_fx * v_acme * v_fx
    given, got = acme * exp(-quanto_yield * years), bolt * exp(-q_bolt * years)
    deviation = sqrt((v_acme**2 + v_bolt**2 - 2 * rho * v_acme * v_bolt) * years)
    d = log(got / given) / deviation + deviation / 2
    return (
        -300 * fx * black_scholes("put", acme, 85, v_acme, usd, years, q_acme)
        + 200 * black_scholes("call", acme, 85, v_acme, eur, years, quanto_yield)
        + 1e4 * black_scholes("put", fx, 0.95, v_fx, eur, years, usd)
        - 3e3 * fx * black_scholes("put", fx, 0.95, v_fx, usd, years, 2 * usd - eur - v_fx**2)
        + 50 * (got * ndtr(d) - given * ndtr(d - deviation))
    )


def derivative(*keys, function=book_value):
    if not keys:
        return function(np.array(list(TODAY.values())))
    step = 1e-4 * (TODAY[keys[0]] or 1) * np.array([key == keys[0] for key in TODAY])
    return derivative(*keys[1:], function=lambda x: (function(x + step) - function(x - step)) / (2 * step.sum()))


@pytest.fixture(scope="module")
def risk():
    return stopwise.price_portfolio(request(*BOOK, outputs=["greeks"])).risk


def holds(estimate, true, share):
    return abs(estimate.value - true) <= 3 * estimate.std_error + 1e-5 * abs(
        true
    ) and estimate.std_error <= share * abs(true)


@pytest.mark.parametrize("key", TODAY, ids=" ".join)
def test_first_derivatives(risk, key):
    found = getattr(risk, key[0])
    for name in key[1:]:
        found = found[name]
    assert holds(found, derivative(key), 0.03), found


@pytest.mark.parametrize(
    ("first", "second"), [("ACME", "ACME"), ("USDEUR", "USDEUR"), ("ACME", "BOLT"), ("USDEUR", "ACME")]
)
def test_second_derivatives(risk, first, second):
    found = risk.gamma[first] if first == second else risk.cross_gamma[first][second]
    assert holds(found, derivative(("delta", first), ("delta", second)), 0.15), found


def test_groups_add_up_and_only_what_is_asked_for_is_given():
    labelled = [each | {"labels": {"side": "long" if each["quantity"] > 0 else "short"}} for each in BOOK[:4]]
    found = stopwise.price_portfolio(
        request(*labelled, outputs=["greeks"], greeks={"only": ["gamma"]}, group_by="side")
    )
    assert found.risk.model_dump(exclude_defaults=True).keys() == {"gamma"}
    assert found.risk.gamma["USDEUR"].value == pytest.approx(
        sum(x.risk.gamma["USDEUR"].value for x in found.groups.values())
    )


@pytest.mark.parametrize(("tolerance", "met"), [(0.02, True), (1e-5, False)])
def test_a_tolerance_holds_for_what_takes_whole_solves(tolerance, met):
    greeks = {"only": ["dividend"], "relative_tolerance": tolerance}
    found = stopwise.price_portfolio(request(BOOK[0], outputs=["greeks"], greeks=greeks))
    assert (found.converged, not found.trades[0].warnings) == (met, met)


def test_the_buckets_of_a_foreign_curve():
    """At 1.5 years, -ln P is a half of each pillar's rate times its time."""
    curve = {"times": [1, 2, 5], "values": [0.03, 0.04, 0.045]}
    market = MARKET | {"currencies": MARKET["currencies"] | {"USD": MARKET["currencies"]["USD"] | {"rate": curve}}}
    forward = trade({"type": "forward", "strike": 0.9, "expiry": 1.5}, "USDEUR")
    found = stopwise.price_portfolio(request(forward, market=market, outputs=["greeks"])).risk.curve["USD"]
    bond = 0.92 * exp(-(0.03 + 0.08) / 2)
    assert [each.time for each in found] == [1, 2, 5]
    assert [each.value for each in found] == pytest.approx([-bond / 2, -bond, 0], abs=1e-7)


@pytest.mark.parametrize("axis", ["strikes", "moneyness", "forward_moneyness"])
def test_at_sticky_strikes_a_quoted_option_has_blacks_greeks_at_its_own_volatility(axis):
    unit = {"strikes": 1, "moneyness": 100, "forward_moneyness": 100 * exp(0.025)}[axis]
    strikes, smile = [60, 70, 80, 90, 100, 110, 125, 145], [0.34, 0.31, 0.28, 0.255, 0.235, 0.22, 0.205, 0.195]
    surface = {"times": [1], axis: [each / unit for each in strikes], "values": [smile]}
    market = {
        "currencies": {"EUR": {"rate": 0.025}},
        "assets": {"BOLT": {"type": "local_volatility", "spot": 100, "volatility": surface}},
    }
    asked = request(
        trade(option(strike=90), "BOLT"),
        market=market,
        scenarios=[{"id": "down", "spot": {"BOLT": -0.05}}],
        outputs=["greeks"],
        greeks={"only": ["delta", "gamma"]},
    )
    sticky, local = (stopwise.price_portfolio(asked | {"sticky": each}) for each in ("strike", "local_volatility"))
    down, near, at, up = (black_scholes("put", spot, 90, 0.255, 0.025, 1) for spot in (95, 99.99, 100, 100.01))
    assert holds(sticky.risk.delta["BOLT"], (up - near) / 0.02, 0.01)
    assert holds(sticky.risk.gamma["BOLT"], (up - 2 * at + near) / 1e-4, 0.1)
    assert holds(sticky.scenarios[0].pnl, down - at, 0.01)
    assert local.risk.delta["BOLT"].value < sticky.risk.delta["BOLT"].value - 0.03
