"""Contracts with decisions or several dates, valued by induction or by QuantLib. Each public function is a family."""

from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.differential import laws, markets, payoffs
from benchmarks.differential.checks import NEGLIGIBLE, Case, price_check
from benchmarks.differential.europeans import barrier_level, exposure_dates, first_touch, spelled, typical
from benchmarks.differential.exact import QUADRATURE, exact
from benchmarks.differential.induction import induction
from benchmarks.differential.markets import between, moments, short
from benchmarks.families.case import log_uniform
from benchmarks.random_markets import markov_chain, pick
from tests import references
from tests.solver.deals import american, on, perpetual, script, swaption, vanilla

TIE = 1e-12
"""A gain below this share of the amounts is rounding, and a tie is not exercise."""


def _with_cash_dividend(rng, market):
    if market.model["type"] not in ("black_scholes", "merton") or market.name != "S" or rng.random() < 0.8:
        return market
    amount = short(market.model["spot"] * log_uniform(rng, 0.003, 0.05))
    paid = {"time": short(market.years * rng.uniform(0.05, 0.95), 3), "amount": amount}
    return replace(market, model=market.model | {"dividends": [paid]})


def _dated_case(rng, market, contract, times, states, levels, size, on_date, **more):
    """`on_date(law, time, x, held)` gives values and choices. Values are [state][measure][x], from the state 0.

    The first measure is the contract's value. For an exposure, two more carry its two parts back from their date.
    """

    def solve(law, seen=None):
        measures = 1 if seen is None else 3

        def step(time, x, held):
            held, choices = held.reshape(states, measures, -1), []
            if time == seen:
                held[:, 1], held[:, 2] = np.maximum(held[:, 0], 0), np.minimum(held[:, 0], 0)
                choices.append(held[:, 0] < -TIE * size)
            if time in times:
                held, *more = on_date(law, time, x, held)
                choices += more
            return held.reshape(states * measures, -1), np.vstack([np.zeros(len(x)), *choices])

        return induction(law, sorted({*times, seen} - {None}), states * measures, levels, step)

    def exposure(law, time):
        if time not in times and any(paid["time"] == time for paid in market.model.get("dividends", [])):
            raise laws.UnknownError("The date is a dividend's")
        return dict(zip(("discounted_positive", "discounted_negative"), solve(law, time)[1:3], strict=True))

    more = {"exposure": (exposure_dates(rng, times), exposure)} | more
    return exact(market, contract, lambda law: solve(law)[0], size, times[0], QUADRATURE, **more)


def _paid(amount, held):
    """An amount, as a change to the first measure alone."""
    change = np.zeros_like(held)
    change[:, 0] = amount
    return change


def _decided(amount, held, size, sign=1):
    """The values after the holder (`sign` 1) or the issuer (-1) may stop for an amount, and where they do."""
    stops = sign * (amount - held[:, 0]) > TIE * size
    return np.where(stops[:, None], _paid(amount, held), held), stops


def bermudans(rng):
    market = _with_cash_dividend(rng, markets.markov_market(rng))
    law, times = market.law(market.model), moments(rng, market.years, pick(rng, 2, 2, 3, 4, 6))
    payoff = pick(rng, payoffs.option, payoffs.payoff)(rng, law, pick(rng, *times))
    size = payoff.size(typical(law, times[-1]))

    def on_date(law, time, x, held):
        return _decided(payoff(law.level(x)), held, size)

    has_cash = any("amount" in paid for paid in market.model.get("dividends", []))
    more = (
        {"european": lambda law: law.unit * payoff.value(law, times[-1])[0]}
        if payoff.is_positive and not has_cash
        else {}
    )
    contract = spelled(rng, market, payoff, on(*times))
    return _dated_case(rng, market, contract, times, 1, payoff.levels, size, on_date, **more)


