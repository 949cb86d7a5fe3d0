from math import exp, sqrt

import pytest
import QuantLib as ql

import stopwise
from tests import references
from tests.references import TODAY
from tests.solver.deals import (
    american,
    assert_holds,
    black_scholes,
    certain,
    european,
    on,
    price,
    refusal,
    script,
    vanilla,
)


def test_the_result_echoes_its_year_fractions_and_names_past_dates():
    contract = vanilla(exercise=on("2026-10-06", "2027-04-04", "2027-07-03"))
    result = stopwise.price(
        {"model": black_scholes(), "contract": contract, "valuation_date": "2027-01-04", "day_count": "ACT/360"}
    )
    assert result.year_fractions["/contract/exercise/dates"] == [-0.25, 0.25, 0.5]
    assert "2026-10-06" in result.warnings[0]
    assert result.price == price(black_scholes(), vanilla(exercise=on(0.25, 0.5)), method="auto").price


@pytest.mark.parametrize(
    ("model", "contract"),
    [
        (black_scholes(), vanilla(exercise=on(-2, -1))),
        ({"type": "hull_white", "rate": 0.04, "mean_reversion": 0.1, "volatility": 0.01}, script("1", on(-1))),
    ],
)
def test_a_contract_wholly_in_the_past_is_worth_nothing(model, contract):
    result = price(model, contract, outputs=["greeks", "exercise"])
    assert (result.interval.low, result.interval.high) == (0, 0)
    assert "wholly in the past" in result.warnings[-1]


@pytest.mark.parametrize(("years", "accrued", "variance"), [(0.5, 0.01, 0.045), (1.5, 0.04, 0.1075), (3, 0.1, 0.16)])
def test_curves_interpolate_in_the_log_discount_factor_and_the_total_variance(years, accrued, variance):
    model = black_scholes(100, {"times": [1, 2], "values": [0.3, 0.25]}, {"times": [1, 2], "values": [0.02, 0.03]})
    truth = references.black_scholes("put", 100, 100, sqrt(variance / years), accrued / years, years)
    assert_holds(certain(model, vanilla(exercise=european(years))), truth)


def test_an_american_on_curves_matches_quantlib():
    days, basis = [73, 365, 730], ql.Actual365Fixed()
    rates, volatilities = [0.06, 0.045, 0.035], [0.35, 0.28, 0.25]
    dates, times = [TODAY + day for day in days], [day / 365 for day in days]
    discounts = ql.DiscountCurve([TODAY, *dates], [1, *(exp(-r * t) for r, t in zip(rates, times, strict=True))], basis)
    process = ql.BlackScholesMertonProcess(
        ql.QuoteHandle(ql.SimpleQuote(100)),
        references.flat(0.01),
        ql.YieldTermStructureHandle(discounts),
        ql.BlackVolTermStructureHandle(ql.BlackVarianceCurve(TODAY, dates, volatilities, basis)),
    )
    truth = references.value(
        "put", 105, ql.AmericanExercise(TODAY, dates[-1]), ql.FdBlackScholesVanillaEngine(process, 2000, 1500, 2)
    )
    model = black_scholes(
        100, {"times": times, "values": volatilities}, {"times": times, "values": rates}, dividend_yield=0.01
    )
    assert_holds(certain(model, vanilla("put", 105, american(2))), truth, 1e-3)


def test_a_proportional_dividend_falls_on_its_own_asset():
    model = black_scholes([100, 100], dividends=[{"time": 0.5, "fraction": 0.1, "asset": 1}])
    for asset, spot in enumerate((100, 90)):
        result = certain(model, script(f"max(100 - S[{asset}], 0)", european()))
        assert_holds(result, references.black_scholes("put", spot, 100, 0.2, 0.05, 1))


def test_a_dividend_larger_than_the_spot_leaves_it_at_zero():
    result = certain(black_scholes(dividends=[{"time": 0.5, "amount": 1000}]), vanilla(exercise=on(0.25, 0.75, 1)))
    assert_holds(result, 100 * exp(-0.05 * 0.75))


@pytest.mark.parametrize(
    ("model", "dates", "words"),
    [
        (black_scholes(volatility={"times": [1, 2], "values": [0.4, 0.2]}), [1], "falls at pillar 1"),
        (black_scholes(rate={"times": [2, 1], "values": [0.01, 0.02]}), [1], "/model/rate/times/1"),
        (black_scholes(rate={"times": [1, 2], "values": [0.01]}), [1], "1 values for 2 times"),
        (black_scholes(dividends=[{"time": 0.5}]), [1], "/model/dividends/0"),
        (black_scholes(), ["2027-02-30"], "ISO date"),
        (black_scholes(), {"end": "2028-01-04", "every": "1M", "calendar": "Atlantis"}, "no calendar"),
        (black_scholes(), {"end": 900, "every": "1D"}, "limit of 20000 dates"),
    ],
)
def test_bad_market_data_names_its_cause(model, dates, words):
    assert words in refusal(model, vanilla(exercise={"style": "bermudan", "dates": dates}), today="2027-01-04")


def test_dates_need_a_valuation_date():
    assert "/valuation_date" in refusal(black_scholes(), vanilla(exercise=on("2027-06-18")))
