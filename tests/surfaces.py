"""Implied surfaces whose models are known. Nothing here uses the solver."""

from dataclasses import dataclass

import numpy as np
import QuantLib as ql

from tests import references


def implied_volatility(right, forward, strike, years, undiscounted):
    kind = ql.Option.Call if right == "call" else ql.Option.Put
    deviation = ql.blackFormulaImpliedStdDev(kind, strike, forward, undiscounted, 1.0, 0.0, 0.3, 1e-13, 500)
    return deviation / np.sqrt(years)


def ssvi(log_moneyness, years, volatility=0.24, rho=-0.7, eta=1.1, gamma=0.45):
    """Gatheral and Jacquier's (2014) surface, which has no arbitrage if eta (1 + |rho|) <= 2 and gamma <= 1/2."""
    theta = volatility**2 * years
    slope = eta / (theta**gamma * (1 + theta) ** (1 - gamma)) * log_moneyness
    return np.sqrt(theta / 2 * (1 + rho * slope + np.sqrt((slope + rho) ** 2 + 1 - rho**2)) / years)


def ssvi_surface(times, strikes, forwards, decimals=4, **shape):
    times, forwards = np.reshape(times, (-1, 1)), np.reshape(forwards, (-1, 1))
    values = ssvi(np.log(np.asarray(strikes) / forwards), times, **shape).round(decimals)
    return {"times": times.ravel().tolist(), "strikes": np.asarray(strikes).tolist(), "values": values.tolist()}


@dataclass(frozen=True)
class Displaced:
    """S + shift is lognormal with this volatility, and the yield equals the rate. Today S is 100."""

    shift: float = 100.0
    volatility: float = 0.13
    rate: float = 0.04

    def model(self, times=(0.1, 0.25, 0.5, 1, 2), **more):
        deviation = self.volatility * (1 + self.shift / 100)
        strikes = [100 * np.exp(np.linspace(-3, 2.5, 16) * deviation * np.sqrt(time)) for time in times]
        strikes = [row[row + self.shift > 0.3 * (100 + self.shift)].tolist() for row in strikes]
        values = [[self.implied(strike, time) for strike in row] for time, row in zip(times, strikes, strict=True)]
        surface = {"times": list(times), "strikes": strikes, "values": values}
        market = {"spot": 100, "volatility": surface, "rate": self.rate, "dividend_yield": self.rate}
        return {"type": "local_volatility", **market, **more}

    def implied(self, strike, years):
        right = "call" if strike > 100 else "put"
        price = references.black_scholes(right, 100 + self.shift, strike + self.shift, self.volatility, 0, years)
        return implied_volatility(right, 100, strike, years, price)

    def bermudan(self, right, strike, times, spot=100):
        market = self.volatility, self.rate, times, self.rate
        return references.bermudan(right, spot + self.shift, strike + self.shift, *market)


def quantlib_engine(model, local_volatility, days, time_steps, nodes):
    """QuantLib's grid under a local volatility that is a function of the time and the spot, tabulated daily."""
    strikes, times = model["spot"] * np.exp(np.linspace(-3, 2, 600)), np.arange(1, days + 1) / 365
    matrix = ql.Matrix(np.transpose([local_volatility(time - 0.5 / 365, strikes) for time in times]).tolist())
    local = ql.FixedLocalVolSurface(references.TODAY, times.tolist(), strikes.tolist(), matrix, ql.Actual365Fixed())
    local.enableExtrapolation()
    flat = references.process(model["spot"], 0.4, model["rate"], model.get("dividend_yield", 0.0))  # sizes the mesh
    curves = flat.dividendYield(), flat.riskFreeRate(), flat.blackVolatility()
    market = ql.GeneralizedBlackScholesProcess(flat.stateVariable(), *curves, ql.LocalVolTermStructureHandle(local))
    return ql.FdBlackScholesVanillaEngine(market, time_steps, nodes, 0, ql.FdmSchemeDesc.Douglas(), True)
