"""Entering a request, and not losing it."""

import json
import subprocess

from playwright.sync_api import expect

from tests.service.samples import PUT, changed
from tests.service.web.steps import PHONE, copied, field, part, paste, press, priced, request_in

DIVIDENDS = [{"time": 0.25, "amount": 1}, {"time": 0.75, "fraction": 0.01}]


def test_every_example_comes_through_the_form_unchanged(visit, server):
    page = visit(server, width=PHONE)
    examples = server.http.get("/examples.json").json()
    assert examples
    for name in examples:
        page.select_option("#example", name)
        # Every control writes back what it shows, and there is then nothing to undo.
        body = page.locator("#fields :is(input:not([type=checkbox]), textarea)").evaluate_all(
            """boxes => {
                boxes.forEach(box => box.value && box.dispatchEvent(new Event('input')));
                return [document.querySelector('#reset').hidden, document.documentElement.scrollWidth,
                        document.querySelector('.doubt:not(:empty)')?.textContent];
            }"""
        )
        assert body == [True, PHONE, None], name
    assert request_in(page) | {"outputs": []} == examples[name] | {"outputs": []}


def test_another_type_sets_fields_aside_says_so_and_brings_them_back(visit, server):
    request = changed(PUT, "model", dividends=DIVIDENDS)
    page = visit(server, request)
    field(page, "/model/type").select_option("ornstein_uhlenbeck")
    field(page, "/model/mean").fill("40")
    assert "dividends" not in request_in(page)["model"]
    field(page, "/model/reversion").fill("1")
    priced(page)
    expect(page.locator("#warnings")).to_contain_text("Model: Left out under ornstein_uhlenbeck")
    expect(page.locator("#warnings")).to_contain_text("dividends")
    page.reload()
    field(page, "/model/type").select_option("black_scholes")
    field(page, "/contract/type").press("ArrowDown")
    page.keyboard.press("ArrowUp")
    assert request_in(page) == request


def test_edits_outlive_a_reload_and_another_example_and_travel_in_a_link(visit, server):
    page = visit(server)
    page.fill("#key", "not-for-sharing")
    field(page, "/model/spot").fill("37")
    page.select_option("#example", "max-call")
    press(page, "JSON")
    page.fill("#json", '{"half": ')
    page.reload()
    expect(page.locator("#json")).to_have_value('{"half": ')
    page.select_option("#example", "bermudan-put")
    press(page, "Form")
    expect(field(page, "/model/spot")).to_have_value("37")
    page.fill("#key", "not-for-sharing")
    link, request = copied(page, "#share"), request_in(page)
    assert "not-for-sharing" not in link + page.evaluate("JSON.stringify([sessionStorage, localStorage])")
    press(page, "Undo my edits")
    expect(field(page, "/model/spot")).to_have_value("36")
    assert request_in(visit(server, path=link.removeprefix(server.url))) == request
    expect(page.get_by_role("link", name="API reference")).to_have_attribute("target", "_blank")


def test_numbers_are_read_as_people_type_them_and_a_large_rate_is_questioned(visit, server):
    page = visit(server, changed(PUT, "model", dividend_yield=0))
    for name, text in {"spot": "40., 41", "volatility": "+0.2", "rate": "7%", "dividend_yield": "3"}.items():
        field(page, f"/model/{name}").fill(text)
    field(page, "/contract/strike").fill("100%")
    expect(field(page, "/model/rate")).to_have_accessible_description("7% per year")
    expect(part(page, "/model/dividend_yield")).to_contain_text("3 means 300%")
    request = request_in(page)
    assert request["model"] == PUT["model"] | {"spot": [40, 41], "rate": 0.07, "dividend_yield": 3}
    assert request["contract"]["strike"] == "100%"  # an amount is no share of anything, so the service refuses it
    field(page, "/model/spot").fill("40")
    field(page, "/contract/strike").fill("40")
    priced(page)
    expect(page.locator("#warnings")).to_contain_text("Dividend yield: 3 means 300%")


def test_curves_dividends_and_dates_have_rows_by_keyboard_and_a_curve_goes_flat_again(visit, server):
    page = visit(server, changed(PUT, "model", dividends=DIVIDENDS))
    field(page, "/model/rate:shape").press("ArrowDown")
    for keys in ["Tab", "1", "Tab", "5", "%", "Tab", "Tab", "Enter", "2", "Tab", "6", "%"]:
        page.keyboard.press(keys)
    press(page, "Remove row 1 of Dividends")
    field(page, "/contract/exercise/dates:shape").select_option("List")
    paste(page, "/contract/exercise/dates/0", "0.5\t1\r\n")
    request = request_in(page)
    curve = {"times": [1, 2], "values": [0.05, 0.06]}
    assert request["model"] == PUT["model"] | {"rate": curve, "dividends": DIVIDENDS[1:]}
    assert request["contract"]["exercise"]["dates"] == [0.5, 1]
    field(page, "/model/rate:shape").select_option("Flat")
    expect(field(page, "/model/rate")).to_have_value("0.06")
    field(page, "/model/rate:shape").select_option("Curve")
    assert request_in(page)["model"]["rate"] == curve
    paste(page, "/model/rate/times/0", "1\t2\t3\n")
    expect(part(page, "/model/rate")).to_contain_text("Nothing was pasted: it has 3 columns")
    paste(page, "/model/rate/times/0", "EUR curve\r\n\r\nYears\tRate\r\n0,5\t3,1%\r\n1\t3,2%\r\n2\t0,033\r\n")
    assert request_in(page)["model"]["rate"] == {"times": [0.5, 1, 2], "values": [0.031, 0.032, 0.033]}


