"""Each operator's derivative, and each model's, against differences."""

import numpy as np
import pytest

from stopwise.contracts.expressions.evaluate import Scope
from stopwise.contracts.expressions.gradient import Gradient, is_differentiable, sloped_rows
from stopwise.problem.deal import Deal
from stopwise.spec import Request, parse
from tests import surfaces
from tests.solver.deals import black_scholes, script

SKEWED = surfaces.Displaced().model()
THREE = black_scholes([100, 90, 110], [0.2, 0.3, 0.25], correlation=0.4)


def compiled(payoff, model=THREE, **more):
    contract = script(
        payoff, state={"x": 0, "flag": 0}, constants={"w": [0.2, 0.5, 0.3] if model is THREE else 1}, **more
    )
    return Deal.of(parse(Request, {"model": model, "contract": contract}))


@pytest.mark.parametrize(
    "source",
    [
        "S[0] + S[1] - S[2] - x",
        "-S[1] * x / S[2] + 1 / S[0]",
        "(S[0] / 100) ** 3 + 1.01 ** S[1] + (S[2] / 100) ** (x / 50)",
        "max(S[0], S[1], x, 95) - min(S[2], 100, x)",
        "max(S[0], S[0])",
        "exp(S[0] / 100) * log(S[1]) + sqrt(S[2]) + abs(S[0] - x)",
        "max(S) - 2 * min(S / S0)",
        "sum(S) * mean(S ** 2) + sum(w * S) + mean(w * S)",
        "prod(S ** w) + prod(S - 100)",
        "sum(max(S - x, 0) * (S > 95)) + max(S * x)",
        "sum(S[0] * w)",
        "log(S[0] - 100) if S[0] > 101 else S[1] * (x < 100 and not S[2] > 110)",
        "sum(S if S > 100 else x)",
    ],
)
def test_an_expressions_gradient_is_its_difference(source):
    deal, point = compiled(source), np.random.default_rng(0).uniform(80, 120, (4, 50, 1))
    root, weight = deal.script.payoff.root, np.linspace(1, 2, 50)[:, None]

    def scope(at):
        return Scope(deal.model, 0.5, at[:3], [at[3], 0.0])

    assert is_differentiable(root, {0})
    with np.errstate(invalid="ignore"):
        gradient = Gradient(point[:3], {0})
        gradient.add(scope(point), root, weight)
        moves = 1e-5 * np.eye(4)[..., None, None]
        slopes = [(scope(point + move)(root) - scope(point - move)(root)) / 2e-5 for move in moves]
    found = [*gradient.spots, gradient.state[0] + 0 * weight]
    assert np.array(found) == pytest.approx(weight * np.array(slopes), rel=1e-5, abs=1e-5)


@pytest.mark.parametrize("source", ["S[0] == x", "1 if max(S[0] - 100, 0) else 2", "not x", "x or 1", "discount(2)"])
def test_a_jump_that_is_at_no_inequality_has_no_derivative(source):
    assert not is_differentiable(compiled(source).script.payoff.root, {0})


def test_an_average_has_a_slope_and_a_flag_has_none():
    events = [{"at": [0.5], "set": {"x": "x + S[0] * flag", "flag": "max(flag, x > 100)"}}]
    assignments = [(row, each.root) for row, each in compiled("x", events=events).script.events[0].assign]
    assert sloped_rows(assignments) == {0}


@pytest.mark.parametrize("given", [THREE, SKEWED, SKEWED | {"dividends": [{"time": 0.5, "amount": 5}]}])
def test_a_transitions_log_returns_are_its_move_and_its_slopes_their_differences(given):
    model, rng = compiled("1", given).model, np.random.default_rng(0)
    transition, normals = model.transition(0.2, 0.25, 1), rng.standard_normal((model.assets, 50, 1))
    spots, correlated = rng.uniform(80, 120, normals.shape), model.correlator(normals)
    returns, *slopes = transition.sloped_returns(spots, correlated)
    assert returns == pytest.approx(transition.log_returns(spots, correlated))
    assert spots * np.exp(returns) == pytest.approx(transition.apply(spots, transition.shocks(normals)).factors)
    for slope, (by_spot, by_normal) in zip(slopes, np.eye(2), strict=True):
        up, down = (
            transition.log_returns(spots * np.exp(h * by_spot), correlated + h * by_normal) for h in (1e-3, -1e-3)
        )
        assert slope + 0 * returns == pytest.approx((up - down) / 2e-3, abs=1e-3)
