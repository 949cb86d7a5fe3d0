"""Single jobs on their first trip to a worker. A trip belongs to its job, and outlives the request that began it."""

import asyncio
from functools import partial

from stopwise.spec import InvalidRequest
from stopwise_service.engines.dispatcher import HEAD_START_SECONDS, Dispatcher, Share
from stopwise_service.jobs.opening import Begun, admit
from stopwise_service.settings import Limits
from stopwise_service.store.records import Ending, Work

SMALL_JOB_SECONDS = 0.01
"""How long the worker that checks a job goes on to solve it. For a longer job, more workers are faster."""

Admitted = Ending | Begun | InvalidRequest | None
"""None if the trip failed or was stopped. Whatever the cause, the job meets it again when it runs, and reports it."""


class Admission:
    def __init__(self, dispatcher: Dispatcher, limits: Limits, owner: str, work: Work, solving: bool) -> None:
        """Without `solving`, the job is only checked."""
        self._share: Share | None = None
        self.trip = asyncio.create_task(self._go(dispatcher, limits, owner, work, SMALL_JOB_SECONDS * solving))

    @property
    def has_worker(self) -> bool:
        return bool(self._share and self._share.in_flight)

    async def outcome(self, seconds: float | None = None) -> Admitted:
        """None too if `seconds` pass first. The trip then goes on."""
        await asyncio.wait([self.trip], timeout=seconds)
        return self.trip.result() if self.trip.done() and not self.trip.cancelled() else None

    async def _go(self, dispatcher: Dispatcher, limits: Limits, owner: str, work: Work, seconds: float) -> Admitted:
        with dispatcher.share(owner, HEAD_START_SECONDS, len(work.request.text)) as self._share:
            try:
                task = partial(admit, work, limits, seconds)
                outcome: Ending | Begun = await self._share.run_from_loop(task, limits.max_check_seconds)
            except InvalidRequest as error:
                return error
            except Exception:
                return None
        return outcome


class Admissions:
    """The jobs' first trips to a worker that are under way."""

    def __init__(self, dispatcher: Dispatcher, limits: Limits) -> None:
        self._begin = partial(Admission, dispatcher, limits)
        self._by_job: dict[str, Admission] = {}

    def of(self, owner: str, work: Work, solving: bool = True) -> Admission:
        """Begins one, unless the job has one already."""
        if work.id not in self._by_job:
            admission = self._by_job[work.id] = self._begin(owner, work, solving)
            admission.trip.add_done_callback(lambda _: self._by_job.pop(work.id))
        return self._by_job[work.id]

    def stop(self, job_id: str) -> None:
        if job_id in self._by_job:
            self._by_job[job_id].trip.cancel()
