"""A portfolio's trades and scenarios from tables, and its result as tables."""

import io

import pandas as pd
import polars as pl
import pytest

from stopwise.books.portfolios import portfolio_request
from stopwise.spec import InvalidRequest
from stopwise.spec.portfolio_results import PortfolioResult
from tests.solver.books.samples import workbook

ASSET = {"type": "black_scholes", "spot": 80, "volatility": 0.3}
MARKET = {
    "currency": "EUR",
    "market": {
        "currencies": {"EUR": {"rate": 0.025}, "USD": {"rate": 0.04, "fx": {"spot": 0.92}}},
        "assets": {"ACME": ASSET, "BRK.B": ASSET | {"currency": "USD"}},
    },
}
TRADES = """id,Desk,on,quantity,currency,contract.type,contract.aggregate,contract.right,contract.strike,\
contract.exercise.style,contract.exercise.expiry
put,flow,ACME,"-1,500",,vanilla,,P,85,american,2
worst,,ACME|BRK.B,20,EUR,basket,min,call,80,european,1
"""
PUT = {"type": "vanilla", "right": "put", "strike": 85, "exercise": {"style": "american", "expiry": 2}}
WORST = {"type": "basket", "aggregate": "min", "right": "call", "strike": 80}
AS_JSON = [
    {"id": "put", "labels": {"Desk": "flow"}, "on": ["ACME"], "quantity": -1500, "contract": PUT},
    {"id": "worst", "on": ["ACME", "BRK.B"], "quantity": 20, "currency": "EUR"}
    | {"contract": WORST | {"exercise": {"style": "european", "expiry": 1}}},
]
SCENARIOS = "Date,ACME,spot.BRK.B (%),USDEUR,volatility.ACME,EUR (bp),USD.6M,rate.USD.2\n"
SCENARIOS += "2026-01-05,-0.3,2,1%,0.2,-25,0.01,\n2026-01-06,0.1,,,,,,\n"
MOVES = [
    {"id": "2026-01-05", "spot": {"ACME": -0.3, "BRK.B": 0.02, "USDEUR": 0.01}, "volatility": {"ACME": 0.2}}
    | {"rate": {"EUR": -0.0025, "USD": {"times": [0.5, 2], "values": [0.01, 0]}}},
    {"id": "2026-01-06", "spot": {"ACME": 0.1}},
]


def read(trades=AS_JSON, **more):
    tables = {name: each.encode() if isinstance(each, str) else each for name, each in more.items()}
    return portfolio_request(MARKET | {"trades": trades.encode() if isinstance(trades, str) else trades} | tables)[0]


@pytest.mark.parametrize("load", [bytes, pd.read_csv, pl.scan_csv])
def test_tables_give_the_request_that_json_gives(load):
    trades, scenarios = (
        text.encode() if load is bytes else load(io.BytesIO(text.encode())) for text in (TRADES, SCENARIOS)
    )
    assert read(trades, scenarios=scenarios) == read(scenarios=MOVES)


def test_one_workbook_may_hold_both_and_a_frames_dates_name_its_scenarios():
    frames = [pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False) for text in (TRADES, SCENARIOS)]
    data = workbook(**{name: [list(each), *each.to_numpy().tolist()] for name, each in zip("AB", frames, strict=True)})
    history = pd.read_csv(io.StringIO(SCENARIOS), index_col=0, parse_dates=True)
    assert read(data, scenarios=data) == read(scenarios=history) == read(scenarios=MOVES)


def test_a_bad_row_stands_in_as_a_trade_that_says_why():
    rows = [TRADES.splitlines()[1].replace("put", name).replace(*change) for name, change in
            {"a": ("85", "x"), "b": ('"-1,500"', ""), "c": ("american", "")}.items()]  # fmt: skip
    causes = [trade.errors[0].detail for trade in read(TRADES + "\n".join(rows)).trades[2:]]
    assert [cause.partition(":")[0] for cause in causes] == [
        "Row 4, column contract.strike",
        "Row 5, column quantity",
        "Row 6, column contract.exercise.style",
    ]


