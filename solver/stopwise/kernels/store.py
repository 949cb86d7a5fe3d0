"""The folder of compiled kernels, which all of a user's processes and installations share.

An entry is named by its contents' fingerprint, so it never changes. What a read-only folder holds is still used, and
the rest goes among the temporary files, or else stays in memory.
"""

import os
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

from platformdirs import user_cache_dir

UNUSED_SECONDS = 30 * 86400
"""An entry that nothing has loaded for this long belongs to an old version."""
PATIENCE_SECONDS = 120
"""Ten times what the largest kernel takes. A process that holds its lock for longer has been suspended."""


def folders() -> list[Path]:
    """The folders to read kernels from. New kernels are written to the last."""
    usual = Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_dir("stopwise", appauthor=False), "stopwise-kernels")
    with suppress(OSError):
        usual.mkdir(parents=True, exist_ok=True)
        if os.access(usual, os.W_OK):
            return [usual]
    with suppress(OSError):
        user = os.getuid() if hasattr(os, "getuid") else 0  # on Windows the temporary folder is the user's own
        spare = Path(tempfile.gettempdir(), f"stopwise-kernels-{user}")
        spare.mkdir(0o700, exist_ok=True)
        if spare.lstat().st_uid == user:  # entries are code, and anyone could have made a folder of this name
            return [usual, spare]
    return [usual]


def read(name: str) -> bytes | None:
    """None if the entry is missing or damaged."""
    for folder in folders():
        with suppress(OSError):
            os.utime(folder / name)
        with suppress(OSError, zlib.error):
            return zlib.decompress((folder / name).read_bytes())
    return None


def write(name: str, compiled: bytes) -> None:
    """By zlib's checksum, a reader takes an entry that is half written for a damaged one."""
    with suppress(OSError):
        (folders()[-1] / name).write_bytes(zlib.compress(compiled, 1))
        _remove_unused(folders()[-1])


@contextmanager
def lock(name: str) -> Iterator[None]:
    """Held while an entry is compiled, if it can be had."""
    from filelock import FileLock  # slow to import, and only needed to compile

    with ExitStack() as held:
        with suppress(OSError):
            held.enter_context(FileLock(folders()[-1] / f"{name}.lock", PATIENCE_SECONDS))
        yield


@cache
def _remove_unused(folder: Path) -> None:
    for entry in folder.iterdir():
        with suppress(OSError):
            if entry.stat().st_mtime < time.time() - UNUSED_SECONDS:
                entry.unlink()
