"""Small requests that between them run every kernel, for `warming`. Each is named by what it exercises."""

from typing import Any

Part = dict[str, Any]

_ONE: Part = {"type": "black_scholes", "spot": 100, "volatility": 0.2, "rate": 0.05}
_TWO = _ONE | {"spot": [100, 100]}
_CORRELATED = _TWO | {"correlation": 0.5}
_UNLIKE = _ONE | {"spot": [100] * 3, "volatility": [0.2, 0.25, 0.3]}
_FOUR = _ONE | {"spot": [100] * 4}
_PAYING = _ONE | {"dividends": [{"time": 0.5, "amount": 1}]}
_JUMPS = _ONE | {"type": "merton", "jump_intensity": 1, "jump_mean": 0, "jump_volatility": 0.1}
_SURFACE = {"times": [1], "strikes": [90, 110], "values": [[0.22, 0.18]]}
_SKEWED = _ONE | {"type": "local_volatility", "volatility": _SURFACE}
_VARIANCE = {"v0": 0.04, "kappa": 1, "theta": 0.04, "vol_of_vol": 0.3, "rho": -0.5}
_HESTON = {"type": "heston", "spot": 100, "rate": 0.05, **_VARIANCE}
_RATES = {"type": "hull_white", "rate": 0.03, "mean_reversion": 0.1, "volatility": 0.01}
_FORWARDS = {"times": [0], "values": [30]}
_ENERGY = {"type": "forward_curve", "forwards": _FORWARDS, "reversion": 5, "volatility": 0.5, "rate": 0.05}

_QUARTERS = {"end": 1, "count": 4}
_QUARTERLY = {"style": "bermudan", "dates": _QUARTERS}
_FORTNIGHTLY = {"style": "bermudan", "dates": {"end": 1, "count": 24}}
_AMERICAN = {"style": "american", "expiry": 1}

_PUT = {"type": "vanilla", "right": "put", "strike": 100, "exercise": _AMERICAN}
_MIN_PUT = _PUT | {"type": "basket", "aggregate": "min", "exercise": _QUARTERLY}
_DISPERSION = {"type": "script", "payoff": "max(mean(S) - min(S) - 10, 0)", "exercise": _QUARTERLY}
_SPREAD = _MIN_PUT | {"aggregate": "sum", "weights": [1, 1, -1, -1], "strike": 2}
_DIGITAL = {"type": "script", "payoff": "min(S) < 90", "exercise": _AMERICAN}
_DIGITAL_COUPONS = {"type": "script", "events": [{"at": {"end": 1, "count": 12}, "pay": "S > 90"}]}
_MONTHLY_KNOCK_OUT = {"at": {"end": 1, "count": 12}, "stop_if": "min(S) < 70"}
_EUROPEAN = {"style": "european", "expiry": 1}
_NO_TOUCH = {"type": "script", "payoff": "100", "events": [_MONTHLY_KNOCK_OUT], "exercise": _EUROPEAN}
_BOND_OPTION = {"type": "script", "payoff": "discount(2)", "exercise": _QUARTERLY}
_CALLS = [{"start": 0, "end": 1, "price": 1.2}]
_CONVERTIBLE = {
    "type": "convertible_bond",
    "conversion_ratio": 1,
    "coupon_rate": 0,
    "schedule": [0, 1],
    "calls": _CALLS,
}
_STORAGE = {"type": "storage", "dates": _QUARTERS, "capacity": 2, "final": 0, "injection": 1, "withdrawal": 1}
_LINEAR_RATCHET = {"ratchets": [{"stock": 2, "injection": 0.5, "withdrawal": 1}], "ratchet_shape": "linear"}
_REPORTS = {"outputs": ["greeks", "exercise"]}
_EXPOSURE = {"outputs": ["greeks", "exercise", "exposure"], "exposure": {"dates": [0.5]}}


def _request(model: Part, contract: Part, **solver: Any) -> Part:
    return {"model": model, "contract": contract, "solver": solver}


REQUESTS = {
    "a plain American": _request(_ONE, _PUT),
    "a call with notice": _request(_ONE, _CONVERTIBLE | {"calls": [{"dates": [0.5], "price": 1, "notice_days": 9}]}),
    "regression on one asset": _request(_ONE, _MIN_PUT | {"exercise": _FORTNIGHTLY}, method="regression"),
    "regression on two assets": _request(_TWO, _MIN_PUT, method="regression"),
    "an extreme of unlike assets, in float32": _request(_UNLIKE, _MIN_PUT, tolerance=1, hedge=True),
    "an extreme of unlike assets, in float64": _request(_UNLIKE, _MIN_PUT, tolerance=1, hedge=False),
    "summaries of many assets, in float32": _request(_FOUR, _DISPERSION, tolerance=1, hedge=True),
    "summaries of many assets, in float64": _request(_FOUR, _DISPERSION, tolerance=1, hedge=False),
    "a spread of many assets, in float32": _request(_FOUR, _SPREAD, tolerance=1, hedge=True),
    "a spread of many assets, in float64": _request(_FOUR, _SPREAD, tolerance=1, hedge=False),
    "a stretch of watched dates": _request(_UNLIKE, _NO_TOUCH, tolerance=5),
    "a stretch under local volatility": _request(_SKEWED | {"spot": [100] * 2}, _NO_TOUCH, tolerance=5, hedge=True),
    "a sweep under local volatility": _request(
        _SKEWED | {"spot": [100] * 2}, _MIN_PUT, method="regression", relative_tolerance=0.2
    )
    | _REPORTS,
    "an inventory by regression": _request(_ENERGY, _STORAGE, method="regression", relative_tolerance=0.01),
    "a run of like dates on the grid": _request(_ONE, _DIGITAL_COUPONS),
    "the grid under local volatility": _request(_SKEWED, _MIN_PUT),
    "the grid under jumps": _request(_JUMPS, _MIN_PUT),
    "the grid on correlated axes": _request(_HESTON, _MIN_PUT, tolerance=1),
    "the grid under Hull-White": _request(_RATES, _BOND_OPTION),
    "dividends and cut cells": _request(_PAYING, _DIGITAL | {"payoff": "S < 90"}, method="grid") | _REPORTS,
    "two obstacles": _request(_ONE, _CONVERTIBLE),
    "an obstacle on two axes": _request(_CORRELATED, _DIGITAL, tolerance=1),
    "an American basket": _request(_CORRELATED, _MIN_PUT | {"exercise": _AMERICAN}),
    "even cells of stock": _request(_ENERGY, _STORAGE | _LINEAR_RATCHET, relative_tolerance=0.01),
    "an inventory on the grid": _request(_ENERGY, _STORAGE, method="grid", relative_tolerance=0.01),
    "a formula": _request(_ONE, _PUT | {"exercise": _EUROPEAN}),
    "a plain American with every output": _request(_ONE, _PUT) | _EXPOSURE,
}
_QUOTED_PUT = {"right": "put", "strike": 100, "expiry": 1, "price": 8}
_QUOTED_PAIR = {"right": ["call", "put"], "strike": 100, "expiry": 1, "bid": [10.3, 6.0], "ask": [10.6, 6.2]}
_NO_VOLATILITY = {"type": "black_scholes", "spot": 100, "rate": 0.05}
CHAINS = {
    "an implied volatility, with cash dividends": {"model": _PAYING, "options": _QUOTED_PUT, "outputs": ["greeks"]},
    "a surface fitted to quotes": {"model": _NO_VOLATILITY, "options": _QUOTED_PAIR, "imply": ["surface"]},
}
