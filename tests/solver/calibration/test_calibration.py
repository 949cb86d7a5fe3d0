"""Hull-White from swaptions, and Heston from a surface."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import stopwise
from tests import quantlib_rates
from tests.quantlib_rates import FORWARD_RATE, RATE
from tests.references import TODAY
from tests.solver.deals import european, heston, hull_white, price, swaption

MARKET = {"type": "hull_white", "rate": 0.04, "mean_reversion": 0.05}
EQUITY = {"type": "heston", "spot": 100, "rate": 0.05}
DAYS, DEVIATIONS = [7, 30, 91, 365, 730, 1825], [-2, -1, -0.3, 0, 0.5, 1]


def co_terminals(*volatilities, **terms):
    end = len(volatilities) + 1
    return [
        {"expiry": start, "schedule": list(range(start, end + 1)), "normal_volatility": volatility, **terms}
        for start, volatility in enumerate(volatilities, 1)
    ]


def refusal(**request):
    with pytest.raises(stopwise.InvalidRequest) as caught:
        stopwise.calibrate(request)
    return str(caught.value)


@pytest.mark.parametrize("strike", [None, 0.02, 0.04])
def test_steps_match_quantlibs_on_two_curves(strike):
    quotes, helpers = quantlib_rates.co_terminals([0.0095, 0.0092, 0.009, 0.0086], strike)
    model = MARKET | {"rate": RATE, "forward_rate": FORWARD_RATE}
    found = stopwise.calibrate({"model": model, "swaptions": quotes, "valuation_date": TODAY.ISO()})
    theirs = quantlib_rates.hull_white_steps(quotes, helpers, 0.05, 256)
    assert found.model.volatility.values == pytest.approx(theirs, rel=3e-4)
    assert found.converged
    assert found.worst_error < 1e-12


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.floats(0, 0.3), st.floats(0.003, 0.02), st.floats(-0.01, 0.06), st.sampled_from(["payer", "receiver"]))
def test_the_calibrated_model_reprices_bachelier(reversion, volatility, rate, side):
    market = MARKET | {"mean_reversion": reversion, "rate": rate}
    found = stopwise.calibrate({"model": market, "swaptions": co_terminals(volatility, volatility, volatility)[::-1]})
    contract = swaption(side, european(2), schedule=[2, 3, 4], fixed_rate=found.quotes[1].strike)
    bachelier = 1e6 * np.exp(-rate * np.array([3, 4])).sum() * volatility / np.sqrt(np.pi)
    assert price(found.model, contract, relative_tolerance=1e-4).price == pytest.approx(bachelier, rel=3e-4)


def test_mean_reversion_is_found_from_two_lengths():
    quotes = [*co_terminals(0.01, 0.0095), {"expiry": 1, "schedule": list(range(1, 12)), "normal_volatility": 0.008}]
    found = stopwise.calibrate({"model": {"type": "hull_white", "rate": 0.04}, "swaptions": quotes})
    assert found.worst_error < 1e-8
    assert 0.05 < found.model.mean_reversion < 0.07
    at_another = stopwise.calibrate({"model": MARKET | {"mean_reversion": 0.01}, "swaptions": quotes})
    assert [quote.met for quote in at_another.quotes] == [False, True, False]
    assert at_another.warnings[0].startswith("/swaptions/2: not met")


def test_a_quote_that_needs_a_negative_variance_is_named():
    request = {"model": MARKET, "swaptions": co_terminals(0.012, 0.005, 0.01)}
    assert refusal(**request).startswith("/swaptions/1/normal_volatility: This quote cannot be met")
    found = stopwise.calibrate(request | {"fit": True})
    assert [quote.met for quote in found.quotes] == [True, False, True]
    assert (found.model.volatility.values[1], found.converged) == (0, False)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"model": MARKET}, "/swaptions: A `hull_white` model is calibrated to"),
        ({"model": EQUITY, "swaptions": co_terminals(0.01)}, "takes no `swaptions`"),
        ({"model": MARKET | {"mean_reversion": None}, "swaptions": co_terminals(0.01)}, "/model/mean_reversion"),
        ({"model": MARKET, "swaptions": co_terminals(0.01, expiry=1.5)}, "/swaptions/0/expiry"),
        ({"model": MARKET, "swaptions": co_terminals(0.01, strike=4)}, "/swaptions/0/strike"),
        (
            {"model": MARKET, "swaptions": co_terminals(0.2, expiry=30, schedule=[30, 60], high_volatility=True)},
            "no volatility is high",
        ),
        ({"model": EQUITY, "surface": {"times": [1], "strikes": [100], "values": [[0.2]]}}, "at least 5 quotes"),
    ],
)
def test_refusals(fields, words):
    assert words in refusal(**fields)


@pytest.mark.parametrize("method", ["grid", "regression"])
def test_vega_is_by_quote_where_the_model_carries_them(method):
    def value(*volatilities):
        model = stopwise.calibrate({"model": MARKET, "swaptions": co_terminals(*volatilities)}).model
        return price(model, swaption(), method="grid", tolerance=0.01).price

    levels = np.array([0.0104, 0.01, 0.0097, 0.0094, 0.0092])
    found = price(MARKET | {"swaptions": co_terminals(*levels)}, swaption(), ["greeks"], method=method).greeks
    assert [bucket.time for bucket in found.vega_buckets] == [1, 2, 3, 4, 5]
    for estimate, move in zip([*found.vega, *found.vega_buckets], [np.ones(5), *np.eye(5)], strict=True):
        slope = (value(*levels + 5e-5 * move) - value(*levels - 5e-5 * move)) / 1e-4
        assert estimate.value == pytest.approx(slope, rel=2e-3, abs=4 * estimate.std_error)
        assert estimate.std_error < 0.02 * found.vega[0].value


def test_a_model_takes_its_volatility_or_its_quotes():
    for model in (MARKET, hull_white(swaptions=co_terminals(0.01))):
        with pytest.raises(stopwise.InvalidRequest, match="Give either"):
            price(model, swaption())


@pytest.mark.parametrize(
    "changes",
    [{}, {"v0": 0.02, "kappa": 4, "theta": 0.06, "vol_of_vol": 1.5, "rho": -0.8}, {"kappa": 0.3, "rho": 0.4}],
)
def test_heston_is_recovered_from_quantlibs_prices(changes):
    model = heston(**changes)
    surface = quantlib_rates.heston_surface(model, DAYS, DEVIATIONS)
    assert stopwise.calibrate({"model": model, "surface": surface}).worst_error < 1e-7
    surface["values"][2][1] = None
    found = stopwise.calibrate({"model": EQUITY, "surface": surface})
    names = ["v0", "kappa", "theta", "vol_of_vol", "rho"]
    assert [getattr(found.model, name) for name in names] == pytest.approx([model[name] for name in names], rel=1e-4)
    assert (len(found.quotes), found.converged) == (35, True)


def test_a_stray_quote_is_named_and_the_fit_is_as_good_as_quantlibs():
    surface = quantlib_rates.heston_surface(heston(), DAYS[1:], DEVIATIONS)
    surface["values"][2][3] += 0.02
    found = stopwise.calibrate({"model": EQUITY, "surface": surface})
    assert [warning.split(":")[0] for warning in found.warnings] == ["/surface/values/2/3"]
    assert found.root_mean_square_error <= 1.0001 * quantlib_rates.heston_parameters(EQUITY, surface)[1]
    assert stopwise.calibrate({"model": EQUITY | {"kappa": 3}, "surface": surface}).model.kappa == 3
