"""The grid's batched path for plain options, against QuantLib's grid, the boundary method and the general grid."""

import numpy as np
import pytest
import QuantLib as ql
from hypothesis import given, settings
from hypothesis import strategies as st

import stopwise
from stopwise.methods.grid.method import Grid
from stopwise.methods.vanilla.formulas import log
from stopwise.problem.deal import Deal
from stopwise.spec import Request, parse
from stopwise.spec.display import named_greeks
from tests import references
from tests.solver.deals import american, assert_holds, bermudan, black_scholes, european, heston, price, script, vanilla

QUARTERLY = [{"time": day / 365, "amount": 1} for day in (45, 136, 227, 318)]


def by_grid(model, contract, **options):
    return price(model, contract, method="grid", **options)


def test_the_logarithm():
    for x in np.exp(np.linspace(-700, 700, 1001) + 0.1):
        assert log(x) == pytest.approx(np.log(x), rel=1e-15)


@pytest.mark.parametrize(("right", "strike"), [("put", 105), ("call", 85)])
def test_cash_dividends_against_quantlib(right, strike):
    def by_quantlib(steps):
        cash = ql.DividendVector([references.TODAY + day for day in (45, 136, 227, 318)], [1.0] * 4)
        engine = ql.FdBlackScholesVanillaEngine(references.process(100, 0.3, 0.05), cash, steps, 1000)
        return references.value(right, strike, ql.AmericanExercise(references.TODAY, references.TODAY + 365), engine)

    result = by_grid(black_scholes(100, 0.3, dividends=QUARTERLY), vanilla(right, strike, american()), tolerance=2e-4)
    assert_holds(result, 2 * by_quantlib(2920) - by_quantlib(1460), 1e-4)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    right=st.sampled_from(["call", "put"]),
    spot=st.floats(60, 160),
    volatility=st.floats(0.05, 1.5),
    rate=st.floats(0, 0.12),
    dividend_yield=st.floats(0, 0.12),
    years=st.floats(0.003, 5),
)
def test_the_interval_meets_the_boundary_methods(right, spot, volatility, rate, dividend_yield, years):
    model = black_scholes(spot, volatility, rate, dividend_yield=dividend_yield)
    contract = vanilla(right, 100, american(years))
    truth = price(model, contract, method="boundary", tolerance=1e-5)
    assert_holds(by_grid(model, contract, tolerance=0.005), truth.price, 1e-5)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    right=st.sampled_from(["call", "put"]),
    spot=st.floats(70, 140),
    volatility=st.floats(0.1, 0.8),
    rate=st.floats(-0.02, 0.12),
    dividend_yield=st.floats(0, 0.12),
    gaps=st.lists(st.floats(0.02, 1), min_size=2, max_size=12),
)
def test_a_bermudan_against_induction(right, spot, volatility, rate, dividend_yield, gaps):
    model, times = black_scholes(spot, volatility, rate, dividend_yield=dividend_yield), np.cumsum(gaps)
    result = by_grid(model, vanilla(right, 100, {"style": "bermudan", "dates": times.tolist()}))
    assert_holds(result, references.bermudan(right, spot, 100, volatility, rate, times, dividend_yield), 2e-6)
    assert result.european.value == pytest.approx(
        references.black_scholes(right, spot, 100, volatility, rate, times[-1], dividend_yield), abs=1e-9
    )


def test_a_bermudan_whose_first_grids_agree_by_accident():
    market, times = (106.17235707, 0.85951067, 0.07294838), [9.89208845, 11.17522788]
    model = black_scholes(*market, dividend_yield=0.03698009)
    result = by_grid(model, vanilla("put", 100, {"style": "bermudan", "dates": times}))
    assert np.ptp(result.theory.grid.values) < 1e-4
    assert_holds(result, references.bermudan("put", market[0], 100, *market[1:], np.array(times), 0.03698009))


