"""Richardson extrapolation from two grids, one with half the step of the other."""

from typing import Any, TypeVar, cast

_Linear = TypeVar("_Linear")
"""A number, an array or an interval: anything that can be scaled and added."""


def leverage(order: float) -> float:
    """The finer grid's remaining bias, as a multiple of its distance from the coarser one."""
    return float(1 / (2**order - 1))


def richardson(coarse: _Linear, fine: _Linear, order: float) -> _Linear:
    """Removes a bias that goes as step^order: fine + (fine - coarse) / (2^order - 1).

    Each estimate appears once, so that an interval's errors are counted once.
    """
    lever: Any = leverage(order)
    return cast(_Linear, fine * (1 + lever) + coarse * -lever)
