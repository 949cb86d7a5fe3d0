"""Families of random contracts whose true values are known independently.

To add one, write a function from a random generator to a `Case`, and mark it with `@family`.
"""

from benchmarks.families import barriers, exotic, extreme, games, market, plain, rates, volumes  # noqa: F401  # this lists them
from benchmarks.families.case import FAMILIES, Case

__all__ = ["FAMILIES", "Case"]
