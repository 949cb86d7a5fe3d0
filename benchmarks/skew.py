"""Local volatility beside QuantLib, from the quotes to a price, in this process and in CPU time.

python -m benchmarks.skew
"""

import numpy as np
import QuantLib as ql

import stopwise
from benchmarks.harness import cpu, table
from stopwise.market.surface_calibration import calibrated_periods, forward_equation
from stopwise.pricing import warm_up
from tests import references, surfaces
from tests.references import TODAY
from tests.solver.deals import european, on, vanilla

DAYS, STRIKES = np.array([91, 182, 365, 730, 1095]), [50, 60, 70, 80, 90, 95, 100, 105, 110, 120, 140, 160]
RATE = 0.04
GRIDS = (50, 200)
"""QuantLib's time steps and nodes."""


def from_quotes(function, *arguments):
    """The result and its milliseconds, with nothing calibrated beforehand."""

    def afresh():
        calibrated_periods.cache_clear()
        forward_equation.cache_clear()
        return function(*arguments)

    return cpu(afresh)


def market(values, dividend_yield):
    surface = {"times": (DAYS / 365).tolist(), "strikes": STRIKES, "values": values}
    return {
        "type": "local_volatility",
        "spot": 100,
        "rate": RATE,
        "dividend_yield": dividend_yield,
        "volatility": surface,
    }


def dupire(model, curves):
    """Dupire's formula on bicubic total variances. Where it fails, QuantLib takes a given volatility."""
    quotes = ql.Matrix(np.transpose(model["volatility"]["values"]).tolist())
    dates = [TODAY + int(day) for day in DAYS]
    black = ql.BlackVarianceSurface(TODAY, ql.NullCalendar(), dates, STRIKES, quotes, ql.Actual365Fixed())
    black.setInterpolation("bicubic")
    black.enableExtrapolation()
    return ql.GeneralizedBlackScholesProcess(*curves, ql.BlackVolTermStructureHandle(black))


def andreasen_huge(model, curves):
    quotes = ql.CalibrationSet()
    for day, row in zip(DAYS.tolist(), model["volatility"]["values"], strict=True):
        for strike, value in zip(STRIKES, row, strict=True):
            payoff = references.vanilla_payoff("call" if strike > 100 else "put", strike)
            quotes.push_back((ql.VanillaOption(payoff, ql.EuropeanExercise(TODAY + day)), ql.SimpleQuote(value)))
    fitted = ql.AndreasenHugeVolatilityInterpl(quotes, curves[0], curves[2], curves[1])
    black, local = ql.AndreasenHugeVolatilityAdapter(fitted), ql.AndreasenHugeLocalVolAdapter(fitted)
    local.enableExtrapolation()
    handles = ql.BlackVolTermStructureHandle(black), ql.LocalVolTermStructureHandle(local)
    return ql.GeneralizedBlackScholesProcess(*curves, *handles)


def their_price(calibrated, model, strike, days, size):
    curves = ql.QuoteHandle(ql.SimpleQuote(100)), references.flat(model["dividend_yield"]), references.flat(RATE)
    engine = ql.FdBlackScholesVanillaEngine(
        calibrated(model, curves), size, size, 0, ql.FdmSchemeDesc.Douglas(), True, 0.3
    )
    dates = [TODAY + day for day in days]
    return references.value(
        "put", strike, ql.BermudanExercise(dates) if dates[1:] else ql.EuropeanExercise(*dates), engine
    )


def race(name, model, strike, days, truth):
    exercise = on(*np.divide(days, 365)) if days[1:] else european(days[0] / 365)
    request = {"model": model, "contract": vanilla("put", strike, exercise)}
    result, ours = from_quotes(stopwise.price, request)
    yield name, f"Stopwise, `{result.solver.method}`", f"{abs(result.price - truth):.1e}", f"{ours:.0f}"
    for calibrated, label in ((dupire, "Dupire's formula"), (andreasen_huge, "Andreasen and Huge")):
        for size in GRIDS:
            value, theirs = from_quotes(their_price, calibrated, model, strike, days, size)
            yield "", f"QuantLib, {label}, {size} steps and nodes", f"{abs(value - truth):.1e}", f"{theirs:.0f}"


def report():
    warm_up()
    years, displaced = DAYS / 365, surfaces.Displaced(rate=RATE)
    steep = market(surfaces.ssvi_surface(years, STRIKES, 100 * np.exp(RATE * years))["values"], 0.0)
    gentle = market([[displaced.implied(strike, time) for strike in STRIKES] for time in years], RATE)
    quoted, days = steep["volatility"]["values"][3][2], list(range(73, 731, 73))
    _, calibration = from_quotes(stopwise.check, {"model": steep, "contract": vanilla()})
    rows = [
        ("Calibration alone, to 12 strikes by 5 expiries", "Stopwise", "", f"{calibration:.0f}"),
        *race(
            "European at a quote of a steep skew",
            steep,
            70,
            [730],
            references.black_scholes("put", 100, 70, quoted, RATE, 2),
        ),
        *race(
            "Bermudan on a displaced lognormal", gentle, 90, days, displaced.bermudan("put", 90, np.divide(days, 365))
        ),
    ]
    return table(["Contract", "Engine", "Error", "Milliseconds, with calibration"], rows)


if __name__ == "__main__":
    print(report())
