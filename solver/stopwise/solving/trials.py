"""Prices at trial values of the unknown. All keep the request's seed, so they share their random numbers."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from stopwise import compiling
from stopwise.executor import Executor, OutOfTime, Task
from stopwise.methods.choice import candidates, narrowest
from stopwise.methods.job import Job
from stopwise.methods.protocol import Size
from stopwise.outputs.report import Valuation
from stopwise.problem.deal import Deal
from stopwise.solving.unknown import Unknown
from stopwise.spec import InvalidRequest, Progress

_FINEST = 1e-3
"""Of the tolerance. Nearer than this to the target is as good as on it, however exact the price."""
_SAMPLING_MARGIN = 1.25
"""A search looks at several sampled intervals, so each is widened by this before its side of the target is believed."""
_LOOSEST_SHARE = 0.02
"""The loosest relative tolerance that a trial is priced to."""
_TIME_SHARE = 0.5
"""Of the time left, for any one trial, so that a tolerance out of reach still leaves time to enclose the solution."""


@dataclass(frozen=True)
class Trial:
    value: float
    miss: float
    """The price less the target."""
    error: float
    """The price's half-width."""
    side: int
    """1 if the true price is above the target, -1 if below, and 0 if its interval cannot tell."""
    method: str
    valuation: Valuation

    @property
    def sampled(self) -> bool:
        return self.method == "regression"


Known = dict[tuple[float, float | None], Trial | InvalidRequest]
"""By value and tolerance. It is all the state of a search, which another process can take up from it."""


@dataclass
class TrialPrices:
    unknown: Unknown
    target: float
    tolerance: float
    """The half-width that is asked for, at the target."""
    executor: Executor
    began: float
    known: Known = field(default_factory=dict)
    on_progress: Callable[[Progress], None] | None = None
    on_size: Callable[[Size], None] | None = None
    compiled_before: float = field(default_factory=compiling.seconds)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.began - (compiling.seconds() - self.compiled_before)

    def price(self, value: float, tolerance: float | None) -> Trial:
        """With no tolerance, as the request itself asks. Raises `InvalidRequest` if the value cannot be priced."""
        if (value, tolerance) not in self.known:
            try:
                self.known[value, tolerance] = self._trial(value, *self.valuation(self.deal(value, tolerance), value))
            except InvalidRequest as error:
                self.known[value, tolerance] = error
        if isinstance(found := self.known[value, tolerance], InvalidRequest):
            raise found
        return found

    def allows(self, value: float) -> bool:
        try:
            self.deal(value)
        except InvalidRequest:
            return False
        return True

    def deal(self, value: float, tolerance: float | None = None, outputs: bool = False) -> Deal:
        """Given a tolerance, it keeps `solve`, and with that needs less accuracy the further it is from the target."""
        request = self.unknown.at(value)
        changes: dict[str, Any] = {} if outputs else {"outputs": [], "greeks": None, "exposure": None}
        if tolerance is None:
            changes["solve"] = None
        else:
            share = min(tolerance / abs(self.target), _LOOSEST_SHARE) if self.target else None
            changes["solver"] = request.solver.model_copy(update={"tolerance": tolerance, "relative_tolerance": share})
        return Deal.of(request.model_copy(update=changes))

    def valuation(self, deal: Deal, value: float, time_share: float = _TIME_SHARE) -> tuple[str, Valuation]:
        if (left := deal.request.solver.max_seconds - self.seconds) <= 0:
            raise OutOfTime
        if self.on_size:
            self.on_size(candidates(deal)[0].size(deal))
        on_progress = partial(self._progressed, value) if self.on_progress else None
        job = Job(deal, ErrorsAsValues(self.executor), on_progress, self.began - (1 - time_share) * left)
        try:
            return narrowest(job)
        except InvalidRequest:
            if job.out_of_time:
                raise OutOfTime from None
            raise

    def _trial(self, value: float, method: str, valuation: Valuation) -> Trial:
        price, finest = valuation.price, _FINEST * self.tolerance
        margin = finest + (_SAMPLING_MARGIN - 1) * price.half_width * (method == "regression")
        side = int(price.low - margin > self.target) - int(price.high + margin < self.target)
        return Trial(
            value, float(price.centre - self.target), float(price.half_width + finest), side, method, valuation
        )

    def _progressed(self, value: float, progress: Progress) -> None:
        assert self.on_progress
        self.on_progress(progress.model_copy(update={"trial": value, "seconds": self.seconds}))


@dataclass(frozen=True)
class ErrorsAsValues:
    """A search goes on after a trial is refused. So that it can be replayed from its tasks' results, each has one."""

    executor: Executor

    def map(self, tasks: Sequence[Task], deadline: float) -> list[Any]:
        results = self.executor.map([partial(_attempt, task) for task in tasks], deadline)
        for result in results:
            if isinstance(result, InvalidRequest):
                raise result
        return results


def _attempt(task: Task) -> Any:
    try:
        return task()
    except InvalidRequest as error:
        return error
