"""Shares an engine between jobs, one task at a time.

This is fair queueing on worker time. The clock reads what each job would have had if all had been served alike,
and a free worker goes to the job that is furthest behind it.
"""

import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from typing import Any

from stopwise.executor import Task
from stopwise_service.engines.base import Engine


class Abandoned(Exception):
    """The job was told to stop."""


class Dispatcher:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.lock = threading.RLock()  # cancelling a future runs its callback, which takes the lock again
        self.clock = 0.0
        self._shares: list[Share] = []

    @contextmanager
    def share(self, head_start: float = 0.0) -> Iterator["Share"]:
        """An executor for one job, which goes first for `head_start` seconds of worker time."""
        with self.lock:
            share = Share(self, self.clock - head_start)
            self._shares.append(share)
        try:
            yield share
        finally:
            with self.lock:
                self._shares.remove(share)
                self.dispatch()

    def charge(self, share: "Share", seconds: float) -> None:
        share.seconds += seconds
        self.clock += seconds / len(self._shares)

    def dispatch(self) -> None:
        """Fills the free workers. Call it with the lock held."""
        while (share := self._next_in_line()) is not None:
            share.start_task()

    def _next_in_line(self) -> "Share | None":
        free = self.engine.capacity - sum(share.in_flight for share in self._shares)
        for share in sorted(self._shares, key=lambda share: share.rank):
            if free <= 0:
                break
            if share.has_work:
                return share
            # Keep its worker, or a small job would queue behind a long task again in every round.
            free -= share.between_rounds
        return None


class Share:
    """One job's `Executor`."""

    def __init__(self, dispatcher: Dispatcher, joined_at: float) -> None:
        self.seconds = 0.0
        self._dispatcher = dispatcher
        self._joined_at = joined_at
        self._changed = threading.Condition(dispatcher.lock)
        self._waiting: deque[tuple[int, Task]] = deque()
        self._running: dict[Future[Any], int] = {}
        self._results: dict[int, Any] = {}
        self._error: BaseException | None = None

    @property
    def rank(self) -> float:
        return self._joined_at + self.seconds

    @property
    def in_flight(self) -> int:
        return len(self._running)

    @property
    def has_work(self) -> bool:
        return bool(self._waiting) and self._error is None

    @property
    def between_rounds(self) -> bool:
        return self.seconds > 0 and not self._waiting and not self._running

    def map(self, tasks: Sequence[Task], deadline: float) -> list[Any]:
        with self._changed:
            if time.monotonic() < deadline:
                self._waiting.extend(enumerate(tasks))
                self._dispatcher.dispatch()
                self._changed.wait_for(self._round_is_over, min(deadline - time.monotonic(), threading.TIMEOUT_MAX))
            self._waiting.clear()
            for future in list(self._running):
                future.cancel()
            self._running.clear()
            results, self._results = self._results, {}
        if self._error is not None:
            raise self._error
        ready = next(index for index in range(len(tasks) + 1) if index not in results)
        return [results[index] for index in range(ready)]

    def abandon(self) -> None:
        """Makes `map` raise `Abandoned`, now and from now on. Any thread may call it."""
        with self._changed:
            self._error = Abandoned()
            self._changed.notify()

    def start_task(self) -> None:
        index, task = self._waiting.popleft()
        future = self._dispatcher.engine.submit(task)
        self._running[future] = index
        future.add_done_callback(partial(self._task_ended, time.monotonic()))

    def _task_ended(self, started: float, future: Future[Any]) -> None:
        with self._changed:
            if future.cancelled() or future not in self._running:
                return
            index = self._running.pop(future)
            self._dispatcher.charge(self, time.monotonic() - started)
            self._error = self._error or future.exception()
            if self._error is None:
                self._results[index] = future.result()
            self._dispatcher.dispatch()
            if self._round_is_over():
                self._changed.notify()

    def _round_is_over(self) -> bool:
        return self._error is not None or not (self._waiting or self._running)
