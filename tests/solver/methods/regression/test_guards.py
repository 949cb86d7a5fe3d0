"""Each allowance that keeps the regression's intervals honest, on samples whose true mean is known."""

import numpy as np
import pytest

from stopwise import Request
from stopwise.methods.regression.driver import intervals
from stopwise.methods.regression.driver.intervals import Bound
from stopwise.methods.regression.driver.replicates import certified
from stopwise.methods.regression.driver.setup import Setup, Today
from stopwise.methods.regression.pilot.unseen import Unseen
from stopwise.problem.deal import Deal
from stopwise.simulation.paths import Sampling
from tests.solver.deals import black_scholes, vanilla

DEAL = Deal.of(Request(model=black_scholes(), contract=vanilla()))


def interval(samples, earlier=0, **known):
    setup = Setup(Today(0.0, -np.inf, None), Sampling.plain(1), **known)
    return certified(DEAL, setup, np.column_stack([samples, samples]), earlier, 0.0, 1.0)


def test_skewed_replicates_are_covered_only_with_the_allowance_for_skew(monkeypatch):
    samples = np.random.default_rng(0).lognormal(size=(2000, 32))

    def coverage():
        return np.mean([-end.below <= np.exp(0.5) - end.value <= end.above for end in map(Bound.of, samples)])

    assert coverage() > 0.925
    monkeypatch.setattr(intervals, "_SKEW_UNDERSTATED", 0.0)
    assert coverage() < 0.9


def test_a_quiet_round_does_not_shrink_the_spread_that_the_last_one_showed():
    first = np.random.default_rng(0).standard_normal(32)
    both = interval(np.append(first, np.full(32, first.mean())), earlier=32)
    assert both.lower.std_error == pytest.approx(0.9 * first.std(ddof=1) / 8)


@pytest.mark.parametrize("known", [{"unseen": Unseen(corridor=100.0)}, {"magnitude": 100.0}], ids=["corridor", "level"])
def test_an_outcome_that_all_replicates_miss_is_covered_as_often_as_claimed(known):
    chance = 1 - 0.025 ** (1 / 64)  # the likeliest that 64 samples still all miss one time in forty
    assert interval(np.zeros(64), **known).high >= 100 * chance
