"""Van Roy's results, on finite chains where every quantity in them is known exactly."""

from math import log, sqrt

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import block_diag
from scipy.sparse import csr_array

from stopwise.methods.regression.fit.perpetual.fixed_point import Projection
from stopwise.methods.regression.fit.perpetual.sample import Successors
from stopwise.pricing import check
from stopwise.problem.decision import Stopping
from tests.solver.deals import american, assert_holds, bermudan, certain, on, perpetual, price, refusal, script, vanilla

SEEDS = st.integers(0, 2**32)
DISCOUNTS = st.sampled_from([0.3, 0.7, 0.9, 0.98])

STOPPING = Stopping(waiting_is_free=False)


class Chain:
    """A random chain with payoffs and a basis, solved by plain repetition."""

    def __init__(self, seed, alpha):
        rng = np.random.default_rng(seed)
        count = rng.integers(3, 9)
        self.alpha, self.matrix = alpha, 0.99 * rng.dirichlet(np.full(count, 0.3), count) + 0.01 / count
        self.payoffs, self.basis = 5 * rng.random(count), rng.standard_normal((rng.integers(1, count), count))
        self.law, self.optimal = np.linalg.matrix_power(self.matrix, 1 << 16)[0], np.zeros(count)
        for _ in range(2000):
            self.optimal = self.bellman(self.optimal)
        self.error = self.norm(self.optimal - self.project(self.optimal))

    def bellman(self, held):
        return self.alpha * self.matrix @ np.maximum(self.payoffs, held)

    def project(self, values):
        return np.linalg.solve(self.basis * self.law @ self.basis.T, self.basis @ (self.law * values)) @ self.basis

    def norm(self, values):
        return sqrt(self.law @ values**2)

    def loss(self, held):
        stops = self.payoffs >= held
        greedy = np.linalg.solve(np.eye(len(held)) - self.alpha * self.matrix * ~stops[:, None], self.payoffs * stops)
        return self.norm(np.maximum(self.payoffs, self.optimal) - greedy)

    def fixed_point(self):
        """The solver's."""
        following = Successors(self.basis, self.payoffs, csr_array(self.alpha * self.matrix), 0 * self.law, STOPPING)
        return Projection(self.basis, self.basis, self.law, following).fixed_point() @ self.basis

    def request(self, exercise):
        model = chain(self.matrix, np.arange(len(self.law)), self.alpha)
        return model, script(table(self.payoffs), exercise)

    @property
    def expressions(self):
        return {"type": "expressions", "functions": [table(row) for row in self.basis]}


def chain(transition, values, alpha):
    return {"type": "markov_chain", "transition": transition, "values": values, "initial": 0, "rate": -log(alpha)}


def table(values):
    return " + ".join(f"{value} * (S == {state})" for state, value in enumerate(values.tolist()))


@settings(max_examples=150, deadline=None, derandomize=True)
@given(SEEDS, DISCOUNTS)
def test_theorems_2_and_4_and_lemmas_5_and_6_hold_at_the_fixed_point(seed, alpha):
    exact = Chain(seed, alpha)
    fitted, slack = exact.fixed_point(), 1 + 1e-6
    assert fitted == pytest.approx(exact.project(exact.bellman(fitted)), abs=1e-6)
    assert exact.loss(fitted) <= slack * exact.norm(exact.optimal - fitted) / (1 - alpha)
    assert exact.norm(exact.bellman(fitted) - fitted) <= slack * (1 + alpha) * exact.error
    assert exact.norm(exact.optimal - fitted) <= slack * exact.error / sqrt(1 - alpha**2)
    assert exact.loss(fitted) <= 2.17 * exact.error / (1 - alpha)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(SEEDS, DISCOUNTS)
def test_the_result_holds_the_exact_solution_beside_the_approximate_one(seed, alpha):
    exact = Chain(seed, alpha)
    result = certain(*exact.request(perpetual(1)), basis=exact.expressions, relative_tolerance=0.5, max_seconds=5)
    found, truth = result.theory.van_roy, max(exact.payoffs[0], exact.optimal[0])
    assert_holds(result, truth, converged=None)
    assert (found.exact.value, found.exact.approximation_error) == pytest.approx((truth, exact.error))
    assert found.exact.loss == pytest.approx(exact.loss(exact.fixed_point()), abs=1e-9)
    assert found.exact.ratio <= 2.17
    assert found.exact.loss <= found.policy_loss + 1e-9
    assert found.least_approximation_error <= exact.error * (1 + 1e-6)


def test_by_default_a_chain_is_solved_exactly():
    exact = Chain(1, 0.98)
    result = certain(*exact.request(perpetual(1)))
    assert_holds(result, max(exact.payoffs[0], exact.optimal[0]))
    assert result.interval.half_width < 1e-6
    assert result.theory.van_roy.exact.ratio is None


