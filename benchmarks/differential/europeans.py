"""Contracts with no decision, whose values are closed forms or one integral. Each public function is a family."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import log_ndtr, ndtri

from benchmarks.differential import laws, markets, payoffs
from benchmarks.differential.exact import exact
from benchmarks.differential.markets import between, moments, short
from benchmarks.families.case import log_uniform
from benchmarks.random_markets import pick, sometimes
from tests.solver.deals import basket, european, script, vanilla


def typical(law, time):
    """A level of U, against which rounding is judged."""
    _, means, deviations = law.marginal(time)
    return law.level(law.today[0]) if law.is_log else abs(means[0]) + deviations[0]


def spelled(rng, market, payoff, exercise):
    """As a template where there is one, or as a script."""
    right = "call" if payoff.text.startswith("max(U") else "put"
    is_option = any(payoff == make(payoff.levels[0]) for make in (payoffs.call, payoffs.put) if payoff.levels)
    if is_option and rng.random() < 0.7:
        strike, count = payoff.levels[0], np.size(market.model.get("spot"))
        if market.name == "S" and strike > 0:
            return vanilla(right, strike, exercise)
        if market.name.startswith("prod"):
            return basket("geometric", right, strike, exercise, weights=[1 / count] * count)
        if market.unit:
            return basket("sum", right, 0, exercise, weights=[1, -strike] + [0] * (count - 2))
    return script(payoff.written(market), exercise)


def exposure_dates(rng, times):
    """Early, late, and perhaps on a date of the contract."""
    dates = {
        short(times[-1] * log_uniform(rng, 0.01, 0.9)),
        pick(rng, short(times[-1] * rng.uniform(0.3, 0.99)), times[0]),
    }
    return {"dates": sorted(dates), "quantile": pick(rng, 0.95, 0.95, 0.99, 0.5, 0.05)}


def _sometimes_still(rng, market):
    """With no volatility at all."""
    is_still = market.model["type"] in ("black_scholes", "merton", "ornstein_uhlenbeck") and rng.random() < 0.03
    return replace(market, model=market.model | {"volatility": 0.0}) if is_still else market


def _quantile(market, payoff, level, law, time):
    """The range of the values at the quantiles of 4,000 equally likely points that lie beside `level`."""
    _, (mean, *others), (deviation, *_) = law.marginal(time)
    if others or market.unit or not law.is_markov or isinstance(law, laws.Bond):
        return {}
    x = mean + deviation * ndtri((np.arange(4000) + 0.5) / 4000)
    return {"quantile": np.quantile(payoff.value(law, market.years, (time, x)), [level - 5e-4, level + 5e-4])}


def options(rng):
    """One payoff on one date."""
    market = markets.any_market(rng)
    law, years, dates = market.law(market.model), market.years, exposure_dates(rng, [market.years])
    payoff = payoffs.payoff(rng, law, years).times(pick(rng, 1, 1, 1, 1e4, 0.01))
    # With no volatility, rounding alone would decide a condition at the level where the market starts or ends.
    still = _sometimes_still(rng, market)
    ends = law.level(np.array([law.today[0], still.law(still.model).marginal(years)[1][0]]))
    market = market if np.isclose(ends[:, None], payoff.levels, 1e-12, 0).any() else still

    def value(law):
        return law.unit * payoff.value(law, years)[0]

    def exposure(law, time):
        if time == years:
            return {"discounted_positive": 0.0, "quantile": [0.0]}
        found = {"discounted_positive": value(law), "discounted_negative": 0.0}
        return found | _quantile(market, payoff, dates["quantile"], law, time)

    size = payoff.size(typical(law, years))
    if payoff.is_positive:
        contract = spelled(rng, market, payoff, european(years))
        return exact(market, contract, value, size, years, exposure=(dates, exposure))
    return exact(
        market, {"type": "script", "events": [{"at": [years], "pay": payoff.written(market)}]}, value, size, years
    )


def formulas(rng):
    """Plain calls and puts, which `auto` gives to a formula where it has one."""
    market = pick(rng, markets.share, markets.humped_share, markets.jumps, markets.crashes, markets.heston)(rng)
    law, years, right = market.law(market.model), market.years, pick(rng, "call", "put")
    payoff = getattr(payoffs, right)(strike := payoffs.level(rng, law, years))
    contract, size = vanilla(right, strike, european(years)), payoff.size(market.model["spot"])
    return exact(market, contract, lambda law: payoff.value(law, years)[0], size, years, methods=("auto",))


def strips(rng):
    """Flows on several dates, perhaps paid late, discounted at a spread, or lost to a random exit."""
    market = markets.any_market(rng)
    law, times = market.law(market.model), moments(rng, market.years, pick(rng, 2, 3, 5))
    flows = [payoffs.payoff(rng, law, time).times(pick(rng, 1, 1, -1)) for time in times]
    lag = short(market.years / 7) if market.model["type"] != "hull_white" and rng.random() < 0.2 else 0
    spread, intensity = (pick(rng, 0, 0, 0, short(rng.uniform(0, 0.3) / market.years**0.5 / 8)) for _ in range(2))

    def value(law):
        kept = [np.exp(-(spread + intensity) * (time - law.start) - spread * lag) for time in times]
        values = [
            flow.value(law, time)[0] * law.discount(time, time + lag) for flow, time in zip(flows, times, strict=True)
        ]
        return law.unit * np.dot(kept, values)

    events = [
        {"at": [time], "pay": flow.written(market)} | ({"paid_at": [time + lag]} if lag else {})
        for flow, time in zip(flows, times, strict=True)
    ]
    contract = {"type": "script", "events": events} | ({"exit": {"intensity": intensity}} if intensity else {})
    size = sum(flow.size(typical(law, market.years)) for flow in flows)
    return exact(market, contract, value, size, times[0], terms={"discount_spread": spread} if spread else {})


def exits(rng):
    """An amount that is paid at a random time, if that comes within the life."""
    market = pick(rng, markets.flat_share, markets.reverting, partial(markets.shares, flat=True))(rng)
    market = replace(market, model=market.model | {"rate": markets.rate(rng, market.years)})
    law, years = market.law(market.model), market.years
    payoff, intensity = payoffs.payoff(rng, law, years), short(log_uniform(rng, 0.05, 5) / max(years, 1))
    (_, (mean,), (deviation,)), panels = law.marginal(years), np.append(np.geomspace(1e-8, 0.1, 8), [0.3, 0.6, 1])
    if abs(mean - law.today[0]) > 2 * deviation:
        raise laws.UnknownError("The drift passes a level too quickly for the quadrature")

    def value(law):
        waits, weights = laws.panels((years - law.start) * np.append(0, panels))
        values = [payoff.value(law, law.start + wait)[0] for wait in waits]
        return law.unit * (weights * intensity * np.exp(-intensity * waits)) @ values

    contract = script("0", european(years), exit={"intensity": intensity, "pay": payoff.written(market)})
    return replace(exact(market, contract, value, payoff.size(typical(law, years)), years, error=1e-7), outputs=())


def remembered(rng):
    """State that takes U's level if a condition holds, however rarely, and is paid out later."""
    market = pick(rng, markets.share, markets.share, markets.jumps, markets.commodity, markets.heston)(rng)
    law, (soon, years) = market.law(market.model), moments(rng, market.years, 2)
    test, final = payoffs.condition(rng, law, soon), payoffs.payoff(rng, law, soon)
    opening = pick(rng, 0, 0, short(1.01 * typical(law, soon), 7))
    final = final if opening and final.is_positive else payoffs.call(short(typical(law, soon) / 2))
    both = [(max(a[0], b[0]), min(a[1], b[1]), *b[2:]) for a in test.pieces for b in final.pieces]
    kept = payoffs.Payoff("", tuple(piece for piece in both if piece[0] < piece[1]))

    def value(law):
        unchanged = law.discount(law.start, soon) - test.value(law, soon)[0]
        return law.discount(soon, years) * (np.sum(kept.value(law, soon)) + final(opening) * unchanged)

    events = [{"at": [soon], "set": {"x": f"S if {test.on('S')} else x"}}]
    contract = script(final.on("x"), european(years), state={"x": opening}, events=events)
    exposure = exposure_dates(rng, [soon, years]), lambda law, time: {"discounted_positive": value(law)}
    return exact(market, contract, value, final.size(typical(law, soon)), soon, exposure=exposure)


