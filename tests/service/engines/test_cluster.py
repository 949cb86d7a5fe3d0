"""A real Dask scheduler and two worker processes, on loopback and under TLS."""

import subprocess
import sys
from contextlib import ExitStack

import psutil
import pytest
import trustme

from tests.servers import eventually, free_port
from tests.service.samples import (
    ENDLESS,
    MAX_CALL,
    TURNS_NAN,
    bits,
    ended,
    metric,
    portfolio,
    price,
    refusal,
    submit,
    until_running,
)

pytest.importorskip("distributed", reason="dask.distributed is not installed")


@pytest.fixture
def tls(tmp_path):
    authority = trustme.CA()
    certificate = authority.issue_cert("127.0.0.1")
    blobs = {"ca_file": authority.cert_pem, "cert": certificate.cert_chain_pems[0], "key": certificate.private_key_pem}
    for name, blob in blobs.items():
        blob.write_to_path(tmp_path / name)
    return {f"tls_{name}": tmp_path / name for name in blobs}


@pytest.fixture
def dask(tls, tmp_path):
    """Starts `dask ARGUMENTS`, and ends it with the test."""
    options = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
    options += [f"--{name.replace('_', '-')}={path}" for name, path in tls.items()]
    with ExitStack() as processes:

        def start(*arguments):
            process = subprocess.Popen([sys.executable, "-m", "dask", *arguments, *options], cwd=tmp_path)
            processes.enter_context(process)
            processes.callback(process.kill)
            return process

        yield start


def test_a_cluster_gives_the_pools_bits_whatever_it_loses(dask, tls, start_server, server):
    port = free_port()
    address = f"tls://127.0.0.1:{port}"
    start_scheduler = ("scheduler", f"--port={port}", "--protocol=tls")
    start_worker = ("worker", address, "--nthreads=1", "--no-nanny", "--preload=stopwise_service.engines.worker")
    scheduler, first, second = dask(*start_scheduler), dask(*start_worker), dask(*start_worker)
    clustered = start_server(scheduler=address, workers="", **tls)
    eventually(lambda: metric(clustered, "stopwise_workers") == 2)
    expected = bits(price(server, MAX_CALL))
    assert bits(price(clustered, MAX_CALL)) == expected
    assert refusal(clustered.http.post("/v1/price", json=TURNS_NAN), 422)["errors"][0]["pointer"] == "/contract/payoff"

    desk = portfolio(70, 20) | {"outputs": ["greeks"]}
    here, there = (bits(each.http.post("/v1/portfolios", json=desk).json()) for each in (server, clustered))
    assert here == there
    assert here["positions"] == 70

    endless = submit(clustered, ENDLESS)
    until_running(clustered, endless)
    assert clustered.http.post(f"{endless}/cancel").json()["status"] == "cancelled"

    # Suspended workers hold the job in the middle.
    for worker in (first, second):
        psutil.Process(worker.pid).suspend()
    job = submit(clustered, MAX_CALL)
    until_running(clustered, job)
    first.kill()
    psutil.Process(second.pid).resume()
    assert bits(ended(clustered, job)["result"]) == expected

    psutil.Process(second.pid).suspend()
    job = submit(clustered, MAX_CALL)
    until_running(clustered, job)
    scheduler.kill()
    second.kill()
    eventually(lambda: not clustered.ready())
    dask(*start_scheduler)
    dask(*start_worker)
    assert bits(ended(clustered, job)["result"]) == expected
