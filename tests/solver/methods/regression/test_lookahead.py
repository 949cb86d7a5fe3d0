"""Egloff's estimator against textbook code, on the same paths."""

import numpy as np
import pytest

import stopwise
from stopwise.methods.regression.discrete import Problem
from stopwise.methods.regression.fit.estimator import choose
from stopwise.methods.regression.fit.lookahead import LookAhead
from stopwise.problem.deal import Deal
from stopwise.simulation.paths import Sampling
from stopwise.spec import Request, parse
from tests import references
from tests.solver.deals import (
    MAX_CALL,
    MAX_CALL_VALUE,
    assert_holds,
    basket,
    bermudan,
    black_scholes,
    certain,
    on,
    price,
    refusal,
    script,
    times,
    vanilla,
)

DATES, DISCOUNT = 8, np.exp(-0.06 / 8)


def simulate(paths, assets=None, seed=0):
    shape = (paths, DATES) if assets is None else (paths, DATES, assets)
    moves = 0.04 / DATES + 0.2 / np.sqrt(DATES) * np.random.default_rng(seed).standard_normal(shape)
    spots = 36 * np.exp(np.insert(moves, 0, 0, axis=1).cumsum(1))
    return {"type": "paths", "times": [0, *times(1, DATES)], "values": spots, "rate": 0.06}


PATHS, PUT = simulate(2000), vanilla("put", 40, bermudan(1, DATES))
SPOTS = PATHS["values"]
PAYOFFS = np.maximum(40 - SPOTS, 0)
CUBIC = {"basis": {"type": "polynomial", "degree": 3}, "hedge": False, "holdout": 0}


def cubic_fit(date, target, rows=slice(None)):
    return np.polynomial.Polynomial.fit(SPOTS[rows, date], target[rows], 3)(SPOTS[:, date])


def fitted(**solver):
    """The solver's continuation values on the paths, by date."""
    deal = Deal.of(parse(Request, {"model": PATHS, "contract": PUT, "solver": CUBIC | solver}))
    problem = Problem.of(deal)
    fitter = LookAhead(problem, Sampling.plain(0), choose(deal, DATES, 0, len(SPOTS)), 0, (0,))
    policy = fitter.policy(deal.model.starts(np.arange(len(SPOTS))))
    return {date: function(SPOTS[None, :, date]) for date, function in policy.continuations.items()}


def test_lookahead_0_is_tsitsiklis_van_roy():
    ours, value = fitted(lookahead=0), PAYOFFS[:, DATES]
    for date in range(DATES - 1, 0, -1):
        held = cubic_fit(date, DISCOUNT * value)
        assert ours[date] == pytest.approx(held, abs=1e-7)
        value = np.maximum(PAYOFFS[:, date], held)


@pytest.mark.parametrize("regress_on", ["all", "in_the_money"])
def test_full_lookahead_is_longstaff_schwartz(regress_on):
    cash = PAYOFFS[:, DATES]
    for date in range(DATES - 1, 0, -1):
        cash, in_the_money = DISCOUNT * cash, PAYOFFS[:, date] > 0
        held = cubic_fit(date, cash, in_the_money | (regress_on == "all"))
        cash = np.where(in_the_money & (PAYOFFS[:, date] >= held), PAYOFFS[:, date], cash)
    result = price(PATHS, PUT, lookahead="full", regress_on=regress_on, **CUBIC)
    assert result.price == pytest.approx(DISCOUNT * cash.mean(), abs=1e-10)


@pytest.mark.parametrize(
    ("lookahead", "cut_off"), [(1, None), (2, None), (3, 6.0), (50, None), ([0, 3, 1, "full", 2, 0, 0, 0], None)]
)
def test_every_lookahead_is_the_cash_flow_3_16(lookahead, cut_off):
    ours, payoffs = fitted(lookahead=lookahead, truncation=cut_off), np.minimum(PAYOFFS, cut_off or np.inf)
    held = {DATES: np.zeros(len(SPOTS))}
    for date in range(DATES - 1, 0, -1):
        ahead = lookahead[date - 1] if isinstance(lookahead, list) else lookahead
        last = DATES if ahead == "full" else min(date + 1 + ahead, DATES)
        cash = np.maximum(payoffs[:, last], held[last])
        for later in range(last - 1, date, -1):
            cash = np.where(
                (payoffs[:, later] > 0) & (payoffs[:, later] >= held[later]), payoffs[:, later], DISCOUNT * cash
            )
        held[date] = cubic_fit(date, DISCOUNT * cash)
        assert ours[date] == pytest.approx(held[date], abs=1e-7)


