"""Curves from par quotes against QuantLib's bootstrap, and their risk against prices at moved quotes."""

from datetime import date

import numpy as np
import pytest
import QuantLib as ql

import stopwise
from stopwise.market.clock import Clock
from stopwise.market.curves import rate_curve
from stopwise.spec import InvalidRequest, ParCurve

SWAPS = {"1W": 0.0405, "1M": 0.04, "6M": 0.038, "1Y": 0.037, "18M": 0.0365, "2Y": 0.036, "5Y": 0.037, "10Y": 0.039}
SWAPS["30Y"] = 0.041
TERM = {"6M": 0.041, "1Y": 0.04, "2Y": 0.039, "5Y": 0.04, "10Y": 0.0415, "30Y": 0.043}
OVERNIGHT = {"SOFR": (ql.Sofr, 2, 2), "ESTR": (ql.Estr, 2, 1), "SONIA": (ql.Sonia, 0, 0)}
DAYS = [date(2027, 1, 4), date(2027, 2, 24), date(2027, 4, 30), date(2027, 7, 3), date(2028, 2, 29), date(2027, 12, 23)]
"""With starts on a month's last business day, a Saturday before a holiday, a leap day, and Christmas."""
SOFR = {"index": "SOFR", "swaps": SWAPS}


@pytest.fixture(autouse=True)
def _keep_quantlibs_date():
    today = ql.Settings.instance().evaluationDate
    yield
    ql.Settings.instance().evaluationDate = today


def bootstrap(today, helpers):
    return ql.PiecewiseLogLinearDiscount(ql.Date.from_date(today), helpers, ql.Actual365Fixed())


def overnight(index, today, swaps):
    ql.Settings.instance().evaluationDate = ql.Date.from_date(today)
    kind, spot_lag, payment_lag = OVERNIGHT[index]
    terms = {"paymentLag": payment_lag, "telescopicValueDates": True}
    return bootstrap(
        today, [ql.OISRateHelper(spot_lag, ql.Period(x), rate, kind(), **terms) for x, rate in swaps.items()]
    )


def assert_same(ours, theirs):
    assert ours.times == pytest.approx(theirs.times(), abs=1e-12)
    assert np.exp(-np.array(ours.totals)) == pytest.approx(theirs.data(), abs=1e-10)


@pytest.mark.parametrize("today", DAYS, ids=str)
@pytest.mark.parametrize("index", OVERNIGHT)
@pytest.mark.parametrize("level", [0, -0.045])
def test_an_overnight_curve_is_quantlibs(index, today, level):
    swaps = {tenor: rate + level for tenor, rate in SWAPS.items()}
    ours = rate_curve(ParCurve(index=index, swaps=swaps), Clock(today, "ACT/365F"), "")
    assert_same(ours, overnight(index, today, swaps))


@pytest.mark.parametrize("today", DAYS[:3] + DAYS[4:], ids=str)
@pytest.mark.parametrize("months", [3, 6])
@pytest.mark.parametrize("discounted", [True, False])
def test_a_projection_curve_is_quantlibs(months, today, discounted):
    clock, index = Clock(today, "ACT/365F"), ql.Euribor(ql.Period(months, ql.Months))
    estr = overnight("ESTR", today, SWAPS)
    estr.enableExtrapolation()
    fixed = ql.TARGET(), ql.Annual, ql.ModifiedFollowing, ql.Thirty360(ql.Thirty360.BondBasis)
    more = ql.QuoteHandle(), ql.Period(0, ql.Days), ql.YieldTermStructureHandle(*[estr] * discounted)
    helpers = [ql.SwapRateHelper(rate, ql.Period(x), *fixed, index, *more) for x, rate in TERM.items() if x != "6M"]
    theirs = bootstrap(today, [ql.DepositRateHelper(TERM["6M"], ql.Euribor6M()), *helpers])
    discounting = rate_curve(ParCurve(index="ESTR", swaps=SWAPS), clock, "") if discounted else None
    ours = rate_curve(ParCurve(index=f"EURIBOR{months}M", swaps=TERM), clock, "", discounting)
    # QuantLib projects a period to the index's own end, which can be a day or two off the period's.
    times = ours.times[1:]
    assert np.exp(-ours.at(np.array(times))) == pytest.approx([theirs.discount(x, True) for x in times], abs=1e-8)


