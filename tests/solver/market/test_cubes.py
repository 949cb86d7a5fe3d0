"""Swaption cubes, lognormal quotes and prices: the model gives back what is quoted, and vega goes to the nodes."""

import copy

import numpy as np
import pytest
import QuantLib as ql
from scipy.interpolate import RegularGridInterpolator

import stopwise
from stopwise.spec import InvalidRequest

RATE = 0.035
MODEL = {"type": "hull_white", "rate": RATE, "mean_reversion": 0.03}
AXES = [1, 2, 5, 10], [1, 5, 10], [-0.02, 0, 0.01, 0.02]
TABLE = np.array(
    [[[0.0102 - 2e-4 * x - 1e-4 * n + 0.03 * k + k * k for k in AXES[2]] for n in AXES[1]] for x in AXES[0]]
)
CUBE = {"expiries": ["1Y", "2Y", "5Y", "10Y"], "tenors": ["1Y", 5, "120M"], "strike_offsets": AXES[2]}
CUBE["normal_volatility"] = TABLE.tolist()
FORWARD = np.expm1(RATE)


def swaption(expiry, end, strike, dates=None, side="payer", **more):
    exercise = {"style": "bermudan", "dates": dates} if dates else {"style": "european", "expiry": expiry}
    terms = {"side": side, "notional": 100, "fixed_rate": strike, "schedule": list(range(expiry, end + 1))}
    return {"type": "swaption", "exercise": exercise} | terms | more


def priced(swaptions, contract, tolerance=1e-5, rate=RATE, **more):
    model, solver = MODEL | {"swaptions": swaptions, "rate": rate}, {"tolerance": tolerance} | more.pop("solver", {})
    return stopwise.price({"model": model, "contract": contract, "solver": solver} | more)


def annuity(expiry, end):
    return 100 * np.exp(-RATE * np.arange(expiry + 1, end + 1)).sum()


def read(expiry, end, strike):
    point = [
        np.clip(x, axis[0], axis[-1]) for x, axis in zip((expiry, end - expiry, strike - FORWARD), AXES, strict=True)
    ]
    return RegularGridInterpolator(AXES, TABLE)(point).item()


def bachelier(expiry, end, strike, volatility, right=ql.Option.Call):
    return ql.bachelierBlackFormula(right, strike, FORWARD, volatility * np.sqrt(expiry), annuity(expiry, end))


@pytest.mark.parametrize(("expiry", "end", "strike"), [(2, 7, FORWARD + 0.01), (3, 10, 0.03), (12, 25, 0.07)])
def test_a_european_has_bacheliers_price_at_the_cubes_volatility(expiry, end, strike):
    expected = bachelier(expiry, end, strike, read(expiry, end, strike))
    assert priced(CUBE, swaption(expiry, end, strike)).price == pytest.approx(expected, abs=2e-5)


def test_a_matrix_has_no_smile_and_may_be_lognormal():
    matrix = {"expiries": [2], "tenors": [5, 10], "black_volatility": [[0.2, 0.15]], "shift": 0.01}
    expected = ql.blackFormula(ql.Option.Call, 0.05, FORWARD, 0.19 * np.sqrt(2), annuity(2, 8), 0.01)
    assert priced(matrix, swaption(2, 8, 0.05)).price == pytest.approx(expected, abs=2e-5)


def coterminals(dates, end, strike):
    return [
        {"expiry": x, "schedule": list(range(x, end + 1)), "strike": strike, "normal_volatility": read(x, end, strike)}
        for x in dates
    ]


def test_a_bermudan_is_calibrated_to_its_own_coterminals():
    bermudan = swaption(1, 8, 0.04, [1, 3, 4, 7])
    expected = priced(coterminals([1, 3, 4, 7], 8, 0.04), bermudan).price
    assert priced(CUBE, bermudan).price == pytest.approx(expected, abs=1e-9)


def test_a_callable_bond_is_calibrated_at_its_coupon_less_its_spread():
    calls = [{"dates": [3, 4, 5], "price": 1}]
    bond = {"type": "callable_bond", "coupon_rate": 0.05, "schedule": [*range(7)], "calls": calls}
    expected = priced(coterminals([3, 4, 5], 6, 0.04), bond, discount_spread=0.01).price
    assert priced(CUBE, bond, discount_spread=0.01).price == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    "contract",
    [
        swaption(1, 8, 0.5, [1, 3]),
        swaption(1, 5, [0.03, 0.035, 0.04, 0.045], [1, 2, 3, 4], notional=[100, 80, 40, 0]),
        swaption(1, 5, 0.04, exercise={"style": "american", "expiry": 3.5}, notice_days=10),
        swaption(-3, 0, 0.04),
        {"type": "swap", "side": "payer", "notional": 100, "fixed_rate": 0.04, "schedule": [0, 1, 2]},
        {"type": "callable_bond", "coupon_rate": "max(swap_rate(5), 0.03)", "schedule": [0, 1, 2, 3]},
        {"type": "script", "events": [{"at": [3], "pay": "100 * max(swap_rate(1) - 0.04, 0)"}]},
    ],
)
def test_any_trade_on_a_flat_cube_has_about_its_price_at_that_volatility(contract):
    flat = {"expiries": [1, 5], "tenors": [1], "normal_volatility": [[0.01], [0.01]]}
    model = MODEL | {"mean_reversion": 0}
    ours, theirs = (
        stopwise.price({"model": model | each, "contract": contract, "outputs": ["greeks"]})
        for each in ({"swaptions": flat}, {"volatility": 0.01 / (1 + FORWARD)})
    )
    assert ours.price == pytest.approx(theirs.price, rel=0.005, abs=1e-4)


