"""Times the same work through the library, HTTP, the SDK and the command line."""

import json
import subprocess
import tempfile
from pathlib import Path
from statistics import median

import numpy as np

import stopwise
from benchmarks.harness import table, timed
from stopwise.books import read_csv
from stopwise_client import Client
from tests.servers import STOPWISE, environment
from tests.service import samples
from tests.service.samples import changed, simulated

PUT = changed(samples.PUT, "contract", exercise={"style": "bermudan", "dates": {"end": 1, "count": 50}})
MAX_CALL = changed(samples.MAX_CALL, "solver", tolerance=0.002)
BOOK_HEADER = (
    "model.type,model.spot,model.volatility,model.rate,contract.type,contract.right,contract.strike,"
    "contract.exercise.style,contract.exercise.dates.end,contract.exercise.dates.count\n"
)
WAYS = ["Library", "HTTP", "SDK", "`stopwise price`", "`stopwise price --url`"]


def command_lines(server, *arguments):
    def run(*more):
        done = subprocess.run([STOPWISE, "price", *arguments, *more, "--json"], env=environment(), capture_output=True)
        assert done.returncode in (0, 4), done.stderr  # 4 is a price short of its tolerance

    return [lambda: run("--workers", "2"), lambda: run("--url", server.url)]


def request_ways(server, client, folder, request):
    (file := folder / "request.json").write_text(json.dumps(request))
    return [
        lambda: stopwise.price(request),
        lambda: server.http.post("/v1/price", json=request).raise_for_status(),
        lambda: client.price(request),
        *command_lines(server, file),
    ]


def own_paths_ways(server, client, folder):
    values = simulated(100_000, 50)
    bare = PUT | {"model": {"type": "paths", "times": np.linspace(0, 1, 51).tolist(), "rate": 0.06}}
    request = bare | {"model": bare["model"] | {"values": values}}
    (file := folder / "paths.json").write_text(json.dumps(bare))
    np.save(array := folder / "paths.npy", values)
    parts = {"request": (None, json.dumps(bare)), "values": array.read_bytes()}
    return [
        lambda: stopwise.price(request),
        lambda: server.http.post("/v1/price", files=parts).raise_for_status(),
        lambda: client.price(request),
        *command_lines(server, file, "--paths", array),
    ]


def book_ways(server, client, folder, rows):
    lines = (f"black_scholes,{spot},0.2,0.06,vanilla,put,40,bermudan,1,12\n" for spot in np.linspace(34, 42, rows))
    (file := folder / "book.csv").write_text(BOOK_HEADER + "".join(lines))
    headers = {"Content-Type": "text/csv", "Prefer": "wait=3600"}
    return [
        lambda: [stopwise.price(row.request) for row in read_csv(file.read_bytes())],
        lambda: server.http.post(
            "/v1/batches", content=file.read_bytes(), headers=headers, timeout=None
        ).raise_for_status(),
        lambda: client.price_book(file),
        *command_lines(server, file),
    ]


def row(name, ways, repeats=5):
    # The ways take turns, so that a busy spell of the machine falls on all of them.
    rounds = [[timed(way)[1] for way in ways] for _ in range(repeats)]
    return name, *(f"{median(times):.3f}" for times in zip(*rounds, strict=True))


def report(server, rows=2000):
    stopwise.price(PUT)  # loads the solver, as a server's workers have done
    with tempfile.TemporaryDirectory() as name, Client(server.url) as client:
        setting = (server, client, Path(name))
        measured = [
            row("Put, 50 dates, default tolerance", request_ways(*setting, PUT)),
            row("Max-call, 5 assets, ±0.002", request_ways(*setting, MAX_CALL)),
            row("Own paths, 100,000 of 50 dates", own_paths_ways(*setting)),
            row(f"Book of {rows:,} puts, 12 dates", book_ways(*setting, rows), 1),
        ]
    return table(["Seconds", *WAYS], measured)
