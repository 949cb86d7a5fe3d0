"""The first seeds of the differential test, and its own references and verdicts."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binom

import stopwise
from benchmarks.differential import laws, markets, payoffs, trials
from benchmarks.differential.checks import FALSE
from benchmarks.differential.exact import exact
from benchmarks.differential.induction import induction
from benchmarks.differential.report import line
from benchmarks.differential.simulation import simulate
from stopwise.pricing import warm_up
from tests import references
from tests.solver.deals import american, black_scholes, european, heston, vanilla

SEEDS, POSITIVE = range(64), "discounted_positive"


@pytest.fixture(scope="module")
def found():
    warm_up()
    return [trials.trial(seed) for seed in SEEDS]


def test_no_result_is_false(found):
    assert [line(each) for each in found if each.is_false] == []


def test_prices_miss_no_more_often_than_they_claim(found):
    misses = [check.miss > 1 for each in found for check in each.checks[:1]]
    assert sum(misses) <= binom.isf(1e-4, len(misses), 0.05)


@pytest.mark.parametrize(
    ("seed", "greek"),
    [
        pytest.param(2212, "gamma", id="beside a barrier, no sample straddles the strike"),
        pytest.param(21305, "gamma", id="the only kink lies beyond a rare jump"),
        pytest.param(30383, "theta", id="the drift outweighs the volatility"),
    ],
)
def test_a_greek_whose_samples_agree_on_a_wrong_value_allows_for_it(seed, greek):
    family, case = trials.draw(seed)
    asked = {"solver": case.request["solver"] | {"max_seconds": 10}, "greeks": {"only": [greek]}}
    found = trials.judged(seed, family, replace(case, request=case.request | asked))
    assert any(greek in check.what for check in found.checks)
    assert not found.is_false


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(100671, id="a rebate's discount is convex in the time of the hit"),
        pytest.param(102184, id="a wide law has most of its paths within the kernel"),
        pytest.param(102422, id="an exposure turns back from one grid to the next"),
        pytest.param(102514, id="the exercise boundary lies on a narrow ramp"),
        pytest.param(103987, id="three grids of a narrow butterfly agree by luck"),
        pytest.param(109364, id="the Greeks' own paths miss the price"),
        pytest.param(111665, id="noise hides the bump's bias"),
        pytest.param(101995, id="two of the reference's boundaries share a panel"),
    ],
)
def test_an_error_that_refining_does_not_show_is_small(seed):
    family, case = trials.draw(seed)
    patient = {"solver": case.request["solver"] | {"max_seconds": 3}}
    found = trials.judged(seed, family, replace(case, request=case.request | patient))
    assert found.checks
    assert not found.is_false


def judged_call(method):
    """On a share that pays nothing, so an American is worth the European, and its value is a martingale."""
    market, payoff = markets.Market(black_scholes(), 1, laws.Shares), payoffs.call(100)

    def value(law):
        return payoff.value(law, 1)[0]

    contract = vanilla("call", 100, american() if method == "boundary" else european())
    case = exact(market, contract, value, 100, 1, exposure=({"dates": [0.5]}, lambda law, _: {POSITIVE: value(law)}))
    asked = {"solver": {"method": method, "relative_tolerance": 0.01}, "outputs": list(case.outputs)}
    return trials.judged(0, "call", replace(case, request=case.request | asked))


@pytest.mark.parametrize("method", FALSE)
def test_every_method_has_its_price_its_greeks_and_its_exposure_checked(method):
    found = judged_call(method)
    assert found.method == method
    assert {"price", "greeks.vega.0", f"exposure.dates.0.{POSITIVE}"} <= {check.what for check in found.checks}
    assert not found.is_false


def test_a_wrong_price_and_an_exception_are_both_false(monkeypatch):
    price = stopwise.price
    monkeypatch.setattr(stopwise, "price", lambda request, _: price(request | {"model": black_scholes(101)}))
    assert judged_call("grid").is_false
    monkeypatch.setattr(stopwise, "price", lambda *_: 1 / 0)
    assert "ZeroDivisionError" in judged_call("grid").crash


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
