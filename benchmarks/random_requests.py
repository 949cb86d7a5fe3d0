"""Prices random requests across all models and contracts, at default settings, and ranks them by time.

python -m benchmarks.random_requests [count] [first seed]
"""

import sys
import tempfile

import numpy as np

from benchmarks.harness import table, timed_price
from tests.servers import Server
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
    perpetual,
    script,
    swaption,
    vanilla,
)


def pick(rng, *options):
    return options[rng.integers(len(options))]


def exercise(rng, years):
    dates = bermudan(years, pick(rng, 4, 6, 12, 24, 50))
    return pick(rng, european(years), american(years), dates, dates, dates)


def stocks(rng, count):
    spots, volatilities, yields = (rng.uniform(*ends, count).tolist() for ends in ((90, 110), (0.15, 0.4), (0, 0.06)))
    correlation = rng.uniform(0, 0.7)
    return black_scholes(spots, volatilities, rng.uniform(0, 0.07), dividend_yield=yields, correlation=correlation)


def one_asset(rng):
    market = {"spot": rng.uniform(85, 115), "rate": rng.uniform(-0.005, 0.08)}
    paying = market | {"dividend_yield": rng.uniform(0, 0.05)}
    lognormal = black_scholes(volatility=rng.uniform(0.1, 0.5), **paying)
    v0, theta = rng.uniform(0.02, 0.1, 2)
    variance = {"kappa": rng.uniform(0.7, 4), "vol_of_vol": rng.uniform(0.2, 0.8), "rho": rng.uniform(-0.8, 0)}
    jumps = {"jump_intensity": rng.uniform(0.05, 2), "jump_mean": rng.uniform(-0.3, 0), "jump_volatility": 0.2}
    reverting = {"mean": rng.uniform(90, 110), "reversion": rng.uniform(0.3, 4), "log": pick(rng, True, False)}
    return pick(
        rng,
        lognormal,
        lognormal,
        lognormal | {"dividends": [{"time": time, "amount": rng.uniform(0.5, 2)} for time in (0.2, 0.7, 1.2)]},
        heston(v0=v0, theta=theta, **variance, **paying),
        merton(volatility=rng.uniform(0.1, 0.3), **jumps, **paying),
        mean_reverting(volatility=rng.uniform(0.2, 0.4) * (1 if reverting["log"] else 100), **reverting, **market),
    )


def vanillas(rng):
    return one_asset(rng), vanilla(pick(rng, "put", "call"), 100, exercise(rng, rng.uniform(0.1, 3)))


def baskets(rng):
    count, aggregate = pick(rng, 2, 2, 3, 4, 5), pick(rng, "max", "min", "mean", "geometric", "sum")
    spread = {"weights": [1] + [-1 / (count - 1)] * (count - 1), "strike": 2} if aggregate == "sum" else {}
    contract = basket(aggregate, pick(rng, "put", "call"), 100, exercise(rng, rng.uniform(0.25, 3)))
    return stocks(rng, count), contract | spread


