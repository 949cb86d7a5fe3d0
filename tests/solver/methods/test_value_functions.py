"""A method's value function and policy, read at states that it did not choose."""

import pickle

import numpy as np
import pytest

from stopwise import Request
from stopwise.methods.grid.outputs.values import GridValues
from stopwise.methods.regression.values import RegressionValues
from stopwise.problem.deal import Deal
from stopwise.problem.observed import observed
from tests import references
from tests.solver.deals import black_scholes, european, on, vanilla

SPOTS = np.array([60.0, 85, 100, 130])


@pytest.fixture(params=[GridValues, RegressionValues.fitted], ids=["grid", "regression"])
def values_of(request):
    def values(contract, dates):
        deal = Deal.of(Request(model=black_scholes(), contract=contract))
        return request.param(observed(deal, dates=dates), 3)

    return values


def test_a_european_is_worth_its_formula_on_a_later_date(values_of):
    found = values_of(vanilla("put", 100, european()), (0.3,)).continuation(0.3, SPOTS[None, :, None])
    assert found[:, 0] == pytest.approx(
        [references.black_scholes("put", x, 100, 0.2, 0.05, 0.7) for x in SPOTS], abs=2e-3
    )


def test_the_policy_stops_where_the_payoff_beats_the_european_that_is_left(values_of):
    spots = np.linspace(70, 110, 41)
    own, opposing = values_of(vanilla("put", 100, on(0.5, 1)), (0.2,)).stops(0.5, spots[None, :, None])
    left = np.array([references.black_scholes("put", spot, 100, 0.2, 0.05, 0.5) for spot in spots])
    assert (own[:, 0] == (100 - spots > left)).all()
    assert own.any()
    assert not opposing.any()


def test_fitted_values_travel_and_give_todays_price():
    deal = observed(Deal.of(Request(model=black_scholes(), contract=vanilla("put", 100, european()))), dates=(0, 0.5))
    values = pickle.loads(pickle.dumps(RegressionValues.fitted(deal, 2)))
    found = values.continuation(0, np.full((1, 1, 1), 100.0))
    assert found[0, 0] == pytest.approx(references.black_scholes("put", 100, 100, 0.2, 0.05, 1), abs=2e-3)
