"""The interval that a job falls back on when its time runs out before any fit is certified."""

import time

import pytest

import stopwise
from stopwise.executor import run
from tests import references
from tests.solver.deals import MAX_CALL, MAX_CALL_VALUE, american, assert_holds, black_scholes, heston, on, vanilla


class TooSlow:
    """Runs nothing in time but the tasks that may take overtime."""

    def map(self, tasks, deadline):
        return [run(task) for task in tasks] if deadline > time.monotonic() + 100 else []


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    monkeypatch.setattr("stopwise.methods.job._PATIENCE", -1.0)


def cut_short(model, contract, **solver):
    solver = {"method": "regression", "confidence": 0.9999, **solver}
    return stopwise.price({"model": model, "contract": contract, "solver": solver}, TooSlow())


def test_it_holds_the_price_and_names_the_work():
    result = cut_short(*MAX_CALL)
    assert_holds(result, MAX_CALL_VALUE, converged=False)
    assert result.interval.low > 0
    assert "9 time steps, 8 dates to fit a value on" in result.warnings[-1]


@pytest.mark.parametrize(
    ("model", "contract"),
    [
        (black_scholes(36, 0.2, 0.06), vanilla("put", 40, american())),
        (heston(), vanilla("call", 110, on(0.5, 1))),
        (
            black_scholes(),
            {
                "type": "script",
                "payoff": "max(100 - S, 0)",
                "exercise": on(0.25, 0.5, 1),
                "issuer": {"payoff": "max(100 - S, 0) + 3", "exercise": on(0.25, 0.75)},
                "events": [{"at": [0.5, 1], "pay": "0.5"}, {"at": [0.6], "stop_if": "S > 120"}],
                "exit": {"intensity": 0.3, "pay": "2"},
            },
        ),
    ],
    ids=["american", "time steps", "game"],
)
def test_it_holds_the_grids_price(model, contract):
    truth = stopwise.price({"model": model, "contract": contract, "solver": {"method": "grid"}})
    assert_holds(cut_short(model, contract), truth.price, truth.interval.half_width, converged=False)


@pytest.mark.parametrize("strike", [200, 400])
def test_it_allows_for_a_payoff_that_no_path_meets(strike):
    truth = references.black_scholes("call", 100, strike, 0.2, 0.05, 1)
    result = cut_short(black_scholes(), vanilla("call", strike, on(1)))
    assert result.interval.low <= truth < result.interval.high
    assert not result.converged


def test_it_leaves_no_trace_in_a_price_that_finishes(monkeypatch):
    request = {"model": MAX_CALL[0], "contract": MAX_CALL[1], "solver": {"method": "regression"}}
    with_it = stopwise.price(request)
    monkeypatch.setattr("stopwise.methods.job._PATIENCE", 1e9)
    assert stopwise.price(request).interval == with_it.interval


def test_a_quick_search_takes_none(monkeypatch):
    """Each trial has only a share of the time, as if the rest had passed."""
    monkeypatch.setattr("stopwise.methods.job._PATIENCE", 10.0)
    monkeypatch.setattr("stopwise.methods.regression.stopgap.stopgap", lambda _: pytest.fail("No trial is slow"))
    request = {"model": black_scholes(), "contract": vanilla("put", 100, on(0.5, 1))}
    assert stopwise.price(request | {"solve": {"for": "/model/volatility", "price": 8}}).converged
