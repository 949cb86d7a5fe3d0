"""Compares what a result claims with what is known, and says by how much it misses."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

NEGLIGIBLE = 1e-10
"""Of the amounts in a contract. An error below it is rounding, or a tail of six deviations."""
Z = 1.96
"""Standard errors in the half-width of a 95% interval."""
FALSE = {"regression": 2.5, "grid": 2.0, "boundary": 2.0, "analytic": 2.0}
"""The half-widths beyond which a miss is false. Sound sampling goes so far once in a million checks."""


@dataclass(frozen=True)
class Case:
    request: dict
    checks: Callable
    """From a result, and a function that prices other requests, to the checks on it."""
    outputs: tuple[str, ...] = ()
    """Those that can be checked."""
    methods: tuple[str, ...] = ("auto", "auto", "grid", "regression")


@dataclass(frozen=True)
class Check:
    what: str
    """A path in the result, or the name of an identity."""
    found: float
    half_width: float
    truth: float
    error: float
    """How far the truth itself may be off."""

    @property
    def miss(self):
        """In half-widths, so at most 1 if the interval holds the truth."""
        beyond = abs(self.found - self.truth) - self.error
        if beyond <= 0:
            return 0.0
        return beyond / self.half_width if self.half_width > 0 and np.isfinite(beyond) else np.inf


def centre(result):
    return (result.interval.low + result.interval.high) / 2


def price_check(result, truth, error):
    return Check("price", centre(result), result.interval.half_width, truth, error)


def estimate_check(what, estimate, truth, error):
    return Check(what, estimate.value, Z * estimate.std_error, truth, error)


def estimates(value, path):
    """Every estimate within a part of a result, with its path."""
    if hasattr(value, "std_error"):
        yield path, value
    elif isinstance(value, list) or hasattr(value, "model_dump"):
        for key, part in enumerate(value) if isinstance(value, list) else value:
            yield from estimates(part, f"{path}.{key}")
