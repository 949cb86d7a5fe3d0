"""The workers of a dask.distributed cluster."""

import asyncio
import logging
import threading
from concurrent.futures import Future
from pathlib import Path
from typing import Any, Self

from distributed import Client, KilledWorker, Security

from stopwise.executor import Task
from stopwise_service.engines.base import WorkerLost, attempt, pack, unpack

PATROL_SECONDS = 0.5
CONNECT_SECONDS = 10
TASKS_PER_THREAD = 2
"""One runs while the next is on its way."""

log = logging.getLogger(__name__)


class Cluster:
    """An `Engine` that stays connected to a scheduler inside the `with` block, through its restarts too."""

    compile_seconds = 0.0
    """A cluster's workers compile before they take a task."""

    def __init__(self, address: str, ca_file: Path | None, cert: Path | None, key: Path | None) -> None:
        files = {"tls_ca_file": ca_file, "tls_client_cert": cert, "tls_client_key": key}
        self._security = Security(**{name: str(path) for name, path in files.items() if path})
        self._address = address
        self._threads = 0
        self._client: Any = None
        self._closed = threading.Event()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=lambda: self._loop.run_until_complete(self._stay_connected()))

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._thread.join()

    @property
    def workers(self) -> int:
        return self._threads if self._threads and self._client.status == "running" else 0

    @property
    def serving(self) -> bool:
        return bool(self.workers)

    @property
    def capacity(self) -> int:
        return max(1, TASKS_PER_THREAD * self.workers)

    def submit(self, task: Task) -> Future[Any]:
        return asyncio.run_coroutine_threadsafe(self._run(task), self._loop)

    async def _stay_connected(self) -> None:
        options = {"security": self._security, "timeout": CONNECT_SECONDS, "set_as_default": False}
        while not self._closed.is_set():
            try:
                async with Client(self._address, asynchronous=True, **options) as self._client:
                    while not self._closed.is_set():
                        threads = await asyncio.wait_for(self._client.nthreads(), CONNECT_SECONDS)
                        self._threads = sum(threads.values())
                        await asyncio.sleep(PATROL_SECONDS)
            except Exception as error:
                self._threads = 0
                log.warning("No connection to the Dask scheduler: %r", error.__cause__ or error)
                await asyncio.sleep(PATROL_SECONDS)

    async def _run(self, task: Task) -> Any:
        pickled = pack(task)
        while True:
            try:
                outcome = await self._attempt(pickled)
            except KilledWorker:
                raise WorkerLost from None
            except Exception:
                if self.workers:
                    raise
                await asyncio.sleep(PATROL_SECONDS)  # the scheduler is gone, and the task with it
            else:
                return unpack(outcome)

    async def _attempt(self, pickled: bytes) -> bytes:
        remote = self._client.submit(attempt, pickled, pure=False)
        try:
            return await remote
        finally:
            remote.release()