def test_the_eight_paths_of_longstaff_and_schwartz():
    """Section 1 of their 2001 paper, which gives 0.1144."""
    later = [[1.09, 1.08, 1.34], [1.16, 1.26, 1.54], [1.22, 1.07, 1.03], [0.93, 0.97, 0.92]]
    later += [[1.11, 1.56, 1.52], [0.76, 0.77, 0.90], [0.92, 0.84, 1.01], [0.88, 1.22, 1.34]]
    model = {"type": "paths", "times": [0, 1, 2, 3], "values": [[1, *path] for path in later], "rate": 0.06}
    settings = CUBIC | {"basis": {"type": "polynomial", "degree": 2}, "lookahead": "full", "regress_on": "in_the_money"}
    result = price(model, vanilla("put", 1.1, on(1, 2, 3)), **settings)
    assert result.price == pytest.approx(0.1144, abs=5e-5)
    assert any("in sample" in warning for warning in result.warnings)


@pytest.mark.parametrize("hedge", [False, True])
@pytest.mark.parametrize(
    "deal",
    [
        MAX_CALL,
        (black_scholes(36, rate=0.06), vanilla("put", 40, bermudan(1, 16))),
        (black_scholes(95, 0.3), script("max(10 - abs(S - 100), 0)", bermudan(0.5, 10))),
    ],
    ids=["max-call", "put", "butterfly"],
)
def test_auto_is_never_much_worse_than_the_better_end(deal, hedge):
    def gap(lookahead):
        settings = {
            "basis": {"type": "polynomial", "degree": 4},
            "paths": 2000,
            "hedge": hedge,
            "relative_tolerance": 1,
        }
        return np.mean(
            [price(*deal, lookahead=lookahead, seed=seed, **settings).error_budget.duality_gap for seed in range(4)]
        )

    assert gap("auto") < 1.5 * min(gap(0), gap("full"))


def test_auto_looks_further_where_the_space_is_poor_and_reports_it():
    result = price(
        black_scholes(36, rate=0.06),
        vanilla("put", 40, bermudan(1, 16)),
        basis={"type": "polynomial", "degree": 1},
        relative_tolerance=1,
    )
    assert len(result.solver.lookahead) == 16
    assert max(result.solver.lookahead) > 0
    assert result.solver.lookahead[-2:] == [0, 0]


@pytest.mark.parametrize(
    "pinned",
    [
        {"basis": {"type": "expressions", "functions": ["1"]}},
        {"basis": {"type": "polynomial", "degree": 1}, "lookahead": 0},
        {"basis": {"type": "polynomial", "degree": 6}, "paths": 60, "hedge": False},
        {"basis": {"type": "spline", "bound": 3}},
        {"truncation": 5},
        {"paths": 3},
    ],
)
def test_a_poor_fit_never_lies_and_stops_early(pinned):
    result = certain(*MAX_CALL, tolerance=0.002, **pinned)
    assert_holds(result, MAX_CALL_VALUE, converged=False)
    assert "out of reach" in result.warnings[-1]
    assert all(name in result.warnings[-1] for name in pinned)


def test_own_paths_are_valued_out_of_sample_with_no_upper_bound():
    result = certain(simulate(100_000), PUT)
    assert_holds(result, references.bermudan("put", 36, 40, 0.2, 0.06, times(1, DATES)), converged=False)
    assert (result.interval.covers, result.upper_bound) == ("policy_value", None)
    assert (result.solver.paths, result.diagnostics.valuation_paths) == (50_000, 50_000)
    assert result.european.value == pytest.approx(references.black_scholes("put", 36, 40, 0.2, 0.06, 1), abs=0.08)


def test_an_array_of_own_paths_is_not_copied_into_the_request():
    model = simulate(100)
    assert parse(Request, {"model": model, "contract": PUT}).model.values is model["values"]


def test_own_paths_of_several_assets_come_close_to_their_model():
    contract = basket("min", "put", 36, bermudan(1, DATES))
    assert_holds(
        certain(simulate(20_000, 3), contract), price(black_scholes([36] * 3, rate=0.06), contract).price, 0.02, None
    )


@pytest.mark.parametrize(
    ("changes", "options", "words"),
    [
        ({"values": [[1.0] * 9, [1.0] * 8]}, {}, "ragged: path 1 has 8 values"),
        ({"values": np.where(np.arange(9) == 4, np.nan, SPOTS)}, {}, "not finite at time index 4"),
        ({"values": SPOTS[:, 1:]}, {}, "8 values, but there are 9 times"),
        ({"values": SPOTS[:, ::-1]}, {}, "start from today's spot"),
        ({"times": np.arange(9) / 7}, {}, "a date at 0.125"),
        ({}, {"paths": 1500}, "only 1000 paths"),
        ({}, {"outputs": ["greeks"]}, "/outputs"),
    ],
)
def test_bad_paths_are_refused(changes, options, words):
    assert words in refusal(PATHS | changes, PUT, **options)


def test_settings_that_do_not_apply_are_not_ignored():
    assert "/solver/holdout" in refusal(*MAX_CALL, holdout=0.3)
    assert "/solver/iteration" in refusal(*MAX_CALL, iteration="td")
    assert "2 look-aheads for 9" in refusal(*MAX_CALL, lookahead=[1, 2])
    assert (
        "no effect"
        in stopwise.price({"model": MAX_CALL[0], "contract": MAX_CALL[1], "solver": {"holdout": 0.5}}).warnings[0]
    )
