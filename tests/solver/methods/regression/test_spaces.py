import numpy as np
import pytest
from scipy.optimize import minimize

from stopwise.methods.regression.fit.spaces.design import dense
from stopwise.methods.regression.fit.spaces.least_squares import minimiser, solve
from stopwise.methods.regression.fit.spaces.linear import Span
from stopwise.methods.regression.fit.spaces.piecewise import Piecewise
from stopwise.methods.regression.fit.spaces.polynomial import Polynomials
from stopwise.methods.regression.fit.spaces.protocol import Cube, Sample
from stopwise.methods.regression.fit.spaces.ridge import Ridges
from tests.solver.deals import (
    MAX_CALL,
    MAX_CALL_VALUE,
    assert_holds,
    basket,
    black_scholes,
    certain,
    price,
    refusal,
    vanilla,
)

RNG = np.random.default_rng(0)
POINTS = RNG.uniform(39_000, 41_000, (2, 3000))
X, Y = (POINTS - 40_000) / 1000
SPACES = {
    "polynomial": Polynomials(2, 3, tensor=False),
    "tensor": Polynomials(2, 2, tensor=True),
    "spline": Piecewise((False, False), 3, 3, smooth=True, smoothing=1e-12),
    "local": Piecewise((False, False), 2, 2, smooth=False),
    "ridge": Ridges(2, 8, 4),
}


def fit(space, target, bound=None, points=POINTS):
    basis = space.basis(Sample(points, target), None, np.random.default_rng(1))
    design = basis.design(points)
    gram = design.gram(None)
    gram = gram + basis.penalty(gram)
    return minimiser(basis, gram, solve(gram, design.project(target[None]))[:, 0], points, bound), basis


@pytest.mark.parametrize(
    ("name", "target", "error"),
    [
        ("polynomial", X**3 - X * Y**2, 1e-9),
        ("tensor", X**2 * Y**2 + X, 1e-9),
        ("spline", X**3 * Y**3, 1e-3),
        ("local", X**2 * Y, 1e-3),
        ("ridge", np.sqrt(1 + (3 * X - 2 * Y) ** 2) + Y, 2e-2),
    ],
)
def test_each_space_reproduces_its_own_functions_far_from_the_origin(name, target, error):
    function, basis = fit(SPACES[name], target)
    assert basis.size == SPACES[name].size
    assert function(POINTS) == pytest.approx(target, abs=error)


@pytest.mark.parametrize(("smooth", "degree"), [(True, 1), (True, 3), (False, 0), (False, 2)])
def test_piecewise_errors_fall_at_the_order_of_the_degree(smooth, degree):
    target = np.sin(3 * X)
    coarse, fine = (
        np.std(fit(Piecewise((False,), degree, cells, smooth), target, points=POINTS[:1])[0](POINTS[:1]) - target)
        for cells in (8, 16)
    )
    assert np.log2(coarse / fine) == pytest.approx(degree + 1, abs=0.35)


@pytest.mark.parametrize("space", [*SPACES.values(), Span(("a", "b"))], ids=[*SPACES, "expressions"])
def test_a_bound_holds_everywhere_and_the_fit_is_the_best_within_it(space):
    target, bound = 4 * X + 3 * np.maximum(Y, 0), 2.0
    points = np.stack([X, Y])
    function, basis = fit(space, target, bound, points)
    assert np.abs(function(RNG.normal(0, 5, (2, 20_000)))).max() <= bound * (1 + 1e-6)

    functions, suprema = dense(basis.design(points).matrix()), basis.suprema(Cube.around(points))
    if suprema is None:
        constraints = {"bounds": [(-bound, bound)] * basis.size}
    else:  # as positive and negative parts
        functions, total = np.vstack([functions, -functions]), np.tile(suprema, 2)
        constraints = {
            "bounds": [(0, None)] * len(total),
            "constraints": {"type": "ineq", "fun": lambda c: bound - total @ c},
        }
    gram, moment = functions @ functions.T / len(X), functions @ target / len(X)
    best = minimize(
        lambda c: c @ gram @ c - 2 * moment @ c,
        np.zeros(len(gram)),
        jac=lambda c: 2 * (gram @ c - moment),
        method="SLSQP",
        tol=1e-12,
        options={"maxiter": 1000},
        **constraints,
    )
    # SLSQP can stop short of the minimum, so its answer is one to match or beat.
    assert np.mean(np.square(function(points) - target)) <= 1.001 * (best.fun + np.mean(target**2))


@pytest.mark.parametrize("hedge", [True, False])
@pytest.mark.parametrize(
    "basis",
    [
        {"type": "polynomial"},
        {"type": "polynomial", "tensor": True, "degree": 4},
        {"type": "spline"},
        {"type": "spline", "bound": 500},
        {"type": "local_polynomial"},
        {"type": "ridge"},
        {
            "type": "expressions",
            "functions": [
                "1",
                *(f"(max(S) / 100) ** {i} * (min(S) / 100) ** {j}" for i in range(5) for j in range(4) if i + j),
            ],
        },
    ],
    ids=lambda basis: basis["type"],
)
def test_every_space_prices_the_max_call(basis, hedge):
    assert_holds(certain(*MAX_CALL, basis=basis, hedge=hedge, tolerance=0.25), MAX_CALL_VALUE)


@pytest.mark.parametrize(("paths", "degree"), [(243, 2), (3125, 4), (4000, 5)])
def test_the_growth_rule_of_corollary_5_5(paths, degree):
    result = price(
        black_scholes(), vanilla(), basis={"type": "polynomial", "smoothness": 2}, paths=paths, relative_tolerance=1
    )
    assert result.solver.basis.degree == degree
    assert result.theory.egloff.rate.degree == pytest.approx(paths**0.2)


def test_a_space_too_large_is_refused_with_its_size():
    five = black_scholes([100] * 5), basket("max", "call")
    assert "161051 functions" in refusal(*five, basis={"type": "polynomial", "degree": 10, "tensor": True})
    assert "21 functions, too many for 10" in refusal(*MAX_CALL, basis={"type": "polynomial", "degree": 5}, paths=10)
    assert "MB of memory" in refusal(*MAX_CALL, basis={"type": "polynomial", "degree": 20}, paths=5_000_000)