def scripts(rng):
    """Any of coupons, a knock-out, a counter that scales the amounts, and a decision by either side or by both."""
    market = _with_cash_dividend(rng, markets.markov_market(rng))
    law, times = market.law(market.model), moments(rng, market.years, pick(rng, 2, 2, 3, 4))

    def some(draw, chance):
        dates = [time for time in times if rng.random() < 0.6] or [pick(rng, *times)]
        return draw(rng, law, pick(rng, *dates)), dates * (rng.random() < chance)

    (count, counted), (knock, knocked) = some(payoffs.condition, 0.5), some(payoffs.condition, 0.5)
    (coupon, coupons), (gain, holder), (cost, issuer) = (some(payoffs.payoff, chance) for chance in (0.5, 0.6, 0.25))
    coupons = coupons if holder else sorted({*coupons, times[-1]})
    most = pick(rng, 1, 1, 2) if counted else 0
    factor = pick(rng, "n", "(n == 0)", "(1 + n)", f"(n >= {most})") if counted else "1"
    factors = np.array([float(eval(factor, {"n": n})) for n in range(most + 1)])[:, None]
    size = sum(each.size(typical(law, times[-1])) for each in (coupon, gain, cost))

    def on_date(law, time, x, held):
        level, choices = law.level(x), []
        for payoff, dates, sign in ((cost, issuer, -1), (gain, holder, 1)):
            if time in dates:
                held, stops = _decided(factors * payoff(level), held, size, sign)
                choices.append(stops)
        held = held * (1 - knock(level) * (time in knocked))
        held = held + _paid(factors * coupon(level) * (time in coupons), held)
        raised = held[np.minimum(np.arange(most + 1) + 1, most)]
        return np.where(count(level) * (time in counted) > 0, raised, held), *choices

    def terms(payoff, dates):
        return {"payoff": f"{factor} * ({payoff.written(market)})".removeprefix("1 * "), "exercise": on(*dates)}

    events = [
        {"at": counted, "set": {"n": f"min(n + ({count.on(market.name)}), {most})"}},
        {"at": coupons, "pay": terms(coupon, coupons)["payoff"]},
        {"at": knocked, "stop_if": knock.on(market.name)},
    ]
    contract = {"type": "script", "events": [each for each in events if each["at"]]} | (
        {"state": {"n": 0}} if most else {}
    )
    if holder:
        contract |= terms(gain, holder) | ({"issuer": terms(cost, issuer)} if issuer else {})
    elif issuer:
        contract |= terms(cost, issuer) | {"by": "issuer"}
    levels = [level for each in (count, knock, coupon, gain, cost) for level in each.levels]
    return _dated_case(rng, market, contract, times, most + 1, levels, size, on_date)


def swings(rng):
    """Swing options and several rights. The state is the volume taken, in whole units."""
    market = pick(rng, *[partial(markets.commodity, counts=[1])] * 3, markets.reverting, markets.share)(rng)
    law, times = market.law(market.model), moments(rng, market.years, pick(rng, 3, 4, 5))
    strike, sign = abs(payoffs.level(rng, law, pick(rng, *times))), pick(rng, 1, -1)
    most, right = int(rng.integers(2, len(times) + 1)), "call" if sign > 0 else "put"
    least, size = pick(rng, 0, 0, int(rng.integers(most + 1))), most * (strike + typical(law, times[-1]))

    def on_date(law, time, x, held):
        taken = np.arange(most + 1)[:, None]
        gain = sign * (law.level(x) - strike) + np.roll(held[:, 0], -1, axis=0)
        must = taken + len(times) - times.index(time) <= least
        takes = (taken < most) & (must | (gain > held[:, 0] + TIE * size))
        return np.where(takes, gain, held[:, 0])[:, None], takes

    contract = {"type": "swing", "right": right, "strike": strike, "dates": times, "daily": {"min": 0, "max": 1}}
    contract["total"] = {"min": least, "max": most}
    if not least and rng.random() < 0.4:
        contract = vanilla(right, strike, on(*times) | {"rights": most})
    return _dated_case(rng, market, contract, times, most + 1, [], size, on_date, exposure=None)