@pytest.mark.parametrize("basis", ["auto", "random"])
def test_a_finite_horizon_matches_induction(basis):
    exact, held = Chain(2, 0.9), 0
    for _ in range(6):
        held = exact.bellman(held)
    pinned = {"basis": exact.expressions, "relative_tolerance": 0.5} if basis == "random" else {}
    result = certain(*exact.request(bermudan(6, 6)), **pinned)
    assert_holds(result, held[0])
    assert result.theory.van_roy.exact.value == pytest.approx(held[0])


@pytest.mark.parametrize("alpha", [0.5, 0.9])
def test_the_two_states_of_theorem_3_lose_up_to_the_error_over_1_less_alpha(alpha):
    ratios = []
    for small in (0.1, 0.01, 0.001):
        gain, leaving = (1 - alpha) * (1 + small) ** 2 / alpha, small / 10
        model = chain([[1 - leaving, leaving], [small * leaving, 1 - small * leaving]], [1, 1 + gain], alpha)
        result = price(
            model, script("S", perpetual(1)), basis={"type": "expressions", "functions": ["1"]}, relative_tolerance=1
        )
        ratios.append(result.theory.van_roy.exact.ratio)
    assert ratios == sorted(ratios)
    assert ratios[-1] == pytest.approx(1, abs=0.005)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(SEEDS, DISCOUNTS)
def test_the_reduction_of_a_finite_horizon_has_the_weights_of_lookahead_0(seed, alpha):
    """The states are (date, state). Holding on at the horizon restarts the chain, at a cost that no one would pay."""
    exact, dates = Chain(seed, alpha), 4
    count, starts = len(exact.law), np.full(len(exact.law), 1 / len(exact.law))
    matrix = np.kron(np.eye(dates, k=1), exact.matrix)
    matrix[-count:, :count] = starts
    laws = [starts @ np.linalg.matrix_power(exact.matrix, date) for date in range(dates)]
    basis = block_diag(*[exact.basis] * (dates - 1), np.eye(count))
    costs = np.where(np.arange(dates * count) < (dates - 1) * count, 0, -1e3)
    following = Successors(basis, np.tile(exact.payoffs, dates), csr_array(alpha * matrix), costs, STOPPING)
    weights = Projection(basis, basis, np.concatenate(laws), following).fixed_point()[:-count].reshape(dates - 1, -1)

    held = np.full(count, -np.inf)
    for date in reversed(range(dates - 1)):
        exact.law = laws[date]
        held = exact.project(exact.bellman(held))
        assert weights[date] @ exact.basis == pytest.approx(held, abs=1e-6)


def test_a_payoff_cannot_grow_too_fast_on_finitely_many_states():
    model = {
        "type": "markov_chain",
        "transition": [[0.5, 0.5], [0.3, 0.7]],
        "values": [1, 2],
        "initial": 0,
        "rate": 0.1,
    }
    result = certain(model, script("exp(S)", perpetual(1)), basis={"type": "polynomial", "degree": 1})
    half = 0.5 * np.exp(-0.1)  # it is best to wait for the higher state
    assert_holds(result, half * np.exp(2) / (1 - half))


def test_bad_chains_are_refused():
    model, contract = chain([[0.5, 0.5], [0.2, 0.8]], [1, 2], 0.9), script("S", on(1, 2))
    assert "/model/transition/1" in refusal(model | {"transition": [[0.5, 0.5], [0.2, 0.7]]}, contract)
    assert "3 values for 2 states" in refusal(model | {"values": [1, 2, 3]}, contract)
    assert "whole number of steps" in refusal(model, script("S", on(1.5)))
    assert "use bermudan" in refusal(model, script("S", american()))


def test_the_memory_estimate_counts_a_matrix_for_each_span_between_dates():
    states = 200
    model = {"type": "markov_chain", "transition": np.full((states, states), 1 / states).tolist(), "initial": 0}
    model |= {"values": list(range(states)), "step": 0.001, "rate": 0.05}
    even, uneven = (
        check({"model": model, "contract": vanilla(exercise=on(*dates)), "solver": {"method": "regression"}})
        for dates in (np.arange(1, 41) * 0.02, np.arange(1, 41).cumsum() * 0.001)
    )
    assert uneven.memory_bytes - even.memory_bytes > 2 * 35 * 8 * states**2


def test_a_payoff_that_cancels_in_a_state_is_not_rounded():
    """In float32, 78.2 - 78.1 is 1.5e-5 of itself off, on every visit to that state."""
    model = chain(np.array([[0.99, 0.01], [0.5, 0.5]]), np.array([105, 78.1]), 0.9)
    result = certain(model, script("max(78.2 - S, 0)", perpetual(1)))
    assert result.diagnostics.precision == "float64"
    assert_holds(result, 0.1 * 0.9 * 0.01 / (1 - 0.9 * 0.99))
