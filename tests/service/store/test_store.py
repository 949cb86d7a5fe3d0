import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from stopwise.spec.jobs import Job
from stopwise_service.store import tables
from stopwise_service.store.claims import Claims
from stopwise_service.store.database import Database
from stopwise_service.store.queries import ROWS_AT_ONCE, Store
from stopwise_service.store.records import Ending, NewRow, StoredRequest, Submission
from stopwise_service.store.tables import metadata
from tests.servers import eventually
from tests.service.samples import PUT, bits, ended, price

VERSION_1 = Path(__file__).with_name("version_1.sql")


def test_the_migrations_make_the_tables_that_the_code_uses(tmp_path):
    with Database(f"sqlite:///{tmp_path}/new/jobs.db") as database, database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_a_version_1_database_is_served_and_its_queue_finished(tmp_path, start_server):
    with closing(sqlite3.connect(tmp_path / "old.db")) as old:
        old.executescript(VERSION_1.read_text())
        (batch_id,) = old.execute("SELECT id FROM batches").fetchone()
        old.execute(
            "INSERT INTO jobs (id, owner, status, created_at, finished_at) VALUES ('x', '', 'cancelled', -9e9, -9e9)"
        )
        old.execute(
            "INSERT INTO jobs (id, owner, batch_id, origin, status, created_at, finished_at, result) "
            "SELECT 'y', '', ?, ?, status, created_at, finished_at, json_set(result, '$.interval.high', null) "
            "FROM jobs WHERE status = 'succeeded'",
            (batch_id, '{"id": "overflowed", "labels": {}}'),
        )
        old.commit()
    server = start_server(database=f"sqlite:///{tmp_path}/old.db", retention_days=36_500)
    eventually(lambda: len(server.http.get("/v1/jobs").json()["items"]) == 3)  # the one just added has expired

    uploaded, queued, done = (
        ended(server, f"/v1/jobs/{job['id']}") for job in server.http.get("/v1/jobs").json()["items"]
    )
    assert (done["request"], round(done["result"]["price"], 1)) == (PUT, 4.4)
    assert bits(queued["result"]) == bits(price(server, PUT))
    assert uploaded["result"]["interval"]["covers"] == "policy_value"
    statuses = [item["status"] for item in ended(server, f"/v1/batches/{batch_id}")["items"]]
    assert statuses == ["succeeded", "failed", "succeeded"]
    assert "not finite" in server.http.get(f"/v1/batches/{batch_id}?format=csv").text.splitlines()[-1]


def test_a_version_2_database_is_served_whole(tmp_path, start_server):
    with closing(sqlite3.connect(tmp_path / "old.db")) as old:
        old.executescript(VERSION_1.with_name("version_2.sql").read_text())
        jobs = old.execute("SELECT id, batch_id, result FROM jobs ORDER BY position").fetchall()
    server = start_server(database=f"sqlite:///{tmp_path}/old.db", retention_days=36_500)
    singles = [server.http.get(f"/v1/jobs/{id}").json() for id, batch_id, _ in jobs if not batch_id]
    rows = server.http.get(f"/v1/batches/{jobs[-1][1]}").json()["items"]
    assert [each["result"] for each in singles + rows] == [json.loads(result) for *_, result in jobs]
    kinds = [type(Job.model_validate(each).result).__name__ for each in singles]
    assert kinds == ["Result", "ChainResult", "CalibrationResult"]


def test_only_what_ended_before_the_cutoff_expires(tmp_path):
    request = StoredRequest("{}")
    with Database(f"sqlite:///{tmp_path}/jobs.db") as database:
        store = Store(database)
        for name, finished_at in [("old", 1), ("recent", 3), ("open", None)]:
            store.add_job(Submission("", id=name, created_at=0), request, 9)
            rows = [NewRow("{}", request, None)] * 2
            store.add_batch(Submission("", id=f"{name}-book", created_at=0), rows, 9, "holder")
            store.cancel(f"{name}-book-0000000", Ending("cancelled", finished_at=1))
            for job_id in [name, f"{name}-book"] if finished_at else []:
                store.cancel(job_id, Ending("cancelled", finished_at=finished_at))
        store.expire(cutoff=2)
        assert [job.id for job in store.page("", None, 9)] == ["open", "recent"]
        assert [sum(map(len, store.rows(f"{name}-book", 0, 9))) for name in ("old", "recent", "open")] == [0, 2, 2]


def test_a_batch_is_stored_whole_or_not_at_all(tmp_path):
    def rows(then):
        yield from [NewRow("{}", StoredRequest("{}"), None)] * (ROWS_AT_ONCE + 1)
        assert (store.queued().rows, store.earlier(tables.batches, "key")) == (ROWS_AT_ONCE, None)
        raise then

    with Database(f"sqlite:///{tmp_path}/jobs.db") as database:
        store = Store(database)
        with pytest.raises(OverflowError):
            store.add_batch(Submission("", "key"), rows(OverflowError), 9, "refusing")
        assert store.queued().rows == 0
        with pytest.raises(SystemExit):
            store.add_batch(Submission("", "key"), rows(SystemExit), 9, "killed")
        store.add_batch(Submission(""), [NewRow("{}", StoredRequest("{}"), None)], 999, "killed")
        Claims(database, ["price"]).reclaim()
        assert store.queued().rows == 1
