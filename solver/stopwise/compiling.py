"""Tells a process when it compiles kernels, and for how long. It loads no Numba, so that any process may ask."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

listeners: list[Callable[[bool], None]] = []
"""Each is called with True when this process starts to compile, and with False when it stops."""
_depth, _seconds = 0, 0.0


def seconds() -> float:
    """The time that this process has spent compiling, or waiting for another to compile what it needs."""
    return _seconds


@contextmanager
def under_way() -> Iterator[None]:
    """Entered again for each kernel that a kernel calls. Numba's own lock keeps other threads out."""
    global _depth, _seconds
    began, outermost = time.monotonic(), _depth == 0
    for listener in listeners * outermost:
        listener(True)
    _depth += 1
    try:
        yield
    finally:
        _depth -= 1
        _seconds += (time.monotonic() - began) * outermost
        for listener in listeners * outermost:
            listener(False)
