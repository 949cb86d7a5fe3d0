"""Contracts with no reference, checked against other prices of the solver's. Each public function is a family."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

import stopwise
from benchmarks import random_contracts, random_markets
from benchmarks.differential import markets, payoffs
from benchmarks.differential.checks import NEGLIGIBLE, Case, Check, Z, centre, estimate_check, estimates
from benchmarks.differential.differences import inputs, moved, natural_scale
from benchmarks.differential.europeans import barrier_level, spelled
from benchmarks.differential.markets import moments, short
from benchmarks.families.case import log_uniform
from benchmarks.random_markets import pick
from tests.solver.deals import american, black_scholes, european, on, script, vanilla

DESK_TRADES = [family for family in random_contracts.SHARES if family is not random_contracts.chains]


def _sum_check(name, terms, at_least=False):
    """That the prices, each with its weight, add up to 0."""
    found = sum(weight * centre(result) for weight, result in terms)
    half_width = sum(abs(weight) * result.interval.half_width for weight, result in terms)
    size = max(abs(weight * result.price) for weight, result in terms)
    return Check(name, min(found, 0) if at_least else found, half_width, 0.0, 10 * NEGLIGIBLE * max(size, 1))


def _related(model, contract, relate, **more):
    """`relate` takes the result and a function that prices other requests. One that is refused shows nothing."""

    def checks(result, price):
        with suppress(stopwise.InvalidRequest):
            yield from relate(result, price)

    return Case({"model": model, "contract": contract} | more.pop("terms", {}), checks, **more)


def _share_market(rng):
    """Any model of one share, skews included, and perhaps with cash dividends."""
    market = pick(rng, markets.share, markets.share, markets.jumps, markets.heston, markets.flat_surface)(rng)
    law, model = market.law(market.model), market.model
    if model["type"] == "local_volatility":
        model = model | {"volatility": random_markets.surface(rng)}
    amount = short(model["spot"] * log_uniform(rng, 0.003, 0.05))
    paid = [{"time": time, "amount": amount} for time in moments(rng, 0.9 * market.years, 2)]
    return replace(market, model=model | random_markets.sometimes(rng, 0.4, dividends=paid)), law


def two_methods(rng):
    """The grid against the regression, on a desk's trades of every template."""
    request = pick(rng, *DESK_TRADES)(rng)
    model, contract = request.pop("model"), request.pop("contract")
    has_stock = contract["type"] in ("swing", "storage") or "rights" in contract.get("exercise", {})
    terms = {name: value for name, value in request.items() if name != "solve"} | {"exposure": {"dates": [0.07, 0.7]}}

    def relate(result, price):
        if result.solver.method == "regression":
            return
        other = price(method="regression", relative_tolerance=0.02)
        yield _sum_check("methods", [(1, result), (-1, other)])
        for part in ("european", "greeks", "exposure"):
            theirs = dict(estimates(getattr(other, part), part))
            for path, ours in estimates(getattr(result, part), part):
                if path in theirs:
                    half_width = Z * np.hypot(ours.std_error, theirs[path].std_error)
                    yield Check(path, ours.value, half_width, theirs[path].value, 1e-6 * abs(result.price))

    outputs = ("greeks", "exposure")[: 2 - has_stock]
    return _related(model, contract, relate, terms=terms, outputs=outputs, methods=("grid",))


def in_and_out(rng):
    """A knock-in and a knock-out make the plain option."""
    market, law = _share_market(rng)
    years, side = market.years, pick(rng, 1, -1)
    plain = vanilla(pick(rng, "call", "put"), payoffs.level(rng, law, years), european(years))
    barrier = {"level": barrier_level(rng, law, years, side)} | pick(rng, {}, {"dates": moments(rng, years, 6)})
    way = "up" if side > 0 else "down"
    into, out = (plain | {"barrier": barrier | {"kind": f"{way}_and_{effect}"}} for effect in ("in", "out"))

    def relate(result, price):
        yield _sum_check("in + out", [(1, result), (1, price({"contract": out})), (-1, price({"contract": plain}))])

    return _related(market.model, into, relate)


