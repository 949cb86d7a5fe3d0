"""Where the solver's work runs: the one seam between the library and any pool or cluster."""

import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import cache
from itertools import takewhile
from typing import Any, Protocol, TypeVar

from threadpoolctl import ThreadpoolController

from stopwise import compiling

Item = TypeVar("Item")
Task = Callable[[], Any]
"""A picklable pure function of no arguments, usually well under half a second long. It is safe to run twice."""


class OutOfTime(Exception):
    """`max_seconds` passed before some work was done. The driver that catches this reports what it has so far."""


class Executor(Protocol):
    def map(self, tasks: Sequence[Task], deadline: float) -> list[Any]:
        """Runs each task through `run` and returns their results in order.

        Once `time.monotonic()` passes the deadline, returns only the leading results that are ready.
        Raises what a task raised, or anything else to abandon the job.
        """


class InProcess:
    """Runs one request's tasks in turn, in the calling thread. The time spent compiling is added to its deadlines."""

    def __init__(self) -> None:
        self._compiled_before = compiling.seconds()

    def map(self, tasks: Sequence[Task], deadline: float) -> list[Any]:
        return [run(task) for task in takewhile(lambda _: time.monotonic() < self.extended(deadline), tasks)]

    def extended(self, deadline: float) -> float:
        return deadline + compiling.seconds() - self._compiled_before


def batched(items: Sequence[Item], size: int) -> list[Sequence[Item]]:
    """The items in order, `size` to a task. The last task may have fewer."""
    return [items[first : first + size] for first in range(0, len(items), size)]


def run(task: Task) -> Any:
    """Runs a task on one BLAS thread, which is both faster at these sizes and gives the same bits everywhere."""
    import numpy as np

    # Overflow and NaN are legal in a branch that a condition does not take; the solver checks what it keeps.
    pools = _thread_pools()
    several = any(pool.num_threads != 1 for pool in pools.lib_controllers)  # far quicker to ask than to set
    with pools.limit(limits=1) if several else nullcontext(), np.errstate(all="ignore"):
        return task()


@cache
def _thread_pools() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  # the controller only sees libraries that are already loaded

    return ThreadpoolController()
