"""Stores as they are contracted, and those with too many levels to value them all."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import stopwise
from stopwise.books import read_csv
from stopwise.contracts.inventory import Interpolation
from stopwise.methods import coarsening
from stopwise.methods.grid import stock
from stopwise.outputs.inventory import intrinsic
from stopwise.problem import spacing
from stopwise.problem.deal import Deal
from stopwise.problem.spacing import coarsenings
from stopwise.spec import Request, parse
from tests.inventories import Terms, best_schedule, forward_curve, on_a_forward_curve, storage
from tests.solver.deals import assert_holds, certain, price

MODEL = forward_curve([26, 24, 33, 38], 6, 0.6, every=0.25)
MONTHS = (np.arange(12) / 12).tolist()


def steps(*pairs):
    return {"times": [time for time, _ in pairs], "values": [value for _, value in pairs]}


DATED = storage(
    MONTHS,
    steps((0, 10), (0.6, 8)),
    steps((0, 3), (0.3, 0), (0.45, 2)),
    steps((0, 1), (0.5, 4)),
    min_stock=steps((0, 0), (0.55, 4), (0.8, 0)),
    injection_loss=0.02,
    withdrawal_loss=0.01,
)
LINEAR = storage(
    MONTHS,
    100,
    30,
    10,
    ratchet_shape="linear",
    ratchets=[{"stock": 45, "injection": 26, "withdrawal": 31}, {"stock": 100, "injection": 9, "withdrawal": 37}],
)


def deal_of(contract):
    return Deal.of(parse(Request, {"model": MODEL, "contract": contract}))


@pytest.mark.parametrize("method", ["grid", "regression"])
def test_dated_limits_and_fuel_against_induction_and_a_linear_programme(method):
    result, truth = certain(MODEL, DATED, method=method), on_a_forward_curve(MODEL, Terms.of(DATED), MONTHS)
    assert_holds(result, truth, 2e-5 * truth)
    assert result.inventory.intrinsic == pytest.approx(best_schedule(MODEL, DATED), rel=1e-9)
    assert max(each.value for each in result.inventory.volumes[4:6]) <= 0  # no injections during the works


def dated(low, high):
    values = st.integers(low, high).map(lambda tenths: tenths / 10)
    return values | st.lists(values, min_size=3, max_size=3).map(lambda each: {"times": [0, 0.3, 0.7], "values": each})


@settings(max_examples=60, deadline=None, derandomize=True)
@given(dated(50, 100), dated(0, 30), dated(0, 40), dated(0, 50), st.integers(0, 5), st.integers(0, 5))
def test_any_dated_store_is_refused_or_has_the_linear_programmes_intrinsic_value(top, into, out, least, first, last):
    contract = storage(MONTHS, top, into, out, min_stock=least, initial=first, final=last, injection_loss=0.03)
    if (truth := best_schedule(MODEL, contract)) is None:
        with pytest.raises(stopwise.InvalidRequest, match="can only be"):
            deal_of(contract)
        return
    deal = deal_of(contract)
    assert intrinsic(deal) == pytest.approx(truth, abs=1e-7)
    assert (
        truth - 0.5 < intrinsic(deal.rounded(Interpolation(500))) < truth + 1e-7
    )  # a chord lies below a concave value
    for side in (-1, 1):
        for each in [*coarsenings(deal.script.inventory, side > 0)][:3]:
            assert side * (intrinsic(deal.rounded(each.rounding)) - truth) > -1e-7


def test_linear_ratchets_with_no_volatility_are_a_linear_programme():
    result, truth = price(MODEL | {"volatility": 0}, LINEAR, method="auto"), best_schedule(MODEL, LINEAR)
    assert result.converged
    assert_holds(result, truth)
    assert result.inventory.intrinsic == pytest.approx(truth, rel=1e-5)
    deal = deal_of(LINEAR)
    for side in (-1, 1):
        for each in [*coarsenings(deal.script.inventory, side > 0)][::4]:
            assert side * (intrinsic(deal.rounded(each.rounding)) - truth) > 0


def test_no_rounding_is_built_whose_levels_could_not_fit(monkeypatch):
    inventory, steps_tried = deal_of(LINEAR).script.inventory, []
    rounded = type(inventory).rounded
    monkeypatch.setattr(spacing, "MOST_LEVELS", 100)
    monkeypatch.setattr(type(inventory), "rounded", lambda *given: steps_tried.append(given[1].step) or rounded(*given))
    assert [*coarsenings(inventory, True)]
    assert min(steps_tried) >= np.ptp(inventory.extent) / 100


@pytest.mark.slow
def test_the_methods_agree_on_linear_ratchets():
    grid, regression = price(MODEL, LINEAR, method="grid"), certain(MODEL, LINEAR, relative_tolerance=0.05)
    assert grid.converged
    assert not grid.inventory.exact_levels
    assert_holds(regression, grid.price)


@pytest.mark.parametrize("seed", [pytest.param(0, marks=pytest.mark.slow), 1, 2])
@pytest.mark.parametrize("stand_in", [False, True])
def test_even_cells_hold_what_the_exact_levels_give(seed, stand_in, monkeypatch):
    rng = np.random.default_rng(seed)
    rates = iter(rng.integers(30, 130, 6).tolist())
    edges = sorted(rng.choice(np.arange(1, 600), 2, replace=False).tolist())
    ratchets = [{"stock": edge, "injection": next(rates), "withdrawal": next(rates)} for edge in edges]
    contract = storage(np.arange(20) / 20, 601, *rates, ratchets=ratchets, initial=100, final=100)
    outputs = ["greeks"] * (seed == 0 and stand_in)
    with monkeypatch.context() as patch:
        patch.setattr(stock, "FEW_LEVELS", 1000)
        patch.setattr(coarsening, "FEW_LEVELS", 1000)
        exact = price(MODEL, contract, outputs, method="grid", relative_tolerance=2e-4)
    monkeypatch.setattr(stock, "_QUICK_SECONDS", 0)
    if stand_in:
        monkeypatch.setattr(stock, "exact_levels", lambda inventory: None)
    found = price(MODEL, contract, outputs, method="grid")
    assert (exact.inventory.exact_levels, found.inventory.exact_levels, found.converged) == (True, False, True)
    assert_holds(found, exact.price)
    figures = [[*each.inventory.volumes, *each.inventory.forward_deltas] for each in (exact, found)]
    if outputs:
        figures = [[*each.greeks.vega, each.greeks.rho, each.greeks.theta] for each in (exact, found)]
    for one, other in zip(*figures, strict=True):
        assert abs(one.value - other.value) <= 3 * (one.std_error + other.std_error) + 1e-9


@pytest.mark.parametrize(
    ("changes", "pointer", "words"),
    [
        ({"min_stock": steps((0, 0), (0.1, 10))}, "/contract/min_stock", "At time 0.666667 it is 10, above"),
        ({"min_stock": steps((0, 0), (0.05, 7))}, "/contract/min_stock", "at least 7, and can only be from 0 to 6"),
        ({"initial": 10, "capacity": steps((0, 10), (0.05, 5))}, "/contract/capacity", "at most 5"),
        ({"injection": steps((0.5, 1), (0.2, 2))}, "/contract/injection/times/1", "must rise"),
        ({"withdrawal": {"times": [0], "values": [1, 2]}}, "/contract/withdrawal/values", "2 values for 1"),
        ({"injection_loss": 1}, "/contract/injection_loss", "less than 1"),
        ({"ratchet_shape": "linear"}, "/contract/ratchet_shape", "no ratchets"),
    ],
)
def test_terms_that_cannot_hold_are_refused_by_name(changes, pointer, words):
    with pytest.raises(stopwise.InvalidRequest) as refused:
        deal_of(DATED | changes)
    assert (refused.value.errors[0].pointer, words in refused.value.errors[0].detail) == (pointer, True)


def test_a_book_takes_dated_terms_as_columns_and_a_loss_as_a_percentage():
    cells = {
        "model.type": "forward_curve",
        "model.forwards.times": "0|0.5",
        "model.forwards.values": "26|34",
        "model.reversion": "6",
        "model.volatility": "60%",
        "model.rate": "4%",
        "contract.type": "storage",
        "contract.dates": "0.25|0.75",
        "contract.capacity.times": "0|0.6",
        "contract.capacity.values": "10|8",
        "contract.final": "0",
        "contract.injection": "2",
        "contract.withdrawal": "3",
        "contract.injection_loss": "2%",
    }
    (row,) = read_csv(f"{','.join(cells)}\n{','.join(cells.values())}\n".encode())
    assert (row.request.contract.capacity.values, row.request.contract.injection_loss) == ([10, 8], 0.02)
