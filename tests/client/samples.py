"""Requests that the tests of the interfaces share."""

PUT = {
    "model": {"type": "black_scholes", "spot": 36, "volatility": 0.2, "rate": 0.06},
    "contract": {
        "type": "vanilla",
        "right": "put",
        "strike": 40,
        "exercise": {"style": "bermudan", "dates": {"end": 1, "count": 4}},
    },
    "solver": {"tolerance": 0.02},
}
ENDLESS = PUT | {"solver": {"tolerance": 1e-12, "max_seconds": 120}}


def changed(request, part, **fields):
    return request | {part: request.get(part, {}) | fields}
