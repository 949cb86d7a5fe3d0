"""Results that can be read and kept, and refusals that cost the user nothing."""

import json
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

import stopwise
from stopwise_service.cli import app
from tests.service.samples import ENDLESS, PUT, changed
from tests.service.web.steps import (
    chart,
    downloaded,
    expect_met,
    field,
    press,
    priced,
    request_in,
    result_in,
    rows_downloaded,
)
from tests.solver.books.samples import table, text, workbook

AMERICAN = changed(PUT, "contract", exercise={"style": "american", "expiry": 1})


def choose(page, name, content):
    expect(page.locator("#book:visible #close-book:not(:visible)")).to_have_count(0)  # the last book has ended
    page.set_input_files("#book-file", {"name": name, "mimeType": "text/csv", "buffer": content})


def test_one_books_spelling_is_not_the_next_ones_and_a_sheet_can_be_named(visit, server):
    page = visit(server)
    dated = text({"valuation_date": "2027-01-04", "contract.exercise.expiry": "03/04/2027"}).encode()
    choose(page, "first.csv", dated)
    expect(page.locator("#book .badge")).to_have_text("0 of 1 priced, 1 failed")
    page.select_option("#book [name=date_order]", "dmy")
    press(page, "Send again")
    expect(page.locator("#book .badge")).to_have_text("1 of 1 priced")
    choose(page, "second.csv", dated)
    expect(page.locator("#book .badge")).to_have_text("0 of 1 priced, 1 failed")
    choose(page, "two.xlsx", workbook(Long=table({"quantity": 2}, {"quantity": 1, "model.rate": 4.2}), Short=table({})))
    expect(page.locator("#book > .notice")).to_contain_text("`sheet`")
    page.fill("#book [name=sheet]", "Long")
    press(page, "Send again")
    expect(page.locator("#book .badge")).to_have_text("2 of 2 priced, 1 with warnings")
    expect(page.locator("#book .warned")).to_contain_text("4.2 is 420%")
    (total,) = rows_downloaded(page, "totals")
    assert float(total["value"]) == pytest.approx(2 * 4.4867 + 4, abs=2e-3)


def test_an_american_region_is_solid_and_plots_give_their_numbers_by_date(visit, server):
    dates = ["2027-04-05", "2027-07-05"]
    request = AMERICAN | {"valuation_date": "2027-01-04", "outputs": ["exercise", "exposure", "greeks"]}
    page = visit(server, request | {"exposure": {"dates": dates}, "greeks": {"only": ["delta"]}})
    priced(page)
    result = result_in(page)
    painted = """(() => {
        const {x, y} = chart.scales, ratio = chart.currentDevicePixelRatio;
        const [left, right] = [0.1, 0.9].map(t => x.getPixelForValue(t));
        const {data} = chart.ctx.getImageData(left * ratio, y.getPixelForValue(32) * ratio, (right - left) * ratio, 1);
        return data.every((value, place) => place % 4 != 3 || value > 250);
    })()"""
    assert chart(page, "region", painted)
    exposure = rows_downloaded(page, "exposure")
    assert [row["date"] for row in exposure] == dates
    assert float(exposure[1]["discounted_positive"]) == result["exposure"]["dates"][1]["discounted_positive"]["value"]
    assert chart(page, "exposure", "chart.scales.x.ticks.every(({label}) => /^2027-/.test(label))")
    assert float(rows_downloaded(page, "greeks")[0]["value"]) == result["greeks"]["delta"][0]["value"]

    for name in ("Greeks", "Exposure"):
        page.get_by_role("checkbox", name=name, exact=True).uncheck()
    priced(page)
    page.get_by_role("checkbox", name="Exposure").check()
    assert request_in(page)["exposure"] == {"dates": dates}


def test_exercise_that_pays_only_just_before_dividends_is_still_drawn(visit, server):
    page = visit(server)
    page.select_option("#example", "american-with-dividends")
    priced(page)
    drawn = chart(
        page, "region", "chart.data.datasets.filter(({type}) => !type).flatMap(({data}) => data.map(({x}) => x))"
    )
    assert drawn == [each["time"] for each in result_in(page)["exercise"]["dates"] if each["region"]] != []


def test_a_whole_chain_is_downloaded_and_its_surface_prices_a_trade(visit, server):
    strikes = [80 + place / 15 for place in range(600)]
    options = {"right": "put", "strike": strikes, "expiry": 1, "volatility": 0.2, "labels": {"note": "=1+1"}}
    model = {"type": "black_scholes", "spot": 100, "rate": 0.04}
    page = visit(server, {"model": model, "options": options})
    priced(page)
    rows = rows_downloaded(page, "chain")
    assert ([float(row["price"]) for row in rows], rows[0]["note"]) == (result_in(page)["price"], "'=1+1")

    options = {"right": ["call", "put"] * 5, "strike": sorted([90, 95, 100, 105, 110] * 2), "expiry": 1}
    prices = stopwise.price_chain({"model": model | {"volatility": 0.2}, "options": options}).price
    page = visit(server, {"model": model, "options": options | {"price": prices}, "imply": ["surface"]})
    priced(page)
    assert float(rows_downloaded(page, "forwards")[0]["forward"]) == pytest.approx(104.08, abs=0.02)
    page.get_by_role("link", name="Price with this model").click()
    expect(field(page, "/model/type")).to_have_value("local_volatility")
    press(page, "Price")
    expect(page.locator("#summary h2")).to_contain_text("method")
    assert result_in(page)["price"] == pytest.approx(prices[5], abs=0.02)


