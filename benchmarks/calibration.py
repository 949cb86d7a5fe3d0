"""Do the intervals cover as often as they claim? Prices random contracts that have independent references.

python -m benchmarks.calibration [contracts per family] [first seed] [family ...]
"""

import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from scipy.stats import binom

import stopwise
from benchmarks.harness import table
from tests import references
from tests.solver import deals
from tests.solver.deals import black_scholes, vanilla

CONFIDENCES = (0.95, 0.99)
REFERENCE_ERROR = 2e-7
"""Of the references themselves, as a share of their value."""


def dates(rng):
    years, count = rng.uniform(0.1, 4), int(rng.choice([2, 4, 9, 12, 26, 52]))
    return {"style": "bermudan", "dates": {"end": years, "count": count}}, years * np.arange(1, count + 1) / count


def market(rng):
    """A right, a spot, a volatility, a rate and a yield."""
    right = str(rng.choice(["put", "call"]))
    return right, rng.uniform(75, 130), rng.uniform(0.08, 0.7), rng.uniform(-0.02, 0.1), rng.uniform(-0.01, 0.08)


def bermudan(rng):
    (right, spot, volatility, rate, paid), (exercise, times) = market(rng), dates(rng)
    truth = references.bermudan(right, spot, 100, volatility, rate, times, paid)
    return black_scholes(spot, volatility, rate, dividend_yield=paid), vanilla(right, 100, exercise), truth


def baskets(rng):
    """Geometric means of up to 12 assets, and options to exchange one asset for another: both reduce to one asset."""
    (right, _, _, rate, _), (exercise, times) = market(rng), dates(rng)
    count, correlation = int(rng.choice([2, 2, 2, 3, 5, 12])), rng.uniform(-0.05, 0.85)
    spots, volatilities, yields = (
        rng.uniform(85, 115, count),
        rng.uniform(0.1, 0.45, count),
        rng.uniform(0, 0.08, count),
    )
    model = black_scholes(spots, volatilities, rate, dividend_yield=yields, correlation=correlation)
    if count == 2:
        apart = np.sqrt(volatilities @ volatilities - 2 * correlation * volatilities.prod())
        truth = references.bermudan("call", spots[0], spots[1], apart, yields[1], times, yields[0])
        terms = {"aggregate": "sum", "weights": [1, -1], "right": "call", "strike": 0}
    else:
        spot, volatility, paid = references.geometric_mean(spots, volatilities, yields, correlation)
        truth = references.bermudan(right, spot, 100, volatility, rate, times, paid)
        terms = {"aggregate": "geometric", "right": right, "strike": 100}
    return model, {"type": "basket", **terms, "exercise": exercise}, truth


def american(rng):
    """Volatilities of 1% to 150%, a day to 30 years, negative rates, and spots on both sides of the boundary."""
    right, _, _, rate, paid = market(rng)
    volatility, days = np.exp(rng.uniform(np.log(0.01), np.log(1.5))), int(np.exp(rng.uniform(0, np.log(30 * 365))))
    depth = rng.uniform(-1.2, 2) * min(volatility * np.sqrt(days / 365), 0.5)
    spot = 100 * np.exp(depth if right == "call" else -depth)
    truth = references.american(right, spot, 100, volatility, rate, days, paid)
    return (
        black_scholes(spot, volatility, rate, dividend_yield=paid),
        vanilla(right, 100, deals.american(days / 365)),
        truth,
    )


def heston(rng):
    """Half European, against the closed form, and half Bermudan, against finite differences."""
    right, spot, _, rate, paid = market(rng)
    ranges = {
        "v0": (0.02, 0.15),
        "kappa": (0.5, 4),
        "theta": (0.02, 0.12),
        "vol_of_vol": (0.2, 0.9),
        "rho": (-0.8, 0.3),
    }
    model = {"type": "heston", "spot": 50 + spot / 2, "rate": rate, "dividend_yield": paid}
    model |= {name: rng.uniform(*limits) for name, limits in ranges.items()}
    days = (int(rng.integers(20, 120)) * np.arange(1, 7)).tolist()[-int(rng.choice([1, 6])) :]
    truth = (
        references.heston_bermudan(right, 100, days, model)
        if days[1:]
        else references.heston_european(right, 100, days[0], model)
    )
    return model, vanilla(right, 100, deals.on(*(day / 365 for day in days))), truth


