"""What a family draws, and the draws that several of them share."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tests import references
from tests.solver.deals import black_scholes

FAMILIES = {}
FIRST_ORDER = ("delta", "vega", "rho", "theta")
"""The Greeks of a reference that is too rough, or whose value bends too sharply, for a second difference."""


def family(draw):
    FAMILIES[draw.__name__] = draw
    return draw


@dataclass(frozen=True)
class Case:
    model: dict
    contract: dict
    value: Callable
    """The true value, as a function of the model, perhaps moved, and of the years that have passed."""
    error: float = 2e-7
    """Of that value itself, as a share of it."""
    greeks: tuple[str, ...] = ("delta", "gamma", "vega", "rho", "theta")
    """Those that `value` can be differenced for. Delta, gamma and vega are to the first asset."""
    costly: bool = False
    """Whether the default tolerance would take too long to price by the hundred."""


def log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def dates(rng, counts=(2, 4, 9, 12, 26, 52)):
    """A Bermudan exercise, and its times."""
    years, count = rng.uniform(0.1, 4), int(rng.choice(counts))
    return {"style": "bermudan", "dates": {"end": years, "count": count}}, years * np.arange(1, count + 1) / count


def right(rng):
    return str(rng.choice(["put", "call"]))


def one_asset(rng):
    spot, volatility, rate = rng.uniform(75, 130), rng.uniform(0.08, 0.7), rng.uniform(-0.02, 0.1)
    return black_scholes(spot, volatility, rate, dividend_yield=rng.uniform(-0.01, 0.08))


def assets(rng, counts):
    """A model of one of these numbers of assets, with one correlation between them all."""
    count = int(rng.choice(counts))
    spots, volatilities, yields = (rng.uniform(*ends, count).tolist() for ends in ((85, 115), (0.1, 0.45), (0, 0.08)))
    correlation = rng.uniform(-0.05, 0.85)
    return black_scholes(spots, volatilities, rng.uniform(0, 0.1), dividend_yield=yields, correlation=correlation)


def geometric_mean(model):
    """The expression for the geometric mean of the model's spots."""
    count = np.size(model["spot"])
    return f"prod(S ** {1 / count!r})" if count > 1 else "S"


def reduced(model):
    """The spot, volatility, rate and yield of the model's one asset, or of the geometric mean of several."""
    spots, volatilities, yields = (
        np.atleast_1d(model.get(name, 0.0)) for name in ("spot", "volatility", "dividend_yield")
    )
    spot, volatility, paid = references.geometric_mean(spots, volatilities, yields, model.get("correlation", 0))
    return spot, volatility, model["rate"], paid


def bermudan_value(right, times, strike=100, **options):
    """Of a call or put on the one asset, or on the geometric mean."""

    def value(model, passed):
        spot, volatility, rate, paid = reduced(model)
        return references.bermudan(right, spot, strike, volatility, rate, times - passed, paid, **options)

    return value


def american_value(right, days):
    def value(model, passed):
        spot, volatility, rate, paid = reduced(model)
        # QuantLib counts whole days. Less time to expiry is the same as a slower clock.
        pace = 1 - passed * 365 / days
        return references.american(right, spot, 100, volatility * pace**0.5, rate * pace, days, paid * pace)

    return value
