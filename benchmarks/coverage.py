"""Do the intervals cover as often as they claim? Prices random contracts whose true values are known, in this process.

python -m benchmarks.coverage --method regression --count 50 barriers rare
"""

import argparse
import sys
import time
import zlib
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import cache, partial
from multiprocessing import get_context

import numpy as np
from scipy.stats import binom, norm

import stopwise
from benchmarks.families import FAMILIES
from benchmarks.harness import table
from stopwise.pricing import warm_up

METHODS = ("auto", "boundary", "grid", "regression")
_SUSPICIOUS = 2.0
"""A miss by this many half-widths is printed, with its seed."""
_SIGNIFICANCE = 0.01
_BUMP = 0.02
"""The true Greeks are differences over this share of an input's natural size, and over half of it, extrapolated."""


@dataclass(frozen=True)
class Settings:
    method: str | None = None
    confidence: float = 0.95
    max_seconds: float = 20
    greeks: bool = False
    verbose: bool = False


@dataclass
class Score:
    """Of one family. Each miss is a distance from the true value, in units of what the result allows for."""

    misses: list[float] = field(default_factory=list)
    converged: int = 0
    refused: int = 0


def draw(name, seed, settings):
    """A case, and its request. Odd seeds and costly cases have a loose tolerance, and the rest the default."""
    rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
    case = FAMILIES[name](rng)
    solver = {"seed": int(rng.integers(2**31)), "confidence": settings.confidence, "max_seconds": settings.max_seconds}
    solver |= {"method": settings.method} if settings.method else {}
    solver |= {"relative_tolerance": float(rng.choice([0.003, 0.01]))} if case.costly or seed % 2 else {}
    outputs = ["greeks"] if settings.greeks else []
    return case, {"model": case.model, "contract": case.contract, "solver": solver, "outputs": outputs}


@cache
def true_price(name, seed):
    case, _ = draw(name, seed, Settings())
    return case.value(case.model, 0.0)


def price_miss(case, truth, result):
    """At most 1 if the interval holds the true value, give or take the reference's own error."""
    low, high = result.interval.low, result.interval.high
    return truth, abs(truth - (low + high) / 2) / ((high - low) / 2 + case.error * abs(truth) + 1e-12)


def true_greek(case, name, horizon):
    """By central differences of the true value. Returns the Greek, and its own error."""
    key = {"delta": "spot", "gamma": "spot", "vega": "volatility", "rho": "rate", "theta": None}[name]
    first = np.ravel(case.model[key])[0] if key else 0.0
    size = {"spot": first * min(np.sqrt(horizon), 1), "volatility": first, "rate": 0.1, None: horizon}[key]

    @cache
    def moved(by):
        if not key:
            return case.value(case.model, by)
        given = case.model[key]
        return case.value(case.model | {key: [first + by, *given[1:]] if isinstance(given, list) else first + by}, 0.0)

    def difference(step):
        if name == "gamma":
            return (moved(step) - 2 * moved(0.0) + moved(-step)) / step**2
        return (moved(step) - moved(-step)) / (2 * step)

    step = _BUMP * size * (3 if name == "gamma" else 1)  # a second difference magnifies the reference's own noise
    coarse, fine = difference(step), difference(step / 2)
    return fine + (fine - coarse) / 3, abs(fine - coarse) + 1e-4 * abs(fine) + 1e-9


def greek_misses(case, result, confidence):
    """For each Greek: its name, its true value, and a miss that is at most 1 if Gauss's interval holds that value."""
    horizon = min((time for times in result.year_fractions.values() for time in times if time > 0), default=0.25)
    for name in case.greeks if result.greeks else ():
        found = getattr(result.greeks, name)
        estimate, (truth, error) = found[0] if isinstance(found, list) else found, true_greek(case, name, horizon)
        room = norm.ppf((1 + confidence) / 2) * estimate.std_error + error
        yield f"{name} {estimate.value:.7g} ± {estimate.std_error:.2g}", truth, abs(estimate.value - truth) / room


