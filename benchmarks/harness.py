"""What the benchmarks share: timing a request over HTTP, and writing a table."""

import time


def timed_price(server, request, **solver):
    """The result, and the seconds that the whole call took."""
    request = request | {"solver": request.get("solver", {}) | solver}
    started = time.perf_counter()
    response = server.http.post("/v1/price", json=request)
    seconds = time.perf_counter() - started
    assert response.status_code == 200, response.text
    return response.json(), seconds


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)
