"""Chains and calibrations."""

import pytest
from playwright.sync_api import expect

import stopwise
from tests.service.web.steps import PHONE, chart, expect_met, paste, press, priced, request_in, result_in

SHEET = """Quotes at the close

Symbol\tOption Type\tStrike\tExpiration\tMid
<b>A\tP\t90\t18/06/2027\t2,10
B\tcall\t110\t18/06/2027\t2,45
C\tC\t100\t17/12/2027\t9,80
D\tP\t120\t17/12/2027\t1,00
E\tP\tninety\t17/12/2027\t1,00
"""


def paste_quotes(page, text):
    page.locator("#quotes").select_text()
    paste(page, "quotes", text)


def test_pasted_quotes_give_smiles_and_failed_rows_and_outlive_a_reload(visit, server):
    page = visit(server, width=PHONE)
    page.select_option("#example", "option-chain")
    paste_quotes(page, "90\t2.1")
    press(page, "Price")
    expect(page.locator("#fields .error")).to_contain_text("right,strike,expiry")
    expect(page.locator("#quotes")).to_be_focused()

    paste_quotes(page, SHEET)
    page.reload()
    expect(page.locator("#quotes")).to_have_value(SHEET)
    priced(page)
    expect(page.locator("#value")).to_have_text("3 of 5 volatilities implied")
    expect(page.locator("#warnings")).to_contain_text("Row 8, strike")
    expect(page.locator("#rows .failed tbody tr").first).to_contain_text("below the intrinsic value")
    expect(page.locator("#rows tbody th")).to_have_text(["D", "E", "<b>A", "B", "C"])
    expect(page.locator("#stale")).to_be_hidden()
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE

    request = request_in(page)
    assert request["options"]["price"] == [2.1, 2.45, 9.8, 1, 1]
    a, b, c = map(pytest.approx, stopwise.price_chain(request).volatility[:3])
    dots = "chart.data.datasets.filter(each => each.showLine === false)"
    assert chart(page, "smile", f"{dots}.map(each => [each.label, each.data.map(({{x, y}}) => [x, y])])") == [
        ["2027-06-18", [[90, a], [110, b]]],
        ["2027-12-17", [[100, c]]],
    ]
    page.reload()
    expect(page.locator("#value")).to_have_text("3 of 5 volatilities implied")
    press(page, "curl")
    expect(page.locator("#snippet")).to_contain_text("/v1/option-chains")


def test_the_page_takes_what_a_pasted_table_lacks(visit, server):
    page = visit(server, width=PHONE)
    page.select_option("#example", "option-chain")
    paste_quotes(page, "Strike\tVolatility\n100\t9.4\n105\t9.1")
    page.get_by_text("What the table lacks").click()
    page.fill("#quotes-right", "put")
    page.fill("#quotes-expiry", "0.5")
    press(page, "Price")
    expect(page.locator("#fields .error")).to_contain_text("percentage points")
    page.fill("#quotes-units", "volatility=percent")
    priced(page)
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE
    assert result_in(page)["volatility"] == [0.094, 0.091]


def test_a_calibration_plots_its_fit_and_gives_its_model(visit, server):
    page = visit(server)
    page.select_option("#example", "hull-white-calibration")
    press(page, "Calibrate")
    expect_met(page)
    quotes = result_in(page)["quotes"]
    expect(page.locator("#value")).to_have_text(f"{len(quotes)} of {len(quotes)} quotes met")
    expect(page.locator("#rows pre")).to_contain_text('"hull_white"')
    assert chart(page, "smile", "chart.data.datasets[1].data.map(({y}) => y)") == [each["fitted"] for each in quotes]
    press(page, "Python")
    expect(page.locator("#snippet")).to_contain_text("client.calibrate(request)")
