"""A server with keys and tight limits."""

import json
import socket
import subprocess

import pytest

from tests.servers import STOPWISE, Server, environment, free_port
from tests.service.samples import ENDLESS, MAX_CALL, PUT, WAIT, changed, metric, price, refusal, submit

OTHER = {"Authorization": "Bearer other-secret"}
LIMITS = {
    "max_body": "200kB",
    "max_upload_seconds": 1,
    "max_json_depth": 6,
    "max_assets": 5,
    "max_dates": 20,
    "max_paths": 1_000_000,
    "max_seconds": 50,
    "max_queue": 2,
    "max_batch_rows": 10,
    "max_queued_rows": 10,
}
LONG = changed(ENDLESS, "solver", max_seconds=50)


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("guarded"), api_keys="own-secret, other-secret", **LIMITS) as server:
        server.http.headers["Authorization"] = "Bearer own-secret"
        yield server


@pytest.mark.parametrize("authorization", [b"", b"Bearer wrong", b"Basic own-secret", b"Bearer \xe9"])
def test_the_api_needs_a_key_and_the_pages_do_not(guarded, authorization):
    headers = {"Authorization": authorization}
    for path in ("/v1/jobs", "/metrics"):
        answer = guarded.http.get(path, headers=headers)
        refusal(answer, 401)
        assert answer.headers["WWW-Authenticate"] == "Bearer"
    for path in ("/", "/examples.json", "/docs", "/openapi.json", "/healthz", "/readyz"):
        assert guarded.http.get(path, headers=headers).status_code == 200


def test_a_key_sees_only_its_own(guarded):
    key = {"Idempotency-Key": "shared"}
    job = submit(guarded, PUT, headers=key)
    batch = guarded.http.post("/v1/batches", json=[PUT], headers=WAIT).headers["Location"]
    for location in (job, batch):
        for method, path in [("GET", location), ("POST", f"{location}/cancel"), ("DELETE", location)]:
            refusal(guarded.http.request(method, path, headers=OTHER), 404)
    refusal(guarded.http.get(f"{job}/events", headers=OTHER), 404)
    assert guarded.http.get("/v1/jobs", headers=OTHER).json() == {"items": [], "next_cursor": None}
    assert guarded.http.post("/v1/price", json=PUT, headers=key | OTHER).json()["job_id"] not in job


@pytest.mark.parametrize(
    ("request_", "setting"),
    [
        (changed(MAX_CALL, "model", spot=[100] * 6), "MAX_ASSETS"),
        (changed(PUT, "contract", exercise={"style": "bermudan", "dates": {"end": 1, "count": 30}}), "MAX_DATES"),
        (changed(PUT, "solver", paths=1_000_001), "MAX_PATHS"),
        (changed(PUT, "solver", max_seconds=51), "MAX_SECONDS"),
        (changed(PUT, "model", spot=[[[[[1]]]]]), "MAX_JSON_DEPTH"),
    ],
)
def test_a_request_past_a_limit_names_the_setting(guarded, request_, setting):
    assert f"STOPWISE_{setting}" in refusal(guarded.http.post("/v1/jobs", json=request_), 422)["detail"]


def test_limits_hold_for_rows_too(guarded):
    (item,) = guarded.http.post("/v1/batches", json=[changed(PUT, "solver", max_seconds=51)], headers=WAIT).json()[
        "items"
    ]
    assert "STOPWISE_MAX_SECONDS" in item["error"]["detail"]
    assert "STOPWISE_MAX_BATCH_ROWS" in refusal(guarded.http.post("/v1/batches", json=[PUT] * 11), 422)["detail"]


def test_the_servers_time_limit_stands_in_for_a_longer_default(guarded):
    assert price(guarded, PUT)["solver"]["max_seconds"] == 50


def test_memory_is_limited_for_solving_and_for_parsing(start_server):
    server = start_server(max_memory="100kB", max_memmory="1kB")
    assert "STOPWISE_MAX_MEMMORY is not a setting" in server.log.read_text()
    assert "STOPWISE_MAX_MEMORY" in refusal(server.http.post("/v1/jobs", json=MAX_CALL), 422)["detail"]
    assert "STOPWISE_MAX_MEMORY" in refusal(server.http.post("/v1/jobs", json=[[]] * 1000), 413)["detail"]


