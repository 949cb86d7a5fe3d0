"""A worst-of note, simulated plainly from its term sheet. Nothing here uses the solver."""

import numpy as np
from scipy.integrate import quad
from scipy.stats import norm, qmc


def worst_of(model, note, shifts=8, points=2**14, displacement=0.0):
    """The mean and its standard error, by scrambled Sobol points under Black-Scholes with one correlation.

    The coupon dates and the knock-in dates are each {end, count}, and the autocalls are on the first coupon dates.
    With a `displacement`, as a share of each spot, the model is that of the spots plus it.
    """
    count, dates, years = len(model["spot"]), note["knock_in_dates"]["count"], note["coupon_dates"]["end"]
    volatility, yields = (np.broadcast_to(model[name], count) for name in ("volatility", "dividend_yield"))
    times, every = years * np.arange(1, dates + 1) / dates, dates // note["coupon_dates"]["count"]
    correlation = np.where(np.eye(count), 1, model["correlation"])
    variances, axes = np.linalg.eigh(np.kron(np.minimum.outer(times, times), correlation * np.outer(*[volatility] * 2)))
    root, drift = (axes * np.sqrt(variances))[:, ::-1], np.outer(times, model["rate"] - yields - volatility**2 / 2)
    triggers, means = note.get("autocall", {}).get("barrier", []), []
    for seed in range(shifts):
        normals = norm.ppf(qmc.Sobol(len(root), seed=seed).random(points).clip(1e-12))
        worst = np.exp(((root @ normals.T).reshape(dates, count, points) + drift[..., None]).min(1))
        worst = (1 + displacement) * worst - displacement
        alive, missed, worth = 1.0, 0.0, 0.0
        for place, (time, level) in enumerate(zip(times[every - 1 :: every], worst[every - 1 :: every], strict=True)):
            called = level >= (triggers[place] if place < len(triggers) else np.inf)
            due = called | (level >= note["coupon_barrier"])
            worth += alive * np.exp(-model["rate"] * time) * (note["coupon"] * due * (1 + missed) + called)
            alive, missed = alive * ~called, (1 + missed) * ~due * note["memory"]
        repaid = np.where(worst.min(0) <= note["knock_in_barrier"], np.minimum(worst[-1], 1), 1)
        means.append(100 * np.mean(worth + alive * np.exp(-model["rate"] * years) * repaid))
    return np.mean(means), np.std(means, ddof=1) / np.sqrt(shifts)


def knock_in_put(count, volatility, displacement, barrier, years):
    """E[(1 - worst)₊ if it has touched the barrier], of independent martingales that are lognormal once displaced."""
    deviation, (floor, top) = volatility * np.sqrt(years), (barrier + displacement, 1 + displacement)

    def ends_above(level, start):
        return norm.cdf(np.log(start / (level + displacement)) / deviation - deviation / 2)

    def touched_and_below(level):
        """By reflection in the barrier."""
        least = max(level, barrier)
        stays, stays_above = (
            ends_above(each, top) - top / floor * ends_above(each, floor**2 / top) for each in (barrier, least)
        )
        return 1 - ends_above(level, top) ** count - (stays**count - stays_above**count)

    return quad(touched_and_below, 1e-9 - displacement, 1, points=[barrier])[0]
