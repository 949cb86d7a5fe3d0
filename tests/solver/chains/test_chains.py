"""Option chains: the same bits as alone, implied volatilities that hold the truth, and rows that fail alone."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import stopwise
from stopwise.executor import InProcess
from stopwise.spec.display import named_greeks
from tests import references
from tests.solver.deals import black_scholes, heston, merton, vanilla

FLAT = {"type": "black_scholes", "spot": 100, "rate": 0.04, "dividend_yield": 0.02}
CASH = FLAT | {"dividend_yield": 0, "dividends": [{"time": 0.2 + quarter / 4, "amount": 0.8} for quarter in range(8)]}


def chain(model=FLAT, more=None, **options):
    return stopwise.price_chain({"model": model, "options": options, **(more or {})})


def random_options(count, seed=0):
    rng = np.random.default_rng(seed)
    return {
        "right": rng.choice(["call", "put"], count),
        "strike": 100 * np.exp(rng.normal(0, 0.15, count)),
        "expiry": rng.integers(2, 730, count) / 365,
    }, rng.uniform(0.1, 0.8, count)


@pytest.mark.parametrize("model", [FLAT, CASH, FLAT | {"rate": -0.005, "dividend_yield": -0.05}])
@pytest.mark.parametrize("style", ["american", "european"])
def test_an_option_has_the_same_bits_alone(model, style):
    options, volatilities = random_options(12)
    found = chain(model, {"style": style, "outputs": ["greeks"]}, **options, volatility=volatilities)
    for row, (right, strike, expiry) in enumerate(zip(*options.values(), strict=True)):
        contract = vanilla(str(right), strike, {"style": style, "expiry": expiry})
        alone = stopwise.price(
            {"model": model | {"volatility": volatilities[row]}, "contract": contract, "outputs": ["greeks"]}
        )
        assert (found.price[row], found.low[row], found.high[row]) == (alone.price, *dict(alone.interval).values())[:3]
        assert found.method[row] == alone.solver.method
        for name, greek in named_greeks(alone.greeks):
            assert (getattr(found, name)[row], getattr(found, f"{name}_std_error")[row]) == (
                greek.value,
                greek.std_error,
            )


@pytest.mark.parametrize("model", [FLAT, CASH])
@pytest.mark.parametrize("style", ["american", "european"])
@pytest.mark.parametrize("solver", [{}, {"tolerance": 0.001}])
def test_implied_volatilities_hold_the_true_ones(model, style, solver):
    options, truth = random_options(150, seed=1)
    quotes = chain(model, {"style": style, "solver": {"tolerance": 2e-4}}, **options, volatility=truth).price
    found = chain(model, {"style": style, "solver": solver}, **options, price=quotes)
    solved = np.array([error is None for error in found.error])
    assert solved.mean() > 0.9
    assert all("vega vanishes" in error for error in found.error if error)
    low, middle, high = np.array([found.volatility_low, found.volatility, found.volatility_high], float)[:, solved]
    assert np.all((low <= truth[solved]) & (truth[solved] <= high) & (low < middle) & (middle < high))
    assert np.median(np.abs(middle - truth[solved])) < 2e-5
    assert all(np.array(found.converged)[solved])


def test_quantlibs_price_implies_its_volatility_with_greeks():
    quote = references.american("put", 100, 110, 0.3, 0.04, 365, 0.02)
    found = chain(
        more={"outputs": ["greeks"], "solver": {"tolerance": 1e-5}}, right="P", strike=110, expiry=1, price=quote
    )
    assert found.volatility == pytest.approx([0.3], abs=1e-6)
    assert found.vega == pytest.approx(
        chain(more={"outputs": ["greeks"]}, right="P", strike=110, expiry=1, volatility=0.3).vega, rel=1e-3
    )


@pytest.mark.parametrize("model", [FLAT, CASH])
def test_real_quotes_get_their_reasons(model):
    rows = [
        ("P", 120, 1, 19.5, "below the intrinsic value, 20"),
        ("C", 90, 0.1, 10.05, "intrinsic value on the forward"),
        ("P", 120, 1, 120, "upper limit"),
        ("C", 100, 1, 101, "upper limit"),
        ("C", 130, 1, 0, "zero"),
        ("P", 160, 0.1, 60, "vega vanishes"),
        ("C", 100, 2 / 365, 60, "highest volatility"),
        ("C", 100, 0, 1, "today"),
        ("C", 100, -1, 1, "expired"),
        ("C", 100, 1, None, "price: it is missing"),
        ("C", 100, 1, float("nan"), "price: it is missing"),
        ("C", 100, 1, -1, "not between"),
        ("X", 100, 1, 5, "right: 'X'"),
        (1, 100, 1, 5, "right: '1.0'"),
        ("C", "n/a", 1, 5, "strike: 'n/a' is not a number"),
        ("C", 100, "soon", 5, "expiry: 'soon'"),
        ("c", 104, 2 / 365, 0.01, None),
        (" Put", 100, 2 / 365, 0.9, None),
    ]
    right, strike, expiry, quotes, reasons = zip(*rows, strict=True)
    found = chain(model, right=right, strike=strike, expiry=expiry, price=quotes)
    for row, reason in enumerate(reasons):
        assert reason in found.error[row] if reason else found.error[row] is None
        assert (found.volatility[row] is None, found.price[row] is None) == (bool(reason), bool(reason))
    found.model_validate_json(found.model_dump_json())


def test_bids_and_asks():
    found = chain(right="C", strike=100, expiry=1, bid=[9.9, 0, 11], ask=[10.1, 0.05, 10])
    assert found.volatility[0] == chain(right="C", strike=100, expiry=1, price=10).volatility[0]
    assert [error[:15] for error in found.error[1:]] == ["bid: it is zero", "bid: it is abov"]


def test_edge_rows_are_priced_as_alone():
    found = chain(
        right=["P", "P", "C", "P"], strike=[110, 110, -5, 100], expiry=[0, 1, 1, 1], volatility=[0.2, 0, 0.2, 30]
    )
    assert found.price[:3] == pytest.approx([10, 10, 105], rel=1e-3)
    assert "0.2 is 20%" in found.error[3]


@pytest.mark.parametrize(
    ("model", "more", "exercise"),
    [
        (heston(), {"style": "european"}, {"style": "european", "expiry": 0.5}),
        (black_scholes(), {"style": "bermudan", "dates": [0.25, 0.75]}, {"style": "bermudan", "dates": [0.25, 0.5]}),
        (black_scholes(), {"discount_spread": 0.01}, {"style": "american", "expiry": 0.5}),
    ],
)
def test_other_models_and_styles_take_the_general_methods(model, more, exercise):
    shared = {"solver": {"tolerance": 0.02}} | {name: more[name] for name in more.keys() & {"discount_spread"}}
    alone = stopwise.price({"model": model, "contract": vanilla("put", 100, exercise), **shared})
    assert chain(model, more | shared, right="put", strike=100, expiry=0.5).price == [alone.price]


def test_a_volatility_is_implied_under_merton():
    more = {"style": "european", "solver": {"tolerance": 0.005}}
    (quote,) = chain(merton(), more, right="put", strike=100, expiry=0.5).price
    model = {name: value for name, value in merton().items() if name != "volatility"}
    found = chain(model, more, right="put", strike=100, expiry=0.5, price=quote)
    assert found.volatility_low[0] < 0.15 < found.volatility_high[0] < 0.153


@pytest.mark.parametrize(
    ("model", "options", "words"),
    [
        (FLAT, {}, "/model/volatility"),
        (FLAT, {"volatility": 0.2, "price": 3}, "only one of"),
        (FLAT, {"volatility": [0.2, 0.3], "strike": [1, 2, 3]}, "strike has 3, volatility has 2"),
        (FLAT, {"volatility": 0.2, "expiry": "2027-06-18"}, "/valuation_date"),
        (FLAT, {"vol": 0.2}, "/options/vol"),
        (FLAT | {"spot": [100, 100]}, {"volatility": 0.2}, "one asset"),
        (heston(), {"price": 3}, "no one volatility"),
    ],
)
def test_a_fault_of_the_whole_chain_is_refused(model, options, words):
    with pytest.raises(stopwise.InvalidRequest, match=words):
        chain(model, **{"right": "put", "strike": 100, "expiry": 1} | options)


def test_frames_go_in_and_come_out():
    columns = {"Symbol": ["a", "b"], "Type": ["C", "P"], "Strike": [95, 105], "price": [10.0, None]}
    days = ["2027-06-18", "2027-09-17"]
    frames = [
        pd.DataFrame(columns | {"Expiration": pd.to_datetime(days)}).convert_dtypes(),
        pl.DataFrame(columns | {"Expiration": days}).with_columns(pl.col("Expiration").str.to_date()),
    ]
    plain = chain(more={"valuation_date": "2027-01-04"}, right="call", strike=95, expiry=165 / 365, price=10)
    for frame in frames:
        found = stopwise.price_chain({"model": FLAT, "options": frame, "valuation_date": "2027-01-04"})
        assert found.volatility == [*plain.volatility, None]
        assert found.to_pandas().loc[0, ["Symbol", "expiry"]].tolist() == ["a", days[0]]
        assert found.to_polars()["error"].to_list() == [None, "price: it is missing"]


def test_a_long_chain_is_cut_into_tasks_and_keeps_what_it_priced_in_time():
    class FirstTaskAlone(InProcess):
        def map(self, tasks, deadline):
            return super().map(tasks[:1], np.inf)

    options, volatilities = random_options(10_000)
    request = {"model": FLAT, "options": options | {"volatility": volatilities}, "solver": {"max_seconds": 1e-6}}
    found = stopwise.price_chain(request, FirstTaskAlone())
    assert found.error[0] is None
    assert "max_seconds" in found.error[-1]
