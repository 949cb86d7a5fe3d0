"""What the service adds to the solver, and how it behaves under load, with two workers on loopback.

Run it from the checkout, on a quiet machine: python -m benchmarks.service [NAME ...]
"""

import json
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from statistics import median, quantiles

import psutil

from benchmarks.harness import timed
from tests.servers import Server, eventually
from tests.service.samples import (
    ENDLESS,
    OWN_PATHS,
    PUT,
    changed,
    ended,
    metric,
    npy,
    portfolio,
    price,
    simulated,
    submit,
    upload,
)

WORKERS = 2
JUMPS = {"type": "merton", "jump_intensity": 0.1, "jump_mean": -0.1, "jump_volatility": 0.1}
MONTHLY_PUT = changed(PUT, "contract", exercise={"style": "bermudan", "dates": {"end": 1, "count": 12}})


@contextmanager
def serving(workers=WORKERS):
    with tempfile.TemporaryDirectory() as folder, Server(folder, workers=workers) as server:
        eventually(lambda: metric(server, "stopwise_workers") == workers)
        yield server


def spaced(count, pause, action, *arguments):
    """The seconds that each of `count` calls takes."""
    for _ in range(count):
        time.sleep(pause)
        yield timed(action, *arguments)[1]


def seeded(seed):
    return changed(MONTHLY_PUT, "solver", seed=seed)


def megabytes(server):
    processes = [psutil.Process(server.process.pid), *server.workers()]
    return "+".join(f"{process.memory_info().rss / 1e6:.0f}" for process in processes)


def busy_seconds(server):
    return sum(sum(worker.cpu_times()[:2]) for worker in server.workers())


def start():
    def once():
        started = time.perf_counter()
        with serving():
            return time.perf_counter() - started

    yield f"- From launch until both workers are ready: {median(once() for _ in range(3)):.2f} s (median of 3)"


def overhead():
    american = changed(PUT, "contract", exercise={"style": "american", "expiry": 1})
    with serving() as server:
        calls = [timed(price, server, changed(american, "model", spot=36 + step / 100)) for step in range(200)]
    outside = median(seconds - result["seconds"] for result, seconds in calls)
    yield f"- An American put through HTTP: {median(seconds for _, seconds in calls) * 1e3:.1f} ms (median of 200)"
    yield f"  - added by the client, HTTP, the store and the pool: {outside * 1e3:.1f} ms"


def cpu(jobs=200, clients=20):
    """The server's own processor time, without its workers', and so much the same on a busy machine."""

    def queued(server, request):
        return ended(server, submit(server, request))

    as_script = {"type": "script", "payoff": "max(40 - S, 0)", "exercise": MONTHLY_PUT["contract"]["exercise"]}
    ways = {
        "through /v1/price": price,
        "queued with /v1/jobs, and then read": queued,
        "as a script, likewise": lambda server, request: queued(server, request | {"contract": as_script}),
        "with jumps, in two trips": lambda server, request: queued(server, changed(request, "model", **JUMPS)),
    }
    with serving(workers=1) as server:
        process = psutil.Process(server.process.pid)
        for name, way in ways.items():
            way(server, MONTHLY_PUT)
            costs = []
            for at_once in (1, clients):
                with ThreadPoolExecutor(at_once) as threads:
                    before = sum(process.cpu_times()[:2])
                    list(threads.map(partial(way, server), map(seeded, range(jobs))))
                    costs.append((sum(process.cpu_times()[:2]) - before) / jobs * 1e3)
            yield f"- The server's CPU for a put {name}: {costs[0]:.1f} ms, and {costs[1]:.1f} with {clients} clients"


def saturation():
    with serving() as server:
        long_jobs = [submit(server, ENDLESS) for _ in range(2 * WORKERS)]
        time.sleep(3)
        slow = quantiles(spaced(2000, 0.002, server.http.get, "/healthz"), n=100)[-1]
        yield f"- /healthz behind {len(long_jobs)} long jobs: {slow * 1e3:.1f} ms at the 99th percentile"
        puts = list(spaced(20, 0.2, price, server, MONTHLY_PUT))
        yield f"- A put behind them: median {median(puts):.2f} s, worst of 20 {max(puts):.2f} s"
        for job in reversed(long_jobs):
            server.http.post(f"{job}/cancel")
        _, idle = timed(eventually, lambda: all(worker.status() == "sleeping" for worker in server.workers()))
        yield f"- From cancelling them until the workers are idle: {idle:.2f} s"