@pytest.mark.parametrize("solver", [{}, {"method": "regression", "tolerance": 0.01}], ids=["grid", "regression"])
def test_vega_comes_back_by_node_and_rho_holds_the_cube(solver):
    bermudan = swaption(1, 6, 0.042, [1, 3, 4])
    greeks = priced(CUBE, bermudan, 1e-4, outputs=["greeks"], solver=solver).greeks
    nodes = [(x.time, x.tenor, x.strike_offset) for x in greeks.vega_buckets]
    assert nodes == [(x, n, k) for x in AXES[0] for n in AXES[1] for k in AXES[2]]
    for node in [(0, 1, 1), (1, 0, 2), (2, 1, 1), (3, 2, 0)]:
        moved = [copy.deepcopy(CUBE) for _ in range(2)]
        for cube, size in zip(moved, (1e-5, -1e-5), strict=True):
            cube["normal_volatility"][node[0]][node[1]][node[2]] += size
        up, down = (priced(cube, bermudan).price for cube in moved)
        bucket = greeks.vega_buckets[np.ravel_multi_index(node, TABLE.shape)]
        assert bucket.value == pytest.approx((up - down) / 2e-5, abs=4 * bucket.std_error + 0.05)
    assert sum(x.value for x in greeks.vega_buckets) == pytest.approx(greeks.vega[0].value, rel=0.03)
    up, down = (priced(CUBE, bermudan, rate=RATE + size).price for size in (1e-4, -1e-4))
    assert greeks.rho.value == pytest.approx((up - down) / 2e-4, abs=4 * greeks.rho.std_error + 0.1)


def test_a_cube_that_falls_too_fast_is_priced_with_a_warning():
    steep = {"expiries": [1, 2], "tenors": [1], "normal_volatility": [[0.02], [0.005]]}
    assert "falls faster" in priced(steep, swaption(1, 4, 0.04, [1, 2])).warnings[0]


@pytest.mark.parametrize("side", ["payer", "receiver"])
@pytest.mark.parametrize("kind", ["black_volatility", "price"])
def test_a_quote_may_be_lognormal_or_a_price_and_vega_is_by_it(kind, side):
    right, terms = {"payer": ql.Option.Call, "receiver": ql.Option.Put}[side], (0.045, FORWARD, 0.2 * np.sqrt(2))
    price = ql.blackFormula(right, *terms, annuity(2, 5), 0.02)
    quote = {"black_volatility": 0.2, "shift": 0.02} if kind != "price" else {"price": price / 100, "side": side}
    quotes = [{"expiry": 2, "schedule": [2, 3, 4, 5], "strike": 0.045} | quote]
    result = priced(quotes, swaption(2, 5, 0.045, side=side), outputs=["greeks"])
    up, down = (ql.blackFormula(right, *terms[:2], x * np.sqrt(2), annuity(2, 5), 0.02) for x in (0.2001, 0.1999))
    vega = 100 if kind == "price" else (up - down) / 2e-4
    assert (result.price, result.greeks.vega_buckets[0].value) == pytest.approx((price, vega), rel=1e-3)
    (fit,) = stopwise.calibrate({"model": MODEL, "swaptions": quotes}).quotes
    assert bachelier(2, 5, 0.045, fit.quoted, right) == pytest.approx(price, abs=1e-9)


QUOTE = {"expiry": 2, "schedule": [2, 3, 4, 5]}


@pytest.mark.parametrize(
    ("swaptions", "words"),
    [
        (CUBE | {"strike_offsets": None}, r"must be \[4 expiries\]\[3 tenors\]$"),
        (CUBE | {"tenors": [1, 10, 5]}, "must rise"),
        (CUBE | {"expiries": [1, 5, 2, 10]}, "must rise"),
        (CUBE | {"normal_volatility": (10 * TABLE).tolist()}, "looks like a lognormal"),
        (CUBE | {"shift": 0.01}, "goes with"),
        ([QUOTE], "Give one of"),
        ([QUOTE | {"price": 0.01, "strike": 0.03}], "needs the `side`"),
        ([QUOTE | {"price": 0.01, "strike": 0.02, "side": "payer"}], "no volatility"),
        ([QUOTE | {"price": 0.9}], "share of the notional"),
        ([QUOTE | {"black_volatility": 0.2, "strike": -0.01}], "above -shift"),
    ],
)
def test_bad_quotes_are_named(swaptions, words):
    with pytest.raises(InvalidRequest, match=words):
        priced(swaptions, swaption(2, 5, 0.04))
