"""Assets whose volatilities have different term structures: their covariance is ρ ∫σi σj, whatever the dates."""

import numpy as np
import pytest

from tests import references
from tests.solver.deals import american, assert_holds, black_scholes, certain, european, on, script

CURVE = {"times": [0.5, 1], "values": [0.05, 0.2]}
EXCHANGE = "max(S[0] - S[1], 0)"


def margrabe(early=0.05, correlation=0.9):
    late = np.sqrt((0.2**2 - early**2 * 0.5) / 0.5)
    variance = 2 * 0.2**2 - 2 * correlation * 0.2 * (early + late) / 2
    return references.black_scholes("call", 100, 100, np.sqrt(variance), 0, 1)


@pytest.mark.parametrize("method", ["grid", "regression"])
@pytest.mark.parametrize("exercise", [european(1), on(0.3, 1), american(1)])
def test_an_option_to_exchange_is_margrabes(method, exercise):
    model = black_scholes([100, 100], [0.2, CURVE], correlation=0.9)
    assert_holds(certain(model, script(EXCHANGE, exercise), method=method, tolerance=0.05), margrabe())


@pytest.mark.parametrize("method", ["grid", "regression"])
def test_a_pillar_before_the_expiry_has_a_vega(method):
    model = black_scholes([100, 100], [0.2, CURVE], correlation=0.9)
    bucket = certain(model, script(EXCHANGE, european(1)), outputs=["greeks"], method=method).greeks.vega_buckets[0]
    truth = (margrabe(0.05 + 1e-6) - margrabe(0.05 - 1e-6)) / 2e-6
    assert abs(bucket.value - truth) <= 4 * bucket.std_error <= 0.1 * abs(truth)


@pytest.mark.parametrize("method", ["grid", "regression"])
def test_surfaces_with_no_skew_have_the_same_covariance(method):
    def surface(values):
        return {"times": [0.5, 1], "moneyness": [0.9, 1, 1.1], "values": [[each] * 3 for each in values]}

    model = black_scholes([100, 100], [surface([0.2, 0.2]), surface(CURVE["values"])], correlation=0.9)
    result = certain(model | {"type": "local_volatility"}, script(EXCHANGE, european(1)), method=method, tolerance=0.05)
    assert_holds(result, margrabe(), error=0.005)


def test_the_curves_alone_can_drive_two_assets_apart():
    """At a correlation of 1, the grid's axis for the ratio has no width unless it sees the pillars too."""
    model = black_scholes([100, 100], [0.2, CURVE], correlation=1)
    result = certain(model, script(EXCHANGE, european(1)), method="grid", tolerance=0.05)
    assert_holds(result, margrabe(correlation=1), converged=None)