def crowd(jobs=2000, clients=50):
    with serving() as server, ThreadPoolExecutor(clients) as threads:
        started, memory, succeeded = time.perf_counter(), [], set()
        for count, job in enumerate(
            threads.map(lambda seed: ended(server, submit(server, seeded(seed))), range(jobs)), 1
        ):
            if job["status"] == "succeeded":
                succeeded.add(job["id"])
            if count % (jobs // 4) == 0:
                memory.append(megabytes(server))
        rate = jobs / (time.perf_counter() - started)
        yield f"- {clients} clients: {len(succeeded)} of {jobs} jobs succeeded, {rate:.0f} a second"
        yield f"  - MB of server+workers after each quarter: {', '.join(memory)}"


def book(rows=10_000):
    trades = [changed(MONTHLY_PUT, "model", spot=32 + 12 * row / rows) for row in range(rows)]
    with serving() as server:
        busy, memory, puts = busy_seconds(server), [], []
        answer, accepted = timed(server.http.post, "/v1/batches", json=trades)
        location, batch = answer.headers["Location"], answer.json()
        while not batch["finished_at"]:
            puts.append(timed(price, server, MONTHLY_PUT)[1])
            memory.append(megabytes(server))
            batch = server.http.get(f"{location}?limit=0", headers={"Prefer": "wait=1"}).json()
        busy = (busy_seconds(server) - busy) / WORKERS * batch["rows_per_second"] / rows
        yield f"- A book: {batch['counts']['succeeded']} of {rows} rows priced, {batch['rows_per_second']:.0f} a second"
        yield f"  - accepted in {accepted:.2f} s; workers {busy:.0%} busy; worst put meanwhile {max(puts):.2f} s"
        yield f"  - MB of server+workers, early, halfway, late: {memory[0]}, {memory[len(memory) // 2]}, {memory[-1]}"


def portfolios(trades=(1000, 4000), scenarios=1000):
    for count in trades:
        with serving() as server:
            process = psutil.Process(server.process.pid)
            answer = server.http.post("/v1/portfolios", json=portfolio(count, scenarios), headers={"Prefer": "wait=0"})
            location, memory, size = answer.headers["Location"], [], 0
            while server.http.get("/v1/jobs").json()["items"][0]["finished_at"] is None:
                memory.append(process.memory_info().rss)
                time.sleep(0.05)
            with server.http.stream("GET", location) as job:
                for piece in job.iter_bytes(1 << 20):
                    memory.append(process.memory_info().rss)
                    size += len(piece)
        yield f"- {count:,} trades in {scenarios:,} scenarios: a result of {size / 1e6:.0f} MB"
        yield f"  - the server's memory, while it is made and read: at most {max(memory) / 1e6:.0f} MB"


def paths(count=100_000, dates=50):
    request = changed(OWN_PATHS, "model", times=[date / dates for date in range(dates + 1)])
    request = changed(request, "contract", exercise={"style": "bermudan", "dates": {"end": 1, "count": dates}})
    values = simulated(count, dates)
    as_json = json.dumps(changed(request, "model", values=values.tolist())).encode()
    bodies = {
        ".npy": upload(npy(values), request),
        "JSON": {"content": as_json, "headers": {"Content-Type": "application/json"}},
    }
    with serving() as server:
        for form, body in bodies.items():
            calls = [timed(server.http.post, "/v1/price", **body) for _ in range(3)]
            total = median(seconds for _, seconds in calls)
            solving = median(answer.raise_for_status().json()["seconds"] for answer, _ in calls)
            yield f"- {count:,} paths of {dates} dates as {form}: {total:.2f} s, {solving:.2f} s of it solving"


MEASURES = {each.__name__: each for each in (start, overhead, cpu, saturation, crowd, book, portfolios, paths)}


def report(names=()):
    return "\n".join(line for name in names or MEASURES for line in MEASURES[name]())


if __name__ == "__main__":
    print(report(sys.argv[1:]))
