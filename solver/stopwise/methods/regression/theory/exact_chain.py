"""Finite chains solved exactly, beside the exact fixed point of the approximation."""

from functools import lru_cache
from math import sqrt

import numpy as np
from scipy.sparse import csr_array

from stopwise.arrays import Array, flat
from stopwise.methods.regression.discrete import Problem
from stopwise.methods.regression.fit.estimator import Estimator
from stopwise.methods.regression.fit.lookahead import Fitting
from stopwise.methods.regression.fit.perpetual.fixed_point import Projection
from stopwise.methods.regression.fit.perpetual.sample import Successors
from stopwise.methods.regression.fit.spaces.design import dense
from stopwise.methods.regression.fit.spaces.protocol import Basis
from stopwise.models.capabilities import (
    FiniteStates,
    Measure,
)
from stopwise.problem.step import Step
from stopwise.spec.theory import ExactChain

_EXACT = 1e-9
"""A basis counts as exact if its error is no more than this share of the values."""
_MOST_ENTRIES = 1 << 20
"""The most memory for the steps' matrices that are kept from the forward pass for the backward one."""


def solve_perpetual(problem: Problem, estimator: Estimator, basis: Basis, measure: Measure) -> ExactChain:
    states, law = _states(problem), measure.weights / measure.weights.sum()
    operator, flows = _step(problem, problem.step(0))
    payoffs, functions = _payoffs(problem, 0), _functions(problem, estimator, basis, 0)
    following = Successors(states[:, :, 0], payoffs, csr_array(operator), flows, problem.decision)

    def policy_value(holds: Array) -> Array:
        return np.linalg.solve(np.eye(len(law)) - operator * holds[:, None], np.where(holds, flows, payoffs))

    values, holds = payoffs, np.zeros(len(law), bool)
    while (wider := holds | (flows + operator @ values > payoffs)).sum() > holds.sum():  # Howard's policy iteration
        values, holds = policy_value(wider), wider
    optimal = flows + operator @ values
    greedy = policy_value(Projection(functions, functions, law, following).fixed_point() @ functions > payoffs)
    error, discount = _norm(optimal - _project(optimal, functions, law), law), float(operator[0].sum())
    today = int(problem.opening.state[1, 0, 0])
    return _report(
        problem, values[today], greedy[today], error, _norm(values - greedy, law), discount, _norm(optimal, law)
    )


def solve_finite(problem: Problem, estimator: Estimator, fitting: Fitting) -> tuple[float, float, ExactChain]:
    """The largest discount factor of a step, the residual, and the solution, by backward induction."""
    last, today = len(problem.steps), int(problem.opening.state[1, 0, 0])
    laws = [np.eye(_chain(problem).states)[today]]
    step_of = lru_cache(_MOST_ENTRIES // len(laws[0]) ** 2)(lambda node: _step(problem, problem.steps[node]))
    for node in range(last):
        reached = laws[-1] @ step_of(node)[0]
        laws.append(reached / (reached.sum() or 1))
    optimal = fitted = greedy = problem.decision.value(
        _payoffs(problem, last), flat(problem.last_continuation(problem.scope(last, _states(problem))))
    )
    squares = np.zeros(4)
    for node in range(last - 1, -1, -1):
        (operator, flows), payoffs, law = step_of(node), _payoffs(problem, node), laws[node]
        continuation, target, followed = (flows + operator @ values for values in (optimal, fitted, greedy))
        estimate, best = target, continuation
        if node in fitting.fits:
            functions = _functions(problem, estimator, fitting.fits[node].basis, node)
            estimate, best = _project(np.array([target, continuation]), functions, law)
        optimal, fitted = problem.decision.value(payoffs, continuation), problem.decision.value(payoffs, estimate)
        greedy = np.where(payoffs >= estimate, payoffs, followed)
        squares += np.square([continuation - best, optimal - greedy, target - estimate, continuation]) @ law
    error, loss, residual, size = np.sqrt(squares / last).tolist()
    discount = max(
        problem.deal.model.discount(node.time, node.time + step.years)
        for node, step in zip(problem.nodes, problem.steps, strict=False)
    )
    return discount, residual, _report(problem, optimal[today], greedy[today], error, loss, discount, size)


def _report(
    problem: Problem, value: float, greedy: float, error: float, loss: float, discount: float, size: float
) -> ExactChain:
    paid, sign = float(np.ravel(problem.opening.flows)[0]), problem.deal.script.sign
    return ExactChain(
        value=sign * (value + paid),
        approximate_value=sign * (greedy + paid),
        approximation_error=error,
        loss=loss,
        ratio=(1 - discount) * loss / error if error > _EXACT * size and discount < 1 else None,
    )


def _chain(problem: Problem) -> FiniteStates:
    assert isinstance(problem.deal.model, FiniteStates)
    return problem.deal.model


def _states(problem: Problem) -> Array:
    return problem.with_memory(_chain(problem).every_state())


def _payoffs(problem: Problem, node: int) -> Array:
    return flat(problem.payoff(node, problem.scope(node, _states(problem)))) + np.zeros(_chain(problem).states)


def _functions(problem: Problem, estimator: Estimator, basis: Basis, node: int) -> Array:
    return dense(basis.design(estimator.features(problem.scope(node, _states(problem)))).matrix())


def _step(problem: Problem, step: Step) -> tuple[Array, Array]:
    """The step's discounted transition matrix among the living, and the flows expected from each state."""
    chain = _chain(problem)
    operator, flows = np.eye(chain.states), np.zeros(chain.states)
    for leg in step.legs:
        if leg.transition:
            discount = chain.discount(leg.instant.time - leg.years, leg.instant.time)
            operator = operator @ (discount * chain.transition_matrix(leg.years))
        if leg.instant.events:
            settled = Step.at(step.model, step.sign, leg.instant).advance(_states(problem), ())
            flows, operator = flows + operator @ (flat(settled.flows) + 0 * flows), operator * flat(settled.survival)
    return operator, flows


def _project(values: Array, functions: Array, law: Array) -> Array:
    return np.linalg.lstsq((functions * np.sqrt(law)).T, (values * np.sqrt(law)).T)[0].T @ functions


def _norm(values: Array, law: Array) -> float:
    return sqrt(law @ np.square(values))
