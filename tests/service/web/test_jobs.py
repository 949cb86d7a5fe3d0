"""Following a job or a book, through edits, reloads and a failing network."""

import csv
import os
import re
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import expect

from tests.servers import eventually
from tests.service.samples import ENDLESS, PUT, changed
from tests.service.web.steps import PHONE, copied, expect_met, field, press, priced, result_in

BOOK = (Path(__file__).parents[3] / "examples" / "book.csv").read_text().splitlines()
DROP = """text => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([text], "desk.csv"));
    document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true, cancelable: true}));
}"""


def jobs(server):
    return server.http.get("/v1/jobs?limit=1000").json()["items"]


def test_a_job_runs_on_through_typing_and_a_reload_until_it_is_cancelled(visit, server):
    page = visit(server, ENDLESS)
    before = len(jobs(server))
    page.dblclick("#price")
    expect(page.locator("#value")).to_have_text(re.compile(r"26\.\d+ ± 0\.\d+"))
    field(page, "/contract/strike").fill("101")
    page.reload()
    expect(page.locator("#clock")).to_have_text(re.compile(r"\d+ s, working towards ± 0.0001"))
    expect(page.locator("#stale")).to_contain_text("The request has changed")

    page.route("**/cancel", lambda route: route.abort(), times=1)
    press(page, "Cancel")
    expect(page.locator("#news")).to_have_text("The job was not cancelled. The server is not answering.")
    assert jobs(server)[0]["status"] == "running"
    page.dblclick("#cancel")
    expect(page.locator("#status")).to_have_text("Cancelled")
    expect(page.locator("#news")).to_be_hidden()
    assert [job["status"] for job in jobs(server)[: -before or None]] == ["cancelled"]


def test_price_cannot_be_pressed_before_the_form_has_loaded(context, server):
    page = context.new_page()
    held = []
    page.route("**/examples.json", lambda route: held.append(route))
    with page.expect_request("**/examples.json"):
        page.goto(server.url)
    expect(page.locator("#price")).to_be_disabled()
    held[0].continue_()
    press(page, "Price")
    expect_met(page)
    page.close()


def test_another_price_cancels_the_running_job_and_says_so(visit, server):
    page = visit(server, ENDLESS)
    press(page, "Price")
    expect(page.locator("#clock")).to_be_visible()
    page.select_option("#example", "bermudan-put")
    priced(page)
    expect(page.locator("#replaced")).to_have_text("The earlier job was cancelled.")
    eventually(lambda: jobs(server)[1]["status"] == "cancelled")


def test_a_job_is_queued_once_and_followed_through_a_cut_and_a_hung_server(visit, server):
    page = visit(server, PUT, prepare=lambda page: page.clock.install())
    before = len(jobs(server))
    faults = [
        lambda route: (route.fetch(), route.abort()),  # the job is queued, but the answer is lost
        lambda route: route.continue_(),
        lambda route: None,  # its events hang
        lambda route: route.fulfill(status=502, body="Bad gateway"),
    ]
    page.route("**/v1/**", lambda route: faults.pop(0)(route) if faults else route.continue_())
    with page.expect_request("**/events"):
        press(page, "Price")
        expect(page.locator("#status")).to_contain_text("not answering")
    page.clock.fast_forward(21_000)
    expect(page.locator("#clock")).to_have_text(re.compile(r"2\d s"))
    expect_met(page)
    assert (len(jobs(server)), faults) == (before + 1, [])


def test_a_key_is_asked_for_and_used_but_never_copied(visit, start_server):
    key = "a-key-for-this-test-only"
    page = visit(start_server(api_keys=key), changed(PUT, "solver", hedge=True))
    press(page, "Price")
    expect(page.locator("#problem")).to_contain_text("Enter your API key")
    press(page, "curl")
    page.fill("#key", key)
    curl = copied(page, "#copy")
    press(page, "Python")
    for command, code in [("bash", curl), (sys.executable, page.text_content("#snippet"))]:
        assert key not in code
        printed = subprocess.check_output([command, "-c", code], env=os.environ | {"STOPWISE_API_KEY": key}, text=True)
        assert "interval" in printed.lower()
    priced(page)
    job = result_in(page)["job_id"]
    page.reload()
    expect(page.locator("#key")).to_be_focused()
    page.keyboard.type(key)
    page.keyboard.press("Tab")
    expect_met(page)
    assert result_in(page)["job_id"] == job


def test_a_book_is_dropped_priced_and_downloaded_behind_a_path_prefix(visit, server):
    def proxy(route):
        if "/desk/" in route.request.url:
            route.fulfill(response=route.fetch(url=route.request.url.replace("/desk/", "/")))
        else:
            route.abort()

    page = visit(server, PUT, width=PHONE, path="/desk/", prepare=lambda page: page.route("**/*", proxy))
    priced(page)
    page.evaluate(DROP, "\n".join([*BOOK[:2], BOOK[1].replace("put-36", "<b>bad</b>").replace(",0.2,", ",x,")]))
    expect(page.locator("#book .badge")).to_have_text("1 of 2 priced, 1 failed")
    page.reload()
    expect(page.locator("#book .prose tbody tr")).to_have_text(re.compile("<b>bad</b>.*model.volatility"))
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE
    with page.expect_download() as download:
        press(page, "Download CSV")
    assert download.value.suggested_filename == "desk-prices.csv"
    rows = list(csv.DictReader(Path(download.value.path()).read_text().splitlines()))
    assert [row["status"] for row in rows] == ["succeeded", "failed"]


def test_a_book_that_cannot_be_read_says_why_and_one_that_runs_can_be_cancelled(visit, server, tmp_path):
    page = visit(server)
    page.evaluate(DROP, "")
    expect(page.locator("#book .notice")).not_to_be_empty()
    book = tmp_path / "slow.json"
    book.write_text(str([ENDLESS]).replace("'", '"'))
    with page.expect_file_chooser() as chooser:
        page.locator("#choose-book").press("Enter")
    chooser.value.set_files(book)
    expect(page.locator("#book .badge")).to_have_text("0 of 1 priced")
    press(page, "Cancel the book")
    expect(page.locator("#book .badge")).to_have_text("0 of 1 priced, 1 cancelled")
