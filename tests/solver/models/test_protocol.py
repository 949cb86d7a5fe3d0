"""What every model owes the methods. A new model is tested here as soon as it has an example."""

import json
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

import stopwise
from stopwise.market.request_times import clock_of
from stopwise.market.shifts import Shift
from stopwise.models import MODELS, model_of
from stopwise.models.black_scholes import BlackScholes
from stopwise.models.capabilities import Exact, ForwardRates, Sampled, TimeStepped
from stopwise.models.protocol import Model, Moved, Transition
from tests.inventories import forward_curve
from tests.solver.deals import black_scholes, heston, hull_white, mean_reverting, merton, script

CURVE = {"times": [0.5, 1, 3], "values": [0.02, 0.03, 0.05]}
SKEW = {"times": [1, 2], "strikes": [80, 100, 120], "values": [[0.25, 0.2, 0.18], [0.24, 0.2, 0.185]]}
STATES = {"transition": [[0.7, 0.3, 0], [0.2, 0.5, 0.3], [0.01, 0.4, 0.59]], "values": [1, 2, 4], "initial": 0}
GIVEN = [
    black_scholes([100, 50], [0.4, {"times": [1, 2], "values": [0.2, 0.3]}], CURVE, correlation=0.5),
    black_scholes(volatility=SKEW) | {"type": "local_volatility"},
    heston(),
    merton(rate=CURVE),
    mean_reverting(),
    mean_reverting(volatility=0.5, log=True),
    hull_white([0.05, 0.8], [0.02, 0.03], correlation=-0.5, rate=CURVE),
    forward_curve(reversion=[3, 0.2], volatility=[0.6, 0.2], correlation=0.4, every=0.7),
    {"type": "markov_chain", **STATES, "step": 0.125, "rate": 0.05},
    {"type": "paths", "times": [0, 1, 2], "values": [[1, 2, 3], [1, 0.5, 1]], "rate": 0.05},
]
EXAMPLES = [json.loads(path.read_text()) for path in sorted(Path(__file__).parents[3].glob("examples/*.json"))]
OTHERS = {each["model"]["type"]: each for each in EXAMPLES if {"model", "contract"} <= each.keys()}
REQUESTS = [stopwise.Request(model=model, contract=script("1")) for model in GIVEN]
REQUESTS += [stopwise.Request(**each) for name, each in OTHERS.items() if all(name != m["type"] for m in GIVEN)]
YEARS, PATHS = 2.0, 40_000


def built(request):
    return model_of(request, request.model, clock_of(request))


def those(kind=Model, *more):
    chosen = [each for each in REQUESTS if all(isinstance(built(each), base) for base in (kind, *more))]
    return pytest.mark.parametrize("given", chosen, ids=lambda each: each.model.type)


def simulated(model, steps, seed):
    """The factors after `YEARS`, and each path's deflator."""
    rng, factors, deflator = np.random.default_rng(seed), np.tile(model.start[:, None, None], (1, PATHS, 1)), 1.0
    for start, end in pairwise(np.linspace(0, YEARS, steps + 1).tolist()):
        transition = model.transition(start, end, YEARS)
        moved = transition.apply(factors, transition.shocks(rng.standard_normal((model.drivers, PATHS, 1))))
        factors, deflator = moved.factors, deflator * moved.discount * moved.likelihood
    return factors[..., 0], np.ravel(deflator)


def disagreement(one, other):
    """The largest difference, in standard errors, between two samples' prices of digitals on each factor."""
    levels = np.quantile(other[0], [0.03, 0.25, 0.5, 0.75, 0.97], axis=1)[..., None]
    first, second = ((factors <= levels) * deflator for factors, deflator in (one, other))
    error = np.sqrt((first.var(-1) + second.var(-1)) / PATHS) + 1e-12
    return np.max(np.abs(first.mean(-1) - second.mean(-1)) / error)


def test_every_model_is_tested():
    assert {request.model.type for request in REQUESTS} == set(MODELS)


@those()
def test_a_model_is_exact_or_gives_its_scheme(given):
    model = built(given)
    assert isinstance(model, Exact) != isinstance(model, TimeStepped)
    assert (model.longest_step is None) == isinstance(model, Exact)


@those(Exact, Sampled)
def test_one_exact_step_has_the_law_of_many(given):
    assert disagreement(simulated(built(given), 1, 0), simulated(built(given), 16, 1)) < 5


@those(TimeStepped)
def test_a_scheme_cut_finer_has_the_law_of_shorter_steps(given):
    model = built(given)
    finer = model.cut_finer(4, model.drivers + 3)
    assert disagreement(simulated(finer, 8, 0), simulated(model, 32, 1)) < 5
    assert not np.allclose(simulated(finer, 1, 0)[0], simulated(model.cut_finer(1, finer.drivers), 1, 0)[0])


@those(Sampled)
def test_deflators_price_the_bond(given):
    model = built(given)
    _, deflator = simulated(model, 4, 0)
    assert deflator.mean() == pytest.approx(model.discount(0, YEARS), abs=5 * deflator.std() / PATHS**0.5 + 1e-12)


@those(Sampled)
def test_children_broadcast_against_their_parents_in_single_precision(given):
    model, rng = built(given), np.random.default_rng(0)
    parents = model.scatter(rng.standard_normal((model.drivers, 5, 1), np.float32), 1.0).astype(np.float32)
    transition = model.transition(0.5, 0.75, YEARS)
    moved = transition.apply(parents, transition.shocks(rng.standard_normal((model.drivers, 5, 7), np.float32)))
    assert (moved.factors.shape, moved.factors.dtype) == ((model.factors, 5, 7), np.float32)


@those(Sampled)
def test_each_risk_factor_shifts_itself_and_no_other(given):
    factors = built(given).risk_factors()
    assert len({factor.label for factor in factors}) == len(factors)
    assert "rho" in {factor.greek for factor in factors}
    for factor in factors:
        after = built(given.model_copy(update={"model": Shift(factor, 1e-3).applied(given.model)})).risk_factors()
        moves = [moved.level - each.level for moved, each in zip(after, factors, strict=True)]
        wanted = [1e-3 * (each == factor) for each in factors]
        if factor.greek == "rho" and isinstance(built(given), ForwardRates):  # the curve is its forwards
            wanted = [
                pytest.approx(1e-3, rel=0.05) if each.greek == "forward_deltas" else move
                for each, move in zip(factors, wanted, strict=True)
            ]
        assert moves == [pytest.approx(each, abs=1e-12) if isinstance(each, float) else each for each in wanted]


@those()
def test_the_rate_curve_is_among_the_curves(given):
    model = built(given)
    assert set(model.rate.pillars) <= set(model.pillars)


@dataclass(frozen=True)
class EulerStep(Transition):
    years: float

    def apply(self, factors, shocks):
        return Moved(factors * (1 + 0.05 * self.years + 0.2 * self.years**0.5 * shocks), np.exp(-0.05 * self.years))


def test_an_euler_scheme_that_claims_to_be_exact_is_caught():
    class Euler(BlackScholes):
        def transition(self, start, end, horizon):
            return EulerStep(end - start)

    request = stopwise.Request(model=black_scholes(), contract=script("1"))
    model = Euler(request.model, clock_of(request))
    assert disagreement(simulated(model, 1, 0), simulated(model, 16, 1)) > 10


def test_a_model_that_does_not_say_whether_it_is_exact_cannot_be_built():
    assert "longest_step" in Sampled.__abstractmethods__
    assert {"longest_step", "cut_finer"} <= TimeStepped.__abstractmethods__