def jumps(rng):
    (_, spot, volatility, rate, paid), (exercise, times) = market(rng), dates(rng)
    law = np.exp(rng.uniform(np.log(0.01), np.log(5))), rng.uniform(-0.6, 0.1), rng.uniform(0, 0.4)
    truth = references.bermudan("put", spot, 100, volatility / 2, rate, times, paid, jumps=law, points=2**16)
    model = black_scholes(
        spot, volatility / 2, rate, dividend_yield=paid, jump_intensity=law[0], jump_mean=law[1], jump_volatility=law[2]
    )
    return model | {"type": "merton"}, vanilla("put", 100, exercise), truth


def far_out(rng):
    """Two to five standard deviations out of the money."""
    (right, _, volatility, rate, paid), (exercise, times) = market(rng), dates(rng)
    distance = rng.uniform(2, 5) * volatility / 2 * np.sqrt(times[-1])
    spot = 100 * np.exp(distance if right == "put" else -distance)
    truth = references.bermudan(right, spot, 100, volatility / 2, rate / 4, times, paid / 4, points=2**16)
    return black_scholes(spot, volatility / 2, rate / 4, dividend_yield=paid / 4), vanilla(right, 100, exercise), truth


def perpetual(rng):
    (right, spot, volatility, *_), every = market(rng), float(rng.choice([0.25, 0.5, 1]))
    rate, paid = rng.uniform(0.04, 0.12, 2)
    mirrored = (
        (spot, 100, volatility, rate, every, paid) if right == "put" else (100, spot, volatility, paid, every, rate)
    )
    return (
        black_scholes(spot, volatility, rate, dividend_yield=paid),
        vanilla(right, 100, deals.perpetual(every)),
        references.perpetual_put(*mirrored),
    )


FAMILIES = {family.__name__: family for family in (bermudan, baskets, american, heston, jumps, far_out, perpetual)}


def trial(family, seed):
    """For each confidence: whether the interval covers, give or take the reference's error, and if it converged."""
    rng = np.random.default_rng([seed, list(FAMILIES).index(family)])
    model, contract, truth = FAMILIES[family](rng)
    rows = []
    for confidence in CONFIDENCES:
        solver = {"seed": int(rng.integers(2**31)), "confidence": confidence, "max_seconds": 20}
        if family in ("heston", "baskets") or seed % 2:  # the rest keep the default tolerance
            solver["relative_tolerance"] = float(rng.choice([0.003, 0.01]))
        result = stopwise.price({"model": model, "contract": contract, "solver": solver})
        slack = REFERENCE_ERROR * truth
        rows.append((result.interval.low - slack <= truth <= result.interval.high + slack, result.converged))
        if abs(truth - result.price) > 2 * result.interval.half_width + slack or not result.converged:
            print(
                f"{family} {seed}: true value {truth:.9g}, {result.interval!r}, converged {result.converged}",
                file=sys.stderr,
            )
    return rows


def report(count=200, first=0, *families):
    rows = []
    with ProcessPoolExecutor() as pool:
        for family in families or FAMILIES:
            trials = np.array(list(pool.map(trial, [family] * count, range(first, first + count))))
            covered, converged = trials[:, :, 0].sum(0), trials[:, :, 1].mean()
            honest = all(binom.cdf(covered, count, CONFIDENCES) > 0.01)
            shares = [f"{each:.1%}" for each in (*covered / count, converged)]
            rows.append((family.replace("_", " "), count, *shares, "yes" if honest else "NO"))
    return table(["Family", "Contracts", "95% covers", "99% covers", "Converged", "As claimed"], rows)


if __name__ == "__main__":
    print(report(*map(int, sys.argv[1:3]), *sys.argv[3:]))