def asians(rng):
    years, count = rng.uniform(0.25, 2), pick(rng, 6, 12, 24)
    rights = pick(rng, european(years), american(years), bermudan(years, count), bermudan(years, count // 3))
    terms = {"type": "asian", "fixings": {"end": years, "count": count}}
    return one_asset(rng), vanilla(pick(rng, "put", "call"), 100, rights) | terms


def scripts(rng):
    years, count = rng.uniform(0.25, 2), pick(rng, 4, 12, 26)
    dates, watched = bermudan(years, count), {"end": years, "count": count * pick(rng, 1, 1, 4)}
    highest = {"state": {"peak": 100}, "events": [{"at": watched, "set": {"peak": "max(peak, S)"}}]}
    return one_asset(rng), pick(
        rng,
        script("abs(S - 100)", exercise(rng, years)),
        script("min(max(S - 100, 0), 25)", dates),
        script("10 * (S < 85)", dates),
        script("max(100 - S, 0)", dates, events=[{"at": watched, "stop_if": "S >= 130"}]),
        script("peak - S", dates, **highest),
    )


def notes(rng):
    years = pick(rng, 1, 2)
    terms = {
        "coupon": rng.uniform(0.01, 0.03),
        "coupon_dates": {"end": years, "count": 4 * years},
        "coupon_barrier": pick(rng, 0, 0.8),
        "memory": pick(rng, True, False),
        "knock_in_barrier": rng.uniform(0.55, 0.75),
        "knock_in_dates": {"end": years, "count": pick(rng, 1, 12 * years, 252 * years)},
        "exercise": bermudan(years - 0.25, 4 * years - 1),
    }
    return stocks(rng, pick(rng, 1, 2, 3, 5)), {"type": "callable_note", **terms}


def rates(rng):
    one = hull_white(rng.uniform(0, 0.15), rng.uniform(0.005, 0.015))
    two = hull_white(
        [rng.uniform(0, 0.1), rng.uniform(0.3, 1)], rng.uniform(0.005, 0.015, 2).tolist(), correlation=-0.6
    )
    years, fixed = pick(rng, 3, 5, 10, 20), rng.uniform(0.03, 0.05)
    coupons = [{"at": {"end": years + 1, "count": years + 1}, "pay": f"100 * {fixed} + 100 * (t > {years + 0.5})"}]
    swap = {"fixed_rate": fixed, "schedule": list(range(1, years + 2))}
    return pick(rng, one, one, two), pick(
        rng,
        swaption(pick(rng, "payer", "receiver"), pick(rng, european(1), *[bermudan(years, years)] * 3), **swap),
        script("100", bermudan(years, years), by="issuer", events=coupons),
    )


def perpetuals(rng):
    rights, right = perpetual(pick(rng, 0.25, 0.5, 1)), pick(rng, "put", "call")
    if rng.random() < 0.25:
        model, contract = stocks(rng, pick(rng, 2, 3)), basket(pick(rng, "max", "mean"), right, 100, rights)
    else:
        model, contract = one_asset(rng), vanilla(right, 100, rights)
    model = {name: value for name, value in model.items() if name != "dividends"} | {"rate": rng.uniform(0.05, 0.12)}
    return model | ({"dividend_yield": rng.uniform(0.05, 0.1)} if "dividend_yield" in model else {}), contract


def chains(rng):
    states = pick(rng, 5, 20, 100)
    model = {
        "type": "markov_chain",
        "transition": rng.dirichlet(np.full(states, 0.3), states).tolist(),
        "values": rng.uniform(70, 130, states).tolist(),
        "initial": 0,
        "rate": rng.uniform(0.03, 0.1),
    }
    return model, vanilla(pick(rng, "put", "call"), 100, pick(rng, perpetual(1), bermudan(10, 10)))


FAMILIES = (vanillas, vanillas, vanillas, baskets, baskets, asians, scripts, notes, rates, perpetuals, chains)


def draw(seed):
    """A family's name, and a request."""
    family = FAMILIES[seed % len(FAMILIES)]
    model, contract = family(np.random.default_rng(seed))
    return family.__name__, {"model": model, "contract": contract}


def describe(request):
    model, contract = request["model"], request["contract"]
    terms = [contract.get(name) for name in ("aggregate", "right", "payoff")]
    assets = np.size(model.get("spot", 1))
    under = f"`{model['type']}`" + f", {assets} assets" * (assets > 1)
    return f"{contract['exercise']['style']} `{' '.join(filter(None, [contract['type'], *terms]))}` under {under}"


def report(server, count=440, first=0):
    runs = []
    for seed in range(first, first + count):
        family, request = draw(seed)
        result, seconds = timed_price(server, request)
        runs.append({"family": family, "seconds": seconds, "converged": result["converged"], "seed": seed})

    def row(name, chosen):
        seconds = np.quantile([run["seconds"] for run in chosen], [0.5, 0.9, 1])
        return name, len(chosen), sum(run["converged"] for run in chosen), *(f"{each:.2f}" for each in seconds)

    names = dict.fromkeys(run["family"] for run in runs)
    rows = [row(name, [run for run in runs if run["family"] == name]) for name in names]
    slowest = sorted(runs, key=lambda run: -run["seconds"])[:5]
    return "\n\n".join(
        [
            table(["Family", "Requests", "Converged", "Median, s", "90%, s", "Slowest, s"], [*rows, row("all", runs)]),
            table(
                ["The slowest", "Seed", "Seconds"],
                [(describe(draw(run["seed"])[1]), run["seed"], f"{run['seconds']:.1f}") for run in slowest],
            ),
        ]
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Server(folder, workers=2) as running:
        print(report(running, *map(int, sys.argv[1:])))