def test_any_number_can_be_solved_for(visit, server):
    page = visit(server, AMERICAN)
    field(page, "/model/volatility").click()
    press(page, "Solve for this")
    page.keyboard.type("5")
    priced(page)
    expect(page.locator("#summary h2")).to_contain_text("Volatility")
    shown = float(re.match(r"[\d.]+(?=%)", page.inner_text("#value"))[0])
    assert stopwise.price(changed(AMERICAN, "model", volatility=shown / 100)).price == pytest.approx(5, abs=1e-3)


def test_the_page_and_the_command_write_the_same_report(visit, server, tmp_path):
    request = AMERICAN | {"outputs": ["greeks"]}
    page = visit(server, request)
    priced(page)
    (tmp_path / "put.json").write_text(json.dumps(request))
    done = CliRunner().invoke(app, ["report", str(tmp_path / "put.json"), "-o", str(tmp_path / "put.html")])
    saved, written = downloaded(page, "Save as a report"), (tmp_path / "put.html").read_text(encoding="utf-8")
    titles = ["Result", "Error budget", "Method", "Inputs", "Version", "As JSON"]
    sections = [dict(re.findall(r"<h2>(.*)</h2>\n(.*)", each)) for each in (saved, written)]
    assert (done.exit_code, [title for title in titles if title in sections[0]]) == (0, titles)
    for title in ("Error budget", "Inputs"):
        assert sections[0][title] == sections[1][title]
    assert stopwise.__version__ in sections[0]["Version"]


def test_a_refused_request_leaves_the_running_job_alone(visit, server):
    page = visit(server, ENDLESS)
    press(page, "Price")
    expect(page.locator("#value")).to_contain_text("±")
    field(page, "/contract/strike").fill("x")
    press(page, "Price")
    expect(field(page, "/contract/strike")).to_have_attribute("aria-invalid", "true")
    assert server.http.get("/v1/jobs?limit=1").json()["items"][0]["status"] == "running"
    press(page, "Cancel")
    expect(page.locator("#status")).to_have_text("Cancelled")


def test_a_reload_while_sending_keeps_the_job_and_a_message_goes_with_its_cause(visit, server):
    page = visit(server, PUT)
    before, held = len(server.http.get("/v1/jobs?limit=1000").json()["items"]), []
    page.route("**/v1/jobs", lambda route: held.append(route.fetch()), times=1)
    press(page, "Price")
    while not held:
        page.wait_for_timeout(20)
    page.reload()
    expect_met(page)
    assert len(server.http.get("/v1/jobs?limit=1000").json()["items"]) == before + 1

    page.route("**/report.html", lambda route: route.abort(), times=1)
    press(page, "Save as a report")
    expect(page.locator("#problem")).to_have_text("The server is not answering.")
    expect(page.locator("#problem")).to_be_hidden()


def test_the_page_and_the_command_write_the_same_report_of_a_book(visit, server, tmp_path):
    lines = (Path(__file__).parents[3] / "examples" / "positions.csv").read_text().splitlines()
    rows = [
        lines[0],
        lines[1].replace("floor", "<b>floor"),
        lines[2],
        lines[2].replace("cap", "bad").replace("22%", "x"),
    ]
    (book := tmp_path / "desk.csv").write_text("\n".join(rows))
    page = visit(server)
    page.set_input_files("#book-file", book)
    expect(page.locator("#book .badge")).to_have_text("2 of 3 priced, 1 failed")
    saved = downloaded(page, "Save the book's report")
    done = CliRunner().invoke(app, ["report", str(book), "--url", server.url, "-o", str(tmp_path / "desk.html")])
    written = (tmp_path / "desk.html").read_text(encoding="utf-8")
    assert (done.exit_code, saved.split("<details>")[0]) == (3, written.split("<details>")[0])
    assert all(part in saved for part in ("<h2>Totals</h2>", "failed: ", "&lt;b&gt;floor</summary>"))
    assert not any(tag in saved for tag in ("<script", "<b>", "src=", "href="))
    for title in ("Error budget", "Inputs", "Version"):
        sections = [re.findall(rf"<h3>{title}</h3>\n(.*)", each) for each in (saved, written)]
        assert (len(sections[0]), sections[0]) == (2, sections[1])
