"""Independent values of games, bonds and random exits. Nothing here uses the solver."""

from itertools import pairwise

import numpy as np
import QuantLib as ql
from scipy import fft
from scipy.interpolate import CubicSpline

from tests.references import TODAY, flat, process

_POINTS = 2**14


def _blurred(values, spacing, mean, variance):
    """E values(x + Z) on an even grid, for a normal Z. The values must level off at both ends."""
    waves = 2 * np.pi * fft.rfftfreq(len(values), spacing)
    return fft.irfft(fft.rfft(values) * np.exp(1j * waves * mean - waves**2 * variance / 2))


def _log_grid(spot, volatility, drift, years):
    spacing = 2 * (8 * volatility * np.sqrt(years) + abs(drift) * years) / _POINTS
    return spot * np.exp(spacing * np.arange(-_POINTS // 2, _POINTS // 2)), spacing


def game_put(spot, volatility, rate, dividend_yield, penalty, holder, issuer):
    """Kifer's (2000) put at 100, on each side's dates: the issuer may cancel it for its payoff and a penalty."""
    times, drift = sorted({0.0, *holder, *issuer}), rate - dividend_yield - volatility**2 / 2
    spots, spacing = _log_grid(spot, volatility, drift, times[-1])
    payoff, values = np.maximum(100 - spots, 0), np.zeros(_POINTS)
    for time, earlier in pairwise([*times[::-1], 0.0]):
        values = np.minimum(values, payoff + penalty) if time in issuer else values
        values = np.maximum(values, payoff) if time in holder else values
        years = time - earlier
        values = np.exp(-rate * years) * _blurred(values, spacing, drift * years, volatility**2 * years)
    return float(values[_POINTS // 2])


def _terms(bond, passed):
    """Each time from the last back, with its coupon, and the dirty prices and trigger of its call and put."""
    schedule = np.array(bond["schedule"]) - passed
    coupons = dict(zip(schedule[1:], 100 * bond["coupon_rate"] * np.diff(schedule), strict=True))

    def dirty(name):
        dated = ((time - passed, each) for each in bond.get(name, []) for time in each["dates"])
        since = lambda time: time - schedule[schedule <= time].max()  # noqa: E731
        return {t: (100 * (each["price"] + bond["coupon_rate"] * since(t)), each.get("trigger")) for t, each in dated}

    calls, puts = dirty("calls"), dirty("puts")
    times = sorted({0.0, *(time for time in (*coupons, *calls, *puts) if time > 0)}, reverse=True)
    return [(t, t - earlier, coupons.get(t, 0.0), calls.get(t), puts.get(t)) for t, earlier in pairwise(times)]


def callable_bond(model, bond, passed=0.0):
    """Under Hull-White on a flat curve, by induction under each date's forward measure, in x = r - f(0, t)."""
    speed, volatility = model["mean_reversion"], model["volatility"]

    def variance(years):
        return volatility**2 * -np.expm1(-2 * speed * years) / (2 * speed)

    x = np.linspace(-10, 10, _POINTS + 1)[:-1] * np.sqrt(variance(bond["schedule"][-1]))
    values = np.full(_POINTS, 100.0)
    for time, years, coupon, call, put in _terms(bond, passed):
        values = np.minimum(values, call[0]) if call else values
        values = coupon + (np.maximum(values, put[0]) if put else values)
        duration, so_far = -np.expm1(-speed * years) / speed, variance(time - years)
        means = np.exp(-speed * years) * (x + duration * so_far)
        zero = np.exp(-model["rate"] * years - duration * x - duration**2 * so_far / 2)
        values = zero * np.interp(means, x, _blurred(values, x[1] - x[0], 0.0, variance(years)))
    return float(values[_POINTS // 2])


def convertible(model, bond, passed=0.0):
    """With no dividends nobody converts unless forced, so only the dates matter. This follows the value less parity."""
    volatility, hazard = model["volatility"], bond["hazard_rate"]
    risky = model["rate"] + hazard
    drift = risky - volatility**2 / 2
    parity, spacing = _log_grid(model["spot"] * bond["conversion_ratio"], volatility, drift, bond["schedule"][-1])
    premium = 100 - parity
    for _, years, coupon, call, put in _terms(bond, passed):
        if call:  # the cell that holds a trigger is shared out
            share = np.clip(np.log(parity / (100 * call[1])) / spacing + 0.5, 0, 1) if call[1] else 1.0
            premium = share * np.maximum(np.minimum(premium, call[0] - parity), 0) + (1 - share) * premium
        premium = coupon + np.maximum(premium, np.maximum(put[0] - parity, 0) if put else 0)
        recovered = 100 * bond["recovery"] * hazard * -np.expm1(-risky * years) / risky
        premium = np.exp(-risky * years) * _blurred(premium, spacing, drift * years, volatility**2 * years) + recovered
    return float((premium + parity)[_POINTS // 2])


def trinomial(model, level, periods, intensity=0.0, final=None, cells=24):
    """Continuous exercise, on explicit trees with a node on `level`, extrapolated from so many cells a deviation.

    `periods` are from today on. Each is its years, and functions of the spot or None: the lower obstacle, the upper,
    and what an exit pays. The `final` payoff is by default the last lower obstacle.
    """
    volatility, killing = model["volatility"], model["rate"] + intensity
    carry, deviation = model["rate"] - model.get("dividend_yield", 0), volatility * sum(p[0] for p in periods) ** 0.5

    def value(cells):
        spacing, today = deviation / cells, np.log(model["spot"] / level)
        reach = int(cells * (6 + abs(today) / deviation))
        x = spacing * np.arange(-reach, reach + 1)
        values = (final or periods[-1][1])(spots := level * np.exp(x))
        for years, *parts in periods[::-1]:
            lower, upper, pay = (
                part(spots) if part else none for part, none in zip(parts, (-np.inf, np.inf, 0), strict=True)
            )
            steps = round(cells / 4) ** 2 * int(np.ceil(48 * volatility**2 * years / deviation**2))
            step, source = years / steps, intensity * pay * np.ones(len(x))
            spread, lean = volatility**2 * step / spacing**2 / 2, (carry - volatility**2 / 2) * step / spacing / 2
            weights = np.array([spread - lean, 1 - 2 * spread - killing * step, spread + lean])
            for _ in range(steps):
                values[1:-1] = np.correlate(values, weights) + step * source[1:-1]
                values = np.maximum(np.minimum(values, upper), lower)
        side = x * np.sign(today or 1) >= 0  # the value may kink on the level
        return float(CubicSpline(x[side], values[side])(today))

    return (4 * value(2 * cells) - value(cells)) / 3


def _schedule(days):
    return ql.Schedule([TODAY + int(day) for day in days], ql.NullCalendar(), ql.Unadjusted)


def _callability(bond):
    rights = ql.CallabilitySchedule()
    kinds = ((ql.Callability.Call, "calls"), (ql.Callability.Put, "puts"))
    dated = [(round(365 * t), kind, each) for kind, name in kinds for each in bond.get(name, []) for t in each["dates"]]
    for day, kind, each in sorted(dated, key=lambda right: right[:2]):
        rights.append(ql.Callability(ql.BondPrice(100 * each["price"], ql.BondPrice.Clean), kind, TODAY + day))
    return rights


def quantlib_callable_bond(model, bond, steps):
    """QuantLib's trinomial tree. Times must be whole days of a 365-day year."""
    schedule, days = _schedule(np.round(365 * np.array(bond["schedule"]))), ql.Actual365Fixed()
    theirs = ql.CallableFixedRateBond(
        0, 100, schedule, [bond["coupon_rate"]], days, ql.Unadjusted, 100, TODAY, _callability(bond)
    )
    short_rate = ql.HullWhite(flat(model["rate"]), model["mean_reversion"], model["volatility"])
    theirs.setPricingEngine(ql.TreeCallableFixedRateBondEngine(short_rate, steps))
    return theirs.NPV()


def quantlib_convertible(model, bond, steps, tree="crr"):
    """QuantLib's binomial tree. It treats default, and a coupon on the day of conversion, in other ways."""
    days, market = np.round(365 * np.array(bond["schedule"])), (model[name] for name in ("spot", "volatility", "rate"))
    terms = TODAY, 0, [bond["coupon_rate"]], ql.Actual365Fixed(), _schedule(days), 100
    exercise = ql.AmericanExercise(TODAY, TODAY + int(days[-1]))
    theirs = ql.ConvertibleFixedCouponBond(exercise, bond["conversion_ratio"], _callability(bond), *terms)
    no_spread = ql.QuoteHandle(ql.SimpleQuote(0))
    theirs.setPricingEngine(
        ql.BinomialConvertibleEngine(process(*market, model.get("dividend_yield", 0)), tree, steps, no_spread)
    )
    return theirs.NPV()
