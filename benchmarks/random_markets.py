"""Random markets, of the kinds and sizes that desks bring. Prices are near 100."""

import numpy as np

from tests.solver.deals import black_scholes, heston, hull_white, mean_reverting, merton

PILLARS = [0.25, 0.5, 1, 2, 5, 10, 30]
TODAY = "2027-01-04"


def pick(rng, *options):
    return options[rng.integers(len(options))]


def sometimes(rng, chance, **fields):
    return fields if rng.random() < chance else {}


def curve(rng, level, slope):
    """Flat, or moving by up to `slope` from the short end to the long."""
    values = level + rng.uniform(-slope, slope) * -np.expm1(-np.array(PILLARS) / 3)
    return pick(rng, level, level, {"times": PILLARS, "values": values.tolist()})


def surface(rng):
    """Gatheral and Jacquier's SSVI, which is free of arbitrage at these parameters."""
    times, moneyness = np.array([0.25, 0.5, 1, 2, 3]), np.array([0.6, 0.7, 0.8, 0.9, 1, 1.1, 1.2, 1.4])
    variance, rho = rng.uniform(0.15, 0.35) ** 2 * times[:, None], rng.uniform(-0.7, -0.2)
    x = rng.uniform(0.4, 1) / np.sqrt(variance * (1 + variance)) * np.log(moneyness)
    total = variance / 2 * (1 + rho * x + np.sqrt((x + rho) ** 2 + 1 - rho**2))
    values = np.sqrt(total / times[:, None]).round(4)
    return {"times": times.tolist(), "forward_moneyness": moneyness.tolist(), "values": values.tolist()}


def equity_terms(rng):
    first, amount = rng.uniform(0.02, 0.5), rng.uniform(0.5, 2)
    size = pick(rng, {"amount": amount}, {"amount": amount}, {"fraction": amount / 100})
    quanto = {"rate": rng.uniform(0, 0.06), "fx_volatility": 0.1, "correlation": rng.uniform(-0.5, 0.5)}
    dividends = [{"time": first + half / 2, **size} for half in range(6)]
    return sometimes(rng, 0.25, dividends=dividends) | sometimes(rng, 0.1, quanto=[quanto | {"asset": 0}])


def stocks(rng, count):
    spots, volatilities, yields = (rng.uniform(*ends, count).tolist() for ends in ((90, 110), (0.15, 0.4), (0, 0.06)))
    rate = curve(rng, rng.uniform(0, 0.07), 0.01)
    model = black_scholes(spots, volatilities, rate, dividend_yield=yields, correlation=rng.uniform(0, 0.7))
    skew = sometimes(rng, 0.2, type="local_volatility", volatility=[surface(rng) for _ in spots])
    return model | skew | equity_terms(rng)


def stock(rng):
    market = {"spot": rng.uniform(85, 115), "rate": curve(rng, rng.uniform(-0.005, 0.08), 0.01)}
    market |= {"dividend_yield": rng.uniform(0, 0.05)} | equity_terms(rng)
    lognormal = black_scholes(volatility=curve(rng, rng.uniform(0.12, 0.5), 0.02), **market)
    v0, theta = rng.uniform(0.02, 0.1, 2)
    variance = {"kappa": rng.uniform(0.7, 4), "vol_of_vol": rng.uniform(0.2, 0.8), "rho": rng.uniform(-0.8, 0)}
    jumps = {"jump_intensity": rng.uniform(0.05, 2), "jump_mean": rng.uniform(-0.3, 0), "jump_volatility": 0.2}
    return pick(
        rng,
        *[lognormal] * 4,
        lognormal | {"type": "local_volatility", "volatility": surface(rng)},
        heston(v0=v0, theta=theta, **variance, **market),
        merton(volatility=rng.uniform(0.1, 0.3), **jumps, **market),
    )


def reverting(rng):
    terms = {"mean": rng.uniform(90, 110), "reversion": rng.uniform(0.3, 4), "log": pick(rng, True, False)}
    volatility = rng.uniform(0.2, 0.4) * (1 if terms["log"] else 100)
    return mean_reverting(spot=rng.uniform(85, 115), rate=rng.uniform(0, 0.08), volatility=volatility, **terms)


def commodity(rng):
    """Monthly forwards with a season, and one to three factors."""
    months = np.arange(36) / 12
    forwards = 100 * (1 + rng.uniform(0.05, 0.25) * np.cos(2 * np.pi * (months - rng.random())))
    count = pick(rng, 1, 1, 1, 2, 2, 3)
    return {
        "type": "forward_curve",
        "forwards": {"times": months.tolist(), "values": forwards.round(2).tolist()},
        "reversion": [rng.uniform(2, 10), rng.uniform(0, 0.3), 30][:count],
        "volatility": [rng.uniform(0.4, 1), rng.uniform(0.1, 0.3), rng.uniform(0.5, 1.5)][:count],
        "correlation": rng.uniform(0, 0.4) * (count > 1),
        "rate": rng.uniform(0, 0.06),
    }


