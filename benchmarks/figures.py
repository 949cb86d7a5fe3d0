"""Measures everything in docs/figures.md, and writes it there between the page's markers.

python -m benchmarks.figures [section ...]
"""

import os
import platform
import re
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from benchmarks import (
    barriers,
    bonds,
    coverage,
    fitting,
    interfaces,
    netting,
    peers,
    portfolios,
    random_requests,
    rates,
    service,
    sizes,
    skew,
    start,
    swing,
    vanillas,
)
from benchmarks.differential import report as differential
from benchmarks.harness import DOCS
from tests.servers import Server


def machine(_):
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[1]
    libraries = ", ".join(f"{name} {version(name)}" for name in ("NumPy", "SciPy", "Numba", "QuantLib"))
    return f"{processor}, {os.cpu_count()} cores. Python {platform.python_version()}, {libraries}."


SECTIONS = {
    "machine": machine,
    "regression": peers.regression_engines,
    "grids": peers.grid_engines,
    "chains": lambda _: vanillas.report(),
    "fitting": lambda _: fitting.report(),
    "rates": lambda _: rates.report(),
    "skew": lambda _: skew.report(),
    "barriers": lambda _: barriers.report(),
    "bonds": lambda _: bonds.report(),
    "swing": lambda _: swing.report(),
    "portfolios": lambda _: portfolios.report(),
    "netting": lambda _: netting.size(),
    "ore": lambda _: netting.peer(),
    "records": sizes.records,
    "coverage": lambda _: coverage.by_method(),
    "cva": lambda _: netting.coverage(),
    "differential": lambda _: differential.summary(list(differential.trials_of(range(115_000, 120_000)))),
    "random": random_requests.report,
    "scaling": sizes.scaling,
    "greeks": sizes.greeks,
    "interfaces": interfaces.report,
    "service": lambda _: service.report(),
    "start": lambda _: start.report(),
}


def main(names):
    page = DOCS / "figures.md"
    with tempfile.TemporaryDirectory() as folder, Server(folder, workers=2) as server:
        for name in names or SECTIONS:
            print(measured := SECTIONS[name](server), end="\n\n", flush=True)
            opening, closing, text = f"<!-- {name} -->", f"<!-- /{name} -->", page.read_text(encoding="utf-8")
            before, after = text[: text.index(opening)], text[text.index(closing) :]
            page.write_text(f"{before}{opening}\n\n{measured}\n\n{after}", encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1:])
