"""Large contracts: the published records, and how time grows with dates and assets."""

import numpy as np

from benchmarks.harness import median_price, table
from benchmarks.peers import PUT, max_call
from tests.solver.deals import american, basket, bermudan, black_scholes, script, vanilla


def note(assets, correlation):
    """A callable reverse convertible with a daily barrier."""
    dividends = [{"time": 0.5, "fraction": 0.05}]
    events = [
        {"at": {"end": 1, "count": 252}, "set": {"hit": "hit or min(S) <= 70"}},
        {"at": {"end": 1, "count": 12}, "pay": "7 / 12"},
        {"at": [1], "pay": "min(S) if hit and min(S) <= 100 else 100"},
    ]
    return {
        "model": black_scholes([100] * assets, rate=0, correlation=correlation, dividends=dividends),
        "contract": script("100", bermudan(11 / 12, 11), by="issuer", state={"hit": 0}, events=events),
    }


# Becker, Cheridito and Jentzen (2019): each 95% interval, or its half-width, and the seconds where we have them.
RECORDS = [
    ("Max-call, 5 assets", max_call(5), 0.018, 56),
    ("Max-call, 5 assets, uneven volatilities", max_call(5, [0.08, 0.16, 0.24, 0.32, 0.4]), 0.037, 56),
    ("Max-call, 20 assets", max_call(20), (51.549, 51.803), 82),
    ("Max-call, 100 assets", max_call(100), (83.357, 83.862), 244),
    ("Max-call, 500 assets", max_call(500), (116.210, 116.685), None),
    ("Callable note, 5 assets, daily barrier", note(5, 0.6), (94.837, 94.894), None),
    ("Callable note, 30 assets, daily barrier", note(30, 0.1), (71.83, 72.76), None),
]


def records(server):
    rows = []
    for name, request, quoted, their_seconds in RECORDS:
        half_width = np.ptp(quoted) / 2 or quoted
        result, seconds = median_price(server, request, 3, tolerance=half_width / 2)
        theirs = f"[{quoted[0]:.3f}, {quoted[1]:.3f}]" if np.ndim(quoted) else f"±{quoted}"
        ours = "[{low:.3f}, {high:.3f}]".format(**result["interval"])
        rows.append((name, theirs, their_seconds or "", ours, f"{seconds:.2f}"))
    return table(["Contract", "Quoted interval", "Quoted seconds", "Our interval", "Our seconds"], rows)


def mean_put(assets):
    model = black_scholes([100] * assets, 0.25, correlation=0.3)
    return {"model": model, "contract": basket("mean", "put", 100, bermudan(1, 12))}


def scaling(server):
    series = {
        "Put, by dates": ((50, 500, 5000), lambda dates: PUT | {"contract": vanilla("put", 40, bermudan(1, dates))}),
        "Max-call on 5 assets, by dates": (
            (9, 90, 900),
            lambda dates: max_call(5) | {"contract": basket("max", "call", 100, bermudan(3, dates))},
        ),
        "Max-call, by assets": ((5, 50, 500), max_call),
        "Put on the mean, by assets": ((5, 50, 500), mean_put),
    }
    rows = []
    for name, (sizes, request) in series.items():
        runs = [median_price(server, request(size), 1 if size == sizes[-1] else 3) for size in sizes]
        times = [f"{seconds:.2f}" + " (not converged)" * (not result["converged"]) for result, seconds in runs]
        rows.append((name, ", ".join(map(str, sizes)), *times))
    return table(["Contract", "Sizes", "Usual size, s", "10 times, s", "100 times, s"], rows)


def greeks(server):
    requests = {
        "Put, 50 dates": PUT,
        "American put": PUT | {"contract": vanilla("put", 40, american(1))},
        **{f"Max-call, {assets} assets": max_call(assets) for assets in (2, 5, 20, 50, 100)},
        "Callable note with a daily barrier, 3 assets": note(3, 0.6),
    }
    rows = []
    for name, request in requests.items():
        pinned = request | {"solver": {"method": "regression"}}
        (_, alone), (result, seconds) = (
            median_price(server, pinned | {"outputs": each}, 3) for each in ([], ["greeks"])
        )
        shares = [
            np.median([abs(each["std_error"] / each["value"]) for each in result["greeks"][greek]])
            for greek in ("delta", "gamma", "vega")
        ]
        rows.append(
            (name, f"{alone:.3f}", f"{seconds:.3f}", f"{seconds / alone:.1f}", *(f"{each:.2%}" for each in shares))
        )
    return table(["Contract", "Price, s", "With Greeks, s", "Ratio", "Delta ±", "Gamma ±", "Vega ±"], rows)
