"""Contracts on the path or on several assets, checked by plain simulation. Each public function is a family."""

from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np

from benchmarks.differential import markets, payoffs
from benchmarks.differential.checks import NEGLIGIBLE, Case, Check, Z, centre
from benchmarks.differential.europeans import exposure_dates, typical
from benchmarks.differential.laws import UnknownError
from benchmarks.differential.markets import between, moments, short
from benchmarks.differential.simulation import simulate
from benchmarks.families.case import log_uniform
from benchmarks.random_markets import pick
from tests.solver.deals import basket, european, vanilla

POINTS = 2**9, 2**14
"""In each shift: for a first look, and for a second if the first does not hold."""


def _simulated(model, contract, script, exposure=None):
    """With `exposure`, the script pays nothing before its last date and never below 0, so its value is a martingale."""
    truth = cache(lambda points: simulate(model, script, points))
    truth(POINTS[0])

    def check(what, found, half_width):
        for points in POINTS:
            mean, error = truth(points)
            if (made := Check(what, found, np.hypot(half_width, error), mean, NEGLIGIBLE * abs(mean))).miss <= 1:
                break
        return made

    def checks(result, price):
        with suppress(UnknownError):
            yield check("price", centre(result), result.interval.half_width)
            for place, date in enumerate(result.exposure.dates if result.exposure else []):
                mean = date.discounted_positive
                yield check(f"exposure.dates.{place}.discounted_positive", mean.value, Z * mean.std_error)

    request = {"model": model, "contract": contract} | ({"exposure": exposure} if exposure else {})
    return Case(request, checks, ("exposure",) * bool(exposure))


def _with_dividends(rng, market, times):
    """In cash, on the contract's dates or between them."""
    if market.model["type"] not in ("black_scholes", "merton") or rng.random() < 0.7:
        return market.model
    amount = short(np.min(market.model["spot"]) * log_uniform(rng, 0.003, 0.1))
    paid = [{"time": pick(rng, time, short(0.93 * time)), "amount": amount, "asset": 0} for time in times[::2]]
    return market.model | {"dividends": sorted(paid, key=lambda each: each["time"])}


