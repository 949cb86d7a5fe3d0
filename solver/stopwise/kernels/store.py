"""The folder of compiled kernels, which all of a user's processes and installations share.

An entry is named by its contents' fingerprint, so it never changes. The folder only saves time: where it cannot be
written, kernels are compiled in memory, and where it is read-only, what it holds is still used.
"""

import os
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

from platformdirs import user_cache_dir

UNUSED_SECONDS = 30 * 86400
"""An entry that nothing has loaded for this long belongs to an old version."""


def folder() -> Path:
    return Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_dir("stopwise", appauthor=False), "stopwise-kernels")


def read(name: str) -> bytes | None:
    """None if the entry is missing or damaged."""
    with suppress(OSError):
        os.utime(folder() / name)
    with suppress(OSError, zlib.error):
        return zlib.decompress((folder() / name).read_bytes())
    return None


def write(name: str, compiled: bytes) -> None:
    """Call it with the entry's lock held. A reader takes an entry that is half written for a damaged one."""
    with suppress(OSError):
        (folder() / name).write_bytes(zlib.compress(compiled, 1))
        _remove_unused(folder())


@contextmanager
def lock(name: str) -> Iterator[None]:
    """Held while an entry is compiled. A kernel's lock is taken before its callees', so no two wait for each other."""
    from filelock import FileLock  # slow to import, and only needed to compile

    with ExitStack() as held:
        with suppress(OSError):
            held.enter_context(FileLock(folder() / f"{name}.lock"))
        yield


@cache
def _remove_unused(entries: Path) -> None:
    for entry in entries.iterdir():
        with suppress(OSError):
            if entry.stat().st_mtime < time.time() - UNUSED_SECONDS:
                entry.unlink()
