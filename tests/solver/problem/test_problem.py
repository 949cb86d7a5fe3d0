"""Shifts, pillars and the weights of a step."""

import pickle
import time
from dataclasses import dataclass

import numpy as np
import pytest

import stopwise
from stopwise.executor import InProcess
from stopwise.market.shifts import Shift
from stopwise.methods.choice import narrowest
from stopwise.methods.job import Job
from stopwise.problem.deal import Deal
from stopwise.problem.step import Move
from stopwise.problem.timeline import instants
from stopwise.simulation.paths import Walk
from tests import references
from tests.solver.deals import american, assert_holds, black_scholes, certain, european, script, vanilla


def deal(model, contract):
    return Deal.of(stopwise.Request(model=model, contract=contract))


def volatility_curve(times, forward_variances):
    totals = np.cumsum(np.diff(times, prepend=0) * forward_variances)
    return {"times": list(times), "values": np.sqrt(totals / times).tolist()}


def test_a_shifted_deal_keeps_its_terms_as_struck_even_in_a_worker():
    struck = deal(black_scholes([100, 50]), script("S[1] / S0[1]", european(0)))
    shifted = struck.shifted(Shift(struck.model.risk_factors()[1], 0.1, relative=True))
    assert shifted.script is struck.script
    assert shifted.model.start == pytest.approx([100, 55])
    assert shifted.request is struck.request
    in_a_worker = pickle.loads(pickle.dumps(shifted))
    assert narrowest(Job(in_a_worker, InProcess(), None, time.monotonic()))[1].price.centre == pytest.approx(1.1)


def test_a_bucket_moves_one_pillar_of_one_asset():
    curve = {"times": [1, 2], "values": [0.2, 0.25]}
    both = deal(black_scholes([100, 50], curve), script("S[0]"))
    _, bucket = [factor for factor in both.model.risk_factors() if factor.greek == "vega"][1].buckets()
    assert (bucket.greek, bucket.label, bucket.level, bucket.pillar) == (
        "vega_buckets",
        "volatility[1] at 2.0",
        0.25,
        2,
    )
    first, second = both.shifted(Shift(bucket, 0.25)).inputs.volatility
    assert (first.values, second.values) == ([0.2, 0.25], [0.2, 0.5])


def test_pillars_are_on_the_timeline_only_where_exercise_is_continuous():
    model = black_scholes(rate={"times": [0.2, 0.4, 0.7, 0.9], "values": [0.01, 0.02, 0.03, 0.04]})
    assert [instant.time for instant in instants(deal(model, vanilla(exercise=american(start=0.3))))] == [
        0,
        0.3,
        0.4,
        0.7,
        1,
    ]
    assert [instant.time for instant in instants(deal(model, vanilla(exercise=european())))] == [0, 1]


def test_of_thousands_of_pillars_the_spikes_are_kept():
    days = np.arange(1, 3651) / 365
    variances = 0.04 + 0.004 * np.random.default_rng(0).random(len(days))
    variances[90::91] = 1.0
    kept = deal(black_scholes(100, volatility_curve(days, variances)), vanilla(exercise=american(10))).pillar_times
    assert {*days[89::91], *days[90::91]} <= set(kept)
    assert len(kept) < 100


def test_an_american_put_sees_an_earnings_day():
    """With variance on one day alone, the put is exercised at the end of that day, or never."""
    days, variance = np.array([100, 101, 365]) / 365, 0.01
    model = black_scholes(100, volatility_curve(days, [0, 365 * variance, 0]), 0.03)
    truth = references.black_scholes("put", 100, 100, (variance / days[1]) ** 0.5, 0.03, days[1])
    assert_holds(certain(model, vanilla(exercise=american()), tolerance=0.01), truth, 1e-3)


def test_a_path_that_survives_in_part_goes_on_with_that_part():
    @dataclass
    class Barrier:
        legs = ()

        def advance(self, state, shocks):
            return Move(state, 2.0, 0.9, 0.5, np.array([[1.0], [0.25], [0.0]]))

    walk = Walk(np.ones((1, 3, 1)), None, np.random.default_rng(0))
    first, second = walk.advance(Barrier()), walk.advance(Barrier())
    assert first.alive.tolist() == [1, 1, 0]
    assert second.flows[:2] == pytest.approx([2 * 0.45, 2 * 0.45 * 0.25])
