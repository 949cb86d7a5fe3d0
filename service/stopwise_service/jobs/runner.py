"""Runs the turns that this server has claimed, and stores their ends. It lives on the event loop."""

import asyncio
import contextvars
import logging
import time
from collections import Counter
from collections.abc import Callable, Coroutine, Set
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from stopwise.spec import Progress, invalid
from stopwise.spec.problems import input_problem
from stopwise_service.engines.base import Engine
from stopwise_service.engines.dispatcher import HEAD_START_SECONDS, Dispatcher
from stopwise_service.jobs.admissions import Admissions
from stopwise_service.jobs.kinds import KINDS
from stopwise_service.jobs.limits import allowance
from stopwise_service.jobs.signals import Signals
from stopwise_service.jobs.turn import CHUNK_SECONDS, RETRY_SECONDS, Lane, Turn
from stopwise_service.logs import fields
from stopwise_service.metrics import Metrics
from stopwise_service.settings import Settings
from stopwise_service.store.claims import Claims
from stopwise_service.store.database import DatabaseDown
from stopwise_service.store.queries import Store
from stopwise_service.store.records import Ending

DRAIN_POLL_SECONDS = 0.1
RESIGN_SECONDS = 2
"""For the last writes of a server that is stopping. If they are not made, its lease runs out instead."""
MOST_ROWS_AT_ONCE = 512
CHUNK_GROWTH = 4
"""A few small rows say little of those that follow."""
MAX_THREADS = 4096
"""Threads are made on demand, and the lanes are what bounds them."""
_Returned = TypeVar("_Returned")

log = logging.getLogger(__name__)


