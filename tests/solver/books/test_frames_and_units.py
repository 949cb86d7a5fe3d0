"""Books from pandas and Polars as they come by default, and columns in points."""

from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

import stopwise
from stopwise.spec import InvalidRequest
from tests.service.samples import changed
from tests.solver.books.samples import COLUMNS, DIVIDENDS, OPTION, text

FRAME = pd.DataFrame([COLUMNS | {"contract.right": right, "outputs": None} for right in ("call", "put")])
PRICES = [stopwise.price(changed(OPTION, "contract", right=right) | {"outputs": []}).price for right in ("call", "put")]


def prices(book, **options):
    return stopwise.price_book(book, **options).columns()["price"]


def test_prices_can_be_assigned_back_to_a_sorted_frame():
    frame = FRAME.sort_values("contract.right", ascending=False)
    assert frame.assign(price=stopwise.price_book(frame).to_pandas()["price"])["price"].to_list() == PRICES[::-1]


def test_each_rung_has_its_trades_index_and_a_blank_row_has_none():
    frame = FRAME.assign(id=["a", "b"]).set_axis([7, 5]).reindex([7, 6, 5])
    frame.loc[4] = frame.loc[7].replace("call", "both")
    assert stopwise.price_book(frame, spot_shifts=[0, 0.1]).to_pandas().index.to_list() == [7, 7, 5, 5, 4]


def test_fields_in_the_index_are_read():
    for names in (["contract.right"], ["contract.right", "model.rate"]):
        assert prices(FRAME.set_index(names)) == prices(FRAME.set_index(names, drop=False)) == PRICES
    with pytest.raises(InvalidRequest, match=r"index and its column 'model\.rate' differ"):
        prices(FRAME.set_index("model.rate", drop=False).assign(**{"model.rate": 0.01}))


def test_a_lazy_frame_and_headings_of_two_levels_are_read():
    assert prices(pl.DataFrame(FRAME.to_dict("list")).lazy()) == PRICES
    assert (
        prices(FRAME.set_axis(pd.MultiIndex.from_tuples([name.partition(".")[::2] for name in FRAME]), axis=1))
        == PRICES
    )


@pytest.mark.parametrize("index", [[3, 4], pd.MultiIndex.from_tuples([("a", 1), ("a", 2)])])
def test_what_pandas_saves_by_default_is_read(index):
    more = {"outputs": [["greeks"]] * 2, "model.dividends": [DIVIDENDS] * 2, "valuation_date": datetime(2027, 1, 4)}
    frame = FRAME.assign(**more).set_axis(index)
    saved = stopwise.price_book(frame.to_csv().encode()).columns()
    assert (saved["price"], saved["id"]) == (prices(frame), frame.index.get_level_values(0).to_list())
    assert None not in saved["delta"]


def test_a_duration_is_not_taken_for_years():
    months = np.timedelta64(6, "M")
    frame = FRAME.assign(**{"contract.exercise.expiry": pd.Series([months] * 2, dtype=object)})
    trade = changed(OPTION, "contract", exercise={"style": "american", "expiry": months})
    assert prices(frame) + prices([trade]) == [None] * 3


@pytest.mark.parametrize(("name", "points", "share"), [("model.volatility", 9.4, 0.094), ("model.rate", 4.2, 0.042)])
def test_a_column_in_points_is_refused_with_the_way_to_say_so(name, points, share):
    book, expected = text({name: points}, {name: points}).encode(), prices(text({name: share}).encode()) * 2
    with pytest.raises(InvalidRequest, match=f"percentage points.*--unit {name}=percent"):
        prices(book)
    assert prices(book, units={name: "percent"}) == expected
    assert prices(book.replace(name.encode(), f"{name} (%)".encode())) == expected
    assert None not in prices(book, units={name: "fraction"})


def test_a_volatility_in_currency_units_is_not_in_points():
    model = {"model.type": "ornstein_uhlenbeck", "model.volatility": 8, "model.mean": 36, "model.reversion": 1}
    assert None not in prices(text(model | {"contract.exercise.style": "european", "outputs": ""}).encode())


def test_headings_may_be_mapped():
    book = text({"Lots": 2}).replace("model.spot", "Close").encode()
    (total,) = stopwise.price_book(book, columns={"model.spot": "Close", "quantity": "Lots"}).totals
    assert total.value == pytest.approx(2 * PRICES[1], abs=1e-3)
    with pytest.raises(InvalidRequest, match=r"no column 'Last'.*'Close'"):
        prices(book, columns={"model.spot": "Last"})


def test_a_time_of_day_is_not_dropped():
    dated = {"valuation_date": "Mon Jan 04 2027", "contract.exercise.expiry": "2027-01-05 16:00"}
    assert "has a time of day" in stopwise.price_book(text(dated).encode()).columns()["error"][0]


def test_a_json_book_has_labels():
    good, bad = stopwise.price_book([OPTION | {"labels": {"desk": "flow", "lot": 7}}, OPTION | {"labels": [1]}]).items
    assert (good.labels, good.status, bad.error.errors[0].pointer) == (
        {"desk": "flow", "lot": "7"},
        "succeeded",
        "/labels",
    )


def test_a_shift_is_listed_once():
    with pytest.raises(InvalidRequest, match="listed twice"):
        prices([OPTION], spot_shifts=[0, 0.1, 0])
