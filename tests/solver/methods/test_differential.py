"""The first seeds of the differential test, and its own references and verdicts."""

import numpy as np
import pytest
from scipy.stats import binom

import stopwise
from benchmarks.differential import laws, markets, payoffs, trials
from benchmarks.differential.checks import FALSE
from benchmarks.differential.induction import induction
from benchmarks.differential.report import line
from benchmarks.differential.simulation import simulate
from stopwise.pricing import warm_up
from tests import references
from tests.solver.deals import heston

SEEDS = range(64)


@pytest.fixture(scope="module")
def found():
    warm_up()
    return [trials.trial(seed) for seed in SEEDS]


def test_no_result_is_false(found):
    assert [line(each) for each in found if each.is_false] == []


@pytest.mark.parametrize("method", FALSE)
def test_every_method_is_checked_and_its_prices_miss_no_more_often_than_they_claim(found, method):
    misses = [check.miss > 1 for each in found if each.method == method for check in each.checks[:1]]
    assert misses
    assert sum(misses) <= binom.isf(1e-4, len(misses), 0.05)


@pytest.mark.parametrize("part", ["greeks", "exposure"])
def test_outputs_are_checked(found, part):
    assert {each.method for each in found for check in each.checks if part in check.what} >= {"grid", "regression"}


def test_a_wrong_price_and_an_exception_are_both_false(monkeypatch):
    seed, price = next(seed for seed in range(1000) if trials.draw(seed)[0] == "americans"), stopwise.price

    def too_high(*given):
        result = price(*given)
        interval, shift = result.interval, 3 * result.interval.half_width + 1e-3 * max(result.price, 1)
        moved = interval.model_copy(update={"low": interval.high + shift, "high": interval.high + 1.1 * shift})
        return result.model_copy(update={"interval": moved})

    monkeypatch.setattr(stopwise, "price", too_high)
    assert trials.trial(seed).is_false
    monkeypatch.setattr(stopwise, "price", lambda *_: 1 / 0)
    assert "ZeroDivisionError" in trials.trial(seed).crash


@pytest.mark.parametrize("draw", [markets.share, markets.reverting, markets.commodity, markets.short_rates])
def test_the_three_references_agree_on_a_european(draw):
    """Induction and simulation stop on the way, which the closed form does not."""
    rng = np.random.default_rng(2)
    market = draw(rng)
    law, times = market.law(market.model), [market.years / 3, market.years]
    payoff = payoffs.put(float(law.level(law.marginal(market.years)[1][0])))
    closed = payoff.value(law, market.years)[0]

    def on_date(time, x, held):
        return held + payoff(law.level(x)) * (time == market.years), 0 * held

    script = {"events": [{"at": times[:1], "pay": "0"}, {"at": times[1:], "pay": payoff.written(market)}]}
    mean, half_width = simulate(market.model, script, 2**10)
    assert induction(law, times, 1, payoff.levels, on_date)[0] == pytest.approx(closed, rel=1e-9)
    assert abs(mean - closed) < 3 * half_width < 0.01 * closed


def test_the_reference_under_heston_is_quantlibs():
    model = heston(vol_of_vol=0.9)
    ours = payoffs.put(90).value(laws.Heston(model), 1)[0]
    assert ours == pytest.approx(references.heston_european("put", 90, 365, model), rel=1e-8)