def swaptions(rng):
    market = markets.short_rates(rng, counts=[1])
    maturity, first = market.law.keywords["maturity"], market.years * rng.uniform(0.2, 1)
    schedule = [short(time, 6) for time in np.linspace(first, maturity, pick(rng, 2, 3, 5, 11))]
    law, times, sign = market.law(market.model), schedule[:-1][: pick(rng, 1, 2, 4)], pick(rng, 1, -1)

    def swap(law, time, x, fixed_rate):
        dates = schedule[schedule.index(time) :]
        bonds = np.array([law.bond(time, date, x) for date in dates[1:]])
        return 1 - bonds[-1] - fixed_rate * np.diff(dates) @ bonds

    x = np.log([payoffs.level(rng, law, times[0])])
    floating, net = (swap(law, times[0], x, rate)[0] for rate in (0, 1))
    fixed_rate = short(np.clip(floating / (floating - net), -0.1, 0.19))

    def on_date(law, time, x, held):
        return _decided(1e6 * sign * swap(law, time, x, fixed_rate), held, 1e6)

    contract = swaption("payer" if sign > 0 else "receiver", on(*times), fixed_rate=fixed_rate, schedule=schedule)
    return _dated_case(rng, market, contract, times, 1, [], 1e6, on_date, exposure=None)


def _flat(law, years):
    """Today's level, and the total deviation, rate and yield of the one lognormal asset that U is."""
    (discount,), (mean,), (deviation,) = law.marginal(years)
    rate = -np.log(discount)
    return np.exp(law.today[0]), deviation, rate, rate - (mean - law.today[0] + deviation**2 / 2)


def americans(rng):
    """Calls and puts on flat inputs, by QuantLib's integral equation, with the life as the unit of time."""
    market = pick(rng, *[markets.flat_share] * 4, partial(markets.shares, flat=True))(rng)
    law, years = market.law(market.model), market.years
    payoff = payoffs.option(rng, law, pick(rng, years, years / 4))
    strike, right = payoff.levels[0], "call" if payoff.pieces[0][3] > 0 else "put"

    def value(law, nodes=30):
        spot, deviation, rate, paid = _flat(law, years)
        earned, forgone = (rate, paid) if right == "put" else (paid, rate)
        if forgone < earned < 0 or abs(rate - paid) > 5 * deviation or deviation < 1e-5:
            raise laws.UnknownError("QuantLib's engine needs one boundary, and more variance than drift")
        rate, paid = (each if abs(each) > 1e-12 else 0.0 for each in (rate, paid))
        try:
            return law.unit * strike * references.american(right, spot / strike, 1.0, deviation, rate, 365, paid, nodes)
        except RuntimeError as error:
            raise laws.UnknownError("QuantLib's quadrature failed") from error

    more = {"european": lambda law: law.unit * payoff.value(law, years)[0]}
    more["methods"] = "auto", "grid", "grid", "regression", *["boundary"] * 2 * (market.name == "S")
    error = 3e-8 + 2 * abs(value(law, 42) - value(law)) / (law.unit * strike)
    return exact(market, spelled(rng, market, payoff, american(years)), value, strike, years, error, **more)


def patient_americans(rng):
    """A call on a share that pays nothing is never exercised early, under any model, while the rate is positive."""
    market = pick(rng, markets.share, markets.jumps, markets.heston, markets.flat_surface)(rng)
    model = {name: value for name, value in market.model.items() if name not in ("dividends", "quanto")}
    market = replace(market, model=model | {"rate": between(rng, 0.005, 0.08), "dividend_yield": 0.0})
    law, years = market.law(market.model), market.years
    payoff = payoffs.call(payoffs.level(rng, law, years))
    exercise = american(years, start=pick(rng, 0, short(years / 3)))

    def value(law):
        return payoff.value(law, years)[0]

    return exact(
        market, spelled(rng, market, payoff, exercise), value, payoff.size(model["spot"]), years, european=value
    )


def calls_before_dividends(rng):
    """With a positive rate and no yield, an American call is exercised only just before a dividend, or at expiry."""
    market = pick(rng, markets.share, markets.share, markets.jumps)(rng)
    model = {name: value for name, value in market.model.items() if name != "quanto"}
    times = moments(rng, market.years, pick(rng, 2, 3, 4))
    paid = [{"time": time, "amount": short(model["spot"] * log_uniform(rng, 0.002, 0.08))} for time in times[:-1]]
    market = replace(
        market, model=model | {"rate": between(rng, 0.005, 0.08), "dividend_yield": 0.0, "dividends": paid}
    )
    payoff = payoffs.call(payoffs.level(rng, market.law(market.model), times[0]))
    size = payoff.size(model["spot"])

    def on_date(law, time, x, held):
        return _decided(payoff(np.exp(x)), held, size)

    contract = spelled(rng, market, payoff, american(times[-1]))
    return _dated_case(rng, market, contract, times, 1, payoff.levels, size, on_date, exposure=None)


