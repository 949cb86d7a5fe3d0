"""A Bermudan swaption on two curves, and both calibrations, beside QuantLib, in this process and in CPU time.

python -m benchmarks.rates
"""

import numpy as np
import QuantLib as ql

import stopwise
from benchmarks.harness import cpu, table
from tests import quantlib_rates
from tests.quantlib_rates import FORWARD_RATE, RATE
from tests.references import TODAY
from tests.solver.deals import heston

MARKET = {"type": "hull_white", "rate": RATE, "forward_rate": FORWARD_RATE, "mean_reversion": 0.03}
DATED = {"valuation_date": TODAY.ISO()}
POINTS = (16, 32, 64)
"""On each side of QuantLib's integration grid."""


def row(task, by, function, error):
    result, milliseconds = cpu(function, runs=2)
    return task, by, f"{error(result):.1e}", f"{milliseconds:.1f}"


def bermudan():
    task, notionals = "Amortising Bermudan, ten years", np.linspace(100, 10, 10).tolist()
    contract, option = quantlib_rates.bermudan("payer", notionals, 0.033, 0.001, ql.Date(6, 1, 2028), notice=5)
    steps = {"times": contract["exercise"]["dates"], "values": np.linspace(0.011, 0.008, 10).tolist()}

    def ours(tolerance):
        model, solver = MARKET | {"volatility": steps}, {"tolerance": tolerance}
        return stopwise.price(DATED | {"model": model, "contract": contract, "solver": solver}).price

    def error(price, truth=ours(1e-6)):  # noqa: B008  # found once
        return abs(price - truth)

    yield row(task, "Stopwise, ±0.0005", lambda: ours(5e-4), error)
    for n in POINTS:
        yield row(
            task, f"QuantLib, {n} points", lambda n=n: quantlib_rates.bermudan_value(option, steps, 0.03, n), error
        )


def hull_white():
    """The error is the largest in the steps, as a share. Ours come from a closed form, and so are the reference."""
    task = "Hull-White to ten co-terminals"
    quotes, helpers = quantlib_rates.co_terminals(np.linspace(0.0095, 0.008, 10).tolist())
    request = DATED | {"model": MARKET, "swaptions": quotes}
    exact = stopwise.calibrate(request).model.volatility.values

    def error(steps):
        return np.abs(np.divide(steps, exact) - 1).max()

    yield row(task, "Stopwise", lambda: stopwise.calibrate(request), lambda result: result.worst_error / 0.008)
    for n in POINTS:
        yield row(
            task, f"QuantLib, {n} points", lambda n=n: quantlib_rates.hull_white_steps(quotes, helpers, 0.03, n), error
        )


def surface():
    """The error is the root mean square in volatility, on a surface that is rounded and bent away from Heston's."""
    task, market = "Heston to 8 x 11 quotes", {"type": "heston", "spot": 100, "rate": 0.05}
    deviations = np.linspace(-2, 1.5, 11)
    model = heston(v0=0.03, kappa=2.5, theta=0.055, vol_of_vol=0.9)
    quotes = quantlib_rates.heston_surface(model, [30, 61, 91, 182, 365, 730, 1095, 1825], deviations)
    quotes["values"] = np.round(quotes["values"] + 0.004 * np.sin(2 * deviations), 4).tolist()
    request = {"model": market, "surface": quotes}
    yield row(task, "Stopwise", lambda: stopwise.calibrate(request), lambda result: result.root_mean_square_error)
    yield row(task, "QuantLib", lambda: quantlib_rates.heston_parameters(market, quotes), lambda result: result[1])


def report():
    return table(["Task", "By", "Error", "Milliseconds"], [*bermudan(), *hull_white(), *surface()])


if __name__ == "__main__":
    print(report())
