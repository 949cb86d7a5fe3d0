"""Values that each hold from their time until the next one's. The first holds before its time too."""

from bisect import bisect_right
from collections.abc import Sequence
from math import inf

from stopwise import spec
from stopwise.market.clock import SAME_TIME, Clock
from stopwise.spec import invalid


def step_times(given: spec.Steps | spec.Forwards, clock: Clock, pointer: str) -> list[float]:
    if len(given.values) != len(given.times):
        raise invalid(pointer + "/values", f"There are {len(given.values)} values for {len(given.times)} times")
    return clock.rising(given.times, pointer + "/times", "The times must rise", after=-inf)


def step_at(times: Sequence[float], time: float) -> int:
    """The place of the value that holds then."""
    return max(bisect_right(times, time + SAME_TIME) - 1, 0)
