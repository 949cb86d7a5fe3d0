"""What must hold between the prices of related contracts, under the default method and under regression."""

from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.solver.deals import american, bermudan, black_scholes, european, price, script, vanilla

pytestmark = pytest.mark.parametrize("method", ["auto", "regression"])
quickly = settings(max_examples=4, deadline=None, derandomize=True, database=None)

markets = st.builds(
    black_scholes,
    spot=st.floats(70, 140),
    volatility=st.floats(0.05, 0.9),
    rate=st.floats(-0.02, 0.1),
    dividend_yield=st.floats(-0.01, 0.1),
)
rights, years = st.sampled_from(["call", "put"]), st.floats(0.05, 5)
bermudans = st.builds(bermudan, years, st.integers(1, 12))
exercises = bermudans | st.builds(american, years)
PUTS = [
    "max(100 - S, 0)",
    "(100 - S) * (S < 100)",
    "100 - min(S, 100)",
    "0 if S >= 100 else 100 - S",
    "(abs(S - 100) - S + 100) / 2",
    "max(100 - exp(log(S)), 0)",
]


def interval(model, contract, method):
    return price(model, contract, method=method, confidence=0.9999, relative_tolerance=0.005, tolerance=0.01).interval


def assert_ordered(*intervals):
    """Each value can be at most the next. The slack is for rounding, where the intervals have no width."""
    for lesser, greater in pairwise(intervals):
        assert lesser.low <= greater.high + 1e-9


def assert_equal(first, second):
    assert_ordered(first, second, first)


@quickly
@given(model=markets, exercise=bermudans, payoff=st.sampled_from(PUTS))
def test_spellings_of_one_payoff_agree(method, model, exercise, payoff):
    assert_equal(
        interval(model, script(payoff, exercise), method), interval(model, vanilla("put", 100, exercise), method)
    )


@quickly
@given(model=markets, opens=st.floats(0.1, 0.9), spelling=st.integers(0, 2))
def test_spellings_of_one_window_agree(method, model, opens, spelling):
    is_open = [f"t >= {opens}", f"365 * t - {365 * opens} >= 0", f"abs(t - 1) <= {1 - opens}"][spelling]
    written = script(f"max(100 - S, 0) if {is_open} else 0", american())
    assert_equal(interval(model, written, method), interval(model, vanilla(exercise=american(start=opens)), method))


@quickly
@given(model=markets, right=rights, expiry=years, count=st.integers(2, 12))
def test_more_dates_are_worth_more(method, model, right, expiry, count):
    styles = european(expiry), bermudan(expiry, count), american(expiry)
    assert_ordered(*(interval(model, vanilla(right, 100, exercise), method) for exercise in styles))


@quickly
@given(model=markets, expiry=years, style=st.sampled_from([bermudan, american]), zero=st.sampled_from(["0", "S - S"]))
def test_a_zero_flow_changes_nothing(method, model, expiry, style, zero):
    flow = {"at": [expiry / 3, expiry * 0.9], "pay": zero}
    plain, paying = (script(PUTS[0], style(expiry), events=events) for events in ([], [flow]))
    assert_equal(interval(model, plain, method), interval(model, paying, method))


@quickly
@given(model=markets, exercise=exercises)
def test_a_call_is_a_put_with_spot_and_strike_and_rate_and_yield_exchanged(method, model, exercise):
    """McDonald and Schroder (1998)."""
    mirrored = model | {"spot": 100, "rate": model["dividend_yield"], "dividend_yield": model["rate"]}
    call, put = vanilla("call", 100, exercise), vanilla("put", model["spot"], exercise)
    assert_equal(interval(model, call, method), interval(mirrored, put, method))
