"""A mixed portfolio's scenarios, their speed and their errors: `python -m benchmarks.portfolios [TRADES]`."""

import sys

import numpy as np

import stopwise
from benchmarks.harness import cpu, table
from tests.portfolios import days, option, trade

SHARES = [f"S{number}" for number in range(20)]
MIX = {"american": 0.4, "dividends": 0.15, "european": 0.15, "barrier": 0.04, "forward": 0.05, "swap": 0.15}
MIX |= {"swaption": 0.05, "note": 0.01}
"""Each kind's share of the trades."""


def market(random):
    """The first half of the shares pay cash dividends."""
    rates = {"mean_reversion": 0.03, "volatility": 0.009}
    dividends = [{"time": 0.1 + quarter / 4, "amount": 0.6} for quarter in range(12)]
    assets = {
        name: {"type": "black_scholes", "spot": 100, "volatility": random.uniform(0.18, 0.45)}
        | ({"dividends": dividends} if place < 10 else {"dividend_yield": 0.02, "currency": ("EUR", "USD")[place % 2]})
        for place, name in enumerate(SHARES)
    }
    pairs = [[first, second] for first in SHARES for second in SHARES if first < second]
    return {
        "currencies": {
            "EUR": {"rate": 0.025, **rates},
            "USD": {"rate": 0.04, **rates, "fx": {"spot": 0.92, "volatility": 0.1}},
        },
        "assets": assets,
        "correlations": [{"between": pair, "value": 0.5} for pair in pairs],
    }


def drawn(kind, random):
    terms = {
        "right": random.choice(["call", "put"]),
        "strike": random.uniform(80, 120),
        "expiry": random.uniform(0.05, 2),
    }
    start, (share, *others) = random.uniform(0.1, 2), random.choice(SHARES[10:], 3, replace=False)
    dates = [start + year for year in range(random.integers(3, 11))]
    swap = {"side": "payer", "notional": 1e6, "fixed_rate": random.uniform(0.02, 0.035), "schedule": dates}
    note = {"notional": 1e5, "coupon": 0.02, "coupon_dates": {"end": 2, "count": 8}, "knock_in_barrier": 0.6}
    calls = {"style": "bermudan", "dates": [0.5, 1, 1.5]}
    barrier = {"kind": "down_and_out", "level": random.uniform(70, 98)}
    return {
        "american": trade(option("american", **terms), share),
        "dividends": trade(option("american", **terms), random.choice(SHARES[:10])),
        "european": trade(option(**terms), share),
        "barrier": trade(option(**terms | {"right": "call"}, barrier=barrier), share),
        "forward": trade({"type": "forward", "strike": 0.9, "expiry": start}, "USDEUR", quantity=1e5),
        "swap": trade({"type": "swap", **swap}),
        "swaption": trade({"type": "swaption", **swap, "exercise": {"style": "bermudan", "dates": dates[:-1]}}),
        "note": trade({"type": "callable_note", **note, "exercise": calls}, share, *others, currency="EUR"),
    }[kind]


def portfolio(counts, scenarios=250):
    random = np.random.default_rng(0)
    trades = [drawn(kind, random) for kind, count in counts.items() for _ in range(count)]
    return {
        "currency": "EUR",
        "market": market(random),
        "trades": [{"id": str(place), **each} for place, each in enumerate(trades)],
        "scenarios": days(scenarios, [*SHARES, "USDEUR"]),
        "value_at_risk": {},
    }


def rows(trades):
    """A twentieth of each kind's trades is also solved in every scenario, whose own errors are allowed for."""
    total = 0.0
    for kind, share in MIX.items():
        request = portfolio({kind: (count := max(round(share * trades), 1))})
        some = request | {"trades": request["trades"][: max(count // 20, 1)]}
        full = stopwise.price_portfolio(some | {"full_revaluation": True})
        result, milliseconds = cpu(stopwise.price_portfolio, request, runs=1)
        total += milliseconds
        misses = np.array(
            [
                np.abs(np.subtract(ours.pnl, theirs.pnl))
                / np.hypot(ours.pnl_std_error, theirs.pnl_std_error).clip(1e-300)
                for ours, theirs in zip(result.trades, full.trades, strict=False)
            ]
        )
        yield kind, count, f"{milliseconds / count:.1f}", f"{(misses <= 2).mean():.1%}", f"{misses.max():.1f}"
    yield "All", trades, f"{total / trades:.1f}", "", ""


def report(trades=2000):
    header = ["Kind", "Trades", "CPU ms a trade, for 250 scenarios", "Within two errors", "Worst, in errors"]
    return table(header, rows(trades))


if __name__ == "__main__":
    print(report(*map(int, sys.argv[1:])))
