"""A server hands out a long job's tasks from its own process, where Numba would cost 100 MB and stall its loop."""

import json
import subprocess
import sys

from tests.solver.deals import american, bermudan, european, vanilla

DRIVER = """
import json, sys
from concurrent.futures import ProcessPoolExecutor
import stopwise
from stopwise.executor import run

class Pool(ProcessPoolExecutor):
    def map(self, tasks, deadline):
        return list(super().map(run, tasks))

with Pool(1) as pool:
    for request in json.load(sys.stdin):
        result = stopwise.price(request, pool, lambda progress: None, lambda size: None)
        print(result.solver.method, len(result.surfaces), "numba" in sys.modules)
"""
SURFACE = {"times": [0.5, 1], "strikes": [90, 110], "values": [[0.22, 0.18], [0.22, 0.19]]}
LOCAL = {"type": "local_volatility", "spot": 100, "rate": 0.03, "volatility": SURFACE}
HESTON = {"type": "heston", "spot": 100, "rate": 0, "v0": 0.04, "kappa": 1, "theta": 0.04, "vol_of_vol": 0.3, "rho": 0}
OUTPUTS = {"outputs": ["greeks", "exercise", "exposure"], "exposure": {"dates": [0.5]}}


def test_the_process_that_hands_out_tasks_never_loads_numba():
    put = {"model": LOCAL, "contract": vanilla(strike=100, exercise=bermudan(1, 2))}
    rough = {"solver": {"method": "regression", "tolerance": 0.5}}
    requests = [
        put | OUTPUTS,
        put | OUTPUTS | rough,
        put | rough | {"contract": vanilla(strike=100, exercise=american())},
        put | rough | {"solve": {"for": "/contract/strike", "price": 8}},
        {"model": HESTON, "contract": vanilla(strike=100, exercise=european())},
    ]
    ran = subprocess.run([sys.executable, "-c", DRIVER], input=json.dumps(requests), capture_output=True, text=True)
    assert ran.stdout.splitlines() == ["grid 1 False", *["regression 1 False"] * 3, "analytic 0 False"], ran.stderr
