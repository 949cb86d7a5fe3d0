"""A method's value function and policy, read at states that it did not choose."""

import numpy as np
import pytest

from stopwise import Request
from stopwise.methods.grid.outputs.values import GridValues
from stopwise.problem.deal import Deal
from stopwise.problem.observed import observed
from tests import references
from tests.solver.deals import black_scholes, european, on, vanilla

SPOTS = np.array([60.0, 85, 100, 130])


def values_of(contract, dates):
    deal = Deal.of(Request(model=black_scholes(), contract=contract))
    return GridValues(observed(deal, dates=dates), 3)


def test_a_european_is_worth_its_formula_on_a_later_date():
    found = values_of(vanilla("put", 100, european()), (0.3,)).continuation(0.3, SPOTS[None, :, None])
    assert found[:, 0] == pytest.approx(
        [references.black_scholes("put", x, 100, 0.2, 0.05, 0.7) for x in SPOTS], abs=2e-3
    )


def test_the_policy_stops_where_the_payoff_beats_the_european_that_is_left():
    spots = np.linspace(70, 110, 41)
    own, opposing = values_of(vanilla("put", 100, on(0.5, 1)), (0.2,)).stops(0.5, spots[None, :, None])
    left = np.array([references.black_scholes("put", spot, 100, 0.2, 0.05, 0.5) for spot in spots])
    assert (own[:, 0] == (100 - spots > left)).all()
    assert own.any()
    assert not opposing.any()
