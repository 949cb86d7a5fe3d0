"""Compiles the loops that NumPy cannot vectorise. Numba is slow to load, so import this only where a kernel runs."""

from collections.abc import Callable
from typing import Any, TypeVar

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])

# Fusing a product with a sum is safe. The other fast-math flags would lose infinities, which stand for "no decision".
_OPTIONS: dict[str, Any] = {"cache": True, "error_model": "numpy", "fastmath": {"contract"}, "nogil": True}


def kernel(function: Function) -> Function:
    """Compiled on first use, and cached on disk."""
    return njit(**_OPTIONS)(function)  # type: ignore[no-any-return,unused-ignore]


def inlined(function: Function) -> Function:
    """A part of a kernel, compiled into each caller so that constant arguments are folded away."""
    return njit(inline="always", **_OPTIONS)(function)  # type: ignore[no-any-return,unused-ignore]
