"""Reading a result."""

import json

import pytest
from playwright.sync_api import expect

import stopwise
from stopwise.spec.display import ends
from tests.inventories import forward_curve, storage
from tests.service.samples import MAX_CALL, PUT, changed, price
from tests.service.web.steps import PHONE, chart, expect_met, field, paste, priced, result_in

OUTPUTS = {"outputs": ["greeks", "exercise"]}


def tile(page, name):
    return page.locator("#facts > div", has_text=name).locator("dd")


def number_in(tile):
    return float(tile.inner_text().split()[0].replace(",", ""))


def tooltips(page, name):
    """The lines of the tooltip at the last point."""
    points = "chart.data.datasets.map(({data}, datasetIndex) => ({datasetIndex, index: data.length - 1}))"
    return chart(
        page, name, f"(chart.tooltip.setActiveElements({points}, {{}}), chart.tooltip.body.flatMap(b => b.lines))"
    )


def test_an_edited_request_is_priced_and_plotted_by_keyboard(visit, server):
    request = changed(PUT, "solver", hedge=True)
    page = visit(server, request)
    field(page, "/model/spot").fill("38")
    page.get_by_role("checkbox", name="Greeks", exact=True).press("Space")
    page.get_by_role("checkbox", name="Exercise").press("Space")
    page.keyboard.press("Enter")
    expect_met(page)
    low, high = ends(stopwise.price(changed(request, "model", spot=38) | OUTPUTS).interval)
    expect(page.locator("#interval")).to_contain_text(f"between {low} and {high}")
    for name in ["budget", "region", "probabilities", "sensitivity"]:
        assert chart(page, name, "chart.data.datasets[0].data.length")
    spot, band = tooltips(page, "region")
    assert (spot, round(float(band.removeprefix("Exercise below ")), 2)) == ("Today's spot: 38", 40)
    assert chart(page, "region", "chart.options.scales.y.title.text") == "Spot, S"

    result = result_in(page)
    value, error = map(float, tile(page, "European value").inner_text().replace("±", "").split()[:2])
    assert abs(value - result["european"]["value"]) < error
    expect(tile(page, "European value")).to_contain_text("last date only")
    expect(tile(page, "Early exercise adds")).to_contain_text("±")
    expect(page.locator("#summary h2")).to_contain_text("Regression method")
    expect(page.locator("#theory")).to_contain_text(f"Paths{result['theory']['egloff']['paths']}n, the training paths.")

    field(page, "/model/spot").fill("39")
    expect(page.locator("#stale")).to_contain_text("The request has changed")
    field(page, "/model/spot").fill("38")
    expect(page.locator("#stale")).to_be_hidden()


def test_curve_risk_names_its_pillars_and_every_greek_is_in_sight(visit, server):
    page = visit(server)
    page.select_option("#example", "bermudan-swaption")
    field(page, "/model/rate/times/1").fill("2030-01-04")
    priced(page)
    assert chart(page, "sensitivity", "chart.data.labels") == ["1y", "2030-01-04", "7y"]
    expect(page.locator("#greeks")).to_contain_text("Curve, 2030-01-04")
    assert page.locator("#greeks .scroll").evaluate("box => box.scrollHeight == box.clientHeight")


def test_a_premium_within_its_error_and_a_missing_region_are_said_in_words(visit, server):
    call = changed(PUT, "contract", right="call", strike=1e6) | {"outputs": ["exercise"]}
    page = visit(server, call)
    priced(page)
    expect(tile(page, "Early exercise adds")).to_contain_text("Within noise")
    expect(page.locator("#region")).to_contain_text("No region was found")


def test_it_fits_a_phone_even_with_no_volatility(visit, server):
    page = visit(server, changed(PUT, "model", volatility=0) | {"outputs": ["exercise"]}, width=PHONE)
    priced(page)
    expect(page.locator("#interval")).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE
    assert page.locator("#facts dd").evaluate_all("all => all.every(dd => dd.scrollWidth <= dd.clientWidth)")


def test_tooltips_matrices_buckets_and_any_block_of_theory_are_laid_out_from_the_result_alone(visit, server):
    def estimate(value, **pillar):
        return {"value": value, "std_error": 0.01} | pillar

    result = price(server, PUT) | {"price": 4.47781}
    result["interval"] |= {"low": 4.4776, "high": 4.478}
    result["theory"] = {"egloff": None, "new_bound": {"order": 2, "error": {"in_time": 0.5}}}
    result["greeks"] = {key: [estimate(1), estimate(2)] for key in ["delta", "gamma", "vega"]} | {
        "cross_gamma": [[estimate(1), estimate(3)], [estimate(3), estimate(2)]],
        "curve": [estimate(9, time=None)],
        "vega_buckets": [estimate(t * k, time=t, strike=k, asset=1) for t in (1, 2) for k in (30, 40)],
    }
    page = visit(server, changed(MAX_CALL, "solver", max_seconds=0.01))
    early = result | {"interval": result["interval"] | {"low": 4.4}}
    events = f"event: progress\ndata: {json.dumps(early)}\n\nevent: done\ndata: {json.dumps({'result': result})}\n\n"
    page.route("**/events", lambda route: route.fulfill(body=events))
    priced(page)
    expect(page.locator("#matrices tr")).to_have_text(
        [
            "S[0]S[1]",
            "S[0]1.000± 0.0103.000± 0.010",
            "S[1]3.000± 0.0102.000± 0.010",
            "Strike 30Strike 40",
            "1y, S[1]30.000± 0.01040.000± 0.010",
            "2y, S[1]60.000± 0.01080.000± 0.010",
        ]
    )
    expect(page.locator("#greeks tbody tr")).to_have_count(6)
    assert tooltips(page, "narrowing") == ["Price: 4.47781", "High: 4.47800", "Low: 4.47760"]
    expect(page.locator("#theory tbody tr")).to_have_text(["Order2", "Error: in time0.5"])


