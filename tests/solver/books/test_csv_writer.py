import csv
import io

import pytest

import stopwise
from stopwise.books import write_csv
from stopwise.spec import FieldError
from stopwise.spec.jobs import BatchItem
from stopwise.spec.problems import input_problem
from tests.service.samples import PUT


@pytest.fixture(scope="module")
def result():
    return stopwise.price(PUT | {"outputs": ["greeks", "exercise"]})


def table(text, delimiter=","):
    return list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"), newline=""), delimiter=delimiter))


def test_figures_come_through_to_the_bit_beside_failures(result):
    error = input_problem([FieldError(pointer="/model/spot", detail="Row 3, column model.spot: Wrong")])
    items = [
        BatchItem(id="a", status="failed", error=error),
        BatchItem(id="b", status="succeeded", result=result, labels={"price": "mine", "spot_shift": -0.1}),
    ]
    failed, priced = table(write_csv(items))
    assert (failed["price"], failed["error"]) == ("", "Row 3, column model.spot: Wrong")
    assert (priced["book.price"], priced["spot_shift"]) == ("mine", "-0.1")
    figures = [float(priced[name]) for name in ["price", "low", "delta", "expected_life"]]
    assert figures == [result.price, result.interval.low, result.greeks.delta[0].value, result.exercise.expected_life]


def test_a_decimal_comma_comes_with_semicolons(result):
    (row,) = table(write_csv([BatchItem(id="a.b", status="succeeded", result=result)], "comma"), ";")
    assert (row["id"], row["price"]) == ("a.b", repr(result.price).replace(".", ","))


@pytest.mark.parametrize("text", ["=1+1", "+1+1", "-1-1", "-A1", "@SUM(A1)", "\t=1", "\r\n=1"])
def test_text_never_becomes_a_formula(text):
    (row,) = table(write_csv([BatchItem(id=text, status="queued", labels={text: text})]))
    assert row["id"] == row[f"'{text}"] == f"'{text}"


def test_only_text_beyond_ascii_needs_the_mark_for_excel():
    plain, accented = (write_csv([BatchItem(id=name, status="queued")]) for name in ['a,"b"\nc', "Zürich"])
    assert (plain.startswith("\ufeff"), accented.startswith("\ufeff")) == (False, True)
    assert [table(text)[0]["id"] for text in (plain, accented)] == ['a,"b"\nc', "Zürich"]
