"""Fits the one continuation function of a perpetual problem: the fixed point of Q = ΠFQ, FQ = αP max(g, Q)."""

from dataclasses import dataclass, replace

import numpy as np

from stopwise.arrays import TRAINING, Array, flat, stream
from stopwise.methods.regression.discrete import Problem
from stopwise.methods.regression.fit.estimator import Estimator
from stopwise.methods.regression.fit.lookahead import DateFit, Fitting
from stopwise.methods.regression.fit.perpetual.fixed_point import Projection
from stopwise.methods.regression.fit.perpetual.online import ITERATIONS
from stopwise.methods.regression.fit.perpetual.sample import (
    OCCUPATION,
    Successors,
    children_of,
    draw_shocks,
    measure_of,
    one_move,
    trajectory,
)
from stopwise.methods.regression.fit.policy import Policy
from stopwise.methods.regression.fit.spaces.least_squares import minimiser, solve
from stopwise.methods.regression.fit.spaces.protocol import Basis, Cube, Function, Onward, Sample
from stopwise.models.capabilities import (
    FiniteStates,
    Measure,
)
from stopwise.simulation.paths import Sampling

_RESHAPINGS = 10
"""How often learned directions are moved to follow the fixed point."""
_EXERCISED_WEIGHT = 0.1
"""Where the policy exercises, Q only has to stay below the payoff, so learned directions are spent elsewhere."""
_DIVERGED = 1e25
_BOUNDED_REPEATS = 200


@dataclass(frozen=True)
class Windowed:
    """A function that is 0 outside a window. Extrapolated instead, a polynomial can make the iteration diverge."""

    function: Function
    cube: Cube

    def __call__(self, features: Array) -> Array:
        return np.where(self.cube.contains(features), self.function(features), 0)


def iterate(
    problem: Problem, sampling: Sampling, estimator: Estimator, points: int, seed: tuple[int, ...], basis: Basis | None
) -> Fitting:
    """Learned directions, if any, start from `basis`, and take turns with the fixed point of the linear weights."""
    solver, rng = problem.settings, stream(seed[0], TRAINING, *seed[1:])
    measure, online = measure_of(problem, estimator, rng), ITERATIONS.get(solver.iteration or "")
    states, weights, following = _sample(problem, sampling, estimator, measure, points, bool(online), rng)
    features = estimator.features(problem.scope(0, states))
    cube, windowed = Cube.around(features), measure.cut_off and not estimator.space.local
    inside = cube.contains(following.features) if windowed else np.ones(len(following.payoffs))
    discount = problem.deal.model.discount(0, problem.horizon)
    targets = following.apply(np.zeros(len(following.payoffs)))
    if measure.name == OCCUPATION:  # far into the money, only relative errors matter
        weights = 1 / (1 + np.square(targets / (4 * np.abs(targets).mean() or 1)))

    sample, holding = Sample(features, targets, weights), None
    payoffs, weighed = flat(problem.payoff(0, problem.scope(0, states))), weights
    for _ in range(1 if estimator.space.convex else _RESHAPINGS):
        basis = estimator.space.basis(sample, basis, rng)
        there = basis.design(following.features).matrix()
        there = there * inside if windowed else there
        here = basis.design(features).matrix()
        projection = Projection(here, there, np.ones(len(weights)) if online else weights, following, basis)
        coefficients = online(projection, discount) if online else projection.fixed_point(holding)
        if not np.abs(coefficients).max() < _DIVERGED:  # any policy gives a true interval, if it stays finite
            coefficients = np.zeros(len(coefficients))
        continuation = coefficients @ there
        targets, holding = following.apply(continuation), continuation > following.payoffs
        if not estimator.space.convex:
            exercised = payoffs > np.maximum(targets, coefficients @ here)
            weights = weighed * np.where(exercised, _EXERCISED_WEIGHT, 1)
            onward = Onward(following.features, (following.operator.data * holding).reshape(len(weights), -1))
            sample = Sample(features, following.paid(holding), weights, onward)
    assert basis
    function = basis.function(coefficients)
    for _ in range(_BOUNDED_REPEATS if solver.basis.bound else 0):
        free = solve(projection.gram, (here @ (projection.weights * targets))[:, None])[:, 0]
        function = minimiser(basis, projection.gram, free, features, solver.basis.bound)
        targets, previous = following.apply(function(following.features) * inside), targets
        if np.allclose(targets, previous, rtol=1e-7, atol=0):
            break
    fitted = function(features)
    variance = float(np.median(np.square(targets - fitted))) / (1 - discount)
    fit = DateFit(Windowed(function, cube) if windowed else function, basis, 0, 0, variance, 0.0, 0.0, 0.0)
    return Fitting(1, (), None, {0: fit})


def _sample(
    problem: Problem,
    sampling: Sampling,
    estimator: Estimator,
    measure: Measure,
    points: int,
    online: bool,
    rng: np.random.Generator,
) -> tuple[Array, Array, Successors]:
    """States from the measure, or from one trajectory if `online`, with their weights and where they lead."""
    deal, factors, weights = problem.deal, measure.factors, measure.weights / measure.weights.mean()
    if online:
        problem = Problem.of(deal, natural=True) if isinstance(deal.model, FiniteStates) else problem
        (factors, shocks), weights = trajectory(problem, measure, estimator.paths, rng), np.ones(estimator.paths)
    else:
        shocks = draw_shocks(problem, len(weights), rng)
    states = problem.training_starts(factors)
    if estimator.hedge or (isinstance(deal.model, FiniteStates) and not online):
        moves = children_of(problem, replace(sampling, dtype=np.float64), states, points, rng)
    else:
        moves = one_move(problem, states, shocks)
    policy = Policy(estimator.features, {}, truncation=deal.solver.truncation)
    return states, weights, Successors.of(problem, policy, moves)
