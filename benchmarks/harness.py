"""What the benchmarks share: timing a request over HTTP, and writing a table."""

import time
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
IMAGES = DOCS / "images"


def timed(function, *arguments, **options):
    """The function's result, and the seconds that it took."""
    started = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - started


def cpu(function, *arguments, runs=3):
    """The function's result, and the least milliseconds of CPU time that it took in so many runs."""
    times = []
    for _ in range(runs):
        started = time.process_time()
        result = function(*arguments)
        times.append(1e3 * (time.process_time() - started))
    return result, min(times)


def timed_price(server, request, **solver):
    """The result, and the seconds that the whole call took."""
    request = request | {"solver": request.get("solver", {}) | solver}
    response, seconds = timed(server.http.post, "/v1/price", json=request)
    assert response.status_code == 200, response.text
    return response.json(), seconds


def median_price(server, request, runs, **solver):
    """Of so many seeds, the one that took the median time."""
    results = [timed_price(server, request, seed=seed, **solver) for seed in range(runs)]
    return sorted(results, key=lambda run: run[1])[runs // 2]


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)
