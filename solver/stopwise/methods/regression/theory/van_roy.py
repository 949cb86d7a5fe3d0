"""The infinite-horizon bounds of Van Roy, "On regression-based stopping times"."""

from dataclasses import replace
from math import sqrt

import numpy as np

from stopwise.arrays import OUTPUTS, stream
from stopwise.methods.regression.discrete import Problem
from stopwise.methods.regression.fit.estimator import Estimator
from stopwise.methods.regression.fit.lookahead import Fitting
from stopwise.methods.regression.fit.perpetual.sample import HASTE, OCCUPATION, Successors, children_of, measure_of
from stopwise.methods.regression.fit.policy import Policy
from stopwise.methods.regression.theory.exact_chain import solve_finite, solve_perpetual
from stopwise.models.capabilities import (
    FiniteStates,
)
from stopwise.simulation.paths import Sampling
from stopwise.spec.theory import ExactChain, VanRoyBound

_POINTS = 32
_MOST_STATES = 2048


def van_roy(
    problem: Problem, sampling: Sampling, estimator: Estimator, fitting: Fitting, seed: tuple[int, ...]
) -> VanRoyBound | None:
    """For a perpetual problem; and for a finite chain with any horizon, by the paper's reduction."""
    model = problem.deal.model
    if not problem.perpetual:
        if (
            not isinstance(model, FiniteStates)
            or any(node.op == "state" for node in estimator.features.nodes)
            or problem.deal.script.opening
            or problem.deal.is_game
        ):
            return None
        discount, residual, solved = solve_finite(problem, estimator, fitting)
        return _bounds(discount, discount, "the chain's law on each decision date, all dates alike", residual, solved)
    rng, function = stream(seed[0], OUTPUTS, *seed[1:]), fitting.fits[0].continuation
    assert callable(function)
    measure = measure_of(problem, replace(estimator, paths=min(estimator.paths, _MOST_STATES)), rng)
    states, policy = problem.with_memory(measure.factors), Policy(estimator.features, {})
    following = Successors.of(
        problem, policy, children_of(problem, replace(sampling, dtype=np.float64), states, _POINTS, rng)
    )
    errors = following.apply(function(following.features)) - function(estimator.features(problem.scope(0, states)))
    residual = sqrt(np.average(np.square(errors), weights=measure.weights))
    discount = model.discount(0, problem.horizon)
    if measure.name == OCCUPATION:
        power = 1 - HASTE / 2
        return _bounds(
            discount, discount**power, f"{OCCUPATION}, in which alpha^{power} stands for alpha", residual, None
        )
    exact = (
        solve_perpetual(problem, estimator, fitting.fits[0].basis, measure) if isinstance(model, FiniteStates) else None
    )
    return _bounds(discount, discount, measure.name, residual, exact)


def _bounds(discount: float, alpha: float, measure: str, residual: float, exact: ExactChain | None) -> VanRoyBound:
    contracts = alpha < 1
    return VanRoyBound(
        discount=discount,
        measure=measure,
        loss_factor=(sqrt(1 - alpha**2) + alpha + alpha**2) / (1 - alpha) if contracts else None,
        error_factor=1 / sqrt(1 - alpha**2) if contracts else None,
        residual=residual,
        least_approximation_error=residual / (1 + alpha),
        policy_loss=residual * min(2 / (1 - alpha), 1 / (1 - alpha) ** 2) if contracts else None,
        exact=exact,
    )
