"""Values that each hold from their time until the next one's. The first holds before its time too."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import pairwise

from stopwise import spec
from stopwise.market.clock import SAME_TIME, Clock
from stopwise.spec import invalid


def step_times(given: spec.Steps | spec.Forwards, clock: Clock, pointer: str) -> list[float]:
    if len(given.values) != len(given.times):
        raise invalid(pointer + "/values", f"There are {len(given.values)} values for {len(given.times)} times")
    times = clock.times(given.times, pointer + "/times")
    for index, (earlier, later) in enumerate(pairwise(times), 1):
        if later - earlier <= SAME_TIME:
            raise invalid(f"{pointer}/times/{index}", "The times must rise")
    return times


def step_at(times: Sequence[float], time: float) -> int:
    """The place of the value that holds then."""
    return max(bisect_right(times, time + SAME_TIME) - 1, 0)
