"""American options on two to four assets, which the grid steps explicitly on axes of ratios."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import stopwise
from stopwise.methods.grid.backward import runs
from stopwise.methods.grid.backward.reach import layout_of
from stopwise.methods.grid.layout import lattice, ratios
from stopwise.methods.grid.schemes.stencil import Stencil
from stopwise.problem.deal import Deal
from stopwise.spec import Request, parse
from tests import exotics, references
from tests.solver.deals import american, assert_holds, basket, black_scholes, price, refusal, script

TWO = black_scholes([91.5, 92], [0.37, 0.28], 0.04, dividend_yield=[0.02, 0.04], correlation=0.5)
SMILE = {"times": [1], "strikes": [70, 100, 130], "values": [[0.36, 0.3, 0.27]]}


@np.errstate(all="ignore")
def layout(model, contract):
    return layout_of(Deal.of(parse(Request, {"model": model, "contract": contract, "solver": {"method": "grid"}})))


def explicit(model, contract, outputs=(), **solver):
    assert layout(model, contract).frame.ratios
    result = price(model, contract, outputs, method="auto", **solver)
    assert result.solver.method == "grid"
    return result


def implicit(model, contract, outputs=(), **solver):
    """A state variable that does nothing puts the same contract on the usual axes."""
    contract = contract | {"state": {"unused": 0}}
    assert not layout(model, contract).frame.ratios
    return price(model, contract, outputs, method="grid", **solver)


@pytest.mark.parametrize("leader", range(3))
def test_a_put_on_a_maximum_of_three_with_each_ridge_on_the_diagonal(leader, monkeypatch):
    """The value is that of a trinomial lattice with one spacing on all three log spots, extrapolated."""
    monkeypatch.setattr(ratios, "leading_asset", lambda *_: leader)
    model = black_scholes([101, 109, 104.5], [0.16, 0.23, 0.31], dividend_yield=0.01, correlation=0.13)
    assert_holds(explicit(model, basket("max", "put", 100, american(2.4)), relative_tolerance=0.01), 1.8256, 3e-4)


@pytest.mark.parametrize(("assets", "correlation"), [(2, -0.8), (3, 0.8), (4, -0.2)])
def test_a_capped_exchange_option_is_exercised_on_its_ridge(assets, correlation):
    yields = [0, 0.05, 0.02, 0.01][:assets]
    model = black_scholes([100, 95, 70, 120][:assets], [0.3, 0.2, 0.25, 0.4][:assets], dividend_yield=yields)
    model |= {"correlation": correlation}
    contract = script("max(min(S[0], 1.3 * S[1]) - S[1], 0)", american(1.5))
    result = explicit(model, contract, relative_tolerance=0.03 if assets == 4 else 0.002)
    assert_holds(result, exotics.capped_exchange(model, 1.3, 1.5))


def test_grids_that_agree_by_chance_beside_a_ridge_are_not_believed():
    model = black_scholes([89.9, 92.4], [0.25, 0.3], 0.06, correlation=0.3)
    coarse, fine = (explicit(model, basket("max", "put", 100, american(2)), relative_tolerance=r) for r in (3e-3, 2e-4))
    assert_holds(coarse, fine.price)
    assert len(explicit(model, basket("max", "put", 100, american(2))).theory.grid.values) > 4


def test_a_geometric_mean_is_one_asset():
    model = black_scholes([100, 90, 110], [0.2, 0.4, 0.3], dividend_yield=[0, 0.03, 0.01], correlation=-0.3)
    spot, volatility, paid = references.geometric_mean(
        *(np.array(model[name]) for name in ("spot", "volatility", "dividend_yield")), -0.3
    )
    result = explicit(model, basket("geometric", "put", 100, american(1)))
    assert_holds(result, references.american("put", spot, 100, volatility, 0.05, 365, paid))


@pytest.mark.parametrize(
    ("model", "contract"),
    [
        (TWO, script("max(100 * exp(0.05 * t) - max(S), 0)", american(1, start=0.3))),
        (TWO, script("min(S) - 80", american(1), exit={"intensity": 0.3, "pay": "S[0] / 10"})),
        (TWO | {"volatility": [{"times": [0.5, 1], "values": [0.4, 0.3]}, 0.2]}, script("100 - max(S)", american(1))),
        (TWO | {"dividends": [{"time": 0.4, "amount": 5}]}, script("max(mean(S) - 90, 0)", american(1))),
        (TWO | {"type": "local_volatility", "volatility": SMILE}, script("max(100 - mean(S), 0)", american(1))),
    ],
)
def test_it_meets_the_implicit_steps(model, contract):
    result, other = explicit(model, contract), implicit(model, contract)
    assert_holds(result, other.price, other.interval.half_width)
    assert abs(result.european.value - other.european.value) <= result.european.std_error + other.european.std_error


def test_greeks_are_within_their_errors():
    model = TWO | {"dividend_yield": [0, 0.04]}
    found = explicit(model, script("max(min(S[0], 1.3 * S[1]) - S[1], 0)", american(1)), ["greeks"]).greeks

    def value(spot=0.0, volatility=0.0, years=0.0):
        moved = {"spot": [91.5 + spot, 92], "volatility": [0.37 + volatility, 0.28]}
        return exotics.capped_exchange(model | moved, 1.3, 1 + years)

    for estimate, truth in [
        (found.delta[0], (value(spot=0.01) - value(spot=-0.01)) / 0.02),
        (found.gamma[0], (value(spot=0.1) - 2 * value() + value(spot=-0.1)) / 0.01),
        (found.vega[0], (value(volatility=1e-4) - value(volatility=-1e-4)) / 2e-4),
        (found.theta, (value(years=-1e-4) - value(years=1e-4)) / 2e-4),
    ]:
        assert abs(estimate.value - truth) <= estimate.std_error < 0.1 * abs(truth)


def test_the_exercise_report_meets_that_of_the_implicit_steps():
    request = TWO | {"spot": [105, 95]}, script("max(100 - max(S), 0)", american(1)), ["exercise"]
    ours, theirs = (each(*request, relative_tolerance=0.01).exercise for each in (explicit, implicit))
    assert ours.probability == pytest.approx(theirs.probability, abs=0.02)
    assert ours.expected_life == pytest.approx(theirs.expected_life, abs=0.02)


def test_exposure_is_the_price_until_one_may_exercise():
    contract = basket("max", "put", 100, american(1, start=0.8))
    dates = {"outputs": ["exposure"], "exposure": {"dates": [0.25, 0.75]}}
    result = stopwise.price({"model": TWO, "contract": contract, **dates})
    for exposure in (date.discounted_positive for date in result.exposure.dates):
        assert_holds(result, exposure.value, exposure.std_error)
        assert exposure.std_error < 0.02 * result.price


def test_neither_short_tasks_nor_lookups_in_parts_change_a_bit(monkeypatch):
    request = TWO | {"dividends": [{"time": 0.4, "amount": 5}]}, basket("min", "call", 80, american(1)), ["exercise"]
    whole = explicit(*request)
    monkeypatch.setattr(runs, "TASK_SECONDS", 1e-4)
    monkeypatch.setattr(lattice, "MOST_TERMS", 0)
    assert explicit(*request).model_dump(exclude={"seconds"}) == whole.model_dump(exclude={"seconds"})


@pytest.mark.parametrize(
    ("changes", "payoff"),
    [
        ({}, "min(max(100 - max(S), 0), 20)"),
        ({}, "10 * (S[0] > S[1])"),
        ({}, "max(100 - (S[0] - 110) ** 2, 0)"),
        ({}, "max(5 - max(S), 0)"),
        ({"correlation": 1}, "max(100 - max(S), 0)"),
        ({"dividends": [{"time": 0.5, "amount": 60}]}, "max(100 - max(S), 0)"),
    ],
)
def test_what_these_axes_could_miss_is_left_to_others(changes, payoff):
    assert not layout(TWO | changes, script(payoff, american(1))).frame.ratios
    assert "kinks only where" in refusal(black_scholes([100] * 4) | changes, script(payoff, american(1)), method="grid")


def test_a_ridge_between_nodes_is_refused_where_the_law_is_wide():
    model = black_scholes([100, 100], [1, 0.9], dividend_yield=0.02, correlation=0.3)
    contract = script("max(min(S) - 100, 0)", american(2))
    assert_holds(explicit(model, contract), 18.9421, 5e-4)  # on a trinomial lattice, as above
    assert "every ridge" in refusal(model, contract | {"state": {"unused": 0}}, method="grid")


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(2, 4), st.floats(-0.25, 0.85), st.integers(0, 99))
def test_the_stencil_keeps_mass_and_is_stable_under_any_correlation(assets, correlation, seed):
    rng = np.random.default_rng(seed)
    model = black_scholes([100] * assets, rng.uniform(0.2, 0.4, assets).tolist(), correlation=correlation)
    laid = layout(model, basket("max", "put", 100, american(1)))
    stencil = Stencil.between(laid.frame, laid.frame.model, laid.nodes(0), 0.0, 1.0)
    values, mass = rng.standard_normal((2, np.prod(stencil.shape), 1))
    assert np.abs(stencil(np.ones_like(values))).max() < 1e-9 / stencil.longest
    assert np.vdot(mass, stencil(values)) == pytest.approx(np.vdot(stencil.of_chances(False)(mass), values))
    assert np.square(stencil.march(values, 1.0)).mean() < np.square(values).mean()
