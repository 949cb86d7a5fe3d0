"""Times the first minutes, each from an empty cache of kernels: python -m benchmarks.start [--make-test]

It clones the last commit into a temporary folder and installs it there, so it needs git, make and a package index.
"""

import argparse
import json
import os
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx

from benchmarks.harness import table
from tests.servers import environment, free_port

CHECKOUT = Path(__file__).parents[1]
PUT = {
    "model": {"type": "black_scholes", "spot": 36, "volatility": 0.2, "rate": 0.06},
    "contract": {"type": "vanilla", "right": "put", "strike": 40, "exercise": {"style": "american", "expiry": 1}},
}


class Clone:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        subprocess.run(["git", "clone", "--quiet", CHECKOUT, folder / "clone"], check=True)

    def settings(self, cache):
        variables = environment(port=self.port, database=f"sqlite:///{self.folder}/jobs.db")
        variables = {name: value for name, value in variables.items() if not name.startswith("PYTHON")}
        return {"cwd": self.folder / "clone", "env": variables | {"NUMBA_CACHE_DIR": str(self.folder / cache)}}

    def seconds(self, cache, *command, stdin=""):
        began = time.perf_counter()
        ran = subprocess.run(command, input=stdin, text=True, capture_output=True, **self.settings(cache))
        assert ran.returncode == 0, ran.stdout + ran.stderr
        return time.perf_counter() - began

    def serve(self):
        """Seconds from `make serve` to the end of pip, and from there to the answer to the README's request."""
        request = json.loads(re.search(r"-d '(.*?)'", (CHECKOUT / "README.md").read_text(), re.DOTALL)[1])
        began, settings = time.perf_counter(), self.settings("serving")
        make = ["make", "serve", f"PYTHON={sys.executable}"]
        server = subprocess.Popen(make, stdout=subprocess.PIPE, text=True, start_new_session=True, **settings)
        try:
            next(line for line in server.stdout if "compileall" in line)  # make echoes the command that follows pip
            installed = time.perf_counter()
            while not self.answers(request):
                assert server.poll() is None
                time.sleep(0.1)
            return installed - began, time.perf_counter() - installed
        finally:
            os.killpg(server.pid, signal.SIGKILL)

    def answers(self, request):
        try:
            answer = httpx.post(f"http://127.0.0.1:{self.port}/v1/price", json=request, timeout=120, trust_env=False)
        except httpx.ConnectError:
            return False
        return answer.raise_for_status().json()["converged"]


def rows(make_test):
    with tempfile.TemporaryDirectory() as folder:
        clone, stopwise = Clone(Path(folder)), ".venv/bin/stopwise"
        pip, rest = clone.serve()
        yield "`make serve` in a fresh clone: the environment and pip", pip
        yield "From there until the README's request is answered", rest
        first, *warm = (clone.seconds("put", stopwise, "price", "-", stdin=json.dumps(PUT)) for _ in range(10))
        yield "The first `stopwise price` of a put", first
        yield "A later one, the median of 9", statistics.median(warm)
        yield "`stopwise compile`", clone.seconds("all", stopwise, "compile")
        if make_test:
            clone.seconds("tests", "make", ".venv/installed-dev")
            yield "`make test`, once installed", clone.seconds("tests", "make", "test")


def report(make_test=False):
    return table(["From an empty cache", "Seconds"], [(what, f"{seconds:.2f}") for what, seconds in rows(make_test)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--make-test", action="store_true", help="also time `make test`, which takes minutes")
    print(report(parser.parse_args().make_test))
