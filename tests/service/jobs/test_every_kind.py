"""Prices, books, chains and calibrations under the same limits on size and time."""

import io
import json
import socket
from contextlib import ExitStack

import psutil
import pytest
from openpyxl import Workbook

from stopwise import calibrate
from tests.servers import Server, eventually
from tests.service.samples import PUT, WAIT, bits, changed, refusal

OTHER = {"Authorization": "Bearer other"}
LONG_TEXT = "x" * 100_000
LADDER = {"spot_shifts": [step / 1000 for step in range(201)], "volatility_shifts": [0, 0.01, 0.02]}
CHAIN = {"model": PUT["model"], "options": {"right": "put", "strike": [40] * 5000, "expiry": 1}, "style": "european"}
EXPOSED = PUT | {"outputs": ["exposure"], "exposure": {"dates": {"end": 1, "count": 1000}}}
DAILY = {"end": 50, "count": 20_000}


def swaptions(count, periods):
    return [
        {
            "expiry": 1 + each // 20,
            "schedule": {"start": 1 + each // 20, "end": 2 + each // 20 + each % 20, "count": periods},
            "normal_volatility": 0.01 - 0.0001 * (each % 20),
        }
        for each in range(count)
    ]


def calibration(count, periods):
    return {"model": {"type": "hull_white", "rate": 0.03}, "swaptions": swaptions(count, periods), "fit": True}


@pytest.fixture(scope="module")
def limited(tmp_path_factory):
    settings = {"api_keys": "own,other", "max_dates": 2000, "max_seconds": 30, "max_stored_book": "100MB"}
    with Server(tmp_path_factory.mktemp("limited"), **settings) as server:
        server.http.headers["Authorization"] = "Bearer own"
        yield server


@pytest.mark.parametrize(
    ("route", "request_"),
    [
        ("option-chains", changed(CHAIN, "options", labels={"note": LONG_TEXT})),
        ("option-chains", changed(CHAIN, "options", expiry=LONG_TEXT)),
        ("calibrations", calibration(500, 20_000)),
        ("price", PUT | {"contract": {"type": "script", "events": [{"at": DAILY, "pay": "1"}] * 100}}),
    ],
)
def test_a_short_request_for_a_long_result_is_refused_and_not_stored(limited, route, request_):
    before = limited.http.get("/v1/jobs").json()
    assert "STOPWISE_MAX_REPEATED" in refusal(limited.http.post(f"/v1/{route}", json=request_), 422)["detail"]
    assert limited.http.get("/v1/jobs").json() == before


def test_labels_that_were_sent_row_by_row_are_not_repeats(limited):
    request = changed(CHAIN, "options", strike=[40] * 400, labels={"note": [LONG_TEXT] * 400, "desk": "flow"})
    answer = limited.http.post("/v1/option-chains", json=request)
    assert answer.json()["labels"] == {"note": [LONG_TEXT] * 400, "desk": ["flow"] * 400}
    assert limited.http.get(f"/v1/jobs/{answer.json()['job_id']}").json()["result"] == answer.json()


@pytest.mark.parametrize(
    ("trade", "setting"),
    [
        (PUT | {"id": LONG_TEXT}, "MAX_REPEATED"),
        (PUT | {"labels": {"note": LONG_TEXT}}, "MAX_REPEATED"),
        (EXPOSED, "MAX_STORED_BOOK"),
    ],
)
def test_a_ladder_is_sized_before_it_is_made(limited, trade, setting):
    answer = limited.http.post("/v1/batches", json={"trades": [trade]} | LADDER)
    assert f"STOPWISE_{setting}" in refusal(answer, 413)["detail"]


def test_a_long_heading_is_not_copied_to_every_row(limited):
    book = f"model.type,model.spot,{LONG_TEXT}\n" + "black_scholes,1,a\n" * 5000
    answer = limited.http.post("/v1/batches", content=book, headers={"Content-Type": "text/csv"})
    assert "STOPWISE_MAX_REPEATED" in refusal(answer, 413)["detail"]


def test_a_ladder_builds_nothing_from_a_trade_that_is_too_large(limited):
    trade = PUT | {
        "model": {"type": "hull_white", "rate": 0.03, "mean_reversion": 0, "swaptions": swaptions(500, 20_000)}
    }
    (item,) = limited.http.post("/v1/batches", json={"trades": [trade]} | LADDER, headers=WAIT).json()["items"]
    assert "STOPWISE_MAX_REPEATED" in item["error"]["detail"]


def test_an_error_quotes_only_the_ends_of_a_long_text(limited):
    answer = limited.http.post("/v1/price", json=PUT | {LONG_TEXT: 1})
    assert "no such field" in refusal(answer, 422)["detail"]
    assert len(answer.content) < 5000


def test_a_books_results_stop_at_the_limit_and_so_does_a_csv_of_empty_cells(start_server):
    server = start_server(max_stored_book="100kB")
    exposed = changed(EXPOSED, "exposure", dates={"end": 1, "count": 40})
    batch = server.http.post("/v1/batches", json=[exposed] * 100, headers=WAIT).json()
    assert 0 < batch["counts"]["succeeded"] < 100 == batch["counts"]["succeeded"] + batch["counts"]["failed"]
    assert "STOPWISE_MAX_STORED_BOOK" in batch["items"][-1]["error"]["detail"]
    assert "`limit`" in refusal(server.http.get(f"/v1/batches/{batch['id']}?format=csv"), 413)["detail"]
    assert len(server.http.get(f"/v1/batches/{batch['id']}?format=csv&limit=5").text.splitlines()) == 6


BERMUDANS = changed(CHAIN, "options", strike=40, expiry=[0.1, 1]) | {
    "style": "bermudan",
    "dates": {"end": 1, "count": 3000},
}


@pytest.mark.parametrize(
    ("route", "request_", "setting", "pointer"),
    [
        ("option-chains", BERMUDANS, "MAX_DATES", "/dates"),
        (
            "option-chains",
            changed(BERMUDANS, "options", expiry=[1, 999]) | {"discount_spread": -5},
            "MAX_DATES",
            "/dates",
        ),
        ("calibrations", calibration(2, 3000), "MAX_DATES", "/swaptions"),
        ("option-chains", changed(CHAIN, "solver", max_seconds=31), "MAX_SECONDS", "/solver/max_seconds"),
        ("calibrations", changed(calibration(2, 4), "solver", max_seconds=31), "MAX_SECONDS", "/solver/max_seconds"),
    ],
)
def test_chains_and_calibrations_have_the_limits_of_a_price(limited, route, request_, setting, pointer):
    (error,) = refusal(limited.http.post(f"/v1/{route}", json=request_), 422)["errors"]
    assert (f"STOPWISE_{setting}" in error["detail"], error["pointer"]) == (True, pointer)


def test_a_calibration_lets_another_keys_put_by_and_costs_no_worker(limited):
    worker = limited.workers()
    location = limited.http.post("/v1/calibrations", json=calibration(500, 2000), headers={"Prefer": "wait=0"}).headers[
        "Location"
    ]
    assert limited.http.post("/v1/price", json=PUT, headers=OTHER).status_code == 200
    assert limited.http.get(location).json()["status"] == "running"
    assert limited.workers() == worker
    limited.http.delete(location)


def test_a_calibration_on_the_workers_is_the_librarys(limited):
    request = changed(calibration(100, 4), "solver", max_seconds=30)
    assert bits(limited.http.post("/v1/calibrations", json=request).json()) == bits(
        calibrate(request).model_dump(mode="json")
    )


def test_stalled_readers_of_a_large_result_hold_up_no_small_one(limited):
    request = changed(CHAIN, "options", labels={"note": "x" * 4000})
    location = f"/v1/jobs/{limited.http.post('/v1/option-chains', json=request).json()['job_id']}"
    process = psutil.Process(limited.process.pid)
    before = process.memory_info().rss
    with ExitStack() as stalled:
        for _ in range(40):
            connection = stalled.enter_context(socket.create_connection(("127.0.0.1", limited.settings["port"])))
            connection.sendall(
                f"GET {location} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer own\r\n\r\n".encode()
            )
        small = limited.http.post("/v1/price", json=PUT).json()
        assert limited.http.get(f"/v1/jobs/{small['job_id']}").json()["result"] == small
        assert process.memory_info().rss - before < 20 * 20e6  # half of what 40 copies would take
    assert limited.http.get(location).json()["result"]["labels"]["note"] == ["x" * 4000] * 5000


def workbook(rows):
    book, file = Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(file)
    return file.getvalue()


def test_a_full_disk_is_a_503_on_every_route_that_writes(limited):
    rows = [["model.type", "model.spot", "right", "strike", "expiry"], *[["black_scholes", 1, "put", 40, 1]] * 500]
    xlsx = {"Content-Type": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"}
    uploads = [
        (
            "batches",
            {
                "content": "model.type,model.spot\n" + "black_scholes,1\n" * 100_000,
                "headers": {"Content-Type": "text/csv"},
            },
        ),
        ("batches", {"content": workbook(rows), "headers": xlsx}),
        ("batches", {"json": [PUT] * 10_000}),
        ("batches", {"json": [PUT]}),
        (
            "option-chains",
            {"data": {"request": json.dumps({"model": PUT["model"]})}, "files": {"options": workbook(rows)}},
        ),
        ("option-chains", {"json": CHAIN}),
        ("calibrations", {"json": calibration(2, 4)}),
        ("price", {"json": PUT}),
    ]
    process = psutil.Process(limited.process.pid)
    usual = process.rlimit(psutil.RLIMIT_FSIZE)
    process.rlimit(psutil.RLIMIT_FSIZE, (0, usual[1]))
    try:
        for route, upload in uploads:
            answer = limited.http.post(f"/v1/{route}", **upload)
            refusal(answer, 503)
            assert answer.headers["Retry-After"]
    finally:
        process.rlimit(psutil.RLIMIT_FSIZE, usual)
    eventually(limited.ready)
