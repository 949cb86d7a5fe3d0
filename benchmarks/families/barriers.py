"""Barriers that are watched continuously, and notes."""

import numpy as np

from benchmarks.families.case import Case, assets, dates, family, geometric_mean, log_uniform, one_asset, reduced, right
from tests import barriers, notes, surfaces
from tests.solver.deals import american, black_scholes, european, script, vanilla


def _level(rng, model, years, side):
    """Up to two deviations away, and just clear of the shifts that the true Greeks are differences over."""
    spot, volatility, *_ = reduced(model)
    return float(spot * np.exp(side * max(log_uniform(rng, 0.1, 2) * volatility * np.sqrt(years), 0.065)))


def _terms(rng, model, years):
    kind = str(rng.choice(list(barriers.KINDS)))
    return {"kind": kind, "level": _level(rng, model, years, 1 if kind.startswith("up") else -1)}


@family
def continuous_barriers(rng):
    """Europeans that knock in or out, half of them with a rebate."""
    model, years, side = one_asset(rng) | {"rate": rng.uniform(0, 0.1)}, rng.uniform(0.1, 3), right(rng)
    terms = _terms(rng, model, years) | {"rebate": float(rng.choice([0, rng.uniform(0, 10)]))}

    def value(model, passed):
        return barriers.european(model, *terms.values(), side, 100, years - passed)

    return Case(model, vanilla(side, 100, european(years)) | {"barrier": terms}, value)


@family
def bermudan_barriers(rng):
    model, (exercise, times), side = one_asset(rng), dates(rng, (2, 4, 12)), right(rng)
    terms = _terms(rng, model, times[-1])

    def value(model, passed):
        return barriers.bermudan(model, *terms.values(), side, 100, times - passed)

    return Case(model, vanilla(side, 100, exercise) | {"barrier": terms}, value, error=1e-4, greeks=("delta", "theta"))


@family
def american_barriers(rng):
    """With no dividend, an up-and-out call is exercised at expiry or in the instant before the hit."""
    model, years = one_asset(rng) | {"rate": rng.uniform(0.01, 0.1), "dividend_yield": 0.0}, rng.uniform(0.1, 3)
    level = _level(rng, model, years, 1)
    strike = level * rng.uniform(0.7, 0.98)
    rebate = (level - strike) * float(rng.choice([0, 0.5]))

    def value(model, passed):
        return barriers.european(model, "up_and_out", level, level - strike, "call", strike, years - passed)

    terms = {"kind": "up_and_out", "level": level, "rebate": rebate}
    return Case(model, vanilla("call", strike, american(years)) | {"barrier": terms}, value)


@family
def double_barriers(rng):
    """On one spot, or on the geometric mean of two or three."""
    model, years, side = assets(rng, (1, 1, 2, 3)), rng.uniform(0.1, 2), right(rng)
    (spot, volatility, *_), mean = reduced(model), geometric_mean(model)
    low, high = (spot * np.exp(volatility * np.sqrt(years) * np.array([-1, 1]) * rng.uniform(0.6, 2, 2))).tolist()

    def value(model, passed):
        one = dict(zip(("spot", "volatility", "rate", "dividend_yield"), map(float, reduced(model)), strict=True))
        return barriers.double_knock_out(one, low, high, side, float(spot), years - passed)

    payoff = f"max({'' if side == 'call' else '-'}({mean} - {float(spot)!r}), 0)"
    watch = {"when": f"{mean} <= {low!r} or {mean} >= {high!r}", "stop": True}
    return Case(model, script(payoff, european(years), barriers=[watch]), value, greeks=(), costly=True)


@family
def worst_of_barriers(rng):
    """A payment if neither of two spots falls to its level, at any correlation."""
    volatility, years, deviations = rng.uniform(0.1, 0.4), rng.uniform(0.25, 3), rng.uniform(0.3, 2)
    correlation, rate = 1 - log_uniform(rng, 0.002, 1.5), volatility**2 / 2
    watch = {"when": f"min(S / S0) <= {float(np.exp(-deviations * volatility * np.sqrt(years)))!r}", "stop": True}

    def value(model, passed):
        return 100 * np.exp(-rate * years) * barriers.chance_that_both_stay_above(deviations, correlation)

    model = black_scholes([100, 60], volatility, rate, correlation=correlation)
    return Case(model, script("100", european(years), barriers=[watch]), value, greeks=(), costly=True)


