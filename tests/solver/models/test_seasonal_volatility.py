"""A forward curve whose factors' volatilities change with the seasons, against Black's formula."""

from math import exp

import numpy as np
import pytest
from scipy.integrate import quad

from tests import references
from tests.inventories import forward_curve, on_date, swing
from tests.solver.deals import american, assert_holds, certain, european, price, vanilla

ENDS, SEASONS = [0.3, 0.55, 0.8], [0.4, 1.5, 0.2]
METHODS = pytest.mark.parametrize("method", ["grid", "regression"])


def model(seasons=SEASONS, slow=0.0, ends=ENDS):
    factors = {"reversion": 5, "volatility": {"times": ends, "values": list(seasons)}}
    two = {"reversion": [5, 0.3], "volatility": [factors["volatility"], slow], "correlation": -0.4}
    return forward_curve([30, 36], every=0.5, **(two if slow else factors))


def call(time, seasons=SEASONS, slow=0.0):
    """Struck at 34. The variance of ln S is a quadrature of the factors' own equations."""

    def accrual(moment):
        fast = seasons[min(np.searchsorted(ENDS, moment), 2)] * exp(-5 * (time - moment))
        other = slow * exp(-0.3 * (time - moment))
        return fast**2 + other**2 - 0.8 * fast * other

    variance = quad(accrual, 0, time, points=[end for end in ENDS if end < time] or None)[0]
    forward = on_date(model()["forwards"], time)
    return references.black_scholes("call", forward * exp(-0.04 * time), 34, (variance / time) ** 0.5, 0.04, time)


@METHODS
@pytest.mark.parametrize(("slow", "dates"), [(0.3, [0.2, 0.5, 0.6, 1.0]), (0.0, (np.arange(1, 21) / 20).tolist())])
def test_with_no_total_a_swing_is_a_strip_of_blacks_calls(method, slow, dates):
    """Seasons change between the uneven dates, and on the even ones, whose periods are otherwise all alike."""
    result = certain(model(slow=slow), swing(dates, total=(0, len(dates))), method=method, relative_tolerance=3e-3)
    assert_holds(result, sum(call(time, slow=slow) for time in dates))


@METHODS
def test_vega_and_its_buckets(method):
    greeks = price(model(), vanilla("call", 34, european(0.7)), ["greeks"], method=method).greeks
    bumps = 1e-4 * np.vstack([np.ones(3), np.eye(3)])
    truths = [(call(0.7, SEASONS + bump) - call(0.7, SEASONS - bump)) / 2e-4 for bump in bumps]
    for found, truth in zip([*greeks.vega, *greeks.vega_buckets], truths, strict=True):
        assert found.value == pytest.approx(truth, abs=4 * found.std_error + 1e-4)


def test_the_methods_agree_on_an_american_whose_wild_season_is_short_and_early():
    wild, put = model([0.05, 3.0, 0.05], ends=[0.1, 0.12, 1]), vanilla("put", 28, american())
    grid, regression = price(wild, put, method="grid"), certain(wild, put, relative_tolerance=0.03)
    assert grid.price > 3
    assert_holds(regression, grid.price, grid.interval.half_width)
