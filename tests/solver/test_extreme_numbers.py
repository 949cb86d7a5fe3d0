"""Absurd numbers give a result or an `InvalidRequest`, and never another exception."""

from contextlib import suppress

import pytest

import stopwise
from tests.solver.deals import american, black_scholes, vanilla
from tests.solver.extreme_numbers import DEALS, GAS, STORE, extreme, ordinary

PUT = {"model": black_scholes(), "contract": vanilla(exercise=american())}


@pytest.mark.parametrize("deal", DEALS, ids=lambda deal: f"{deal[0]['type']}-{deal[1]['type']}")
def test_the_requests_that_are_made_absurd_are_valid(deal):
    stopwise.check(ordinary(deal))


@pytest.mark.parametrize("seed", range(4 * len(DEALS)))
def test_an_absurd_number_is_priced_or_refused(seed):
    with suppress(stopwise.InvalidRequest):
        result = stopwise.price(extreme(seed))
        assert result.interval.low <= result.price <= result.interval.high


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"model": black_scholes(5e-324)}, "/model: A spot of .* is too small"),
        ({"model": black_scholes(5e-324), "contract": vanilla(strike=5e-324)}, "too small for floating point"),
        ({"solver": {"tolerance": 1e-200}}, "/solver/tolerance"),
        ({"solver": {"relative_tolerance": 1e-200}}, "/solver/relative_tolerance"),
        ({"model": GAS, "contract": STORE | {"withdrawal": 1e-8}}, "A volume of 1e-08 is too small"),
    ],
)
def test_a_number_that_is_too_small_is_named(changes, cause):
    with pytest.raises(stopwise.InvalidRequest, match=cause):
        stopwise.price(PUT | changes)
