"""Starts jobs as lanes come free, and records their ends. It lives on the event loop; solving happens in threads."""

import asyncio
import contextvars
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from sqlalchemy.exc import OperationalError

from stopwise.spec import Progress, Request
from stopwise_service.engines.base import Engine
from stopwise_service.engines.dispatcher import Abandoned, Dispatcher
from stopwise_service.jobs.queue import Queue, Turn
from stopwise_service.jobs.run import Run
from stopwise_service.jobs.signals import Signals
from stopwise_service.logs import fields
from stopwise_service.metrics import Metrics
from stopwise_service.settings import Settings
from stopwise_service.store.queries import Store
from stopwise_service.store.records import Ending

HEAD_START_SECONDS = 0.5
"""Worker time for which a new single job goes before all that is already running."""
TRIAL_SECONDS = 1.0
"""Worker time after which a job on trial is taken for a long one."""
PATROL_SECONDS = 0.1
RETRY_SECONDS = 1.0
MAX_THREADS = 4096
"""Threads are made on demand, and the lanes are what bounds them."""

log = logging.getLogger(__name__)


class Runner:
    def __init__(self, store: Store, engine: Engine, settings: Settings) -> None:
        self.store, self.engine, self.settings = store, engine, settings
        self.queue = Queue()
        self.signals = Signals()
        self.metrics = Metrics(self.queue, engine)
        self.runs: dict[str, Run] = {}
        self.stopping = False
        self._dispatcher = Dispatcher(engine)
        self._threads = ThreadPoolExecutor(MAX_THREADS, "job")
        self._tasks: set[asyncio.Task[None]] = set()
        for job in store.open_jobs():
            if job.batch_id is None:
                self.queue.add_job(job.id)
            else:
                self.queue.add_rows(job.batch_id, [job.id])

    def fill_lanes(self, in_hand: dict[str, Request] | None = None) -> None:
        """Requests `in_hand` are checked ones, which save a read if their job starts now."""
        # With no worker ready, a job's time would run out for nothing.
        while self.engine.workers and not self.stopping and (turn := self.queue.next_turn(self.engine.capacity + 1)):
            work = self._take_turn(turn, (in_hand or {}).get(turn.job_id))
            task = asyncio.create_task(work, context=contextvars.Context())  # it belongs to no one HTTP request
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    def patrol(self) -> None:
        """Acts on what no event announces: a trial that has run out, and workers that have come."""
        for run in self.runs.values():
            if run.turn.lane == "trial" and run.share.seconds > TRIAL_SECONDS:
                run.turn.failed_trial = True
                run.share.abandon()
        self.fill_lanes()

    async def cancel_job(self, job_id: str) -> None:
        ending = self.runs[job_id].ending("cancelled") if job_id in self.runs else Ending("cancelled")
        self._stop(job_id, await asyncio.to_thread(self.store.end_job, job_id, ending))

    async def cancel_batch(self, batch_id: str) -> None:
        self._stop(batch_id, await asyncio.to_thread(self.store.end_batch, batch_id, Ending("cancelled")))

    async def drain(self, seconds: float, hurry: Callable[[], bool]) -> None:
        """Gives running jobs that long to end. All others stay in the store, for the next start."""
        self.stopping = True
        deadline = time.monotonic() + seconds
        while self._tasks and time.monotonic() < deadline and not hurry():
            await asyncio.wait(self._tasks, timeout=PATROL_SECONDS)
        for run in self.runs.values():
            run.share.abandon()
        await asyncio.gather(*self._tasks)
        self.signals.close()

    def _stop(self, id: str, cancelled: int) -> None:
        self.queue.withdraw(id)
        for run in self.runs.values():
            if id in (run.turn.job_id, run.turn.batch_id):
                run.share.abandon()
        self.metrics.jobs.labels("cancelled").inc(cancelled)
        self.signals.ended(id)

    async def _take_turn(self, turn: Turn, request: Request | None) -> None:
        try:
            await self._finish(turn, request)
        except Abandoned:
            pass  # cancelled, or else still open in the store for a later turn
        except Exception:
            log.exception("A job's end was not stored; the next start runs it again", extra=fields(job_id=turn.job_id))
        finally:
            self.runs.pop(turn.job_id)
            self.queue.leave(turn)
        if turn.batch_id and not self.queue.has_rows(turn.batch_id):
            self.signals.ended(turn.batch_id)
        self.fill_lanes()

    async def _finish(self, turn: Turn, request: Request | None) -> None:
        ending = None
        while True:
            try:
                ending = ending or await self._solve(turn, request)
                if await asyncio.to_thread(self.store.end_job, turn.job_id, ending):
                    self._announce(turn, ending)
                return
            except OperationalError:
                if self.stopping:
                    raise
                log.warning("The database is out of reach; trying again", extra=fields(job_id=turn.job_id))
                await asyncio.sleep(RETRY_SECONDS)

    async def _solve(self, turn: Turn, request: Request | None) -> Ending:
        loop = asyncio.get_running_loop()

        def report(progress: Progress) -> None:
            if self.signals.is_followed(turn.job_id):  # waking the loop would slow every round
                loop.call_soon_threadsafe(self.signals.progressed, turn.job_id, progress)

        with self._dispatcher.share(0 if turn.batch_id else HEAD_START_SECONDS) as share:
            run = self.runs[turn.job_id] = Run(turn, share, report)
            if self.stopping:
                raise Abandoned
            return await loop.run_in_executor(self._threads, run.solve, self.store, self.settings, request)

    def _announce(self, turn: Turn, ending: Ending) -> None:
        self.signals.ended(turn.job_id)
        seconds = ending.finished_at - self.runs[turn.job_id].started_at
        self.metrics.jobs.labels(ending.status).inc()
        self.metrics.job_seconds.observe(seconds)
        facts = fields(job_id=turn.job_id, batch_id=turn.batch_id, status=ending.status, seconds=round(seconds, 4))
        log.log(logging.DEBUG if turn.batch_id else logging.INFO, "Job ended", extra=facts)
