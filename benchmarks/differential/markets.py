"""Random markets, ordinary and extreme, each with a quantity U whose law is known exactly."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from benchmarks.differential import laws
from benchmarks.families.case import log_uniform
from benchmarks.random_markets import pick, sometimes

WILD = 0.25
"""The chance that an input is drawn from its extreme range."""


@dataclass(frozen=True)
class Market:
    model: dict
    years: float
    law: Callable
    """Of U, from the model and the years that have passed."""
    name: str = "S"
    """U, as an expression."""
    unit: str = ""
    """What amounts are counted in, if not in cash."""


def short(number, digits=4):
    """Rounded, so that a request is easy to read."""
    return float(f"{number:.{digits}g}")


def between(rng, low, high):
    return short(rng.uniform(low, high))


def wide(rng, usual, extreme):
    return short(log_uniform(rng, *(extreme if rng.random() < WILD else usual)))


def life(rng):
    return wide(rng, (0.1, 5), (0.002, 40))


def moments(rng, years, count):
    """Rising times that end at `years`: evenly spaced, or not."""
    gaps = pick(rng, np.ones(count), rng.uniform(0.1, 1, count))
    return [short(time, 6) for time in years * np.cumsum(gaps) / gaps.sum()]


def volatility(rng, years):
    return short(min(wide(rng, (0.1, 0.6), (0.001, 3)), 4 / np.sqrt(years)))


def rate(rng, years):
    most = min(0.3, 2 / years)
    return pick(rng, *[between(rng, 0, 0.08)] * 4, 0.0, between(rng, -0.03, 0), between(rng, -most / 3, most))


def _pillars(rng, years):
    """Three periods, of which the middle one may be very short."""
    first = rng.uniform(0.1, 0.6)
    return np.array([short(years * share, 6) for share in (first, first + log_uniform(rng, 0.003, 0.35), 1)])


def rate_curve(rng, years):
    """Flat, sloped, or with a hump in the forward that may go away again."""
    level, times = rate(rng, years), _pillars(rng, years)
    hump = rng.choice([-1, 1]) * log_uniform(rng, 0.003, 0.4) * min(1, 10 * years)
    totals = level * times + hump * pick(rng, np.array([0, 1, 0]), np.array([0, 1, 1]), times**2 / years**2)
    values = [short(value, 6) for value in np.clip(totals / times, -0.9, 0.9)]
    return pick(rng, level, level, level, {"times": times.tolist(), "values": values})


def volatility_curve(rng, years):
    """Flat, or with a spike or a lull."""
    level, times = volatility(rng, years), _pillars(rng, years)
    variances = np.diff(times, prepend=0) * [log_uniform(rng, 0.3, 2), log_uniform(rng, 0.05, 30), 1]
    values = [short(min(value, 5), 8) for value in level * np.sqrt(np.cumsum(variances) / times)]
    return pick(rng, level, level, level, {"times": times.tolist(), "values": values})


def correlation(rng, count):
    """One for all pairs, up to the singular ends, or a matrix."""
    least, near = -1 / (count - 1), log_uniform(rng, 1e-5, 0.03)
    loadings = rng.standard_normal((count, pick(rng, 2, count + 2)))
    loadings /= np.linalg.norm(loadings, axis=1, keepdims=True)
    matrix = np.where(np.eye(count), 1, np.clip(loadings @ loadings.T, -1, 1))
    extreme = pick(rng, 1.0, least, short(1 - near, 7), short(least + near, 7))
    return pick(rng, *[between(rng, least / 2, 0.9)] * 3, extreme, extreme, ((matrix + matrix.T) / 2).tolist())


def spot(rng):
    return pick(rng, 100.0, wide(rng, (20, 300), (0.01, 1e5)))


def _share_terms(rng, years):
    terms = {
        "spot": spot(rng),
        "rate": rate_curve(rng, years),
        "dividend_yield": pick(rng, 0.0, rate_curve(rng, years)),
    }
    times = moments(rng, years, pick(rng, 2, 3, 4))[: pick(rng, 1, 4)]
    paid = [{"time": time, "fraction": wide(rng, (0.005, 0.05), (0.001, 0.9))} for time in times]
    return terms | sometimes(rng, 0.15, dividends=paid)


def _quanto(rng, years):
    term = {"asset": 0, "rate": rate_curve(rng, years), "fx_volatility": between(rng, 0, 0.4)}
    return sometimes(rng, 0.1, quanto=[term | {"correlation": between(rng, -1, 1)}])


def share(rng):
    years = life(rng)
    model = {"type": "black_scholes", "volatility": volatility_curve(rng, years)}
    return Market(model | _share_terms(rng, years) | _quanto(rng, years), years, laws.Shares)


def humped_share(rng):
    """The forward moves away by many deviations, and comes back."""
    years, hump = life(rng), rng.choice([-1, 1]) * log_uniform(rng, 0.03, 0.4)
    times = [short(years * share) for share in (rng.uniform(0.34, 0.45), pick(rng, 0.5, 2 / 3), 1)]
    curve = {"times": times, "values": [0.0, short(np.clip(hump / times[1], -0.9, 0.9)), 0.0]}
    deviation = abs(curve["values"][1]) * times[1] / log_uniform(rng, 10, 60)
    model = {"type": "black_scholes", "spot": spot(rng), "volatility": short(deviation / np.sqrt(years)), "rate": 0.03}
    return Market(model | {pick(rng, "rate", "dividend_yield"): curve}, years, laws.Shares)


def flat_share(rng):
    """Now and then the carry is many times the noise, for years."""
    if rng.random() < 0.15:
        model = {"type": "black_scholes", "spot": 100.0, "volatility": between(rng, 0.01, 0.04), "rate": 0.15}
        return Market(model | {"dividend_yield": between(rng, 0, 0.05)}, between(rng, 3, 15), laws.Shares)
    years = life(rng)
    model = {"type": "black_scholes", "spot": spot(rng), "volatility": volatility(rng, years), "rate": rate(rng, years)}
    return Market(model | {"dividend_yield": pick(rng, 0.0, rate(rng, years))}, years, laws.Shares)


def shares(rng, flat=False):
    """U is a geometric mean, or the ratio of two spots with amounts counted in the second."""
    years, count = life(rng), pick(rng, 2, 2, 2, 3, 3, 5)
    rates, volatilities = (rate, volatility) if flat else (rate_curve, volatility_curve)
    model = {
        "type": "black_scholes",
        "spot": pick(rng, [100.0] * count, [between(rng, 50, 150) for _ in range(count)]),
        "volatility": pick(rng, volatility(rng, years), *[[volatilities(rng, years) for _ in range(count)]] * 2),
        "rate": rates(rng, years),
        "dividend_yield": [pick(rng, 0.0, rates(rng, years)) for _ in range(count)],
        "correlation": correlation(rng, count),
    } | ({} if flat else _quanto(rng, years))
    if count == 2 and rng.random() < 0.3:  # they move almost as one, or as opposites
        near = pick(rng, 0.0, *[log_uniform(rng, 1e-5, 1e-3)] * 2)
        model |= {"volatility": between(rng, 0.1, 0.4), "correlation": short(pick(rng, 1, -1) * (1 - near), 7)}
    if rng.random() < 0.4:
        law = partial(laws.Shares, powers=[1, -1] + [0] * (count - 2), numeraire=1)
        return Market(model, years, law, "(S[0] / S[1])", "S[1]")
    return Market(model, years, partial(laws.Shares, powers=[1 / count] * count), f"prod(S ** {1 / count!r})")


def flat_surface(rng):
    """Local volatility with no skew, which is lognormal."""
    years, level, times = between(rng, 0.1, 3), between(rng, 0.1, 0.5), np.array([0.3, 0.6, 1])
    values = level * np.sqrt(np.cumsum(np.diff(times, prepend=0) * rng.uniform(0.5, 2, 3)) / times)
    surface = {"times": [short(years * time) for time in times], "forward_moneyness": [0.8, 0.9, 1, 1.1, 1.25]}
    model = {"type": "local_volatility", "volatility": surface | {"values": [[short(each)] * 5 for each in values]}}
    return Market(model | _share_terms(rng, years), years, laws.Shares)


def jumps(rng):
    years = life(rng)
    model = {"type": "merton", "volatility": volatility_curve(rng, years)}
    model["jump_intensity"] = short(min(wide(rng, (0.05, 3), (0.001, 50)), 20 / years))
    model["jump_mean"] = pick(rng, *[between(rng, -0.3, 0.1)] * 2, between(rng, -1.5, 0.5))
    model["jump_volatility"] = pick(rng, 0.0, *[between(rng, 0.02, 0.3)] * 3, between(rng, 0.3, 0.7))
    return Market(model | _share_terms(rng, years) | _quanto(rng, years), years, laws.Shares)


def crashes(rng):
    """Over days, a rare and wide jump reaches far beyond the diffusion, on both sides."""
    model = {"type": "merton", "spot": 100.0, "rate": 0.05, "volatility": between(rng, 0.05, 0.2)}
    model |= {"jump_mean": between(rng, -1.5, -0.5), "jump_volatility": between(rng, 0.3, 0.7)}
    model["jump_intensity"] = short(log_uniform(rng, 0.003, 0.1))
    return Market(model, short(log_uniform(rng, 0.005, 0.05)), laws.Shares)


def heston(rng):
    years = wide(rng, (0.1, 3), (0.005, 15))
    model = {"type": "heston", "kappa": wide(rng, (0.5, 4), (0.01, 50)), "vol_of_vol": wide(rng, (0.2, 0.8), (0.01, 2))}
    model |= {name: wide(rng, (0.02, 0.1), (0.001, 0.6)) for name in ("v0", "theta")}
    model["rho"] = pick(rng, *[between(rng, -0.8, 0)] * 2, between(rng, -0.98, 0.9))
    return Market(model | _share_terms(rng, years), years, laws.Heston)


def reverting(rng):
    years, level, is_log = life(rng), spot(rng), pick(rng, True, False)
    model = {"type": "ornstein_uhlenbeck", "spot": level, "mean": short(level * wide(rng, (0.8, 1.25), (0.2, 5)))}
    model |= {"reversion": pick(rng, 0.0, *[wide(rng, (0.3, 5), (0.01, 100))] * 7), "log": is_log}
    model["volatility"] = short(volatility(rng, years) * (1 if is_log else level))
    return Market(model | {"rate": rate_curve(rng, years)}, years, laws.Reverting)


def commodity(rng, counts=(1, 1, 1, 2, 3)):
    years, count, periods = wide(rng, (0.1, 2), (0.005, 10)), pick(rng, *counts), pick(rng, 1, 2, 3, 5)
    values = 30 * np.exp(wide(rng, (0.03, 0.2), (0.01, 0.7)) * rng.standard_normal(periods))
    forwards = {"times": [0, *moments(rng, 0.97 * years, periods)[:-1]], "values": list(map(short, values))}
    model = {"type": "forward_curve", "forwards": forwards, "rate": rate_curve(rng, years)}
    model["reversion"] = [pick(rng, 0.0, *[wide(rng, (0.5, 10), (0.01, 100))] * 5) for _ in range(count)]
    model["volatility"] = [volatility(rng, years) for _ in range(count)]
    return Market(model | ({"correlation": correlation(rng, count)} if count > 1 else {}), years, laws.Commodity)


def short_rates(rng, counts=(1, 1, 1, 2, 3)):
    years, count = wide(rng, (0.5, 10), (0.01, 30)), pick(rng, *counts)
    maturity = short(years + wide(rng, (0.5, 10), (0.1, 20)))

    def steps():
        level = min(wide(rng, (0.004, 0.015), (0.0002, 0.04)), 1.5 / maturity**1.5)
        values = [short(level * log_uniform(rng, 0.3, 2)) for _ in range(3)]
        return pick(rng, short(level), short(level), {"times": _pillars(rng, years).tolist(), "values": values})

    model = {"type": "hull_white", "rate": rate_curve(rng, maturity), "volatility": [steps() for _ in range(count)]}
    model["mean_reversion"] = [pick(rng, 0.0, *[wide(rng, (0.01, 0.2), (0.001, 1))] * 4) for _ in range(count)]
    model |= {"correlation": correlation(rng, count)} if count > 1 else {}
    return Market(model, years, partial(laws.Bond, maturity=maturity), f"discount({maturity})")


def any_market(rng):
    return pick(
        rng,
        *[share] * 4,
        *[shares, jumps, commodity, short_rates] * 2,
        heston,
        reverting,
        flat_surface,
        humped_share,
        crashes,
    )(rng)


def markov_market(rng):
    """One in which U is a Markov process."""
    one_factor = [partial(draw, counts=[1]) for draw in (commodity, short_rates)]
    return pick(rng, *[share] * 4, *[shares, *one_factor] * 2, jumps, reverting, flat_surface, humped_share)(rng)
