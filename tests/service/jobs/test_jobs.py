import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

import stopwise
from stopwise.spec.jobs import Job
from tests.servers import eventually
from tests.service.samples import (
    ENDLESS,
    MAX_CALL,
    PUT,
    TURNS_NAN,
    bits,
    changed,
    ended,
    events,
    metric,
    price,
    refusal,
    submit,
    until_running,
)


@pytest.fixture
def endless(server):
    """Submits jobs that outlast the test, and cancels them after it."""
    locations = []

    def start():
        locations.append(submit(server, ENDLESS))
        return locations[-1]

    yield start
    for location in reversed(locations):
        server.http.delete(location)


def test_the_pool_gives_the_same_bits_as_the_library(server):
    result = price(server, MAX_CALL)
    assert bits(result) == bits(stopwise.price(MAX_CALL).model_dump(mode="json"))
    assert server.http.get(f"/v1/jobs/{result['job_id']}").json()["result"] == result


def test_a_job_holds_its_request_times_and_result(server):
    job = Job.model_validate(ended(server, submit(server, PUT)))
    assert (job.status, job.request, job.error, job.result.job_id) == ("succeeded", PUT, None, job.id)
    assert job.created_at <= job.started_at <= job.finished_at


def test_a_wait_that_runs_out_gives_the_job(server):
    answer = server.http.post("/v1/price", json=ENDLESS, headers={"Prefer": "respond-async, wait=0.05"})
    assert answer.status_code == 202
    assert answer.headers["Location"] == f"/v1/jobs/{answer.json()['id']}"
    assert server.http.delete(answer.headers["Location"]).status_code == 204
    refusal(server.http.get(answer.headers["Location"]), 404)


def test_max_seconds_returns_the_interval_reached(server):
    result = price(server, changed(ENDLESS, "solver", max_seconds=2))
    assert not result["converged"]
    assert result["interval"]["low"] < result["price"] < result["interval"]["high"]


def test_a_job_that_fails_on_its_input_is_a_422(server):
    answer = server.http.post("/v1/price", json=TURNS_NAN)
    assert refusal(answer, 422)["errors"][0]["pointer"] == "/contract/payoff"
    job = server.http.get(answer.headers["Location"]).json()
    assert (job["status"], job["error"]) == ("failed", answer.json())


def test_cancelling_frees_the_workers_and_wakes_the_waiter(server):
    key = {"Idempotency-Key": uuid.uuid4().hex}
    location = submit(server, ENDLESS, headers=key)
    with ThreadPoolExecutor() as threads:
        waiter = threads.submit(server.http.post, "/v1/price", json=ENDLESS, headers=key)
        until_running(server, location)
        assert server.http.post(f"{location}/cancel").json()["status"] == "cancelled"
        refusal(waiter.result(), 409)
    eventually(lambda: metric(server, "stopwise_jobs_running") == 0)
    eventually(lambda: all(worker.status() == "sleeping" for worker in server.workers()))


def test_cancelling_leaves_an_ended_job_alone(server):
    result = price(server, PUT)
    job = server.http.post(f"/v1/jobs/{result['job_id']}/cancel").json()
    assert (job["status"], job["result"]) == ("succeeded", result)


def test_a_small_job_passes_more_long_ones_than_can_run(server, endless):
    long_jobs = [endless() for _ in range(5)]
    assert price(server, PUT)["converged"]
    # Those beyond the lanes go back to the queue after their trial, and run when a lane comes free.
    statuses = ["running"] * 3 + ["queued"] * 2
    eventually(lambda: [server.http.get(each).json()["status"] for each in long_jobs] == statuses)
    server.http.post(f"{long_jobs[0]}/cancel")
    until_running(server, long_jobs[3])


def test_one_idempotency_key_makes_one_job(server):
    key = {"Idempotency-Key": uuid.uuid4().hex}
    with ThreadPoolExecutor(8) as threads:
        (location,) = set(threads.map(lambda _: submit(server, PUT, headers=key), range(8)))
    assert server.http.post("/v1/price", json=PUT, headers=key).json() == ended(server, location)["result"]
    other = server.http.post("/v1/jobs", json=changed(PUT, "model", spot=37), headers=key)
    assert "Idempotency-Key" in refusal(other, 422)["detail"]


def test_pages_list_jobs_newest_first(server):
    newest_first = [price(server, PUT)["job_id"] for _ in range(4)][::-1]
    first = server.http.get("/v1/jobs", params={"limit": 2}).json()
    second = server.http.get("/v1/jobs", params={"limit": 2, "cursor": first["next_cursor"]}).json()
    assert [job["id"] for job in first["items"] + second["items"]] == newest_first


def test_events_show_the_interval_narrowing_and_then_the_job(server, endless):
    location = endless()
    widths = []
    with server.http.stream("GET", f"{location}/events") as stream:
        for name, data in events(stream.iter_lines()):
            if name == "progress" and data["interval"]:
                widths.append(data["interval"]["high"] - data["interval"]["low"])
            if len(set(widths)) > 1:
                server.http.post(f"{location}/cancel")
    assert widths[-1] < widths[0]
    assert (name, data["status"]) == ("done", "cancelled")
    assert data["progress"]["interval"]


def test_events_of_an_ended_job_are_just_its_end(server):
    location = f"/v1/jobs/{price(server, PUT)['job_id']}"
    sent = list(events(server.http.get(f"{location}/events").iter_lines()))
    assert sent == [("done", server.http.get(location).json())]


def test_bounds_is_the_library_calculator(server):
    sizes = {"vc_dimension": 4, "lookahead": 2, "beta": 40, "paths": 100_000, "epsilon": 0.01}
    expected = stopwise.bounds(stopwise.spec.BoundsRequest(**sizes)).model_dump()
    assert server.http.post("/v1/bounds", json=sizes).json() == expected
    assert refusal(server.http.post("/v1/bounds", json=sizes | {"beta": 0}), 422)["errors"][0]["pointer"] == "/beta"
