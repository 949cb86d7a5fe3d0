"""One attempt at one job."""

import json
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from sqlalchemy.exc import OperationalError

import stopwise
from stopwise.spec import InvalidRequest, Progress, Request
from stopwise.spec.jobs import Problem, Status
from stopwise_service.books import locate
from stopwise_service.engines.base import WorkerLost
from stopwise_service.engines.dispatcher import Abandoned, Share
from stopwise_service.jobs import limits
from stopwise_service.jobs.queue import Turn
from stopwise_service.logs import fields
from stopwise_service.problems import input_problem, problem
from stopwise_service.settings import Settings
from stopwise_service.store.queries import Store
from stopwise_service.store.records import Ending

log = logging.getLogger(__name__)


@dataclass
class Run:
    turn: Turn
    share: Share
    report: Callable[[Progress], None]
    started_at: float = field(default_factory=time.time)
    progress: Progress | None = None
    _origin: str | None = None

    def solve(self, store: Store, settings: Settings, request: Request | None) -> Ending:
        """Blocks until the job ends, or raises `Abandoned`. Without a request in hand, it takes the stored one."""
        try:
            request = limits.timed(request or self._load(store, settings), settings)
            result = stopwise.price(request, self.share, self._progressed)
            if self.turn.batch_id is None:
                result = result.model_copy(update={"job_id": self.turn.job_id})
            return self.ending("succeeded", result=result.model_dump_json())
        except (Abandoned, OperationalError):
            raise
        except Exception as error:
            return self.ending("failed", error=self._problem(error).model_dump_json())

    def ending(self, status: Status, result: str | None = None, error: str | None = None) -> Ending:
        progress = self.progress.model_dump_json() if self.progress else None
        return Ending(status, self.started_at, progress, result, error)

    def _load(self, store: Store, settings: Settings) -> Request:
        found = store.load(self.turn.job_id)
        if found is None:
            raise Abandoned
        stored, self._origin = found
        request = stored.restore()
        limits.check(request, settings)  # a batch's rows are first checked here, and limits can change in a restart
        return request

    def _progressed(self, progress: Progress) -> None:
        self.progress = progress
        self.report(progress)

    def _problem(self, error: Exception) -> Problem:
        if isinstance(error, InvalidRequest):
            errors = locate(error.errors, json.loads(self._origin)["place"]) if self._origin else error.errors
            return input_problem(errors)
        log.error("A job failed through no fault of its input", exc_info=error, extra=fields(job_id=self.turn.job_id))
        return problem(500, str(error) if isinstance(error, WorkerLost) else f"The solver failed: {error!r}")
