"""Independent answers: closed forms, fine-grid induction and QuantLib. Nothing here uses the solver."""

from itertools import pairwise

import numpy as np
import QuantLib as ql
from scipy import fft
from scipy.stats import norm

TODAY = ql.Date(4, 1, 2027)


def black_scholes(right, spot, strike, volatility, rate, years, dividend_yield=0.0):
    sign, forward = (1 if right == "call" else -1), spot * np.exp((rate - dividend_yield) * years)
    deviation = volatility * np.sqrt(years)
    high = np.log(forward / strike) / deviation + deviation / 2
    low = high - deviation
    return sign * np.exp(-rate * years) * (forward * norm.cdf(sign * high) - strike * norm.cdf(sign * low))


def put(strike):
    return lambda spots: np.maximum(strike - spots, 0)


def continuations(payoff, spot, volatility, rate, times, dividend_yield=0.0, jumps=(0, 0, 0), points=2**14):
    """Backward induction on a grid in ln S, by Fourier transform, for a bounded payoff under Merton's model.

    Yields each earlier time, from the last but one back to 0, with the spots and the value of holding on there.
    """
    intensity, jump_mean, jump_volatility = jumps
    drift = rate - dividend_yield - volatility**2 / 2 - intensity * np.expm1(jump_mean + jump_volatility**2 / 2)
    deviation = np.sqrt((volatility**2 + intensity * (jump_mean**2 + jump_volatility**2)) * times[-1])
    reach = 8 * deviation + abs(drift) * times[-1] + 6 * (abs(jump_mean) + jump_volatility)
    spots = spot * np.exp(np.arange(-points // 2, points // 2) * (2 * reach / points))
    waves = 2 * np.pi * fft.rfftfreq(points, 2 * reach / points)
    jump = np.exp(1j * waves * jump_mean - (waves * jump_volatility) ** 2 / 2) - 1
    exponent = 1j * waves * drift - (waves * volatility) ** 2 / 2 + intensity * jump - rate
    exercise = values = payoff(spots)
    for end, start in pairwise([*times[::-1], 0]):
        held = fft.irfft(fft.rfft(values) * np.exp(exponent * (end - start)))
        yield start, spots, held
        values = np.maximum(exercise, held)


def induction(payoff, spot, volatility, rate, times, dividend_yield=0.0, **options):
    *_, (_, spots, held) = continuations(payoff, spot, volatility, rate, list(times), dividend_yield, **options)
    return float(held[len(spots) // 2])


def bermudan(right, spot, strike, volatility, rate, times, dividend_yield=0.0, **options):
    """A call is the put with spot and strike, and rate and yield, exchanged (McDonald and Schroder)."""
    if right == "call":
        spot, strike, rate, dividend_yield = strike, spot, dividend_yield, rate
    return induction(put(strike), spot, volatility, rate, times, dividend_yield, **options)


def flat(rate):
    ql.Settings.instance().evaluationDate = TODAY
    return ql.YieldTermStructureHandle(ql.FlatForward(TODAY, rate, ql.Actual365Fixed()))


def process(spot, volatility, rate, dividend_yield=0.0):
    surface = ql.BlackVolTermStructureHandle(
        ql.BlackConstantVol(TODAY, ql.NullCalendar(), volatility, ql.Actual365Fixed())
    )
    return ql.BlackScholesMertonProcess(ql.QuoteHandle(ql.SimpleQuote(spot)), flat(dividend_yield), flat(rate), surface)


def vanilla_payoff(right, strike):
    return ql.PlainVanillaPayoff(ql.Option.Call if right == "call" else ql.Option.Put, strike)


def value(right, strike, exercise, engine):
    option = ql.VanillaOption(vanilla_payoff(right, strike), exercise)
    option.setPricingEngine(engine)
    return option.NPV()


def american(right, spot, strike, volatility, rate, days, dividend_yield=0.0, nodes=30):
    """QuantLib's integral-equation engine; or, where there are two boundaries, finite differences, extrapolated.

    With 30 `nodes` on the boundary, the scheme is QuantLib's own for high precision.
    """
    market, exercise = process(spot, volatility, rate, dividend_yield), ql.AmericanExercise(TODAY, TODAY + days)
    earned, forgone = (rate, dividend_yield) if right == "put" else (dividend_yield, rate)
    if forgone < earned < 0:
        coarse, fine = (
            value(right, strike, exercise, ql.FdBlackScholesVanillaEngine(market, n, 2 * n, 2)) for n in (1500, 3000)
        )
        return 2 * fine - coarse
    scheme = ql.QdFpTanhSinhIterationScheme(nodes // 3, nodes, 1e-10)
    return value(right, strike, exercise, ql.QdFpAmericanEngine(market, scheme))


def heston_model(model):
    spot = ql.QuoteHandle(ql.SimpleQuote(model["spot"]))
    parameters = (model[name] for name in ("v0", "kappa", "theta", "vol_of_vol", "rho"))
    return ql.HestonModel(
        ql.HestonProcess(flat(model["rate"]), flat(model.get("dividend_yield", 0.0)), spot, *parameters)
    )


def heston_european(right, strike, days, model):
    return value(
        right, strike, ql.EuropeanExercise(TODAY + days), ql.AnalyticHestonEngine(heston_model(model), 1e-10, 100_000)
    )


def heston_bermudan(right, strike, days, model, grid=(200, 300, 100)):
    """Finite differences, less their own error on the European."""
    engine = ql.FdHestonVanillaEngine(heston_model(model), *grid)
    early = value(right, strike, ql.BermudanExercise([TODAY + day for day in days]), engine)
    return (
        early
        - value(right, strike, ql.EuropeanExercise(TODAY + days[-1]), engine)
        + heston_european(right, strike, days[-1], model)
    )


def perpetual_put(spot, strike, volatility, rate, every, dividend_yield=0.0):
    """Induction over a horizon so long that what lies beyond is worth under 1e-7 of the strike."""
    times = every * np.arange(1, int(16 / (rate * every)))
    held = induction(put(strike), spot, volatility, rate, times, dividend_yield, points=2**15)
    return max(held, strike - spot)


def geometric_mean(spots, volatilities, yields, correlation):
    """The spot, volatility and yield of the geometric mean, which is itself a geometric Brownian motion."""
    volatilities, count = np.asarray(volatilities), len(spots)
    variance = volatilities @ np.where(np.eye(count), 1, correlation) @ volatilities / count**2
    return np.exp(np.log(spots).mean()), np.sqrt(variance), np.mean(yields + volatilities**2 / 2) - variance / 2
