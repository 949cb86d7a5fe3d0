import csv
import io
import json
from datetime import date
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stopwise.books import BookOptions, locate, read_csv
from stopwise.spec import FieldError, InvalidRequest

CLEAN = Path("examples/book.csv").read_text()
TRADE = {
    "id": "a",
    "valuation_date": "2027-01-15",
    "model.type": "black_scholes",
    "model.spot": "36",
    "model.volatility": "0.2",
    "model.rate": "0.06",
    "contract.type": "vanilla",
    "contract.right": "put",
    "contract.strike": "40",
    "contract.exercise.style": "bermudan",
    "contract.exercise.dates": "1",
}
quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)


def read(text, **options):
    return list(read_csv(text.encode(), BookOptions(**options)))


def book(*changes, delimiter=","):
    """One row for each set of changes to TRADE."""
    file = io.StringIO()
    names = list(dict.fromkeys(name for change in [TRADE, *changes] for name in change))
    writer = csv.DictWriter(file, names, delimiter=delimiter)
    writer.writeheader()
    writer.writerows(TRADE | change for change in changes)
    return file.getvalue()


def value_of(column, text, **options):
    (row,) = read(book({column: text}), **options)
    assert not row.errors
    value = row.request.model_dump()
    for key in column.split("."):
        value = value[key]
    return value


def german(text):
    header, body = text.split("\n", 1)
    body = body.replace(",", ";").replace("5912.5", "5#912.5").replace(".", ",").replace("#", ".")
    return header.replace(",", ";") + "\n" + body.replace("2027-01-15", "15.01.2027").replace("0,06", "6 %")


SAVED = {
    "byte-order mark and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "old Mac line ends": lambda text: text.replace("\n", "\r"),
    "tabs": lambda text: text.replace(",", "\t"),
    "German Excel": german,
    "sep line": lambda text: "sep=;\n" + german(text),
    "spaces": lambda text: text.replace(",", " , "),
    "letter case": lambda text: text.replace("model.", "Model.").replace("black_scholes", "Black-Scholes"),
    "words": lambda text: text.replace("id,valuation_date", "ID,Valuation Date").replace(",put,", ",PUT,"),
    "title": lambda text: 'Desk book; as of close,,\n"Exported, by hand"\n\n' + text,
    "empty rows and columns": lambda text: text.replace("\n", ",\n,,,\n  \n"),
    "percentages": lambda text: text.replace("0.165", "16.5%").replace("0.2|0.25", "20% | 25%"),
    "thousands": lambda text: text.replace("5912.5", '"5,912.50"').replace(",6000,", ',"6,000",'),
    "whole numbers with a point": lambda text: text.replace(",12\n", ",12.0\n"),
}


@pytest.mark.parametrize("saved", SAVED)
def test_a_book_as_people_save_it_holds_the_same_trades(saved):
    text = SAVED[saved](CLEAN)
    assert text != CLEAN
    assert [(row.id, row.request, row.errors) for row in read(text)] == [
        (row.id, row.request, []) for row in read(CLEAN)
    ]


@pytest.mark.parametrize(
    "text",
    [
        *["2027/06/18", "20270618", "18/06/2027", "6/18/2027", "6/18/27", "18.6.2027", "18-Jun-27", "18JUN2027"],
        *["18 June 2027", "Jun 18, 2027", "2027-06-18 00:00:00", "6/18/2027 0:00"],
    ],
)
def test_spellings_of_a_date(text):
    assert value_of("contract.exercise.dates", text) == [date(2027, 6, 18)]


@pytest.mark.parametrize(
    ("column", "text", "value"),
    [
        ("model.rate", "7%", 0.07),
        ("model.rate", "−5E-3", -0.005),
        ("model.rate", '{"times": [1], "values": [0.05]}', {"times": [1], "values": [0.05]}),
        ("model.spot", "100; 105", [100, 105]),
        ("model.spot", "40,000", 40_000),
        ("model.correlation", "[[1, 0.5], [0.5, 1]]", [[1, 0.5], [0.5, 1]]),
        ("contract.exercise.dates", "0.5|2028-01-15", [0.5, date(2028, 1, 15)]),
        ("contract.exercise.dates", "03.04.2027", [date(2027, 4, 3)]),
        ("contract.exercise.dates", "18-Jun-77", [date(2077, 6, 18)]),
        ("solver.seed", str(2**64 - 1), 2**64 - 1),
        ("solver.hedge", "FALSE", False),
        ("solver.lookahead", "Full|2", ["full", 2]),
        ("outputs", "Greeks", ["greeks"]),
        ("day_count", "act/360", "ACT/360"),
    ],
)
def test_a_cell_is_read_by_the_type_of_its_column(column, text, value):
    assert value_of(column, text) == value


def test_scripts_keep_their_text_and_names_and_lists_may_span_columns():
    script = {"contract.type": "script", "contract.right": "", "contract.strike": "", "contract.payoff": "100"}
    spread = {"contract.constants.K": "40", "model.dividends[0].time": "0.5", "model.dividends.0.amount": "2"}
    (row,) = read(book(script | spread))
    assert (row.request.contract.payoff, row.request.contract.constants) == ("100", {"K": 40})
    assert [(each.time, each.amount) for each in row.request.model.dividends] == [(0.5, 2)]


