"""`stopwise price` on this machine: in this process at first, and on every core once the work proves long enough."""

import atexit
import gc
import os
import signal
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from itertools import islice
from typing import Any

import stopwise
from stopwise import compiling
from stopwise.books import BookOptions, Row, read_csv, read_json
from stopwise.books.pricing import ROWS_TOGETHER, priced
from stopwise.executor import InProcess, Task, run
from stopwise.spec import CalibrationResult, ChainResult, PortfolioResult, Progress, Result, invalid
from stopwise.spec.jobs import BatchItem
from stopwise_service.cli.book_output import OnItems, uninterrupted
from stopwise_service.engines.dispatcher import Dispatcher
from stopwise_service.engines.pool import Pool

POOL_AFTER_SECONDS = 3.0
"""Of work done and in sight. Workers take a second or two to start, and the command cannot end before they have."""
COMPILING_NOTICE = "Compiling what this needs. That takes some seconds, once; `stopwise compile` does all of it."
MAX_ROWS = 10_000_000
CHUNK_SECONDS = 0.1
CHUNKS_AHEAD = 16
"""Queued for each worker, so that one slow row at the head does not idle the others."""
_OBJECTS_PER_COLLECTION = 50_000
"""Loading the solver makes many objects and no garbage. At the usual 700, looking for some takes 0.1 s."""


class LocalPricer:
    """A `Pricer` that is also the `Executor` of its own requests."""

    def __init__(self, workers: int | None, cleanup: ExitStack) -> None:
        self._workers = workers
        self._cleanup = cleanup
        self._here = InProcess()
        self._seconds_alone = 0.0
        self._last_task_seconds = 0.0
        self._pool: Pool | None = None

    def price(self, request: Any, on_progress: Callable[[Progress], None] | None) -> Result:
        return stopwise.price(request, self, on_progress)

    def calibrate(self, request: Any) -> CalibrationResult:
        return stopwise.calibrate(request, self)

    def price_chain(self, request: Any) -> ChainResult:
        return stopwise.price_chain(request, self)

    def price_portfolio(self, request: Any, on_progress: Callable[[Progress], None] | None) -> PortfolioResult:
        return stopwise.price_portfolio(request, self, on_progress)

    def price_book(self, book: Any, options: BookOptions, on_items: OnItems) -> None:
        counts: list[int] = []
        rows = (read_csv if isinstance(book, bytes) else read_json)(book, options, counts.append)
        left, total, size = counts[0], counts[0], 1
        if total > MAX_ROWS:
            raise invalid("", f"The book has more than {MAX_ROWS:,} rows, ladders included; split it")
        while (pool := self._ready_pool(left)) is None:
            if not (some := list(islice(rows, size))):
                return
            self._here = InProcess()
            started, alone = _clock(), self._seconds_alone
            items: list[BatchItem] = []
            try:
                items.extend(priced(some, self))
            finally:
                on_items(items, total)
            seconds = _clock() - started
            if left < total:  # the first row pays for loading the solver
                self._last_task_seconds, self._seconds_alone = seconds / len(some), alone + seconds
            left, size = left - len(some), _next_size(size, len(some) / seconds)
        _price_on(pool, rows, lambda items: on_items(items, total))

    def map(self, tasks: Sequence[Task], deadline: float) -> list[Any]:
        results: list[Any] = []
        while len(results) < len(tasks) and time.monotonic() < self._here.extended(deadline):
            if pool := self._ready_pool(len(tasks) - len(results)):
                with Dispatcher(pool).share() as share:
                    return results + share.map(tasks[len(results) :], self._here.extended(deadline))
            started = _clock()
            results.append(run(tasks[len(results)]))
            self._last_task_seconds = _clock() - started
            self._seconds_alone += self._last_task_seconds
        return results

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
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    atexit.register(gc.freeze)  # or Python would search all of Numba for cycles before it exits
    announce = cache(lambda: print(COMPILING_NOTICE, file=sys.stderr))
    with ExitStack() as cleanup, compiling.reported_to(lambda _: announce()):
        yield LocalPricer(workers, cleanup)


def _clock() -> float:
    """For the pace of the work. It leaves out compiling, and unlike Windows' `monotonic` it moves during any row."""
    return time.perf_counter() - compiling.seconds()


def _price_on(pool: Pool, rows: Iterator[Row], pass_on: Callable[[list[BatchItem]], None]) -> None:
    """Whole rows make the cheapest tasks."""
    running: deque[Future[tuple[list[BatchItem], float]]] = deque()
    size = 1
    try:
        while True:
            while len(running) < CHUNKS_AHEAD * pool.capacity and (some := list(islice(rows, size))):
                running.append(pool.submit(partial(_timed, some)))
            if not running:
                return
            items, seconds = running[0].result()
            size = _next_size(size, len(items) / seconds)
            with uninterrupted():
                running.popleft()
                pass_on(items)
    except KeyboardInterrupt:
        pass_on([item for chunk in running if chunk.done() and not chunk.exception() for item in chunk.result()[0]])
        raise


def _next_size(size: int, rows_a_second: float) -> int:
    """As many rows as would take `CHUNK_SECONDS` at the latest pace. A few small rows say little of the next."""
    return max(min(int(rows_a_second * CHUNK_SECONDS), 2 * size, 2 * ROWS_TOGETHER), 1)


def _timed(rows: list[Row]) -> tuple[list[BatchItem], float]:
    started = time.perf_counter()
    return list(priced(rows)), time.perf_counter() - started