class Runner:
    def __init__(self, store: Store, engine: Engine, settings: Settings) -> None:
        self.store, self.engine, self.settings, self.limits = store, engine, settings, settings.limits
        self.claims = Claims(store.database, KINDS)
        self.dispatcher = Dispatcher(engine, many_owners=len(settings.api_keys) > 1)
        self.admissions = Admissions(self.dispatcher, self.limits)
        self.signals = Signals()
        self.turns: set[Turn] = set()
        self.metrics = Metrics(engine, lambda: sum(len(turn.jobs) for turn in self.turns))
        self.chunk_rows: dict[str, int] = {}
        """By batch: how many rows to claim next, from how many the last chunk got through."""
        self.result_bytes = Counter[str]()
        """By batch: of the results that this server has stored."""
        self.lane_freed = asyncio.Event()
        self.stopping = False
        self._threads = ThreadPoolExecutor(MAX_THREADS, "job")
        self._tasks: set[asyncio.Task[Any]] = set()

    @property
    def working(self) -> bool:
        """Whether to take on jobs. With no worker ready, another server could run them sooner."""
        return bool(self.engine.workers) and not self.stopping

    def free(self, owner: str, lane: Lane) -> int:
        """How many more turns may start in this lane. Each owner has lanes of its own."""
        places = 1 if lane == "trial" else self.engine.capacity + 1
        return self.working * places - sum(turn.owner == owner and turn.lane == lane for turn in self.turns)

    def progress(self, job_id: str) -> Progress | None:
        """The latest, if the job is running here."""
        return next((turn.progress for turn in self.turns if turn.id == job_id), None)

    def start(self, turn: Turn) -> None:
        """Takes a turn whose claim is in the store."""
        self.turns.add(turn)
        self._spawn(self._take(turn))

    async def in_thread(self, work: Callable[[], _Returned]) -> _Returned:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work)

    async def cancel(self, id: str) -> None:
        """Ends a job or a batch. Its workers are freed even if the database is down, and the end is stored later."""
        progress = latest.model_dump_json() if (latest := self.progress(id)) else None
        cancel = partial(self._end, id, Ending("cancelled", progress=progress))
        try:
            await cancel()
        except DatabaseDown:
            self._spawn(_insist(cancel, id))
            raise
        finally:
            self.admissions.stop(id)
            for turn in self.turns:
                if turn.id == id:
                    turn.abandon()

    def announce(self, id: str, ending: Ending, batch_id: str | None = None) -> None:
        self.signals.ended(id)
        seconds = ending.finished_at - (ending.started_at or ending.finished_at)
        self.metrics.jobs.labels(ending.status).inc()
        self.metrics.job_seconds.observe(seconds)
        if log.isEnabledFor(level := logging.DEBUG if batch_id else logging.INFO):
            facts = fields(job_id=id, batch_id=batch_id, status=ending.status, seconds=round(seconds, 4))
            log.log(level, "Job ended", extra=facts)

    async def drain(self, seconds: float, hurry: Callable[[], bool]) -> None:
        """Gives running jobs that long to end, and leaves the rest in the queue."""
        self.stopping = True
        deadline = time.monotonic() + seconds
        while self.turns and time.monotonic() < deadline and not hurry():
            await asyncio.sleep(DRAIN_POLL_SECONDS)
        for turn in self.turns:
            turn.abandon()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=RESIGN_SECONDS)

    async def resign(self) -> None:
        with suppress(DatabaseDown, TimeoutError):
            await asyncio.wait_for(self.store.call(self.claims.resign), RESIGN_SECONDS)
        self.signals.close()

    async def _end(self, id: str, ending: Ending) -> None:
        """Ends a job, or all that is left of a batch."""
        self.metrics.jobs.labels(ending.status).inc(await self.store.call(self.store.cancel, id, ending))
        self.signals.ended(id)

    async def _take(self, turn: Turn) -> None:
        loop = asyncio.get_running_loop()

        def report(progress: Progress) -> None:
            if turn.batch_id is None:
                turn.progress = progress
                if self.signals.is_followed(turn.id):  # waking the loop would slow every round
                    loop.call_soon_threadsafe(self.signals.progressed, turn.id, progress.model_dump_json())

        try:
            # Only a price's tasks carry its whole request.
            largest = max(len(job.request.text) * (job.request.kind == "price") for job in turn.jobs)
            with self.dispatcher.share(turn.owner, 0 if turn.batch_id else HEAD_START_SECONDS, largest) as turn.share:
                if turn.batch_id:
                    await self.in_thread(partial(turn.open, turn.share, self.limits))
                    self.chunk_rows[turn.batch_id] = _next_chunk(turn, turn.share.seconds)
                    await self._settle(turn, turn.begun.keys())  # now, so that no row waits for a long neighbour
                elif not turn.begun:
                    await turn.admit(self.admissions)
                if turn.job_ids - turn.endings.keys():
                    await self.in_thread(partial(turn.run, turn.share, self.limits, self.claims, report))
            if turn.jobs:
                await self._settle(turn, set())
        finally:
            self.turns.remove(turn)
            self.lane_freed.set()

    async def _settle(self, turn: Turn, kept: Set[str]) -> None:
        """Stores the turn's endings, and puts back its other jobs but those that it keeps."""
        unfinished = turn.job_ids - turn.endings.keys() - kept
        if turn.endings or unfinished:
            for id in await _insist(partial(self.store.call, self.claims.settle, turn.endings, unfinished), turn.id):
                self.announce(id, turn.endings[id], turn.batch_id)
        if turn.batch_id:
            self.result_bytes[turn.id] += sum(len(end.result or end.error or "") for end in turn.endings.values())
            turn.jobs, turn.endings = [job for job in turn.jobs if job.id in kept], {}
            if self.result_bytes[turn.id] > self.limits.max_stored_book:
                detail = f"The book's results are already too large; {allowance(self.limits, 'max_stored_book')}"
                ending = Ending("failed", error=input_problem(invalid("", detail).errors).model_dump_json())
                await _insist(partial(self._end, turn.id, ending), turn.id)

    def _spawn(self, work: Coroutine[Any, Any, Any]) -> None:
        task = asyncio.create_task(work, context=contextvars.Context())  # the work belongs to no one HTTP request
        self._tasks.add(task)
        task.add_done_callback(self._forget)

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._tasks.remove(task)
        if not task.cancelled() and task.exception():
            log.error("A job's end was not stored; it will run again", exc_info=task.exception())


def _next_chunk(turn: Turn, seconds: float) -> int:
    """As many rows as would fill a chunk's time at this one's pace, or as many as came before a long one."""
    done = len(turn.endings)
    rows = done if turn.begun else min(CHUNK_GROWTH * done, int(done * CHUNK_SECONDS / max(seconds, 1e-6)))
    return min(max(rows, 1), MOST_ROWS_AT_ONCE)


async def _insist(write: Callable[[], Coroutine[Any, Any, _Returned]], id: str) -> _Returned:
    """Makes the write, however long the database is down."""
    warned = False
    while True:
        try:
            return await write()
        except DatabaseDown:
            if not warned:
                log.warning("The database is down; trying again until this end is stored", extra=fields(job_id=id))
            warned = True
            await asyncio.sleep(RETRY_SECONDS)
