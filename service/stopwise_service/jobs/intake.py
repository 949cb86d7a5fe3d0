"""Accepts jobs and batches: once only, within the queue's limits, and on disk before they are acknowledged."""

import asyncio
import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from sqlalchemy import Table
from sqlalchemy.exc import IntegrityError

from stopwise.spec import Request, invalid
from stopwise_service.books import Row
from stopwise_service.jobs.limits import allowance
from stopwise_service.jobs.runner import Runner
from stopwise_service.problems import RETRY_SOON, Refusal, input_problem
from stopwise_service.settings import Settings
from stopwise_service.store import tables
from stopwise_service.store.records import NewRow, StoredRequest, Submission


class Intake:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._arriving: Counter[str] = Counter()  # being written, and so not yet in the queue

    async def add_job(self, submission: Submission, request: Request, stored: StoredRequest) -> str:
        """The job's id: the submission's, or an earlier one's with the same idempotency key."""
        runner = self._runner
        if earlier := await self._earlier(tables.jobs, submission):
            return earlier
        with self._room("max_queue", runner.queue.waiting_jobs, 1):
            id = await self._write(tables.jobs, submission, lambda: runner.store.add_job(submission, stored))
        if id == submission.id:
            runner.queue.add_job(id)
            runner.fill_lanes({id: request})
        return id

    async def add_batch(self, submission: Submission, rows: Sequence[NewRow]) -> str:
        runner = self._runner
        if earlier := await self._earlier(tables.batches, submission):
            return earlier
        with self._room("max_queued_rows", runner.queue.waiting_rows, len(rows)):
            id = await self._write(tables.batches, submission, lambda: runner.store.add_batch(submission, rows))
        if id == submission.id:
            runner.queue.add_rows(id, (row.id for row in rows if row.request))
            runner.fill_lanes()
        return id

    @contextmanager
    def _room(self, limit: str, waiting: int, count: int) -> Iterator[None]:
        settings = self._runner.settings
        if self._runner.stopping:
            raise Refusal(503, "The server is stopping", RETRY_SOON)
        if waiting + self._arriving[limit] + count > getattr(settings, limit):
            raise Refusal(429, f"The queue is full; {allowance(settings, limit)}", RETRY_SOON)
        self._arriving[limit] += count
        try:
            yield
        finally:
            self._arriving[limit] -= count

    async def _write(self, table: Table, submission: Submission, write: Callable[[], None]) -> str:
        try:
            await asyncio.to_thread(write)
        except IntegrityError:
            if twin := await self._earlier(table, submission):  # sent at the same moment
                return twin
            raise
        return submission.id

    async def _earlier(self, table: Table, submission: Submission) -> str | None:
        if submission.idempotency_key is None:
            return None
        earlier = await asyncio.to_thread(self._runner.store.earlier, table, submission.idempotency_key)
        if earlier is not None and earlier.fingerprint != submission.fingerprint:
            raise invalid("", "This Idempotency-Key was already used for a different request")
        return None if earlier is None else earlier.id


def new_rows(book: Iterable[Row], limits: Settings) -> list[NewRow]:
    """The book in the form that is stored. Ladders multiply it, so its size is checked as it grows."""
    rows: list[NewRow] = []
    size = 0
    for row in book:
        origin = json.dumps({"id": row.id, "labels": row.labels, "place": row.origin})
        if row.request is None:
            rows.append(NewRow(origin, None, error := input_problem(row.errors).model_dump_json()))
            size += len(origin) + len(error)
        else:
            rows.append(NewRow(origin, stored := StoredRequest.of(row.request), None))
            size += len(origin) + stored.size
        if len(rows) > limits.max_batch_rows:
            raise invalid("", f"The book has too many rows, ladders included; {allowance(limits, 'max_batch_rows')}")
        if size > limits.max_body:
            raise Refusal(413, f"The book is too large once written out as JSON; {allowance(limits, 'max_body')}")
    return rows
