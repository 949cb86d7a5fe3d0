"""The time spent compiling kernels, which no time limit counts. It loads no Numba, so that any process may ask."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Listener = Callable[[bool], object]

_listeners: list[Listener] = []
_lock = threading.Lock()
_under_way, _began, _earlier_seconds = 0, 0.0, 0.0


def seconds() -> float:
    """For how long, up to now, this process or a worker of its pool has compiled or waited for another to do so."""
    with _lock:
        return _earlier_seconds + (time.perf_counter() - _began if _under_way else 0.0)


@contextmanager
def under_way() -> Iterator[None]:
    """Time in which several threads are inside counts once."""
    global _under_way, _began, _earlier_seconds
    for listener in _listeners:
        listener(True)
    with _lock:
        _began, _under_way = _began if _under_way else time.perf_counter(), _under_way + 1
    try:
        yield
    finally:
        with _lock:
            _under_way -= 1
            _earlier_seconds += 0.0 if _under_way else time.perf_counter() - _began
        for listener in _listeners:
            listener(False)


@contextmanager
def reported_to(listener: Listener) -> Iterator[None]:
    """Calls the listener with True before each compilation, which it may prevent by raising, and with False after."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


def working_seconds() -> float:
    """A clock that stands still while this process compiles."""
    return time.monotonic() - seconds()
