"""Servers on a real PostgreSQL, which fails in every way that it can, and which several of them share."""

import json
import sqlite3
import tempfile
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import cycle
from pathlib import Path

import httpx
import psutil
import psycopg
import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from sqlalchemy import MetaData, create_engine, insert

from stopwise_client import Client
from stopwise_service.store.claims import Claims
from stopwise_service.store.database import Database, DatabaseUnusable
from stopwise_service.store.postgres import SOLE_SERVER_LOCK
from stopwise_service.store.queries import Store
from stopwise_service.store.records import Ending, NewRow, StoredRequest, Submission
from stopwise_service.store.tables import metadata
from tests.servers import Server, eventually
from tests.service.postgres import INITDB, Postgres, execute
from tests.service.samples import (
    ENDLESS,
    MAX_CALL,
    OWN_PATHS,
    PUT,
    bits,
    changed,
    ended,
    events,
    held_job,
    metric,
    price,
    refusal,
    simulated,
    submit,
)

pytestmark = pytest.mark.skipif(INITDB is None, reason="PostgreSQL's server is not installed")
QUICK = {"lease_seconds": 2, "database_seconds": 2, "log_level": "debug"}


@pytest.fixture(scope="module")
def postgres():
    with tempfile.TemporaryDirectory() as folder:  # pytest's own folders are closed to other users
        database = Postgres(folder)
        database.start()
        yield database
        database.stop()


@pytest.fixture(scope="module")
def fleet(postgres, tmp_path_factory):
    """Three servers, which start at the same moment on an empty database. Leave them all running, and idle."""
    url = postgres.new_database()
    servers = [Server(tmp_path_factory.mktemp("fleet"), database=url, **QUICK) for _ in range(3)]
    with ExitStack() as running, ThreadPoolExecutor() as threads:
        list(threads.map(running.enter_context, servers))
        yield servers


@pytest.fixture(scope="module")
def expected(server):
    return bits(price(server, MAX_CALL))


def ends(servers):
    """How often each job and row was logged as ended."""
    entries = (json.loads(line) for server in servers for line in server.log.read_text().splitlines())
    return Counter(entry["job_id"] for entry in entries if entry["message"] == "Job ended")


def test_any_server_answers_for_any_job(fleet, server):
    first, second, third = fleet
    key = {"Idempotency-Key": "once"}
    job = submit(first, ENDLESS, headers=key)
    assert submit(second, ENDLESS, headers=key) == job
    assert eventually(lambda: second.http.get(job).json()["progress"])
    with second.http.stream("GET", f"{job}/events") as stream:
        for name, data in events(stream.iter_lines()):
            if name == "progress" and data["interval"]:
                assert third.http.post(f"{job}/cancel").json()["status"] == "cancelled"
    assert (name, data["status"]) == ("done", "cancelled")
    eventually(lambda: metric(first, "stopwise_jobs_running") == 0)

    book = [PUT | {"id": "\0é"}, {}, changed(OWN_PATHS, "model", values=simulated(2000).tolist())]
    batch = first.http.post("/v1/batches", json=book).headers["Location"]
    items = ended(second, batch)["items"]
    assert [(item["id"], item["status"]) for item in items[:2]] == [("\0é", "succeeded"), ("2", "failed")]
    assert bits(items[2]["result"]) == bits(price(server, book[2]))
    assert third.http.delete(batch).status_code == 204


def test_the_others_finish_a_killed_servers_job(fleet, expected):
    victim, other, _ = fleet
    job, (worker,) = held_job(victim, MAX_CALL)
    victim.kill()
    worker.kill()
    assert bits(ended(other, job)["result"]) == expected
    victim.start()


def test_a_server_that_wakes_from_a_pause_overwrites_nothing(fleet, expected):
    sleeper, other, _ = fleet
    job, (worker,) = held_job(sleeper, MAX_CALL)
    process = psutil.Process(sleeper.process.pid)
    process.suspend()
    worker.resume()
    try:
        finished = ended(other, job)
    finally:
        process.resume()
    assert bits(finished["result"]) == expected
    eventually(lambda: metric(sleeper, "stopwise_jobs_running") == 0)
    assert (sleeper.http.get(job).json(), ends(fleet)[finished["id"]]) == (finished, 1)
    assert bits(price(sleeper, MAX_CALL)) == expected


class Balancer(httpx.HTTPTransport):
    """Sends each call to the next server, even one that is down."""

    def __init__(self, servers):
        super().__init__()
        self._ports = cycle(server.settings["port"] for server in servers)

    def handle_request(self, request):
        request.url = request.url.copy_with(port=next(self._ports))
        return super().handle_request(request)


def test_a_rolling_restart_under_load_loses_nothing_and_ends_nothing_twice(fleet, server):
    stop = threading.Event()
    url = fleet[0].settings["database"]
    of_callers = "jobs WHERE owner != 'nobody'"  # a server that starts stores one of its own, for a few seconds
    (before,) = execute(url, f"SELECT count(*) FROM {of_callers}")[0]

    def load(call):
        with Client(fleet[0].url, transport=Balancer(fleet), retries=20, trust_env=False) as client:
            prices = []
            while not stop.wait(0.1):
                prices += call(client)
            return prices

    calls = [
        lambda client: [client.price(PUT).price],
        lambda client: [client.submit(PUT).result().price],
        lambda client: [item.result.price for item in client.price_book([PUT] * 5).items],
    ]
    with ThreadPoolExecutor() as threads:
        loads = [threads.submit(load, call) for call in calls]
        try:
            for each in fleet:
                assert each.terminate() == 0
                each.start()
        finally:
            stop.set()
        prices = [each.result() for each in loads]
    assert all(prices)
    assert {each for some in prices for each in some} == {price(server, PUT)["price"]}
    new = [id for (id,) in execute(url, f"SELECT id FROM {of_callers} ORDER BY position OFFSET {before}")]
    assert len(new) == sum(map(len, prices))
    logged = ends(fleet)
    assert {logged[id] for id in new} == {1}


