"""Swaptions as desks hold them."""

import numpy as np

from benchmarks.families.case import Case, family, log_uniform
from tests import exotics
from tests.solver import deals


@family
def stepped_swaptions(rng):
    """Amortising Bermudans on two curves, whose volatility steps up and down between the exercise dates."""
    side, rate, periods = str(rng.choice(["payer", "receiver"])), rng.uniform(-0.005, 0.06), int(rng.integers(2, 16))
    schedule = log_uniform(rng, 0.25, 5) + np.arange(periods + 1.0)
    times = np.sort(rng.uniform(0.05, schedule[-2], rng.integers(2, 9)))
    steps = {"times": times.tolist(), "values": [log_uniform(rng, 0.002, 0.02) for _ in times]}
    reversion, basis = float(rng.choice([0, *rng.uniform(0, 0.2, 2)])), rng.uniform(-0.001, 0.006)
    notionals, fixed_rate = 1e6 * np.cumprod(rng.uniform(0.7, 1.1, periods)), rate + rng.uniform(-0.01, 0.015)

    def value(model, _):
        market = model["mean_reversion"], model["volatility"], model["rate"]
        terms = {"notionals": notionals, "basis": model["forward_rate"] - model["rate"]}
        return exotics.bermudan_swaption(side, fixed_rate, schedule, periods, *market, **terms)

    terms = {"fixed_rate": fixed_rate, "schedule": schedule.tolist(), "notional": notionals.tolist()}
    contract = deals.swaption(side, deals.on(*schedule[:-1].tolist()), **terms)
    return Case(
        deals.hull_white(reversion, steps, rate=rate, forward_rate=rate + basis), contract, value, 2e-6, ("rho",)
    )
