"""A portfolio, from its dropped files down to one trade."""

import json
from math import exp
from pathlib import Path

import pytest
from playwright.sync_api import expect

import stopwise
from tests.service.web.steps import PHONE, chart, downloaded, expect_met, press, rows_downloaded

EXAMPLES = Path(__file__).parents[3] / "examples" / "portfolio"
FILES = {name: (EXAMPLES / name).read_text() for name in ("history.csv", "market.json", "trades.csv")}
DROP = """files => {
    const dataTransfer = new DataTransfer();
    for (const [name, text] of Object.entries(files)) dataTransfer.items.add(new File([text], name));
    document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true, cancelable: true}));
}"""


def test_dropped_files_give_totals_risk_and_scenarios_down_to_a_trade(visit, server):
    page = visit(server, width=PHONE)
    page.evaluate(DROP, FILES)
    page.fill("#portfolio-group", "desk")
    press(page, "Value the portfolio")
    expect_met(page)
    settings = {"group_by": "desk", "outputs": ["greeks"], "value_at_risk": {}}
    tables = {"trades": EXAMPLES / "trades.csv", "scenarios": EXAMPLES / "history.csv"}
    expected = stopwise.price_portfolio(json.loads(FILES["market.json"]) | settings | tables)
    deltas = {row["factor"]: float(row["delta"]) for row in rows_downloaded(page, "risk") if row["delta"]}
    assert deltas == {name: each.value for name, each in expected.risk.delta.items()}
    line, bars = chart(page, "histogram", "chart.data.datasets.map(({data}) => data)")
    assert (line[0]["x"], sum(bar["y"] for bar in bars)) == (-expected.value_at_risk.value, 250)
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE
    assert "acme-put-75" in downloaded(page, "Save as a report")

    press(page, "Show the group fx")
    assert [row["id"] for row in rows_downloaded(page, "trades")] == ["dollar-call", "dollar-hedge"]
    press(page, "Show the trade dollar-call")
    assert float(rows_downloaded(page, "scenarios")[0]["pnl"]) == min(expected.trades[6].pnl)
    press(page, "Back to the whole")
    page.reload()
    expect_met(page)
    shown = float(page.inner_text("#value").split()[0].replace(",", ""))
    assert shown == pytest.approx(expected.total.value, abs=1)


def test_a_bad_table_names_its_cause_and_a_bad_trade_is_said_to_be_missing(visit, server):
    page = visit(server)
    page.evaluate(DROP, FILES | {"history.csv": "id,ACME\n<b>a</b>,81\n"})
    press(page, "Value the portfolio")
    expect(page.locator("#portfolio .notice")).to_contain_text("Column 'ACME' seems to hold points")
    trades = FILES["trades.csv"].replace("put,75", "put,x")
    page.evaluate(DROP, {"history.csv": "id,ACME\n<b>a</b>,-0.1\n", "trades.csv": trades})
    press(page, "Value the portfolio")
    expect(page.locator("#interval")).to_contain_text("1 of 11 trades failed")
    expect(page.locator("#rows .failed tbody")).to_contain_text("Row 2, column contract.strike")
    expect(page.get_by_role("rowheader", name="<b>a</b>")).to_be_visible()
    page.fill("#portfolio-quantile", "95%")
    page.keyboard.press("Tab")
    expect(page.locator("#stale")).to_be_visible()


def test_each_netting_set_shows_its_exposure_and_its_cva_by_trade(visit, server):
    forward = {"on": ["BOLT"], "contract": {"type": "forward", "strike": 45, "expiry": 1}}
    request = json.loads(FILES["market.json"]) | {
        "trades": [
            forward | {"id": name, "netting_set": name.upper(), "quantity": n} for name, n in [("a", 1), ("b", -2)]
        ],
        "netting_sets": {name: {"hazard_rate": 0.02} for name in "AB"},
        "outputs": ["exposure"],
        "exposure": {"dates": ["2027-04-05", "2027-07-05"]},
    }
    page = visit(server)
    page.evaluate(DROP, {"whole.json": json.dumps(request)})
    press(page, "Value the portfolio")
    expect_met(page)
    press(page, "Show the netting set B")
    expected = stopwise.price_portfolio(request).netting_sets["B"]
    rows = rows_downloaded(page, "netting")
    assert [(row["date"], float(row["discounted_positive"])) for row in rows] == [
        (day, each.discounted_positive.value)
        for day, each in zip(request["exposure"]["dates"], expected.exposure.dates, strict=True)
    ]
    assert [(row["id"], float(row["cva"])) for row in rows_downloaded(page, "cva")] == [
        ("b", expected.cva_by_trade["b"].value)
    ]


def test_the_profit_since_yesterday_is_split(visit, server):
    request = json.loads(FILES["market.json"])
    previous = json.loads(json.dumps(request["market"]).replace('"spot": 45', '"spot": 44')) | {
        "valuation_date": "2027-01-03"
    }
    trade = {"id": "a", "on": ["BOLT"], "contract": {"type": "forward", "strike": 45, "expiry": "2028-01-04"}}
    page = visit(server)
    page.evaluate(DROP, {"whole.json": json.dumps(request | {"trades": [trade], "previous": previous})})
    press(page, "Value the portfolio")
    expect_met(page)
    parts = {row["part"]: float(row["value"]) for row in rows_downloaded(page, "attribution")}
    assert parts["spots"] == pytest.approx(exp(-0.03))
