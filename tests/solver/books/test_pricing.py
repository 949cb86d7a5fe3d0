"""Books through the library: frames, workbooks, encodings, positions and slips."""

import csv
import io
from datetime import date, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import stopwise
from stopwise.books import write_csv
from stopwise.spec import InvalidRequest
from stopwise.spec.jobs import BatchItem
from tests.service.samples import bits, changed
from tests.solver.books.samples import COLUMNS, DIVIDENDS, OPTION, table, text, workbook


def test_rows_priced_together_have_the_bits_that_they_have_alone():
    rng = np.random.default_rng(0)
    trades = [
        changed(OPTION, "model", spot=spot, dividends=DIVIDENDS[: row % 2])
        for row, spot in enumerate(rng.uniform(25, 60, 40))
    ]
    trades[3] = changed(OPTION, "contract", exercise={"style": "european", "expiry": 1})
    trades[5] = changed(OPTION, "contract", exercise={"style": "bermudan", "dates": [0.5, 1]})
    trades[7] = changed(OPTION, "solver", method="boundary") | {"model": trades[1]["model"]}
    items = stopwise.price_book(trades).items
    assert "Row 8: The boundary method cannot" in items.pop(7).error.detail
    del trades[7]
    assert [bits(item.result.model_dump()) for item in items] == [
        bits(stopwise.price(each).model_dump()) for each in trades
    ]


@pytest.mark.parametrize("library", [pd, pl])
def test_a_frame_goes_in_and_comes_out(library):
    dated = {"valuation_date": datetime(2027, 1, 4), "contract.exercise.expiry": date(2028, 1, 4), "model.spot": 36.125}
    rows = [
        COLUMNS | dated | {"account": "007", "pnl": -29, "model.dividends": DIVIDENDS, "model.dividend_yield": None},
        COLUMNS | dated | {"account": "12", "pnl": 4, "model.dividends": [], "model.dividend_yield": 0.01},
        COLUMNS | dated | {"account": "", "pnl": 0, "model.dividends": [], "model.dividend_yield": 9.0},
    ]
    book = stopwise.price_book(library.DataFrame(rows))
    frame = book.to_pandas() if library is pd else book.to_polars()
    markets = [{"dividends": DIVIDENDS}, {"dividend_yield": 0.01}]
    alone = [stopwise.price(changed(OPTION, "model", spot=36.125, **each)) for each in markets]
    assert frame["price"].to_list()[:2] == [each.price for each in alone]
    assert frame["delta"][0] == alone[0].greeks.delta[0].value
    assert [frame[name].to_list() for name in ("id", "account", "pnl")] == [[0, 1, 2], ["007", "12", ""], [-29, 4, 0]]
    assert "column model.dividend_yield" in frame["error"][2]


def test_a_workbook_gives_what_its_csv_gives():
    rows = [{"id": "a", "model.spot": 36.125}, {"id": 7, "valuation_date": date(2027, 1, 4), "model.rate": "6%"}]
    data = workbook(Notes=[["As of Monday"]], Trades=[["Positions"], [], *table(*rows, {"model.rate": "#N/A"})])
    expected = [item.result.price for item in stopwise.price_book(text(*rows).encode()).items]
    for options in ({}, {"decimal": "comma"}):
        first, second, third = stopwise.price_book(data, **options).items
        assert ([first.result.price, second.result.price], second.id) == (expected, "7")
        assert "Row 6, column model.rate: '#N/A'" in third.error.detail


def test_a_sheet_is_chosen_by_name():
    data = workbook(Long=table({"id": "long"}), Short=table({"id": "short"}))
    assert stopwise.price_book(data, sheet="Short").items[0].id == "short"
    with pytest.raises(InvalidRequest, match="'Long', 'Short' each hold a table"):
        stopwise.price_book(data)


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (workbook(Book=table({"model.dividend_yield": "=1/100"})), {}, "Cell K2 has a formula but no value"),
        (workbook(Book=table({}))[:-40], {}, "not an .xlsx workbook"),
        (workbook(Book=table({})), {"sheet": "Trades"}, "no sheet 'Trades'"),
        (b"\xd0\xcf\x11\xe0", {}, r"\.xls workbook"),
        (text({}).encode("utf-16"), {}, "Line 1 is not UTF-8 text; name its encoding"),
        (text(*[{"id": "a"}] * 900, {"id": "é"}).encode("cp1252"), {}, "Line 902 is not UTF-8"),
        (text({}).encode(), {"encoding": "base64"}, "not an encoding"),
    ],
    ids=range(7),
)
def test_a_file_that_cannot_be_read_names_the_cause(data, options, cause):
    with pytest.raises(InvalidRequest, match=cause):
        stopwise.price_book(data, **options)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "UTF8"])
