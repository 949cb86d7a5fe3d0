"""Shares an engine between owners, and an owner's part between its jobs, one task at a time.

This is fair queueing on worker time, at two levels. A clock reads what each would have had if all had been served
alike, and a free worker goes to the owner, and then to the job, that is furthest behind it.
"""

import asyncio
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import count, takewhile
from typing import Any

from stopwise.executor import Task
from stopwise_service.engines.base import Engine

HEAD_START_SECONDS = 0.5
"""Worker time for which a newcomer goes before all that is already running."""
SLOW_TASK_SECONDS = 1.0
LARGE_REQUEST = 1 << 16
"""Characters. Each worker builds the request anew, which from this size on may make a task slow."""
SHORTEST_SLEEP = 0.01
"""A job's clock stands still while it has no worker, so one that is nearly out of time must not spin."""
LONGEST_SLEEP = 0.25
"""How often a job looks whether the engine has lost all its workers."""


class Abandoned(Exception):
    """The job was told to stop."""


@dataclass
class _Account:
    """One owner's worker time."""

    seconds: float = 0.0
    clock: float = 0.0
    jobs: int = 0


class Dispatcher:
    def __init__(self, engine: Engine, many_owners: bool = False) -> None:
        """With `many_owners`, one owner's slow tasks never hold every worker, since a task cannot be set aside."""
        self.engine = engine
        self._many_owners = many_owners
        self.lock = threading.RLock()  # cancelling a future runs its callback, which takes the lock again
        self._clock = 0.0
        self._accounts: dict[str, _Account] = defaultdict(_Account)
        self._shares: list[Share] = []

    @contextmanager
    def share(self, owner: str = "", head_start: float = 0.0, request_size: int = 0) -> Iterator["Share"]:
        """An executor for one job, which goes before its owner's others for `head_start` seconds of worker time."""
        with self.lock:
            account = self._accounts[owner]
            account.jobs += 1
            share = Share(self, account, account.clock - head_start, request_size > LARGE_REQUEST)
            self._shares.append(share)
        try:
            yield share
        finally:
            with self.lock:
                account.jobs -= 1
                self._shares.remove(share)
                self.dispatch()

    def charge(self, share: "Share", seconds: float) -> None:
        account = share.account
        share.seconds += seconds
        account.seconds += seconds
        account.clock += seconds / max(account.jobs, 1)
        self._clock = max(self._clock, account.seconds - seconds)

    def dispatch(self) -> None:
        """Fills the free workers. Call it with the lock held."""
        for account in self._accounts.values():  # time that an owner had no use for earns only the head start
            account.seconds = max(account.seconds, self._clock - HEAD_START_SECONDS)
        while (share := self._next_in_line()) is not None:
            share.start_task()

    def _next_in_line(self) -> "Share | None":
        free = self.engine.capacity - sum(share.in_flight for share in self._shares)
        for share in sorted(self._shares, key=lambda share: share.rank) if free > 0 else ():
            if free <= 0:
                break
            if share.slow and self._at_slow_limit(share.account):
                continue
            if share.has_work:
                return share
            # Keep its worker, or a small job would queue behind a long task again in every round.
            free -= share.between_rounds
        return None

    def _at_slow_limit(self, account: _Account) -> bool:
        held = sum(share.in_flight for share in self._shares if share.slow and share.account is account)
        return self._many_owners and held >= max(self.engine.workers - 1, 1)


