"""A small market in three currencies, and trades and scenarios on it."""

import numpy as np

MARKET = {
    "currencies": {
        "EUR": {"rate": 0.025},
        "USD": {"rate": 0.04, "mean_reversion": 0.03, "volatility": 0.01, "fx": {"spot": 0.92, "volatility": 0.1}},
        "GBP": {"rate": 0.045, "fx": {"spot": 1.15, "volatility": 0.08}},
    },
    "assets": {
        "ACME": {"type": "black_scholes", "currency": "USD", "spot": 80, "volatility": 0.3, "dividend_yield": 0.01},
        "BOLT": {"type": "black_scholes", "spot": 100, "volatility": 0.25, "dividend_yield": 0.02},
    },
    "correlations": [
        {"between": ["ACME", "BOLT"], "value": 0.5},
        {"between": ["ACME", "USDEUR"], "value": -0.4},
        {"between": ["ACME", "GBPEUR"], "value": 0.3},
        {"between": ["BOLT", "USDEUR"], "value": 0.2},
    ],
}


def days(count, spots=("ACME", "BOLT", "USDEUR"), currencies=("EUR", "USD"), seed=0):
    """Days with fat tails, and a crash as the second."""
    random = np.random.default_rng(seed)
    scenarios = [
        {
            "id": f"day {day}",
            "spot": {name: 0.012 * random.standard_t(4) for name in spots},
            "volatility": {name: 0.008 * random.normal() for name in spots},
            "rate": {name: 6e-4 * random.normal() for name in currencies},
        }
        for day in range(count)
    ]
    scenarios[1] = {"id": "crash", "spot": dict.fromkeys(spots, -0.3), "volatility": dict.fromkeys(spots, 0.2)}
    return scenarios


SCENARIOS = days(250)


def option(style="european", right="put", strike=85, expiry=1, **more):
    return {"type": "vanilla", "right": right, "strike": strike, "exercise": {"style": style, "expiry": expiry}, **more}


def trade(contract, *on, **more):
    return {"contract": contract, "on": list(on), **more}


def request(*trades, **more):
    named = [{"id": str(place), **each} for place, each in enumerate(trades)]
    return {"currency": "EUR", "market": MARKET, "trades": named, **more}
