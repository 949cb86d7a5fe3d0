"""Runs a calibration's work on an executor, in short tasks and against its deadline."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from stopwise.executor import Executor, OutOfTime, batched

Done = TypeVar("Done")


@dataclass
class Tasks:
    executor: Executor
    deadline: float
    out_of_time: bool = False

    def run(self, task: Callable[[], Done]) -> Done:
        return self._all([task])[0]

    def map(self, function: Callable[[Any], Done], items: Sequence[Any], at_once: int = 1) -> list[Done]:
        """The function of each item, with so many items in a task."""
        tasks = [partial(_each, function, some) for some in batched(items, at_once)]
        return [result for results in self._all(tasks) for result in results]

    def _all(self, tasks: Sequence[Callable[[], Done]]) -> list[Done]:
        if len(results := self.executor.map(tasks, self.deadline)) < len(tasks):
            self.out_of_time = True
            raise OutOfTime
        return results


def _each(function: Callable[[Any], Done], items: Sequence[Any]) -> list[Done]:
    return list(map(function, items))
