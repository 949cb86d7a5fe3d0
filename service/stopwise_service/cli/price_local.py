"""`stopwise price` on this machine: in this process at first, and on every core once the work proves long enough."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from loky import cpu_count

import stopwise
from stopwise.executor import Executor, InProcess, Task
from stopwise.spec import InvalidRequest, Progress, Result
from stopwise.spec.jobs import BatchItem
from stopwise_service.books import BookOptions, Row, locate, read_csv, read_json
from stopwise_service.engines.dispatcher import Dispatcher
from stopwise_service.engines.pool import Pool
from stopwise_service.problems import input_problem, problem

POOL_AFTER_SECONDS = 0.5
"""Starting workers takes a second or so of another core, which most single requests would never earn back."""
ROWS_AHEAD = 16
"""Rows queued for each worker, so that one slow row at the head does not idle the others."""


class LocalPricer:
    """Also the `Executor` of its own requests."""

    def __init__(self, workers: int, cleanup: ExitStack) -> None:
        self._pool = Pool(workers)
        self._cleanup = cleanup
        self._seconds_alone = 0.0
        self._share: Executor | None = None

    def price(self, request: Any, on_progress: Callable[[Progress], None] | None) -> Result:
        return stopwise.price(request, self, on_progress)

    def price_book(
        self, book: Any, options: BookOptions, on_rows: Callable[[int, int], None] | None
    ) -> list[BatchItem]:
        rows = list(read_csv(book, options) if isinstance(book, bytes) else read_json(book, options))
        items = []
        for item in self._items(deque(rows)):
            items.append(item)
            if on_rows:
                on_rows(len(items), len(rows))
        return items

    def map(self, tasks: Sequence[Task], deadline: float) -> list[Any]:
        results: list[Any] = []
        while len(results) < len(tasks) and (started := time.monotonic()) < deadline:
            if self._share and self._pool.workers:
                return results + self._share.map(tasks[len(results) :], deadline)
            results += InProcess().map([tasks[len(results)]], deadline)
            self._seconds_alone += time.monotonic() - started
            if self._share is None and self._pool.capacity > 1 and self._seconds_alone > POOL_AFTER_SECONDS:
                self._cleanup.enter_context(self._pool)
                self._share = self._cleanup.enter_context(Dispatcher(self._pool).share())
        return results

    def _items(self, rows: deque[Row]) -> Iterator[BatchItem]:
        # Whole rows make the cheapest tasks, but only while there are enough of them to go round.
        while rows and not (self._pool.workers and len(rows) >= self._pool.capacity):
            yield _item(rows.popleft(), self)
        running: deque[Future[BatchItem]] = deque()
        while rows or running:
            while rows and len(running) < ROWS_AHEAD * self._pool.capacity:
                running.append(self._pool.submit(partial(_item, rows.popleft(), InProcess())))
            yield running.popleft().result()


@contextmanager
def local_pricer(workers: int | None) -> Iterator[LocalPricer]:
    with ExitStack() as cleanup:
        yield LocalPricer(workers or cpu_count(), cleanup)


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
