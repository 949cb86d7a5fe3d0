"""Swaptions and structured bonds as desks hold them."""

import numpy as np
from scipy.stats import norm

from benchmarks.families.case import Case, family, log_uniform
from tests import exotics, references, short_rates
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


@family
def swaptions_on_cubes(rng):
    """Europeans between the nodes of a cube that is linear on each axis, so Bachelier's formula gives the price."""
    side, expiry, length = str(rng.choice(["payer", "receiver"])), log_uniform(rng, 0.25, 10), int(rng.integers(1, 21))
    rate, level, slopes = (
        rng.uniform(-0.005, 0.06),
        rng.uniform(0.006, 0.012),
        rng.uniform(-1, 1, 3) * [1e-4, 1e-4, 0.05],
    )
    strike, axes = rate + rng.uniform(-0.01, 0.01), ([0.1, 3, 12], [1, 7, 20], [-0.02, 0, 0.02])
    table = level + np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1) @ slopes
    cube = dict(zip(("expiries", "tenors", "strike_offsets"), axes, strict=True), normal_volatility=table.tolist())
    schedule = expiry + np.arange(length + 1.0)

    def value(model, _):
        offset = strike - np.expm1(model["rate"])
        deviation = (level + slopes @ [expiry, length, offset]) * np.sqrt(expiry)
        gain = (-offset if side == "payer" else offset) / deviation
        return 100 * np.exp(-model["rate"] * schedule[1:]).sum() * deviation * (gain * norm.cdf(gain) + norm.pdf(gain))

    model = {"type": "hull_white", "rate": rate, "mean_reversion": rng.uniform(0, 0.2), "swaptions": cube}
    terms = {"side": side, "notional": 100, "fixed_rate": strike, "schedule": schedule.tolist()}
    return Case(
        model, {"type": "swaption", "exercise": {"style": "european", "expiry": expiry}} | terms, value, 1e-9, ("rho",)
    )


@family
def structured_bonds(rng):
    """Callable bonds whose coupon is a capped and floored function of a swap rate, or accrues while that is low."""
    schedule = (rng.choice([0.5, 1]) * np.arange(rng.integers(3, 8))).tolist()
    calls, base, gearing = (
        schedule[rng.integers(1, len(schedule) - 1) : -1],
        rng.uniform(0.03, 0.06),
        rng.uniform(-2, 2),
    )
    contract = {"type": "callable_bond", "schedule": schedule, "calls": [{"dates": calls, "price": 1}]}
    if rng.random() < 0.5:
        contract["coupon_rate"] = f"min(max({base} + {gearing} * (swap_rate(5) - 0.035), 0), 0.07)"
        terms = (lambda time: np.clip(base + gearing * (short_rates.swap_rate(time, 5) - 0.035), 0, 0.07),)
    else:
        dates, level = np.linspace(0, schedule[-1], 3 * len(schedule) - 2)[1:], rng.uniform(0.025, 0.055)
        contract |= {"coupon_rate": base, "accrual": {"while": f"swap_rate(5) <= {level}", "dates": dates.tolist()}}
        terms = lambda _: base, dates, level
    return Case(short_rates.MODEL, contract, lambda *_: short_rates.induction(schedule, *terms, calls=calls), 2e-6, ())


@family
def market_model(rng):
    """A caplet is Black's, whatever the drifts of the forwards that discount it."""
    count, period, displacement = int(rng.integers(2, 13)), rng.choice([0.25, 0.5, 1]), rng.uniform(0, 0.03)
    loadings = rng.uniform(-0.12, 0.12, (int(rng.integers(1, 4)), count)) + rng.uniform(0.05, 0.15)
    rate, expiry, deviation = rng.uniform(0.005, 0.09), count * period, np.sqrt(period * np.square(loadings).sum())
    strike = (np.expm1(rate * period) / period + displacement) * np.exp(deviation * rng.uniform(-1, 1.5))

    def value(model, _):
        forward = np.expm1(model["rate"] * period) / period + displacement
        call = references.black_scholes("call", forward, strike, deviation, 0, 1)
        return 100 * period * np.exp(-model["rate"] * (expiry + period)) * call

    schedule = {"end": expiry + period, "count": count + 1}
    model = {"rate": rate, "schedule": schedule, "volatility": loadings.tolist(), "displacement": displacement}
    terms = {
        "side": "payer",
        "notional": 100,
        "fixed_rate": strike - displacement,
        "schedule": [expiry, expiry + period],
    }
    contract = {"type": "swaption", "exercise": {"style": "european", "expiry": expiry}} | terms
    return Case({"type": "market_model"} | model, contract, value, 1e-9, ("rho",), costly=True)