@pytest.mark.parametrize("fault", ["read_only", "frozen", "stopped"])
def test_a_failure_of_the_database_is_a_503_and_is_recovered_from(postgres, fleet, expected, fault):
    victim = fleet[0]
    job, (worker,) = held_job(victim, MAX_CALL)
    with getattr(postgres, fault)():
        eventually(lambda: not victim.ready())
        refusal(victim.http.get("/readyz"), 503)
        worker.resume()
        refusal(victim.http.post("/v1/price", json=PUT), 503)
        eventually(lambda: f'until this end is stored", "job_id": "{job[-32:]}' in victim.log.read_text())
        assert victim.http.get("/healthz").is_success
    eventually(lambda: all(each.ready() for each in fleet))
    assert bits(eventually(lambda: victim.http.get(job).json().get("result"))) == expected
    assert "The database is down" in victim.log.read_text()


def test_retention_goes_on_after_those_failures(fleet):
    job = f"/v1/jobs/{price(fleet[0], PUT)['job_id']}"
    execute(fleet[0].settings["database"], f"UPDATE jobs SET finished_at = 0 WHERE id = '{job[-32:]}'")
    eventually(lambda: fleet[0].http.get(job).status_code == 404)


def test_a_frozen_database_does_not_hold_up_a_stop(postgres, start_server):
    server = start_server(database=postgres.new_database(), drain_seconds=0, database_seconds=600)
    submit(server, ENDLESS)
    with postgres.frozen():
        refusal(server.http.get("/readyz"), 503)
        assert server.terminate() == 0


def test_claims_are_disjoint_and_only_a_holder_ends_a_job(postgres):
    with Database(postgres.new_database()) as database:
        store = Store(database)
        rows = [NewRow("{}", StoredRequest("{}"), None) for _ in range(1000)]
        later = NewRow("{}", StoredRequest("{}", kind="of a later version"), None)
        store.add_batch(Submission("", id="book"), [later, *rows], 2000, "writer")
        servers = [Claims(database, ["price"]) for _ in range(4)]

        def claim_all(claims):
            claims.renew(600)
            return [row.id for chunk in iter(lambda: claims.claim("", "book", 30), []) for row in chunk]

        with ThreadPoolExecutor() as threads:
            claimed = list(threads.map(claim_all, servers))
        assert sorted(id for ids in claimed for id in ids) == [f"book-{number:07}" for number in range(1, 1001)]

        ids, sleeper = max(zip(claimed, servers, strict=True), key=lambda pair: len(pair[0]))
        heir = Claims(database, ["price"])
        assert heir.reclaim() == 0
        sleeper.renew(-1)
        assert heir.reclaim() == len(heir.claim("", "book", 1000)) == len(ids)
        assert sleeper.settle(dict.fromkeys(ids, Ending("failed"))) == set()
        assert heir.settle(dict.fromkeys(ids, Ending("succeeded"))) == set(ids)
        assert heir.settle(dict.fromkeys(ids, Ending("failed"))) == set()


def test_a_version_1_database_opens_whole_once_its_server_has_stopped(postgres, start_server, server):
    url = postgres.new_database()
    engine = create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
    with closing(sqlite3.connect(":memory:")) as dump, engine.begin() as connection:
        dump.executescript(Path(__file__).with_name("version_1.sql").read_text())
        dump.row_factory = sqlite3.Row
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", "stopwise_service.store:migrations")
        command.upgrade(config, "1")
        old = MetaData()
        old.reflect(connection)
        for name in ("batches", "jobs", "paths"):
            connection.execute(insert(old.tables[name]), [dict(row) for row in dump.execute(f"SELECT * FROM {name}")])
        (batch_id,) = dump.execute("SELECT id FROM batches").fetchone()
        (result,) = dump.execute("SELECT result FROM jobs WHERE status = 'succeeded'").fetchone()

    with psycopg.connect(url) as released:
        released.execute(f"SELECT pg_advisory_lock({SOLE_SERVER_LOCK})")
        with pytest.raises(DatabaseUnusable, match="Stop that one"), Database(url):
            pass

    upgraded = start_server(database=url, retention_days=36_500)
    jobs = upgraded.http.get("/v1/jobs").json()["items"]
    uploaded, queued, done = (ended(upgraded, f"/v1/jobs/{job['id']}") for job in jobs)
    assert done["result"] == json.loads(result)
    assert bits(queued["result"]) == bits(price(server, PUT))
    assert uploaded["result"]["interval"]["covers"] == "policy_value"
    assert [item["status"] for item in ended(upgraded, f"/v1/batches/{batch_id}")["items"]] == ["succeeded", "failed"]
    with engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []
    engine.dispose()
