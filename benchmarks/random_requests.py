"""Prices random requests across all models, contracts and outputs, at default accuracy, and ranks them by time.

python -m benchmarks.random_requests [count] [first seed]
"""

import json
import sys
import tempfile
import time

import numpy as np

from benchmarks.harness import table, timed
from benchmarks.random_contracts import SHARES
from benchmarks.random_markets import sometimes
from stopwise_service.engines.pool import GRACE_SECONDS
from tests.servers import Server, eventually
from tests.service.samples import metric

MAX_SECONDS = 20
UNSEEN = 500_000
"""Nothing is tuned on the seeds from here on."""
PROMPT = 1.0
"""Seconds within which a request should have a first interval."""


def draw(seed):
    """A family's name, and a request."""
    rng = np.random.default_rng(seed)
    family = rng.choice(list(SHARES), p=np.array(list(SHARES.values())) / 100)
    request = family(rng)
    if "solve" not in request:
        request |= sometimes(rng, 0.1, discount_spread=rng.uniform(0.002, 0.02))
    diffuses, stops = request["model"]["type"] != "markov_chain", _stops(request)
    has_stock = family.__name__ in ("inventories", "dated_stores")
    chances = {"greeks": 0.25 * diffuses, "exercise": 0.1 * stops, "exposure": 0.05 * (diffuses and not has_stock)}
    chances["cash_flows"] = 0.05 * (not has_stock and family.__name__ not in ("perpetuals", "chains"))
    if outputs := [name for name, chance in chances.items() if rng.random() < chance]:
        request["outputs"] = outputs
    if "exposure" in outputs:
        request["exposure"] = {"dates": [0.1, 0.25, 0.5, 0.75, 1, 1.5, 2, 3, 5]}
    return family.__name__, request


def _stops(request):
    """Whether someone may end the contract, by a single decision."""
    contract = request["contract"]
    return "bond" in contract["type"] or ("exercise" in contract and "rights" not in contract["exercise"])


def describe(request):
    model, contract = request["model"], request["contract"]
    exercise = contract.get("exercise", {})
    terms = [contract.get(name) for name in ("type", "aggregate", "right", "payoff")]
    terms.append(contract.get("barrier", {}).get("kind"))
    assets, factors = np.size(model.get("spot", 1)), np.size(model.get("reversion", model.get("mean_reversion", 1)))
    under = f"`{model['type']}`" + f", {assets} assets" * (assets > 1) + f", {factors} factors" * (factors > 1)
    notable = ("dividends", "quanto", "autocall", "continuous_knock_in", "issuer", "exit", "rights", "calls", "solve")
    notable += "swaptions", "accrual", "dividend_protection", "ratchets"
    extras = [name for name in notable if name in model | contract | exercise | request] + request.get("outputs", [])
    what = f"{exercise.get('style', '')} `{' '.join(filter(None, terms))}` under {under}".strip()
    return what + f" ({', '.join(extras)})" * bool(extras)


def first_interval(server, request):
    """The seconds until a job's progress shows an interval, or until the job ends."""
    started = time.perf_counter()
    job = server.http.post("/v1/jobs", json=request).headers["Location"]
    with server.http.stream("GET", job + "/events") as events:
        for line in events.iter_lines():
            if line.startswith("data:") and json.loads(line.removeprefix("data:")).get("interval"):
                break
    seconds = time.perf_counter() - started
    server.http.delete(job)
    return seconds


def request_of(seed):
    return draw(seed)[1] | {"solver": {"max_seconds": MAX_SECONDS}}


def run(server, seed):
    """A refusal counts as a request that did not converge."""
    response, seconds = timed(server.http.post, "/v1/price", json=request_of(seed))
    priced = response.status_code == 200
    outcome = "refused" if not priced else "converged" if response.json()["converged"] else "not converged"
    return {"seed": seed, "family": draw(seed)[0], "seconds": seconds, "outcome": outcome}


def is_prompt(server, priced):
    if priced["outcome"] == "refused" or priced["seconds"] <= PROMPT:
        return priced["outcome"] != "refused"
    seconds = first_interval(server, request_of(priced["seed"]))
    time.sleep(2 * GRACE_SECONDS)  # a worker that is still on the cancelled job by then is replaced
    eventually(lambda: metric(server, "stopwise_workers") == server.settings["workers"])
    return seconds <= PROMPT


def report(server, count=1000, first=UNSEEN):
    runs = [run(server, seed) for seed in range(first, first + count)]
    runs = [each | {"prompt": is_prompt(server, each)} for each in runs]

    def row(name, chosen):
        seconds = np.quantile([each["seconds"] for each in chosen], [0.5, 0.9, 1])
        converged = sum(each["outcome"] == "converged" for each in chosen)
        prompt = sum(each["prompt"] for each in chosen)
        return name, len(chosen), converged, prompt, *(f"{each:.3f}" for each in seconds)

    families = {family.__name__: [each for each in runs if each["family"] == family.__name__] for family in SHARES}
    rows = [row(name, chosen) for name, chosen in (families | {"all": runs}).items() if chosen]
    worst = sorted(runs, key=lambda each: (each["outcome"] == "converged", -each["seconds"]))[:10]
    header = [
        "Family",
        "Requests",
        "Converged",
        f"An interval within {PROMPT:g} s",
        "Median, s",
        "90%, s",
        "Slowest, s",
    ]
    listed = [
        (describe(draw(each["seed"])[1]), each["seed"], each["outcome"], f"{each['seconds']:.1f}") for each in worst
    ]
    return table(header, rows) + "\n\n" + table(["The worst", "Seed", "Outcome", "Seconds"], listed)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Server(folder, workers=2) as running:
        print(report(running, *map(int, sys.argv[1:])))
