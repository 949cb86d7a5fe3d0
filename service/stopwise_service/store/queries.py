"""Every query. Each call blocks, and is one transaction."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Executable, Row, Table, bindparam, case, delete, func, insert, or_, select, update

from stopwise_service.store.database import Database
from stopwise_service.store.records import Ending, NewRow, StoredRequest, Submission
from stopwise_service.store.tables import batches, jobs, paths

Record = Row[*tuple[Any, ...]]
MAX_ECHOED_REQUEST = 1_000_000

_OPEN = jobs.c.finished_at.is_(None)
_SINGLE = jobs.c.batch_id.is_(None)
_SUMMARY = jobs.c["position", "id", "status", "created_at", "started_at", "finished_at"]
_ECHO = case((func.length(jobs.c.request) <= MAX_ECHOED_REQUEST, jobs.c.request)).label("request")

# Built once, because every price goes through these and building a statement costs more than running it.
_ADD_JOB = insert(jobs)
_END_JOB = update(jobs).where(jobs.c.id == bindparam("job"), _OPEN)
_DROP_PATHS = delete(paths).where(paths.c.job_id == bindparam("job"))
_LOAD = select(jobs.c.request, jobs.c.origin, paths.c.npy).outerjoin(paths).where(jobs.c.id == bindparam("job"), _OPEN)
_READ_JOB = select(*_SUMMARY, _ECHO, *jobs.c["progress", "result", "error"]).where(
    jobs.c.id == bindparam("job"), jobs.c.owner == bindparam("owner"), _SINGLE
)


class Store:
    def __init__(self, database: Database) -> None:
        self.database = database

    def add_job(self, submission: Submission, request: StoredRequest) -> None:
        with self.database.writing() as connection:
            connection.execute(_ADD_JOB, vars(submission) | {"status": "queued", "request": request.text})
            if request.npy is not None:
                connection.execute(insert(paths), {"job_id": submission.id, "npy": request.npy})

    def add_batch(self, submission: Submission, rows: Sequence[NewRow]) -> None:
        shared = {"owner": submission.owner, "batch_id": submission.id, "created_at": submission.created_at}
        values = [
            {
                **shared,
                "id": row.id,
                "origin": row.origin,
                "request": row.request and row.request.text,
                "error": row.error,
                "status": "queued" if row.request else "failed",
                "finished_at": None if row.request else submission.created_at,
            }
            for row in rows
        ]
        arrays = [{"job_id": row.id, "npy": row.request.npy} for row in rows if row.request and row.request.npy]
        with self.database.writing() as connection:
            connection.execute(insert(batches), vars(submission))
            connection.execute(_ADD_JOB, values)
            if arrays:
                connection.execute(insert(paths), arrays)

    def earlier(self, table: Table, idempotency_key: str) -> Record | None:
        return self._one(select(table.c.id, table.c.fingerprint).where(table.c.idempotency_key == idempotency_key))

    def open_jobs(self) -> Sequence[Record]:
        return self._all(select(jobs.c.id, jobs.c.batch_id).where(_OPEN).order_by(jobs.c.position))

    def load(self, job_id: str) -> tuple[StoredRequest, str | None] | None:
        """The request and origin of a job that has not ended."""
        found = self._one(_LOAD, job=job_id)
        return None if found is None else (StoredRequest(found.request, found.npy), found.origin)

    def end_job(self, job_id: str, ending: Ending) -> bool:
        """Says whether this was the job's end: only the first counts."""
        with self.database.writing() as connection:
            connection.execute(_DROP_PATHS, {"job": job_id})
            return connection.execute(_END_JOB, vars(ending) | {"job": job_id}).rowcount > 0

    def end_batch(self, batch_id: str, ending: Ending) -> int:
        """Ends the rows that are still open, and counts them."""
        in_batch = jobs.c.batch_id == batch_id
        with self.database.writing() as connection:
            connection.execute(delete(paths).where(paths.c.job_id.in_(select(jobs.c.id).where(in_batch))))
            return connection.execute(update(jobs).where(in_batch, _OPEN), vars(ending)).rowcount

    def job(self, owner: str, job_id: str) -> Record | None:
        return self._one(_READ_JOB, job=job_id, owner=owner)

    def page(self, owner: str, before: int | None, limit: int) -> Sequence[Record]:
        query = select(*_SUMMARY).where(jobs.c.owner == owner, _SINGLE).order_by(jobs.c.position.desc()).limit(limit)
        return self._all(query if before is None else query.where(jobs.c.position < before))

    def tally(self, owner: str, batch_id: str) -> Sequence[Record]:
        """A record for each status among the batch's rows; none if there is no such batch."""
        return self._all(
            select(
                jobs.c.status,
                func.count().label("rows"),
                func.min(jobs.c.created_at).label("created_at"),
                func.min(jobs.c.started_at).label("started_at"),
                func.max(jobs.c.finished_at).label("finished_at"),
            )
            .where(jobs.c.batch_id == batch_id, jobs.c.owner == owner)
            .group_by(jobs.c.status)
        )

    def rows(self, batch_id: str, offset: int, limit: int) -> Sequence[Record]:
        query = select(*jobs.c["id", "origin", "status", "result", "error"]).where(jobs.c.batch_id == batch_id)
        return self._all(query.order_by(jobs.c.position).offset(offset).limit(limit))

    def forget(self, table: Table, id: str) -> None:
        self._delete(table, table.c.id == id)

    def expire(self, cutoff: float) -> None:
        """Forgets what ended before the cutoff; a batch ends with its last row."""
        still_kept = select(jobs.c.id).where(jobs.c.batch_id == batches.c.id, or_(_OPEN, jobs.c.finished_at >= cutoff))
        self._delete(jobs, _SINGLE, jobs.c.finished_at < cutoff)
        self._delete(batches, batches.c.created_at < cutoff, ~still_kept.exists())

    def ping(self) -> None:
        self._one(select(1))

    def _delete(self, table: Table, *conditions: ColumnElement[bool]) -> None:
        with self.database.writing() as connection:
            connection.execute(delete(table).where(*conditions))

    def _one(self, query: Executable, **parameters: str) -> Record | None:
        return next(iter(self._all(query, **parameters)), None)

    def _all(self, query: Executable, **parameters: str) -> Sequence[Record]:
        with self.database.reading() as connection:
            return connection.execute(query, parameters).all()
