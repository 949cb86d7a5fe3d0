"""A spike in the carry that is shorter than a time step, under local volatility."""

import numpy as np
import pytest

from tests.solver.deals import assert_holds, price


@pytest.mark.parametrize("drop", [0.1, 0.4])
def test_a_forward_sees_a_days_spike_in_the_yield(drop):
    times = [0.52, 0.523, 1]
    paid = {"times": times, "values": [0, drop / times[1], drop]}
    surface = {"times": [1], "forward_moneyness": [0.8, 1, 1.25], "values": [[0.32, 0.3, 0.29]]}
    model = {"type": "local_volatility", "spot": 100, "rate": 0, "dividend_yield": paid, "volatility": surface}
    result = price(model, {"type": "script", "events": [{"at": [1], "pay": "S - 60"}]}, method="grid")
    assert_holds(result, 100 * np.exp(-drop) - 60)
