"""Compiles the loops that NumPy cannot vectorise. Numba is slow to load, so import this only where a kernel runs."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from stopwise.kernels.dispatcher import Kernel

Function = TypeVar("Function", bound=Callable[..., Any])

# Fusing a product with a sum is safe. The other fast-math flags would lose infinities, which stand for "no decision".
_OPTIONS = {"nopython": True, "error_model": "numpy", "fastmath": {"contract"}, "nogil": True, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compiled on first use, and cached on disk."""
    return cast(Function, Kernel(function, targetoptions=_OPTIONS))


def inlined(function: Function) -> Function:
    """A part of a kernel, compiled into each caller so that constant arguments are folded away."""
    return cast(Function, Kernel(function, targetoptions=_OPTIONS | {"inline": "always"}))
