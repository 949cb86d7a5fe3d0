"""One claim's time on this server: a single job, or a chunk of a batch's rows."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

from stopwise.spec import InvalidRequest, Progress, invalid
from stopwise.spec.problems import problem
from stopwise_service.engines.base import WorkerLost
from stopwise_service.engines.dispatcher import Abandoned, Share
from stopwise_service.jobs.admissions import Admission, Admissions
from stopwise_service.jobs.kinds import KINDS, OnProgress
from stopwise_service.jobs.limits import allowance
from stopwise_service.jobs.opening import Begun, Resumed, admit, failure, open_rows, refusal, solve
from stopwise_service.jobs.parts import KeepPart
from stopwise_service.logs import fields
from stopwise_service.settings import Limits
from stopwise_service.store.claims import Claims
from stopwise_service.store.database import DatabaseDown
from stopwise_service.store.records import Ending, Work

CHUNK_SECONDS = 0.1
"""A chunk is sized to take this long, and is cut off at twice that. Rows not reached go back to the queue."""
RETRY_SECONDS = 0.5
"""Between attempts at a write, while the database is down."""

Lane = Literal["single", "trial", "rows"]

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Turn:
    owner: str
    lane: Lane
    jobs: Sequence[Work]
    batch_id: str | None = None
    begun: dict[str, Begun | None] = field(default_factory=dict)
    """By id, the jobs that their first trip to a worker did not end; None if that trip failed."""
    started_at: float = field(default_factory=time.time)
    share: Share | None = None
    """Once the claim is in the store, and the work has started."""
    admission: Admission | None = None
    progress: Progress | None = None
    endings: dict[str, Ending] = field(default_factory=dict)

    @property
    def id(self) -> str:
        """What its caller knows it by."""
        return self.batch_id or self.jobs[0].id

    @property
    def job_ids(self) -> set[str]:
        return {job.id for job in self.jobs}

    def abandon(self) -> None:
        if self.share:
            self.share.abandon()
        if self.admission:
            self.admission.trip.cancel()

    async def admit(self, admissions: Admissions) -> None:
        """A single job's first trip to a worker, which ends it if it is small."""
        (job,) = self.jobs
        self.admission = admissions.of(self.owner, job)
        outcome = await self.admission.outcome()
        if isinstance(outcome, InvalidRequest):
            outcome = failure(refusal(job, outcome), self.started_at)
        if isinstance(outcome, Ending):
            self.endings[job.id] = replace(outcome, started_at=self.started_at)
        else:
            self.begun[job.id] = outcome

    def open(self, share: Share, limits: Limits) -> None:
        """Blocks for a chunk's first trip to a worker, which ends its small rows."""
        try:
            outcomes = share.run(partial(open_rows, self.jobs, limits, 2 * CHUNK_SECONDS), limits.max_check_seconds)
        except Abandoned:
            return
        except Exception:  # a row hung, or broke its worker: one by one, it fails alone
            outcomes = dict.fromkeys(job.id for job in self.jobs)
        for id, outcome in outcomes.items():
            (self.endings if isinstance(outcome, Ending) else self.begun)[id] = outcome

    def run(self, share: Share, limits: Limits, claims: Claims, report: Callable[[Progress], None]) -> None:
        """Blocks, and fills `endings`. Jobs that are not among them afterwards have yet to run."""
        with suppress(Abandoned):
            for job in self.jobs:
                keep = partial(_keep_part, share, partial(claims.add_part, job.id, self.started_at))
                ending = _drive(job, self.begun.get(job.id), share, limits, report, keep)
                self.endings[job.id] = replace(ending, started_at=self.started_at)


def _drive(job: Work, begun: Begun | None, share: Share, limits: Limits, report: OnProgress, keep: KeepPart) -> Ending:
    """Runs the solver in this thread, and its tasks on the workers."""
    try:
        begun = begun or _check(job, share, limits)
        request = job.request.restore(KINDS[job.request.kind].request_type)
        return solve(job, request, limits, Resumed(begun, share), report, keep, begun.seconds)
    except Abandoned:
        raise
    except InvalidRequest as error:
        return failure(refusal(job, error), time.time())
    except Exception as error:
        log.error("A job failed through no fault of its input", exc_info=error, extra=fields(job_id=job.id))
        detail = str(error) if isinstance(error, WorkerLost) else f"The solver failed: {error!r}"
        return failure(problem(500, detail), time.time())


def _keep_part(share: Share, add_part: Callable[[int, str], bool], number: int, text: str) -> None:
    """Makes the write, however long the database is down. Raises `Abandoned` if the job is no longer this server's."""
    while True:
        with suppress(DatabaseDown):
            if add_part(number, text):
                return
            raise Abandoned
        share.pause(RETRY_SECONDS)


def _check(job: Work, share: Share, limits: Limits) -> Begun:
    try:
        return share.run(partial(admit, job, limits, 0), limits.max_check_seconds)
    except TimeoutError:
        raise invalid("", f"This request takes too long to check; {allowance(limits, 'max_check_seconds')}") from None
