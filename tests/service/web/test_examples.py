"""Examples with unusual fields go through the form as they are, and their results are shown."""

import json
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.service.web.steps import chart, expect_met, press, result_in, rows_downloaded

EXAMPLES = Path(__file__).parents[3] / "examples"
RETYPE = "boxes => boxes.forEach(box => box.value && box.dispatchEvent(new Event('input')))"


def price_example(page, name):
    """Returns the request that was sent, after every box has written back what it shows."""
    page.select_option("#example", name)
    page.locator("#fields :is(input:not([type=checkbox]), textarea)").evaluate_all(RETYPE)
    with page.expect_request(lambda call: call.method == "POST" and "/v1/" in call.url) as sent:
        page.click("#price")
    expect(page.locator("#status")).to_contain_text("Tolerance")
    return sent.value.post_data_json


@pytest.mark.parametrize(
    "name", ["bermudan-from-quotes", "market-model-calibration", "contracted-storage", "market-model"]
)
def test_an_example_is_sent_as_it_is_and_answered(visit, server, name):
    page, example = visit(server), server.http.get("/examples.json").json()[name]
    sent = price_example(page, name)
    assert sent | {"outputs": []} == example | {"outputs": []}
    assert set(example.get("outputs", [])) <= set(sent.get("outputs", []))
    expect(page.locator("#raw")).to_be_visible()


def test_a_cubes_fit_has_a_line_for_each_tenor(visit, server):
    page = visit(server)
    price_example(page, "market-model-calibration")
    assert [row["tenor"] for row in rows_downloaded(page, "quotes")] == ["1y", "2y", "5y"] * 4
    assert max(chart(page, "smile", "chart.data.datasets.map(each => each.data.length)")) == 4  # one for each expiry


def test_risk_to_quotes_is_shown_by_quote(visit, server):
    page = visit(server)
    price_example(page, "bermudan-from-quotes")
    assert chart(page, "sensitivity", "chart.data.datasets[0].label") == "Par quote up 1 basis point"
    expect(page.locator("#matrices tbody tr")).to_have_count(4 * 3)  # expiries by tenors, with the offsets across


def test_a_live_trade_shows_its_state_and_its_cash_flows(visit, server):
    page = visit(server)
    assert price_example(page, "note-from-fixings") == json.loads((EXAMPLES / "note-from-fixings.json").read_text())
    expect(page.locator("#facts")).to_contain_text("80, 125today's state")
    flows, rows = result_in(page)["cash_flows"], rows_downloaded(page, "cash-flows")
    assert [float(row["present_value"]) for row in rows] == [flow["present_value"]["value"] for flow in flows]
    expect(page.locator("#cash-flows tbody th")).to_have_text([row["date"] for row in rows])
    assert rows[-1]["date"] == "2028-01-06"  # five TARGET days after the last coupon date


def test_a_netting_set_shows_what_moves_its_cva(visit, server, tmp_path):
    request = json.loads((EXAMPLES / "portfolio" / "netting-set.json").read_text())
    request["trades"] = [trade for trade in request["trades"] if trade["id"] != "bermudan"]
    request["exposure"] = {"dates": [1, 2], "sensitivities": True, "relative_tolerance": 0.1}
    (tmp_path / "set.json").write_text(json.dumps(request))
    page = visit(server)
    press(page, "Portfolio…")
    page.set_input_files("#portfolio-market", tmp_path / "set.json")
    page.uncheck("#portfolio-risk")
    press(page, "Value the portfolio")
    expect_met(page)
    risk = result_in(page)["netting_sets"]["client"]["cva_risk"]
    assert {(row["greek"], row["factor"]): float(row["value"]) for row in rows_downloaded(page, "cva-risk")} == {
        ("hazard_rate", ""): risk["hazard_rate"]["value"],
        **{(greek, name): each["value"] for greek in ("delta", "rho") for name, each in risk[greek].items()},
    }
