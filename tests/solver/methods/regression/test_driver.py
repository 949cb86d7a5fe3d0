import json
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

import stopwise
from stopwise.executor import run
from tests import references
from tests.solver.deals import (
    MAX_CALL,
    MAX_CALL_VALUE,
    american,
    assert_holds,
    basket,
    bermudan,
    black_scholes,
    certain,
    price,
    refusal,
    script,
    times,
    vanilla,
)

EXAMPLES = sorted((Path(__file__).parents[4] / "examples").glob("*.json"))
DAILY_BARRIER = script("max(S)", bermudan(1, 4), events=[{"at": {"end": 1, "count": 252}, "stop_if": "min(S) < 55"}])


class Backwards:
    """Runs pickled copies of the tasks, the last first."""

    def map(self, tasks, deadline):
        return [pickle.loads(pickle.dumps(run(pickle.loads(pickle.dumps(task))))) for task in tasks[::-1]][::-1]


class Impatient:
    """Runs out of time after so many tasks."""

    def __init__(self, tasks):
        self.left = tasks

    def map(self, tasks, deadline):
        results, self.left = [run(task) for task in tasks[: self.left]], max(self.left - len(tasks), 0)
        return results


def request(model, contract, **solver):
    return {"model": model, "contract": contract, "solver": {"method": "regression"} | solver}


@pytest.mark.parametrize("deal", [MAX_CALL, (black_scholes(), vanilla(exercise=american()))])
def test_the_same_bits_on_any_executor(deal):
    asked = request(*deal, tolerance=0.002) | {"outputs": ["greeks", "exercise"]}
    assert stopwise.price(asked).model_dump(exclude={"seconds"}) == stopwise.price(asked, Backwards()).model_dump(
        exclude={"seconds"}
    )


def test_the_seed_matters_and_the_outputs_do_not():
    assert (
        price(*MAX_CALL, seed=1).price
        != price(*MAX_CALL).price
        == price(*MAX_CALL, outputs=["greeks", "exercise"]).price
    )


@pytest.mark.parametrize("tolerance", [0.05, 0.005, 0.0008])
def test_it_works_until_the_tolerance_is_met(tolerance):
    result = certain(*MAX_CALL, tolerance=tolerance)
    assert_holds(result, MAX_CALL_VALUE, 1e-4)
    assert result.interval.half_width <= tolerance
    assert sum(result.error_budget.model_dump().values()) == pytest.approx(result.interval.half_width)


def test_either_tolerance_will_do():
    assert price(*MAX_CALL, tolerance=1e-9, relative_tolerance=0.01).converged


def test_a_tolerance_near_float32_rounding_takes_double_precision():
    result = certain(black_scholes(), vanilla(exercise=bermudan(count=4)), tolerance=3e-6)
    assert_holds(result, references.bermudan("put", 100, 100, 0.2, 0.05, times(count=4), points=2**18))
    assert result.diagnostics.precision == "float64"


def test_a_tolerance_below_any_rounding_stops_early_and_says_so():
    result = price(black_scholes(), vanilla(), tolerance=1e-15)
    assert not result.converged
    assert "floating point" in result.warnings[-1]


def test_out_of_time_gives_the_interval_reached():
    result = stopwise.price(request(*MAX_CALL, tolerance=1e-6, confidence=0.9999), Impatient(8))
    assert_holds(result, MAX_CALL_VALUE, converged=False)
    assert "max_seconds" in result.warnings[-1]


def test_out_of_time_with_no_interval_is_refused():
    assert "/solver/max_seconds" in refusal(*MAX_CALL, max_seconds=1e-9)


def test_progress_shows_the_interval_narrowing():
    seen = []
    result = stopwise.price(request(*MAX_CALL, tolerance=3e-4), on_progress=seen.append)
    widths = [progress.interval.half_width for progress in seen if progress.interval]
    assert seen[0].stage == "fitting"
    assert widths[0] > result.interval.half_width


def test_the_settings_reported_can_be_sent_back():
    first = certain(*MAX_CALL)
    again = stopwise.price(request(*MAX_CALL) | {"solver": first.model_dump(mode="json")["solver"]})
    assert_holds(again, MAX_CALL_VALUE, 1e-4)
    assert again.solver == first.solver


def test_a_fit_cut_into_slices_is_as_good(monkeypatch):
    monkeypatch.setattr("stopwise.methods.regression.driver.tasks.TASK_SECONDS", 0.002)
    result = certain(black_scholes(36, rate=0.06), vanilla("put", 40, bermudan(count=50)), tolerance=5e-4)
    assert_holds(result, references.bermudan("put", 36, 40, 0.2, 0.06, times(count=50)))
    assert result.diagnostics.fits == 1


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_every_example_prices(path):
    asked = json.loads(path.read_text())
    # A loose price leaves too much bias for a tolerance on the Greeks.
    result = stopwise.price(asked if "greeks" in asked else asked | {"solver": {"relative_tolerance": 0.01}})
    assert result.converged
    assert all("dropped as past" in warning for warning in result.warnings)  # a live trade keeps its past dates
    assert result.price > 0


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's peak memory")
@pytest.mark.parametrize(
    ("asked", "megabytes"),
    [
        (
            request(
                black_scholes([100] * 5), basket("max", "call", exercise=bermudan(3, 9)), tolerance=1e-6, max_seconds=4
            ),
            400,  # a worker's limit, of which Numba takes about 100
        ),
        (
            request(
                black_scholes([100] * 500), basket("max", "call", exercise=bermudan(3, 3)), relative_tolerance=0.01
            ),
            1500,
        ),
        (request(black_scholes([100] * 30), DAILY_BARRIER, relative_tolerance=0.03), 1500),
    ],
    ids=["5 assets", "500 assets", "30 assets daily"],
)
def test_memory_is_bounded(asked, megabytes):
    code = "import json, sys, stopwise; stopwise.price(json.load(sys.stdin)); print(open('/proc/self/status').read())"
    status = subprocess.run(
        [sys.executable, "-c", code], input=json.dumps(asked), text=True, capture_output=True, check=True
    )
    assert int(status.stdout.partition("VmHWM:")[2].split()[0]) < 1024 * megabytes