def turns(rng):
    """The regression against the grid, on a large payoff that needs a path to go one way and then the other."""
    volatility, years, side = short(rng.uniform(0.12, 0.4)), short(rng.uniform(0.3, 2)), pick(rng, 1, -1)
    deviations = side * np.array([rng.uniform(0.6, 2.2), rng.uniform(-1, 0.2)])
    far, near = (short(each) for each in 100 * np.exp(volatility * np.sqrt(years) * deviations))
    (out, back), dates = "><"[::side], pick(rng, 2, 4, 12, 24)
    opening, update, flag = pick(
        rng,
        (0, f"max(x, S {out} {far})", pick(rng, "x", "(x > 0)")),
        (1, f"0 if S {out} {far} else x", "(1 - x)"),
        (0, f"x + (S {out} {far})", f"(x >= {dates // 2})"),
        (100, f"{'max' if side > 0 else 'min'}(x, S)", f"(x {out} {far})"),
    )
    payoff = f"{pick(rng, '0', 'max(100 - S, 0)')} + {pick(rng, 10, 1000)} * {flag} * (S {back} {near})"
    contract = script(payoff, pick(rng, european(years), on(years / 2, years))) | {"state": {"x": opening}}
    contract["events"] = [{"at": {"end": years, "count": dates}, "set": {"x": update}}]

    def relate(result, price):
        yield _sum_check("methods", [(1, result), (-1, price(method="grid"))])

    return _related(black_scholes(100, volatility), contract, relate, methods=("regression",))


def more_rights(rng):
    """An American is worth at least a Bermudan, which is worth at least a European."""
    market, law = _share_market(rng)
    years, payoff = market.years, payoffs.payoff(rng, law, market.years)
    styles = american(years), on(*moments(rng, years, 12)), european(years)
    anytime, dated, once = (spelled(rng, market, payoff, style) for style in styles)

    def relate(result, price):
        middle = price({"contract": dated})
        yield _sum_check("American - Bermudan", [(1, result), (-1, middle)], at_least=True)
        yield _sum_check("Bermudan - European", [(1, middle), (-1, price({"contract": once}))], at_least=True)

    return _related(market.model, anytime, relate)


def other_units(rng):
    """An American option is the same in another currency, and as a script."""
    market, law = _share_market(rng)
    model, scale = market.model, pick(rng, 1e-3, 7, 1e4)
    right, strike, exercise = pick(rng, "call", "put"), payoffs.level(rng, law, market.years), american(market.years)
    paid = [
        each | {"amount": scale * each["amount"]} if "amount" in each else each for each in model.get("dividends", [])
    ]
    contract = {"type": "script", "payoff": getattr(payoffs, right)(scale * strike).on("S"), "exercise": exercise}
    other = {"model": model | {"spot": scale * model["spot"], "dividends": paid}, "contract": contract}

    def relate(result, price):
        yield _sum_check("scaling", [(1, result), (-1 / scale, price(other))])

    return _related(model, vanilla(right, strike, exercise), relate)


def tight_differences(rng):
    """An American's Greek, against differences of prices at two steps, whose gap bounds their bias."""
    market = pick(rng, markets.share, markets.share, markets.reverting, markets.commodity, markets.short_rates)(rng)
    model, law, years = market.model, market.law(market.model), market.years
    contract = spelled(rng, market, pick(rng, payoffs.option, payoffs.payoff)(rng, law, years), american(years))
    deviation = min(law.marginal(years)[2].min() / (1 if law.is_log else abs(model["spot"])), 0.5)
    name = pick(rng, "vega", "rho", "delta" if "spot" in model else "vega")

    def relate(result, price):
        for path, estimate in list(estimates(result.greeks, "greeks"))[:1]:
            (place,) = inputs(model, path, estimate)
            step = 0.02 * natural_scale(model, place, years, years, deviation)
            far_down, down, up, far_up = (
                price(
                    {"model": moved(model, place, share * step), "outputs": []}, method="auto", relative_tolerance=1e-5
                )
                for share in (-2, -1, 1, 2)
            )
            slopes = [(centre(b) - centre(a)) / (2 * step) for a, b in ((down, up), (far_down, far_up))]
            # The second term is the gap between the slopes on the two sides, which covers a kink.
            bias = (
                abs(slopes[0] - slopes[1] / 2)
                + abs(centre(far_up) - centre(up) - centre(down) + centre(far_down)) / step
            )
            noise = 2 * sum(each.interval.half_width for each in (far_down, down, up, far_up)) / step
            yield estimate_check(path, estimate, slopes[0], bias + noise + NEGLIGIBLE * abs(result.price) / step)

    return _related(model, contract, relate, terms={"outputs": ["greeks"], "greeks": {"only": [name]}})
