"""Jobs and batches as their callers see them. Each method blocks, and most are one transaction."""

import itertools
import secrets
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from sqlalchemy import (
    BindParameter,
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
from stopwise_service.store.records import MAX_ECHOED_REQUEST, Ending, NewRow, StoredRequest, Submission
from stopwise_service.store.tables import QUEUED, RUNNING, batches, jobs, parts, paths

Record = Row[*tuple[Any, ...]]
LARGE_RESULT = 1 << 20
ROWS_AT_ONCE = 500
BYTES_AT_ONCE = 8 << 20
"""A page of rows ends with the one that takes it past this."""
PROOF_BYTES = 1 << 16

_OPEN = jobs.c.finished_at.is_(None)
_SINGLE = jobs.c.batch_id.is_(None)
_SUMMARY = jobs.c["position", "id", "status", "created_at", "started_at", "finished_at"]
_ECHO = case((func.length(jobs.c.request) <= MAX_ECHOED_REQUEST, jobs.c.request)).label("request")

_ROW_SIZE = func.length(jobs.c.origin) + func.coalesce(func.length(jobs.c.result), func.length(jobs.c.error), 0)

# Built once, because every price goes through these and building a statement costs more than running it.
_ADD_JOB = insert(jobs)
_JOB = select(*_SUMMARY, _ECHO, *jobs.c["progress", "error", "kind", "parts"]).where(
    jobs.c.id == bindparam("job"), jobs.c.owner == bindparam("owner"), _SINGLE
)
_READ_JOB = _JOB.add_columns(jobs.c.result)
_READ_SMALL_JOB = _JOB.add_columns(case((func.length(jobs.c.result) <= LARGE_RESULT, jobs.c.result)).label("result"))
_WAITING = select(func.count()).where(jobs.c.owner == bindparam("owner"), QUEUED)
_JOBS_WAITING, _ROWS_WAITING = _WAITING.where(_SINGLE), _WAITING.where(~_SINGLE)
_NAMED: BindParameter[list[str]] = bindparam("ids", expanding=True)
_READ_PROGRESS = select(*jobs.c["id", "progress", "finished_at"]).where(jobs.c.id.in_(_NAMED))
_HAS_QUEUED = select(jobs.c.id).where(jobs.c.owner == batches.c.owner, jobs.c.batch_id == batches.c.id, QUEUED).exists()
_HAS_RUNNING = batches.c.id.in_(select(func.coalesce(jobs.c.batch_id, "")).where(RUNNING))
_OPEN_BATCHES = select(batches.c.id).where(batches.c.id.in_(_NAMED), or_(_HAS_QUEUED, _HAS_RUNNING))


class QueueFull(Exception):
    """The owner has as much waiting as is allowed."""


class Store:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.call = database.call

    def add_job(self, submission: Submission, request: StoredRequest, most_queued: int) -> None:
        with self.database.writing() as connection:
            _make_room(connection, submission.owner, _JOBS_WAITING, most_queued - 1)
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
        self.small_job("nobody", "")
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
                some, is_last = _page(new)
                with self.database.writing() as connection:
                    if not number:
                        _make_room(connection, submission.owner, _ROWS_WAITING, room)
                        connection.execute(insert(batches), unnamed)
                    if some:
                        connection.execute(_ADD_JOB, some)
                    if is_last:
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
            if ended:
                connection.execute(delete(parts).where(parts.c.job_id == id))
            return ended

    def unfinished(self, ids: Collection[str]) -> dict[str, str | None]:
        """The jobs and batches among `ids` that have not ended, and each job's progress."""
        found = self._all(_READ_PROGRESS, ids=list(ids))
        open_jobs = {job.id: job.progress for job in found if job.finished_at is None}
        return open_jobs | {batch.id: None for batch in self._all(_OPEN_BATCHES, ids=list(ids))}

    def queued(self) -> Record:
        """How many `jobs` and `rows` are waiting, over all owners."""
        rows = func.count(jobs.c.batch_id)
        return self._all(select((func.count() - rows).label("jobs"), rows.label("rows")).where(QUEUED))[0]

    def job(self, owner: str, job_id: str) -> Record | None:
        return self._one(_READ_JOB, job=job_id, owner=owner)

    def small_job(self, owner: str, job_id: str) -> Record | None:
        """The owner's job, without its result if the result is large."""
        return self._one(_READ_SMALL_JOB, job=job_id, owner=owner)

    def part(self, job_id: str, started_at: float | None, number: int) -> str | None:
        """Of a result's text. None if the job has been forgotten."""
        own = parts.c.job_id == job_id, parts.c.started_at == started_at, parts.c.number == number
        return found.text if (found := self._one(select(parts.c.text).where(*own))) else None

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

    def rows(self, batch_id: str, offset: int, limit: int, requests: bool = False) -> Iterator[Sequence[Record]]:
        """A page at a time. Only the first is found by counting, and that in an index."""
        own, position = jobs.c.batch_id == batch_id, jobs.c.position
        query = select(*jobs.c["position", "origin", "status", "result", "error"]).where(own).order_by(position)
        size = _ROW_SIZE
        if requests:
            query, size = query.add_columns(jobs.c.request), size + func.coalesce(func.length(jobs.c.request), 0)
        first = self._one(select(position).where(own).order_by(position).offset(offset).limit(1)) if limit else None
        start = first.position if first else None
        sizes = select(position, size).where(own, position >= bindparam("start")).order_by(position)
        while start is not None and (found := self._all(sizes.limit(min(limit, ROWS_AT_ONCE)), start=start)):
            positions, _ = _page(iter(found))
            if page := self._all(query.where(position.between(start, positions[-1]))):
                yield page
            start, limit = positions[-1] + 1, limit - len(positions)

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

    def _all(self, query: Executable, **parameters: object) -> Sequence[Record]:
        with self.database.reading() as connection:
            return connection.execute(query, parameters).all()


def _make_room(connection: Connection, owner: str, waiting: Executable, most: int) -> None:
    if connection.execute(waiting, {"owner": owner}).scalar_one() > most:
        raise QueueFull


def _add_job(connection: Connection, submission: Submission, request: StoredRequest, state: dict[str, Any]) -> None:
    connection.execute(_ADD_JOB, vars(submission) | {"kind": request.kind, "request": request.text} | state)
    if request.npy is not None:
        connection.execute(insert(paths), {"job_id": submission.id, "npy": request.npy})


def _page(sized: Iterator[Any]) -> tuple[list[Any], bool]:
    """The next page, from pairs of a row and its size; and whether the rows have run out."""
    page, total = [], 0
    for row, size in sized:
        page.append(row)
        if len(page) == ROWS_AT_ONCE or (total := total + size) > BYTES_AT_ONCE:
            return page, False
    return page, True


def _row_values(batch: Submission, rows: Iterable[NewRow]) -> Iterator[tuple[dict[str, Any], int]]:
    shared = {"owner": batch.owner, "batch_id": batch.id, "created_at": batch.created_at}
    unread = shared | {"kind": "price", "request": None, "status": "failed", "finished_at": batch.created_at}
    queued = shared | {"status": "queued", "finished_at": None}
    for number, row in enumerate(rows):
        # Ids in order share their pages of the index. Random ones would each dirty a page of their own.
        own = {"id": f"{batch.id}-{number:07}", "origin": row.origin, "error": row.error}
        state = queued | {"kind": row.request.kind, "request": row.request.text} if row.request else unread
        yield own | state, row.size
