"""Plain calls and puts beside QuantLib: `python -m benchmarks.vanillas [options for each family]`."""

import sys

import numpy as np
import QuantLib as ql

import stopwise
from benchmarks.harness import cpu, table
from tests import references
from tests.references import TODAY
from tests.solver.deals import american, black_scholes, price, script, vanilla

RNG = np.random.default_rng(0)
EX_DAYS = range(40, 730, 91)


def log_uniform(low, high):
    return float(np.exp(RNG.uniform(np.log(low), np.log(high))))


def speed(count):
    """Each option's time and largest error, in a chain with a yield and in one with cash dividends."""
    rights, strikes = RNG.choice(["call", "put"], count).tolist(), 100 * np.exp(RNG.normal(0, 0.12, count))
    days, volatilities = 7 * RNG.integers(1, 104, count), RNG.uniform(0.15, 0.5, count)
    quote = ql.SimpleQuote(0.2)

    def market(dividend_yield):
        surface = ql.BlackConstantVol(TODAY, ql.NullCalendar(), ql.QuoteHandle(quote), ql.Actual365Fixed())
        curves = references.flat(dividend_yield), references.flat(0.04), ql.BlackVolTermStructureHandle(surface)
        return ql.BlackScholesMertonProcess(ql.QuoteHandle(ql.SimpleQuote(100)), *curves)

    def theirs(engine, first):
        values = []
        for right, strike, day, volatility in zip(rights[:first], strikes, days.tolist(), volatilities, strict=False):
            quote.setValue(volatility)
            values.append(references.value(right, strike, ql.AmericanExercise(TODAY, TODAY + day), engine(day)))
        return np.array(values)

    def qdfp(scheme):
        engine = ql.QdFpAmericanEngine(market(0.02), scheme)
        return lambda _: engine

    def grid(day):
        dates = [TODAY + each for each in EX_DAYS if each < day]
        return ql.FdBlackScholesVanillaEngine(market(0.0), ql.DividendVector(dates, [0.8] * len(dates)), 400, 280)

    cash = [{"time": day / 365, "amount": 0.8} for day in EX_DAYS]
    for name, more, tolerance, engine, first in [
        (
            "A yield; QdFp's fast scheme",
            {"dividend_yield": 0.02},
            0.002,
            qdfp(ql.QdFpAmericanEngine.fastScheme()),
            count,
        ),
        ("Cash dividends; a grid of 400 by 280", {"dividends": cash}, 0.005, grid, 30),
    ]:
        options = {"right": rights, "strike": strikes, "expiry": days / 365}

        def ours(tolerance=tolerance, outputs=(), model=black_scholes(rate=0.04, **more), options=options, **columns):  # noqa: B008
            request = {"model": model, "options": options | columns, "outputs": list(outputs)}
            return cpu(lambda: stopwise.price_chain(request | {"solver": {"tolerance": tolerance}}))

        truth = np.array(ours(tolerance / 20, volatility=volatilities)[0].price)
        found, our_time = ours(volatility=volatilities)
        others = ours(outputs=["greeks"], volatility=volatilities)[1], ours(price=truth)[1]
        values, their_time = cpu(lambda engine=engine, first=first: theirs(engine, first))
        errors = np.abs(found.price - truth).max(), np.abs(values - truth[:first]).max()
        times = *(each / count for each in (our_time, *others)), their_time / first
        yield name, *(f"{1e3 * each:,.1f}" for each in times), *(f"{error:.1e}" for error in errors)


def flat_case():
    """Volatilities to 1,000%, a day to a century, and negative rates, against QdFp's high-precision scheme.

    Beside and beyond the boundary of a long option, that scheme is itself out by up to 1e-4. Where even a perpetual
    option would be exercised, the payoff stands in for it.
    """
    while True:
        right, days, volatility = str(RNG.choice(["call", "put"])), int(log_uniform(1, 36_500)), log_uniform(0.005, 10)
        rate, dividend_yield = (RNG.choice([0, log_uniform(1e-5, 0.5), RNG.uniform(-0.05, 0.15)]) for _ in range(2))
        earned, forgone = (rate, dividend_yield) if right == "put" else (dividend_yield, rate)
        deviation = volatility * np.sqrt(days / 365)
        if not forgone < earned < 0 and deviation**2 < 300:
            break
    spot = 100 * np.exp(1.5 * min(deviation, 1) * RNG.normal())
    model = black_scholes(spot, volatility, rate, dividend_yield=dividend_yield)
    try:
        truth = references.american(right, spot, 100, volatility, rate, days, dividend_yield)
    except RuntimeError:  # its quadrature gives up on a few
        return flat_case()
    power = -min(np.roots([volatility**2 / 2, earned - forgone - volatility**2 / 2, -earned]).real)
    if earned >= 0 and power > 0 and (spot / 100) ** (1 if right == "put" else -1) <= power / (1 + power):
        truth = abs(spot - 100)
    return model, vanilla(right, 100, american(days / 365)), "boundary", truth, 1e-9 * max(spot, 100)


def dividend_case():
    """Against the general grid, which a payoff with a third argument is left to."""
    right, years, volatility = str(RNG.choice(["call", "put"])), log_uniform(0.005, 8), log_uniform(0.04, 1.2)
    size = {"amount": log_uniform(0.05, 5)} if RNG.random() < 0.75 else {"fraction": log_uniform(0.001, 0.05)}
    dividends = [{"time": time, **size} for time in np.arange(RNG.uniform(0, min(years, 0.25)), years, 0.25)]
    spot = 100 * np.exp(1.2 * min(volatility * np.sqrt(years), 0.5) * RNG.normal())
    model = black_scholes(spot, volatility, RNG.uniform(-0.02, 0.12), dividends=dividends)
    model["dividend_yield"] = RNG.choice([0, RNG.uniform(-0.03, 0.08)])
    payoff = "max(S - 100, 0, 0)" if right == "call" else "max(100 - S, 0, 0)"
    truth = price(model, script(payoff, american(years)), method="grid", tolerance=1e-4)
    return model, vanilla(right, 100, american(years)), "grid", truth.price, truth.interval.half_width


def coverage(count):
    for name, draw in (("Flat inputs, by `boundary`", flat_case), ("Dividends, by the batched grid", dividend_case)):
        cases = [draw() for _ in range(count)]
        for tolerance in (0.01, 0.001):
            missed = converged = 0
            for model, contract, method, truth, error in cases:
                try:
                    result = price(model, contract, method=method, tolerance=tolerance)
                except stopwise.InvalidRequest:  # it found no interval, so `auto` would hand over
                    continue
                missed += not result.interval.low - error <= truth <= result.interval.high + error
                converged += result.converged
            yield name, tolerance, count, missed, converged


def report():
    times = ["Price, µs", "With Greeks", "Implied", "QuantLib's price"]
    return table(["Chain; QuantLib's engine", *times, "Largest error", "QuantLib's"], speed(2000))


if __name__ == "__main__":
    print(report(), end="\n\n")
    print(table(["Options", "Tolerance", "Count", "Missed", "Converged"], coverage(int([*sys.argv, 1000][1]))))
