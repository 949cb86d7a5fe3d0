"""A worst-of note, simulated plainly from its term sheet. Nothing here uses the solver."""

import numpy as np
from scipy.stats import norm, qmc


def worst_of(model, note, shifts=8, points=2**14):
    """The mean and its standard error, by scrambled Sobol points under Black-Scholes with one correlation.

    The coupon dates and the knock-in dates are each {end, count}, and the autocalls are on the first coupon dates.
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
        alive, missed, worth = 1.0, 0.0, 0.0
        for place, (time, level) in enumerate(zip(times[every - 1 :: every], worst[every - 1 :: every], strict=True)):
            called = level >= (triggers[place] if place < len(triggers) else np.inf)
            due = called | (level >= note["coupon_barrier"])
            worth += alive * np.exp(-model["rate"] * time) * (note["coupon"] * due * (1 + missed) + called)
            alive, missed = alive * ~called, (1 + missed) * ~due * note["memory"]
        repaid = np.where(worst.min(0) <= note["knock_in_barrier"], np.minimum(worst[-1], 1), 1)
        means.append(100 * np.mean(worth + alive * np.exp(-model["rate"] * years) * repaid))
    return np.mean(means), np.std(means, ddof=1) / np.sqrt(shifts)