def still_americans(rng):
    """With no volatility, the holder picks the best moment outside a blackout."""
    market = pick(rng, markets.share, markets.humped_share)(rng)
    model = {name: value for name, value in market.model.items() if name not in ("dividends", "quanto")}
    years, payoff = market.years, payoffs.option(rng, market.law(model), market.years / 2)
    closes, opens = (short(years * share) for share in np.sort(rng.uniform(0.05, 0.95, 2)))
    curves = model["rate"], model.get("dividend_yield", 0.0)
    spans = [span for window in ((0, closes), (opens, years)) for span in laws.periods(curves, *window)]
    rates, yields = (
        np.concatenate([np.linspace(laws.total(curve, start), laws.total(curve, end), 5000) for start, end in spans])
        for curve in curves
    )
    truth = np.max(np.exp(-rates) * payoff(model["spot"] * np.exp(rates - yields)))
    contract = spelled(rng, market, payoff, american(years, blackouts=[{"start": closes, "end": opens}]))
    request = {"model": model | {"volatility": 0.0}, "contract": contract}
    return Case(request, lambda result, _: [price_check(result, truth, 1e-7 * payoff.size(model["spot"]))])


def touches(rng):
    """An American digital is exercised on first touching its band, however narrow, if the rate is positive."""
    market = markets.flat_share(rng)
    market = replace(market, model=market.model | {"rate": between(rng, 0.005, 0.08)})
    law, years, side = market.law(market.model), market.years, pick(rng, 1, -1)
    near = barrier_level(rng, law, years, side)
    low, high = sorted([near, short(near * np.exp(side * law.marginal(years)[2][0] * log_uniform(rng, 0.003, 5)), 10)])
    contract = script(f"100 * ({low!r} <= S <= {high!r})", american(years))
    return exact(market, contract, lambda law: 100 * first_touch(law, near, years, side), 100, years, 1e-13)


def perpetuals(rng):
    """Puts, by Fourier induction over a horizon beyond which lies under 1e-7 of the strike."""
    every, volatility = pick(rng, 1, 2), markets.wide(rng, (0.1, 0.5), (0.03, 1))
    model = {
        "type": "black_scholes",
        "spot": between(rng, 70, 160),
        "volatility": volatility,
        "rate": between(rng, 0.08, 0.2),
    }
    market = markets.Market(model | {"dividend_yield": pick(rng, 0.0, between(rng, 0, 0.15))}, every, laws.Shares)
    times = every * np.arange(1, int(16 / (model["rate"] * every)))

    def held(law):
        spot, *inputs, paid = (law.model[name] for name in ("spot", "volatility", "rate", "dividend_yield"))
        return references.induction(references.put(100), spot, *inputs, times, paid, points=2**13)

    # Today's decision stays as it is, so that no difference is taken across its kink.
    if abs(gain := held(market.law(market.model)) - (100 - model["spot"])) < 0.01:
        raise laws.UnknownError("Today's decision is too close to call")
    value = held if gain > 0 else lambda law: 100 - law.model["spot"]
    return exact(market, vanilla("put", 100, perpetual(every)), value, 100, every, 1e-5)


def chains(rng):
    """A Markov chain, by its own matrix."""
    model, payoff = markov_chain(rng), pick(rng, payoffs.call, payoffs.put)(between(rng, 75, 125))
    is_perpetual, gains = pick(rng, True, False), payoff(np.array(model["values"]))
    held = np.zeros_like(gains)
    for _ in range(800 if is_perpetual else 5):
        held = np.exp(-model["rate"]) * (np.array(model["transition"]) @ np.maximum(held, gains))
    truth = max(held[0], gains[0] * is_perpetual)
    request = {"model": model, "contract": script(payoff.on("S"), perpetual(1) if is_perpetual else on(1, 2, 3, 4, 5))}
    return Case(request, lambda result, _: [price_check(result, truth, 100 * NEGLIGIBLE)], methods=("auto",))
