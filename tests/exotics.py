"""Independent answers for contracts beyond calls and puts. Nothing here uses the solver."""

import numpy as np
from scipy import fft
from scipy.interpolate import CubicSpline
from scipy.signal import fftconvolve
from scipy.special import exprel, log_ndtr, ndtr, roots_hermitenorm
from scipy.stats import norm

from tests.references import black_scholes


def gauss_hermite(count):
    """Nodes and weights for the mean of a function of one standard normal."""
    nodes, weights = roots_hermitenorm(count)
    return nodes, weights / weights.sum()


def log_induction(on_date, spot, variances, rate, times, dividend_yield=0.0, points=2**14):
    """Backward induction in ln S for bounded values, where `variances` are the total variances to `times`.

    `on_date(spots, continuation)` gives the values on each of the times. Returns today's continuation value.
    """
    reach = 8 * np.sqrt(variances[-1]) + abs(rate - dividend_yield) * times[-1] + variances[-1] / 2
    spacing = 2 * reach / points
    spots, waves = (
        spot * np.exp(np.arange(-points // 2, points // 2) * spacing),
        2 * np.pi * fft.rfftfreq(points, spacing),
    )
    values = np.zeros(points)
    for years, variance in zip(np.diff(times, prepend=0)[::-1], np.diff(variances, prepend=0)[::-1], strict=True):
        drift = (rate - dividend_yield) * years - variance / 2
        exponent = 1j * waves * drift - waves**2 * variance / 2 - rate * years
        values = fft.irfft(fft.rfft(on_date(spots, values)) * np.exp(exponent))
    return float(values[points // 2])


def knock_out(right, spot, strike, barrier, volatility, rate, times, dividend_yield=0.0):
    """A Bermudan up-and-out call or down-and-out put, whose barrier is watched on its exercise dates."""
    sign = 1 if right == "call" else -1

    def on_date(spots, continuation):
        alive = np.clip(sign * np.log(barrier / spots) / np.log(spots[1] / spots[0]) + 0.5, 0, 1)  # each cell's share
        return alive * np.maximum(np.clip(sign * (spots - strike), 0, 2 * abs(barrier - strike)), continuation)

    return log_induction(on_date, spot, volatility**2 * times, rate, times, dividend_yield, points=2**16)


def put_on_variance_curve(spot, strike, pillars, variances, rate, times):
    """A Bermudan put, with total variance linear in time between the pillars."""
    totals = np.interp(times, [0, *pillars], [0, *variances])
    return log_induction(
        lambda spots, later: np.maximum(strike - spots, later.clip(0)), spot, totals, rate, times, 0, 2**13
    )


def american_put_on_variance_curve(spot, strike, pillars, variances, rate, steps=256):
    """Extrapolated from two Bermudans, each with equal steps between one pillar and the next."""
    spans = list(zip([0, *pillars], pillars, strict=False))
    coarse, fine = (
        put_on_variance_curve(
            spot, strike, pillars, variances, rate, np.concatenate([np.linspace(*span, n + 1)[1:] for span in spans])
        )
        for n in (steps, 2 * steps)
    )
    return max(2 * fine - coarse, strike - spot)


def one_touch(spot, barrier, volatility, rate, years, dividend_yield=0.0, way=None):
    """1 paid on first touching the barrier (Rubinstein and Reiner, 1991). The rate must not be negative.

    Given the `way` to the barrier, ±1, the formula goes on smoothly past it, so that it can be differenced near it.
    """
    way = way or np.sign(barrier - spot)
    distance, deviation = way * np.log(barrier / spot), volatility * np.sqrt(years)
    drift = way * (rate - dividend_yield - volatility**2 / 2) / volatility**2
    root = np.sqrt(drift**2 + 2 * rate / volatility**2)
    return sum(
        np.exp(distance * (drift + side * root) + log_ndtr(-distance / deviation - side * root * deviation))
        for side in (1, -1)
    )


def chance_all_between(low, high, spots, volatilities, rate, years, correlation):
    """That every asset ends between `low` and `high` [level]. Given their common factor, they are independent."""
    common, weights = gauss_hermite(200 if correlation else 1)
    deviations = (np.asarray(volatilities) * np.sqrt(years))[:, None, None]
    centres = np.log(spots)[:, None, None] + rate * years - deviations**2 / 2
    centres = centres + deviations * np.sqrt(correlation) * common
    with np.errstate(divide="ignore"):
        below, above = (
            (side * (np.log(np.atleast_1d(level))[:, None] - centres)) / (deviations * np.sqrt(1 - correlation))
            for side, level in ((1, low), (-1, high))
        )
        logarithm = np.log1p(-np.minimum(ndtr(below) + ndtr(above), 1)).sum(0)
    return np.exp(logarithm) @ weights, -np.expm1(logarithm) @ weights


def max_call(spots, strike, volatilities, rate, years, correlation):
    """European, with no dividends: the discounted integral of P(max > level) over levels above the strike."""
    deviation, (nodes, weights) = max(volatilities) * np.sqrt(years), np.polynomial.legendre.leggauss(200)
    length = max(np.log(max(spots) / strike) + rate * years, 0) + deviation * (9 + deviation)
    levels = strike * np.exp(length * (nodes + 1) / 2)
    _, beyond = chance_all_between(0.0, levels, spots, volatilities, rate, years, correlation)
    return float(np.exp(-rate * years) * length / 2 * weights @ (levels * beyond))


def asian_call(spot, strike, volatility, rate, times, dividend_yield=0.0):
    """European, on the arithmetic mean of two or more fixings, paid on the last.

    With R the next return, u(y) = E (Σ later spots / spot - y)₊ satisfies u(y) = E R u_next(y / R - 1).
    """
    normals, weights = gauss_hermite(96)
    steps, count = np.diff(times, prepend=0), len(times)
    levels = np.exp(np.linspace(-8, np.log(count) + 8 * volatility * np.sqrt(times[-1]), 4000))
    mean = np.exp((rate - dividend_yield) * steps[-1])
    values = black_scholes("call", mean, levels, volatility, 0, steps[-1])
    for years in steps[-2::-1]:
        returns = np.exp((rate - dividend_yield - volatility**2 / 2) * years + volatility * np.sqrt(years) * normals)
        left = levels[:, None] / returns - 1
        spline = CubicSpline(np.log(levels), values)(np.log(left.clip(levels[0], levels[-1])))
        values = np.where(left < levels[0], mean - left, spline) @ (returns * weights)
        mean = (1 + mean) * np.exp((rate - dividend_yield) * years)
    return float(np.exp(-rate * times[-1]) * spot / count * CubicSpline(levels, values)(count * strike / spot))


def bermudan_swaption(
    side, fixed_rate, schedule, exercisable, reversion, volatility, rate, points=2**13, notionals=1.0, basis=0.0
):
    """Exercisable on the first so many period starts, under Hull-White on flat curves, `basis` apart.

    In Hagan's form the state z has no drift and variance ζ(t), and a deflated bond is P(0, T) exp(-H z - H² ζ / 2).
    """
    schedule, sign = np.asarray(schedule, float), 1 if side == "payer" else -1
    durations = schedule * exprel(-reversion * schedule)
    durations -= (durations[0] + durations[-1]) / 2  # any shift is a change of numeraire; this one keeps values small
    steps = volatility if isinstance(volatility, dict) else {"times": [1], "values": [volatility]}
    ends = np.minimum([0, *steps["times"][:-1], np.inf], schedule[:, None])
    variances = np.diff(ends * exprel(2 * reversion * ends)) @ np.square(steps["values"])
    accruals = np.diff(schedule)
    lent, repaid = notionals * np.exp(basis * accruals), notionals * (1 + fixed_rate * accruals)
    deviation = np.sqrt(variances[exercisable - 1])
    states = np.linspace(-1, 1, points + 1) * deviation * (8 + deviation * durations[-1])
    values = np.zeros(points + 1)
    for date in reversed(range(exercisable)):
        later = durations[date:, None]
        bonds = np.exp(-rate * schedule[date:, None] - later * states - later**2 * variances[date] / 2)
        swap = lent[date:] @ bonds[:-1] - repaid[date:] @ bonds[1:]
        kernel = norm.pdf(states / np.sqrt(variances[date] - (variances[date - 1] if date else 0)))
        values = fftconvolve(np.maximum(sign * swap, values), kernel / kernel.sum(), "same")
    return float(values[points // 2])


def mean_reverting_caps(spot, strike, mean, reversion, volatility, rate, times):
    """A strip of calls on an Ornstein-Uhlenbeck price, each by Bachelier's formula."""
    deviations = volatility * np.sqrt(times * exprel(-2 * reversion * times))
    depths = (mean + (spot - mean) * np.exp(-reversion * times) - strike) / deviations
    return float(np.exp(-rate * times) @ (deviations * (depths * ndtr(depths) + norm.pdf(depths))))


def american_with_no_volatility(right, spot, strike, rate, years, dividend_yield=0.0):
    sign, times = (1 if right == "call" else -1), np.linspace(0, years, 200_001)
    return max(float(np.max(sign * (spot * np.exp(-dividend_yield * times) - strike * np.exp(-rate * times)))), 0.0)


def capped_exchange(model, cap, years):
    """The American option to min(S[0], cap S[1]) - S[1], where S[0] pays nothing and the yield of S[1] is not negative.

    In units of S[1] it is a capped call on an asset with no yield, so it is exercised on first touching the cap.
    """
    (first, second), (one, other) = model["spot"][:2], model["volatility"][:2]
    volatility, rate = np.sqrt(one**2 + other**2 - 2 * model["correlation"] * one * other), model["dividend_yield"][1]
    ratio, deviation, drift = first / second, volatility * np.sqrt(years), rate - volatility**2 / 2

    def between(spot):
        """Of the call's payoff below the cap."""
        ends = (np.log([1, cap]) - np.log(spot) - drift * years) / deviation
        return spot * np.diff(ndtr(ends - deviation))[0] - np.exp(-rate * years) * np.diff(ndtr(ends))[0]

    untouched = between(ratio) - (cap / ratio) ** (2 * drift / volatility**2) * between(cap**2 / ratio)
    return second * (untouched + (cap - 1) * one_touch(ratio, cap, volatility, rate, years, way=1))