def test_a_solution_is_the_headline_with_its_name_and_period(visit, server):
    page = visit(server)
    page.select_option("#example", "par-coupon")
    field(page, "/solve/price").fill("98")
    priced(page)
    result = result_in(page)
    assert abs(result["price"] - 98) < 0.1
    expect(page.locator("#results h2:visible", has_text="Where")).to_have_text("Where the issuer calls")
    expect(page.locator("#summary h2")).to_contain_text("Coupon")
    expect(page.locator("#value")).to_contain_text(f"{100 * result['solution']['value']:.6f}"[:3])
    expect(page.locator("#interval")).to_contain_text("paid on each coupon date. It gives a price of 98.")


def test_a_swing_shows_its_volumes_and_its_intrinsic_and_extrinsic_values(visit, server):
    page = visit(server)
    page.select_option("#example", "winter-swing")
    field(page, "/contract/total/max").fill("10000")
    priced(page)
    inventory = result_in(page)["inventory"]
    volumes = chart(page, "volumes", "chart.data.datasets[0].data.map(({y}) => y)")
    assert volumes == [each["value"] for each in inventory["volumes"]]
    assert 0 < sum(volumes) <= 10_001
    for name in ["intrinsic", "extrinsic"]:
        assert number_in(tile(page, f"{name.title()} value")) == pytest.approx(inventory[name], abs=1)


def test_a_bond_shows_its_clean_price_and_both_sides_exercise(visit, server):
    page = visit(server)
    page.select_option("#example", "callable-bond")
    priced(page)
    result = result_in(page)
    assert number_in(tile(page, "Accrued")) == pytest.approx(5.25 * 49 / 360, abs=1e-3)
    assert number_in(tile(page, "Clean price")) == pytest.approx(result["price"] - 5.25 * 49 / 360, abs=1e-3)
    for card, side in [("probabilities", result["exercise"]), ("issuer-probabilities", result["exercise"]["issuer"])]:
        assert chart(page, card, "chart.data.datasets[0].data.at(-1).y") == pytest.approx(side["probability"])
    expect(page.locator("#issuer-region canvas")).to_be_visible()


def test_a_surface_shows_its_fit_and_a_contract_with_no_exercise_says_nothing_of_it(visit, server):
    surface = {"times": [1], "strikes": [30, 36, 42], "values": [[0.23, 0.2, 0.19]]}
    contract = {"type": "script", "events": [{"at": [1], "pay": "max(40 - S, 0)"}]}
    model = {"type": "local_volatility", "spot": 36, "rate": 0.06, "volatility": surface}
    page = visit(server, {"model": model, "contract": contract})
    priced(page)
    expect(page.locator("#facts dt")).to_have_text(["Surface fit"])
    (fit,) = result_in(page)["surfaces"]
    assert number_in(tile(page, "Surface fit")) == pytest.approx(abs(fit["worst_error"]) * 1e4, rel=0.06)


def test_a_store_shows_its_values_volumes_and_deltas(visit, server):
    page = visit(server, {"model": forward_curve(), "contract": storage([0, 0.1, 0.2])})
    priced(page)
    inventory = result_in(page)["inventory"]
    expect(tile(page, "Best volume today")).to_have_text("1")
    expect(tile(page, "Extrinsic value")).to_be_visible()
    for name, held in (("volumes", "volumes"), ("hedge", "forward_deltas")):
        shown = chart(page, name, "chart.data.datasets[0].data.map(({y}) => y)")
        assert shown == [each["value"] for each in inventory[held]]


def test_an_exposure_asks_for_its_dates_and_is_plotted(visit, server):
    page = visit(server, PUT)
    page.get_by_role("checkbox", name="Exposure").check()
    expect(page.get_by_role("checkbox", name="Exposure")).to_be_focused()
    paste(page, "/exposure/dates/0", "0.25\n0.5")
    priced(page)
    dates = result_in(page)["exposure"]["dates"]
    assert chart(page, "exposure", "chart.data.datasets.map(({label, data}) => [label, data.map(({y}) => y)])") == [
        ["Positive, discounted", [each["discounted_positive"]["value"] for each in dates]],
        ["Negative, discounted", [0, 0]],
        ["95% quantile", [each["quantile"] for each in dates]],
    ]
