"""What Windows and macOS lack, as far as Linux can show it."""

import os
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import stopwise
from stopwise.books import BookOptions
from stopwise_service.cli.price_local import LocalPricer
from stopwise_service.engines import pool
from stopwise_service.engines.dispatcher import Dispatcher
from tests.servers import eventually
from tests.service.samples import PUT

CHECKOUT = Path(__file__).parents[2]


def test_spawned_workers_give_the_same_bits(monkeypatch):
    monkeypatch.setattr(pool, "START_METHOD", "spawn")
    monkeypatch.setattr(os, "environ", os.environ.copy())
    request = PUT | {"solver": {"method": "regression", "tolerance": 0.05}}
    with pool.Pool(1) as workers, Dispatcher(workers).share() as share:
        eventually(lambda: workers.workers)
        assert stopwise.price(request, share).interval == stopwise.price(request).interval


def test_the_service_is_imported_with_no_way_to_fork():
    program = """
import multiprocessing.context, sys
for method in ("fork", "forkserver"):
    del multiprocessing.context._concrete_contexts[method]
sys.modules["multiprocessing.forkserver"] = None
import stopwise_service.cli.price_local, stopwise_service.engines.pool, stopwise_service.server
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_book_is_priced_between_two_ticks_of_a_coarse_clock(monkeypatch):
    monkeypatch.setattr(time, "monotonic", lambda: 1000.0)
    items = []
    LocalPricer(1, ExitStack()).price_book([PUT] * 4, BookOptions(), lambda some, _: items.extend(some))
    assert [item.status for item in items] == ["succeeded"] * 4


def test_the_sources_hold_no_symbolic_link():
    sources = [
        path for folder in ("solver", "service", "client", "examples") for path in (CHECKOUT / folder).rglob("*")
    ]
    assert [path for path in sources if path.is_symlink()] == []
