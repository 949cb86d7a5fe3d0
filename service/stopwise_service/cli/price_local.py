"""`stopwise price` on this machine: in this process at first, and on every core once the work proves long enough."""

import os
import signal
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import islice
from typing import Any

import stopwise
from stopwise.books import BookOptions, Row, locate, read_csv, read_json
from stopwise.executor import Executor, InProcess, Task
from stopwise.spec import CalibrationResult, ChainResult, InvalidRequest, Progress, Result, invalid
from stopwise.spec.jobs import BatchItem
from stopwise_service.engines.dispatcher import Dispatcher
from stopwise_service.engines.pool import Pool
from stopwise_service.problems import input_problem, problem

POOL_AFTER_SECONDS = 3.0
"""Of work done and in sight. Workers take a second or two to start, and the command cannot end before they have."""
MAX_ROWS = 100_000
"""All results are held in memory until they are written."""
ROWS_AHEAD = 16
"""Rows queued for each worker, so that one slow row at the head does not idle the others."""


class LocalPricer:
    """Also the `Executor` of its own requests."""

    def __init__(self, workers: int | None, cleanup: ExitStack) -> None:
        self._workers = workers
        self._cleanup = cleanup
        self._seconds_alone = 0.0
        self._last_task_seconds = 0.0
        self._pool: Pool | None = None

    def price(self, request: Any, on_progress: Callable[[Progress], None] | None) -> Result:
        return stopwise.price(request, self, on_progress)

    def calibrate(self, request: Any) -> CalibrationResult:
        return stopwise.calibrate(request)

    def price_chain(self, request: Any) -> ChainResult:
        return stopwise.price_chain(request, self)

    def price_book(
        self, book: Any, options: BookOptions, on_rows: Callable[[int, int], None] | None
    ) -> list[BatchItem]:
        read = read_csv if isinstance(book, bytes) else read_json
        rows = list(islice(read(book, options), MAX_ROWS + 1))
        if len(rows) > MAX_ROWS:
            raise invalid("", f"The book has more than {MAX_ROWS:,} rows, ladders included; split it")
        items = []
        for item in self._items(deque(rows)):
            items.append(item)
            if on_rows:
                on_rows(len(items), len(rows))
        return items

    def map(self, tasks: Sequence[Task], deadline: float) -> list[Any]:
        results: list[Any] = []
        while len(results) < len(tasks) and (started := time.monotonic()) < deadline:
            if pool := self._ready_pool(len(tasks) - len(results)):
                with Dispatcher(pool).share() as share:
                    return results + share.map(tasks[len(results) :], deadline)
            results += InProcess().map([tasks[len(results)]], deadline)
            self._last_task_seconds = time.monotonic() - started
            self._seconds_alone += self._last_task_seconds
        return results

    def _items(self, rows: deque[Row]) -> Iterator[BatchItem]:
        while (pool := self._ready_pool(len(rows))) is None:
            if not rows:
                return
            yield _item(rows.popleft(), self)
        # Whole rows make the cheapest tasks.
        running: deque[Future[BatchItem]] = deque()
        while rows or running:
            while rows and len(running) < ROWS_AHEAD * pool.capacity:
                running.append(pool.submit(partial(_item, rows.popleft(), InProcess())))
            yield running.popleft().result()

    def _ready_pool(self, pieces: int) -> Pool | None:
        """The pool, if this many pieces of work can use it now. It starts in the background when first worth it."""
        if pieces < 2 or self._workers == 1:
            return None
        if self._pool is None:
            if self._seconds_alone + pieces * self._last_task_seconds < POOL_AFTER_SECONDS:
                return None
            from loky import cpu_count

            self._workers = self._workers or cpu_count()
            if self._workers == 1:
                return None
            # The new processes inherit this, or Ctrl-C would have them print tracebacks while they load.
            handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
            self._pool = self._cleanup.enter_context(Pool(self._workers))
            signal.signal(signal.SIGINT, handler)
        return self._pool if self._pool.workers else None


@contextmanager
def local_pricer(workers: int | None) -> Iterator[LocalPricer]:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the solver uses no more, and idle ones spin while it loads
    with ExitStack() as cleanup:
        yield LocalPricer(workers, cleanup)


def _item(row: Row, executor: Executor) -> BatchItem:
    item = partial(BatchItem, id=row.id, labels=row.labels)
    if row.request is None:
        return item(status="failed", error=input_problem(row.errors))
    try:
        return item(status="succeeded", result=stopwise.price(row.request, executor))
    except InvalidRequest as error:
        return item(status="failed", error=input_problem(locate(error.errors, row.origin)))
    except Exception as error:  # even a fault of ours must not cost the other rows their prices
        return item(status="failed", error=problem(500, f"A fault in Stopwise: {error!r}"))
