"""The web page in Chromium, against a real server."""

import json
import shutil
from urllib.parse import quote

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.service.web.steps import field

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def context():
    """One window for all tests, since each new one is costly. The page keeps nothing beyond its own tab."""
    if not CHROMIUM:
        pytest.skip("Chromium is not on PATH; on Debian, apt-get install chromium")
    quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=quiet)
        context = browser.new_context(permissions=["clipboard-read", "clipboard-write"])
        context.new_page()  # keeps the window open between tests
        yield context


@pytest.fixture
def visit(context):
    """Opens the page. The test fails if a script throws, the content policy is broken or another site is called."""
    faults = []

    def open_page(server, request=None, width=1200, path="/", prepare=None):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 700})
        page.on("pageerror", faults.append)
        page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        page.on(
            "request", lambda call: call.url.removeprefix("blob:").startswith(server.url) or faults.append(call.url)
        )
        if prepare:
            prepare(page)
        page.goto(server.url + path + (f"#request={quote(json.dumps(request))}" if request else ""))
        expect(field(page, "/model/type")).to_be_visible()
        return page

    yield open_page
    for page in context.pages[1:]:
        page.close()
    assert faults == []
