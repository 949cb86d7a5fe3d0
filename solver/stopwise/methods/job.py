"""Runs one request's tasks on an executor, against its deadline."""

import time
from collections.abc import Callable, Sequence
from typing import Any

from stopwise import compiling
from stopwise.executor import Executor, Task
from stopwise.outputs.report import PriceInterval, interval_of
from stopwise.problem.deal import Deal
from stopwise.spec import InvalidRequest, Progress, invalid
from stopwise.spec.result import Stage

_PATIENCE, _LEAST_PATIENCE = 2.0, 0.12
"""In seconds of waiting for tasks, until a first interval is due. A server replays a job's first tenth of a second from
its tasks' results, in their order, so the clock must add no task before then."""


class Job:
    def __init__(
        self, deal: Deal, executor: Executor, on_progress: Callable[[Progress], None] | None, began: float
    ) -> None:
        self.deal, self.executor, self.on_progress, self.began = deal, executor, on_progress, began
        self.out_of_time, self._waited = False, 0.0
        self.bracket: PriceInterval | None = None
        """The price's interval so far."""
        self.when_slow: Callable[[], None] | None = None
        """Called once, before the next tasks, if there is still no interval when one is due."""

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.began

    def run(self, stage: Stage, tasks: Sequence[Task], overtime: float = 1.0) -> list[Any]:
        """The results of the tasks; only of the first few if `overtime` x max_seconds pass."""
        patience = min(_PATIENCE, max(self.deal.solver.max_seconds / 3, _LEAST_PATIENCE))
        if self.when_slow and not self.bracket and self._waited > patience:
            when_slow, self.when_slow = self.when_slow, None
            when_slow()
        if self.on_progress:
            self.on_progress(self._progress(stage))
        asked = compiling.working_seconds()
        results = self.executor.map(tasks, self.began + overtime * self.deal.solver.max_seconds)
        self._waited += compiling.working_seconds() - asked
        self.out_of_time |= len(results) < len(tasks)
        return results

    def run_one(self, task: Task) -> Any:
        if not (results := self.run("fitting", [task])):
            raise self.too_little_time()
        return results[0]

    def too_little_time(self) -> InvalidRequest:
        seconds = self.deal.solver.max_seconds
        return invalid("/solver/max_seconds", f"max_seconds, {seconds:g}, passed before there was any interval")

    def _progress(self, stage: Stage) -> Progress:
        if not self.bracket:
            return Progress(stage=stage, seconds=self.seconds)
        price, interval = self.bracket.centre, interval_of(self.deal, self.bracket)
        return Progress(
            stage=stage, price=price, interval=interval, tolerance=self.deal.tolerance(price), seconds=self.seconds
        )
