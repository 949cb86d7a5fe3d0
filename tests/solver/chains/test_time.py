"""A chain that has too little time for all its options. The clock is the tests' own: it ticks with each task."""

import time

import numpy as np
import pytest

import stopwise
from stopwise import executor
from stopwise.chains import pricing

VARIANCE = {"v0": 0.04, "kappa": 1.5, "theta": 0.05, "vol_of_vol": 0.5, "rho": -0.7}
HESTON = {"type": "heston", "spot": 100, "rate": 0.04, **VARIANCE}


def chain(monkeypatch, count, task_seconds, max_seconds):
    clock, run = [time.monotonic()], executor.run

    def ticking(task):
        found = run(task)
        clock[0] += task_seconds * (getattr(task, "func", task).__name__ != "_in_a_task")
        return found

    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    monkeypatch.setattr(executor, "run", ticking)
    monkeypatch.setattr(pricing, "price_by_expiry", lambda *_: None)
    options = {"right": "put", "strike": np.linspace(95, 105, count), "expiry": 0.5}
    solver = {"max_seconds": max_seconds, "tolerance": 0.05}
    return stopwise.price_chain({"model": HESTON, "options": options, "solver": solver})


@pytest.mark.parametrize(("task_seconds", "max_seconds"), [(0.1, 2), (1, 20)])
def test_a_long_chain_prices_as_many_as_a_short_one(monkeypatch, task_seconds, max_seconds):
    few, many = (chain(monkeypatch, count, task_seconds, max_seconds) for count in (8, 2000))
    assert few.converged == [True] * 8
    assert many.converged[:8] == [True] * 8
    assert set(many.error) == {None, f"max_seconds, {max_seconds}, left no time for this option"}


def test_an_option_that_has_time_enough_has_the_price_that_it_has_alone(monkeypatch):
    put = {"type": "vanilla", "right": "put", "strike": 95, "exercise": {"style": "american", "expiry": 0.5}}
    alone = stopwise.price({"model": HESTON, "contract": put, "solver": {"tolerance": 0.05}})
    assert chain(monkeypatch, 2000, 0.1, 1).price[0] == alone.price
