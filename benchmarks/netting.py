"""Netting sets: how often their errors cover what is known, and their time, alone and beside ORE.

python -m benchmarks.netting [coverage | size | peer]
"""

import resource
import sys

import numpy as np

import stopwise
from benchmarks.families.case import log_uniform
from benchmarks.harness import cpu, table, timed
from benchmarks.random_markets import pick
from tests import exotics, references
from tests.solver import deals


def two_currencies(rng):
    def rates():
        return {"rate": rng.uniform(0.01, 0.05), "mean_reversion": rng.uniform(0, 0.2)} | {
            "volatility": rng.uniform(0.005, 0.015)
        }

    fx, pairs = (
        {"spot": 0.9, "volatility": rng.uniform(0.05, 0.25)},
        [("EUR", "USD"), ("EUR", "USDEUR"), ("USD", "USDEUR")],
    )
    correlations = [{"between": pair, "value": rng.uniform(-0.45, 0.45)} for pair in pairs]
    return {"currencies": {"EUR": rates(), "USD": rates() | {"fx": fx}}, "correlations": correlations}


def shares(rng, count):
    """With known rates, and the spot, volatility and yield of their geometric mean."""
    volatilities, correlation = rng.uniform(0.15, 0.45, count).tolist(), rng.uniform(0, 0.7)
    assets = {
        f"S{i}": {"type": "black_scholes", "spot": 100, "volatility": each} for i, each in enumerate(volatilities)
    }
    pairs = [{"between": [a, b], "value": correlation} for a in assets for b in assets if a < b]
    market = {"currencies": {"EUR": {"rate": 0.04}}, "assets": assets, "correlations": pairs}
    return market, references.geometric_mean([100] * count, volatilities, np.zeros(count), correlation)


def foreign_swap(rng):
    """On a reset date, its exposure is the swaption into what is left."""
    market, years = two_currencies(rng), int(rng.integers(3, 15))
    usd, side, schedule = market["currencies"]["USD"], pick(rng, "payer", "receiver"), np.arange(1.0, years + 2)
    fixed_rate, dates = usd["rate"] + rng.uniform(-0.015, 0.015), schedule[:-1:2]
    swap = {"type": "swap", "side": side, "notional": 1, "fixed_rate": fixed_rate, "schedule": schedule.tolist()}
    model = usd["mean_reversion"], usd["volatility"], usd["rate"]
    truths = [
        0.9 * exotics.bermudan_swaption(side, fixed_rate, schedule[schedule >= date], 1, *model) for date in dates
    ]
    return market, {"contract": swap, "currency": "USD"}, dates, truths, None


def foreign_bermudan(rng):
    """Until its first date, a bought option's discounted value is a martingale."""
    market, schedule = two_currencies(rng), np.arange(2.0, rng.integers(5, 12))
    usd, side = market["currencies"]["USD"], pick(rng, "payer", "receiver")
    fixed_rate, model = usd["rate"] + rng.uniform(-0.01, 0.01), (usd["mean_reversion"], usd["volatility"], usd["rate"])
    option = deals.swaption(
        side, deals.on(*schedule[:-1]), notional=1, fixed_rate=fixed_rate, schedule=schedule.tolist()
    )
    truth = 0.9 * exotics.bermudan_swaption(side, fixed_rate, schedule, len(schedule) - 1, *model)
    return market, {"contract": option, "currency": "USD"}, [0.3, 1, 1.9], [truth] * 3, None


def bermudan_basket(rng):
    """By regression, and likewise a martingale."""
    (market, (spot, volatility, paid)), strike = shares(rng, pick(rng, 3, 5)), rng.uniform(85, 115)
    times = [1, 1.5, 2, 2.5]
    trade = {"contract": deals.basket("geometric", "put", strike, deals.on(*times)), "on": list(market["assets"])}
    return (
        market,
        trade,
        [0.1, 0.5, 0.9],
        [references.bermudan("put", spot, strike, volatility, 0.04, times, paid)] * 3,
        None,
    )


def margined_forward(rng):
    """With no rates, what collateral leaves is a call struck at the spot of one margin period before."""
    (market, (_, volatility, _)), period = shares(rng, 1), log_uniform(rng, 0.005, 0.1)
    market["currencies"]["EUR"]["rate"] = 0
    trade = {"contract": {"type": "forward", "strike": 100, "expiry": 3}, "on": ["S0"]}
    truth = references.black_scholes("call", 100, 100, volatility, 0, period)
    return market, trade, np.arange(1, 9) / 4, [truth] * 8, {"margin_period": period}