def seasonal(rng):
    """A commodity whose first factor is more volatile in winter."""
    model = commodity(rng)
    first, *others = model["volatility"]
    steps = {"times": [0.25, 0.75, 1], "values": [1.4 * first, 0.7 * first, 1.2 * first]}
    return model | {"volatility": [steps, *others]}


def closes(rng, model, first):
    """On each weekday from the first date until yesterday, drifting to today's spots."""
    days = np.arange(first, TODAY, dtype="datetime64[D]")
    days, spots = days[np.is_busday(days)], np.atleast_1d(model["spot"])
    back = rng.normal(0, 0.25 / 252**0.5, (len(days), len(spots))).cumsum(0)[::-1]
    return {"dates": days.astype(str).tolist(), "values": (spots * np.exp(back)).round(2).tolist()}


def one_asset(rng):
    return pick(rng, *[stock] * 8, reverting, commodity)(rng)


def short_rates(rng):
    steps = {"times": [1, 2, 3, 5, 10], "values": (rng.uniform(0.006, 0.012) * rng.uniform(0.85, 1.15, 5)).tolist()}
    reversion, volatilities = rng.uniform(0, 0.12), rng.uniform(0.005, 0.015, 2).tolist()
    one, stepped = hull_white(reversion, volatilities[0]), hull_white(reversion, steps)
    two = hull_white([reversion, rng.uniform(0.3, 1)], volatilities, correlation=-0.6)
    return pick(rng, one, stepped, stepped, two) | {"rate": curve(rng, rng.uniform(0.03, 0.045), 0.01)}


def par_curve(rng, index, level):
    years = np.array([1, 2, 3, 5, 7, 10, 15, 20, 30])
    rates = level + rng.uniform(-0.005, 0.01) * -np.expm1(-years / 5)
    return {
        "index": index,
        "swaps": {f"{year}Y": round(rate, 5) for year, rate in zip(years, rates.tolist(), strict=True)},
    }


def quoted_rates(rng):
    """Par swaps, perhaps on two curves, and often a matrix or a cube of swaptions in place of the volatility."""
    level, index = rng.uniform(0.03, 0.04), pick(rng, "SOFR", "ESTR", "SONIA")
    model = short_rates(rng) | {"rate": par_curve(rng, index, level)}
    model |= sometimes(rng, 0.6 * (index == "ESTR"), forward_rate=par_curve(rng, "EURIBOR6M", level + 0.002))
    if np.ndim(model["mean_reversion"]) or rng.random() < 0.3:
        return model
    years = np.array([1, 2, 5, 10, 20])
    matrix = rng.uniform(0.007, 0.011) * np.exp(-0.008 * (years[:, None] + years))
    smile = {"strike_offsets": [-0.01, 0, 0.01], "normal_volatility": (matrix[..., None] * [1.01, 1, 1.05]).tolist()}
    lognormal = {"black_volatility": (matrix / (level + 0.02)).tolist(), "shift": 0.02}
    quotes = pick(rng, {"normal_volatility": matrix.tolist()}, smile, lognormal)
    tenors = [f"{year}Y" for year in years]
    del model["volatility"]
    return model | {"swaptions": {"expiries": tenors, "tenors": tenors, **quotes}}


def forward_rates(rng, years):
    """A market model on one to three factors: a level with a hump, a slope and a bend."""
    count = years * pick(rng, 1, 2, 2, 4)
    ahead = np.arange(count) * years / count
    level = rng.uniform(0.12, 0.2) * (1 + 0.3 * ahead * np.exp(-ahead / 2))
    loadings = np.array([level, 0.12 * np.exp(-ahead / 3) - 0.05, 0.03 * np.cos(ahead / 2)])
    return {
        "type": "market_model",
        "rate": curve(rng, rng.uniform(0.03, 0.045), 0.01),
        "schedule": {"end": years, "count": count},
        "volatility": loadings[: pick(rng, 1, 2, 3)].tolist(),
        "displacement": pick(rng, 0, 0.015),
    }


def unchanging(rng, model):
    """The model with nothing that depends on time, and with rates at which a perpetual option has a value."""
    changes = {"rate": rng.uniform(0.05, 0.12)}
    changes |= {"dividend_yield": rng.uniform(0.05, 0.1)} if "dividend_yield" in model else {}
    if model["type"] in ("black_scholes", "local_volatility"):
        changes |= {"type": "black_scholes", "volatility": rng.uniform(0.15, 0.45, np.size(model["spot"])).tolist()}
    return {name: value for name, value in model.items() if name not in ("dividends", "quanto")} | changes


def markov_chain(rng):
    states = pick(rng, 5, 20, 100)
    return {
        "type": "markov_chain",
        "transition": rng.dirichlet(np.full(states, 0.3), states).tolist(),
        "values": rng.uniform(70, 130, states).tolist(),
        "initial": 0,
        "rate": rng.uniform(0.03, 0.1),
    }
