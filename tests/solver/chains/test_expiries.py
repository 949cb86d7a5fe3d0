"""The options of one expiry share an integral, or a grid."""

import numpy as np
import pytest

import stopwise
from stopwise.chains import pricing
from stopwise.methods.vanilla.options import GREEKS
from stopwise.spec.display import named_greeks
from tests import references
from tests.solver.deals import american, european, heston, merton, vanilla

STRIKES, SPOTS = np.array([85, 92, 100, 104, 115.0]), np.array([100, 100, 103, 97, 100.0])
HESTON = heston(dividend_yield=0.01)


@pytest.fixture
def together(monkeypatch):
    """A chain in which no option is priced alone."""
    monkeypatch.setattr(pricing, "price_alone", lambda *_: None)

    def chain(model, right, **more):
        options = {"right": right, "strike": STRIKES, "spot": SPOTS, "expiry": 146 / 365}
        return stopwise.price_chain({"model": model, "options": options, **more})

    return chain


@pytest.mark.parametrize("method", ["analytic", "grid"])
@pytest.mark.parametrize("right", ["call", "put"])
def test_europeans_under_heston_hold_quantlibs_prices_and_their_differences(together, right, method):
    found = together(HESTON, right, style="european", outputs=["greeks"], solver={"method": method})
    assert found.method == [method] * 5
    for row, (strike, spot) in enumerate(zip(STRIKES, SPOTS, strict=True)):

        def exact(move=0.0, days=0, strike=strike, spot=spot, **changes):
            return references.heston_european(right, strike, 146 - days, HESTON | {"spot": spot + move} | changes)

        assert found.low[row] <= exact() <= found.high[row]
        differences = {
            "delta": (exact(0.05) - exact(-0.05)) / 0.1,
            "gamma": (exact(0.05) - 2 * exact() + exact(-0.05)) / 0.05**2,
            "vega": (exact(v0=0.2001**2) - exact(v0=0.1999**2)) / 0.0002,
            "rho": (exact(rate=0.0501) - exact(rate=0.0499)) / 0.0002,
            "theta": (exact(days=1) - exact(days=-1)) * 365 / 2,
        }
        for name, slope in differences.items():
            error = getattr(found, name + "_std_error")[row] + 1e-4 * abs(slope)
            assert getattr(found, name)[row] == pytest.approx(slope, abs=error)


def test_americans_on_one_grid_agree_with_each_alone(together):
    model = merton(jump_mean=-0.2, dividends=[{"time": 0.2, "fraction": 0.01}, {"time": 0.7, "amount": 1}])
    found = together(model, "put", outputs=["greeks"])
    assert found.converged == [True] * 5
    for row, (strike, spot) in enumerate(zip(STRIKES, SPOTS, strict=True)):
        contract = vanilla("put", strike, american(146 / 365))
        alone = stopwise.price({"model": model | {"spot": spot}, "contract": contract, "outputs": ["greeks"]})
        assert max(found.low[row], alone.interval.low) <= min(found.high[row], alone.interval.high)
        greeks = dict(named_greeks(alone.greeks))
        for name in GREEKS:
            error = getattr(found, name + "_std_error")[row] + greeks[name].std_error
            assert getattr(found, name)[row] == pytest.approx(greeks[name].value, abs=error + 1e-9)


def test_a_cash_dividend_does_not_scale_with_the_strike_so_no_grid_is_shared(together):
    assert together(HESTON | {"dividends": [{"time": 0.2, "amount": 2}]}, "put").price == [None] * 5


def test_the_integrals_risk_by_pillar_adds_up_to_rho():
    model = heston(vol_of_vol=2, rate={"times": [0.3, 1, 3], "values": [0.02, 0.04, 0.05]})
    found = stopwise.price({"model": model, "contract": vanilla("call", 110, european(2)), "outputs": ["greeks"]})
    assert (found.solver.method, found.warnings) == ("analytic", [])
    rho = 2 * (100 * found.greeks.delta[0].value - found.price)
    assert [each.value for each in found.greeks.curve] == pytest.approx([0, rho / 4, 3 * rho / 4], abs=1e-4)


def test_theta_vanishes_at_the_exercise_boundary():
    """The grids' limit lies a hair above the payoff here, though the finest grid exercises."""
    paid = [{"time": 0.22883, "fraction": 0.01}, {"time": 0.72883, "fraction": 0.01}]
    model = heston(rate=0.011, dividend_yield=0.024, v0=0.09, theta=0.09, vol_of_vol=0.28, rho=-0.26, dividends=paid)
    options = {"right": "call", "strike": np.linspace(44, 54, 21), "expiry": 1.2}
    found = stopwise.price_chain({"model": model, "options": options, "outputs": ["greeks"]})
    assert np.all(np.array(found.theta) <= found.theta_std_error)