def request(market, trades, sets, dates, seed=0):
    settings = {"outputs": ["exposure"], "exposure": {"dates": dates}, "solver": {"seed": seed}}
    return {"currency": "EUR", "market": market, "trades": trades, "netting_sets": sets} | settings


def misses(family, seed):
    """Of the CVA, and of each date's exposure, in standard errors."""
    market, trade, dates, truths, collateral = family(np.random.default_rng(seed))
    sets = {"A": {"hazard_rate": 0.03, "collateral": collateral}}
    given = request(market, [trade | {"id": "it", "netting_set": "A"}], sets, list(dates), seed)
    found = stopwise.price_portfolio(given).netting_sets["A"]
    cva = 0.6 * -np.diff(np.exp(-0.03 * np.append(0, dates))) @ truths
    estimates = [found.cva, *(date.discounted_positive for date in found.exposure.dates)]
    return [abs(each.value - truth) / each.std_error for each, truth in zip(estimates, [cva, *truths], strict=True)]


def coverage(seeds=range(100)):
    rows = []
    for family in (foreign_swap, foreign_bermudan, bermudan_basket, margined_forward):
        found = [misses(family, seed) for seed in seeds]
        cvas, dates = np.array([each[0] for each in found]), np.concatenate([each[1:] for each in found])
        shown = [f"{np.mean(each <= 2):.1%} of {len(each)}" for each in (cvas, dates)]
        rows.append((family.__name__.replace("_", " "), *shown, f"{max(cvas.max(), dates.max()):.1f}"))
    return table(["Netting set", "CVAs within 2 errors", "Exposures within 2 errors", "Worst, in errors"], rows)


def book(swaps, bermudans, sets, dates, years=10):
    """Trades in two currencies, which start on any day of the next year."""
    rng, trades = np.random.default_rng(0), []
    market = two_currencies(rng)
    for number in range(swaps + bermudans):
        currency, schedule = pick(rng, "EUR", "USD"), rng.integers(1, 366) / 365 + np.arange(rng.integers(3, years + 1))
        terms = {"type": "swap", "side": pick(rng, "payer", "receiver"), "notional": 1e6 * int(rng.integers(1, 20))}
        terms |= {"fixed_rate": market["currencies"][currency]["rate"] + rng.uniform(-0.005, 0.005)}
        terms |= {"type": "swaption", "exercise": deals.on(*schedule[:-1].tolist())} if number >= swaps else {}
        contract = terms | {"schedule": schedule.tolist()}
        trades.append(
            {"id": str(number), "netting_set": str(number % sets), "currency": currency, "contract": contract}
        )
    return request(
        market, trades, {str(each): {"hazard_rate": 0.02} for each in range(sets)}, {"end": years, "count": dates}
    )


def size():
    """In this process, so on one core."""
    stopwise.price_portfolio(book(2, 1, 1, 4))
    rows = []
    for sizes in (100, 10, 1, 40), (10_000, 500, 10, 100):
        result, seconds = timed(stopwise.price_portfolio, book(*sizes))
        worst = max(each.cva.std_error / each.cva.value for each in result.netting_sets.values())
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        rows.append((*(f"{each:,}" for each in sizes), f"{worst:.2%}", f"{seconds:.2f}", f"{peak:.0f}"))
    return table(["Swaps", "Bermudans", "Sets", "Dates", "The worst CVA's error", "Seconds", "Peak MB"], rows)


def peer():
    """Both on one core. ORE gives no error, so each CVA is shown against one to a standard error of 0.05%."""
    from benchmarks import ore  # no dependency

    given = book(100, 10, 1, 40)
    given["exposure"]["dates"] = (np.round(365 * np.arange(1, 41) / 4) / 365).tolist()

    def ours(tolerance):
        exposure = given["exposure"] | {"relative_tolerance": tolerance}
        return stopwise.price_portfolio(given | {"exposure": exposure}).netting_sets["0"]

    truth, (found, milliseconds) = ours(0.0005).cva.value, cpu(ours, 0.005)
    rows = [("Stopwise", found.paths, found.cva.value, milliseconds / 1e3)]
    rows += [("ORE", paths, *ore.cva(given, paths)) for paths in (512, 1024, 2048, 4096)]
    shown = [(name, f"{paths:,}", f"{cva / truth - 1:+.2%}", f"{seconds:.2f}") for name, paths, cva, seconds in rows]
    return table(["100 swaps and 10 Bermudans, on 40 dates", "Paths", "The CVA is off by", "Seconds"], shown)


if __name__ == "__main__":
    for name in sys.argv[1:] or ("coverage", "size"):
        print({"coverage": coverage, "size": size, "peer": peer}[name](), end="\n\n")