def test_an_encoding_may_be_named(encoding):
    assert stopwise.price_book(text({"id": "Zürich"}).encode(encoding), encoding=encoding).items[0].id == "Zürich"


def test_quantities_give_positions_and_totals():
    rows = [{"Quantity": "1,000"}, {"Quantity": -250, "contract.right": "c"}, {"Quantity": ""}, {"Quantity": "lots"}]
    book = stopwise.price_book(text(*rows).encode())
    put, call = stopwise.price(OPTION), stopwise.price(changed(OPTION, "contract", right="C"))
    (total,), columns = book.totals, book.columns()
    assert (total.positions, total.left_out, total.value) == (2, 2, 1000 * put.price - 250 * call.price)
    assert total.low == 1000 * put.interval.low - 250 * call.interval.high
    assert total.greeks["rho"].value == 1000 * put.greeks.rho.value - 250 * call.greeks.rho.value
    assert total.greeks["rho"].std_error == 1000 * put.greeks.rho.std_error + 250 * call.greeks.rho.std_error
    assert columns["position.value"] == [1000 * put.price, -250 * call.price, None, None]
    assert "Row 5, column Quantity: A quantity is a number" in columns["error"][3]


def test_each_rung_has_its_total_and_a_greek_that_one_position_lacks_has_none():
    trades = [OPTION | {"quantity": 2}, OPTION | {"quantity": 1, "greeks": {"only": ["delta"]}}, {"quantity": 1}]
    low, high = stopwise.price_book(trades, spot_shifts=[0, 0.1]).totals
    assert (low.labels["spot_shift"], high.labels["spot_shift"], high.positions, high.left_out) == (0, 0.1, 2, 1)
    assert (list(low.greeks), low.value) == (["delta"], pytest.approx(3 * stopwise.price(OPTION).price))
    assert stopwise.price_book([OPTION]).totals == []


def test_slips_are_warned_of_on_their_row():
    dividend = {"model.dividends.0.time": 0.5, "model.dividends.0.amount": 82}
    slips = [{"id": "a"}, {"id": "a"}, {"model.rate": 4.2}, {"model.dividend_yield": 1.5}, dividend]
    first, *others = (item.result.warnings for item in stopwise.price_book(text(*slips).encode()).items)
    words = ["same id as row 2", "For 4.2%, write 0.042", "/model/dividend_yield: 1.5 is 150%", "82 is no less than"]
    assert first == []
    assert all(word in warnings[0] for word, warnings in zip(words, others, strict=True))


@pytest.mark.parametrize("number", ["-29", "+1.5", "-1,250.50", "-4%", "-1e-3"])
def test_a_plain_number_is_no_formula(number):
    written = write_csv([BatchItem(id="a", status="queued", labels={"pnl": number})])
    assert next(csv.DictReader(io.StringIO(written)))["pnl"] == number


def test_a_book_may_be_a_file_or_requests_by_id():
    assert all(item.result for item in stopwise.price_book(Path("examples/book.csv")).items[:1])
    assert stopwise.price_book({"mine": stopwise.Request(**OPTION)}).items[0].id == "mine"


def test_a_row_may_ask_for_its_exposure():
    book = stopwise.price_book(pd.DataFrame([COLUMNS | {"outputs": "exposure", "exposure.dates": "0.25|0.5"}]))
    alone = stopwise.price(OPTION | {"outputs": ["exposure"], "exposure": {"dates": [0.25, 0.5]}}).exposure
    [row] = csv.DictReader(io.StringIO(write_csv(book.items)))
    assert float(row["exposure.1.discounted_positive"]) == alone.dates[1].discounted_positive.value
    assert float(row["exposure.0.quantile"]) == alone.dates[0].quantile
