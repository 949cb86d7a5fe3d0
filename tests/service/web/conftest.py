"""The web page against a real server: in Chromium, or in Firefox if TEST_BROWSER is `firefox`."""

import json
import os
import shutil
from urllib.parse import quote

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.service.web.steps import field

IN_FIREFOX = os.environ.get("TEST_BROWSER") == "firefox"
NAMES = ["firefox-esr", "firefox"] if IN_FIREFOX else ["chromium", "chromium-browser"]
BROWSER = next(filter(None, map(shutil.which, NAMES)), None)
expect.set_options(timeout=60_000)


def chromium(playwright):
    quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
    browser = playwright.chromium.launch(executable_path=BROWSER, args=quiet)
    return browser.new_context(permissions=["clipboard-read", "clipboard-write"])


def firefox(playwright):
    """The system's own, by WebDriver BiDi. Playwright 1.66 asks for a command that Firefox 157 lacks; 1.58 does not.

    That one reports no downloads, so the tests that wait for one time out.
    """
    clipboard = {"dom.events.testing.asyncClipboard": True}
    browser = playwright.firefox.launch(channel="moz-firefox", executable_path=BROWSER, firefox_user_prefs=clipboard)
    return browser.new_context()


@pytest.fixture(scope="module")
def context():
    """One window for all tests, since each new one is costly. The page keeps nothing beyond its own tab."""
    if not BROWSER:
        pytest.skip(f"{NAMES[0]} is not on PATH; on Debian, apt-get install {NAMES[0]}")
    with sync_playwright() as playwright:
        context = (firefox if IN_FIREFOX else chromium)(playwright)
        context.new_page()  # keeps the window open between tests
        yield context


@pytest.fixture
def visit(context):
    """Opens the page. The test fails if a script throws, the content policy is broken or another site is called."""
    faults = []

    def open_page(server, request=None, width=1200, path="/", prepare=None):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 700})
        page.on("pageerror", lambda error: faults.append(error))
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