def test_entries_are_added_to_a_list_and_removed(visit, server):
    page = visit(server, PUT | {"contract": {"type": "script", "payoff": "1", "events": [{"at": [1], "pay": "2"}]}})
    press(page, "Add to Events")
    field(page, "/contract/events/1/at/0").fill("3")
    part(page, "/contract/events/1").locator("summary").click()
    field(page, "/contract/events/1/pay").fill("4")
    press(page, "Remove Event 1")
    assert request_in(page)["contract"]["events"] == [{"at": [3], "pay": "4"}]


def test_errors_count_from_one_take_the_focus_and_go_when_mended(visit, server):
    page = visit(server, changed(PUT, "model", dividends=DIVIDENDS, **{"<img src=x>": 1}))
    field(page, "/model/spot").fill("36, x")
    field(page, "/model/dividends/1/fraction").fill("0,2,")
    press(page, "Price")
    spot, cell = field(page, "/model/spot"), field(page, "/model/dividends/1/fraction")
    expect(spot).to_be_focused()
    expect(spot).to_have_accessible_description("Item 2: Input should be a valid number currency")
    expect(cell).to_have_accessible_description("Dividends, row 2, fraction: Input should be a valid number")
    expect(part(page, "/model/<img src=x>")).to_contain_text("There is no such field")
    assert page.locator("main img").count() == 0
    spot.fill("36")
    expect(page.locator("#fields [aria-invalid=true]")).to_have_count(2)
    cell.fill("0,02")
    field(page, "/model/<img src=x>").fill("")
    expect(page.locator(".error, #fields [aria-invalid=true], #problem:visible")).to_have_count(0)


def test_a_slip_in_json_is_given_its_position(visit, server):
    page = visit(server, PUT)
    field(page, "/model/spot").fill("[36,, 37]")
    press(page, "Price")
    expect(part(page, "/model/spot")).to_contain_text("line 1, column 5, at “, 37]”")
    press(page, "JSON")
    page.fill("#json", '{\n "model": {"a": 1 "b": 2}}')
    press(page, "Form")
    expect(page.locator("#problem")).to_contain_text("line 2, column 19")


def test_the_price_button_never_covers_the_focused_field_on_a_phone(visit, server):
    page = visit(server, changed(PUT, "model", dividends=DIVIDENDS * 3), width=PHONE)
    field(page, "/model/type").focus()
    covered = """() => {
        const {x, y, width, height} = document.activeElement.getBoundingClientRect();
        return !document.activeElement.contains(document.elementFromPoint(x + width / 2, y + height - 2));
    }"""
    while page.evaluate("document.activeElement.id") != "price":
        assert not page.evaluate(covered), page.evaluate("document.activeElement.outerHTML")
        page.keyboard.press("Tab")


def test_the_copied_curl_call_passes_any_text_through_the_shell(visit, server):
    request = changed(PUT, "contract", payoff="it's $(echo a) `echo b` \\ \n \" $HOME !!")
    page = visit(server, request)
    press(page, "curl")
    code = 'curl() { printf %s "${@: -1}"; }\n' + copied(page, "#copy")
    assert json.loads(subprocess.check_output(["bash", "-c", code])) == request


def test_a_surface_and_a_matrix_take_a_paste_from_a_spreadsheet(visit, server):
    page = visit(server, changed(PUT, "model", correlation=0))
    field(page, "/model/type").select_option("local_volatility")
    paste(page, "/model/volatility/corner", "Expiry\t30\t40\t50\r\n0.5\t24%\t21%\t20%\r\n1\t23%\t21%\t20.5%\r\n")
    press(page, "Remove column 4 of Volatility")
    field(page, "/model/correlation:shape").select_option("Matrix")
    paste(page, "/model/correlation/0/0", "1\t0.3\n0.3\t1")
    model = request_in(page)["model"]
    assert model["volatility"] == {"times": [0.5, 1], "strikes": [30, 40], "values": [[0.24, 0.21], [0.23, 0.21]]}
    assert model["correlation"] == [[1, 0.3], [0.3, 1]]
    field(page, "/model/volatility/values/1/0").fill("n/a")
    press(page, "Price")
    expect(field(page, "/model/volatility/values/1/0")).to_be_focused()
    field(page, "/model/type").select_option("black_scholes")
    expect(field(page, "/model/volatility")).to_have_value("0.2")