def path_dependent(rng):
    draws = markets.share, markets.share, markets.shares, markets.jumps, markets.reverting, markets.commodity
    market = pick(rng, *draws, markets.short_rates)(rng)
    law, times = market.law(market.model), moments(rng, market.years, pick(rng, 3, 4, 8))
    if market.unit:
        market = replace(market, unit="")
    u, today, count = market.name, short(law.level(law.today[0]), 8), len(times)
    middle, gap = times[count // 2], short(law.marginal(times[0])[2][0] * (typical(law, times[0]) if law.is_log else 1))
    final, test = payoffs.payoff(rng, law, middle), payoffs.condition(rng, law, middle).on(u)
    moved = f"min(max({u} - y, {-gap}), {gap})"
    state, changes, pays = pick(
        rng,
        ({"x": 0}, {"x": f"x + {u} / {count}"}, final.on("x")),
        ({"x": today}, {"x": f"{pick(rng, 'max', 'min')}(x, {u})"}, pick(rng, final.on("x"), f"abs(x - {u})")),
        ({"x": today}, {"x": f"0.7 * x + 0.3 * {u}"}, final.on("x")),
        ({"x": today}, {"x": f"{u} if {test} else x"}, pick(rng, final.on("x"), f"max({u} - x, 0)")),
        ({"n": 0}, {"n": f"n + ({test})"}, pick(rng, "10 * n", "10 * (n >= 2)", f"n * ({final.on(u)})")),
        ({"n": 0}, {"n": f"n + 1 if {test} else 0"}, "10 * n"),
        ({"x": 0}, {"x": f"x + ({final.on(u)})"}, f"min(abs(x), {2 * gap})"),
        ({"x": 0, "y": today}, {"x": f"x + {moved}", "y": u}, "max(x, 0)"),
        ({"x": today, "y": today}, {"x": f"max(x, {u})", "y": f"min(y, {u})"}, "x - y"),
    )
    events = [{"at": times, "set": changes}, {"at": times[-1:], "pay": pays}]
    if rng.random() < 0.25:
        events.insert(1, {"at": times[:-1], "stop_if": payoffs.condition(rng, law, middle).on(u)})
    script = contract = {"type": "script", "state": state, "events": events}
    if market.name == "S" and rng.random() < 0.2:
        right, strike = pick(rng, "call", "put"), abs(payoffs.level(rng, law, middle))
        final, contract = getattr(payoffs, right)(strike), vanilla(right, strike, european(times[-1]))
        contract |= {"type": "asian", "fixings": times}
        events = [{"at": times, "set": {"x": f"x + S / {count}"}}, {"at": times[-1:], "pay": final.on("x")}]
        script = {"state": {"x": 0}, "events": events}
    exposure = exposure_dates(rng, times) if final.is_positive else None
    return _simulated(_with_dividends(rng, market, times), contract, script, exposure)


def baskets(rng):
    market = markets.shares(rng)
    spots, years = np.array(market.model["spot"]), market.years
    aggregate, sign = pick(rng, "max", "min", "mean", "sum"), pick(rng, 1, -1)
    weights = [
        short(each) for each in 100 / spots * ([1, -0.9, *[0.1] * (len(spots) - 2)] if aggregate == "sum" else 1)
    ]
    terms = [f"{weight} * S[{asset}]" for asset, weight in enumerate(weights)]
    level = {"mean": f"({' + '.join(terms)}) / {len(terms)}", "sum": " + ".join(terms)}
    level = level.get(aggregate, f"{aggregate}({', '.join(terms)})")
    deviation = market.law(market.model).marginal(years)[2][0]
    strike = short(getattr(np, aggregate)(weights * spots) * np.exp(deviation * rng.normal()), 7)
    script = {"events": [{"at": [years], "pay": f"max({sign} * ({level} - {strike}), 0)"}]}
    contract = basket(aggregate, "call" if sign > 0 else "put", strike, european(years), weights=weights)
    model = _with_dividends(rng, market, [years / 2, years])
    return _simulated(model, contract, script, exposure_dates(rng, [years / 2, years]))


def notes(rng):
    """The template, against its term sheet written as a script."""
    market = pick(rng, markets.share, markets.jumps, markets.shares, markets.shares)(rng)
    watched, deviation = moments(rng, market.years, 8), market.law(market.model).marginal(market.years)[2][0]
    dates, memory, coupon = watched[1::2], pick(rng, True, False), between(rng, 0.005, 0.04)
    low, knock_in, call = (short(np.exp(deviation * rng.uniform(*ends)), 6) for ends in ((-1, 0), (-2, -0.3), (0, 1)))
    note = {"type": "callable_note", "coupon": coupon, "coupon_dates": dates, "coupon_barrier": low, "memory": memory}
    note |= {
        "knock_in_barrier": knock_in,
        "knock_in_dates": watched,
        "autocall": {"dates": dates[:-1], "barrier": call},
    }
    worst = "min(S / S0)" if np.size(market.model["spot"]) > 1 else "(S / S0)"
    events = [
        {"at": watched, "set": {"hit": f"hit or {worst} <= {knock_in}"}},
        {"at": dates, "pay": f"{100 * coupon} * (1 + missed) * ({worst} >= {low})"},
        {"at": dates, "set": {"missed": f"{int(memory)} * (1 + missed) * ({worst} < {low})"}},
        {"at": dates[:-1], "pay": f"100 * ({worst} >= {call})"},
        {"at": dates[:-1], "stop_if": f"{worst} >= {call}"},
        {"at": dates[-1:], "pay": f"100 * min(1, {worst}) if hit else 100"},
    ]
    return _simulated(_with_dividends(rng, market, dates), note, {"state": {"hit": 0, "missed": 0}, "events": events})
