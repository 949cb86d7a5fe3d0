"""Random contracts, each with a market that suits it. Each function here is a family, and returns a request."""

import numpy as np

from benchmarks.random_markets import (
    TODAY,
    closes,
    commodity,
    forward_rates,
    markov_chain,
    one_asset,
    pick,
    quoted_rates,
    reverting,
    seasonal,
    short_rates,
    sometimes,
    stock,
    stocks,
    unchanging,
)
from tests.solver.deals import american, basket, bermudan, european, on, perpetual, script, swaption, vanilla


def request(model, contract, **more):
    return {"model": model, "contract": contract, **more}


def solving(rng, chance, pointer, price):
    return sometimes(rng, chance, solve={"for": pointer, "price": price})


def exercise(rng, years):
    dates = bermudan(years, pick(rng, 4, 6, 12, 24, 50))
    return pick(rng, european(years), american(years), american(years), dates, dates)


def option(rng, rights):
    return vanilla(pick(rng, "put", "call"), 100, rights)


def vanillas(rng):
    model, years = one_asset(rng), rng.uniform(0.1, 3)
    implied = model["type"] == "black_scholes" and np.isscalar(model["volatility"])
    # Above what the option is worth with no volatility, whatever the carry.
    quote = abs(model.get("spot", 100) - 100) + 10 * years**0.5 + 8 * years
    unknown = ("/model/volatility", quote) if implied else ("/contract/strike", 10 * years**0.5)
    return request(model, option(rng, exercise(rng, years)), **solving(rng, 0.08, *unknown))


def barriers(rng):
    years, way, effect = rng.uniform(0.25, 2), pick(rng, "up", "down"), pick(rng, "out", "out", "in")
    level = rng.uniform(120, 150) if way == "up" else rng.uniform(60, 82)
    barrier = {"kind": f"{way}_and_{effect}", "level": level} | sometimes(rng, 0.2, rebate=2)
    barrier |= sometimes(rng, 0.4, dates={"end": years, "count": round(years * pick(rng, 12, 52, 252))})
    rights = pick(rng, european(years), exercise(rng, years))
    return request(stock(rng), option(rng, rights) | {"barrier": barrier})


def baskets(rng):
    count, aggregate = pick(rng, 2, 2, 3, 4, 5), pick(rng, "max", "min", "mean", "geometric", "sum")
    spread = {"weights": [1] + [-1 / (count - 1)] * (count - 1), "strike": 2} if aggregate == "sum" else {}
    contract = basket(aggregate, pick(rng, "put", "call"), 100, exercise(rng, rng.uniform(0.25, 3)))
    return request(stocks(rng, count), contract | spread)


