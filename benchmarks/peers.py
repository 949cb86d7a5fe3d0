"""Stopwise beside QuantLib, in one run: its regression engines, and then its finite-difference and QdFp engines."""

from itertools import count, product

import matplotlib.pyplot as plt
import numpy as np
import QuantLib as ql

import stopwise
from benchmarks.harness import IMAGES, cpu, table, timed, timed_price
from tests import references
from tests.references import TODAY, process, vanilla_payoff
from tests.solver.deals import MAX_CALL_VALUE, american, basket, bermudan, black_scholes, heston, vanilla

SEEDS = range(1, 4)
LONGEST_RUN = 1.0
"""QuantLib's paths grow fourfold until one run takes this many seconds."""
PUT = {"model": black_scholes(36, rate=0.06), "contract": vanilla("put", 40, bermudan(1, 50))}


def max_call(assets, volatility=0.2):
    model = black_scholes([100] * assets, volatility, dividend_yield=0.1)
    return {"model": model, "contract": basket("max", "call", 100, bermudan(3, 9))}


def sampling(paths, seed):
    return {"requiredSamples": paths, "nCalibrationSamples": paths // 4, "antitheticVariate": True, "seed": seed}


def their_put(paths, seed):
    """QuantLib's regression engines take every time step as an exercise date, so they get one step for each."""
    engine = ql.MCAmericanEngine(process(36, 0.2, 0.06), "pr", timeSteps=50, polynomOrder=4, **sampling(paths, seed))
    return references.value("put", 40, ql.AmericanExercise(TODAY, TODAY + 365), engine)


def their_max_call(exercise, engine):
    option = ql.BasketOption(ql.MaxBasketPayoff(vanilla_payoff("call", 100)), exercise)
    option.setPricingEngine(engine)
    return option.NPV()


def their_regression(assets, degree):
    def value(paths, seed):
        market = ql.StochasticProcessArray([process(100, 0.2, 0.05, 0.1)] * assets, np.eye(assets).tolist())
        engine = ql.MCAmericanBasketEngine(market, "pr", timeSteps=9, polynomOrder=degree, **sampling(paths, seed))
        return their_max_call(ql.AmericanExercise(TODAY, TODAY + 3 * 365), engine)

    return value


# True values are by induction on fine grids.
RACES = {
    "Put, 50 dates": (PUT, 4.477811, their_put),
    "Max-call, 2 assets": (max_call(2), MAX_CALL_VALUE, their_regression(2, 4)),
    "Max-call, 5 assets": (max_call(5), 26.15476, their_regression(5, 3)),
}


def point(runs, truth):
    """The median seconds, and the root mean square error."""
    values, seconds = np.array(runs).T
    return float(np.median(seconds)), float(np.sqrt(np.mean(np.square(values - truth))))


def our_point(server, request, truth, tolerance):
    """The median seconds, the root mean square error, and the mean half-width."""
    runs = [timed_price(server, request, tolerance=tolerance, seed=seed) for seed in SEEDS]
    widths = [(result["interval"]["high"] - result["interval"]["low"]) / 2 for result, _ in runs]
    return *point([(result["price"], seconds) for result, seconds in runs], truth), float(np.mean(widths))


def their_curve(value, truth):
    curve = []
    for paths in (1000 * 4**power for power in count()):
        curve.append(point([timed(value, paths, seed) for seed in SEEDS], truth))
        if curve[-1][0] > LONGEST_RUN:
            return curve


def regression_engines(server):
    figure, axes = plt.subplots(1, len(RACES), figsize=(11, 3.4), layout="constrained")
    rows = []
    for axis, (name, (request, truth, value)) in zip(axes, RACES.items(), strict=True):
        theirs, pinned = their_curve(value, truth), request | {"solver": {"method": "regression"}}
        seconds, error = theirs[-1]
        ours = [our_point(server, pinned, truth, share * truth) for share in (3e-3, 1e-3, 3e-4, 1e-4)]
        level = our_point(server, pinned, truth, error)
        rows.append(
            (name, f"{error:.2g}", f"{seconds:.1f}", f"{level[1]:.2g}", f"{level[0]:.3f}", f"{seconds / level[0]:.0f}")
        )
        times, errors, widths = zip(*ours, strict=True)
        axis.loglog(*zip(*theirs, strict=True), "s-", color="tab:red", label="QuantLib: error")
        axis.loglog(times, widths, "o-", color="tab:blue", label="Stopwise: certified half-width")
        axis.loglog(times, errors, ".:", color="tab:blue", label="Stopwise: error")
        axis.set(title=name, xlabel="seconds")
        axis.grid(alpha=0.3)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(IMAGES / "time-to-accuracy.png", dpi=110)
    header = ["Contract", "QuantLib's error", "Its seconds", "Our error", "Our seconds", "Times faster"]
    return table(header, rows)


def grid_engines(server):
    """Each engine's grid grows until its error is within our tolerance."""
    market, one_year = process(36, 0.2, 0.06), ql.AmericanExercise(TODAY, TODAY + 365)
    put = PUT | {"contract": vanilla("put", 40, american(1))}
    exact = references.american("put", 36, 40, 0.2, 0.06, 365)
    # Ikonen and Toivanen's put. Dates are whole days, so its quarter year is stretched to a year.
    variance = heston(spot=10, rate=0.025, v0=0.015625, kappa=1.25, theta=0.04, vol_of_vol=0.225, rho=0.1)
    # Likewise the max-call's three years become nine, to put its dates on whole days.
    slow, dates = process(100, 0.2 / 3**0.5, 0.05 / 3, 0.1 / 3), [TODAY + 365 * year for year in range(1, 10)]

    def on_put(engine):
        return references.value("put", 40, one_year, engine)

    def on_heston(size):
        engine = ql.FdHestonVanillaEngine(references.heston_model(variance), size, 2 * size, size // 2)
        return references.value("put", 10, one_year, engine)

    def on_two(size):
        engine = ql.Fd2dBlackScholesVanillaEngine(slow, slow, 0.0, size, size, size)
        return their_max_call(ql.BermudanExercise(dates), engine)

    under_heston = {"model": variance, "contract": vanilla("put", 10, american(1))}
    races = [
        ("American put", put, exact, 1e-3, "QdFpAmericanEngine", lambda _: on_put(ql.QdFpAmericanEngine(market))),
        (
            *("American put", put, exact, 1e-3, "FdBlackScholesVanillaEngine"),
            lambda size: on_put(ql.FdBlackScholesVanillaEngine(market, size, size)),
        ),
        ("American put under Heston", under_heston, 0.520038, 5e-4, "FdHestonVanillaEngine", on_heston),
        ("Max-call, 2 assets", max_call(2), MAX_CALL_VALUE, 2e-3, "Fd2dBlackScholesVanillaEngine", on_two),
    ]
    rows = []
    for name, request, truth, tolerance, engine, value in races:
        for size in (base * 2**power for power, base in product(range(8), (20, 28))):
            price, theirs = cpu(value, size, runs=2)
            if abs(price - truth) <= tolerance:
                break
        result, ours = cpu(stopwise.price, request | {"solver": {"tolerance": tolerance}})
        served = 1e3 * our_point(server, request, truth, tolerance)[0]
        verdict = f"{'QuantLib' if theirs < ours else 'Stopwise'}, {max(ours / theirs, theirs / ours):.1f} times"
        times = (f"{each:.3g}" if each < 100 else f"{each:,.0f}" for each in (theirs, ours, served))
        rows.append((name, tolerance, f"`{engine}`", f"`{result.solver.method}`", *times, verdict))
    times = ["QuantLib, ms", "Our library", "Our HTTP call"]
    return table(["Contract", "Tolerance", "Engine", "Our method", *times, "Faster library"], rows)
