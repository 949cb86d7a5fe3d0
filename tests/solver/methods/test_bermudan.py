import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests import references
from tests.solver.deals import (
    assert_holds,
    basket,
    bermudan,
    black_scholes,
    certain,
    european,
    on,
    price,
    refusal,
    script,
    times,
    vanilla,
)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    right=st.sampled_from(["put", "call"]),
    spot=st.floats(60, 150),
    volatility=st.floats(0.03, 0.9),
    rate=st.floats(-0.03, 0.12),
    paid=st.floats(-0.03, 0.1),
    years=st.floats(0.02, 8),
    count=st.integers(1, 16),
)
def test_a_vanilla_matches_induction(right, spot, volatility, rate, paid, years, count):
    result = certain(
        black_scholes(spot, volatility, rate, dividend_yield=paid), vanilla(right, 100, bermudan(years, count))
    )
    assert_holds(result, references.bermudan(right, spot, 100, volatility, rate, times(years, count), paid), 1e-6)
    exact = references.black_scholes(right, spot, 100, volatility, rate, years, paid)
    assert result.european.value == pytest.approx(exact, abs=6 * result.european.std_error + 2e-4)


# Two and five assets: induction on tensor grids, inside the intervals of Andersen and Broadie (2004), table 2.
# Twenty: the 95% interval of Becker, Cheridito and Jentzen (2019), table 1.
@pytest.mark.parametrize(("assets", "value", "error"), [(2, 13.90181, 1e-4), (5, 26.15476, 6e-4), (20, 51.676, 0.127)])
def test_max_calls_match_published_values(assets, value, error):
    result = certain(black_scholes([100] * assets, dividend_yield=0.1), basket("max", "call", exercise=bermudan(3, 9)))
    assert_holds(result, value, error)


def test_a_geometric_basket_is_one_asset():
    rng = np.random.default_rng(0)
    spots, volatilities, yields = rng.uniform(90, 110, 40), rng.uniform(0.15, 0.45, 40), rng.uniform(0, 0.02, 40)
    spot, volatility, paid = references.geometric_mean(spots, volatilities, yields, 0.35)
    result = certain(
        black_scholes(spots, volatilities, dividend_yield=yields, correlation=0.35), basket("geometric", "put")
    )
    assert_holds(result, references.bermudan("put", spot, 100, volatility, 0.05, times(), paid))


def test_an_exchange_option_is_a_call_in_units_of_the_other_asset():
    model = black_scholes([110, 100], [0.3, 0.2], dividend_yield=[0.08, 0.02], correlation=0.6)
    result = certain(model, basket("sum", "call", 0, weights=[1, -1]))
    assert_holds(result, references.bermudan("call", 110, 100, np.sqrt(0.13 - 0.072), 0.02, times(), 0.08))


@pytest.mark.parametrize("correlation", [1, [[1, 1, 1]] * 3])
def test_perfectly_correlated_twins_are_one_asset(correlation):
    result = certain(black_scholes([100] * 3, 0.25, correlation=correlation), basket("min", "put"))
    assert_holds(result, references.bermudan("put", 100, 100, 0.25, 0.05, times()))


def test_opposite_assets_have_a_certain_geometric_mean():
    result = certain(black_scholes([100, 100], 0.3, 0.02, correlation=-1), basket("geometric", "put", 110))
    assert_holds(result, max(110 * np.exp(-0.02 * times()) - 100 * np.exp(-0.045 * times())))


@pytest.mark.parametrize("scale", [1e-4, 400, 1e9])
def test_the_price_scales_with_the_currency(scale):
    result = certain(black_scholes(90 * scale, 0.3), vanilla(strike=100 * scale))
    assert_holds(result, scale * references.bermudan("put", 90, 100, 0.3, 0.05, times()))


@pytest.mark.parametrize("volatility", [0, 1e-9, 1e-5])
def test_with_no_volatility_the_best_date_is_known(volatility):
    result = certain(black_scholes(100, volatility, 0.04, dividend_yield=0.1), vanilla(exercise=bermudan(30, 30)))
    assert_holds(result, 100 * max(np.exp(-0.04 * times(30, 30)) - np.exp(-0.1 * times(30, 30))))
    assert (result.theory.egloff is None) == (volatility == 0)


@pytest.mark.parametrize("strike", [65, 55, 45])
def test_a_put_almost_never_in_the_money_is_priced_to_a_share_of_itself(strike):
    result = certain(black_scholes(rate=0.03), vanilla("put", strike, bermudan(0.5)), relative_tolerance=0.01)
    assert_holds(result, references.bermudan("put", 100, strike, 0.2, 0.03, times(0.5), points=2**16), 1e-13)
    assert result.interval.low > 0


def test_a_payoff_that_no_path_finds_is_not_zero_plus_or_minus_zero():
    result = price(black_scholes(), script("1 if abs(S - 103.37) < 1e-9 else 0", european()))
    assert result.price == 0
    assert result.interval.high > 1e-10 * 0.4


def test_a_rare_large_term_is_found_beside_an_ordinary_one():
    result = certain(black_scholes(rate=0), script("max(S - 100, 0) + 1e6 * (S < 35)", european()))
    chance = references.norm.cdf((np.log(0.35) + 0.02) / 0.2)
    assert_holds(result, references.black_scholes("call", 100, 100, 0.2, 0, 1) + 1e6 * chance)


def test_a_call_whose_value_lies_eight_deviations_out():
    result = certain(black_scholes(100, 1.5, 0.03, dividend_yield=0.01), vanilla("call", 100, bermudan(30, 3)))
    assert_holds(result, references.bermudan("call", 100, 100, 1.5, 0.03, times(30, 3), 0.01, points=2**17), 1e-5)


def test_exercise_today_only_if_today_is_listed():
    model = black_scholes(30, rate=0.08)
    now, later = (price(model, vanilla("put", 50, on(*dates))) for dates in ([0, 0.5, 1], [0.5, 1]))
    assert (now.interval.low, now.price, now.interval.high) == (20, 20, 20)
    assert later.interval.high < 18.1


def test_one_date_is_a_european():
    result = certain(black_scholes(), vanilla("call", 105, on(2)))
    assert_holds(result, references.black_scholes("call", 100, 105, 0.2, 0.05, 2))
    assert result.theory.egloff is None
    assert result.european.value == result.price


@pytest.mark.parametrize(
    ("model", "contract", "words"),
    [
        (black_scholes([1, 1, 1], correlation=-0.6), basket("min", "put"), "/model/correlation"),
        (black_scholes([1, 1], correlation=[[1, 0.2], [0.3, 1]]), basket("min", "put"), "symmetric"),
        (black_scholes([1, 1], [0.2] * 3), basket("min", "put"), "/model/volatility: There are 3 values for 2"),
        (black_scholes([1, 1]), basket("sum", "put", weights=[1]), "/contract/weights"),
        (black_scholes([1, 1]), vanilla(), "use a basket"),
        (black_scholes(float("nan")), vanilla(), "/model/spot"),
        (black_scholes("100"), vanilla(), "/model/spot"),
        (black_scholes(dividend_yeild=0.02), vanilla(), "/model/dividend_yeild"),
        (black_scholes(), vanilla(exercise=bermudan(count=10**9)), "/contract/exercise/dates/count"),
        (black_scholes(volatility=9), vanilla(exercise=bermudan(30)), "0.2 is 20%"),
    ],
)
def test_bad_input_names_its_field(model, contract, words):
    assert words in refusal(model, contract)
