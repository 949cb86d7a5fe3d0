"""Swaptions and calibrations in QuantLib, on the terms of a euro trade. Nothing here uses the solver.

Periods are whole weeks. QuantLib projects a rate over the index's tenor, which a rolled period of months is not.
"""

import numpy as np
import QuantLib as ql

from tests.references import TODAY, flat, heston_model

ACT365, BOND_BASIS = ql.Actual365Fixed(), ql.Thirty360(ql.Thirty360.BondBasis)
RATE = {"times": [1, 2, 5, 10, 30], "values": [0.024, 0.025, 0.027, 0.03, 0.031]}
FORWARD_RATE = {"times": [1, 2, 5, 10, 30], "values": [0.026, 0.0275, 0.0295, 0.032, 0.0325]}


def curve(zeros):
    """Pillars are whole years of 365 days."""
    dates = [TODAY + 365 * years for years in (0, *zeros["times"])]
    bonds = [1.0, *np.exp(-np.multiply(zeros["times"], zeros["values"])).tolist()]
    return ql.YieldTermStructureHandle(ql.DiscountCurve(dates, bonds, ACT365))


def schedule(start, end, every):
    rolled = [ql.ModifiedFollowing] * 2
    return ql.Schedule(start, end, ql.Period(every), ql.WeekendsOnly(), *rolled, ql.DateGeneration.Forward, False)


def euribor():
    terms = ql.EURCurrency(), ql.WeekendsOnly(), ql.ModifiedFollowing, False, ql.Actual360(), curve(FORWARD_RATE)
    return ql.IborIndex("six months", ql.Period("26W"), 0, *terms)


def gsr(volatility, reversion):
    ql.Settings.instance().evaluationDate = TODAY
    steps = [ql.DateParser.parseISO(day) for day in volatility["times"][:-1]]
    quotes = [ql.makeQuoteHandle(value) for value in volatility["values"]]
    return ql.Gsr(curve(RATE), steps, quotes, [ql.makeQuoteHandle(reversion)], 30.0)


def bermudan(side, notionals, fixed_rate, spread, start, notice):
    """Annual 30/360 against half-yearly ACT/360. Returns the request's contract, and QuantLib's."""
    end = start + 364 * len(notionals)
    fixed, floating, count = schedule(start, end, "52W"), schedule(start, end, "26W"), len(notionals)
    days = [ql.TARGET().advance(day, -notice, ql.Days) for day in fixed][:-1]
    swap = ql.NonstandardSwap(
        ql.Swap.Payer if side == "payer" else ql.Swap.Receiver,
        *(notionals, np.repeat(notionals, 2).tolist(), fixed, [fixed_rate] * count, BOND_BASIS),
        *(floating, euribor(), [1.0] * 2 * count, [spread] * 2 * count, ql.Actual360()),
    )
    periods = {"start": start.ISO(), "end": end.ISO()}
    contract = {
        "type": "swaption",
        "side": side,
        "notional": notionals,
        "fixed_rate": fixed_rate,
        "schedule": periods | {"every": "52W"},
        "day_count": "30/360",
        "floating": {"schedule": periods | {"every": "26W"}, "day_count": "ACT/360", "spread": spread},
        "notice_days": notice,
        "notice_calendar": "TARGET",
        "exercise": {"style": "bermudan", "dates": [day.ISO() for day in days]},
    }
    return contract, ql.NonstandardSwaption(swap, ql.BermudanExercise(days))


def bermudan_value(option, volatility, reversion, points):
    option.setPricingEngine(ql.Gaussian1dNonstandardSwaptionEngine(gsr(volatility, reversion), points, 7.0))
    return option.NPV()


def co_terminals(volatilities, strike=None):
    """One swaption a year into a swap with one end. Returns the request's quotes, and QuantLib's helpers."""
    ql.Settings.instance().evaluationDate = TODAY
    end, quotes, helpers = TODAY + 364 * (len(volatilities) + 1), [], []
    for years, volatility in enumerate(volatilities, 1):
        expiry = TODAY + 364 * years
        helper = ql.SwaptionHelper(
            *(expiry, end, ql.makeQuoteHandle(volatility), euribor(), ql.Period("52W"), BOND_BASIS, ql.Actual360()),
            *(curve(RATE), ql.BlackCalibrationHelper.RelativePriceError, strike or ql.nullDouble(), 1.0, ql.Normal),
        )
        swap = helper.underlying()
        fixed, floating = ([day.ISO() for day in leg] for leg in (swap.fixedSchedule(), swap.floatingSchedule()))
        terms = {"schedule": fixed, "day_count": "30/360", "floating": {"schedule": floating}, "strike": strike}
        quotes.append({"expiry": expiry.ISO(), "normal_volatility": volatility, **terms})
        helpers.append(helper)
    return quotes, helpers


def hull_white_steps(quotes, helpers, reversion, points):
    model = gsr({"times": [quote["expiry"] for quote in quotes], "values": [0.01] * len(quotes)}, reversion)
    for helper in helpers:
        helper.setPricingEngine(ql.Gaussian1dSwaptionEngine(model, points, 7.0))
    model.calibrateVolatilitiesIterative(helpers, ql.LevenbergMarquardt(), ql.EndCriteria(1000, 10, 1e-8, 1e-8, 1e-8))
    return list(model.volatility())


def heston_surface(model, days, deviations):
    """Black volatilities, at strikes so many deviations of 20% a year from the spot."""
    engine = ql.AnalyticHestonEngine(heston_model(model), 1e-12, 100_000)
    strikes = (model["spot"] * np.exp(0.2 * np.outer(np.sqrt(np.divide(days, 365)), deviations))).tolist()

    def implied(day, strike):
        helper = _heston_helper(model, day, strike, 0.2, engine)
        return helper.impliedVolatility(helper.modelValue(), 1e-12, 500, 1e-3, 5)

    values = [[implied(day, strike) for strike in row] for day, row in zip(days, strikes, strict=True)]
    return {"times": [day / 365 for day in days], "strikes": strikes, "values": values}


def heston_parameters(market, surface):
    """By Levenberg-Marquardt on the errors in volatility. Returns them, and the root mean square error."""
    model = heston_model(market | {"v0": 0.04, "kappa": 2.0, "theta": 0.04, "vol_of_vol": 0.6, "rho": -0.5})
    engine = ql.AnalyticHestonEngine(model)
    helpers = [
        _heston_helper(market, round(365 * time), strike, value, engine)
        for time, strikes, values in zip(surface["times"], surface["strikes"], surface["values"], strict=True)
        for strike, value in zip(strikes, values, strict=True)
    ]
    model.calibrate(helpers, ql.LevenbergMarquardt(), ql.EndCriteria(500, 50, 1e-8, 1e-8, 1e-8))
    found = dict(zip(("theta", "kappa", "vol_of_vol", "rho", "v0"), model.params(), strict=True))
    return found, float(np.sqrt(np.mean([helper.calibrationError() ** 2 for helper in helpers])))


def _heston_helper(market, days, strike, volatility, engine):
    helper = ql.HestonModelHelper(
        *(ql.Period(days, ql.Days), ql.NullCalendar(), market["spot"], strike, ql.makeQuoteHandle(volatility)),
        *(flat(market["rate"]), flat(market.get("dividend_yield", 0.0)), ql.BlackCalibrationHelper.ImpliedVolError),
    )
    helper.setPricingEngine(engine)
    return helper
