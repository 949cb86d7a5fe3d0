"""Forwards and a surface from made-up chains: `python -m benchmarks.fitting`."""

import numpy as np

import stopwise
from benchmarks.harness import cpu, table
from stopwise.market import surface_calibration
from tests.markets import LISTED_DAYS, Market, quoted, skew


def chains():
    """Each with its name, market, style, options, prices, and the share of its quotes that are stale."""
    plain, paying = Market(), Market(dividends=dict.fromkeys(range(20, 730, 91), 0.4), shape={"rho": -0.4, "eta": 0.7})
    many, few = plain.options(LISTED_DAYS, 117, step=0.05), plain.options((45, 136, 318, 682), 25, (-2, 1.5))
    yield "European, by Black's formula", plain, "european", many, plain.european(many), 0
    yield "The same, 3% stale", plain, "european", many, plain.european(many), 0.03
    yield "American, by QuantLib under one local volatility", plain, "american", few, plain.skewed(few, skew), 0
    yield "American, by QuantLib at a volatility each", plain, "american", many, plain.american(many), 0
    yield "The same, with cash dividends and 3% stale", paying, "american", many, paying.american(many), 0.03


def fit(request):
    surface_calibration.calibrated_periods.cache_clear()
    surface_calibration._period.cache_clear()
    return stopwise.price_chain(request)


def rows():
    for name, market, style, options, prices, share in chains():
        random, columns = np.random.default_rng(0), quoted(options, prices)
        stale = random.random(len(prices)) < share
        moves = stale * (columns["ask"] - columns["bid"]) * random.uniform(2, 8, len(prices))
        columns |= {side: columns[side] + moves for side in ("bid", "ask")}
        request = {"model": market.model(), "options": columns, "style": style, "imply": ["surface"]}
        result, milliseconds = cpu(fit, request)
        error = max(abs(each.forward - market.forward(round(365 * each.years))) for each in result.forwards)
        met = np.array(result.met, bool)
        named = f"{(~met[stale]).sum()} of {stale.sum()}" if share else ""
        yield name, f"{len(met):,}", f"{milliseconds / 1e3:.2f}", f"{error:.3f}", f"{met[~stale].mean():.1%}", named


def report():
    return table(["Chain", "Quotes", "Seconds", "Worst forward", "Good quotes met", "Stale ones named"], rows())


if __name__ == "__main__":
    print(report())