def forward_starts(rng):
    """A payoff on the spot over what it was on an earlier date."""
    market = pick(rng, markets.share, markets.share, markets.jumps)(rng)
    soon, years = moments(rng, market.years, 2)
    later = laws.Shares(market.model | {"spot": 1.0}, soon)
    payoff = payoffs.payoff(rng, later, years)

    def value(law):
        return law.discount(law.start, soon) * payoff.value(law, years, (soon, np.zeros(1)))[0]

    events = [{"at": [soon], "set": {"x": "S"}}, {"at": [years], "pay": payoff.on("(S / x)")}]
    contract = {"type": "script", "state": {"x": market.model["spot"]}, "events": events}
    return exact(market, contract, value, payoff.size(1), soon)


def dividends(rng):
    """One cash dividend, of up to the whole spot and more."""
    market = pick(rng, markets.share, markets.share, markets.jumps)(rng)
    market = replace(market, model=market.model | {"dividends": []})
    (soon, years), law = moments(rng, market.years, 2), market.law(market.model)
    before = payoffs.level(rng, law, soon)
    amount = short(before * pick(rng, log_uniform(rng, 0.003, 0.1), rng.uniform(0.1, 0.9), rng.uniform(0.9, 0.999)))
    payoff = payoffs.option(rng, laws.Shares(market.model | {"spot": before - amount}, soon), years)

    def value(law):
        # The drop bends the value where it leaves nothing, and where it leaves about the strike.
        _, drifts, deviations = np.broadcast_arrays(*law.move(soon, years, np.zeros(1)))
        left = np.add.outer(-drifts.ravel()[:3], np.linspace(-8, 8, 9) * deviations.min()).ravel()
        left = np.append(left, np.linspace(-14, 4, 19))
        cuts, found = np.log(amount + np.append(payoff.levels[0] * np.exp(left), 0)), 0.0
        if len(marginal := list(zip(*law.marginal(soon), strict=True))) * deviations.size > 200:
            raise laws.UnknownError("The jumps are too many")
        for weight, mean, deviation in marginal:
            edges = np.linspace(-9, 9 + deviation, 10)
            z, weights = laws.panels(np.union1d(edges, np.clip((cuts - mean) / deviation, edges[0], edges[-1])))
            after = np.log(np.maximum(np.exp(mean + deviation * z) - amount, 1e-100))
            found += weight * (weights * np.exp(-z * z / 2)) @ payoff.value(law, years, (soon, after)) / laws.ROOT_2_PI
        return found

    market = replace(market, model=market.model | {"dividends": [{"time": soon, "amount": amount}]})
    return exact(market, spelled(rng, market, payoff, european(years)), value, before, soon, error=1e-10)


