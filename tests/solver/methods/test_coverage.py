"""Single prices are checked at 99.99%, which an interval half as wide would pass too. These check the width itself."""

import numpy as np
import pytest
from scipy.stats import binom

from benchmarks.coverage import Settings, score
from stopwise.methods.choice import METHODS
from tests import references
from tests.solver.deals import MAX_CALL, MAX_CALL_VALUE, bermudan, black_scholes, european, price, times, vanilla

CONFIDENCE, SEEDS = 0.8, 100
FEWEST_HELD = binom.ppf(1e-4, SEEDS, CONFIDENCE)
"""An honest interval falls below this on one CPU in ten thousand. One half as wide holds the price 48 times in 100."""
CASES = {
    "european": (
        black_scholes(),
        vanilla(exercise=european()),
        references.black_scholes("put", 100, 100, 0.2, 0.05, 1),
    ),
    "bermudan": (
        black_scholes(),
        vanilla(exercise=bermudan(1, 4)),
        references.bermudan("put", 100, 100, 0.2, 0.05, times(1, 4), points=2**17),
    ),
    "max_call": (*MAX_CALL, MAX_CALL_VALUE),
}


@pytest.mark.parametrize("name", CASES)
def test_intervals_hold_the_price_as_often_as_they_claim(name):
    model, contract, truth = CASES[name]
    results = [
        price(model, contract, confidence=CONFIDENCE, relative_tolerance=0.01, seed=seed) for seed in range(SEEDS)
    ]
    held = sum(result.interval.low <= truth <= result.interval.high for result in results)
    # The duality gap could hide standard errors that are too small, so those are checked against the truth directly.
    excess = np.array([(result.lower_bound.value - truth) / result.lower_bound.std_error for result in results])
    assert held >= FEWEST_HELD
    assert np.sum(excess > 1.645) <= binom.isf(1e-4, SEEDS, 0.05)


@pytest.mark.parametrize("method", METHODS)
def test_every_methods_intervals_hold_the_prices_of_random_contracts(method):
    """Each takes what it can of four families whose references are quick. Odd seeds have a loose tolerance."""
    seeds = range(1, 13, 2) if method == "regression" else range(12)
    families = ["european", "american", "bermudan", "swaptions"]
    misses = np.concatenate([score(family, seeds, Settings(method)).misses for family in families])
    assert len(misses) >= 10
    assert np.sum(misses <= 1) >= binom.ppf(1e-4, len(misses), Settings.confidence)
    assert misses.max() < 3  # in half-widths, which is six standard errors
