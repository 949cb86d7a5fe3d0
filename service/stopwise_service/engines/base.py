"""What every engine offers, and how a task and its outcome cross a process boundary."""

import pickle
import traceback
from concurrent.futures import Future
from typing import Any, Protocol

from stopwise.executor import Task, run


class Engine(Protocol):
    @property
    def workers(self) -> int:
        """How many are ready now."""

    @property
    def serving(self) -> bool:
        """Whether one is ready, or is only being replaced."""

    @property
    def compile_seconds(self) -> float:
        """The time so far in which any worker has been compiling kernels."""

    @property
    def capacity(self) -> int:
        """How many tasks in flight keep them all busy; at least 1."""

    def submit(self, task: Task) -> Future[Any]:
        """Starts the task, again if its worker dies. Cancelling the future abandons it."""


class WorkerLost(Exception):
    def __str__(self) -> str:
        return "A task of this job ended its worker each time it ran, perhaps by exhausting its memory"


def attempt(pickled_task: bytes) -> bytes:
    """Runs on a worker. Errors travel as values, so that an engine never takes one for a fault of its own."""
    try:
        return pickle.dumps((run(pickle.loads(pickled_task)), None), pickle.HIGHEST_PROTOCOL)
    except Exception as error:
        error.add_note("".join(traceback.format_tb(error.__traceback__)))
        return pickle.dumps((None, error))


def pack(task: Task) -> bytes:
    return pickle.dumps(task, pickle.HIGHEST_PROTOCOL)


def unpack(outcome: bytes) -> Any:
    """Returns what the task returned, or raises what it raised."""
    value, error = pickle.loads(outcome)
    if error is not None:
        raise error
    return value
