"""Calibrating a local volatility: what surfaces are taken, and how well they are met."""

import json

import numpy as np
import pytest
import QuantLib as ql
from hypothesis import given, settings
from hypothesis import strategies as st

import stopwise
from stopwise.books import read_csv, read_json
from stopwise.market.shifts import Shift
from stopwise.problem.deal import Deal
from stopwise.spec import Request, parse
from tests import references, surfaces
from tests.solver.deals import basket, european, perpetual, price, refusal, vanilla

TIMES, STRIKES = [0.2, 0.6, 1, 2], [50, 60, 70, 80, 90, 95, 100, 105, 110, 120, 140, 160]
FORWARDS = 100 * np.exp(0.03 * np.array(TIMES))
STEEP = surfaces.ssvi_surface(TIMES, STRIKES, FORWARDS)
SPOTS = np.linspace(60, 140, 17)


def model(surface=STEEP, **changes):
    return {"type": "local_volatility", "spot": 100, "rate": 0.03, "volatility": surface, **changes}


def deal(market):
    return Deal.of(parse(Request, {"model": market, "contract": vanilla()}))


def local(market, time=0.8):
    return deal(market).model.surfaces[0].volatility(time, SPOTS)


def quoting(**quotes):
    """The steep surface with some quotes, named as `at_2_6`, changed."""
    values = json.loads(json.dumps(STEEP["values"]))
    for name, value in quotes.items():
        row, column = map(int, name.split("_")[1:])
        values[row][column] = value
    return STEEP | {"values": values}


@pytest.mark.parametrize(("row", "column"), [(0, 3), (0, 8), (1, 1), (2, 6), (2, 10)])
def test_quantlibs_grid_reprices_the_quotes_from_our_local_volatility(row, column):
    time, strike, days = TIMES[row], STRIKES[column], round(365 * TIMES[row])
    engine = surfaces.quantlib_engine(model(), deal(model()).model.surfaces[0].volatility, days, 2 * days, 600)
    right = "call" if strike > 100 else "put"
    value = references.value(right, strike, ql.EuropeanExercise(references.TODAY + days), engine)
    implied = surfaces.implied_volatility(right, FORWARDS[row], strike, time, value * np.exp(0.03 * time))
    assert implied == pytest.approx(STEEP["values"][row][column], abs=3e-4)


def test_a_displaced_lognormals_surface_gives_back_its_local_volatility():
    assert local(surfaces.Displaced().model()) == pytest.approx(0.13 * (SPOTS + 100) / SPOTS, rel=1e-3)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.sampled_from([[1 / 365, 7 / 365, 0.25, 5], [1.0], [0.5, 0.52, 10]]),
    st.floats(0.08, 0.6),
    st.floats(-0.9, 0.5),
    st.floats(0.1, 1),
    st.sampled_from([1, 3, 12, 60]),
)
def test_any_surface_without_arbitrage_is_met_though_rounded(times, volatility, rho, steepness, count):
    shape = {"volatility": volatility, "rho": rho, "eta": 2 * steepness / (1 + abs(rho))}
    surface = surfaces.ssvi_surface(times, np.linspace(160, 50, count), 100 * np.exp(0.03 * np.array(times)), **shape)
    assert abs(deal(model(surface)).surface_fits()[0].worst_error) < 3e-4


def test_strikes_may_be_spelled_in_any_way():
    values, strikes = {key: STEEP[key] for key in ("times", "values")}, np.array(STRIKES)
    for spelled in (
        values | {"moneyness": strikes / 100},
        values | {"forward_moneyness": strikes / FORWARDS[:, None]},
        STEEP | {"strikes": STRIKES[::-1], "values": [row[::-1] for row in STEEP["values"]]},
    ):
        assert local(model(spelled)) == pytest.approx(local(model()), rel=1e-6)


def test_strikes_may_all_but_coincide():
    surface = {"times": [1], "strikes": [100, 100 + 1e-12, 100.001, 120], "values": [[0.2] * 4]}
    assert local(model(surface)) == pytest.approx(0.2, rel=1e-4)


def test_holes_are_filled_in_smoothly():
    holed = quoting(at_2_4=None, at_2_7=None, at_1_6=None, **{f"at_3_{column}": None for column in range(12)})
    assert local(model(holed)) == pytest.approx(local(model()), rel=0.02)


