"""Games, bonds and random exits."""

import numpy as np

from benchmarks.families.case import FIRST_ORDER, Case, assets, dates, family, geometric_mean, one_asset, reduced
from tests import games
from tests.solver.deals import american, black_scholes, hull_white, on, script


def _bond(rng):
    """Part of the way through a period, with calls between the coupons and on them, and perhaps a put."""
    schedule = np.arange(rng.integers(5, 21)) / 2 - rng.uniform(0.02, 0.45)
    calls = schedule[rng.integers(1, 4) : -1 : rng.integers(1, 3)] + rng.choice([0, 1 / 365, -1 / 365, 0.2])
    puts = [{"dates": [rng.uniform(0.3, schedule[-1] - 0.1)], "price": rng.uniform(0.95, 1.02)}]
    terms = {"coupon_rate": rng.uniform(0, 0.07), "schedule": schedule.tolist(), "puts": puts[: rng.integers(2)]}
    return terms | {"calls": [{"dates": calls.tolist(), "price": rng.uniform(1, 1.05)}]}


@family
def callable_bonds(rng):
    bond = _bond(rng) | {"type": "callable_bond"}
    model = hull_white(rng.uniform(0.01, 0.2), rng.uniform(0.003, 0.02), rate=rng.uniform(0, 0.07))
    return Case(model, bond, lambda model, passed: games.callable_bond(model, bond, passed), greeks=("vega", "rho"))


@family
def convertibles(rng):
    """Hard and soft calls, puts and default."""
    credit = {"hazard_rate": rng.uniform(0, 0.1), "recovery": rng.uniform(0, 0.6)}
    bond = _bond(rng) | credit | {"type": "convertible_bond", "conversion_ratio": rng.uniform(0.6, 1.2)}
    bond["calls"][0] |= {"trigger": rng.uniform(1.1, 1.5)} if rng.random() < 0.5 else {}
    model = black_scholes(rng.uniform(70, 130), rng.uniform(0.15, 0.55), rng.uniform(0.005, 0.07))
    return Case(model, bond, lambda model, passed: games.convertible(model, bond, passed), 1e-6, FIRST_ORDER)


@family
def call_windows(rng):
    """A convertible with no coupons that may be called at any moment, which forces conversion at a fixed level."""
    years, opens, call = rng.uniform(2, 6), rng.uniform(0.2, 1.5), rng.uniform(1.05, 1.4)
    calls = [{"start": opens, "end": years, "price": call}]
    bond = {"type": "convertible_bond", "coupon_rate": 0, "schedule": [0, years], "conversion_ratio": 1, "calls": calls}

    def value(model, passed):
        periods = [(opens - passed, np.copy, None, None), (years - opens, np.copy, lambda _: 100 * call, None)]
        return games.trinomial(model, 100 * call, periods, final=lambda spots: np.maximum(spots, 100))

    model = black_scholes(rng.uniform(70, 130), rng.uniform(0.2, 0.5), rng.uniform(0.01, 0.07), dividend_yield=0.01)
    return Case(model, bond, value, error=3e-5, greeks=("delta",), costly=True)


def _cancellable(spot, penalty, holder, issuer):
    payoff = f"max(100 - {spot}, 0)"
    return script(payoff, holder, issuer={"payoff": f"{payoff} + {penalty!r}", "exercise": issuer})


@family
def game_puts(rng):
    """On one asset or the geometric mean of several. The issuer has some of the holder's dates, or others."""
    model, (exercise, times) = assets(rng, (1, 1, 1, 2, 4)), dates(rng, (2, 4, 12, 26))
    issuer, penalty = times[:: rng.integers(1, 3)] * rng.choice([1, 0.93]), rng.uniform(0.5, 8)

    def value(model, passed):
        return games.game_put(*reduced(model), penalty, times - passed, issuer - passed)

    return Case(
        model, _cancellable(geometric_mean(model), penalty, exercise, on(*issuer.tolist())), value, 2e-6, FIRST_ORDER
    )


@family
def american_games(rng):
    model, years, penalty = one_asset(rng), rng.uniform(0.2, 3), rng.uniform(1, 10)

    def value(model, passed):
        obstacles = (lambda spots, extra=extra: np.maximum(100 - spots, 0) + extra for extra in (0, penalty))
        return games.trinomial(model, 100, [(years - passed, *obstacles, None)])

    contract = _cancellable("S", penalty, american(years), american(years))
    return Case(model, contract, value, error=1e-4, greeks=("delta",), costly=True)


@family
def grants(rng):
    """One who leaves before vesting gets nothing, and after it must exercise at once."""
    vests, years, intensity = rng.uniform(0.5, 3), rng.uniform(4, 8), rng.uniform(0.02, 0.3)

    def value(model, passed):
        gain = lambda spots: np.maximum(spots - 100, 0)  # noqa: E731
        return games.trinomial(
            model, 100, [(vests - passed, None, None, None), (years - vests, gain, None, gain)], intensity
        )

    leaving = {"intensity": intensity, "pay": f"max(S - 100, 0) if t >= {vests!r} else 0"}
    model = black_scholes(rng.uniform(70, 140), rng.uniform(0.2, 0.5), 0.04, dividend_yield=rng.uniform(0, 0.06))
    contract = script("max(S - 100, 0)", american(years, start=vests), exit=leaving)
    return Case(model, contract, value, error=1e-5, greeks=("delta", "rho"), costly=True)
