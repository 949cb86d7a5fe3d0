"""Servers and workers that die. Suspending the workers holds a job in the middle, whatever the machine's speed."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

from tests.servers import eventually
from tests.service.samples import (
    ENDLESS,
    MAX_CALL,
    PUT,
    bits,
    ended,
    held_job,
    metric,
    npy,
    price,
    refusal,
    simulated,
    submit,
    until_running,
    upload,
)


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_acknowledged_work_survives_kill_9_and_no_process_does(start_server, server):
    victim = start_server()
    paths = upload(npy(simulated(2000)))
    job, (worker,) = held_job(victim, MAX_CALL)
    uploaded = victim.http.post("/v1/jobs", **paths).headers[
        "Location"
    ]  # no worker checks it, and it is queued even so
    batch = victim.http.post("/v1/batches", json=[PUT] * 4).headers["Location"]
    family = psutil.Process(victim.process.pid).children(recursive=True)
    victim.kill()
    with suppress(psutil.NoSuchProcess):  # it may have been replaced by now
        worker.resume()
    eventually(lambda: all(map(is_gone, family)))

    victim.start()
    assert bits(ended(victim, job)["result"]) == bits(price(server, MAX_CALL))
    assert bits(ended(victim, uploaded)["result"]) == bits(server.http.post("/v1/price", **paths).json())
    assert [bits(item["result"]) for item in ended(victim, batch)["items"]] == [bits(price(server, PUT))] * 4

    with pytest.raises(AssertionError, match="Another server is using"):
        start_server(database=victim.settings["database"])


def test_killed_workers_cost_no_job_unless_it_keeps_happening(start_server, server):
    victim = start_server()
    expected = bits(price(server, MAX_CALL))

    victim.workers()[0].kill()  # while idle
    assert bits(price(victim, MAX_CALL)) == expected

    job, (worker,) = held_job(victim, MAX_CALL)
    worker.kill()
    assert bits(ended(victim, job)["result"]) == expected

    doomed = submit(victim, ENDLESS)

    def kill_busy_workers():
        for worker in victim.workers() if metric(victim, "stopwise_workers") else []:
            with suppress(psutil.NoSuchProcess):
                worker.kill()
        return victim.http.get(doomed).json()["error"]

    assert "ended its worker" in eventually(kill_busy_workers)["detail"]
    assert bits(price(victim, MAX_CALL)) == expected


def test_sigterm_lets_running_jobs_end_and_keeps_the_rest(start_server):
    server = start_server(drain_seconds=3)
    endless = submit(server, ENDLESS)
    small, (worker,) = held_job(server, MAX_CALL)
    family = psutil.Process(server.process.pid).children(recursive=True)
    with ThreadPoolExecutor() as threads:
        waiter = threads.submit(ended, server, endless)
        server.process.terminate()
        eventually(lambda: not server.ready())
        assert "stopping" in refusal(server.http.post("/v1/jobs", json=PUT), 503)["detail"]
        worker.resume()
        assert ended(server, small)["status"] == "succeeded"
        assert waiter.result()["status"] == "queued"
    assert server.process.wait(60) == 0
    eventually(lambda: all(map(is_gone, family)))

    server.start()
    until_running(server, endless)


def test_a_disk_that_takes_no_more_is_a_503_and_a_job_can_still_be_stopped(start_server):
    server = start_server()
    job = submit(server, ENDLESS)
    process = psutil.Process(server.process.pid)
    usual = process.rlimit(psutil.RLIMIT_FSIZE)
    process.rlimit(psutil.RLIMIT_FSIZE, (0, usual[1]))
    refusal(server.http.get("/readyz"), 503)
    refusal(server.http.post("/v1/jobs", json=PUT), 503)
    refusal(server.http.post(f"{job}/cancel"), 503)
    eventually(lambda: all(worker.status() == "sleeping" for worker in server.workers()))

    process.rlimit(psutil.RLIMIT_FSIZE, usual)
    assert ended(server, job)["status"] == "cancelled"
    assert server.ready()
    assert price(server, PUT)["converged"]
