"""The life of one process of the pool, and the start of a Dask worker."""

import gc
import os
import signal
import threading
from contextlib import suppress
from functools import partial
from multiprocessing import parent_process
from multiprocessing.connection import Connection

from stopwise_service.engines.base import attempt, pack


def work(pipe: Connection) -> None:
    # Terminals and service managers signal the whole group, but the server needs its workers to drain.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.SIG_IGN)
    threading.Thread(target=_exit_with_server, daemon=True).start()
    _warm_up()
    with suppress(EOFError, ConnectionError):
        pipe.send_bytes(b"ready")
        while True:
            pipe.send_bytes(attempt(pipe.recv_bytes()))


def dask_setup(worker: object) -> None:
    """Run by `dask worker --preload stopwise_service.engines.worker`, before the worker takes a task."""
    _warm_up()


def _warm_up() -> None:
    from stopwise.pricing import warm_up
    from stopwise_service.jobs.opening import admit, sample_job
    from stopwise_service.settings import Limits

    warm_up()
    attempt(pack(partial(admit, sample_job(), Limits(), 1.0)))
    gc.freeze()  # or a full collection would now and then add a tenth of a second to a job


def _exit_with_server() -> None:
    server = parent_process()
    assert server is not None
    server.join()
    os._exit(1)
