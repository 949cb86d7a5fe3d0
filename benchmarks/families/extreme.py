"""Rare payoffs, heavy tails, and inputs at the edge of what a request may hold."""

import numpy as np
from scipy.special import ndtr

from benchmarks.families.case import (
    FIRST_ORDER,
    Case,
    american_value,
    assets,
    bermudan_value,
    dates,
    family,
    geometric_mean,
    log_uniform,
    one_asset,
    reduced,
    right,
)
from benchmarks.families.exotic import max_call_value
from tests import exotics, references
from tests.solver import deals
from tests.solver.deals import basket, black_scholes, script, vanilla


@family
def far_out(rng):
    """Bermudans two to five standard deviations out of the money, on one asset or a geometric mean."""
    side, (exercise, times), model = right(rng), dates(rng), assets(rng, [1, 1, 1, 3, 10])
    spot, volatility, rate, paid = reduced(model)
    distance = rng.uniform(2, 5) * volatility * np.sqrt(times[-1])
    carry = (rate - paid) * times[-1]
    strike = spot * np.exp(min(carry, 0) - distance if side == "put" else max(carry, 0) + distance)
    value = bermudan_value(side, times, strike, points=2**16)
    return Case(
        model, basket("geometric", side, strike, exercise), value, 1e-6, FIRST_ORDER, costly=len(model["spot"]) > 1
    )


@family
def rare(rng):
    return rng.choice([_mean_reverting_strip, _early_loss, _corridor, _far_max_call])(rng)


def _mean_reverting_strip(rng):
    reversion, years, count = log_uniform(rng, 0.5, 20), rng.uniform(1, 5), int(rng.choice([4, 12, 24, 60]))
    strike, model = 50 + rng.uniform(3, 6) * 25 / np.sqrt(2 * reversion), deals.mean_reverting(spot=50, mean=50)
    caps = {"at": {"end": years, "count": count}, "pay": f"1e5 * max(S - {strike:.17g}, 0)"}

    def value(model, passed):
        market = 50, reversion, model["volatility"], model["rate"]
        return 1e5 * exotics.mean_reverting_caps(model["spot"], strike, *market, deals.times(years, count) - passed)

    contract = script("0", deals.european(years), events=[caps])
    return Case(model | {"reversion": reversion, "volatility": 25}, contract, value, costly=True)


def _early_loss(rng):
    """A bond that loses about a fifth of its value to a crash in its first weeks, which is very rare and very large."""
    model, soon, years, depth = assets(rng, [1, 3, 10]), rng.uniform(0.01, 0.2), rng.uniform(2, 10), rng.uniform(3, 6)
    spot, volatility, _, _ = reduced(model)
    level, loss = spot * np.exp(-depth * volatility * np.sqrt(soon)), 20 / ndtr(-depth)

    def value(model, passed):
        spot, volatility, rate, paid = reduced(model)
        wait = soon - passed
        chance = ndtr((np.log(level / spot) - (rate - paid - volatility**2 / 2) * wait) / (volatility * np.sqrt(wait)))
        return 100 * np.exp(-rate * (years - passed)) - loss * chance * np.exp(-rate * wait)

    crash = {"at": [soon], "pay": f"-{loss:.17g} * ({geometric_mean(model)} < {level:.17g})"}
    return Case(model, script("100", deals.european(years), events=[crash]), value, costly=True)


def _corridor(rng):
    model = assets(rng, [3, 6, 10, 15]) | {"dividend_yield": 0, "correlation": float(rng.choice([0, 0.3]))}
    low = rng.uniform(85, 110)
    high = low * rng.uniform(1.05, 1.3)

    def value(model, passed):
        market = model["spot"], model["volatility"], model["rate"], 1 - passed, model["correlation"]
        return 1e6 * np.exp(-model["rate"] * (1 - passed)) * exotics.chance_all_between(low, high, *market)[0][0]

    contract = script(f"1e6 * (min(S) > {low:.17g} and max(S) < {high:.17g})", deals.european(1))
    return Case(model, contract, value, costly=True)


def _far_max_call(rng):
    count, volatility = int(rng.choice([3, 10, 25, 50])), rng.uniform(0.15, 0.4)
    model = black_scholes([100.0] * count, [volatility] * count, correlation=float(rng.choice([0, 0.3])))
    strike, exercise = 105 * np.exp(rng.uniform(3.5, 5.2) * volatility), deals.bermudan(1, int(rng.choice([1, 1, 4])))
    return Case(model, basket("max", "call", strike, exercise), max_call_value(strike, 1), 1e-6, costly=True)


@family
def extreme(rng):
    return rng.choice([_wild_option, _wild_option, _no_volatility, _on_the_boundary, _long_zero])(rng)


def _wild_option(rng):
    """Volatilities of up to 1,000%, and a day to 100 years, with a total variance of up to 250."""
    side, days = right(rng), int(log_uniform(rng, 1, 36500))
    volatility = min(log_uniform(rng, 0.3, 10), np.sqrt(250 * 365 / days))
    model = assets(rng, [1, 1, 1, 2, 5])
    model |= {"volatility": [volatility] * len(model["spot"]), "rate": rng.uniform(-0.01, 0.1)}
    if rng.random() < 0.5:
        contract = basket("geometric", side, 100, deals.american(days / 365))
        return Case(model, contract, american_value(side, days), 1e-5, (), costly=True)
    exercise = deals.bermudan(days / 365, count := int(rng.choice([1, 4, 12])))
    value = bermudan_value(side, deals.times(days / 365, count), points=2**17)
    return Case(model, basket("geometric", side, 100, exercise), value, 2e-6, (), costly=True)


def _no_volatility(rng):
    side, years = right(rng), log_uniform(rng, 1, 100)
    rate, paid = rng.permutation([rng.uniform(-0.01, 0.05), log_uniform(rng, 0.02, 0.6)]).tolist()
    truth = exotics.american_with_no_volatility(side, spot := rng.uniform(70, 140), 100, rate, years, paid)
    model = black_scholes(spot, 0.0, rate, dividend_yield=paid)
    return Case(model, vanilla(side, 100, deals.american(years)), lambda *_: truth, greeks=())


def _on_the_boundary(rng):
    """An American put whose spot is within 1% of its exercise boundary."""
    model, days = one_asset(rng) | {"rate": rng.uniform(0.02, 0.1)}, int(log_uniform(rng, 10, 3650))
    low, high = 1.0, 100.0
    for _ in range(12):
        spot = (low + high) / 2
        value = references.american("put", spot, 100, model["volatility"], model["rate"], days, model["dividend_yield"])
        low, high = (low, spot) if value > 100 - spot + 1e-7 else (spot, high)
    model["spot"] = high * rng.uniform(0.99, 1.01)
    return Case(model, vanilla("put", 100, deals.american(days / 365)), american_value("put", days), greeks=())


def _long_zero(rng):
    """The right to take a zero-coupon bond, which is a martingale, under rates that hardly revert."""
    years, factors = rng.uniform(20, 70), int(rng.choice([1, 1, 2, 3]))
    volatilities = (rng.uniform(0.005, 0.02, factors) / np.sqrt(factors)).tolist()
    model = deals.hull_white([0.0, 0.01, 0.1][:factors], volatilities, rate=rng.uniform(0, 0.05))
    contract = script(f"100 * discount({years!r})", deals.bermudan(years, int(rng.choice([1, 5, 10]))))
    return Case(model, contract, lambda model, _: 100 * np.exp(-model["rate"] * years), greeks=("rho",), costly=True)
