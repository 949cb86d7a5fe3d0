"""One key's heavy use, and what is left for another."""

import json
import socket
from contextlib import ExitStack

import pytest

from tests.servers import Server, eventually
from tests.service.samples import ENDLESS, PUT, WAIT, changed, ended, metric, price, submit

OTHER = {"Authorization": "Bearer other"}
_SUM = "+".join(f"({'+'.join(f'S*{term + group}' for term in range(40))})" for group in range(30))
SLOW_TO_CHECK = changed(
    PUT | {"contract": {"exercise": PUT["contract"]["exercise"]}},
    "contract",
    type="script",
    payoff="max(40 - S, 0)",
    events=[{"at": [1], "pay": f"{_SUM}+{event}"} for event in range(600)],
)
"""About 3.6 MB of expressions."""


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("shared"), api_keys="heavy,other", max_check_seconds=0.5) as server:
        server.http.headers["Authorization"] = "Bearer heavy"
        yield server


def test_long_jobs_and_rows_leave_another_key_its_lanes(shared):
    heavy = [submit(shared, ENDLESS) for _ in range(4)]
    heavy.append(shared.http.post("/v1/batches", json=[ENDLESS] * 4).headers["Location"])
    outlasts_a_trial = changed(ENDLESS, "solver", max_seconds=1.5)
    assert shared.http.post("/v1/price", json=outlasts_a_trial, headers=OTHER).status_code == 200
    assert shared.http.post("/v1/batches", json=[PUT] * 3, headers=OTHER | WAIT).json()["counts"]["succeeded"] == 3
    for location in reversed(heavy):
        shared.http.delete(location)


def test_stalled_uploads_do_not_hold_up_another_keys(shared):
    padding = " " * (2 << 20)
    head = "POST /v1/jobs HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer heavy\r\n"
    head += "Content-Type: application/json\r\nContent-Length: 9999999\r\n\r\n"
    with ExitStack() as stalled:
        for _ in range(2):
            connection = stalled.enter_context(socket.create_connection(("127.0.0.1", shared.settings["port"])))
            connection.sendall((head + padding).encode())
        assert price(shared, PUT)["converged"]
        headers = OTHER | {"Content-Type": "application/json"}
        assert shared.http.post("/v1/price", content=json.dumps(PUT) + padding, headers=headers, timeout=30).is_success


def test_a_check_that_takes_too_long_is_stopped_and_fails_its_row_alone(shared):
    batch = shared.http.post("/v1/batches", json=[PUT] * 4 + [SLOW_TO_CHECK] + [PUT] * 4).headers["Location"]
    assert shared.http.post("/v1/price", json=PUT, headers=OTHER).status_code == 200
    items = ended(shared, batch)["items"]
    assert [item["status"] for item in items] == ["succeeded"] * 4 + ["failed"] + ["succeeded"] * 4
    assert "STOPWISE_MAX_CHECK_SECONDS" in items[4]["error"]["detail"]


def test_a_long_check_does_not_hold_up_a_stop(start_server):
    server = start_server(drain_seconds=0, max_check_seconds=600)
    server.http.post("/v1/batches", json=[SLOW_TO_CHECK] * 20)
    eventually(lambda: metric(server, "stopwise_jobs_running"))
    assert server.terminate() == 0
