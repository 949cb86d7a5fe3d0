"""Jobs and batches as their callers see them. Each method blocks, and most are one transaction."""

import itertools
import secrets
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Executable,
    Row,
    Table,
    bindparam,
    case,
    delete,
    func,
    insert,
    or_,
    select,
    update,
)

from stopwise_service.store.database import Database, DatabaseDown
from stopwise_service.store.records import Ending, NewRow, StoredRequest, Submission
from stopwise_service.store.tables import QUEUED, RUNNING, batches, jobs, paths

Record = Row[*tuple[Any, ...]]
MAX_ECHOED_REQUEST = 1_000_000
ROWS_AT_ONCE = 500
PROOF_BYTES = 1 << 16

_OPEN = jobs.c.finished_at.is_(None)
_SINGLE = jobs.c.batch_id.is_(None)
_SUMMARY = jobs.c["position", "id", "status", "created_at", "started_at", "finished_at"]
_ECHO = case((func.length(jobs.c.request) <= MAX_ECHOED_REQUEST, jobs.c.request)).label("request")

# Built once, because every price goes through these and building a statement costs more than running it.
_ADD_JOB = insert(jobs)
_READ_JOB = select(*_SUMMARY, _ECHO, *jobs.c["progress", "result", "error"]).where(
    jobs.c.id == bindparam("job"), jobs.c.owner == bindparam("owner"), _SINGLE
)


class QueueFull(Exception):
    """The owner has as much waiting as is allowed."""


