"""Swaps and forwards: by formula, against QuantLib, and as scripts on the general methods."""

from math import exp

import pytest
import QuantLib as ql

import stopwise

CURVE = {"times": [1, 3, 8], "values": [0.02, 0.03, 0.035]}
RATES = {"type": "hull_white", "rate": CURVE, "mean_reversion": 0.05, "volatility": 0.01}
PROJECTED = RATES | {"forward_rate": {"times": [2, 8], "values": [0.03, 0.04]}}
SHARE = {"type": "black_scholes", "spot": 100, "volatility": 0.3, "rate": CURVE, "dividend_yield": 0.01}
FORWARD = {"type": "forward", "strike": 105, "expiry": 2}


def swap(start=-0.25, **floating):
    return {
        "type": "swap",
        "side": "receiver",
        "notional": [1e6, 1e6, 5e5],
        "fixed_rate": 0.03,
        "schedule": [start + year for year in range(4)],
        "floating": {"schedule": {"start": start, "end": start + 3, "count": 6}, "spread": 0.001, **floating},
    }


def test_a_seasoned_swap_on_two_curves_is_quantlibs():
    today, count = ql.Date(15, 3, 2027), ql.Actual365Fixed()
    ql.Settings.instance().evaluationDate = today
    discount, projection = (ql.YieldTermStructureHandle(ql.FlatForward(today, x, count)) for x in (0.03, 0.036))
    calendar, none = ql.NullCalendar(), ql.Unadjusted
    index = ql.IborIndex(
        "seasoned", ql.Period("6M"), 0, ql.EURCurrency(), calendar, none, False, ql.Actual360(), projection
    )
    index.addFixing(ql.Date(10, 1, 2027), 0.041, True)
    fixed, floating = (
        ql.MakeSchedule(ql.Date(10, 7, 2025), ql.Date(10, 7, 2032), ql.Period(every)) for every in ("1Y", "6M")
    )
    thirty = ql.Thirty360(ql.Thirty360.BondBasis)
    theirs = ql.VanillaSwap(ql.Swap.Payer, 1e6, fixed, 0.033, thirty, floating, index, 0.002, ql.Actual360())
    theirs.setPricingEngine(ql.DiscountingSwapEngine(discount))
    dates = {"start": "2025-07-10", "end": "2032-07-10"}
    leg = {"schedule": dates | {"every": "6M"}, "day_count": "ACT/360", "spread": 0.002, "fixing": 0.041}
    terms = {"side": "payer", "notional": 1e6, "fixed_rate": 0.033, "day_count": "30/360", "floating": leg}
    ours = stopwise.price(
        {
            "model": RATES | {"rate": 0.03, "forward_rate": 0.036},
            "contract": {"type": "swap", "schedule": dates | {"every": "1Y"}, **terms},
            "valuation_date": "2027-03-15",
        }
    )
    assert (ours.solver.method, ours.warnings) == ("analytic", [])
    assert ours.price == pytest.approx(theirs.NPV(), abs=1e-6)


@pytest.mark.parametrize("method", ["grid", "regression"])
@pytest.mark.parametrize(
    ("model", "contract"),
    [(PROJECTED, swap(fixing=0.025)), (RATES, swap(0)), (RATES, swap(0.5)), (SHARE, FORWARD)],
    ids=["seasoned", "starts today", "starts later", "forward"],
)
def test_the_script_is_worth_the_formula(model, contract, method):
    request = {"model": model, "contract": contract, "discount_spread": 0.01}
    exact, found = stopwise.price(request), stopwise.price(request | {"solver": {"method": method}})
    assert exact.solver.method == "analytic"
    assert abs(found.price - exact.price) <= 2 * found.interval.half_width + 1e-9 * abs(exact.price)


@pytest.mark.parametrize(
    ("model", "contract"),
    [
        (PROJECTED, swap(fixing=0.025)),
        (SHARE | {"quanto": [{"rate": 0.05, "fx_volatility": 0.1, "correlation": -0.5}]}, FORWARD),
    ],
    ids=["swap", "quanto forward"],
)
def test_the_formulas_greeks_are_the_grids(model, contract):
    request = {"model": model, "contract": contract, "outputs": ["greeks"]}
    exact, grid = (stopwise.price(request | {"solver": {"method": x}}).greeks for x in ("analytic", "grid"))
    for (name, ours), (_, theirs) in zip(exact, grid, strict=True):
        pairs = zip(ours, theirs, strict=True) if isinstance(ours, list) else [(ours, theirs)]
        for one, other in pairs:
            assert abs(one.value - other.value) <= 4 * (one.std_error + other.std_error) + 1e-9, name


def test_a_cash_dividend_takes_a_forward_to_the_grid():
    model = SHARE | {"rate": 0.03, "dividend_yield": 0, "dividends": [{"time": 1, "amount": 2}]}
    found = stopwise.price({"model": model, "contract": FORWARD})
    assert found.solver.method == "grid"
    assert found.interval.low <= 100 - 2 * exp(-0.03) - 105 * exp(-0.06) <= found.interval.high


@pytest.mark.parametrize(("model", "contract"), [(RATES, swap(-3)), (SHARE, FORWARD | {"expiry": -1})])
def test_what_has_ended_is_worth_nothing(model, contract):
    assert stopwise.price({"model": model, "contract": contract, "outputs": ["greeks"]}).price == 0


@pytest.mark.parametrize(
    ("model", "contract", "pointer"),
    [
        (RATES, swap(), "/contract/floating/fixing"),
        (RATES, swap(0.5, fixing=0.02), "/contract/floating/fixing"),
        (SHARE, swap(0.5), "/contract/type"),
        (RATES, FORWARD, "/contract/type"),
    ],
)
def test_refusals(model, contract, pointer):
    with pytest.raises(stopwise.InvalidRequest) as raised:
        stopwise.price({"model": model, "contract": contract})
    assert raised.value.errors[0].pointer == pointer
