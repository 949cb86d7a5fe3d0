"""Accepts jobs and batches: once only, within the queue's limits, and on disk before they are acknowledged."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator
from functools import partial

from pydantic_core import to_json
from sqlalchemy import Table
from sqlalchemy.exc import IntegrityError

from stopwise.books import Row
from stopwise.books.options import CheckCount
from stopwise.spec import InvalidRequest, invalid
from stopwise.spec.jobs import input_problem
from stopwise_service.engines.dispatcher import HEAD_START_SECONDS
from stopwise_service.jobs.limits import allowance, check_rows
from stopwise_service.jobs.opening import Begun, admit
from stopwise_service.jobs.runner import Runner
from stopwise_service.jobs.scheduler import Scheduler
from stopwise_service.jobs.turn import Lane, Turn
from stopwise_service.problems import RETRY_SOON, Refusal
from stopwise_service.settings import Limits
from stopwise_service.store import tables
from stopwise_service.store.queries import QueueFull
from stopwise_service.store.records import Ending, NewRow, StoredRequest, Submission, Work

SMALL_JOB_SECONDS = 0.01
"""For so long the worker that checks a job goes on to solve it. Past that, more workers would have been faster."""
ADMISSION_SECONDS = 2.0
"""A job that no worker has checked by then is queued as it is, and checked when it runs."""


class Intake:
    def __init__(self, runner: Runner, scheduler: Scheduler) -> None:
        self._runner, self._scheduler, self._store = runner, scheduler, runner.store

    async def add_job(self, submission: Submission, request: StoredRequest, awaited: bool) -> tuple[str, Ending | None]:
        """The job's id, or an earlier one's with the same idempotency key, and its end if that has come already.

        A small job whose caller is waiting takes one trip to a worker and one write.
        """
        self._refuse_if_stopping()
        work = Work(submission.id, request)
        outcome = await self._admit(submission.owner, work, SMALL_JOB_SECONDS if awaited else 0)
        id = await self._once(tables.jobs, submission, "max_queue", partial(self._write_job, submission, work, outcome))
        return id, outcome if isinstance(outcome, Ending) and id == submission.id else None

    async def add_batch(self, submission: Submission, store: Callable[[], Awaitable[None]]) -> str:
        """The batch's id, or an earlier one's with the same idempotency key. `store` runs `store_book` in a thread."""
        self._refuse_if_stopping()
        id = await self._earlier(tables.batches, submission)
        id = id or await self._once(tables.batches, submission, "max_queued_rows", store)
        self._runner.lane_freed.set()
        return id

    def store_book(self, submission: Submission, read: Callable[[CheckCount], Iterable[Row]]) -> None:
        """Blocks, and holds only a few rows at a time."""
        limits, counts = self._runner.limits, list[int]()
        book = read(counts.append)
        check_rows(counts[0], limits)
        room = limits.max_queued_rows - counts[0]
        self._store.add_batch(submission, _new_rows(book, limits), room, self._runner.claims.holder)

    def _refuse_if_stopping(self) -> None:
        if self._runner.stopping:
            raise Refusal(503, "The server is stopping", RETRY_SOON)

    async def _admit(self, owner: str, work: Work, seconds: float) -> Ending | Begun | None:
        runner = self._runner
        if not runner.engine.workers:
            return None
        task = partial(admit, work, runner.limits, seconds)
        with runner.dispatcher.share(owner, HEAD_START_SECONDS, len(work.request.text)) as share:
            try:
                async with asyncio.timeout(min(ADMISSION_SECONDS, runner.limits.max_check_seconds)):
                    return await share.run_from_loop(task)
            except InvalidRequest:
                raise
            except Exception:  # whatever it was, the job meets it again when it runs, and reports it
                return None

    async def _write_job(self, submission: Submission, work: Work, outcome: Ending | Begun | None) -> None:
        runner, store, owner = self._runner, self._store, submission.owner
        lanes: list[Lane] = ["single", "trial"]
        if isinstance(outcome, Ending):
            await store.call(store.add_ended_job, submission, work.request, outcome)
            asyncio.get_running_loop().call_soon(runner.announce, work.id, outcome)  # after answering
        elif lane := next((each for each in lanes if self._scheduler.is_open(owner, each)), None):
            runner.turns.add(turn := Turn(owner, lane, [work], begun={work.id: outcome}))  # this keeps the lane
            try:
                await store.call(store.add_running_job, submission, work.request, runner.claims.holder, turn.started_at)
            finally:
                runner.turns.remove(turn)
            runner.start(turn)
        else:
            await store.call(store.add_job, submission, work.request, runner.limits.max_queue)
            self._scheduler.queued(owner, work.id)

    async def _once(
        self, table: Table, submission: Submission, limit: str, write: Callable[[], Awaitable[None]]
    ) -> str:
        try:
            await write()
        except (IntegrityError, QueueFull) as error:
            if earlier := await self._earlier(table, submission):
                return earlier
            if isinstance(error, QueueFull):
                raise Refusal(429, f"The queue is full; {allowance(self._runner.limits, limit)}", RETRY_SOON) from None
            raise
        return submission.id

    async def _earlier(self, table: Table, submission: Submission) -> str | None:
        if submission.idempotency_key is None:
            return None
        earlier = await self._store.call(self._store.earlier, table, submission.idempotency_key)
        if earlier is not None and earlier.fingerprint != submission.fingerprint:
            raise invalid("", "This Idempotency-Key was already used for a different request")
        return None if earlier is None else earlier.id


def _new_rows(book: Iterable[Row], limits: Limits) -> Iterator[NewRow]:
    """The book in the form that is stored. Ladders multiply it, so its size is checked as it grows."""
    size = 0
    for row in book:
        facts = {"id": row.id, "labels": row.labels, "quantity": row.quantity, "warnings": row.warnings}
        origin = to_json(facts | {"place": row.origin}).decode()
        if (size := size + len(origin) + len(row.text or str(row.faults))) > limits.max_stored_book:
            raise Refusal(413, f"The book is too large once written as JSON; {allowance(limits, 'max_stored_book')}")
        if row.text is None:
            yield NewRow(origin, None, input_problem(row.faults).model_dump_json())
        else:
            yield NewRow(origin, StoredRequest(row.text), None)