def priced(model, contract, **more):
    return stopwise.price({"model": model, "contract": contract, "valuation_date": "2027-01-04"} | more)


def moved(curve, size, tenors):
    return curve | {"swaps": {x: rate + size * (x in tenors) for x, rate in curve["swaps"].items()}}


def slope(model, field, tenors, contract):
    up, down = (
        priced(model | {field: moved(model[field], size, tenors)}, contract, solver={"tolerance": 1e-5}).price
        for size in (1e-4, -1e-4)
    )
    return (up - down) / 2e-4


PUT = {"type": "vanilla", "right": "put", "strike": 100, "exercise": {"style": "european", "expiry": "3Y"}}
STOCK = {"type": "black_scholes", "spot": 100, "volatility": 0.2, "rate": SOFR}
RATES = {"type": "hull_white", "mean_reversion": 0.03, "volatility": 0.01, "rate": SOFR}
BOND = {"type": "callable_bond", "coupon_rate": 0.04, "schedule": ["0D", "1Y", "2Y", "3Y"], "settlement_days": 30}


@pytest.mark.parametrize(
    ("model", "contract", "method"), [(STOCK, PUT, "auto"), (STOCK, PUT, "regression"), (RATES, BOND, "auto")]
)
def test_risk_is_by_quote_in_order_of_tenor(model, contract, method):
    shuffled = model | {"rate": SOFR | {"swaps": dict(reversed(SWAPS.items()))}}
    greeks = priced(shuffled, contract, outputs=["greeks"], solver={"method": method}).greeks
    assert [bucket.time for bucket in greeks.curve[3:]] == [1, 1.5, 2, 5, 10, 30]
    for bucket, tenor in zip(greeks.curve, SWAPS, strict=True):
        assert bucket.value == pytest.approx(slope(model, "rate", [tenor], contract), abs=4 * bucket.std_error + 0.01)
    alone = priced(model, contract, outputs=["greeks"], greeks={"only": ["rho"]}, solver={"method": method}).greeks
    for rho in (greeks.rho, alone.rho):
        assert rho.value == pytest.approx(slope(model, "rate", SWAPS, contract), abs=4 * rho.std_error + 0.01)


def test_a_swaption_on_two_curves_has_risk_by_the_quotes_of_both():
    model = RATES | {"rate": SOFR | {"index": "ESTR"}, "forward_rate": {"index": "EURIBOR6M", "swaps": TERM}}
    swap = {
        "side": "payer",
        "notional": 100,
        "fixed_rate": 0.03,
        "schedule": {"start": "2Y", "end": "7Y", "every": "1Y"},
    }
    contract = swap | {"type": "swaption", "exercise": {"style": "european", "expiry": "2Y"}}
    greeks = priced(model, contract, outputs=["greeks"], solver={"tolerance": 1e-4}).greeks
    assert greeks.curve[6].value == pytest.approx(slope(model, "rate", ["5Y"], contract), abs=0.05)
    assert greeks.forward_curve[4].value == pytest.approx(slope(model, "forward_rate", ["10Y"], contract), abs=0.2)


@pytest.mark.parametrize(
    ("curve", "pointer"),
    [
        ({"swaps": {"12M": 0.04, "1Y": 0.04}}, "/model/rate/swaps/1Y"),
        ({"swaps": {"1Y": 4.0}}, "/model/rate/swaps/1Y"),
        ({"swaps": {"1Y": 0.01, "10Y": 0.01, "11Y": 0.5}}, "/model/rate/swaps"),
        ({"swaps": {"90Y": 0.04}}, "/model/rate/swaps"),
        ({"index": "LIBOR"}, "/model/rate/index"),
    ],
)
def test_bad_quotes_are_named(curve, pointer):
    with pytest.raises(InvalidRequest) as refusal:
        priced(STOCK | {"rate": SOFR | curve}, PUT)
    assert refusal.value.errors[0].pointer == pointer


def test_par_quotes_need_a_valuation_date():
    with pytest.raises(InvalidRequest, match="needs a valuation_date"):
        priced(STOCK, PUT, valuation_date=None)
