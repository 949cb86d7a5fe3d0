"""A real PostgreSQL, started for this test alone."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.servers import eventually, free_port
from tests.service.samples import PUT, WAIT, bits, ended, npy, price, refusal, simulated, submit, upload

INITDB = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
pytestmark = pytest.mark.skipif(INITDB is None, reason="PostgreSQL's server is not installed")


class Postgres:
    def __init__(self, folder):
        self._folder, self._port = folder, free_port()
        self._user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        self.url = f"postgresql://tester@127.0.0.1:{self._port}/postgres"
        if self._user:
            shutil.chown(folder, self._user)
        self._run("initdb", "--username=tester", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync")

    def start(self):
        self._run("pg_ctl", "start", "--log=server.log", "-o", f"-h 127.0.0.1 -p {self._port} -k ''")

    def stop(self):
        self._run("pg_ctl", "stop", "--mode=immediate")

    def _run(self, program, *arguments):
        command = [Path(INITDB).with_name(program), "-D", "data", *arguments]
        subprocess.run(command, cwd=self._folder, user=self._user, check=True, timeout=120)


@pytest.fixture
def postgres():
    with tempfile.TemporaryDirectory() as folder:  # pytest's own folders are closed to other users
        database = Postgres(folder)
        database.start()
        yield database
        database.stop()


def test_jobs_outlive_the_server_and_an_outage_of_the_database(postgres, start_server, server):
    victim = start_server(database=postgres.url)
    expected = bits(price(server, PUT))
    paths = upload(npy(simulated(2000)))
    key = {"Idempotency-Key": "once"}
    (worker,) = victim.workers()
    worker.suspend()
    job = submit(victim, PUT, headers=key)
    uploaded = victim.http.post("/v1/jobs", **paths).headers["Location"]
    victim.kill()
    worker.kill()

    victim.start()
    assert submit(victim, PUT, headers=key) == job
    assert bits(ended(victim, job)["result"]) == expected
    assert bits(ended(victim, uploaded)["result"]) == bits(server.http.post("/v1/price", **paths).json())
    batch = victim.http.post("/v1/batches", json=[PUT | {"id": "\0é"}, {}], headers=WAIT)
    assert [(item["id"], item["status"]) for item in batch.json()["items"]] == [("\0é", "succeeded"), ("2", "failed")]
    assert victim.http.delete(batch.headers["Location"]).status_code == 204
    with pytest.raises(AssertionError, match="Another server is using"):
        start_server(database=postgres.url)

    (worker,) = victim.workers()
    worker.suspend()
    job = submit(victim, PUT)
    postgres.stop()
    worker.resume()
    refusal(victim.http.get("/readyz"), 503)
    refusal(victim.http.post("/v1/jobs", json=PUT), 503)
    eventually(lambda: "trying again" in victim.log.read_text())
    postgres.start()
    assert bits(ended(victim, job)["result"]) == expected