def asians(rng):
    years, count = rng.uniform(0.25, 2), pick(rng, 6, 12, 24)
    rights = pick(rng, european(years), american(years), bermudan(years, count), bermudan(years, count // 3))
    return request(one_asset(rng), option(rng, rights) | {"type": "asian", "fixings": {"end": years, "count": count}})


def scripts(rng):
    years, count = rng.uniform(0.25, 2), pick(rng, 4, 12, 26)
    dates, watched = bermudan(years, count), {"end": years, "count": count * pick(rng, 1, 1, 4)}
    highest = {"state": {"peak": 100}, "events": [{"at": watched, "set": {"peak": "max(peak, S)"}}]}
    no_touch = {"barriers": [{"when": "S <= 70 or S >= 140", "stop": True}], "events": [{"at": [years], "pay": "10"}]}
    closed = american(years, blackouts=[{"start": 0.4 * years, "end": 0.55 * years}])
    anywhere = [
        script("abs(S - 100)", exercise(rng, years)),
        script("min(max(S - 100, 0), 25)", dates),
        script("10 * (S < 85)", dates),
        script("max(100 - S, 0)", dates, events=[{"at": watched, "stop_if": "S >= 130"}]),
        script("peak - S", dates, **highest),
    ]
    on_stocks = [{"type": "script", **no_touch}, script(f"max(S - (95 if t <= {years / 2} else 105), 0)", closed)]
    model = one_asset(rng)
    return request(model, pick(rng, *anywhere, *on_stocks * (model["type"] != "forward_curve")))


def games(rng):
    """Options that the issuer may cancel, and options that end when an employee leaves."""
    years, gain = rng.uniform(0.5, 3), pick(rng, "max(100 - S, 0)", "max(S - 100, 0)")
    dates, vests = bermudan(years, pick(rng, 4, 12, 24)), years / 3
    issuer = {"payoff": f"{gain} + {rng.uniform(2, 10):.2f}", "exercise": dates}
    leaving = {"intensity": rng.uniform(0.02, 0.15), "pay": f"max(S - 100, 0) if t >= {vests} else 0"}
    contract = pick(
        rng,
        script(gain, pick(rng, dates, american(years)), issuer=issuer),
        script("max(S - 100, 0)", american(years, start=vests), exit=leaving),
        script(gain, dates, exit={"intensity": leaving["intensity"]}),
    )
    return request(stock(rng), contract)


def notes(rng):
    years = pick(rng, 1, 1, 2, 3)
    quarters = [f"{2027 + quarter // 4}-{1 + 3 * (quarter % 4):02}-04" for quarter in range(1, 4 * years + 1)]
    early = on(*quarters[:-1])
    barrier = pick(rng, 1, np.linspace(1, 0.8, 4 * years - 1).tolist())
    autocall = {"autocall": {"dates": quarters[:-1], "barrier": barrier}}
    watched = [{"knock_in_dates": {"end": quarters[-1], "every": every}} for every in ("1M", "1D")]
    terms = {
        "type": "callable_note",
        "coupon": rng.uniform(0.01, 0.03),
        "coupon_dates": quarters,
        "coupon_barrier": pick(rng, 0, 0.8),
        "memory": pick(rng, True, False),
        "knock_in_barrier": rng.uniform(0.55, 0.75),
        **pick(rng, {}, {}, *watched, {"continuous_knock_in": True}),
        **pick(rng, autocall, autocall, {"exercise": early}, {"exercise": early}, {}),
        **sometimes(rng, 0.2, payment_lag={"days": 5}),
    }
    count = pick(rng, 1, 1, 2, 3, 5)
    model = stock(rng) if count == 1 else stocks(rng, count)
    return request(model, terms, valuation_date=TODAY, **solving(rng, 0.15, "/contract/coupon", 100))


def months_on(months):
    """The first weekday that is so many months from today."""
    return str(np.busday_offset(f"{np.datetime64(TODAY, 'M') + months}{TODAY[-3:]}", 0, "forward"))


def weekdays(start, end, every="1D"):
    return {"start": start, "end": end, "every": every, "calendar": "weekends"}


def live_trades(rng):
    """Struck some months ago, with the closes since."""
    age = rng.integers(1, 12)
    start, end = months_on(-age), months_on(pick(rng, 12, 24) - age)
    quarters, count = weekdays(start, end, "3M"), pick(rng, 1, 1, 2, 3)
    note = {"type": "callable_note", "strike_date": start, "coupon": 0.02, "coupon_dates": quarters}
    note |= {"coupon_barrier": 0.8, "memory": pick(rng, True, False), "knock_in_barrier": rng.uniform(0.55, 0.75)}
    note |= pick(rng, {}, {"knock_in_dates": weekdays(start, end)}, {"continuous_knock_in": True})
    note |= sometimes(rng, 0.7, autocall={"dates": quarters, "barrier": 1.1})
    note |= sometimes(rng, 0.3, payment_lag={"days": 5})
    watched = weekdays(start, end, pick(rng, "1D", "1W", "1M"))
    asian = option(rng, european(end)) | {"type": "asian", "fixings": watched}
    barrier = {"kind": pick(rng, "down_and_in", "down_and_out"), "level": 72, "dates": watched}
    lookback = script("peak - S", european(end), state={"peak": 0})
    lookback["events"] = [{"at": watched, "set": {"peak": "max(peak, S)"}}]
    contract = pick(rng, note, note, note, asian, option(rng, european(end)) | {"barrier": barrier}, lookback)
    model = stocks(rng, count) if contract is note and count > 1 else stock(rng)
    return request(model, contract, valuation_date=TODAY, fixings=closes(rng, model, start))


def swaptions(rng):
    years, model = pick(rng, 3, 5, 10, 20), short_rates(rng)
    swap = {"fixed_rate": rng.uniform(0.03, 0.05), "schedule": list(range(1, years + 2))}
    swap |= sometimes(rng, 0.2, notional=np.linspace(1e6, 2e5, years).tolist())
    rights = pick(rng, european(1), *[bermudan(years, years)] * 3)
    return request(
        model | sometimes(rng, 0.3, forward_rate=0.042), swaption(pick(rng, "payer", "receiver"), rights, **swap)
    )


def quoted_swaps(rng):
    """Swaps and swaptions in tenors, on a market of quotes."""
    years, model = pick(rng, 3, 5, 10, 20), quoted_rates(rng)
    rate = rng.uniform(0.03, 0.05)
    swap = {"fixed_rate": pick(rng, rate, rate, np.linspace(rate - 0.005, rate + 0.005, years).tolist())}
    swap["schedule"] = {"start": "1Y", "end": f"{years + 1}Y", "every": "1Y"}
    swap |= {"side": pick(rng, "payer", "receiver"), "notional": 1e6}
    single = {"exercise": european("1Y"), "settlement": pick(rng, "physical", "cash", "par_yield")}
    if np.ndim(swap["fixed_rate"]):
        del single["settlement"]
    yearly = {"exercise": on(*(f"{year + 1}Y" for year in range(years)))} | sometimes(rng, 0.3, exercise_fee=2000)
    terms = pick(rng, {"type": "swap"}, single, yearly, yearly, yearly)
    return request(model, {"type": "swaption", **swap, **terms}, valuation_date=TODAY)


def structured_bond(rng, years, tenor):
    """Its coupons read swap rates of up to this tenor."""
    dates = {"end": years, "count": years * pick(rng, 12, 52, 250)}
    long, short = f"swap_rate({tenor})", "swap_rate(1)"
    condition = pick(rng, f"{long} <= {rng.uniform(0.04, 0.06):.4f}", f"0.02 <= {short} <= 0.055", f"{long} > {short}")
    floater = pick(
        rng, f"min(max({long}, 0.02), 0.06)", f"max(0.09 - {short}, 0)", f"max(0.03 + 4 * ({long} - {short}), 0)"
    )
    accrual = {"accrual": {"while": condition, "dates": dates}}
    fixed, floating = {"coupon_rate": rng.uniform(0.045, 0.07)}, {"coupon_rate": floater}
    schedule = np.linspace(0, years, 1 + years * pick(rng, 1, 2, 4)).tolist()
    terms = pick(rng, *[fixed | accrual] * 3, *[floating] * 3, floating | accrual)
    terms |= sometimes(rng, 0.85, calls=[{"dates": [time for time in schedule[:-1] if time >= 1], "price": 1}])
    return {"type": "callable_bond", "schedule": schedule, **terms}


def structured_bonds(rng):
    return request(short_rates(rng), structured_bond(rng, pick(rng, 3, 5, 10), 10))


def market_models(rng):
    years = pick(rng, 3, 5, 5, 10)
    swap = {"fixed_rate": rng.uniform(0.03, 0.05), "schedule": list(range(1, years + 2))}
    rights = pick(rng, european(1), *[bermudan(years, years)] * 3)
    entered = swaption(pick(rng, "payer", "receiver"), rights, **swap)
    return request(forward_rates(rng, years + 2), pick(rng, entered, entered, structured_bond(rng, years, 2)))


def bonds(rng):
    years, start = pick(rng, 5, 10, 10, 30), -rng.uniform(0.01, 0.45)
    schedule = (start + np.arange(2 * years + 1) / 2).tolist()
    when = pick(rng, {"dates": schedule[4:-1]}, {"start": schedule[4], "end": schedule[-1]})
    terms = {"type": "callable_bond", "coupon_rate": rng.uniform(0.035, 0.06), "schedule": schedule}
    terms["calls"] = [{"price": pick(rng, 1, 1.02), **when, **sometimes(rng, 0.3, notice_days=30)}]
    terms |= sometimes(rng, 0.2, puts=[{"dates": [schedule[6]], "price": 0.95}])
    return request(short_rates(rng), terms, **solving(rng, 0.2, "/discount_spread", 98))


def dated_bonds(rng):
    """With a market's conventions, and sometimes a sinking fund."""
    years, age = pick(rng, 5, 10, 10, 30), rng.integers(1, 6)
    start, first, end = (f"{np.datetime64(TODAY, 'M') + months - age}-15" for months in (0, 24, 12 * years))
    terms = {
        "type": "callable_bond",
        "coupon_rate": rng.uniform(0.035, 0.06),
        "schedule": {"start": start, "end": end, "every": "6M", "calendar": "FED", "roll": "following"},
        "day_count": pick(rng, "ACT/ACT ICMA", "30/360", "30E/360"),
        "settlement_days": pick(rng, 0, 1, 2),
        **sometimes(rng, 0.2, ex_coupon_days=7),
        **sometimes(rng, 0.2, notional=np.linspace(100, 40, 2 * years).tolist()),
    }
    when = {"start": first, "end": end}
    terms["calls"] = [{"price": 1, **pick(rng, when, {"dates": when | {"every": "6M"}})}]
    return request(pick(rng, short_rates, quoted_rates)(rng), terms, valuation_date=TODAY)


def convertibles(rng):
    years = pick(rng, 3, 5, 5, 7)
    call = {"start": 2, "end": years, "price": 1} | sometimes(rng, 0.7, trigger=1.3)
    terms = {
        "type": "convertible_bond",
        "coupon_rate": rng.uniform(0, 0.04),
        "schedule": {"end": years, "every": "6M"},
        "conversion_ratio": rng.uniform(0.65, 0.9),
        **sometimes(rng, 0.8, calls=[call]),
        **sometimes(rng, 0.4, puts=[{"dates": [2.5], "price": 1}]),
        **sometimes(rng, 0.7, hazard_rate=rng.uniform(0.005, 0.05), recovery=0.4),
    }
    return request(stock(rng), terms)


def soft_calls(rng):
    """Convertibles whose calls count closes or give notice, or that are protected against dividends."""
    convertible = convertibles(rng)
    model, terms = convertible["model"], convertible["contract"]
    lognormal = model["type"] in ("black_scholes", "local_volatility")
    days, of = pick(rng, (20, 30), (20, 30), (15, 30), (5, 5))
    call = {"start": 2, "end": terms["schedule"]["end"], "price": 1, "trigger": {"level": 1.3, "days": days, "of": of}}
    call |= sometimes(rng, 0.5 * lognormal, notice_days=30)
    if "dividends" in model and rng.random() < 0.5:
        return request(model, terms | {"dividend_protection": {"by": pick(rng, "ratio", "cash"), "threshold": 0.4}})
    return request(model, terms | {"calls": [call]}, valuation_date=TODAY)


def inventories(rng):
    years = pick(rng, 0.25, 0.5, 1)
    count = round(years * pick(rng, 52, 365))
    dates, rate = {"end": years, "count": count}, pick(rng, 20, 50, 100) * (1 if count > 60 else 3)
    total = {"min": 100 * round(0.4 * count), "max": 100 * round(0.8 * count)}
    swing = {"type": "swing", "right": "call", "strike": 100, "dates": dates, "daily": {"max": 100}}
    swing["total"] = total | sometimes(rng, 0.4, shortfall_penalty=10)
    store = {"type": "storage", "dates": dates, "capacity": 1200, "initial": 300, "final": 300}
    store |= {"injection": rate / 2, "withdrawal": rate, "injection_cost": 0.5, "withdrawal_cost": 0.2}
    store |= sometimes(rng, 0.3, ratchets=[{"stock": 600, "injection": rate / 4, "withdrawal": rate}])
    if rng.random() < 0.25:
        rights = bermudan(years, pick(rng, 12, 24, 50)) | {"rights": pick(rng, 2, 3, 6)}
        return request(one_asset(rng), option(rng, rights))
    return request(pick(rng, commodity, commodity, commodity, reverting)(rng), pick(rng, swing, store))


def dated_stores(rng):
    """With limits that change by date, fuel, or linear ratchets."""
    count = pick(rng, 24, 52, 365)
    rate = rng.uniform(3000, 6000) / count
    works = {"times": [0, 0.3, 0.39], "values": [rate, 0, rate]}
    store = {"type": "storage", "dates": {"end": 1, "count": count}, "capacity": 1000, "final": 0}
    store |= {"injection": pick(rng, rate, works), "withdrawal": round(1.5 * rate)}
    store |= sometimes(rng, 0.4, capacity={"times": [0, 0.6], "values": [1000, 800]})
    store |= sometimes(rng, 0.4, min_stock={"times": [0, 0.55, 0.7], "values": [0, 300, 0]})
    store |= sometimes(rng, 0.5, injection_loss=0.02, withdrawal_loss=0.005)
    ratchets = [{"stock": 1000, "injection": rate / 2, "withdrawal": 2 * rate}]
    store |= sometimes(rng, 0.3, ratchets=ratchets, ratchet_shape="linear")
    return request(pick(rng, commodity, seasonal)(rng), store)


def perpetuals(rng):
    rights = perpetual(pick(rng, 0.25, 0.5, 1))
    if rng.random() < 0.25:
        contract = basket(pick(rng, "max", "mean"), pick(rng, "put", "call"), 100, rights)
        return request(unchanging(rng, stocks(rng, pick(rng, 2, 3))), contract)
    return request(unchanging(rng, pick(rng, *[stock] * 5, reverting)(rng)), option(rng, rights))


def chains(rng):
    return request(markov_chain(rng), option(rng, pick(rng, perpetual(1), bermudan(10, 10))))


SHARES = {
    vanillas: 22,
    barriers: 8,
    baskets: 8,
    asians: 4,
    scripts: 6,
    games: 3,
    notes: 8,
    live_trades: 5,
    swaptions: 5,
    quoted_swaps: 5,
    structured_bonds: 3,
    market_models: 2,
    bonds: 3,
    dated_bonds: 3,
    convertibles: 3,
    soft_calls: 2,
    inventories: 4,
    dated_stores: 2,
    perpetuals: 2,
    chains: 2,
}
"""Of a hundred requests."""