def first_touch(law, level, years, side):
    """The value of 1 paid when U first reaches a level above it (`side` 1) or below (-1), under flat inputs."""
    (discount,), (mean,), (deviation,) = law.marginal(years)
    drift, distance = side * (mean - law.today[0]), side * (np.log(level) - law.today[0])
    root = np.sqrt(drift**2 - 2 * np.log(discount) * deviation**2 + 0j) * np.array([-1, 1])
    return np.exp(distance * (drift + root) / deviation**2 + log_ndtr(-(distance + root) / deviation)).sum().real


def barrier_level(rng, law, years, side):
    """From a hair's breadth to three deviations from today's level, or from the forward."""
    _, (mean, *_), (deviation, *_) = law.marginal(years)
    distance = deviation * pick(rng, rng.uniform(0.1, 3), log_uniform(rng, 0.03, 1), log_uniform(rng, 1e-4, 0.03))
    distance += pick(rng, 0, 0, max(side * (mean - law.today[0]), 0))
    return short(np.exp(law.today[0] + side * distance), 4 + int(np.log10(1 + 1 / distance)))


def barriers(rng):
    """One level that is watched at every moment, and may move. A Brownian bridge gives the chance of a hit."""
    market = pick(rng, *[markets.flat_share] * 3, partial(markets.shares, flat=True))(rng)
    law, years, side, knocks_in = market.law(market.model), market.years, pick(rng, 1, -1), pick(rng, True, False)
    if law.marginal(years)[2][0] < 1e-6:
        raise laws.UnknownError("U has no variance")
    level, is_template = barrier_level(rng, law, years, side), market.name == "S" and rng.random() < 0.7
    payoff = (payoffs.option if is_template else payoffs.payoff)(rng, law, years)
    growth = 0 if is_template else pick(rng, 0, 0, short(rng.normal() * law.marginal(years)[2][0] / years))
    rebate = pick(rng, 0, short(level / 20)) if is_template else 0

    def value(law):
        (discount,), (mean,), (deviation,) = law.marginal(years)
        start, end = np.log(level) + growth * law.start - law.today[0], np.log(level) + growth * years
        near = end + deviation * np.outer([-1, 1], 2.0 ** np.arange(-16, 1)).ravel()
        edges = mean + deviation * np.linspace(-12, 12 + deviation, 25)
        cuts = np.clip([*near, end, *map(law.place, payoff.levels)], edges[0], edges[-1])
        x, weights = laws.panels(np.union1d(edges, cuts))
        weights = discount * weights * np.exp(-(((x - mean) / deviation) ** 2) / 2) / (laws.ROOT_2_PI * deviation)
        clear = np.where(side * (end - x) > 0, -np.expm1(np.minimum(-2 * start * (end - x) / deviation**2, 300)), 0)
        if knocks_in:
            return law.unit * weights @ (payoff(np.exp(x)) * (1 - clear) + rebate * clear)
        return law.unit * weights @ (payoff(np.exp(x)) * clear) + (
            rebate and rebate * first_touch(law, level, years, side)
        )

    if is_template:
        kind = f"{'up' if side > 0 else 'down'}_and_{'in' if knocks_in else 'out'}"
        contract = vanilla("call" if payoff.pieces[0][3] > 0 else "put", payoff.levels[0], european(years))
        contract["barrier"] = {"kind": kind, "level": level, "rebate": rebate}
    else:
        when = f"{market.name} {'>=' if side > 0 else '<='} {level!r}" + f" * exp({growth} * t)" * bool(growth)
        flow = {"at": [years], "pay": f"({payoff.written(market)})" + " if hit else 0" * knocks_in}
        watch = {"when": when} | ({"set": {"hit": "1"}} if knocks_in else {"stop": True})
        contract = {"type": "script", "events": [flow], "barriers": [watch]} | sometimes(
            rng, knocks_in, state={"hit": 0}
        )
    exposure = exposure_dates(rng, [0.5 * years, years]), lambda law, time: {"discounted_positive": value(law)}
    is_martingale = payoff.is_positive and (knocks_in or not rebate)
    size = payoff.size(level) + rebate
    return exact(market, contract, value, size, years, error=1e-13, exposure=exposure if is_martingale else None)


def own_paths(rng):
    """With no decision to fit, the value on the caller's own paths is the price."""
    years, volatility = between(rng, 0.1, 3), between(rng, 0.1, 0.4)
    market = markets.Market(
        {"type": "black_scholes", "spot": 100, "volatility": volatility, "rate": 0.03}, years, laws.Shares
    )
    law, payoff = market.law(market.model), pick(rng, payoffs.call, payoffs.put)(between(rng, 95, 105))
    _, (mean,), (deviation,) = law.marginal(years)
    values = [[100, short(np.exp(mean + deviation * z), 6)] for z in rng.standard_normal(1000)]
    case = exact(
        market, spelled(rng, market, payoff, european(years)), lambda law: payoff.value(law, years)[0], 100, years
    )
    model = {"type": "paths", "times": [0, years], "values": values, "rate": 0.03}
    return replace(case, request=case.request | {"model": model}, outputs=(), methods=("auto",))
