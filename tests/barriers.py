"""Independent values under continuous barriers, by the method of images and from QuantLib."""

from itertools import pairwise

import numpy as np
import QuantLib as ql
from scipy.special import ive
from scipy.stats import norm

from tests import references
from tests.references import TODAY

KINDS = {
    "up_and_out": ql.Barrier.UpOut,
    "down_and_out": ql.Barrier.DownOut,
    "up_and_in": ql.Barrier.UpIn,
    "down_and_in": ql.Barrier.DownIn,
}


def option(kind, level, rebate, right, strike, days=365):
    exercise = ql.EuropeanExercise(TODAY + days)
    return ql.BarrierOption(KINDS[kind], level, rebate, references.vanilla_payoff(right, strike), exercise)


def process(model, years):
    """QuantLib counts whole days, so its clock is set to take one year over these."""
    rate, paid = model["rate"] * years, model.get("dividend_yield", 0.0) * years
    return references.process(model["spot"], model["volatility"] * np.sqrt(years), rate, paid)


def european(model, kind, level, rebate, right, strike, years):
    """Reiner and Rubinstein's formula."""
    priced = option(kind, level, rebate, right, strike)
    priced.setPricingEngine(ql.AnalyticBarrierEngine(process(model, years)))
    return priced.NPV()


def double_knock_out(model, low, high, right, strike, years):
    """Ikeda and Kunitomo's series."""
    terms = references.vanilla_payoff(right, strike), ql.EuropeanExercise(TODAY + 365)
    priced = ql.DoubleBarrierOption(ql.DoubleBarrier.KnockOut, low, high, 0.0, *terms)
    priced.setPricingEngine(ql.AnalyticDoubleBarrierEngine(process(model, years), 20))
    return priced.NPV()


def chance_to_stay_above(level, spot, volatility, carry, years):
    drift, deviation, distance = carry - volatility**2 / 2, volatility * np.sqrt(years), np.log(spot / level)
    image = np.exp(-2 * drift * distance / volatility**2)
    return norm.cdf((distance + drift * years) / deviation) - image * norm.cdf((drift * years - distance) / deviation)


def chance_that_both_stay_above(deviations, correlation):
    """Of two driftless Brownian motions, each so many deviations above its level: a wedge's (Iyengar, 1985)."""
    angle, odd = np.arccos(-correlation), np.arange(1, 400, 2)
    radius, orders = deviations / np.sin(angle / 2), odd * np.pi / angle
    bessels = ive((orders + 1) / 2, radius**2 / 4) + ive((orders - 1) / 2, radius**2 / 4)
    return 2 * radius / np.sqrt(2 * np.pi) * np.sum(np.sin(odd * np.pi / 2) / odd * bessels)


def bermudan(model, kind, level, right, strike, times):
    """Induction on even dates, with the density of the paths that miss the barrier. It errs by about 1e-5."""
    coarse, fine = (_induction(model, kind, level, right, strike, times, split) for split in (1, 2))
    return (4 * fine - coarse) / 3


def _induction(model, kind, level, right, strike, times, split):
    """By the midpoint rule, on cells whose edges hold the barrier and, unless it is very close to that, the strike."""
    volatility, rate, step = model["volatility"], model["rate"], times[-1] - ([0, *times][-2])
    drift, side = rate - model.get("dividend_yield", 0.0) - volatility**2 / 2, 1 if kind.startswith("down") else -1
    today = side * np.log(model["spot"] / level)
    reach = today + 7 * volatility * np.sqrt(times[-1]) + abs(drift) * times[-1]
    width, apart = reach / 600, abs(np.log(strike / level))
    width = (apart / np.ceil(apart / width) if apart > width / 2 else width) / split
    points = int(reach / width)
    distances = width * (np.arange(-points, points) + 0.5)
    payoff = np.maximum((level * np.exp(side * distances) - strike) * (1 if right == "call" else -1), 0)

    def densities(starts, years):
        """Discounted: of all paths, and of those that miss."""
        variance, moves = volatility**2 * years, distances - starts[:, None] - side * drift * years
        free = np.exp(-rate * years - moves**2 / (2 * variance)) / np.sqrt(2 * np.pi * variance) * width
        return free, free * -np.expm1(-2 * np.outer(starts.clip(0), distances.clip(0)) / variance)

    def held(free, missing):
        plain = free @ vanilla
        return plain, missing @ own if knocks_out else plain + missing @ (own - vanilla)

    knocks_out, between = kind.endswith("out"), densities(distances, step) if len(times) > 1 else None
    vanilla, own = payoff, payoff * knocks_out
    for _ in pairwise(times):
        plain, barred = held(*between)
        vanilla, own = np.maximum(plain, payoff), np.maximum(barred, payoff * knocks_out)
    return float(held(*densities(np.array([today]), times[0]))[1][0])
