"""Runs a range of seeds, and counts the verdicts."""

import json
import os
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from multiprocessing import get_context

from benchmarks.differential.checks import FALSE
from benchmarks.differential.trials import trial
from benchmarks.harness import table
from stopwise.pricing import warm_up


def trials_of(seeds, workers=None):
    """In order, as they finish. By default on all cores."""
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # for the workers, whose references multiply small matrices
    with ProcessPoolExecutor(workers, get_context("spawn"), initializer=warm_up) as pool:
        yield from pool.map(trial, seeds)


def line(found):
    """What went wrong, and the request that reproduces it."""
    missed = [asdict(check) | {"miss": round(check.miss, 2)} for check in found.beyond(1)]
    fields = {"seed": found.seed, "family": found.family, "method": found.method, "false": found.is_false}
    fields |= {"seconds": round(found.seconds, 2), "missed": missed, "crash": found.crash, "refusal": found.refusal}
    requests = {"request": found.request} | ({"compared_with": found.others} if found.others else {})
    return json.dumps({name: value for name, value in fields.items() if value not in ("", [])} | requests)


def summary(trials):
    counts = Counter()
    for found in trials:
        for check in found.checks:
            kind = check.what.split(".")[0]
            verdict = sum(check.miss > limit for limit in (1, FALSE[found.method]))
            counts[found.method, kind if kind in ("greeks", "exposure") else "prices", int(verdict)] += 1
    rows = []
    for method, kind in sorted({key[:2] for key in counts}):
        held, near, false = (counts[method, kind, verdict] for verdict in range(3))
        checked = held + near + false
        rows.append((f"`{method}`", kind, checked, f"{near} ({near / checked:.1%})", false))
    refused, crashed = (sum(bool(getattr(found, name)) for found in trials) for name in ("refusal", "crash"))
    false, seconds = sum(found.is_false for found in trials), sum(found.seconds for found in trials)
    totals = (
        f"{len(trials)} requests: {false} false, of which {crashed} crashed; {refused} refused; {seconds:.0f} s of CPU"
    )
    totals += ". False seeds: " * bool(false) + ", ".join(str(found.seed) for found in trials if found.is_false)
    return table(["Method", "Numbers", "Checked", "Near misses", "False"], rows) + "\n\n" + totals
