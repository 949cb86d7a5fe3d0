"""Clipboard text as Excel gives it: tabs between cells, and a line end after every row. Nothing old may be priced."""

import pytest
from playwright.sync_api import expect

from tests.service.samples import PUT, changed
from tests.service.web.steps import field, part, paste, press, priced, request_in

SURFACE = {"times": [0.5, 1, 2], "strikes": [30, 40], "values": [[0.24, 0.21], [0.23, 0.22], [0.25, 0.26]]}
SKEWED = changed(PUT, "model", type="local_volatility", volatility=SURFACE)


def test_blanks_and_errors_in_a_surface_are_holes_in_their_places(visit, server):
    page = visit(server, SKEWED)
    paste(page, "/model/volatility/values/0/0", "\r\n31%\r\n32%\r\n")
    assert request_in(page)["model"]["volatility"]["values"] == [[None, 0.21], [0.31, 0.22], [0.32, 0.26]]
    paste(page, "/model/volatility/values/0/0", "41%\t\r\n#N/A\t42%\r\n43%\t44%\r\n")
    assert request_in(page)["model"]["volatility"]["values"] == [[0.41, None], [None, 0.42], [0.43, 0.44]]
    paste(page, "/model/volatility/values/0/0", "50%\r\n")
    assert request_in(page)["model"]["volatility"]["values"] == [[0.5, None], [None, 0.42], [0.43, 0.44]]


def test_a_shorter_paste_leaves_no_tail(visit, server):
    page = visit(server, changed(PUT, "contract", exercise={"style": "bermudan", "dates": [0.2, 0.4, 0.6, 0.8]}))
    paste(page, "/contract/exercise/dates/0", "0.5\r\n1\r\n")
    assert request_in(page)["contract"]["exercise"]["dates"] == [0.5, 1]
    page = visit(server, changed(PUT, "model", rate={"times": [1, 2, 3], "values": [0.01, 0.02, 0.03]}))
    paste(page, "/model/rate/values/0", "4%\r\n5%\r\n")
    press(page, "Price")
    expect(field(page, "/model/rate/values/2")).to_have_attribute("aria-invalid", "true")


def test_cells_are_read_as_a_books_are_and_an_ambiguous_date_is_asked_about(visit, server):
    page = visit(server, SKEWED | {"valuation_date": "2027-01-04"})
    paste(page, "/model/volatility/corner", "\t5,310\t5,400.5\r\n6/18/2027\t20%\t19%\r\n12/3/2027\t21%\t20%\r\n")
    surface = request_in(page)["model"]["volatility"]
    assert (surface["strikes"], surface["times"]) == ([5310, 5400.5], ["2027-06-18", "2027-12-03"])
    field(page, "/model/volatility:shape").select_option("By moneyness")
    paste(page, "/model/volatility/corner", "\t80%\t100%\r\n3/4/2027\t0,2\t0,19\r\n")
    expect(part(page, "/model/volatility")).to_contain_text("Nothing was pasted: '3/4/2027' may be")
    press(page, "Paste with the day first")
    assert request_in(page)["model"]["volatility"] == {
        "times": ["2027-04-03"],
        "moneyness": [0.8, 1],
        "values": [[0.2, 0.19]],
    }


def test_typed_spellings_are_rewritten_as_they_are_read(visit, server):
    page = visit(server)
    page.select_option("#example", "heston-put")
    for pointer, text in {"/model/vol_of_vol": "50%", "/model/rho": "−70%", "/contract/strike": "1,234.5"}.items():
        field(page, pointer).fill(text)
    request = request_in(page)
    assert (request["model"]["vol_of_vol"], request["model"]["rho"]) == (0.5, -0.7)
    expect(field(page, "/contract/strike")).to_have_value("1234.5")


@pytest.mark.parametrize(
    ("pointer", "shape", "expected"),
    [
        ("/model/correlation", "Matrix", [[1, 0.3], [0.3, 1]]),
        ("/model/dividend_yield", "Curve", {"times": [1], "values": [0.02]}),
        ("/model/volatility", "One each", [0.2, 0.25]),
        ("/contract/exercise/dates", "List", [0.5, 1]),
    ],
)
def test_a_new_shape_starts_from_the_value_that_was_there(visit, server, pointer, shape, expected):
    request = changed(PUT, "model", spot=[36, 37], volatility=[0.2, 0.25], correlation=0.3, dividend_yield=0.02)
    page = visit(server, changed(request, "contract", exercise={"style": "bermudan", "dates": {"end": 1, "count": 2}}))
    field(page, f"{pointer}:shape").select_option(shape)
    value = request_in(page)
    for step in pointer.split("/")[1:]:
        value = value[step]
    assert value == expected


def test_a_curve_may_be_pasted_as_par_quotes(visit, server):
    page = visit(server, PUT | {"valuation_date": "2027-01-04"})
    field(page, "/model/rate:shape").select_option("Par curve")
    field(page, "/model/rate/index").select_option("ESTR")
    paste(page, "/model/rate/swaps/0/tenor", "Tenor\tRate\r\n6M\t2,1%\r\n2Y\t2,4%\r\n")
    priced(page)
    assert request_in(page)["model"]["rate"] == {"index": "ESTR", "swaps": {"6M": 0.021, "2Y": 0.024}}
    field(page, "/model/rate/swaps/1/tenor").fill("6M")
    press(page, "Price")
    expect(page.locator("#fields .error")).to_contain_text("6M again")


@pytest.mark.parametrize(("spot", "closes", "expected"), [(36, "35,5", 35.5), ([36, 37], "35,5\t38", [35.5, 38])])
def test_fixings_are_pasted_with_a_column_for_each_asset(visit, server, spot, closes, expected):
    page = visit(server, changed(PUT, "model", spot=spot))
    page.locator("summary", has_text="fixings").click()
    paste(page, "/fixings/dates/0", f"Date\tClose\r\n30.12.2026\t{closes}\r\n31.12.2026\t{closes}\r\n")
    assert request_in(page)["fixings"] == {"dates": ["2026-12-30", "2026-12-31"], "values": [expected] * 2}


def test_a_pasted_chain_takes_the_place_of_the_example(visit, server):
    page = visit(server)
    page.select_option("#example", "option-chain")
    page.locator("#quotes").click()
    paste(page, "quotes", "Right\tStrike\tExpiry\tPrice\r\nP\t95\t0.5\t4\r\n")
    priced(page)
    expect(page.locator("#value")).to_have_text("1 of 1 volatilities implied")


def test_a_box_that_may_hold_a_list_reads_one_number_or_asks_which_is_meant(visit, server):
    page = visit(server, PUT)
    for text, number in [("5,310.25", 5310.25), ("5,000", 5000)]:
        field(page, "/model/spot").fill(text)
        assert request_in(page)["model"]["spot"] == number
    for text, as_list in [("5,310", "5, 310"), ("100,95", "100, 95")]:
        field(page, "/model/spot").fill(text)
        press(page, "Price")
        expect(part(page, "/model/spot")).to_contain_text(f"“{text}” may be one number or a list")
        expect(part(page, "/model/spot")).to_contain_text(f"a list as {as_list}.")
