"""Which job starts next.

Running jobs share the workers while their `max_seconds` runs, so only a few may run at once. Single jobs and the
rows of batches each have their own lanes, and so neither can starve the other. When the lanes for single jobs are
full, one more tries the newest job for a moment: a small job ends there, and a long one goes back to its place.
"""

from collections import Counter, OrderedDict, deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal


@dataclass
class Turn:
    """A job's time in a lane."""

    job_id: str
    lane: Literal["single", "trial", "row"]
    batch_id: str | None = None
    failed_trial: bool = False


class Queue:
    def __init__(self) -> None:
        self.running: dict[str, Turn] = {}
        self._singles: OrderedDict[str, None] = OrderedDict()  # a job on trial keeps its place here
        self._untried: dict[str, None] = {}
        self._batches: OrderedDict[str, deque[str]] = OrderedDict()

    @property
    def waiting_jobs(self) -> int:
        return len(self._singles) - sum(job_id in self._singles for job_id in self.running)

    @property
    def waiting_rows(self) -> int:
        return sum(map(len, self._batches.values()))

    def add_job(self, job_id: str) -> None:
        self._singles[job_id] = self._untried[job_id] = None

    def add_rows(self, batch_id: str, job_ids: Iterable[str]) -> None:
        if rows := deque(job_ids):
            self._batches.setdefault(batch_id, deque()).extend(rows)

    def has_rows(self, batch_id: str) -> bool:
        return batch_id in self._batches or any(turn.batch_id == batch_id for turn in self.running.values())

    def withdraw(self, id: str) -> None:
        """Takes a job or a batch out of the queue. What is running stays until `leave`."""
        self._singles.pop(id, None)
        self._untried.pop(id, None)
        self._batches.pop(id, None)

    def leave(self, turn: Turn) -> None:
        del self.running[turn.job_id]
        if not turn.failed_trial:
            self.withdraw(turn.job_id)

    def next_turn(self, lanes: int) -> Turn | None:
        """The job to start now, if any, given the number of lanes of each kind."""
        busy = Counter(turn.lane for turn in self.running.values())
        if self._singles and busy["single"] < lanes:
            job_id = next(iter(self._singles))
            if job_id in self.running and self.running[job_id].failed_trial:
                return None  # it starts afresh in a moment, once it has left
            self.withdraw(job_id)
            if job_id in self.running:  # on trial, and it may now stay
                self.running[job_id].lane = "single"
                return self.next_turn(lanes)
            turn = Turn(job_id, "single")
        elif self._untried and not busy["trial"]:
            turn = Turn(self._untried.popitem()[0], "trial")
        elif self._batches and busy["row"] < lanes:
            batch_id, rows = self._batches.popitem(last=False)
            turn = Turn(rows.popleft(), "row", batch_id)
            if rows:
                self._batches[batch_id] = rows
        else:
            return None
        self.running[turn.job_id] = turn
        return turn