@pytest.mark.parametrize("chunked", [False, True])
def test_a_large_body_is_a_413(guarded, chunked):
    body = b" " * 200_001
    headers = {"Content-Type": "application/json"}
    answer = guarded.http.post("/v1/price", content=iter([body]) if chunked else body, headers=headers)
    assert "STOPWISE_MAX_BODY" in refusal(answer, 413)["detail"]


def test_a_body_that_never_ends_is_a_408(guarded):
    headers = (
        "Host: localhost\r\nAuthorization: Bearer own-secret\r\nContent-Type: application/json\r\nContent-Length: 9"
    )
    with socket.create_connection(("127.0.0.1", guarded.settings["port"]), timeout=60) as connection:
        connection.sendall(f"POST /v1/jobs HTTP/1.1\r\n{headers}\r\n\r\n{{".encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 408")


def test_a_full_queue_is_a_429_and_batches_and_other_keys_have_their_own(guarded):
    batch = guarded.http.post("/v1/batches", json=[LONG] * 10).headers["Location"]
    refusal(guarded.http.post("/v1/batches", json=[LONG] * 10), 429)
    answers = [guarded.http.post("/v1/jobs", json=LONG, headers={"Idempotency-Key": str(key)}) for key in range(7)]
    accepted = [answer.headers["Location"] for answer in answers if answer.status_code == 202]
    assert len(accepted) >= 4  # two running, two waiting, and perhaps one on trial
    assert "STOPWISE_MAX_QUEUE" in refusal(answers[-1], 429)["detail"]
    assert int(answers[-1].headers["Retry-After"]) > 0
    assert submit(guarded, LONG, headers={"Idempotency-Key": "0"}) == accepted[0]
    other_batch = guarded.http.post("/v1/batches", json=[PUT] * 10, headers=OTHER | WAIT)
    assert other_batch.json()["counts"]["succeeded"] == 10
    assert guarded.http.get(submit(guarded, MAX_CALL, headers=OTHER), headers=OTHER | WAIT).json()["result"]
    for location in [batch, *reversed(accepted)]:
        guarded.http.delete(location)
    assert price(guarded, PUT)["converged"]


def test_logs_have_request_ids_and_neither_keys_nor_contracts(guarded):
    succeeded = metric(guarded, 'stopwise_jobs_total{status="succeeded"}')
    secret = changed(PUT, "contract", strike=40.987654321)
    answer = guarded.http.post("/v1/price", json=secret, headers={"X-Request-ID": "trace-1"})
    guarded.http.post("/v1/price?key=own-secret", json=changed(secret, "model", spot="own-secret"))
    assert answer.headers["X-Request-ID"] == "trace-1"
    assert metric(guarded, 'stopwise_jobs_total{status="succeeded"}') == succeeded + 1

    log = guarded.log.read_text()
    *_, accepted, answered = (
        entry for entry in map(json.loads, log.splitlines()) if entry.get("request_id") == "trace-1"
    )
    assert (accepted["job_id"], answered["route"], answered["status"]) == (answer.json()["job_id"], "/v1/price", 200)
    assert "-secret" not in log
    assert "987654321" not in log


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--host", "0.0.0.0"], "STOPWISE_API_KEYS"),
        (["--workers", "0"], "STOPWISE_WORKERS"),
        (["--workers", "1", "--scheduler", "tcp://127.0.0.1:1"], "only one"),
        (["--database", "sqlite://"], "would lose jobs"),
    ],
)
def test_unsafe_or_senseless_settings_are_refused(arguments, words, tmp_path):
    settings = environment(port=free_port(), database=f"sqlite:///{tmp_path}/jobs.db")
    run = subprocess.run([STOPWISE, "serve", *arguments], env=settings, capture_output=True, text=True, timeout=60)
    assert run.returncode == 2
    assert words in run.stderr
