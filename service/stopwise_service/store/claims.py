"""One server's hold on jobs. Each method blocks, is one transaction, and works on many rows at once.

A server claims jobs with `FOR UPDATE SKIP LOCKED`, and keeps them for as long as it renews its lease. Whoever finds a
lease expired puts its jobs back in the queue. Only a job's holder can end it, so a server that wakes from a pause
overwrites nothing. Procrastinate and PgQueuer work likewise, but neither runs on SQLite or takes turns between owners.
"""

import time
from collections.abc import Collection, Mapping
from typing import Any

from sqlalchemy import (
    BindParameter,
    ColumnElement,
    Connection,
    Executable,
    bindparam,
    delete,
    extract,
    func,
    insert,
    literal,
    select,
    update,
)

from stopwise_service.store.database import Database
from stopwise_service.store.records import Ending, StoredRequest, Work, new_id
from stopwise_service.store.tables import QUEUED, RUNNING, batches, jobs, leases, parts, paths

_BACK_IN_QUEUE = {"status": "queued", "holder": None, "started_at": None, "progress": None}
_NAMED: BindParameter[list[str]] = bindparam("ids", expanding=True)
_LOCK = select(jobs.c.id, jobs.c.holder).where(jobs.c.id.in_(_NAMED)).order_by(jobs.c.position).with_for_update()
_CHANGE = update(jobs).where(jobs.c.id == bindparam("job"))
_READ_PATHS = select(paths.c.job_id, paths.c.npy).where(paths.c.job_id.in_(_NAMED))
_DROP_PATHS = delete(paths).where(paths.c.job_id.in_(_NAMED))
_HELD = select(jobs.c.id).where(RUNNING, jobs.c.holder == bindparam("holder"))
_FIRST_OWNER = select(jobs.c.owner).where(QUEUED).order_by(jobs.c.owner).limit(1)
_NEXT_OWNER = _FIRST_OWNER.where(jobs.c.owner > bindparam("after"))
_NEXT_BATCH = (
    select(jobs.c.batch_id)
    .where(QUEUED, jobs.c.owner == bindparam("owner"), jobs.c.batch_id > bindparam("after"))
    .order_by(jobs.c.batch_id)
    .limit(1)
)