class Share:
    """One job's `Executor`. The time in which it has no worker, or kernels are compiled, is added to its deadlines."""

    def __init__(self, dispatcher: Dispatcher, account: _Account, joined_at: float, large: bool) -> None:
        self.account = account
        self.seconds = 0.0
        self.slow = self._large = large
        """Whether its next task may well be slow."""
        self._dispatcher = dispatcher
        self._joined_at = joined_at
        self._changed = threading.Condition(dispatcher.lock)
        self._wake: Callable[[], object] = self._changed.notify
        self._waiting: deque[tuple[int, Task]] = deque()
        self._running: dict[Future[Any], int] = {}
        self._results: dict[int, Any] = {}
        self._error: BaseException | None = None
        self._abandoned = False
        self._in_rounds = False
        self._waiting_since: float | None = None
        self._restart_clock()

    @property
    def rank(self) -> tuple[float, float]:
        return self.account.seconds, self._joined_at + self.seconds

    @property
    def in_flight(self) -> int:
        return len(self._running)

    @property
    def has_work(self) -> bool:
        return bool(self._waiting) and self._error is None and not self._abandoned

    @property
    def between_rounds(self) -> bool:
        return self._in_rounds and not self._waiting and not self._running

    def map(self, tasks: Sequence[Task], deadline: float) -> list[Any]:
        self._in_rounds = True
        return self._round(tasks, deadline)

    def run(self, task: Task, seconds: float) -> Any:
        """Runs a task that is no round of the solver's, and starts the job's clock afresh. Raises `TimeoutError`."""
        self._in_rounds = False
        self._restart_clock()
        try:
            return _only(self._round([task], time.monotonic() + seconds))
        finally:
            self._restart_clock()

    async def run_from_loop(self, task: Task, seconds: float) -> Any:
        """As `run`, with no thread to wake, which counts in a small job. Cancelling the call stops the task."""
        loop, woken = asyncio.get_running_loop(), asyncio.Event()
        self._wake = partial(loop.call_soon_threadsafe, woken.set)
        pauses = self._pauses([task], time.monotonic() + seconds)
        try:
            while True:
                with self._changed:
                    if (pause := next(pauses, None)) is None:
                        break
                alarm = loop.call_later(pause, woken.set)
                await woken.wait()
                alarm.cancel()
                woken.clear()
        finally:
            outcome = self._end_round()
        return _only(self._leading(*outcome))

    def abandon(self) -> None:
        """Makes `map` and `run` raise `Abandoned`, now and from now on. Any thread may call it."""
        with self._changed:
            self._abandoned = True
            self._wake()

    def pause(self, seconds: float) -> None:
        """Waits, with no worker kept for the job. Raises `Abandoned`."""
        with self._changed:
            self._in_rounds = False
            self._dispatcher.dispatch()
            if self._changed.wait_for(lambda: self._abandoned, seconds):
                raise Abandoned
            self._waited += seconds

    def start_task(self) -> None:
        now = time.monotonic()
        if self._waiting_since is not None:
            self._waited += now - self._waiting_since
            self._waiting_since = None
        index, task = self._waiting.popleft()
        compiled = self._dispatcher.engine.compile_seconds
        future = self._dispatcher.engine.submit(task)
        self._running[future] = index
        future.add_done_callback(partial(self._task_ended, now - compiled))

    def _round(self, tasks: Sequence[Task], deadline: float) -> list[Any]:
        with self._changed:
            for pause in self._pauses(tasks, deadline):
                self._changed.wait(pause)
            outcome = self._end_round()
        return self._leading(*outcome)

    def _pauses(self, tasks: Sequence[Task], deadline: float) -> Iterator[float]:
        """Starts a round, and until it is over gives the seconds to sleep unless woken. Step it with the lock held."""
        if self._seconds_left(deadline) > 0:
            self._waiting.extend(enumerate(tasks))
            self._dispatch()
        while not self._round_is_over() and (left := self._seconds_left(deadline)) > 0:
            began = time.monotonic()
            yield min(max(left, SHORTEST_SLEEP), LONGEST_SLEEP)
            if self._running and not self._dispatcher.engine.workers:
                self._waited += time.monotonic() - began

    def _end_round(self) -> tuple[dict[int, Any], BaseException | None]:
        with self._changed:
            self._waiting.clear()
            self._waiting_since = None
            for future in list(self._running):
                future.cancel()
            self._running.clear()
            outcome = self._results, self._error
            self._results, self._error = {}, None
            return outcome

    def _leading(self, results: dict[int, Any], error: BaseException | None) -> list[Any]:
        if self._abandoned:
            raise Abandoned
        if error is not None:
            raise error
        return [results[index] for index in takewhile(results.__contains__, count())]

    def _restart_clock(self) -> None:
        self._waited, self._compiled_before = 0.0, self._dispatcher.engine.compile_seconds

    def _seconds_left(self, deadline: float) -> float:
        compiling = self._dispatcher.engine.compile_seconds - self._compiled_before
        return deadline + self._waited + compiling - (self._waiting_since or time.monotonic())

    def _dispatch(self) -> None:
        if self._waiting and not self._running:
            self._waiting_since = time.monotonic()
        self._dispatcher.dispatch()

    def _task_ended(self, started: float, future: Future[Any]) -> None:
        """`started` is by a clock that stands still while kernels are compiled."""
        with self._changed:
            if future not in self._running:
                return
            seconds = max(time.monotonic() - self._dispatcher.engine.compile_seconds - started, 0.0)
            self._dispatcher.charge(self, seconds)
            self.slow = self._large or seconds > SLOW_TASK_SECONDS
            if future.cancelled():
                return
            index = self._running.pop(future)
            self._error = self._error or future.exception()
            if self._error is None:
                self._results[index] = future.result()
            self._dispatch()
            if self._round_is_over():
                self._wake()

    def _round_is_over(self) -> bool:
        return self._abandoned or self._error is not None or not (self._waiting or self._running)


def _only(results: list[Any]) -> Any:
    if not results:
        raise TimeoutError
    return results[0]
