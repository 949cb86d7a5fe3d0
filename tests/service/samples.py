"""Requests and small steps that the service's tests share."""

import io
import json

import numpy as np

from tests.servers import eventually

WAIT = {"Prefer": "wait=100"}
PUT = {
    "model": {"type": "black_scholes", "spot": 36, "volatility": 0.2, "rate": 0.06},
    "contract": {
        "type": "vanilla",
        "right": "put",
        "strike": 40,
        "exercise": {"style": "bermudan", "dates": {"end": 1, "count": 4}},
    },
}
MAX_CALL = {
    "model": {"type": "black_scholes", "spot": [100] * 5, "volatility": 0.2, "rate": 0.05, "dividend_yield": 0.1},
    "contract": {
        "type": "basket",
        "aggregate": "max",
        "right": "call",
        "strike": 100,
        "exercise": {"style": "bermudan", "dates": {"end": 3, "count": 9}},
    },
    "solver": {"tolerance": 0.1},
}
ENDLESS = MAX_CALL | {"solver": {"method": "regression", "tolerance": 1e-4, "max_seconds": 600}}
TURNS_NAN = PUT | {"contract": {"type": "script", "payoff": "log(S - 30)", "exercise": PUT["contract"]["exercise"]}}
OWN_PATHS = PUT | {"model": {"type": "paths", "times": [0, 0.25, 0.5, 0.75, 1], "rate": 0.06}}


def portfolio(trades, scenarios):
    """American puts and one Bermudan on two desks, in days that move the spot alone."""
    american = PUT["contract"] | {"exercise": {"style": "american", "expiry": 1}}
    contracts = [PUT["contract"], *(american | {"strike": 35 + 10 * each / trades} for each in range(1, trades))]
    asset = {"type": "black_scholes", "spot": 36, "volatility": 0.2}
    return {
        "currency": "EUR",
        "market": {"currencies": {"EUR": {"rate": 0.06}}, "assets": {"ACME": asset}},
        "trades": [
            {"id": f"put-{each}", "on": ["ACME"], "contract": contract, "labels": {"desk": "AB"[each % 2]}}
            for each, contract in enumerate(contracts)
        ],
        "scenarios": [{"id": str(day), "spot": {"ACME": 0.04 * day / scenarios - 0.02}} for day in range(scenarios)],
    }


def changed(request, part, **fields):
    return request | {part: request.get(part, {}) | fields}


def bits(result):
    """A result without what may differ between two runs of one request."""
    return {name: value for name, value in result.items() if name not in ("seconds", "job_id")}


def simulated(paths, steps=4):
    """The model of `PUT` over one year, as [path][time]."""
    moves = np.random.default_rng(0).normal(0.04 / steps, 0.2 / steps**0.5, (paths, steps))
    return 36 * np.exp(np.hstack([np.zeros((paths, 1)), moves.cumsum(axis=1)]))


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def upload(content, request=OWN_PATHS):
    return {"data": {"request": json.dumps(request)}, "files": {"values": content}}


def submit(server, request, **options):
    answer = server.http.post("/v1/jobs", json=request, **options)
    assert answer.status_code == 202, answer.text
    return answer.headers["Location"]


def price(server, request):
    answer = server.http.post("/v1/price", json=request)
    assert answer.status_code == 200, answer.text
    return answer.json()


def ended(server, location):
    return server.http.get(location, headers=WAIT).json()


def until_running(server, location):
    eventually(lambda: server.http.get(location).json()["status"] == "running")


def refusal(answer, status):
    assert (answer.status_code, answer.headers["Content-Type"]) == (status, "application/problem+json"), answer.text
    assert answer.json()["status"] == status
    return answer.json()


def metric(server, name, **options):
    lines = server.http.get("/metrics", **options).text.splitlines()
    return float(next(line for line in lines if line.startswith(f"{name} ")).rpartition(" ")[2])


def held_job(server, request, **options):
    """The location of a job that is in the middle of its work, and the workers, which are suspended."""
    eventually(lambda: metric(server, "stopwise_workers", **options) == server.settings["workers"])
    workers = server.workers()
    while True:
        location = submit(server, request, **options)
        for worker in workers:
            worker.suspend()
        if server.http.get(location, **options).json()["status"] == "running":
            return location, workers
        for worker in workers:
            worker.resume()


def events(lines):
    for line in lines:
        if line.startswith("event: "):
            yield line.removeprefix("event: "), json.loads(next(lines).removeprefix("data: "))
