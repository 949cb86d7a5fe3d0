"""The web page in Chromium, against a real server."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from playwright.sync_api import expect, sync_playwright

import stopwise
from stopwise.spec.display import ends
from tests.servers import eventually
from tests.service.samples import ENDLESS, PUT, changed

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
PLOTS = ["narrowing", "budget", "region", "probabilities", "sensitivity"]
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH; on Debian, apt-get install chromium")
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def visit(browser):
    """Opens the page. The test fails if a script throws, the content policy is broken or another site is called."""
    faults = []
    context = browser.new_context(permissions=["clipboard-read", "clipboard-write"])

    def open_page(server, request=None, width=1400):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 900})
        page.on("pageerror", faults.append)
        page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        page.on("request", lambda call: call.url.startswith(server.url) or faults.append(call.url))
        page.goto(server.url)
        expect(field(page, "/model/type")).to_be_visible()
        if request:
            press(page, "JSON")
            page.fill("#json", json.dumps(request))
            press(page, "Form")
        return page

    yield open_page
    context.close()
    assert faults == []


def field(page, pointer):
    return page.locator(f'[id="{pointer}"]')


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def request_in(page):
    press(page, "JSON")
    return json.loads(page.input_value("#json"))


def expect_price(page, request):
    low, high = ends(stopwise.price(request).interval)
    expect(page.locator("#status")).to_contain_text("Tolerance met")
    expect(page.locator("#interval")).to_contain_text(f"between {low} and {high}")


def test_an_edited_request_is_priced_and_plotted(visit, server):
    page = visit(server, PUT)
    field(page, "/model/spot").fill("38")
    page.get_by_label("Greeks", exact=True).check()
    page.get_by_role("checkbox", name="Exercise").check()
    press(page, "Price")
    expect_price(page, changed(PUT, "model", spot=38) | {"outputs": ["greeks", "exercise"]})
    expect(page.locator("#greeks tbody tr")).to_have_count(5)
    for name in PLOTS:
        assert page.evaluate(f"Chart.getChart(document.querySelector('#{name} canvas')).data.datasets[0].data.length")
    field(page, "/model/spot").fill("39")
    expect(page.locator("#status")).to_have_text("The request has changed")


def test_every_example_comes_through_the_form_unchanged(visit, server):
    page = visit(server)
    examples = server.http.get("/examples.json").json()
    assert examples
    for name, example in examples.items():
        press(page, "Form")
        page.select_option("#example", name)
        # Every control writes back what it shows.
        page.locator("#fields :is(input:not([type=checkbox]), textarea)").evaluate_all(
            "boxes => boxes.forEach(box => box.value && box.dispatchEvent(new Event('input')))"
        )
        assert request_in(page) | {"outputs": []} == example | {"outputs": []}


def test_another_type_keeps_the_fields_that_it_shares(visit, server):
    page = visit(server, PUT)
    field(page, "/model/type").select_option("heston")
    field(page, "/model/v0").fill(".04")
    assert request_in(page)["model"] == {"type": "heston", "spot": 36, "rate": 0.06, "v0": 0.04}


def test_errors_stand_beside_their_fields_as_text(visit, server):
    page = visit(server, changed(PUT, "model", **{"<img src=x>": 1}))
    field(page, "/model/volatility").fill("0,2")
    press(page, "Price")
    expect(page.locator('[data-pointer="/model/volatility"] .error')).to_contain_text("should be a number")
    expect(page.locator('[data-pointer="/model/<img src=x>"]')).to_contain_text("<img src=x>There is no such field")
    assert page.locator("main img").count() == 0
    press(page, "JSON")
    page.fill("#json", "{")
    press(page, "Form")
    expect(page.locator("#problem")).to_contain_text("cannot be read")


def test_the_interval_shows_while_a_job_runs_and_cancel_stops_it(visit, server):
    page = visit(server, ENDLESS)
    press(page, "Price")
    expect(page.locator("#value")).to_have_text(re.compile(r"26\.\d+ ± 0\.\d+"))
    expect(page.locator("#narrowing")).to_be_visible()
    press(page, "Cancel")
    eventually(lambda: server.http.get("/v1/jobs?limit=1").json()["items"][0]["status"] == "cancelled")


def copied(page, view):
    press(page, view)
    press(page, "Copy")
    expect(page.locator("#copy")).to_have_text("Copied")
    return page.evaluate("navigator.clipboard.readText()")


def test_a_key_is_asked_for_and_used_but_never_copied(visit, start_server):
    key = "a-key-for-this-test-only"
    request = changed(PUT, "solver", hedge=True)
    page = visit(start_server(api_keys=key), request)
    press(page, "Price")
    expect(page.locator("#problem")).to_contain_text("Enter your API key")
    page.fill("#key", key)
    press(page, "Price")
    expect_price(page, request)
    for view, command in [("curl", "bash"), ("Python", sys.executable)]:
        code = copied(page, view)
        assert key not in code
        printed = subprocess.check_output([command, "-c", code], env=os.environ | {"STOPWISE_API_KEY": key}, text=True)
        assert "interval" in printed.lower()


def test_the_copied_curl_call_passes_any_text_through_the_shell(visit, server):
    request = changed(PUT, "contract", payoff="it's $(echo a) `echo b` \\ \n \" $HOME !!")
    code = 'curl() { printf %s "${@: -1}"; }\n' + copied(visit(server, request), "curl")
    assert json.loads(subprocess.check_output(["bash", "-c", code])) == request


def test_it_fits_a_phone(visit, server):
    page = visit(server, PUT | {"outputs": ["greeks", "exercise"]}, width=360)
    press(page, "Price")
    expect(page.locator("#region")).to_be_visible()
    expect(page.locator("#value")).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