@pytest.mark.parametrize(
    ("surface", "said"),
    [
        (quoting(at_2_6=0.33), "/model/volatility/values/2/6: The surface has arbitrage at expiry 1.0 and strike 100"),
        (quoting(at_1_5=0.2), "/model/volatility/values/1/5: The surface has arbitrage"),
        ({"times": [1, 2], "strikes": [100], "values": [[0.3], [0.2]]}, "values/1/0: The surface has arbitrage"),
        ({"times": [1, 2], "strikes": [100], "values": [[0.3], [0.2]]}, "calendar spread priced below 0"),
        (STEEP | {"moneyness": STRIKES}, "exactly one of"),
        (STEEP | {"strikes": None, "moneyness": STRIKES}, "/model/volatility/moneyness: No strike is near"),
        (STEEP | {"values": np.transpose(STEEP["values"])}, "12 rows for 4 times"),
        (STEEP | {"strikes": STRIKES[1:]}, "/model/volatility/values/0: There are 12 values for 11 strikes"),
        (STEEP | {"strikes": [60, *STRIKES[1:]]}, "twice"),
        (STEEP | {"times": [0, 0.6, 1, 2]}, "/model/volatility/times/0"),
        (quoting(at_3_0=9.0), "/model/volatility/values/3/0: This volatility is too high"),
        ({"times": [1], "strikes": [100], "values": [[None]]}, "only holes"),
        (0.2, "should be a surface"),
    ],
)
def test_a_bad_surface_is_refused_by_name(surface, said):
    assert said in refusal(model(surface), vanilla())


def test_what_the_model_cannot_hold_is_refused():
    pair = model([STEEP, quoting(at_2_6=0.33)], spot=[100, 100])
    assert "/model/volatility/1/values/2/6" in refusal(pair, basket("min", "put"))
    assert "/model/dividends" in refusal(model(dividends=[{"time": 0.5, "amount": 120}]), vanilla())
    assert "values/0/0: This strike is below" in refusal(model(dividends=[{"time": 0.5, "amount": 55}]), vanilla())
    assert "the limit is 2000" in refusal(model(spot=[100] * 501), vanilla())
    assert "no perpetual" in refusal(model(), vanilla(exercise=perpetual()))


def test_a_fit_smooths_over_arbitrage_and_says_so():
    result = price(model(quoting(at_2_6=0.33) | {"fit": True}), vanilla(exercise=european(2)), relative_tolerance=3e-3)
    fit, quoted = result.surfaces[0], references.black_scholes("put", 100, 100, STEEP["values"][3][6], 0.03, 2)
    assert (fit.time, fit.strike) == (1, 100)
    assert fit.worst_error < -0.03
    assert "was smoothed" in result.warnings[0]
    assert result.price == pytest.approx(quoted, rel=6e-3)
    assert local(model(STEEP | {"fit": True})) == pytest.approx(local(model()), rel=1e-12)


def test_shifts_move_the_local_volatility_smoothly_and_are_never_refused():
    today = deal(model())
    spot, vega, rate = today.model.risk_factors()

    def moved(factor, size):
        return today.shifted(Shift(factor, size)).model.surfaces[0].volatility(0.8, SPOTS)

    assert moved(spot, 5.0) == pytest.approx(local(model()), rel=1e-12)
    for factor in (vega, rate, vega.buckets()[2]):
        tiny, small = ((moved(factor, size) - moved(factor, -size)) / (2 * size) for size in (1e-4, 1e-3))
        assert tiny == pytest.approx(small, abs=5e-3 * np.abs(small).max())
    assert np.isfinite(moved(vega.buckets()[2], -0.1)).all()


def test_a_ladder_keeps_the_local_volatility_as_the_spot_moves_and_shifts_every_quote():
    trade = {"model": model(quoting(at_0_0=None), spot=[100, 100]), "contract": basket("min", "put")}
    book = read_json({"trades": [trade], "spot_shifts": [-0.2], "volatility_shifts": [0, 0.05]})
    lower, louder = (Deal.of(row.request).model for row in book)
    assert lower.start.tolist() == [80, 80]
    assert lower.surfaces[1].volatility(0.8, SPOTS) == pytest.approx(local(model(quoting(at_0_0=None))))
    assert louder.surfaces[1].periods[2].smile.volatilities == pytest.approx(np.add(STEEP["values"][2], 0.05))


def test_a_csv_book_holds_a_surface():
    (row,) = read_csv(
        b"model.type,model.spot,model.rate,model.volatility.times,model.volatility.strikes,model.volatility.values,"
        b"contract.type,contract.right,contract.strike,contract.exercise.style,contract.exercise.expiry,"
        b"discount spread\n"
        b'Local Volatility,100,3%,1|2,90|110,"[[0.25, 0.2], [0.24, null]]",vanilla,put,90,european,1,1%\n'
    )
    result = stopwise.price(row.request)
    assert result.price == pytest.approx(references.black_scholes("put", 100, 90, 0.25, 0.04, 1, 0.01), rel=2e-3)
    assert "repriced within 0.0" in str(result)
