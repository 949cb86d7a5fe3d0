"""A barrier that is watched on many dates, passed in one move."""

from dataclasses import replace

import numpy as np
import pytest

from stopwise.methods.regression.discrete import Problem
from stopwise.problem.deal import Deal
from stopwise.spec import Request, parse
from tests.solver.deals import assert_holds, black_scholes, certain, heston, merton, price

SURFACE = {"times": [0.2, 1], "strikes": [80, 100, 120], "values": [[0.26, 0.2, 0.18], [0.25, 0.21, 0.19]]}
TWO = black_scholes([100, 100], [0.2, 0.3], correlation=0.4)
SKEWED = TWO | {"type": "local_volatility", "volatility": SURFACE}
DATES = [day / 365 for day in range(1, 120) if day % 7 < 5]


def problem_of(model, event, opening=0):
    events = [{"at": DATES} | event, {"at": [0.4], "pay": "x + 1"}]
    contract = {"type": "script", "state": {"x": opening}, "events": events}
    return Problem.of(Deal.of(parse(Request, {"model": model, "contract": contract})))


def assert_same_as_leg_by_leg(problem):
    rng, start, stretches = np.random.default_rng(0), problem.starts(200, float), 0
    for step in problem.steps:
        for leg in (leg for leg in step.legs if leg.parts):
            normals = rng.standard_normal((step.model.drivers + leg.transition.extra, 200, 1))
            whole = replace(step, legs=(leg,)).advance(start, [leg.transition.shocks(normals)])
            by_part = zip(leg.parts, leg.transition.by_part(normals).swapaxes(0, 1), strict=True)
            apart = replace(step, legs=leg.parts).advance(start, [part.transition.shocks(z) for part, z in by_part])
            for mine, theirs in zip(whole, apart, strict=True):
                np.testing.assert_allclose(mine, theirs, rtol=1e-6)
            stretches += 1
    assert stretches


@pytest.mark.parametrize(
    "model", [TWO, SKEWED, SKEWED | {"dividends": [{"time": 0.25, "amount": 2}]}, heston(), merton(jump_intensity=3)]
)
def test_a_stretch_is_its_legs_under_every_model(model):
    problem = problem_of(model, {"set": {"x": "max(x, min(S / S0) <= 0.95)"}})
    assert_same_as_leg_by_leg(problem)
    assert_same_as_leg_by_leg(problem.walked)


@pytest.mark.parametrize(
    ("event", "opening"),
    [
        ({"set": {"x": "x or min(S) < 95 or 110 - S[1] <= 0"}}, 0),
        ({"set": {"x": "1 if not max(S) < 105 else x"}}, 0),
        ({"set": {"x": "x and -2 * S[0] < -190"}}, 1),
        ({"set": {"x": "min(x, min(S))"}}, 100),
        ({"stop_if": "S[0] > 105 or S[0] < 92"}, 0),
    ],
)
def test_records_in_any_spelling(event, opening):
    assert_same_as_leg_by_leg(problem_of(TWO, event, opening))


@pytest.mark.parametrize(
    "formula",
    ["x or max(S) < 95", "x or mean(S) < 95", "x + (min(S) < 95)", "x or min(S) < 95 + t", "x or 95 < S[0] < 96"],
)
def test_what_the_extremes_do_not_decide_is_taken_date_by_date(formula):
    assert not any(leg.parts for step in problem_of(TWO, {"set": {"x": formula}}).steps for leg in step.legs)


def test_an_autocall_with_a_daily_knock_in_agrees_with_the_grid():
    note = {
        "type": "callable_note",
        "coupon": 0.02,
        "coupon_dates": {"end": 1, "count": 4},
        "knock_in_barrier": 0.8,
        "knock_in_dates": {"end": 1, "count": 252},
        "autocall": {"dates": [0.25, 0.5, 0.75], "barrier": 1.05},
    }
    exact = price(black_scholes(), note, method="grid", tolerance=0.005)
    assert_holds(certain(black_scholes(), note, tolerance=0.08), exact.price, exact.interval.half_width)


@pytest.mark.parametrize(
    ("event", "opening", "paid"),
    [({"set": {"x": "x or S[0] <= 85 or S[0] >= 125"}}, 0, "10 * x"), ({"set": {"x": "max(x, S[0])"}}, 100, "x")],
)
def test_the_sweep_gives_an_extremes_slope_to_the_date_that_set_it(event, opening, paid):
    events = [{"at": {"end": 0.5, "count": 40}} | event, {"at": [0.5], "pay": paid}]
    contract = {"type": "script", "state": {"x": opening}, "events": events}
    # With one asset the regression would take differences, so it gets a second that nothing reads.
    found = price(TWO, contract, ["greeks"], relative_tolerance=0.01).greeks
    exact = price(black_scholes(), contract, ["greeks"], method="grid").greeks
    for name in ("delta", "gamma", "vega"):
        mine, theirs = getattr(found, name)[0], getattr(exact, name)[0]
        assert abs(mine.value - theirs.value) <= 4 * mine.std_error + theirs.std_error
    assert found.vega[0].std_error < 0.03 * abs(exact.vega[0].value)
