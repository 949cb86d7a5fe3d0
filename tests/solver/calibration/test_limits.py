"""Calibrations in short tasks, out of time, and on numbers at the edge of floating point."""

import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import stopwise
from stopwise.executor import run
from stopwise.spec.errors import numerical_failures

HULL_WHITE = {
    "model": {"type": "hull_white", "rate": 0.03},
    "swaptions": [
        {"expiry": 1, "schedule": [1, 2, 3], "normal_volatility": 0.01, "strike": 0.031},
        {"expiry": 1, "schedule": [1, 2], "normal_volatility": 0.0101},
        {"expiry": 2, "schedule": [2, 3], "normal_volatility": 0.01},
    ],
}
HESTON = {
    "model": {"type": "heston", "spot": 100, "rate": 0.03},
    "surface": {
        "times": [0.5, 2],
        "moneyness": [0.9, 1, 1.1],
        "values": [[0.212, 0.168, 0.132], [0.206, 0.185, 0.167]],
    },
}


class Rationed:
    """An executor whose time is up after so many rounds."""

    def __init__(self, rounds=math.inf):
        self.left, self.widest = rounds, 0

    def map(self, tasks, deadline):
        self.left, self.widest = self.left - 1, max(self.widest, len(tasks))
        return [run(task) for task in tasks if self.left >= 0]


@pytest.mark.parametrize("request_", [HULL_WHITE, HESTON])
def test_out_of_time_it_gives_the_best_model_so_far_and_says_so(request_):
    whole, early = stopwise.calibrate(request_), stopwise.calibrate(request_, Rationed(6))
    assert (whole.converged, early.converged) == (True, False)
    assert "max_seconds" in early.warnings[0]
    assert early.root_mean_square_error > whole.root_mean_square_error
    held = request_ | {
        "model": early.model.model_dump(exclude={"volatility", "swaptions", "dividends"}, exclude_unset=True)
    }
    assert stopwise.calibrate(held | {"fit": True}).quotes == early.quotes
    with pytest.raises(stopwise.InvalidRequest, match=r"/solver/max_seconds: .* before there was any model"):
        stopwise.calibrate(request_, Rationed(2))


def test_a_large_surface_is_shared_out_and_fitted_as_one():
    moneyness = [0.9 + step / 2000 for step in range(400)]
    surface = {"times": [0.5, 1, 2], "moneyness": moneyness, "values": [[0.2] * 400] * 3}
    model = HESTON["model"] | {"kappa": 1, "vol_of_vol": 0, "rho": 0}
    result = stopwise.calibrate({"model": model, "surface": surface}, executor := Rationed())
    assert executor.widest > 1
    assert (result.model.v0, result.model.theta) == pytest.approx((0.04, 0.04), rel=1e-5)  # it is Black-Scholes


@pytest.mark.parametrize(
    ("request_", "pointer"),
    [(HESTON, "/surface/values/1/2"), (HULL_WHITE, "/swaptions/2/normal_volatility")],
)
def test_a_quote_too_small_to_price_is_named(request_, pointer):
    with pytest.raises(stopwise.InvalidRequest, match=f"{pointer}: This .* too (low|small)"):
        stopwise.calibrate(replaced(request_, pointer.split("/")[1:], 1e-300))


def replaced(part, path, number):
    if not path:
        return number
    copy, key = part.copy(), int(path[0]) if isinstance(part, list) else path[0]
    copy[key] = replaced(part[key], path[1:], number)
    return copy


def numbers(part, path=()):
    if isinstance(part, dict | list):
        for key, each in part.items() if isinstance(part, dict) else enumerate(part):
            yield from numbers(each, (*path, key))
    elif not isinstance(part, str):
        yield path


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.sampled_from([(each, path) for each in (HULL_WHITE, HESTON) for path in numbers(each)]),
    st.sampled_from([5e-324, 1e-300, 1e-160, 1e-20, 1e-8, 0.2, 5, 999, 1e15]),
)
def test_any_extreme_number_gives_finite_figures_or_a_refusal(place, number):
    try:
        result = stopwise.calibrate(replaced(*place, number))
    except stopwise.InvalidRequest:
        return
    json.dumps(result.model_dump(), allow_nan=False)


def test_only_arithmetic_is_blamed_on_the_input():
    with pytest.raises(stopwise.InvalidRequest, match="math domain error"), numerical_failures():
        math.log(0)
    with pytest.raises(KeyError), numerical_failures():
        {}["a fault of ours"]
