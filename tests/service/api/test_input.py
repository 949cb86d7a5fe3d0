"""Bad input, uploads, and browsers calling a server that has no keys."""

import json
import re

import numpy as np
import pytest

from tests.service.samples import OWN_PATHS, PUT, bits, changed, npy, price, refusal, simulated, upload

JSON = {"Content-Type": "application/json"}


def spot(text):
    return json.dumps(PUT).replace("36", text)


@pytest.mark.parametrize(
    ("body", "pointer", "word"),
    [
        (spot("NaN"), "/model/spot", "finite"),
        (spot("-Infinity"), "/model/spot", "finite"),
        (spot("1e999"), "/model/spot", "finite"),
        (spot("9" * 400), "/model/spot", "number"),
        (spot('"36"'), "/model/spot", "number"),
        (spot('36, "vol": 1'), "/model/vol", "no such field"),
        (spot('36, "spot": 37'), "", "duplicate"),
        (spot("[" * 100_000), "", "MAX_JSON_DEPTH"),
        (spot(json.dumps(["\\", '"' + "[" * 100])), "/model/spot/0", "number"),
        (spot('"\\ud800"'), "", "not valid JSON"),
        (json.dumps(changed(PUT, "model", volatility=[0.1, 0.2], spot=[1, 2, 3])), "/model/volatility", ""),
        (json.dumps(changed(PUT, "solver", max_seconds=3601)), "/solver/max_seconds", "MAX_SECONDS"),
        (b"", "", "not valid JSON"),
        (b'{"\xff": 1}', "", "not valid JSON"),
        (b"[]", "", "dictionary"),
    ],
    ids=lambda value: repr(value[-30:]),
)
def test_bad_json_is_refused_by_name_before_it_is_queued(server, body, pointer, word):
    error = refusal(server.http.post("/v1/jobs", content=body, headers=JSON), 422)["errors"][0]
    assert error["pointer"] == pointer
    assert word in error["detail"]


@pytest.mark.parametrize(
    ("method", "path", "headers", "status"),
    [
        ("POST", "/v1/price", {"Content-Type": "text/plain"}, 415),
        ("POST", "/v1/price", JSON | {"Content-Encoding": "gzip"}, 415),
        ("POST", "/v1/price", JSON | {"Idempotency-Key": "k" * 256}, 422),
        ("POST", "/v1/price", {"Content-Type": "multipart/form-data"}, 422),
        ("GET", "/v1/price", {}, 405),
        ("GET", "/v1/jobs?limit=0", {}, 422),
        ("GET", "/v1/jobs?page=2", {}, 422),
        ("GET", "/v1/jobs/%00", {}, 404),
        ("GET", f"/v1/jobs/{'0' * 32}/events", {}, 404),
        ("GET", f"/v1/batches/{'0' * 32}", {}, 404),
        ("GET", "/static/%2e%2e/settings.py", {}, 404),
        ("POST", "/v1/price", JSON | {"Origin": "https://example.com"}, 403),
        ("POST", "/v1/price", JSON | {"Origin": "http://127.0.0.1:1"}, 403),
        ("POST", "/v1/price", JSON | {"Origin": "null"}, 403),
        ("GET", "/v1/jobs", {"Sec-Fetch-Site": "cross-site"}, 403),
        ("GET", "/v1/jobs", {"Host": "rebound.example.com"}, 403),
    ],
)
def test_every_refusal_is_a_problem_document(server, method, path, headers, status):
    assert refusal(server.http.request(method, path, content=json.dumps(PUT), headers=headers), status)["detail"]


@pytest.mark.parametrize("host", ["localhost:8000", "127.0.0.1", "[::1]:8000"])
def test_the_servers_own_page_may_call_it(server, host):
    headers = {"Host": host, "Origin": f"http://{host}", "Sec-Fetch-Site": "same-origin"}
    assert server.http.post("/v1/price", json=PUT, headers=headers).status_code == 200


@pytest.mark.parametrize(
    "prefer", ["wait=7200", "wait=soon", "wait=-1", "wait", f"wait={'9' * 400}", "handling=strict"]
)
def test_a_preference_that_cannot_be_met_is_no_error(server, prefer):
    assert server.http.post("/v1/price", json=PUT, headers={"Prefer": prefer}).status_code == 200


def test_a_whole_number_may_have_a_decimal_point(server):
    def with_count(count):
        return changed(PUT, "contract", exercise={"style": "bermudan", "dates": {"end": 1, "count": count}})

    assert bits(price(server, with_count(4.0))) == bits(price(server, PUT))
    for count in (4.5, True, "4"):
        refusal(server.http.post("/v1/price", json=with_count(count)), 422)


def test_the_reference_loads_nothing_from_elsewhere(server):
    addresses = re.findall(r'(?:src|href)="([^"]+)"', server.http.get("/docs").text)
    assert addresses
    assert all(address.startswith("/") and server.http.get(address).is_success for address in addresses)


@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray, lambda array: array.astype(">f8")])
def test_an_upload_prices_as_the_same_paths_in_json_do(server, layout):
    values = simulated(2000)
    result = server.http.post("/v1/price", **upload(npy(layout(values)))).json()
    assert bits(result) == bits(price(server, changed(OWN_PATHS, "model", values=values.tolist())))
    assert server.http.get(f"/v1/jobs/{result['job_id']}").json()["request"] == OWN_PATHS


@pytest.mark.parametrize(
    ("content", "word"),
    [
        (npy(np.array([[{}]], dtype=object)), "not object"),
        (npy(np.ones((9, 5)))[:-8], "cut short"),
        (npy(np.ones((9, 5))).replace(b"(9, 5), }" + b" " * 11, b"(999999999999, 5), }"), "does not fit"),
        (npy(np.ones(5)), "shape"),
        (npy(np.full((9, 5), np.nan)), "not finite"),
        (b"36,37,38", "not a .npy file"),
    ],
    ids=["pickle", "truncated", "false header", "flat", "nan", "text"],
)
def test_a_bad_upload_is_refused(server, content, word):
    (error,) = refusal(server.http.post("/v1/jobs", **upload(content)), 422)["errors"]
    assert error["pointer"] == "/model/values"
    assert word in error["detail"]


def test_an_upload_needs_both_parts_and_a_paths_model(server):
    file = npy(simulated(9))
    assert "`paths`" in refusal(server.http.post("/v1/jobs", **upload(file, PUT)), 422)["detail"]
    assert "parts" in refusal(server.http.post("/v1/jobs", files={"values": file}), 422)["detail"]


@pytest.mark.parametrize("path", ["/v1/price", "/v1/jobs"])
@pytest.mark.parametrize("more", [{}, {"solve": {"for": "/contract/strike", "price": 4}}])
def test_a_surface_with_arbitrage_is_refused_before_it_is_a_job(server, path, more):
    surface = {"times": [0.5, 1], "strikes": [36], "values": [[0.4], [0.1]]}
    request = changed(PUT, "model", type="local_volatility", volatility=surface) | more
    answer = server.http.post(path, json=request, headers={"Prefer": "wait=60"})
    refusal(answer, 422)
    assert "has arbitrage" in answer.text
    assert "Location" not in answer.headers
