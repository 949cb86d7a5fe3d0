"""Swing options beside QuantLib's finite differences, and at ten times the size: in this process and in CPU time.

python -m benchmarks.swing
"""

import numpy as np
import QuantLib as ql

import stopwise
from benchmarks.harness import cpu, table
from stopwise.pricing import warm_up
from tests.inventories import Terms, forward_curve, on_a_forward_curve, storage, swing
from tests.solver.deals import black_scholes, times

SPOT, VOLATILITY, RATE, YIELD = 100, 0.3, 0.05, 0.02
SWINGS = {"10 of 52 weeks": (52, 7, 10), "60 of 150 days": (150, 1, 60)}
"""The number of dates, the days between them, and the number of puts."""
GRIDS = ((50, 50), (200, 200), (800, 800))
"""QuantLib's time steps and nodes."""


def quantlib(days, rights, steps, nodes):
    today, basis = ql.Date(4, 1, 2027), ql.Actual365Fixed()
    ql.Settings.instance().evaluationDate = today
    paid, rate = (ql.YieldTermStructureHandle(ql.FlatForward(today, each, basis)) for each in (YIELD, RATE))
    volatility = ql.BlackVolTermStructureHandle(ql.BlackConstantVol(today, ql.NullCalendar(), VOLATILITY, basis))
    process = ql.BlackScholesMertonProcess(ql.QuoteHandle(ql.SimpleQuote(SPOT)), paid, rate, volatility)
    exercise = ql.SwingExercise([today + int(day) for day in days])
    option = ql.VanillaSwingOption(ql.VanillaForwardPayoff(ql.Option.Put, SPOT), exercise, 0, rights)
    option.setPricingEngine(ql.FdSimpleBSSwingEngine(process, steps, nodes))
    return option.NPV()


def race(name, count, apart, rights):
    days = apart * np.arange(1, count + 1)
    years, model = days / 365, black_scholes(SPOT, VOLATILITY, RATE, dividend_yield=YIELD)
    contract = swing(years.tolist(), (0, 1), (0, rights), "put", SPOT)
    forwards = {"times": years, "values": SPOT * np.exp((RATE - YIELD) * years)}
    curve = {"forwards": forwards, "reversion": 0.0, "volatility": VOLATILITY, "rate": RATE}
    truth = on_a_forward_curve(curve, Terms.of(contract), years, nodes=3001)
    result, ours = cpu(stopwise.price, {"model": model, "contract": contract})
    yield name, "Stopwise", f"{abs(result.price / truth - 1):.1e}", f"{ours:.1f}"
    for steps, nodes in GRIDS:
        value, theirs = cpu(quantlib, days, rights, steps, nodes)
        yield "", f"QuantLib, {steps} x {nodes}", f"{abs(value / truth - 1):.1e}", f"{theirs:.1f}"


def sizes():
    model = forward_curve([27, 26.5, 26, 26.5, 27.5, 29, 31.5, 34, 36, 36.5, 35, 31], 6, 0.8)
    for dates, (capacity, injection, withdrawal) in ((360, (60, 1, 2)), (3600, (60, 1, 2)), (360, (600, 10, 19))):
        contract = storage(times(1, dates).tolist(), capacity, injection, withdrawal)
        result, ours = cpu(stopwise.price, {"model": model, "contract": contract})
        yield dates, result.inventory.levels, f"{ours:.0f}", f"{1e3 * ours / dates / result.inventory.levels:.1f}"


def report():
    warm_up()
    rows = [row for name, terms in SWINGS.items() for row in race(name, *terms)]
    races = table(["Puts", "Engine", "Relative error", "Milliseconds"], rows)
    return races + "\n\n" + table(["A store's dates", "Levels", "Milliseconds", "µs for each date and level"], sizes())


if __name__ == "__main__":
    print(report())
