"""Accepts jobs and batches: once only, within the queue's limits, and on disk before they are acknowledged."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from sqlalchemy import Table
from sqlalchemy.exc import IntegrityError

from stopwise.spec import InvalidRequest, invalid
from stopwise_service.jobs.books import IncomingBook, Read
from stopwise_service.jobs.limits import allowance
from stopwise_service.jobs.opening import Begun
from stopwise_service.jobs.runner import Runner
from stopwise_service.jobs.scheduler import Scheduler
from stopwise_service.jobs.turn import Lane, Turn
from stopwise_service.problems import RETRY_SOON, Refusal
from stopwise_service.store import tables
from stopwise_service.store.queries import QueueFull
from stopwise_service.store.records import Ending, Fresh, StoredRequest, Submission, Work

ADMISSION_SECONDS = 2.0
"""A job that no worker has checked by then is queued as it is, and any fault becomes its error."""


class Intake:
    def __init__(self, runner: Runner, scheduler: Scheduler) -> None:
        self._runner, self._scheduler, self._store = runner, scheduler, runner.store

    async def add_job(self, submission: Submission, request: StoredRequest, solving: bool) -> tuple[str, Fresh | None]:
        """The job's id, or an earlier one's with the same idempotency key, and the job if it has ended already.

        With `solving`, a small job takes one trip to a worker and one write.
        """
        self._refuse_if_stopping()
        work, id = Work(submission.id, request), None
        outcome = await self._admit(submission.owner, work, solving)
        try:
            write = partial(self._write_job, submission, work, outcome)
            id = await self._once(tables.jobs, submission, "max_queue", write)
        finally:
            if id != work.id:
                self._runner.admissions.stop(work.id)
        return id, Fresh.of(submission, request, outcome) if isinstance(outcome, Ending) and id == work.id else None

    async def add_batch(self, submission: Submission, store: Callable[[], Awaitable[None]]) -> str:
        """The batch's id, or an earlier one's with the same idempotency key. `store` runs `store_book` in a thread."""
        self._refuse_if_stopping()
        id = await self._earlier(tables.batches, submission)
        id = id or await self._once(tables.batches, submission, "max_queued_rows", store)
        self._runner.lane_freed.set()
        return id

    def store_book(self, submission: Submission, read: Read, sent_bytes: int) -> None:
        """Blocks, and holds only a few rows at a time."""
        book = IncomingBook(read, sent_bytes, self._runner.limits)
        room = self._runner.limits.max_queued_rows - book.count
        self._store.add_batch(submission, book, room, self._runner.claims.holder)

    def _refuse_if_stopping(self) -> None:
        if self._runner.stopping:
            raise Refusal(503, "The server is stopping", RETRY_SOON)

    async def _admit(self, owner: str, work: Work, solving: bool) -> Ending | Begun | None:
        if not self._runner.engine.serving:
            return None
        admission = self._runner.admissions.of(owner, work, solving)
        if isinstance(outcome := await admission.outcome(ADMISSION_SECONDS), InvalidRequest):
            raise outcome
        if not admission.has_worker:  # or else it goes on, since stopping a task costs its worker
            admission.trip.cancel()
        return outcome

    async def _write_job(self, submission: Submission, work: Work, outcome: Ending | Begun | None) -> None:
        runner, store, owner = self._runner, self._store, submission.owner
        lanes: list[Lane] = ["single", "trial"]
        if isinstance(outcome, Ending):
            await store.call(store.add_ended_job, submission, work.request, outcome)
            asyncio.get_running_loop().call_soon(runner.announce, work.id, outcome)  # after answering
        elif lane := next((each for each in lanes if self._scheduler.is_open(owner, each)), None):
            # A job that was only checked may yet prove small, unless it is on the caller's own paths.
            opened = outcome and (outcome.results or work.request.npy)
            turn = Turn(owner, lane, [work], begun={work.id: outcome} if opened else {})
            runner.turns.add(turn)  # the turn keeps the lane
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
