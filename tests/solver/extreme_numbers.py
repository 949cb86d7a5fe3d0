"""Small requests on every model and contract, and the same with some of their numbers made absurd."""

from copy import deepcopy

import numpy as np

from tests.solver.deals import (
    american,
    basket,
    bermudan,
    black_scholes,
    european,
    heston,
    hull_white,
    mean_reverting,
    merton,
    on,
    perpetual,
    script,
    swaption,
    vanilla,
)

EXTREMES = [5e-324, 1e-300, 1e-160, 1e-60, 1e-29, 1e-15, 1e-12, 1e-8, 0, 1, 1 - 1e-16, 4.99, 9.99, 999, 1e9, 1e15]
CURVE = {"times": [0.5, 2], "values": [0.03, 0.04]}
STOCK = black_scholes(dividend_yield=0.01)
PAYING = black_scholes(rate=CURVE, dividends=[{"time": 0.3, "amount": 1}, {"time": 0.6, "fraction": 0.01}])
PAIR = black_scholes([100, 90], [0.2, 0.3], correlation=0.5)
QUANTO = black_scholes(quanto=[{"rate": 0.01, "fx_volatility": 0.1, "correlation": 0.3}])
SURFACE = {"times": [0.5, 1], "strikes": [80, 100, 120], "values": [[0.25, 0.2, 0.18], [0.24, 0.2, 0.19]]}
FORWARDS = {"times": [0, 0.3], "values": [31, 35]}
GAS = {"type": "forward_curve", "forwards": FORWARDS, "reversion": 8, "volatility": 1, "rate": 0.04}
CHAIN = {
    "type": "markov_chain",
    "transition": [[0.5, 0.5], [0.1, 0.9]],
    "values": [90, 110],
    "initial": 0,
    "rate": 0.05,
}
PATHS = {"type": "paths", "times": [0, 1, 2], "values": [[100, 90 + n, 115 - 2 * n] for n in range(12)], "rate": 0.05}
QUOTES = [{"expiry": 1, "schedule": [1, 2, 3], "normal_volatility": 0.01, "strike": 0.04}]
FEW = bermudan(1, 3)
BOND = {"type": "callable_bond", "notional": 100, "coupon_rate": 0.04, "schedule": [-0.2, 0.8, 1.8]}
CONVERTIBLE = BOND | {"type": "convertible_bond", "conversion_ratio": 1, "hazard_rate": 0.02, "recovery": 0.4}
NOTE = {"type": "callable_note", "notional": 100, "coupon": 0.02, "coupon_dates": [0.5, 1], "knock_in_barrier": 0.7}
NOTE |= {"coupon_barrier": 0.8, "strike_level": 1, "initial_spot": 100, "autocall": {"dates": [0.5], "barrier": 1}}
STORE = {"type": "storage", "dates": {"end": 1, "count": 4}, "capacity": 1000, "initial": 100, "final": 100}
STORE |= {"injection": 300, "withdrawal": 200, "ratchets": [{"stock": 400, "injection": 100, "withdrawal": 300}]}
SWING = {"type": "swing", "right": "call", "strike": 30, "dates": [0.2, 0.4, 0.6], "daily": {"min": 1, "max": 10}}
SWING |= {"total": {"min": 12, "max": 25, "shortfall_penalty": 2}, "taken": 1}
KNOCK_OUT = {"barrier": {"kind": "up_and_out", "level": 120, "rebate": 1}}
GAME = {"issuer": {"payoff": "max(k - S, 0) + 5", "exercise": on(0.5)}, "exit": {"intensity": 0.1, "pay": "k"}}
DEALS = [
    (STOCK, vanilla(exercise=american())),
    (STOCK, vanilla("call", exercise=european())),
    (STOCK, vanilla(exercise=perpetual(1))),
    (STOCK, vanilla(exercise=FEW | {"rights": 2})),
    (STOCK, vanilla("call", exercise=american()) | KNOCK_OUT),
    (STOCK, vanilla(exercise=on(1)) | {"type": "asian", "fixings": [0.5, 1], "past_fixings": [95]}),
    (STOCK, script("max(k - S, 0)", FEW, constants={"k": 100}, **GAME)),
    (STOCK, CONVERTIBLE | {"calls": [{"start": 1, "end": 1.8, "price": 1, "trigger": 1.3}]}),
    (STOCK, NOTE),
    (STOCK | {"type": "local_volatility", "volatility": SURFACE}, vanilla(exercise=FEW)),
    (PAYING, vanilla("call", exercise=american(start=0.1))),
    (QUANTO, vanilla(exercise=FEW)),
    (PAIR, basket("max", "call", exercise=FEW, weights=[1, 1])),
    (PAIR, basket("geometric", "put", exercise=european(), weights=[0.5, 0.5])),
    (heston(), vanilla(exercise=european())),
    (heston(), vanilla(exercise=on(0.5, 1))),
    (merton(), vanilla(exercise=FEW)),
    (mean_reverting(), vanilla(strike=20, exercise=FEW)),
    (mean_reverting(log=True, volatility=0.3), vanilla(strike=20, exercise=american())),
    (hull_white(), swaption(exercise=on(1, 2), schedule=[1, 2, 3])),
    (hull_white(volatility=None, swaptions=QUOTES), swaption(exercise=on(1, 2), schedule=[1, 2, 3])),
    (hull_white(rate=CURVE), BOND | {"calls": [{"dates": [1], "price": 1}], "puts": [{"dates": [1.3], "price": 1}]}),
    (GAS, STORE),
    (GAS, SWING),
    (CHAIN, vanilla(exercise=on(1, 2))),
    (PATHS, vanilla(exercise=on(1, 2))),
]
OUTPUTS = [
    {},
    {"outputs": ["greeks"]},
    {"outputs": ["exercise"]},
    {"outputs": ["exposure"], "exposure": {"dates": [0.3, 0.9], "quantile": 0.95}},
]


def ordinary(deal, outputs=0, method="auto"):
    model, contract = deal
    solver = {"method": method, "relative_tolerance": 0.02, "max_seconds": 0.3}
    return deepcopy({"model": model, "contract": contract, "discount_spread": 0, "solver": solver} | OUTPUTS[outputs])


def places(data):
    """Each number's container and key."""
    for key, value in data.items() if isinstance(data, dict) else enumerate(data):
        if isinstance(value, dict | list):
            yield from places(value)
        elif type(value) in (int, float) and key not in ("max_seconds", "count", "rights"):
            yield data, key


def extreme(seed):
    rng = np.random.default_rng(seed)
    request = ordinary(DEALS[seed % len(DEALS)], rng.integers(len(OUTPUTS)), rng.choice(["auto", "auto", "regression"]))
    numbers = list(places(request))
    for _ in range(rng.choice([1, 1, 2, 3])):
        container, key = numbers[rng.integers(len(numbers))]
        container[key] = float(rng.choice(EXTREMES) * rng.choice([1, 1, 1, 1, -1]))
    return request
