"""Option chains whose forwards and prices are known, quoted as an exchange would. Nothing here uses the solver."""

from dataclasses import dataclass, field

import numpy as np
import QuantLib as ql

from tests import references, surfaces

LISTED_DAYS = (1, 2, 3, 4, 7, 8, 9, 10, 11, 18, 25, 32, 39, 46, 55, 74, 86, 102, 116, 137, 165, 177, 228, 256, 269, 347,
               361, 382, 529, 711)  # fmt: skip
"""As for a busy index fund: days, then weeks, months and years."""


@dataclass(frozen=True)
class Market:
    spot: float = 100.0
    rate: float = 0.04
    borrow: float = 0.02
    dividends: dict[int, float] = field(default_factory=dict)
    """Cash, by day."""
    earnings: dict[int, float] = field(default_factory=dict)
    """The deviation of the move, by day."""
    shape: dict[str, float] = field(default_factory=dict)
    """Of `surfaces.ssvi`."""

    def model(self):
        """What a desk knows: all but the borrow cost and the volatilities."""
        dividends = [{"time": day / 365, "amount": amount} for day, amount in self.dividends.items()]
        return {"type": "black_scholes", "spot": self.spot, "rate": self.rate, "dividends": dividends}

    def forward(self, day):
        carry = (self.rate - self.borrow) / 365
        paid = sum(amount * np.exp(carry * (day - ex)) for ex, amount in self.dividends.items() if ex <= day)
        return self.spot * np.exp(carry * day) - paid

    def volatility(self, strike, day):
        """An earnings day runs the surface's clock ahead, which adds no arbitrage."""
        moves = sum(move**2 for when, move in self.earnings.items() if when <= day)
        clock = day / 365 + moves / self.shape.get("volatility", 0.24) ** 2
        return surfaces.ssvi(np.log(strike / self.forward(day)), clock, **self.shape) * np.sqrt(clock * 365 / day)

    def options(self, days, count, deviations=(-5, 3), step=0.5):
        """A call and a put at up to so many listed strikes for each expiry, as rows of right, strike and day."""
        rows = []
        for day in days:
            deviation = self.volatility(self.spot, day) * np.sqrt(day / 365)
            low, high = self.spot * np.exp(deviation * np.array(deviations)).clip(0.3, 2.5)
            strikes = np.unique(np.round(np.linspace(low, high, count) / step) * step)
            rows += [(right, strike, day) for strike in strikes.tolist() for right in ("call", "put")]
        return rows

    def european(self, options):
        """By Black's formula on the forward."""
        return np.array(
            [
                references.black_scholes(
                    right, self.forward(day), strike, self.volatility(strike, day), self.rate, day / 365, self.rate
                )
                for right, strike, day in options
            ]
        )

    def american(self, options):
        """By QuantLib under Black and Scholes, each at its own volatility. No one model gives all these prices."""
        prices = []
        for right, strike, day in options:
            process = references.process(self.spot, float(self.volatility(strike, day)), self.rate, self.borrow)
            if paid := {references.TODAY + ex: cash for ex, cash in self.dividends.items() if ex <= day}:
                engine = ql.FdBlackScholesVanillaEngine(
                    process, ql.DividendVector([*paid], [*paid.values()]), 200, 200, 2
                )
            else:
                engine = ql.QdFpAmericanEngine(process, ql.QdFpAmericanEngine.fastScheme())
            prices.append(_american(right, strike, day, engine))
        return np.array(prices)

    def skewed(self, options, local_volatility):
        """By QuantLib's grid under a function of the time and the spot, so that one model gives them all."""
        model = self.model() | {"dividend_yield": self.borrow}
        engine = surfaces.quantlib_engine(model, local_volatility, max(day for *_, day in options), 400, 200)
        return np.array([_american(*option, engine) for option in options])


def skew(years, spots):
    """A local volatility whose level and slope both fall with time."""
    return (0.22 + 0.15 * np.exp(-2 * years)) * np.exp(
        -0.45 * np.tanh(np.log(spots / 100) / (0.3 * np.sqrt(0.05 + years)))
    )


def _american(right, strike, day, engine):
    return references.value(right, strike, ql.AmericanExercise(references.TODAY, references.TODAY + day), engine)


def quoted(options, prices, half_spread=0.01, share=0.003, tick=0.01, seed=0):
    """Columns with bids and asks on ticks around the prices, not centred on them, and wider for dear options."""
    rights, strikes, days = map(np.array, zip(*options, strict=True))
    below, above = (half_spread + share * prices) * np.random.default_rng(seed).uniform(0.5, 1.5, (2, len(prices)))
    bids, asks = np.floor((prices - below).clip(0) / tick) * tick, np.ceil((prices + above) / tick) * tick
    return {"right": rights, "strike": strikes, "expiry": days / 365, "bid": bids.round(8), "ask": asks.round(8)}