class Claims:
    def __init__(self, database: Database, kinds: Collection[str]) -> None:
        """Jobs of other `kinds` are left to the later version that stored them."""
        self.holder = new_id()
        self._database = database
        # Built once, because building a statement costs more than running it.
        queued = select(jobs.c.position).where(QUEUED, jobs.c.kind.in_(list(kinds)))
        line = queued.where(jobs.c.owner == bindparam("whose")).order_by(jobs.c.batch_id, jobs.c.position)
        line = line.limit(bindparam("most"))
        self._claim_jobs = self._claiming(line.where(jobs.c.batch_id.is_(None)))
        self._claim_rows = self._claiming(line.where(jobs.c.batch_id == bindparam("batch")))
        named = select(jobs.c.position).where(jobs.c.id == bindparam("job"), jobs.c.status == "queued")
        self._claim_job = self._claiming(named)

    def renew(self, seconds: float) -> None:
        lease = {"holder": self.holder, "expires_at": self._now() + seconds}
        with self._database.writing() as connection:
            if not connection.execute(update(leases).where(leases.c.holder == self.holder).values(lease)).rowcount:
                connection.execute(insert(leases).values(lease))

    def reclaim(self) -> int:
        """Puts back the jobs of servers that are gone, and counts them. On SQLite, every other server is gone."""
        others = leases.c.holder != self.holder
        with self._database.writing() as connection:
            connection.execute(
                delete(leases).where(others, *([leases.c.expires_at < self._now()] if self._database.shared else []))
            )
            gone = jobs.c.holder.not_in(select(leases.c.holder)) & (jobs.c.holder != self.holder)
            count = _put_back(connection, gone)
        # Nobody was told of a batch that its server had not finished storing.
        writer = batches.c.holder
        unfinished = (writer != self.holder) & writer.not_in(select(leases.c.holder))
        with self._database.reading() as connection:
            if connection.scalar(select(batches.c.id).where(unfinished).limit(1)) is None:
                return count
        with self._database.writing(bulk=True) as connection:
            connection.execute(delete(batches).where(unfinished))
        return count

    def resign(self) -> None:
        with self._database.writing() as connection:
            _put_back(connection, jobs.c.holder == self.holder)
            connection.execute(delete(leases).where(leases.c.holder == self.holder))

    def owners(self) -> list[str]:
        """The owners with anything queued. Stepping through the index keeps this quick however long the queue."""
        owners: list[str] = []
        with self._database.reading() as connection:
            owner = connection.scalar(_FIRST_OWNER)
            while owner is not None:
                owners.append(owner)
                owner = connection.scalar(_NEXT_OWNER, {"after": owner})
        return owners

    def next_batch(self, owner: str, after: str) -> str | None:
        """The owner's batch with queued rows that follows this one, going round in a ring."""
        with self._database.reading() as connection:
            found = (connection.scalar(_NEXT_BATCH, {"owner": owner, "after": each}) for each in (after, ""))
            return next(filter(None, found), None)

    def claim(self, owner: str, batch_id: str | None, most: int) -> list[Work]:
        """The first queued rows of the batch, or with no batch the owner's first single jobs."""
        if batch_id is None:
            return self._claim(self._claim_jobs, whose=owner, most=most)
        return self._claim(self._claim_rows, whose=owner, most=most, batch=batch_id)

    def claim_job(self, id: str) -> list[Work]:
        """Claims the job with this id, if it is still queued."""
        return self._claim(self._claim_job, job=id)

    def held(self) -> set[str]:
        with self._database.reading() as connection:
            return set(connection.scalars(_HELD, {"holder": self.holder}))

    def report(self, progress: Mapping[str, str]) -> None:
        self._change({id: {"progress": text} for id, text in progress.items()}, {})

    def add_part(self, id: str, started_at: float, number: int, text: str) -> bool:
        """Stores a part of a result, and drops those of earlier runs. Says whether this server holds the job."""
        with self._database.writing(bulk=not number) as connection:
            if [job.holder for job in connection.execute(_LOCK, {"ids": [id]})] != [self.holder]:
                return False
            # The part itself may be there, from a write that was made and never confirmed.
            stale = (parts.c.started_at < started_at) | (
                (parts.c.started_at == started_at) & (parts.c.number == number)
            )
            connection.execute(delete(parts).where(parts.c.job_id == id, stale))
            connection.execute(insert(parts), {"job_id": id, "started_at": started_at, "number": number, "text": text})
        return True

    def settle(self, endings: Mapping[str, Ending], unfinished: Collection[str] = ()) -> set[str]:
        """Ends these jobs and puts those back, as far as this server still holds them. Returns the ids that ended."""
        ends = {id: vars(ending) | {"holder": None} for id, ending in endings.items()}
        return self._change(dict.fromkeys(unfinished, _BACK_IN_QUEUE), ends)

    def _change(self, staying: Mapping[str, dict[str, Any]], ending: Mapping[str, dict[str, Any]]) -> set[str]:
        with self._database.writing() as connection:
            found = connection.execute(_LOCK, {"ids": [*staying, *ending]})
            held = {job.id for job in found if job.holder == self.holder}
            for changes in (staying, ending):
                if values := [change | {"job": id} for id, change in changes.items() if id in held]:
                    connection.execute(_CHANGE, values)
            if ended := held.intersection(ending):
                connection.execute(_DROP_PATHS, {"ids": list(ended)})
        return ended

    def _claiming(self, positions: Any) -> Executable:
        # As a subquery, PostgreSQL might run it more than once, and so claim past its limit.
        chosen = positions.with_for_update(skip_locked=True).cte("chosen", nesting=True)
        return (
            update(jobs)
            .where(jobs.c.position.in_(select(chosen.c.position)))
            .values(status="running", holder=self.holder, started_at=bindparam("now"))
            .returning(*jobs.c["position", "id", "kind", "request", "origin"])
        )

    def _claim(self, claim: Executable, **parameters: object) -> list[Work]:
        with self._database.writing() as connection:
            found = sorted(connection.execute(claim, parameters | {"now": time.time()}), key=lambda job: job.position)
            files = connection.execute(_READ_PATHS, {"ids": [job.id for job in found]}).all() if found else []
        npy = {file.job_id: file.npy for file in files}
        return [Work(job.id, StoredRequest(job.request, npy.get(job.id), job.kind), job.origin) for job in found]

    def _now(self) -> ColumnElement[Any]:
        """By the database's clock, since the servers' own may differ."""
        return extract("epoch", func.now()) if self._database.shared else literal(time.time())


def _put_back(connection: Connection, condition: ColumnElement[bool]) -> int:
    # What is locked now is being ended or cancelled, or else is found the next time.
    free = select(jobs.c.position).where(RUNNING, condition).with_for_update(skip_locked=True)
    return connection.execute(update(jobs).where(jobs.c.position.in_(free)).values(_BACK_IN_QUEUE)).rowcount
