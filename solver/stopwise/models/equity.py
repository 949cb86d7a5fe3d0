"""What all models of share prices have in common: spots, carry, discrete dividends and quanto terms."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from stopwise import spec
from stopwise.arrays import Array
from stopwise.market.clock import SAME_TIME, Clock, distinct
from stopwise.market.curves import Accrual, combined, rate_curve
from stopwise.market.lists import each
from stopwise.models.capabilities import Dividends, Forwards, ProportionalSpots, Sampled, require_flat
from stopwise.spec import invalid


class Equity(Sampled, ProportionalSpots, Dividends, Forwards):
    """Each spot drifts at its own currency's rate, less its dividend yield, less `fx_drags` times its volatility."""

    steady_trend = True

    def __init__(
        self, given: spec.BlackScholes | spec.LocalVolatility | spec.Heston | spec.Merton, clock: Clock
    ) -> None:
        self.start = np.atleast_1d(np.array(given.spot, float))
        self.assets = len(self.start)
        self.rate = rate_curve(given.rate, clock, "/model/rate")
        self.yields = self._per_asset(rate_curve, given.dividend_yield, clock, "/model/dividend_yield")
        """What each spot's drift falls short of `rate` by: one curve for all, or one each. Quanto terms add to it."""
        self.dividends = self._dividends(given.dividends, clock)
        self.dividend_times = tuple(time for time, _ in self.dividends)
        self.proportional_dividends = all(each.amount is None and each.asset is None for _, each in self.dividends)
        self.fx_drags = np.zeros(self.assets)
        """Each asset's correlation with its exchange rate, times that rate's volatility."""
        self._add_quanto(given.quanto, clock)

    def survive(self, hazard: Accrual) -> None:
        """Makes it the law before a default, at which the spots fall to 0. They drift higher by its hazard rate."""
        self.yields = [combined((1, curve), (-1, hazard)) for curve in self.yields]

    def carry(self, start: float, end: float) -> Array:
        """The integral of `rate` less `yields`: one for all assets, or one each."""
        return self.rate.between(start, end) - np.array([curve.between(start, end) for curve in self.yields])

    def trend(self, time: float) -> Array:
        """The trend of the log forwards."""
        return np.append(self.carry(0, time) + np.zeros(self.assets), np.zeros(self.factors - self.assets))

    @property
    def trend_turns(self) -> list[float]:
        return distinct([time for curve in (self.rate, *self.yields) for time in curve.pillars])

    def forward_factors(self, times: Sequence[float]) -> Array:
        """A quanto's drift under a random volatility is left out."""
        factors, earlier, found = self.start, 0.0, {}
        for time in sorted({*times, *self.dividend_times}):
            factors = np.append(self.spots(factors) * np.exp(self.carry(earlier, time)), factors[self.assets :])
            if time in self.dividend_times:
                factors = self.ex_dividend(time, factors[:, None])[:, 0]
            earlier, found[time] = time, factors
        return np.array([found[time] for time in times]).T

    def dividends_on(self, time: float) -> tuple[tuple[int | None, float, float], ...]:
        """The asset, the fraction and the amount of each."""
        times = self.dividend_times
        paid = self.dividends[bisect_left(times, time - SAME_TIME) : bisect_right(times, time + SAME_TIME)]
        return tuple((each.asset, each.fraction or 0.0, each.amount or 0.0) for _, each in paid)

    def ex_dividend(self, time: float, factors: Array) -> Array:
        factors = factors.copy()
        for asset, fraction, amount in self.dividends_on(time):
            spots = self.spots(factors) if asset is None else factors[asset]
            np.maximum(spots * (1 - fraction) - amount, 0, out=spots)
        return factors

    def _fold_fx_drags(self, variances: list[Accrual]) -> None:
        """Under a volatility that is known in advance, the quanto drift is one more yield."""
        for asset in np.flatnonzero(self.fx_drags):
            variance = variances[asset if len(variances) > 1 else 0]
            volatility = np.cumsum(np.sqrt(np.diff(variance.totals) * np.diff(variance.times)))
            integral = Accrual(variance.times, (0.0, *volatility.tolist()))
            self.yields[asset] = combined((1, self.yields[asset]), (float(self.fx_drags[asset]), integral))
        self.fx_drags = np.zeros(self.assets)

    def _require_stationary(self, **curves: list[Accrual]) -> None:
        require_flat({**curves, "dividend_yield": self.yields})
        if self.dividends:
            raise invalid("/model/dividends", "A perpetual contract cannot have dated dividends: use dividend_yield")
        if self.fx_drags.any():
            raise invalid("/model/quanto", "A perpetual quanto needs a volatility that is not random")

    def _per_asset(self, kind: Callable[..., Accrual], given: Any, clock: Clock, pointer: str) -> list[Accrual]:
        """One curve that serves all assets, or one for each."""
        count = self.assets if isinstance(given, list) else 1
        return [kind(value, clock, where) for value, where in each(given, count, pointer)]

    def _check_asset(self, asset: int | None, pointer: str) -> None:
        if (asset or 0) >= self.assets:
            raise invalid(pointer + "/asset", f"Assets are numbered from 0 to {self.assets - 1}")

    def _dividends(self, dividends: list[spec.Dividend], clock: Clock) -> list[tuple[float, spec.Dividend]]:
        """The dividends still to come, by time, and on one date as they were listed."""
        for index, dividend in enumerate(dividends):
            if (dividend.amount is None) == (dividend.fraction is None):
                raise invalid(f"/model/dividends/{index}", "A dividend needs either `amount` or `fraction`")
            self._check_asset(dividend.asset, f"/model/dividends/{index}")
        times = clock.times([dividend.time for dividend in dividends], "/model/dividends") if dividends else []
        return sorted((pair for pair in zip(times, dividends, strict=True) if pair[0] > 0), key=lambda pair: pair[0])

    def _add_quanto(self, terms: list[spec.Quanto], clock: Clock) -> None:
        if terms and len(self.yields) < self.assets:
            self.yields *= self.assets
        named = set[int]()
        for index, term in enumerate(terms):
            pointer = f"/model/quanto/{index}"
            self._check_asset(term.asset, pointer)
            for asset in range(self.assets) if term.asset is None else [term.asset]:
                if asset in named:
                    raise invalid(pointer + "/asset", f"Asset {asset} already has a currency")
                named.add(asset)
                foreign = rate_curve(term.rate, clock, pointer + "/rate")
                self.yields[asset] = combined((1, self.yields[asset]), (1, self.rate), (-1, foreign))
                self.fx_drags[asset] = term.correlation * term.fx_volatility
