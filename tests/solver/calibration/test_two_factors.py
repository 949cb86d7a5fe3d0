"""Two factors from QuantLib's G2 prices, and one from a matrix."""

import numpy as np
import pytest
import QuantLib as ql

import stopwise
from stopwise.spec import InvalidRequest
from tests import references

RATE, REVERSIONS, VOLATILITIES, CORRELATION = 0.035, [0.04, 0.6], [0.012, 0.009], -0.75
MARKET = {"type": "hull_white", "rate": RATE}
MATRIX = {"expiries": ["1Y", "5Y"], "tenors": ["1Y", "2Y", "5Y", "10Y"]}
MATRIX["normal_volatility"] = [[0.0088, 0.0094, 0.0098, 0.0093], [0.0095, 0.0095, 0.0093, 0.0087]]


def g2_quote(expiry, length, strike):
    """A payer's price, with years of 365 days."""
    curve, basis, calendar = references.flat(RATE), ql.Actual365Fixed(), ql.NullCalendar()
    days = ql.Schedule([references.TODAY + 365 * year for year in range(expiry, expiry + length + 1)])
    index = ql.IborIndex(
        "year", ql.Period(365, ql.Days), 0, ql.EURCurrency(), calendar, ql.Unadjusted, False, basis, curve
    )
    option = ql.Swaption(
        ql.VanillaSwap(ql.Swap.Payer, 1, days, strike, basis, days, index, 0, basis), ql.EuropeanExercise(days[0])
    )
    model = ql.G2(curve, REVERSIONS[1], VOLATILITIES[1], REVERSIONS[0], VOLATILITIES[0], CORRELATION)
    option.setPricingEngine(ql.G2SwaptionEngine(model, 8, 200))
    schedule = list(range(expiry, expiry + length + 1))
    return {"expiry": expiry, "schedule": schedule, "strike": strike, "price": option.NPV(), "side": "payer"}


@pytest.mark.parametrize("known", [{"mean_reversion": REVERSIONS}, {"factors": 2}])
def test_quantlibs_prices_give_back_its_parameters(known):
    quotes = [g2_quote(x, n, 0.03 + 0.002 * n) for x in (1, 3, 7) for n in (1, 2, 5, 10)]
    result = stopwise.calibrate({"model": MARKET | known, "swaptions": quotes, "tolerance": 1e-7})
    assert result.converged
    assert result.model.mean_reversion == pytest.approx(REVERSIONS, abs=1e-3)
    assert result.model.correlation == pytest.approx(CORRELATION, abs=2e-3)
    steps = np.transpose([each.values for each in result.model.volatility])
    assert steps == pytest.approx(np.tile(VOLATILITIES, (3, 1)), abs=3e-5)


def test_two_factors_fit_a_hump_that_one_cannot_and_the_model_reprices_its_fit():
    one, two = (stopwise.calibrate({"model": MARKET | {"factors": n}, "swaptions": MATRIX}) for n in (1, 2))
    assert two.root_mean_square_error < one.root_mean_square_error / 3
    fit = two.quotes[6]
    assert (fit.pointer, fit.expiry, fit.quoted) == ("/swaptions/normal_volatility/1/2", 5, pytest.approx(0.0093))
    swap = {"side": "payer", "notional": 100, "fixed_rate": fit.strike, "schedule": [5, 6, 7, 8, 9, 10]}
    contract = swap | {"type": "swaption", "exercise": {"style": "european", "expiry": 5}}
    interval = stopwise.price({"model": two.model, "contract": contract}).interval
    expected = 100 * np.exp(-RATE * np.arange(6, 11)).sum() * fit.fitted * np.sqrt(5 / (2 * np.pi))
    assert interval.low <= expected <= interval.high


@pytest.mark.parametrize(
    ("known", "swaptions", "pointer"),
    [
        ({"factors": 2, "mean_reversion": 0.03}, MATRIX, "/model/mean_reversion"),
        ({"factors": 2}, [{"expiry": 1, "schedule": [1, 2], "normal_volatility": 0.01}], "/swaptions"),
    ],
)
def test_what_cannot_tell_two_factors_is_refused(known, swaptions, pointer):
    with pytest.raises(InvalidRequest) as refusal:
        stopwise.calibrate({"model": MARKET | known, "swaptions": swaptions})
    assert refusal.value.errors[0].pointer == pointer
