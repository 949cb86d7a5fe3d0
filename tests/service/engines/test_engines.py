"""The pool and the sharing of it, on tasks that misbehave to order."""

import math
import os
import time
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from queue import SimpleQueue
from types import SimpleNamespace
from unittest import mock

import pytest

from stopwise_service.engines.base import WorkerLost
from stopwise_service.engines.dispatcher import Abandoned, Dispatcher
from stopwise_service.engines.pool import Pool
from tests.servers import eventually

FOR_EVER = partial(time.sleep, 3600)


@pytest.fixture(scope="module")
def dispatcher():
    with mock.patch.dict(os.environ), Pool(2) as pool:
        eventually(lambda: pool.workers == 2, 300)
        yield Dispatcher(pool)


def run(dispatcher, tasks, deadline=math.inf):
    with dispatcher.share() as share:
        return share.map(tasks, deadline)


def test_a_task_that_kills_workers_fails_its_own_job_alone(dispatcher):
    with ThreadPoolExecutor() as threads:
        innocent = threads.submit(run, dispatcher, [partial(abs, -number) for number in range(200)])
        with pytest.raises(WorkerLost):
            run(dispatcher, [partial(os._exit, 1)])
        assert innocent.result() == list(range(200))


@pytest.mark.parametrize(("task", "error"), [(partial(int, "x"), ValueError), (partial(open, ""), FileNotFoundError)])
def test_a_tasks_error_reaches_the_job(dispatcher, task, error):
    with pytest.raises(error):
        run(dispatcher, [task])


def test_a_deadline_gives_the_leading_results_and_frees_stuck_workers(dispatcher):
    eventually(lambda: dispatcher.engine.workers == 2)
    assert run(dispatcher, [int, FOR_EVER, int, FOR_EVER], time.monotonic() + 1) == [0]
    assert run(dispatcher, [int], time.monotonic() - 1) == []
    assert run(dispatcher, [int]) == [0]


def test_abandoning_frees_stuck_workers(dispatcher):
    with ThreadPoolExecutor() as threads, dispatcher.share() as share:
        job = threads.submit(share.map, [FOR_EVER] * 5, math.inf)
        eventually(lambda: share.in_flight == 2)
        share.abandon()
        with pytest.raises(Abandoned):
            job.result()
    assert run(dispatcher, [int]) == [0]


class ByHand:
    """An engine of one worker, whose tasks end when the test says."""

    workers = capacity = 1
    compile_seconds = 0.0

    def __init__(self):
        self.started = SimpleQueue()

    def submit(self, task):
        self.started.put((task, future := Future()))
        return future

    def end_one(self):
        task, future = self.started.get(timeout=60)
        future.set_result(task)
        return task


def test_a_new_job_keeps_the_worker_through_its_rounds():
    engine = ByHand()
    dispatcher = Dispatcher(engine)
    with ThreadPoolExecutor() as threads:
        threads.submit(run, dispatcher, ["long"] * 3)
        eventually(lambda: not engine.started.empty())
        with dispatcher.share(head_start=100) as share:
            small = threads.submit(lambda: [share.map(["small"], math.inf) for _ in range(3)])
            eventually(lambda: share.has_work)
            order = [engine.end_one() for _ in range(4)]
            small.result()
        order += [engine.end_one() for _ in range(2)]
    assert order == ["long", "small", "small", "small", "long", "long"]


def test_waiting_for_a_worker_does_not_count_against_a_deadline():
    engine = ByHand()
    dispatcher = Dispatcher(engine)
    with ThreadPoolExecutor() as threads:
        threads.submit(run, dispatcher, ["long"])
        eventually(lambda: not engine.started.empty())
        waiter = threads.submit(run, dispatcher, ["small"], time.monotonic() + 0.5)
        time.sleep(0.7)
        assert [engine.end_one(), engine.end_one()] == ["long", "small"]
        assert waiter.result() == ["small"]


def test_owners_get_equal_time_however_many_jobs_they_have(monkeypatch):
    now = [1.0]
    monkeypatch.setattr("stopwise_service.engines.dispatcher.time", SimpleNamespace(monotonic=lambda: now[0]))
    engine = ByHand()
    dispatcher = Dispatcher(engine)
    with ThreadPoolExecutor(6) as threads, ExitStack() as joined:
        for owner in ["many"] * 5 + ["one"]:
            share = joined.enter_context(dispatcher.share(owner))
            joined.callback(share.abandon)
            threads.submit(share.map, [owner] * 100, math.inf)
            eventually(lambda share=share: share.has_work)
        served = Counter()
        for _ in range(60):
            now[0] += 0.25
            served[engine.end_one()] += 1
    assert abs(served["many"] - served["one"]) <= 2


def test_one_owners_large_requests_leave_a_worker_to_the_others():
    engine = ByHand()
    engine.workers = engine.capacity = 2
    dispatcher = Dispatcher(engine, many_owners=True)
    with ThreadPoolExecutor() as threads, dispatcher.share("heavy", request_size=400_000) as share:
        threads.submit(share.map, ["slow"] * 2, math.inf)
        eventually(lambda: share.in_flight)
        threads.submit(run, dispatcher, ["small"])
        eventually(lambda: engine.started.qsize() == 2)
        assert [engine.end_one() for _ in range(3)] == ["slow", "small", "slow"]
