"""Array conventions.

A state is [factor, path, child]: the last axis has length 1 on plain paths, so that a parent broadcasts against its
children. Paths are float32 unless the tolerance needs more, and sums over them are float64.
"""

from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Value = Any
"""An array, or a Python float where the value is the same on every path. NumPy scalars would upcast float32."""
TINY = 1e-300
"""A floor above 0 for a divisor or a logarithm's argument in float64, far below any number that matters."""
LARGEST_EXPONENT = 300
"""The product of two exponentials of this is still in float64."""


def column(values: Array, like: Array) -> Array:
    """One value per factor, shaped and typed to broadcast against the state `like`."""
    return values.astype(like.dtype, copy=False).reshape(-1, 1, 1)


def mix(matrix: Array, rows: Array) -> Array:
    """A vector or matrix times the leading axis of `rows`."""
    product = matrix.astype(rows.dtype, copy=False) @ rows.reshape(len(rows), -1)
    return product.reshape(matrix.shape[:-1] + rows.shape[1:])


def by_point(rows: Array) -> Array:
    """[row, point], in the one layout that kernels are compiled for."""
    return np.ascontiguousarray(rows).reshape(len(rows), -1)


def finite(value: Value) -> Value:
    """With 0 in place of NaN and ±∞."""
    return value if np.isfinite(value).all() else np.nan_to_num(value, posinf=0, neginf=0)


def flat(value: Value) -> Value:
    """A value on plain paths as a flat array, or as a float if it is the same on all."""
    return value.ravel() if getattr(value, "ndim", 0) else float(value)


def upright(value: Value) -> Value:
    """The reverse of `flat`."""
    return value[:, None] if getattr(value, "ndim", 0) else value


def times(left: Value, right: Value) -> Value:
    """The product, with no pass over an array where the other is the number 1."""
    if isinstance(left, float) and left == 1:
        return right
    return left if isinstance(right, float) and right == 1 else left * right


def late_import(name: str) -> Callable[[], Any]:
    """A module of kernels, loaded on the first call. Numba is slow to load, and many processes never need it."""
    return cache(partial(import_module, name))


def stream(seed: int, *purpose: int) -> np.random.Generator:
    """Random numbers that depend on the seed and their purpose alone, never on who draws them or when."""
    return np.random.Generator(np.random.SFC64(np.random.SeedSequence(seed, spawn_key=purpose)))


PILOT, TRAINING, FITTING, CERTIFYING, OUTPUTS, BIAS = range(6)
