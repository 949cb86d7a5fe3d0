"""Contracts with nothing to decide, priced by whole paths with no fit."""

import numpy as np
import pytest

from tests import barriers, notes, surfaces
from tests.solver.deals import assert_holds, black_scholes, certain, european, price, script

SKEW = surfaces.Displaced(shift=20, volatility=0.2, rate=0.03)
NOTE = {"type": "callable_note", "coupon": 0.02, "coupon_dates": {"end": 1, "count": 4}, "knock_in_barrier": 0.75}
WEEKLY = NOTE | {"coupon_barrier": 0.8, "memory": True, "knock_in_dates": {"end": 1, "count": 48}}
CONTINUOUS = NOTE | {"coupon": 0, "continuous_knock_in": True}


def skewed(**more):
    return SKEW.model((0.25, 1), spot=[100] * 3, **more)


def test_an_autocall_under_skew():
    note = WEEKLY | {"autocall": {"dates": [0.25, 0.5, 0.75], "barrier": [1, 0.95, 0.9]}}
    plain = black_scholes([100] * 3, SKEW.volatility, SKEW.rate, dividend_yield=SKEW.rate, correlation=0.4)
    truth, error = notes.worst_of(plain, note, points=2**12, displacement=0.2)
    found = certain(skewed(correlation=0.4), note, tolerance=0.3)
    assert_holds(found, truth, 3 * error)
    assert found.diagnostics.fits == 0
    assert found.diagnostics.valuation_paths >= 8192


def test_a_continuous_knock_in_under_skew():
    truth = 100 * np.exp(-SKEW.rate) * (1 - notes.knock_in_put(3, SKEW.volatility, 0.2, 0.75, 1))
    found = certain(skewed(), CONTINUOUS, tolerance=0.25)
    assert_holds(found, truth)
    assert found.diagnostics.fits == 0
    assert found.error_budget.discretisation > 0


@pytest.mark.parametrize("hit", [{"stop": True}, {"set": {"missed": "0"}}])
def test_one_uniform_serves_all_legs_as_their_chances_do(hit):
    watch = {"when": f"min(S) <= {100 * float(np.exp(-0.2))!r}", **hit}
    contract = script("100 * missed", european(), state={"missed": 1}, barriers=[watch])
    found = certain(black_scholes([100, 100], 0.2, 0.02, correlation=0.95), contract, tolerance=1.5)
    assert_holds(found, 100 * np.exp(-0.02) * barriers.chance_that_both_stay_above(1, 0.95))
    assert found.diagnostics.fits == 0


def test_an_option_whose_tolerance_is_tight_beside_its_noise_is_fitted():
    found = price(skewed(correlation=0.4), script("max(100 - mean(S), 0)", european()), tolerance=0.004)
    assert found.converged
    assert found.diagnostics.fits


def test_the_exercise_report_needs_no_fit_and_changes_no_price():
    note = WEEKLY | {"autocall": {"dates": [0.25, 0.5, 0.75], "barrier": 1}}
    found = price(skewed(correlation=0.4), note, ["exercise"], tolerance=1)
    assert found.price == price(skewed(correlation=0.4), note, tolerance=1).price
    assert found.diagnostics.fits == 0
    assert 0.25 < found.exercise.expected_life < 1
