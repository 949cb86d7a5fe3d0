"""Max-calls, barriers, ridges, Asians, swaptions, and curves with spikes."""

import numpy as np

from benchmarks.families.case import (
    FIRST_ORDER,
    Case,
    assets,
    dates,
    family,
    geometric_mean,
    log_uniform,
    one_asset,
    reduced,
    right,
)
from tests import exotics
from tests.solver import deals
from tests.solver.deals import basket, black_scholes, script, vanilla


def max_call_value(strike, years):
    def value(model, passed):
        spots, volatilities, rate = model["spot"], model["volatility"], model["rate"]
        return exotics.max_call(spots, strike, volatilities, rate, years - passed, model["correlation"])

    return value


@family
def max_calls(rng):
    """With no dividends, early exercise never pays, so the Bermudan is worth the European."""
    model = assets(rng, [2, 2, 3, 5, 10]) | {"dividend_yield": 0, "correlation": rng.uniform(0, 0.7)}
    strike, (exercise, times) = rng.uniform(90, 150), dates(rng, (1, 3, 9))
    return Case(model, basket("max", "call", strike, exercise), max_call_value(strike, times[-1]), costly=True)


@family
def barriers(rng):
    """Bermudan knock-outs on one asset or a geometric mean, a quarter of them with the spot on the barrier."""
    side, (exercise, times), model = right(rng), dates(rng, (2, 4, 12, 26)), assets(rng, [1, 1, 1, 2, 5])
    sign, (spot, volatility, _, _) = 1 if side == "call" else -1, reduced(model)
    deviation = volatility * np.sqrt(times[-1])
    barrier = spot * np.exp(sign * deviation * rng.choice([0, *rng.uniform(0.1, 2, 3)]))
    strike, level = barrier * np.exp(-sign * deviation * rng.uniform(0.5, 2)), geometric_mean(model)
    knock_out = {"at": exercise["dates"], "stop_if": f"{sign} * ({level} - {barrier:.17g}) >= 0"}

    def value(model, passed):
        spot, volatility, rate, paid = reduced(model)
        return exotics.knock_out(side, spot, strike, barrier, volatility, rate, times - passed, paid)

    contract = script(f"max({sign} * ({level} - {strike:.17g}), 0)", exercise, events=[knock_out])
    return Case(model, contract, value, 1e-6, FIRST_ORDER, costly=True)


@family
def touches(rng):
    """American digitals that pay inside a band, however narrow: one exercises on first touching it."""
    model, years, way = assets(rng, [1, 1, 2, 4]), rng.uniform(0.1, 3), rng.choice([-1, 1])
    spot, volatility, _, _ = reduced(model)
    near = spot * np.exp(way * volatility * np.sqrt(years) * log_uniform(rng, 0.02, 2))
    low, high = sorted([near, near * np.exp(way * volatility * np.sqrt(years) * log_uniform(rng, 0.003, 5))])

    def value(model, passed):
        spot, volatility, rate, paid = reduced(model)
        return 100 * exotics.one_touch(spot, near, volatility, rate, years - passed, paid, way)

    level = geometric_mean(model)
    contract = script(f"100 * ({level} >= {low:.17g} and {level} <= {high:.17g})", deals.american(years))
    return Case(model, contract, value, greeks=FIRST_ORDER, costly=True)


@family
def ridges(rng):
    """American options to exchange, with a cap: one exercises exactly on a kink between two of the assets."""
    model, years = assets(rng, [2, 2, 3]), rng.uniform(0.1, 3)
    model["dividend_yield"][0] = 0.0
    cap = max(model["spot"][0] / model["spot"][1], 1) * np.exp(np.sqrt(years) * rng.uniform(0.03, 0.6))
    contract = script(f"max(min(S[0], {cap:.17g} * S[1]) - S[1], 0)", deals.american(years))
    return Case(model, contract, lambda model, passed: exotics.capped_exchange(model, cap, years - passed))


@family
def asians(rng):
    (exercise, times), strike = dates(rng, (2, 4, 12, 26)), rng.uniform(80, 140)

    def value(model, passed):
        spot, volatility, rate, paid = reduced(model)
        return exotics.asian_call(spot, strike, volatility, rate, times - passed, paid)

    contract = vanilla("call", strike, deals.european(times[-1])) | {"type": "asian", "fixings": exercise["dates"]}
    return Case(one_asset(rng), contract, value, 2e-6, FIRST_ORDER, costly=True)


@family
def swaptions(rng):
    """European and Bermudan, into swaps that end in up to 50 years, a third of them with no mean reversion."""
    side, rate = str(rng.choice(["payer", "receiver"])), rng.uniform(-0.005, 0.06)
    model = deals.hull_white(float(rng.choice([0, *rng.uniform(0, 0.2, 2)])), rng.uniform(0.004, 0.02), rate=rate)
    schedule = log_uniform(rng, 0.25, 20) + np.arange(int(log_uniform(rng, 2, 31)) + 1.0)
    exercisable, fixed_rate = (
        int(rng.choice([1, len(schedule) - 1, len(schedule) - 1])),
        rate + rng.uniform(-0.02, 0.02),
    )

    def value(model, _):
        market = model["mean_reversion"], model["volatility"], model["rate"]
        return 1e6 * exotics.bermudan_swaption(side, fixed_rate, schedule, exercisable, *market)

    exercise = deals.on(*schedule[:exercisable].tolist())
    contract = deals.swaption(side, exercise, fixed_rate=fixed_rate, schedule=schedule.tolist())
    return Case(model, contract, value, 2e-6, ("vega", "rho"))


@family
def spikes(rng):
    """Puts, mostly American, with one day on which the spot moves by 3% to 25%."""
    years, volatility, move = rng.uniform(0.1, 2), rng.uniform(0.1, 0.4), log_uniform(rng, 0.03, 0.25)
    start = rng.uniform(0.02, 0.9) * years
    pillars, is_american = np.array([start, start + 1 / 365, years]), rng.random() < 0.75
    variances = volatility**2 * pillars + [0, move**2, move**2]
    curve = {"times": pillars.tolist(), "values": np.sqrt(variances / pillars).tolist()}

    def value(model, _):
        market = model["spot"], 100, pillars, variances, model["rate"]
        if is_american:
            return exotics.american_put_on_variance_curve(*market)
        return exotics.put_on_variance_curve(*market, deals.times(years, 12))

    contract = vanilla("put", 100, deals.american(years) if is_american else deals.bermudan(years, 12))
    model = black_scholes(rng.uniform(80, 115), curve, rng.uniform(0.01, 0.1))
    return Case(model, contract, value, 2e-5 if is_american else 1e-6, ("delta", "rho"))
