"""The first minutes: with no kernel compiled, and with only some of the solver loaded."""

import json
import subprocess
import sys
import time

import pytest

from stopwise import compiling
from stopwise.executor import InProcess
from tests.servers import STOPWISE, environment, eventually

MODEL = {"type": "black_scholes", "spot": 36, "volatility": 0.2, "rate": 0.06}
PUT = {"type": "vanilla", "right": "put", "strike": 40, "exercise": {"style": "american", "expiry": 1}}
HURRIED = {"model": MODEL, "contract": PUT, "solver": {"max_seconds": 1}}
"""Compiling its kernel takes several times as long."""


@pytest.fixture
def no_kernels(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache" / "stopwise-kernels"


def test_a_task_that_compiles_leaves_the_next_its_time(monkeypatch):
    now = [0.0]
    for clock in ("monotonic", "perf_counter"):
        monkeypatch.setattr(time, clock, lambda: now[0])

    def work():
        now[0] += 10

    compile = compiling.under_way()(work)
    assert len(InProcess().map([compile, work, work], deadline=1)) == 2


@pytest.mark.slow
def test_the_command_says_once_that_it_compiles(no_kernels):
    def run():
        command = [STOPWISE, "price", "-", "--json"]
        return subprocess.run(command, input=json.dumps(HURRIED), env=environment(), capture_output=True, text=True)

    first, second = run(), run()
    assert (first.stderr.count("Compiling"), second.stderr) == (1, "")
    assert json.loads(first.stdout)["price"] == json.loads(second.stdout)["price"] == pytest.approx(4.4867, abs=1e-3)


def test_a_server_with_no_kernels_is_ready_and_keeps_compiling_out_of_its_limits(no_kernels, start_server):
    server = start_server(workers=2, max_check_seconds=1)
    assert not any(entry.suffix != ".lock" for entry in no_kernels.iterdir())
    bermudan = PUT | {"exercise": {"style": "bermudan", "dates": {"end": 1, "count": 4}}}
    solving = {"solve": {"for": "/contract/strike", "price": 4}}
    for request in (HURRIED, HURRIED | {"contract": bermudan, "solver": {"max_seconds": 2}} | solving):
        answer = server.http.post("/v1/price", json=request)
        assert answer.json().get("converged"), answer.text
    eventually(lambda: "All kernels are compiled" in server.log.read_text(), 600)
    assert "worker" not in server.log.read_text()


def test_a_put_loads_no_regression():
    program = f"import sys, stopwise; stopwise.price({HURRIED}); print([m for m in sys.modules if '.regression' in m])"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
