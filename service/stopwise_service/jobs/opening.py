"""A job's first trip to a worker, which checks it, and solves it there and then if it is small.

A worker can be stopped and a server's thread cannot, so nothing is built from a request in the server before a worker
has shown that it takes little time. A job that proves long comes back with the results of its tasks so far, and the
server carries on from them.
"""

import json
import pickle
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import from_json

from stopwise.books import locate
from stopwise.books.pricing import ROWS_TOGETHER
from stopwise.compiling import working_seconds
from stopwise.executor import Executor, Task
from stopwise.pricing import price_plain
from stopwise.spec import InvalidRequest, Progress, Request, parse
from stopwise.spec.problems import Problem, input_problem
from stopwise_service.jobs.kinds import KINDS, OnProgress
from stopwise_service.jobs.limits import AnyRequest, check_seconds, check_size, timed
from stopwise_service.jobs.parts import KeepPart, ResultText
from stopwise_service.settings import Limits
from stopwise_service.store.records import Ending, StoredRequest, Work

ALONE_SECONDS = 0.1
"""A task that no other could run beside gains nothing from more workers, so those go on for longer."""


@dataclass
class Begun:
    """A job that has passed its check."""

    results: list[bytes] = field(default_factory=list)
    """Of its first tasks, pickled before the solver could change them."""
    seconds: float = 0.0
    """What those took."""


def admit(work: Work, limits: Limits, seconds: float) -> Ending | Begun:
    """Raises `InvalidRequest` if the job fails its check. Then solves it, until `seconds` show that it is not small."""
    kind = KINDS[work.request.kind]
    request = work.request.restore(kind.request_type)
    only_checking = not seconds or work.request.npy is not None  # the caller's own paths are one long task
    if only_checking or not kind.sizes_itself:
        kind.check(request, limits)
    if only_checking:
        return Begun()
    executor, started_at = _ForAMoment(seconds), time.time()
    try:
        return solve(work, request, limits, executor, lambda _: None, _not_small)
    except InvalidRequest as error:
        if not executor.used:
            raise
        kind.check(request, limits)  # a surface's arbitrage shows only in a task, and is a refusal all the same
        return failure(refusal(work, error), started_at)
    except _NotSmall:
        return Begun(executor.results, working_seconds() - executor.began)


def is_plain(request: AnyRequest) -> bool:
    """Whether it is on one lognormal asset, where a price mostly takes about as long as a second trip to a worker."""
    if not isinstance(request, Request) or request.solve or request.exposure or request.solver.regression_settings():
        return False
    return request.model.type == "black_scholes" and not isinstance(request.model.spot, list)


def sample_job() -> Work:
    """For warming up."""
    model = {"type": "black_scholes", "spot": 36, "volatility": 0.2, "rate": 0.06}
    put = {"type": "vanilla", "right": "put", "strike": 40, "exercise": {"style": "american", "expiry": 1}}
    return Work("sample", StoredRequest.of(parse(Request, {"model": model, "contract": put})))


def open_rows(rows: Sequence[Work], limits: Limits, seconds: float) -> dict[str, Ending | Begun]:
    """Outcomes by id: as many as `seconds` allow, and up to the first row that is not small."""
    until = time.monotonic() + seconds
    outcomes: dict[str, Ending | Begun] = {}
    for start in range(0, len(rows), ROWS_TOGETHER):
        some = rows[start : start + ROWS_TOGETHER]
        outcomes |= _plain_rows(some, limits)
        for row in (row for row in some if row.id not in outcomes):
            try:
                outcomes[row.id] = admit(row, limits, seconds / 2)
            except InvalidRequest as error:
                outcomes[row.id] = failure(refusal(row, error), time.time())
            if isinstance(outcomes[row.id], Begun) or time.monotonic() > until:
                return outcomes
        if time.monotonic() > until:
            break
    return outcomes


def _plain_rows(rows: Sequence[Work], limits: Limits) -> dict[str, Ending]:
    started_at, requests = time.time(), list[tuple[Work, Request]]()
    for row in rows:
        if '"vanilla"' in row.request.text:  # or the others would be validated twice
            with suppress(InvalidRequest):
                check_seconds(request := row.request.restore(Request), limits)
                requests.append((row, timed(request, limits)))
    results = price_plain([each for _, each in requests], lambda _, size: check_size(limits, size))
    return {
        row.id: Ending("succeeded", started_at, result=_warned(row, result).model_dump_json())
        for (row, _), result in zip(requests, results, strict=True)
        if result
    }


def _warned(work: Work, result: Any) -> Any:
    """With the warnings that a row has from its place in the book."""
    warnings = from_json(work.origin).get("warnings") if work.origin else None
    return result.model_copy(update={"warnings": [*warnings, *result.warnings]}) if warnings else result


def solve(
    work: Work,
    request: AnyRequest,
    limits: Limits,
    executor: Executor,
    on_progress: OnProgress,
    keep: KeepPart,
    spent: float = 0.0,
) -> Ending:
    """Raises `InvalidRequest`. `spent` is the seconds that went before, in the job's opening."""
    started_at = time.time()
    latest: Progress | None = None

    def progressed(progress: Progress) -> None:
        nonlocal latest
        on_progress(latest := progress)

    text = ResultText(keep, limits)
    result = _warned(work, KINDS[work.request.kind].solve(request, limits, executor, progressed, text.add_trades))
    ours = {"job_id": None if work.origin else work.id, "seconds": getattr(result, "seconds", 0.0) + spent}
    result = result.model_copy(update={name: ours[name] for name in ours.keys() & type(result).model_fields})
    progress = latest.model_dump_json() if latest else None
    return Ending("succeeded", started_at, progress, text.rest(result), parts=text.parts or None)


def failure(problem: Problem, started_at: float) -> Ending:
    return Ending("failed", started_at, error=problem.model_dump_json())


def refusal(work: Work, error: InvalidRequest) -> Problem:
    return input_problem(locate(error.errors, json.loads(work.origin)["place"]) if work.origin else error.errors)


class Resumed:
    """An `Executor` that answers a job's first tasks from its opening, and passes on the rest."""

    def __init__(self, begun: Begun, executor: Executor) -> None:
        self._results, self._seconds, self._executor = begun.results, begun.seconds, executor

    def map(self, tasks: Sequence[Task], deadline: float) -> list[Any]:
        known, self._results = self._results[: len(tasks)], self._results[len(tasks) :]
        rest = tasks[len(known) :]
        return [*map(pickle.loads, known), *(self._executor.map(rest, deadline - self._seconds) if rest else [])]


class _NotSmall(BaseException):
    """No `Exception`, so that a solver which recovers from its own errors lets it by."""


def _not_small(*_: object) -> None:
    """A worker cannot store the parts of a large result."""
    raise _NotSmall


class _ForAMoment:
    """An `Executor` inside a worker."""

    def __init__(self, seconds: float) -> None:
        self.began = working_seconds()
        self.results: list[bytes] = []
        self.used = False
        self._until, self._until_alone = self.began + seconds, self.began + max(seconds, ALONE_SECONDS)

    def map(self, tasks: Sequence[Task], deadline: float) -> list[Any]:
        self.used = True
        results: list[Any] = []
        for task in tasks:
            alone = len(results) == len(tasks) - 1
            if working_seconds() > (self._until_alone if alone else self._until) or time.monotonic() > deadline:
                raise _NotSmall
            results.append(task())
            self.results.append(pickle.dumps(results[-1], pickle.HIGHEST_PROTOCOL))
        return results
