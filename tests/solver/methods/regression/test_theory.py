from decimal import Decimal as D
from decimal import localcontext

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import stopwise
from stopwise.executor import run
from stopwise.methods.regression.driver import tasks
from stopwise.methods.regression.theory.egloff import Theorem, ln_propagated_error
from stopwise.problem.deal import Deal
from stopwise.spec import Request, parse
from tests import references
from tests.solver.deals import MAX_CALL, bermudan, black_scholes, price, times, vanilla


@settings(max_examples=30, derandomize=True, deadline=None)
@given(d=st.integers(1, 200), w=st.integers(0, 30), beta=st.integers(1, 10_000), n=st.integers(1, 10**9))
def test_the_bounds_match_their_formulas_in_long_arithmetic(d, w, beta, n):
    with localcontext(Emax=10**9):
        e = D(1).exp()
        c = 2 * (w + 2) * (e * (w + 2)).ln() / D(2).ln()
        v, b, g = 2 * d * (c + 1), D(6998 * beta**2), 2 * 16 ** (w + 1)
        k = 6 * e**4 * (d + 1) ** 2 * (c * d + 1) ** 2 * (1024 * e * beta**2) ** v
        error = g * (w + 2) * (b * ((b * k).ln() + v * D(n).ln()) + 1) / n
        accuracy = D("0.01") / (g * (w + 2))
        paths = b / accuracy * ((k / D("0.05")).ln() + v * (1 / accuracy).ln())
    found = stopwise.bounds(
        {"vc_dimension": d, "lookahead": w, "beta": beta, "paths": n, "epsilon": 0.01, "delta": 0.05}
    )
    assert found.log10_sample_error == pytest.approx(float(error.log10()))
    assert found.log10_sample_complexity == pytest.approx(float(paths.log10()))


def test_propagation_follows_6_4():
    dates, errors = [(4, 0), (6, 2), (5, 1), (4, 3), (3, 0)], []
    for d, w in reversed(dates):
        errors.insert(0, np.exp(Theorem(d, w, 40).ln_one_date(1000) / 2) + 3 * sum(errors[: w + 1]))
    assert ln_propagated_error(dates, 40, 1000) == pytest.approx(2 * np.log(errors[0]))


@pytest.mark.parametrize(
    "basis", [{"type": "polynomial", "degree": 2}, {"type": "polynomial", "degree": 5}, {"type": "auto"}]
)
def test_the_residual_bound_holds_against_exact_induction(basis):
    solver = {"basis": basis, "paths": 2000, "relative_tolerance": 1}
    request = parse(
        Request,
        {"model": black_scholes(36, rate=0.06), "contract": vanilla("put", 40, bermudan(1, 8)), "solver": solver},
    )
    result, deal = stopwise.price(request), Deal.of(request)
    setup = run(lambda: tasks.set_up(deal))
    fitted = run(lambda: tasks.fit(deal, 0, setup.sampling, setup.effort, None, {})).fitting.fits[1].continuation
    *_, (time, spots, exact), (_, _, today) = references.continuations(
        references.put(40), 36, 0.2, 0.06, list(times(1, 8))
    )
    law = references.norm.pdf(np.log(spots / 36), 0.04 * time, 0.2 * np.sqrt(time))
    error = np.exp(-0.06 * time) * np.sqrt(np.average((fitted(spots[None]) - exact) ** 2, weights=law))
    assert error <= result.theory.residual.continuation_error <= 200 * error
    assert today[len(spots) // 2] - result.lower_bound.value <= result.theory.residual.policy_loss


def held(result):
    return {each.name for each in result.theory.egloff.assumptions if each.held}


def test_the_assumptions_say_what_held():
    assert held(price(*MAX_CALL)) == set()
    exactly = {
        "basis": {"type": "spline", "bound": 300},
        "hedge": False,
        "truncation": 200,
        "paths": 4000,
        "lookahead": 2,
    }
    result = price(*MAX_CALL, relative_tolerance=1, **exactly)
    assert held(result) == {"H1", "H2", "H3", "plain_estimator"}
    egloff = result.theory.egloff
    assert (egloff.beta, egloff.paths, egloff.lookahead, egloff.informative) == (300, 4000, 2, False)
    given = {"vc_dimension": egloff.vc_dimension, "lookahead": 2, "beta": 300, "paths": 4000}
    assert egloff.log10_sample_error == stopwise.bounds(given).log10_sample_error


def test_proposition_5_2_is_the_sum_of_the_norms_cut_off():
    result = price(
        black_scholes(36, rate=0.06),
        vanilla("put", 40, bermudan(1, 4)),
        truncation=6,
        hedge=False,
        paths=100_000,
        relative_tolerance=1,
    )
    normals = references.norm.ppf((np.arange(20_000) + 0.5) / 20_000)
    cut = [
        np.exp(-0.06 * t) * np.maximum(34 - 36 * np.exp(0.04 * t + 0.2 * np.sqrt(t) * normals), 0) for t in times(1, 4)
    ]
    assert result.theory.egloff.truncation_error == pytest.approx(np.sqrt(np.square(cut).mean(1)).sum(), rel=0.02)