@pytest.mark.parametrize(
    ("model", "right", "exercise"),
    [
        (black_scholes(dividends=QUARTERLY), "put", bermudan()),
        (black_scholes(dividends=[{"time": 0.5, "amount": 5}, {"time": 1, "fraction": 0.1}]), "call", bermudan(1, 4)),
        (black_scholes(100, 0.8, dividends=[{"time": 0.5, "amount": 40}]), "put", bermudan(1, 4)),
        (black_scholes(rate={"times": [0.25, 2], "values": [0.01, 0.06]}), "put", bermudan(1, 8)),
        (black_scholes(dividends=QUARTERLY), "put", american()),
        (black_scholes(dividends=QUARTERLY), "call", european()),
        (black_scholes(120, dividends=[{"time": 2 / 365, "amount": 4}]), "call", american()),
        (black_scholes(dividends=[{"time": 0.999, "amount": 3}]), "put", american()),
        (black_scholes(dividends=[{"time": 1, "amount": 3}]), "put", american()),
        (black_scholes(dividends=[{"time": 1, "amount": 3}]), "call", american()),
        (black_scholes(dividends=[{"time": 0.5, "fraction": 0.1}, {"time": 0.5, "amount": 2}]), "call", american()),
        (black_scholes(100, 0.8, dividends=[{"time": 0.5, "amount": 40}]), "put", american()),
        (black_scholes(80, 0.2, -0.005, dividend_yield=-0.05), "put", american()),
        (black_scholes(85, {"times": [0.3, 0.303, 1], "values": [0.2, 0.27, 0.223]}), "put", american()),
        (black_scholes(rate={"times": [0.25, 2], "values": [0.01, 0.06]}), "put", american()),
        (black_scholes(100, {"times": [0.5, 2], "values": [0.3, 0.25]}), "put", european()),
    ],
)
def test_the_price_and_greeks_meet_the_general_grids(model, right, exercise):
    only = {"only": ["delta", "gamma", "vega", "rho", "theta"]}
    request = {"model": model, "outputs": ["greeks"], "greeks": only, "solver": {"method": "grid", "tolerance": 1e-3}}
    unrecognised = script("max(S - 100, 0, 0)" if right == "call" else "max(100 - S, 0, 0)", exercise)
    ours, theirs = (stopwise.price(request | {"contract": c}) for c in (vanilla(right, 100, exercise), unrecognised))
    assert ours.price != theirs.price
    assert_holds(ours, theirs.price, theirs.interval.half_width)
    pairs = [("european", ours.european, theirs.european)]
    pairs += [(name, each, dict(named_greeks(theirs.greeks))[name]) for name, each in named_greeks(ours.greeks)]
    for name, one, other in pairs:
        assert abs(one.value - other.value) <= 2 * (one.std_error + other.std_error) + 1e-9, name


def test_many_have_the_same_bits_as_one():
    contracts = [vanilla("put", 100, american()), script("S > 100", bermudan()), vanilla("call", 90, bermudan())]
    requests = [{"model": black_scholes(dividends=QUARTERLY), "contract": c, "outputs": ["greeks"]} for c in contracts]
    put, other, call = Grid().price_many([Deal.of(parse(Request, request)) for request in requests])
    assert other is None
    for valuation, alone in ((put, stopwise.price(requests[0])), (call, stopwise.price(requests[2]))):
        assert (valuation.price.high, valuation.greeks) == (alone.interval.high, alone.greeks)


def test_what_the_kernel_cannot_take_goes_to_the_general_grid():
    model = black_scholes(100, 5, dividends=[{"time": 0.5, "fraction": 0.5}])
    truth = references.black_scholes("put", 50, 100, 5, 0.05, 1)
    assert_holds(by_grid(model, vanilla("put", 100, european())), truth)


@pytest.mark.parametrize(("right", "strike", "days"), [("call", 140, 1825), ("put", 60, 1825), ("put", 101, 2)])
def test_a_european_under_heston_is_one_integral(right, strike, days):
    model = heston(kappa=0.5, vol_of_vol=1, rho=-0.9, dividend_yield=0.01)
    result = price(model, vanilla(right, strike, european(days / 365)), method="auto")
    assert result.converged
    assert result.solver.method == "analytic"
    assert not result.diagnostics.grids
    assert result.theory.grid is None
    assert result.interval.low <= references.heston_european(right, strike, days, model) <= result.interval.high


@pytest.mark.parametrize("changes", [{"dividends": [{"time": 0.5, "amount": 2}]}, {"vol_of_vol": 0}])
def test_the_grid_takes_what_the_integral_does_not(changes):
    assert price(heston(**changes), vanilla(exercise=european()), method="auto").diagnostics.grids


def test_a_formula_and_a_pinned_grid_check_each_other():
    model, call = black_scholes(dividends=[{"time": 0.5, "fraction": 0.02}]), vanilla("call", 105, european())
    formula, grid = (price(model, call, method=method) for method in ("auto", "grid"))
    assert (formula.solver.method, formula.diagnostics.grids) == ("analytic", [])
    assert formula.price == pytest.approx(references.black_scholes("call", 98, 105, 0.2, 0.05, 1), rel=1e-12)
    assert grid.diagnostics.grids
    assert_holds(grid, formula.price)