@pytest.mark.parametrize(
    ("column", "text", "cause"),
    [
        ("model.rate", "#DIV/0!", "is not a number"),
        ("model.rate", "NaN", "is not a number"),
        ("model.rate", "1e999", "finite"),
        ("model.rate", "", "required"),
        ("model.rate", "0,06", "decimal point"),
        ("model.spot", "100,105", "100105 or 100|105"),
        ("model.spot", "100|-1", "greater than 0"),
        ("model.spot", "[100,", "must be JSON"),
        ("model.kappa", "2", "no such field"),
        ("contract.strike", "100%", "percentage"),
        ("contract.right", "straddle", "`call` or `put`"),
        ("contract.exercise.dates", "03/04/2027", "2027-04-03 (`dmy`) or 2027-03-04 (`mdy`)"),
        ("contract.exercise.dates", "46556", "day number"),
        ("contract.exercise.dates", "2027-02-30", "is not a number or a date"),
        ("solver.seed", "1.5", "integer"),
    ],
)
def test_a_bad_cell_fails_its_row_alone(column, text, cause):
    before, bad, after = read(book({}, {column: text}, {}))
    assert before.request == after.request
    assert (before.errors, bad.request) == ([], None)
    assert bad.errors[0].detail.startswith(f"Row 3, column {column}: ")
    assert cause in bad.errors[0].detail


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"contract.exercise.dates.end": "1"}, "whole and in parts"), ({"model.dividends.1.time": "1"}, "no gaps")],
)
def test_columns_that_clash_fail_the_row(change, cause):
    assert cause in read(book(change))[0].errors[0].detail


def test_an_unquoted_delimiter_fails_the_row():
    (row,) = read(book({}).replace("0.06", "0,06"))
    assert row.errors[0].detail.startswith("Row 2: Cell 12 has no column name")


def test_other_cells_or_an_option_settle_the_order_of_a_date():
    dates = "contract.exercise.dates"
    assert value_of(dates, "03/04/2027", date_order="mdy") == [date(2027, 3, 4)]
    assert value_of(dates, "03/04/2027|25/12/2027")[0] == date(2027, 4, 3)
    mixed = read(book({dates: "25/12/2027"}, {dates: "12/25/2027"}, {dates: "03/04/2027"}))
    assert [bool(row.errors) for row in mixed] == [False, False, True]


def test_an_option_settles_the_decimal_mark():
    text = book({"model.volatility": "20%", "model.rate": "6%", "contract.strike": "1.250"}, delimiter=";")
    assert "may be 1.250 or 1250; set the option `decimal`" in read(text)[0].errors[0].detail
    assert [read(text, decimal=mark)[0].request.contract.strike for mark in ("point", "comma")] == [1.25, 1250]


def test_the_books_own_columns_travel_as_labels():
    first, second = read(book({"Desk": "FX", "comment": "=1+1"}, {"id": ""}))
    assert (first.id, first.labels) == ("a", {"Desk": "FX", "comment": "=1+1"})
    assert (second.id, second.request) == ("3", first.request)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"spot,strike\n36,40\n", "No header"),
        (book().encode(), "no trades"),
        (book({"id": "é"}).encode("cp1252"), "Line 2 is not UTF-8"),
        (book({}, {}).encode() + b'"open,1\nb,2\n', "Row 4 is not valid CSV"),
        (book({"Model.Spot": "37"}).encode(), "'model.spot' appears 2 times"),
        (book({"model.dividend_yeild": "0.1"}).encode(), "name it model.dividend_yield"),
        (book({"Div yield": "0.1"}).encode(), "name it model.dividend_yield"),
        (book({"solver.xyz": "1"}).encode(), "'solver.xyz' is not a field"),
    ],
)
def test_a_fault_of_the_whole_file_raises_before_any_row(data, cause):
    with pytest.raises(InvalidRequest, match=cause):
        read_csv(data)


def test_a_later_error_is_placed_from_a_stored_origin():
    (row,) = read("Title\n\n" + book({"model.spot": "1|2"}))
    errors = [FieldError(pointer=pointer, detail="Wrong") for pointer in ["/model/spot/1", "/contract/exercise", ""]]
    places = [error.detail for error in locate(errors, json.loads(json.dumps(row.origin)))]
    assert places == ["Row 4, column model.spot: Wrong", "Row 4, column contract.exercise.*: Wrong", "Row 4: Wrong"]


@quick
@given(st.floats(1e-6, 1e12), st.sampled_from([",", ";", "\t"]), st.sampled_from([".", ","]))
def test_any_number_comes_through_to_the_bit(strike, delimiter, mark):
    cells = {"contract.strike": repr(strike), "model.rate": "0.06", "model.volatility": "0.2"}
    (row,) = read(book({name: text.replace(".", mark) for name, text in cells.items()}, delimiter=delimiter))
    assert row.request.contract.strike == strike


@quick
@given(st.sampled_from(list(TRADE)[1:]), st.text('0129.,-+e%|;[]{}"/ \nJan٣', max_size=12))
def test_any_cell_gives_a_request_or_a_placed_error(column, text):
    row, *_ = read(book({column: text}, *[{}] * 6))
    assert (row.request is None) == bool(row.errors)
    assert all(error.detail.startswith("Row 2") for error in row.errors)


@pytest.mark.parametrize("text", ["18-Sept-27", "18 SEPT 2027", "Sept. 18, 2027", "18Sept2027", "18 September 2027"])
def test_september_may_have_four_letters(text):
    assert read(book({"valuation_date": text}))[0].request.valuation_date.isoformat() == "2027-09-18"


def test_one_cell_may_hold_a_large_correlation_matrix():
    matrix = [[1 if row == column else 0.125 for column in range(170)] for row in range(170)]
    (row,) = read(book({"model.spot": "|".join(["36"] * 170), "model.correlation": str(matrix)}))
    assert row.request.model.correlation == matrix


def test_a_book_is_counted_before_any_row_is_read():
    counts = []
    read_csv(book({}, {}, {}).encode(), BookOptions(spot_shifts=[0, 0.1]), counts.append)
    assert counts == [6]