def test_units_are_named_by_field_and_by_kind_of_move():
    reading = {"units": {"rate": "bp", "spot": "percent"}, "columns": {"on": "Underlying"}}
    request = read(TRADES.replace(",on,", ",Underlying,"), scenarios="EUR,ACME\n25,-3\n", reading=reading)
    assert (request.trades, request.scenarios[0].rate, request.scenarios[0].spot) == (
        read().trades,
        {"EUR": 0.0025},
        {"ACME": -0.03},
    )


@pytest.mark.parametrize(
    ("tables", "cause"),
    [
        ({"trades": TRADES.replace("Desk", "model.spot")}, "/trades: Row 1: Column 'model.spot' is not a"),
        ({"scenarios": "id,ACME,AMCE\na,0.1,0.1\n"}, "'AMCE' is neither an id nor a factor's move; .* ACME, BRK.B"),
        ({"scenarios": "ACME\n81\n79.5\n"}, "'ACME' seems to hold points .* --unit spot=percent"),
        ({"scenarios": "USD\n25\n-10\n"}, "basis points"),
        ({"scenarios": "ACME,spot.ACME\n0.1,0.1\n"}, "Two columns move the spot of ACME"),
        ({"scenarios": "USD,USD.2Y\n0.01,0.01\n"}, "Two columns move the rate of USD"),
        ({"scenarios": "id,ACME\na,#N/A\n"}, "Row 2, column ACME: '#N/A' is not a number"),
        ({"scenarios": "id,ACME\na,\n"}, "Row 2 moves nothing"),
        ({"scenarios": "id,ACME\na,0,1\n"}, "Row 2 has a cell with no column name"),
        ({"scenarios": "ACME\n0.1\n", "reading": {"units": ["spot=pips"]}}, "'pips' is not a unit"),
    ],
    ids=range(10),
)
def test_a_fault_of_a_whole_table_names_its_cause(tables, cause):
    with pytest.raises(InvalidRequest, match=cause):
        read(**tables)


def test_a_result_is_laid_out_as_tables():
    def estimate(value):
        return {"value": value, "std_error": 0.01}

    risk = {"delta": {"A": estimate(1)}, "theta": estimate(2), "curve": {"EUR": [estimate(3) | {"time": 5}]}}
    risk["correlation"] = {"A": {"B": estimate(4)}, "B": {"A": estimate(4)}}
    totals = {
        "total": estimate(7),
        "positions": 1,
        "left_out": ["b"],
        "risk": risk,
        "scenarios": [{"id": "s", "pnl": estimate(8)}],
    }
    good = {
        "id": "a",
        "labels": {"value": "x"},
        "value": 7,
        "low": 6.9,
        "high": 7.1,
        "risk": risk,
        "pnl": [8],
        "pnl_std_error": [0.1],
    }
    bad = {"id": "b", "error": {"title": "", "status": 422, "detail": "No"}}
    own = {"currency": "EUR", "converged": False, "warnings": [], "seconds": 0, "version": "0"}
    result = PortfolioResult.model_validate(totals | own | {"trades": [good, bad], "groups": {"flow": totals}})
    trades = result.columns()
    assert (trades["label.value"], trades["value"], trades["error"]) == (["x", None], [7, None], [None, "No"])
    assert result.to_polars("trade_risk").drop("id", "std_error").rows() == [
        ("delta", "A", None, None, 1),
        ("theta", None, None, None, 2),
        ("correlation", "A", "B", None, 4),
        ("curve", "EUR", None, 5, 3),
    ]
    assert result.to_pandas("pnl").to_numpy().tolist() == [["a", "s", 8, 0.1]]
    assert [result.columns(name)["group"] for name in ("totals", "scenarios")] == [[None, "flow"]] * 2
    assert "1, without 1  7.000 ± 0.010" in str(result)