def score(name, seeds, settings):
    found = Score()
    for seed in seeds:
        (case, request), began = draw(name, seed, settings), time.process_time()
        try:
            result = stopwise.price(request)
        except stopwise.InvalidRequest as refusal:
            found.refused += 1
            if settings.verbose:
                print(f"{name} {seed}: refused: {refusal}", file=sys.stderr)
            continue
        seconds, interval = time.process_time() - began, f"[{result.interval.low:.9g}, {result.interval.high:.9g}]"
        found.converged += result.converged
        checks = (
            greek_misses(case, result, settings.confidence)
            if settings.greeks
            else [(interval, *price_miss(case, true_price(name, seed), result))]
        )
        for said, truth, miss in checks:
            found.misses.append(miss)
            if miss > _SUSPICIOUS or settings.verbose:
                state = "converged" if result.converged else "not converged"
                shown = f"{said} for a true {truth:.9g}, {miss:.2f} half-widths away; {state} in {seconds:.2f} s"
                print(f"{name} {seed}: {shown}", file=sys.stderr)
    return found


def report(families=(), count=200, first=0, settings=Settings()):
    rows = []
    for name in families or FAMILIES:
        found = score(name, range(first, first + count), settings)
        if checked := len(found.misses):
            covered, priced = sum(miss <= 1 for miss in found.misses), count - found.refused
            honest = binom.cdf(covered, checked, settings.confidence) > _SIGNIFICANCE
            figures = f"{covered / checked:.1%}", f"{max(found.misses):.2f}", f"{found.converged / priced:.1%}"
            rows.append((name.replace("_", " "), checked, found.refused, *figures, "yes" if honest else "NO"))
    covers = f"{settings.confidence:.0%} covers"
    header = ["Family", "Greeks" if settings.greeks else "Prices", "Refused", covers, "Worst miss, in half-widths"]
    return table([*header, "Converged", "As claimed"], rows)


def scores_by_method(name, seeds):
    return [score(name, seeds, Settings(method, max_seconds=3)) for method in METHODS]


def by_method(seeds=range(1000, 1020)):
    """Every family by every method, on all cores. A cell has the intervals that held, of those that came back."""
    with ProcessPoolExecutor(mp_context=get_context("spawn"), initializer=warm_up) as pool:
        found = pool.map(partial(scores_by_method, seeds=seeds), FAMILIES)
        scores = {name.replace("_", " "): row for name, row in zip(FAMILIES, found, strict=True)}
    scores["all"] = [
        Score([miss for each in column for miss in each.misses], sum(each.converged for each in column))
        for column in zip(*scores.values(), strict=True)
    ]

    def cell(found):
        held, priced = sum(miss <= 1 for miss in found.misses), len(found.misses)
        return (
            f"{held} of {priced}" + f" ({priced - found.converged} wide)" * (found.converged < priced) if priced else ""
        )

    return table(
        ["Family", *(f"`{method}`" for method in METHODS)], [(name, *map(cell, row)) for name, row in scores.items()]
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("families", nargs="*", metavar="family", help=f"of {', '.join(FAMILIES)}; by default, all")
    parser.add_argument("--method", help="pins solver.method")
    parser.add_argument("--count", type=int, default=200, help="contracts in each family")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--confidence", type=float, default=Settings.confidence)
    parser.add_argument("--max-seconds", type=float, default=Settings.max_seconds)
    parser.add_argument("--greeks", action="store_true", help="check the Greeks' standard errors, not the price")
    parser.add_argument("--verbose", action="store_true", help="print every contract, not only the far misses")
    given = vars(parser.parse_args())
    if unknown := set(given["families"]) - set(FAMILIES):
        parser.error(f"there is no family {', '.join(unknown)}")
    print(report(given.pop("families"), given.pop("count"), given.pop("first"), Settings(**given)))


if __name__ == "__main__":
    main()
