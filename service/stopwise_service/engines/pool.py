"""Warm worker processes on this machine, each tended by one thread.

A service must stop one running task, and lose one worker, without disturbing the others. In `concurrent.futures`
and loky a killed worker breaks the whole pool, and `multiprocessing.Pool` loses its task for good. Pebble can do both,
but it neither runs a lost task again nor says when a worker has finished warming up.
"""

import logging
import multiprocessing
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, InvalidStateError
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from queue import Empty, SimpleQueue
from typing import Any, Self

from stopwise import compiling
from stopwise.executor import Task
from stopwise_service.engines.base import WorkerLost, pack, unpack
from stopwise_service.engines.worker import COMPILING, READY_BUT_COLD, compile_kernels, work

ATTEMPTS = 3
GRACE_SECONDS = 0.3
"""How long an abandoned task may run on before its worker is replaced."""
PATROL_SECONDS = 0.1
"""How often a waiting thread looks for a dead worker or an abandoned task. Work and results wake it at once."""
RESTART_SECONDS = 1.0
"""The least time between the starts of a worker that dies and of its successor, in case none can start at all."""
ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    # Tasks churn through arrays of a few megabytes, which glibc would hand back to the kernel each time.
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "PYTHONSAFEPATH": "1",  # no imports from the working directory
}
START_METHOD = "forkserver" if sys.platform == "linux" else "spawn"
"""Windows cannot fork, and on macOS it is unsafe once system libraries are loaded."""
PRELOAD = ["stopwise_service.cli", "stopwise_service.jobs.opening", "stopwise.methods.regression.method", "scipy.stats"]
"""Imported once, by the process that workers fork from, so that replacing a worker costs almost nothing."""

log = logging.getLogger(__name__)


def _context() -> Any:
    context = multiprocessing.get_context(START_METHOD)
    if START_METHOD == "forkserver":
        from multiprocessing import forkserver

        context.set_forkserver_preload(PRELOAD)
        forkserver.ensure_running()
    return context


@dataclass
class _Order:
    task: Task
    future: Future[Any] = field(default_factory=Future)
    attempts: int = 0


class Pool:
    """An `Engine` of `size` processes, which live inside the `with` block."""

    def __init__(self, size: int, compile_ahead: bool = False) -> None:
        """With `compile_ahead`, one more process compiles any kernels that are missing, while the workers serve."""
        self.capacity = size
        self._cold_or_closed = threading.Event()
        self._staffed: set[int] = set()
        self._orders: SimpleQueue[_Order] = SimpleQueue()
        self._ready: set[Connection] = set()
        self._closed = threading.Event()
        self._tenders = [threading.Thread(target=self._tend, name=f"worker-{index}") for index in range(size)]
        if compile_ahead:
            self._tenders.append(threading.Thread(target=self._compile_ahead, name="compiler"))

    def __enter__(self) -> Self:
        os.environ.update(ENVIRONMENT | dict(os.environ))
        self._processes = _context()
        for tender in self._tenders:
            tender.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._cold_or_closed.set()
        for tender in self._tenders:
            tender.join()

    @property
    def workers(self) -> int:
        return len(self._ready)

    @property
    def serving(self) -> bool:
        """Still true while workers are replaced, unless their successors cannot start."""
        return bool(self._staffed) and not self._closed.is_set()

    @property
    def compile_seconds(self) -> float:
        return compiling.seconds()

    def submit(self, task: Task) -> Future[Any]:
        order = _Order(task)
        self._orders.put(order)
        return order.future

    def _tend(self) -> None:
        while not self._closed.is_set():
            started = time.monotonic()
            try:
                self._employ_worker()
            except (EOFError, OSError):
                log.warning("A worker died; starting another")
                self._closed.wait(started + RESTART_SECONDS - time.monotonic())

    def _employ_worker(self) -> None:
        """Starts a process and feeds it until it dies, is stuck on an abandoned task, or the pool closes."""
        pipe, far_end = self._processes.Pipe()
        process = self._processes.Process(target=work, args=(far_end,))
        with pipe:
            with far_end, self._on_trial():
                process.start()
            try:
                with self._on_trial():
                    greeting = pipe.recv_bytes()
                self._staffed.add(threading.get_ident())
                self._ready.add(pipe)
                if greeting == READY_BUT_COLD:
                    self._cold_or_closed.set()
                while not self._closed.is_set() and self._feed(pipe):
                    pass
            finally:
                self._ready.discard(pipe)
                process.kill()
                process.join()

    @contextmanager
    def _on_trial(self) -> Iterator[None]:
        """A fault before a worker is ready shows that this thread cannot start one."""
        try:
            yield
        except (EOFError, OSError):
            self._staffed.discard(threading.get_ident())
            raise

    def _compile_ahead(self) -> None:
        self._cold_or_closed.wait()
        if self._closed.is_set():
            return
        log.info("Compiling the solver's kernels, once. Meanwhile a request waits only for those that it needs")
        compiler = multiprocessing.get_context("spawn").Process(target=compile_kernels)
        compiler.start()
        while compiler.is_alive() and not self._closed.is_set():
            compiler.join(PATROL_SECONDS)
        compiler.kill()
        compiler.join()
        if compiler.exitcode == 0:
            log.info("All kernels are compiled")

    def _feed(self, pipe: Connection) -> bool:
        """Runs the next order, if one comes. Says whether the worker is fit for another."""
        try:
            order = self._orders.get(timeout=PATROL_SECONDS)
        except Empty:
            if pipe.poll():  # an idle worker's pipe only stirs when it dies
                raise EOFError from None
            return True
        if order.future.cancelled():
            return True
        try:
            pipe.send_bytes(pack(order.task))
            order.attempts += 1  # not before: a worker that was already dead is no fault of the task's
            outcome = self._await_outcome(pipe, order)
        except (EOFError, OSError):
            self._retry(order)
            raise
        except Exception as unpicklable:
            _fail(order, unpicklable)
            return True
        if outcome is None:
            return False
        try:
            order.future.set_result(unpack(outcome))
        except Exception as error:
            _fail(order, error)
        return True

    def _await_outcome(self, pipe: Connection, order: _Order) -> bytes | None:
        while (message := self._receive(pipe, lambda: not order.future.cancelled())) == COMPILING:
            with compiling.under_way():
                if not self._receive(pipe, lambda: True):  # the next job will want this kernel, if this one does not
                    return None
        return message

    def _receive(self, pipe: Connection, wanted: Callable[[], bool]) -> bytes | None:
        last_wanted = time.monotonic()
        while not pipe.poll(PATROL_SECONDS):
            if self._closed.is_set():
                return None
            if wanted():
                last_wanted = time.monotonic()
            elif time.monotonic() - last_wanted > GRACE_SECONDS:
                log.warning("A worker was stopped, since its job was cancelled or ran out of time; starting another")
                return None
        return pipe.recv_bytes()

    def _retry(self, order: _Order) -> None:
        if order.attempts < ATTEMPTS:
            self._orders.put(order)
        else:
            _fail(order, WorkerLost())


def _fail(order: _Order, error: Exception) -> None:
    with suppress(InvalidStateError):  # the order was abandoned meanwhile
        order.future.set_exception(error)
