"""What a user does on the page."""

import csv
import io
import json
from pathlib import Path

from playwright.sync_api import expect

PHONE = 360


def field(page, pointer):
    return page.locator(f'[id="{pointer}"]')


def part(page, pointer):
    return page.locator(f'[data-pointer="{pointer}"]')


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def request_in(page):
    press(page, "JSON")
    expect(page.locator("#json")).to_be_visible()
    request = json.loads(page.input_value("#json"))
    press(page, "Form")
    expect(page.locator("#json")).to_be_hidden()
    return request


def paste(page, pointer, text):
    page.evaluate("text => navigator.clipboard.writeText(text)", text)
    field(page, pointer).press("Control+V")
    page.evaluate("import(new URL('static/spelling.js', location)).then(({allRead}) => allRead()).then(() => {})")


def downloaded(page, button):
    with page.expect_download() as download:
        press(page, button)
    return Path(download.value.path()).read_text(encoding="utf-8-sig")


def rows_downloaded(page, name):
    return list(csv.DictReader(io.StringIO(downloaded(page, f"Download {name} as CSV"))))


def copied(page, button):
    page.click(button)
    expect(page.locator(button)).to_have_text("Copied")
    return page.evaluate("navigator.clipboard.readText()")


def priced(page):
    press(page, "Price")
    expect_met(page)


def expect_met(page):
    expect(page.locator("#status")).to_contain_text("Tolerance met")


def result_in(page):
    return json.loads(page.text_content("#raw pre"))


def chart(page, name, expression):
    return page.evaluate(f"(chart => {expression})(Chart.getChart(document.querySelector('#{name} canvas')))")
