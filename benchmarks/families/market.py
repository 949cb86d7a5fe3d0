"""Skews and quanto terms. Gamma is left out: the induction's second differences are rougher than the grid's."""

import numpy as np

from benchmarks.families.case import Case, bermudan_value, dates, family, one_asset, right
from tests import references, surfaces
from tests.solver.deals import european, vanilla


@family
def skew(rng):
    """Bermudans on a displaced lognormal, which the solver knows only by its surface."""
    shift, (exercise, times), side = rng.uniform(-30, 100), dates(rng, (2, 4, 12, 26)), right(rng)
    volatility = rng.uniform(0.1, min(0.3, 0.3 / np.sqrt(times[-1]))) * 100 / (100 + shift)
    displaced, strike = surfaces.Displaced(shift, volatility, rng.uniform(0, 0.08)), rng.uniform(90, 110)

    def value(model, passed):
        return displaced.bermudan(side, strike, times - passed, model["spot"])

    model = displaced.model((times[-1] * np.array([0.1, 0.3, 0.6, 1])).tolist())
    return Case(model, vanilla(side, strike, exercise), value, error=2e-5, greeks=("delta", "theta"))


@family
def skew_quotes(rng):
    """Europeans at the quotes of a steep surface, with cash dividends."""
    times, strikes = np.array([0.25, 0.5, 1, 2, 3]), [50, 60, 70, 80, 90, 95, 100, 105, 110, 120, 140, 160]
    rate, amount, paid = rng.uniform(0, 0.06), rng.uniform(0, 1.5), np.arange(0.3, 3, 0.5)
    forwards = np.exp(rate * times) * (100 - amount * (paid < times[:, None]) @ np.exp(-rate * paid))
    rho = rng.uniform(-0.85, -0.3)
    shape = {"volatility": rng.uniform(0.18, 0.4), "rho": rho, "eta": rng.uniform(0.8, 1.9) / (1 - rho)}
    surface = surfaces.ssvi_surface(times, strikes, forwards, decimals=8, **shape)
    row, column = rng.integers(len(times)), rng.integers(3, 10)
    side, quote = "call" if strikes[column] > 100 else "put", surface["values"][row][column]

    def value(model, passed):
        spot = forwards[row] * np.exp(-rate * times[row])
        return references.black_scholes(side, spot, strikes[column], quote, rate, times[row])

    dividends = [{"time": time, "amount": amount} for time in paid.tolist()]
    model = {"type": "local_volatility", "spot": 100, "rate": rate, "volatility": surface, "dividends": dividends}
    return Case(model, vanilla(side, strikes[column], european(times[row])), value, error=1e-4, greeks=())


@family
def quanto(rng):
    (exercise, times), side = dates(rng), right(rng)
    term = {"rate": rng.uniform(0, 0.08), "fx_volatility": rng.uniform(0, 0.3), "correlation": rng.uniform(-0.9, 0.9)}

    def value(model, passed):
        drag = term["correlation"] * term["fx_volatility"] * model["volatility"]
        paid = model["dividend_yield"] + model["rate"] - term["rate"] + drag
        return bermudan_value(side, times)(model | {"dividend_yield": paid}, passed)

    return Case(
        one_asset(rng) | {"quanto": [term]},
        vanilla(side, 100, exercise),
        value,
        greeks=("delta", "vega", "rho", "theta"),
    )