@family
def barriers_under_skew(rng):
    """On a displaced lognormal, which the solver knows only by its surface."""
    shift, years, side = rng.uniform(-30, 100), rng.uniform(0.3, 2), right(rng)
    displaced = surfaces.Displaced(shift, rng.uniform(0.1, 0.2) * 100 / (100 + shift), rng.uniform(0, 0.08))
    plain = {"spot": 100 + shift, "volatility": displaced.volatility, "rate": displaced.rate}
    plain["dividend_yield"] = displaced.rate
    kind, level = _terms(rng, plain, years).values()

    def value(model, passed):
        return barriers.european(plain, kind, level, 0.0, side, 100 + shift, years)

    contract = vanilla(side, 100, european(years)) | {"barrier": {"kind": kind, "level": level - shift}}
    model = displaced.model((years * np.array([0.1, 0.3, 0.6, 1])).tolist())
    return Case(model, contract, value, error=2e-4, greeks=(), costly=True)


@family
def worst_of_notes(rng):
    """A knock-in watched on up to 48 dates, and mostly a stepped autocall. The reference is itself simulated."""
    model, years, coupons = assets(rng, (3, 4, 5)), rng.uniform(0.5, 2), int(rng.choice([2, 4]))
    note = {
        "type": "callable_note",
        "coupon": rng.uniform(0.01, 0.04),
        "coupon_dates": {"end": years, "count": coupons},
        "coupon_barrier": float(rng.choice([0, 0.8])),
        "memory": bool(rng.random() < 0.5),
        "knock_in_barrier": rng.uniform(0.55, 0.8),
        "knock_in_dates": {"end": years, "count": coupons * int(rng.choice([3, 6, 48 // coupons]))},
    }
    if rng.random() < 0.7:
        calls = years * np.arange(1, coupons) / coupons
        note["autocall"] = {"dates": calls.tolist(), "barrier": np.linspace(1, 0.8, coupons - 1).tolist()}
    return Case(model, note, lambda model, passed: notes.worst_of(model, note)[0], error=4e-4, greeks=())


@family
def notes_under_skew(rng):
    """Those notes on displaced lognormals, which the solver knows only by their surfaces."""
    case, shift = worst_of_notes(rng), rng.uniform(0, 30)
    displaced = surfaces.Displaced(shift, rng.uniform(0.15, 0.25) * 100 / (100 + shift), case.model["rate"])
    alike = {"spot": [100] * len(case.model["spot"]), "correlation": case.model["correlation"]}
    plain = black_scholes(volatility=displaced.volatility, rate=displaced.rate, dividend_yield=displaced.rate, **alike)

    def value(model, passed):
        return notes.worst_of(plain, case.contract, displacement=shift / 100)[0]

    return Case(displaced.model(**alike), case.contract, value, error=2e-4, greeks=())


@family
def knock_ins_under_skew(rng):
    """Notes whose knock-in is watched continuously, on independent displaced lognormals."""
    count, shift, years, barrier = int(rng.integers(2, 6)), *rng.uniform([0, 0.5, 0.6], [30, 2, 0.9])
    displaced = surfaces.Displaced(shift, rng.uniform(0.15, 0.25) * 100 / (100 + shift), rng.uniform(0, 0.08))
    note = {"type": "callable_note", "coupon": 0, "coupon_dates": [years], "knock_in_barrier": barrier}

    def value(model, passed):
        put = notes.knock_in_put(count, displaced.volatility, shift / 100, barrier, years)
        return 100 * np.exp(-displaced.rate * years) * (1 - put)

    return Case(displaced.model(spot=[100] * count), note | {"continuous_knock_in": True}, value, error=2e-5, greeks=())