class Store:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.call = database.call

    def add_job(self, submission: Submission, request: StoredRequest, most_queued: int) -> None:
        with self.database.writing() as connection:
            _make_room(connection, submission.owner, _SINGLE, most_queued - 1)
            _add_job(connection, submission, request, {"status": "queued"})

    def add_running_job(self, submission: Submission, request: StoredRequest, holder: str, started_at: float) -> None:
        """Stores and claims it in one write."""
        state = {"status": "running", "holder": holder, "started_at": started_at}
        with self.database.writing() as connection:
            _add_job(connection, submission, request, state)

    def add_ended_job(self, submission: Submission, request: StoredRequest, ending: Ending) -> None:
        with self.database.writing() as connection:
            _add_job(connection, submission, StoredRequest(request.text, None, request.kind), vars(ending))

    def prove_room(self) -> None:
        """After a failed write, stores a job that expires at once. A full disk may still have room for a lease."""
        if self.database.suspect:
            self._add_filler(PROOF_BYTES)
            self.database.suspect = False

    def warm_up(self) -> None:
        """Compiles a job's statements, with one that expires at once."""
        self.job("nobody", "")
        self._add_filler(2)

    def add_batch(self, submission: Submission, rows: Iterable[NewRow], room: int, holder: str) -> None:
        """Stores the rows a few at a time, so that other writes pass and workers begin. They stay all or none.

        `room` is how many rows the owner may have waiting before these.
        """
        new, own = _row_values(submission, rows), batches.c.id == submission.id
        unnamed = vars(submission) | {"idempotency_key": None, "holder": holder}  # no retry may find it half stored
        whole = update(batches).where(own).values(idempotency_key=submission.idempotency_key, holder=None)
        try:
            for number in itertools.count():
                some = list(itertools.islice(new, ROWS_AT_ONCE))
                with self.database.writing() as connection:
                    if not number:
                        _make_room(connection, submission.owner, jobs.c.batch_id.is_not(None), room)
                        connection.execute(insert(batches), unnamed)
                    if some:
                        connection.execute(_ADD_JOB, some)
                    if len(some) < ROWS_AT_ONCE:
                        if not connection.execute(whole).rowcount:
                            raise DatabaseDown("this server's lease ran out while it stored a batch")
                        return
        except Exception:
            with suppress(DatabaseDown):  # then it goes when this server does
                self._delete(batches, own, batches.c.holder == holder)
            raise

    def earlier(self, table: Table, idempotency_key: str) -> Record | None:
        return self._one(select(table.c.id, table.c.fingerprint).where(table.c.idempotency_key == idempotency_key))

    def cancel(self, id: str, ending: Ending) -> int:
        """Ends a job, or the rows of a batch, whichever server holds them. Counts those that were still open."""
        named = or_(jobs.c.id == id, jobs.c.batch_id == id)
        # Rows are locked in order of position everywhere, so that two writers never wait for each other.
        still_open = select(jobs.c.position).where(named, _OPEN).order_by(jobs.c.position).with_for_update()
        values = {name: value for name, value in vars(ending).items() if value is not None} | {"holder": None}
        with self.database.writing(bulk=self._any(batches, batches.c.id == id)) as connection:
            ended = connection.execute(update(jobs).where(jobs.c.position.in_(still_open)).values(values)).rowcount
            connection.execute(delete(paths).where(paths.c.job_id.in_(select(jobs.c.id).where(named))))
            return ended

    def unfinished(self, ids: Collection[str]) -> dict[str, str | None]:
        """Those of these jobs and batches that have not ended, and each job's progress."""
        queued = select(jobs.c.id).where(jobs.c.owner == batches.c.owner, jobs.c.batch_id == batches.c.id, QUEUED)
        running = select(func.coalesce(jobs.c.batch_id, "")).where(RUNNING)
        open_batches = select(batches.c.id).where(
            batches.c.id.in_(ids), or_(queued.exists(), batches.c.id.in_(running))
        )
        found = self._all(select(*jobs.c["id", "progress", "finished_at"]).where(jobs.c.id.in_(ids)))
        open_jobs = {job.id: job.progress for job in found if job.finished_at is None}
        return open_jobs | {batch.id: None for batch in self._all(open_batches)}

    def queued(self) -> Record:
        """How many `jobs` and `rows` are waiting, over all owners."""
        rows = func.count(jobs.c.batch_id)
        return self._all(select((func.count() - rows).label("jobs"), rows.label("rows")).where(QUEUED))[0]

    def job(self, owner: str, job_id: str) -> Record | None:
        return self._one(_READ_JOB, job=job_id, owner=owner)

    def page(self, owner: str, before: int | None, limit: int) -> Sequence[Record]:
        query = select(*_SUMMARY).where(jobs.c.owner == owner, _SINGLE).order_by(jobs.c.position.desc()).limit(limit)
        return self._all(query if before is None else query.where(jobs.c.position < before))

    def tally(self, owner: str, batch_id: str) -> Sequence[Record]:
        """A record for each status among the batch's rows; none if there is no such batch."""
        own = select(batches.c.created_at).where(batches.c.id == batch_id, batches.c.owner == owner).scalar_subquery()
        return self._all(
            select(
                jobs.c.status,
                func.count().label("rows"),
                own.label("created_at"),
                func.min(jobs.c.started_at).label("started_at"),
                func.max(jobs.c.finished_at).label("finished_at"),
            )
            .where(jobs.c.batch_id == batch_id, own.is_not(None))  # so that `jobs_tally` alone is read
            .group_by(jobs.c.status)
        )

    def rows(self, batch_id: str, offset: int, limit: int) -> Iterator[Sequence[Record]]:
        """A page at a time. Only the first is found by counting, and that in an index."""
        own, position = jobs.c.batch_id == batch_id, jobs.c.position
        query = select(*jobs.c["position", "origin", "status", "result", "error"]).where(own).order_by(position)
        first = self._one(select(position).where(own).order_by(position).offset(offset).limit(1)) if limit else None
        start = first.position if first else None
        while start is not None and (page := self._all(query.where(position >= start).limit(min(limit, ROWS_AT_ONCE)))):
            yield page
            start, limit = page[-1].position + 1, limit - len(page)

    def forget(self, table: Table, id: str) -> None:
        self._delete(table, table.c.id == id)

    def expire(self, cutoff: float) -> None:
        """Forgets what ended before the cutoff; a batch ends with its last row."""
        still_kept = select(jobs.c.id).where(jobs.c.batch_id == batches.c.id, or_(_OPEN, jobs.c.finished_at >= cutoff))
        self._delete(jobs, _SINGLE, jobs.c.finished_at < cutoff)
        self._delete(batches, batches.c.created_at < cutoff, batches.c.holder.is_(None), ~still_kept.exists())

    def _add_filler(self, size: int) -> None:
        filler = StoredRequest(secrets.token_hex(size // 2))  # random, or it would be compressed
        self.add_ended_job(Submission("nobody"), filler, Ending("cancelled", finished_at=0))

    def _delete(self, table: Table, *conditions: ColumnElement[bool]) -> None:
        if self._any(table, *conditions):
            with self.database.writing(bulk=True) as connection:
                connection.execute(delete(table).where(*conditions))

    def _any(self, table: Table, *conditions: ColumnElement[bool]) -> bool:
        """Asked before a bulk write, this also finds a frozen database within the usual time."""
        return self._one(select(table.c.id).where(*conditions).limit(1)) is not None

    def _one(self, query: Executable, **parameters: str) -> Record | None:
        return next(iter(self._all(query, **parameters)), None)

    def _all(self, query: Executable, **parameters: str) -> Sequence[Record]:
        with self.database.reading() as connection:
            return connection.execute(query, parameters).all()


def _make_room(connection: Connection, owner: str, kind: ColumnElement[bool], most: int) -> None:
    waiting = connection.execute(select(func.count()).where(jobs.c.owner == owner, kind, QUEUED)).scalar_one()
    if waiting > most:
        raise QueueFull


def _add_job(connection: Connection, submission: Submission, request: StoredRequest, state: dict[str, Any]) -> None:
    connection.execute(_ADD_JOB, vars(submission) | {"kind": request.kind, "request": request.text} | state)
    if request.npy is not None:
        connection.execute(insert(paths), {"job_id": submission.id, "npy": request.npy})


def _row_values(batch: Submission, rows: Iterable[NewRow]) -> Iterator[dict[str, Any]]:
    shared = {"owner": batch.owner, "batch_id": batch.id, "created_at": batch.created_at}
    unread = shared | {"kind": "price", "request": None, "status": "failed", "finished_at": batch.created_at}
    queued = shared | {"status": "queued", "finished_at": None}
    for number, row in enumerate(rows):
        # Ids in order share their pages of the index. Random ones would each dirty a page of their own.
        own = {"id": f"{batch.id}-{number:07}", "origin": row.origin, "error": row.error}
        yield own | (queued | {"kind": row.request.kind, "request": row.request.text} if row.request else unread)
