"""Short ways to write requests, and to judge their results."""

import numpy as np

import stopwise


def black_scholes(spot=100, volatility=0.2, rate=0.05, **more):
    return {"type": "black_scholes", "spot": spot, "volatility": volatility, "rate": rate, **more}


def heston(**changes):
    variance = {"v0": 0.04, "kappa": 1.5, "theta": 0.04, "vol_of_vol": 0.5, "rho": -0.7}
    return {"type": "heston", "spot": 100, "rate": 0.05, **variance, **changes}


def merton(**changes):
    jumps = {"jump_intensity": 0.1, "jump_mean": -0.9, "jump_volatility": 0.45}
    return black_scholes(100, 0.15, **jumps) | {"type": "merton", **changes}


def mean_reverting(**changes):
    return black_scholes(20, 8, 0.1, mean=22, reversion=1.5) | {"type": "ornstein_uhlenbeck", **changes}


def hull_white(mean_reversion=0.05, volatility=0.01, **more):
    return {"type": "hull_white", "rate": 0.04, "mean_reversion": mean_reversion, "volatility": volatility, **more}


def bermudan(end=1, count=12):
    return {"style": "bermudan", "dates": {"end": end, "count": count}}


def on(*dates):
    return {"style": "bermudan", "dates": list(dates)}


def european(expiry=1):
    return {"style": "european", "expiry": expiry}


def american(expiry=1, **more):
    return {"style": "american", "expiry": expiry, **more}


def perpetual(every=0.25):
    return {"style": "perpetual", "every": every}


def vanilla(right="put", strike=100, exercise=None):
    return {"type": "vanilla", "right": right, "strike": strike, "exercise": exercise or bermudan()}


def basket(aggregate, right, strike=100, exercise=None, **more):
    return vanilla(right, strike, exercise) | {"type": "basket", "aggregate": aggregate, **more}


def swaption(side="payer", exercise=None, **changes):
    terms = {"side": side, "notional": 1e6, "fixed_rate": 0.04, "schedule": [1, 2, 3, 4, 5, 6]}
    return {"type": "swaption", **terms, "exercise": exercise or on(1, 2, 3, 4, 5), **changes}


def script(payoff, exercise=None, **more):
    return {"type": "script", "payoff": payoff, "exercise": exercise or bermudan(), **more}


def times(end=1, count=12):
    return end * np.arange(1, count + 1) / count


def price(model, contract, outputs=(), today=None, **solver):
    request = {
        "model": model,
        "contract": contract,
        "solver": {"method": "regression"} | solver,
        "outputs": list(outputs),
    }
    return stopwise.price(request | ({"valuation_date": today} if today else {}))


def certain(model, contract, **options):
    """At a confidence that a few hundred checks pass together on any CPU."""
    return price(model, contract, confidence=0.9999, **options)


def assert_holds(result, truth, error=0.0, converged=True):
    slack = error + 2e-7 * abs(truth)
    assert result.interval.low - slack <= truth <= result.interval.high + slack
    assert result.interval.low <= result.price <= result.interval.high
    assert converged is None or result.converged is converged


def refusal(model, contract, **options):
    try:
        price(model, contract, **options)
    except stopwise.InvalidRequest as error:
        return str(error)
    raise AssertionError("The request was priced")


MAX_CALL = black_scholes([100, 100], dividend_yield=0.1), basket("max", "call", exercise=bermudan(3, 9))
MAX_CALL_VALUE = 13.90181
"""By induction on a tensor grid; Andersen and Broadie (2004) give 13.902."""
