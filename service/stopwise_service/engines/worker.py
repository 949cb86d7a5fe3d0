"""The life of one process of the pool, and the start of a Dask worker."""

import gc
import os
import signal
import threading
from contextlib import suppress
from functools import partial
from multiprocessing import parent_process
from multiprocessing.connection import Connection

from stopwise import compiling
from stopwise_service.engines.base import attempt, pack

READY, READY_BUT_COLD, COMPILING, COMPILED = b"ready", b"cold", b"compiling", b"compiled"
"""What a worker sends besides the outcomes of tasks, none of which is pickled to these bytes."""


def work(pipe: Connection) -> None:
    """A worker waits for no compiling before it is ready. A task compiles what it lacks, and says so."""
    _follow_server()
    warm = _warm_up()
    reporting = compiling.reported_to(lambda began: pipe.send_bytes(COMPILING if began else COMPILED))
    with suppress(EOFError, ConnectionError), reporting:
        pipe.send_bytes(READY if warm else READY_BUT_COLD)
        while True:
            pipe.send_bytes(attempt(pipe.recv_bytes()))


def compile_kernels() -> None:
    """The life of the process that compiles while the workers serve."""
    from stopwise.warming import warm_up

    _follow_server()
    warm_up()


def dask_setup(worker: object) -> None:
    """Run by `dask worker --preload stopwise_service.engines.worker`, before the worker takes a task."""
    from stopwise.warming import warm_up

    warm_up()
    _warm_up()


def _warm_up() -> bool:
    """Says whether every kernel was compiled already."""
    from stopwise.warming import warm_up_if_compiled
    from stopwise_service.jobs.opening import admit, sample_job
    from stopwise_service.settings import Limits

    if warm := warm_up_if_compiled():
        attempt(pack(partial(admit, sample_job(), Limits(), 1.0)))
    gc.freeze()  # or a full collection would now and then add a tenth of a second to a job
    return warm


def _follow_server() -> None:
    # Terminals and service managers signal the whole group, but the server needs its workers to drain.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.SIG_IGN)
    threading.Thread(target=_exit_with_server, daemon=True).start()


def _exit_with_server() -> None:
    server = parent_process()
    assert server is not None
    server.join()
    os._exit(1)
