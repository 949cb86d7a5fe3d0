"""Calls and puts, under each model and style of exercise."""

import numpy as np

from benchmarks.families.case import (
    Case,
    american_value,
    assets,
    bermudan_value,
    dates,
    family,
    log_uniform,
    one_asset,
    right,
)
from tests import references
from tests.solver import deals
from tests.solver.deals import basket, vanilla


@family
def european(rng):
    side, years = right(rng), log_uniform(rng, 0.02, 10)

    def value(model, passed):
        market = model["volatility"], model["rate"], years - passed, model["dividend_yield"]
        return references.black_scholes(side, model["spot"], 100, *market)

    return Case(one_asset(rng), vanilla(side, 100, deals.european(years)), value)


@family
def bermudan(rng):
    side, (exercise, times) = right(rng), dates(rng)
    return Case(one_asset(rng), vanilla(side, 100, exercise), bermudan_value(side, times))


@family
def baskets(rng):
    """Geometric means of up to 12 assets, and options to exchange one asset for another: both reduce to one asset."""
    side, (exercise, times), model = right(rng), dates(rng), assets(rng, [2, 2, 2, 3, 5, 12])
    if len(model["spot"]) > 2:
        return Case(model, basket("geometric", side, 100, exercise), bermudan_value(side, times), costly=True)

    def exchange(model, passed):
        (first, second), volatilities, yields = model["spot"], np.array(model["volatility"]), model["dividend_yield"]
        apart = np.sqrt(volatilities @ volatilities - 2 * model["correlation"] * volatilities.prod())
        return references.bermudan("call", first, second, apart, yields[1], times - passed, yields[0])

    return Case(model, basket("sum", "call", 0, exercise, weights=[1, -1]), exchange, costly=True)


@family
def american(rng):
    """Volatilities of 1% to 150%, a day to 30 years, negative rates, and spots on both sides of the boundary."""
    side, volatility, days = right(rng), log_uniform(rng, 0.01, 1.5), int(log_uniform(rng, 1, 30 * 365))
    depth = rng.uniform(-1.2, 2) * min(volatility * np.sqrt(days / 365), 0.5)
    model = one_asset(rng) | {"spot": 100 * np.exp(depth if side == "call" else -depth), "volatility": volatility}
    return Case(model, vanilla(side, 100, deals.american(days / 365)), american_value(side, days))


@family
def heston(rng):
    """Half European, against the closed form, and half Bermudan, against finite differences."""
    ranges = {
        "spot": (87, 115),
        "rate": (-0.02, 0.1),
        "dividend_yield": (-0.01, 0.08),
        "v0": (0.02, 0.15),
        "kappa": (0.5, 4),
        "theta": (0.02, 0.12),
        "vol_of_vol": (0.2, 0.9),
        "rho": (-0.8, 0.3),
    }
    side, model = right(rng), {"type": "heston"} | {name: rng.uniform(*ends) for name, ends in ranges.items()}
    days = (int(rng.integers(20, 120)) * np.arange(1, 7)).tolist()[-int(rng.choice([1, 6])) :]

    def value(model, _):
        if days[1:]:
            return references.heston_bermudan(side, 100, days, model)
        return references.heston_european(side, 100, days[0], model)

    contract = vanilla(side, 100, deals.on(*(day / 365 for day in days)))
    return Case(model, contract, value, greeks=() if days[1:] else ("delta", "gamma", "rho"), costly=True)


@family
def jumps(rng):
    model, (exercise, times) = one_asset(rng), dates(rng)
    law = log_uniform(rng, 0.01, 5), rng.uniform(-0.6, 0.1), rng.uniform(0, 0.4)
    model |= dict(zip(("jump_intensity", "jump_mean", "jump_volatility"), law, strict=True))
    model |= {"type": "merton", "volatility": model["volatility"] / 2}
    return Case(model, vanilla("put", 100, exercise), bermudan_value("put", times, jumps=law, points=2**16))


@family
def perpetual(rng):
    side, every = right(rng), float(rng.choice([0.25, 0.5, 1]))
    model = one_asset(rng) | {"rate": rng.uniform(0.04, 0.12), "dividend_yield": rng.uniform(0.04, 0.12)}

    def value(model, _):
        spot, volatility, rate, paid = (model[name] for name in ("spot", "volatility", "rate", "dividend_yield"))
        if side == "put":
            return references.perpetual_put(spot, 100, volatility, rate, every, paid)
        return references.perpetual_put(100, spot, volatility, paid, every, rate)

    return Case(model, vanilla(side, 100, deals.perpetual(every)), value, greeks=("delta", "gamma", "vega", "rho"))
